//! A set of paths, as `fieldsV1` of a managedFields entry holds it.
//!
//! In `fieldsV1`, `f:NAME` is a field, `k:{...}` a list item by its keys, `v:VALUE` an item of a set and
//! `i:N` an item by position. A node is a member if it is `{}` or has the key `.`.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::members::{SET_KEY, key_pair};
use super::path::branches;
use super::{Item, Items, ListKind, Segment, Shape};
use crate::json::{Document, Json};

/// A tree of paths, of which some are members and the others only lead to members.
#[derive(Clone, Debug, Default)]
pub struct FieldSet {
    is_member: bool,
    children: BTreeMap<Segment, FieldSet>,
    /// A list item's `fieldsV1` key, kept for writing it back: a `Segment` does not tell `53` from `"53"`.
    spelling: Option<Box<str>>,
}

impl PartialEq for FieldSet {
    fn eq(&self, other: &Self) -> bool {
        self.is_member == other.is_member && self.children == other.children
    }
}

impl FieldSet {
    /// Reads `fieldsV1`. Keys of a form that Kubernetes does not write are passed over.
    pub fn parse(fields: Json<'_>) -> Self {
        Self { is_member: false, ..Self::parse_node(fields) }
    }

    fn parse_node(node: Json<'_>) -> Self {
        let mut set = Self { is_member: node.is_empty(), ..Self::default() };
        for (key, child) in node.entries() {
            if key == "." {
                set.is_member = true;
            } else if let Some(segment) = parse_key(&key) {
                let mut child = Self::parse_node(child);
                child.spelling = segment.name().is_none().then(|| key.into());
                // Written back as `{}`, an empty child would become a member.
                if !child.is_empty() {
                    set.children.insert(segment, child);
                }
            }
        }
        set
    }

    /// The set that holds only the path through these fields.
    pub fn of_fields(names: &[&str]) -> Self {
        let leaf = Self { is_member: true, ..Self::default() };
        names.iter().rev().fold(leaf, |child, name| Self {
            children: BTreeMap::from([(Segment::field(*name), child)]),
            ..Self::default()
        })
    }

    /// What server-side apply would own if it declared all that `value` has at `paths`.
    pub fn of_value(value: Json<'_>, shape: Shape<'_>, paths: &[&[Segment]]) -> Self {
        const EVERYTHING: &[&[Segment]] = &[&[]];
        let is_end = |paths: &[&[Segment]]| paths.iter().any(|path| path.is_empty());
        let (is_whole, is_all) = (shape.is_owned_whole(value), is_end(paths));
        let branches = branches(paths);
        let wanted = |segment: &Segment| match branches.get(segment) {
            _ if is_whole => None,
            _ if is_all => Some(EVERYTHING),
            rest => rest.map(Vec::as_slice),
        };
        let mut children = BTreeMap::new();
        for (name, field) in value.entries() {
            let (shape, segment) = (shape.field(&name), Segment::field(name));
            if let Some((rest, field)) = wanted(&segment).zip(shape.present(Some(field))) {
                children.insert(segment, Self::of_value(field, shape, rest));
            }
        }
        let is_set = matches!(shape.list_kind(), ListKind::Set);
        for item in Items::of(Some(value), shape).iter() {
            let Some(rest) = wanted(&item.segment) else {
                continue;
            };
            let mut child = if is_set {
                Self::default()
            } else {
                Self::of_value(item.value, shape.item(), rest)
            };
            child.is_member |= is_end(rest);
            child.spelling = Some(spell(item, is_set).into());
            children.insert(item.segment.clone(), child);
        }
        children.retain(|_, child| !child.is_empty());
        Self { is_member: is_all || (is_whole && !paths.is_empty()), children, spelling: None }
    }

    pub fn to_value(&self) -> Value {
        let mut node = Map::new();
        if self.is_member && !self.is_leaf() {
            node.insert(".".to_owned(), Map::new().into());
        }
        for (segment, child) in &self.children {
            let key = match (segment.name(), &child.spelling) {
                (Some(name), _) => format!("f:{name}"),
                (None, spelling) => spelling.as_deref().unwrap_or_default().to_owned(),
            };
            node.insert(key, child.to_value());
        }
        node.into()
    }

