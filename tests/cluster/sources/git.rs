//! The `git` source, with Applications in the cluster and a real repository.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use serde_json::{Value, json};

use super::{APPLIED, Site, at, baselines, stale_at, wait_for_log};
use crate::support::remote::{Fault, Remote, respond};
use crate::support::{
    Certificate, Daemon, Repo, Scratch, SyncMode, manifests, run, run_with_input, tool, wait_until,
};

const OFTEN: &str = "--baseline-refresh=1s";
const WITH_SECRETS: &str = "--git-repository-secrets";
/// The user `me` with the password `hunter2`.
const LOGIN: &str = "Basic bWU6aHVudGVyMg==";

struct Project {
    site: Site,
    repo: Repo,
    url: String,
    /// The commit that is live.
    synced: String,
}

fn manifests_with(data: &Value) -> [Value; 2] {
    let mut settings = manifests::config_map("settings");
    settings["data"] = data.clone();
    [settings, manifests::deployment("web")]
}

impl Project {
    fn new(stem: &str) -> Self {
        let (site, repo) = (Site::new(stem, SyncMode::Server), Repo::new());
        let manifests = manifests_with(&json!({"a": "1", "old": "1"}));
        site.app.sync(&manifests);
        Self { synced: repo.commit_manifests("app", &manifests), url: repo.url(), site, repo }
    }

    /// Moves the repository to a host that asks for a password.
    fn host(&mut self) -> Remote {
        let host = self.repo.serve(None, LOGIN);
        self.url = format!("{}/apps.git", host.url);
        self.add_password(&host.url);
        host
    }

    fn add_password(&self, url: &str) {
        let secret = json!({
            "apiVersion": "v1", "kind": "Secret",
            "metadata": {"generateName": "login-", "namespace": self.site.name, "labels": {"argocd.argoproj.io/secret-type": "repo-creds"}},
            "stringData": {"url": url, "username": "me", "password": "hunter2"},
        });
        self.site.cluster.create(&secret).success();
    }

    fn source(&self) -> Value {
        json!({"repoURL": self.url, "path": "app", "targetRevision": "main"})
    }

    /// Writes the status that Argo CD would after a comparison with `target`.
    fn compare_with(&self, target: &str) {
        self.site.set_application(&json!({
            "spec": {"source": self.source(), "syncPolicy": {"syncOptions": ["ServerSideApply=true"]}},
            "status": {"sync": {"revision": target}, "history": [{"revision": self.synced}]},
        }));
    }

    /// Commits, and has Argo CD notice.
    fn merge(&self, data: &Value) -> String {
        let commit = self.repo.commit_manifests("app", &manifests_with(data));
        self.compare_with(&commit);
        commit
    }
}

#[test]
fn under_server_side_apply_set_image_and_its_undo_both_pass() {
    let project = Project::new("undo");
    let site = &project.site;
    project.compare_with(&project.synced);
    let guard = site.guard(&["--git"]);
    site.wait_for_baseline(&at(&project.synced));
    let set = |args: &[&str]| (site.alice).kubectl(&[&["-n", &site.name, "set"], args].concat());

    set(&["image", "deploy/web", "web=web:2"]).success();
    let record = guard.record(|record| record["manager"] == "kubectl-set");
    assert_eq!(record["findings"][0]["visibility"], "visible");
    assert_eq!(record["baseline"], json!({"source": "git", "revisions": [project.synced]}));
    set(&["image", "deploy/web", "web=web:1"]).success();

    let denial = set(&["env", "deploy/web", "DEBUG=1"]).failure();
    assert!(denial.contains("env[name=DEBUG]"), "{denial}");
    assert!(denial.contains(&at(&project.synced)), "{denial}");
}

#[test]
fn an_edit_toward_the_target_or_the_last_sync_passes() {
    let mut project = Project::new("pending");
    project.compare_with(&project.synced);
    let _guard = project.site.guard(&["--git"]);
    project.site.wait_for_baseline(&at(&project.synced));
    let denial = project.site.objection_to_key("new", "1").unwrap();
    assert!(denial.contains("+ data.new"), "{denial}");

    let data = json!({"a": "1", "new": "1"});
    let merged = project.merge(&data);
    let site = &project.site;
    site.wait_for_baseline(&at(&merged));
    let settings = site.app.path_of(&manifests::config_map("settings"));
    for data in
        [json!({"new": "1", "old": null}), json!({"new": null, "old": "1"}), json!({"old": null})]
    {
        let patch = json!({"data": data});
        site.alice.merge_patch(&settings, &patch).success();
    }

    site.app.sync(&manifests_with(&data));
    project.synced.clone_from(&merged);
    project.compare_with(&merged);
    wait_until("the end of the earlier state", || {
        let denial = project.site.objection_to_key("old", "1");
        denial.is_some_and(|denial| denial.contains("+ data.old"))
    });
}

