//! From the last release to this build, with that release's own chart and program.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use serde_json::{Value, json};

use super::release::{CONFIGURATIONS, FAIL_CLOSED, Release, Replica, SECRET, is_denial};
use super::{stored, stored_0_2};
use crate::support::{
    App, Client, Output, Scratch, SyncMode, manifests, repository, run, wait_until,
};

/// `make test-upgrade` builds it there.
fn released(path: &str) -> PathBuf {
    repository("target/released").join(path)
}

fn released_command(client: &Client, args: &[&str]) -> Command {
    let mut command = Command::new(released("target/debug/driftlock"));
    command.args(args).env_clear().env("KUBECONFIG", &client.kubeconfig);
    command
}

fn run_released(client: &Client, args: &[&str]) -> Output {
    run(&mut released_command(client, args))
}

fn start_released(release: &Release, flags: &[&str]) -> Replica {
    let mut replica = release.spawn_with(released_command, flags);
    release.await_ready(&mut replica);
    replica
}

fn stop(mut replica: Replica) -> String {
    replica.process.signal("TERM");
    assert!(replica.process.wait().success());
    replica.process.stdout()
}

/// Lowers the flag when the test ends, be it by a panic.
struct Running<'a>(&'a AtomicBool);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.store(false, Ordering::Relaxed);
    }
}

/// While `change` runs, every sync must pass and every hidden edit be denied. The replicas take
/// turns, so that one ends the exposure that the other made.
fn under_syncs_and_edits(release: &Release, exposing: &App, change: impl FnOnce()) {
    let is_running = AtomicBool::new(true);
    thread::scope(|scope| {
        let _running = Running(&is_running);
        scope.spawn(|| {
            let mut git = [manifests::deployment("web")];
            for tag in (2..).take_while(|_| is_running.load(Ordering::Relaxed)) {
                git[0]["spec"]["template"]["spec"]["containers"][0]["image"] =
                    json!(format!("web:{tag}"));
                exposing.sync(&git);
                release.balancer.disconnect();
                let path = exposing.path_of(&git[0]);
                release.alice.strategic_patch(&path, &manifests::set_env("DEBUG", "1")).success();
                release.balancer.disconnect();
                release.app.sync(&git);
                let reply = release.try_hidden_edit();
                assert!(is_denial(&reply), "{reply:#?}");
                release.balancer.disconnect();
            }
        });
        change();
    });
}

/// Says what the Deployment's controller would: one of `replicas` is new.
fn report_rollout(release: &Release, replicas: u32) {
    let path = "/apis/apps/v1/namespaces/driftlock/deployments/driftlock/status";
    let status = json!({"status": {"replicas": replicas, "updatedReplicas": 1}});
    release.cluster.merge_patch(path, &status).success();
}

fn has_token(release: &Release) -> bool {
    release.cluster.get(&format!("{}/driftlock", CONFIGURATIONS[0])).text.contains("/validate/")
}

fn judged(replica: &Replica) -> usize {
    replica.process.stdout().matches(r#""decision":"denied""#).count()
}

#[test]
#[ignore = "needs the last release: run `make test-upgrade`"]
fn helm_upgrades_with_the_old_values_while_old_and_new_replicas_answer_side_by_side() {
    let release = Release::prepare();
    release.helm_deploy_from(&released("charts/driftlock"), "install", &FAIL_CLOSED);
    let cluster = &release.cluster;
    release.set_mode("enforce");
    let old = start_released(&release, &[]);
    release.await_denial();
    let certificates = || (release.bundles(), cluster.get(SECRET).success()["data"].take());
    let before = certificates();

    // Exposed by the old release, in a namespace that has no need of the mutating webhook.
    let audited = App::new(cluster, &cluster.namespace("audited"), SyncMode::Client);
    let git = [json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "empty"}})];
    audited.sync(&git);
    crate::scan::add_key(cluster, &audited, &git[0], "debug");
    let expose = ["fix", "-n", &audited.namespace, "--expose", "--yes", "--include-unknown"];
    run_released(&release.alice, &expose).success();
    let operators = format!("{}?fieldManager=operator", audited.path_of(&git[0]));
    cluster.merge_patch(&operators, &json!({"data": {"token": "keep"}})).success();

    let exposing =
        App::new(cluster, &cluster.namespace_in_mode("exposing", "expose"), SyncMode::Client);
    let mut replicas = Vec::new();
    under_syncs_and_edits(&release, &exposing, || {
        let chart = repository("charts/driftlock").display().to_string();
        release.helm(&["upgrade", "driftlock", &chart, "--reuse-values"]).success();
        report_rollout(&release, 2);
        let new = release.start(&[]);
        let so_far = judged(&old);
        wait_until("both to answer", || judged(&new) > 2 && judged(&old) > so_far + 2);
        assert!(before == certificates(), "the old replica and the new agree on the certificates");
        stop(old);
        assert!(!has_token(&release), "the old replica would not have served a token");
        report_rollout(&release, 1);
        wait_until("a token", || has_token(&release));
        let so_far = judged(&new);
        wait_until("more calls", || judged(&new) > so_far + 3);
        replicas.push(new);
    });
    assert!(before == certificates(), "the upgrade keeps the certificates");

    let status = cluster.driftlock(&["status", "-n", &release.app.namespace]).success();
    assert!(status.contains(concat!("reached driftlock ", env!("CARGO_PKG_VERSION"))), "{status}");
    audited.sync(&git);
    assert_eq!(audited.live(&git[0])["data"], json!({"token": "keep"}));
    release.set_mode("expose");
    let await_exposure = || {
        wait_until("an exposure", || {
            release.try_hidden_edit().text.contains("driftlock.dev/exposed")
        });
    };
    await_exposure();

    // And back.
    release.helm(&["rollback", "driftlock"]).success();
    let _old = start_released(&release, &[]);
    replicas.into_iter().map(stop).for_each(drop);
    await_exposure();
    assert!(before == certificates(), "a rollback keeps the certificates");
}

