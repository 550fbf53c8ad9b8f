//! What release 0.1.0 stored, in format version 1, opens whole. That build made the fixtures.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::release::{FAIL_CLOSED, Release, SECRET, decoded};
use crate::support::shop::{ready, resource};
use crate::support::{
    App, Cluster, Options, Scratch, SyncMode, await_rewrites, driftlock, manifests, repository,
    run, wait_until,
};

pub fn file(name: &str) -> PathBuf {
    repository("tests/fixtures/format-1").join(name)
}

fn fixture(name: &str) -> Value {
    serde_json::from_slice(&fs::read(file(name)).unwrap()).unwrap()
}

pub fn shop(cluster: &Cluster) -> App {
    cluster.post("/api/v1/namespaces", &json!({"metadata": {"name": "shop"}})).success();
    App::new(cluster, "shop", SyncMode::Client)
}

pub fn git() -> [Value; 3] {
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "stringData": {"user": "shop"}});
    [manifests::deployment("web"), manifests::config_map("settings"), secret]
}

/// They have every field of the format. Deployments are exposed, and `settings` is enforced.
pub fn policies() -> [Value; 2] {
    let platform = json!({
        "namespaceSelector": {
            "matchLabels": {"kubernetes.io/metadata.name": "shop"},
            "matchExpressions": [{"key": "tier", "operator": "NotIn", "values": ["test"]}],
        },
        "match": {"applications": ["sh*"], "kinds": ["Deployment.apps"], "names": ["web"]},
        "mode": "Expose", "scope": "Hidden", "leftovers": "Record",
        "allow": [{
            "users": ["alice@example.com"], "groups": ["sre"], "managers": ["tracer"],
            "kinds": ["Deployment.apps"], "names": ["w*"],
            "paths": ["spec.template.spec.containers[*].env[name=OTEL_*]"],
        }],
    });
    let tenant =
        json!({"match": {"kinds": ["ConfigMap"], "names": ["settings"]}, "mode": "Enforce"});
    [
        resource("ClusterDriftPolicy", "", "shop", &platform),
        resource("DriftPolicy", "shop", "own", &tenant),
    ]
}

/// Stores `object` as it was, but for what only the API server may choose.
pub fn recreate(cluster: &Cluster, object: &Value) -> Value {
    let mut new = object.clone();
    new["metadata"]["resourceVersion"].take();
    let path = format!("{}?fieldValidation=Strict", cluster.collection_of(&new));
    cluster.post(&path, &new).success();
    // Only a write that changes nothing else may say who owns what.
    let owners = json!({"metadata": {"managedFields": object["metadata"]["managedFields"]}});
    cluster.merge_patch(&cluster.path_of(&new), &owners).success()
}

#[test]
fn its_policies_exceptions_and_certificates_go_on_working() {
    let release = Release::prepare();
    let Release { cluster, alice, .. } = &release;
    release.helm_deploy("install", &FAIL_CLOSED);
    let certificates = fixture("certificates.json")["data"].take();
    cluster.merge_patch(SECRET, &json!({"data": certificates})).success();
    let mut resources = fixture("resources.json")["items"].as_array().unwrap().clone();
    assert_eq!(resources.len(), 4, "one of each kind");
    let _replica = release.start(&[]);
    assert_eq!(cluster.get(SECRET).success()["data"], certificates);
    assert_eq!(release.bundles(), [decoded(&certificates["ca.crt"]).as_str(); 2]);

    let (app, git) = (shop(cluster), git());
    app.sync(&git);
    let in_an_hour = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(1);
    for resource in &mut resources {
        if let Some(end) = resource.pointer_mut("/spec/expiresAt") {
            *end = json!(format!("{in_an_hour:.0}"));
        }
        assert_eq!(recreate(cluster, resource)["spec"], resource["spec"]);
        assert_eq!(ready(cluster, resource)["reason"], "InForce", "{resource}");
    }
    await_rewrites(cluster, "shop");
    let edit = |object, patch| {
        alice.strategic_patch(&format!("{}?dryRun=All", app.path_of(object)), &patch)
    };
    let is_exposed =
        |name| edit(&git[0], manifests::set_env(name, "1")).text.contains("driftlock.dev/exposed");
    wait_until("the platform's mode", || is_exposed("DEBUG"));
    assert!(!is_exposed("OTEL_ENDPOINT"), "its allow rule holds");
    assert!(edit(&git[1], json!({"data": {"other": "1"}})).denial().contains("+ data.other"));
    let excepted = edit(&git[1], json!({"data": {"debug": "1"}}));
    assert!(excepted.succeeded(), "{excepted:#?}");
}

#[test]
fn its_exposed_object_is_known_as_that_and_the_next_sync_ends_the_exposure() {
    let release = Release::prepare();
    let cluster = &release.cluster;
    let (app, git) = (shop(cluster), git());
    recreate(cluster, &fixture("exposed.json"));
    release.helm_deploy("install", &[&FAIL_CLOSED[..], &["defaultMode=expose"]].concat());
    let _replica = release.start(&[]);
    await_rewrites(cluster, "shop");

    let scan = cluster.driftlock(&["scan", "-n", "shop", "deployment/web"]).stdout;
    assert!(scan.contains("No hidden drift in 1 object. Not counted: 1 edit handed"), "{scan}");
    let second =
        release.alice.strategic_patch(&app.path_of(&git[0]), &manifests::set_env("MORE", "1"));
    let listed = second.success()["metadata"]["annotations"]["driftlock.dev/exposed"].take();
    let first = fixture("exposed.json")["metadata"]["annotations"]["driftlock.dev/exposed"].take();
    assert!(listed.as_str().unwrap().contains(first.as_str().unwrap()), "{listed}");

    app.sync(&git);
    let synced = app.live(&git[0]).to_string();
    assert!(!["DEBUG", "MORE", "driftlock"].iter().any(|it| synced.contains(it)), "{synced}");
}

#[test]
fn its_backup_is_restored() {
    let cluster = Cluster::private(Options::default());
    let (app, git) = (shop(&cluster), git());
    app.sync(&git);
    // A backup knows its objects by the uid, which no client can choose.
    let mut backup = fs::read_to_string(file("backup.json")).unwrap();
    for saved in fixture("backup.json")["objects"].as_array().unwrap() {
        let manifest = git.iter().find(|it| it["kind"] == saved["object"]["kind"]).unwrap();
        let uid = app.live(manifest)["metadata"]["uid"].take();
        backup = backup.replace(saved["uid"].as_str().unwrap(), uid.as_str().unwrap());
    }
    let folder = Scratch::new();
    cluster
        .driftlock(&["fix", "--yes", "--restore", &folder.write("backup.json", backup)])
        .success();
    let variables = &app.live(&git[0])["spec"]["template"]["spec"]["containers"][0]["env"];
    assert_eq!(
        *variables,
        json!([{"name": "TRACE", "value": "1"}, {"name": "MODE", "value": "a"}])
    );
    assert_eq!(decoded(&app.live(&git[2])["data"]["stray"]), "not-a-secret");
}

#[test]
fn its_records_are_read() {
    let records = file("records.jsonl").display().to_string();
    let log = run(&mut driftlock(&["log", "-f", &records]));
    assert_eq!(log.stderr, "");
    for text in ["env[name=TRACE]", "data.stray", "exposed", "denied", "INC-7", "alice@example.com"]
    {
        assert!(log.stdout.contains(text), "{text}: {}", log.stdout);
    }
    let suggested = run(&mut driftlock(&["suggest", &records]));
    assert!(suggested.stdout.contains("alice@example.com"), "{suggested:#?}");
}
