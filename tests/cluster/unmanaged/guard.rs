//! A person's create at the guard, and what the history makes of it.

use serde_json::{Value, json};

use super::{Site, lines, shop};
use crate::support::manifests::config_map;
use crate::support::shop::resource;
use crate::support::{Guard, wait_until};

fn guarded(site: &Site, values: &[&str]) -> Guard {
    let (cluster, app) = (site.project.cluster, &site.project.app);
    Guard::install_crds(cluster);
    let guard = Guard::start(cluster, &["--unmanaged=record", "--argocd-cluster", &app.name]);
    guard.register_with(Some(&app.namespace), values);
    guard
}

/// The stored entries of unmanaged objects, as `NAME STATE`.
fn stored(site: &Site) -> Vec<String> {
    let namespace = &site.project.app.namespace;
    let path =
        format!("/apis/driftlock.dev/v1alpha1/namespaces/{namespace}/drifthistories/driftlock");
    let history = site.alice.get(&path).json();
    let entries = history["entries"].as_array().into_iter().flatten();
    let line = |it: &Value| format!("{} {}", it["object"]["name"], it["state"]).replace('"', "");
    entries.filter(|it| it["unmanaged"] == true).map(line).collect()
}

#[test]
fn a_create_stays_in_the_history_until_it_is_gone_or_in_git() {
    let site = shop();
    let (guard, app) = (guarded(&site, &[]), &site.project.app);
    for command in [
        "create serviceaccount empty",
        "create secret generic login --from-literal=password=hunter2",
        "create configmap flags --from-literal=a=1",
        "delete configmap/settings",
        "create configmap settings --from-literal=a=1",
    ] {
        assert_eq!(site.kubectl(command).exits(0).stderr, "");
    }
    let record = guard.record(|it| it["object"]["name"] == "empty");
    assert_eq!(
        (&record["application"], &record["findings"][0]["unmanaged"]),
        (&Value::Null, &json!(true))
    );
    wait_until("the entries", || {
        stored(&site) == ["empty live", "login live", "flags live", "settings live"]
    });
    let gauge = || {
        guard.metric("driftlock_live_unmanaged_objects", &[("object_namespace", &app.namespace)])
    };
    wait_until("the gauge", || (gauge() - 4.0).abs() < 0.5);

    let result = site.scan(&["--user=alice@example.com"], 1);
    assert!(
        lines(&result, "unmanaged").contains(&"created ServiceAccount/empty medium".to_owned())
    );
    assert_eq!(lines(&result, "unmanaged").len(), 4);
    assert_eq!(lines(&site.scan(&["--user=bob"], 0), "unmanaged"), [""; 0]);

    site.kubectl("delete secret/login").success();
    app.sync(&[config_map("flags"), config_map("settings")]);
    wait_until("their ends", || {
        stored(&site) == ["empty live", "login gone", "flags inGit", "settings inGit"]
    });
    let log = |state| site.run_as(&site.alice, "log", &["--state", state]).success();
    assert!(
        log("live").contains("/empty: created") && !log("live").contains("login"),
        "{}",
        log("live")
    );
    assert!(
        log("gone").lines().all(|it| it.len() <= 100) && log("gone").contains("undone by alice")
    );
}

#[test]
fn judge_denies_only_a_persons_lasting_object_and_a_dead_guard_nothing() {
    let site = shop();
    let (cluster, app) = (site.project.cluster, &site.project.app);
    let operator =
        cluster.pod(&app.namespace, "operator", "operator:1").with_user_agent("operator");
    let rules = json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["create"]}]);
    cluster.grant(
        &format!("system:serviceaccount:{}:operator", app.namespace),
        &app.namespace,
        &rules,
    );
    cluster.service_account(&app.namespace, "default");
    let mut guard = guarded(&site, &["webhook.failurePolicy=Fail"]);
    let create = |name: &str| site.kubectl(&format!("create configmap {name} --from-literal=a=1"));
    let probe = || create("probe --dry-run=server").stderr;
    let set_policy = |spec: Value| {
        cluster.apply("test", &resource("DriftPolicy", &app.namespace, "p", &spec)).success()
    };

    set_policy(json!({"mode": "Enforce"}));
    wait_until("the warning", || probe().contains("Warning: ConfigMap"));
    create("warned").success();
    set_policy(json!({"mode": "Enforce", "unmanaged": "Judge", "allow": [{"names": ["tmp-*"]}]}));
    wait_until("the denial", || probe().contains("denied"));
    let denial = create("flags").failure();
    assert!(
        denial.contains("flags is not in Git") && denial.contains("allow --create configmap/flags"),
        "{denial}"
    );

    for command in [
        "run debug --image=tool",
        "create job once --image=tool",
        "delete configmap/settings",
        "auth whoami",
    ] {
        site.kubectl(command).success();
    }
    create("tmp-1").success();
    assert!(create("settings").exits(0).stderr.contains("lacks Argo CD's mark"));
    let collection = format!("/api/v1/namespaces/{}/configmaps", app.namespace);
    operator
        .post(&collection, &json!({"metadata": {"name": "state"}, "data": {"a": "1"}}))
        .success();
    site.alice
        .driftlock(&[
            "allow",
            "--create",
            "configmap/flags",
            "-n",
            &app.namespace,
            "--reason=INC-1",
        ])
        .success();
    wait_until("the exception", || create("flags").succeeded());
    wait_until("the history", || stored(&site).contains(&"flags live".to_owned()));
    assert_eq!(
        lines(&site.scan(&["configmaps"], 1), "unmanagedExcepted"),
        ["created ConfigMap/flags medium web"]
    );

    let calls = || guard.metric("driftlock_requests_total", &[("webhook", "unmanaged")]);
    let before = calls();
    let owner = json!([{"apiVersion": "v1", "kind": "Pod", "name": "debug", "uid": "1"}]);
    site.alice
        .post(&collection, &json!({"metadata": {"name": "owned", "ownerReferences": owner}}))
        .success();
    let publisher = "system:serviceaccount:kube-system:root-ca-cert-publisher";
    cluster
        .impersonate(publisher, &["editors"])
        .post(&collection, &json!({"metadata": {"name": "ca"}}))
        .success();
    app.sync(&[config_map("synced")]);
    assert!(calls() <= before, "they have reached the guard");

    guard.process.signal("KILL");
    guard.process.wait();
    create("unseen").success();
    let mut copy = app.marked(&config_map("synced"));
    copy["metadata"]["name"] = json!("copy");
    site.alice.create(&copy).success();
    assert!(
        site.kubectl("label configmap/synced a=1").failure().contains("failed calling webhook")
    );
}
