//! The API server's most common objections to a manifest that its OpenAPI schema does not show. They are
//! checked here when no dry run can be sent, as for a user who may not write.

use std::collections::HashSet;

use serde_json::Value;

use super::{CANNOT_CHANGE, Violation};
use crate::commands::sync_options::SyncMode;
use crate::json::Json;
use crate::object::{ObjectRef, Path, quantity, starts_with_fields};
use crate::rewrite::adopt::proof::differences;

const DNS_LABEL: usize = 63;

/// Adds what the API server has against `manifest` as a new object, once for each field.
pub fn add_problems(object: &ObjectRef, manifest: &Value, problems: &mut Vec<Violation>) {
    let mut found = Vec::new();
    check_names(object, manifest, &mut found);
    check_metadata(&[], manifest, &mut found);
    let place: &[&str] = match (object.group(), object.kind.as_str()) {
        ("apps", "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet") | ("batch", "Job") => {
            &["spec", "template"]
        }
        ("batch", "CronJob") => &["spec", "jobTemplate", "spec", "template"],
        _ => &[],
    };
    if !place.is_empty() {
        check_template(object, manifest, place, &mut found);
    }
    let known = HashSet::<_>::from_iter(problems.iter().map(|it| it.field.clone()));
    problems.extend(found.into_iter().filter(|it| !known.contains(&it.field)));
}

fn check_names(object: &ObjectRef, manifest: &Value, found: &mut Vec<Violation>) {
    let is_valid = |name: &str, most: usize| {
        let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        let is_label =
            |it: &str| !it.is_empty() && it.trim_matches('-') == it && it.chars().all(is_allowed);
        // A name that is limited like a DNS label has to be one, and so has no dot.
        name.len() <= most && name.split('.').all(is_label) && (most != DNS_LABEL || is_label(name))
    };
    let most = match (object.group(), object.kind.as_str()) {
        ("", "Service" | "Namespace") => Some(DNS_LABEL),
        ("batch", "CronJob") => Some(52),
        ("" | "apps" | "batch", _) | (_, "Ingress" | "NetworkPolicy") => Some(253),
        // Some, such as a Role, take nearly any name.
        (group, _) if group.ends_with(".k8s.io") || object.is_builtin() => None,
        _ => Some(253),
    };
    let rule = |most| format!("it has to be at most {most} lower-case letters, digits and hyphens");
    if let (Some(name), Some(most)) = (manifest["metadata"]["name"].as_str(), most)
        && !name.is_empty()
        && !is_valid(name, most)
    {
        found.push(Violation::new("metadata.name", &rule(most)));
    }
    if object.is_builtin()
        && !object.namespace.is_empty()
        && !is_valid(&object.namespace, DNS_LABEL)
    {
        found.push(Violation::new("metadata.namespace", &rule(DNS_LABEL)));
    }
}

/// `holder` is an object or a template, and stands at `place`.
fn check_metadata(place: &[&str], holder: &Value, found: &mut Vec<Violation>) {
    let is_label = |text: &str| {
        let signs = ['-', '_', '.'];
        text.len() <= 63
            && text.trim_matches(signs) == text
            && text.chars().all(|c| c.is_ascii_alphanumeric() || signs.contains(&c))
    };
    for map in ["labels", "annotations"] {
        for (key, value) in holder["metadata"][map].as_object().into_iter().flatten() {
            let reason = match value {
                Value::String(text) if map == "labels" && !is_label(text) => {
                    "it has to be at most 63 letters, digits, `-`, `_` and `.`, with none of those signs at an end"
                }
                Value::String(_) | Value::Null => continue,
                _ => "it has to be a string",
            };
            let field = Path::of_fields(&[place, &["metadata", map, key]].concat());
            found.push(Violation::new(&field.to_string(), reason));
        }
    }
}

fn check_template(
    object: &ObjectRef,
    manifest: &Value,
    place: &[&str],
    found: &mut Vec<Violation>,
) {
    let template = place.iter().fold(manifest, |value, name| &value[name]);
    check_metadata(place, template, found);
    let mut add = |field: &str, reason: &str| {
        found.push(Violation::new(&format!("{}.{field}", place.join(".")), reason));
    };
    let (pod, labels) = (&template["spec"], &template["metadata"]["labels"]);
    let mut selected =
        manifest["spec"]["selector"]["matchLabels"].as_object().into_iter().flatten();
    if selected.any(|(key, value)| labels[key] != *value) {
        add("metadata.labels", "the selector does not match them");
    }
    if object.group() == "batch"
        && pod["restartPolicy"] != "Never"
        && pod["restartPolicy"] != "OnFailure"
    {
        add("spec.restartPolicy", "it has to be Never or OnFailure");
    }
    let claims = items(&manifest["spec"]["volumeClaimTemplates"]).iter().map(|it| &it["metadata"]);
    let volumes =
        HashSet::<_>::from_iter(items(&pod["volumes"]).iter().chain(claims).map(|it| &it["name"]));
    let mut names = HashSet::new();
    for list in ["containers", "initContainers"] {
        for (position, container) in items(&pod[list]).iter().enumerate() {
            let mut add = |field: &str, reason: &str| {
                add(&format!("spec.{list}[{position}].{field}"), reason);
            };
            if !names.insert(&container["name"]) {
                add("name", "another container has it");
            }
            check_container(container, &volumes, &mut add);
        }
    }
}

