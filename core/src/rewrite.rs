//! Changed objects: what the mutating webhook makes of a request, what `fix` writes and restores,
//! and what `adopt` puts into Git.

pub mod adopt;
mod backup;
mod fix;
mod mutate;
mod sync;
mod whole;

pub use backup::{Backup, Conflict, Deleted, Saved};
pub use fix::{exposed, repaired};
pub use mutate::{may_mutate, mutate};
pub use whole::{saved_manifest, written_manifest};
