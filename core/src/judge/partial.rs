//! Manifests that are only a part of their object, which something else created.
//!
//! Git may hold only a Deployment's `replicas`, for example. The rest of the object is then no drift.

use super::author::Manager;
use super::case::Case;
use crate::argo::{Baseline, SYNC_MANAGER, SYNC_OPTIONS, annotation};
use crate::compare::Leaf;
use crate::json::Json;
use crate::object::{FieldSet, Owner, Owners, Path, Segment, Shape};

const SELECTOR: &[&str] = &["spec", "selector"];

/// Drops what Git leaves out, if its manifest could never have created the object.
pub fn drop_outside_partial(case: &Case<'_>, leaves: &mut Vec<Leaf>, baseline: &Baseline<'_>) {
    if !leaves.is_empty() && is_partial(case, baseline) {
        leaves.retain(|leaf| leaf.is_declared() || !leaf.is_hidden());
    }
}

fn is_partial(case: &Case<'_>, baseline: &Baseline<'_>) -> bool {
    let (git, required) = (baseline.target.root(), case.quirks.required);
    if !baseline.has_owned_fields_only() {
        return required.any_missing(git) || lacks_required(git, case.shape());
    }
    // Here Git is known only by the fields that Argo CD still owns, so a missing one may have been taken by
    // an edit. Only a missing selector proves anything, since that cannot change.
    required.cover(&Path::of_fields(SELECTOR))
        && git.at(SELECTOR).is_none()
        && Owners::of(Some(case.inputs.object)).iter().any(is_argos_apply)
}

/// Whether there are signs that Git server-side applies to an object that it did not create.
pub fn may_be_partial(case: &Case<'_>, owners: &Owners<'_>, git: Json<'_>) -> bool {
    let object = case.inputs.object;
    let Some(argo) = owners.iter().find(|it| is_argos_apply(it)) else {
        return false;
    };
    let options = annotation(object, SYNC_OPTIONS).unwrap_or_default();
    let created = object.str_at(&["metadata", "creationTimestamp"]);
    let created = created.and_then(|time| time.parse::<jiff::Timestamp>().ok());
    // An update owns the maps that it made. Whoever made one that Git fills, such as `spec`, was there before
    // Git.
    let made_parent = |owner: &Owner<'_>| {
        let mut parents = git
            .entries()
            .filter(|(name, value)| name != "metadata" && value.is_object() && !value.is_empty());
        parents.any(|(name, _)| {
            (owner.fields().child(&Segment::field(name))).is_some_and(FieldSet::is_member)
        })
    };
    let is_creator = |owner: &Owner<'_>| {
        let is_as_old = owner.time() <= created && created < argo.time();
        is_as_old || (!owner.is_apply && made_parent(owner))
    };
    let mut others = owners.iter().filter(|it| Manager::of(&it.manager).is_editor());
    case.inputs.skips_validation || options.contains("Validate=false") || others.any(is_creator)
}

fn is_argos_apply(owner: &Owner<'_>) -> bool {
    owner.is_apply && owner.manager == SYNC_MANAGER
}

/// Whether a custom resource's manifest, or its `spec`, lacks a field that its CRD demands.
fn lacks_required(git: Json<'_>, root: Shape<'_>) -> bool {
    let lacks = |value: Json<'_>, shape: Shape<'_>| {
        shape.required_fields().any(|name| value.get(name).is_none())
    };
    lacks(git, root) || (git.get("spec")).is_some_and(|spec| lacks(spec, root.field("spec")))
}
