//! `diff` as a step of a pipeline: whom a change affects, whether it is valid, and the comment.

use serde_json::{Value, json};

use super::web;
use crate::project::{Project, part};
use crate::support::manifests::{config_map, deployment};
use crate::support::remote::{Remote, respond};
use crate::support::{Output, SyncMode};

const CHART: [(&str, &str); 2] = [
    ("chart/Chart.yaml", "apiVersion: v2\nname: shop\nversion: 1.0.0\n"),
    (
        "chart/templates/service.yaml",
        "{{ if .Values.port }}\napiVersion: v1\nkind: Service\nmetadata: {name: web}\nspec: {ports: [{port: {{ .Values.port }} }]}\n{{ end }}\n",
    ),
];

fn diff(project: &Project, flags: &[&str]) -> Output {
    let local = project.repo.folder.join(".");
    project.cluster.driftlock(&[&["diff", "--local", &local, "--no-live"], flags].concat())
}

/// Each Application's name, less the project's, with its part of this change.
fn changes(project: &Project, comparisons: &Value) -> Vec<String> {
    let describe = |it: &Value| {
        let name = it["application"].as_str().unwrap().replace(&project.app.name, "");
        format!("{name}: {}", part(it, "thisChange").join(", "))
    };
    comparisons.as_array().unwrap().iter().map(describe).collect()
}

fn invalid(result: &Value) -> Vec<String> {
    let describe = |it: &Value| {
        format!("{}: {}", it["field"].as_str().unwrap(), it["reason"].as_str().unwrap())
    };
    result["invalid"].as_array().unwrap().iter().map(describe).collect()
}

#[test]
fn the_affected_applications_are_found_through_bases_and_value_files() {
    let project = Project::new(SyncMode::Client);
    let (map, overlay) = (config_map("settings").to_string(), "resources: [../base]\n");
    project.repo.commit(&CHART);
    let commit = project.repo.commit(&[
        ("app/map.json", &map),
        ("base/map.json", &map),
        ("base/kustomization.yaml", "resources: [map.json]\n"),
        ("eu/kustomization.yaml", overlay),
        ("us/kustomization.yaml", overlay),
        ("values/a.yaml", "port: 80\n"),
        ("values/b.yaml", "port: 80\n"),
    ]);
    project.repo.git(&["tag", "v1"]);
    let [eu, us] = ["eu", "us"].map(|name| project.sibling(name, &json!({"path": name})));
    project.sibling("pinned", &json!({"path": "eu", "targetRevision": commit}));
    project.sibling("tagged", &json!({"path": "eu", "targetRevision": "v1"}));
    for name in ["a", "b"] {
        project.sibling(
            name,
            &json!({"path": "chart", "helm": {"valueFiles": [format!("../values/{name}.yaml")]}}),
        );
    }
    assert!(diff(&project, &[]).success().contains("This change affects no Application."));

    project.repo.git(&["switch", "--create", "proposal"]);
    project
        .repo
        .commit(&[("base/map.json", &map.replace("\"1\"", "\"2\"")), ("app/README.md", "Unread.")]);
    project.repo.folder.write("values/a.yaml", "port: 0\n");
    let result = diff(&project, &["-o", "json"]).exits(1).json();
    let shared = ["-eu: settings changed data.a", "-us: settings changed data.a"];
    assert_eq!(
        changes(&project, &result["applications"]),
        [&["-a: web deleted ."], &shared[..]].concat()
    );
    let named = diff(&project, &[&eu, &us, "-o", "json"]).exits(1).json();
    assert_eq!(changes(&project, &named["applications"]), shared);
    let misspelt = diff(&project, &["--into", "mian"]).exits(2).stderr;
    assert!(misspelt.contains("no Application follows the branch mian"), "{misspelt}");
    project.repo.git(&["branch", "release", "main"]);
    project.sibling("release", &json!({"path": "us", "targetRevision": "release"}));
    let release = diff(&project, &["--into=release", "-o=json"]).exits(1).json();
    assert_eq!(changes(&project, &release["applications"]), ["-release: settings changed data.a"]);

    project.repo.folder.write("us/kustomization.yaml", "resources: [../absent]\n");
    let broken = diff(&project, &["--into=main", "-o=json"]).exits(2).json();
    let is_broken = |it: &&Value| it["application"] == us;
    let reasons =
        invalid(broken["applications"].as_array().unwrap().iter().find(is_broken).unwrap());
    assert!(reasons[0].contains("it does not build: kustomize build failed"), "{reasons:?}");
}

