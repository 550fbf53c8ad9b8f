//! An object's labels.

use std::collections::BTreeMap;

use super::NAMESPACE_NAME_LABEL;
use crate::json::Json;

pub type Labels = BTreeMap<String, String>;

pub fn labels_of(object: Json<'_>) -> Labels {
    object.strings_at(&["metadata", "labels"])
}

/// The label that the API server gives every namespace. An empty name means no namespace, and gets none.
pub fn implied_labels(namespace: &str) -> Labels {
    let label = (NAMESPACE_NAME_LABEL.to_owned(), namespace.to_owned());
    Labels::from_iter((!namespace.is_empty()).then_some(label))
}
