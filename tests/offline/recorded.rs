//! Real requests, with what a real Argo CD made of them.

use serde_json::Value;

use crate::support::recorded::{self, Expect, MODES};
use crate::support::{Scratch, driftlock, repository, run};

/// The answer to each of `reviews`.
pub fn answers<'a>(reviews: impl IntoIterator<Item = &'a Value>, flags: &[&str]) -> Vec<Value> {
    let scratch = Scratch::new();
    let lines: Vec<_> = reviews.into_iter().map(Value::to_string).collect();
    let file = scratch.write("reviews.json", lines.join("\n"));
    let output = run(driftlock(&["review", "-o", "json", &file]).args(flags));
    let answers = output.json()["reviews"].as_array().unwrap().clone();
    assert_eq!(answers.len(), lines.len(), "{}", output.stderr);
    answers
}

pub fn widget_crd() -> String {
    repository("tests/fixtures/recorded/widget-crd.yaml").display().to_string()
}

/// `change visibility path` of each finding in an answer.
pub fn findings(answer: &Value) -> Vec<String> {
    let findings = answer["record"]["findings"].as_array().into_iter().flatten();
    let words = |it: &Value| {
        ["change", "visibility", "path"].map(|key| it[key].as_str().unwrap().to_owned())
    };
    findings.map(|finding| words(finding).join(" ")).collect()
}

fn wrong_edits(flags: impl Fn(&[recorded::Edit], &Scratch) -> Vec<String>) -> Vec<String> {
    let mut wrong = Vec::new();
    for mode in MODES {
        let (edits, scratch) = (recorded::edits(mode), Scratch::new());
        let flags = flags(&edits, &scratch);
        let flags: Vec<_> = flags.iter().map(String::as_str).chain(["--mode", "enforce"]).collect();
        let answers = answers(edits.iter().map(|edit| &edit.review), &flags);
        for (edit, answer) in edits.iter().zip(&answers) {
            let is_right = match edit.expect {
                Expect::Allow => answer["allowed"] == true,
                Expect::Deny => {
                    answer["allowed"] == false && findings(answer)[0].contains(" hidden ")
                }
                Expect::Either => true,
            };
            if !is_right {
                wrong.push(format!(
                    "{mode}/{}: {:?}, not {:?}",
                    edit.name,
                    edit.expect,
                    findings(answer)
                ));
            }
        }
    }
    wrong
}

#[test]
fn every_edit_gets_its_verdict_from_what_was_applied() {
    assert_eq!(wrong_edits(|_, _| vec!["--crd".into(), widget_crd()]), [""; 0]);
}

#[test]
fn every_edit_gets_its_verdict_from_gits_manifest() {
    let wrong = wrong_edits(|edits, scratch| {
        let manifests: Vec<_> = edits.iter().map(|edit| edit.git.to_string()).collect();
        let file = scratch.write("git.json", manifests.join("\n"));
        vec!["--crd".into(), widget_crd(), "--baseline".into(), file]
    });
    assert_eq!(wrong, [""; 0]);
}

#[test]
fn without_its_crd_no_hidden_edit_of_a_custom_resource_passes() {
    let mut missed = wrong_edits(|_, _| Vec::new());
    missed.retain(|line| line.contains(": Deny"));
    assert_eq!(missed, [""; 0]);
}

#[test]
fn every_writer_gets_its_verdict() {
    let rows = recorded::rows("writers.jsonl");
    let answers = answers(rows.iter().map(|row| &row["review"]), &["--mode", "enforce"]);
    let wrong = rows
        .iter()
        .zip(&answers)
        .filter(|(row, answer)| answer["allowed"] != (row["expect"] == "allow"));
    let wrong: Vec<_> =
        wrong.map(|(row, answer)| format!("{}: {:?}", row["name"], findings(answer))).collect();
    assert_eq!(wrong, [""; 0]);
}

/// What eight real operators sent, each under its own RBAC and with a Pod's token.
#[test]
fn real_operators_pass_as_controllers_and_only_as_such() {
    let rows = recorded::rows("operators.jsonl");
    let decisions = |flags: &[&str]| {
        let answers = answers(rows.iter().map(|row| &row["review"]), flags);
        Vec::from_iter(
            answers.iter().map(|it| it["record"]["decision"].as_str().map(str::to_owned)),
        )
    };
    let judged = decisions(&["--mode=enforce", "--controller=*", "--controllers=judge"]);
    assert_eq!(decisions(&["--mode=enforce"]), judged);
    for mode in ["--mode=enforce", "--mode=expose"] {
        for ((row, judged), trusted) in
            rows.iter().zip(&judged).zip(decisions(&[mode, "--controller=*"]))
        {
            let name = row["name"].as_str().unwrap();
            // That controller adds only empty structs.
            let is_edit = !name.contains("ApplicationSet");
            let expected = [is_edit.then_some("denied"), is_edit.then_some("trusted")];
            let is_visible =
                judged.as_deref() == Some("recorded") && trusted.as_deref() == Some("trusted");
            assert!(
                [judged.as_deref(), trusted.as_deref()] == expected || is_visible,
                "{name}: {judged:?}, {trusted:?}"
            );
        }
    }
}

/// What seven more operators sent. Synator copies the managedFields of an object that kubectl applied.
#[test]
fn real_programs_pass_with_no_controllers_rights() {
    let rows = recorded::rows("programs.jsonl");
    let answers = |flags: &[&str]| answers(rows.iter().map(|row| &row["review"]), flags);
    let judged = answers(&["--mode=enforce", "--program=*", "--controllers=judge"]);
    assert!(judged.iter().filter(|it| it["allowed"] == false).count() >= 6, "{judged:#?}");
    for mode in ["--mode=enforce", "--mode=expose"] {
        for (row, answer) in rows.iter().zip(answers(&[mode, "--program=*"])) {
            let decision = answer["record"]["decision"].as_str();
            assert!(
                matches!(decision, None | Some("recorded" | "trusted")),
                "{}: {answer}",
                row["name"]
            );
        }
    }
}
