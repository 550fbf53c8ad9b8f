//! Fields that a sync drops from Git and Kubernetes keeps.

use serde_json::{Value, json};

use super::{Site, content, findings};
use crate::support::{SyncMode, User, manifests, recorded};

/// Plays the rows of `removed-from-git.jsonl`, and returns those whose object then differs from
/// one that was synced afresh.
fn play(site: &Site) -> Vec<String> {
    let mut rows = recorded::rows("removed-from-git.jsonl");
    rows.retain(|row| row["mode"] == site.app.mode.name());
    let manifests = |key: &str| Vec::from_iter(rows.iter().map(|row| row[key].clone()));
    site.app.sync(&manifests("gitBefore"));
    for row in &rows {
        let (git, unjudged) = (&row["gitBefore"], site.cluster.user(User::ControllerManager));
        if row["name"] == "env-co-owned" {
            let mut same = manifests::set_env("URL", "$(MODE)/x");
            let names = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": row["name"], "namespace": site.app.namespace}});
            json_patch::merge(&mut same, &names);
            unjudged.apply("other", &same).success();
        } else if row["name"] == "env-without-last-applied" {
            let patch = json!({"metadata": {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": null}}});
            unjudged.merge_patch(&site.app.path_of(git), &patch).success();
        }
        site.cluster.await_cache(&site.app.path_of(git));
    }
    site.app.sync(&manifests("gitAfter"));
    let afresh = |git: &Value| {
        let mut twin = site.app.marked(git);
        twin["metadata"]["name"] = json!("afresh");
        site.cluster
            .post(&format!("{}?dryRun=All", site.cluster.collection_of(&twin)), &twin)
            .success()
    };
    let differs = |row: &&Value| {
        let [live, fresh] =
            [site.app.live(&row["gitAfter"]), afresh(&row["gitAfter"])].map(content);
        let notes = |object: &Value| {
            Vec::from_iter(
                object["metadata"]["annotations"]
                    .as_object()
                    .unwrap()
                    .keys()
                    .filter(|key| !key.contains("last-applied"))
                    .cloned(),
            )
        };
        (&live["spec"], &live["data"], notes(&live))
            != (&fresh["spec"], &fresh["data"], notes(&fresh))
    };
    rows.iter().filter(differs).map(|row| row["name"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn they_are_recorded_and_stay_by_default() {
    for (sync, first) in
        [(SyncMode::Client, "env-without-last-applied"), (SyncMode::Server, "env-co-owned")]
    {
        let site = Site::open("audit", sync, &[]);
        assert_eq!(play(&site), [first, "service-account-name", "secret-string-data"]);
        for (name, path) in [
            (first, "spec.template.spec.containers[name=web].env[name=URL]"),
            ("service-account-name", "spec.template.spec.serviceAccountName"),
            ("secret-string-data", "data.b"),
        ] {
            assert_eq!(findings(&site.record(name, "recorded")), [format!("leftover {path}")]);
        }
        assert_eq!(site.guard.records().len(), 3);
    }
}

#[test]
fn on_request_every_field_that_git_drops_is_gone() {
    for sync in SyncMode::ALL {
        let site = Site::open("audit", sync, &["--leftovers", "remove"]);
        assert_eq!(play(&site), [""; 0], "{sync:?}");
        if sync != SyncMode::Replace {
            assert_eq!(
                findings(&site.record("secret-string-data", "cleaned")),
                ["leftover data.b"]
            );
        }
    }
}

fn secret(name: &str, fields: &Value) -> Value {
    let mut secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}});
    json_patch::merge(&mut secret, fields);
    secret
}

#[test]
fn a_server_side_diff_shows_the_removal() {
    for synced in [SyncMode::Server, SyncMode::Client] {
        let mut site = Site::open("audit", synced, &["--leftovers", "remove"]);
        site.app.sync(&[secret("keys", &json!({"stringData": {"a": "1", "gone": "2"}}))]);
        // Argo CD folds stringData for its dry run, which so changes no value.
        let next = secret("keys", &json!({"data": {"a": "MQ=="}}));
        site.app.mode = SyncMode::Server;
        let diff = site.app.diff(std::slice::from_ref(&next)).unwrap();
        assert!(diff.contains("-  gone:"), "{diff}");
        assert_eq!(site.app.live(&next)["data"]["gone"], "Mg==");
    }
}

#[test]
fn what_an_object_needs_or_others_wrote_stays_and_the_sync_succeeds() {
    for sync in [SyncMode::Client, SyncMode::Server] {
        let site = Site::open("audit", sync, &["--leftovers", "remove"]);
        let tls =
            |keys: Value| secret("tls", &json!({"type": "kubernetes.io/tls", "stringData": keys}));
        let frozen =
            |keys: Value| secret("frozen", &json!({"immutable": true, "stringData": keys}));
        let shared = |keys: Value| secret("shared", &json!({"stringData": keys}));
        let (two, one) = (json!({"a": "1", "b": "2"}), json!({"a": "1"}));
        site.app.sync(&[
            tls(json!({"tls.crt": "c", "tls.key": "k"})),
            frozen(two.clone()),
            shared(two),
        ]);
        let patch = json!({"stringData": {"c": "3"}});
        site.alice.merge_patch(&site.app.path_of(&shared(one.clone())), &patch).success();

        let next = [tls(json!({"tls.crt": "c"})), frozen(one.clone()), shared(one)];
        site.app.sync(&next);
        let keys =
            |git| Vec::from_iter(site.app.live(git)["data"].as_object().unwrap().keys().cloned());
        assert_eq!(next.each_ref().map(keys), [["tls.crt", "tls.key"], ["a", "b"], ["a", "c"]]);
        assert_eq!(findings(&site.record("frozen", "recorded")), ["leftover data.b"]);
    }
}

#[test]
fn a_volume_goes_with_its_mount_and_stays_under_anothers() {
    let site = Site::open("audit", SyncMode::Server, &["--leftovers", "remove"]);
    let with = |volumes: &[&str], mounts: &[(&str, &str)]| {
        let mut web = manifests::deployment("web");
        let pod = &mut web["spec"]["template"]["spec"];
        pod["volumes"] = volumes.iter().map(|name| json!({"name": name, "emptyDir": {}})).collect();
        pod["containers"][0]["volumeMounts"] =
            mounts.iter().map(|(name, path)| json!({"name": name, "mountPath": path})).collect();
        web
    };
    site.app.sync(&[with(&["a", "b"], &[("a", "/a"), ("b", "/b")])]);
    let mut others = with(&["a", "b"], &[("a", "/a"), ("b", "/b"), ("b", "/own")]);
    others["metadata"]["namespace"] = json!(site.app.namespace);
    site.alice.apply("other", &others).success();

    let next = manifests::deployment("web");
    site.app.sync(std::slice::from_ref(&next));
    let pod = &site.app.live(&next)["spec"]["template"]["spec"];
    assert_eq!(pod["volumes"], json!([{"name": "b", "emptyDir": {}}]));
    assert_eq!(pod["containers"][0]["volumeMounts"], json!([{"name": "b", "mountPath": "/own"}]));
}

#[test]
fn a_block_volume_goes_with_its_device() {
    let site = Site::open("audit", SyncMode::Server, &["--leftovers", "remove"]);
    let mut with = manifests::deployment("web");
    with["metadata"]["namespace"] = json!(site.app.namespace);
    let pod = &mut with["spec"]["template"]["spec"];
    pod["volumes"] = json!([{"name": "raw", "persistentVolumeClaim": {"claimName": "raw"}}]);
    pod["containers"][0]["volumeDevices"] = json!([{"name": "raw", "devicePath": "/dev/raw"}]);
    site.app.sync(std::slice::from_ref(&with));
    site.alice.apply("other", &with).success();
    site.app.sync(&[manifests::deployment("web")]);
    assert!(!site.app.live(&with)["spec"].to_string().contains("raw"));
}

#[test]
fn half_a_probe_is_never_removed() {
    let site = Site::open("audit", SyncMode::Server, &["--leftovers", "remove"]);
    let mut probed = manifests::deployment("web");
    probed["metadata"]["namespace"] = json!(site.app.namespace);
    probed["spec"]["template"]["spec"]["containers"][0]["livenessProbe"] =
        json!({"exec": {"command": ["a"]}, "periodSeconds": 5});
    site.app.sync(std::slice::from_ref(&probed));
    site.alice.apply("other", &probed).success();
    site.app.sync(&[manifests::deployment("web")]);
    assert_eq!(findings(&site.record("web", "recorded")).len(), 2);
}
