//! What a verdict leaves behind on a real API server: a record, an Event and a count.

use serde_json::{Value, json};

use crate::support::shop::{Shop, resource};
use crate::support::{
    App, Cluster, Guard, Hub, Options, Scratch, SyncMode, User, manifests, wait_for, wait_until,
};

/// The Events that Argo CD's Events tab would show for the Deployment.
fn events(shop: &Shop) -> Vec<Value> {
    let live = shop.cluster.get(&shop.web).success();
    let uid = live["metadata"]["uid"].as_str().unwrap();
    let path = format!(
        "/api/v1/namespaces/{}/events?fieldSelector=involvedObject.uid={uid}",
        shop.namespace
    );
    shop.cluster.get(&path).success()["items"].as_array().unwrap().clone()
}

#[test]
fn repeated_denials_share_one_event_and_a_dry_run_has_none() {
    let shop = Shop::open("events");
    shop.set_cluster_policy(&json!({"mode": "Enforce"}));
    assert!(shop.denies_alice("DRY"));
    for _ in 0..3 {
        shop.set_env(&shop.alice, "DEBUG").denial();
    }
    let event =
        wait_for("the count", || events(&shop).into_iter().find(|it| it["series"]["count"] == 3));
    assert_eq!((&event["type"], &event["reason"]), (&json!("Warning"), &json!("DriftDenied")));
    let message = event["message"].as_str().unwrap();
    assert!(message.starts_with("Denied an edit by alice@example.com (application "), "{message}");
    assert!(
        message.ends_with("+ spec.template.spec.containers[name=web].env[name=DEBUG]"),
        "{message}"
    );
    assert_eq!(events(&shop).len(), 1);

    let dry = shop.guard.record(|record| record["findings"].to_string().contains("DRY"));
    assert_eq!((&dry["dryRun"], &dry["decision"]), (&json!(true), &json!("denied")));
    let denials = [("decision", "denied"), ("mode", "enforce"), ("dry_run", "false")];
    let counted = shop.guard.metric("driftlock_decisions_total", &denials);
    assert_eq!(counted.to_string(), "3");
}

#[test]
fn a_hostile_name_or_key_stays_text_in_the_message_the_record_and_the_event() {
    let shop = Shop::open("hostile");
    shop.set_cluster_policy(&json!({"mode": "Enforce"}));
    // An HTTP header cannot carry a newline or ESC, but terminals obey U+009B as they do ESC [.
    let user = "eve\"'\t\u{9b}2J\u{202e}";
    let key = "a\"\n\u{1b}[2J";
    let eve = shop.cluster.impersonate(user, &["editors"]);
    let mut patch = manifests::set_env("MODE", "a");
    patch["spec"]["template"]["spec"]["volumes"] = json!([{"name": "v", "emptyDir": {}}]);
    patch["spec"]["template"]["spec"]["containers"][0]["volumeMounts"] =
        json!([{"name": "v", "mountPath": key}]);
    let denial = eve.strategic_patch(&shop.web, &patch).denial();

    let record = shop.guard.record(|record| record["user"] == user);
    let event = wait_for("the Event", || events(&shop).pop());
    let message = event["message"].as_str().unwrap();
    let path = r#"volumeMounts[mountPath="a\"\n\u001b[2J"]"#;
    assert!(denial.contains(path) && message.contains(path), "{denial}\n{message}");
    assert!(message.contains(r#"eve"'\t\u009b2J\u202e"#), "{message}");
    let mut findings = record["findings"].as_array().unwrap().iter();
    assert!(findings.any(|it| it["path"].as_str().unwrap().ends_with(path)), "{record}");
    for text in [&denial, message, &shop.guard.process.stdout(), &shop.guard.logs()] {
        assert!(text.chars().all(|c| c == '\n' || matches!(c, ' '..='~')), "{text:?}");
    }
}

#[test]
fn the_record_and_the_audit_log_say_who_changed_what_against_which_commit_and_policy() {
    let folder = Scratch::new();
    let audit_log = folder.join("audit.log");
    let rules = json!([{"level": "Metadata", "users": [User::Alice.name()]}]);
    let audit_policy = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules});
    let cluster = Cluster::private(Options {
        apiserver_flags: vec![
            format!("--audit-policy-file={}", folder.write("policy", audit_policy.to_string())),
            format!("--audit-log-path={audit_log}"),
        ],
        ..Options::default()
    });
    Guard::install_crds(&cluster);
    let policy = resource("ClusterDriftPolicy", "", "prod", &json!({"mode": "Warn"}));
    cluster.create(&policy).success();
    let app = App::new(&cluster, &cluster.namespace("trail"), SyncMode::Client);
    let web = manifests::deployment("web");
    app.sync(std::slice::from_ref(&web));
    let hub = Hub::start(vec![app.name.clone()], |_, _| vec![manifests::deployment("web")]);
    let guard = Guard::start(&cluster, &[&hub.flags()[..], &["--cluster-name=eu-1"]].concat());
    guard.register(&app.namespace);
    wait_until("the baseline", || {
        guard.metric("driftlock_baselines", &[("state", "current")]) > 0.0
    });

    let before = jiff::Timestamp::now() - jiff::SignedDuration::from_secs(1);
    let edit = ["-n", &app.namespace, "set", "env", "deploy/web", "DEBUG=1"];
    cluster.user(User::Alice).kubectl(&edit).success();

    let path = "spec.template.spec.containers[name=web].env[name=DEBUG]";
    let record = guard.record(|_| true);
    let time: jiff::Timestamp = record["time"].as_str().unwrap().parse().unwrap();
    assert!((before..=jiff::Timestamp::now()).contains(&time), "{record}");
    let expected = json!({
        "schemaVersion": 1, "time": record["time"], "requestUid": record["requestUid"], "cluster": "eu-1",
        "decision": "warned", "mode": "warn", "policy": "ClusterDriftPolicy/prod", "dryRun": false,
        "user": User::Alice.name(), "author": "person", "manager": "kubectl-set", "operation": "UPDATE", "application": app.name,
        "object": {"apiVersion": "apps/v1", "kind": "Deployment", "namespace": app.namespace, "name": "web"},
        "baseline": {"source": "argocd", "revisions": [Hub::revision(1)]},
        "findings": [{"path": path, "change": "added", "visibility": "hidden", "severity": "medium"}],
    });
    assert_eq!(record, expected);

    let entry = wait_for("the audit log's entry", || {
        let log = std::fs::read_to_string(&audit_log).ok()?;
        let line = log.lines().find(|line| line.contains("validate.driftlock.dev/"))?;
        serde_json::from_str::<Value>(line).ok()
    });
    for (key, value) in [
        ("decision", "warned"),
        ("policy", "ClusterDriftPolicy/prod"),
        ("revisions", &Hub::revision(1)),
        ("findings", &format!("added {path}")),
    ] {
        assert_eq!(entry["annotations"][format!("validate.driftlock.dev/{key}")], value, "{entry}");
    }
}
