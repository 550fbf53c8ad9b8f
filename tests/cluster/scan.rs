//! `driftlock scan`, with no webhook running.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::project::Project;
use crate::support::hook::Hook;
use crate::support::manifests::{application_crd, config_map, deployment, set_env};
use crate::support::recorded::{self, Expect};
use crate::support::{
    App, Client, Cluster, Guard, Options, Scratch, SyncMode, TRACKING_ID, User, driftlock, run,
    wait_until,
};

pub fn app(cluster: &Cluster, mode: SyncMode) -> App {
    let app = App::new(cluster, &cluster.namespace("scan"), mode);
    create_application(cluster, &app);
    app
}

/// Its cluster has the app's name, so that no other test takes it for one of its own.
pub fn application(app: &App) -> Value {
    json!({
        "apiVersion": "argoproj.io/v1alpha1", "kind": "Application",
        "metadata": {"name": app.name, "namespace": "argocd"},
        "spec": {"destination": {"name": app.name, "namespace": app.namespace}},
    })
}

pub fn create_application(cluster: &Cluster, app: &App) {
    cluster.install_crd(&application_crd());
    cluster.post("/api/v1/namespaces", &json!({"metadata": {"name": "argocd"}}));
    cluster.create(&application(app)).success();
}

pub fn scan(client: &Client, app: &App, flags: &[&str], status: i32) -> Value {
    let args = [&["scan", "-n", &app.namespace, "-o", "json"], flags].concat();
    client.driftlock(&args).exits(status).json()
}

/// Each finding as `NAME PATH`.
pub fn findings(result: &Value) -> Vec<String> {
    let objects = result["objects"].as_array().unwrap().iter();
    let each = objects
        .flat_map(|entry| entry["findings"].as_array().unwrap().iter().map(move |it| (entry, it)));
    each.map(|(entry, it)| {
        format!("{} {}", entry["object"]["name"].as_str().unwrap(), it["path"].as_str().unwrap())
    })
    .collect()
}

pub fn add_key(cluster: &Cluster, app: &App, manifest: &Value, key: &str) {
    let path = format!("{}?fieldManager=kubectl-edit", app.path_of(manifest));
    cluster.user(User::Alice).merge_patch(&path, &json!({"data": {key: "debug"}})).success();
}

/// The edits that `enforce` denies, and that leave nothing for a scan to find.
fn leaves_no_trace(edit: &str, mode: SyncMode, has_git: bool) -> bool {
    match edit {
        "mark-removed" | "last-applied-removed" | "managed-fields-cleared" => true,
        // kubectl takes over all that last-applied lists, and so removes the mark.
        "applied-server-side-by-hand" => mode == SyncMode::Client,
        "manager-name-borrowed" => mode != SyncMode::Client && !has_git,
        _ => false,
    }
}

fn finds_and_fixes_the_recorded_edits(mode: SyncMode) {
    let mut edits = recorded::edits(mode.name());
    edits.retain(|edit| edit.expect == Expect::Deny);
    for flags in [&[][..], &["--git"]] {
        finds_and_fixes(&edits, &Project::new(mode), flags);
    }
}

fn finds_and_fixes(edits: &[recorded::Edit], project: &Project, flags: &[&str]) {
    let (cluster, app, has_git) = (project.cluster, &project.app, !flags.is_empty());
    cluster.install_crd(&recorded::widget_crd());
    let git: Vec<_> = edits.iter().map(|edit| edit.git.clone()).collect();
    project.release(&git);
    let before: Vec<_> = git.iter().map(|manifest| app.live(manifest)).collect();
    assert_eq!(project.json("scan", flags, 0)["scanned"], edits.len());

    for edit in edits {
        edit.replay(app, &cluster.user(User::Alice)).unwrap();
    }
    // With its managedFields, an object may have lost its only baseline.
    let floor = if has_git || app.mode == SyncMode::Client { 0 } else { 2 };
    let result = project.json("scan", flags, floor.max(1));
    let gaps = result["notScanned"].as_array().unwrap();
    assert!(gaps.iter().all(|gap| gap["name"] == "managed-fields-cleared"), "{gaps:?}");
    let found: BTreeSet<_> =
        findings(&result).iter().map(|it| it.split(' ').next().unwrap().to_owned()).collect();
    let traceable = edits.iter().filter(|edit| !leaves_no_trace(&edit.name, app.mode, has_git));
    let traceable: BTreeSet<_> = traceable.map(|edit| edit.name.clone()).collect();
    assert_eq!(found.symmetric_difference(&traceable).next(), None, "{flags:?}");

    // A borrowed manager and a repeated key leave the origin unknown.
    project.run("fix", &[flags, &["--yes", "--include-unknown"]].concat()).exits(floor);
    let mut left = findings(&project.json("scan", flags, floor));
    // These take fields from Argo CD, and without values nothing says which part of them is Git's.
    let mixed = [
        "applied-server-side-by-hand",
        "env-repeated",
        "node-selector-key-added",
        "selector-key-added",
        "widget-atomic-item-grown",
    ];
    let is_undecidable = |name: &str| floor == 2 && mixed.iter().any(|it| name.starts_with(it));
    left.retain(|finding| !is_undecidable(finding));
    assert_eq!(left, [""; 0]);
    if floor == 2 {
        project.run("fix", &["--git", "--yes"]).success();
        project.json("scan", &["--git"], 0);
    }
    for (edit, before) in edits.iter().zip(before).filter(|(edit, _)| found.contains(&edit.name)) {
        let after = app.live(&edit.git);
        for part in
            ["/spec", "/data", "/metadata/labels", "/metadata/annotations/example.com~1note"]
        {
            assert_eq!(after.pointer(part), before.pointer(part), "{} {part} {flags:?}", edit.name);
        }
    }
}

