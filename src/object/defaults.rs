//! What the API server fills in on built-in kinds, which its OpenAPI mostly does not say.
//!
//! `tests/cluster/defaults.rs` proves the table: it creates minimal objects of every kind, and all
//! that the server adds must be explained here.

mod table;

use std::borrow::Cow;

use serde_json::{Map, Value};

use super::members::child_of;
use super::{Document, Json, ObjectRef, Path, Segment, Shape, starts_with_fields};

pub const NAMESPACE_NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// What stands in a field that its writer omitted.
#[derive(Clone, Debug)]
pub enum Implied {
    Value(Document<'static>),
    /// A value that depends on the other fields of the same struct.
    Computed(fn(Json<'_>) -> Option<Value>),
    /// Whatever the cluster picks, such as a cluster IP.
    Assigned,
    /// A copy of another field, which speaks for both.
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
            Self::Computed(compute) => Document::from_value(&compute(parent?)?)
                .ok()
                .map(Cow::Owned),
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

/// Whether `{}` of this built-in type says something: it selects everything, or picks an alternative.
pub(super) fn presence_matters(name: &str) -> bool {
    name.ends_with("VolumeSource")
        || table::MEANINGFUL_WHEN_EMPTY
            .iter()
            .any(|short| names_type(name, short))
}

/// The list of this built-in type that conversion between versions reorders.
pub(super) fn reordered_list(name: &str) -> Option<&'static str> {
    names_type(name, "HorizontalPodAutoscalerSpec").then_some("metrics")
}

/// The deprecated field of `parent` that a writer may set in place of `name`, and that the server
/// keeps equal.
pub fn alias_of(parent: Shape<'_>, name: &str) -> Option<&'static str> {
    let is_mirror = |alias: &&str| matches!(parent.field(alias).implied(), Some(Implied::Mirror));
    (name == "serviceAccountName")
        .then_some("serviceAccount")
        .filter(is_mirror)
}

/// The other path under which a writer may have set `path`: a deprecated field, or a Secret's
/// `stringData`, which the server folds into `data`.
pub fn alias_path(object: &ObjectRef, root: Shape<'_>, path: &[Segment]) -> Option<Path> {
    match path {
        [Segment::Field(map), key] if map == "data" && object.is("", "Secret") => {
            Some(Path::from_iter([Segment::field("stringData"), key.clone()]))
        }
        [parents @ .., Segment::Field(name)] => {
            let alias = Segment::field(alias_of(root.at(parents), name)?);
            Some(parents.iter().cloned().chain([alias]).collect())
        }
        _ => None,
    }
}

/// Whether `path` leads into a template, where the cluster [assigns](Implied::Assigned) nothing.
pub fn is_in_template(path: &[Segment]) -> bool {
    (path.iter().filter_map(Segment::name))
        .any(|name| matches!(name, "template" | "volumeClaimTemplates"))
}

/// Whether `value` at `path` is one that the server derives from `object` itself.
pub fn is_generated(
    reference: &ObjectRef,
    object: Json<'_>,
    path: &[Segment],
    value: Json<'_>,
) -> bool {
    if reference.is("", "Pod") {
        let is_account = starts_with_fields(path, &["spec", "serviceAccountName"]);
        return (is_account && value.is_str("default"))
            || copied_from(object, path)
                .and_then(|source| source.iter().try_fold(object, child_of))
                .is_some_and(|source| source.same_scalar(value));
    }
    let [.., Segment::Field(map), Segment::Field(key)] = path else {
        return false;
    };
    let equals = |names: &[&str]| {
        object
            .at(names)
            .is_some_and(|source| source.same_scalar(value))
    };
    let is_own_label = path.len() == 3 && map == "labels";
    let is_template_label = || equals(&["spec", "template", "metadata", "labels", key]);
    match (reference.group(), reference.kind.as_str()) {
        ("", "Namespace") => is_own_label && key == NAMESPACE_NAME_LABEL,
        ("", "ReplicationController") => (is_own_label || map == "selector") && is_template_label(),
        ("apps", "DaemonSet") => {
            path.len() == 3 && key == "deprecated.daemonset.template.generation"
        }
        ("batch", "Job") if map == "labels" || map == "matchLabels" => {
            match key.trim_start_matches("batch.kubernetes.io/") {
                "controller-uid" => equals(&["metadata", "uid"]),
                "job-name" => equals(&["metadata", "name"]),
                _ => is_own_label && is_template_label(),
            }
        }
        _ => false,
    }
}

/// In a Pod, and not in a template, a request falls back on its limit, and on the host's network a
/// host port on the container's.
fn copied_from(pod: Json<'_>, path: &[Segment]) -> Option<Vec<Segment>> {
    let on_host = || pod.at(&["spec", "hostNetwork"]).and_then(Json::as_bool) == Some(true);
    match path {
        [resources @ .., map, resource] if map.name() == Some("requests") => {
            Some([resources, &[Segment::field("limits"), resource.clone()]].concat())
        }
        [port @ .., field] if field.name() == Some("hostPort") && on_host() => {
            Some([port, &[Segment::field("containerPort")]].concat())
        }
        _ => None,
    }
}

/// `value` as a person would write it: without the fields that the API server fills in.
pub fn as_written(value: Json<'_>, shape: Shape<'_>) -> Value {
    if value.is_array() {
        return value
            .items()
            .map(|item| as_written(item, shape.item()))
            .collect();
    }
    if !value.is_object() {
        return value.to_value();
    }
    let mut written = Map::new();
    for (name, field) in value.entries() {
        let shape = shape.field(&name);
        let is_filled_in = match shape.implied() {
            Some(Implied::Mirror) => true,
            Some(implied) => implied
                .within(Some(value))
                .is_some_and(|it| it.root().raw() == field.raw()),
            None => field.is_object() && field.is_empty() && !shape.presence_matters(),
        };
        if !is_filled_in {
            written.insert(name.into_owned(), as_written(field, shape));
        }
    }
    written.into()
}
