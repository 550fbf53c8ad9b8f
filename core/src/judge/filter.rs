//! The differences that are no drift whoever makes them: routine edits, and what Argo CD is told
//! to ignore.
//!
//! A leaf is one such difference, at a single field. Restarts and scalings are kept but marked as routine, so
//! that they are recorded and never denied.

use std::collections::HashMap;

use super::case::Case;
use crate::argo::{AppName, label_value};
use crate::compare::{Advisory, Leaf, LeafKind, Visibility};
use crate::json::Json;
use crate::object::{Members, Owners, Path, PathSet, Segment, Shape, starts_with_fields};
use crate::policy::MODE_LABEL;

/// Edits that are part of running any object, and are not worth a record.
const HOUSEKEEPING: &[&[&str]] =
    &[&["metadata", "finalizers"], &["metadata", "labels", MODE_LABEL]];

const RESTART: &[&str] =
    &["spec", "template", "metadata", "annotations", "kubectl.kubernetes.io/restartedAt"];

const MANAGED_BY: &[&str] = &["metadata", "labels", "app.kubernetes.io/managed-by"];

pub struct Filter<'a>(pub &'a Case<'a>);

impl Filter<'_> {
    /// Drops housekeeping and ignored leaves, and marks restarts, scalings and what may be ignored. The last
    /// of `versions` is the object that the leaves lead to.
    pub fn apply(&self, leaves: &mut Vec<Leaf>, versions: &[Json<'_>]) {
        leaves.retain(|leaf| !is_helms_mark(leaf, versions.last().copied()));
        self.apply_by_path(leaves, versions);
        self.drop_by_ignored_managers(leaves, versions.last().copied());
    }

    /// The part of [`Self::apply`] that can run without Git's manifest, since it drops nothing for being
    /// declared there.
    pub fn apply_by_path(&self, leaves: &mut Vec<Leaf>, versions: &[Json<'_>]) {
        leaves.retain(|leaf| {
            !self.is_housekeeping(&leaf.path) && !self.is_tracking_label(leaf, versions)
        });
        // Argo CD never diffs this object, so it sees no edit at all.
        if !self.0.inputs.subject.is_compared {
            for leaf in &mut *leaves {
                leaf.visibility = Visibility::Hidden;
            }
        }
        for leaf in
            leaves.iter_mut().filter(|leaf| self.is_restart(leaf) || self.is_free_scaling(leaf))
        {
            leaf.kind = LeafKind::Routine;
            leaf.reported_depth = leaf.path.len();
        }
        if leaves.is_empty() || self.0.inputs.ignores.is_empty() {
            return;
        }
        let (mut paths, mut is_incomplete) = (Vec::new(), false);
        for version in versions {
            let selected = self.0.inputs.ignores.select(*version);
            paths.extend(paths_of(*version, self.0.shape(), &selected.locations));
            is_incomplete |= selected.is_incomplete;
        }
        let ignored: PathSet = paths.iter().collect();
        leaves.retain(|leaf| !ignored.covers(&leaf.path));
        // A rule that could not be run might cover any of the rest.
        if is_incomplete {
            for leaf in &mut *leaves {
                leaf.advisory = Some(Advisory::MayBeIgnored);
            }
        }
    }

    /// Applies `managedFieldsManagers` of `ignoreDifferences`. As in Argo CD, a manager's name counts only
    /// for fields that Git declares.
    pub fn drop_by_ignored_managers(&self, leaves: &mut Vec<Leaf>, object: Option<Json<'_>>) {
        let names = || self.0.inputs.ignores.managers();
        if leaves.is_empty() || names().next().is_none() {
            return;
        }
        let owners = Owners::of(object);
        let named = (owners.iter()).filter(|owner| names().any(|name| name == owner.manager));
        let is_ignored = |leaf: &Leaf| {
            (leaf.is_declared() || !leaf.is_hidden())
                && named.clone().any(|owner| owner.owns(&leaf.path, self.0.shape()))
        };
        leaves.retain(|leaf| !is_ignored(leaf));
    }

    fn is_housekeeping(&self, path: &[Segment]) -> bool {
        HOUSEKEEPING.iter().any(|place| starts_with_fields(path, place))
            || self.0.quirks.housekeeping.cover(path)
    }

    /// A render may lack the label that an earlier or an unknown tracking method gave the object.
    fn is_tracking_label(&self, leaf: &Leaf, versions: &[Json<'_>]) -> bool {
        let inputs = self.0.inputs;
        let is_at = |key: &&str| starts_with_fields(&leaf.path, &["metadata", "labels", key]);
        let value = inputs
            .installation
            .labels()
            .find(is_at)
            .and_then(|key| versions.last()?.str_at(&["metadata", "labels", key]));
        let application = &inputs.subject.application;
        let names = [AppName::as_str, AppName::name].map(|name| label_value(name(application)));
        value.is_some_and(|it| names.contains(&&*it))
    }

    fn is_restart(&self, leaf: &Leaf) -> bool {
        starts_with_fields(&leaf.path, RESTART) || self.0.quirks.restart.cover(&leaf.path)
    }

    /// Whether it changes the replicas where Git omits them.
    fn is_free_scaling(&self, leaf: &Leaf) -> bool {
        !leaf.is_declared() && self.0.structure.kind().is_replicas(&leaf.path)
    }
}

/// `helm install` marks its objects, and the marks stay when Argo CD takes the release over.
fn is_helms_mark(leaf: &Leaf, object: Option<Json<'_>>) -> bool {
    if leaf.is_declared() {
        return false;
    }
    if starts_with_fields(&leaf.path, MANAGED_BY) {
        return object.and_then(|it| it.at(MANAGED_BY)).is_some_and(|it| it.is_str("Helm"));
    }
    let key = leaf.path.get(2).and_then(Segment::name);
    starts_with_fields(&leaf.path, &["metadata", "annotations"])
        && key.is_some_and(|key| key.starts_with("meta.helm.sh/"))
}

/// The paths that JSON pointers mean in `object`. Fields need not exist; list items must.
fn paths_of(object: Json<'_>, root: Shape<'_>, pointers: &[Vec<String>]) -> Vec<Path> {
    // One expression can name every item of a list, so each value is indexed once.
    let mut indexed = HashMap::new();
    let path_of = |pointer: &Vec<String>| {
        let (mut value, mut shape) = (Some(object), root);
        let step = |token: &String| {
            let members = indexed
                .entry(value.map(|it| it.raw().as_ptr()))
                .or_insert_with(|| Members::of(value, shape));
            let segment;
            (segment, value) = match members {
                Members::Fields(fields) => (Segment::field(token), fields.get(token)),
                Members::Items(items) => {
                    let item = items.iter().nth(token.parse().ok()?)?;
                    (item.segment.clone(), Some(item.value))
                }
            };
            shape = shape.child(&segment);
            Some(segment)
        };
        pointer.iter().map(step).collect()
    };
    pointers.iter().filter_map(path_of).collect()
}
