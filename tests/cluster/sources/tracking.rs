//! Which objects are Argo CD's, under each way of marking them.

use std::process::Command;

use serde_json::{Value, json};

use super::Site;
use crate::support::{Scratch, SyncMode, TRACKING_ID, manifests, run, tool, wait_until};

const INSTANCE: &str = "app.kubernetes.io/instance";
const INSTALLATION_ID: &str = "argocd.argoproj.io/installation-id";

impl Site {
    /// Has Argo CD write a `ConfigMap` with these marks, and no other.
    fn put(&self, name: &str, metadata: &Value) {
        let mut object = manifests::config_map(name);
        object["metadata"]["namespace"] = json!(self.name);
        json_patch::merge(&mut object["metadata"], metadata);
        (self.app.client.apply("argocd-controller", &object)).success();
    }

    fn id_of(&self, name: &str) -> String {
        format!("{0}:/ConfigMap:{0}/{name}", self.name)
    }

    #[track_caller]
    fn guards(&self, object: &Value) -> bool {
        let patch = json!({"metadata": {"annotations": {"stray": "1"}}});
        let denial = self.objection(object, &patch);
        (denial.inspect(|it| assert!(it.contains("+ metadata.annotations.stray"), "{it}")))
            .is_some()
    }

    /// Those of the `ConfigMap`s that are guarded.
    fn guarded<'a>(&self, names: &[&'a str]) -> Vec<&'a str> {
        let is_guarded = |name: &&str| self.guards(&manifests::config_map(name));
        names.iter().copied().filter(is_guarded).collect()
    }

    fn list(&self, resource: &Value) {
        self.set_application(&json!({"status": {"resources": [resource]}}));
    }
}

#[test]
fn under_both_annotation_methods_only_an_annotation_that_names_the_object_counts() {
    let site = Site::new("annotated", SyncMode::Server);
    let labels = json!({INSTANCE: site.name});
    let annotations = json!({TRACKING_ID: site.id_of("marked")});
    site.put("marked", &json!({"labels": labels, "annotations": annotations}));
    site.put("copied", &json!({"annotations": annotations}));
    site.put("labelled", &json!({"labels": labels}));
    for method in ["annotation", "annotation+label"] {
        let value = format!("argocd.trackingMethod={method}");
        let _guard = site.guard_with(&["--tracking-method", method], &[&value]);
        assert_eq!(site.guarded(&["marked", "copied", "labelled"]), ["marked"]);
    }
}

#[test]
fn every_installation_id_counts_unless_a_flag_names_one() {
    let site = Site::new("installations", SyncMode::Server);
    let names = ["none", "eu", "us"];
    for name in names {
        let id = Some(name).filter(|name| *name != "none");
        let annotations = json!({TRACKING_ID: site.id_of(name), INSTALLATION_ID: id});
        site.put(name, &json!({"annotations": annotations}));
    }
    for (flags, expected) in [(&["--installation-id=eu"][..], &["eu"][..]), (&[], &names)] {
        let _guard = site.guard(flags);
        assert_eq!(site.guarded(&names), expected);
    }
}

#[test]
fn under_label_tracking_a_plain_helm_install_is_none_of_our_business() {
    let site = Site::new("labelled", SyncMode::Server);
    let labels = json!({"labels": {INSTANCE: site.name}});
    site.put("synced", &labels);
    site.put("orphaned", &labels);
    let _guard = site.guard_with(&["--tracking-method=label"], &["argocd.trackingMethod=label"]);

    let chart = Scratch::new();
    chart.write("Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}");
    let mut released = manifests::config_map("released");
    json_patch::merge(&mut released["metadata"], &labels);
    for key in ["first", "second"] {
        released["data"][key] = json!("1");
        chart.write("templates/all.yaml", released.to_string());
        let mut helm = Command::new(tool("helm"));
        helm.args(["upgrade", "--install", &site.name, &chart.join(".")]);
        run(helm.args(["-n", &site.name, "--kubeconfig", &site.alice.kubeconfig])).success();
    }

    let names = ["synced", "orphaned", "released"];
    assert_eq!(site.guarded(&names), ["synced", "orphaned"], "by their manager");
    site.list(&json!({"kind": "ConfigMap", "namespace": site.name, "name": "synced"}));
    wait_until("the Application's word", || site.guarded(&names) == ["synced"]);
}

#[test]
fn the_tracking_label_can_be_another() {
    let site = Site::new("custom-label", SyncMode::Server);
    site.put("custom", &json!({"labels": {"example.com/app": site.name}}));
    site.put("usual", &json!({"labels": {INSTANCE: site.name}}));
    let _guard = site.guard_with(
        &["--tracking-method=label", "--tracking-label=example.com/app"],
        &["argocd.trackingMethod=label", "argocd.trackingLabel=example.com/app"],
    );
    assert_eq!(site.guarded(&["custom", "usual"]), ["custom"]);
}

#[test]
fn a_crd_is_managed_if_an_application_lists_it_or_else_if_argo_cd_wrote_it() {
    let site = Site::new("crds", SyncMode::Server);
    let [synced, adopted] = ["synced", "adopted"].map(|name| {
        let mut crd = manifests::application_crd();
        let group = format!("{name}.{}.example.com", site.name);
        crd["metadata"]["name"] = json!(format!("things.{group}"));
        crd["spec"]["group"] = json!(group);
        crd["spec"]["names"] = json!({"kind": "Thing", "plural": "things"});
        crd
    });
    site.app.sync(std::slice::from_ref(&synced));
    site.alice.create(&adopted).success();
    // With no Application there is no destination to take a mode from.
    let guard = site.guard(&["--default-mode=enforce"]);
    assert!(site.guards(&synced) && !site.guards(&adopted));

    drop(guard);
    let _guard = site.guard(&[]);
    let name = &adopted["metadata"]["name"];
    site.list(
        &json!({"group": "apiextensions.k8s.io", "kind": "CustomResourceDefinition", "name": name}),
    );
    wait_until("the Application's word", || site.guards(&adopted));
    assert!(!site.guards(&synced));
    let patch = json!({"metadata": {"annotations": {"stray": "1"}}});
    let denial = site.objection(&adopted, &patch).unwrap();
    assert!(denial.contains(&format!("application {}", site.name)), "{denial}");
}
