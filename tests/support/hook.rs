//! Somebody else's mutating webhook, on the ConfigMaps of one namespace.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::remote::{Remote, respond};
use super::{Cluster, manifests, wait_until};

/// Its registration outlives it, and then fails open.
pub struct Hook(Remote);

impl Hook {
    /// `patch` gives the JSON patch for an admission request.
    pub fn install(
        cluster: &Cluster,
        namespace: &str,
        patch: impl Fn(&Value) -> Value + Send + Sync + 'static,
    ) -> Self {
        Self::on("configmaps", cluster, namespace, patch)
    }

    /// Also on `resource`.
    pub fn on(
        resource: &str,
        cluster: &Cluster,
        namespace: &str,
        patch: impl Fn(&Value) -> Value + Send + Sync + 'static,
    ) -> Self {
        let was_called = Arc::new(AtomicBool::new(false));
        let calls = Arc::clone(&was_called);
        let server = Remote::start(Some(&cluster.certificate), move |call| {
            calls.store(true, Ordering::Relaxed);
            let request = &serde_json::from_slice::<Value>(&call.body).unwrap()["request"];
            let patch = BASE64_STANDARD.encode(patch(request).to_string());
            let response = json!({"uid": request["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch});
            respond(200, json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}).to_string())
        });
        let configuration = json!({
            "apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": format!("hook-{namespace}")},
            "webhooks": [{
                "name": "hook.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
                "failurePolicy": "Ignore", "timeoutSeconds": 30,
                "clientConfig": {"url": server.url, "caBundle": BASE64_STANDARD.encode(&cluster.certificate.pem)},
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
                "rules": [{"apiGroups": ["*"], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": ["configmaps", resource]}],
            }],
        });
        cluster.create(&configuration).success();
        let trial = format!("/api/v1/namespaces/{namespace}/configmaps?dryRun=All");
        wait_until("the webhook", || {
            cluster
                .post(&trial, &manifests::config_map("trial"))
                .succeeded()
                && was_called.load(Ordering::Relaxed)
        });
        Self(server)
    }
}
