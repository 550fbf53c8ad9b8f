//! What mode expose leaves out, because the sync that should remove it would fail.

use serde_json::{Value, json};

use super::Site;
use crate::support::shop::resource;
use crate::support::{Cluster, Guard, Reply, SyncMode, User, manifests, recorded, wait_until};

#[track_caller]
fn assert_warns(reply: &Reply, reason: &str) {
    let has_reason = reply.warnings.iter().any(|it| it.contains(reason));
    assert!(reply.succeeded() && has_reason, "{reply:#?}");
}

#[test]
fn an_edit_to_older_drift_that_other_drift_needs_is_left_out_of_the_sync() {
    for sync in [SyncMode::Client, SyncMode::Server] {
        let site = Site::open("expose", sync, &[]);
        let git = manifests::deployment("web");
        site.app.sync(std::slice::from_ref(&git));
        let path = site.app.path_of(&git);
        let drift = |word: &str| {
            let container = json!({"name": "web", "volumeMounts": [{"name": "v", "mountPath": "/v"}], "livenessProbe": {"exec": {"command": [word]}, "periodSeconds": 5}});
            json!({"spec": {"template": {"spec": {"volumes": [{"name": "v", "configMap": {"name": word}}], "containers": [container]}}}})
        };
        site.cluster.user(User::ControllerManager).strategic_patch(&path, &drift("old")).success();
        let reply = site.alice.strategic_patch(&path, &drift("new"));
        assert_warns(&reply, "it changes older drift");
        site.app.sync(std::slice::from_ref(&git));
    }
}

#[test]
fn a_node_port_that_no_sync_can_take_back_is_not_exposed() {
    let site = Site::open("expose", SyncMode::Client, &[]);
    let git = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": {"type": "NodePort", "ports": [{"port": 80}]}});
    site.app.sync(std::slice::from_ref(&git));
    // The API server assigns the lowest ports last.
    let edit = json!({"spec": {"ports": [{"port": 80, "nodePort": 30007}]}});
    let reply = site.alice.strategic_patch(&site.app.path_of(&git), &edit);
    assert_warns(&reply, "It was not exposed");
    assert_eq!(site.app.diff(&[git]), None);
}

/// A strategic patch that adds these volumes, and mounts of those.
fn volumes(volumes: &[&str], mounts: &[&str]) -> Value {
    let volumes = Vec::from_iter(volumes.iter().map(|name| json!({"name": name, "emptyDir": {}})));
    let mounts = Vec::from_iter(mounts.iter().map(|name| json!({"name": name, "mountPath": name})));
    let container = json!({"name": "web", "volumeMounts": mounts});
    json!({"spec": {"template": {"spec": {"volumes": volumes, "containers": [container]}}}})
}

/// Its one mount is of a claim, so it has `volumeMounts` and no `volumes`.
fn stateful_set(name: &str) -> Value {
    let mut set = manifests::deployment(name);
    let claim =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    set["kind"] = json!("StatefulSet");
    set["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": claim}]);
    set["spec"]["template"]["spec"]["containers"][0]["volumeMounts"] =
        json!([{"name": "data", "mountPath": "/data"}]);
    set
}

#[test]
fn no_volume_is_exposed_whose_removal_would_strand_a_mount() {
    for sync in [SyncMode::Client, SyncMode::Server] {
        Guard::install_crds(Cluster::shared());
        let site = Site::open("expose", sync, &[]);
        let git = ["beside", "later"].map(stateful_set);
        site.app.sync(&git);
        let [beside, later] = git.each_ref().map(|it| site.app.path_of(it));
        let unjudged = site.cluster.user(User::ControllerManager);

        unjudged.strategic_patch(&beside, &volumes(&["a"], &["a"])).success();
        let reply = site.alice.strategic_patch(&beside, &volumes(&["b"], &[]));
        assert_warns(&reply, "The next sync or self-heal removes it");

        let reply = site.alice.strategic_patch(&later, &volumes(&["a"], &[]));
        assert_warns(&reply, "The next sync or self-heal removes it");
        let rule = json!({"allow": [{"paths": ["**.volumeMounts[*]"]}]});
        let mount = |query: &str| {
            site.alice.strategic_patch(&format!("{later}{query}"), &volumes(&["a"], &["a"]))
        };
        let mut policy = resource("ClusterDriftPolicy", "", &site.app.namespace, &rule);
        policy["spec"]["namespaceSelector"] =
            json!({"matchLabels": {"kubernetes.io/metadata.name": site.app.namespace}});
        site.cluster.create(&policy).success();
        wait_until("the policy", || mount("?dryRun=All").warnings.is_empty());
        mount("").success();
        let reply = site.alice.strategic_patch(&later, &volumes(&["c"], &["c"]));
        assert_warns(&reply, "without its volume");

        site.app.sync(&git);
        let left = &site.app.live(&git[0])["spec"]["template"]["spec"]["volumes"];
        assert_eq!(*left, json!([{"name": "a", "emptyDir": {}}]));
    }
}

