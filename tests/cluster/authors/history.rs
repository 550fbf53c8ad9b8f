//! The history never hides what an object shows, and claims no more than it knows.

use std::slice::from_ref;

use serde_json::{Value, json};

use super::{Site, add, all_rules, program, restore, settle, start_guard, told};
use crate::history::{story, wait_for_story};
use crate::scan::scan;
use crate::support::manifests::{config_map, deployment};
use crate::support::{App, SyncMode, User, wait_until};

fn secret() -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "settings"}})
}

fn history_of(app: &App) -> String {
    format!("/apis/driftlock.dev/v1alpha1/namespaces/{}/drifthistories", app.namespace)
}

#[test]
fn the_history_does_not_mislead() {
    let site = Site::new();
    an_edit_that_the_guard_missed_is_nobody_elses(&site);
    a_restored_edit_is_live(&site);
    a_secrets_keys_are_named_only_to_its_readers(&site);
    an_edit_of_an_application_in_argo_cd_has_its_person(&site);
    a_dry_run_writes_nothing(&site);
    a_history_that_is_refused_or_damaged_is_not_an_empty_one(&site);
}

fn an_edit_that_the_guard_missed_is_nobody_elses(site: &Site) {
    let mut secret = secret();
    secret["data"] = json!({"a": "MQ=="});
    let apps = [config_map("settings"), secret].map(|git| {
        let app = site.app("audit", SyncMode::Client, from_ref(&git));
        let (path, controller) = (app.path_of(&git), site.controller(&app, "generator"));
        for value in ["MQ==", "Mg=="] {
            controller.merge_patch(&path, &add("token", value)).success();
        }
        site.person("alice").merge_patch(&path, &add("note", "MQ==")).success();
        (app, path)
    });
    site.settle();
    for (_, path) in &apps {
        let patch = json!({"data": {"token": "Mw==", "note": "Mw=="}});
        site.unseen("bob", "kubectl-edit").merge_patch(path, &patch).success();
        site.person("carol").merge_patch(path, &add("later", "MQ==")).success();
    }
    site.settle();
    for (app, _) in &apps {
        let found = told(&scan(&site.cluster, app, &[], 1), "objects");
        assert_eq!(
            found,
            ["data.later person carol", "data.note person", "data.token person unsure"]
        );
    }
}

fn a_restored_edit_is_live(site: &Site) {
    let (cluster, settings) = (&site.cluster, config_map("settings"));
    for is_seen in [true, false] {
        let app = site.app("audit", SyncMode::Client, from_ref(&settings));
        site.person("alice").merge_patch(&app.path_of(&settings), &add("debug", "1")).success();
        site.settle();
        let velero = if is_seen {
            program(cluster, &app.namespace, "backup", "", &all_rules())
        } else {
            site.unseen("backup", "backup")
        };
        restore(&velero, &velero, &app.path_of(&settings));
        site.settle();
        let alices = story(cluster, &["-n", &app.namespace, "--user=alice"]);
        assert_eq!(alices, ["alice settings data.debug recorded live"]);
        assert_eq!(told(&scan(cluster, &app, &[], 1), "objects"), ["data.debug person alice"]);
    }
}

