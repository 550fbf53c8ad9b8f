//! `scan --via argocd`: beside `argocd app diff` on a real Argo CD, and over a large stand-in.

#[allow(dead_code, reason = "the interop tests use the rest")]
#[path = "../../tests/interop/argo.rs"]
mod argo;

use std::process::{Command, Stdio};
use std::thread;
use std::time::Instant;

use serde_json::{Value, json};

use self::argo::Argo;
use crate::scan::measure;
use crate::support::{
    Cluster, Hub, Repo, Scratch, User, driftlock, manifests, setting, wait_until,
};
use crate::{fleet, median, table, workload};

/// For both programs. It is the default of `--baseline-concurrency`.
const CONCURRENCY: usize = 4;
const RUNS: usize = 3;
const APPLICATIONS: &str = "/apis/argoproj.io/v1alpha1/namespaces/argocd/applications";

pub fn run(cluster: &Cluster) {
    table(&["Argo CD", "Applications", "Objects", "Command", "Seconds", "Peak MiB"]);
    on_the_stand_in(setting("DRIFTLOCK_BENCH_APPLICATIONS", 5000));
    if std::env::var_os("ARGOCD_BIN").is_some() {
        on_real_argocd(cluster, setting("DRIFTLOCK_BENCH_REAL_APPLICATIONS", 500));
    } else {
        println!("\nThe comparison with `argocd app diff` was left out: ARGOCD_BIN is not set.");
    }
}

/// Prints the median run, and returns its seconds. Each Application has one edit.
fn time_scan(label: &str, applications: usize, runs: usize, scan: impl Fn() -> Command) -> f64 {
    let folder = Scratch::new();
    let output = folder.join("scan");
    let as_by_default = || {
        let mut command = scan();
        command.env_remove("DRIFTLOCK_UNMANAGED");
        command
    };
    let runs = Vec::from_iter((0..runs).map(|_| measure(as_by_default(), &output, 1)));
    let found: Value = serde_json::from_slice(&std::fs::read(&output).unwrap()).unwrap();
    assert_eq!(found["objects"].as_array().unwrap().len(), applications);
    let (seconds, peak) = (median(runs.iter().map(|it| it.0)), median(runs.iter().map(|it| it.1)));
    let objects = &found["scanned"];
    println!(
        "| {label} | {applications} | {objects} | `driftlock scan` | {seconds:.2} | {peak:.0} |"
    );
    seconds
}

fn on_the_stand_in(count: usize) {
    let hub = Hub::start((0..count).map(|it| format!("app-{it}")).collect(), fleet::render);
    time_scan("stand-in", count, 1, || {
        driftlock(&[&["scan", "-o", "json"], &hub.flags()[..]].concat())
    });
}

fn on_real_argocd(cluster: &Cluster, count: usize) {
    cluster.post("/api/v1/namespaces", &json!({"metadata": {"name": "argocd"}})).success();
    let argo =
        Argo::start(cluster, "argocd", &[User::Argo, User::ArgoUi].map(|it| cluster.user(it)));
    let (repo, names) = (Repo::new(), Vec::from_iter((0..count).map(|it| format!("app-{it}"))));
    repo.commit_manifests("shop", &[workload::usual(), manifests::config_map("settings")]);
    deploy(cluster, &repo, &names);
    let login = argo.login_with(&argo.read_only_token());
    let scan = || {
        let mut command = driftlock(&["scan", "-o", "json"]);
        command.env("ARGOCD_CONFIG_DIR", login.path());
        command
    };
    for name in &names {
        let path =
            format!("/api/v1/namespaces/{name}/configmaps/settings?fieldManager=kubectl-edit");
        cluster.merge_patch(&path, &json!({"data": {"debug": "1"}})).success();
    }
    in_steps("Argo CD to see the edits", count, || {
        crate::support::run(&mut scan()).json()["objects"].as_array().unwrap().len()
    });
    let ours = time_scan("real", count, RUNS, scan);

    let login = argo.argocd_login();
    let diff = |name: &String| {
        let mut command = Command::new(argo::program());
        command.args(["app", "diff", name]).env("ARGOCD_BINARY_NAME", "argocd");
        command.env("ARGOCD_CONFIG_DIR", login.path()).stdout(Stdio::null());
        assert!(command.status().unwrap().success(), "Argo CD's own diff shows none of the edits");
    };
    let start = Instant::now();
    thread::scope(|scope| {
        for first in 0..CONCURRENCY {
            let share = names.iter().skip(first).step_by(CONCURRENCY);
            scope.spawn(|| share.for_each(&diff));
        }
    });
    let theirs = start.elapsed().as_secs_f64();
    println!("| real | {count} | {} | `argocd app diff` | {theirs:.2} | |", count * 2);
    println!("\nWith {CONCURRENCY} at a time, the scan is {:.0} times as fast.", theirs / ours);
}

fn deploy(cluster: &Cluster, repo: &Repo, names: &[String]) {
    for name in names {
        cluster.post("/api/v1/namespaces", &json!({"metadata": {"name": name}})).success();
        let application = json!({
            "apiVersion": "argoproj.io/v1alpha1", "kind": "Application",
            "metadata": {"name": name, "namespace": "argocd"},
            "spec": {
                "project": "default", "syncPolicy": {"automated": {}},
                "source": {"repoURL": repo.url(), "path": "shop", "targetRevision": "main"},
                "destination": {"name": "in-cluster", "namespace": name},
            },
        });
        cluster.post(APPLICATIONS, &application).success();
    }
    in_steps("the syncs", names.len(), || {
        thread::sleep(std::time::Duration::from_secs(2));
        let all = cluster.get(APPLICATIONS).success();
        let is_synced = |it: &&Value| it["status"]["sync"]["status"] == "Synced";
        all["items"].as_array().unwrap().iter().filter(is_synced).count()
    });
}

/// Waits until `done` reaches `count`. Only a standstill times out.
fn in_steps(what: &str, count: usize, done: impl Fn() -> usize) {
    let mut reached = 0;
    while reached < count {
        let before = reached;
        wait_until(what, || {
            reached = done();
            reached > before
        });
    }
}
