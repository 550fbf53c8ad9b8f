//! Who wrote something. The guard, the scan, `fix`, `adopt` and the history all ask here.
//!
//! [`of_request`] answers for a write, by its user, its Pod and its field manager. [`Authors`]
//! answers for the fields of a live object, by its managedFields and the history, and [`of_object`]
//! for who made it.
//!
//! A field manager is the name under which managedFields list a client's fields. The history is the guard's
//! stored list of recent edits.

mod account;
mod field;
mod maker;
mod manager;
mod reason;
mod request;
mod sync;
#[cfg(test)]
mod tests;
mod workload;

use serde::{Deserialize, Serialize};

pub use account::is_interface;
pub use field::{Authors, FieldAuthor};
pub use maker::{Installer, InstallerTool, Maker, installer, is_by_hand, of_object};
pub use manager::{FIX_MANAGER, Manager, status_writers};
pub use reason::{PodLookup, Reason};
pub use request::{Requester, of_request};
pub use sync::is_whole_sync;
pub use workload::{Workload, is_deployed_by_argo};

/// The kinds of writer. The kind is often a guess, and a wrong one must not cause an outage. So by default a
/// program is never denied, and only a person's field is exposed or removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Author {
    /// A sync, a prune or a dry run of Argo CD's.
    Sync,
    /// One of Kubernetes' own controllers, or of the platform's that runs it.
    Kubernetes,
    /// A program that has a controller's rights on the object, or writes its status.
    Controller,
    /// The Pod of a long-running workload, or of a Job that Argo CD deployed, writing with no person's tool.
    Program,
    /// A user, or a tool or interface that people edit with.
    Person,
    /// Anything else, such as a pipeline's Pod.
    Unknown,
}

impl Author {
    /// Whether its writes pass in every mode, unless a policy has `controllers: Judge`.
    pub fn is_program(self) -> bool {
        matches!(self, Self::Controller | Self::Program)
    }
}