#[test]
fn recorded_edits_are_found_and_fixed_under_client_side_apply() {
    finds_and_fixes_the_recorded_edits(SyncMode::Client);
}

#[test]
fn recorded_edits_are_found_and_fixed_under_server_side_apply() {
    finds_and_fixes_the_recorded_edits(SyncMode::Server);
}

#[test]
fn recorded_edits_are_found_and_fixed_under_replace() {
    finds_and_fixes_the_recorded_edits(SyncMode::Replace);
}

#[test]
fn a_finding_has_its_origin_manager_and_time_in_every_format() {
    let cluster = Cluster::shared();
    let (app, web) = (app(cluster, SyncMode::Client), deployment("web"));
    app.sync(&[web.clone(), config_map("settings")]);
    let path = format!("{}?fieldManager=kubectl-set", app.path_of(&web));
    cluster.strategic_patch(&path, &set_env("DEBUG", "on\n\u{1b}[2J")).success();

    let mut result = scan(cluster, &app, &[], 1);
    let yaml = cluster.driftlock(&["scan", "-n", &app.namespace, "-o", "yaml"]).exits(1).stdout;
    assert_eq!(crate::support::manifests::from_yaml(&yaml), [result.clone()]);
    let time = result["objects"][0]["findings"][0]["time"].take();
    time.as_str().unwrap().parse::<Timestamp>().unwrap();
    let debug = "spec.template.spec.containers[name=web].env[name=DEBUG]";
    assert_eq!(
        result,
        json!({"scanned": 2, "notScanned": [], "pending": [], "excepted": [], "exposed": [], "warnings": [],
            "controllers": [], "programs": [], "elsewhere": [], "clusters": [], "undecided": [], "notKnown": [],
            "unmanaged": [], "unmanagedExcepted": [], "unknownMakers": [], "installed": [], "bootstrap": [], "missing": [], "notSearched": [],
            "applications": [{"name": app.name, "listed": 0, "judged": 2, "findings": 1, "oldestEdit": time,
                "severities": {"high": 0, "medium": 1, "low": 0}}], "objects": [{
            "application": app.name,
            "object": {"apiVersion": "apps/v1", "kind": "Deployment", "namespace": app.namespace, "name": "web"},
            "baseline": {"source": "applied", "revisions": []},
            "findings": [{
                "path": debug, "change": "added", "visibility": "hidden", "severity": "medium", "origin": "edit", "manager": "kubectl-set",
                "author": "person", "time": null, "live": {"name": "DEBUG", "value": "on\n\u{1b}[2J"},
            }],
        }]})
    );
    for format in ["text", "markdown"] {
        let text = cluster.driftlock(&["scan", "-n", &app.namespace, "-o", format]).exits(1).stdout;
        assert!(text.contains(&format!("{debug}  (medium, edit by kubectl-set, ")), "{text}");
        assert!(text.contains("1 finding in 1 of 2 objects"), "{text}");
        assert!(!text.contains('\u{1b}'), "{text}");
        assert_eq!(text.contains(r#""value":"on"#), format == "text", "{text}");
    }
    let shown = cluster.driftlock(&["scan", "-n", &app.namespace, "-o=markdown", "--show-values"]);
    assert!(shown.stdout.contains(r#""value":"on"#), "{shown:?}");
}

#[test]
fn objects_are_selected_as_with_kubectl() {
    let cluster = Cluster::shared();
    let app = app(cluster, SyncMode::Server);
    // More than the first page holds.
    let mut maps: Vec<_> = (0..30).map(|n| config_map(&format!("map-{n:02}"))).collect();
    maps[29]["metadata"]["labels"] = json!({"tier": "a.b"});
    app.sync(&maps);
    app.sync(&[deployment("web")]);
    add_key(cluster, &app, &maps[0], "x");
    add_key(cluster, &app, &maps[29], "y");
    let selected = |flags: &[&str], status| {
        let result = scan(cluster, &app, flags, status);
        (result["scanned"].as_u64().unwrap(), findings(&result).join(", "))
    };
    assert_eq!(selected(&[], 1), (31, "map-00 data.x, map-29 data.y".into()));
    assert_eq!(selected(&["-l", "tier in (a.b)"], 1), (1, "map-29 data.y".into()));
    assert_eq!(
        selected(&["cm/map-00", "cm/map-00", "deployments.apps"], 1),
        (2, "map-00 data.x".into())
    );
    assert_eq!(selected(&["--exclude", "configmaps"], 0), (1, String::new()));
    assert_eq!(selected(&["--app", &app.name, "deploy"], 0), (1, String::new()));
}

#[test]
fn policies_and_exceptions_are_honoured() {
    // Another test's guard would start noting the exception's edits.
    let cluster = &Cluster::private(Options::default());
    Guard::install_crds(cluster);
    let (app, map) = (app(cluster, SyncMode::Client), config_map("settings"));
    app.sync(std::slice::from_ref(&map));
    for key in ["allowed", "excepted", "neither"] {
        add_key(cluster, &app, &map, key);
    }
    cluster.create(&json!({
        "apiVersion": "driftlock.dev/v1alpha1", "kind": "ClusterDriftPolicy", "metadata": {"name": app.name},
        "spec": {"match": {"applications": [app.name]},
                 "allow": [{"users": ["bot"], "managers": ["kubectl-edit"], "paths": ["data.allowed"]}]},
    })).success();
    let exception = json!({
        "apiVersion": "driftlock.dev/v1alpha1", "kind": "DriftException",
        "metadata": {"name": "incident", "namespace": app.namespace},
        "spec": {"match": {"kinds": ["ConfigMap"], "names": ["settings"]}, "users": [User::Alice.name()], "paths": ["data.excepted"],
                 "reason": "INC-42", "expiresAt": Timestamp::from_second((Timestamp::now() + SignedDuration::from_hours(1)).as_second()).unwrap()},
    });
    cluster.create(&exception).success();
    assert_eq!(findings(&scan(cluster, &app, &[], 1)), ["settings data.neither"]);

    cluster.driftlock(&["fix", "-n", &app.namespace, "--yes"]).success();
    assert_eq!(app.live(&map)["data"], json!({"a": "1", "allowed": "debug", "excepted": "debug"}));
    cluster.delete(&cluster.path_of(&exception)).success();
    assert_eq!(findings(&scan(cluster, &app, &[], 1)), ["settings data.excepted"]);

    let label = json!({"metadata": {"labels": {"driftlock.dev/mode": "disabled"}}});
    cluster.merge_patch(&format!("/api/v1/namespaces/{}", app.namespace), &label).success();
    assert_eq!(scan(cluster, &app, &[], 0)["scanned"], 0);
}

/// A user who may do `verbs` with the ConfigMaps of the app's namespace, and nothing else.
pub fn tenant(cluster: &Cluster, app: &App, verbs: &[&str], names: &[&str]) -> Client {
    let (name, api_version) = (format!("{}-tenant", app.name), "rbac.authorization.k8s.io/v1");
    let metadata = json!({"name": name, "namespace": app.namespace});
    cluster.create(&json!({"apiVersion": api_version, "kind": "Role", "metadata": metadata, "rules": [
        {"apiGroups": ["", "driftlock.dev"], "resources": ["configmaps", "driftexceptions"], "verbs": ["get", "list"]},
        {"apiGroups": [""], "resources": ["configmaps"], "verbs": verbs, "resourceNames": names},
    ]})).success();
    cluster
        .create(&json!({"apiVersion": api_version, "kind": "RoleBinding", "metadata": metadata,
        "roleRef": {"kind": "Role", "name": name}, "subjects": [{"kind": "User", "name": name}]}))
        .success();
    let tenant = cluster.impersonate(&name, &[]);
    wait_until("the role", || {
        tenant.get(&format!("/api/v1/namespaces/{}/configmaps", app.namespace)).succeeded()
    });
    tenant
}

#[test]
fn what_may_not_be_read_is_never_counted_as_clean() {
    let cluster = Cluster::shared();
    let app = app(cluster, SyncMode::Server);
    app.sync(&[config_map("settings"), deployment("web")]);
    let tenant = tenant(cluster, &app, &["get"], &[]);
    let result = scan(&tenant, &app, &[], 2);
    assert_eq!(result["scanned"], 1);
    let gap =
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "reason": "listing is forbidden"});
    assert!(result["notScanned"].as_array().unwrap().contains(&gap), "{result:#}");
    assert_eq!(scan(&tenant, &app, &["configmaps"], 0)["scanned"], 1);
}

#[test]
fn each_dead_end_gets_one_sentence() {
    let cluster = Cluster::shared();
    let app = app(cluster, SyncMode::Server);
    let ns = app.namespace.as_str();
    cluster.post(&format!("/api/v1/namespaces/{ns}/configmaps"), &config_map("stray")).success();
    let nobody = cluster.impersonate("nobody", &[]);
    let admin: &Client = cluster;
    for (client, args, sentence) in [
        (&nobody, &["-n", ns][..], format!("you may not list anything in the namespace {ns}")),
        (admin, &["-n", "absent"], "the cluster has no namespace absent".into()),
        (admin, &["-n", ns, "gizmos"], "the cluster has no kind called \"gizmos\"".into()),
        (
            admin,
            &["-n", ns, "--app", "absent"],
            format!("no object of the application absent is in the namespace {ns}"),
        ),
        (admin, &["--context", "absent"], "the kubeconfig has no context named \"absent\"".into()),
    ] {
        let output = client.driftlock(&[&["scan"], args].concat()).exits(2);
        assert_eq!(output.stderr, format!("error: {sentence}\n"));
    }
    for (name, reason) in
        [("cm/absent", "it does not exist"), ("cm/stray", "Argo CD does not manage it")]
    {
        assert_eq!(scan(cluster, &app, &[name], 2)["notScanned"][0]["reason"], reason);
    }
    let empty = cluster.driftlock(&["scan", "-n", ns]).success();
    assert!(empty.contains("\nNo object here is managed by Argo CD"), "{empty}");
}

#[test]
fn several_contexts_are_scanned_at_once_and_a_dead_one_is_named() {
    let cluster = Cluster::shared();
    let (app, map) = (app(cluster, SyncMode::Server), config_map("settings"));
    app.sync(std::slice::from_ref(&map));
    add_key(cluster, &app, &map, "x");
    let mut config: Value =
        serde_json::from_slice(&std::fs::read(&cluster.kubeconfig).unwrap()).unwrap();
    let live = config["contexts"][0]["context"].clone();
    let dead = json!({"cluster": live["cluster"], "user": "expired"});
    config["users"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "expired", "user": {"token": "expired"}}));
    let mut second_user = config["users"][0].clone();
    second_user["name"] = json!("second");
    config["users"].as_array_mut().unwrap().push(second_user);
    let twin = json!({"cluster": live["cluster"], "user": "second", "namespace": app.namespace});
    config["contexts"] = json!([{"name": "eu", "context": live}, {"name": "us", "context": twin}, {"name": "old", "context": dead}]);
    let folder = Scratch::new();
    let file = folder.write("config", config.to_string());

    let result = scan(
        cluster,
        &app,
        &["--kubeconfig", &file, "--context=eu", "--context=old", "--context=us"],
        2,
    );
    assert_eq!([&result["objects"][0]["context"], &result["objects"][1]["context"]], ["eu", "us"]);
    let reason = format!("the cluster at {} does not accept your credentials", cluster.url);
    assert_eq!(result["notScanned"], json!([{"context": "old", "reason": reason}]));

    let everywhere = |command, output| {
        let flags = ["--kubeconfig", &file, "--all-contexts", "-o", output];
        run(&mut driftlock(&[&[command, "-n", &app.namespace], &flags[..]].concat())).exits(2)
    };
    let once = everywhere("scan", "json");
    assert!(once.stderr.contains("us is left out: it leads to the same cluster as eu"), "{once:?}");
    assert_eq!(once.json()["clusters"].as_array().unwrap().len(), 2);
    assert_eq!(once.json()["objects"].as_array().unwrap().len(), 1);
    // Without -n, each context stands for its own namespace.
    let own = run(&mut driftlock(&["scan", "--kubeconfig", &file, "--all-contexts", "-o", "json"]));
    assert_eq!(own.json()["objects"][0]["context"], "us");
    for command in ["log", "status"] {
        let contexts = everywhere(command, "json").json()["contexts"].take();
        assert_eq!(json!([0, 1, 2].map(|it| &contexts[it]["context"])), json!(["eu", "old", null]));
        assert_eq!(contexts[1]["error"], reason);
    }
    let text = everywhere("status", "text").stdout;
    assert!(text.starts_with("Context eu\n") && text.contains("Context old\nerror: "), "{text}");
}

