//! For `driftlock adopt`: a live edit as a strategic merge patch, in the dialect of Kustomize.
//!
//! A `Shape` is the schema at one place, which tells by which key a list's items are merged.

use serde_json::{Value, json};

use crate::json::Json;
use crate::object::{
    Branches, Fields, Items, ListKind, Lookup, ObjectRef, Path, Segment, Shape, as_written,
    branches,
};

/// A patch for `target` that sets `paths` as `wanted` has them. It names no other list
/// item, since one that the base later loses would stay behind, empty.
pub fn patch(
    target: &ObjectRef,
    (wanted, shape): (Json<'_>, Shape<'_>),
    paths: &[&[Segment]],
) -> Value {
    let ObjectRef { api_version, kind, namespace, name } = target;
    let mut patch = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
    if !namespace.is_empty() {
        merge_keeping_nulls(&mut patch, json!({"metadata": {"namespace": namespace}}));
    }
    merge_keeping_nulls(&mut patch, excerpt(Some(wanted), shape, paths));
    patch
}

/// `paths`, and the name of each list item that has to stay before an edited one, since Kustomize
/// puts a patch's items first. That is any container, and a variable that is used as `$(NAME)`.
pub fn with_earlier_items(wanted: Json<'_>, shape: Shape<'_>, paths: &[Path]) -> Vec<Path> {
    let lookup = Lookup::new(wanted, shape);
    let mut all = paths.to_vec();
    for path in paths {
        for (depth, pair) in path.windows(2).enumerate() {
            let [field, edited] = pair else { continue };
            let is_containers = matches!(field.name(), Some("containers" | "initContainers"));
            if !is_containers && field.name() != Some("env") {
                continue;
            }
            let list = path.prefix(depth + 1);
            let items = Items::of(lookup.get(list), shape.at(list));
            let mut named: Vec<Json<'_>> = Vec::new();
            for item in Vec::from_iter(items.iter()).into_iter().rev() {
                let reference = format!("$({})", item.value.str_at(&["name"]).unwrap_or_default());
                let needs_it = |later: &Json<'_>| is_containers || later.raw().contains(&reference);
                if item.segment == *edited {
                    named.push(item.value);
                } else if named.iter().any(needs_it) {
                    named.push(item.value);
                    let name = [item.segment.clone(), Segment::field("name")];
                    all.push(Path::from(&[list, &name].concat()[..]));
                }
            }
        }
    }
    all
}

/// One patch that does what `base` and then `top` do.
pub fn merged(base: &Value, top: &Value, shape: Shape<'_>) -> Value {
    match (base, top, shape.list_kind()) {
        (Value::Object(base), Value::Object(top), _) => {
            let mut fields = base.clone();
            for (name, value) in top {
                let old = base.get(name).unwrap_or(&Value::Null);
                fields.insert(name.clone(), merged(old, value, shape.field(name)));
            }
            fields.into()
        }
        (Value::Array(base), Value::Array(top), ListKind::Keyed { merge_key: Some(key), .. })
            if shape.is_builtin() && top.iter().all(|it| it.get("$patch").is_none()) =>
        {
            let mut items = base.clone();
            for item in top {
                match items.iter_mut().find(|it| it.get(&**key) == item.get(&**key)) {
                    Some(old) => *old = merged(old, item, shape.item()),
                    None => items.push(item.clone()),
                }
            }
            items.into()
        }
        _ => top.clone(),
    }
}

/// Applies `top` as a merge patch, except that a null stays where `base` lacks its key. There it tells
/// Kustomize or Helm to remove what a kustomization's base or a chart's defaults have.
pub(super) fn merge_keeping_nulls(base: &mut Value, top: Value) {
    match (base, top) {
        (Value::Object(base), Value::Object(top)) => {
            for (name, value) in top {
                if value.is_null() && base.contains_key(&name) {
                    base.remove(&name);
                } else {
                    merge_keeping_nulls(base.entry(name).or_insert(Value::Null), value);
                }
            }
        }
        (base, top) => *base = top,
    }
}

/// The key by which Kustomize merges the items of such a list. It replaces any other as a whole.
pub(super) fn merge_key(list: Shape<'_>) -> Option<&str> {
    match list.list_kind() {
        ListKind::Keyed { keys, merge_key } if list.is_builtin() && keys.len() == 1 => {
            merge_key.as_deref()
        }
        _ => None,
    }
}

/// The part of `value` at `paths`, as a patch. What `value` lacks becomes a null, which deletes it.
fn excerpt(value: Option<Json<'_>>, shape: Shape<'_>, paths: &[&[Segment]]) -> Value {
    let Some(value) = value else {
        return Value::Null;
    };
    if paths.iter().any(|path| path.is_empty()) {
        return as_written(value, shape);
    }
    let branches = branches(paths);
    if value.is_array() {
        return list_excerpt(value, shape, &branches);
    }
    let fields = Fields::of(Some(value));
    let named = branches.iter().filter_map(|(segment, paths)| Some((segment.name()?, paths)));
    named.map(|(name, paths)| (name, excerpt(fields.get(name), shape.field(name), paths))).collect()
}

fn list_excerpt(list: Json<'_>, shape: Shape<'_>, branches: &Branches<'_>) -> Value {
    if !shape.is_builtin()
        || !matches!(shape.list_kind(), ListKind::Keyed { merge_key: Some(_), .. })
    {
        return as_written(list, shape);
    }
    let items = Items::of(Some(list), shape);
    // One merge key cannot tell items apart that have several keys or a repeated one, so the list is
    // replaced.
    let (Some(key), false) = (merge_key(shape), items.iter().any(|item| item.repeat > 0)) else {
        let items = list.items().map(|item| as_written(item, shape.item()));
        return items.chain([json!({"$patch": "replace"})]).collect();
    };
    let mut patch = Vec::new();
    for item in items.iter() {
        if let Some(paths) = branches.get(&item.segment) {
            let mut entry = json!({key: item.value.get(key).map(Json::to_value)});
            merge_keeping_nulls(&mut entry, excerpt(Some(item.value), shape.item(), paths));
            patch.push(entry);
        }
    }
    for gone in branches.keys().filter(|segment| items.get(segment, 0).is_none()) {
        if let Segment::Item(keys) = gone {
            let name = keys.first().map(|(_, name)| name.as_str());
            patch.push(json!({key: name, "$patch": "delete"}));
        }
    }
    patch.into()
}
