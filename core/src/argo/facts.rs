//! What Argo CD has to say about one object, and which of it could not be read.

use jiff::Timestamp;

use super::{Desired, Ignores};

/// Something that a judgement depends on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Fact<T> {
    Known(T),
    /// It is known that there is none.
    Absent,
    /// There may be one, and it could not be read.
    #[default]
    Unavailable,
}

impl<T> Fact<T> {
    /// For a fact whose look-up cannot tell "none" from "not readable".
    pub fn or_unavailable(found: Option<T>) -> Self {
        found.map_or(Self::Unavailable, Self::Known)
    }

    pub fn or_absent(found: Option<T>) -> Self {
        found.map_or(Self::Absent, Self::Known)
    }

    pub fn known(self) -> Option<T> {
        match self {
            Self::Known(value) => Some(value),
            Self::Absent | Self::Unavailable => None,
        }
    }

    pub fn is_unavailable(&self) -> bool {
        matches!(self, Self::Unavailable)
    }
}

/// What an object's Application adds to its judgement.
#[derive(Clone, Debug, Default)]
pub struct AppFacts {
    /// Its `ignoreDifferences` that match the object.
    pub ignores: Ignores,
    /// Its last sync used another revision or other parameters than Argo CD compares with now.
    pub is_ahead_of_last_sync: bool,
    /// It has the sync option `Validate=false`, which a manifest needs that declares only part of an object.
    pub skips_validation: bool,
    /// Since when its syncs are known to give every object the tracking annotation.
    pub annotates_since: Option<Timestamp>,
}

#[derive(Clone, Default)]
pub struct ArgoFacts {
    pub application: Fact<AppFacts>,
    /// The `ignoreDifferences` of `argocd-cm` that match the object.
    pub system_ignores: Fact<Ignores>,
    /// Git's manifests. Absent if neither Git nor Argo CD's API is configured as a source, so that only what
    /// Argo CD last applied is known.
    pub git: Fact<Desired>,
}

impl ArgoFacts {
    /// It is known that there is no Application, no `argocd-cm` and no source.
    pub const ABSENT: Self =
        Self { application: Fact::Absent, system_ignores: Fact::Absent, git: Fact::Absent };
}
