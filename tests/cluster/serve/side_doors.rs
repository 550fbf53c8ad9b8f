//! The ways round an ordinary update, and kinds that come and change while the guard runs.

use serde_json::{Value, json};

use super::enforcing;
use crate::support::shop::Shop;
use crate::support::{manifests, wait_until};

#[test]
fn scale_status_deletecollection_and_terminating_objects_are_judged() {
    let shop = enforcing("doors");
    let Shop { alice, app, web, guard, .. } = &shop;
    let note = json!({"metadata": {"annotations": {"note": "x"}}});
    let status = format!("{web}/status");
    assert!(alice.merge_patch(&status, &note).denial().contains("metadata.annotations.note"));
    alice.merge_patch(&status, &json!({"status": {"replicas": 2}})).success();

    let (scale, five) = (format!("{web}/scale"), json!({"spec": {"replicas": 5}}));
    alice.merge_patch(&scale, &five).success();
    let record = guard.record(|record| record["findings"][0]["path"] == "spec.replicas");
    assert_eq!(
        [&record["object"]["kind"], &record["findings"][0]["visibility"]],
        ["Deployment", "visible"]
    );

    let mut held = manifests::config_map("held");
    held["metadata"]["finalizers"] = json!(["example.com/hold"]);
    app.sync(&[held.clone(), manifests::config_map("plain")]);
    let held = app.path_of(&held);
    alice.delete(&held).success();
    assert!(alice.merge_patch(&held, &json!({"data": {"b": "2"}})).denial().contains("data.b"));
    alice.merge_patch(&held, &json!({"metadata": {"finalizers": null}})).success();
    assert_eq!(alice.get(&held).status, 404);

    shop.set_cluster_policy(&json!({"mode": "Enforce", "scope": "All"}));
    let six = json!({"spec": {"replicas": 6}});
    wait_until("the scope", || {
        alice.merge_patch(&format!("{scale}?dryRun=All"), &six).status == 403
    });
    assert!(alice.merge_patch(&scale, &six).denial().contains("spec.replicas"));
    let all = format!("/api/v1/namespaces/{}/configmaps", shop.namespace);
    assert!(alice.delete(&all).denial().contains(&format!("ConfigMap {}/plain", shop.namespace)));
}

fn widget_crd(group: &str, ports: &Value, size: &Value) -> Value {
    let spec = json!({"type": "object", "properties": {"ports": ports, "size": size}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("widgets.{group}")},
        "spec": {
            "group": group, "scope": "Namespaced", "names": {"plural": "widgets", "kind": "Widget"},
            "versions": [{"name": "v1", "served": true, "storage": true,
                "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}}],
        },
    })
}

#[test]
fn a_crd_is_followed_from_its_creation_through_a_change_of_its_schema() {
    let shop = enforcing("schemas");
    let group = format!("{}.example.com", shop.namespace);
    let item =
        json!({"type": "object", "required": ["name"], "properties": {"name": {"type": "string"}}});
    let (mut ports, size) = (json!({"type": "array", "items": item}), json!({"type": "integer"}));
    shop.cluster.install_crd(&widget_crd(&group, &ports, &size));
    let widget = json!({"apiVersion": format!("{group}/v1"), "kind": "Widget", "metadata": {"name": "w"}, "spec": {"ports": [{"name": "a"}]}});
    shop.app.sync(std::slice::from_ref(&widget));
    let path = format!("{}?dryRun=All", shop.app.path_of(&widget));
    let add_port = || {
        shop.alice.merge_patch(&path, &json!({"spec": {"ports": [{"name": "a"}, {"name": "b"}]}}))
    };

    assert!(
        shop.alice.merge_patch(&path, &json!({"spec": {"size": 3}})).denial().contains("spec.size")
    );
    // Argo CD sees that an atomic list has grown, and not that a keyed one has.
    add_port().success();
    ports["x-kubernetes-list-type"] = json!("map");
    ports["x-kubernetes-list-map-keys"] = json!(["name"]);
    shop.cluster.install_crd(&widget_crd(&group, &ports, &size));
    wait_until("the new schema", || !add_port().succeeded());
    assert!(add_port().denial().contains("spec.ports[name=b]"));
}
