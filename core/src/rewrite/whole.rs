//! A whole live object as a manifest from which it can be created again.

use serde_json::{Map, Value};

use crate::argo::{INSTALLATION_ID, LAST_APPLIED, TRACKING_ID};
use crate::json::{Document, Json, JsonError};
use crate::judge::author::{self, Manager};
use crate::kinds::Quirks;
use crate::object::{
    Items, ObjectRef, Owner, Owners, Segment, Shape, as_written, starts_with_fields,
};

/// What the API server keeps in any object's metadata.
const SERVERS: &[&str] =
    &["creationTimestamp", "generation", "managedFields", "resourceVersion", "selfLink", "uid"];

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
            None => !owners.is_empty() && !is_at(&["spec", "replicas"]),
        };
        is_bookkeeping || is_added || is_servers(object, name, path, value)
    };
    let written =
        Document::from_value(&without(object, Some(shape), &mut Vec::new(), &is_dropped))?;
    // A second pass drops the maps that the first has emptied of defaults.
    let written = Document::from_value(&as_written(written.root(), shape))?;
    Ok(as_written(written.root(), shape))
}

fn is_servers(object: Json<'_>, name: &ObjectRef, path: &[Segment], value: Json<'_>) -> bool {
    match path {
        [Segment::Field(field)] => field == "status",
        [Segment::Field(metadata), Segment::Field(field)] if metadata == "metadata" => {
            SERVERS.contains(&field.as_str())
        }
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
