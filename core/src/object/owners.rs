//! An object's managedFields: who wrote which paths.
//!
//! A `Shape` is the schema at one place in an object. An atomic value, such as the list `args`, is owned as a
//! whole, so managedFields have no paths below it.

use std::borrow::Cow;
use std::cell::OnceCell;

use super::alias_of;
use super::{FieldSet, Segment, Shape};
use crate::json::Json;

/// The API server keeps ten Update entries, and merges the older ones into one of this name.
pub const MERGED_MANAGER: &str = "ancient-changes";

/// One entry of managedFields.
pub struct Owner<'a> {
    pub entry: Json<'a>,
    pub manager: Cow<'a, str>,
    /// Server-side apply, which owns only what it declared. An update also owns the defaults.
    pub is_apply: bool,
    fields: OnceCell<FieldSet>,
}

impl<'a> Owner<'a> {
    fn text(&self, name: &str) -> Cow<'a, str> {
        self.entry.str_at(&[name]).unwrap_or_default()
    }

    /// The version in which its paths are written.
    pub fn api_version(&self) -> Cow<'a, str> {
        self.text("apiVersion")
    }

    pub fn time(&self) -> Option<jiff::Timestamp> {
        self.text("time").parse().ok()
    }

    pub fn is_by_scaling(&self) -> bool {
        self.text("subresource") == "scale"
    }

    pub fn owns_status(&self) -> bool {
        self.text("subresource") == "status" || self.entry.at(&["fieldsV1", "f:status"]).is_some()
    }

    /// Whether the API server takes the two for one entry.
    pub fn is_same_entry(&self, other: &Owner<'_>) -> bool {
        self.manager == other.manager
            && self.is_apply == other.is_apply
            && self.text("subresource") == other.text("subresource")
            && (self.is_apply || self.api_version() == other.api_version())
    }

    /// `fieldsV1` as it was sent, which is cheaper to compare than to parse.
    pub fn raw_fields(&self) -> Option<Json<'a>> {
        self.entry.get("fieldsV1")
    }

    pub fn fields(&self) -> &FieldSet {
        (self.fields).get_or_init(|| self.raw_fields().map(FieldSet::parse).unwrap_or_default())
    }

    /// Whether it owns one of the object's own annotations.
    pub fn owns_annotation(&self, key: &str) -> bool {
        let annotations = self.entry.at(&["fieldsV1", "f:metadata", "f:annotations"]);
        (annotations.into_iter().flat_map(Json::entries))
            .any(|(name, _)| name.strip_prefix("f:") == Some(key))
    }

    /// Whether it owns `path`, something below it, or an atomic value around it.
    pub fn owns(&self, path: &[Segment], root: Shape<'_>) -> bool {
        let (mut owned, mut shape) = (self.fields(), root);
        for segment in path {
            let alias = || owned.child(&Segment::field(alias_of(shape, segment.name()?)?));
            let Some(child) = owned.child(segment).or_else(alias) else {
                // The entry ends above `path`, so it owns `path` only if it owns this value as a whole. A
                // field that it wrote empty or null does not give it what others put there later. A custom
                // resource's keyed list counts as whole, since it may have been atomic when written.
                let is_keyed = shape.is_builtin() && shape.is_collection();
                let is_whole = shape.is_atomic()
                    || shape.is_element()
                    || (segment.name().is_none() && !is_keyed);
                // An item without keys is owned with its list. An apply cannot have put one into a keyed
                // list, since the API server refuses that.
                let is_positional =
                    matches!(segment, Segment::Index(_)) && !(is_keyed && self.is_apply);
                return is_positional || (owned.is_member() && owned.is_leaf() && is_whole);
            };
            (owned, shape) = (child, shape.child(segment));
        }
        true
    }
}

/// All entries of an object's managedFields. An entry's paths are parsed when first asked for.
pub struct Owners<'a>(Vec<Owner<'a>>);

impl<'a> Owners<'a> {
    pub fn of(object: Option<Json<'a>>) -> Self {
        let entries = object.and_then(|object| object.at(&["metadata", "managedFields"]));
        let owners = entries.into_iter().flat_map(Json::items).filter_map(|entry| {
            Some(Owner {
                entry,
                manager: entry.str_at(&["manager"]).unwrap_or_default(),
                is_apply: entry.get("operation")?.is_str("Apply"),
                fields: OnceCell::new(),
            })
        });
        Self(owners.collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Owner<'a>> + Clone {
        self.0.iter()
    }

    /// The entries that own `path`, latest in the list first: that is where an edit's entry goes.
    pub fn of_path<'s>(
        &'s self,
        path: &'s [Segment],
        root: Shape<'s>,
    ) -> impl Iterator<Item = &'s Owner<'a>> {
        self.iter().rev().filter(move |owner| owner.owns(path, root))
    }

    /// The entries that show a write since `earlier`. Times count in seconds, so a quick second edit
    /// of the same fields shows none.
    pub fn written_since<'s>(
        &'s self,
        earlier: &'s Owners<'_>,
    ) -> impl Iterator<Item = &'s Owner<'a>> {
        self.iter().filter(|entry| {
            earlier.counterpart(entry).is_none_or(|before| {
                entry.entry.raw() != before.entry.raw()
                    && (entry.time() != before.time()
                        || !entry.fields().without(before.fields()).is_empty())
            })
        })
    }

    /// The entry in this list that matches `owner`, which is from an earlier or later state of the object.
    pub fn counterpart(&self, owner: &Owner<'_>) -> Option<&Owner<'a>> {
        self.iter().find(|other| other.is_same_entry(owner))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::json::Document;
    use crate::object::Schema;

    #[test]
    fn an_item_without_its_keys_cannot_be_from_a_server_side_apply() {
        let shape = Schema::builtin().kind("v1", "ServiceAccount").unwrap().shape();
        let path = [Segment::field("secrets"), Segment::Index(1)];
        for (operation, is_owned) in [("Apply", false), ("Update", true)] {
            let fields = json!({"f:secrets": {r#"k:{"name":"a"}"#: {}}});
            let entry = json!({"operation": operation, "fieldsV1": fields});
            let object = Document::from_value(&json!({"metadata": {"managedFields": [entry]}}));
            let object = object.unwrap();
            let owners = Owners::of(Some(object.root()));
            assert_eq!(owners.of_path(&path, shape).count() == 1, is_owned, "{operation}");
        }
    }
}
