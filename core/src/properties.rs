//! Properties of the judgement, on recorded objects with generated edits.

mod edits;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use self::edits::{Edited, edited, in_any_order, recorded_objects, shape_of};
use crate::admission::record::Record;
use crate::admission::respond;
use crate::argo::{Applied, EXPOSED, LAST_APPLIED};
use crate::json::Document;
use crate::judge::{Decision, Verdict, validate};
use crate::object::equal;
use crate::rewrite::mutate;
use crate::{Guard, Leftovers, Mode};

fn enforcing() -> Guard {
    Guard::new(Mode::Enforce, Leftovers::Record)
}

/// It rewrites all that it can.
fn exposing() -> Guard {
    Guard::new(Mode::Expose, Leftovers::Remove)
}

fn review(old: &Value, new: &Value) -> Value {
    let (group, version) =
        old["apiVersion"].as_str().unwrap().rsplit_once('/').unwrap_or(("", "v1"));
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "1", "operation": "UPDATE", "userInfo": {"username": "alice"},
        "kind": {"group": group, "version": version, "kind": old["kind"]},
        "oldObject": old, "object": new,
    }})
}

fn verdict(judge: &Guard, review: &str) -> Option<Verdict> {
    judge.with_inputs(review.as_bytes(), validate).unwrap()
}

/// `new` as the mutating webhook leaves it.
fn exposed(old: &Value, new: &Value) -> Value {
    let mut new = new.clone();
    let review = review(old, &new).to_string();
    if let Some(mutation) = exposing().with_inputs(review.as_bytes(), mutate).unwrap() {
        json_patch::patch(&mut new, &mutation.patch).unwrap();
    }
    new
}

fn baseline(object: &Value) -> Document<'static> {
    let document = Document::from_value(object).unwrap();
    Applied::of(document.root(), shape_of(object)).unwrap().manifest
}

#[test]
fn an_object_against_itself_has_no_finding() {
    let judge = enforcing();
    let mut managed = 0;
    for (seed, object) in (0..).zip(recorded_objects()) {
        // Shuffled, so that equal text settles nothing.
        let review = in_any_order(&review(object, object), seed);
        let verdict = judge.with_inputs(review.as_bytes(), validate);
        managed += usize::from(verdict.is_some());
        assert!(matches!(verdict, None | Some(None)), "{verdict:?}");
    }
    assert!(managed > 300, "{managed}");
}

#[test]
fn a_long_key_over_many_additions_is_refused_before_it_is_copied_for_each() {
    let mut old = recorded_objects().find(|it| it["kind"] == "Widget").unwrap().clone();
    old["spec"]["extra"] = json!({});
    let mut new = old.clone();
    new["spec"]["extra"]["k".repeat(200_000)] = (0..20_000).map(|n| (n.to_string(), 1)).collect();
    let verdict = verdict(&enforcing(), &review(&old, &new).to_string()).unwrap();
    assert_eq!(verdict.decision, Decision::Denied);
    assert!(format!("{:?}", verdict.notes).contains("too many places"));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 100,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_addition_is_found_and_nothing_else(Edited { old, new, paths } in edited("value")) {
        let verdict = verdict(&enforcing(), &review(&old, &new).to_string()).unwrap();
        prop_assert_eq!(verdict.decision, Decision::Denied);
        let mut found = Vec::from_iter(verdict.decisive_findings().iter().map(|finding| finding.path.clone()));
        found.sort();
        prop_assert_eq!(found, paths);
    }

    #[test]
    fn undoing_an_addition_passes(Edited { old, new, .. } in edited("value")) {
        let mut undone = old.clone();
        undone["metadata"]["managedFields"] = new["metadata"]["managedFields"].clone();
        let verdict = verdict(&enforcing(), &review(&new, &undone).to_string());
        prop_assert!(verdict.is_none(), "{verdict:?}");
    }

    #[test]
    fn key_order_never_matters(Edited { old, new, .. } in edited("value"), seed: u64) {
        let (judge, review) = (enforcing(), review(&old, &new));
        let [sorted, shuffled] = [review.to_string(), in_any_order(&review, seed)].map(|review| {
            let mut findings = verdict(&judge, &review).unwrap().findings;
            findings.sort_by(|left, right| left.path.cmp(&right.path));
            findings
        });
        prop_assert_eq!(sorted, shuffled);
    }

    #[test]
    fn no_value_reaches_an_answer_or_a_record(Edited { old, new, .. } in edited("aHVudGVyMg==")) {
        let review = review(&old, &new).to_string();
        for judge in [enforcing(), exposing()] {
            let output = judge.with_inputs(review.as_bytes(), |request, inputs| {
                let subject = inputs.subject;
                let verdict = validate(request, inputs).unwrap();
                let record = Record::new("", request, subject, &verdict, inputs.now);
                let answer = respond(request, Some((subject, &verdict)), None, crate::admission::DenialAdvice::default());
                format!("{verdict:?} {} {}", json!(record), String::from_utf8(answer).unwrap())
            });
            prop_assert!(!output.unwrap().contains("aHVudGVy"));
        }
        if old["kind"] == "Secret" {
            let exposed = exposed(&old, &new);
            let last_applied = exposed["metadata"]["annotations"][LAST_APPLIED].as_str().unwrap_or("{}");
            let last_applied: Value = serde_json::from_str(last_applied).unwrap();
            prop_assert!(!last_applied["data"].to_string().contains("aHVudGVy"));
        }
    }

    #[test]
    fn exposing_changes_only_bookkeeping_and_is_recognised(Edited { old, new, .. } in edited("value")) {
        let exposed = exposed(&old, &new);
        let verdict = verdict(&exposing(), &review(&old, &exposed).to_string()).unwrap();
        prop_assert_eq!((verdict.decision, verdict.decisive), (Decision::Exposed, verdict.findings.len()));
        let [before, after] = [new, exposed].map(|mut object| {
            let bookkeeping = json!({"managedFields": null, "labels": {EXPOSED: null}, "annotations": {EXPOSED: null, LAST_APPLIED: null}});
            json_patch::merge(&mut object["metadata"], &bookkeeping);
            object
        });
        prop_assert_eq!(before, after);
    }

    #[test]
    fn exposing_twice_equals_exposing_once(Edited { old, new, .. } in edited("value")) {
        let once = exposed(&old, &new);
        prop_assert_eq!(&exposed(&old, &once), &once);
        prop_assert_eq!(&exposed(&once, &once), &once);
    }

    #[test]
    fn exposing_leaves_the_applied_baseline_as_it_was(Edited { old, new, .. } in edited("value")) {
        let (before, after) = (baseline(&old), baseline(&exposed(&old, &new)));
        let (before, after) = (before.root(), after.root());
        prop_assert!(equal(Some(before), Some(after), shape_of(&old)), "{}\n{}", before.raw(), after.raw());
    }
}
