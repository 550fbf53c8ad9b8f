//! Edits as a strategic merge patch, in the dialect of Kustomize.

use serde_json::{Value, json};

use crate::json::Json;
use crate::object::{
    Branches, Fields, Items, ListKind, ObjectRef, Segment, Shape, as_written, branches,
};

/// A patch for `target` that sets `paths` as `wanted` has them. `is_declared` tells which list
/// items the patched manifest has already.
pub fn patch(
    target: &ObjectRef,
    (wanted, shape): (Json<'_>, Shape<'_>),
    paths: &[&[Segment]],
    is_declared: &dyn Fn(&[Segment]) -> bool,
) -> Value {
    let ObjectRef { api_version, kind, namespace, name } = target;
    let mut patch = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
    if !namespace.is_empty() {
        merge_keeping_nulls(&mut patch, json!({"metadata": {"namespace": namespace}}));
    }
    merge_keeping_nulls(
        &mut patch,
        Excerpt { is_declared, here: Vec::new() }.of(Some(wanted), shape, paths),
    );
    patch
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
            let (mut items, mut next) = (base.clone(), 0);
            for item in top {
                let same = items.iter().position(|it| it.get(&**key) == item.get(&**key));
                match same.and_then(|position| items.get_mut(position)) {
                    Some(old) => *old = merged(old, item, shape.item()),
                    None => items.insert(next.min(items.len()), item.clone()),
                }
                next = same.unwrap_or(next) + 1;
            }
            items.into()
        }
        _ => top.clone(),
    }
}

/// A merge patch, except that a null stays where `base` lacks its key. There it is an order to
/// Kustomize or Helm, to remove what a weaker file has.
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

struct Excerpt<'a> {
    is_declared: &'a dyn Fn(&[Segment]) -> bool,
    here: Vec<Segment>,
}

impl Excerpt<'_> {
    fn of(&mut self, value: Option<Json<'_>>, shape: Shape<'_>, paths: &[&[Segment]]) -> Value {
        let Some(value) = value else {
            return Value::Null;
        };
        if paths.iter().any(|path| path.is_empty()) {
            return as_written(value, shape);
        }
        let branches = branches(paths);
        if value.is_array() {
            return self.of_list(value, shape, &branches);
        }
        let fields = Fields::of(Some(value));
        let named =
            branches.iter().filter_map(|(segment, paths)| Some((segment.name()?, *segment, paths)));
        named
            .map(|(name, segment, paths)| {
                (name, self.below(segment, fields.get(name), shape, paths))
            })
            .collect()
    }

    fn below(
        &mut self,
        segment: &Segment,
        value: Option<Json<'_>>,
        parent: Shape<'_>,
        paths: &[&[Segment]],
    ) -> Value {
        self.here.push(segment.clone());
        let excerpt = self.of(value, parent.child(segment), paths);
        self.here.pop();
        excerpt
    }

    fn of_list(&mut self, list: Json<'_>, shape: Shape<'_>, branches: &Branches<'_>) -> Value {
        let items = Items::of(Some(list), shape);
        let (ListKind::Keyed { keys, merge_key: Some(key) }, true) =
            (shape.list_kind(), shape.is_builtin())
        else {
            // Kustomize replaces every other list as a whole.
            return as_written(list, shape);
        };
        if keys.len() > 1 || items.iter().any(|item| item.repeat > 0) {
            let items = list.items().map(|item| as_written(item, shape.item()));
            return items.chain([json!({"$patch": "replace"})]).collect();
        }
        // Kustomize puts a patch's items first, so Git's earlier items are named to keep the order.
        let last = branches.keys().filter_map(|segment| items.position(segment, 0)).max();
        let mut patch = Vec::new();
        for item in items.iter().take(last.map_or(0, |last| last + 1)) {
            let mut entry = json!({&**key: item.value.get(key).map(Json::to_value)});
            match branches.get(&item.segment) {
                Some(paths) => {
                    merge_keeping_nulls(
                        &mut entry,
                        self.below(&item.segment, Some(item.value), shape, paths),
                    );
                }
                None if self.is_declared(&item.segment) => {}
                None => continue,
            }
            patch.push(entry);
        }
        for gone in branches.keys().filter(|segment| items.get(segment, 0).is_none()) {
            if let Segment::Item(keys) = gone {
                let name = keys.first().map(|(_, name)| name.as_str());
                patch.push(json!({&**key: name, "$patch": "delete"}));
            }
        }
        patch.into()
    }

    fn is_declared(&self, item: &Segment) -> bool {
        (self.is_declared)(&[&self.here[..], std::slice::from_ref(item)].concat())
    }
}
