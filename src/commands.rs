//! What each command does, apart from its flags and its printing.

pub mod adopt;
pub mod allow;
pub mod baseline;
pub mod by_command;
mod controllers;
pub mod diff;
pub mod fix;
pub mod fleet;
mod gap;
mod histories;
mod inspector;
pub mod log;
mod open;
mod open_fleet;
mod path_filter;
pub mod records;
pub mod review;
pub mod scan;
pub mod status;
pub mod suggest;
mod sync_options;
mod targets;
#[cfg(test)]
mod tests;
pub mod validation;

pub use gap::{Extent, Gap};
pub use inspector::{Inspector, Setup};
pub use open::Opener;
pub use open_fleet::OpenedFleet;
pub use path_filter::PathFilter;

use std::collections::BTreeSet;

use crate::argo::AppName;
use crate::cluster::ApiError;
use crate::json::text::printable;

/// How a command ended, from best to worst. The number is the exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    /// The command did its job and has nothing to object to.
    Clean = 0,
    /// Drift, a difference, a denial or a problem.
    Found = 1,
    /// Something should have been checked or done, and could not be.
    Incomplete = 2,
}

/// Why a command has no result at all. What only makes a result incomplete is a `Gap`.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot ask the cluster for its kinds: {0}")]
    Discovery(ApiError),
    #[error("cannot read the cluster's policies and namespaces: {0}")]
    Rules(ApiError),
    #[error(transparent)]
    UnknownKind(#[from] crate::cluster::UnknownKind),
    #[error(transparent)]
    Source(#[from] crate::render::Error),
    #[error(
        "a proposed change is rendered here, since asking Argo CD could change what it deploys: {0}"
    )]
    LocalRender(crate::render::Error),
    #[error("the cluster has no namespace {}", printable(.0))]
    UnknownNamespace(String),
    #[error("{} names one object: pass -n with its namespace", printable(.0))]
    NameWithoutNamespace(String),
    #[error("{} lacks a name", printable(.0))]
    EmptyName(String),
    #[error("--exclude takes kinds and API groups, and the cluster has none called \"{}\"", printable(.0))]
    IdleExclusion(String),
    #[error("the API server does not accept the label selector: {0}")]
    Selector(String),
    #[error("you may not list anything in {}", place(.0))]
    NoRights(String),
    #[error("no object of the application {} is in {}", .0, place(.1))]
    UnknownApplication(AppName, String),
    #[error(
        "the cluster has no history: install or upgrade the chart, or pass the guard's log with -f"
    )]
    NoHistory,
    #[error("cannot read the history: {0}")]
    History(ApiError),
    #[error("no Application that you may read has a source in one of the Git remotes of {0}")]
    NoApplicationOf(String),
    #[error("no Application follows the branch {0}, which --into names")]
    UnfollowedBranch(String),
    #[error("there are no Applications to take baselines from")]
    NoApplications,
    #[error(
        "no Application deploys to this cluster: pass --argocd-cluster with its name among {0}"
    )]
    OtherDestinations(String),
}

/// A namespace, or for the empty one the whole cluster, as part of a sentence.
pub fn place(namespace: &str) -> String {
    match namespace {
        "" => "the cluster".to_owned(),
        name => format!("the namespace {}", printable(name)),
    }
}

/// The first few of `names` in order, each once, as part of a sentence.
pub fn listed<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    const MOST: usize = 10;
    let names = BTreeSet::from_iter(names);
    let first = Vec::from_iter(names.iter().take(MOST).map(|it| printable(it))).join(", ");
    if names.len() > MOST { format!("{first} and {} more", names.len() - MOST) } else { first }
}