#[test]
fn with_git_pending_changes_and_ignored_fields_are_no_drift() {
    let project = Project::new(SyncMode::Server);
    let (cluster, app, mut map) = (project.cluster, &project.app, config_map("settings"));
    map["data"]["going"] = json!("1");
    project.release(std::slice::from_ref(&map));
    map["data"] = json!({"a": "1", "early": "debug", "coming": "1"});
    let target = project.merge(std::slice::from_ref(&map));
    project.update_application(&json!({"spec": {"ignoreDifferences": [{"kind": "ConfigMap", "jsonPointers": ["/data/ignored"]}]}}));
    for key in ["early", "ignored", "stray"] {
        add_key(cluster, app, &map, key);
    }
    let result = project.json("scan", &["--git"], 1);
    assert_eq!(findings(&result), ["settings data.stray"]);
    assert_eq!(result["objects"][0]["baseline"]["revisions"], json!([target]));
    let mut pending = findings(&json!({"objects": result["pending"]}));
    pending.sort();
    assert_eq!(pending, ["settings data.coming", "settings data.going"]);

    // Without its repository, the app is still compared with what was applied, and is not fixed.
    std::fs::remove_dir_all(project.repo.folder.join(".git")).unwrap();
    let result = project.json("scan", &["--git"], 2);
    assert_eq!(findings(&result), ["settings data.early", "settings data.stray"]);
    let reason = result["notScanned"][0]["reason"].as_str().unwrap();
    assert!(reason.starts_with("compared only with what was last applied: "), "{reason}");
    let output = project.run("fix", &["--git", "--yes"]).exits(2);
    assert!(output.stdout.contains("its baseline could not be fetched"), "{output:?}");
    assert_eq!(app.live(&map)["data"]["early"], "debug");
}

