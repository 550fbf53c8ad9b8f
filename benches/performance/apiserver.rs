//! What a client sees: dry-run patches through the API server, with a namespace for each webhook.

use std::time::Instant;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::load::Endpoint;
use crate::peers::Peer;
use crate::support::{Client, Cluster, Guard, User};
use crate::workload::{self, Edit, Target};
use crate::{median, percentile, table};

const PATCHES: usize = 400;

fn register(cluster: &Cluster, endpoint: &Endpoint, namespace: &str) {
    let configuration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": namespace},
        "webhooks": [{
            "name": "peer.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "clientConfig": {"url": endpoint.url, "caBundle": BASE64_STANDARD.encode(&endpoint.authority)},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "rules": [{"operations": ["UPDATE"], "apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["deployments"]}],
        }],
    });
    cluster.create(&configuration).success();
}

/// One way to admit a write.
struct Lane {
    name: &'static str,
    judges: bool,
    target: Target,
}

impl Lane {
    fn patch_ms(&self, alice: &Client, edit: Edit) -> f64 {
        let path = format!("{}?dryRun=All&fieldManager=kubectl-edit", self.target.path);
        let start = Instant::now();
        let reply = alice.strategic_patch(&path, &edit.patch());
        let elapsed = start.elapsed();
        let denial = (!reply.succeeded()).then(|| reply.denial());
        if self.judges {
            edit.check(denial.as_deref());
        } else {
            assert_eq!(denial, None);
        }
        elapsed.as_secs_f64() * 1000.0
    }
}

pub fn run(cluster: &Cluster) {
    let lanes = [("none", false), ("no-op", false), ("OPA", true), ("driftlock", true)];
    let lanes = lanes.map(|(name, judges)| Lane {
        name,
        judges,
        target: Target::sync(cluster, workload::usual()),
    });
    let (no_op, opa) = (Peer::no_op(&cluster.certificate), Peer::opa(&cluster.certificate));
    let guard = Guard::start(cluster, &[]);
    let driftlock = Endpoint::of_guard("driftlock", &guard);
    for (endpoint, lane) in [&no_op.endpoint, &opa.endpoint, &driftlock].iter().zip(&lanes[1..]) {
        register(cluster, endpoint, &lane.target.app.namespace);
    }
    let alice = cluster.user(User::Alice);
    // Configurations take effect in the order of their creation.
    crate::support::wait_until("the registrations", || {
        let path = format!("{}?dryRun=All", lanes[3].target.path);
        !alice.strategic_patch(&path, &Edit::Addition.patch()).succeeded()
    });

    table(&["Patch", "Webhook", "p50 ms", "p99 ms", "p50 over the no-op's"]);
    for edit in [Edit::Addition, Edit::Restart] {
        let mut samples = [const { Vec::new() }; 4];
        let mut order = [0, 1, 2, 3];
        for _ in 0..PATCHES {
            fastrand::shuffle(&mut order);
            for index in order {
                samples[index].push(lanes[index].patch_ms(&alice, edit));
            }
        }
        let floor = median(samples[1].clone());
        for (lane, samples) in lanes.iter().zip(samples) {
            let (p50, p99) = (median(samples.clone()), percentile(samples, 99));
            println!("| {edit:?} | {} | {p50:.2} | {p99:.2} | {:.2} |", lane.name, p50 / floor);
        }
    }
}
