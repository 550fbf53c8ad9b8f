//! Why manifests could not be had, from a render or from Argo CD's API. No text here quotes a manifest, a
//! value file or a credential.

use std::fmt::Display;
use std::path::Path;
use std::time::Duration;

use crate::argo::AppName;
use crate::cluster::ApiError;
use crate::json::text::{printable, quoted, shortened};

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot reach Argo CD at {url}: {cause}")]
    Unreachable { url: String, cause: String },
    #[error(
        "Argo CD does not accept the token: check --argocd-token-file, or run `argocd login` again"
    )]
    Token,
    #[error(
        "your login to Argo CD has expired, and cannot be renewed ({0}): run `argocd login --sso`"
    )]
    Renewal(String),
    /// Argo CD, or the cluster behind it, has refused a call about one object.
    #[error("Argo CD answered {status}: {message}")]
    Refused { status: u16, message: String },
    #[error("Argo CD answered 403: its account needs `applications, get` on the Application")]
    Forbidden,
    #[error("Argo CD answered {status}: {hint}")]
    Status { status: u16, hint: String },
    /// The answer has the wrong shape. The text says what was expected.
    #[error("Argo CD's answer is not {0}: check --argocd-url, with its root path")]
    Nonsense(&'static str),
    #[error("Argo CD has not resolved and rendered the Application's revision: see its conditions")]
    Unresolved,
    #[error("{what} did not finish in {after:?}")]
    TimedOut { what: &'static str, after: Duration },
    #[error("{what} produced more than {} MiB", .limit >> 20)]
    TooLarge { what: &'static str, limit: usize },
    /// A program could not be run, or has failed at something other than rendering, such as a fetch.
    #[error("{what} failed: {hint}")]
    Program { what: &'static str, hint: String },
    /// Helm or Kustomize has run, and refuses the sources.
    #[error("{what} failed: {message}. To repeat it, run: {command}")]
    Build { what: &'static str, message: String, command: String },
    #[error("cannot use {path}: {cause}")]
    File { path: String, cause: String },
    /// A feature that driftlock's own renderer (`--git`) lacks. Argo CD's API can still give the manifests.
    #[error("the git source does not render {0}; the argocd source does")]
    Unsupported(String),
    #[error("{0} leads outside the repository")]
    Escapes(String),
    /// Something in the Application or the repository that Argo CD would refuse too.
    #[error("{0}")]
    Invalid(String),
    #[error("cannot read {what}: {cause}")]
    Cluster { what: &'static str, cause: ApiError },
    #[error("there is no Application {0}, or you may not read it")]
    UnknownApplication(AppName),
    /// Leaving it out could hide what a change does to it.
    #[error("one of {0} has a field of a type that this version of driftlock does not know")]
    Unreadable(&'static str),
    #[error("the cluster has no Applications: if Argo CD runs elsewhere, pass --argocd-url")]
    NoApplications,
    #[error("not all of Argo CD's clusters can be seen: its account needs `clusters, get`")]
    HiddenClusters,
    /// The target revision could be had, but the last synced one could not.
    #[error("at the last synced revision: {0}")]
    LastSync(Box<Self>),
    #[error("the work was interrupted")]
    Interrupted,
}

impl Error {
    pub const REASONS: [&str; 6] =
        ["unreachable", "timeout", "denied", "failed", "invalid", "unsupported"];

    /// One of [`Self::REASONS`], for a metric's label.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::LastSync(cause) => cause.reason(),
            Self::Unreachable { .. } | Self::Cluster { .. } => "unreachable",
            Self::TimedOut { .. } => "timeout",
            Self::Token | Self::Renewal(_) | Self::Forbidden => "denied",
            Self::Nonsense(_) | Self::TooLarge { .. } | Self::Escapes(_) | Self::Invalid(_) => {
                "invalid"
            }
            Self::Unsupported(_) => "unsupported",
            _ => "failed",
        }
    }

    /// Whether the Application or its files are at fault, so that Argo CD would fail too. Otherwise the cause
    /// may lie with this machine.
    pub fn is_fault_of_sources(&self) -> bool {
        match self {
            Self::Build { message, .. } => !super::failure::may_be_local(message),
            Self::Invalid(_) | Self::Escapes(_) => true,
            _ => false,
        }
    }

    pub fn file(path: &Path, cause: impl Display) -> Self {
        let path = printable(&path.to_string_lossy()).into_owned();
        Self::File { path, cause: cause.to_string() }
    }

    pub fn cluster(what: &'static str) -> impl Fn(ApiError) -> Self {
        move |cause| Self::Cluster { what, cause }
    }
}

/// A name from an Application or a repository, fit for a message.
pub fn named(name: &str) -> String {
    quoted(&shortened(name, 200))
}
