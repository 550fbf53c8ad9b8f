//! `driftlock review` on manifests.

use serde_json::json;

use crate::recorded::findings;
use crate::support::{Output, Scratch, driftlock, manifests, recorded, run, run_with_input};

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
    run(driftlock(&["review"]).args(args).current_dir(scratch.path()))
}

/// The review of a recorded edit, after a server-side sync.
pub fn recorded_edit(name: &str) -> recorded::Edit {
    recorded::edits("server").into_iter().find(|edit| edit.name == name).unwrap()
}

#[test]
fn an_addition_between_two_manifests_is_denied_in_enforce_and_recorded_by_default() {
    let files = [("old.yaml", GIT), ("new.yaml", &with_debug())];
    assert_eq!(
        review(&files, &["--mode", "enforce", "old.yaml", "new.yaml"]).exits(1).stdout,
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
fn a_new_object_is_judged_as_the_guard_judges_an_unmanaged_one() {
    let new = format!("{GIT}---\n{}\n", manifests::config_map("flags"));
    let files = [("old.yaml", GIT), ("new.yaml", &new)];
    let with = |more: &[&str]| {
        review(&files, &[&["--mode=enforce", "old.yaml", "new.yaml"], more].concat())
    };
    assert!(with(&["--unmanaged=record"]).success().contains("warned ConfigMap default/flags"));
    let denied = with(&["--unmanaged=judge", "-o=json"]).exits(1).json();
    assert_eq!(denied["reviews"][1]["managed"], false);
    assert!(denied["reviews"][1]["message"].as_str().unwrap().contains("flags is not in Git"));
    // Git declares it, so it is a managed object that is made again.
    with(&["--unmanaged=judge", "--baseline=new.yaml"]).success();
}

#[test]
fn files_are_read_as_people_save_them() {
    let windows =
        format!("\u{feff}---\n# saved on Windows\n{GIT}---\n{}\n", manifests::config_map("a"))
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
    let (old, mut new) =
        (&edit.review["request"]["oldObject"], edit.review["request"]["object"].clone());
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
        let output = review(&files, &[&["--policy", "policy", "old", "new"], args].concat());
        format!("{} {}", output.stdout.split(' ').next().unwrap(), output.stderr)
    };
    assert_eq!(first_word(&[]), "denied ");
    assert_eq!(first_word(&["--mode", "disabled"]), "denied ");
    assert_eq!(first_word(&["--group", "operators"]), "allowed ");
    assert_eq!(first_word(&["--user", "alice", "--at", "2027-01-05T17:59:59Z"]), "excepted ");
    assert_eq!(first_word(&["--user", "alice", "--at", "2027-01-05T18:00:00Z"]), "denied ");
}

#[test]
fn users_text_stays_text() {
    let mut new = manifests::config_map("a'; rm -r $HOME");
    let old = new.to_string();
    new["data"]["k\n\u{1b}[2J"] = json!("v");
    let stdout =
        review(&[("old", &old), ("new", &new.to_string())], &["--mode", "enforce", "old", "new"])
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
        (&review_without_uid, &["bad"], "bad: not an AdmissionReview: `request.uid` is missing"),
        (GIT, &["bad"], "or two files of manifests"),
        (&other, &["git", "bad"], "git and bad have no object in common"),
        (GIT, &["--crd", "bad", "git", "git"], "bad holds no CustomResourceDefinition"),
        (GIT, &["--policy", "bad", "git", "git"], "is not a policy or an exception"),
        ("", &["absent"], "cannot read absent"),
    ] {
        let stderr = review(&[("bad", content), ("git", GIT)], args).exits(2).stderr;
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
fn an_edit_with_too_many_fields_is_warned_of_and_not_exposed() {
    let mut new = manifests::config_map("wide");
    let old = new.to_string();
    (0..501).for_each(|key| new["data"][format!("k{key}")] = json!("v"));
    let stdout =
        review(&[("old", &old), ("new", &new.to_string())], &["--mode", "expose", "old", "new"])
            .success();
    assert!(
        stdout.starts_with("warned")
            && stdout.contains("and 493 more")
            && stdout.contains("too many separate fields"),
        "{stdout}"
    );
}

#[test]
fn a_namespace_has_its_name_for_a_label() {
    let policy = "\
apiVersion: driftlock.dev/v1alpha1
kind: ClusterDriftPolicy
metadata: {name: production}
spec: {mode: Enforce, namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: shop}}}
";
    let files = [("old.yaml", GIT), ("new.yaml", &with_debug()), ("policy.yaml", policy)];
    let output = review(&files, &["--policy", "policy.yaml", "old.yaml", "new.yaml"]).exits(1);
    assert!(output.stdout.starts_with("denied Deployment shop/web (mode enforce)"), "{output:?}");
}

