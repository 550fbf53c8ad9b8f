//! For `driftlock adopt`: ways to write a live edit into a kustomization, as a generator's literals, an image
//! or a patch.
//!
//! Each `with_` function returns a changed copy of the kustomization, or `None` if its way does not fit.
//! These are only proposals, which the caller checks by rendering them.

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

/// `text`, a file that a generator reads, with the edit. The edit has to change one key whose old value is
/// the whole file, or is in a `KEY=value` line as for `envs`.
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

/// Copies of the patch `text` with the edit's new value in place of its old one: one copy for each place that
/// may set it.
pub fn edited_patches(text: &str, edit: &ManifestEdit<'_>) -> Vec<String> {
    const MOST_LINES: usize = 10;
    let [path] = edit.paths.as_slice() else { return Vec::new() };
    let [Some(old), Some(new)] = edit.at(path) else { return Vec::new() };
    let [old, new] = [old, new].map(|it| it.as_str().map_or_else(|| it.to_string(), str::to_owned));
    let is_whole_value = |(start, _): &(usize, &str)| {
        let (before, after) = (&text[..*start], &text[start + old.len()..]);
        before.trim_end_matches([' ', '"', '\'']).ends_with([':', '-'])
            && after.chars().next().is_none_or(|it| " \r\n\"',}".contains(it))
    };
    let places = text.match_indices(&old).filter(is_whole_value).take(MOST_LINES);
    places.map(|(start, _)| [&text[..start], &new, &text[start + old.len()..]].concat()).collect()
}

/// With the entry of `images` that gives the old image changed to give the new one. `None` if it has none.
pub fn with_changed_image(kustomization: &Value, [old, new]: &[String; 2]) -> Option<Value> {
    let ([old_name, ..], [name, tag, digest]) = (image_parts(old), image_parts(new));
    let mut changed = kustomization.clone();
    let mut entries = changed.get_mut("images")?.as_array_mut()?.iter_mut();
    let entry =
        entries.rfind(|it| it.get("newName").unwrap_or(&it["name"]).as_str() == old_name)?;
    json_patch::merge(entry, &json!({"newTag": tag, "digest": digest}));
    if name != old_name {
        json_patch::merge(entry, &json!({"newName": name}));
    }
    Some(changed)
}

/// With a new entry of `images`, for an image that a base has set.
pub fn with_new_image(kustomization: &Value, images @ [old, _]: &[String; 2]) -> Option<Value> {
    let mut changed = kustomization.clone();
    list(&mut changed, "images")?.push(json!({"name": image_parts(old)[0]}));
    with_changed_image(&changed, images)
}

/// The name, the tag and the digest.
fn image_parts(image: &str) -> [Option<&str>; 3] {
    let (rest, digest) = image.split_once('@').map_or((image, None), |(rest, it)| (rest, Some(it)));
    match rest.rsplit_once(':') {
        Some((name, tag)) if !tag.contains('/') => [Some(name), Some(tag), digest],
        _ => [Some(rest), None, digest],
    }
}

/// With each patch file, for the object that Kustomize knows by that name at that point.
pub fn with_patches(kustomization: &Value, patches: &[(String, ObjectRef)]) -> Option<Value> {
    let entry = |(file, target): &(String, ObjectRef)| json!({"path": file, "target": named(json!({"kind": target.kind}), target)});
    let mut new = kustomization.clone();
    list(&mut new, "patches")?.extend(patches.iter().map(entry));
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
