//! Why a finding on a live object may be something that should stay.
//!
//! `fix` leaves such a finding alone by default. The baseline is what driftlock knows of Git's manifest, and
//! the mark is the annotation or label by which Argo CD tracks an object.

use std::fmt;

use crate::json::text::{printable, shell_word};
use crate::policy::{ResourceKind, Unproven};

/// The message of each gives the reason, and then what to do. The order matters: the weightier come first,
/// and JSON output has only the first that applies.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unsure {
    /// The finding is the missing mark, which only a sync can put back.
    Mark,
    /// Some of it is allowed, ignored or under an exception.
    HoldsExcused,
    /// The baseline has no values, and this looks like one of Git's that was changed.
    LooksDeclared,
    UnreadGit,
    UnreadApplication,
    /// An Application lists the object, which has the mark of another.
    Listed,
    /// No Applications could be read, and one may declare this object, which has no mark.
    UnreadApplications,
    UnreadSettings,
    UnreadNamespace,
    UnreadPolicies(ResourceKind),
    UnrunnableIgnoreRule,
    BrokenRule,
    UserRule,
    TenantRule,
    /// It was written while an exception for it was in force, as far as managedFields tell.
    MayBeExcepted,
    /// The object has lost its mark, so it may have been released on purpose.
    Unmarked,
    /// This field manager is not on the list of tools that people edit with.
    NoTool(String),
    /// A person has changed it, and this other writer had added it.
    AddedByOther(String),
    /// This other writer has had it, before somebody removed it or made the object anew.
    OnceWrittenBy(String),
    /// A person made the object, and this program writes its content too.
    AlsoWrittenBy(String),
    /// It is one of several parts of a list or map that Kubernetes gives whole to its last writer.
    SharedValue,
    UnknownOrigin,
    NoValues,
    AheadOfLastSync,
    PartialManifest,
    /// Its kind's defaults are not known.
    UnreadSchema,
    /// It was read through Argo CD, on a cluster that may have the guard.
    PoliciesOutOfSight,
}

impl Unsure {
    /// Whether the field is known to hold something that must stay, so that no flag removes it.
    pub fn is_final(&self) -> bool {
        matches!(self, Self::Mark | Self::HoldsExcused | Self::LooksDeclared)
    }
}

impl From<Unproven> for Unsure {
    fn from(rule: Unproven) -> Self {
        match rule {
            Unproven::ForUsers => Self::UserRule,
            Unproven::Broken => Self::BrokenRule,
            Unproven::OfTenant => Self::TenantRule,
        }
    }
}

impl fmt::Display for Unsure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Mark => "Argo CD's mark was removed: sync the application to put it back",
            Self::HoldsExcused => "a part of it is allowed, ignored, a controller's or under an exception: remove the rest by hand",
            Self::LooksDeclared => "it may be a value that Git declares: pass --git or --argocd-url",
            Self::UnreadGit => "its baseline could not be fetched, and Git may declare it: try again when the source answers",
            Self::UnreadApplication => "its Application could not be read, and may have ignoreDifferences for it: \
                get the right to list Applications, or pass --argocd-namespace or --argocd-url",
            Self::Listed => "an Application lists it, and so may declare it: a sync takes it over or prunes it",
            Self::UnreadApplications => "no Applications could be read, and one may declare it: get the right to list them, or pass --argocd-url",
            Self::UnreadSettings => "argocd-cm could not be read, and may have ignoreDifferences for it: \
                get the right to read it, or pass --argocd-namespace or --argocd-url",
            Self::UnreadNamespace => "its Namespace could not be read, whose labels may select a policy that allows it: get the right to read it",
            Self::UnreadPolicies(kind) => {
                let plural = kind.api_resource().plural;
                return write!(f, "you may not list {plural}, which might allow it: get that right");
            }
            Self::UnrunnableIgnoreRule => "an ignoreDifferences rule for this object cannot be run, and may cover it: simplify the rule",
            Self::BrokenRule => "a policy for this object has an invalid rule, which may be meant for it: see the policy's Ready condition",
            Self::UserRule => "an allow rule covers it for some users, and the object does not say who wrote it: give the rule `managers`",
            Self::TenantRule => "a DriftPolicy in its namespace has an allow rule for it: check with the policy's owner",
            Self::MayBeExcepted => "it may have been edited under an exception that is still in force: wait until that ends",
            Self::Unmarked => "the object has lost Argo CD's mark: sync the application first",
            Self::NoTool(manager) => {
                let (name, word) = (printable(manager), shell_word(manager));
                return write!(
                    f,
                    "{name} wrote it, which is not a tool that people edit with: allow it in a policy, or pass --manager {word}"
                );
            }
            Self::AddedByOther(writer) => {
                let name = printable(writer);
                return write!(f, "{name} had added it before a person changed it: put its value back by hand");
            }
            Self::OnceWrittenBy(writer) => {
                let name = printable(writer);
                return write!(f, "{name} has written here before, and may depend on it: look at it before you remove it");
            }
            Self::AlsoWrittenBy(writer) => {
                return write!(f, "{} writes it too, and may depend on it: look at it before you remove it", printable(writer));
            }
            Self::SharedValue => "Kubernetes gives this whole list or map to its last writer, so a program may have added this part: look at it before you remove it",
            Self::UnknownOrigin => "its origin is unknown: look at it before you remove it",
            Self::NoValues => "the last sync left no values on the object, so it may be a value that Git declares: pass --git or --argocd-url",
            Self::AheadOfLastSync => "Git has moved on since the last sync, and may declare it by now: pass --git or --argocd-url, or sync the application",
            Self::UnreadSchema => "no Application holds its CRD, so it may be a default: pass --via kubernetes",
            Self::PoliciesOutOfSight => "a policy or an exception may allow it, and Argo CD does not show those: pass --via kubernetes",
            Self::PartialManifest => "Git's manifest may be only a part of an object that something else created: check who else writes the object",
        })
    }
}