#[test]
fn a_cluster_scoped_object_has_no_namespace_and_follows_its_destinations_mode() {
    let role =
        "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {name: reader}\n";
    let shop = "apiVersion: v1\nkind: Namespace\nmetadata: {name: shop, labels: {driftlock.dev/mode: enforce}}\n";
    let labelled = role.replace("reader", "reader, labels: {a: b}");
    let files = [("old.yaml", role), ("new.yaml", &labelled), ("shop.yaml", shop)];
    let output =
        review(&files, &["--policy", "shop.yaml", "-n", "shop", "old.yaml", "new.yaml"]).exits(1);
    assert!(output.stdout.starts_with("denied ClusterRole reader (mode enforce)"), "{output:?}");
}

#[test]
fn ignore_differences_come_from_applications_and_argocd_cm() {
    let expression = r#".spec.template.spec.containers[].env[] | select(.name == "DEBUG")"#;
    let application = |expression: &str| {
        let rule =
            json!({"group": "apps", "kind": "Deployment", "jqPathExpressions": [expression]});
        json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": {"name": "shop"}, "spec": {"ignoreDifferences": [rule]}})
    };
    let settings = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "argocd-cm"}, "data": {
        "resource.customizations.ignoreDifferences.all": json!({"jqPathExpressions": [expression]}).to_string()}});
    for (policy, status, verdict) in [
        (application(expression), 0, "allowed"),
        (settings, 0, "allowed"),
        (application(".spec.replicas"), 1, "denied"),
        (application("def f: .spec; f"), 0, "recorded"),
    ] {
        let files = [("old", GIT), ("new", &with_debug()), ("policy", &policy.to_string())];
        let output =
            review(&files, &["--mode=enforce", "--policy=policy", "old", "new"]).exits(status);
        assert!(output.stdout.starts_with(verdict), "{policy}: {output:?}");
    }
}

#[test]
fn a_namespace_is_judged_in_the_mode_of_its_own_label() {
    let old = "{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {driftlock.dev/mode: enforce}}}";
    let new = old.replace("labels: {", "labels: {team: x, ");
    let output = review(&[("old", old), ("new", &new)], &["old", "new"]).exits(1);
    assert!(output.stdout.contains("+ metadata.labels.team"), "{output:?}");
}

#[test]
fn a_plain_kubectl_get_is_judged_and_its_missing_managed_fields_are_named() {
    let mut old = recorded_edit("env-added").review["request"]["oldObject"].take();
    old["metadata"].as_object_mut().unwrap().remove("managedFields");
    let judge = |edit: &dyn Fn(&mut serde_json::Value), status| {
        let mut new = old.clone();
        new["metadata"].as_object_mut().unwrap().remove("namespace");
        edit(&mut new["spec"]["template"]["spec"]["containers"][0]);
        let files = [("old", &*old.to_string()), ("new", &new.to_string())];
        let said = review(&files, &["--mode=enforce", "old", "new"]).exits(status).stdout;
        assert!(said.contains("--show-managed-fields"), "{said}");
        said
    };
    assert!(judge(&|it| it["image"] = json!("web:9"), 0).contains("visible to Argo CD"));
    assert!(
        judge(&|it| it["workingDir"] = json!("/"), 1)
            .contains("+ spec.template.spec.containers[name=web].workingDir")
    );
}

#[test]
fn what_the_api_server_stores_alike_is_no_edit() {
    let secret = |value: &str| {
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "data": {"a": value}}).to_string()
    };
    let cpu = |amount: &str| {
        GIT.replace("env:", &format!("resources: {{requests: {{cpu: {amount}}}}}, env:"))
    };
    for (old, new, is_same) in [
        (secret("YWJj\nZGVm\n"), secret("YWJjZGVm"), true),
        (secret("YWJj\nZGVm\n"), secret("YWJjZGVn"), false),
        (cpu("100500u"), cpu("101m"), true),
        (cpu("100500u"), cpu("100m"), false),
    ] {
        let said = review(&[("old", &old), ("new", &new)], &["old", "new"]).success();
        assert_eq!(said.contains("no findings"), is_same, "{new}: {said}");
    }
}
