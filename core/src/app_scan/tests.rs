use serde_json::{Value, json};

use super::*;
use crate::argo::{LAST_APPLIED, TRACKING_ID};
use crate::json::Document;
use crate::judge::unmanaged::Class;

const NOW: &str = "2026-01-01T12:01:00Z";

fn application() -> Value {
    json!({
        "metadata": {"name": "shop", "namespace": "argocd"},
        "spec": {"destination": {"namespace": "shop"}, "source": {"repoURL": "r"}},
        "status": {
            "reconciledAt": "2026-01-01T12:00:00Z",
            "sync": {"status": "Synced", "revision": "abc"},
            "resources": [],
        },
    })
}

fn manifest(api_version: &str, kind: &str, field: &str, content: &Value) -> Value {
    let group = crate::object::group_of(api_version);
    json!({"apiVersion": api_version, "kind": kind, field: content, "metadata": {
        "name": "a", "namespace": "shop",
        "annotations": {TRACKING_ID: format!("shop:{group}/{kind}:shop/a")},
    }})
}

/// `git` after a sync, and after `manager` has added the key `extra` below `field`.
fn edited(git: &Value, field: &str, manager: &str, value: &str) -> Value {
    let mut live = git.clone();
    live[field]["extra"] = value.into();
    live["metadata"]["annotations"][LAST_APPLIED] = git.to_string().into();
    let entry = |manager, fields| json!({"manager": manager, "operation": "Update", "time": NOW, "fieldsV1": fields});
    live["metadata"]["managedFields"] = json!([
        entry(
            "argocd-controller",
            json!({"f:metadata": {"f:annotations": {format!("f:{LAST_APPLIED}"): {}}}})
        ),
        entry(manager, json!({format!("f:{field}"): {"f:extra": {}}})),
    ]);
    live
}

fn answer(pairs: &[(&Value, &Value)]) -> String {
    let item = |(git, live): &(&Value, &Value)| json!({"targetState": git.to_string(), "liveState": live.to_string()});
    json!({"items": Vec::from_iter(pairs.iter().map(item))}).to_string()
}

fn settings() -> Value {
    json!({"appLabelKey": "app", "controllerNamespace": "argocd", "trackingMethod": "annotation"})
}

fn scan(application: &Value, answer: &str) -> Value {
    let (application, settings) = (application.to_string(), settings().to_string());
    match scan_application(&application, &settings, answer, NOW.parse().unwrap()) {
        Ok(scan) => json!(scan),
        Err(reason) => json!(reason),
    }
}

fn codes(scan: &Value) -> Vec<&str> {
    scan["unknown"].as_array().unwrap().iter().map(|it| it["code"].as_str().unwrap()).collect()
}

#[test]
fn a_persons_edit_is_a_finding_and_a_programs_is_set_apart() {
    let git = manifest("v1", "ConfigMap", "data", &json!({"a": "1"}));
    let by =
        |manager| scan(&application(), &answer(&[(&git, &edited(&git, "data", manager, "2"))]));

    let person = by("kubectl-edit");
    let finding = &person["objects"][0]["findings"][0];
    assert_eq!((&finding["path"], &finding["live"]), (&json!("data.extra"), &json!("2")));
    assert_eq!(person["baseline"]["revisions"], json!(["abc"]));
    assert_eq!(codes(&person), ["policies"]);

    let program = by("tuner");
    assert_eq!(program["objects"][0]["findings"], json!([]));
    assert_eq!(program["objects"][0]["programs"][0]["manager"], "tuner");
    assert_eq!(codes(&program), ["policies", "controllers"]);
}

#[test]
fn only_a_cluster_without_the_guard_leaves_no_doubt() {
    let git = manifest("v1", "ConfigMap", "data", &json!({"a": "1"}));
    let answer = answer(&[(&git, &edited(&git, "data", "kubectl-edit", "2"))]);
    let settings = ApiSettings::from_answer(&settings()).unwrap();
    let scanner = Scanner::new(settings, Flags::default(), &Settings::default());
    let application = serde_json::from_value(application()).unwrap();
    for (apis, is_sure) in [(&[][..], false), (&["v1"], true), (&["driftlock.dev/v1alpha1"], false)]
    {
        let mut cluster = ClusterFacts::default();
        cluster.learn_api_versions(&Vec::from_iter(apis.iter().map(|it| (*it).to_owned())));
        let scan = scanner.scan(&application, &answer, &cluster, NOW.parse().unwrap()).unwrap();
        assert_eq!(scan.objects[0].findings[0].drift.unsure.is_empty(), is_sure, "{apis:?}");
    }
}

#[test]
fn a_secrets_key_is_found_and_its_masks_are_not_compared() {
    let git = manifest("v1", "Secret", "data", &json!({"a": "++++++++"}));
    let mut live = edited(&git, "data", "kubectl-edit", "++++++++");
    live["data"]["a"] = "++++++++++++".into();
    let scan = scan(&application(), &answer(&[(&git, &live)]));
    assert_eq!(scan["objects"][0]["findings"].as_array().unwrap().len(), 1);
    assert_eq!(scan["objects"][0]["findings"][0]["path"], "data.extra");
    assert!(!scan.to_string().contains("++++"));
}

