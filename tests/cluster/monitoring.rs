//! The chart's alerts and dashboard, in promtool and in a real Prometheus.

use std::process::Command;

use regex::Regex;
use serde_json::{Value, json};

use crate::support::{
    App, Cluster, Daemon, Guard, Options, Scratch, SyncMode, User, free_port, http_get, manifests,
    repository, run, tool, wait_for, wait_until,
};

#[test]
#[ignore = "needs promtool: run `make test-outputs`"]
fn the_alerts_fire_when_they_should() {
    let mut promtool = Command::new(tool("promtool"));
    run(promtool.args(["test", "rules"]).arg(repository("tests/fixtures/alerts.yaml"))).success();
}

#[test]
fn every_query_has_an_answer_from_two_replicas() {
    let cluster = Cluster::private(Options::default());
    Guard::install_crds(&cluster);
    let replicas = [(); 2].map(|()| Guard::start(&cluster, &["--git"]));
    replicas[0].register_with(None, &[]);
    let (app, web) = (
        App::new(&cluster, &cluster.namespace("shop"), SyncMode::Client),
        manifests::deployment("web"),
    );
    app.sync(std::slice::from_ref(&web));
    let alice = cluster.user(User::Alice);
    let exception = alice
        .driftlock(&["allow", "deploy/web", "-n", &app.namespace, "--reason=x", "-o=json"])
        .exits(0)
        .json();
    alice.merge_patch(&app.path_of(&web), &json!({"spec": {"paused": true}})).success();
    cluster.delete(&cluster.path_of(&exception)).success();

    let (folder, address) = (Scratch::new(), format!("127.0.0.1:{}", free_port()));
    let targets = replicas.each_ref().map(|it| it.metrics_url.trim_start_matches("http://"));
    let config = json!({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [repository("charts/driftlock/files/alerts.yaml")],
        "scrape_configs": [{"job_name": "driftlock", "static_configs": [{"targets": targets}]}],
    });
    let _prometheus = Daemon::spawn(Command::new(tool("prometheus")).args([
        format!("--config.file={}", folder.write("prometheus.yaml", config.to_string())),
        format!("--storage.tsdb.path={}", folder.join("data")),
        format!("--web.listen-address={address}"),
    ]));
    let answer = |query: &str| -> Value {
        let query = query.replace("$__rate_interval", "1m");
        let url = reqwest::Url::parse_with_params(
            &format!("http://{address}/api/v1/query"),
            [("query", &query)],
        )
        .unwrap();
        wait_for(&query, || {
            let reply = Some(http_get(url.as_str())).filter(|it| ![0, 503].contains(&it.status))?;
            reply.success()["data"]["result"].get(0).cloned()
        })
    };

    let read =
        |file| std::fs::read_to_string(repository("charts/driftlock/files").join(file)).unwrap();
    let dashboard: Value = serde_json::from_str(&read("dashboard.json")).unwrap();
    let panels = dashboard["panels"].as_array().unwrap();
    // The first row counts the one edit once, though both replicas report it.
    for panel in &panels[1..4] {
        wait_until(&panel["title"].to_string(), || {
            answer(panel["targets"][0]["expr"].as_str().unwrap())["value"][1] == "1"
        });
    }
    let targets = panels.iter().filter_map(|it| it["targets"].as_array()).flatten();
    // The API server's own metrics are not scraped here.
    for query in
        targets.map(|it| it["expr"].as_str().unwrap()).filter(|it| !it.contains("apiserver_"))
    {
        answer(query);
    }
    for name in Regex::new(r"driftlock_\w+").unwrap().find_iter(&read("alerts.yaml")) {
        answer(name.as_str());
    }
    let alert = answer(r#"ALERTS{alertname="DriftlockHighSeverityDrift"}"#);
    assert_eq!(alert["metric"]["application"], app.name);
}
