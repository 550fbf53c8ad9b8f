//! Infers a schema from an object's managedFields, for a kind whose real schema is not available.
//!
//! That works for lists, since managedFields name each item by its keys, as in `k:{"name":"web"}`.

use std::collections::BTreeMap;

use super::{Dialect, Field, Form, Kind, KindSchema, ListKind, Schema, Type, TypeId};
use crate::object::members::SET_KEY;
use crate::object::{FieldSet, ObjectRef, Segment};

/// A schema of one kind, with list keys and no defaults.
pub struct Inferred(Schema, Kind);

impl Inferred {
    /// `owned` has the paths of each managedFields entry, from any states of `object`.
    pub fn new(object: &ObjectRef, owned: &[&FieldSet]) -> Self {
        let mut schema = Schema::new();
        let metadata = schema.add_object_meta();
        let root = schema.infer(owned);
        let kind = Kind {
            api_version: object.api_version.clone(),
            name: object.kind.clone(),
            dialect: Dialect::of_custom(object.group(), &object.kind),
            root: schema.add_root(root, metadata),
            replicas: None,
        };
        Self(schema, kind)
    }

    pub fn kind(&self) -> KindSchema<'_> {
        KindSchema { schema: &self.0, kind: &self.1 }
    }
}

impl Schema {
    fn infer(&mut self, owned: &[&FieldSet]) -> Type {
        let mut fields = BTreeMap::<&str, Vec<&FieldSet>>::new();
        let mut items = Vec::new();
        let mut keys = Vec::new();
        for (segment, child) in owned.iter().flat_map(|set| set.children()) {
            match segment {
                Segment::Field(name) => fields.entry(name).or_default().push(child),
                Segment::Item(item_keys) => {
                    items.push(child);
                    // An item may omit a key, so the longest set of keys is taken.
                    if item_keys.len() > keys.len() {
                        keys = item_keys.iter().map(|(key, _)| key.as_str().into()).collect();
                    }
                }
                Segment::Index(_) => {}
            }
        }
        if !items.is_empty() {
            let is_set = keys == [SET_KEY.into()] && items.iter().all(|item| item.is_leaf());
            let merge_key = None;
            let kind = if is_set { ListKind::Set } else { ListKind::Keyed { keys, merge_key } };
            return Type::of(Form::List(self.add_inferred(&items), kind));
        }
        let fields = fields.into_iter();
        Type {
            fields: fields
                .map(|(name, owned)| (name.into(), Field::new(self.add_inferred(&owned))))
                .collect(),
            ..Type::default()
        }
    }

    fn add_inferred(&mut self, owned: &[&FieldSet]) -> TypeId {
        if owned.iter().all(|set| set.is_leaf()) {
            return TypeId::ANY;
        }
        let ty = self.infer(owned);
        self.add(ty)
    }
}
