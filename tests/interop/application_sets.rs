//! Our expansion of each ApplicationSet, against the real controller's.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::application::{Application, Mode};
use crate::argo::Argo;
use crate::support::manifests::from_yaml;
use crate::support::{Repo, driftlock, run, wait_for};

const FILES: [(&str, &str); 8] = [
    ("echo/Chart.yaml", "{apiVersion: v2, name: echo, version: 1.0.0}"),
    (
        "echo/templates/a.yaml",
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: echo}\ndata: {all: {{ toJson .Values | quote }}}\n",
    ),
    (
        "envs/Eu_West/config.yaml",
        "env: eu\nsize: {small: 3, large: 1234567, part: 0.5}\nzones: [a, b]\nlive: true\n",
    ),
    (
        "envs/us/config.yaml",
        "- {env: us-1, size: {small: 1, large: 2, part: 3}, zones: [c], live: false}\n- {env: us-2, size: {small: 1, large: 2, part: 3}, zones: [d], live: true}\n",
    ),
    (
        "envs/us/deep/config.yaml",
        "env: deep\nsize: {small: 1, large: 2, part: 3}\nzones: [e]\nlive: true\n",
    ),
    ("envs/skipped/README", "No environment."),
    ("envs/.hidden/README", "No environment."),
    ("root/README", "The sets go here."),
];

/// Each set's own part of its spec. `name` and `echo` go into the template.
const SETS: &str = r#"
- name: 'a-{{path.basenameNormalized}}'
  echo: '{{path}} {{ path[1] }} {{values.v}} {{unknown}}'
  generators:
  - git: {repoURL: REPO, revision: main, directories: [{path: 'envs/*'}, {path: envs/skipped, exclude: true}], values: {v: 'v-{{path.basename}}'}}
- name: 'b-{{env}}'
  echo: '{{size.small}} {{size.large}} {{size.part}} {{zones.0}} {{live}} {{own.path.filenameNormalized}} {{own.path}}'
  generators:
  - git: {repoURL: REPO, revision: HEAD, files: [{path: 'envs/*/config.yaml'}], pathParamPrefix: own}
    selector: {matchExpressions: [{key: env, operator: NotIn, values: [us-2]}]}
- name: 'c-{{nameNormalized}}-{{tier}}'
  echo: '{{server}} {{values.x}} {{metadata.labels.argocd.argoproj.io/secret-type}}'
  generators:
  - matrix: {generators: [{clusters: {}}, {list: {elements: [{tier: web, values: {x: '{{name}}'}}, {tier: db}]}}]}
- name: 'd-{{ .env }}-{{ .path.basename | normalize }}'
  echo: '{{ .size.large }} {{ .size | toJson }} {{ range .zones }}{{ . | upper }}{{ end }} {{ index .path.segments 1 }} {{ if hasKey . "x" }}{{ .x }}{{ end }} {{ "{{ .kept }}" }}'
  goTemplate: true
  goTemplateOptions: [missingkey=error]
  templatePatch: |
    {{- if .live }}
    spec: {project: other, source: {helm: {valuesObject: {patched: {{ $.size.small }}}}}}
    {{- else }}
    spec: {}
    {{- end }}
  generators:
  - git: {repoURL: REPO, revision: main, files: [{path: 'envs/**/config.yaml'}, {path: 'envs/us/deep/*', exclude: true}]}
- name: 'e-{{ .name }}-{{ .zone }}'
  echo: '{{ .values.first }} {{ .values.second }} [{{ index .metadata.labels "absent" }}] {{ .absent }} {{ .absent | default "d" }}'
  goTemplate: true
  generators:
  - matrix:
      generators:
      - list: {elements: [], elementsYaml: '[{zone: a}, {zone: b}]'}
      - clusters:
          selector: {matchLabels: {argocd.argoproj.io/secret-type: cluster}}
          values: {first: '{{ .zone }}', second: '{{ .name }}'}
