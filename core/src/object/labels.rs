//! An object's labels.

use std::collections::BTreeMap;

use super::NAMESPACE_NAME_LABEL;
use crate::json::Json;

pub type Labels = BTreeMap<String, String>;

pub fn labels_of(object: Json<'_>) -> Labels {
    object.strings_at(&["metadata", "labels"])
}

/// What the API server gives every namespace. The empty name is none.
pub fn implied_labels(namespace: &str) -> Labels {
    let label = (NAMESPACE_NAME_LABEL.to_owned(), namespace.to_owned());
    Labels::from_iter((!namespace.is_empty()).then_some(label))
}
