//! Things break, and the guard recovers alone.

use serde_json::{Value, json};

use super::release::{CONFIGURATIONS, FAIL_CLOSED, Release, SECRET, is_denial};
use crate::support::shop::resource;
use crate::support::{manifests, wait_for, wait_until};

const ROLE: &str = "/apis/rbac.authorization.k8s.io/v1/clusterroles/driftlock";

fn enforce_by_policy(release: &Release) {
    let policy = resource("ClusterDriftPolicy", "", "all", &json!({"mode": "Enforce"}));
    wait_until("the policy's CRD", || {
        let path = "/apis/driftlock.dev/v1alpha1/clusterdriftpolicies";
        release.cluster.post(path, &policy).succeeded()
    });
}

/// Takes `resource` out of the guard's role, and returns the rules as they were.
fn revoke(release: &Release, resource: &str) -> Value {
    let before = release.cluster.get(ROLE).success()["rules"].take();
    let rules = before.to_string().replace(&format!("\"{resource}\""), "\"nothing\"");
    let rules: Value = serde_json::from_str(&rules).unwrap();
    release.cluster.merge_patch(ROLE, &json!({"rules": rules})).success();
    let question = ["auth", "can-i", "list", resource, "-A"];
    wait_until("the right to go", || !release.account().kubectl(&question).succeeded());
    json!({"rules": before})
}

#[test]
fn the_api_server_restarts_and_the_watches_expire() {
    let release = Release::behind_service(&FAIL_CLOSED);
    let mut replica = release.start(&[]);
    wait_until("the registration", || release.try_hidden_edit().succeeded());

    release.cluster.stop_apiserver();
    replica.await_unready("namespaces: cannot reach the API server");
    assert!(replica.get("/healthz").succeeded());
    assert!(replica.get("/metrics").text.contains("driftlock_watch_up{resource=\"namespaces\"} 0"));

    // The guard sleeps while a policy is made, and a second restart forgets that event.
    replica.process.signal("STOP");
    release.cluster.start_apiserver();
    enforce_by_policy(&release);
    release.cluster.stop_apiserver();
    release.cluster.start_apiserver();
    replica.process.signal("CONT");

    release.await_denial();
    wait_until("readiness", || replica.get("/readyz").succeeded());
    let log = replica.process.stderr();
    assert!(log.contains("the watch has expired watch=\"clusterdriftpolicies\""), "{log}");
    assert!(replica.process.exit_status().is_none());
}

#[test]
fn a_missing_right_or_a_killed_replica_never_lets_an_edit_through() {
    let release = Release::behind_service(&FAIL_CLOSED);
    enforce_by_policy(&release);

    for resource in ["clusterdriftpolicies", "namespaces"] {
        let rules = revoke(&release, resource);
        let mut replica = release.spawn(&[]);
        replica.await_unready(&format!("{resource}: the API server answered 403"));
        wait_until("the guard's refusal", || {
            let reply = release.try_hidden_edit();
            assert_eq!(reply.status, 500, "{reply:#?}");
            reply.text.contains("driftlock has not yet loaded")
        });
        assert!(replica.process.stderr().contains("a request was not judged"));
        release.app.sync(&[manifests::config_map(resource)]);

        release.cluster.merge_patch(ROLE, &rules).success();
        release.await_ready(&mut replica);
        assert!(is_denial(&release.try_hidden_edit()));
    }

    let first = release.start(&[]);
    release.await_denial();
    let _second = release.start(&[]);
    first.process.signal("KILL");
    let verdict = wait_for("the other replica to take over", || {
        let reply = release.try_hidden_edit();
        (reply.status != 500).then_some(reply)
    });
    assert!(is_denial(&verdict), "{verdict:#?}");
}

#[test]
fn a_lost_ca_bundle_or_secret_is_put_back() {
    let release = Release::behind_service(&FAIL_CLOSED);
    release.set_mode("enforce");
    let replica = release.start(&[]);
    let bundles = release.bundles();

    // As a sync with Replace=true does.
    let removal = json!([{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]);
    for path in CONFIGURATIONS {
        release.cluster.json_patch(&format!("{path}/driftlock"), &removal).success();
    }
    wait_until("the caBundle", || release.bundles() == bundles);
    release.await_denial();

    release.cluster.delete(SECRET).success();
    wait_until("the log to name the Secret", || {
        replica.process.stderr().contains("driftlock/driftlock-certificates does not exist")
    });
    assert!(is_denial(&release.try_hidden_edit()));
    let empty = json!({"metadata": {"name": "driftlock-certificates"}});
    release.cluster.post("/api/v1/namespaces/driftlock/secrets", &empty).success();
    wait_until("the Secret to be filled", || {
        release.cluster.get(SECRET).success()["data"]["tls.key"].is_string()
    });
    assert!(is_denial(&release.try_hidden_edit()));
}
