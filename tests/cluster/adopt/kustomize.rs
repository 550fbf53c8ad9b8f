//! Adoption into an overlay.

use std::process::Command;

use serde_json::{Value, json};

use super::{DEBUG, WEB};
use crate::project::Project;
use crate::support::manifests::from_yaml;
use crate::support::{SyncMode, run, tool};

const BASE: &str =
    "resources: [web.yaml]\nconfigMapGenerator:\n- name: settings\n  literals: [a=1]\n";
const OVERLAY: &str = "# Production\nnamePrefix: prod-\nresources:\n  - ../base\nimages:\n  - {name: web, newTag: '7'}\n";

/// The base has a namespace of its own, and a ConfigMap with a hash that the Deployment uses.
fn project(is_shared: bool) -> Project {
    let project = Project::new(SyncMode::Client);
    let web = WEB.replace("{name: web}", "{name: web, namespace: base}");
    let web = web.replace(
        "        env:",
        "        envFrom: [{configMapRef: {name: settings}}]\n        env:",
    );
    let base = BASE.replace("  literals", "  namespace: base\n  literals");
    let overlay = format!("namespace: {}\n{OVERLAY}", project.app.namespace);
    project.repo.commit(&[
        ("base/web.yaml", &web),
        ("base/kustomization.yaml", &base),
        ("app/kustomization.yaml", &overlay),
    ]);
    if is_shared {
        project.repo.commit(&[("staging/kustomization.yaml", "resources: [../base]\n")]);
    }
    project.sync(&build(&project, "app"));
    project
}

fn build(project: &Project, directory: &str) -> Vec<Value> {
    let directory = project.repo.folder.join(directory);
    from_yaml(&run(Command::new(tool("kustomize")).args(["build", &directory])).success())
}

fn map_name(project: &Project) -> String {
    build(project, "app")[0]["metadata"]["name"].as_str().unwrap().to_owned()
}

#[test]
fn a_resource_of_its_own_is_edited() {
    let project = project(false);
    let before = project.file("base/web.yaml");
    project.kubectl("set env deployment/prod-web DEBUG=1");
    project.adopt(&["--yes"]).success();
    assert_eq!(
        (project.changed(), project.file("base/web.yaml")),
        (vec!["base/web.yaml".into()], before + DEBUG)
    );
}

