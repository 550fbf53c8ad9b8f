//! A Secret's `stringData` and `data`, and the masks that stand in place of its values.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value};

use super::Quirks;
use crate::json::{Document, Json, JsonError};
use crate::object::{ObjectRef, Segment};

/// What stands for a Secret's value that is not known, as in Argo CD's API.
pub const MASK: &str = "++++++++";

/// The keys that Secrets of the built-in types must have.
const TYPED_SECRET_KEYS: &[&str] = &[
    ".dockercfg",
    ".dockerconfigjson",
    "ca.crt",
    "namespace",
    "password",
    "ssh-privatekey",
    "tls.crt",
    "tls.key",
    "token",
    "username",
];

/// `manifest` as the API server stores it, with `stringData` folded into `data`.
pub fn fold_string_data(manifest: Document<'_>) -> Result<Document<'_>, JsonError> {
    let root = manifest.root();
    let strings = match root.get("stringData") {
        Some(strings) if Quirks::of(&ObjectRef::of(root)).has_string_data => strings,
        _ => return Ok(manifest),
    };
    let encoded = strings.entries().map(|(key, value)| {
        let text = value.as_text().unwrap_or_default();
        let stored =
            if is_masked(value) { MASK.to_owned() } else { BASE64_STANDARD.encode(&*text) };
        (key, stored.into())
    });
    let given = root.get("data").into_iter().flat_map(Json::entries);
    let data: Value = given.map(|(key, value)| (key, value.to_value())).chain(encoded).collect();
    let others = root.entries().filter(|(name, _)| name != "stringData");
    let fields = others.map(|(name, value)| (name, value.to_value()));
    Document::from_value(&fields.chain([("data".into(), data)]).collect())
}

/// Whether this value of a Secret's manifest is not known, so that only its key can be compared.
pub fn is_masked(value: Json<'_>) -> bool {
    let text = value.as_str().unwrap_or_default();
    text.starts_with(MASK) && text.bytes().all(|byte| byte == b'+')
}

/// Replaces each value of a Secret with `MASK` and puts all keys under `data`, as Argo CD's API does.
pub fn mask(secret: &mut Map<String, Value>) {
    let mut data = Map::new();
    for field in ["data", "stringData"] {
        if let Some(Value::Object(values)) = secret.remove(field) {
            data.extend(values.into_iter().map(|(key, _)| (key, MASK.into())));
        }
    }
    if !data.is_empty() {
        secret.insert("data".to_owned(), data.into());
    }
}

/// Whether `path` is a key that the type of `secret` needs.
pub(super) fn is_typed_key(secret: Json<'_>, path: &[Segment]) -> bool {
    let is_typed = secret.str_at(&["type"]).is_some_and(|it| it.contains("kubernetes.io/"));
    is_typed
        && path.get(1).and_then(Segment::name).is_none_or(|key| TYPED_SECRET_KEYS.contains(&key))
}
