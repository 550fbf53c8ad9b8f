//! `--via argocd` with a login and no kubeconfig, for a second API server behind the hub.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::application::{Application, Mode, sync_once};
use crate::argo::Argo;
use crate::support::{
    App, Cluster, Options, Output, Repo, Scratch, SyncMode, User, driftlock, manifests, recorded,
    run, table, wait_for, wait_until,
};

/// A cluster of its own, registered with the shared Argo CD.
struct Spoke {
    name: &'static str,
    cluster: Cluster,
    secret: String,
}

impl Spoke {
    fn new(name: &'static str) -> Self {
        let cluster = Cluster::private(Options::default());
        Self { secret: Argo::shared().add_cluster(name, &cluster), name, cluster }
    }

    fn deploy(
        &self,
        repo: &Repo,
        git: &[Value],
        mode: Mode,
        project: &str,
    ) -> Application<'static> {
        let namespace = self.cluster.namespace(self.name);
        repo.commit_manifests(&namespace, git);
        let fields = json!({"spec": {"project": project, "destination": {"name": self.name}}});
        let application = Application::create(&namespace, repo, &namespace, mode, &fields);
        sync_once(std::slice::from_ref(&application));
        application.wait_for("a comparison after the sync", |_| {
            application.refresh();
            let answer = application.call("GET", "/managed-resources?", &Value::Null).success();
            let items = answer["items"].as_array()?;
            items.iter().all(|it| it["liveState"] != "null").then_some(())
        });
        application
    }

    fn kubectl(&self, application: &Application<'_>, command: &str) -> String {
        let args =
            Vec::from_iter(["-n", &application.namespace].into_iter().chain(command.split(' ')));
        self.cluster.user(User::Alice).kubectl(&args).success()
    }
}

impl Drop for Spoke {
    fn drop(&mut self) {
        Argo::shared().cluster.delete(&self.secret);
    }
}

fn with(login: &Scratch, args: &[&str]) -> Output {
    run(driftlock(args).env("ARGOCD_CONFIG_DIR", login.path()).env_remove("DRIFTLOCK_UNMANAGED"))
}

fn read_only() -> Scratch {
    Argo::shared().login_with(&Argo::shared().read_only_token())
}

/// One line for each finding, with all that both ways can know of it.
fn findings(scan: &Value) -> BTreeSet<String> {
    let mut lines = BTreeSet::new();
    for (list, label) in
        [("objects", ""), ("undecided", ""), ("controllers", "controller"), ("pending", "pending")]
    {
        for entry in scan[list].as_array().unwrap() {
            for it in entry["findings"].as_array().unwrap() {
                let keys =
                    ["path", "change", "severity", "origin", "author", "manager", "time", "live"];
                lines.insert(format!(
                    "{label} {} {}",
                    entry["object"]["name"],
                    json!(keys.map(|key| &it[key]))
                ));
            }
        }
    }
    lines
}

