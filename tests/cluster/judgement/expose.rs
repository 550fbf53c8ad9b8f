//! Mode expose, with kubectl's diff and apply standing in for Argo CD's.

use serde_json::{Value, json};

use super::{Site, content, findings};
use crate::support::recorded::{self, Expect};
use crate::support::{SyncMode, User, manifests, table, wait_until};

const EXPOSED: &str = "driftlock.dev/exposed";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

fn annotation(object: &Value, key: &str) -> String {
    object["metadata"]["annotations"][key].as_str().unwrap_or_default().to_owned()
}

/// Each of `edited` shows in the diff, and after a sync is what it was `before`.
fn assert_seen_and_undone(site: &Site, edited: &[(Value, Value)]) {
    let manifests: Vec<_> = edited.iter().map(|(git, _)| git.clone()).collect();
    let diff =
        (site.app.mode != SyncMode::Replace).then(|| site.app.diff(&manifests).unwrap_or_default());
    site.app.sync(&manifests);
    let mut wrong = Vec::new();
    for (git, before) in edited {
        let name = git["metadata"]["name"].as_str().unwrap();
        if diff.as_ref().is_some_and(|diff| !diff.contains(&format!(".{name}\t"))) {
            wrong.push(format!("{name} is not in the diff"));
        }
        let remains = json_patch::diff(&content(before.clone()), &content(site.app.live(git)));
        if !remains.0.is_empty() {
            wrong.push(format!("{name} keeps {remains}"));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

fn recorded_edits_are_seen_and_undone(sync: SyncMode) {
    let site = Site::open("expose", sync, &[]);
    let mut edits = recorded::edits(sync.name());
    edits.retain(|edit| edit.expect == Expect::Deny);
    edits.retain(|edit| {
        let request = &edit.review["request"];
        let [old, new] = [&request["oldObject"], &request["object"]].map(|object| {
            let mut object = content(object.clone());
            let marks = json!({LAST_APPLIED: null, "argocd.argoproj.io/tracking-id": null});
            json_patch::merge(&mut object, &json!({"metadata": {"annotations": marks}}));
            object
        });
        request["subResource"].is_null() && old != new
    });
    assert!(edits.len() > 30);
    site.app.sync(&Vec::from_iter(edits.iter().map(|edit| edit.git.clone())));
    let replay = |edit: &recorded::Edit| {
        let before = site.app.live(&edit.git);
        edit.replay(&site.app, &site.alice).unwrap();
        assert_eq!(
            site.guard.record(|it| it["object"]["name"] == edit.name)["decision"],
            "exposed",
            "{}",
            edit.name
        );
        (edit.git.clone(), before)
    };
    assert_seen_and_undone(&site, &Vec::from_iter(edits.iter().map(replay)));
}

fn the_tables_edits_are_seen_and_undone(sync: SyncMode) {
    let site = Site::open("expose", sync, &[]);
    let mut cases = table::cases_for(site.cluster);
    cases.retain(|case| {
        !case.denial(sync).is_empty()
            && case.drift.is_empty()
            && case.first.is_empty()
            && !case.lingers
    });
    site.app.sync(&Vec::from_iter(cases.iter().map(|case| case.git.clone())));
    let (mut edited, mut wrong) = (Vec::new(), Vec::new());
    for case in &cases {
        let before = site.app.live(&case.git);
        let reply = case.play(site.cluster, &site.app).unwrap();
        let expected = case.unexposed.as_deref().unwrap_or("The next sync or self-heal removes it");
        if !reply.succeeded() || !reply.warnings.iter().any(|warning| warning.contains(expected)) {
            wrong.push(format!("{}: {} {:?}", case.name, reply.status, reply.warnings));
        }
        edited.extend(case.unexposed.is_none().then(|| (case.git.clone(), before)));
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
    assert_seen_and_undone(&site, &edited);
}

#[test]
fn client_side_recorded_edits_are_seen_and_undone() {
    recorded_edits_are_seen_and_undone(SyncMode::Client);
}

#[test]
fn server_side_recorded_edits_are_seen_and_undone() {
    recorded_edits_are_seen_and_undone(SyncMode::Server);
}

#[test]
fn client_side_further_edits_are_seen_and_undone() {
    the_tables_edits_are_seen_and_undone(SyncMode::Client);
}

#[test]
fn server_side_further_edits_are_seen_and_undone() {
    the_tables_edits_are_seen_and_undone(SyncMode::Server);
}

#[test]
fn edits_by_several_people_accumulate_and_leave_no_trace_when_undone() {
    for sync in SyncMode::ALL {
        let site = Site::open("expose", sync, &[]);
        let git = manifests::config_map("settings");
        site.app.sync(std::slice::from_ref(&git));
        let (path, before) = (site.app.path_of(&git), site.app.live(&git));
        let bob = site.cluster.impersonate("bob \"b\"", &["editors"]);
        let authors = |object: Value| {
            let lines = annotation(&object, EXPOSED);
            Vec::from_iter(lines.lines().map(|line| line.rsplit_once(" at ").unwrap().0.to_owned()))
        };

        site.alice.merge_patch(&path, &json!({"data": {"x": "1", "y": "1"}})).success();
        let edit = json!({"data": {"y": "2"}, "metadata": {"labels": {"z": "3"}, "finalizers": ["example.com/hold"]}});
        assert_eq!(
            authors(bob.merge_patch(&path, &edit).success()),
            [
                r#"+ data.x by "alice@example.com""#,
                r#"+ data.y by "bob \"b\"""#,
                r#"+ metadata.labels.z by "bob \"b\"""#
            ]
        );
        let undo = json!({"data": {"y": null}, "metadata": {"labels": null, "finalizers": null}});
        assert_eq!(
            authors(bob.merge_patch(&path, &undo).success()),
            [r#"+ data.x by "alice@example.com""#]
        );
        let undone = bob.merge_patch(&path, &json!({"data": {"x": null}}));
        assert_eq!(undone.warnings, [""; 0]);
        let after = undone.success();
        assert_eq!(
            after["metadata"]["managedFields"], before["metadata"]["managedFields"],
            "{sync:?}"
        );
        assert_eq!(content(after), content(before), "{sync:?}");
    }
}

#[test]
fn an_exposed_field_is_never_laundered_into_the_baseline() {
    for sync in SyncMode::ALL {
        let site = Site::open("expose", sync, &[]);
        let git = manifests::config_map("settings");
        site.app.sync(std::slice::from_ref(&git));
        let path = site.app.path_of(&git);
        site.alice.merge_patch(&path, &json!({"data": {"x": "1"}})).success();
        // Dropping the claim would leave the field in Argo CD's bookkeeping: the guard puts it back.
        let unclaim = json!({"metadata": {"annotations": {EXPOSED: null}}});
        let kept = site.alice.merge_patch(&path, &unclaim).success();
        assert!(annotation(&kept, EXPOSED).starts_with("+ data.x by"), "{kept}");

        let configurations = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
        site.cluster
            .delete(&format!("{configurations}/driftlock-{}", site.app.namespace))
            .success();
        wait_until("the mutating call to be skipped", || {
            let reply =
                site.alice.merge_patch(&format!("{path}?dryRun=All"), &json!({"data": {"y": "1"}}));
            reply.warnings.iter().any(|it| it.contains("the mutating webhook did not rewrite it"))
        });
        assert_eq!(findings(&site.record("settings", "warned")), ["added data.y"]);

        let label = json!({"metadata": {"labels": {"driftlock.dev/mode": "enforce"}}});
        site.cluster
            .merge_patch(&format!("/api/v1/namespaces/{}", site.app.namespace), &label)
            .success();
        let try_change =
            || site.alice.merge_patch(&format!("{path}?dryRun=All"), &json!({"data": {"x": "2"}}));
        wait_until("the label", || !try_change().succeeded());
        assert!(try_change().denial().contains("~ data.x"));
        let denial = site.alice.merge_patch(&path, &unclaim).denial();
        assert!(denial.contains(r#"["driftlock.dev/exposed"] (tampered)"#), "{denial}");
    }
}

#[test]
fn a_secrets_values_stay_out_of_last_applied() {
    for sync in SyncMode::ALL {
        let site = Site::open("expose", sync, &[]);
        let git = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys"}, "data": {"a": "Z2l0"}});
        site.app.sync(std::slice::from_ref(&git));
        let edited = site
            .alice
            .merge_patch(&site.app.path_of(&git), &json!({"data": {"b": "aGFuZA=="}}))
            .success();
        let last_applied: Value = serde_json::from_str(&annotation(&edited, LAST_APPLIED)).unwrap();
        let expected = match sync {
            SyncMode::Client => json!([{"a": "Z2l0", "b": ""}, null]),
            _ => json!([null, {"a": "", "b": ""}]),
        };
        assert_eq!(json!([last_applied["data"], last_applied["stringData"]]), expected);
    }
}

#[test]
fn a_secret_that_is_applied_server_side_has_last_applied_only_while_it_is_exposed() {
    let site = Site::open("expose", SyncMode::Server, &[]);
    let git = [
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys"}, "stringData": {"a": "1"}}),
    ];
    site.app.sync(&git);
    let state = || {
        let live = site.app.live(&git[0]);
        json!([live["metadata"]["managedFields"][0]["fieldsV1"], super::content(live.clone())])
    };
    let (before, path) = (state(), site.app.path_of(&git[0]));
    let edit = |data: Value| site.alice.merge_patch(&path, &json!({"data": data})).success();

    edit(json!({"b": "MQ=="}));
    let last_applied = annotation(&edit(json!({"c": "MQ=="})), LAST_APPLIED);
    assert!(last_applied.contains(r#""stringData":{"a":"","b":"","c":""}"#), "{last_applied}");
    edit(json!({"b": null, "c": null}));
    assert_eq!(state(), before);

    edit(json!({"b": "MQ=="}));
    site.app.sync(&git);
    assert_eq!(state(), before);

    // The same for a key that came past the guard.
    let unseen = site
        .app
        .client
        .merge_patch(&format!("{path}?fieldManager=script"), &json!({"data": {"b": "MQ=="}}));
    assert_eq!(unseen.success()["metadata"]["annotations"].get(LAST_APPLIED), None);
    site.alice
        .driftlock(&[
            "fix",
            "--expose",
            "--include-unknown",
            "--yes",
            "secret/keys",
            "-n",
            &site.app.namespace,
        ])
        .success();
    assert!(annotation(&site.app.live(&git[0]), LAST_APPLIED).contains(r#""b":"""#));
    site.app.sync(&git);
    assert_eq!(state(), before);
}

#[test]
fn what_does_not_fit_in_the_annotations_is_warned_of() {
    let site = Site::open("expose", SyncMode::Client, &[]);
    let git = manifests::config_map("settings");
    site.app.sync(std::slice::from_ref(&git));
    let reply = site
        .alice
        .merge_patch(&site.app.path_of(&git), &json!({"data": {"big": "x".repeat(300 << 10)}}));
    assert!(
        reply.warnings.iter().any(|warning| warning.contains("256 KiB")),
        "{:?}",
        reply.warnings
    );
    assert_eq!(annotation(&reply.success(), EXPOSED), "");
    assert_eq!(findings(&site.record("settings", "warned")), ["added data.big"]);
}

#[test]
fn an_edit_in_the_ui_is_exposed_under_a_shared_user() {
    let site = Site::open("expose", SyncMode::Client, &[]);
    let git = manifests::config_map("settings");
    site.app.sync(std::slice::from_ref(&git));
    let ui = site.cluster.user(User::ArgoRemote).with_user_agent("argocd-server");
    ui.merge_patch(&site.app.path_of(&git), &json!({"data": {"x": "1"}})).success();
    assert_eq!(findings(&site.record("settings", "exposed")), ["added data.x"]);
}

#[test]
fn what_git_adopts_does_not_make_a_replace_look_like_an_apply() {
    let site = Site::open("expose", SyncMode::Replace, &[]);
    let mut git = manifests::config_map("settings");
    site.app.sync(std::slice::from_ref(&git));
    let path = site.app.path_of(&git);
    site.alice.merge_patch(&path, &json!({"data": {"x": "1"}})).success();
    git["data"]["x"] = json!("1");
    site.app.sync(std::slice::from_ref(&git));
    let edited = site.alice.merge_patch(&path, &json!({"data": {"y": "1"}})).success();
    assert!(
        annotation(&edited, LAST_APPLIED).contains(r#""data":{"a":"1","x":"1","y":"1"}"#),
        "{edited}"
    );
}

#[test]
fn a_namespace_keeps_its_mode_when_a_sync_removes_an_exposed_label() {
    let site = Site::open("expose", SyncMode::Client, &[]);
    let git =
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": site.app.namespace}});
    site.app.sync(std::slice::from_ref(&git));
    let before = site.app.live(&git);
    let edited = site
        .alice
        .merge_patch(&site.app.path_of(&git), &json!({"metadata": {"labels": {"team": "x"}}}));
    assert!(annotation(&edited.success(), EXPOSED).starts_with("+ metadata.labels.team"));
    site.app.sync(std::slice::from_ref(&git));
    assert_eq!(site.app.live(&git)["metadata"]["labels"], before["metadata"]["labels"]);
}
