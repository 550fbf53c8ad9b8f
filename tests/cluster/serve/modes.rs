//! What each mode does with the same edit, and what is said of it.

use serde_json::{Value, json};

use super::{enforcing, review, set_mode};
use crate::support::shop::Shop;
use crate::support::{App, Cluster, Guard, SyncMode, User, manifests, wait_for, wait_until};

#[test]
fn the_denial_reads_as_designed_and_a_restart_and_a_sync_pass() {
    let cluster = Cluster::shared();
    let namespace = cluster.namespace_in_mode("denial", "Enforce");
    let app = App::new(cluster, &namespace, SyncMode::Client);
    crate::scan::create_application(cluster, &app);
    let guard = Guard::start(cluster, &["--denial-help=Ask in #platform.", "--cluster-name=eu-1"]);
    guard.register(&namespace);
    let mut web = manifests::deployment("web");
    app.sync(&[web.clone()]);
    cluster.await_cache(&app.path_of(&web));
    let kubectl =
        |args: &[&str]| cluster.user(User::Alice).kubectl(&[&["-n", &namespace], args].concat());

    assert_eq!(
        kubectl(&["set", "env", "deployment/web", "DEBUG=1"]).failure(),
        format!(
            "error: failed to patch env update to pod template: admission webhook \"validate.driftlock.dev\" denied the request: \n\
             Deployment {namespace}/web is managed by Argo CD (application {namespace}, as last applied), and Argo CD would not notice this edit:\n  \
             + spec.template.spec.containers[name=web].env[name=DEBUG]\n\
             Make the change in Git, or take a time-limited exception: \
             driftlock allow deployment/web -n {namespace} --for 1h --reason \"...\"\n\
             Ask in #platform.\n"
        )
    );
    let record = guard.record(|record| record["decision"] == "denied");
    assert_eq!(
        [&record["cluster"], &record["user"], &record["manager"]],
        ["eu-1", "alice@example.com", "kubectl-set"]
    );

    kubectl(&["rollout", "restart", "deployment/web"]).success();
    kubectl(&["set", "image", "deployment/web", "web=web:2"]).success();
    web["spec"]["template"]["spec"]["containers"][0]["env"][0]["name"] = json!("DEBUG");
    app.sync(&[web]);
    assert!((guard.metric("driftlock_requests_total", &[("outcome", "denied")]) - 1.0).abs() < 0.5);
}

#[test]
fn the_label_takes_effect_without_a_restart() {
    let shop = Shop::open("labels");
    let decided = |variable: &str| {
        let path = format!("env[name={variable}]");
        shop.guard.record(|it| it["dryRun"] == false && it["findings"].to_string().contains(&path))
            ["decision"]
            .take()
    };
    let dry_run = || {
        (shop.alice)
            .strategic_patch(&format!("{}?dryRun=All", shop.web), &manifests::set_env("PROBE", "1"))
    };
    let relabel = |mode| set_mode(shop.cluster, &shop.namespace, mode);

    let audited = shop.set_env(&shop.alice, "AUDIT");
    assert!(audited.succeeded() && audited.warnings.is_empty(), "{audited:#?}");
    assert_eq!(decided("AUDIT"), "recorded");

    relabel("WARN");
    wait_until("warn", || !dry_run().warnings.is_empty());
    assert!(shop.set_env(&shop.alice, "WARN").warnings.concat().contains("env[name=WARN]"));
    assert_eq!(decided("WARN"), "warned");

    relabel("enforce");
    wait_until("enforce", || shop.denies_alice("PROBE"));
    relabel("disabled");
    wait_until("disabled", || dry_run().succeeded());
    shop.set_env(&shop.alice, "DISABLED").success();

    relabel("enforced");
    wait_until("the word to be reported", || {
        shop.guard.logs().contains(&format!("namespace={}", shop.namespace))
    });
    wait_until("its metric", || shop.guard.metric("driftlock_unknown_mode_namespaces", &[]) > 0.0);
    shop.set_env(&shop.alice, "UNKNOWN").success();
    assert_eq!(decided("UNKNOWN"), "recorded");
    assert!(!shop.guard.process.stdout().contains("DISABLED"));
}

