//! No sync is denied, what passes on a guess is recorded, and a person's tool is never a sync.

use std::slice::from_ref;

use serde_json::{Value, json};

use super::{Site, account, add};
use crate::scan::{findings, scan};
use crate::support::manifests::{application_crd, config_map, deployment};
use crate::support::{App, SyncMode, User, recorded, wait_until};

const DEPLOYER: &str = "arn:aws:sts::111122223333:assumed-role/deployer/1767000001";

#[test]
fn syncs_are_told_from_people() {
    let site = Site::new();
    a_destination_is_known_by_the_objects_that_it_lists(&site);
    the_accounts_of_other_installs_sync(&site);
    the_patch_before_a_server_side_sync_passes(&site);
    a_persons_tool_is_no_sync(&site);
    a_delete_that_passes_on_a_guess_is_recorded(&site);
}

fn the_accounts_of_other_installs_sync(site: &Site) {
    for (user, is_presumed) in [
        ("arn:aws:iam::111122223333:role/hub".to_owned(), true),
        (account("akuity", "argocd-application-controller"), true),
        (account("argocd", "cd-argocd-app-controller"), false),
    ] {
        for mode in SyncMode::ALL {
            let mut app = site.app("enforce", mode, &[]);
            app.client = site.cluster.impersonate(&user, &["editors"]);
            let mut settings = config_map("settings");
            for key in ["b", "c"] {
                settings["data"][key] = json!("1");
                app.sync(from_ref(&settings));
            }
            // Records come in order, so this one shows that the sync's would be there.
            site.person("bob").merge_patch(&app.path_of(&settings), &add("x", "1")).denial();
            let is_here = |it: &Value| it["application"] == app.name;
            site.guard.record(|it| is_here(it) && it["user"] == "bob");
            let is_presumed_sync =
                |it: &Value| is_here(it) && it["notes"].to_string().contains("presumed");
            assert_eq!(site.guard.records().iter().any(is_presumed_sync), is_presumed, "{user}");
            assert_eq!(app.diff(from_ref(&settings)), None);
        }
    }
}

fn the_patch_before_a_server_side_sync_passes(site: &Site) {
    let settings = config_map("settings");
    let app = site.app("enforce", SyncMode::Server, from_ref(&settings));
    let path = app.path_of(&settings);
    site.unseen("bob", "kubectl-client-side-apply").merge_patch(&path, &add("b", "1")).success();
    let mut entries = app.live(&settings)["metadata"]["managedFields"].take();
    let by_hand = entries.as_array_mut().unwrap().pop().unwrap();
    json_patch::merge(&mut entries[0]["fieldsV1"], &by_hand["fieldsV1"]);
    let patch = json!([{"op": "replace", "path": "/metadata/managedFields", "value": entries}]);
    assert!(site.person("bob").json_patch(&path, &patch).denial().contains("(tampered)"));
    let hub = site.cluster.impersonate(DEPLOYER, &["editors"]);
    hub.with_user_agent("argocd-application-controller").json_patch(&path, &patch).success();
    site.guard.record(|it| it["application"] == app.name && it["author"] == "sync");
}

fn a_persons_tool_is_no_sync(site: &Site) {
    let cluster = &site.cluster;
    let app = site.app("enforce", SyncMode::Client, &[deployment("web")]);
    let set_env = ["-n", &app.namespace, "set", "env", "deploy/web", "DEBUG=1"];
    for (client, flags) in [
        (
            cluster.impersonate(DEPLOYER, &["editors"]),
            &["--field-manager=argocd-application-controller"][..],
        ),
        (cluster.user(User::ArgoRemote), &[]),
        (cluster.user(User::Argo), &[]),
    ] {
        let denial = client.kubectl(&[&set_env[..], flags].concat()).failure();
        assert!(denial.contains("env[name=DEBUG]"), "{denial}");
    }
}

fn a_delete_that_passes_on_a_guess_is_recorded(site: &Site) {
    let admins = "arn:aws:sts::111122223333:assumed-role/argocd-admins/alice";
    for user in [admins, User::ArgoRemote.name()] {
        let settings = config_map("settings");
        let app = site.app("enforce", SyncMode::Client, from_ref(&settings));
        site.cluster.impersonate(user, &["editors"]).delete(&app.path_of(&settings)).success();
        let record = site.guard.record(|it| it["application"] == app.name);
        assert_eq!([&record["user"], &record["findings"][0]["change"]], [user, "deleted"]);
    }
}

/// Argo CD's own cluster is registered as `prod`. A CRD has no mark, so only the list shows it managed.
fn a_destination_is_known_by_the_objects_that_it_lists(site: &Site) {
    let (cluster, crd, settings) = (&site.cluster, recorded::widget_crd(), config_map("settings"));
    cluster.install_crd(&application_crd());
    cluster.post("/api/v1/namespaces", &json!({"metadata": {"name": "argocd"}}));
    let app = App::new(cluster, &cluster.namespace_in_mode("shop", "enforce"), SyncMode::Client);
    app.sync(&[settings.clone(), crd.clone()]);
    let listed = json!([
        {"kind": "ConfigMap", "namespace": app.namespace, "name": "settings", "status": "Synced"},
        {"group": "apiextensions.k8s.io", "kind": "CustomResourceDefinition", "name": crd["metadata"]["name"], "status": "Synced"},
    ]);
    // Both others list the same objects, as a fleet's Applications do.
    for (name, destination) in
        [(app.name.as_str(), "prod"), ("a-spoke", "edge"), ("empty", "in-cluster")]
    {
        let resources = if name == "empty" { json!([]) } else { listed.clone() };
        let application = json!({
            "apiVersion": "argoproj.io/v1alpha1", "kind": "Application",
            "metadata": {"name": name, "namespace": "argocd"},
            "spec": {"destination": {"name": destination, "namespace": app.namespace}},
            "status": {"resources": resources},
        });
        cluster.create(&application).success();
    }
    let (path, label) = (app.path_of(&crd), json!({"metadata": {"labels": {"stray": "1"}}}));
    wait_until("the CRD to be guarded", || {
        let reply = site.person("bob").merge_patch(&format!("{path}?dryRun=All"), &label);
        reply.text.contains(&format!("application {}", app.name))
    });
    site.unseen("bob", "kubectl-label").merge_patch(&path, &label).success();
    let result = cluster.driftlock(&["scan", "-A", "-o=json"]).exits(1).json();
    assert_eq!(findings(&result), ["widgets.example.com metadata.labels.stray"]);
    assert_eq!(result["elsewhere"][0]["name"], "a-spoke");
    scan(cluster, &app, &[], 0);
}
