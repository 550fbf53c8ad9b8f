//! `fix` beside other writers and other webhooks.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use super::fix;
use crate::scan::{add_key, app};
use crate::support::hook::Hook;
use crate::support::manifests::config_map;
use crate::support::{Cluster, Scratch, SyncMode};

#[test]
fn a_write_that_races_with_the_fix_is_never_lost() {
    let cluster = Cluster::shared();
    let app = app(cluster, SyncMode::Client);
    let maps = ["after-the-plan", "during-the-write"].map(config_map);
    app.sync(&maps);
    for map in &maps {
        add_key(cluster, &app, map, "x");
    }
    let races = Mutex::new(vec![
        ("after-the-plan", true, app.path_of(&maps[0]), json!({"data": {"x": "newer"}})),
        ("during-the-write", false, app.path_of(&maps[1]), json!({"data": {"a": "newer"}})),
    ]);
    let _racer = Hook::install(cluster, &app.namespace, move |request| {
        let is_due = |race: &mut (&str, bool, _, _)| {
            request["name"] == race.0 && request["dryRun"] == race.1
        };
        let due = races.lock().unwrap().extract_if(.., is_due).next();
        if let Some((_, _, path, patch)) = due {
            std::thread::spawn(move || cluster.merge_patch(&path, &patch).success())
                .join()
                .unwrap();
        }
        json!([])
    });
    let output = fix(cluster, &app, &["--yes"]).exits(2);
    assert!(
        output.stdout.contains("after-the-plan: it has changed since the plan was made"),
        "{output:?}"
    );
    assert_eq!(app.live(&maps[0])["data"], json!({"a": "1", "x": "newer"}));
    assert_eq!(app.live(&maps[1])["data"], json!({"a": "newer"}));
}

#[test]
fn a_webhook_that_stamps_each_write_does_not_prevent_a_restore() {
    let cluster = Cluster::shared();
    let (app, map) = (app(cluster, SyncMode::Client), config_map("settings"));
    app.sync(std::slice::from_ref(&map));
    add_key(cluster, &app, &map, "x");
    let count = AtomicUsize::new(0);
    let _stamper = Hook::install(cluster, &app.namespace, move |_| {
        let stamp = count.fetch_add(1, Ordering::Relaxed).to_string();
        json!([{"op": "add", "path": "/data/a", "value": stamp}])
    });
    let folder = Scratch::new();
    let file = folder.join("backup.json");
    fix(cluster, &app, &["--yes", "--backup", &file]).success();
    assert_eq!(app.live(&map)["data"].get("x"), None);
    fix(cluster, &app, &["--yes", "--restore", &file]).success();
    assert_eq!(app.live(&map)["data"]["x"], "debug");
}

#[test]
fn what_a_webhook_puts_back_is_not_called_fixed() {
    let cluster = Cluster::shared();
    let (app, map) = (app(cluster, SyncMode::Client), config_map("settings"));
    app.sync(std::slice::from_ref(&map));
    for key in ["kept", "x"] {
        add_key(cluster, &app, &map, key);
    }
    let _keeper = Hook::install(
        cluster,
        &app.namespace,
        |_| json!([{"op": "add", "path": "/data/kept", "value": "debug"}]),
    );
    let plan = fix(cluster, &app, &["--yes"]).exits(1).stdout;
    assert!(plan.contains("data.kept  (the API server puts it back"), "{plan}");
    assert_eq!(app.live(&map)["data"], json!({"a": "1", "kept": "debug"}));
}

#[test]
fn a_controller_that_writes_status_does_not_stop_an_exposure_halfway() {
    let cluster = Cluster::shared();
    let (app, web) = super::drifted_deployment(cluster, SyncMode::Server);
    let (status, writes) = (app.path_of(&web) + "/status", AtomicUsize::new(0));
    let _controller = Hook::on("deployments", cluster, &app.namespace, move |request| {
        if request["dryRun"] == false && writes.fetch_add(1, Ordering::Relaxed) == 1 {
            let status = status.clone();
            let patch = json!({"status": {"collisionCount": 7}});
            std::thread::spawn(move || cluster.merge_patch(&status, &patch).success())
                .join()
                .unwrap();
        }
        json!([])
    });
    fix(cluster, &app, &["--expose", "--yes", "--include-unknown"]).success();
    let live = app.live(&web);
    assert_eq!(live["status"]["collisionCount"], 7);
    assert!(live["metadata"]["managedFields"].to_string().contains("f:collisionCount"));
    assert!(app.diff(&[web]).unwrap().contains("name: DEBUG"));
}
