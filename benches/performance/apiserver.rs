//! What a client sees: dry-run patches through the API server, with a namespace for each set-up.

use std::time::Instant;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::load::Endpoint;
use crate::peers::Peer;
use crate::support::{Client, Cluster, Guard, User, helm_template, wait_until};
use crate::workload::{self, Edit, Target};
use crate::{median, percentile, table};

const PATCHES: usize = 600;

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

/// The chart's own configurations, which only leave out the peers' namespaces. Through a Service the
/// API server speaks HTTP/1.1, as it does to the peers and in production. The namespaces `edits_only`
/// lack the webhook for unmanaged objects.
fn install(cluster: &Cluster, guard: &Guard, excluded: &[&str], edits_only: &[&str]) {
    cluster.post("/api/v1/namespaces", &json!({"metadata": {"name": "driftlock"}})).success();
    let port: u16 = guard.url.rsplit_once(':').unwrap().1.parse().unwrap();
    for mut object in helm_template(&[
        &format!("webhook.excludedNamespaces={{{}}}", excluded.join(",")),
        &format!("webhook.caBundle={}", BASE64_STANDARD.encode(&guard.certificate.pem)),
    ]) {
        if object["kind"] == "Service" {
            object["spec"] = json!({"type": "ExternalName", "externalName": "localhost"});
        } else if let Some(Value::Array(webhooks)) = object.get_mut("webhooks") {
            for webhook in webhooks {
                webhook["clientConfig"]["service"]["port"] = json!(port);
                if webhook["name"] == "unmanaged.driftlock.dev" {
                    let names = &mut webhook["namespaceSelector"]["matchExpressions"][0]["values"];
                    names.as_array_mut().unwrap().extend(edits_only.iter().map(|it| json!(it)));
                }
            }
        } else {
            continue;
        }
        cluster.create(&object).success();
    }
}

/// One way to admit a write.
struct Lane {
    name: &'static str,
    denies: bool,
    target: Target,
}

#[derive(Clone, Copy)]
enum Write {
    Deployment(Edit),
    PodStatus,
}

impl Lane {
    fn new(cluster: &Cluster, name: &'static str, labels: &Value) -> Self {
        let target = Target::sync_to(
            cluster,
            &cluster.labelled_namespace("shop", labels),
            workload::usual(),
        );
        let namespace = &target.app.namespace;
        cluster.service_account(namespace, "web");
        let pod = json!({"metadata": {"name": "web"}, "spec": workload::usual()["spec"]["template"]["spec"]});
        cluster.post(&format!("/api/v1/namespaces/{namespace}/pods"), &pod).success();
        Self { name, denies: matches!(name, "OPA" | "enforce"), target }
    }

    fn patch_ms(&self, client: &Client, write: Write, path: &str, patch: &Value) -> f64 {
        let start = Instant::now();
        let reply = client.strategic_patch(path, patch);
        let elapsed = start.elapsed();
        let denial = (!reply.succeeded()).then(|| reply.denial());
        match write {
            Write::Deployment(edit) if self.denies => edit.check(denial.as_deref()),
            _ => assert_eq!(denial, None),
        }
        elapsed.as_secs_f64() * 1000.0
    }

    /// Who sends what, and where.
    fn request(&self, write: Write) -> (User, String, Value) {
        match write {
            Write::Deployment(edit) => self.target.dry_run(edit),
            Write::PodStatus => {
                let namespace = &self.target.app.namespace;
                let path = format!("/api/v1/namespaces/{namespace}/pods/web/status?dryRun=All");
                (User::Alice, path, json!({"status": {"message": "running"}}))
            }
        }
    }
}

