//! Both sources give the baseline that Argo CD's own manifests are.

use std::panic::AssertUnwindSafe;
use std::process::Command;

use serde_json::{Value, json};

use crate::application::{Application, Mode, sync};
use crate::argo::{Argo, TENANT_NAMESPACE};
use crate::support::remote::{Remote, respond};
use crate::support::{Repo, Scratch, manifests, run, tool, wait_until};

/// Each repository holds this word once, where it reaches a manifest.
const MARKER: &str = "as-committed";

const CHART: [(&str, &str); 4] = [
    ("app/Chart.yaml", "{apiVersion: v2, name: web, version: 1.2.0}"),
    ("app/values.yaml", "{a: chart, b: chart, c: chart, d: chart, e: chart}"),
    (
        "app/templates/all.yaml",
        r#"
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  values: {{ toJson .Values | quote }}
  release: {{ .Release.Namespace }} {{ .Release.Service }} {{ .Release.IsInstall }} {{ .Chart.Version }}
  kube: {{ .Capabilities.KubeVersion.Version }}
  {{- range list "apps/v1/Deployment" "argoproj.io/v1alpha1" "v1/Binding" "example.com/v1" }}
  {{ replace "/" "_" . }}: {{ $.Capabilities.APIVersions.Has . | quote }}
  {{- end }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
stringData:
  {{ .Values.a }}: hunter2
"#,
    ),
    (
        "app/templates/hook.yaml",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: hook, annotations: {helm.sh/hook: pre-install}}}",
    ),
];

/// Holds the git source's render and Argo CD's own against what Argo CD has applied.
fn assert_same_baselines(repo: &Repo, fields: &Value, marked_file: &str, objects: usize) {
    let argo = Argo::shared();
    let namespace = argo.cluster.namespace("same");
    let applications = [Application::create(&namespace, repo, "app", Mode::DEFAULT, fields)];
    sync(&applications);
    let name = applications[0].qualified_name();
    let driftlock = |args: &[&str], source: &[&str]| {
        (argo.cluster).driftlock(&[args, &["--output=json"], source].concat())
    };
    let (api, copy) = (argo.api_flags(&[]), repo.folder.join("."));
    driftlock(&["diff", &name, "--local", &copy], &api).success();

    // Argo CD has applied its own manifests, so each source must agree with the cluster too.
    for source in [&api[..], &["--git"]] {
        driftlock(&["diff", &name], source).success();
        let scan = driftlock(&["scan", "--app", &name], source).exits(0);
        assert_eq!(scan.json()["scanned"], objects, "{}", scan.stdout);
    }

    let committed = std::fs::read_to_string(repo.folder.join(marked_file)).unwrap();
    (repo.folder).write(marked_file, committed.replace(MARKER, "as-edited"));
    let diff = driftlock(&["diff", &name, "--local", &copy], &api).exits(1).json();
    let change = &diff["thisChange"];
    assert_eq!(change.as_array().unwrap().len(), 1, "{diff:#}");
    let (from, to) = (&change[0]["differences"][0]["from"], &change[0]["differences"][0]["to"]);
    assert_eq!(from.to_string().replace(MARKER, "as-edited"), to.to_string());
}

