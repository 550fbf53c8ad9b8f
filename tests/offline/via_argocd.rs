//! `--via argocd` against a stand-in for Argo CD's API, with no kubeconfig.

mod clusters;
mod login;

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use axum::body::Body;
use http::Response;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::remote::{Call, Remote, respond};
use crate::support::{Output, TRACKING_ID, driftlock, run};

/// An Application with one `ConfigMap`.
#[derive(Clone)]
struct Shop {
    application: Value,
    git: Value,
    live: Value,
}

impl Shop {
    /// It is called `NAMESPACE-CLUSTER`, and is in the project of its namespace's name.
    fn new(namespace: &str, cluster: &str) -> Self {
        let name = format!("{namespace}-{cluster}");
        let git = json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"a": "1"}, "metadata": {
            "name": "settings", "namespace": namespace, "labels": {"team": namespace},
            "annotations": {TRACKING_ID: format!("{name}:/ConfigMap:{namespace}/settings")},
        }});
        let listed = json!({"version": "v1", "kind": "ConfigMap", "namespace": namespace, "name": "settings", "status": "Synced"});
        let application = json!({
            "metadata": {"name": name, "namespace": "argocd"},
            "spec": {"project": namespace, "source": {"repoURL": "r"}, "destination": {"name": cluster, "namespace": namespace}},
            "status": {"reconciledAt": Timestamp::now(), "resources": [listed], "sync": {"status": "Synced", "revision": "1.0.0"}},
        });
        Self { application, live: git.clone(), git }
    }

    fn edited(mut self, manager: &str, value: &str) -> Self {
        self.live["data"]["debug"] = json!(value);
        self.live["metadata"]["managedFields"] = json!([
            {"manager": manager, "operation": "Update", "fieldsV1": {"f:data": {"f:debug": {}}}},
        ]);
        self
    }

    fn with_status(mut self, status: &Value) -> Self {
        json_patch::merge(&mut self.application["status"], status);
        self
    }
}

fn settings() -> Value {
    json!({"appLabelKey": "app", "controllerNamespace": "argocd", "trackingMethod": "annotation"})
}

/// A cluster called `away` does not answer.
fn answer(shops: &[Shop], call: &Call) -> Response<Body> {
    let route = Vec::from_iter(call.path.trim_start_matches("/api/v1/").split('/'));
    let find = |name: &str| shops.iter().find(|it| it.application["metadata"]["name"] == name);
    let answer = match route[..] {
        ["settings"] => settings(),
        ["session", "userinfo"] => json!({"loggedIn": true}),
        ["applications"] => {
            json!({"items": Vec::from_iter(shops.iter().map(|it| &it.application))})
        }
        ["applications", name, "resource"] if name.ends_with("-away") => {
            return respond(500, r#"{"message": "error getting resource: connection refused"}"#);
        }
        ["applications", name, "resource"] => {
            json!({"manifest": find(name).unwrap().live.to_string()})
        }
        ["applications", name, "managed-resources"] => {
            let Shop { git, live, .. } = find(name).unwrap();
            json!({"items": [{"targetState": git.to_string(), "liveState": live.to_string()}]})
        }
        _ => return respond(403, ""),
    };
    respond(200, answer.to_string())
}

fn argocd(shops: Vec<Shop>) -> Remote {
    Remote::start(None, move |call| answer(&shops, &call))
}

fn command(argocd: &Remote, args: &[&str]) -> Command {
    let mut command = driftlock(args);
    command.envs([("ARGOCD_SERVER", argocd.url.as_str()), ("ARGOCD_AUTH_TOKEN", "token")]);
    command.env_remove("DRIFTLOCK_UNMANAGED");
    command
}

fn scan(argocd: &Remote, flags: &[&str]) -> Output {
    run(&mut command(argocd, &[&["scan"], flags].concat()))
}

fn column<'a>(scan: &'a Value, list: &str, key: &str) -> Vec<&'a str> {
    scan[list].as_array().unwrap().iter().map(|it| it[key].as_str().unwrap()).collect()
}