#[test]
fn the_last_good_baseline_serves_through_each_fault_and_the_guard_recovers() {
    let mut project = Project::new("outage");
    let host = project.host();
    let (site, mut good) = (&project.site, project.synced.clone());
    project.compare_with(&good);
    let guard = site.guard(&["--git", WITH_SECRETS, OFTEN, "--baseline-timeout=5s"]);
    for (fault, cause) in [
        (Fault::Down, "unable to access"),
        (Fault::Slow, "did not finish in 5s"),
        (Fault::Status(401), "asks for a login"),
        (Fault::Status(403), "error: 403"),
        (Fault::Status(500), "error: 500"),
        (Fault::Nonsense("<html>"), "has no commit"),
    ] {
        site.wait_for_baseline(&at(&good));
        wait_until("a fetch without a failure", || {
            let logs = guard.logs();
            logs.rfind("cannot fetch") <= logs.rfind("current again")
        });
        let logged = guard.logs().len();
        host.set_fault(Some(fault));
        let merged = project.merge(&json!({"a": "1", "fault": format!("{fault:?}")}));
        wait_for_log(&guard, logged, cause);
        assert!(site.denial().contains(&stale_at(&good)), "{fault:?}");
        assert!(baselines(&guard, "stale") > 0.0);
        host.set_fault(None);
        good = merged;
    }
    site.wait_for_baseline(&at(&good));
    assert!(guard.metric("driftlock_baseline_failures_total", &[("reason", "timeout")]) > 0.0);
    assert!(!guard.logs().contains("hunter2"));
}

#[test]
fn admission_does_not_wait_for_a_repository_that_hangs() {
    let mut project = Project::new("stuck");
    let host = project.host();
    host.set_fault(Some(Fault::Slow));
    project.compare_with(&project.synced);
    let site = &project.site;
    let guard = site.guard(&["--git", WITH_SECRETS, OFTEN, "--baseline-timeout=1h"]);
    wait_until("the fetch", || host.calls("/apps.git") > 0);
    assert!(site.denial().contains(APPLIED));
    assert!(baselines(&guard, "missing") > 0.0);
    host.set_fault(None);
    site.wait_for_baseline(&at(&project.synced));
}

#[test]
fn repository_secrets_are_used_only_on_request() {
    let mut project = Project::new("private");
    let _host = project.host();
    project.compare_with(&project.synced);
    let guard = project.site.guard(&["--git"]);
    wait_for_log(&guard, 0, "asks for a login");
    assert!(project.site.denial().contains(APPLIED));
}

#[test]
fn what_cannot_be_rendered_is_refused_by_name_and_judged_as_applied() {
    let project = Project::new("jsonnet");
    project.compare_with(&project.synced);
    let guard = project.site.guard(&["--git"]);
    project.site.wait_for_baseline(&at(&project.synced));
    project.compare_with(&project.repo.commit(&[("app/main.jsonnet", "[]")]));
    wait_for_log(&guard, 0, "does not render Jsonnet");
    assert!(project.site.denial().contains(APPLIED));
}

#[test]
fn a_branch_that_argo_cd_has_not_resolved_is_followed() {
    let project = Project::new("branch");
    let site = &project.site;
    site.set_application(&json!({"spec": {"source": project.source()}}));
    let _guard = site.guard(&["--git", OFTEN]);
    site.wait_for_baseline(&at(&project.synced));
    site.wait_for_baseline(&at(&project.repo.commit(&[])));
}

#[test]
fn a_submodule_is_checked_out_at_its_recorded_commit() {
    let (project, shared) = (Project::new("submodule"), Repo::new());
    let recorded = shared.commit_manifests(".", &manifests_with(&json!({"a": "1", "new": "1"})));
    shared.commit_manifests(".", &manifests_with(&json!({"a": "1", "later": "1"})));
    let (host, repo) = (shared.serve(None, ""), &project.repo);
    repo.git(&["rm", "-r", "app"]);
    repo.git(&["submodule", "add", &format!("{}/shared.git", host.url), "app"]);
    repo.git(&["-C", "app", "checkout", &recorded]);
    let commit = repo.commit(&[]);
    project.compare_with(&commit);
    let _guard = project.site.guard(&["--git"]);
    project.site.wait_for_baseline(&at(&commit));
    assert_eq!(project.site.objection_to_key("new", "1"), None);
    assert!(project.site.objection_to_key("later", "1").is_some());
}

