//! `driftlock diff`: what a change does to each Application that it reaches, apart from everything
//! else that differs.

mod application_sets;
mod branches;
mod builder;
mod changes;
mod children;
mod comparison;
mod difference;
mod live;
mod manifests;
mod namespace;
mod proposal;
mod revisions;
mod secret_values;
mod undeployed;
mod validity;

pub use application_sets::SetChange;
pub use builder::{Diff, DiffRequest};
pub use comparison::ApplicationDiff;
pub use difference::{ChangedObject, Difference, Explanation, InvalidField};
pub use proposal::ProposedChange;
pub use revisions::ComparedRevisions;
