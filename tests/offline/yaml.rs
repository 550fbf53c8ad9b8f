//! The YAML reader's unit tests take their answers from a table; this checks the table.

use std::process::Command;

use serde_json::{Deserializer, Value};

use crate::support::{run_with_input, tool};

#[test]
fn the_table_of_yaml_cases_is_what_kubectl_does() {
    for row in include_str!("../fixtures/yaml-as-kubectl-reads-it.jsonl").lines() {
        let case: Value = serde_json::from_str(row).unwrap();
        let mut kubectl = Command::new(tool("kubectl"));
        kubectl.env("KUBECONFIG", "/nonexistent");
        kubectl.args([
            "patch",
            "--local",
            "--type=merge",
            "--patch={}",
            "--output=json",
            "--filename=-",
        ]);
        let output = run_with_input(&mut kubectl, case["input"].as_str().unwrap());
        let objects = Deserializer::from_str(&output.stdout).into_iter::<Value>();
        let read = if output.succeeded() {
            objects.map(Result::unwrap).collect()
        } else {
            Value::Null
        };
        assert_eq!(
            read, case["objects"],
            "{}: {}",
            case["input"], output.stderr
        );
    }
}
