//! The extension in Argo CD's real UI. This sets the scene, and `extension/tests/argocd.spec.ts` plays it.

use std::process::Command;

use serde_json::{Value, json};

use crate::application::{Application, Mode, sync};
use crate::argo::{Argo, REMOTE, TENANT_NAMESPACE};
use crate::support::{Cluster, Options, Repo, User, manifests, recorded, repository, tool};

/// Argo CD's server reads extensions from nowhere else.
const EXTENSIONS: &str = "/tmp/extensions";

/// Of the Application `shop`. Argo CD shows none of them.
const EDITS: [&str; 8] = [
    "set env deployment/web DEBUG=1",
    r#"patch deployment/web -p {"spec":{"template":{"spec":{"hostNetwork":true}}}}"#,
    r#"patch configmap/settings -p {"data":{"banner":"<img/src=x/onerror=alert(1)>"}}"#,
    r#"patch secret/login -p {"stringData":{"token":"hunter3"}}"#,
    r#"patch widget/cache --type=json -p [{"op":"add","path":"/spec/parts/0/note","value":"slow"}]"#,
    "expose deployment/web --name=debug --port=80 --type=NodePort --labels=app=web",
    "annotate service/web example.com/tuned=true --field-manager=tuner",
    "annotate deployment/web example.com/rollout=3 --field-manager=rollout-operator",
];

#[test]
#[ignore = "needs a real Argo CD: set ARGOCD_BIN and run `make interop`"]
fn hidden_drift_shows_in_the_real_ui() {
    std::fs::create_dir_all(EXTENSIONS).unwrap();
    let installed = tempfile::tempdir_in(EXTENSIONS).unwrap();
    let built = repository("target/extension/extension-driftlock.js");
    std::fs::copy(built, installed.path().join("extension-driftlock.js"))
        .expect("run `make extension` first");

    let (cluster, repo) = (Cluster::private(Options::default()), Repo::new());
    for name in ["argocd", "shop", "platform", "search", "billing"] {
        cluster.post("/api/v1/namespaces", &json!({"metadata": {"name": name}})).success();
    }
    let argo =
        Argo::start(&cluster, "argocd", &[User::Argo, User::ArgoUi].map(|it| cluster.user(it)));
    argo.add_cluster(REMOTE, &cluster);
    let _guard = argo.guard("shop", &["--unmanaged=record"]);
    let project = json!({"metadata": {"name": "shop"}, "spec": {
        "sourceRepos": ["*"], "destinations": [{"server": "*", "namespace": "*"}], "orphanedResources": {"warn": false},
    }});
    argo.call("POST", "/projects", &json!({"project": project})).success();

    let shop = std::fs::read_to_string(repository("tests/fixtures/extension.yaml")).unwrap();
    repo.commit(&[("shop/all.yaml", &shop)]);
    repo.commit_manifests("platform", &[recorded::widget_crd()]);
    for name in ["search", "billing"] {
        repo.commit_manifests(name, &[manifests::config_map("settings")]);
    }
    let create = |name: &str, home: &str, spec: Value| {
        let fields = json!({"metadata": {"name": name, "namespace": home}, "spec": spec});
        Application::create_in(&argo, name, &repo, name, Mode::DEFAULT, &fields)
    };
    let remote = json!({"name": REMOTE});
    let others = [
        create("platform", "argocd", json!({"destination": remote})),
        create("search", "argocd", json!({})),
        create("billing", TENANT_NAMESPACE, json!({})),
    ];
    sync(&others);
    let shop = [create("shop", "argocd", json!({"project": "shop", "destination": remote}))];
    sync(&shop);
    // Git has no such directory.
    let broken = create("broken", "argocd", json!({}));

    let kubectl = |namespace: &str, command: &str| {
        let args = Vec::from_iter(["-n", namespace].into_iter().chain(command.split(' ')));
        cluster.user(User::Alice).kubectl(&args).success();
    };
    for edit in EDITS {
        kubectl("shop", edit);
    }
    kubectl("search", "label configmap/settings owner=alice");
    // Writing the status makes this field manager a controller, and the Deployment healthy.
    let web = "/apis/apps/v1/namespaces/shop/deployments/web";
    let status = json!({"status": {
        "observedGeneration": cluster.get(web).json()["metadata"]["generation"],
        "replicas": 2, "updatedReplicas": 2, "readyReplicas": 2, "availableReplicas": 2,
    }});
    cluster.merge_patch(&format!("{web}/status?fieldManager=rollout-operator"), &status).success();
    for application in others.iter().chain(&shop).chain([&broken]) {
        application.refresh();
    }

    let login = argo.argocd_login();
    let mut browser = Command::new("npx");
    browser.args(["playwright", "test", "--project=argocd"]).current_dir(repository("extension"));
    browser.envs([("UI_URL", argo.url.as_str()), ("UI_ADMIN_TOKEN", &argo.admin_token)]);
    browser.env("UI_READER_TOKEN", argo.read_only_token()).env("ARGOCD_CONFIG_DIR", login.path());
    browser.env("DRIFTLOCK_BIN", env!("CARGO_BIN_EXE_driftlock")).env("CHROMIUM", tool("chromium"));
    assert!(browser.status().expect("cannot start npx").success());
}
