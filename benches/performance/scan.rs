//! `driftlock scan` beside `kubectl get -o json` of the same objects.

use std::fs::{self, File};
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::load::peak_mib;
use crate::support::{App, Cluster, Scratch, SyncMode, setting};
use crate::{median, table, workload};

const KINDS: &str = "deployments,configmaps,secrets,services";
const WRITERS: usize = 4;
const RUNS: usize = 3;
/// One object in this many has drifted.
const DRIFT_EVERY: usize = 100;

fn manifest(index: usize) -> Value {
    let name = format!("object-{index}");
    let of_kind = |kind, field: &str, content| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, field: content});
    let settings = Value::from_iter(
        (0..10).map(|n| (format!("key-{n}"), format!("the value of setting {n}"))),
    );
    match index % 4 {
        0 => workload::deployment(&name, 1, 10),
        1 => of_kind("ConfigMap", "data", settings),
        2 => of_kind("Secret", "stringData", settings),
        _ => of_kind(
            "Service",
            "spec",
            json!({"clusterIP": "None", "selector": {"app": name}, "ports": [{"port": 80}]}),
        ),
    }
}

/// Creates the objects as a client-side apply would, but faster than kubectl.
fn populate(cluster: &Cluster, count: usize) -> String {
    let app = App::new(cluster, &cluster.namespace("scan"), SyncMode::Client);
    let create = |index| {
        let mut object = app.marked(&manifest(index));
        let applied = json!(object.to_string());
        object["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"] =
            applied;
        let path = format!("{}?fieldManager=argocd-controller", app.client.collection_of(&object));
        app.client.post(&path, &object).success();
        if index % DRIFT_EVERY == 0 {
            let label = json!({"metadata": {"labels": {"debug": "on"}}});
            cluster.merge_patch(&cluster.path_of(&object), &label).success();
        }
    };
    thread::scope(|scope| {
        for writer in 0..WRITERS {
            scope.spawn(move || (writer..count).step_by(WRITERS).for_each(create));
        }
    });
    app.namespace
}

/// Seconds and peak MiB.
pub fn measure(mut command: Command, output: &str, exit_code: i32) -> (f64, f64) {
    command.stdout(File::create(output).unwrap());
    let start = Instant::now();
    let mut child = command.spawn().unwrap();
    let mut peak = 0.0;
    // A process that has ended has no memory to read.
    while let Some(so_far) = peak_mib(child.id()) {
        peak = so_far;
        thread::sleep(Duration::from_millis(5));
    }
    assert_eq!(child.wait().unwrap().code(), Some(exit_code));
    (start.elapsed().as_secs_f64(), peak)
}

pub fn run(cluster: &Cluster) {
    let largest: usize = setting("DRIFTLOCK_BENCH_OBJECTS", 10_000);
    let folder = Scratch::new();
    let (report, list) = (folder.join("report"), folder.join("list"));
    table(&["Objects", "Command", "Seconds", "Peak MiB"]);
    for count in [largest / 10, largest] {
        let namespace = populate(cluster, count);
        let flags = ["-n", &namespace, "-o", "json"];
        let scan = || cluster.driftlock_command(&[&["scan"], &flags[..]].concat());
        let get = || cluster.kubectl_command(&[&["get", KINDS], &flags[..]].concat());
        let runs = [(); RUNS].map(|()| [measure(scan(), &report, 1), measure(get(), &list, 0)]);

        let report: Value = serde_json::from_slice(&fs::read(&report).unwrap()).unwrap();
        assert_eq!(report["scanned"], count);
        assert_eq!(report["objects"].as_array().unwrap().len(), count.div_ceil(DRIFT_EVERY));
        for (index, command) in ["driftlock scan", "kubectl get"].iter().enumerate() {
            let seconds = median(runs.map(|run| run[index].0));
            let peak = median(runs.map(|run| run[index].1));
            println!("| {count} | `{command}` | {seconds:.2} | {peak:.0} |");
        }
    }
}
