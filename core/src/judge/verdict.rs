//! What the judgement concludes about one request.
//!
//! To expose an edit, or hand it to Argo CD, is to record it as applied by Argo CD, so that the next sync
//! removes it. The history is the guard's stored list of recent edits, which `driftlock log` shows.

use serde::{Deserialize, Serialize};

use super::Author;
use crate::argo::Provenance;
use crate::compare::Finding;
use crate::object::Path;
use crate::policy::{Grant, Mode};

/// What became of an edit, from mildest to strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Decision {
    /// Only in the history: it is the creation of an exception.
    Granted,
    /// Only in the history: a rule allows it for this user.
    Allowed,
    /// A controller made it: a program that is evidently meant to write the object.
    Trusted,
    Recorded,
    /// A time-limited exception let it pass.
    Excepted,
    /// Leftovers, fields that were deleted in Git and that Kubernetes keeps, were taken out of a sync.
    Cleaned,
    Exposed,
    Warned,
    Denied,
}

impl Decision {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Granted => "granted",
            Self::Allowed => "allowed",
            Self::Trusted => "trusted",
            Self::Recorded => "recorded",
            Self::Excepted => "excepted",
            Self::Cleaned => "cleaned",
            Self::Exposed => "exposed",
            Self::Warned => "warned",
            Self::Denied => "denied",
        }
    }
}

/// The outcome of a request that had findings.
#[derive(Clone, Debug)]
pub struct Verdict {
    pub decision: Decision,
    /// `None` if a Pod made only routine edits, such as a restart, which are not worth looking it up.
    pub author: Option<Author>,
    pub mode: Mode,
    /// The policy that set the mode, such as `ClusterDriftPolicy/prod`.
    pub policy: Option<String>,
    /// Where the manifest that the request was compared with came from.
    pub baseline: Provenance,
    /// Those that led to the decision come first.
    pub findings: Vec<Finding>,
    /// What became of each of them.
    pub decisions: Vec<Decision>,
    /// How many findings, from the first, led to the decision.
    pub decisive: usize,
    /// The exception that let any of the findings pass.
    pub exception: Option<Grant>,
    /// Each path that an exception let pass, with that exception's name.
    pub excepted: Vec<(String, Path)>,
    pub notes: Vec<Note>,
}

impl Verdict {
    /// The findings that led to the decision.
    pub fn decisive_findings(&self) -> &[Finding] {
        self.findings.get(..self.decisive).unwrap_or(&self.findings)
    }
}

/// Something that the reader of a verdict needs to know beyond its findings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Note {
    /// An unknown user wrote as `argocd-controller`: probably a missing `--argocd-user`.
    UnknownArgoUser,
    /// The baseline has only the fields that Argo CD still owns, so it may lack one that Git declares.
    OwnedFieldsOnly,
    /// The request uses another API version than Git's, which is this.
    OtherVersion(String),
    /// The kind's schema is not known, so neither are its defaults.
    NoSchema,
    /// The Application could not be read, so its `ignoreDifferences` were not applied.
    NoApplication,
    /// The API server did not say what the writer's Pod is, or what its rights are.
    LookupFailed,
    /// It passed for a sync, or for the platform's own write, without proof.
    Presumed,
    /// Why a service account is judged like a person.
    FailedTest(String),
    /// It is a dry run, whose tampering would be denied if it were real.
    DryRunTampers,
    /// An `ignoreDifferences` rule for the object cannot be run.
    UnrunnableIgnoreRule,
    /// Why the object could not be judged.
    Unreadable(String),
    /// Why a finding was not handed to Argo CD.
    NotExposed(Obstacle),
}

/// What keeps an edit from being handed to Argo CD.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Obstacle {
    #[error("it was made through a subresource")]
    Subresource,
    #[error("the annotations would pass their limit of 256 KiB")]
    AnnotationsFull,
    #[error("it has too many separate fields")]
    TooManyFields,
    #[error("only added fields and changed defaults can be")]
    NotAnAddition,
    #[error("it uses another API version than Git's")]
    OtherVersion,
    #[error("what Git declares for the object is not known")]
    NoBaseline,
    #[error("it makes the object a hook, which Argo CD does not compare")]
    Hook,
    #[error("Argo CD does not diff a Namespace's managed metadata")]
    NotCompared,
    #[error("Kubernetes would not let a sync undo it")]
    Immutable,
    #[error(
        "it changes older drift, which a program or another field may need; `driftlock fix --expose` takes all of it"
    )]
    OlderDrift,
    #[error("the sync would leave a mount that is not exposed without its volume")]
    Mounted,
    #[error("removing it would take along what another writer has put there")]
    Shared,
    #[error("it looks like a sync, which Argo CD would repeat without end")]
    LooksLikeSync,
    #[error("a program wrote it, and the Application, which may ignore it, cannot be read")]
    NoApplication,
    #[error("its writer may be a program, which a sync must not take data from")]
    MayBeProgram,
    #[error("the mutating webhook did not rewrite it")]
    NotRewritten,
}
