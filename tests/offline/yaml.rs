//! The YAML reader's unit tests take their answers from a table; this checks the table.

use std::io::Write;
use std::process::Command;

use serde_json::{Deserializer, Value};

use crate::support::{run, run_with_input, tool};

#[test]
fn the_table_of_yaml_cases_is_what_kubectl_does() {
    let version =
        run(Command::new(tool("kubectl")).args(["version", "--client", "--output=json"])).json();
    let minor = version["clientVersion"]["minor"].as_str().unwrap();
    let falls_back_to_yaml = minor.trim_end_matches('+').parse::<u32>().unwrap() >= 33;
    for row in include_str!("../fixtures/yaml-as-kubectl-reads-it.jsonl").lines() {
        let case: Value = serde_json::from_str(row).unwrap();
        let input = case["input"].as_str().unwrap();
        let is_json = Deserializer::from_str(input).into_iter::<Value>().all(|it| it.is_ok());
        if input.trim_start().starts_with('{') && !is_json && !falls_back_to_yaml {
            // Straight to stderr, which the test harness does not capture.
            writeln!(
                std::io::stderr(),
                "not checked, since kubectl 1.{minor} takes it for JSON: {input:?}"
            )
            .unwrap();
            continue;
        }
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
        let output = run_with_input(&mut kubectl, input);
        let objects = Deserializer::from_str(&output.stdout).into_iter::<Value>();
        let read =
            if output.succeeded() { objects.map(Result::unwrap).collect() } else { Value::Null };
        assert_eq!(read, case["objects"], "{}: {}", case["input"], output.stderr);
    }
}
