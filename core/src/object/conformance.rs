//! Whether a manifest fits an OpenAPI schema: its fields' names and types, and what is required.

use serde_json::Value;

use super::{Path, Segment};

/// What is wrong at each place of `value`. `components` has the schemas that `schema` refers to.
/// No message quotes a value.
pub fn nonconformities(value: &Value, schema: &Value, components: &Value) -> Vec<(Path, String)> {
    let mut check = Check { components, path: Vec::new(), found: Vec::new() };
    check.value(value, schema);
    check.found
}

struct Check<'a> {
    components: &'a Value,
    path: Vec<Segment>,
    found: Vec<(Path, String)>,
}

impl<'a> Check<'a> {
    fn report(&mut self, problem: impl Into<String>) {
        self.found.push((self.path.as_slice().into(), problem.into()));
    }

    fn below(&mut self, segment: Segment, check: impl FnOnce(&mut Self)) {
        self.path.push(segment);
        check(self);
        self.path.pop();
    }

    fn value(&mut self, value: &Value, schema: &'a Value) {
        let reference = schema.get("$ref").or(schema.pointer("/allOf/0/$ref"));
        let name = reference.and_then(|it| it.as_str()?.rsplit('/').next());
        let schema = name.and_then(|it| self.components.get(it)).unwrap_or(schema);
        let fits = match schema.get("type").and_then(Value::as_str) {
            // The API server drops a null, and takes a quantity as a number too.
            _ if value.is_null() || name.is_some_and(|it| it.ends_with(".Quantity")) => return,
            Some("object") => value.is_object().then_some(()).ok_or("a map"),
            Some("array") => value.is_array().then_some(()).ok_or("a list"),
            Some("boolean") => value.is_boolean().then_some(()).ok_or("true or false"),
            Some("integer" | "number") => value.is_number().then_some(()).ok_or("a number"),
            Some("string") if schema.get("format").is_none_or(|it| it != "int-or-string") => {
                value.is_string().then_some(()).ok_or("a string")
            }
            _ => Ok(()),
        };
        match (fits, value, schema.get("items")) {
            (Err(expected), ..) => self.report(format!("it has to be {expected}")),
            (_, Value::Array(items), Some(schema)) => {
                for (position, item) in items.iter().enumerate() {
                    self.below(Segment::Index(position), |check| check.value(item, schema));
                }
            }
            (_, Value::Object(_), _) => self.fields(value, schema),
            _ => {}
        }
    }

    fn fields(&mut self, value: &Value, schema: &'a Value) {
        let has = |flag: &str| schema.get(flag) == Some(&Value::Bool(true));
        let (known, others) = (schema.get("properties"), schema.get("additionalProperties"));
        let is_closed = known.is_some() && !has("x-kubernetes-preserve-unknown-fields");
        let is_resource = self.path.is_empty() || has("x-kubernetes-embedded-resource");
        for (name, field) in value.as_object().into_iter().flatten() {
            let own = known.and_then(|it| it.get(name)).or(others);
            let is_head = is_resource && ["apiVersion", "kind", "metadata"].contains(&&**name);
            self.below(Segment::field(name), |check| match own {
                // A CRD may describe a part of the metadata, and cannot rule out the rest.
                Some(own) if is_head && own.get("properties").is_some() => {}
                Some(own) => check.value(field, own),
                None if is_closed && !is_head => check.report("there is no such field"),
                None => {}
            });
        }
        let required = schema.get("required").and_then(Value::as_array).into_iter().flatten();
        for name in required.filter_map(Value::as_str).filter(|it| value.get(it).is_none()) {
            // A built-in field has the zero value for its default, and may well be left out.
            if known.and_then(|it| it.get(name)?.get("default")).is_none() {
                self.below(Segment::field(name), |check| check.report("it is required"));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn names_types_and_required_fields_are_checked() {
        let components = json!({"Port": {"type": "object", "required": ["port"], "properties": {"port": {"type": "integer"}}}});
        let schema = json!({"type": "object", "properties": {
            "ports": {"type": "array", "items": {"allOf": [{"$ref": "#/components/schemas/Port"}]}},
            "data": {"type": "object", "additionalProperties": {"type": "string"}},
            "free": {"type": "object", "properties": {}, "x-kubernetes-preserve-unknown-fields": true},
        }});
        let value = json!({"kind": "A", "ports": [{"port": 1}, {"prot": 1}], "data": {"a": 1, "b": null}, "free": {"x": 1}});
        let found = nonconformities(&value, &schema, &components);
        assert_eq!(
            Vec::from_iter(found.iter().map(|(path, problem)| format!("{path}: {problem}"))),
            [
                "data.a: it has to be a string",
                "ports[1].prot: there is no such field",
                "ports[1].port: it is required"
            ]
        );
    }
}
