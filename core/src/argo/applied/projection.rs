//! Rebuilds Git's manifest from Argo CD's entries in managedFields. They hold only paths, so the values come
//! from the live object.
//!
//! An Apply entry lists only what the manifest declared. An Update entry also lists the defaults that the API
//! server filled in. An atomic value, such as the list `args`, is owned as a whole.

use serde_json::{Map, Value, json};

use crate::json::{Document, Json};
use crate::kinds::{MASK, Quirks};
use crate::object::{FieldSet, Implied, Items, ObjectRef, Owner, Segment, Shape, equal};

/// What `entries` own of `object`, less the values that may only be defaults.
pub fn manifest(object: Json<'_>, shape: Shape<'_>, entries: &[&Owner<'_>]) -> Value {
    let owned =
        Owned::Parts(entries.iter().map(|entry| (entry.fields(), entry.is_apply)).collect());
    let mut manifest = project_fields(object, shape, &owned);
    let reference = ObjectRef::of(object);
    if Quirks::of(&reference).has_string_data {
        declare_string_data(&mut manifest, entries);
    }
    let latest = entries.iter().max_by_key(|entry| entry.time());
    let version = latest.map_or(reference.api_version, |entry| entry.api_version().into_owned());
    manifest.remove("status");
    manifest.insert("apiVersion".to_owned(), version.into());
    manifest.insert("kind".to_owned(), reference.kind.into());
    if let Value::Object(metadata) = manifest.entry("metadata").or_insert_with(|| json!({})) {
        metadata.insert("name".to_owned(), reference.name.into());
    }
    manifest.into()
}

/// Declares each key of a Secret's `stringData` with a mask for its value. Argo CD goes on owning
/// `stringData.KEY` when someone changes `data.KEY`, so the live value may not be Git's.
fn declare_string_data(manifest: &mut Map<String, Value>, entries: &[&Owner<'_>]) {
    let string_data = Segment::field("stringData");
    let declared = entries.iter().filter_map(|entry| entry.fields().child(&string_data));
    for key in declared.flat_map(FieldSet::children).filter_map(|(key, _)| key.name()) {
        if let Value::Object(data) = manifest.entry("data").or_insert_with(|| json!({})) {
            data.insert(key.to_owned(), MASK.into());
        }
    }
}

/// Argo CD's share of one value.
enum Owned<'a> {
    /// The entries that reach here, and whether each is an apply.
    Parts(Vec<(&'a FieldSet, bool)>),
    /// It lies in an atomic value of Argo CD's, where declared fields and defaults look alike.
    Inside,
}

impl Owned<'_> {
    fn child(&self, segment: &Segment) -> Option<Self> {
        let Self::Parts(parts) = self else {
            return Some(Self::Inside);
        };
        let reach =
            parts.iter().filter_map(|(set, is_apply)| Some((set.child(segment)?, *is_apply)));
        let reach: Vec<_> = reach.collect();
        (!reach.is_empty()).then_some(Self::Parts(reach))
    }

    /// Whether a manifest certainly named this, even if it equals the default.
    fn is_declared(&self) -> bool {
        matches!(self, Self::Parts(parts) if parts.iter().any(|(_, is_apply)| *is_apply))
    }
}

fn project(value: Json<'_>, shape: Shape<'_>, owned: &Owned<'_>) -> Option<Value> {
    let owned = if shape.is_owned_whole(value) { &Owned::Inside } else { owned };
    if value.is_object() {
        let fields = project_fields(value, shape, owned);
        (shape.presence_matters() || !fields.is_empty()).then(|| fields.into())
    } else if value.is_array() {
        let items = project_items(value, shape, owned);
        (!items.is_empty()).then(|| items.into())
    } else {
        Some(value.to_value())
    }
}

fn project_fields(object: Json<'_>, shape: Shape<'_>, owned: &Owned<'_>) -> Map<String, Value> {
    let mut fields = Map::new();
    let mut computed = Vec::new();
    for (name, value) in object.entries() {
        let Some(owned) = owned.child(&Segment::field(name.as_ref())) else {
            continue;
        };
        let shape = shape.field(&name);
        let implied = if owned.is_declared() { None } else { shape.implied() };
        match implied {
            Some(Implied::Value(default)) if equal(Some(value), Some(default.root()), shape) => {}
            Some(implied @ Implied::Computed(_)) => {
                computed.push((name, value, shape, owned, implied));
            }
            _ => {
                fields
                    .extend(project(value, shape, &owned).map(|value| (name.into_owned(), value)));
            }
        }
    }
    if computed.is_empty() {
        return fields;
    }
    // These defaults depend on sibling fields, as `imagePullPolicy` does on `image`, and someone may have
    // taken a sibling from Argo CD. So a field is kept only if it differs from the default that the owned
    // siblings give and from the one that the live siblings give, or if neither gives one.
    let declared = Document::from_value(&fields.clone().into()).ok();
    for (name, value, shape, owned, implied) in computed {
        let is_default = |parent| {
            let default = implied.within(parent)?;
            Some(equal(Some(value), Some(default.root()), shape))
        };
        let answers = [declared.as_ref().map(Document::root), Some(object)].map(is_default);
        if matches!(answers, [Some(false), Some(false)] | [Some(false) | None, None]) {
            fields.extend(project(value, shape, &owned).map(|value| (name.into_owned(), value)));
        }
    }
    fields
}

fn project_items(list: Json<'_>, shape: Shape<'_>, owned: &Owned<'_>) -> Vec<Value> {
    let items = Items::of(Some(list), shape);
    // Ownership names a repeated key once, and cannot say how often Git has it.
    let firsts = items.iter().filter(|item| item.repeat == 0);
    let projected = firsts.filter_map(|item| {
        let owned = owned.child(&item.segment)?;
        let mut value =
            project(item.value, shape.item(), &owned).unwrap_or_else(|| item.value.to_value());
        if let Some(fields) = value.as_object_mut() {
            fields.extend(item.keys().map(|(name, key)| (name.to_owned(), key.to_value())));
        }
        Some(value)
    });
    projected.collect()
}
