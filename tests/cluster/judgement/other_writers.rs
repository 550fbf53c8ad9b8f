//! A sync that removes an exposed edit leaves what others wrote beside it.

use std::time::Duration;

use serde_json::{Value, json};

use super::Site;
use crate::scan::{self, findings, scan};
use crate::support::hook::Hook;
use crate::support::{App, Cluster, Daemon, Guard, SyncMode, User, manifests, wait_until};

/// The patch that adds an entry of this name.
type Adding = fn(&str) -> Value;

const EXPOSED: &str = "driftlock.dev/exposed";
const CONTAINER: &str = "/spec/template/spec/containers/0";

/// A map, list or struct that Git lacks, and how to put an entry into it.
struct Place {
    git: Value,
    pointer: String,
    entry: fn(&str) -> Value,
}

fn in_container(fields: &Value) -> Value {
    let mut container = fields.clone();
    container["name"] = json!("web");
    json!({"spec": {"template": {"spec": {"containers": [container]}}}})
}

fn places(suffix: &str) -> Vec<Place> {
    let plain = |kind| json!({"apiVersion": "v1", "kind": kind, "metadata": {}});
    let mut web = manifests::deployment("web");
    web.pointer_mut(CONTAINER).unwrap().as_object_mut().unwrap().remove("env");
    let mut from_strings = plain("Secret");
    from_strings["stringData"] = json!({"user": "git"});
    let places: [(Value, &str, Adding); 7] = [
        (plain("Secret"), "/data", |key| json!({"stringData": {key: "1"}})),
        (from_strings, "/data", |key| json!({"stringData": {key: "1"}})),
        (plain("ConfigMap"), "/data", |key| json!({"data": {key: "1"}})),
        (plain("ConfigMap"), "/metadata/labels", |key| json!({"metadata": {"labels": {key: "1"}}})),
        (
            web.clone(),
            "/spec/template/metadata/annotations",
            |key| json!({"spec": {"template": {"metadata": {"annotations": {key: "1"}}}}}),
        ),
        (web.clone(), "CONTAINER/env", |key| {
            in_container(&json!({"env": [{"name": key, "value": "1"}]}))
        }),
        (web, "CONTAINER/securityContext", |key| {
            let field = if key == "debug" { "user" } else { "role" };
            in_container(&json!({"securityContext": {"seLinuxOptions": {field: key}}}))
        }),
    ];
    let place = |(number, (mut git, pointer, entry)): (usize, (Value, &str, _))| {
        git["metadata"]["name"] = json!(format!("place-{number}-{suffix}"));
        let pointer = pointer.replace("CONTAINER", CONTAINER);
        Place { git, pointer, entry }
    };
    places.into_iter().enumerate().map(place).collect()
}

impl Place {
    fn write(&self, app: &App, user: User, manager: &str, key: &str) {
        let path = format!("{}?fieldManager={manager}", app.path_of(&self.git));
        let client = Cluster::shared().user(user);
        client.strategic_patch(&path, &(self.entry)(key)).success();
    }

    fn has(&self, app: &App, key: &str) -> bool {
        let live = app.live(&self.git);
        live.pointer(&self.pointer).is_some_and(|it| it.to_string().contains(key))
    }
}

fn stop(guard: Guard, app: &App) {
    let probe = manifests::config_map("probe");
    app.sync(std::slice::from_ref(&probe));
    drop(guard);
    let path = format!("{}?dryRun=All", app.path_of(&probe));
    wait_until("the guard to be gone", || {
        let reply = Cluster::shared().merge_patch(&path, &json!({"data": {"x": "1"}}));
        reply.succeeded() && reply.warnings.is_empty()
    });
}

