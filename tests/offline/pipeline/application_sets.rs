//! A set's Applications are compared like any others. `tests/interop` holds the expansion itself
//! against the real controller.

use serde_json::{Value, json};

use super::{Pipeline, SERVER, assert_says, changes, config_map, reasons, text};
use crate::support::{driftlock, run};

const OVERLAY: &str = "resources: [../../base]\n";

fn repository() -> Pipeline {
    Pipeline::new(&[
        ("base/kustomization.yaml", "resources: [a.yaml]\n"),
        ("base/a.yaml", &config_map("a", "1")),
        ("envs/eu/kustomization.yaml", OVERLAY),
        ("envs/us/kustomization.yaml", OVERLAY),
    ])
}

/// A set of Applications named `name` in the directory `path`, with `patch` merged into its spec.
fn set(pipeline: &Pipeline, generator: &Value, [name, path]: [&str; 2], patch: &Value) -> Value {
    let spec = pipeline.manifest(path, &json!({}))["spec"].take();
    let mut set = json!({
        "apiVersion": "argoproj.io/v1alpha1", "kind": "ApplicationSet", "metadata": {"name": "envs", "namespace": "argocd"},
        "spec": {"generators": [generator], "template": {"metadata": {"name": name}, "spec": spec}},
    });
    json_patch::merge(&mut set["spec"], patch);
    set
}

fn git(pipeline: &Pipeline, list: &str, path: &str) -> Value {
    json!({"git": {"repoURL": pipeline.origin.url(), "revision": "main", list: [{"path": path}]}})
}

fn add_generated(pipeline: &Pipeline, name: &str) {
    let owner = json!({"ownerReferences": [{"kind": "ApplicationSet", "name": "envs"}]});
    pipeline.add_application(
        name,
        &json!({"metadata": owner, "spec": {"source": {"path": format!("envs/{name}")}}}),
    );
}

#[test]
fn a_directory_that_comes_goes_or_does_not_build() {
    let pipeline = repository();
    let directories = git(&pipeline, "directories", "envs/*");
    pipeline.list(
        "applicationsets",
        set(&pipeline, &directories, ["{{path.basename}}", "{{path}}"], &json!({})),
    );
    add_generated(&pipeline, "eu");
    add_generated(&pipeline, "us");

    let moved = format!("{OVERLAY}namePrefix: new-\n");
    pipeline.propose(&[
        ("envs/us/kustomization.yaml", ""),
        ("envs/asia/kustomization.yaml", &moved),
        ("base/a.yaml", &config_map("a", "2")),
    ]);
    let result = pipeline.json(0);
    assert_eq!(
        changes(&result),
        ["asia: new-a created .", "eu: a changed data.a", "us: a deleted ."]
    );
    assert_eq!(result["applicationSets"][0]["applications"], json!(["asia", "us"]));

    pipeline.propose(&[("envs/asia/kustomization.yaml", "resources: [../../bsae]\n")]);
    let reason = reasons(&pipeline.json(1), "invalid");
    assert_says(&reason, "bsae");
    assert_says(&reason, "To repeat it, run: kustomize build ./envs/asia");
}

