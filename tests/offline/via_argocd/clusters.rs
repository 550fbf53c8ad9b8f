//! Which Applications are on one cluster, and whether it answers.

use serde_json::{Value, json};

use super::{Shop, answer, argocd, column, command, scan};
use crate::support::remote::{Remote, respond};
use crate::support::run;

fn by_url(cluster: &str) -> Shop {
    let mut shop = Shop::new("shop", cluster).edited("kubectl-edit", "1");
    shop.application["spec"]["destination"] =
        json!({"server": format!("https://{cluster}"), "namespace": "shop"});
    shop
}

/// Each entry is a cluster's name and its URL.
fn with_clusters(shops: Vec<Shop>, entries: &[(&str, &str)]) -> Remote {
    let entries = entries.iter().map(|(name, server)| json!({"name": name, "server": server}));
    let list = json!({"items": Value::from_iter(entries)}).to_string();
    Remote::start(None, move |call| match call.path.as_str() {
        "/api/v1/clusters" => respond(200, list.clone()),
        _ => answer(&shops, &call),
    })
}

#[test]
fn two_clusters_of_one_name_stay_two() {
    let entries = [("prod", "https://eu"), ("prod", "https://us")];
    let argocd = with_clusters(vec![by_url("eu"), by_url("us")], &entries);
    let found = scan(&argocd, &["--cluster", "prod", "-o", "json"]).exits(1).json();
    assert_eq!(column(&found, "objects", "cluster"), ["https://eu", "https://us"]);
    let one = scan(&argocd, &["--cluster", "https://us", "-o", "json"]).exits(1).json();
    assert_eq!(column(&one, "objects", "application"), ["shop-us"]);
    let error = run(&mut command(&argocd, &["fix", "--cluster", "prod", "--yes"])).exits(2).stderr;
    assert!(error.contains("one of https://eu, https://us"), "{error}");
}

#[test]
fn one_cluster_of_two_names_stays_one() {
    let entries = [("main", "https://eu"), ("team", "https://eu")];
    let argocd = with_clusters(vec![by_url("eu"), Shop::new("blog", "team")], &entries);
    let found = scan(&argocd, &["--cluster", "team", "-o", "json"]).exits(1).json();
    assert_eq!((column(&found, "clusters", "name"), &found["scanned"]), (vec!["main"], &json!(2)));
}

#[test]
fn a_cluster_is_not_clean_while_a_url_may_be_its_own() {
    let argocd = argocd(vec![by_url("eu"), Shop::new("blog", "eu"), Shop::new("blog", "us")]);
    let found = scan(&argocd, &["--cluster", "eu", "-o", "json"]).exits(2).json();
    assert_eq!(column(&found, "notScanned", "application"), ["shop-eu"]);
    assert!(column(&found, "notScanned", "reason")[0].contains("`clusters, get`"));
    scan(&argocd, &["--cluster", "eu", "--project", "blog"]).exits(0);
}

#[test]
fn applications_that_were_never_synced_do_not_hide_that_a_cluster_is_away() {
    let mut shops = Vec::from_iter(["a", "b", "c", "shop"].map(|it| Shop::new(it, "away")));
    for shop in &mut shops[..3] {
        shop.application["status"]["resources"][0]["status"] = json!("OutOfSync");
    }
    let argocd = Remote::start(None, move |call| {
        if call.path.ends_with("/resource") && !call.path.contains("shop") {
            return respond(400, r#"{"message": "not found as part of application"}"#);
        }
        answer(&shops, &call)
    });
    let text = scan(&argocd, &["--app", "shop-away"]).exits(2).stdout;
    assert!(text.contains("cannot reach its cluster"), "{text}");
}
