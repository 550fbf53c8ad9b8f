//! Copies an object, with the values at some paths taken from another object or removed.
//!
//! `Shape` is the schema, which says how list items are matched. `Branches` groups paths by their first
//! segment.

use serde_json::{Map, Value};

use super::{Branches, Fields, Item, Items, Segment, Shape, branches};
use crate::json::Json;

/// `base`, with each of `paths` set to what `source` has there, or removed if it has nothing.
///
/// Missing parents are created, and a new list item gets its keys. A parent that is left empty is removed
/// too, unless `{}` has a meaning there, or `source` has it empty.
pub fn overlay(
    base: Json<'_>,
    source: Option<Json<'_>>,
    shape: Shape<'_>,
    paths: &[&[Segment]],
) -> Value {
    merge(Some(base), source, shape, paths).unwrap_or_else(|| Map::new().into())
}

fn ends_here(paths: &[&[Segment]]) -> bool {
    paths.iter().any(|path| path.is_empty())
}

fn merge(
    base: Option<Json<'_>>,
    source: Option<Json<'_>>,
    shape: Shape<'_>,
    paths: &[&[Segment]],
) -> Option<Value> {
    if ends_here(paths) {
        return source.map(Json::to_value);
    }
    let branches = branches(paths);
    let either = base.or(source)?;
    let may_be_empty =
        base.is_some_and(|base| base.is_empty() || source.is_some_and(Json::is_empty));
    if either.is_array() {
        let items = merge_items(base, source, shape, &branches);
        (may_be_empty || !items.is_empty()).then(|| items.into())
    } else if either.is_object() {
        let fields = merge_fields(base, source, shape, &branches);
        let stays = may_be_empty || (base.is_some() && shape.presence_matters());
        (stays || !fields.is_empty()).then(|| fields.into())
    } else {
        base.map(Json::to_value)
    }
}

fn merge_fields(
    base: Option<Json<'_>>,
    source: Option<Json<'_>>,
    shape: Shape<'_>,
    branches: &Branches<'_>,
) -> Map<String, Value> {
    let (ours, theirs) = (Fields::of(base), Fields::of(source));
    let untouched = (base.into_iter().flat_map(Json::entries))
        .filter(|(name, _)| !branches.contains_key(&Segment::field(name.as_ref())))
        .map(|(name, value)| (name.into_owned(), value.to_value()));
    let merged = branches.iter().filter_map(|(segment, rest)| {
        let name = segment.name()?;
        let value = merge(ours.get(name), theirs.get(name), shape.field(name), rest)?;
        Some((name.to_owned(), value))
    });
    untouched.chain(merged).collect()
}

fn merge_items(
    base: Option<Json<'_>>,
    source: Option<Json<'_>>,
    shape: Shape<'_>,
    branches: &Branches<'_>,
) -> Vec<Value> {
    let (ours, theirs) = (Items::of(base, shape), Items::of(source, shape));
    let kept = ours.iter().filter_map(|item| match branches.get(&item.segment) {
        None => Some(item.value.to_value()),
        Some(rest) => {
            let other = theirs.get(&item.segment, item.repeat);
            merge(Some(item.value), other, shape.item(), rest)
        }
    });
    let mut items: Vec<_> = kept.collect();
    let is_missing = |(_, item): &(_, &Item<'_>)| ours.get(&item.segment, item.repeat).is_none();
    for (position, item) in theirs.iter().enumerate().filter(is_missing) {
        let rest = branches.get(&item.segment);
        let Some(mut value) =
            rest.and_then(|rest| merge(None, Some(item.value), shape.item(), rest))
        else {
            continue;
        };
        if let Some(fields) = value.as_object_mut() {
            fields.extend(item.keys().map(|(name, key)| (name.to_owned(), key.to_value())));
        }
        items.insert(position.min(items.len()), value);
    }
    items
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::json::Document;
    use crate::object::{Path, Schema};

    fn service(base: &Value, source: Option<&Value>, path: &str) -> Value {
        let shape = Schema::builtin().kind("v1", "Service").unwrap().shape();
        let base = Document::from_value(base).unwrap();
        let source = source.map(|source| Document::from_value(source).unwrap());
        let path: Path = path.parse().unwrap();
        overlay(base.root(), source.as_ref().map(Document::root), shape, &[&path])
    }

    #[test]
    fn a_missing_item_is_made_with_its_keys() {
        let base = json!({"spec": {"ports": [{"port": 53}]}});
        let udp = json!({"port": 53, "protocol": "UDP", "name": "dns", "targetPort": 1});
        let source = json!({"spec": {"ports": [{"port": 53}, udp]}});
        assert_eq!(
            service(&base, Some(&source), "spec.ports[port=53,protocol=UDP].name"),
            json!({"spec": {"ports": [{"port": 53}, {"port": 53, "protocol": "UDP", "name": "dns"}]}})
        );
    }

    #[test]
    fn a_removal_takes_the_parents_that_it_empties() {
        let base = json!({"kind": "Service", "metadata": {"labels": {"a": "1"}}, "spec": {}});
        assert_eq!(
            service(&base, None, "metadata.labels.a"),
            json!({"kind": "Service", "spec": {}})
        );
    }

    #[test]
    fn a_parent_that_the_source_has_empty_stays() {
        let base = json!({"spec": {"selector": {"a": "1"}}});
        let source = json!({"spec": {"selector": {}}});
        assert_eq!(service(&base, Some(&source), "spec.selector.a"), source);
    }
}
