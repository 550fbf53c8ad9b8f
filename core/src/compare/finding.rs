//! One difference from Git, and whether Argo CD would notice it.

use serde::{Deserialize, Serialize};

use crate::kinds::Severity;
use crate::object::Path;

/// What happened at a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    Added,
    Changed,
    Removed,
    Reordered,
    Created,
    Deleted,
    /// Argo CD's or driftlock's bookkeeping on the object was altered.
    Tampered,
    /// A sync dropped it from Git's declaration, and Kubernetes kept it.
    Leftover,
    /// The object could not be judged.
    Unreadable,
}

impl Change {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Changed => "changed",
            Self::Removed => "removed",
            Self::Reordered => "reordered",
            Self::Created => "created",
            Self::Deleted => "deleted",
            Self::Tampered => "tampered",
            Self::Leftover => "leftover",
            Self::Unreadable => "unreadable",
        }
    }

    /// Tampering can keep Argo CD from seeing other edits, so it is severe at any path.
    pub fn least_severity(self) -> Option<Severity> {
        (self == Self::Tampered).then_some(Severity::High)
    }

    /// The mark before a path in a message.
    pub fn symbol(self) -> char {
        match self {
            Self::Added | Self::Created | Self::Leftover => '+',
            Self::Changed | Self::Reordered => '~',
            Self::Removed | Self::Deleted => '-',
            Self::Tampered => '!',
            Self::Unreadable => '?',
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Visibility {
    /// Argo CD's own diff shows it, and a sync undoes it.
    Visible,
    /// Everything else.
    Hidden,
}

/// One path at which an edit or a live object differs from Git. It holds no value but list keys, so it is
/// safe in any answer or record.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Finding {
    pub path: Path,
    pub change: Change,
    pub visibility: Visibility,
    #[serde(default)]
    pub severity: Severity,
    /// A restart, a scaling, or a create whose differences are findings of their own. It is recorded, and
    /// never warned of or denied.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub routine: bool,
    /// It may be no drift: it may restore what Git declares, or lie under an `ignoreDifferences` rule that
    /// cannot be run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub advisory: bool,
    /// It is the create of an object without Argo CD's tracking annotation or label.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unmanaged: bool,
}

impl Finding {
    pub fn new(path: Path, change: Change, visibility: Visibility) -> Self {
        Self {
            path,
            change,
            visibility,
            severity: change.least_severity().unwrap_or_default(),
            routine: false,
            advisory: false,
            unmanaged: false,
        }
    }

    /// Whether it is the kind of edit that driftlock exists for: hidden, and not routine.
    pub fn is_hidden_drift(&self) -> bool {
        self.visibility == Visibility::Hidden && !self.routine
    }
}
