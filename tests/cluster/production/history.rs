//! The history as the chart installs it: two replicas under the chart's own rights.

use std::slice::from_ref;

use serde_json::json;

use super::release::{FAIL_CLOSED, Release, Replica};
use crate::history::{story, wait_for_story};
use crate::support::manifests::{application_crd, config_map, deployment};
use crate::support::{App, Client, SyncMode, browser, repository, wait_until};

const DEBUG: &str = "spec.template.spec.containers[name=web].env[name=DEBUG]";
const PRIVILEGED: &str = "spec.template.spec.containers[name=web].securityContext.privileged";

fn stop(replicas: [Replica; 2]) {
    for replica in &replicas {
        replica.process.signal("TERM");
    }
    for mut replica in replicas {
        assert!(replica.process.wait().success());
    }
}

#[test]
fn log_tells_who_changed_what_through_restarts_and_a_reinstall() {
    tell_a_story(only_the_guard_writes_and_viewers_read_their_own);
}

#[test]
#[ignore = "needs Chromium: run `make test-outputs`"]
fn so_does_the_page() {
    tell_a_story(the_page_tells_it_too);
}

fn history_of(namespace: &str) -> String {
    format!("/apis/driftlock.dev/v1alpha1/namespaces/{namespace}/drifthistories/driftlock")
}

/// `then` runs while the replicas still do.
fn tell_a_story(then: fn(&Release)) {
    let release = Release::prepare();
    let (cluster, shop) = (&release.cluster, &release.app.namespace);
    cluster.install_crd(&application_crd());
    cluster.post("/api/v1/namespaces", &json!({"metadata": {"name": "argocd"}})).success();
    let named =
        |name: &str| App { name: name.to_owned(), ..App::new(cluster, shop, SyncMode::Client) };
    let (checkout, search, mut settings) =
        (named("checkout"), named("search"), config_map("settings"));
    named("storefront").sync(&[deployment("web")]);
    checkout.sync(&[deployment("payments"), settings.clone()]);
    search.sync(&[deployment("indexer"), config_map("synonyms")]);
    let application = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": {"name": "checkout", "namespace": "argocd"}});
    let application = cluster.create(&application).success();
    release.helm_deploy("install", &FAIL_CLOSED);
    let replicas = [release.start(&[]), release.start(&[])];
    release.set_mode("enforce");
    release.await_denial();

    let [alice, bob, carol] = ["alice", "bob", "carol"]
        .map(|it| cluster.impersonate(&format!("{it}@example.com"), &["editors"]));
    let kubectl = |user: &Client, args: &[&str]| user.kubectl(&[&["-n", shop], args].concat());
    assert!(
        kubectl(&carol, &["set", "env", "deploy/indexer", "DEBUG=hunter2"])
            .failure()
            .contains(DEBUG)
    );
    release.set_mode("audit");
    wait_until("the audit mode", || (0..8).all(|_| release.try_hidden_edit().succeeded()));
    let privileged = json!({"spec": {"template": {"spec": {"containers": [{"name": "web", "securityContext": {"privileged": true}}]}}}});
    kubectl(&alice, &["patch", "deploy/payments", "-p", &privileged.to_string()]).success();
    kubectl(&bob, &["set", "env", "deploy/web", "DEBUG=hunter2"]).success();
    kubectl(&bob, &["set", "env", "deploy/web", "DEBUG-"]).success();
    kubectl(&carol, &["patch", "cm/settings", "-p", r#"{"data":{"timeout":"hunter2"}}"#]).success();
    settings["data"]["timeout"] = json!("hunter2");
    checkout.sync(from_ref(&settings));
    wait_until("the Application's Event", || {
        let events = cluster
            .get("/api/v1/namespaces/argocd/events?fieldSelector=reason=HiddenDrift")
            .success();
        events["items"].as_array().unwrap().iter().any(|it| {
            it["involvedObject"]["uid"] == application["metadata"]["uid"]
                && it["message"].to_string().contains("privileged (high, by alice@example.com)")
        })
    });
    // Neither replica has had time to write this one.
    kubectl(&bob, &["annotate", "deploy/web", "note=hunter2"]).success();
    stop(replicas);

    release.helm(&["uninstall", "driftlock"]).success();
    release.helm_deploy("install", &FAIL_CLOSED);
    let replicas = [release.start(&[]), release.start(&[])];
    let expected = [
        format!("carol@example.com indexer {DEBUG} denied denied"),
        format!("alice@example.com payments {PRIVILEGED} recorded live"),
        format!("bob@example.com web {DEBUG} recorded gone edit"),
        "carol@example.com settings data.timeout recorded inGit sync".to_owned(),
        "bob@example.com web metadata.annotations.note recorded live".to_owned(),
    ];
    wait_for_story(cluster, shop, &expected.each_ref().map(String::as_str));
    for replica in &replicas {
        let high = r#"driftlock_live_hidden_edits{application="checkout",severity="high"} 1"#;
        wait_until("the gauge", || replica.get("/metrics").text.contains(high));
    }
    assert!(!cluster.get(&history_of(shop)).success().to_string().contains("hunter2"));
    assert_eq!(
        story(cluster, &["--app=storefront", "--user=bob@example.com", "--since=1h", "deploy"])
            .len(),
        2
    );
    assert_eq!(story(cluster, &["-n", shop, "cm/settings"]), expected[3..4]);

    then(&release);
}

fn only_the_guard_writes_and_viewers_read_their_own(release: &Release) {
    let path = &history_of(&release.app.namespace);
    let (cluster, shop) = (&release.cluster, &release.app.namespace);
    // No controller aggregates roles here.
    let role = cluster
        .get("/apis/rbac.authorization.k8s.io/v1/clusterroles/driftlock-history-viewer")
        .success();
    assert_eq!(role["metadata"]["labels"]["rbac.authorization.k8s.io/aggregate-to-view"], "true");
    cluster.grant("viewer", shop, &role["rules"]);
    let viewer = cluster.impersonate("viewer", &["system:authenticated"]);
    let entries =
        viewer.driftlock(&["log", "-n", shop, "-o=json"]).exits(0).json()["entries"].take();
    assert_eq!((&entries[1]["state"], &entries[1]["checked"]), (&json!("live"), &json!(false)));
    assert!(
        viewer
            .driftlock(&["log", "-n", "default"])
            .exits(2)
            .stderr
            .contains("cannot read the history")
    );

    cluster.grant(
        "owner",
        shop,
        &json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]),
    );
    let owner = cluster.impersonate("owner", &["system:authenticated"]);
    let rewrite = || owner.merge_patch(&format!("{path}?dryRun=All"), &json!({"entries": []}));
    wait_until("the admission policy", || !rewrite().succeeded());
    for reply in [rewrite(), owner.delete(path)] {
        assert!(reply.denial().contains("Only driftlock writes a history."));
    }
}