#[test]
#[ignore = "needs a real Argo CD: set ARGOCD_BIN and run `make interop`"]
fn of_a_directory() {
    let repo = Repo::new();
    let plain = |name| format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\n");
    let list =
        json!({"apiVersion": "v1", "kind": "List", "items": [manifests::config_map("listed")]});
    let mut web = manifests::deployment("web");
    web["spec"]["template"]["spec"]["automountServiceAccountToken"] = json!("YAML");
    web["spec"]["revisionHistoryLimit"] = json!("OCTAL");
    let web = web.to_string().replace(r#""YAML""#, " no").replace(r#""OCTAL""#, " 010");
    repo.commit(&[
        ("app/a.yaml", &format!("{}data: {{a: {MARKER}}}\n---\n---\n{}", plain("a"), plain("b"))),
        ("app/deep/er/list.json", &list.to_string()),
        ("app/deep/web.yml", &format!("# YAML 1.1\n{web}")),
        ("app/excluded/c.yaml", &plain("c")),
        ("app/skipped.yaml", &format!("# +argocd:skip-file-rendering\n{}", plain("d"))),
        ("app/settings.yaml", "indent: 2"),
        ("app/notes.txt", &plain("e")),
    ]);
    let directory = json!({"recurse": true, "exclude": "{excluded/*,*.md}"});
    let fields = json!({"spec": {"source": {"directory": directory}}});
    let objects = if Argo::shared().is_version_2() { 5 } else { 4 };
    assert_same_baselines(&repo, &fields, "app/a.yaml", objects);
}

#[test]
#[ignore = "needs a real Argo CD: set ARGOCD_BIN and run `make interop`"]
fn of_a_helm_chart_in_a_tenants_application() {
    let repo = Repo::new();
    repo.commit(&CHART);
    repo.commit(&[
        ("app/z.yaml", "{b: first, c: first, d: first, e: first}"),
        ("env/prod.yaml", &format!("{{c: {MARKER}, d: second, e: second}}")),
        ("app/motd.txt", "hello, world"),
        ("app/.argocd-source.yaml", "helm: {ignoreMissingValueFiles: true}"),
    ]);
    // An older Argo CD takes the pattern for a missing file.
    let helm = json!({
        "valueFiles": ["z.yaml", "missing.yaml", "../env/prod.yaml", "../env/*.yaml"],
        "values": "{lost: true}",
        "valuesObject": {"d": "inline", "e": "inline", "off": false},
        "parameters": [
            {"name": "e", "value": "a,b"},
            {"name": "number", "value": "7"},
            {"name": "text", "value": "7", "forceString": true},
            {"name": "list", "value": "{a,b}"},
            {"name": "place", "value": "$ARGOCD_APP_NAME $ARGOCD_APP_NAMESPACE $ARGOCD_APP_SOURCE_PATH $HOME"},
        ],
        "fileParameters": [{"name": "motd", "path": "motd.txt"}],
    });
    let fields =
        json!({"metadata": {"namespace": TENANT_NAMESPACE}, "spec": {"source": {"helm": helm}}});
    assert_same_baselines(&repo, &fields, "env/prod.yaml", 2);
}

#[test]
#[ignore = "needs a real Argo CD: set ARGOCD_BIN and run `make interop`"]
fn of_a_chart_repository_with_values_from_git() {
    let (charts, repo) = (Scratch::new(), Repo::new());
    for (name, content) in CHART {
        charts.write(name, content);
    }
    for args in [&["package", "app"][..], &["repo", "index", "."]] {
        run(Command::new(tool("helm")).current_dir(charts.path()).args(args)).success();
    }
    let host = Remote::start(None, move |call| {
        let file = std::fs::read(charts.join(call.path.trim_start_matches('/')));
        file.map_or_else(|_| respond(404, ""), |content| respond(200, content))
    });
    repo.commit(&[("env/prod.yaml", &format!("c: {MARKER}"))]);
    let helm = json!({"releaseName": "web", "valueFiles": ["$values/env/prod.yaml"]});
    let fields = json!({"spec": {"source": null, "sources": [
        {"repoURL": host.url, "chart": "web", "targetRevision": "1.x", "helm": helm},
        {"repoURL": repo.url(), "targetRevision": "main", "ref": "values"},
    ]}});
    assert_same_baselines(&repo, &fields, "env/prod.yaml", 2);
}

#[test]
#[ignore = "needs a real Argo CD: set ARGOCD_BIN and run `make interop`"]
fn of_a_kustomization() {
    let repo = Repo::new();
    let component = "{apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component, configMapGenerator: [{name: made, literals: [a=1]}]}";
    let mut web = manifests::deployment("web");
    web["metadata"]["annotations"] = json!({"note": MARKER});
    repo.commit(&[
        ("base/kustomization.yaml", "resources: [web.yaml]"),
        ("base/web.yaml", &web.to_string()),
        ("app/kustomization.yaml", "resources: [../base]"),
        ("extra/kustomization.yaml", component),
    ]);
    let kustomize = json!({
        "namePrefix": "eu-", "nameSuffix": "-blue",
        "images": ["web=example.com/web:2"],
        "replicas": [{"name": "web", "count": 3}],
        "commonLabels": {"team": "$ARGOCD_APP_NAMESPACE"}, "labelWithoutSelector": true, "labelIncludeTemplates": true,
        "commonAnnotations": {"app": "$ARGOCD_APP_NAME"}, "commonAnnotationsEnvsubst": true,
        "components": ["../extra"],
        "patches": [{"target": {"kind": "Deployment"}, "patch": "- {op: add, path: /spec/minReadySeconds, value: 5}"}],
    });
    let fields = json!({"spec": {"source": {"kustomize": kustomize}}});
    assert_same_baselines(&repo, &fields, "base/web.yaml", 2);
}

#[test]
#[ignore = "needs a real Argo CD: set ARGOCD_BIN and run `make interop`"]
fn of_the_branch_that_the_hydrator_writes() {
    let (argo, repo) = (Argo::shared(), Repo::new());
    let namespace = argo.cluster.namespace_in_mode("hydrated", "enforce");
    let mut settings = manifests::config_map("settings");
    repo.commit_manifests("app", std::slice::from_ref(&settings));
    repo.git(&["switch", "--create", "prod"]);
    settings["data"]["hydrated"] = json!("1");
    repo.commit_manifests("app", std::slice::from_ref(&settings));
    let fields = json!({"spec": {"source": null, "sourceHydrator": {
        "drySource": {"repoURL": repo.url(), "path": "app", "targetRevision": "main"},
        "syncSource": {"targetBranch": "prod", "path": "app"},
    }}});
    let applications = [Application::create(&namespace, &repo, "app", Mode::DEFAULT, &fields)];
    sync(&applications);
    settings["data"]["pending"] = json!("1");
    let commit = repo.commit_manifests("app", std::slice::from_ref(&settings));
    let [application] = &applications;
    application.wait_for_out_of_sync(&["ConfigMap"]);

    for source in [argo.api_flags(&[]), vec!["--git"]] {
        let _guard = argo.guard(&namespace, &source);
        let path = format!("{}?dryRun=All", application.path_of(&settings));
        let add = |key: &str| argo.cluster.merge_patch(&path, &json!({"data": {key: "1"}}));
        wait_until("the hydrated commit", || add("stray").denial().contains(&commit[..7]));
        add("pending").success();
    }
}

#[test]
#[ignore = "needs a real Argo CD: set ARGOCD_BIN and run `make interop`"]
fn asking_for_a_baseline_does_not_change_what_argo_cd_deploys() {
    let (argo, repo) = (Argo::shared(), Repo::new());
    let commit = repo.commit(&CHART);
    repo.git(&["tag", "v1.2.3"]);
    let source = |round: &str| {
        let parameters = json!([
            {"name": "b", "value": "$ARGOCD_APP_SOURCE_TARGET_REVISION"},
            {"name": "c", "value": round},
        ]);
        json!({"spec": {"source": {"targetRevision": "v1.2.3", "helm": {"releaseName": "web", "parameters": parameters}}}})
    };
    let namespace = argo.cluster.namespace("undisturbed");
    let applications =
        [Application::create(&namespace, &repo, "app", Mode::DEFAULT, &source("first"))];
    let [application] = &applications;
    sync(&applications);
    let name = application.qualified_name();
    argo.with_controller_paused(AssertUnwindSafe(|| {
        application.change(&source("second"));
        let driftlock =
            |args: &[&str]| argo.cluster.driftlock(&[args, &argo.api_flags(&[])].concat());
        driftlock(&["scan", "--app", &name]).exits(0);
        driftlock(&["diff", &name]).exits(1);
        driftlock(&["diff", &name, "--revision", &commit]).exits(1);
        let guard = argo.guard(&namespace, &argo.api_flags(&[]));
        wait_until("a baseline", || {
            guard.metric("driftlock_baselines", &[("state", "current")]) > 0.0
        });
    }));
    sync(&applications);
    let live = application.live(&manifests::config_map("web"));
    let values: Value = live["data"]["values"].as_str().unwrap().parse().unwrap();
    assert_eq!([&values["b"], &values["c"]], ["v1.2.3", "second"]);
}
