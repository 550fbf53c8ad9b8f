//! What applies to an object: the mode, who may write which paths, and the exceptions in force.
//!
//! Manifests become [`Resource`]s once, and a set of them becomes an indexed, immutable
//! [`Policies`]. A request resolves that to an [`Effective`] policy, which rules on each path.

mod bundle;
mod catalog;
mod effective;
mod index;
mod mode;
mod policies;
mod resource;
mod rewrites;
mod rule;
mod rules;
mod selector;
mod settings;
pub mod spec;

#[cfg(test)]
mod crds;
#[cfg(test)]
mod tests;

pub use catalog::{Catalog, Switches};
pub use effective::{Effective, ExceptionMatch, MAX_NOTED_EDITS, Ruling, Strictness};
pub use mode::{Controllers, Leftovers, MODE_LABEL, Mode, Scope, UnmanagedAction};
pub use policies::{Policies, Readiness};
pub use resource::{Grant, ManifestError, Resource, ResourceKind, edit_key};
pub use rewrites::Rewrites;
pub use rule::{Unproven, Who};
pub use selector::Target;
pub use settings::{Settings, duration};
