//! A whole live object as a manifest from which it can be created again.
//!
//! `fix` saves one as the backup of an object that it deletes, and `adopt` writes one into Git.

use serde_json::{Map, Value, json};

use crate::argo::{INSTALLATION_ID, LAST_APPLIED, TRACKING_ID, annotation};
use crate::json::{Document, Json, JsonError};
use crate::judge::author::{self, FIX_MANAGER, Manager};
use crate::kinds::{Quirks, is_assigned};
use crate::object::{
    Items, ObjectRef, Owner, Owners, Segment, Shape, as_written, starts_with_fields,
};

/// What the API server keeps in any object's metadata.
const SERVERS: &[&str] =
    &["creationTimestamp", "generation", "managedFields", "resourceVersion", "selfLink", "uid"];

/// How deep defaults are nested, as in `strategy.rollingUpdate.maxSurge`.
const DEPTH_OF_DEFAULTS: usize = 3;

/// All of `object` that a create would take, allocated addresses and ports included.
pub fn saved_manifest(object: Json<'_>, name: &ObjectRef) -> Value {
    without(object, None, &mut Vec::new(), &|path, value| is_servers(object, name, path, value))
}

/// `object` as a person would have written it: without defaults, allocated values, and what
/// programs have added.
pub fn written_manifest(
    object: Json<'_>,
    name: &ObjectRef,
    shape: Shape<'_>,
) -> Result<Value, JsonError> {
    let (owners, maker) = (Owners::of(Some(object)), author::of_object(object, name, None).manager);
    let is_by_hand = |entry: &Owner<'_>| {
        maker.as_deref() == Some(&entry.manager)
            || matches!(
                Manager::of(&entry.manager),
                Manager::Tool | Manager::Argo | Manager::Anonymous
            )
    };
    // An entry for another API version names other fields, as with what `kubectl autoscale` made.
    let has_other_version =
        |it: &Owner<'_>| it.entry.get("apiVersion").is_some_and(|it| !it.is_str(&name.api_version));
    let are_owners_known =
        !owners.is_empty() && !owners.iter().any(|it| is_by_hand(it) && has_other_version(it));
    // The maker of a restored or exported object also owns what the cluster had assigned to the original.
    let is_copy = maker.as_deref() == Some(FIX_MANAGER) || was_applied_from_export(object);
    let is_dropped = |path: &[Segment], value: Json<'_>| {
        let is_at = |names: &[&str]| path.len() == names.len() && starts_with_fields(path, names);
        let identity: [&[&str]; 5] = [
            &["apiVersion"],
            &["kind"],
            &["metadata"],
            &["metadata", "name"],
            &["metadata", "namespace"],
        ];
        if identity.into_iter().any(is_at) {
            return false;
        }
        let is_bookkeeping = is_at(&["metadata", "generateName"])
            || [LAST_APPLIED, TRACKING_ID, INSTALLATION_ID]
                .into_iter()
                .any(|key| is_at(&["metadata", "annotations", key]))
            || (value.is_null()
                && path.last().and_then(Segment::name) == Some("creationTimestamp"));
        // Nobody owns what the cluster or a webhook has filled in, nor replicas that were scaled to zero.
        let mut writers = owners.of_path(path, shape).peekable();
        let is_added = match writers.peek() {
            Some(_) => !writers.any(is_by_hand),
            None => are_owners_known && !is_at(&["spec", "replicas"]),
        };
        is_bookkeeping
            || is_added
            || is_servers(object, name, path, value)
            || (is_copy && is_assigned(object, name, path))
    };
    let mut written = without(object, Some(shape), &mut Vec::new(), &is_dropped);
    // Each pass drops the maps that the one before has emptied of defaults.
    for _ in 0..DEPTH_OF_DEFAULTS {
        written = as_written(Document::from_value(&written)?.root(), shape);
    }
    // A volume claim's `apiVersion` and `kind` count as defaults, for the sake of a StatefulSet's templates.
    // They were dropped above, and are put back.
    json_patch::merge(&mut written, &json!({"apiVersion": name.api_version, "kind": name.kind}));
    Ok(written)
}

/// Whether what was applied came from `kubectl get`, and so has what the cluster had filled in.
fn was_applied_from_export(object: Json<'_>) -> bool {
    let applied = annotation(object, LAST_APPLIED).and_then(|it| Document::parse(it).ok());
    applied.is_some_and(|it| {
        it.root().at(&["metadata", "uid"]).is_some()
            || it.root().at(&["spec", "clusterIPs"]).is_some()
    })
}

/// Whether the value at `path` is the cluster's own, which a create should not bring along.
fn is_servers(object: Json<'_>, name: &ObjectRef, path: &[Segment], value: Json<'_>) -> bool {
    match path {
        [Segment::Field(field)] => field == "status",
        [Segment::Field(metadata), Segment::Field(field)] if metadata == "metadata" => {
            SERVERS.contains(&field.as_str())
        }
        // `kubectl debug` adds them, and no create may have any.
        [_, Segment::Field(field)] if field == "ephemeralContainers" => name.is("", "Pod"),
        _ => (Quirks::of(name).is_generated)(object, path, value),
    }
}

/// `value`, which is at `path`, without the parts that `is_dropped` names. Without a `shape`, lists stay whole.
fn without(
    value: Json<'_>,
    shape: Option<Shape<'_>>,
    path: &mut Vec<Segment>,
    is_dropped: &impl Fn(&[Segment], Json<'_>) -> bool,
) -> Value {
    let mut part = |segment: Segment, inner: Json<'_>| {
        let shape = shape.map(|it| it.child(&segment));
        path.push(segment);
        let kept = (!is_dropped(path, inner)).then(|| without(inner, shape, path, is_dropped));
        path.pop();
        kept
    };
    match shape {
        _ if value.is_object() => {
            let fields = value.entries().filter_map(|(name, field)| {
                Some((name.to_string(), part(Segment::field(&*name), field)?))
            });
            fields.collect::<Map<_, _>>().into()
        }
        Some(shape) if value.is_array() => Items::of(Some(value), shape)
            .iter()
            .filter_map(|item| part(item.segment.clone(), item.value))
            .collect(),
        _ => value.to_value(),
    }
}