- name: 'f-{{ .key }}'
  echo: '{{ toJson .settings }}'
  goTemplate: true
  generators:
  - merge:
      mergeKeys: [key]
      generators:
      - list: {elements: [{key: a, settings: {x: 1, z: 1}}, {key: b, settings: {x: 1}}]}
      - list: {elements: [{key: a, settings: {x: 2}}, {key: c, settings: {x: 3}}]}
  - list:
      elements: [{key: own, settings: {}}]
      template: {metadata: {}, spec: {project: '', destination: {}, source: {repoURL: '', helm: {valuesObject: {own: '{{ .key }}'}}}}}
"#;

fn sets(repo: &Repo, namespace: &str) -> Vec<Value> {
    let specs = from_yaml(&SETS.replace("REPO", &format!("'{}'", repo.url()))).remove(0);
    let mut sets = Vec::new();
    for (number, mut spec) in specs.as_array().unwrap().iter().cloned().enumerate() {
        let [name, echo] = ["name", "echo"].map(|key| spec.as_object_mut().unwrap().remove(key));
        spec["template"] = json!({"metadata": {"name": name}, "spec": {
            "project": "default", "destination": {"name": "in-cluster", "namespace": namespace},
            "source": {"repoURL": repo.url(), "targetRevision": "main", "path": "echo", "helm": {"valuesObject": {"echo": echo}}},
        }});
        let metadata = json!({"name": format!("set-{number}"), "namespace": "argocd"});
        sets.push(json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "ApplicationSet", "metadata": metadata, "spec": spec}));
    }
    sets
}

#[test]
#[ignore = "needs a real Argo CD: set ARGOCD_BIN and run `make interop`"]
fn each_generator_and_syntax_gives_the_controllers_applications() {
    let (argo, repo) = (Argo::shared(), Repo::new());
    let (cluster, namespace) = (argo.cluster, argo.cluster.namespace("sets"));
    let sets = sets(&repo, &namespace);
    repo.commit(&FILES);
    repo.commit_manifests("root", &sets);
    let root = Application::create(&namespace, &repo, "root", Mode::DEFAULT, &json!({}));

    // Every Application then changes, and the old value of its ConfigMap is all that it was given.
    repo.folder.write(FILES[1].0, FILES[1].1.replace("toJson .Values", "1"));
    let (login, local) = (argo.argocd_login(), repo.folder.join("."));
    let mut diff =
        driftlock(&["diff", &root.qualified_name(), "--local", &local, "--no-live", "-o=json"]);
    let result = run(diff.env("ARGOCD_CONFIG_DIR", login.path())).exits(1).json();
    let given = |it: &Value| {
        let values = it["thisChange"][0]["differences"][0]["from"].as_str().unwrap();
        (it["application"].as_str().unwrap().to_owned(), values.parse::<Value>().unwrap())
    };
    let ours = BTreeMap::from_iter(result["children"].as_array().unwrap().iter().map(given));

    let mut crd = cluster
        .get("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/applicationsets.argoproj.io")
        .success();
    crd["spec"]["versions"][0]["subresources"] = json!({"status": {}});
    cluster.put(&cluster.path_of(&crd), &crd).success();
    let controller = argo.start_set_controller();
    for set in &sets {
        cluster.create(set).success();
        wait_for("the set controller", || {
            let conditions = cluster.live(set)["status"]["conditions"].take();
            let error = conditions.as_array()?.iter().find(|it| it["type"] == "ErrorOccurred")?;
            assert_eq!(error["status"], "False", "{error}");
            Some(())
        });
    }
    drop(controller);
    let all = cluster.get("/apis/argoproj.io/v1alpha1/namespaces/argocd/applications").success();
    let mut theirs = BTreeMap::new();
    for it in all["items"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["metadata"]["ownerReferences"].is_array())
    {
        let values = it["spec"]["source"]["helm"]["valuesObject"].clone();
        theirs.insert(it["metadata"]["name"].as_str().unwrap().to_owned(), values);
    }
    // Other tests share this Argo CD, and the repository is about to go.
    for name in theirs.keys() {
        let path = format!("/apis/argoproj.io/v1alpha1/namespaces/argocd/applications/{name}");
        cluster.merge_patch(&path, &json!({"metadata": {"finalizers": null}})).success();
        cluster.delete(&path).success();
    }
    assert_eq!(ours, theirs);
    assert!(ours.len() >= 17, "{ours:#?}");
}
