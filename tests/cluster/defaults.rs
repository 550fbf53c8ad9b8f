//! Proves the table of defaults: whatever the API server adds to a manifest must be explained.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};

use crate::support::{
    App, Cluster, Hub, Options, Scratch, SyncMode, driftlock, manifests, openapi, repository, run,
};

fn fixtures(name: &str) -> Vec<Value> {
    let file = repository(&format!("tests/fixtures/defaults/{name}.yaml"));
    let list = manifests::from_yaml(&fs::read_to_string(file).unwrap()).remove(0);
    list["items"].as_array().unwrap().clone()
}

/// Those of the kinds that this version of Kubernetes has.
fn all_fixtures(cluster: &Cluster) -> Vec<Value> {
    let mut manifests = [fixtures("minimal"), fixtures("nested")].concat();
    manifests.retain(|it| cluster.serves(it));
    manifests
}

/// The findings, visible ones too, if `stored` were an edit of `manifest`.
fn findings(manifest: &Value, stored: &Value) -> Vec<Value> {
    let folder = Scratch::new();
    let git = folder.write("git.json", manifest.to_string());
    let live = folder.write("live.json", stored.to_string());
    let answers = run(&mut driftlock(&["review", "-o", "json", &git, &live])).exits(0).json();
    let findings = answers["reviews"][0]["record"]["findings"].as_array();
    findings.cloned().unwrap_or_default()
}

#[test]
fn there_is_a_minimal_object_of_every_kind_that_is_stored() {
    let cluster = Cluster::shared();
    let mut missing = BTreeSet::new();
    for root in openapi::builtin_roots(cluster) {
        let listed = cluster.get(&format!("/{root}")).success();
        for resource in listed["resources"].as_array().unwrap() {
            let can = |verb| resource["verbs"].as_array().unwrap().contains(&json!(verb));
            if can("create") && can("list") && resource["kind"] != "Event" {
                missing.insert(format!("{} {}", listed["groupVersion"], resource["kind"]));
            }
        }
    }
    assert!(missing.contains(r#""apps/v1" "Deployment""#));
    for manifest in fixtures("minimal") {
        missing.remove(&format!("{} {}", manifest["apiVersion"], manifest["kind"]));
    }
    assert_eq!(missing, BTreeSet::new());
}

#[test]
fn all_that_the_api_server_fills_in_is_a_known_default() {
    // What these plugins add depends on the cluster: see the next test.
    let plugins = "ServiceAccount,DefaultTolerationSeconds,TaintNodesByCondition";
    let cluster = Cluster::private(Options {
        apiserver_flags: vec![format!("--disable-admission-plugins={plugins}")],
        ..Options::default()
    });
    let namespace = cluster.namespace("defaults");
    let mut unexplained = Vec::new();
    for mut manifest in all_fixtures(&cluster) {
        if cluster.is_namespaced(&manifest) {
            manifest["metadata"]["namespace"] = json!(namespace);
        }
        let path = format!("{}?dryRun=All", cluster.collection_of(&manifest));
        let mut stored = cluster.post(&path, &manifest).success();
        // The stray label shows that the object was judged at all.
        stored["metadata"]["labels"]["stray"] = json!("yes");
        let found = findings(&manifest, &stored);
        if found.len() != 1 || found[0]["path"] != "metadata.labels.stray" {
            let (kind, name) = (&manifest["kind"], &manifest["metadata"]["name"]);
            unexplained.push(format!("{kind} {name}: {}", json!(found)));
        }
    }
    assert!(unexplained.is_empty(), "{}", unexplained.join("\n"));
}

#[test]
fn a_scan_finds_nothing_in_objects_that_were_only_synced() {
    let cluster = Cluster::shared();
    let mut manifests = all_fixtures(cluster);
    // A LimitRange would add to the Pods that follow it, as another webhook does.
    manifests.retain(|it| cluster.is_namespaced(it));
    manifests.sort_by_key(|it| it["kind"] == "LimitRange");
    for mode in SyncMode::ALL {
        let namespace = cluster.namespace("untouched");
        cluster.service_account(&namespace, "default");
        App::new(cluster, &namespace, mode).sync(&manifests);
        let in_git = manifests.clone();
        let hub = Hub::start(vec![namespace.clone()], move |_, _| in_git.clone());
        for source in [&[][..], &hub.flags()] {
            let scan = [&["scan", "-n", &namespace, "-o", "json"], source].concat();
            let report = cluster.driftlock(&scan).json();
            assert!(
                report["objects"] == json!([]) && report["scanned"].as_u64() > Some(40),
                "{mode:?} {source:?}: {report}"
            );
        }
    }
}
