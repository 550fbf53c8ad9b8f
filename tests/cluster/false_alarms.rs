//! What differs from Git and is no drift, from each baseline and in each of Argo CD's sync modes.

use std::process::Command;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::project::{Project, part};
use crate::scan::{app, findings, scan};
use crate::support::hook::Hook;
use crate::support::manifests::{config_map, deployment, from_yaml};
use crate::support::{Cluster, SyncMode, run, tool, wait_until};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Case {
    name: String,
    git: Value,
    pod: Option<Value>,
    rewrite: Option<Value>,
    edit: Option<Value>,
    hidden: Option<String>,
    visible: Option<String>,
    no_apply: bool,
}

fn cases(mode: SyncMode) -> Vec<Case> {
    let documents = from_yaml(include_str!("../fixtures/false-alarms/cases.yaml"));
    let mut cases: Vec<Case> =
        documents.into_iter().map(|it| serde_json::from_value(it).unwrap()).collect();
    cases.retain(|case| !case.no_apply || mode != SyncMode::Server);
    for case in &mut cases {
        // Some are cluster-scoped, and the modes share a cluster.
        case.name = format!("{}-{}", case.name, mode.name());
        if let Some(pod) = case.pod.take() {
            case.git = deployment(&case.name);
            case.git["spec"]["template"]["spec"] = pod;
        }
        case.git["metadata"]["name"] = json!(case.name);
    }
    cases
}

fn only_the_edits_are_found(mode: SyncMode) {
    let (project, cases) = (Project::new(mode), cases(mode));
    let (cluster, app) = (project.cluster, &project.app);
    for crd in from_yaml(include_str!("../fixtures/false-alarms/crds.yaml")) {
        cluster.install_crd(&crd);
    }
    let patch_all = |patch_of: fn(&Case) -> Option<&Value>, manager: &str| {
        for (case, patch) in cases.iter().filter_map(|case| Some((case, patch_of(case)?))) {
            let path = format!("{}?fieldManager={manager}", app.path_of(&case.git));
            cluster.json_patch(&path, patch).success();
        }
    };
    project.release(&cases.iter().map(|case| case.git.clone()).collect::<Vec<_>>());
    let scanned = |flags: &[&str]| project.run("scan", &[flags, &["-o", "json"]].concat()).json();
    for flags in [&[][..], &["--git"]] {
        let result = scanned(flags);
        assert_eq!(findings(&result), [""; 0], "{flags:?}");
        assert_eq!((&result["scanned"], &result["notScanned"]), (&json!(cases.len()), &json!([])));
    }

    patch_all(|case| case.rewrite.as_ref(), "operator");
    assert_eq!(findings(&scanned(&["--git"])), [""; 0]);
    // Argo CD shows a field that the server drops, too.
    let live_drift = part(&project.run("diff", &["-o", "json"]).json(), "liveDrift");
    assert!(live_drift.iter().all(|line| line.ends_with("removed spec.newer")), "{live_drift:#?}");
    // Without last-applied, nothing on the object says what a rewritten value used to be.
    let has_values = mode == SyncMode::Client;
    let is_comparable = |line: &String| {
        has_values || !cases.iter().any(|it| it.rewrite.is_some() && line.starts_with(&it.name))
    };
    assert_eq!(findings(&scanned(&[])).into_iter().find(is_comparable), None);

    patch_all(|case| case.edit.as_ref(), "kubectl-edit");
    let (from_git, applied) = (findings(&scanned(&["--git"])), findings(&scanned(&[])));
    let live_drift = part(&project.json("diff", &[], 1), "liveDrift");
    for case in &cases {
        let has = |lines: &[String], path: &str| {
            lines.iter().any(|line| {
                line.starts_with(&format!("{} ", case.name)) && line.contains(&format!(" {path}"))
            })
        };
        if let Some(path) = &case.hidden {
            assert!(has(&from_git, path), "{}: {from_git:#?}", case.name);
            assert!(has(&applied, path), "{}: {applied:#?}", case.name);
        } else {
            assert!(!has(&from_git, ""), "{}: {from_git:#?}", case.name);
        }
        if let Some(path) = &case.visible {
            assert!(has(&live_drift, path), "{}: {live_drift:#?}", case.name);
        }
    }
}

