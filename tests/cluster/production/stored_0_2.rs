//! What release 0.2.0 added to the stored formats opens whole. That build made the fixtures.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::release::{CONFIGURATIONS, FAIL_CLOSED, Release};
use super::stored::{recreate, shop};
use crate::support::{Cluster, Options, manifests, repository, wait_until};

pub fn file(name: &str) -> PathBuf {
    repository("tests/fixtures/release-0.2.0").join(name)
}

fn items(name: &str) -> Vec<Value> {
    let list: Value = serde_json::from_slice(&fs::read(file(name)).unwrap()).unwrap();
    list["items"].as_array().unwrap().clone()
}

/// `web` gets a key under an exception and one without, and `empty` an exposed one.
pub fn git() -> [Value; 2] {
    let empty = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "empty"}});
    [manifests::config_map("web"), empty]
}

#[test]
fn its_history_names_each_author_and_its_exception_covers_the_edit_that_it_noted() {
    let cluster = Cluster::private(Options::default());
    crate::support::Guard::install_crds(&cluster);
    shop(&cluster);
    // Both know their objects by the uid, which no client can choose.
    let mut stored = json!([items("histories.json"), items("exceptions.json")]).to_string();
    for object in items("objects.json") {
        let uid = recreate(&cluster, &object)["metadata"]["uid"].take();
        stored = stored.replace(object["metadata"]["uid"].as_str().unwrap(), uid.as_str().unwrap());
    }
    let [histories, mut exceptions]: [Vec<Value>; 2] = serde_json::from_str(&stored).unwrap();
    let (history, exception) = (&histories[0], &mut exceptions[0]);
    assert_eq!(recreate(&cluster, history)["entries"], history["entries"]);
    let in_an_hour = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(1);
    exception["spec"]["expiresAt"] = json!(format!("{in_an_hour:.0}"));
    recreate(&cluster, exception);
    let status = format!("{}/status", cluster.path_of(exception));
    let noted = cluster.merge_patch(&status, &json!({"status": exception["status"]})).success();
    assert_eq!(noted["status"]["edits"], exception["status"]["edits"]);

    let log = cluster.driftlock(&["log", "-n", "shop", "--since=3650d", "-o=json"]).exits(0).json();
    let entries = log["entries"].as_array().unwrap();
    assert_eq!(entries.len(), history["entries"].as_array().unwrap().len(), "{log:#}");
    for (key, state) in [("data.older", "live"), ("data.excused", "live"), ("data.no", "denied")] {
        let entry = entries.iter().find(|it| it["path"] == key);
        let entry = entry.unwrap_or_else(|| panic!("{key}: {log:#}"));
        assert_eq!((&entry["user"], &entry["state"]), (&json!("alice@example.com"), &json!(state)));
    }
    let scan = cluster.driftlock(&["scan", "-n", "shop", "configmap/web"]).exits(1).stdout;
    assert!(scan.contains("+ data.older") && scan.contains("alice@example.com"), "{scan}");
    assert!(scan.contains("1 finding in"), "{scan}");
}

#[test]
fn its_exposed_object_has_no_label_and_loses_nothing_in_a_listed_namespace() {
    let release = Release::prepare();
    let cluster = &release.cluster;
    let (app, [_, empty]) = (shop(cluster), git());
    let objects = items("objects.json");
    let exposed = objects.iter().find(|it| it["metadata"]["name"] == "empty").unwrap();
    assert_eq!(recreate(cluster, exposed)["metadata"]["labels"], Value::Null);
    release.helm_deploy("install", &FAIL_CLOSED);
    let mutating = format!("{}/driftlock", CONFIGURATIONS[1]);
    let annotations = items("mutating.json")[0]["metadata"]["annotations"].take();
    assert_eq!(annotations["driftlock.dev/exposed-in"], r#"["shop"]"#);
    cluster.merge_patch(&mutating, &json!({"metadata": {"annotations": annotations}})).success();
    let _replica = release.start(&[]);
    let probe = format!("{}?dryRun=All", cluster.collection_of(&app.marked(&empty)));
    wait_until("the mutating webhook", || {
        let reply = cluster.post(&probe, &app.marked(&manifests::config_map("driftlock-probe")));
        reply.warnings.iter().any(|it| it.contains("reached /mutate"))
    });

    let operators = format!("{}?fieldManager=operator", app.path_of(&empty));
    let operator = cluster.pod("shop", "operator", "operator:1");
    let rules = json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["patch"]}]);
    cluster.grant("system:serviceaccount:shop:operator", "shop", &rules);
    operator.merge_patch(&operators, &json!({"data": {"token": "keep"}})).success();
    app.sync(std::slice::from_ref(&empty));
    assert_eq!(app.live(&empty)["data"], json!({"token": "keep"}));
}
