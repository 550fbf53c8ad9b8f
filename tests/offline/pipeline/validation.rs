//! What is invalid gives 1, and what could not be checked gives 2.

use serde_json::{Value, json};

use super::{Pipeline, SERVER, assert_says, config_map, reasons};
use crate::support::manifests::deployment;

fn with(mut manifest: Value, patch: &Value) -> String {
    json_patch::merge(&mut manifest, patch);
    manifest.to_string()
}

fn widget(version: &str, spec: &Value) -> String {
    json!({"apiVersion": format!("example.com/{version}"), "kind": "Widget", "metadata": {"name": "w"}, "spec": spec}).to_string()
}

fn shop() -> Pipeline {
    let pipeline = Pipeline::new(&[("shop/a.yaml", &config_map("a", "1"))]);
    pipeline.add_application("shop", &json!({}));
    pipeline
}

#[test]
fn an_application_that_cannot_be_read_is_not_passed_over() {
    let pipeline = shop();
    pipeline.add_application("cart", &json!({"spec": {"project": ["default"]}}));
    pipeline.propose(&[("cart/a.yaml", &config_map("a", "1"))]);
    assert_says(&pipeline.diff(&[]).exits(2).stderr, "one of the Applications has a field");
}

#[test]
fn built_in_kinds_need_no_cluster() {
    let pipeline = shop();
    let container = json!({"name": "web", "image": "web:1", "resources": {"limits": {"cpu": 1}},
        "livenessProbe": {"httpGet": {"port": 80}}});
    pipeline.propose(&[(
        "shop/b.json",
        &with(
            deployment("web"),
            &json!({"spec": {"template": {"spec": {"containers": [container]}}}}),
        ),
    )]);
    pipeline.json(0);

    let mistakes = [
        json!({"apiVersion": "extensions/v1beta1"}),
        json!({"apiVersion": "app/v1"}),
        json!({"apiVersion": "apps/v1beta2"}),
        json!({"kind": "Deploymnet"}),
        json!({"spec": {"replicas": "2", "replicaz": 2}}),
    ];
    let all =
        mistakes.iter().enumerate().map(|(at, it)| with(deployment(&format!("web-{at}")), it));
    pipeline.propose(&[("shop/b.json", &Vec::from_iter(all).join("\n"))]);
    let found = reasons(&pipeline.json(1), "invalid");
    assert_eq!(
        found.matches("apiVersion Kubernetes has no such kind in this version").count(),
        4,
        "{found}"
    );
    assert_says(
        &found,
        "spec.replicas it has to be a number\nspec.replicaz there is no such field",
    );
}

#[test]
fn a_kind_without_a_schema_passes_only_if_the_user_says_so() {
    let pipeline = shop();
    pipeline.propose(&[("shop/w.json", &widget("v1", &json!({})))]);
    assert_eq!(reasons(&pipeline.json(2), "notValidated"), "no schema of its kind can be had");
    assert_says(
        &pipeline.diff(&["--skip-validation=*.example.org"]).exits(2).stdout,
        "pass --skip-validation",
    );
    pipeline.diff(&["--skip-validation=Gadget,*.example.com"]).success();

    let apis = json!({"serverVersion": "1.34", "apiVersions": ["v1", "v1/ConfigMap", "example.com/v2/Widget"]});
    pipeline.list("clusters", json!({"name": "in-cluster", "server": SERVER, "info": apis}));
    assert_says(
        &reasons(&pipeline.json(1), "invalid"),
        "the cluster has no such kind in this version",
    );

    let option = json!({"metadata": {"annotations": {"argocd.argoproj.io/sync-options": "SkipDryRunOnMissingResource=true"}}});
    pipeline.propose(&[("shop/w.json", &with(widget("v1", &json!({})).parse().unwrap(), &option))]);
    pipeline.json(0);
}