#[test]
fn only_the_edits_are_found_under_client_side_apply() {
    only_the_edits_are_found(SyncMode::Client);
}

#[test]
fn only_the_edits_are_found_under_server_side_apply() {
    only_the_edits_are_found(SyncMode::Server);
}

#[test]
fn only_the_edits_are_found_under_replace() {
    only_the_edits_are_found(SyncMode::Replace);
}

#[test]
fn a_version_that_is_no_longer_served_cannot_be_compared() {
    let cluster = Cluster::shared();
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "pools.moved.example.com"},
        "spec": {"group": "moved.example.com", "scope": "Namespaced", "names": {"kind": "Pool", "plural": "pools"}, "versions": [
            {"name": "v1beta1", "served": true, "storage": false, "schema": schema},
            {"name": "v1", "served": true, "storage": true, "schema": schema},
        ]},
    });
    cluster.install_crd(&crd);
    let app = app(cluster, SyncMode::Server);
    let pool = json!({"apiVersion": "moved.example.com/v1beta1", "kind": "Pool", "metadata": {"name": "a"}, "spec": {"size": 1}});
    app.sync(std::slice::from_ref(&pool));
    let path = app.path_of(&pool);
    assert_eq!(scan(cluster, &app, &["pools"], 0)["scanned"], 1);

    let retire = json!([{"op": "replace", "path": "/spec/versions/0/served", "value": false}]);
    cluster.json_patch(&cluster.path_of(&crd), &retire).success();
    wait_until("discovery", || {
        cluster.driftlock(&["scan", "pools", "-n", &app.namespace]).code == Some(2)
    });
    let result = scan(cluster, &app, &["pools"], 2);
    let reason = "the cluster does not serve moved.example.com/v1beta1, which Git uses, so the two cannot be compared";
    assert_eq!(
        (&result["objects"], &result["notScanned"][0]["reason"]),
        (&json!([]), &json!(reason))
    );
    cluster.delete(&path.replace("v1beta1", "v1")).success();
}

#[test]
fn what_a_mutating_webhook_injects_is_no_drift() {
    let cluster = Cluster::shared();
    let app = app(cluster, SyncMode::Client);
    let _injector = Hook::install(
        cluster,
        &app.namespace,
        |_| json!([{"op": "add", "path": "/data/injected", "value": "1"}]),
    );
    let map = config_map("settings");
    app.sync(std::slice::from_ref(&map));

    assert_eq!(app.live(&map)["data"]["injected"], "1");
    assert_eq!(scan(cluster, &app, &[], 0)["scanned"], 1);
}

#[test]
fn a_chart_that_renders_differently_each_time_has_no_hidden_drift() {
    let project = Project::new(SyncMode::Server);
    let template = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: login\n  annotations: {checksum: {{ randAlpha 8 | quote }} }\n\
                    stringData: {password: {{ randAlpha 16 | quote }} }\n";
    let chart = "apiVersion: v2\nname: login\nversion: 1.0.0\n";
    let commit =
        project.repo.commit(&[("app/Chart.yaml", chart), ("app/templates/secret.yaml", template)]);
    let rendered =
        run(Command::new(tool("helm")).args(["template", &project.repo.folder.join("app")]))
            .success();
    project.app.sync(&from_yaml(&rendered));
    project.update_application(
        &json!({"status": {"sync": {"revision": commit}, "history": [{"revision": commit}]}}),
    );
    assert_eq!(project.json("scan", &["--git"], 0)["objects"], json!([]));
    project.json("diff", &[], 0);
}

#[test]
fn a_copied_mark_does_not_make_an_object_managed() {
    let cluster = Cluster::shared();
    let app = app(cluster, SyncMode::Client);
    app.sync(&[config_map("settings")]);
    let mut copy = app.marked(&config_map("settings"));
    copy["metadata"]["name"] = json!("copy");
    copy["data"]["more"] = json!("1");
    cluster.create(&copy).success();
    assert_eq!(scan(cluster, &app, &[], 0)["scanned"], 1);
}
