//! What `fix` leaves alone, because it might be declared, ignored, allowed or a controller's.

use serde_json::{Value, json};

use super::fix;
use crate::project::Project;
use crate::scan::{add_key, app, application, findings, scan, tenant};
use crate::support::manifests::{config_map, deployment};
use crate::support::shop::resource;
use crate::support::{App, Client, Cluster, Guard, Scratch, SyncMode, recorded, wait_until};

/// A synced `ConfigMap`, to which Alice has added `token`.
fn drifted(mode: SyncMode) -> (&'static Cluster, App, Value) {
    let cluster = Cluster::shared();
    Guard::install_crds(cluster);
    let (app, map) = (app(cluster, mode), config_map("settings"));
    app.sync(std::slice::from_ref(&map));
    add_key(cluster, &app, &map, "token");
    (cluster, app, map)
}

fn write_as(app: &App, manifest: &Value, manager: &str, patch: &Value) {
    let path = format!("{}?fieldManager={manager}", app.path_of(manifest));
    Cluster::shared().merge_patch(&path, patch).success();
}

fn ignore(app: &App, rule: &Value) {
    let mut rule = rule.clone();
    rule["kind"] = json!("ConfigMap");
    let (cluster, patch) = (Cluster::shared(), json!({"spec": {"ignoreDifferences": [rule]}}));
    cluster.merge_patch(&cluster.path_of(&application(app)), &patch).success();
}

fn set_policy(app: &App, mut spec: Value) {
    spec["match"] = json!({"applications": [app.name]});
    let policy = resource("ClusterDriftPolicy", "", &app.name, &spec);
    Cluster::shared().apply("test", &policy).success();
}

/// `fix --yes` changes nothing and exits 1, and both it and `scan` give `reason`.
#[track_caller]
fn assert_left_alone(client: &Client, app: &App, manifest: &Value, reason: &str) {
    let (kind, before) = (manifest["kind"].as_str().unwrap(), app.live(manifest));
    let result = scan(client, app, &[kind], 1);
    for found in result["objects"][0]["findings"].as_array().unwrap() {
        assert!(found["unsure"].as_str().unwrap().contains(reason), "{found}");
    }
    let plan = fix(client, app, &[kind, "--yes"]).exits(1).stdout;
    assert!(plan.contains(reason), "{plan}");
    assert_eq!(app.live(manifest), before);
}

/// Lets `tenant` of `app` read `resources` in the whole cluster.
fn grant_reading(app: &App, tenant: &Client, group: &str, resource: &str) {
    let (cluster, name) = (Cluster::shared(), format!("{}-{resource}", app.name));
    let rbac = |kind| json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": {"name": name}});
    let (mut role, mut binding) = (rbac("ClusterRole"), rbac("ClusterRoleBinding"));
    role["rules"] =
        json!([{"apiGroups": [group], "resources": [resource], "verbs": ["get", "list"]}]);
    binding["roleRef"] = json!({"kind": "ClusterRole", "name": name});
    binding["subjects"] = json!([{"kind": "User", "name": format!("{}-tenant", app.name)}]);
    cluster.create(&role).success();
    cluster.create(&binding).success();
    let review = json!({"spec": {"resourceAttributes": {"group": group, "resource": resource, "verb": "list"}}});
    wait_until("the right", || {
        let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
        tenant.post(path, &review).success()["status"]["allowed"] == true
    });
}

#[test]
fn nothing_is_removed_until_all_that_could_excuse_it_can_be_read() {
    let (cluster, app, map) = drifted(SyncMode::Client);
    let tenant = tenant(cluster, &app, &["update"], &["settings"]);
    for (reason, group, resource) in [
        ("its Application could not be read", "argoproj.io", "applications"),
        ("argocd-cm could not be read", "", "configmaps"),
        ("its Namespace could not be read", "", "namespaces"),
        ("may not list clusterdriftpolicies", "driftlock.dev", "clusterdriftpolicies"),
        ("may not list driftpolicies", "driftlock.dev", "driftpolicies"),
    ] {
        assert_left_alone(&tenant, &app, &map, reason);
        grant_reading(&app, &tenant, group, resource);
    }
    fix(&tenant, &app, &["configmaps", "--yes"]).success();
    assert_eq!(app.live(&map)["data"], map["data"]);
}

