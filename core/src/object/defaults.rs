//! What the API server fills in on built-in kinds, which its OpenAPI mostly does not say.
//!
//! `tests/cluster/defaults.rs` proves the table: it creates minimal objects of every kind, and all
//! that the server adds must be explained here.

mod table;

use std::borrow::Cow;

use serde_json::Value;

use crate::json::{Document, Json};

pub const NAMESPACE_NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// What stands in a field that its writer omitted.
#[derive(Clone, Debug)]
pub enum Implied {
    Value(Document<'static>),
    /// A value that depends on the other fields of the same struct.
    Computed(fn(Json<'_>) -> Option<Value>),
    /// Whatever the cluster picks, such as a cluster IP.
    Assigned,
    /// A copy of another field, as `serviceAccount` is of `serviceAccountName`. Only the other one counts.
    Mirror,
}

impl Implied {
    pub(super) fn value(json: &str) -> Option<Self> {
        Document::parse(json.to_owned()).ok().map(Self::Value)
    }

    /// The default of a field of `parent`, if it can be known.
    pub fn within(&self, parent: Option<Json<'_>>) -> Option<Cow<'_, Document<'static>>> {
        match self {
            Self::Value(value) => Some(Cow::Borrowed(value)),
            Self::Computed(compute) => {
                Document::from_value(&compute(parent?)?).ok().map(Cow::Owned)
            }
            Self::Assigned | Self::Mirror => None,
        }
    }
}

/// Whether `short` names the type that OpenAPI calls `full`, with or without its version.
fn names_type(full: &str, short: &str) -> bool {
    full.strip_suffix(short).is_some_and(|p| p.ends_with('.'))
}

/// The defaults of the type that OpenAPI calls `name`, by field.
pub(super) fn of_type(name: &str) -> impl Iterator<Item = (&'static str, Implied)> {
    let applies = move |types: &[&str]| types.iter().any(|short| names_type(name, short));
    (table::DEFAULTS.iter())
        .filter(move |(types, _)| applies(types))
        .flat_map(|(_, fields)| *fields)
        .filter_map(|(field, rule)| Some((*field, rule.implied()?)))
}

/// Whether a later Kubernetes may give a built-in field of this name a default that the table
/// lacks: the field was behind a feature gate, or did not exist, when the table was made.
pub fn may_have_newer_default(name: &str) -> bool {
    !include_str!("defaults/settled_fields.txt").lines().any(|it| it == name)
}

/// Whether `{}` of this built-in type says something: it selects everything, or picks an alternative.
pub(super) fn presence_matters(name: &str) -> bool {
    name.ends_with("VolumeSource")
        || table::MEANINGFUL_WHEN_EMPTY.iter().any(|short| names_type(name, short))
}

/// The field of this built-in type whose list the API server reorders when it converts between versions.
pub(super) fn reordered_list(name: &str) -> Option<&'static str> {
    names_type(name, "HorizontalPodAutoscalerSpec").then_some("metrics")
}
