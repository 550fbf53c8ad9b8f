//! A leaf is one smallest difference between two objects, such as a single field's.
//!
//! Rules are matched against leaves, and people are shown findings. An added container has a leaf for each of
//! its fields, and all of them are reported as one finding, at the path of the container.

use std::collections::HashSet;

use super::{Change, Finding, Visibility};
use crate::kinds::Severity;
use crate::object::{Path, Segment};

/// What else is known of a leaf's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LeafKind {
    Plain,
    /// It is what the server would have put there. Only a comparison of manifests keeps these.
    Default,
    /// The cluster picks it, unless a writer does.
    Assigned,
    /// It is in a further copy of a list item that Git declares.
    Repeat,
    /// A restart or a scaling.
    Routine,
}

#[derive(Clone, Debug)]
pub struct Leaf {
    pub path: Path,
    /// What happened to the subtree that it is reported with.
    pub change: Change,
    pub visibility: Visibility,
    /// The worst severity in that subtree.
    pub severity: Severity,
    /// The length of that subtree's path.
    pub reported_depth: usize,
    /// How many segments of the path Git has.
    pub declared_depth: usize,
    /// Whether another mutating webhook may have added it: it is new, or an entry of a map.
    pub may_be_injected: bool,
    pub kind: LeafKind,
    pub advisory: Option<Advisory>,
}

/// Why a leaf may be no drift at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Advisory {
    /// Git is known only by the fields that Argo CD still owns, and this one may have been taken from it.
    MayBeDeclared,
    /// An `ignoreDifferences` rule for the object cannot be run.
    MayBeIgnored,
    /// Argo CD's UI has to write it before it can roll an Application back.
    ForRollback,
}

impl Leaf {
    /// A leaf that is a finding of its own.
    pub fn whole(path: Path, change: Change, visibility: Visibility) -> Self {
        Self {
            reported_depth: path.len(),
            declared_depth: path.len(),
            path,
            change,
            visibility,
            severity: change.least_severity().unwrap_or_default(),
            may_be_injected: false,
            kind: LeafKind::Plain,
            advisory: None,
        }
    }

    /// The path of the finding that this leaf is a part of.
    pub fn reported_path(&self) -> &[Segment] {
        self.path.prefix(self.reported_depth)
    }

    pub fn is_hidden(&self) -> bool {
        self.visibility == Visibility::Hidden
    }

    /// Whether Git has something at this very path.
    pub fn is_declared(&self) -> bool {
        self.declared_depth == self.path.len()
    }

    pub fn finding(&self) -> Finding {
        Finding {
            routine: self.kind == LeafKind::Routine,
            advisory: self.advisory.is_some(),
            severity: self.severity,
            ..Finding::new(self.reported_path().into(), self.change, self.visibility)
        }
    }
}

/// Keeps, of the entries whose leaves make the same finding, the first.
pub fn one_per_finding<T>(entries: &mut Vec<(&Leaf, T)>) {
    if entries.len() < 2 {
        return;
    }
    let mut seen = HashSet::new();
    entries.retain(|(leaf, _)| seen.insert((leaf.reported_path(), leaf.change, leaf.visibility)));
}

/// The findings that `leaves` make, in their order.
pub fn findings<'a>(leaves: impl IntoIterator<Item = &'a Leaf>) -> Vec<Finding> {
    let mut entries: Vec<_> = leaves.into_iter().map(|leaf| (leaf, ())).collect();
    one_per_finding(&mut entries);
    entries.iter().map(|(leaf, ())| leaf.finding()).collect()
}