    pub fn is_empty(&self) -> bool {
        !self.is_member && self.is_leaf()
    }

    pub fn is_member(&self) -> bool {
        self.is_member
    }

    pub fn is_leaf(&self) -> bool {
        self.children.is_empty()
    }

    pub fn children(&self) -> impl Iterator<Item = (&Segment, &Self)> {
        self.children.iter()
    }

    pub fn child(&self, segment: &Segment) -> Option<&Self> {
        self.children.get(segment)
    }

    /// The part of the set at and below `path`.
    pub fn at(&self, path: &[Segment]) -> Option<&Self> {
        path.iter().try_fold(self, Self::child)
    }

    pub fn add(&mut self, other: &Self) {
        self.is_member |= other.is_member;
        if self.spelling.is_none() {
            self.spelling.clone_from(&other.spelling);
        }
        for (segment, child) in &other.children {
            self.children.entry(segment.clone()).or_default().add(child);
        }
    }

    /// The members that `other` lacks.
    pub fn without(&self, other: &Self) -> Self {
        let children = self.children.iter().map(|(segment, child)| {
            let rest =
                other.child(segment).map_or_else(|| child.clone(), |other| child.without(other));
            (segment.clone(), rest)
        });
        Self {
            is_member: self.is_member && !other.is_member,
            children: children.filter(|(_, rest)| !rest.is_empty()).collect(),
            spelling: self.spelling.clone(),
        }
    }

    /// Moves out the members at and below `path`. A parent that is left childless is removed too, unless it
    /// is a member itself and within the first `keep_parents` levels.
    pub fn take(&mut self, path: &[Segment], keep_parents: usize) -> Self {
        let Some((segment, rest)) = path.split_first() else {
            return std::mem::take(self);
        };
        let Some(child) = self.children.get_mut(segment) else {
            return Self::default();
        };
        let taken = child.take(rest, keep_parents.saturating_sub(1));
        if taken.is_empty() {
            return Self::default();
        }
        if child.is_empty() || (child.is_leaf() && keep_parents == 0) {
            self.children.remove(segment);
        }
        Self {
            is_member: false,
            children: BTreeMap::from([(segment.clone(), taken)]),
            spelling: self.spelling.clone(),
        }
    }
}

fn spell(item: &Item<'_>, is_set: bool) -> String {
    if is_set {
        return format!("v:{}", item.value.to_value());
    }
    let keys = item.keys().map(|(name, key)| (name.to_owned(), key.to_value()));
    format!("k:{}", Value::Object(keys.collect()))
}

fn parse_key(key: &str) -> Option<Segment> {
    let (form, text) = key.split_once(':')?;
    match form {
        "f" => Some(Segment::field(text)),
        "i" => text.parse().ok().map(Segment::Index),
        "v" => Some(Segment::Item(vec![key_pair(SET_KEY, Document::parse(text).ok()?.root())])),
        "k" => {
            let keys = Document::parse(text).ok()?;
            let mut keys: Vec<_> =
                keys.root().entries().map(|(key, value)| key_pair(&key, value)).collect();
            keys.sort();
            Some(Segment::Item(keys))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::object::Path;

    fn set(fields: &Value) -> FieldSet {
        FieldSet::parse(Document::from_value(fields).unwrap().root())
    }

    fn ports() -> Value {
        json!({"f:spec": {
            "f:ports": {".": {}, r#"k:{"port":53,"protocol":"UDP"}"#: {".": {}, "f:name": {}}},
            "f:tags": {r#"v:"a""#: {}},
        }})
    }

    #[test]
    fn writes_what_it_read() {
        assert_eq!(set(&ports()).to_value(), ports());
    }

    #[test]
    fn taking_an_item_leaves_its_list_only_where_asked() {
        let path: Path = "spec.ports[port=53,protocol=UDP]".parse().unwrap();
        let (mut keeping, mut pruning) = (set(&ports()), set(&ports()));
        let taken = keeping.take(&path, 2);
        pruning.take(&path, 1);

        assert!(keeping.at(&path[..2]).unwrap().is_leaf());
        assert!(pruning.at(&path[..2]).is_none());
        keeping.add(&taken);
        assert_eq!(keeping.to_value(), ports());
    }
}
