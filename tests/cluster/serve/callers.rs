//! Bad bodies, slow callers, and leaving in the middle of a call.

use std::io::Read;
use std::net::TcpStream;

use serde_json::json;

use super::{OpenCall, address, enforcing, review};
use crate::support::{App, Cluster, Guard, SyncMode, User, http_get, manifests, wait_until};

#[test]
fn a_body_that_is_no_review_gets_400_with_the_reason_and_a_huge_one_413() {
    let guard = Guard::start(Cluster::shared(), &[]);
    let empty = br#"{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview"}"#;
    let cases: [(&[u8], u16, &str); 6] = [
        (b"", 400, "not an AdmissionReview"),
        (b"\xff\xfe", 400, "not UTF-8"),
        (b"[1]", 400, "expected kind AdmissionReview"),
        (empty, 400, "`request` is missing"),
        (&vec![b' '; 16 << 20], 400, "not an AdmissionReview"),
        (&vec![b' '; (16 << 20) + 1], 413, "larger than 16 MiB"),
    ];
    for (body, status, reason) in cases {
        for route in ["/validate", "/mutate"] {
            let reply = guard.post(route, body.to_vec());
            assert!(reply.status == status && reply.text.contains(reason), "{reason}: {reply:#?}");
        }
    }
    let pieces = (0..17).map(|_| Ok::<_, std::io::Error>(vec![b' '; 1 << 20]));
    let undeclared = reqwest::Body::wrap_stream(futures::stream::iter(pieces));
    assert_eq!(guard.post("/validate", undeclared).status, 413);
    assert_eq!(guard.post("/metrics", "").status, 404);
}

#[test]
fn the_largest_object_that_kubernetes_stores_is_judged() {
    let shop = enforcing("large");
    let mut large = manifests::config_map("large");
    large["data"]["a"] = json!("x".repeat(1_000_000));
    let app = App { mode: SyncMode::Server, ..shop.app.clone() };
    app.sync(std::slice::from_ref(&large));
    let edit = shop.alice.merge_patch(&app.path_of(&large), &json!({"data": {"b": "2"}}));
    assert!(edit.denial().contains("data.b"));
}

#[test]
fn slow_callers_are_cut_off_and_never_keep_the_api_server_out() {
    let cluster = Cluster::shared();
    let namespace = cluster.namespace_in_mode("slow", "enforce");
    let guard = Guard::start(cluster, &["--max-connections=16"]);
    guard.register(&namespace);
    let (app, web) =
        (App::new(cluster, &namespace, SyncMode::Client), manifests::deployment("web"));

    let silent = [(); 64].map(|()| TcpStream::connect(address(&guard)).unwrap());
    // These two take all the memory that one address may have.
    let stalled = [(); 2].map(|()| OpenCall::begin(&guard, 16 << 20));
    app.sync(std::slice::from_ref(&web));
    let edit = cluster
        .user(User::Alice)
        .strategic_patch(&app.path_of(&web), &manifests::set_env("DEBUG", "1"));
    assert!(edit.denial().contains("env[name=DEBUG]"));
    assert!(guard.metric("driftlock_evicted_connections_total", &[]) >= 48.0);

    for call in stalled {
        assert!(call.finish("").starts_with("HTTP/1.1 408"));
    }
    for mut connection in silent {
        assert_eq!(connection.read(&mut [0]).unwrap_or(0), 0);
    }
}

#[test]
fn a_shutdown_answers_and_records_the_call_under_way() {
    let mut shop = enforcing("shutdown");
    let old = shop.alice.get(&shop.web).success();
    let mut new = old.clone();
    new["metadata"]["annotations"]
        .as_object_mut()
        .unwrap()
        .remove("argocd.argoproj.io/tracking-id");
    let body = review(&old, &new);
    let call = OpenCall::begin(&shop.guard, body.len());

    shop.guard.process.signal("TERM");
    wait_until("the listener to close", || TcpStream::connect(address(&shop.guard)).is_err());
    let probe = |route| http_get(&format!("{}/{route}", shop.guard.metrics_url));
    assert_eq!(probe("readyz").text, "shutting down\n");
    assert!(probe("healthz").succeeded());
    assert!(call.finish(&body).contains("\"allowed\":false"));
    assert!(shop.guard.process.wait().success());
    assert!(shop.guard.records().iter().any(|record| record["requestUid"] == "the-uid"));
}