#[test]
fn a_crd_is_found_in_the_change_or_in_another_application() {
    let spec = json!({"type": "object", "properties": {"size": {"type": "integer"}}});
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
    let version =
        |name, served| json!({"name": name, "served": served, "storage": served, "schema": schema});
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "widgets.example.com"},
        "spec": {"group": "example.com", "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [version("v1", true), version("v0", false)]},
    });
    let (pipeline, text) = (shop(), crd.to_string());
    pipeline
        .propose(&[("shop/crd.json", &text), ("shop/w.json", &widget("v1", &json!({"size": 1})))]);
    pipeline.json(0);

    pipeline.origin.commit(&[("operator/crd.json", &text)]);
    pipeline.add_synced("operator", &[crd], &json!({}));
    for (manifest, expected) in [
        (widget("v1", &json!({"size": 1})), ""),
        (widget("v1", &json!({"sise": 1})), "spec.sise there is no such field"),
        (widget("v0", &json!({})), "apiVersion its CRD does not serve this version"),
    ] {
        pipeline.propose(&[("shop/w.json", &manifest)]);
        assert_eq!(reasons(&pipeline.json((!expected.is_empty()).into()), "invalid"), expected);
    }
}

#[test]
fn recreate_fails_on_a_running_deployment_only_under_server_side_apply() {
    for (options, status) in [(json!([]), 0), (json!(["ServerSideApply=true"]), 1)] {
        let pipeline = Pipeline::new(&[("shop/web.json", &deployment("web").to_string())]);
        pipeline.add_synced(
            "shop",
            &[deployment("web")],
            &json!({"spec": {"syncPolicy": {"syncOptions": options}}}),
        );
        pipeline.propose(&[(
            "shop/web.json",
            &with(deployment("web"), &json!({"spec": {"strategy": {"type": "Recreate"}}})),
        )]);
        let found = reasons(&pipeline.json(status), "invalid");
        assert_eq!(found.starts_with("spec.strategy.rollingUpdate"), status == 1, "{found}");
    }
}

fn with_container(name: &str, fields: &Value) -> String {
    let mut container = json!({"name": "web", "image": "web:1"});
    json_patch::merge(&mut container, fields);
    with(deployment(name), &json!({"spec": {"template": {"spec": {"containers": [container]}}}}))
}

#[test]
fn values_that_the_api_server_refuses_need_no_cluster() {
    let labels = |labels: Value| json!({"spec": {"template": {"metadata": {"labels": labels}}}});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "data": {"a": "hunter2"}});
    let mistakes = [
        (deployment("My_App").to_string(), "metadata.name it has to be at most 253"),
        (
            with(deployment("a"), &json!({"spec": {"selector": {"matchLabels": {"b": "c"}}}})),
            "the selector does not match",
        ),
        (
            with(deployment("b"), &labels(json!({"chart": "1.0+2"}))),
            "labels.chart it has to be at most 63",
        ),
        (
            with(deployment("c"), &json!({"metadata": {"namespace": "{{env}}"}})),
            "metadata.namespace",
        ),
        (
            with_container("d", &json!({"resources": {"limits": {"memory": "1GB"}}})),
            "it has to be a quantity",
        ),
        (
            with_container(
                "e",
                &json!({"resources": {"limits": {"cpu": 1}, "requests": {"cpu": "1100m"}}}),
            ),
            "above its limit",
        ),
        (
            with_container("f", &json!({"volumeMounts": [{"name": "v", "mountPath": "/v"}]})),
            "no such volume",
        ),
        (
            with_container("g", &json!({"imagePullPolicy": "always"})),
            "one of Always, IfNotPresent, Never",
        ),
        (with_container("h", &json!({"image": null})), "image it is required"),
        (with_container("i", &json!({"volumes": []})), "volumes there is no such field"),
        (
            json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "my.app"}})
                .to_string(),
            "metadata.name it has to be at most 63",
        ),
        (secret.to_string(), "data.a it has to be base64"),
    ];
    let pipeline = shop();
    pipeline
        .propose(&[("shop/b.json", &Vec::from_iter(mistakes.iter().map(|it| &*it.0)).join("\n"))]);
    let found = reasons(&pipeline.json(1), "invalid");
    for (_, reason) in mistakes {
        assert_says(&found, reason);
    }
}

