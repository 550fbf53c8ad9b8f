//! Additions to a kustomization: a generator's literals, and a patch.

use serde_json::{Value, json};

use super::ManifestEdit;
use crate::object::{ObjectRef, Segment};

const GENERATORS: &str = "configMapGenerator";

/// The ConfigMaps that `kustomization` generates, under the names and namespaces that it gives.
pub fn generated(kustomization: &Value) -> impl Iterator<Item = (&str, &str)> {
    let generators = kustomization.get(GENERATORS).and_then(Value::as_array);
    generators.into_iter().flatten().filter_map(|it| {
        let namespace = it.get("namespace").or(kustomization.get("namespace"));
        Some((it.get("name")?.as_str()?, namespace.and_then(Value::as_str).unwrap_or_default()))
    })
}

/// With the edit's keys as literals of the generator of `target`. Where that is a base's, a generator
/// that merges into it is added.
pub fn with_literals(
    kustomization: &Value,
    target: &ObjectRef,
    edit: &ManifestEdit<'_>,
) -> Option<Value> {
    let name = target.name.as_str();
    let mut new = kustomization.clone();
    let generators = list(&mut new, GENERATORS)?;
    let is_it = |generator: &Value| generator.get("name").is_some_and(|it| it == name);
    if !generators.iter().any(is_it) {
        generators.push(named(json!({"behavior": "merge"}), target));
    }
    let literals = list(generators.iter_mut().find(|it| is_it(it))?, "literals")?;
    for path in &edit.paths {
        let [Segment::Field(data), Segment::Field(key)] = path.segments() else { return None };
        let start = (data == "data").then(|| format!("{key}="))?;
        let old =
            literals.iter().position(|it| it.as_str().is_some_and(|it| it.starts_with(&start)));
        let [_, value] = edit.at(path);
        let literal =
            value.as_ref().and_then(Value::as_str).map(|it| json!(format!("{start}{it}")));
        literals.splice(old.map_or(literals.len()..literals.len(), |at| at..at + 1), literal);
    }
    Some(new)
}

/// `text` with the edit, if that changes a key whose old value is all of it, or a line of it as in `envs`.
pub fn generator_file(text: &str, edit: &ManifestEdit<'_>) -> Option<String> {
    let [path] = edit.paths.as_slice() else { return None };
    let [Some(Value::String(old)), Some(Value::String(new))] = edit.at(path) else { return None };
    if text == old {
        return Some(new);
    }
    let key = path.last()?.name()?;
    let (old, new) = (format!("{key}={old}"), format!("{key}={new}"));
    let lines = text.split_inclusive('\n');
    let edit =
        |line: &str| if line.trim() == old { line.replacen(&old, &new, 1) } else { line.into() };
    Some(lines.map(edit).collect::<String>()).filter(|it| it != text)
}

/// With the patch in `file`, for the object that Kustomize knows as `target` at that point.
pub fn with_patch(kustomization: &Value, file: &str, target: &ObjectRef) -> Option<Value> {
    let selector = named(json!({"kind": target.kind}), target);
    let mut new = kustomization.clone();
    list(&mut new, "patches")?.push(json!({"path": file, "target": selector}));
    Some(new)
}

/// With the patch in `file`, which names its own target.
pub fn with_named_patch(kustomization: &Value, file: &str) -> Option<Value> {
    let mut new = kustomization.clone();
    list(&mut new, "patches")?.push(json!({"path": file}));
    Some(new)
}

fn named(mut entry: Value, target: &ObjectRef) -> Value {
    let namespace = Some(&target.namespace).filter(|it| !it.is_empty());
    json_patch::merge(&mut entry, &json!({"name": target.name, "namespace": namespace}));
    entry
}

fn list<'v>(parent: &'v mut Value, name: &str) -> Option<&'v mut Vec<Value>> {
    let list = parent.as_object_mut()?.entry(name).or_insert(Value::Null);
    if list.is_null() {
        *list = json!([]);
    }
    list.as_array_mut()
}
