//! The table of `tests/fixtures/rules.yaml`.

use serde_json::{Value, json};

use crate::recorded::{findings, widget_crd};
use crate::support::{Scratch, driftlock, manifests, repository, run};

fn object(case: &Value, version: &str, name: &str) -> String {
    let (api_version, kind) = case["kind"].as_str().unwrap().split_once(' ').unwrap();
    let mut object = case.get(version).unwrap_or(&case["git"]).clone();
    if kind == "Deployment" {
        object = json!({"spec": {"selector": {}, "template": {"spec": object}}});
    }
    let identity = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
    json_patch::merge(&mut object, &identity);
    object.to_string()
}

#[test]
fn each_rule_holds_in_its_cases() {
    let text = std::fs::read_to_string(repository("tests/fixtures/rules.yaml")).unwrap();
    let (table, folder) = (manifests::from_yaml(&text).remove(0), Scratch::new());
    for (rule, cases) in table.as_object().unwrap() {
        let cases = cases.as_array().unwrap();
        let [git, old, new] = ["git", "old", "new"].map(|version| {
            let objects =
                (0..).zip(cases).map(|(n, case)| object(case, version, &format!("case-{n}")));
            folder.write(version, Vec::from_iter(objects).join("\n"))
        });
        let args = ["review", "-o=json", "--crd", &widget_crd(), "--baseline", &git, &old, &new];
        let answers = run(&mut driftlock(&args)).exits(0).json();
        for (number, case) in cases.iter().enumerate() {
            let answer = &answers["reviews"][number];
            let found = findings(answer).join("\n").replace("spec.template.spec", "POD");
            let expected = case["finds"].as_array().into_iter().flatten().filter_map(Value::as_str);
            assert_eq!(answer["managed"], true);
            assert_eq!(found, Vec::from_iter(expected).join("\n"), "{rule}: {case}");
        }
    }
}
