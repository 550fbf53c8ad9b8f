//! `driftlock scan -A`, which needs a cluster of its own: its Reports, and a cluster that fails.

use serde_json::{Value, json};

use crate::scan::app;
use crate::support::manifests::config_map;
use crate::support::{Cluster, Options, SyncMode, run, wait_until};

pub fn report_crd(kind: &str, scope: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.openreports.io")},
        "spec": {"group": "openreports.io", "scope": scope, "names": {"kind": kind, "plural": plural},
                 "versions": [{"name": "v1alpha1", "served": true, "storage": true,
                               "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}}]},
    })
}

#[test]
fn a_cluster_is_scanned_through_its_whole_life() {
    let cluster = Cluster::private(Options::default());
    what_is_not_installed_is_named(&cluster);
    the_cron_job_keeps_bounded_reports_for_as_long_as_there_is_drift(&cluster);
    a_broken_aggregated_api_is_named_and_the_rest_is_scanned(&cluster);
    a_cluster_that_is_away_gets_one_sentence(&cluster);
}

fn what_is_not_installed_is_named(cluster: &Cluster) {
    let refusal = cluster.driftlock(&["scan", "-A", "--report"]).exits(2).stderr;
    assert!(refusal.contains("needs the Report and ClusterReport CRDs"), "{refusal}");
    let refusal = cluster.driftlock(&["scan", "-A", "--git"]).exits(2).stderr;
    assert_eq!(
        refusal,
        "error: the cluster has no Applications: if Argo CD runs elsewhere, pass --argocd-url\n"
    );
}

/// Runs the chart's CronJob by hand: its arguments, as its service account.
fn the_cron_job_keeps_bounded_reports_for_as_long_as_there_is_drift(cluster: &Cluster) {
    cluster.install_crd(&report_crd("Report", "Namespaced"));
    cluster.install_crd(&report_crd("ClusterReport", "Cluster"));
    cluster.post("/api/v1/namespaces", &json!({"metadata": {"name": "driftlock"}})).success();
    let mut chart = crate::support::helm_template(&["scan.enabled=true", "unmanaged=ignore"]);
    chart.retain(|object| {
        object["metadata"]["name"].as_str().unwrap().starts_with("driftlock-scan")
    });
    for object in &chart {
        cluster.create(object).success();
    }
    let job = chart.iter().find(|object| object["kind"] == "CronJob").unwrap();
    let args = job.pointer("/spec/jobTemplate/spec/template/spec/containers/0/args").unwrap();
    let args: Vec<_> = args.as_array().unwrap().iter().map(|arg| arg.as_str().unwrap()).collect();
    let account = cluster.service_account("driftlock", "driftlock-scan");
    wait_until("the role", || account.get("/api/v1/configmaps").succeeded());
    account.get("/api/v1/secrets").denial();

    let (app, map) = (app(cluster, SyncMode::Client), config_map("settings"));
    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "shop"}});
    app.sync(&[map.clone(), role.clone(), config_map("clean")]);
    let keys: Value = (0..300).map(|n| (format!("key-{n}"), "hunter2")).collect();
    cluster.merge_patch(&app.path_of(&map), &json!({"data": keys})).success();
    cluster
        .merge_patch(&app.path_of(&role), &json!({"metadata": {"labels": {"tier": "hunter2"}}}))
        .success();
    let log = account.driftlock(&args).success();
    assert!(!log.contains("hunter2") && !log.contains("Not scanned"), "{log}");
    let path =
        format!("/apis/openreports.io/v1alpha1/namespaces/{}/reports/driftlock", app.namespace);
    let cluster_path = "/apis/openreports.io/v1alpha1/clusterreports/driftlock";
    let report = cluster.get(&path).success();
    assert_eq!(
        (&report["summary"]["fail"], report["results"].as_array().unwrap().len()),
        (&json!(300), 250)
    );
    assert_eq!(report["results"][0]["resources"][0]["uid"], app.live(&map)["metadata"]["uid"]);
    assert_eq!(report["summary"]["pass"], 1);
    assert_eq!(cluster.get(cluster_path).success()["results"][0]["severity"], "low");
    assert!(!report.to_string().contains("hunter2"));
    assert_eq!(
        cluster.get(cluster_path).success()["results"][0]["properties"]["path"],
        "metadata.labels.tier"
    );
    account.driftlock(&args).success();
    assert_eq!(cluster.get(&path).success(), report, "an unchanged Report was written again");

    // A kind that can no longer be read keeps its results.
    cluster.driftlock(&["fix", "-A", "--yes"]).success();
    let rights = "/apis/rbac.authorization.k8s.io/v1/clusterroles/driftlock-scan";
    let text = cluster.get(rights).text.replace("\"rbac.authorization.k8s.io\"", "\"example.com\"");
    cluster.put(rights, &serde_json::from_str(&text).unwrap()).success();
    wait_until("the lost right", || account.get(rights).status == 403);
    account.driftlock(&args).success();
    assert_eq!((cluster.get(&path).status, cluster.get(cluster_path).status), (404, 200));
    let results = cluster.get(cluster_path).success()["results"].take();
    assert!(results.to_string().contains("metadata.labels.tier"), "{results}");
    let gap = json!({"policy": "hidden-drift", "result": "error", "resources": [], "message": "not scanned: ClusterRole: listing is forbidden"});
    assert!(results.as_array().unwrap().contains(&gap), "{results}");
    cluster.driftlock(&["scan", "-A", "--report"]).success();
    assert_eq!(cluster.get(cluster_path).status, 404);

    let by_hand =
        ["-n", &app.namespace, "create", "configmap", "flags", "--from-literal=a=hunter2"];
    cluster.kubectl(&by_hand).success();
    cluster.driftlock(&["scan", "-n", &app.namespace, "--report", "--unmanaged=record"]).exits(1);
    let result = cluster.get(&path).success()["results"][0].take();
    assert_eq!(
        (&result["policy"], &result["resources"][0]["name"]),
        (&json!("unmanaged"), &json!("flags"))
    );
    assert!(!result.to_string().contains("hunter2"));
}

fn a_cluster_that_is_away_gets_one_sentence(cluster: &Cluster) {
    cluster.stop_apiserver();
    let away = run(&mut cluster.driftlock_command(&["scan"])).exits(2).stderr;
    assert!(
        away.starts_with(&format!("error: cannot reach the cluster at {}: ", cluster.url)),
        "{away}"
    );
    assert_eq!(away.lines().count(), 1);
}

fn a_broken_aggregated_api_is_named_and_the_rest_is_scanned(cluster: &Cluster) {
    cluster.create(&json!({
        "apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": "v1.broken.example.com"},
        "spec": {"group": "broken.example.com", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 100,
                 "service": {"namespace": "default", "name": "absent"}},
    })).success();
    let result = crate::support::wait_for("discovery", || {
        let output = cluster.driftlock(&["scan", "-A", "-o", "json"]);
        (!output.succeeded()).then(|| output.exits(2).json())
    });
    assert_eq!(
        result["notScanned"],
        json!([{"apiVersion": "broken.example.com/v1", "reason": "its API server does not answer"}])
    );
    assert_eq!(result["scanned"], 3);
    cluster.driftlock(&["scan", "-A", "--exclude", "broken.example.com"]).success();
}