#[test]
fn a_crd_in_the_answer_gives_its_kind_a_schema() {
    let git = manifest("example.com/v1", "Widget", "spec", &json!({"size": 1}));
    let live = edited(&git, "spec", "kubectl-edit", "x");
    let without = scan(&application(), &answer(&[(&git, &live)]));
    assert_eq!(without["objects"][0]["findings"][0]["path"], "spec.extra");
    assert_eq!(codes(&without), ["policies", "schema"]);

    let schema = json!({"properties": {"spec": {"properties": {"extra": {"default": "x"}}}}});
    let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "widgets.example.com"},
        "spec": {"group": "example.com", "names": {"kind": "Widget"},
            "versions": [{"name": "v1", "schema": {"openAPIV3Schema": schema}}]}});
    let with = scan(&application(), &answer(&[(&git, &live), (&crd, &crd)]));
    assert_eq!((&with["objects"], &with["scanned"]), (&json!([]), &json!(2)));
    assert_eq!(codes(&with), ["policies"]);
}

#[test]
fn the_applications_ignore_rules_hold() {
    let git = manifest("v1", "ConfigMap", "data", &json!({"a": "1"}));
    let mut application = application();
    application["spec"]["ignoreDifferences"] =
        json!([{"kind": "ConfigMap", "jsonPointers": ["/data/extra"]}]);
    let scan = scan(&application, &answer(&[(&git, &edited(&git, "data", "kubectl-edit", "2"))]));
    assert_eq!((&scan["objects"], &scan["scanned"]), (&json!([]), &json!(1)));
}

#[test]
fn a_comparison_that_cannot_be_relied_on_is_not_clean() {
    let condition = |kind, message| json!([{"type": kind, "message": message}]);
    let listed = json!([{"version": "v1", "kind": "ConfigMap", "name": "a", "status": "Synced"}]);
    for (field, value, code) in [
        ("sync", json!({"status": "Unknown"}), "comparisonFailed"),
        ("conditions", condition("InvalidSpecError", "hunter2"), "comparisonFailed"),
        ("conditions", condition("ComparisonError", "Failed to load live state: x"), "clusterAway"),
        ("reconciledAt", json!(null), "neverCompared"),
        ("reconciledAt", json!("2026-01-01T11:00:00Z"), "stale"),
        ("resources", listed, "comparisonFailed"),
    ] {
        let mut application = application();
        application["status"][field] = value;
        let scan = scan(&application, "{}");
        assert_eq!(scan["code"], code, "{field}");
        assert!(!scan.to_string().contains("hunter2"));
    }
    for answer in ["", "<html>", r#"{"error": "x"}"#, r#"{"items": [{"liveState": "{"}]}"#] {
        assert_eq!(scan(&application(), answer)["code"], "unreadable", "{answer}");
    }
}

#[test]
fn an_object_without_a_live_state_is_a_gap_unless_argo_cd_shows_that() {
    let git = manifest("v1", "ConfigMap", "data", &json!({}));
    for (status, gaps) in [("Synced", 1), ("OutOfSync", 0)] {
        let mut application = application();
        application["status"]["resources"] = json!([
            {"version": "v1", "kind": "ConfigMap", "namespace": "shop", "name": "a", "status": status},
        ]);
        let scan = scan(&application, &answer(&[(&git, &Value::Null)]));
        assert_eq!(scan["notScanned"].as_array().unwrap().len(), gaps, "{status}");
    }
}

#[test]
fn of_the_orphans_only_what_a_person_made_is_unmanaged() {
    let node = |name, parents| json!({"version": "v1", "kind": "Pod", "name": name, "parentRefs": parents});
    let tree = json!({"orphanedNodes": [node("a", json!(null)), node("b", json!([{}]))]});
    let orphans = read_orphans(&tree.to_string()).unwrap().unwrap();
    assert_eq!(Vec::from_iter(orphans.iter().map(|it| &it.name)), ["a"]);
    assert_eq!(read_orphans("{}"), Ok(None));

    let settings = ApiSettings::from_answer(&settings()).unwrap();
    let scanner = Scanner::new(settings, Flags::default(), &Settings::default());
    let class = |manager, is_marked: bool| {
        let mut live = manifest("v1", "ConfigMap", "data", &json!({"a": "1"}));
        if !is_marked {
            live["metadata"]["annotations"] = json!({});
        }
        live["metadata"]["managedFields"] = json!([{"manager": manager, "operation": "Update", "fieldsV1": {"f:data": {".": {}, "f:a": {}}}}]);
        scanner.classify_orphan(Document::from_value(&live).unwrap().root(), NOW.parse().unwrap())
    };
    assert!(matches!(class("kubectl-create", false), Some(Class::Unmanaged(_))));
    assert_eq!(class("some-operator", false), None);
    assert!(matches!(class("argocd-controller", true), Some(Class::UnknownMaker(_))));
}