#[test]
fn one_scan_covers_every_cluster_and_a_shared_edit_is_one_line() {
    let edited = |cluster, value| Shop::new("shop", cluster).edited("kubectl-edit", value);
    let argocd = argocd(vec![
        edited("eu", "1"),
        edited("us", "1"),
        edited("za", "2"),
        Shop::new("blog", "eu"),
    ]);
    let text = scan(&argocd, &[]).exits(1).stdout;
    assert!(text.starts_with("Via the Argo CD at http://127.0.0.1:"), "{text}");
    assert!(text.lines().nth(2) == Some("Clusters"), "{text}");
    assert!(text.contains("by kubectl-edit, on 2 clusters: eu, us)"), "{text}");
    assert!(text.contains("Application shop-za on cluster za"), "{text}");
    assert_eq!(text.matches("+ data.debug").count(), 2, "{text}");
    assert!(text.contains("show no orphan monitoring: blog, shop"), "{text}");
    assert_eq!(text.matches("policies").count(), 1, "{text}");

    let found = scan(&argocd, &["-o", "json"]).exits(1).json();
    assert_eq!(column(&found, "objects", "cluster"), ["eu", "us", "za"]);
    assert_eq!(found["clusters"][0]["applications"], 2);
    assert_eq!(argocd.calls("refresh") + argocd.calls("/manifests"), 0);

    let page = scan(&argocd, &["-o", "html"]).exits(1).stdout;
    assert!(page.find("id=\"clusters\"").unwrap() < page.find("id=\"applications\"").unwrap());
    assert!(page.contains("on 3 clusters: eu, us, za"), "values are not on the page: {page}");
    assert!(page.contains(r#"id="application-1">shop-us on cluster us<"#), "{page}");
    assert!(page.contains("row application-0 application-1 application-2 "), "{page}");
}

#[test]
fn the_lines_of_a_long_value_are_a_value_too() {
    let edited = |cluster, password: &str| {
        let text = format!("password={password}\n{}", "padding\n".repeat(600));
        Shop::new("shop", cluster).edited("kubectl-edit", &text)
    };
    let several =
        argocd(vec![edited("eu", "hunter2"), edited("us", "hunter2"), edited("za", "other")]);
    let text = scan(&several, &[]).exits(1).stdout;
    assert!(text.contains("on 2 clusters: eu, us)") && text.contains("hunter2"), "{text}");
    for format in ["markdown", "html"] {
        let shown = |flags: &[&str]| {
            let flags = [&["--cluster", "eu", "-o", format], flags].concat();
            scan(&several, &flags).exits(1).stdout.contains("hunter2")
        };
        assert!(!shown(&[]) && shown(&["--show-values"]), "{format}");
    }
}

#[test]
fn flags_select_among_orphans_too() {
    let shops = [Shop::new("shop", "eu")];
    let argocd = Remote::start(None, move |call| {
        let orphan =
            |kind| json!({"version": "v1", "kind": kind, "namespace": "shop", "name": "stray"});
        if call.path.ends_with("resource-tree") {
            let tree = json!({"orphanedNodes": [orphan("Secret"), orphan("ConfigMap")]});
            return respond(200, tree.to_string());
        }
        if !call.query.contains("stray") {
            return answer(&shops, &call);
        }
        let kind = if call.query.contains("Secret") { "Secret" } else { "ConfigMap" };
        let made =
            json!({"manager": "kubectl-create", "operation": "Update", "fieldsV1": {"f:data": {}}});
        let live = json!({"apiVersion": "v1", "kind": kind, "data": {"a": "++++"}, "metadata": {
            "namespace": "shop", "name": "stray", "labels": {"by": "hand"}, "managedFields": [made],
        }});
        respond(200, json!({"manifest": live.to_string()}).to_string())
    });
    let text = scan(&argocd, &["--exclude", "secrets"]).exits(1).stdout;
    assert!(text.contains("ConfigMap shop/stray") && !text.contains("Secret"), "{text}");
    assert_eq!(argocd.calls("kind=Secret"), 0);
    let text = scan(&argocd, &["-l", "by=hand"]).exits(1).stdout;
    assert!(text.contains("Secret shop/stray") && !text.contains("?     ?"), "{text}");
}

#[test]
fn flags_select_and_a_name_that_matches_nothing_is_an_error() {
    let shops = [("shop", "eu"), ("shop", "us"), ("blog", "eu")];
    let argocd = argocd(shops.map(|(a, b)| Shop::new(a, b).edited("kubectl-edit", "1")).into());
    for (flags, expected) in [
        (&["--app", "shop-us"][..], &["shop-us"][..]),
        (&["--project", "shop"], &["shop-eu", "shop-us"]),
        (&["--cluster", "eu"], &["blog-eu", "shop-eu"]),
        (&["-n", "blog"], &["blog-eu"]),
        (&["-l", "team notin (blog)", "--cluster", "eu"], &["shop-eu"]),
        (&["cm/settings", "-n", "blog"], &["blog-eu"]),
    ] {
        let found = scan(&argocd, &[flags, &["-o", "json"]].concat()).exits(1).json();
        assert_eq!(column(&found, "objects", "application"), expected, "{flags:?}");
    }
    for (flags, expected) in [
        (&["--app", "typo"][..], "there is no Application typo"),
        (&["--project", "typo"], "the projects are blog, shop"),
        (&["--cluster", "typo"], "the clusters are eu, us"),
        (&["-n", "typo"], "has an object that these flags select"),
        (&["--exclude", "configmaps"], "has an object that these flags select"),
        (&["-l", "team=typo"], "has an object that these flags select"),
        (&["typo"], "no Application lists a kind called"),
        (&["cm/settings", "cm/typo"], "no Application lists a ConfigMap called \"typo\""),
        (&["-l", "a b"], "is not a label selector"),
        (&["--via", "kubernetes", "--project", "shop"], "they need --via argocd"),
        (&["--via", "argocd", "--context", "eu"], "name a cluster with --cluster"),
        (&["--git"], "need a kubeconfig"),
        (&["--report"], "it needs a kubeconfig"),
    ] {
        let error = scan(&argocd, flags).exits(2).stderr;
        assert!(error.contains(expected), "{flags:?}: {error}");
    }
    let error = run(&mut command(&argocd, &["fix", "--yes"])).exits(2).stderr;
    assert!(error.contains("pass --cluster with one of eu, us"), "{error}");
}

#[test]
fn what_argo_cd_has_not_compared_lately_is_not_scanned_and_not_asked_for() {
    let an_hour_ago = Timestamp::now() - Duration::from_hours(1);
    let argocd = argocd(vec![
        Shop::new("failed", "eu").with_status(&json!({"sync": {"status": "Unknown"}})),
        Shop::new("odd", "eu").with_status(&json!({"resources": 7})),
        Shop::new("old", "eu").with_status(&json!({"reconciledAt": an_hour_ago})),
        Shop::new("shop", "away"),
        Shop::new("shop", "eu"),
    ]);
    let found = scan(&argocd, &["-o", "json"]).exits(2).json();
    assert_eq!(
        column(&found, "notScanned", "application"),
        ["odd-eu", "shop-away", "failed-eu", "old-eu"]
    );
    let expected = ["not an Application", "cannot reach its cluster", "comparison failed", "stale"];
    for (reason, expected) in column(&found, "notScanned", "reason").iter().zip(expected) {
        assert!(reason.contains(expected), "{reason}");
    }
    assert_eq!((&found["scanned"], argocd.calls("managed-resources")), (&json!(1), 1));
    scan(&argocd, &["--app", "old-eu", "--max-age", "2h"]).exits(0);
}

#[test]
fn a_programs_field_is_neither_drift_nor_clean() {
    let argocd = argocd(vec![Shop::new("shop", "eu").edited("tuner", "1")]);
    let text = scan(&argocd, &[]).exits(2).stdout;
    assert!(text.contains("Undecided: 1 field of programs"), "{text}");
    let found = scan(&argocd, &["-o", "json"]).json();
    assert_eq!(
        (&found["objects"], column(&found, "undecided", "cluster")),
        (&json!([]), vec!["eu"])
    );
    scan(&argocd, &["--controllers", "judge"]).exits(1);
    scan(&argocd, &["--fail-on", "high"]).exits(0);
}

#[test]
fn calls_are_bounded_and_tried_again_after_a_429_or_a_5xx() {
    let shops = Vec::from_iter((0..30).map(|it| Shop::new(&format!("shop{it}"), "eu")));
    let counters = Arc::new([0, 0, 0].map(AtomicUsize::new));
    let shared = Arc::clone(&counters);
    let argocd = Remote::start(None, move |call| {
        let [calls, in_flight, most] = &*shared;
        if !call.path.ends_with("managed-resources") {
            return answer(&shops, &call);
        }
        most.fetch_max(in_flight.fetch_add(1, SeqCst) + 1, SeqCst);
        std::thread::sleep(Duration::from_millis(10));
        in_flight.fetch_sub(1, SeqCst);
        match calls.fetch_add(1, SeqCst) {
            3 => respond(429, ""),
            7 => respond(503, ""),
            _ => answer(&shops, &call),
        }
    });
    let text = scan(&argocd, &["--baseline-concurrency", "3"]).exits(0).stdout;
    assert!(text.contains("No hidden drift in 30 objects") && !text.contains("shop7"), "{text}");
    assert_eq!(counters[0].load(SeqCst), 32);
    assert!(counters[2].load(SeqCst) <= 3);
}

#[test]
fn an_argo_cd_that_fails_every_call_is_left_alone() {
    let shops = Vec::from_iter((0..100).map(|it| Shop::new(&format!("shop{it}"), "eu")));
    let argocd = Remote::start(None, move |call| {
        if call.path.ends_with("managed-resources") {
            respond(401, "")
        } else {
            answer(&shops, &call)
        }
    });
    let found = scan(&argocd, &["-o", "json"]).exits(2).json();
    assert_eq!(column(&found, "notScanned", "application").len(), 100);
    assert!(argocd.calls("managed-resources") < 20);
}

#[test]
fn fix_is_unsure_where_a_policy_may_exist_and_tries_again_after_a_change_in_between() {
    let mut shop = Shop::new("shop", "eu").edited("kubectl-edit", "1");
    json_patch::merge(&mut shop.live, &json!({"metadata": {"uid": "u", "resourceVersion": "1"}}));
    let live = Arc::new(std::sync::Mutex::new(shop.live.clone()));
    let stored = Arc::clone(&live);
    let argocd = Remote::start(None, move |call| {
        let mut live = stored.lock().unwrap();
        if let Ok(patch) = serde_json::from_slice::<String>(&call.body) {
            // Somebody else writes just before the first patch.
            json_patch::merge(&mut live, &json!({"metadata": {"resourceVersion": "2"}}));
            let patch: json_patch::Patch = serde_json::from_str(&patch).unwrap();
            if json_patch::patch(&mut live, &patch).is_err() {
                return respond(400, r#"{"message": "the server rejected our request"}"#);
            }
        }
        answer(&[Shop { live: live.clone(), ..shop.clone() }], &call)
    });
    let folder = crate::support::Scratch::new();
    let backup = folder.join("backup");
    let fix = |flags: &[&str]| run(&mut command(&argocd, &[&["fix", "--yes"], flags].concat()));
    let text = fix(&[]).exits(1).stdout;
    assert!(text.contains("a policy or an exception may allow it"), "{text}");
    assert_eq!(argocd.calls("patchType"), 0);

    let text = fix(&["--include-unknown", "--backup", &backup]).exits(0).stdout;
    assert!(text.contains(&format!("--restore {backup} --cluster=eu")), "{text}");
    assert_eq!(
        (argocd.calls("patchType"), live.lock().unwrap()["data"].clone()),
        (2, json!({"a": "1"}))
    );
    fix(&["--restore", &backup]).exits(0);
    assert_eq!(live.lock().unwrap()["data"]["debug"], "1");
}
