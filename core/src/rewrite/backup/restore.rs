//! For `fix --restore`: undoes the changes that a backup lists, in one pass through the live object.
//!
//! Each change has the value from before the fix and from after it. A place that has neither is a conflict,
//! unless the change is incidental, which means that a default or another webhook made it.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::Alteration;
use crate::json::Json;
use crate::object::{Fields, Items, Segment, Shape};
use crate::rewrite::Conflict;

type Changes<'c> = Vec<&'c Alteration>;

pub fn object(live: Json<'_>, shape: Shape<'_>, changes: &[Alteration]) -> Result<Value, Conflict> {
    let restored = undo(Some(live), shape, 0, &Vec::from_iter(changes))?;
    Ok(restored.unwrap_or_else(|| live.to_value()))
}

/// `value` with `changes` undone, whose paths all lead to it in `depth` steps.
fn undo(
    value: Option<Json<'_>>,
    shape: Shape<'_>,
    depth: usize,
    changes: &[&Alteration],
) -> Result<Option<Value>, Conflict> {
    let mut branches = BTreeMap::<&Segment, Changes<'_>>::new();
    for &change in changes {
        let Some(segment) = change.path.get(depth) else {
            let current = value.map(Json::to_value);
            let is_known = depth > 0 && (current == change.after || current == change.before);
            return if is_known { Ok(change.before.clone()) } else { leave(value, changes) };
        };
        branches.entry(segment).or_default().push(change);
    }
    let all_are = |is_field| branches.keys().all(|it| it.name().is_some() == is_field);
    if all_are(true) && value.is_none_or(Json::is_object) {
        undo_fields(value, shape, depth, branches).map(|it| Some(it.into()))
    } else if all_are(false) && value.is_none_or(Json::is_array) {
        undo_items(value, shape, depth, branches).map(|it| Some(it.into()))
    } else {
        leave(value, changes)
    }
}

/// Leaves a place that holds something else by now. That is a conflict unless all `changes` are incidental.
fn leave(value: Option<Json<'_>>, changes: &[&Alteration]) -> Result<Option<Value>, Conflict> {
    match changes.iter().find(|change| !change.incidental) {
        Some(change) => Err(Conflict::Changed(change.path.clone())),
        None => Ok(value.map(Json::to_value)),
    }
}

fn undo_fields(
    value: Option<Json<'_>>,
    shape: Shape<'_>,
    depth: usize,
    branches: BTreeMap<&Segment, Changes<'_>>,
) -> Result<Map<String, Value>, Conflict> {
    let entries = value.into_iter().flat_map(Json::entries);
    let mut restored: Map<_, _> = entries.map(|(name, it)| (name.into(), it.to_value())).collect();
    let fields = Fields::of(value);
    for (segment, changes) in branches {
        let (name, shape) = (segment.name().unwrap_or_default(), shape.child(segment));
        match undo(shape.present(fields.get_or_null(name)), shape, depth + 1, &changes)? {
            Some(field) => restored.insert(name.to_owned(), field),
            None => restored.remove(name),
        };
    }
    Ok(restored)
}

fn undo_items(
    list: Option<Json<'_>>,
    shape: Shape<'_>,
    depth: usize,
    mut branches: BTreeMap<&Segment, Changes<'_>>,
) -> Result<Vec<Value>, Conflict> {
    let mut present = Vec::new();
    for item in Items::of(list, shape).iter() {
        present.extend(match branches.remove(&item.segment) {
            Some(changes) => undo(Some(item.value), shape.item(), depth + 1, &changes)?,
            None => Some(item.value.to_value()),
        });
    }
    // The remaining changes are for items that the list lacks. One that the fix removed goes back to its old
    // position.
    let mut missing = Vec::new();
    for changes in branches.into_values() {
        match changes.iter().find(|change| change.path.len() == depth + 1) {
            Some(whole) => {
                let position = whole.position.unwrap_or(usize::MAX);
                missing.extend(
                    undo(None, shape.item(), depth + 1, &changes)?.map(|it| (position, it)),
                );
            }
            None => drop(leave(None, &changes)?),
        }
    }
    missing.sort_by_key(|(position, _)| *position);
    let (mut restored, mut present) = (Vec::new(), present.into_iter());
    for (position, item) in missing {
        restored.extend(present.by_ref().take(position.saturating_sub(restored.len())));
        restored.push(item);
    }
    restored.extend(present);
    Ok(restored)
}