fn an_operators_entries_survive(sync: SyncMode, mode: &str, is_guard_up: bool) {
    let Site { guard, app, alice, cluster } = Site::open(mode, sync, &[]);
    scan::create_application(cluster, &app);
    let (before, after) = (places("before"), places("after"));
    let all = || before.iter().chain(&after);
    let git = Vec::from_iter(all().map(|it| it.git.clone()));
    app.sync(&git);
    // The guard does not judge this user, and so stands for one that is allowed.
    let operate =
        |place: &Place| place.write(&app, User::ControllerManager, "operator", "password");
    before.iter().for_each(operate);
    all().for_each(|it| it.write(&app, User::Alice, "kubectl-edit", "debug"));
    if mode == "audit" {
        let flags = ["--expose", "--yes", "--include-unknown", "--manager=kubectl-edit"];
        alice.driftlock(&[&["fix", "-n", &app.namespace], &flags[..]].concat()).success();
    }
    after.iter().for_each(operate);
    let diff = app.diff(&git).unwrap();
    let _guard = if is_guard_up {
        Some(guard)
    } else {
        stop(guard, &app);
        None
    };
    app.sync(&git);
    let found = findings(&scan(cluster, &app, &[], 1));
    for place in all() {
        let name = place.git["metadata"]["name"].as_str().unwrap();
        assert!(diff.contains(&format!(".{name}\t")), "{name} was not exposed");
        assert!(place.has(&app, "password"), "{name} lost the operator's entry");
        let count = found.iter().filter(|it| it.starts_with(name)).count();
        assert_eq!(count, 1 + usize::from(place.has(&app, "debug")), "{name}: {found:?}");
        assert!(!(is_guard_up && place.has(&app, "debug")), "{name} kept the edit");
    }
    assert_eq!(app.diff(&git), None);
}

#[test]
fn after_a_client_side_sync() {
    an_operators_entries_survive(SyncMode::Client, "expose", true);
}

#[test]
fn after_a_server_side_sync() {
    an_operators_entries_survive(SyncMode::Server, "expose", true);
}

#[test]
fn when_the_guard_is_down_at_the_sync() {
    an_operators_entries_survive(SyncMode::Client, "expose", false);
    an_operators_entries_survive(SyncMode::Server, "expose", false);
}

#[test]
fn after_fix_has_exposed_the_edit() {
    an_operators_entries_survive(SyncMode::Client, "audit", true);
    an_operators_entries_survive(SyncMode::Server, "audit", true);
}

#[test]
fn a_list_with_one_owner_is_not_exposed_while_it_holds_anothers_item() {
    let site = Site::open("expose", SyncMode::Client, &[]);
    let git = [manifests::deployment("web")];
    site.app.sync(&git);
    let path = site.app.path_of(&git[0]);
    let tolerate = |keys: &[&str]| {
        let items =
            Vec::from_iter(keys.iter().map(|key| json!({"key": key, "operator": "Exists"})));
        json!({"spec": {"template": {"spec": {"tolerations": items}}}})
    };
    let operator = site.cluster.user(User::ControllerManager).with_user_agent("operator");
    operator.merge_patch(&path, &tolerate(&["gpu"])).success();
    let reply = site.alice.merge_patch(&path, &tolerate(&["gpu", "debug"]));
    assert!(reply.warnings.concat().contains("another writer"), "{reply:?}");

    operator.merge_patch(&path, &tolerate(&[])).success();
    let reply = site.alice.merge_patch(&path, &tolerate(&["debug"]));
    assert!(reply.warnings.concat().contains("will now see"), "{reply:?}");
    operator.merge_patch(&path, &tolerate(&["debug", "gpu"])).success();
    site.app.sync(&git);
    let live = site.app.live(&git[0]);
    assert_eq!(live["spec"]["template"]["spec"]["tolerations"][1]["key"], "gpu");
}

