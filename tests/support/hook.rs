//! Other people's webhooks, on one namespace.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::remote::{Remote, respond};
use super::{Cluster, manifests, wait_until};

/// A mutating webhook on ConfigMaps. Its registration outlives it, and then fails open.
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
        let resources = ["configmaps", resource];
        Self(start("Mutating", &resources, cluster, namespace, move |request| {
            let patch = BASE64_STANDARD.encode(patch(request).to_string());
            json!({"patchType": "JSONPatch", "patch": patch})
        }))
    }
}

/// A validating webhook that keeps each request, and so sees what the guard sees.
pub struct Recorder(Arc<Mutex<Vec<Value>>>, Remote);

impl Recorder {
    pub fn install(cluster: &Cluster, namespace: &str) -> Self {
        let requests = Arc::<Mutex<Vec<Value>>>::default();
        let seen = Arc::clone(&requests);
        let server = start("Validating", &["*/*"], cluster, namespace, move |request| {
            seen.lock().unwrap().push(request.clone());
            json!({})
        });
        requests.lock().unwrap().clear();
        Self(requests, server)
    }

    /// The requests since the last call.
    pub fn take(&self) -> Vec<Value> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

/// `answer` gives the fields that a response has beside `uid` and `allowed`.
fn start(
    phase: &str,
    resources: &[&str],
    cluster: &Cluster,
    namespace: &str,
    answer: impl Fn(&Value) -> Value + Send + Sync + 'static,
) -> Remote {
    let was_called = Arc::new(AtomicBool::new(false));
    let calls = Arc::clone(&was_called);
    let server = Remote::start(Some(&cluster.certificate), move |call| {
        calls.store(true, Ordering::Relaxed);
        let request = &serde_json::from_slice::<Value>(&call.body).unwrap()["request"];
        let mut response = json!({"uid": request["uid"], "allowed": true});
        json_patch::merge(&mut response, &answer(request));
        respond(200, json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}).to_string())
    });
    let configuration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": format!("{phase}WebhookConfiguration"),
        "metadata": {"name": format!("hook-{namespace}")},
        "webhooks": [{
            "name": "hook.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "failurePolicy": "Ignore", "timeoutSeconds": 30,
            "clientConfig": {"url": server.url, "caBundle": BASE64_STANDARD.encode(&cluster.certificate.pem)},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": resources, "scope": "Namespaced"}],
        }],
    });
    cluster.create(&configuration).success();
    let trial = format!("/api/v1/namespaces/{namespace}/configmaps?dryRun=All");
    wait_until("the webhook", || {
        let reply = cluster.post(&trial, &manifests::config_map("trial"));
        reply.succeeded() && was_called.load(Ordering::Relaxed)
    });
    server
}
