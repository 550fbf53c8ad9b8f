use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::Caller;
use super::known::Paths;
use super::plan::{MANAGED, Token, addresses, needs_token, token_patch};
use crate::webhook::Configuration;

const NOON: Timestamp = Timestamp::constant(1_800_000_000, 0);

fn configuration(client: &Value) -> Configuration {
    serde_json::from_value(json!({
        "metadata": {"annotations": {MANAGED: "driftlock/driftlock"}},
        "webhooks": [{"name": "validate.driftlock.dev", "clientConfig": client}],
    }))
    .unwrap()
}

fn service(path: Option<&str>) -> Configuration {
    configuration(&json!({"service": {"namespace": "a", "name": "b", "path": path}}))
}

#[test]
fn a_token_is_replaced_after_an_hour_and_when_a_replica_starts() {
    let with_token = service(Some(&format!("/validate/{}", Token::new(NOON).unwrap())));
    let after = |minutes| NOON + SignedDuration::from_mins(minutes);
    assert!(!needs_token(&with_token, NOON, after(59)));
    assert!(needs_token(&with_token, NOON, after(60)));
    assert!(needs_token(&with_token, after(1), after(1)));
    for path in [None, Some("/validate"), Some("/validate/mine")] {
        assert!(needs_token(&service(path), NOON, NOON), "{path:?}");
    }
}

#[test]
fn a_path_that_somebody_else_keeps_is_left_alone() {
    let mut unmanaged = service(Some("/validate"));
    unmanaged.metadata.annotations.clear();
    assert!(!needs_token(&unmanaged, NOON, NOON));

    let mut url = configuration(&json!({"url": "https://guard.example.com/validate"}));
    assert!(needs_token(&url, NOON, NOON));
    url.metadata.managed_fields.push(json!({"manager": "argocd-controller"}));
    assert!(!needs_token(&url, NOON, NOON));
}

#[test]
fn a_url_keeps_what_stands_before_the_route() {
    let token = Token::new(NOON).unwrap();
    let behind_proxy = configuration(&json!({"url": "https://validate/guard/validate/1-2"}));
    assert_eq!(addresses(&behind_proxy).next().unwrap().path, "/validate/1-2");
    assert_eq!(
        token_patch(&behind_proxy, "7", &token)["webhooks"][0]["clientConfig"]["url"],
        format!("https://validate/guard/validate/{token}")
    );
    assert_ne!(token.to_string(), Token::new(NOON).unwrap().to_string());
}

#[test]
fn only_a_registered_path_is_believed_and_a_replaced_one_for_a_moment() {
    let start = Instant::now();
    let after = |seconds| start + Duration::from_secs(seconds);
    let only = |path: &str| Some(vec![path.to_owned()]);
    let starting = Paths::default();
    assert_eq!(starting.caller("/validate", start), Caller::Stranger);

    let plain = starting.followed_by(only("/validate"), start);
    assert_eq!(plain.caller("/validate", after(99)), Caller::Unproven);
    assert_eq!(plain.caller("/mutate", start), Caller::Stranger);

    let first = plain.followed_by(only("/validate/a"), start);
    assert_eq!(first.caller("/validate/a", start), Caller::ApiServer);
    assert_eq!(first.caller("/validate/b", start), Caller::Stranger);
    assert_eq!(first.caller("/validate", start), Caller::Unproven);
    assert_eq!(first.caller("/validate", after(1)), Caller::Stranger);

    let second = first.followed_by(only("/validate/b"), after(1));
    let later = second.followed_by(only("/validate/b"), after(9));
    assert_eq!(later.caller("/validate/a", after(10)), Caller::ApiServer);
    assert_eq!(later.caller("/validate/a", after(11)), Caller::Stranger);

    assert_eq!(later.followed_by(None, after(20)).caller("/validate", start), Caller::Unproven);
}
