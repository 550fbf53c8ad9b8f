//! What the guard does when it has to ask the cluster, and may not.

use serde_json::json;

use super::review;
use crate::support::{App, Cluster, Guard, SyncMode, User, manifests, wait_until};

#[test]
fn a_failed_look_up_is_never_taken_for_an_answer() {
    let cluster = Cluster::shared();
    let namespace = cluster.namespace_in_mode("lookups", "enforce");
    let role = |verbs: &[&str]| {
        let role = json!({
            "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": namespace},
            "rules": [
                {"apiGroups": [""], "resources": ["namespaces"], "verbs": verbs},
                {"apiGroups": ["apiextensions.k8s.io", "driftlock.dev"], "resources": ["*"], "verbs": ["get", "list", "watch"]},
            ],
        });
        cluster.apply("test", &role).success();
    };
    role(&["list", "watch"]);
    let (name, account) =
        (format!("--clusterrole={namespace}"), format!("--serviceaccount={namespace}:guard"));
    cluster.kubectl(&["create", "clusterrolebinding", &namespace, &name, &account]).success();
    let guard = Guard::start_as(cluster, &cluster.service_account(&namespace, "guard"), &[]);
    guard
        .register_with(Some(&namespace), &["webhook.failurePolicy=Fail", "webhook.mutating=false"]);
    let (app, web) =
        (App::new(cluster, &namespace, SyncMode::Client), manifests::deployment("web"));
    app.sync(std::slice::from_ref(&web));

    // A namespace that the watch has not brought may just be new, and enforcing.
    let old = app.live(&web);
    let mut new = old.clone();
    new["spec"]["paused"] = json!(true);
    let elsewhere = review(&old, &new).replace(&namespace, "not-in-the-cache");
    let reply = guard.validate(elsewhere.clone());
    assert!(
        reply.status == 500 && reply.text.contains("cannot tell the namespace's mode"),
        "{reply:#?}"
    );
    assert!(guard.metric("driftlock_unknown_namespace_requests_total", &[]) > 0.0);
    role(&["get", "list", "watch"]);
    wait_until("the look-up", || guard.validate(elsewhere.clone()).succeeded());

    let scale = format!("{}/scale", app.path_of(&web));
    let scaled = cluster.user(User::Alice).merge_patch(&scale, &json!({"spec": {"replicas": 5}}));
    assert!(
        scaled.succeeded() && scaled.warnings.concat().contains("did not judge this"),
        "{scaled:#?}"
    );
}
