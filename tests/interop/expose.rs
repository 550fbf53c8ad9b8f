//! In mode expose, Argo CD sees a hidden edit, shows it, and removes it.

use serde_json::{Value, json};

use crate::application::{Application, Mode, sync};
use crate::argo::{Argo, REMOTE, wait_for_baselines};
use crate::support::{Repo, User, manifests, wait_until};

const EXPOSED: &str = "driftlock.dev/exposed";
const KINDS: [&str; 3] = ["ConfigMap", "Deployment", "Secret"];

/// One of each of [`KINDS`].
fn objects(name: &str) -> [Value; 3] {
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {"a": "1"}});
    [manifests::config_map(name), manifests::deployment(name), secret]
}

/// Adds `stray` to each object: in Argo CD's UI, with kubectl, and with a patch. Changes a default too.
fn edit(application: &Application<'_>) {
    let alice = Argo::shared().cluster.user(User::Alice);
    let [settings, web, secret] = objects(application.mode.name);
    (application.edit_in_ui(&settings, &json!({"data": {"stray": "1"}}))).success();
    let deployment = format!("deploy/{}", application.mode.name);
    (alice.kubectl(&["-n", &application.namespace, "set", "env", &deployment, "stray=1"]))
        .success();
    let default = json!({"spec": {"revisionHistoryLimit": 3}});
    alice.merge_patch(&application.path_of(&web), &default).success();
    let key = json!({"stringData": {"stray": "hunter2"}});
    alice.merge_patch(&application.path_of(&secret), &key).success();
}

/// What the objects say, last-applied included.
fn content(application: &Application<'_>) -> [Value; 3] {
    objects(application.mode.name).map(|object| {
        let live = application.live(&object);
        json!([live["spec"], live["data"], live["metadata"]["annotations"]])
    })
}

/// What a further sync, or a further write, would change.
fn activity(application: &Application<'_>) -> Value {
    let live = application.get();
    let versions = objects(application.mode.name)
        .map(|object| application.live(&object)["metadata"]["resourceVersion"].take());
    json!([live["operation"], live["status"]["operationState"], versions])
}

