//! AdmissionReviews to send straight to a webhook, of objects that the API server made.

use serde_json::{Value, json};

use super::User;
use super::client::text;

/// The review of an update from `old` to `new`.
pub fn update(user: User, manager: &str, old: &Value, new: &Value) -> String {
    let api_version = text(&new["apiVersion"]);
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let kind = json!({"group": group, "version": version, "kind": new["kind"]});
    let plural = format!("{}s", text(&new["kind"]).to_lowercase());
    let resource = json!({"group": group, "version": version, "resource": plural});
    let request = json!({
        "uid": "0b5c1f0e-3a52-4c7e-9d41-6f2a8e7b9c10", "operation": "UPDATE", "dryRun": false,
        "kind": kind, "requestKind": kind, "resource": resource, "requestResource": resource,
        "namespace": new["metadata"]["namespace"], "name": new["metadata"]["name"],
        "userInfo": {"username": user.name(), "groups": ["editors", "system:authenticated"]},
        "options": {"apiVersion": "meta.k8s.io/v1", "kind": "UpdateOptions", "fieldManager": manager},
        "oldObject": old, "object": new,
    });
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
        .to_string()
}

/// The message of an answer that denies.
#[track_caller]
pub fn denial(answer: &Value) -> Option<&str> {
    let response = &answer["response"];
    let allowed = response["allowed"].as_bool();
    let allowed = allowed.unwrap_or_else(|| panic!("not a verdict: {answer}"));
    (!allowed).then(|| text(&response["status"]["message"]))
}
