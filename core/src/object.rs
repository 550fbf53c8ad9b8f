//! Kubernetes objects: their paths, schemas, defaults and field ownership.

mod as_written;
mod conformance;
mod defaults;
mod equality;
mod field_set;
mod label_selector;
mod labels;
mod members;
mod overlay;
mod owners;
mod path;
mod pattern;
pub mod quantity;
mod reference;
mod scanner;
mod schema;

pub use as_written::{alias_of, as_written, is_in_template};
pub use conformance::{UNKNOWN_FIELD, nonconformities};
pub use defaults::{Implied, NAMESPACE_NAME_LABEL, may_have_newer_default};
pub use equality::equal;
pub use field_set::FieldSet;
pub use label_selector::LabelSelector;
pub use labels::{Labels, implied_labels, labels_of};
pub use members::{
    Fields, Item, Items, Lookup, Members, child_of, has_keyless_item, resolve, twins_on,
};
pub use overlay::overlay;
pub use owners::{MERGED_MANAGER, Owner, Owners};
pub use path::{
    Ancestors, Branches, Path, PathSet, Segment, before_index, branches, starts_with_fields,
};
pub use pattern::Pattern;
pub use reference::{GroupKind, ObjectRef, group_of};
pub use scanner::{Scanner, SyntaxError};
pub use schema::{Inferred, KindSchema, ListKind, Schema, Shape};
