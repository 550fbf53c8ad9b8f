//! Everyday commands and buttons that mode `enforce` must let through.

use std::slice::from_ref;

use serde_json::{Value, json};

use super::Site;
use crate::scan::{findings, scan};
use crate::support::manifests::{application_crd, config_map, deployment};
use crate::support::{SyncMode, User};

#[test]
fn daily_work_passes() {
    let site = Site::new();
    a_dry_run_of_gits_manifest_passes(&site);
    the_ui_can_roll_a_child_application_back(&site);
    an_action_that_stamps_a_time_is_routine(&site);
    helms_marks_are_no_drift(&site);
    allow_needs_a_namespace_where_it_cannot_read_the_application(&site);
}

fn a_dry_run_of_gits_manifest_passes(site: &Site) {
    for sync in SyncMode::ALL {
        let git = [deployment("web")];
        let (app, bob) = (site.app("enforce", sync, &git), site.person("bob"));
        let run = |args: &[&str]| bob.kubectl_on(&[args, &["-n", &app.namespace]].concat(), &git);
        for diff in [run(&["diff"]), run(&["diff", "--server-side"])] {
            assert!(matches!(diff.code, Some(0 | 1)), "{}", diff.stderr);
        }
        let dry_run = run(&["apply", "--dry-run=server"]).exits(0).stderr;
        assert!(dry_run.contains("The real write would be denied"), "{dry_run}");
        assert!(run(&["apply"]).failure().contains("(tampered)"));
    }
}

fn the_ui_can_roll_a_child_application_back(site: &Site) {
    let child = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application",
        "metadata": {"name": "child"}, "spec": {"syncPolicy": {"automated": {"prune": true}}}});
    let app = site.app("enforce", SyncMode::Client, from_ref(&child));
    let patch = json!({"spec": {"syncPolicy": {"automated": {"enabled": false}}}});
    let denial = site.person("bob").merge_patch(&app.path_of(&child), &patch).denial();
    assert!(denial.contains("automated.enabled"), "{denial}");
    let ui = site.cluster.user(User::ArgoUi).with_user_agent("argocd-server");
    ui.merge_patch(&app.path_of(&child), &patch).success();
    let found = findings(&scan(&site.cluster, &app, &[], 1));
    assert_eq!(found, ["child spec.syncPolicy.automated.enabled"]);
}

fn crd(group: &str, kind: &str) -> Value {
    let (mut crd, plural) = (application_crd(), format!("{}s", kind.to_lowercase()));
    crd["metadata"]["name"] = json!(format!("{plural}.{group}"));
    crd["spec"]["group"] = json!(group);
    crd["spec"]["names"] = json!({"kind": kind, "plural": plural});
    crd
}

fn an_action_that_stamps_a_time_is_routine(site: &Site) {
    let ui = site.cluster.user(User::ArgoUi).with_user_agent("argocd-server");
    for (group, kind, annotation) in [
        ("postgresql.cnpg.io", "Cluster", "kubectl.kubernetes.io/restartedAt"),
        ("postgresql.cnpg.io", "Cluster", "cnpg.io/reloadedAt"),
        ("external-secrets.io", "ExternalSecret", "force-sync"),
        ("helm.toolkit.fluxcd.io", "HelmRelease", "reconcile.fluxcd.io/requestedAt"),
    ] {
        site.cluster.install_crd(&crd(group, kind));
        let object = json!({"apiVersion": format!("{group}/v1alpha1"), "kind": kind, "metadata": {"name": "a"}});
        let app = site.app("enforce", SyncMode::Client, from_ref(&object));
        let stamp = json!({"metadata": {"annotations": {annotation: "2027-01-05T17:00:00Z"}}});
        ui.merge_patch(&app.path_of(&object), &stamp).success();
        scan(&site.cluster, &app, &[], 0);
    }
}

fn helms_marks_are_no_drift(site: &Site) {
    let (app, mut installed) = (site.app("enforce", SyncMode::Client, &[]), config_map("settings"));
    installed["metadata"] = json!({
        "name": "settings", "namespace": app.namespace,
        "labels": {"app.kubernetes.io/managed-by": "Helm"},
        "annotations": {"meta.helm.sh/release-name": "shop", "meta.helm.sh/release-namespace": app.namespace},
    });
    site.cluster.with_user_agent("helm").create(&installed).success();
    app.sync(&[config_map("settings")]);
    assert_eq!(scan(&site.cluster, &app, &[], 0)["scanned"], 1);
    let other = json!({"metadata": {"labels": {"app.kubernetes.io/managed-by": "bob"}}});
    let denial = site.person("bob").merge_patch(&app.path_of(&installed), &other).denial();
    assert!(denial.contains("managed-by"), "{denial}");
}

fn allow_needs_a_namespace_where_it_cannot_read_the_application(site: &Site) {
    let (cluster, app) = (&site.cluster, site.app("enforce", SyncMode::Client, &[]));
    let rules = json!([{"apiGroups": ["driftlock.dev"], "resources": ["driftexceptions"], "verbs": ["create", "get"]}]);
    cluster.grant("on-call", "", &rules);
    let on_call = cluster.impersonate("on-call", &["system:authenticated"]);
    let allow = ["allow", "--app", &app.name, "--reason=INC-1"];
    let error = on_call.driftlock(&allow).exits(2).stderr;
    assert!(error.contains("Pass -n with the namespace"), "{error}");
    assert_eq!(
        cluster.get("/apis/driftlock.dev/v1alpha1/driftexceptions").json()["items"],
        json!([])
    );
    on_call.driftlock(&[&allow[..], &["-n", &app.namespace]].concat()).success();
}