fn check_container(container: &Value, volumes: &HashSet<&Value>, add: &mut dyn FnMut(&str, &str)) {
    let is_blank = |value: &Value| value.is_null() || *value == "";
    for field in ["name", "image"].into_iter().filter(|it| is_blank(&container[it])) {
        add(field, "it is required");
    }
    let each = |list: &str| items(&container[list]).iter().enumerate();
    for (at, _) in each("volumeMounts").filter(|(_, it)| !volumes.contains(&it["name"])) {
        add(&format!("volumeMounts[{at}].name"), "there is no such volume");
    }
    for (at, variable) in each("env") {
        if !is_blank(&variable["value"]) && variable["valueFrom"].is_object() {
            add(&format!("env[{at}].valueFrom"), "a variable cannot also have a value");
        }
    }
    for (at, port) in each("ports") {
        if port["name"].as_str().is_some_and(|it| it.len() > 15) {
            add(&format!("ports[{at}].name"), "it has to have at most 15 characters");
        }
        if port["containerPort"].as_i64().is_some_and(|it| !(1..=65535).contains(&it)) {
            add(&format!("ports[{at}].containerPort"), "it has to be from 1 to 65535");
        }
    }
    let amount = |it: &Value| quantity::nanos(it.to_string().trim_matches('"'));
    let resources = &container["resources"];
    for (name, request) in resources["requests"].as_object().into_iter().flatten() {
        if amount(&resources["limits"][name]).is_some_and(|limit| amount(request) > Some(limit)) {
            add("resources.requests", "a request cannot be above its limit");
        }
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The fields that keep their first value.
fn fixed_fields(object: &ObjectRef, old: &Value) -> &'static [&'static [&'static str]] {
    match (object.group(), object.kind.as_str()) {
        ("apps", "StatefulSet") => &[
            &["spec", "selector"],
            &["spec", "serviceName"],
            &["spec", "podManagementPolicy"],
            &["spec", "volumeClaimTemplates"],
        ],
        ("apps", _) => &[&["spec", "selector"]],
        // With a time to live, it is gone by the next sync.
        ("batch", "Job") if old["spec"]["ttlSecondsAfterFinished"].is_null() => {
            &[&["spec", "template"]]
        }
        ("", "ConfigMap") if old["immutable"] == true => &[&["data"], &["binaryData"]],
        ("", "Secret") if old["immutable"] == true => &[&["type"], &["data"], &["stringData"]],
        ("", "Secret") => &[&["type"]],
        ("", "PersistentVolumeClaim") if old["spec"]["storageClassName"].is_string() => {
            &[&["spec", "accessModes"], &["spec", "storageClassName"]]
        }
        ("", "PersistentVolumeClaim") => &[&["spec", "accessModes"]],
        ("rbac.authorization.k8s.io", _) => &[&["roleRef"]],
        ("storage.k8s.io", "StorageClass") => {
            &[&["provisioner"], &["parameters"], &["reclaimPolicy"], &["volumeBindingMode"]]
        }
        _ => &[],
    }
}

/// What goes wrong when `new` is written over `synced`, and would not with `old`. `synced` is the manifest of
/// the last sync, and `old` the one before the proposed change.
pub fn update_problems(
    object: &ObjectRef,
    mode: SyncMode,
    [synced, old]: [Json<'_>; 2],
    new: Json<'_>,
) -> Vec<Violation> {
    let changes = [synced, old].map(|it| differences(it, new, None));
    let (old, new, mut problems) = (old.to_value(), new.to_value(), Vec::new());
    for field in fixed_fields(object, &old) {
        if changes.iter().all(|all| all.iter().any(|it| starts_with_fields(&it.path, field))) {
            problems.push(Violation::new(&field.join("."), CANNOT_CHANGE));
        }
    }
    let (was, is) = (&old["spec"]["strategy"], &new["spec"]["strategy"]);
    // The API server has filled these in, so that they have no owner and an apply leaves them.
    let has_defaults = was["type"] != "Recreate"
        && ["maxSurge", "maxUnavailable"].iter().any(|it| was["rollingUpdate"].get(it).is_none());
    if mode == SyncMode::ServerSide
        && object.is("apps", "Deployment")
        && has_defaults
        && is["type"] == "Recreate"
    {
        let reason =
            "a server-side apply leaves the live object's defaults here, which Recreate forbids";
        problems.push(Violation::new("spec.strategy.rollingUpdate", reason));
    }
    problems
}
