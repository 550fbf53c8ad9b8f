//! What mode enforce denies, and why.

use std::fmt::Write;

use serde_json::{Value, json};

use super::{Site, findings};
use crate::scan;
use crate::support::hook::{Hook, Recorder};
use crate::support::{App, SyncMode, User, manifests, table};

const ENV: &str = "spec.template.spec.containers[name=web].env[name=DEBUG]";

fn every_edit_gets_its_verdict(sync: SyncMode) {
    let site = Site::open("enforce", sync, &[]);
    let cases = table::cases_for(site.cluster);
    site.app.sync(&Vec::from_iter(cases.iter().map(|case| case.git.clone())));
    let recorder = Recorder::install(site.cluster, &site.app.namespace);
    let (mut wrong, mut rows) = (Vec::new(), String::new());
    for case in &cases {
        let played = case.play(site.cluster, &site.app);
        let lines = played.and_then(|reply| match reply.status {
            200 => Ok(Vec::new()),
            403 => Ok(table::denied_lines(&reply.denial())),
            _ => Err(reply.text),
        });
        if lines.as_ref() != Ok(&case.denial(sync)) {
            wrong.push(format!("{}: {lines:?}", case.name));
        }
        let requests = recorder.take().into_iter().filter(is_worth_replaying);
        let requests: Vec<_> = requests.map(shrunk).collect();
        let row = json!({"name": case.name, "script": case.script(), "requests": requests});
        writeln!(rows, "{row}").unwrap();
    }
    if std::env::var_os("DRIFTLOCK_REGENERATE").is_some() {
        std::fs::write(table::recording(sync), rows).unwrap();
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

/// A scaling cannot be judged without its parent.
fn is_worth_replaying(request: &Value) -> bool {
    request["userInfo"]["username"] == User::Alice.name() && request["subResource"] != "scale"
}

/// With the new object as a patch on the old one, a recording is half the size.
fn shrunk(mut request: Value) -> Value {
    request["object"] = json!(json_patch::diff(&request["oldObject"], &request["object"]));
    request
}

#[test]
fn every_edit_gets_its_verdict_after_a_client_side_sync() {
    every_edit_gets_its_verdict(SyncMode::Client);
}

#[test]
fn every_edit_gets_its_verdict_after_a_server_side_sync() {
    every_edit_gets_its_verdict(SyncMode::Server);
}

#[test]
fn every_edit_gets_its_verdict_after_a_replace() {
    every_edit_gets_its_verdict(SyncMode::Replace);
}

#[test]
fn a_shared_user_is_a_sync_unless_the_ui_wrote() {
    let site = Site::open("enforce", SyncMode::Replace, &[]);
    let shared = site.cluster.user(User::ArgoRemote);
    let (ui, mut git) = (shared.with_user_agent("argocd-server"), manifests::config_map("shared"));
    let app = App { client: shared, ..site.app.clone() };
    let path = app.path_of(&git);
    app.sync(std::slice::from_ref(&git));

    let denial = ui.merge_patch(&path, &json!({"data": {"b": "2"}})).denial();
    assert!(denial.contains("+ data.b"), "{denial}");
    let denial = ui.merge_patch(&path, &json!({"metadata": {"annotations": null}})).denial();
    assert!(denial.contains("tracking-id\"] (tampered)"), "{denial}");
    // What the UI wrote earlier must not make a later replace look like it.
    ui.merge_patch(&path, &json!({"data": {"a": "by the UI"}})).success();
    git["data"] = json!({"a": "by the UI", "c": "new in Git"});
    app.sync(std::slice::from_ref(&git));
    assert_eq!(app.live(&git)["data"], git["data"]);
}

#[test]
fn a_managers_name_and_a_place_in_kube_system_are_no_identity() {
    let site = Site::open("enforce", SyncMode::Client, &[]);
    let git = manifests::deployment("web");
    site.app.sync(std::slice::from_ref(&git));
    let (path, edit) = (site.app.path_of(&git), manifests::set_env("DEBUG", "1"));

    let denial = site
        .alice
        .strategic_patch(&format!("{path}?fieldManager=argocd-controller"), &edit)
        .denial();
    assert!(denial.contains("--argocd-user=alice@example.com"), "{denial}");
    assert_eq!(site.record("web", "denied")["notes"], json!(["unknownArgocdUser"]));
    let in_kube_system = |name| {
        site.cluster.impersonate(&format!("system:serviceaccount:kube-system:{name}"), &["editors"])
    };
    assert!(in_kube_system("add-on").strategic_patch(&path, &edit).denial().contains(ENV));
    assert!(site.cluster.user(User::ArgoUi).strategic_patch(&path, &edit).denial().contains(ENV));
    in_kube_system("expand-controller").strategic_patch(&path, &edit).success();
}

#[test]
fn a_dry_run_gets_the_same_answer_and_a_marked_record() {
    let site = Site::open("enforce", SyncMode::Client, &[]);
    let git = manifests::deployment("web");
    site.app.sync(std::slice::from_ref(&git));
    let path = format!("{}?dryRun=All", site.app.path_of(&git));
    assert!(
        site.alice.strategic_patch(&path, &manifests::set_env("DEBUG", "1")).denial().contains(ENV)
    );
    assert_eq!(site.record("web", "denied")["dryRun"], true);
}

#[test]
fn in_another_api_version_a_change_is_hidden_and_the_denial_names_gits() {
    let site = Site::open("enforce", SyncMode::Client, &[]);
    let git = json!({
        "apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "web"},
        "spec": {"maxReplicas": 5, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}},
    });
    site.app.sync(std::slice::from_ref(&git));
    let (path, edit) = (site.app.path_of(&git), json!({"spec": {"maxReplicas": 9}}));

    let denial = site.alice.merge_patch(&path.replace("/v2/", "/v1/"), &edit).denial();
    assert!(denial.contains("  ~ spec.maxReplicas\nGit declares it as autoscaling/v2"), "{denial}");
    site.alice.merge_patch(&path, &edit).success();
}

#[test]
fn replace_force_is_never_denied_and_what_it_adds_is_exposed() {
    let site = Site::open("enforce", SyncMode::Client, &[]);
    let git = manifests::deployment("web");
    site.app.sync(std::slice::from_ref(&git));
    let before = site.app.live(&git);
    let mut copy = before.clone();
    copy["metadata"].as_object_mut().unwrap().remove("managedFields");
    let env =
        copy.pointer_mut("/spec/template/spec/containers/0/env").and_then(Value::as_array_mut);
    env.unwrap().push(json!({"name": "DEBUG", "value": "1"}));
    // A tool that restores the object brings its last-applied along.
    site.alice.delete(&site.app.path_of(&git)).success();
    copy["metadata"]["resourceVersion"].take();
    site.alice.create(&copy).success();

    let record = site.record("web", "exposed");
    assert_eq!(record["operation"], "CREATE");
    assert_eq!(findings(&record), [format!("added {ENV}"), "created .".to_owned()]);
    site.app.sync(std::slice::from_ref(&git));
    assert_eq!(site.app.live(&git)["spec"], before["spec"]);

    // kubectl overwrites it. Then nothing tells what Git declares, and the create is the finding.
    let output = site.alice.kubectl_on(&["replace", "--force"], &[copy]);
    assert!(output.succeeded() && output.stderr.contains("+ . (created)"), "{}", output.stderr);
    assert_eq!(findings(&site.record("web", "warned")), ["created ."]);
}

/// A chart renders `env:` with nothing under it, and Argo CD then owns the list without any item.
#[test]
fn what_a_webhook_injects_into_a_list_that_git_leaves_null_is_not_the_editors() {
    let site = Site::open("enforce", SyncMode::Server, &[]);
    let mut web = manifests::deployment("web");
    web["spec"]["template"]["spec"]["containers"][0]["env"] = Value::Null;
    site.app.sync(std::slice::from_ref(&web));
    let _injector = Hook::on("deployments", site.cluster, &site.app.namespace, |request| {
        let env = "/spec/template/spec/containers/0/env";
        match request["object"].pointer(env) {
            None if request["kind"]["kind"] == "Deployment" => {
                json!([{"op": "add", "path": env, "value": [{"name": "INJECTED", "value": "1"}]}])
            }
            _ => json!([]),
        }
    });
    let path = site.app.path_of(&web);

    let scaled = (site.alice).merge_patch(&path, &json!({"spec": {"replicas": 3}}));
    let env = &scaled.success()["spec"]["template"]["spec"]["containers"][0]["env"];
    assert_eq!(env[0]["name"], "INJECTED");
    let denial = (site.alice).strategic_patch(&path, &manifests::set_env("DEBUG", "1")).denial();
    assert!(denial.contains(ENV), "{denial}");
    let found = scan::findings(&scan::scan(site.cluster, &site.app, &[], 0));
    assert_eq!(found, [""; 0]);
}
