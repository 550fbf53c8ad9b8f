//! A whole live object as a manifest from which it can be created again.

use serde_json::{Map, Value};

use crate::json::Json;
use crate::kinds::Quirks;
use crate::object::{ObjectRef, Segment};

/// What the API server keeps in any object's metadata.
const SERVERS: &[&str] =
    &["creationTimestamp", "generation", "managedFields", "resourceVersion", "selfLink", "uid"];

/// All of `object` that a create would take, allocated addresses and ports included.
pub fn saved_manifest(object: Json<'_>, name: &ObjectRef) -> Value {
    let is_generated = Quirks::of(name).is_generated;
    without(object, &mut Vec::new(), &|path, value| match path {
        [Segment::Field(field)] => field == "status",
        [Segment::Field(metadata), Segment::Field(field)] if metadata == "metadata" => {
            SERVERS.contains(&field.as_str())
        }
        _ => is_generated(object, path, value),
    })
}

/// `value`, which is at `path`, without the fields that `is_dropped` names.
fn without(
    value: Json<'_>,
    path: &mut Vec<Segment>,
    is_dropped: &impl Fn(&[Segment], Json<'_>) -> bool,
) -> Value {
    if !value.is_object() {
        return value.to_value();
    }
    let mut kept = Map::new();
    for (name, field) in value.entries() {
        path.push(Segment::field(&*name));
        if !is_dropped(path, field) {
            kept.insert(name.into_owned(), without(field, path, is_dropped));
        }
        path.pop();
    }
    kept.into()
}
