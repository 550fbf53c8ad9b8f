use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value, json};

use super::plan::{CREATES, Exposed, MUTATE, Needs, Plan, VALIDATE};
use super::rules::Resources;
use crate::object::Labels;
use crate::policy::Rewrites;
use crate::webhook::configurations::Configuration;

fn configuration(annotations: &Value, webhooks: &Value) -> Configuration {
    let metadata = json!({"generation": 1, "annotations": annotations});
    serde_json::from_value(json!({"metadata": metadata, "webhooks": webhooks})).unwrap()
}

fn from_the_chart() -> Configuration {
    let annotations =
        json!({"driftlock.dev/managed-rules": "true", "driftlock.dev/exposed-in": "[]"});
    configuration(&annotations, &json!([{"name": MUTATE}, {"name": CREATES}]))
}

fn exposed_in(names: &[&str]) -> Exposed {
    Exposed::In(names.iter().map(|it| (*it).to_owned()).collect())
}

/// Each namespace is named for what it needs, and a new one needs `usual`.
fn patch(mutating: &Configuration, usual: Rewrites, names: &[&str], exposed: &Exposed) -> Value {
    let rewrites = |name: &str, _: &Labels| match name.split('-').next() {
        Some("all") => Rewrites::All,
        Some("creates") => Rewrites::Creates,
        Some("none") => Rewrites::None,
        _ => usual,
    };
    let namespaces = BTreeMap::from_iter(names.iter().map(|it| ((*it).to_owned(), Arc::default())));
    let validating = configuration(&json!({}), &json!([{"name": VALIDATE}]));
    let plan = Plan { needs: Needs::new(rewrites, &namespaces), exposed, validating: &validating };
    plan.patch(mutating, "1", &Resources::All).unwrap_or_default()
}

fn selected(patch: &Value, index: usize) -> String {
    let requirement = &patch["webhooks"][index]["namespaceSelector"]["matchExpressions"][0];
    format!("{} {}", requirement["operator"], requirement["values"])
}

#[test]
fn a_new_namespace_is_covered_at_once_where_it_will_need_to_be() {
    let (chart, names, nowhere) = (from_the_chart(), ["all", "creates", "none"], exposed_in(&[]));
    assert_eq!(patch(&chart, Rewrites::None, &["none"], &nowhere), Value::Null);
    let audit = patch(&chart, Rewrites::None, &names, &nowhere);
    assert_eq!([0, 1].map(|n| selected(&audit, n)), [r#""In" ["all"]"#, r#""In" ["creates"]"#]);
    let expose = patch(&chart, Rewrites::All, &names, &nowhere);
    assert_eq!(selected(&expose, 0), r#""NotIn" ["creates","none"]"#);
    let enforce = patch(&chart, Rewrites::Creates, &names, &nowhere);
    assert_eq!(selected(&enforce, 1), r#""NotIn" ["all","none"]"#);
}

#[test]
fn past_the_limits_more_is_covered_and_never_less() {
    let names = Vec::from_iter((0..=Exposed::MAX_LISTED).map(|n| format!("all-{n}")));
    let mut exposed = exposed_in(&[]);
    exposed.keep(|_| true, &BTreeSet::from_iter(names.clone()));
    assert_eq!(exposed, Exposed::Anywhere);
    let names = Vec::from_iter(names.iter().map(String::as_str));
    let webhook = &patch(&from_the_chart(), Rewrites::None, &names, &exposed)["webhooks"][0];
    assert_eq!(webhook["namespaceSelector"]["matchExpressions"], json!([]));
    assert_eq!(webhook["matchConditions"][0]["$patch"], "delete");
    assert_eq!(webhook["rules"][0]["resources"], json!(["*"]));
}

#[test]
fn a_list_that_is_unreadable_or_was_never_kept_rules_out_no_namespace() {
    let listed = |text| configuration(&json!({"driftlock.dev/exposed-in": text}), &json!([]));
    assert_eq!(Exposed::of(&listed(r#"["shop"]"#), None), exposed_in(&["shop"]));
    assert_eq!(Exposed::of(&listed("shop"), None), Exposed::Anywhere);
    let mut unlisted = configuration(&json!({}), &json!([]));
    assert_eq!(Exposed::of(&unlisted, None), exposed_in(&[]));
    unlisted.metadata.generation = 3;
    assert_eq!(Exposed::of(&unlisted, None), Exposed::Anywhere);
    assert_eq!(Exposed::of(&unlisted, Some(exposed_in(&["shop"]))), exposed_in(&["shop"]));
}

#[test]
fn rules_that_somebody_else_keeps_are_left_alone() {
    let by_hand = configuration(&json!({}), &json!([{"name": MUTATE}]));
    assert_eq!(patch(&by_hand, Rewrites::All, &["none"], &Exposed::Anywhere), Value::Null);
}

#[test]
fn a_namespace_that_a_caller_makes_up_is_not_listed() {
    let mut sightings = super::Sightings::default();
    assert!(sightings.add("shop") && sightings.add("not a name") && !sightings.add("shop"));
    assert_eq!(Vec::from_iter(sightings.not_in(None, |name| name == "shop")), ["shop"]);
}

#[test]
fn a_group_that_another_replica_has_listed_stays() {
    let rules = json!([{"apiGroups": ["*"]}, {"apiGroups": ["apps"]}]);
    let live = configuration(&json!({}), &json!([{"name": MUTATE, "rules": rules}]));
    let listed = Resources::listed(["batch".to_owned(), String::new()].into(), &live);
    assert_eq!(listed.rules(&["CREATE"])[1]["apiGroups"], json!(["apps", "batch"]));
}