#[test]
fn a_child_is_rendered_with_the_spec_that_its_parent_proposes() {
    let project = Project::new(SyncMode::Client);
    let child = |suffix: &str, port: u16| {
        let mut child = crate::scan::application(&project.app);
        child["metadata"]["name"] = json!(format!("{}-{suffix}", project.app.name));
        child["spec"]["source"] = json!({"repoURL": project.repo.url(), "targetRevision": "main", "path": "chart", "helm": {"valuesObject": {"port": port}}});
        child
    };
    project.repo.commit(&CHART);
    project.release(&[child("old", 80), child("same", 80)]);
    project.propose(&[child("old", 0), child("same", 80), child("new", 81)]);
    let expected = ["-new: web created .", "-old: web deleted ."];
    let result = project.json("diff", &["--revision", "proposal"], 1);
    assert_eq!(changes(&project, &result["children"]), expected);
    assert_eq!(result["children"][0]["parent"], project.app.name);

    let comment = project.run("diff", &["--revision=proposal", "-o=markdown"]).exits(1).stdout;
    assert!(comment.contains("spec.source.helm.valuesObject.port\n"), "{comment}");

    project.repo.git(&["switch", "proposal"]);
    let found = changes(&project, &diff(&project, &["-o", "json"]).exits(1).json()["applications"]);
    assert_eq!(found[1..], expected);

    // A child whose own files change is followed too, and listed once.
    project
        .repo
        .folder
        .write(CHART[1].0, CHART[1].1.replace("{name: web}", "{name: web, labels: {a: b}}"));
    let named = diff(&project, &[&project.app.name, "-o", "json"]).exits(1).json();
    let expected = [&expected[..], &["-same: web added metadata.labels.a"]].concat();
    assert_eq!(changes(&project, &named["children"]), expected);
    let mut found =
        changes(&project, &diff(&project, &["-o", "json"]).exits(1).json()["applications"]);
    found.sort();
    assert_eq!(found[..3], expected);
}

#[test]
fn the_dry_run_applies_as_the_application_would() {
    let mut recreated = deployment("web");
    recreated["spec"]["strategy"] = json!({"type": "Recreate"});
    for mode in SyncMode::ALL {
        let project = Project::new(mode);
        project.release(&[deployment("web")]);
        project.propose(std::slice::from_ref(&recreated));
        let fails = mode == SyncMode::Server;
        let found = invalid(&project.json(
            "diff",
            &["--revision=proposal", "--fail-on=invalid"],
            fails.into(),
        ));
        assert_eq!(
            found.concat().starts_with("spec.strategy.rollingUpdate: Forbidden"),
            fails,
            "{found:?}"
        );
        assert_eq!(project.app.try_sync(std::slice::from_ref(&recreated)).is_err(), fails);
    }
}

#[test]
fn a_dry_run_that_gets_a_server_error_is_no_pass() {
    let project = Project::new(SyncMode::Client);
    project.release(&[config_map("settings")]);
    project.propose(&[config_map("settings"), config_map("new")]);
    let (name, broken) = (&project.app.namespace, Remote::start(None, |_| respond(500, "")));
    let webhook = json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration", "metadata": {"name": name},
        "webhooks": [{
            "name": "broken.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "clientConfig": {"url": broken.url.replace("http:", "https:")},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"]}],
        }],
    });
    project.cluster.create(&webhook).success();
    let flags = ["--revision=proposal", "--fail-on=invalid"];
    crate::support::wait_until("the webhook", || project.run("diff", &flags).code == Some(2));
    let result = project.json("diff", &flags, 2);
    project.cluster.delete(&project.cluster.path_of(&webhook)).success();
    assert_eq!(
        result["notValidated"][0]["reason"],
        "its dry run failed: the API server answered 500 Internal Server Error"
    );
}