#[test]
fn an_exposure_of_format_version_1_takes_nothing_else_along() {
    let site = Site::open("expose", SyncMode::Client, &[]);
    let git = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "old"}});
    // That version wrote the edit into last-applied, with the map that Git lacks.
    let mut exposed = git.clone();
    exposed["data"] = json!({"debug": "1"});
    exposed["metadata"]["annotations"] =
        json!({EXPOSED: r#"+ data.debug by "alice" at 2026-12-01T10:00:00Z"#});
    site.app.sync(&[exposed]);
    let operator = site.cluster.user(User::ControllerManager).with_user_agent("operator");
    operator.merge_patch(&site.app.path_of(&git), &json!({"data": {"password": "1"}})).success();
    site.app.sync(std::slice::from_ref(&git));
    assert_eq!(site.app.live(&git)["data"], json!({"password": "1"}));
}

#[test]
fn the_syncs_of_an_unknown_user_are_not_exposed() {
    for sync in SyncMode::ALL {
        let mut site = Site::open("expose", sync, &[]);
        site.app.client = site.cluster.impersonate("deployer", &["editors"]);
        let mut git = manifests::config_map("settings");
        for key in ["b", "c"] {
            git["data"][key] = json!("1");
            site.app.sync(std::slice::from_ref(&git));
            let live = site.app.live(&git);
            assert_eq!(live["metadata"]["annotations"].get(EXPOSED), None, "{sync:?}");
            assert_eq!(live["data"], git["data"]);
        }
    }
}

#[test]
fn without_the_application_a_programs_write_is_not_exposed() {
    let site = Site::open("expose", SyncMode::Client, &[]);
    let git = manifests::config_map("settings");
    site.app.sync(std::slice::from_ref(&git));
    let operator = site.cluster.impersonate("system:serviceaccount:tools:operator", &["editors"]);
    let reply = operator
        .with_user_agent("operator")
        .merge_patch(&site.app.path_of(&git), &json!({"data": {"token": "1"}}));
    assert!(reply.warnings.concat().contains("its writer may be a program"), "{reply:?}");
    assert_eq!(site.app.diff(&[git]), None);
}

/// Stops `fix --expose` with `signal` while the API server holds its first write.
fn interrupted_exposure(signal: &'static str) -> (App, Value) {
    let cluster = Cluster::shared();
    let (app, git) = (scan::app(cluster, SyncMode::Server), manifests::config_map("settings"));
    app.sync(std::slice::from_ref(&git));
    scan::add_key(cluster, &app, &git, "x");
    let (sender, writes) = std::sync::mpsc::sync_channel(0);
    // The API server asks twice about one write if its cache was behind.
    let hold = std::sync::Once::new();
    let _hook = Hook::install(cluster, &app.namespace, move |request| {
        let is_first = request["oldObject"]["metadata"]["annotations"].get(EXPOSED).is_none();
        if request["dryRun"] == false && is_first {
            hold.call_once(|| (0..2).for_each(|_| sender.send(()).unwrap_or_default()));
        }
        json!([])
    });
    let args = ["fix", "-n", &app.namespace, "--expose", "--yes", "--include-unknown"];
    let mut fix = Daemon::spawn(&mut cluster.driftlock_command(&args));
    writes.recv_timeout(Duration::from_mins(1)).unwrap();
    fix.signal(signal);
    writes.recv().unwrap();
    wait_until("the first write", || {
        app.live(&git)["metadata"]["annotations"][EXPOSED].is_string()
    });
    if signal == "STOP" {
        fix.signal("KILL");
    }
    assert_eq!(fix.wait().code().filter(|code| *code != 0), None);
    (app, git)
}

#[test]
fn ctrl_c_does_not_cut_an_exposure_in_half() {
    let (app, git) = interrupted_exposure("INT");
    app.sync(std::slice::from_ref(&git));
    let live = app.live(&git);
    assert_eq!((&live["data"], live["metadata"]["annotations"].get(EXPOSED)), (&git["data"], None));
}

#[test]
fn a_stale_annotation_hides_no_drift() {
    let (cluster, (app, git)) = (Cluster::shared(), interrupted_exposure("STOP"));
    assert_eq!(findings(&scan(cluster, &app, &[], 1)), ["settings data.x"]);
    app.sync(std::slice::from_ref(&git));
    scan::add_key(cluster, &app, &git, "x");
    assert_eq!(findings(&scan(cluster, &app, &[], 1)), ["settings data.x"]);

    let guard = Guard::start(cluster, &[]);
    guard.register(&app.namespace);
    // This guard has never seen the object, and learns of it from the first sync.
    let (mut next, mut keys) = (git.clone(), 0..);
    wait_until("a sync to drop the annotation", || {
        next["data"][format!("key{}", keys.next().unwrap())] = json!("1");
        app.sync(std::slice::from_ref(&next));
        app.live(&git)["metadata"]["annotations"].get(EXPOSED).is_none()
    });
}