#[test]
#[ignore = "needs a real Argo CD: set ARGOCD_BIN and run `make interop`"]
fn the_edits_give_the_findings_of_a_direct_scan_after_each_kind_of_sync() {
    let (spoke, repo, login) = (Spoke::new("edits"), Repo::new(), read_only());
    // Another Application than the one with the custom resources holds their CRD.
    let crds = [recorded::widget_crd(), manifests::application_crd()];
    let _crds = spoke.deploy(&repo, &crds, Mode::DEFAULT, "default");
    let cases = table::cases_for(&spoke.cluster);
    let git = Vec::from_iter(cases.iter().map(|it| it.git.clone()));
    let [client, _, server, _, replace] = Mode::ALL;
    for mode in [client, server, replace] {
        let application = spoke.deploy(&repo, &git, mode, "default");
        let through = || with(&login, &["scan", "--app", &application.name, "-o", "json"]);
        assert_eq!(through().exits(0).json()["scanned"], git.len());

        let app = App::new(&spoke.cluster, &application.namespace, SyncMode::Client);
        for case in &cases {
            case.play(&spoke.cluster, &app).unwrap().success();
        }
        let flags =
            ["scan", "--app", &application.name, "--argocd-cluster", spoke.name, "-o", "json"];
        let flags = [&flags[..], &Argo::shared().api_flags(&[])].concat();
        let direct = findings(&spoke.cluster.driftlock(&flags).json());
        assert!(direct.len() > 30, "{direct:#?}");
        // Argo CD learns of the edits from its watch.
        let deadline = Instant::now() + Duration::from_mins(1);
        let scan = wait_for("Argo CD to see the edits", || {
            Some(through().json()).filter(|it| findings(it) == direct || Instant::now() > deadline)
        });
        let differences = Vec::from_iter(findings(&scan).symmetric_difference(&direct).cloned());
        assert!(differences.is_empty(), "{}: {differences:#?}\n{direct:#?}", mode.name);
        assert_eq!(scan["notScanned"], json!([]));
        assert!(!scan["notKnown"].to_string().contains("Widget"), "{}", scan["notKnown"]);
        println!("{}: {} findings in {} objects", mode.name, direct.len(), git.len());
    }
}