#[test]
fn a_sync_removes_what_kubectl_apply_has_added() {
    let project = Project::new(SyncMode::Client);
    project.release(&[config_map("settings")]);
    let mut edited = project.app.marked(&config_map("settings"));
    edited["data"]["extra"] = json!("1");
    project.cluster.kubectl_on(&["apply"], &[edited]).success();
    let result = project.json("diff", &[], 1);
    assert_eq!(part(&result, "liveDrift"), ["settings added data.extra"]);
    assert_eq!(result["leftBehind"], json!([]));
    project.app.sync(&[config_map("settings")]);
    assert_eq!(project.app.live(&config_map("settings"))["data"], json!({"a": "1"}));
}

#[test]
fn a_managed_label_that_the_namespace_lacks_is_live_drift() {
    let project = Project::new(SyncMode::Client);
    project.release(&[config_map("settings")]);
    let policy = json!({"syncOptions": ["CreateNamespace=true"], "managedNamespaceMetadata": {"labels": {"team": "shop"}}});
    project.update_application(&json!({"spec": {"syncPolicy": policy}}));
    let name = &project.app.namespace;
    assert_eq!(
        part(&project.json("diff", &[], 1), "liveDrift"),
        [format!("{name} removed metadata.labels.team")]
    );
    project.cluster.kubectl(&["label", "namespace", name, "team=shop"]).success();
    project.json("diff", &[], 0);
}

#[test]
fn scan_shows_the_lines_of_a_file_and_the_items_of_a_long_list() {
    let project = Project::new(SyncMode::Client);
    project.release(&[deployment("web"), config_map("settings")]);
    let args = Vec::from_iter((0..30).map(|it| format!("--flag-{it}")));
    let pod =
        json!({"spec": {"template": {"spec": {"containers": [{"name": "web", "args": args}]}}}});
    project.cluster.strategic_patch(&project.app.path_of(&deployment("web")), &pod).success();
    let file = json!({"data": {"file": "a = 1\nb = 2\n"}});
    project.cluster.merge_patch(&project.app.path_of(&config_map("settings")), &file).success();
    let shown = project.run("scan", &[]).exits(1).stdout;
    assert!(shown.contains("+ 30: \"--flag-29\"\n") && shown.contains("+ 2: b = 2\n"), "{shown}");
}

#[test]
fn a_proposal_is_validated_by_a_dry_run_and_else_by_the_schema() {
    let project = Project::new(SyncMode::Client);
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"},
        "spec": {"type": "NodePort", "ports": [{"port": 80, "nodePort": 30_918}]}});
    project.release(&[deployment("web"), service.clone()]);
    let check = |change: Value, live: &[&str], schema: &[&str]| {
        let (mut web, mut service) = (deployment("web"), service.clone());
        json_patch::merge(&mut web, &change);
        service["metadata"]["labels"] = json!({"a": "b"});
        project.propose(&[web, service]);
        for (flags, expected) in [(&[][..], live), (&["--no-live"], schema)] {
            let flags = [flags, &["--revision=proposal", "--fail-on=invalid"]].concat();
            let found = invalid(&project.json("diff", &flags, (!expected.is_empty()).into()));
            let fits = found.len() == expected.len()
                && found.iter().zip(expected).all(|(a, b)| a.starts_with(b));
            assert!(fits, "{found:?}");
        }
    };
    check(json!({"spec": {"replicas": 3}}), &[], &[]);
    let unknown = ["spec.replicaz: there is no such field"];
    check(json!({"spec": {"replicaz": 2}}), &unknown, &unknown);
    let mistyped = ["spec.replicas: it has to be a number"];
    check(json!({"spec": {"replicas": "2"}}), &mistyped, &mistyped);
    check(json!({"spec": {"replicas": -1}}), &["spec.replicas: Invalid value: -1"], &[]);
    let (labels, immutable) = (json!({"app": "shop"}), ["spec.selector: it cannot be changed"]);
    let relabelled =
        json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}});
    check(json!({"spec": relabelled}), &immutable, &immutable);
    assert_eq!(project.app.live(&deployment("web"))["spec"]["replicas"], 2);
}

