//! Drift as a strategic merge patch, for those who would rather have it in Git than gone.

use serde_json::{Value, json};

use crate::argo::is_argo_manager;
use crate::commands::Inspector;
use crate::commands::inspector::NotJudged;
use crate::commands::scan::Drifted;
use crate::json::Json;
use crate::kinds::Quirks;
use crate::object::{
    Branches, Fields, Items, ListKind, ObjectRef, Owners, Segment, Shape, as_written, branches,
};

impl Drifted {
    /// A patch that gives Git's manifest what the object has at its findings. `None` for a Secret.
    pub async fn adoption(&self, inspector: &Inspector) -> Result<Option<Value>, NotJudged> {
        if Quirks::of(&self.object).is_confidential {
            return Ok(None);
        }
        let live = inspector.fetch(&self.object).await?;
        let paths = Vec::from_iter(self.findings.iter().map(|it| it.drift.finding.path.segments()));
        Ok(Some(adoption(live.root(), &self.object, live.shape()?, &paths)))
    }
}

/// It names no namespace: Kustomize matches that against the manifest's own, which most leave out.
fn adoption(live: Json<'_>, object: &ObjectRef, shape: Shape<'_>, paths: &[&[Segment]]) -> Value {
    let mut excerpt = Excerpt { owners: Owners::of(Some(live)), root: shape, here: Vec::new() };
    let mut patch = json!({"apiVersion": object.api_version, "kind": object.kind, "metadata": {"name": object.name}});
    overlay(&mut patch, excerpt.of(Some(live), shape, paths));
    patch
}

/// Unlike a merge patch, this keeps nulls.
fn overlay(base: &mut Value, top: Value) {
    match (base, top) {
        (Value::Object(base), Value::Object(top)) => {
            for (name, value) in top {
                overlay(base.entry(name).or_insert(Value::Null), value);
            }
        }
        (base, top) => *base = top,
    }
}

struct Excerpt<'a> {
    owners: Owners<'a>,
    root: Shape<'a>,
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
        let is_plain = keys.len() == 1
            && items.iter().all(|item| item.repeat == 0)
            && branches.keys().all(|segment| items.get(segment, 0).is_some());
        if !is_plain {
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
                    overlay(&mut entry, self.below(&item.segment, Some(item.value), shape, paths));
                }
                None if self.is_declared(&item.segment) => {}
                None => continue,
            }
            patch.push(entry);
        }
        patch.into()
    }

    fn is_declared(&self, item: &Segment) -> bool {
        let path = [&self.here[..], std::slice::from_ref(item)].concat();
        self.owners.of_path(&path, self.root).any(|owner| is_argo_manager(&owner.manager))
    }
}
