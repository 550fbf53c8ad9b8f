use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::plan::{CREATES, Coverage, EXPOSED, MUTATE, VALIDATE, rules_patch};
use super::rules::Resources;
use crate::object::Labels;
use crate::policy::Rewrites;
use crate::webhook::configurations::Configuration;

fn configuration(annotations: &Value, webhooks: &Value) -> Configuration {
    let metadata = json!({"annotations": annotations});
    serde_json::from_value(json!({"metadata": metadata, "webhooks": webhooks})).unwrap()
}

fn from_the_chart() -> Configuration {
    let annotations = json!({"driftlock.dev/managed-rules": "true"});
    configuration(&annotations, &json!([{"name": MUTATE}, {"name": CREATES}]))
}

/// Each namespace is named for what it needs, and a new one needs `usual`.
fn patch(mutating: &Configuration, usual: Rewrites, names: &[&str]) -> Value {
    let rewrites = |name: &str, _: &Labels| match name.split('-').next() {
        Some("all") => Rewrites::All,
        Some("creates") => Rewrites::Creates,
        Some("none") => Rewrites::None,
        _ => usual,
    };
    let namespaces = BTreeMap::from_iter(names.iter().map(|it| ((*it).to_owned(), Arc::default())));
    let validating = configuration(&json!({}), &json!([{"name": VALIDATE}]));
    let coverage = Coverage::new(rewrites, &namespaces);
    rules_patch(&coverage, &validating, mutating, "1", &Resources::All).unwrap_or_default()
}

fn selected(patch: &Value, index: usize) -> String {
    let requirement = &patch["webhooks"][index]["namespaceSelector"]["matchExpressions"][0];
    format!("{} {}", requirement["operator"], requirement["values"])
}

#[test]
fn a_new_namespace_is_covered_at_once_where_it_will_need_to_be() {
    let (chart, names) = (from_the_chart(), ["all", "creates", "none"]);
    assert_eq!(patch(&chart, Rewrites::None, &["none"]), Value::Null);
    let audit = patch(&chart, Rewrites::None, &names);
    assert_eq!([0, 1].map(|n| selected(&audit, n)), [r#""In" ["all"]"#, r#""In" ["creates"]"#]);
    let expose = patch(&chart, Rewrites::All, &names);
    assert_eq!(selected(&expose, 0), r#""NotIn" ["creates","none"]"#);
    let enforce = patch(&chart, Rewrites::Creates, &names);
    assert_eq!(selected(&enforce, 1), r#""NotIn" ["all","none"]"#);
}

#[test]
fn exposed_objects_are_covered_everywhere_until_the_switch_is_off() {
    let managed = json!({"driftlock.dev/managed-rules": "true"});
    let on = configuration(&managed, &json!([{"name": MUTATE}, {"name": EXPOSED}]));
    let webhook = &patch(&on, Rewrites::None, &["none"])["webhooks"][0];
    assert_eq!(webhook["name"], EXPOSED);
    assert_eq!(webhook["namespaceSelector"]["matchExpressions"], json!([]));
    assert_eq!(webhook["rules"][0]["resources"], json!(["*"]));
    assert_eq!(selected(&patch(&on, Rewrites::None, &["all"]), 1), r#""NotIn" ["all"]"#);

    let switch = json!([{"name": "off", "expression": "false"}]);
    let off = json!([{"name": MUTATE, "matchConditions": switch}, {"name": EXPOSED}]);
    assert_eq!(patch(&configuration(&managed, &off), Rewrites::None, &["none"]), Value::Null);
}

#[test]
fn the_namespaces_that_an_earlier_release_listed_stay_covered() {
    let covered = |list: &str| {
        let annotations =
            json!({"driftlock.dev/managed-rules": "true", "driftlock.dev/exposed-in": list});
        let mutating = configuration(&annotations, &json!([{"name": MUTATE}]));
        patch(&mutating, Rewrites::None, &["all", "none"])
    };
    assert_eq!(selected(&covered(r#"["none"]"#), 0), r#""In" ["all","none"]"#);
    assert_eq!(selected(&covered("[]"), 0), r#""In" ["all"]"#);
    for list in ["*", "unreadable"] {
        let webhook = &covered(list)["webhooks"][0];
        assert_eq!(webhook["namespaceSelector"]["matchExpressions"], json!([]));
        assert_eq!(webhook["rules"][0]["resources"], json!(["*"]));
    }
}

#[test]
fn rules_that_somebody_else_keeps_are_left_alone() {
    let by_hand = configuration(&json!({}), &json!([{"name": MUTATE}]));
    assert_eq!(patch(&by_hand, Rewrites::All, &["none"]), Value::Null);
}

#[test]
fn a_group_that_another_replica_has_listed_stays() {
    let rules = json!([{"apiGroups": ["*"]}, {"apiGroups": ["apps"]}]);
    let live = configuration(&json!({}), &json!([{"name": MUTATE, "rules": rules}]));
    let listed = Resources::listed(["batch".to_owned(), String::new()].into(), &live);
    assert_eq!(listed.rules(&["CREATE"])[1]["apiGroups"], json!(["apps", "batch"]));
}
