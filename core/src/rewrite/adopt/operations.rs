//! Edits as a JSON patch, for those that a strategic merge patch can only make by repeating or
//! reordering what the base has.

use serde_json::{Value, json};

use super::patch::merge_key;
use super::{ManifestEdit, unit};
use crate::object::{Items, Lookup, Segment};

/// Whether a strategic merge patch would copy one of the base's lists, and so hide later changes to
/// it, or would move a container. Kustomize puts a patch's items first.
pub fn are_needed(edit: &ManifestEdit<'_>) -> bool {
    let [before, after] = [&edit.before, &edit.after].map(|it| Lookup::new(it.root(), edit.shape));
    let is_harmed = |place: &[Segment], item: Option<&Segment>| {
        let shape = edit.shape.at(place);
        if !before.get(place).is_some_and(|it| it.is_array() && !it.is_empty()) {
            return false;
        }
        let is_containers =
            matches!(place.last().and_then(Segment::name), Some("containers" | "initContainers"));
        let position = item.and_then(|it| Items::of(after.get(place), shape).position(it, 0));
        merge_key(shape).is_none() || (is_containers && position.is_some_and(|it| it > 0))
    };
    edit.paths
        .iter()
        .any(|path| (1..=path.len()).any(|length| is_harmed(path.prefix(length), path.get(length))))
}

/// A `test` comes before each use of a position, so that a build fails if the base's list changes there.
pub fn of(edit: &ManifestEdit<'_>) -> Option<Value> {
    let before = Lookup::new(edit.before.root(), edit.shape);
    let mut places = Vec::from_iter(edit.paths.iter().map(|it| unit(&before, it)));
    places.dedup();
    let mut all = Vec::new();
    for place in places {
        let path = pointer(&before, place, &mut all)?;
        let operation = |op, path: &str, value| json!({"op": op, "path": path, "value": value});
        match edit.at(place) {
            [None, Some(new)] => all.push(operation("add", &path, new)),
            [Some(_), None] => all.push(json!({"op": "remove", "path": path})),
            [Some(Value::Array(old)), Some(Value::Array(new))] => {
                let changed =
                    Vec::from_iter((0..old.len()).filter(|&at| old.get(at) != new.get(at)));
                if let [at] = changed[..] {
                    let item = format!("{path}/{at}");
                    all.push(operation("test", &item, old.get(at)?.clone()));
                    all.push(match new.get(at) {
                        Some(new) => operation("replace", &item, new.clone()),
                        None => json!({"op": "remove", "path": item}),
                    });
                } else if !changed.is_empty() {
                    return None;
                }
                let end = format!("{path}/-");
                all.extend(new.into_iter().skip(old.len()).map(|it| operation("add", &end, it)));
            }
            [_, new] => all.push(operation("replace", &path, new?)),
        }
    }
    Some(all.into())
}

/// The JSON pointer of `place`, where a new list item goes last. Adds the tests that it needs.
fn pointer(
    before: &Lookup<'_, '_>,
    place: &[Segment],
    operations: &mut Vec<Value>,
) -> Option<String> {
    let mut pointer = String::new();
    for (length, segment) in place.iter().enumerate() {
        if let Some(name) = segment.name() {
            pointer.extend(["/", &name.replace('~', "~0").replace('/', "~1")]);
            continue;
        }
        let list = place.get(..length)?;
        let items = Items::of(before.get(list), before.shape.at(list));
        let Some(position) = items.position(segment, 0) else { return Some(pointer + "/-") };
        pointer = format!("{pointer}/{position}");
        let item = items.iter().nth(position)?;
        for (key, value) in item.keys().filter(|(key, _)| item.value.get(key).is_some()) {
            let test = json!({"op": "test", "path": format!("{pointer}/{key}"), "value": value.to_value()});
            if !operations.contains(&test) {
                operations.push(test);
            }
        }
    }
    Some(pointer)
}