#[test]
fn what_only_a_create_can_set_is_not_exposed() {
    let site = Site::open("expose", SyncMode::Client, &[]);
    let mut crd = recorded::widget_crd();
    crd["metadata"]["name"] = json!("anchors.example.com");
    crd["spec"]["names"] = json!({"kind": "Anchor", "plural": "anchors"});
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"] = json!({
        "type": "object", "properties": {"size": {"type": "integer"}, "zone": {"type": "string", "maxLength": 9}},
        "x-kubernetes-validations": [{"rule": "has(self.zone) == has(oldSelf.zone)"}],
    });
    site.cluster.install_crd(&crd);

    let named = |mut manifest: Value| {
        manifest["metadata"]["name"] = json!(site.app.namespace);
        manifest
    };
    let pod = json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "task", "image": "task:1"}]}});
    let tier = json!({"tier": "hot"});
    let cases = [
        (
            stateful_set("parallel"),
            json!({"spec": {"podManagementPolicy": "Parallel", "serviceName": "db"}}),
        ),
        (
            manifests::deployment("web"),
            json!({"spec": {"selector": {"matchLabels": tier}, "template": {"metadata": {"labels": tier}}}}),
        ),
        (
            named(json!({"apiVersion": "v1", "kind": "Secret", "data": {"a": "MQ=="}})),
            json!({"type": "kubernetes.io/basic-auth", "data": {"username": "MQ=="}}),
        ),
        (
            named(
                json!({"apiVersion": "v1", "kind": "ResourceQuota", "spec": {"hard": {"pods": "9"}}}),
            ),
            json!({"spec": {"scopes": ["BestEffort"]}}),
        ),
        (
            named(json!({"apiVersion": "batch/v1", "kind": "Job", "spec": {"template": pod}})),
            json!({"spec": {"completionMode": "Indexed", "completions": 3, "selector": null, "template": {"metadata": null}}}),
        ),
        (
            named(
                json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "provisioner": "example.com/disk"}),
            ),
            json!({"parameters": tier, "reclaimPolicy": "Retain", "volumeBindingMode": "WaitForFirstConsumer"}),
        ),
        (
            named(json!({"apiVersion": "example.com/v1", "kind": "Anchor", "spec": {"size": 1}})),
            json!({"spec": {"zone": "north"}}),
        ),
    ];
    let git = cases.each_ref().map(|(git, _)| git.clone());
    site.app.sync(&git);
    for (git, edit) in &cases {
        let mut copy = site.app.live(git);
        let new =
            json!({"uid": null, "resourceVersion": null, "managedFields": null, "labels": null});
        json_patch::merge(&mut copy["metadata"], &new);
        json_patch::merge(&mut copy, edit);
        let path = format!("{}?propagationPolicy=Background", site.app.path_of(git));
        site.alice.delete(&path).success();
        assert_warns(&site.alice.create(&copy), "would not let a sync undo it");
    }
    site.app.sync(&git);
}

#[test]
fn a_field_that_a_crd_rule_reads_is_not_exposed() {
    let site = Site::open("expose", SyncMode::Client, &[]);
    let mut crd = recorded::widget_crd();
    crd["metadata"]["name"] = json!("vaults.example.com");
    crd["spec"]["names"] = json!({"kind": "Vault", "plural": "vaults"});
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"] = json!({
        "type": "object",
        "properties": {"size": {"type": "integer"}, "note": {"type": "string"}, "sealed": {"type": "boolean"}},
        "x-kubernetes-validations": [{"rule": "!has(oldSelf.sealed) || has(self.sealed)"}],
    });
    site.cluster.install_crd(&crd);
    let git = [
        json!({"apiVersion": "example.com/v1", "kind": "Vault", "metadata": {"name": "v"}, "spec": {"size": 1}}),
    ];
    site.app.sync(&git);
    let set =
        |spec: Value| site.alice.merge_patch(&site.app.path_of(&git[0]), &json!({"spec": spec}));
    assert_warns(&set(json!({"sealed": true})), "would not let a sync undo it");
    assert_warns(&set(json!({"note": "x"})), "The next sync or self-heal removes it");
    site.app.sync(&git);
    assert_eq!(site.app.live(&git[0])["spec"], json!({"size": 1, "sealed": true}));
}