#[test]
fn only_expose_rewrites_an_edit_and_the_next_sync_then_removes_it() {
    let shop = Shop::open("mutate");
    let git = [manifests::deployment("web")];
    let edit = || {
        let path = format!("{}?dryRun=All", shop.web);
        shop.alice.strategic_patch(&path, &manifests::set_env("DEBUG", "1")).success()
    };
    let is_exposed =
        |object: &Value| object["metadata"]["annotations"]["driftlock.dev/exposed"].is_string();
    let before = shop.app.live(&git[0]);
    assert_eq!(edit()["metadata"]["annotations"], before["metadata"]["annotations"]);

    set_mode(shop.cluster, &shop.namespace, "expose");
    wait_until("expose", || is_exposed(&edit()));
    assert!(is_exposed(&shop.set_env(&shop.alice, "DEBUG").success()));
    let record = shop
        .guard
        .record(|record| record["dryRun"] == false && record["user"] == "alice@example.com");
    assert_eq!(record["decision"], "exposed");
    assert!(shop.app.diff(&git).unwrap().contains("DEBUG"));
    shop.app.sync(&git);
    let after = shop.app.live(&git[0]);
    assert_eq!(after["spec"], before["spec"]);
    assert!(!is_exposed(&after));
}

#[test]
fn no_value_reaches_an_answer_a_record_an_event_or_the_log_at_any_level() {
    const VALUE: &str = "hunter2-value";
    /// The start of its base64, whatever follows.
    const ENCODED: &str = "aHVudGVyMi12YWx1";
    let cluster = Cluster::shared();
    let namespace = cluster.namespace_in_mode("values", "enforce");
    let guard = Guard::start(cluster, &["--log-level=trace"]);
    guard.register(&namespace);
    let (app, alice) = (App::new(cluster, &namespace, SyncMode::Client), cluster.user(User::Alice));
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"old": VALUE}});
    let mut web = manifests::deployment("web");
    web["spec"]["template"]["spec"]["containers"][0]["env"][0]["value"] = json!(VALUE);
    app.sync(&[secret.clone(), web.clone()]);

    let (secret_path, web_path) = (app.path_of(&secret), app.path_of(&web));
    let broken = json!({"metadata": {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": VALUE}}});
    let mut said = vec![
        alice.merge_patch(&secret_path, &json!({"stringData": {"new": VALUE}})).denial(),
        alice.merge_patch(&secret_path, &broken).denial(),
        alice.strategic_patch(&web_path, &manifests::set_env("TOKEN", VALUE)).denial(),
    ];
    alice.merge_patch(&format!("{web_path}/scale"), &json!({"spec": {"replicas": 7}})).success();
    let whole = review(&app.live(&secret), &app.live(&secret));
    for body in [
        &whole[..whole.len() - 9],
        &whole.replace("UPDATE", VALUE),
        &format!("{{\"a\": {VALUE}}}"),
        VALUE,
    ] {
        let reply = guard.validate(body.to_owned());
        assert_eq!(reply.status, 400);
        said.push(reply.text);
    }
    guard.record(|record| record["findings"][0]["path"] == "spec.replicas");
    let events = format!("/api/v1/namespaces/{namespace}/events");
    said.push(wait_for("the Events", || {
        Some(cluster.get(&events).text).filter(|it| it.contains("TOKEN"))
    }));
    assert!(guard.logs().contains("gave no verdict"));
    said.extend([guard.logs(), guard.process.stdout(), guard.metrics()]);
    for text in said {
        assert!(!text.contains(VALUE) && !text.contains(ENCODED), "{text}");
    }
}

#[test]
fn an_object_that_cannot_be_judged_is_denied_and_never_silently_allowed() {
    let shop = enforcing("unreadable");
    let mut old = shop.alice.get(&shop.web).success();
    // Otherwise a field that nobody owns counts as another webhook's.
    old["metadata"]["managedFields"].take();
    let mut new = old.clone();
    new["spec"]["deep"] = json!("HERE");
    let nested =
        |depth| review(&old, &new).replace("\"HERE\"", &("[".repeat(depth) + &"]".repeat(depth)));
    let mut broken = old.clone();
    broken["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"] =
        json!("{");
    broken["metadata"]["managedFields"] = json!(7);
    let mut edited = broken.clone();
    edited["spec"]["paused"] = json!(true);
    for body in [nested(500), nested(600), nested(100_000), review(&broken, &edited)] {
        let response = shop.guard.validate(body).success()["response"].take();
        assert_eq!(response["uid"], "the-uid");
        assert_eq!(response["status"]["code"], 403, "{response}");
        assert!(response["status"]["message"].to_string().contains("is managed by Argo CD"));
    }
}