#[test]
fn a_removed_mark_is_a_finding_where_argo_cd_stays_synced() {
    for mode in [SyncMode::Client, SyncMode::Server] {
        let project = Project::new(mode);
        let (cluster, app) = (project.cluster, &project.app);
        let mut git = ["labelled", "plain"].map(config_map);
        git[0]["metadata"]["labels"] = json!({"app.kubernetes.io/instance": app.name});
        project.release(&git);
        let listed = ["labelled", "plain"]
            .map(|name| json!({"kind": "ConfigMap", "namespace": app.namespace, "name": name}));
        project.update_application(
            &json!({"status": {"resources": listed, "resourceHealthSource": "appTree"}}),
        );
        for map in &git {
            let unmark = json!({"metadata": {"annotations": {TRACKING_ID: null}}});
            cluster.merge_patch(&app.path_of(map), &unmark).success();
        }
        assert_eq!(
            findings(&project.json("scan", &[], 1)),
            [format!("labelled metadata.annotations[{TRACKING_ID:?}]")]
        );
        let plan = project.run("fix", &["--yes", "--include-unknown"]).exits(1);
        assert!(plan.stdout.contains("sync the application to put it back"), "{plan:?}");
    }
}

#[test]
fn a_default_that_another_webhook_replaces_is_nobodys_edit() {
    for mode in [SyncMode::Client, SyncMode::Server] {
        let cluster = Cluster::shared();
        let (app, older) = (app(cluster, mode), deployment("older"));
        app.sync(std::slice::from_ref(&older));
        let guard = Guard::start(cluster, &["--default-mode=enforce"]);
        guard.register(&app.namespace);
        let _hook = Hook::on("deployments", cluster, &app.namespace, |request| {
            let always = json!({"op": "add", "path": "/spec/template/spec/containers/0/imagePullPolicy", "value": "Always"});
            json!(Vec::from_iter((request["kind"]["kind"] == "Deployment").then_some(always)))
        });
        app.sync(&[deployment("newer")]);
        let restart = ["-n", &app.namespace, "rollout", "restart", "deploy/older"];
        cluster.user(User::Alice).kubectl(&restart).success();
        assert!(app.live(&older).to_string().contains(r#""imagePullPolicy":"Always""#));
        assert_eq!(scan(cluster, &app, &[], 0)["scanned"], 2);
    }
}
