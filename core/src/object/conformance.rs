//! Whether a manifest fits an OpenAPI schema: its fields' names, types and values, and what is required.

use base64::prelude::{BASE64_STANDARD, Engine};
use regex::Regex;
use serde_json::Value;

use super::{Path, Segment, quantity};

pub const UNKNOWN_FIELD: &str = "there is no such field";

pub struct Nonconformity {
    pub path: Path,
    /// It quotes no value of the manifest.
    pub reason: String,
    /// Whether a later version of the schema may allow it. That is not assumed of a name that is close to a
    /// known one, or that another type has: it is taken for a mistake.
    pub may_be_new: bool,
}

/// What is wrong at each place of `value`. `components` has the schemas that `schema` refers to.
pub fn nonconformities(value: &Value, schema: &Value, components: &Value) -> Vec<Nonconformity> {
    let mut check = Check { components, path: Vec::new(), found: Vec::new() };
    check.value(value, schema);
    check.found
}

struct Check<'a> {
    components: &'a Value,
    path: Vec<Segment>,
    found: Vec<Nonconformity>,
}

impl<'a> Check<'a> {
    fn report(&mut self, reason: impl Into<String>) {
        self.report_name(reason, false);
    }

    fn report_name(&mut self, reason: impl Into<String>, may_be_new: bool) {
        let (path, reason) = (self.path.as_slice().into(), reason.into());
        self.found.push(Nonconformity { path, reason, may_be_new });
    }

    fn unknown_field(&mut self, name: &str, known: Option<&Value>) {
        let mut siblings = known.and_then(Value::as_object).into_iter().flatten();
        let mut others = self.components.as_object().into_iter().flatten();
        let is_mistake = siblings.any(|(it, _)| is_misspelling(name, it))
            || others.any(|(_, it)| it["properties"].get(name).is_some());
        self.report_name(UNKNOWN_FIELD, !is_mistake);
    }

    fn choice(&mut self, value: &Value, schema: &Value) {
        let (Some(text), Some(choices)) = (value.as_str(), schema["enum"].as_array()) else {
            return;
        };
        // A built-in kind takes an empty string for the default.
        if !text.is_empty() && !choices.contains(value) {
            let choices = Vec::from_iter(choices.iter().filter_map(Value::as_str));
            let may_be_new = !choices.iter().any(|it| is_misspelling(text, it));
            self.report_name(format!("it has to be one of {}", choices.join(", ")), may_be_new);
        }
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
            _ if value.is_null() => return,
            _ if name.is_some_and(|it| it.ends_with(".Quantity")) => {
                let is_amount = |text: &str| quantity::nanos(text.trim()).is_some();
                if !value.is_number() && !value.as_str().is_some_and(is_amount) {
                    self.report("it has to be a quantity, such as 500m or 1Gi");
                }
                return;
            }
            Some("object") => value.is_object().then_some(()).ok_or("a map"),
            Some("array") => value.is_array().then_some(()).ok_or("a list"),
            Some("boolean") => value.is_boolean().then_some(()).ok_or("true or false"),
            Some("integer" | "number") => value.is_number().then_some(()).ok_or("a number"),
            Some("string") if schema.get("format").is_none_or(|it| it != "int-or-string") => {
                value.is_string().then_some(()).ok_or("a string")
            }
            _ => Ok(()),
        };
        if fits.is_ok() {
            self.choice(value, schema);
            if let Some(expected) = unmet_limit(value, schema) {
                self.report(format!("it has to {expected}"));
            }
        }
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
                // A CRD may describe only a part of `metadata`, and the other fields are still valid.
                Some(own) if is_head && own.get("properties").is_some() => {}
                Some(own) => check.value(field, own),
                None if is_closed && !is_head => check.unknown_field(name, known),
                None => {}
            });
        }
        let required = schema.get("required").and_then(Value::as_array).into_iter().flatten();
        for name in required.filter_map(Value::as_str).filter(|it| value.get(it).is_none()) {
            // A required field with a default may be left out. Built-in kinds give many a zero default.
            if known.and_then(|it| it.get(name)?.get("default")).is_none() {
                self.below(Segment::field(name), |check| check.report("it is required"));
            }
        }
    }
}

fn is_misspelling(written: &str, known: &str) -> bool {
    let most = if known.len() < 8 { 1 } else { 2 };
    written.len().abs_diff(known.len()) <= most
        && strsim::osa_distance(&written.to_lowercase(), &known.to_lowercase()) <= most
}

/// The limit that `value` breaks, as the end of the sentence "it has to ...". Its type is already checked.
fn unmet_limit(value: &Value, schema: &Value) -> Option<String> {
    let count = |count: usize| Value::from(count).as_f64();
    let (size, [least, most], verb, unit) = match value {
        Value::Number(number) => (number.as_f64()?, ["minimum", "maximum"], "be", ""),
        Value::Array(items) => (count(items.len())?, ["minItems", "maxItems"], "have", " items"),
        Value::String(text) => {
            (count(text.chars().count())?, ["minLength", "maxLength"], "have", " characters")
        }
        _ => return None,
    };
    if schema[least].as_f64().is_some_and(|it| size < it) {
        return Some(format!("{verb} at least {}{unit}", schema[least]));
    }
    if schema[most].as_f64().is_some_and(|it| size > it) {
        return Some(format!("{verb} at most {}{unit}", schema[most]));
    }
    if schema["type"] == "integer" && size.fract() != 0.0 {
        return Some("be a whole number".to_owned());
    }
    let text = value.as_str()?;
    if schema["format"] == "byte" && !is_base64(text) {
        return Some("be base64".to_owned());
    }
    let pattern = Regex::new(schema["pattern"].as_str()?).ok()?;
    (!pattern.is_match(text)).then(|| format!("match {pattern}"))
}

/// As lenient as the API server's Go decoder, which ignores line ends and spare bits in the last character.
fn is_base64(text: &str) -> bool {
    let decoded = BASE64_STANDARD.decode(text.replace(['\r', '\n'], ""));
    matches!(decoded, Ok(_) | Err(base64::DecodeError::InvalidLastSymbol(..)))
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
            Vec::from_iter(found.iter().map(|it| format!("{}: {}", it.path, it.reason))),
            [
                "data.a: it has to be a string",
                "ports[1].prot: there is no such field",
                "ports[1].port: it is required"
            ]
        );
    }

    #[test]
    fn values_are_held_to_the_schemas_limits() {
        for (schema, good, bad, reason) in [
            (json!({"enum": ["a", "b"]}), json!("a"), json!("c"), "be one of a, b"),
            (json!({"type": "integer"}), json!(2.0), json!(1.5), "be a whole number"),
            (json!({"minimum": 1}), json!(1), json!(0), "be at least 1"),
            (json!({"maxLength": 2}), json!("éé"), json!("abc"), "have at most 2 characters"),
            (json!({"minItems": 2}), json!([1, 2]), json!([]), "have at least 2 items"),
            (json!({"pattern": "^[0-9]+s$"}), json!("5s"), json!("5"), "match ^[0-9]+s$"),
            (json!({"format": "byte"}), json!("eB\n=="), json!("hunter2"), "be base64"),
        ] {
            assert!(nonconformities(&good, &schema, &Value::Null).is_empty(), "{good}");
            let found = nonconformities(&bad, &schema, &Value::Null);
            assert_eq!(found[0].reason, format!("it has to {reason}"));
        }
    }
}
