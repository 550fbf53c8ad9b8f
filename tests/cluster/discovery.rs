//! Finding Argo CD with no flags, and saying what a scan has covered.

use std::slice::from_ref;

use serde_json::json;

use crate::scan::{add_key, findings, scan};
use crate::support::manifests::{application_crd, config_map, deployment, set_env};
use crate::support::remote::{Remote, respond};
use crate::support::{App, Cluster, Guard, Hub, Options, Scratch, SyncMode, User};

const IN_CLUSTER: &str = "https://kubernetes.default.svc";

fn create_argocd_cm(cluster: &Cluster, namespace: &str) {
    let path = format!("/api/v1/namespaces/{namespace}/configmaps");
    cluster.post(&path, &json!({"metadata": {"name": "argocd-cm"}})).success();
}

/// An Application in `gitops` that calls these `ConfigMap`s synced.
fn apply_application(cluster: &Cluster, app: &App, server: &str, names: &[&str]) {
    let resource = |name| json!({"kind": "ConfigMap", "namespace": app.namespace, "name": name, "status": "Synced"});
    let application = json!({
        "apiVersion": "argoproj.io/v1alpha1", "kind": "Application",
        "metadata": {"name": app.name, "namespace": "gitops"},
        "spec": {"destination": {"server": server, "namespace": app.namespace}},
        "status": {"resources": Vec::from_iter(names.iter().map(resource))},
    });
    cluster.apply("test", &application).success();
}

/// A cluster whose Argo CD, in `gitops`, has synced the `ConfigMap` called `settings`.
fn cluster_with_gitops() -> (Cluster, App) {
    let cluster = Cluster::private(Options::default());
    cluster.install_crd(&application_crd());
    cluster.post("/api/v1/namespaces", &json!({"metadata": {"name": "gitops"}})).success();
    create_argocd_cm(&cluster, "gitops");
    let app = App::new(&cluster, &cluster.namespace_in_mode("shop", "enforce"), SyncMode::Client);
    app.sync(&[config_map("settings")]);
    apply_application(&cluster, &app, IN_CLUSTER, &["settings"]);
    (cluster, app)
}

#[test]
fn a_tenant_cannot_pass_for_argo_cd_by_naming_things_as_it_does() {
    let (cluster, app) = cluster_with_gitops();
    create_argocd_cm(&cluster, &app.namespace);
    let guard = Guard::start(&cluster, &[]);
    guard.register_with(None, &[]);
    let path = format!("{}?dryRun=All", app.path_of(&config_map("settings")));
    let edit_as = |namespace: &str| {
        let user = format!("system:serviceaccount:{namespace}:argocd-application-controller");
        let client = cluster.impersonate(&user, &["editors"]);
        let client = client.with_user_agent("argocd-application-controller");
        client.merge_patch(&path, &json!({"data": {"b": "2"}}))
    };
    edit_as("gitops").success();
    for namespace in [app.namespace.as_str(), "argocd"] {
        assert!(edit_as(namespace).denial().contains("+ data.b"));
    }
}

#[test]
fn a_scan_and_status_name_an_application_with_objects_that_were_not_judged() {
    let (cluster, app) = cluster_with_gitops();
    let guard = Guard::start(&cluster, &[]);
    guard.register_with(None, &[]);
    let away = App::new(&cluster, "billing", SyncMode::Client);
    apply_application(&cluster, &away, "https://edge.example.com", &["ledger"]);
    let result = cluster.driftlock(&["scan", "-A", "-o", "json"]).exits(0).json();
    let none = json!({"high": 0, "medium": 0, "low": 0});
    let covered = json!([{"name": app.name, "listed": 1, "judged": 1, "findings": 0, "severities": none, "oldestEdit": null}]);
    assert_eq!(result["applications"], covered);
    let elsewhere = json!([{"name": "billing", "destination": "https://edge.example.com", "scanContext": null}]);
    assert_eq!(result["elsewhere"], elsewhere);
    cluster.driftlock(&["status"]).exits(0);

    let mut unmarked = config_map("unmarked");
    unmarked["metadata"]["namespace"] = json!(app.namespace);
    cluster.create(&unmarked).success();
    apply_application(&cluster, &app, IN_CLUSTER, &["settings", "unmarked"]);
    let gap = "1 of the 2 objects that it lists could not be judged: ConfigMap unmarked";
    for (command, status) in [(&["scan", "-A"][..], 2), (&["status"], 1)] {
        let output = cluster.driftlock(command).exits(status).stdout;
        assert!(output.contains(gap) && output.contains(&app.name), "{output}");
    }
}

#[test]
fn a_kind_that_a_developer_may_not_list_is_a_gap_only_if_an_application_has_it() {
    let (cluster, app) = cluster_with_gitops();
    let may_list = |group, plural| json!([{"apiGroups": [group], "resources": [plural], "verbs": ["list", "get"]}]);
    cluster.grant("dev", &app.namespace, &may_list("", "configmaps"));
    let developer = cluster.impersonate("dev", &["system:authenticated"]);
    let gaps = scan(&developer, &app, &[], 2)["notScanned"].to_string();
    assert!(gaps.contains("CSIStorageCapacity"), "{gaps}");

    cluster.grant("dev", "gitops", &may_list("argoproj.io", "applications"));
    assert_eq!(scan(&developer, &app, &[], 0)["applications"][0]["judged"], 1);
    add_key(&cluster, &app, &config_map("settings"), "stray");
    assert_eq!(findings(&scan(&developer, &app, &[], 1)), ["settings data.stray"]);

    let path = format!("/apis/argoproj.io/v1alpha1/namespaces/gitops/applications/{}", app.name);
    let secret = json!({"kind": "Secret", "namespace": app.namespace, "name": "token"});
    let patch = json!([{"op": "add", "path": "/status/resources/-", "value": secret}]);
    cluster.json_patch(&path, &patch).success();
    let gaps = scan(&developer, &app, &[], 2)["notScanned"].to_string();
    assert!(gaps.contains("Secret") && !gaps.contains("CSIStorageCapacity"), "{gaps}");
}

