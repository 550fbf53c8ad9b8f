//! `driftlock status`, which looks at the whole cluster and so needs one of its own.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::set_mode;
use crate::support::remote::{Remote, respond};
use crate::support::shop::resource;
use crate::support::{App, Client, Cluster, Guard, Options, SyncMode, manifests, wait_for};

/// Waits for a check in this state that says `detail`. Returns the exit status and the output.
#[track_caller]
fn await_check(client: &Client, state: &str, name: &str, detail: &str) -> (i32, Value) {
    wait_for(&format!("{state} {name}: {detail}"), || {
        let output = client.driftlock(&["status", "-o", "json"]);
        let status = output.json();
        let check = status["checks"].as_array().unwrap().iter().find(|check| {
            check["state"] == state
                && check["name"] == name
                && check["detail"].to_string().contains(detail)
        })?;
        assert_eq!(check["remedy"].is_string(), state != "ok", "{check}");
        Some((output.code.unwrap(), status))
    })
}

#[test]
fn status_names_each_fault_with_its_remedy() {
    let cluster = Cluster::private(Options::default());
    assert_eq!(await_check(&cluster, "problem", "validating", "is not registered").0, 1);

    Guard::install_crds(&cluster);
    let shop = cluster.namespace_in_mode("shop", "enforce");
    let mut guard = Guard::start(&cluster, &["--default-mode=warn"]);
    guard.register_with(None, &[]);
    let expires_at =
        (Timestamp::now() + SignedDuration::from_hours(1)).strftime("%FT%TZ").to_string();
    let exception = json!({"match": {"kinds": ["ConfigMap"], "names": ["a"]}, "users": ["bob"], "reason": "INC-42", "expiresAt": expires_at});
    cluster.create(&resource("DriftException", &shop, "night", &exception)).success();
    let (code, status) = await_check(&cluster, "ok", "probe", "reached driftlock");
    assert_eq!(code, 0, "{status:#}");
    for (name, mode, source) in [
        (shop.as_str(), "enforce", "label"),
        ("default", "warn", "--default-mode"),
        ("kube-system", "excluded", "namespaceSelector"),
    ] {
        let row = json!({"name": name, "mode": mode, "source": source});
        assert!(status["namespaces"].as_array().unwrap().contains(&row), "{status:#}");
    }
    assert_eq!(
        status["exceptions"],
        json!([{"namespace": shop, "name": "night", "expiresAt": expires_at, "reason": "INC-42"}])
    );
    let text = cluster.driftlock(&["status"]).success();
    println!("{text}");
    assert!(text.contains(&format!("{shop}/night")) && !text.contains('\x1b'), "{text}");
    assert!(!guard.process.stdout().contains("driftlock-probe"), "the probe leaves no record");
    await_check(&cluster, "warning", "baselines", "ignoreDifferences cannot be read");

    let nobody = cluster.impersonate("nobody", &["system:authenticated"]);
    assert_eq!(await_check(&nobody, "unknown", "probe", "403").0, 2);

    let (app, settings) =
        (App::new(&cluster, &shop, SyncMode::Client), manifests::config_map("settings"));
    app.sync(std::slice::from_ref(&settings));
    let path = format!("{}?fieldManager=argocd-controller", app.path_of(&settings));
    let edit =
        cluster.impersonate("hub", &["editors"]).merge_patch(&path, &json!({"data": {"b": "2"}}));
    assert!(edit.denial().contains("--argocd-user"));
    assert_eq!(await_check(&cluster, "problem", "argocd-users", "hub").0, 1);
    let binding =
        ["create", "rolebinding", "tenant", "--clusterrole=cluster-admin", "--user=tenant"];
    cluster.kubectl(&binding).success();
    let tenant = cluster.impersonate("tenant", &["system:authenticated"]);
    let (_, status) = await_check(&tenant, "problem", "argocd-users", "shown only to");
    assert!(!status.to_string().contains(r#"\"hub\""#), "{status:#}");

    set_mode(&cluster, &shop, "strict");
    await_check(&cluster, "problem", "modes", "strict");

    cluster.post("/api/v1/namespaces", &json!({"metadata": {"name": "argocd"}})).success();
    let argocd_cm = json!({"metadata": {"name": "argocd-cm"}, "data": {"application.resourceTrackingMethod": "label"}});
    cluster.post("/api/v1/namespaces/argocd/configmaps", &argocd_cm).success();
    await_check(&cluster, "ok", "argocd-tracking", "follows the Argo CD in argocd");

    guard.process.signal("KILL");
    guard.process.wait();
    assert_eq!(await_check(&cluster, "problem", "probe", "passed without the guard").0, 1);

    drop(guard);
    let argocd = Remote::start(None, |_| respond(401, ""));
    let guard =
        Guard::start(&cluster, &["--argocd-url", &argocd.url, "--tracking-method=annotation"]);
    guard.register_with(None, &[]);
    await_check(&cluster, "problem", "baselines", "does not accept the token");
    await_check(&cluster, "problem", "argocd-tracking", "resourceTrackingMethod");
}
