//! `driftlock review` on manifests, and the verdicts that need a chosen baseline.

use serde_json::{Value, json};

use crate::recorded::{answers, findings};
use crate::support::{Output, Scratch, driftlock, manifests, recorded, run, run_with_input, shop};

const GIT: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  selector: {matchLabels: &labels {app: web}}
  template:
    metadata: {labels: *labels}
    spec:
      containers:
      - {name: web, image: 'web:1', env: [{name: MODE, value: a}]}
      volumes: [{name: keys, secret: {secretName: keys, defaultMode: 0644}}]
";

fn with_debug() -> String {
    GIT.replace("value: a}", "value: a}, {name: DEBUG, value: hunter2}")
}

fn review(files: &[(&str, &str)], args: &[&str]) -> Output {
    let scratch = Scratch::new();
    for (name, content) in files {
        scratch.write(name, content);
    }
    run(driftlock(&["review"])
        .args(args)
        .current_dir(scratch.path()))
}

/// The review of a recorded edit, after a server-side sync.
fn recorded_edit(name: &str) -> recorded::Edit {
    recorded::edits("server")
        .into_iter()
        .find(|edit| edit.name == name)
        .unwrap()
}

#[test]
fn an_addition_between_two_manifests_is_denied_in_enforce_and_recorded_by_default() {
    let files = [("old.yaml", GIT), ("new.yaml", &with_debug())];
    assert_eq!(
        review(&files, &["--mode", "enforce", "old.yaml", "new.yaml"])
            .exits(1)
            .stdout,
        r#"denied Deployment shop/web (mode enforce)
  Deployment shop/web is managed by Argo CD (application review, Git), and Argo CD would not notice this edit:
    + spec.template.spec.containers[name=web].env[name=DEBUG]
  Make the change in Git, or take a time-limited exception: driftlock allow deployment/web -n shop --for 1h --reason "..."
"#
    );
    assert_eq!(
        review(&files, &["old.yaml", "new.yaml"]).success(),
        "recorded Deployment shop/web (mode audit)\n  + spec.template.spec.containers[name=web].env[name=DEBUG] (added, hidden)\n"
    );
}

#[test]
fn files_are_read_as_people_save_them() {
    let windows = format!(
        "\u{feff}---\n# saved on Windows\n{GIT}---\n{}\n",
        manifests::config_map("a")
    )
    .replace('\n', "\r\n");
    let same = manifests::from_yaml(&GIT.replace("0644", "420")).remove(0);
    let list =
        json!({"apiVersion": "v1", "kind": "List", "items": [manifests::config_map("a"), same]});
    assert_eq!(
        review(
            &[("old", &windows), ("new", &list.to_string())],
            &["--mode", "enforce", "old", "new"]
        )
        .success(),
        "allowed Deployment shop/web (no findings)\nallowed ConfigMap default/a (no findings)\n"
    );
}

#[test]
fn an_edited_copy_of_a_live_object_is_the_users_edit() {
    let edit = recorded_edit("env-added");
    let (old, mut new) = (
        &edit.review["request"]["oldObject"],
        edit.review["request"]["object"].clone(),
    );
    new["metadata"]["managedFields"] = old["metadata"]["managedFields"].clone();
    let files = [("old", &*old.to_string()), ("new", &*new.to_string())];
    let answer = &review(&files, &["--mode", "enforce", "-o", "json", "old", "new"])
        .exits(1)
        .json()["reviews"][0];
    assert_eq!(
        findings(answer),
        ["added hidden spec.template.spec.containers[name=web].env[name=DEBUG]"]
    );
    assert_eq!(answer["record"]["application"], "server");
}

#[test]
fn policies_namespaces_and_exceptions_come_from_files() {
    let policy = "\
{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {tier: prod}}}
---
apiVersion: driftlock.dev/v1alpha1
kind: ClusterDriftPolicy
metadata: {name: prod}
spec:
  namespaceSelector: {matchLabels: {tier: prod}}
  mode: Enforce
  allow: [{groups: [operators], paths: ['**.env[name=DEBUG]']}]
---
apiVersion: driftlock.dev/v1alpha1
kind: DriftException
metadata: {name: inc, namespace: shop, creationTimestamp: '2027-01-05T17:00:00Z'}
spec: {match: {names: [web]}, users: [alice], reason: INC-42, expiresAt: '2027-01-05T18:00:00Z'}
";
    let files = [("old", GIT), ("new", &with_debug()), ("policy", policy)];
    let first_word = |args: &[&str]| {
        let output = review(
            &files,
            &[&["--policy", "policy", "old", "new"], args].concat(),
        );
        format!(
            "{} {}",
            output.stdout.split(' ').next().unwrap(),
            output.stderr
        )
    };
    assert_eq!(first_word(&[]), "denied ");
    assert_eq!(first_word(&["--mode", "disabled"]), "denied ");
    assert_eq!(first_word(&["--group", "operators"]), "allowed ");
    assert_eq!(
        first_word(&["--user", "alice", "--at", "2027-01-05T17:59:59Z"]),
        "excepted "
    );
    assert_eq!(
        first_word(&["--user", "alice", "--at", "2027-01-05T18:00:00Z"]),
        "denied "
    );
}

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
        assert_eq!(
            answer["warnings"].is_array(),
            decision == "warned" || decision == "exposed"
        );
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
    let reviews = [
        unowned("env-added"),
        unowned("secret-key-added"),
        untracked,
        through_status,
    ];
    let allowed = answers(&reviews, &["--mode", "enforce"])
        .into_iter()
        .map(|answer| answer["allowed"] == true);
    assert_eq!(Vec::from_iter(allowed), [true, false, false, false]);
}