/// The fixtures of [`stored`] are of format version 1. The last release may only have added keys.
#[test]
#[ignore = "needs the last release: run `make test-upgrade`"]
fn the_release_stores_what_the_fixtures_hold() {
    let release = Release::prepare();
    let Release { cluster, alice, .. } = &release;
    release.helm_deploy_from(&released("charts/driftlock"), "install", &FAIL_CLOSED);
    let replica = start_released(&release, &["--tls-validity=36500d"]);
    let (app, git) = (stored::shop(cluster), stored::git());
    app.sync(&git);
    let edit = |object: &Value, patch: Value| {
        let path = format!("{}?fieldManager=kubectl-edit", app.path_of(object));
        alice.strategic_patch(&path, &patch)
    };
    let [web, settings, secret] = &git;
    let folder = Scratch::new();
    let backup = folder.join("backup.json");
    edit(web, manifests::set_env("TRACE", "1")).success();
    edit(secret, json!({"stringData": {"stray": "not-a-secret"}})).success();
    run_released(alice, &["fix", "-n", "shop", "--yes", "--include-unknown", "--backup", &backup])
        .success();

    let policies = stored::policies();
    for policy in &policies {
        cluster.create(policy).success();
        assert_eq!(crate::support::shop::ready(cluster, policy)["status"], "True");
    }
    edit(web, manifests::set_env("DEBUG", "1")).success();
    edit(settings, json!({"data": {"debug": "1"}})).denial();
    let allow =
        ["allow", "configmap/settings", "-n", "shop", "--path=data.debug", "--reason=INC-7"];
    run_released(alice, &allow).success();
    edit(settings, json!({"data": {"debug": "1"}})).success();
    run_released(alice, &["allow", "namespace/shop", "--reason=INC-8"]).success();

    let kinds = "clusterdriftpolicies,driftpolicies,clusterdriftexceptions,driftexceptions";
    let resources =
        cluster.kubectl(&["get", kinds, "-A", "-o=json", "--show-managed-fields"]).json();
    let pretty = |value: &Value| format!("{value:#}\n");
    let made = [
        ("backup.json", fs::read_to_string(backup).unwrap()),
        ("certificates.json", pretty(&cluster.get(SECRET).success())),
        ("exposed.json", pretty(&app.live(web))),
        ("resources.json", pretty(&resources)),
        ("records.jsonl", stop(replica)),
    ];
    for (name, text) in made {
        let stored = keys(&fs::read_to_string(stored::file(name)).unwrap());
        assert_eq!(Vec::from_iter(stored.difference(&keys(&text))), [""; 0], "{name}");
    }
}

/// `DRIFTLOCK_REGENERATE=1` writes the fixtures of [`stored_0_2`].
#[test]
#[ignore = "needs the last release: run `make test-upgrade`"]
fn the_release_stores_the_histories_and_exposures_that_the_fixtures_hold() {
    let release = Release::prepare();
    let Release { cluster, alice, .. } = &release;
    release.helm_deploy_from(&released("charts/driftlock"), "install", &FAIL_CLOSED);
    let replica = start_released(&release, &[]);
    let (app, git) = (stored::shop(cluster), stored_0_2::git());
    app.sync(&git);
    let add = |object: &Value, key: &str, query: &str| {
        let path = format!("{}?fieldManager=kubectl-edit{query}", app.path_of(object));
        alice.merge_patch(&path, &json!({"data": {key: "1"}}))
    };
    let [web, empty] = &git;
    add(web, "older", "").success();
    add(empty, "debug", "").success();
    let expose = ["fix", "-n", "shop", "configmap/empty", "--expose", "--yes", "--include-unknown"];
    run_released(alice, &expose).success();
    let enforce = json!({"metadata": {"labels": {"driftlock.dev/mode": "enforce"}}});
    cluster.merge_patch("/api/v1/namespaces/shop", &enforce).success();
    wait_until("the mode", || !add(web, "no", "&dryRun=All").succeeded());
    add(web, "no", "").denial();
    let allow = ["allow", "configmap/web", "-n", "shop", "--path=data.excused", "--reason=INC-7"];
    run_released(alice, &allow).success();
    add(web, "excused", "").success();
    stop(replica);

    for (name, what) in [
        ("histories.json", "drifthistories"),
        ("exceptions.json", "driftexceptions"),
        ("objects.json", "configmaps"),
        ("mutating.json", "mutatingwebhookconfigurations"),
    ] {
        let list = cluster.kubectl(&["get", what, "-n=shop", "-o=json", "--show-managed-fields"]);
        let made = format!("{:#}\n", list.json());
        if std::env::var_os("DRIFTLOCK_REGENERATE").is_some() {
            fs::write(stored_0_2::file(name), &made).unwrap();
        }
        assert_eq!(
            keys(&fs::read_to_string(stored_0_2::file(name)).unwrap()),
            keys(&made),
            "{name}"
        );
    }
}

/// The values differ from run to run.
fn keys(json: &str) -> std::collections::BTreeSet<String> {
    let key = regex::Regex::new(r#""[\w.]+":"#).unwrap();
    key.find_iter(json).map(|it| it.as_str().to_owned()).collect()
}
