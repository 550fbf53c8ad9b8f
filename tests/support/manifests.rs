//! Manifests as they would stand in Git.

use serde_json::{Value, json};

/// One container, `web`, with the variable `MODE`.
pub fn deployment(name: &str) -> Value {
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name},
        "spec": {
            "replicas": 2,
            "selector": {"matchLabels": {"app": name}},
            "template": {
                "metadata": {"labels": {"app": name}},
                "spec": {"containers": [{"name": "web", "image": "web:1", "env": [{"name": "MODE", "value": "a"}]}]},
            },
        },
    })
}

/// One key, `a`.
pub fn config_map(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"a": "1"}})
}

/// Just enough of Argo CD's CRD to store an Application, status and all.
pub fn application_crd() -> Value {
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "applications.argoproj.io"},
        "spec": {
            "group": "argoproj.io", "scope": "Namespaced",
            "names": {"kind": "Application", "plural": "applications"},
            "versions": [{"name": "v1alpha1", "served": true, "storage": true, "schema": {
                "openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
            }}],
        },
    })
}

/// A strategic merge patch that sets a variable in [`deployment`].
pub fn set_env(name: &str, value: &str) -> Value {
    json!({"spec": {"template": {"spec": {"containers": [{"name": "web", "env": [{"name": name, "value": value}]}]}}}})
}

/// The documents of a YAML text, without the empty ones.
pub fn from_yaml(text: &str) -> Vec<Value> {
    let mut options = serde_saphyr::Options::default();
    options.legacy_octal_numbers = true;
    options.budget = None;
    let documents: Vec<Value> = serde_saphyr::from_multiple_with_options(text, options).unwrap();
    documents.into_iter().filter(|document| !document.is_null()).collect()
}
