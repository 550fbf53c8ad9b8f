//! For `driftlock adopt`: a live edit as a JSON patch for Kustomize.
//!
//! It is for edits that a strategic merge patch can only make by repeating or reordering what the
//! kustomization's base has.

use serde_json::{Value, json};
use similar::{Algorithm, DiffTag, capture_diff_slices};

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

/// The JSON patch for `edit`. A `test` comes before each use of a position, so that a build fails if the
/// base's list changes there.
pub fn of(edit: &ManifestEdit<'_>) -> Option<Value> {
    let before = Lookup::new(edit.before.root(), edit.shape);
    let mut places = Vec::from_iter(edit.paths.iter().map(|it| unit(&before, it)));
    places.dedup();
    let mut all = Vec::new();
    for place in places {
        let path = pointer(&before, place, &mut all)?;
        match edit.at(place) {
            [None, Some(new)] => all.push(operation("add", &path, &new)),
            [Some(_), None] => all.push(json!({"op": "remove", "path": path})),
            [Some(Value::Array(old)), Some(Value::Array(new))] => {
                all.extend(on_list(&path, &old, &new));
            }
            [_, new] => all.push(operation("replace", &path, &new?)),
        }
    }
    Some(all.into())
}

fn operation(op: &str, path: &str, value: &Value) -> Value {
    json!({"op": op, "path": path, "value": value})
}

/// The operations that turn the list `old` into `new`. The last change comes first, so that each position is
/// still the base's.
fn on_list(path: &str, old: &[Value], new: &[Value]) -> Vec<Value> {
    let [old_texts, new_texts] =
        [old, new].map(|it| Vec::from_iter(it.iter().map(Value::to_string)));
    let steps = capture_diff_slices(Algorithm::Myers, &old_texts, &new_texts);
    let (mut all, item) = (Vec::new(), |at: usize| format!("{path}/{at}"));
    for step in steps.iter().rev().filter(|it| it.tag() != DiffTag::Equal) {
        let (gone, added) = (step.old_range(), new.get(step.new_range()).unwrap_or_default());
        // An item that only comes between two others is tied to the one after it.
        let tested = old.iter().enumerate().skip(gone.start).take(gone.len().max(1));
        all.extend(tested.map(|(at, it)| operation("test", &item(at), it)));
        for (at, value) in (gone.start..).zip(added) {
            all.push(match at {
                _ if gone.contains(&at) => operation("replace", &item(at), value),
                _ if gone.end == old.len() => operation("add", &format!("{path}/-"), value),
                _ => operation("add", &item(at), value),
            });
        }
        let removed = (gone.start + added.len()..gone.end).rev();
        all.extend(removed.map(|at| json!({"op": "remove", "path": item(at)})));
    }
    all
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
