//! All that is special about a kind. To teach driftlock a kind, give it an entry in [`table`].
//!
//! Defaults are not here but in `object::defaults`, since they belong to types such as `PodSpec`,
//! which many kinds share.

mod addresses;
mod generated;
mod references;
mod removal;
mod secret;
mod severity;
mod table;
mod whole;

pub use references::{
    Reference, autoscaled_by, has_references, is_autoscaler, is_custom_group, may_refer_to,
    pod_labels, references,
};
pub use removal::Removal;
pub use secret::{MASK, fold_string_data, is_masked, mask};
pub use severity::{Severity, severity};
pub use table::quirks;
pub use whole::{
    has_finished, holds_data, is_assigned, is_disposable, is_in_every_namespace, is_one_off,
    is_request, is_workload, severity_of_object,
};

use crate::json::Json;
use crate::object::{ObjectRef, Path, Segment, Shape, alias_of, starts_with_fields};

/// Places in an object, each as a chain of field names.
#[derive(Clone, Copy)]
pub struct FieldPaths(&'static [&'static [&'static str]]);

impl FieldPaths {
    /// Whether `path` is at or below one of them.
    pub fn cover(self, path: &[Segment]) -> bool {
        self.0.iter().any(|names| starts_with_fields(path, names))
    }

    pub fn any_missing(self, object: Json<'_>) -> bool {
        self.0.iter().any(|names| object.at(names).is_none())
    }
}

/// What is special about one kind.
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub struct Quirks {
    /// Only for `driftlock review`, which has no cluster to ask. A test compares it with the API server's.
    pub is_cluster_scoped: bool,
    /// Argo CD leaves it out whatever its settings, or only the guard writes it.
    pub is_never_managed: bool,
    /// Such objects are many and hardly ever in Git, so a scan lists their metadata first.
    pub is_made_by_controllers: bool,
    /// Argo CD gives it no tracking annotation or label.
    pub is_unmarked: bool,
    /// Its values are never printed or stored, and Git's manifest may be known only with masks in their
    /// place.
    pub is_confidential: bool,
    /// A writer may give the keys of `data` under `stringData`, and then owns them there.
    pub has_string_data: bool,
    /// A change to `spec.template` restarts its Pods.
    pub restarts_pods: bool,
    /// Paths that change in normal operation, so that the guard does not record their edits.
    pub housekeeping: FieldPaths,
    /// Edits that only stamp a time to restart or refresh it, beside the annotation of
    /// `kubectl rollout restart`. Argo CD's built-in actions make them (its `resource_customizations`).
    pub restart: FieldPaths,
    /// What Argo CD's UI writes to such an object before a rollback.
    pub rollback: FieldPaths,
    /// What a manifest must have to create it. One that lacks any is only a part of its object.
    pub required: FieldPaths,
    /// What cannot be unset. Some of it can be set only by creating the object anew.
    pub immutable: FieldPaths,
    /// Where a leftover, a field that was deleted in Git, can be removed without making the sync fail.
    removable: Removable,
    /// Whether the API server derives this value at this path from the object itself.
    pub is_generated: fn(Json<'_>, &[Segment], Json<'_>) -> bool,
}

enum Removable {
    OnlyMetadata,
    Anything,
    If(fn(&[Segment]) -> bool),
    /// What nothing else depends on, in the Pod template at this place.
    InPodTemplate(&'static [&'static str]),
}

impl Quirks {
    pub fn of(object: &ObjectRef) -> &'static Self {
        quirks(object.group(), &object.kind)
    }
}

/// The other path under which a writer may have set `path`: a deprecated field, or a Secret's
/// `stringData`, which the server folds into `data`.
pub fn alias_path(object: &ObjectRef, root: Shape<'_>, path: &[Segment]) -> Option<Path> {
    match path {
        [Segment::Field(map), key] if map == "data" && Quirks::of(object).has_string_data => {
            Some(Path::from_iter([Segment::field("stringData"), key.clone()]))
        }
        [parents @ .., Segment::Field(name)] => {
            let alias = Segment::field(alias_of(root.at(parents), name)?);
            Some(parents.iter().cloned().chain([alias]).collect())
        }
        _ => None,
    }
}