#[test]
fn a_hubs_cloud_identity_syncs_under_any_session_name_and_edits_under_none() {
    let cluster = Cluster::shared();
    let namespace = cluster.namespace_in_mode("eks", "enforce");
    let guard = Guard::start(cluster, &[]);
    guard.register(&namespace);
    for (role, mode) in
        ["argocd-hub", "deployer"].into_iter().flat_map(|role| SyncMode::ALL.map(|it| (role, it)))
    {
        let mut app = App::new(cluster, &namespace, mode);
        let mut settings = config_map(&format!("{role}-{}", mode.name()));
        for session in ["1767000001", "1767000902"] {
            let user = format!("arn:aws:sts::111122223333:assumed-role/{role}/{session}");
            app.client = cluster.impersonate(&user, &["editors"]);
            settings["data"][session] = json!("1");
            app.sync(from_ref(&settings));
        }
        let path = format!("{}?fieldManager=kubectl-edit", app.path_of(&settings));
        let denial = app.client.merge_patch(&path, &json!({"data": {"stray": "1"}})).denial();
        assert!(denial.contains("+ data.stray"), "{denial}");
    }
}

#[test]
fn the_mark_of_a_deleted_application_still_counts() {
    let (cluster, app) = cluster_with_gitops();
    let settings = config_map("settings");
    add_key(&cluster, &app, &settings, "stray");
    let path = format!("/apis/argoproj.io/v1alpha1/namespaces/gitops/applications/{}", app.name);
    cluster.delete(&path).success();
    let guard = Guard::start(&cluster, &[]);
    guard.register_with(None, &[]);
    let edit = cluster
        .user(User::Alice)
        .merge_patch(&app.path_of(&settings), &json!({"data": {"b": "2"}}));
    assert!(edit.denial().contains("+ data.b"));
    assert_eq!(findings(&scan(&cluster, &app, &[], 1)), ["settings data.stray"]);
    let plan = cluster.driftlock(&["fix", "-n", &app.namespace, "--yes"]).exits(1).stdout;
    assert!(plan.contains("its Application could not be read"), "{plan}");
    assert_eq!(app.live(&settings)["data"]["stray"], "debug");
}

/// A sync owns the defaults that it got, just as it owns a field that Git has dropped.
#[test]
fn a_default_of_a_later_kubernetes_is_no_leftover() {
    let cluster = Cluster::shared();
    let app = App::new(cluster, &cluster.namespace("future"), SyncMode::Replace);
    let mut synced = deployment("web");
    synced["spec"]["template"]["spec"]["hostname"] = json!("web");
    app.sync(from_ref(&synced));
    let later = Remote::start(None, |call| {
        let client = cluster.with_header(
            "accept",
            call.headers.get("accept").map_or("*/*", |it| it.to_str().unwrap()),
        );
        let reply = client.get(&format!("{}?{}", call.path, call.query));
        let text = reply.text.replace(r#""hostname":"web""#, r#""hostname":"web","warp":true"#);
        respond(reply.status, text.replace(r#""f:hostname":{}"#, r#""f:hostname":{},"f:warp":{}"#))
    });
    let kubeconfig = json!({
        "current-context": "later", "contexts": [{"name": "later", "context": {"cluster": "later"}}],
        "clusters": [{"name": "later", "cluster": {"server": later.url}}],
    });
    let folder = Scratch::new();
    let kubeconfig = folder.write("kubeconfig", kubeconfig.to_string());
    let hub = Hub::start(vec![app.name.clone()], |_, _| vec![deployment("web")]);
    let flags = [&["deployments", "--kubeconfig", &kubeconfig], &hub.flags()[..]].concat();
    assert_eq!(findings(&scan(cluster, &app, &flags, 1)), ["web spec.template.spec.hostname"]);
    assert!(later.calls("/deployments") > 0);
}

/// The API server stops working out managedFields for such an object.
#[test]
fn a_list_item_without_its_key_hides_no_edit() {
    let cluster = Cluster::shared();
    let app = App::new(cluster, &cluster.namespace_in_mode("keyless", "enforce"), SyncMode::Client);
    let mut web = deployment("web");
    app.sync(from_ref(&web));
    web["spec"]["template"]["spec"]["imagePullSecrets"] = json!([{}]);
    app.sync(from_ref(&web));
    let edit = |name| cluster.strategic_patch(&app.path_of(&web), &set_env(name, "1"));
    edit("EARLY").success();
    let guard = Guard::start(cluster, &[]);
    guard.register(&app.namespace);
    assert!(edit("LATE").denial().contains("env[name=LATE]"));
    assert!(findings(&scan(cluster, &app, &[], 1)).concat().contains("env[name=EARLY]"));
}