#[test]
#[ignore = "needs a real Argo CD: set ARGOCD_BIN and run `make interop`"]
fn diff_adopt_and_fix_work_with_a_login_alone() {
    let (spoke, repo, reader) = (Spoke::new("change"), Repo::new(), read_only());
    let admin = Argo::shared().argocd_login();
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": {"a": "hunter2"}});
    let application =
        spoke.deploy(&repo, &[manifests::deployment("web"), secret], Mode::DEFAULT, "default");
    let name = application.name.as_str();
    spoke.kubectl(&application, "set env deployment/web DEBUG=1");
    spoke.kubectl(&application, r#"patch deployment/web -p {"spec":{"revisionHistoryLimit":3}}"#);
    spoke.kubectl(&application, r#"patch secret/login -p {"stringData":{"b":"hunter3"}}"#);
    spoke.kubectl(&application, "label secret/login by=hand");
    let count = || findings(&with(&reader, &["scan", "--app", name, "-o", "json"]).json()).len();
    wait_until("the four edits", || count() == 4);

    spoke.kubectl(&application, "annotate deployment/web tuned=1 --field-manager=tuner");
    wait_until("the program's field", || count() == 5);
    let diff = with(&reader, &["diff", name]).exits(1).stdout;
    assert!(!diff.contains("tuned") && diff.contains("may be controllers"), "{diff}");
    spoke.kubectl(&application, "annotate deployment/web tuned-");
    wait_until("that field to go", || count() == 4);
    assert!(diff.starts_with("Via the Argo CD at") && diff.contains("env[name=DEBUG]"), "{diff}");

    let copy = Scratch::new();
    repo.git(&["clone", &repo.url(), &copy.join("copy")]);
    let flags = ["adopt", "deployments", "--app", name, "--yes", "--local", &copy.join("copy")];
    with(&reader, &flags).exits(0);
    let adopted = repo.git(&["-C", &copy.join("copy"), "diff"]);
    assert!(adopted.contains("DEBUG"), "{adopted}");

    // This account may not read the clusters, and so cannot know that there is no guard.
    let unsure = with(&reader, &["fix", "--app", name, "--yes"]).exits(1).stdout;
    assert!(unsure.contains("a policy or an exception may allow it"), "{unsure}");
    let flags =
        ["fix", "--app", name, "--yes", "--include-unknown", "--backup", &copy.join("refused")];
    let refused = with(&reader, &flags).exits(2).stdout;
    assert!(refused.contains("needs `applications, update/*`"), "{refused}");

    wait_until("Argo CD to publish the cluster's APIs", || {
        !with(&admin, &["fix", "--app", name, "--dry-run"]).stdout.contains("a policy or an")
    });
    let backup = copy.join("backup");
    let fixed = with(&admin, &["fix", "--app", name, "--yes", "--backup", &backup]).exits(1).stdout;
    assert!(fixed.contains("masks a Secret's values"), "{fixed}");
    let live = || {
        spoke.kubectl(
            &application,
            "get deployment/web secret/login -o json --show-managed-fields=false",
        )
    };
    let holds = |text: &str| {
        ["\"DEBUG\"", "\"revisionHistoryLimit\": 3", "\"by\"", "aHVudGVyMg==", "aHVudGVyMw=="]
            .map(|it| text.contains(it))
    };
    assert_eq!(holds(&live()), [false, false, false, true, true]);
    assert!(!live().contains("++++"));
    wait_until("the Secret's key to be all that is left", || count() == 1);
    with(&admin, &["fix", "--restore", &backup, "--yes", "--cluster", spoke.name]).exits(0);
    assert_eq!(holds(&live()), [true; 5]);

    spoke.cluster.stop_apiserver();
    let away = with(&reader, &["scan", "--app", name]).exits(2).stdout;
    assert!(away.contains("its cluster"), "{away}");
}

#[test]
#[ignore = "needs a real Argo CD: set ARGOCD_BIN and run `make interop`"]
fn a_token_for_one_project_sees_only_that_project_and_its_orphans() {
    let (argo, spoke, repo) = (Argo::shared(), Spoke::new("tenant"), Repo::new());
    let role = json!({"name": "ci", "policies": ["p, proj:tenant:ci, applications, get, tenant/*, allow"]});
    let project = json!({"metadata": {"name": "tenant"}, "spec": {
        "sourceRepos": ["*"], "destinations": [{"server": "*", "namespace": "*"}], "roles": [role],
        "orphanedResources": {"warn": false},
    }});
    argo.call("POST", "/projects", &json!({"project": project})).success();
    let token = argo.call("POST", "/projects/tenant/roles/ci/token", &json!({})).success();
    let login = argo.login_with(token["token"].as_str().unwrap());
    let mut git = [manifests::config_map("web"), manifests::deployment("web")];
    git[1]["spec"]["template"]["spec"]["imagePullSecrets"] = json!([{"name": "login"}]);
    let [own, other] = ["tenant", "default"].map(|project| {
        let application = spoke.deploy(&repo, &git, Mode::DEFAULT, project);
        spoke.kubectl(&application, "label configmap/web by=hand");
        application
    });
    for application in [&own, &other] {
        spoke.kubectl(application, "create secret generic login --from-literal=a=hunter2");
        spoke.kubectl(
            application,
            "create configmap cache --from-literal=a=1 --field-manager=some-operator",
        );
    }
    let scan = wait_for("the edit and the orphan", || {
        let has_both = |it: &Value| it["objects"][0].is_object() && it["unmanaged"][0].is_object();
        Some(with(&login, &["scan", "-o", "json"])).filter(|it| has_both(&it.json()))
    });
    assert!(!scan.stdout.contains(&other.name), "{scan:#?}");
    let scan = scan.json();
    assert_eq!(
        (&scan["scanned"], &scan["objects"][0]["application"]),
        (&json!(2), &json!(own.name))
    );
    assert_eq!(scan["objects"][0]["cluster"], spoke.name);
    let unmanaged = scan["unmanaged"].as_array().unwrap().iter();
    let unmanaged =
        unmanaged.map(|it| json!([it["object"]["name"], it["manager"], it["neededBy"][0]["name"]]));
    assert_eq!(Vec::from_iter(unmanaged), [json!(["login", "kubectl-create", "web"])]);
    let both = with(&read_only(), &["scan", "--cluster", spoke.name]).exits(1).stdout;
    assert!(both.contains("show no orphan monitoring: default\n"), "{both}");
    assert_eq!(both.matches("/login").count(), 1, "{both}");
    let error = with(&login, &["scan", "--app", &other.name]).exits(2).stderr;
    assert!(error.contains("or you may not read it"), "{error}");
}
