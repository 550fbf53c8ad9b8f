//! `driftlock fix`

mod interference;
mod unsure;

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};

use crate::project::Project;
use crate::scan::{add_key, app, findings, scan, tenant};
use crate::support::manifests::{config_map, deployment, from_yaml, set_env};
use crate::support::recorded::{self, Expect};
use crate::support::{
    App, Client, Cluster, Guard, Output, Scratch, SyncMode, User, driftlock, run, tool,
};

fn fix(client: &Client, app: &App, flags: &[&str]) -> Output {
    client.driftlock(&[&["fix", "-n", &app.namespace], flags].concat())
}

fn drifted_deployment(cluster: &Cluster, mode: SyncMode) -> (App, Value) {
    let (app, web) = (app(cluster, mode), deployment("web"));
    app.sync(std::slice::from_ref(&web));
    cluster.strategic_patch(&app.path_of(&web), &set_env("DEBUG", "1")).success();
    (app, web)
}

fn variables(app: &App, web: &Value) -> Vec<String> {
    let live = app.live(web);
    let env = live.pointer("/spec/template/spec/containers/0/env").unwrap().as_array().unwrap();
    env.iter()
        .map(|it| {
            format!("{}={}", it["name"].as_str().unwrap(), it["value"].as_str().unwrap_or_default())
        })
        .collect()
}

#[test]
fn nothing_is_written_without_consent() {
    let cluster = Cluster::shared();
    let (app, web) = drifted_deployment(cluster, SyncMode::Client);
    let before = app.live(&web);
    let plan = fix(cluster, &app, &["--dry-run"]).success();
    assert!(plan.contains("- spec.template.spec.containers[name=web].env[name=DEBUG]"), "{plan}");
    assert!(plan.contains("restarts its Pods"), "{plan}");
    assert!(fix(cluster, &app, &[]).exits(2).stderr.contains("pass --yes"));
    assert_eq!(app.live(&web), before);
}