pub fn run(cluster: &Cluster) {
    let peers = ["none", "no-op", "OPA"].map(|name| Lane::new(cluster, name, &json!({})));
    let guarded = ["audit", "enforce", "expose"]
        .map(|mode| Lane::new(cluster, mode, &json!({"driftlock.dev/mode": mode})));
    let (no_op, opa) = (Peer::no_op(&cluster.certificate), Peer::opa(&cluster.certificate));
    for (endpoint, lane) in [&no_op.endpoint, &opa.endpoint].iter().zip(&peers[1..]) {
        register(cluster, endpoint, &lane.target.app.namespace);
    }
    Guard::install_crds(cluster);
    let guard = Guard::start(cluster, &[]);
    let excluded = peers.each_ref().map(|it| it.target.app.namespace.as_str());
    install(cluster, &guard, &excluded, &[]);
    let (_, path, patch) = guarded[2].request(Write::Deployment(Edit::Addition));
    let alice = cluster.user(User::Alice);
    wait_until("an exposure", || {
        alice.strategic_patch(&path, &patch).text.contains("driftlock.dev/exposed")
    });

    let lanes = Vec::from_iter(peers.iter().chain(&guarded));
    table(&["Write", "Set-up", "p50 ms", "p99 ms", "p50 over", "Ratio"]);
    for write in Edit::ALL.map(Write::Deployment).into_iter().chain([Write::PodStatus]) {
        let mut turns = Vec::from_iter(lanes.iter().enumerate().map(|(index, lane)| {
            let (user, path, patch) = lane.request(write);
            (index, cluster.user(user), path, patch)
        }));
        let mut samples = vec![Vec::new(); lanes.len()];
        for _ in 0..PATCHES {
            fastrand::shuffle(&mut turns);
            for (index, client, path, patch) in &turns {
                samples[*index].push(lanes[*index].patch_ms(client, write, path, patch));
            }
        }
        let (title, floor) = match write {
            Write::Deployment(edit) => (format!("{edit:?}"), 1),
            Write::PodStatus => ("Pod's status".to_owned(), 0),
        };
        let (over, floor) = (lanes[floor].name, median(samples[floor].clone()));
        for (lane, samples) in lanes.iter().zip(samples) {
            let (p50, p99) = (median(samples.clone()), percentile(samples, 99));
            println!(
                "| {title} | {} | {p50:.2} | {p99:.2} | {over} | {:.2} |",
                lane.name,
                p50 / floor
            );
        }
    }
}

/// What the webhook for unmanaged objects adds to the create of a Pod.
pub fn pod_creates(cluster: &Cluster) {
    let lanes = ["edits only", "none", "audit"].map(|name| Lane::new(cluster, name, &json!({})));
    let namespaces = lanes.each_ref().map(|it| it.target.app.namespace.as_str());
    Guard::install_crds(cluster);
    let guard = Guard::start(cluster, &["--unmanaged=record"]);
    install(cluster, &guard, &namespaces[1..2], &namespaces[..1]);
    let maps = format!("/api/v1/namespaces/{}/configmaps?dryRun=All", namespaces[2]);
    wait_until("the registration", || {
        cluster.post(&maps, &json!({"metadata": {"name": "probe"}})).success();
        guard.metric("driftlock_requests_total", &[("webhook", "unmanaged")]) > 0.0
    });

    table(&["Write", "Set-up", "p50 ms", "p99 ms", "p50 over", "Ratio"]);
    for (title, account, labels) in [
        (
            "A workload's Pod",
            "kube-system:replicaset-controller",
            json!({"pod-template-hash": "1"}),
        ),
        ("An operator's Pod", "operators:database", json!({})),
    ] {
        let maker = cluster.impersonate(&format!("system:serviceaccount:{account}"), &["editors"]);
        let owner =
            json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-1", "uid": "1"});
        let pod = json!({
            "metadata": {"generateName": "web-1-", "labels": labels, "ownerReferences": [owner]},
            "spec": workload::usual()["spec"]["template"]["spec"],
        });
        let (mut turns, mut samples) = ([0, 1, 2], [Vec::new(), Vec::new(), Vec::new()]);
        for _ in 0..PATCHES {
            fastrand::shuffle(&mut turns);
            for index in turns {
                let path = format!("/api/v1/namespaces/{}/pods?dryRun=All", namespaces[index]);
                let start = Instant::now();
                let reply = maker.post(&path, &pod);
                samples[index].push(start.elapsed().as_secs_f64() * 1000.0);
                reply.success();
            }
        }
        let (over, floor) = (lanes[0].name, median(samples[0].clone()));
        for (lane, samples) in lanes.iter().zip(samples) {
            let (p50, p99) = (median(samples.clone()), percentile(samples, 99));
            println!(
                "| {title} | {} | {p50:.2} | {p99:.2} | {over} | {:.2} |",
                lane.name,
                p50 / floor
            );
        }
    }
}
