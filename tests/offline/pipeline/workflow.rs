//! The workflow of the guide, run as it is printed.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use super::{Pipeline, assert_says, config_map, text};
use crate::support::manifests::from_yaml;
use crate::support::remote::Fault;
use crate::support::{Scratch, repository, run, tool};

/// Stands in for GitHub, with the comments of pull request 7 in a file.
const GH: &str = r#"#!/bin/bash
set -eu
write() { jq --rawfile body comment.md "$@" "$COMMENTS" >new.json && mv new.json "$COMMENTS"; }
case "$*" in
  "auth setup-git") ;;
  "api repos/team/shop/issues/7/comments --paginate --jq "*) jq "$5" "$COMMENTS" ;;
  "api --silent -X POST repos/team/shop/issues/7/comments -F body=@comment.md")
    write '. + [{id: (length + 1), user: {type: "Bot"}, $body}]' ;;
  "api --silent -X PATCH repos/team/shop/issues/comments/"*" -F body=@comment.md")
    write --argjson id "${5##*/}" '.[$id - 1].body = $body' ;;
  *) exit 9 ;;
esac
"#;

/// Runs each step that has a script, and returns their exit statuses.
fn run_job(pipeline: &Pipeline, github: &Scratch) -> Vec<i32> {
    let guide = fs::read_to_string(repository("docs/guides/pull-requests.md")).unwrap();
    let printed = guide.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap();
    let printed = printed
        .replace("argocd.example.com", pipeline.api.url.trim_start_matches("http://"))
        .replace("${{ secrets.ARGOCD_TOKEN }}", "token")
        .replace("${{ github.event.number }}", "'7'");
    let job = from_yaml(&printed).remove(0)["jobs"]["diff"].take();

    let programs = ["git", "helm", "kustomize", "jq", "bash"].map(tool);
    let programs =
        programs.iter().map(PathBuf::as_path).chain([Path::new(env!("CARGO_BIN_EXE_driftlock"))]);
    let path =
        std::env::join_paths([github.path()].into_iter().chain(programs.filter_map(Path::parent)))
            .unwrap();
    let temp = Scratch::new();
    let run_step = |step: &Value| {
        let mut bash = Command::new(tool("bash"));
        bash.args(["-e", "-c", step["run"].as_str()?]).current_dir(pipeline.checkout.folder.path());
        bash.env_clear()
            .env("PATH", &path)
            .env("HOME", temp.path())
            .env("RUNNER_TEMP", temp.path());
        bash.envs([
            ("GITHUB_BASE_REF", "main"),
            ("GITHUB_REPOSITORY", "team/shop"),
            ("ARGOCD_OPTS", "--plaintext"),
        ]);
        let variables =
            [&job["env"], &step["env"]].into_iter().filter_map(Value::as_object).flatten();
        bash.envs(variables.map(|(name, value)| (name, text(value))));
        run(bash.env("COMMENTS", github.join("comments.json"))).code
    };
    job["steps"].as_array().unwrap().iter().filter_map(run_step).collect()
}

#[test]
fn it_judges_a_merge_commit_with_only_a_token_and_edits_only_its_own_comment() {
    let pipeline = Pipeline::new(&[("shop/a.yaml", &config_map("mine", "1"))]);
    pipeline.add_application("shop", &json!({}));
    pipeline.propose(&[("shop/a.yaml", &config_map("mine", "2"))]);
    pipeline.origin.commit(&[("shop/b.yaml", &config_map("theirs", "1"))]);
    pipeline.check_out();

    let github = Scratch::new();
    fs::set_permissions(github.write("gh", GH), Permissions::from_mode(0o755)).unwrap();
    let others = json!([
        {"id": 1, "user": {"type": "Bot"}, "body": "Coverage: 90%"},
        {"id": 2, "user": {"type": "User"}, "body": "<!-- driftlock diff --> is its marker"},
    ]);
    let file = github.write("comments.json", others.to_string());
    let comment = || {
        let mut all: Vec<Value> = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
        let own = all.pop().unwrap();
        assert_eq!(json!(all), others);
        text(&own["body"]).to_owned()
    };

    assert_eq!(run_job(&pipeline, &github), [0, 0, 0]);
    assert_says(&comment(), "This change makes 1 difference.");
    assert_says(&comment(), r#"data.a: "1" -> "2""#);

    pipeline.propose(&[("shop/a.yaml", &config_map("mine", "1").replace("\ndata:", "\ndataz:"))]);
    assert_eq!(run_job(&pipeline, &github), [0, 1, 0]);
    assert_says(&comment(), "dataz: there is no such field");

    pipeline.api.set_fault(Some(Fault::Status(500)));
    assert_eq!(run_job(&pipeline, &github), [0, 2, 0]);
    assert_says(&comment(), "could not compare");
}