/// An OCI registry with the chart `web` at 1.0.0, whose values are the data of `settings`.
fn registry(certificate: &Certificate) -> Remote {
    let folder = Scratch::new();
    let config = json!({"apiVersion": "v2", "name": "web", "version": "1.0.0"}).to_string();
    folder.write("web/Chart.yaml", &config);
    let template =
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\ndata: {{ toJson .Values }}";
    folder.write("web/templates/settings.yaml", template);
    run(Command::new(tool("helm")).current_dir(folder.path()).args(["package", "web"])).success();
    let archive = std::fs::read(folder.join("web-1.0.0.tgz")).unwrap();

    let mut served = Vec::new();
    let mut add = |media_type: &'static str, content: Vec<u8>| {
        let mut openssl = Command::new(tool("openssl"));
        let sum = run_with_input(openssl.args(["dgst", "-sha256", "-r"]), &content).success();
        let (digest, size) = (format!("sha256:{}", &sum[..64]), content.len());
        served.push((digest.clone(), media_type, content));
        json!({"mediaType": media_type, "digest": digest, "size": size})
    };
    let manifest = json!({
        "schemaVersion": 2,
        "config": add("application/vnd.cncf.helm.config.v1+json", config.into()),
        "layers": [add("application/vnd.cncf.helm.chart.content.v1.tar+gzip", archive)],
    });
    add("application/vnd.oci.image.manifest.v1+json", manifest.to_string().into());
    Remote::start(Some(certificate), move |call| {
        let response = http::Response::builder();
        if call.authorization != LOGIN {
            let challenge = response.status(401).header("www-authenticate", "Basic");
            return challenge.body("".into()).unwrap();
        }
        let wanted = call.path.replace("manifests/1.0.0", &served[2].0);
        let Some((digest, media_type, content)) = served.iter().find(|it| wanted.ends_with(&it.0))
        else {
            return respond(404, "");
        };
        let response =
            response.header("docker-content-digest", digest).header("content-type", *media_type);
        response.body(content.clone().into()).unwrap()
    })
}

#[test]
fn a_registry_and_a_git_host_are_trusted_by_argo_cds_certificates() {
    let (project, folder) = (Project::new("registry"), Scratch::new());
    let (site, certificate) = (&project.site, Certificate::new(&folder));
    let commit = project.repo.commit(&[("values.yaml", "{a: '1', new: '1'}")]);
    let (host, registry) = (project.repo.serve(Some(&certificate), LOGIN), registry(&certificate));
    let charts = registry.url.replace("https://", "") + "/charts";
    project.add_password(&host.url);
    project.add_password(&charts);
    site.set_application(&json!({"spec": {"sources": [
        {"repoURL": charts, "chart": "web", "targetRevision": "1.0.0", "helm": {"valueFiles": ["$git/values.yaml"]}},
        {"repoURL": format!("{}/apps.git", host.url), "ref": "git"},
    ]}}));
    let guard = site.guard(&["--git", WITH_SECRETS, OFTEN]);
    wait_for_log(&guard, 0, "git ls-remote failed");

    let trusted = json!({"apiVersion": "v1", "kind": "ConfigMap",
        "metadata": {"name": "argocd-tls-certs-cm", "namespace": site.name}, "data": {"127.0.0.1": certificate.pem}});
    site.cluster.create(&trusted).success();
    site.wait_for_baseline(&format!("Git 1.0.0 + {})", &commit[..7]));
    assert_eq!(site.objection_to_key("new", "1"), None);
}

#[test]
fn a_commit_is_rendered_again_when_argo_cd_finds_a_plugin_or_the_cluster_gains_an_api() {
    let mut project = Project::new("anew");
    let group = format!("{}.example.com", project.site.name);
    let key =
        format!("{{{{ if .Capabilities.APIVersions.Has \"{group}/v1\" }}}}new: '1'{{{{ end }}}}");
    let template = format!(
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: settings}}\ndata:\n  a: '1'\n  {key}\n"
    );
    project.synced = project.repo.commit(&[
        ("app/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}"),
        ("app/templates/settings.yaml", &template),
    ]);
    project.compare_with(&project.synced);
    let site = &project.site;
    let _guard = site.guard(&["--git", OFTEN]);
    site.wait_for_baseline(&at(&project.synced));
    assert!(site.objection_to_key("new", "1").is_some());

    site.cluster.install_crd(&json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("things.{group}")},
        "spec": {
            "group": group, "scope": "Namespaced", "names": {"plural": "things", "kind": "Thing"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}],
        },
    }));
    wait_until("the new render", || site.objection_to_key("new", "1").is_none());

    site.set_application(&json!({
        "spec": {"source": project.source()},
        "status": {"sourceType": "Plugin", "sync": {"revision": project.synced}},
    }));
    site.wait_for_baseline(APPLIED);
}

#[test]
fn an_interrupted_command_leaves_no_credentials_behind() {
    let mut project = Project::new("interrupted");
    let host = project.host();
    host.set_fault(Some(Fault::Slow));
    project.compare_with(&project.synced);
    let (site, temporary) = (&project.site, Scratch::new());
    let flags =
        ["--git", WITH_SECRETS, "--argocd-namespace", &site.name, "--argocd-cluster", &site.name];
    let mut command = site.cluster.driftlock_command(&["scan", "-n", &site.name]);
    let mut scan = Daemon::spawn(command.args(flags).env("TMPDIR", temporary.path()));
    let has_password =
        || run(Command::new("grep").args(["-rq", LOGIN]).arg(temporary.path())).succeeded();
    scan.wait_until("the login", has_password);
    scan.signal("INT");
    assert_eq!(scan.wait().signal(), Some(2));
    assert_eq!(temporary.path().read_dir().unwrap().count(), 0);
}