#[test]
fn an_application_on_a_hub_or_of_another_argo_cd_is_not_taken_for_none() {
    let (cluster, app, map) = drifted(SyncMode::Client);
    let mut moved = application(&app);
    cluster.delete(&cluster.path_of(&moved)).success();
    assert_left_alone(cluster, &app, &map, "its Application could not be read");

    let home = cluster.namespace("openshift-gitops");
    moved["metadata"]["namespace"] = json!(home);
    moved["status"] = json!({"controllerNamespace": home});
    moved["spec"]["ignoreDifferences"] =
        json!([{"kind": "ConfigMap", "jsonPointers": ["/data/token"]}]);
    cluster.create(&moved).success();
    assert_left_alone(cluster, &app, &map, "--argocd-namespace");
    scan(cluster, &app, &["--argocd-namespace", &home], 0);

    fix(cluster, &app, &["--yes", "--include-unknown"]).success();
    assert_eq!(app.live(&map)["data"], map["data"]);
}

#[test]
fn an_ignore_rule_is_honoured_or_protects_the_whole_object() {
    let (cluster, app, map) = drifted(SyncMode::Client);
    ignore(&app, &json!({"jqPathExpressions": [r#".data | "token" as $k | .[$k]"#]}));
    scan(cluster, &app, &[], 0);
    ignore(&app, &json!({"jqPathExpressions": ["def key: .token; .data | key"]}));
    assert_left_alone(cluster, &app, &map, "cannot be run");
}

#[test]
fn an_allow_rule_that_cannot_be_checked_protects_what_it_covers() {
    let (cluster, app, map) = drifted(SyncMode::Client);
    set_policy(&app, json!({"allow": [{"users": ["bot"], "paths": ["data.token"]}]}));
    assert_left_alone(cluster, &app, &map, "for some users");

    let typo = json!({"kinds": ["ConfigMap"], "paths": ["data[token"]});
    set_policy(&app, json!({"allow": [typo]}));
    assert_left_alone(cluster, &app, &map, "has an invalid rule");
    set_policy(&app, json!({"allow": [typo, {"paths": ["data.token"]}]}));
    scan(cluster, &app, &[], 0);

    set_policy(&app, json!({"allow": [{"kinds": ["Secret"], "paths": ["data[token"]}]}));
    let own = json!({"allow": [{"paths": ["data.token"]}]});
    let own = resource("DriftPolicy", &app.namespace, "own", &own);
    cluster.create(&own).success();
    assert_left_alone(cluster, &app, &map, "a DriftPolicy in its namespace");
    cluster.delete(&cluster.path_of(&own)).success();
    fix(cluster, &app, &["--yes"]).success();
}

#[test]
fn an_item_with_an_ignored_field_is_never_removed() {
    let cluster = Cluster::shared();
    let (app, web) = super::drifted_deployment(cluster, SyncMode::Client);
    let rule = json!({"group": "apps", "kind": "Deployment", "jsonPointers": ["/spec/template/spec/containers/0/env/0/value"]});
    let patch = json!({"spec": {"ignoreDifferences": [rule]}});
    cluster.merge_patch(&cluster.path_of(&application(&app)), &patch).success();
    assert_left_alone(cluster, &app, &web, "a part of it is allowed, ignored");
    fix(cluster, &app, &["--yes", "--include-unknown"]).exits(1);
    assert_eq!(super::variables(&app, &web), ["DEBUG=1", "MODE=a"]);
}

#[test]
fn a_changed_value_of_gits_stays_where_the_baseline_has_no_values() {
    const REASON: &str = "may be a value that Git declares";
    let (cluster, app, map) = drifted(SyncMode::Server);
    add_key(cluster, &app, &map, "a");
    assert_left_alone(cluster, &app, &map, REASON);

    write_as(&app, &map, "tuner", &json!({"data": {"a": "tuned"}}));
    ignore(&app, &json!({"managedFieldsManagers": ["tuner"]}));
    fix(cluster, &app, &["--yes", "--include-unknown"]).exits(1);
    assert_eq!(app.live(&map)["data"], json!({"a": "tuned"}));

    let (cluster, app, map) = drifted(SyncMode::Client);
    let mut by_hand = app.marked(&map);
    by_hand["data"]["a"] = json!("by hand");
    cluster.kubectl_on(&["apply"], &[by_hand]).success();
    assert_left_alone(cluster, &app, &map, REASON);
}

#[test]
fn an_edit_that_has_since_been_committed_stays() {
    let project = Project::new(SyncMode::Client);
    let (cluster, app, mut map) = (project.cluster, &project.app, config_map("settings"));
    project.release(std::slice::from_ref(&map));
    for key in ["kept", "stray"] {
        add_key(cluster, app, &map, key);
    }
    map["data"]["kept"] = json!("debug");
    project.merge(std::slice::from_ref(&map));
    assert_left_alone(cluster, app, &map, "Git has moved on since the last sync");
    project.run("fix", &["--yes", "--git"]).success();
    assert_eq!(app.live(&map)["data"], map["data"]);
}

#[test]
fn a_controllers_field_goes_only_when_its_manager_is_named() {
    let cluster = Cluster::shared();
    let app = app(cluster, SyncMode::Client);
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}});
    app.sync(std::slice::from_ref(&secret));
    write_as(&app, &secret, "generator", &json!({"stringData": {"password": "1"}}));
    assert_left_alone(cluster, &app, &secret, "--manager generator");

    write_as(&app, &secret, "kubectl-edit", &json!({"stringData": {"debug": "1"}}));
    write_as(&app, &secret, "reflector", &json!({"stringData": {"copy": "1"}}));
    fix(cluster, &app, &["--yes", "--manager", "reflector"]).success();
    assert_eq!(findings(&scan(cluster, &app, &[], 1)), ["login data.debug", "login data.password"]);
    fix(cluster, &app, &["--yes"]).exits(1);
    assert_eq!(app.live(&secret)["data"], json!({"password": "MQ=="}));
}

#[test]
fn what_a_partial_manifest_leaves_out_stays() {
    let project = Project::new(SyncMode::Server);
    let (cluster, app) = (project.cluster, &project.app);
    let mut whole = [config_map("settings"), deployment("web")];
    for object in &mut whole {
        object["metadata"]["namespace"] = json!(app.namespace);
    }
    cluster.kubectl_on(&["create"], &whole).success();
    let mut parts = [config_map("settings"), deployment("web")];
    (parts[0]["data"], parts[1]["spec"]) = (json!({"mine": "1"}), json!({"replicas": 3}));
    project.release(&parts);
    for flags in [&[][..], &["--git"]] {
        assert_eq!(findings(&project.json("scan", flags, 1)), ["settings data.a"]);
        project.run("fix", &[flags, &["--yes"]].concat()).exits(1);
    }
    let result = project.json("scan", &["--git"], 1);
    let reason = result["objects"][0]["findings"][0]["unsure"].as_str().unwrap();
    assert!(reason.contains("only a part of an object"), "{reason}");
    assert_eq!(app.live(&parts[0])["data"], json!({"a": "1", "mine": "1"}));
}

#[test]
fn a_null_in_free_form_json_is_found_removed_and_put_back() {
    let cluster = Cluster::shared();
    cluster.install_crd(&recorded::widget_crd());
    let app = app(cluster, SyncMode::Client);
    let widget = json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w"}, "spec": {"extra": {"a": 1}}});
    app.sync(std::slice::from_ref(&widget));
    let extra = json!({"a": 1, "none": [], "off": null, "deep": {"b": 1, "off": null}});
    let edit = json!([{"op": "replace", "path": "/spec/extra", "value": extra}]);
    cluster.json_patch(&app.path_of(&widget), &edit).success();
    assert_eq!(
        findings(&scan(cluster, &app, &[], 1)),
        ["w spec.extra.deep", "w spec.extra.none", "w spec.extra.off"]
    );
    let folder = Scratch::new();
    let file = folder.join("backup.json");
    fix(cluster, &app, &["--yes", "--backup", &file]).success();
    assert_eq!(app.live(&widget)["spec"]["extra"], json!({"a": 1}));
    fix(cluster, &app, &["--yes", "--restore", &file]).success();
    assert_eq!(app.live(&widget)["spec"]["extra"], extra);
}

#[test]
fn a_tenant_who_may_not_read_crds_finds_what_an_administrator_finds() {
    let cluster = Cluster::shared();
    cluster.install_crd(&recorded::widget_crd());
    let app = app(cluster, SyncMode::Client);
    let widget = json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w"},
        "spec": {"size": 0, "parts": [{"name": "a"}], "rules": [{"match": "x"}], "extra": {}}});
    app.sync(std::slice::from_ref(&widget));
    let edit = json!({"spec": {"size": 1, "suspend": false, "rules": [{"match": "x", "target": "t"}], "extra": {"none": []}}});
    cluster.merge_patch(&app.path_of(&widget), &edit).success();
    let tenant = tenant(cluster, &app, &["get"], &[]);
    grant_reading(&app, &tenant, "example.com", "widgets");
    let published = "/openapi/v3/apis/example.com/v1";
    wait_until("the schema", || tenant.get(published).text.contains("Widget"));
    for client in [cluster, &tenant] {
        assert_eq!(
            findings(&scan(client, &app, &["widgets"], 1)),
            ["w spec.extra.none", "w spec.rules[0].target"]
        );
    }
}
