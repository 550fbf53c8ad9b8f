//! One random edit of each object, as `serve`, `review` and `scan` see it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::edits::Subjects;
use super::{ATTEMPTS_AT_ONE_OBJECT, content, edits_and_seed, guarded_app};
use crate::support::hook::Recorder;
use crate::support::{Cluster, Scratch, SyncMode, User, manifests, repository};

/// The findings of each object, by its name.
fn by_name<'a>(entries: impl IntoIterator<Item = &'a Value>) -> BTreeMap<String, Value> {
    let entry = |it: &Value| {
        // Findings follow the order of the object's keys, which the recorder sorts.
        let mut findings = it["findings"].as_array()?.clone();
        findings.sort_by_key(Value::to_string);
        Some((it["object"]["name"].as_str()?.to_owned(), findings.into()))
    };
    entries.into_iter().filter_map(entry).collect()
}

fn hidden_paths(findings: Option<&Value>) -> BTreeSet<&str> {
    let all = findings.and_then(Value::as_array).into_iter().flatten();
    all.filter(|it| it["visibility"] == "hidden" && it["routine"].is_null())
        // A scan cannot know who owned a field before.
        .filter(|it| it["path"] != "metadata.managedFields")
        .map(|it| it["path"].as_str().unwrap())
        .collect()
}

fn is_removal(findings: Option<&Value>, path: &str) -> bool {
    let mut all = findings.and_then(Value::as_array).into_iter().flatten();
    all.any(|it| it["path"] == path && it["change"] == "removed")
}

fn all_commands_agree(mode: SyncMode) {
    let ((wanted, seed), cluster) = (edits_and_seed(), Cluster::shared());
    let (app, guard) = guarded_app(cluster, "audit", mode);
    let (recorder, alice) = (Recorder::install(cluster, &app.namespace), cluster.user(User::Alice));
    let (mut subjects, mut edits) = (Subjects::new(cluster, seed), BTreeMap::new());
    while edits.len() < wanted {
        let (manifests, editors) = subjects.batch();
        app.sync(&manifests);
        for (manifest, mut editor) in manifests.iter().zip(editors) {
            let (path, synced) = (app.path_of(manifest), app.live(manifest));
            let mut attempts = (0..ATTEMPTS_AT_ONE_OBJECT).map(|_| {
                let mut edited = synced.clone();
                editor.edit(&mut edited);
                edited
            });
            // A scan cannot see what an edit to the bookkeeping has replaced.
            let edited = attempts.find(|it| {
                it["metadata"]["annotations"] == synced["metadata"]["annotations"]
                    && alice.put(&path, it).succeeded()
            });
            let patch = edited.map(|it| json_patch::diff(&content(&synced), &content(&it)));
            edits.insert(manifest["metadata"]["name"].as_str().unwrap().to_owned(), json!(patch));
        }
    }
    let requests =
        recorder.take().into_iter().filter(|it| it["userInfo"]["username"] == User::Alice.name());
    let reviews = requests.map(|it| {
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": it})
            .to_string()
    });
    let folder = Scratch::new();
    let file = folder.write("reviews.json", Vec::from_iter(reviews).join("\n"));
    let crd = repository("tests/fixtures/recorded/widget-crd.yaml");
    let answers = cluster
        .driftlock(&["review", "-o=json", "--crd", crd.to_str().unwrap(), &file])
        .exits(0)
        .json();
    let reviewed = by_name(answers["reviews"].as_array().unwrap().iter().map(|it| &it["record"]));
    let scan = cluster.driftlock(&["scan", "-n", &app.namespace, "-o=json"]).json();
    let scanned = by_name(scan["objects"].as_array().unwrap());

    let last = manifests::config_map("last");
    app.sync(std::slice::from_ref(&last));
    crate::scan::add_key(cluster, &app, &last, "x");
    guard.record(|it| it["object"]["name"] == "last");
    let served = by_name(&guard.records());

    // An edit that takes Argo CD's last field leaves a scan no baseline, and the scan says so.
    for gap in scan["notScanned"].as_array().unwrap() {
        let name = gap["name"].as_str().unwrap();
        assert!(served[name].to_string().contains("tampered"), "{gap}");
        edits.remove(name);
    }
    let mut wrong = Vec::new();
    for (name, edit) in &edits {
        let [at_admission, live] = [&served, &scanned].map(|it| hidden_paths(it.get(name)));
        // Without values in its baseline, a scan also suspects what was changed in Git's fields,
        // and all of a list that is owned as one value. Of a replaced item it sees the new one
        // alone, because the record of who owned the old one went with it.
        let is_suspected = |path: &&str| {
            // Nor does it see the default of a volume whose source was removed.
            (path.ends_with(".emptyDir") && !edit.to_string().contains("emptyDir"))
                || live.iter().any(|it| path.starts_with(it))
                || (!live.is_empty() && is_removal(served.get(name), path))
        };
        let is_alike = at_admission == live
            || (mode != SyncMode::Client && at_admission.iter().all(is_suspected));
        if served.get(name) != reviewed.get(name) {
            let [served, reviewed] = [&served, &reviewed].map(|it| json!(it.get(name)));
            wrong.push(format!("{edit}: serve {served}, review {reviewed}"));
        } else if !is_alike {
            wrong.push(format!("{edit}: serve {at_admission:?}, scan {live:?}"));
        }
    }
    assert!(wrong.is_empty(), "{mode:?}, DRIFTLOCK_SEED={seed}:\n{}", wrong.join("\n"));
    assert!(scanned.len() > wanted / 10, "too few edits were hidden to prove anything");
}

#[test]
fn after_a_client_side_sync() {
    all_commands_agree(SyncMode::Client);
}

#[test]
fn after_a_server_side_sync() {
    all_commands_agree(SyncMode::Server);
}
