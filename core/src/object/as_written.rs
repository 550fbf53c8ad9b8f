//! Tells what people write from what the API server fills in.
//!
//! A `Shape` is the schema at one place in an object. `Implied` is what the server puts into an omitted
//! field, and a mirror is a field that it copies from another.

use serde_json::{Map, Value};

use super::{Implied, Segment, Shape};
use crate::json::Json;

/// The deprecated field of `parent` that a writer may set in place of `name`, and that the server
/// keeps equal.
pub fn alias_of(parent: Shape<'_>, name: &str) -> Option<&'static str> {
    let is_mirror = |alias: &&str| matches!(parent.field(alias).implied(), Some(Implied::Mirror));
    (name == "serviceAccountName").then_some("serviceAccount").filter(is_mirror)
}

/// Whether `path` leads into a template, where the cluster assigns no values such as a Pod's `nodeName`.
pub fn is_in_template(path: &[Segment]) -> bool {
    (path.iter().filter_map(Segment::name))
        .any(|name| matches!(name, "template" | "volumeClaimTemplates"))
}

/// `value` as a person would write it: without the fields that the API server fills in.
pub fn as_written(value: Json<'_>, shape: Shape<'_>) -> Value {
    if value.is_array() {
        return value.items().map(|item| as_written(item, shape.item())).collect();
    }
    if !value.is_object() {
        return value.to_value();
    }
    let mut written = Map::new();
    for (name, field) in value.entries() {
        let shape = shape.field(&name);
        let is_filled_in = match shape.implied() {
            Some(Implied::Mirror) => true,
            Some(implied) => {
                implied.within(Some(value)).is_some_and(|it| it.root().raw() == field.raw())
            }
            None => field.is_object() && field.is_empty() && !shape.presence_matters(),
        };
        if !is_filled_in {
            written.insert(name.into_owned(), as_written(field, shape));
        }
    }
    written.into()
}
