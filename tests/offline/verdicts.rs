//! Verdicts on recorded requests, altered into ones that are hard to get from a real API server.

use serde_json::{Value, json};

use crate::recorded::{answers, findings};
use crate::review::recorded_edit;
use crate::support::{Scratch, recorded, shop};

#[test]
fn each_mode_has_its_decision() {
    let edit = recorded_edit("env-added");
    for (mode, decision) in [
        ("disabled", Value::Null),
        ("audit", json!("recorded")),
        ("warn", json!("warned")),
        ("Expose", json!("exposed")),
        ("ENFORCE", json!("denied")),
    ] {
        let answer = answers([&edit.review], &["--mode", mode]).remove(0);
        assert_eq!(answer["record"]["decision"], decision);
        assert_eq!(answer["warnings"].is_array(), decision == "warned" || decision == "exposed");
    }
}

#[test]
fn what_no_manager_owns_is_another_webhooks_but_not_in_a_secret() {
    let unowned = |name| {
        let mut review = recorded_edit(name).review;
        let request = &mut review["request"];
        request["object"]["metadata"]["managedFields"] =
            request["oldObject"]["metadata"]["managedFields"].clone();
        review
    };
    let mut untracked = unowned("key-added");
    for version in ["object", "oldObject"] {
        untracked["request"][version]["metadata"]["managedFields"].take();
    }
    let mut through_status = unowned("label-added");
    through_status["request"]["subResource"] = json!("status");
    let reviews = [unowned("env-added"), unowned("secret-key-added"), untracked, through_status];
    let allowed = answers(&reviews, &["--mode", "enforce"])
        .into_iter()
        .map(|answer| answer["allowed"] == true);
    assert_eq!(Vec::from_iter(allowed), [true, false, false, false]);
}

#[test]
fn a_restart_and_a_free_scaling_are_recorded_as_routine() {
    let (restart, scaling) = (recorded_edit("restarted"), recorded_edit("scaled-undeclared"));
    let scratch = Scratch::new();
    let mut parent = recorded_edit("env-added").review["request"]["oldObject"].take();
    let text = parent
        .take()
        .to_string()
        .replace("env-added", "scaled-undeclared")
        .replace(r#""f:replicas":{},"#, "");
    let live = scratch.write("live.json", text);
    for answer in
        answers([&restart.review, &scaling.review], &["--mode", "enforce", "--live", &live])
    {
        assert_eq!(answer["record"]["decision"], "recorded", "{answer}");
        assert_eq!(answer["record"]["findings"][0]["routine"], true);
    }
}

#[test]
fn a_broken_last_applied_is_one_hidden_finding_and_lets_a_restart_pass() {
    let broken = |name: &str| {
        let mut review =
            recorded::edits("client").into_iter().find(|edit| edit.name == name).unwrap().review;
        for version in ["object", "oldObject"] {
            review["request"][version]["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"] =
                json!("{hunter2");
        }
        review
    };
    let answers = answers(&[broken("image-changed"), broken("restarted")], &["--mode", "enforce"]);
    assert_eq!(findings(&answers[0]), ["unreadable hidden ."]);
    let message = answers[0]["message"].as_str().unwrap();
    assert!(
        message.contains("last-applied annotation is broken") && !message.contains("hunter2"),
        "{message}"
    );
    assert_eq!(answers[1]["allowed"], true);
}

#[test]
fn a_key_that_an_older_api_server_empties_is_a_leftover_too() {
    let mut rows = recorded::rows("writers.jsonl");
    rows.retain(|row| {
        row["name"] == "client/second-sync" && row["review"]["request"]["kind"]["kind"] == "Secret"
    });
    let review = &mut rows[0]["review"];
    review["request"]["object"]["data"]["b"] = json!("");
    for (leftovers, decision) in [("record", "recorded"), ("remove", "cleaned")] {
        let answer = answers([&*review], &["--leftovers", leftovers]).remove(0);
        assert_eq!(answer["record"]["decision"], decision);
        assert_eq!(findings(&answer), ["leftover hidden data.b"]);
    }
}

#[test]
fn a_leftover_under_an_allow_rule_stays() {
    let mut rows = recorded::rows("writers.jsonl");
    rows.retain(|row| {
        row["name"] == "server/second-sync" && row["review"]["request"]["kind"]["kind"] == "Secret"
    });
    let scratch = Scratch::new();
    let decision = |path: &str| {
        let spec =
            json!({"leftovers": "Remove", "allow": [{"users": ["operator"], "paths": [path]}]});
        let policy = scratch
            .write("policy", shop::resource("ClusterDriftPolicy", "", "all", &spec).to_string());
        answers([&rows[0]["review"]], &["--policy", &policy])[0]["record"]["decision"].clone()
    };
    assert_eq!([decision("data.other"), decision("data.b")], [json!("cleaned"), Value::Null]);
}
