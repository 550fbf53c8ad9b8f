//! `ignoreDifferences` from the cluster, which a guard reads with no source set up.

use serde_json::json;

use super::Site;
use crate::support::{SyncMode, manifests, wait_until};

#[test]
fn the_applications_rules_and_the_systems_add_up_and_follow_changes() {
    let site = Site::new("ignores", SyncMode::Client);
    let web = manifests::deployment("web");
    site.app.sync(&[
        manifests::config_map("settings"),
        manifests::config_map("opaque"),
        web.clone(),
    ]);
    site.set_application(&json!({"spec": {"ignoreDifferences": [
        {"kind": "Config*", "jsonPointers": ["/data/own"]},
        {"kind": "ConfigMap", "name": "another", "jsonPointers": ["/data/stray"]},
        {"group": "apps", "kind": "Deployment", "jqPathExpressions": [
            r#".spec.template.spec.containers[].env[] | select(.name | startswith("OTEL_"))"#,
        ]},
        {"kind": "ConfigMap", "name": "opaque", "jqPathExpressions": ["halt"]},
    ]}}));
    let guard = site.guard(&[]);
    site.denial();
    assert_eq!(site.objection_to_key("own", "1"), None);
    let path = site.app.path_of(&web);
    let set_env = |name| (site.alice).strategic_patch(&path, &manifests::set_env(name, "1"));
    set_env("OTEL_NAME").success();
    assert!(set_env("DEBUG").denial().contains("env[name=DEBUG]"));
    let edit = json!({"data": {"stray": "1"}});
    assert_eq!(site.objection(&manifests::config_map("opaque"), &edit), None);
    let record = guard.record(|it| it["object"]["name"] == "opaque");
    assert_eq!(
        json!([record["decision"], record["notes"], record["findings"][0]["advisory"]]),
        json!(["recorded", ["unrunnableIgnoreRule"], true])
    );
    assert!(guard.metric("driftlock_unusable_ignore_rules", &[]) > 0.0);

    assert!(site.objection_to_key("system", "1").is_some());
    let argocd_cm = json!({
        "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "argocd-cm", "namespace": site.name},
        "data": {"resource.customizations.ignoreDifferences.all": "jsonPointers: [/data/system]"},
    });
    site.cluster.create(&argocd_cm).success();
    wait_until("the system's rule", || site.objection_to_key("system", "1").is_none());
    assert_eq!(site.objection_to_key("own", "1"), None);

    site.set_application(&json!({}));
    wait_until("the end of the Application's rule", || site.objection_to_key("own", "1").is_some());
    assert!(!site.denial().contains("cannot read the Application"));
    let application =
        format!("/apis/argoproj.io/v1alpha1/namespaces/{0}/applications/{0}", site.name);
    site.cluster.delete(&application).success();
    site.wait_for_baseline("cannot read the Application");
}

#[test]
fn a_managers_name_counts_only_for_fields_that_git_declares() {
    let site = Site::new("managers", SyncMode::Client);
    let settings = manifests::config_map("settings");
    site.app.sync(std::slice::from_ref(&settings));
    let rule = json!({"kind": "ConfigMap", "managedFieldsManagers": ["tuner"]});
    site.set_application(&json!({"spec": {"ignoreDifferences": [rule]}}));
    let path = site.app.path_of(&settings);
    site.alice.merge_patch(&path, &json!({"data": {"older": "1"}})).success();
    let guard = site.guard(&[]);
    let edit = |manager, key: &str| {
        let path = format!("{path}?dryRun=All&fieldManager={manager}");
        site.alice.merge_patch(&path, &json!({"data": {key: "2"}}))
    };
    edit("tuner", "a").success();
    edit("another", "a").success();
    assert!(edit("tuner", "b").denial().contains("+ data.b"));

    guard.record(|record| record["decision"] == "denied");
    let managers: Vec<_> =
        (guard.records().iter_mut()).map(|record| record["manager"].take()).collect();
    assert_eq!(managers, ["another", "tuner"]);

    assert!(edit("tuner", "older").denial().contains("~ data.older"));
}

#[test]
fn an_ignored_manager_may_write_gits_field_again_after_a_server_side_sync() {
    let site = Site::new("tuner", SyncMode::Server);
    let settings = manifests::config_map("settings");
    site.app.sync(std::slice::from_ref(&settings));
    let rule = json!({"kind": "ConfigMap", "managedFieldsManagers": ["tuner"]});
    site.set_application(&json!({"spec": {"ignoreDifferences": [rule]}}));
    let _guard = site.guard(&[]);
    let path = format!("{}?fieldManager=tuner", site.app.path_of(&settings));
    let set = |key: &str, value| site.alice.merge_patch(&path, &json!({"data": {key: value}}));
    set("a", "2").success();
    set("a", "3").success();
    assert!(set("stray", "1").denial().contains("+ data.stray"));
}
