//! The manifests that Git declares for one object, and where driftlock got them.
//!
//! The target is the revision that Argo CD compares the cluster with. The last sync may have been of another.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::json::text::printable;

/// Where driftlock gets the baseline, which is what it knows of Git's manifest for an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    /// Argo CD's API.
    Argocd,
    /// The repository, rendered as Argo CD would.
    Git,
    /// What Argo CD last wrote on the object.
    Applied,
}

impl Source {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Argocd => "argocd",
            Self::Git => "git",
            Self::Applied => "applied",
        }
    }
}

/// The source and the revisions that an object was compared with.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Provenance {
    pub source: Source,
    /// The target revisions, one for each entry in the Application's `sources`.
    pub revisions: Vec<String>,
    /// Those of the last sync, where they differ from the target's.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub synced_revisions: Vec<String>,
    /// The source is failing or behind, and this is its last good answer.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub stale: bool,
}

impl Provenance {
    /// A source that names no revision.
    pub fn unversioned(source: Source) -> Self {
        Self { source, revisions: Vec::new(), synced_revisions: Vec::new(), stale: false }
    }
}

/// A commit as `git log --oneline` shows it; a chart version as it is.
pub fn short_revision(revision: &str) -> &str {
    let is_commit = revision.len() >= 40 && revision.bytes().all(|b| b.is_ascii_hexdigit());
    if is_commit { revision.get(..7).unwrap_or(revision) } else { revision }
}

/// Reads as the second half of "application shop, Git 5c65e81".
impl fmt::Display for Provenance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.source == Source::Applied {
            return f.write_str("as last applied");
        }
        f.write_str("Git")?;
        for (position, revision) in self.revisions.iter().enumerate() {
            let separator = if position == 0 { " " } else { " + " };
            write!(f, "{separator}{}", printable(short_revision(revision)))?;
        }
        if self.stale {
            f.write_str(", the last that could be fetched")?;
        }
        Ok(())
    }
}

/// One object's manifests, as JSON text.
///
/// A Secret's value that consists of plus signs, as Argo CD's API masks them, is unknown: only its
/// key is compared.
#[derive(Clone)]
pub struct Desired {
    pub provenance: Provenance,
    /// At the revision that Argo CD compares with. `None` if Git does not have the object.
    pub target: Option<String>,
    /// At the last synced revision. `None` if that lacks the object or says the same.
    pub synced: Option<String>,
}