#[test]
fn a_shared_base_stays_and_the_overlay_gets_one_patch() {
    let project = project(true);
    let (staging, overlay) = (build(&project, "staging"), project.file("app/kustomization.yaml"));
    project.kubectl("set env deployment/prod-web DEBUG=1 TRACE=1");
    project.adopt(&["--yes"]).success();
    project.kubectl(r#"patch deployment/prod-web -p {"spec":{"template":{"spec":{"tolerations":[{"key":"a","operator":"Exists"}]}}}}"#);
    project.adopt(&["--yes"]).success();
    assert_eq!(project.changed(), ["app/kustomization.yaml", "app/web-deployment-patch.yaml"]);
    assert!(project.file("app/kustomization.yaml").starts_with(&overlay));
    assert_eq!(build(&project, "staging"), staging);
    project.sync(&build(&project, "app"));
    project.json("scan", &["--git"], 0);
}

#[test]
fn an_image_goes_where_the_overlay_sets_it() {
    let project = project(true);
    let overlay = project.file("app/kustomization.yaml");
    project.kubectl("set image deployment/prod-web web=web:8");
    project.adopt(&["--yes", "--path", "**.image"]).success();
    assert_eq!(project.changed(), ["app/kustomization.yaml"]);
    assert_eq!(project.file("app/kustomization.yaml"), overlay.replace("'7'", "'8'"));
}

#[test]
fn a_generator_gets_its_literals_and_the_new_name_is_shown() {
    let project = project(true);
    let name = map_name(&project);
    project.kubectl(&format!(r#"patch configmap/{name} -p {{"data":{{"b":"2","c":"3"}}}}"#));
    let result = project.adopt(&["--yes", "-o", "json"]).exits(0).json();
    assert_eq!(result["adopted"][0]["follows"][0]["path"], "metadata.name");
    assert_eq!(project.changed(), ["app/kustomization.yaml"]);
    assert_eq!(build(&project, "app")[0]["data"], json!({"a": "1", "b": "2", "c": "3"}));
    assert!(project.file("app/kustomization.yaml").contains("b=2"));
    assert_ne!(map_name(&project), name);
    assert!(project.adopt(&["--yes"]).success().contains("the working copy has it already"));
}

#[test]
fn what_to_git_prints_builds_under_a_prefix_and_another_namespace() {
    let project = project(true);
    project.kubectl("set env deployment/prod-web DEBUG=1");
    let patch = project.run("fix", &["--to-git"]).success();
    assert!(
        patch.contains("For the patches of app/kustomization.yaml, where it builds."),
        "{patch}"
    );
    let overlay = project.file("app/kustomization.yaml") + "patches: [{path: patch.yaml}]\n";
    project.repo.commit(&[("app/patch.yaml", &patch), ("app/kustomization.yaml", &overlay)]);
    project.sync(&build(&project, "app"));
    project.json("scan", &["--git"], 0);
}

#[test]
fn a_generators_own_files_get_their_new_values() {
    let project = Project::new(SyncMode::Client);
    let generator = "configMapGenerator:\n- {name: settings, envs: [a.env], files: [a.conf]}\n";
    project.repo.commit(&[
        ("app/kustomization.yaml", generator),
        ("app/a.env", "# Levels\r\nL=1\r\nM=1\r\n"),
        ("app/a.conf", "old\n"),
    ]);
    project.sync(&build(&project, "app"));
    let data = json!({"data": {"L": "2", "a.conf": "new\n"}});
    project.kubectl(&format!("patch configmap/{} -p {data}", map_name(&project)));
    project.adopt(&["--yes", "--path=data"]).success();
    assert_eq!(project.changed(), ["app/a.conf", "app/a.env"]);
    assert_eq!(
        [project.file("app/a.env"), project.file("app/a.conf")],
        ["# Levels\r\nL=2\r\nM=1\r\n", "new\n"]
    );
}

/// A base that another overlay shares, and `overlay` as the rest of the Application's own.
fn overlaid(web: &str, overlay: &str) -> Project {
    let project = Project::new(SyncMode::Client);
    project.repo.commit(&[
        ("base/web.yaml", web),
        ("base/kustomization.yaml", "resources: [web.yaml]\n"),
        ("staging/kustomization.yaml", "resources: [../base]\n"),
        ("app/kustomization.yaml", &format!("resources: [../base]\n{overlay}")),
    ]);
    project.sync(&build(&project, "app"));
    project
}

fn container(project: &Project) -> Value {
    build(project, "app")[0]["spec"]["template"]["spec"]["containers"][0].take()
}

#[test]
fn kustomize_can_still_set_an_image_that_was_adopted() {
    let project = overlaid(WEB, "images: [{name: web, newName: example.com/web, newTag: v1}]\n");
    project.repo.git(&["rm", "-r", "staging"]);
    for (image, next) in
        [("example.com/web:v2", "example.com/web:v3"), ("example.org:5000/shop:v4", "web:v5")]
    {
        project.sync(&build(&project, "app"));
        project.kubectl(&format!("set image deployment/web web={image}"));
        project.adopt(&["--yes", "--path=**.image"]).success();
        assert_eq!(
            (project.changed(), container(&project)["image"].take()),
            (vec!["app/kustomization.yaml".into()], json!(image))
        );
        let mut edit = Command::new(tool("kustomize"));
        run(edit
            .args(["edit", "set", "image", &format!("web={next}")])
            .current_dir(project.repo.folder.join("app")))
        .success();
        assert_eq!(container(&project)["image"], next);
    }
}

#[test]
fn a_value_that_an_inline_patch_sets_is_changed_there() {
    let patch = "patches:\n- target: {kind: Deployment}\n  patch: |\n    - {op: add, path: /spec/replicas, value: 3}\n";
    let project = overlaid(WEB, patch);
    project.kubectl(r#"patch deployment/web -p {"spec":{"replicas":5}}"#);
    project.adopt(&["--yes", "--path=spec.replicas"]).success();
    assert_eq!(project.changed(), ["app/kustomization.yaml"]);
    assert!(project.file("app/kustomization.yaml").ends_with(&patch.replace('3', "5")));
}

#[test]
fn the_bases_later_changes_get_through_a_patch() {
    let web = WEB.replace("        env:", "        args: [--old]\n        env:");
    let project = overlaid(&web, "");
    project.kubectl("set env deployment/web DEBUG=1");
    project.kubectl(r#"patch deployment/web --type=json -p [{"op":"add","path":"/spec/template/spec/containers/0/args/-","value":"--debug"}]"#);
    project.adopt(&["--yes", "--path=**"]).success();
    project
        .repo
        .folder
        .write("base/web.yaml", web.replace("MODE", "LEVEL").replace("--old", "--new"));
    let expected = json!([{"name": "DEBUG", "value": "1"}, {"name": "LEVEL", "value": "a"}]);
    assert_eq!(
        (&container(&project)["env"], &container(&project)["args"]),
        (&expected, &json!(["--new", "--debug"]))
    );
}

#[test]
fn a_variable_that_uses_another_stays_behind_it() {
    let project = overlaid(WEB, "");
    project.kubectl("set env deployment/web NAME=web-$(MODE)");
    project.adopt(&["--yes"]).success();
    assert_eq!(container(&project)["env"][1]["name"], "NAME");
    assert!(!project.file("app/web-deployment-patch.yaml").contains("name: MODE"));
}
