//! The differences that are no drift whoever makes them: routine edits, and what Argo CD is told
//! to ignore.

use super::case::Case;
use super::delta::{Leaf, Nature};
use crate::object::{Items, Json, Owners, Path, Places, Segment, Shape, starts_with_fields};
use crate::policy::MODE_LABEL;

/// Edits that are part of running any object, and are not worth a record.
const HOUSEKEEPING: &[&[&str]] = &[
    &["metadata", "finalizers"],
    &["metadata", "labels", MODE_LABEL],
];

/// How Argo CD's Sync and Refresh buttons write an Application that another one manages.
const APPLICATION_BUTTONS: &[&[&str]] = &[
    &["operation"],
    &["metadata", "annotations", "argocd.argoproj.io/refresh"],
    &["metadata", "annotations", "argocd.argoproj.io/hydrate"],
];

const RESTART: &[&str] = &[
    "spec",
    "template",
    "metadata",
    "annotations",
    "kubectl.kubernetes.io/restartedAt",
];

impl Case<'_> {
    /// Drops housekeeping and ignored leaves, and marks restarts and scalings. The last of
    /// `versions` is the object that the leaves lead to.
    pub fn sift(&self, leaves: &mut Vec<Leaf>, versions: &[Json<'_>]) {
        leaves.retain(|leaf| !self.is_housekeeping(&leaf.path));
        for leaf in leaves
            .iter_mut()
            .filter(|leaf| self.is_restart(leaf) || self.is_free_scaling(leaf))
        {
            leaf.nature = Nature::Routine;
            leaf.reported_depth = leaf.path.len();
        }
        if !leaves.is_empty() && !self.context.ignores.is_empty() {
            self.drop_ignored(leaves, versions);
        }
    }

    fn is_housekeeping(&self, path: &[Segment]) -> bool {
        let is_under =
            |places: &[&[&str]]| places.iter().any(|place| starts_with_fields(path, place));
        is_under(HOUSEKEEPING)
            || (self.object.is("", "Namespace") && is_under(&[&["spec", "finalizers"]]))
            || (self.object.is("argoproj.io", "Application") && is_under(APPLICATION_BUTTONS))
    }

    fn is_restart(&self, leaf: &Leaf) -> bool {
        starts_with_fields(&leaf.path, RESTART)
            || (self.object.is("argoproj.io", "Rollout")
                && starts_with_fields(&leaf.path, &["spec", "restartAt"]))
    }

    fn is_free_scaling(&self, leaf: &Leaf) -> bool {
        !leaf.is_declared() && self.structure.kind().is_replicas(&leaf.path)
    }

    fn drop_ignored(&self, leaves: &mut Vec<Leaf>, versions: &[Json<'_>]) {
        let (ignores, shape) = (self.context.ignores, self.shape());
        let paths_in = |object: &Json<'_>| {
            let pointers = ignores.locations(*object);
            Vec::from_iter(
                pointers
                    .iter()
                    .filter_map(|pointer| path_of(*object, shape, pointer)),
            )
        };
        let paths: Vec<_> = versions.iter().flat_map(paths_in).collect();
        let ignored: Places = paths.iter().collect();
        let owners = Owners::of(versions.last().copied());
        // As in Argo CD, a manager's name counts only for fields that Git declares.
        let is_by_ignored_manager = |leaf: &Leaf| {
            let named = owners
                .iter()
                .filter(|owner| ignores.managers().any(|name| name == owner.manager));
            (leaf.is_declared() || !leaf.is_hidden())
                && named.clone().any(|owner| owner.owns(&leaf.path, shape))
        };
        leaves.retain(|leaf| !ignored.covers(&leaf.path) && !is_by_ignored_manager(leaf));
    }
}

/// The path that a JSON pointer means in `object`. Fields need not exist; list items must.
fn path_of(object: Json<'_>, mut shape: Shape<'_>, pointer: &[String]) -> Option<Path> {
    let mut value = Some(object);
    let step = |token: &String| {
        let segment;
        if value.is_some_and(Json::is_array) {
            let items = Items::of(value, shape);
            let item = items.iter().nth(token.parse().ok()?)?;
            (segment, value) = (item.segment.clone(), Some(item.value));
        } else {
            (segment, value) = (Segment::field(token), value.and_then(|it| it.get(token)));
        }
        shape = shape.child(&segment);
        Some(segment)
    };
    pointer.iter().map(step).collect()
}
