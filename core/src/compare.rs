//! Compares versions of an object field by field. The guard and every command use this one comparison.
//!
//! A [`Walk`] yields [`Leaf`]s, the smallest differences, which rules are matched against. They are then
//! grouped into [`Finding`]s, which is what every message, record and command shows.

mod finding;
mod leaf;
mod manifests;
mod random;
mod walk;

pub use finding::{Change, Finding, Visibility};
pub use leaf::{Advisory, Leaf, LeafKind, findings, one_per_finding};
pub use manifests::compare;
pub use random::without_random_changes;
pub use walk::{BOOKKEEPING, Pass, TooManyDifferences, Walk};