fn a_secrets_keys_are_named_only_to_its_readers(site: &Site) {
    let cluster = &site.cluster;
    let app = site.app("audit", SyncMode::Client, &[secret()]);
    let path = app.path_of(&secret());
    for patch in
        [add("stripe-key", "MQ=="), add("old-key", "MQ=="), json!({"data": {"old-key": null}})]
    {
        site.person("alice").merge_patch(&path, &patch).success();
    }
    let edits = |[live, gone]: [&str; 2]| {
        [
            format!("alice settings {live} recorded live"),
            format!("alice settings {gone} recorded gone edit"),
        ]
    };
    let [live, gone] = edits(["data.stripe-key", "data.old-key"]);
    wait_for_story(cluster, &app.namespace, &[&live, &gone]);
    site.settle();

    let rules = json!([{"apiGroups": ["driftlock.dev", ""], "resources": ["drifthistories", "events"], "verbs": ["list"]}]);
    cluster.grant("viewer", &app.namespace, &rules);
    let viewer = cluster.impersonate("viewer", &["system:authenticated"]);
    assert_eq!(story(&viewer, &["-n", &app.namespace]), edits([r#"data["(hidden)"]"#; 2]));
    let events = cluster.get("/api/v1/events").text;
    assert!(events.contains("(hidden)"), "{events}");
    let uid = app.live(&secret())["metadata"]["uid"].as_str().unwrap().to_owned();
    for text in [viewer.get(&history_of(&app)).text, events] {
        assert!(["stripe-key", "old-key", &uid].iter().all(|it| !text.contains(it)), "{text}");
    }

    // As driftlock 0.2.0 stored it.
    let plain = json!([
        {"op": "replace", "path": "/entries/1/path", "value": "data.old-key"},
        {"op": "replace", "path": "/entries/1/uid", "value": uid},
    ]);
    cluster.json_patch(&format!("{}/driftlock", history_of(&app)), &plain).success();
    assert_eq!(story(&viewer, &["-n", &app.namespace]), edits([r#"data["(hidden)"]"#; 2]));
    wait_until("the name to be sealed", || !viewer.get(&history_of(&app)).text.contains("old-key"));
    assert_eq!(story(cluster, &["-n", &app.namespace]), [live, gone]);
}

/// `argocd app set`, and then `argocd app unset`, while the controller writes the status.
fn an_edit_of_an_application_in_argo_cd_has_its_person(site: &Site) {
    let cluster = &site.cluster;
    let child = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application",
        "metadata": {"name": "child"}, "spec": {"project": "default"}});
    let app = site.app("audit", SyncMode::Client, from_ref(&child));
    let ui = cluster.user(User::ArgoUi).with_user_agent("argocd-server");
    let controller = cluster.user(User::Argo).with_user_agent("argocd-application-controller");
    let set = |person: &str, limit: Value| {
        ui.merge_patch(&app.path_of(&child), &json!({"spec": {"revisionHistoryLimit": limit}}))
            .success();
        let event = json!({
            "metadata": {"name": person, "annotations": {"user": person}},
            "involvedObject": {"kind": "Application", "namespace": app.namespace, "name": "child"},
            "message": format!("{person} updated application spec"), "source": {"component": "argocd-server"},
            "lastTimestamp": format!("{:.0}", jiff::Timestamp::now()),
        });
        cluster.post(&format!("/api/v1/namespaces/{}/events", app.namespace), &event).success();
        controller
            .merge_patch(&app.path_of(&child), &json!({"status": {"seen": person}}))
            .success();
    };
    set("dora", json!(3));
    wait_for_story(
        cluster,
        &app.namespace,
        &["dora child spec.revisionHistoryLimit recorded live"],
    );
    // The two Events must be further apart than their clocks can be.
    std::thread::sleep(std::time::Duration::from_secs(2));
    set("eric", Value::Null);
    wait_for_story(
        cluster,
        &app.namespace,
        &["dora child spec.revisionHistoryLimit recorded gone edit"],
    );
    let log = cluster.driftlock(&["log", "-n", &app.namespace]).success();
    assert!(log.contains("undone by eric"), "{log}");
}

fn a_dry_run_writes_nothing(site: &Site) {
    let settings = config_map("settings");
    let app = site.app("audit", SyncMode::Client, from_ref(&settings));
    let configuration =
        "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/driftlock";
    let before = site.cluster.get(configuration).success();
    let patch = json!({"metadata": {"annotations": {"driftlock.dev/exposed": "x"}}});
    site.person("bob")
        .merge_patch(&format!("{}?dryRun=All", app.path_of(&settings)), &patch)
        .success();
    site.settle();
    assert_eq!(site.cluster.get(configuration).success(), before);
    assert_eq!(site.cluster.get(&history_of(&app)).json()["items"], json!([]));
}

fn a_history_that_is_refused_or_damaged_is_not_an_empty_one(site: &Site) {
    let (cluster, settings) = (&site.cluster, config_map("settings"));
    let app = site.app("audit", SyncMode::Client, from_ref(&settings));
    let none = json!({"count/drifthistories.driftlock.dev": "0"});
    let quotas = format!("/api/v1/namespaces/{}/resourcequotas", app.namespace);
    cluster.post(&quotas, &json!({"metadata": {"name": "none"}, "spec": {"hard": none}})).success();
    let status = json!({"status": {"hard": none, "used": none}});
    cluster.merge_patch(&format!("{quotas}/none/status"), &status).success();
    site.person("bob").merge_patch(&app.path_of(&settings), &add("debug", "1")).success();
    let is_told = |cause: &str| {
        let log = cluster.driftlock(&["log", "-n", &app.namespace]);
        if log.code != Some(2) {
            return false;
        }
        assert!(log.stderr.contains(cause) && !log.stdout.contains("No edits"), "{log:?}");
        let status = cluster.driftlock(&["status"]).exits(1).stdout;
        assert!(status.contains(cause), "{status}");
        true
    };
    wait_until("the warning", || is_told("exceeded quota"));

    cluster.delete(&format!("{quotas}/none")).success();
    wait_until("the history", || cluster.driftlock(&["log", "-n", &app.namespace]).succeeded());
    assert_eq!(story(cluster, &["-n", &app.namespace]), ["bob settings data.debug recorded live"]);
    let damage = json!({"entries": [{"user": 1}]});
    cluster.merge_patch(&format!("{}/driftlock", history_of(&app)), &damage).success();
    assert!(is_told("it is damaged"));
}

#[test]
fn what_was_gits_can_be_put_back_without_a_source() {
    let Site { mut guard, cluster } = Site::new();
    let mut web = deployment("web");
    let container = "/spec/template/spec/containers/0";
    let probe = json!({"httpGet": {"path": "/ready", "port": 80}, "periodSeconds": 3});
    web.pointer_mut(container).unwrap()["readinessProbe"] = probe.clone();
    web.pointer_mut(container).unwrap()["args"] = json!(["a", "b"]);
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": "tools"}]});
    let nightly = json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "nightly"},
        "spec": {"suspend": true, "schedule": "@daily", "jobTemplate": {"spec": {"template": {"spec": pod}}}}});
    let bob = cluster.impersonate("bob", &["editors"]).with_user_agent("kubectl-edit");
    let set = |app: &App, field: &str, value: Value| {
        let patch = json!([{"op": "add", "path": format!("{container}/{field}"), "value": value}]);
        bob.json_patch(&app.path_of(&web), &patch)
    };
    let suspend = |app: &App, value: bool| {
        bob.merge_patch(&app.path_of(&nightly), &json!({"spec": {"suspend": value}})).success();
    };
    let leave_git = |app: &App| {
        set(app, "readinessProbe", Value::Null).success();
        set(app, "image", json!("web:2")).success();
        set(app, "args", json!(["a"])).success();
        suspend(app, false);
    };
    let go_back = |app: &App| {
        set(app, "readinessProbe", probe.clone()).success();
        set(app, "image", json!("web:1")).success();
        set(app, "args", json!(["a", "b"])).success();
        suspend(app, true);
    };
    let apps = [SyncMode::Server, SyncMode::Replace].map(|sync| {
        let app = App::new(&cluster, &cluster.namespace_in_mode("shop", "enforce"), sync);
        crate::scan::create_application(&cluster, &app);
        app.sync(&[web.clone(), nightly.clone()]);
        leave_git(&app);
        go_back(&app);
        leave_git(&app);
        app
    });
    // Another replica knows it from the stored history.
    guard.process.signal("TERM");
    guard.process.wait();
    drop(guard);
    let guard = start_guard(&cluster);
    for app in &apps {
        let mut more = probe.clone();
        more["initialDelaySeconds"] = json!(600);
        assert!(set(app, "readinessProbe", more).denial().contains("initialDelaySeconds"));
        go_back(app);
        settle(&guard, &cluster);
        scan(&cluster, app, &[], 0);
        let edits = story(&cluster, &["-n", &app.namespace]);
        assert!(edits.iter().all(|it| !it.ends_with("live")), "{edits:#?}");

        // Once a sync has dropped the probe, it is Git's no longer.
        set(app, "readinessProbe", Value::Null).success();
        app.sync(&[deployment("web")]);
        assert!(set(app, "readinessProbe", probe.clone()).denial().contains("readinessProbe"));
    }
}