#[test]
fn what_is_removed_is_saved_privately_and_can_be_put_back() {
    let cluster = Cluster::shared();
    let (app, web) = drifted_deployment(cluster, SyncMode::Client);
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": {"user": "declared"}});
    app.sync(std::slice::from_ref(&secret));
    cluster
        .merge_patch(&app.path_of(&secret), &json!({"stringData": {"extra": "hunter2"}}))
        .success();
    let (env, data) = (variables(&app, &web), app.live(&secret)["data"].clone());
    let folder = Scratch::new();
    let file = folder.join("backup.json");

    let mut outputs = Vec::from(["text", "json", "yaml", "markdown"].map(|format| {
        cluster
            .driftlock(&["scan", "-n", &app.namespace, "--log-level=trace", "-o", format])
            .exits(1)
    }));
    outputs.push(fix(cluster, &app, &["--to-git"]).exits(1));
    outputs.push(fix(cluster, &app, &["--yes", "--backup", &file]).exits(0));
    assert_eq!(variables(&app, &web), ["MODE=a"]);
    assert_eq!(std::fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    assert!(!std::fs::read_to_string(&file).unwrap().contains(data["user"].as_str().unwrap()));

    cluster.merge_patch(&app.path_of(&web), &json!({"spec": {"replicas": 5}})).success();
    outputs.push(fix(cluster, &app, &["--yes", "--restore", &file]).exits(0));
    assert_eq!((variables(&app, &web), &app.live(&secret)["data"]), (env, &data));
    assert_eq!(app.live(&web)["spec"]["replicas"], 5);
    for output in outputs {
        let text = output.stdout + &output.stderr;
        assert!(text.contains("extra"), "{text}");
        assert!(
            !text.contains("hunter2") && !text.contains(data["extra"].as_str().unwrap()),
            "{text}"
        );
    }

    let refusal = fix(cluster, &app, &["--yes", "--backup", &file]).exits(2).stderr;
    assert!(refusal.contains("cannot save the backup"), "{refusal}");
    assert_eq!(app.live(&secret)["data"], data);
}

#[test]
fn one_failure_does_not_stop_the_rest() {
    let cluster = Cluster::shared();
    let app = app(cluster, SyncMode::Client);
    let maps = ["first", "locked", "third"].map(config_map);
    app.sync(&maps);
    for map in &maps {
        add_key(cluster, &app, map, "x");
    }
    let tenant = tenant(cluster, &app, &["update"], &["first", "third"]);
    let output = fix(&tenant, &app, &["configmaps", "--yes", "--include-unknown"]).exits(2);
    assert!(output.stdout.contains("cannot update resource"), "{output:?}");
    assert_eq!(findings(&scan(cluster, &app, &[], 1)), ["locked data.x"]);
}

#[test]
fn a_declared_value_that_looks_like_an_addition_is_not_removed() {
    let cluster = Cluster::shared();
    let (app, web) = drifted_deployment(cluster, SyncMode::Server);
    let edit = json!({"spec": {"template": {"spec": {"containers": [
        {"name": "web", "image": "web:2", "env": [{"name": "MODE", "value": "b"}]},
    ]}}}});
    cluster.strategic_patch(&app.path_of(&web), &edit).success();
    let output = fix(cluster, &app, &["--yes", "--include-unknown"]).exits(1);
    assert!(output.stdout.contains("may be a value that Git declares"), "{output:?}");
    assert_eq!(variables(&app, &web), ["MODE=b"]);
    assert_eq!(app.live(&web)["spec"]["template"]["spec"]["containers"][0]["image"], "web:2");
}

#[test]
fn exposed_drift_shows_in_the_diff_and_goes_with_the_next_sync() {
    let cluster = Cluster::shared();
    for mode in [SyncMode::Client, SyncMode::Server] {
        let (app, web) = drifted_deployment(cluster, mode);
        let git = std::slice::from_ref(&web);
        assert_eq!(app.diff(git), None);
        fix(&cluster.user(User::Alice), &app, &["--expose", "--yes", "--include-unknown"])
            .success();
        assert_eq!(variables(&app, &web).len(), 2);
        let diff = app.diff(git).unwrap();
        assert!(diff.contains("name: DEBUG") && diff.contains(User::Alice.name()), "{diff}");
        app.sync(git);
        assert_eq!(variables(&app, &web), ["MODE=a"]);
        assert_eq!(app.live(&web)["metadata"]["annotations"].get("driftlock.dev/exposed"), None);
        scan(cluster, &app, &[], 0);
    }
}

#[test]
fn kustomize_turns_the_patches_into_manifests_that_adopt_the_recorded_edits() {
    let cluster = Cluster::shared();
    cluster.install_crd(&recorded::widget_crd());
    let (app, alice) = (app(cluster, SyncMode::Client), cluster.user(User::Alice));
    let mut edits = recorded::edits("client");
    let is_adoptable = |name: &str| {
        !["secret", "-removed", "-cleared", "-repeated", "-by-hand"]
            .iter()
            .any(|it| name.contains(it))
    };
    edits.retain(|edit| edit.expect == Expect::Deny && is_adoptable(&edit.name));
    let git: Vec<_> = edits.iter().map(|edit| edit.git.clone()).collect();
    app.sync(&git);
    for edit in &edits {
        edit.replay(&app, &alice).unwrap();
    }

    let folder = Scratch::new();
    folder
        .write("base.json", json!({"apiVersion": "v1", "kind": "List", "items": git}).to_string());
    folder.write("patch.yaml", fix(cluster, &app, &["--to-git"]).success());
    folder.write("kustomization.yaml", "resources: [base.json]\npatches: [{path: patch.yaml}]\n");
    let adopted =
        from_yaml(&run(Command::new(tool("kustomize")).arg("build").arg(folder.path())).success());

    // Synced afresh elsewhere, the patched manifests give what the edits gave.
    let copy = crate::scan::app(cluster, SyncMode::Client);
    copy.sync(&adopted);
    assert_eq!(adopted.len(), git.len());
    for manifest in &git {
        let [edited, synced] = [&app, &copy].map(|app| content(app.live(manifest)));
        assert_eq!(synced, edited);
    }
}

#[test]
fn a_patch_has_the_variables_that_a_new_one_uses_before_it() {
    let cluster = Cluster::shared();
    let (app, alice) = (app(cluster, SyncMode::Client), cluster.user(User::Alice));
    app.sync(&[crate::support::manifests::deployment("web")]);
    let set = ["set", "env", "deployment/web", "NAME=web-$(MODE)", "-n", &app.namespace];
    alice.kubectl(&set).success();
    let patch = from_yaml(&fix(cluster, &app, &["--to-git"]).success()).remove(0);
    assert_eq!(
        patch["spec"]["template"]["spec"]["containers"][0]["env"],
        json!([{"name": "MODE"}, {"name": "NAME", "value": "web-$(MODE)"}])
    );
}

/// An object without what the cluster or the sync gave it.
fn content(mut object: Value) -> Value {
    let metadata = object["metadata"].take();
    object["metadata"] =
        json!([metadata["name"], metadata["labels"], metadata["annotations"]["example.com/note"]]);
    // Kustomize puts a patch's variables first.
    if let Some(Value::Array(variables)) =
        object.pointer_mut("/spec/template/spec/containers/0/env")
    {
        variables.sort_by_key(|it| it["name"].to_string());
    }
    for assigned in
        ["/spec/clusterIP", "/spec/clusterIPs", "/spec/ports/0/nodePort", "/spec/ports/1/nodePort"]
    {
        object.pointer_mut(assigned).map(Value::take);
    }
    object
}

#[test]
fn an_object_without_last_applied_is_fixed_only_with_gits_values() {
    let project = Project::new(SyncMode::Server);
    let (app, map) = (&project.app, config_map("settings"));
    project.release(std::slice::from_ref(&map));
    add_key(project.cluster, app, &map, "a");
    add_key(project.cluster, app, &map, "x");
    for status in ["Synced", "OutOfSync", "Unknown"] {
        let resource = json!({"kind": "ConfigMap", "namespace": app.namespace, "name": "settings", "status": status});
        project.update_application(&json!({"status": {"resources": [resource]}}));
        assert!(
            project
                .run("fix", &["--yes"])
                .exits(1)
                .stdout
                .contains("may be a value that Git declares")
        );
    }
    project.run("fix", &["--yes", "--git"]).success();
    assert_eq!(app.live(&map)["data"], json!({"a": "debug"}));
}

#[test]
fn an_enforcing_guard_lets_drift_be_removed_and_exposed() {
    let cluster = Cluster::shared();
    let guard = Guard::start(cluster, &["--default-mode", "enforce"]);
    for mode in [SyncMode::Client, SyncMode::Server] {
        for flags in
            [&["--yes", "--include-unknown"][..], &["--yes", "--include-unknown", "--expose"]]
        {
            let (app, _) = drifted_deployment(cluster, mode);
            guard.register(&app.namespace);
            fix(&cluster.user(User::Alice), &app, flags).success();
            scan(cluster, &app, &[], 0);
        }
    }
}

#[test]
fn drift_of_unknown_origin_is_removed_only_on_request() {
    let cluster = Cluster::shared();
    let (app, web) = drifted_deployment(cluster, SyncMode::Client);
    cluster
        .merge_patch(&app.path_of(&web), &json!({"metadata": {"managedFields": [{}]}}))
        .success();
    assert_eq!(scan(cluster, &app, &[], 1)["objects"][0]["findings"][0]["origin"], "unknown");
    assert!(fix(cluster, &app, &["--yes"]).exits(1).stdout.contains("its origin is unknown"));
    assert_eq!(variables(&app, &web).len(), 2);
    fix(cluster, &app, &["--yes", "--include-unknown"]).success();
    assert_eq!(variables(&app, &web), ["MODE=a"]);
}

#[test]
fn an_exclusion_that_names_nothing_is_refused() {
    let cluster = Cluster::shared();
    let (app, web) = drifted_deployment(cluster, SyncMode::Client);
    for word in ["deplyoments", "deployment/web"] {
        let refusal = fix(cluster, &app, &["--yes", "--exclude", word]).exits(2).stderr;
        assert!(refusal.contains(&format!("has none called \"{word}\"")), "{refusal}");
    }
    fix(cluster, &app, &["--yes", "--exclude", "apps,secrets"]).success();
    assert_eq!(variables(&app, &web).len(), 2);
}

#[test]
fn the_printed_command_undoes_a_fix_whatever_its_flags() {
    let cluster = Cluster::shared();
    let (app, web) = drifted_deployment(cluster, SyncMode::Client);
    let folder = Scratch::new();
    let flags =
        ["--yes", "--backup", &folder.join("backup.json"), "--kubeconfig", &cluster.kubeconfig];
    let printed = fix(cluster, &app, &flags).success();
    let undo = printed.lines().find_map(|line| line.strip_prefix("To undo: driftlock ")).unwrap();
    let undo = |more: &[&str]| {
        let mut command = driftlock(&Vec::from_iter(undo.split(' ')));
        run(command.args(["--yes", "--installation-id=other"]).args(more))
    };
    assert!(
        undo(&["-n", "default"]).exits(2).stderr.contains("holds nothing in the namespace default")
    );
    assert_eq!(variables(&app, &web).len(), 1);
    undo(&[]).success();
    assert_eq!(variables(&app, &web).len(), 2);
}