#[test]
fn a_restart_and_a_free_scaling_are_recorded_as_routine() {
    let (restart, scaling) = (
        recorded_edit("restarted"),
        recorded_edit("scaled-undeclared"),
    );
    let scratch = Scratch::new();
    let mut parent = recorded_edit("env-added").review["request"]["oldObject"].take();
    let text = parent
        .take()
        .to_string()
        .replace("env-added", "scaled-undeclared")
        .replace(r#""f:replicas":{},"#, "");
    let live = scratch.write("live.json", text);
    for answer in answers(
        [&restart.review, &scaling.review],
        &["--mode", "enforce", "--live", &live],
    ) {
        assert_eq!(answer["record"]["decision"], "recorded", "{answer}");
        assert_eq!(answer["record"]["findings"][0]["routine"], true);
    }
}

#[test]
fn a_broken_last_applied_is_one_hidden_finding_and_lets_a_restart_pass() {
    let broken = |name: &str| {
        let mut review = recorded::edits("client")
            .into_iter()
            .find(|edit| edit.name == name)
            .unwrap()
            .review;
        for version in ["object", "oldObject"] {
            review["request"][version]["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"] =
                json!("{hunter2");
        }
        review
    };
    let answers = answers(
        &[broken("image-changed"), broken("restarted")],
        &["--mode", "enforce"],
    );
    assert_eq!(findings(&answers[0]), ["unreadable hidden ."]);
    let message = answers[0]["message"].as_str().unwrap();
    assert!(
        message.contains("last-applied annotation is broken") && !message.contains("hunter2"),
        "{message}"
    );
    assert_eq!(answers[1]["allowed"], true);
}

#[test]
fn users_text_stays_text() {
    let mut new = manifests::config_map("a'; rm -r $HOME");
    let old = new.to_string();
    new["data"]["k\n\u{1b}[2J"] = json!("v");
    let stdout = review(
        &[("old", &old), ("new", &new.to_string())],
        &["--mode", "enforce", "old", "new"],
    )
    .exits(1)
    .stdout;
    assert!(stdout.contains(r#"+ data["k\n\u001b[2J"]"#), "{stdout}");
    assert!(
        stdout.contains(r"driftlock allow 'configmap/a'\''; rm -r $HOME' -n default"),
        "{stdout}"
    );
}

#[test]
fn bad_input_is_an_error_that_names_the_file_and_the_cause() {
    let review_without_uid =
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {}})
            .to_string();
    let other = manifests::config_map("other").to_string();
    for (content, args, error) in [
        ("", &["bad"][..], "bad holds no document"),
        ("a: [", &["bad"], "bad: line "),
        ("a: 1", &["bad"], "bad: document 1 is no Kubernetes object"),
        (
            &review_without_uid,
            &["bad"],
            "bad: not an AdmissionReview: `request.uid` is missing",
        ),
        (GIT, &["bad"], "or two files of manifests"),
        (
            &other,
            &["git", "bad"],
            "git and bad have no object in common",
        ),
        (
            GIT,
            &["--crd", "bad", "git", "git"],
            "bad holds no CustomResourceDefinition",
        ),
        (
            GIT,
            &["--policy", "bad", "git", "git"],
            "is not a policy or an exception",
        ),
        ("", &["absent"], "cannot read absent"),
    ] {
        let stderr = review(&[("bad", content), ("git", GIT)], args)
            .exits(2)
            .stderr;
        assert!(stderr.contains(error), "{stderr}");
    }
}

#[test]
fn reviews_can_come_on_stdin() {
    let output = run_with_input(
        &mut driftlock(&["review", "--mode", "enforce", "-"]),
        recorded_edit("key-added").review.to_string(),
    );
    assert!(output.exits(1).stdout.contains("+ data."));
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
        let policy = scratch.write(
            "policy",
            shop::resource("ClusterDriftPolicy", "", "all", &spec).to_string(),
        );
        answers([&rows[0]["review"]], &["--policy", &policy])[0]["record"]["decision"].clone()
    };
    assert_eq!(
        [decision("data.other"), decision("data.b")],
        [json!("cleaned"), Value::Null]
    );
}

#[test]
fn an_edit_with_too_many_fields_is_warned_of_and_not_exposed() {
    let mut new = manifests::config_map("wide");
    let old = new.to_string();
    (0..501).for_each(|key| new["data"][format!("k{key}")] = json!("v"));
    let stdout = review(
        &[("old", &old), ("new", &new.to_string())],
        &["--mode", "expose", "old", "new"],
    )
    .success();
    assert!(
        stdout.starts_with("warned")
            && stdout.contains("and 493 more")
            && stdout.contains("too many separate fields"),
        "{stdout}"
    );
}
