//! Replicas come and go while Argo CD syncs and a person edits.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use super::cluster::{NodeCluster, eventually};
use super::{FAIL_CLOSED, has_token};

/// Ends the writes, also when the test panics.
struct Running<'a>(&'a AtomicBool);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.store(false, Ordering::Relaxed);
    }
}

/// Syncs and edits before, while and after `change` runs. Returns why syncs failed, or edits were
/// not judged. No edit may pass.
fn failures_during(cluster: &NodeCluster, change: impl FnOnce()) -> Vec<String> {
    let (is_running, rounds) = (AtomicBool::new(true), AtomicUsize::new(0));
    let write = || {
        let mut failures = Vec::new();
        while is_running.load(Ordering::Relaxed) {
            let sync = cluster.sync("settings", &fastrand::u32(..).to_string());
            if !sync.succeeded() {
                failures.push(format!("sync: {}", sync.stderr));
            }
            let refusal = cluster.add_key("settings", "steady").failure();
            if !refusal.contains("+ data.steady") {
                failures.push(format!("edit: {refusal}"));
            }
            rounds.fetch_add(1, Ordering::Relaxed);
            thread::sleep(Duration::from_millis(200));
        }
        failures
    };
    thread::scope(|scope| {
        let running = Running(&is_running);
        let writer = scope.spawn(write);
        let two_more_rounds = || {
            let so_far = rounds.load(Ordering::Relaxed);
            eventually("writes", || {
                rounds.load(Ordering::Relaxed) > so_far + 1 || writer.is_finished()
            });
        };
        two_more_rounds();
        change();
        two_more_rounds();
        drop(running);
        println!("  {} syncs and as many edits", rounds.load(Ordering::Relaxed));
        writer.join().unwrap()
    })
}

/// `change` loses no call, no certificate and no entry of the history.
fn harmless(cluster: &NodeCluster, name: &str, change: impl FnOnce(&[Value])) {
    println!("{name}");
    let certificates =
        || cluster.get("driftlock", &["secret/driftlock-certificates"])["data"].take();
    let before = certificates();
    let failures = failures_during(cluster, || change(&cluster.guard_pods()));
    assert_eq!(failures, [""; 0], "{name}");
    assert!(certificates() == before, "{name} has changed the certificates");
    assert!(remembers_the_first_edit(cluster), "{name} has lost the history");
}

pub fn remembers_the_first_edit(cluster: &NodeCluster) -> bool {
    let log = cluster.driftlock(&["log", "-n=shop"]).stdout;
    log.contains("data.first") && log.contains("alice")
}

pub fn upgrade(cluster: &NodeCluster) {
    harmless(cluster, "the upgrade", |former| {
        let upgrade = ["upgrade", "driftlock", "charts/driftlock", "--reset-then-reuse-values"];
        cluster.helm(&[&upgrade[..], &["-n=driftlock"], &FAIL_CLOSED].concat()).success();
        cluster.await_guard(former);
        eventually("a token", || has_token(cluster));
    });
}

pub fn rollback(cluster: &NodeCluster) {
    harmless(cluster, "the rollback", |former| {
        cluster.helm(&["rollback", "driftlock", "-n=driftlock"]).success();
        cluster.await_guard(former);
    });
}

pub fn rolling_restart(cluster: &NodeCluster) {
    harmless(cluster, "a rolling restart", |former| {
        cluster.kubectl(&["rollout", "restart", "deployment/driftlock", "-n=driftlock"]).success();
        cluster.await_guard(former);
    });
}

pub fn eviction(cluster: &NodeCluster) {
    let evict = |pod: &Value| {
        let name = pod["metadata"]["name"].as_str().unwrap();
        let path = format!("/api/v1/namespaces/driftlock/pods/{name}/eviction");
        let eviction =
            json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
        cluster.kubectl_on(&["create", "--raw", &path], &eviction)
    };
    harmless(cluster, "an eviction", |former| {
        eventually("the budget to allow one", || evict(&former[0]).succeeded());
        let refusal = evict(&former[1]).failure();
        assert!(refusal.contains("disruption budget"), "{refusal}");
        cluster.await_guard(&former[..1]);
    });
}

/// Calls may fail until the Service has lost the replica, and for no other reason.
pub fn kill(cluster: &NodeCluster) {
    println!("a killed replica");
    let restarts = || {
        let count = |pod: &Value| pod["status"]["containerStatuses"][0]["restartCount"].as_u64();
        cluster.guard_pods().iter().filter_map(count).sum::<u64>()
    };
    let before = restarts();
    let failures = failures_during(cluster, || {
        // Only a process outside a container can send SIGKILL to its first one.
        let script = "set -- $(busybox pidof driftlock); kill -9 $1";
        let mut pod = super::pods::template(script);
        pod["spec"]["hostPID"] = json!(true);
        pod["spec"]["nodeName"] = cluster.guard_pods()[0]["spec"]["nodeName"].take();
        pod["spec"]["restartPolicy"] = json!("Never");
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "kill"}, "spec": pod["spec"]});
        cluster.kubectl_on(&["create", "-n=argocd"], &pod).success();
        eventually("the restart", || restarts() > before);
        cluster.await_guard(&[]);
    });
    println!("  {} of them failed", failures.len());
    assert!(failures.iter().all(|it| it.contains("failed calling webhook")), "{failures:#?}");
    harmless(cluster, "after the kill", |_| {});
}
