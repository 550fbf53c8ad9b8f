//! Recognizes values that the API server derives from the object itself, so that they are not taken for
//! edits.
//!
//! Each public function is for one kind. It takes the object, a path and the value there, and says whether
//! that value is derived.

use crate::json::Json;
use crate::object::{NAMESPACE_NAME_LABEL, Segment, child_of, starts_with_fields};

pub fn nothing(_: Json<'_>, _: &[Segment], _: Json<'_>) -> bool {
    false
}

pub fn in_namespace(_: Json<'_>, path: &[Segment], _: Json<'_>) -> bool {
    starts_with_fields(path, &["metadata", "labels", NAMESPACE_NAME_LABEL])
}

pub fn in_daemon_set(_: Json<'_>, path: &[Segment], _: Json<'_>) -> bool {
    starts_with_fields(
        path,
        &["metadata", "annotations", "deprecated.daemonset.template.generation"],
    )
}

pub fn in_replication_controller(object: Json<'_>, path: &[Segment], value: Json<'_>) -> bool {
    [["metadata", "labels"], ["spec", "selector"]]
        .iter()
        .any(|map| is_template_label(object, path, map, value))
}

pub fn in_job(job: Json<'_>, path: &[Segment], value: Json<'_>) -> bool {
    let [.., Segment::Field(map), Segment::Field(key)] = path else {
        return false;
    };
    let is_own = |field| job.at(&["metadata", field]).is_some_and(|it| it.same_scalar(value));
    match key.trim_start_matches("batch.kubernetes.io/") {
        _ if map != "labels" && map != "matchLabels" => false,
        "controller-uid" => is_own("uid"),
        "job-name" => is_own("name"),
        _ => is_template_label(job, path, &["metadata", "labels"], value),
    }
}

/// Whether `path` is a key of `map` that repeats a label of the Pod template.
fn is_template_label(object: Json<'_>, path: &[Segment], map: &[&str], value: Json<'_>) -> bool {
    let key =
        if starts_with_fields(path, map) { path.get(2).and_then(Segment::name) } else { None };
    key.and_then(|key| object.at(&["spec", "template", "metadata", "labels", key]))
        .is_some_and(|label| label.same_scalar(value))
}

pub fn in_pod(pod: Json<'_>, path: &[Segment], value: Json<'_>) -> bool {
    (starts_with_fields(path, &["spec", "serviceAccountName"]) && value.is_str("default"))
        || copied_from(pod, path)
            .and_then(|source| source.iter().try_fold(pod, child_of))
            .is_some_and(|source| source.same_scalar(value))
}

/// The path from which the API server copies the default for `path`. A request defaults to its limit, and
/// with `hostNetwork` a host port defaults to the container's. It does that in Pods, and not in templates.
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
