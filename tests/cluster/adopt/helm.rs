//! Adoption into a chart's values.

use std::process::Command;

use serde_json::{Value, json};

use crate::project::Project;
use crate::support::manifests::from_yaml;
use crate::support::{SyncMode, run, tool};

const VALUES: &str = "\
web:
  tag: ''
  extraEnv: []
  # podAnnotations: {}
worker:
  extraEnv: []
config: {a: '1'}
commonLabels: {}
";
const TEMPLATES: &str = r#"
{{- range $name := list "web" "worker" }}
{{- $own := get $.Values $name }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ $name }}, labels: {{ toJson $.Values.commonLabels }}}
spec:
  selector: {matchLabels: {app: {{ $name }}}}
  template:
    metadata:
      labels: {app: {{ $name }}}
      annotations:
        checksum/config: {{ toJson $.Values.config | sha256sum | quote }}
        {{- if eq $name "web" }}{{ with $.Values.web.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}{{ end }}
    spec:
      containers:
      - name: web
        image: web:{{ $own.tag | default "1" }}
        env: {{ concat $own.extraEnv (list (dict "name" "MODE" "value" "a")) | toJson }}
{{- end }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {{ toJson .Values.config }}}
---
{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {a: {{ randAlpha 9 }}}}
"#;
const PRODUCTION: &str = "# Production\nweb:\n  extraEnv:\n  - {name: REGION, value: eu}\n";

fn project(helm: &Value) -> Project {
    let project = Project::new(SyncMode::Client);
    project.repo.commit(&[
        ("app/Chart.yaml", "apiVersion: v2\nname: shop\nversion: 1.0.0\n"),
        ("app/values.yaml", VALUES),
        ("app/templates/all.yaml", TEMPLATES.replace("---\n{api", "---\n# flow\n{api").as_str()),
        ("app/production.yaml", PRODUCTION),
    ]);
    project.update_application(&json!({"spec": {"source": {"helm": helm}}}));
    project.sync(&template(&project));
    project
}

fn template(project: &Project) -> Vec<Value> {
    let mut helm = Command::new(tool("helm"));
    helm.args(["template", ".", "--values=production.yaml"])
        .current_dir(project.repo.folder.join("app"));
    from_yaml(&run(&mut helm).success())
}

fn with_value_file() -> Project {
    project(&json!({"valueFiles": ["production.yaml"]}))
}

#[test]
fn each_edit_finds_its_key_in_the_value_file() {
    let project = with_value_file();
    // It reads the same chart, and not this value file.
    project.sibling("staging", &json!({"path": "app"}));
    project.kubectl("set env deployment/web DEBUG=1");
    project.kubectl("set image deployment/web web=web:2");
    project.kubectl(r#"patch deployment/web -p {"spec":{"template":{"metadata":{"annotations":{"note":"x"}}}}}"#);
    project.kubectl(r#"patch configmap/settings -p {"data":{"b":"2"}}"#);
    let output = project.adopt(&["--yes", "--path=**"]).success();
    assert!(output.contains(r#"annotations["checksum/config"]  (follows from it)"#), "{output}");
    assert_eq!(project.changed(), ["app/production.yaml"]);
    let written = project.file("app/production.yaml");
    assert!(written.starts_with(PRODUCTION), "{written}");
    let variables = json!([{"name": "REGION", "value": "eu"}, {"name": "DEBUG", "value": "1"}]);
    let web = json!({"extraEnv": variables, "tag": "2", "podAnnotations": {"note": "x"}});
    assert_eq!(from_yaml(&written), [json!({"web": web, "config": {"b": "2"}})]);
    project.sync(&template(&project));
    project.json("scan", &["--git"], 0);
}

#[test]
fn a_key_that_changes_more_or_none_at_all_is_refused() {
    let project = with_value_file();
    project.kubectl("label deployment/web team=shop");
    project.refuses(&[], "also changes Deployment");
    project.kubectl("label deployment/web team-");
    project.kubectl("set resources deployment/web --limits=cpu=1");
    let left = project.refuses(&[], "a chart may have no key for it");
    let container = &left["byHand"]["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(container["resources"], json!({"limits": {"cpu": "1"}}));
}

#[test]
fn inline_values_are_edited_in_the_applications_manifest() {
    for (helm, inline, added) in [
        (
            json!({"values": "unused: 1 # kept\n"}),
            "      values: |\n        unused: 1 # kept\n",
            "        config:\n          b: \"2\"\n",
        ),
        (
            json!({"valuesObject": {"unused": 1}}),
            "      valuesObject:\n        unused: 1\n",
            "        config:\n          b: \"2\"\n",
        ),
    ] {
        let project = project(&helm);
        let (name, url) = (&project.app.name, project.repo.url());
        let manifest = format!(
            "apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {{name: {name}, namespace: argocd}}\nspec:\n  \
            destination: {{name: {name}, namespace: {name}}}\n  source:\n    repoURL: {url}\n    path: app\n    \
            targetRevision: main\n    helm:\n{inline}"
        );
        project.repo.commit(&[("apps/shop.yaml", &manifest)]);
        project.sibling("parent", &json!({"path": "apps"}));
        project.kubectl(r#"patch configmap/settings -p {"data":{"b":"2"}}"#);
        project.adopt(&["--yes"]).success();
        assert_eq!(project.changed(), ["apps/shop.yaml"]);
        assert_eq!(project.file("apps/shop.yaml"), manifest + added);
    }
}

#[test]
fn a_manifest_that_a_template_or_a_patch_changes_is_not_gone_by() {
    let project = with_value_file();
    let (name, url) = (&project.app.name, project.repo.url());
    let manifest = |helm: Value| {
        let mut application = crate::scan::application(&project.app);
        application["spec"]["source"] =
            json!({"repoURL": url, "path": "app", "targetRevision": "main", "helm": helm});
        application.to_string()
    };
    let inline =
        json!({"valueFiles": ["production.yaml"], "valuesObject": {"unused": "{{ .Values.a }}"}});
    project.repo.commit(&[
        ("apps/base.yaml", &manifest(json!({"valueFiles": ["values.yaml"]}))),
        ("root/Chart.yaml", "name: root\n"),
        ("root/templates/shop.yaml", &manifest(inline)),
    ]);
    project.repo.git(&["tag", "v1"]);
    project.kubectl("set env deployment/web DEBUG=1");
    project.adopt(&["--yes"]).success();
    assert_eq!(project.changed(), ["app/production.yaml"]);

    project.update_application(&json!({"spec": {"source": {"targetRevision": "v1"}}}));
    assert!(project.adopt(&["--yes"]).success().contains(&format!("{name} follows v1")));
}

/// A chart of one Deployment, whose limit on CPU brings a variable with it.
fn small_chart(value_files: &Value) -> Project {
    let template = super::WEB.replace("'web:1'", "web:{{ .Values.tag }}").replace(
        "      containers:",
        "      {{- with .Values.priorityClassName }}\n      priorityClassName: {{ . }}\n      {{- end }}\n      containers:",
    ) + "        {{- if (.Values.resources.limits).cpu }}\n        - {name: GOMAXPROCS, value: '1'}\n        {{- end }}\n        \
        resources: {{ toJson .Values.resources }}\n";
    let project = Project::new(SyncMode::Client);
    project.repo.commit(&[
        ("app/Chart.yaml", "apiVersion: v2\nname: shop\nversion: 1.0.0\n"),
        ("app/values.yaml", "priorityClassName:  # Optional.\n\ntag: v1\nresources: {}\n"),
        ("app/templates/web.yaml", &template),
        ("app/release.yaml", "tag: v1\n"),
        ("app/production.yaml", "unused: 1\n"),
    ]);
    project.update_application(&json!({"spec": {"source": {"helm": {"valueFiles": value_files}}}}));
    project.sync(&self::template(&project));
    project
}

#[test]
fn a_value_is_changed_in_the_file_that_sets_it() {
    let project = small_chart(&json!(["release.yaml", "production.yaml"]));
    project.kubectl("set image deployment/web web=web:v2");
    project.adopt(&["--yes", "--path=**.image"]).success();
    assert_eq!(
        (project.changed(), project.file("app/release.yaml")),
        (vec!["app/release.yaml".into()], "tag: v2\n".into())
    );
}

#[test]
fn a_key_that_a_subchart_leaves_empty_is_found() {
    let project = small_chart(&json!([]));
    project.repo.git(&["mv", "app", "shop"]);
    project.repo.commit(&[
        ("app/Chart.yaml", "apiVersion: v2\nname: umbrella\nversion: 1.0.0\n"),
        ("app/values.yaml", "shop:\n  tag: v1\n"),
        ("app/charts/.keep", ""),
    ]);
    project.repo.git(&["mv", "shop", "app/charts/shop"]);
    project.kubectl(
        r#"patch deployment/web -p {"spec":{"template":{"spec":{"priorityClassName":"high"}}}}"#,
    );
    project.adopt(&["--yes"]).success();
    assert_eq!(project.file("app/values.yaml"), "shop:\n  tag: v1\n  priorityClassName: high\n");
}

#[test]
fn an_empty_key_is_filled_and_a_side_effect_needs_consent() {
    let project = small_chart(&json!([]));
    project.kubectl("set resources deployment/web --limits=cpu=1");
    project.refuses(&[], "env[name=GOMAXPROCS]: to accept that, name it with --accept");
    project.refuses(&["--accept=**.args"], "also changes");
    let adopt = project.command("adopt", &["--local", &project.repo.folder.join(".")]);
    let asked = crate::support::on_a_terminal(&adopt, "y\nn\n").exits(1).stdout;
    assert!(asked.contains("Accept that?") && asked.contains("1 edit to adopt"), "{asked}");

    project.kubectl(
        r#"patch deployment/web -p {"spec":{"template":{"spec":{"priorityClassName":"high"}}}}"#,
    );
    let shown = project.adopt(&["--yes", "--accept=**.env[name=GOMAXPROCS]"]).success();
    assert!(shown.contains("env[name=GOMAXPROCS]  (follows from it)"), "{shown}");
    let values = project.file("app/values.yaml");
    assert!(
        values.starts_with("priorityClassName: high  # Optional.\n") && values.contains("cpu:"),
        "{values}"
    );
}
