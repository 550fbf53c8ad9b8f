//! Drift that is already in a cluster: finding it, reporting it and taking it out.

mod adopt;
mod backup;
pub mod comparison;
mod gap;
mod inspector;
mod kinds;
mod repair;
mod report;
mod result;
mod rules;
mod schemas;
mod scope;
mod walk;

pub use backup::{Backup, Saved};
pub use gap::{Extent, Gap};
pub use inspector::{Inspector, Setup};
pub use kinds::{Kind, Kinds};
pub use repair::{Failure, Repair, Task};
pub use report::Reports;
pub use result::{Drifted, Found, Scan};
pub use rules::{read_labels, read_resources};
pub use scope::{Scope, Selection};
pub use walk::Walk;

use crate::argo::AppName;
use crate::cluster::ApiError;
use crate::object::text::printable;

/// Why there is no answer at all. What only makes one incomplete is a [`Gap`].
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot ask the cluster for its kinds: {0}")]
    Discovery(ApiError),
    #[error("cannot read the cluster's policies and namespaces: {0}")]
    Rules(ApiError),
    #[error(transparent)]
    UnknownKind(#[from] kinds::UnknownKind),
    #[error(transparent)]
    Source(#[from] crate::source::Error),
    #[error(
        "a proposed change is rendered here, since asking Argo CD could change what it deploys: {0}"
    )]
    LocalRender(crate::source::Error),
    #[error("the cluster has no namespace {}", printable(.0))]
    UnknownNamespace(String),
    #[error("{} names one object: pass -n with its namespace", printable(.0))]
    NameWithoutNamespace(String),
    #[error("--exclude takes kinds and API groups, and the cluster has none called \"{}\"", printable(.0))]
    IdleExclusion(String),
    #[error("the API server does not accept the label selector: {0}")]
    Selector(String),
    #[error("you may not list anything in {}", place(.0))]
    NoRights(String),
    #[error("no object of the application {} is in {}", .0, place(.1))]
    UnknownApplication(AppName, String),
    #[error("there are no Applications to take baselines from")]
    NoApplications,
    #[error(
        "no Application deploys to this cluster: pass --argocd-cluster with its name in Argo CD"
    )]
    OtherDestinations,
}

/// A namespace, or for the empty one the whole cluster, as part of a sentence.
fn place(namespace: &str) -> String {
    match namespace {
        "" => "the cluster".to_owned(),
        name => format!("the namespace {}", printable(name)),
    }
}
