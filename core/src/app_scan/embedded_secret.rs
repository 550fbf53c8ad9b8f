//! Detects a Secret's values inside another object, as in an Application's inline Kustomize patch, so that
//! they are not printed.

use std::sync::LazyLock;

use regex::Regex;

use crate::json::Json;
use crate::object::{Lookup, Segment};

/// Matches a Secret's manifest or a patch of one, as JSON or inside a string. The signs are `stringData`,
/// `kind: Secret` with `data` or `patch`, and a JSON Patch that has a value for `/data` or `/stringData`.
static SECRET: LazyLock<Option<Regex>> = LazyLock::new(|| {
    // Inside a JSON string a line may start after `\n`, and a quote may be escaped.
    let key = |name: &str| format!(r#"(?:\b|\\n)(?:{name})[\\"']*:\s*[\\"']*"#);
    let (kind, content) = (key("kind") + r"Secret\b", key("data|patch"));
    let (operation, path) =
        (key("op") + "(?:add|replace|test)", key("path") + r"/(?:data|stringData)\b");
    let both = |a: &str, b: &str| format!("{a}.*{b}|{b}.*{a}");
    Regex::new(&format!(
        "(?s){}|{}|{}",
        key("stringData"),
        both(&kind, &content),
        both(&operation, &path)
    ))
    .ok()
});

/// Whether the value at `path` holds a Secret's values, or is a part of something that does.
pub fn is_at(values: &Lookup<'_, '_>, path: &[Segment]) -> bool {
    let is_about_secret = |around: Json<'_>| {
        let has_content = ["data", "stringData", "patch"].iter().any(|it| around.get(it).is_some());
        let kinds = [around.get("kind"), around.at(&["target", "kind"])];
        has_content && kinds.into_iter().flatten().any(|it| it.is_str("Secret"))
    };
    let mut parents = (2..path.len()).filter_map(|length| values.get(path.get(..length)?));
    // If the pattern failed to compile, every value counts as secret.
    let matches = |value: Json<'_>| SECRET.as_ref().is_none_or(|it| it.is_match(value.raw()));
    values.get(path).is_some_and(matches) || parents.any(is_about_secret)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::json::Document;
    use crate::object::{Lookup, Path, Schema};

    #[test]
    fn a_secrets_content_counts_and_a_reference_to_one_does_not() {
        for (value, expected) in [
            (json!("kind: Secret\ndata:\n  a: eA=="), true),
            (json!(r#"{"data": {"a": "eA=="}, "kind": "Secret"}"#), true),
            (json!("metadata: {name: a}\nstringData: {a: x}"), true),
            (json!("- op: add\n  path: /data/a\n  value: eA=="), true),
            (json!([{"target": {"kind": "Secret"}, "patch": "x"}]), true),
            (json!("metadata: {name: a}\nrefs:\n- kind: Secret\n  name: tls"), false),
            (json!("storage:\n  path: /data/chunks"), false),
        ] {
            let document = Document::from_value(&json!({"data": {"a": value}})).unwrap();
            let values = Lookup::new(
                document.root(),
                Schema::builtin().kind("v1", "ConfigMap").unwrap().shape(),
            );
            assert_eq!(
                super::is_at(&values, &Path::of_fields(&["data", "a"])),
                expected,
                "{value}"
            );
        }
    }
}
