//! Generates the chart's CRDs from the types in `spec`, and fails when the files are stale.
//!
//! `DRIFTLOCK_REGENERATE=1 cargo test --lib policy::crds` rewrites them.

use std::path::Path;

use kube::CustomResourceExt;
use serde_json::{Value, json};

use super::{ResourceKind, spec};

fn columns(kind: ResourceKind) -> Value {
    let column = |name, path| json!({"name": name, "type": "string", "jsonPath": path});
    let wide =
        |name, path| json!({"name": name, "type": "string", "jsonPath": path, "priority": 1});
    let ready = |field| format!(r#".status.conditions[?(@.type=="Ready")].{field}"#);
    let (status, reason, message) = (ready("status"), ready("reason"), ready("message"));
    let age = json!({"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"});
    if kind.is_exception() {
        json!([
            column("Users", ".spec.users"),
            wide("Groups", ".spec.groups"),
            column("Reason", ".spec.reason"),
            // A column of type date shows a time in the future as <invalid>.
            column("Expires", ".spec.expiresAt"),
            column("Ready", &status),
            column("Status", &reason),
            age,
            wide("Message", &message),
        ])
    } else {
        json!([
            column("Mode", ".spec.mode"),
            column("Scope", ".spec.scope"),
            column("Leftovers", ".spec.leftovers"),
            wide("Controllers", ".spec.controllers"),
            wide("Unmanaged", ".spec.unmanaged"),
            column("Ready", &status),
            column("Status", &reason),
            age,
            wide("Message", &message),
        ])
    }
}

/// Joins the lines of each description, and drops the `null`s that stand for Rust's `None`.
fn tidy(schema: &mut Value) {
    match schema {
        Value::Object(fields) => {
            fields.remove("nullable");
            if let Some(Value::String(text)) = fields.get_mut("description") {
                *text = text.split_whitespace().collect::<Vec<_>>().join(" ");
            }
            fields.values_mut().for_each(tidy);
        }
        Value::Array(items) => {
            items.retain(|item| !item.is_null());
            items.iter_mut().for_each(tidy);
        }
        _ => {}
    }
}

fn manifest(kind: ResourceKind) -> String {
    let mut crd = json!(match kind {
        ResourceKind::ClusterDriftPolicy => spec::ClusterDriftPolicy::crd(),
        ResourceKind::DriftPolicy => spec::DriftPolicy::crd(),
        ResourceKind::ClusterDriftException => spec::ClusterDriftException::crd(),
        ResourceKind::DriftException => spec::DriftException::crd(),
    });
    tidy(&mut crd);
    crd["spec"]["versions"][0]["additionalPrinterColumns"] = columns(kind);
    let yaml = serde_saphyr::to_string(&crd).unwrap();
    format!("# Generated from core/src/policy/spec.rs by `make crds`. Do not edit.\n{yaml}")
}

#[test]
fn the_charts_crds_are_those_of_the_types() {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("../charts/driftlock/files/crds");
    for kind in ResourceKind::ALL {
        let file = directory.join(format!("{}.yaml", kind.api_resource().plural));
        if std::env::var_os("DRIFTLOCK_REGENERATE").is_some() {
            std::fs::write(&file, manifest(kind)).unwrap();
        }
        let shipped = std::fs::read_to_string(&file).unwrap();
        assert!(shipped == manifest(kind), "{} is stale: run `make crds`", file.display());
    }
}