#[test]
fn a_field_that_may_be_newer_than_the_schemas_is_not_validated() {
    let pipeline = shop();
    pipeline.propose(&[("shop/b.json", &with_container("web", &json!({"laterInvention": 1})))]);
    assert_says(&reasons(&pipeline.json(2), "notValidated"), "laterInvention may be newer");
    let apis =
        json!({"serverVersion": "1.34", "apiVersions": ["v1/ConfigMap", "apps/v1/Deployment"]});
    pipeline.list("clusters", json!({"name": "in-cluster", "server": SERVER, "info": apis}));
    assert_says(&reasons(&pipeline.json(1), "invalid"), "laterInvention there is no such field");
}

#[test]
fn waiting_for_a_crd_does_not_excuse_a_version_that_kubernetes_has_dropped() {
    let pipeline = shop();
    let metadata = json!({"name": "a", "annotations": {"argocd.argoproj.io/sync-options": "SkipDryRunOnMissingResource=true"}});
    let ingress =
        json!({"apiVersion": "networking.k8s.io/v1beta1", "kind": "Ingress", "metadata": metadata});
    pipeline.propose(&[("shop/b.json", &ingress.to_string())]);
    assert_says(&reasons(&pipeline.json(1), "invalid"), "no such kind in this version");
}

#[test]
fn argo_cds_own_kinds_need_no_cluster() {
    let pipeline = shop();
    pipeline.add_application("root", &json!({}));
    pipeline.origin.commit(&[("root/a.yaml", &config_map("b", "1"))]);
    for (policy, expected) in
        [("automated", ""), ("automatd", "spec.syncPolicy.automatd there is no such field")]
    {
        let child =
            pipeline.manifest("shop", &json!({"spec": {"syncPolicy": {policy: {"prune": true}}}}));
        pipeline.propose(&[("root/shop.json", &child.to_string())]);
        assert_eq!(reasons(&pipeline.json((!expected.is_empty()).into()), "invalid"), expected);
    }
}

#[test]
fn a_field_that_cannot_change_is_found_without_a_cluster() {
    let set = |size: &str, mode: Option<&str>| {
        let claim = json!({"metadata": {"name": "data"}, "spec": {"volumeMode": mode, "resources": {"requests": {"storage": size}}}});
        with(
            deployment("db"),
            &json!({"kind": "StatefulSet", "spec": {"serviceName": "db", "volumeClaimTemplates": [claim]}}),
        )
    };
    let pipeline = Pipeline::new(&[("shop/db.json", &set("1Gi", None))]);
    pipeline.add_synced("shop", &[set("1Gi", None).parse().unwrap()], &json!({}));
    pipeline.propose(&[("shop/db.json", &set("1024Mi", Some("Filesystem")))]);
    pipeline.json(0);
    pipeline.propose(&[("shop/db.json", &set("2Gi", None))]);
    assert_says(
        &reasons(&pipeline.json(1), "invalid"),
        "spec.volumeClaimTemplates it cannot be changed",
    );
}

#[test]
fn an_immutable_secret_keeps_its_values() {
    let secret = |value: &str, team: &str| {
        let metadata = json!({"name": "login", "labels": {"team": team}});
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "immutable": true, "stringData": {"a": value}})
    };
    let pipeline = Pipeline::new(&[("shop/login.json", &secret("first", "a").to_string())]);
    pipeline.add_synced("shop", &[secret("first", "a")], &json!({}));
    pipeline.propose(&[("shop/login.json", &secret("first", "b").to_string())]);
    pipeline.json(0);
    pipeline.propose(&[("shop/login.json", &secret("second", "a").to_string())]);
    assert_says(&reasons(&pipeline.json(1), "invalid"), "it cannot be changed");
}

#[test]
fn a_binding_can_get_another_role_unless_it_is_applied_server_side() {
    let binding = |role: &str| {
        let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": role});
        json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "metadata": {"name": "a:B"}, "roleRef": role})
    };
    for (options, status) in [(json!([]), 0), (json!(["ServerSideApply=true"]), 1)] {
        let pipeline = Pipeline::new(&[("shop/a.json", &binding("view").to_string())]);
        let policy = json!({"spec": {"syncPolicy": {"syncOptions": options}}});
        pipeline.add_synced("shop", &[binding("view")], &policy);
        pipeline.propose(&[("shop/a.json", &binding("edit").to_string())]);
        let found = reasons(&pipeline.json(status), "invalid");
        assert_eq!(found.starts_with("roleRef it cannot be changed"), status == 1, "{found}");
    }
}