fn the_page_tells_it_too(release: &Release) {
    let scan = || {
        release
            .cluster
            .driftlock(&["scan", "-n", &release.app.namespace, "-o=html"])
            .exits(1)
            .stdout
    };
    let page = scan();
    assert!(!page.contains("hunter2"));
    let shows = |section, filters: &[_], expected: &[&[&str]]| {
        let rows = browser::rows(&page, section, filters);
        let fits = |(row, words): (&String, &&[&str])| words.iter().all(|it| row.contains(it));
        assert!(
            rows.len() == expected.len() && rows.iter().zip(expected).all(fits),
            "{filters:?}: {rows:#?}"
        );
    };
    shows(
        "applications",
        &[],
        &[&["checkout 2 1 0 0"], &["storefront 1 0 0 1"], &["search 2 0 0 0 none"]],
    );
    let (high, low): (&[_], &[_]) =
        (&["high", PRIVILEGED, "alice@example.com", "live"], &["low", "note", "bob@example.com"]);
    shows("findings", &[], &[high, low]);
    shows("findings", &[("severity", "low")], &[low]);
    shows("findings", &[("application", "checkout")], &[high]);
    shows(
        "history",
        &[("user", "carol@example.com")],
        &[&["data.timeout", "in Git"], &[DEBUG, "denied"]],
    );
    shows(
        "history",
        &[("user", "bob@example.com"), ("severity", "medium")],
        &[&[DEBUG, "gone undone by bob@example.com"]],
    );
    if std::env::var_os("DRIFTLOCK_REGENERATE").is_some() {
        let page = page.replace(&release.cluster.url, "https://eu-1.example.com");
        let page = page.replace(&release.app.namespace, "shop");
        browser::open(
            &page,
            1200,
            &[
                "--window-size=1200,1340",
                &format!("--screenshot={}", repository("docs/page.png").display()),
            ],
        );
    }

    let markup = format!("</style></select><img src=x onerror=alert(1)>{}", "w".repeat(200));
    let mallory = release.cluster.impersonate(&markup, &["editors"]);
    mallory
        .merge_patch(&release.web, &json!({"metadata": {"annotations": {"x": markup}}}))
        .success();
    wait_until("the author", || scan().contains("&lt;/select&gt;"));
    let facts = "[document.querySelectorAll('img').length, document.documentElement.scrollWidth <= innerWidth]";
    assert_eq!(browser::evaluate(&scan(), 500, facts), json!([0, true]));
}