fn a_sync_and_self_heal_remove_what_is_exposed(cluster: &str, flags: &[&str]) {
    let (argo, repo) = (Argo::shared(), Repo::new());
    let namespace = argo.cluster.namespace_in_mode("expose", "expose");
    for mode in Mode::ALL {
        repo.commit_manifests(mode.name, &objects(mode.name));
    }
    let fields = json!({"spec": {"destination": {"name": cluster}}});
    let applications = Application::in_each_mode(&namespace, &repo, &fields);
    sync(&applications);
    let guard = argo.guard(&namespace, flags);
    if !flags.is_empty() {
        wait_for_baselines(&guard);
    }
    let before = applications.each_ref().map(content);

    for application in &applications {
        edit(application);
        application.wait_for_out_of_sync(&KINDS);
        for kind in KINDS {
            let [live, predicted] = application.diff(kind);
            let told = format!("{kind} of {}:\n{live}\n{predicted}", application.name);
            // The label of that name is not handed over. The guard takes it off during the sync.
            let annotation = format!(r#""{EXPOSED}":"+"#);
            for shown in [r#""stray""#, &annotation] {
                assert!(live.contains(shown) && !predicted.contains(shown), "{told}");
            }
        }
    }
    sync(&applications);
    assert_eq!(applications.each_ref().map(content), before);

    for application in &applications {
        edit(application);
        application.change(&json!({"spec": {"syncPolicy": {"automated": {"selfHeal": true}}}}));
    }
    for (application, before) in applications.iter().zip(&before) {
        application.wait_for("the self-heal", |live| {
            (live.get("operation").is_none() && content(application) == *before).then_some(())
        });
        application.wait_for_out_of_sync(&[]);
    }
    // Each comparison is a chance for self-heal to run again.
    let settled = applications.each_ref().map(activity);
    for application in applications.iter().cycle().take(15) {
        assert_eq!(application.out_of_sync(), [""; 0], "{}", application.name);
    }
    assert_eq!(applications.each_ref().map(activity), settled);

    let edits = applications.len() * 4 * 2;
    // Where the UI shares the account, a replace is only presumed to be a sync's, and so is recorded.
    let of_edits = || {
        let mut records = guard.records();
        records.retain(|it| it["notes"] != json!(["presumed"]));
        records
    };
    wait_until("a record of each edit", || of_edits().len() >= edits);
    let records = of_edits();
    assert!(records.iter().all(|it| it["decision"] == "exposed"), "{records:#?}");
    assert_eq!(records.len(), edits);
}

#[test]
#[ignore = "needs a real Argo CD: set ARGOCD_BIN and run `make interop`"]
fn with_no_source() {
    a_sync_and_self_heal_remove_what_is_exposed("in-cluster", &[]);
}

#[test]
#[ignore = "needs a real Argo CD: set ARGOCD_BIN and run `make interop`"]
fn on_a_remote_cluster_with_argo_cds_api() {
    let flags = Argo::shared().api_flags(&["--argocd-cluster", REMOTE, "--argocd-namespace=none"]);
    a_sync_and_self_heal_remove_what_is_exposed(REMOTE, &flags);
}

#[test]
#[ignore = "needs a real Argo CD: set ARGOCD_BIN and run `make interop`"]
fn without_the_guard_argo_cd_misses_the_same_edits() {
    let (argo, repo) = (Argo::shared(), Repo::new());
    let (namespace, mode) = (argo.cluster.namespace("unguarded"), Mode::DEFAULT);
    repo.commit_manifests(mode.name, &objects(mode.name));
    let applications = [Application::create(&namespace, &repo, mode.name, mode, &json!({}))];
    sync(&applications);
    edit(&applications[0]);
    let edited = content(&applications[0]);
    wait_until("Argo CD to have seen the edits", || {
        applications[0].refresh();
        KINDS.iter().all(|kind| applications[0].diff(kind)[0].contains(r#""stray""#))
    });
    assert_eq!(applications[0].out_of_sync(), [""; 0]);
    sync(&applications);
    assert_eq!(content(&applications[0]), edited);
}

#[test]
#[ignore = "needs a real Argo CD: set ARGOCD_BIN and run `make interop`"]
fn an_operators_key_survives_the_sync_with_or_without_the_guard() {
    let (argo, repo) = (Argo::shared(), Repo::new());
    let namespace = argo.cluster.namespace_in_mode("shared", "expose");
    let secret =
        |name: &str| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}});
    for mode in Mode::ALL {
        repo.commit_manifests(mode.name, &[secret(mode.name)]);
    }
    // A replace wipes what Git does not say, with or without an exposure.
    let [applications @ .., _replace] = Application::in_each_mode(&namespace, &repo, &json!({}));
    sync(&applications);
    let mut guard = Some(argo.guard(&namespace, &argo.api_flags(&[])));
    wait_for_baselines(guard.as_ref().unwrap());
    let operator = argo.cluster.user(User::ControllerManager).with_user_agent("operator");
    let alice = argo.cluster.user(User::Alice);
    for is_guard_up in [true, false] {
        for application in &applications {
            let path = application.path_of(&secret(application.mode.name));
            let later = format!("later-{is_guard_up}");
            for (writer, key) in [(&operator, "password"), (&alice, "debug"), (&operator, &later)] {
                writer.merge_patch(&path, &json!({"stringData": {key: "1"}})).success();
            }
            application.wait_for_out_of_sync(&["Secret"]);
        }
        if !is_guard_up {
            guard = None;
        }
        sync(&applications);
        for application in &applications {
            let mut data = application.live(&secret(application.mode.name))["data"].take();
            let mut expected = json!({"password": "MQ==", "later-true": "MQ=="});
            if guard.is_none() {
                expected["later-false"] = json!("MQ==");
                data.as_object_mut().unwrap().remove("debug");
            }
            assert_eq!(data, expected, "{}", application.name);
        }
    }
}