#[test]
fn hooks_and_mistakes_in_a_manifests_head_are_seen() {
    let project = Project::new(SyncMode::Client);
    let with = |name: &str, change: Value| {
        let mut map = config_map(name);
        json_patch::merge(&mut map, &change);
        map
    };
    let hook =
        |phase: &str| json!({"metadata": {"annotations": {"argocd.argoproj.io/hook": phase}}});
    let (skipped, mut migration) =
        (with("skipped", hook("Skip")), with("migration", hook("PreSync")));
    let commit = project.merge(&[skipped.clone(), migration.clone()]);
    project.update_application(&json!({"status": {"history": [{"revision": commit}]}}));
    project.json("diff", &[], 0);

    migration["dataz"] = json!({"a": "1"});
    let nameless = with("", json!({"metadata": {"name": null, "nam": "a"}}));
    let outdated =
        with("old", json!({"apiVersion": "networking.k8s.io/v1beta1", "kind": "Ingress"}));
    let early = with("early", json!({"metadata": {"namespace": "not-yet"}, "data": {"a b": "1"}}));
    project.propose(&[skipped, migration, nameless, outdated, early]);
    let result = project.json("diff", &["--revision=proposal", "--fail-on=invalid"], 1);
    assert!(
        part(&result, "thisChange").contains(&"migration added dataz.a".to_owned()),
        "{result:#}"
    );
    let fields =
        Vec::from_iter(result["invalid"].as_array().unwrap().iter().map(|it| &it["field"]));
    assert_eq!(fields, ["data[a b]", "apiVersion", "metadata.name", "dataz"]);
}

#[test]
fn fail_on_says_what_sets_the_exit_status() {
    let project = Project::new(SyncMode::Client);
    project.release(&[config_map("settings")]);
    project.propose(&[config_map("settings")]);
    crate::scan::add_key(project.cluster, &project.app, &config_map("settings"), "x");
    let statuses = || {
        let status =
            |it| project.run("diff", &["--revision=proposal", "--fail-on", it]).code.unwrap();
        ["change", "drift", "invalid", "never", "change,drift"].map(status)
    };
    assert_eq!(statuses(), [0, 1, 0, 0, 1]);
    project.propose(&[config_map("settings"), config_map("Not_a_name")]);
    assert_eq!(statuses(), [1, 1, 1, 0, 1]);
}

#[test]
fn no_live_needs_only_the_right_to_read_the_application() {
    let project = Project::new(SyncMode::Client);
    project.release(&[deployment("web")]);
    project.propose(&[web(|it| it["imagez"] = json!("web:2"))]);
    let (name, rules) = (
        &project.app.name,
        json!([{"apiGroups": ["argoproj.io"], "resources": ["applications"], "verbs": ["get"]}]),
    );
    project.cluster.grant(name, "argocd", &rules);
    let pipeline = project.cluster.impersonate(name, &[]);
    let flags = ["diff", name, "--argocd-cluster", name, "--revision=proposal", "-o=json"];
    crate::support::wait_until("the role", || !pipeline.driftlock(&flags).stdout.is_empty());
    pipeline.driftlock(&flags).exits(2);
    let result = pipeline.driftlock(&[&flags[..], &["--no-live"]].concat()).exits(1).json();
    assert_eq!(
        invalid(&result),
        ["spec.template.spec.containers[0].imagez: there is no such field"]
    );
}

#[test]
fn the_comment_has_a_summary_and_then_each_thing_once_on_one_line() {
    let project = Project::new(SyncMode::Client);
    let with = |args: Value, keys: &[&str]| {
        let mut web = web(|it| it["args"] = args);
        web["spec"]["template"]["spec"]["tolerations"] =
            keys.iter().map(|it| json!({"key": it, "operator": "Exists"})).collect();
        web
    };
    project.release(&[with(json!(["a", "b", "c"]), &["x", "y"]), config_map("settings")]);
    project.propose(&[with(json!(["a", "B", "c"]), &["w", "x", "y"]), config_map("settings")]);
    crate::scan::add_key(project.cluster, &project.app, &config_map("settings"), "extra");
    let comment = project.run("diff", &["--revision=proposal", "-o=markdown"]).exits(1).stdout;
    let (open, folded) = comment.split_once("<details>").unwrap();
    assert!(
        open.starts_with("**This change makes 2 differences.") && !open.contains("args"),
        "{comment}"
    );
    assert!(
        folded.contains("!   spec.template.spec.containers[name=web].args[1]: \"b\" -> \"B\"\n"),
        "{comment}"
    );
    for once in ["args", "tolerations", "data.extra", "</details>"] {
        assert_eq!(folded.matches(once).count(), 1, "{comment}");
    }
}
