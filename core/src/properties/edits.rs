//! Generates edits that add what Git lacks, and owns them as the API server would.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;

use proptest::prelude::*;
use serde_json::{Value, json};

use crate::json::Document;
use crate::json::text::quoted;
use crate::object::{FieldSet, Path, Schema, Shape, overlay};

#[derive(Clone, Debug)]
pub struct Edited {
    pub old: Value,
    pub new: Value,
    /// The findings to expect, sorted.
    pub paths: Vec<Path>,
}

/// The recorded edits after each of Argo CD's three ways to sync.
static REQUESTS: LazyLock<Vec<Value>> = LazyLock::new(|| {
    let read = |mode| {
        std::fs::read_to_string(format!(
            "{}/../tests/fixtures/recorded/edits/{mode}.jsonl",
            env!("CARGO_MANIFEST_DIR")
        ))
        .unwrap()
    };
    let text = ["client", "server", "replace"].map(read).concat();
    text.lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap()["review"]["request"].take())
        .collect()
});

pub fn recorded_objects() -> impl Iterator<Item = &'static Value> {
    let versions = REQUESTS.iter().flat_map(|request| [&request["oldObject"], &request["object"]]);
    versions.filter(|object| object.is_object())
}

pub fn shape_of(object: &Value) -> Shape<'static> {
    let [version, kind] = ["apiVersion", "kind"].map(|field| object[field].as_str().unwrap());
    Schema::builtin().kind(version, kind).unwrap().shape()
}

/// Each place where `kind` can gain something called `name`, as a path and an object that has it.
fn additions(kind: &str, name: &str, value: &str) -> Vec<(String, Value)> {
    let key = quoted(name);
    let pod = |path: &str, spec| {
        (format!("spec.template.spec.{path}"), json!({"spec": {"template": {"spec": spec}}}))
    };
    let container = |path: &str, mut fields: Value| {
        fields["name"] = json!("web");
        pod(&format!("containers[name=web].{path}"), json!({"containers": [fields]}))
    };
    let mut additions = vec![
        (format!("metadata.labels[{key}]"), json!({"metadata": {"labels": {name: value}}})),
        (
            format!("metadata.annotations[{key}]"),
            json!({"metadata": {"annotations": {name: value}}}),
        ),
    ];
    match kind {
        "Deployment" => additions.extend([
            container(
                &format!("env[name={key}]"),
                json!({"env": [{"name": name, "value": value}]}),
            ),
            container(
                &format!("resources.requests[{key}]"),
                json!({"resources": {"requests": {name: "1"}}}),
            ),
            container("command", json!({"command": [value]})),
            container("securityContext.runAsUser", json!({"securityContext": {"runAsUser": 0}})),
            pod(
                &format!("initContainers[name={key}]"),
                json!({"initContainers": [{"name": name, "image": value}]}),
            ),
            pod(
                &format!("volumes[name={key}]"),
                json!({"volumes": [{"name": name, "emptyDir": {}}]}),
            ),
            pod(&format!("nodeSelector[{key}]"), json!({"nodeSelector": {name: value}})),
            pod("tolerations[0]", json!({"tolerations": [{"key": value}]})),
        ]),
        "Service" => additions.push((
            "spec.ports[port=1,protocol=TCP]".into(),
            json!({"spec": {"ports": [{"port": 1, "protocol": "TCP", "name": value}]}}),
        )),
        _ => additions.push((format!("data[{key}]"), json!({"data": {name: value}}))),
    }
    additions
}

/// A freshly synced object, and the same with up to five additions that hold `value`.
pub fn edited(value: &'static str) -> impl Strategy<Value = Edited> {
    const BASES: [&str; 6] = [
        "env-added",
        "key-added",
        "key-added-to-none",
        "secret-key-added",
        "string-secret-key-added",
        "port-added",
    ];
    let bases = REQUESTS.iter().filter(|request| BASES.iter().any(|name| request["name"] == *name));
    let bases =
        proptest::sample::select(Vec::from_iter(bases.map(|request| &request["oldObject"])));
    let picks =
        proptest::collection::vec((any::<proptest::sample::Index>(), "new(?s:.){0,8}"), 1..=5);
    (bases, picks).prop_map(move |(old, picks)| {
        let kind = old["kind"].as_str().unwrap();
        let picked = picks.iter().map(|(index, name)| index.get(&additions(kind, name, value)).clone());
        let picked: BTreeMap<Path, _> = picked.map(|(path, source)| (path.parse().unwrap(), source)).collect();
        let (shape, mut new, mut owned) = (shape_of(old), old.clone(), FieldSet::default());
        for (path, source) in &picked {
            let [base, source] = [&new, source].map(|object| Document::from_value(object).unwrap());
            new = overlay(base.root(), Some(source.root()), shape, &[path]);
            owned.add(&FieldSet::of_value(source.root(), shape, &[path]));
        }
        let entry = json!({"manager": "kubectl", "operation": "Update", "apiVersion": old["apiVersion"], "fieldsV1": owned.to_value()});
        new["metadata"]["managedFields"].as_array_mut().unwrap().push(entry);
        Edited { old: old.clone(), new, paths: picked.into_keys().collect() }
    })
}

/// `value` as JSON, with the keys of each object in an order of its own.
pub fn in_any_order(value: &Value, seed: u64) -> String {
    let mix = |key: &str| {
        let mut hasher = DefaultHasher::new();
        (seed, key).hash(&mut hasher);
        hasher.finish()
    };
    match value {
        Value::Object(fields) => {
            let mut fields: Vec<_> = fields.iter().collect();
            fields.sort_by_key(|(key, _)| mix(key));
            let fields = fields
                .iter()
                .map(|(key, value)| format!("{}:{}", quoted(key), in_any_order(value, mix(key))));
            format!("{{{}}}", Vec::from_iter(fields).join(","))
        }
        Value::Array(items) => format!(
            "[{}]",
            Vec::from_iter(items.iter().map(|item| in_any_order(item, seed))).join(",")
        ),
        scalar => scalar.to_string(),
    }
}
