//! A Secret's values inside another object, as in an Application's inline Kustomize patch.

use std::sync::LazyLock;

use regex::Regex;

use crate::json::Json;
use crate::object::{Lookup, Segment};

/// A Secret's manifest or a patch of one, as JSON or inside a string.
static SECRET: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let kind = r#"kind[\\"']*:\s*[\\"']*Secret\b"#;
    let content = r#"(?:data|patch)[\\"']*:"#;
    Regex::new(&format!(
        r#"(?s)stringData|{kind}.*{content}|{content}.*{kind}|path[\\"']*:\s*[\\"']*/data\b"#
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
    let matches = |value: Json<'_>| SECRET.as_ref().is_none_or(|it| it.is_match(value.raw()));
    values.get(path).is_some_and(matches) || parents.any(is_about_secret)
}