#[test]
fn a_config_file_changes_the_application_through_a_go_template() {
    let pipeline = repository();
    pipeline.origin.commit(&[("config/eu.yaml", "env: eu\nprefix: Old_\n")]);
    let matrix = json!({"matrix": {"generators": [git(&pipeline, "files", "config/*.yaml"), {"clusters": {}}]}});
    let prefixed = json!({"source": {"kustomize": {"namePrefix": "{{ normalize .prefix }}-"}}});
    let go = json!({"goTemplate": true, "goTemplateOptions": ["missingkey=error"], "template": {"spec": prefixed}});
    pipeline.list(
        "applicationsets",
        set(&pipeline, &matrix, ["{{ .env }}-{{ .name }}", "envs/{{ .env }}"], &go),
    );
    pipeline.propose(&[("config/eu.yaml", "env: eu\nprefix: New_\n")]);
    assert_says(text(&pipeline.json(2)["notScanned"][0]["reason"]), "`clusters, get`");

    pipeline.list("clusters", json!({"name": "hub", "server": SERVER}));
    assert_eq!(changes(&pipeline.json(0)), ["eu-hub: new-a created .", "eu-hub: old-a deleted ."]);
    assert_says(&pipeline.diff(&[]).success(), "spec.source.kustomize.namePrefix");

    for (file, reason) in [
        ("env: us\n", "map has no entry for key prefix"),
        ("env: eu\nprefix: a\n", r#"it makes the Application "eu-hub" twice"#),
        ("env: U_S\nprefix: a\n", "no valid name"),
    ] {
        pipeline.propose(&[("config/new.yaml", file)]);
        assert_says(text(&pipeline.json(2)["notScanned"][0]["reason"]), reason);
    }
}

#[test]
fn a_set_among_the_manifests_is_expanded_with_its_new_spec_and_policy() {
    let pipeline = repository();
    let listing = |env: &str, policy: &Value| {
        let list = json!({"list": {"elements": [{"env": env}]}});
        set(&pipeline, &list, ["{{env}}", "envs/{{env}}"], &json!({"syncPolicy": policy}))
            .to_string()
    };
    pipeline.add_application("root", &json!({}));
    for (policy, deletes) in [
        (json!({}), true),
        (json!({"applicationsSync": "create-update"}), false),
        (json!({"preserveResourcesOnDeletion": true}), false),
    ] {
        pipeline.origin.commit(&[("root/set.json", &listing("eu", &policy))]);
        pipeline.propose(&[("root/set.json", &listing("us", &policy))]);
        let found = changes(&pipeline.diff(&["-o=json"]).exits(0).json());
        assert_eq!(found.last().unwrap(), "us: a created .");
        assert_eq!(found[0] == "eu: a deleted .", deletes, "{found:?}");
    }
}

#[test]
fn a_set_that_cannot_be_expanded_or_read_is_not_checked_if_the_change_may_affect_it() {
    let pipeline = repository();
    add_generated(&pipeline, "eu");
    pipeline.propose(&[("base/a.yaml", &config_map("a", "2"))]);
    assert_says(text(&pipeline.json(2)["notScanned"][0]["reason"]), "`applicationsets, get`");

    let matrix = json!({"matrix": {"generators": [git(&pipeline, "directories", "envs/*"), {"plugin": {}}]}});
    pipeline.list(
        "applicationsets",
        set(&pipeline, &matrix, ["{{path.basename}}", "{{path}}"], &json!({})),
    );
    assert_eq!(changes(&pipeline.json(0)), ["eu: a changed data.a"]);
    pipeline.propose(&[("envs/asia/kustomization.yaml", OVERLAY)]);
    let reason = r#"not checked, since it cannot be expanded: it uses the generator "plugin""#;
    assert_eq!(pipeline.json(2)["notScanned"][0]["reason"], reason);
    pipeline.diff(&["--skip=other"]).exits(2);
    pipeline.diff(&["--skip=other,env*"]).success();
}

#[test]
fn a_named_application_gets_the_spec_that_its_set_would_give_it() {
    let pipeline = repository();
    pipeline.origin.commit(&[
        ("config/eu.yaml", "env: eu\nprefix: old\n"),
        ("config/us.yaml", "env: us\nprefix: old\n"),
    ]);
    let prefixed =
        json!({"template": {"spec": {"source": {"kustomize": {"namePrefix": "{{prefix}}-"}}}}});
    let files = git(&pipeline, "files", "config/*.yaml");
    pipeline
        .list("applicationsets", set(&pipeline, &files, ["{{env}}", "envs/{{env}}"], &prefixed));
    add_generated(&pipeline, "eu");
    pipeline.propose(&[
        ("config/eu.yaml", "env: eu\nprefix: new\n"),
        ("config/us.yaml", "env: us\nprefix: new\n"),
    ]);
    let mut by_revision = driftlock(&["diff", "eu", "--revision=proposal", "--no-live", "-o=json"]);
    by_revision.envs(pipeline.login());
    for (mut command, status) in [(by_revision, 1), (pipeline.command(&["eu", "-o=json"]), 0)] {
        let result = run(&mut command).exits(status).json();
        assert_eq!(result["children"], json!([]));
        assert_eq!(
            changes(&json!({"applications": [result]})),
            ["eu: new-a created .", "eu: old-a deleted ."]
        );
    }
}

#[test]
fn a_set_or_an_application_that_is_applied_by_hand_is_compared() {
    let pipeline = repository();
    let listing = |env: &str| {
        let list = json!({"list": {"elements": [{"env": env}]}});
        set(&pipeline, &list, ["{{env}}", "envs/{{env}}"], &json!({}))
    };
    let source = |path: &str| json!({"spec": {"source": {"path": path}}});
    let root = |path: &str| pipeline.manifest("root", &source(path)).to_string();
    pipeline.origin.commit(&[
        ("setup/set.json", &listing("eu").to_string()),
        ("setup/root.json", &root("base")),
        ("elsewhere/set.json", &listing("us").to_string()),
    ]);
    pipeline.list("applicationsets", listing("eu"));
    add_generated(&pipeline, "eu");
    pipeline.add_application("root", &source("base"));

    for proposal in
        [("setup/set.json", listing("asai").to_string()), ("setup/root.json", root("envs/asai"))]
    {
        pipeline.propose(&[(proposal.0, &proposal.1)]);
        let result = pipeline.json(1);
        assert_says(&reasons(&result, "invalid"), r#"no directory "envs/asai""#);
        assert_says(&result["warnings"].to_string(), "only when it is applied");
    }
    pipeline.propose(&[("elsewhere/set.json", &listing("asai").to_string())]);
    assert_says(&pipeline.json(0)["warnings"].to_string(), "is not compared");
}
