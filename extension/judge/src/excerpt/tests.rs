use driftlock_core::app_scan::{changed_lines, scan_application};
use driftlock_core::json::Document;
use driftlock_core::object::Schema;

use super::*;

const NOW: &str = "2026-01-01T12:01:00Z";
const SETTINGS: &str = r#"{"appLabelKey": "app", "controllerNamespace": "argocd"}"#;
const APPLICATION: &str = r#"{
    "metadata": {"name": "shop", "namespace": "team"},
    "status": {"reconciledAt": "2026-01-01T12:00:00Z", "sync": {"status": "Synced"}}
}"#;

/// The findings of an object that Git declares as `git`, after the merge patch `edit`.
fn findings(git: &Value, edit: &Value) -> Vec<Value> {
    let mut git = git.clone();
    git["metadata"] = json!({"name": "web", "namespace": "shop"});
    let mut live = git.clone();
    merge(&mut live, edit);
    let answer =
        json!({"items": [{"targetState": git.to_string(), "liveState": live.to_string()}]});
    let request = json!({"report": {
        "hub": {"settings": SETTINGS, "clusters": []},
        "application": APPLICATION, "answer": answer.to_string(),
        "crds": [], "now": NOW,
    }});
    let reply = crate::call(request.to_string().as_bytes()).unwrap();
    let reply: Value = serde_json::from_slice(&reply).unwrap();
    reply["ok"]["objects"][0]["findings"].as_array().unwrap().clone()
}

fn merge(target: &mut Value, patch: &Value) {
    match patch.as_object() {
        Some(fields) => fields.iter().for_each(|(name, it)| merge(&mut target[name], it)),
        None => *target = patch.clone(),
    }
}

fn excerpt(finding: &Value) -> String {
    let line = |it: &Value| {
        let sign = match it["side"].as_str().unwrap() {
            "git" => '-',
            "live" => '+',
            _ => ' ',
        };
        format!("\n{sign}{}", it["text"].as_str().unwrap())
    };
    finding["excerpt"].as_array().unwrap().iter().map(line).collect()
}

fn pods(container: &Value) -> Value {
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "spec": {
        "selector": {"matchLabels": {"app": "web"}},
        "template": {"spec": {"containers": [container]}},
    }})
}

#[test]
fn an_added_item_stands_among_its_neighbours_and_has_its_commands() {
    let [mode, debug] = ["MODE", "DEBUG"].map(|name| json!({"name": name, "value": "1"}));
    let git = pods(&json!({"name": "web", "image": "web:1", "env": [mode]}));
    let found =
        &findings(&git, &pods(&json!({"name": "web", "image": "web:1", "env": [mode, debug]})))[0];
    assert_eq!(
        excerpt(found),
        r#"
 spec:
   template:
     spec:
       containers:
       - name: web
         env:
         - name: MODE
           value: "1"
+        - name: DEBUG
+          value: "1""#
    );
    let selection = "deployment.apps/web -n shop --via argocd --app team/shop \
        --path 'spec.template.spec.containers[name=web].env[name=DEBUG]'";
    assert_eq!(found["commands"]["adopt"], format!("driftlock adopt {selection} --local ."));
    assert_eq!(found["commands"]["fix"], format!("driftlock fix {selection}"));
    let notes = found["commands"]["notes"].to_string();
    assert!(
        notes.contains("unless you add --include-unknown, because its origin is unknown"),
        "{notes}"
    );
}

#[test]
fn a_file_is_shown_by_its_lines_and_cut_short() {
    let git = json!({"apiVersion": "v1", "kind": "ConfigMap"});
    let file = "a\u{202e}\n".to_owned() + &"b\n".repeat(41);
    let shown = excerpt(&findings(&git, &json!({"data": {"app.ini": file}}))[0]);
    assert!(shown.starts_with("\n+data:\n+  app.ini: |\n+    a\\u202e\n+    b\n"), "{shown}");
    assert!(shown.ends_with("\n+    b\n+    # and 2 more lines"), "{shown}");
}

#[test]
fn what_git_has_stands_above_what_the_cluster_has() {
    let map = |data: Value| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "web"}, "data": data});
    let shown = |git: &str, live: &str| {
        // Argo CD would show such a change itself, so the finding is borrowed from an addition.
        let [none, git, live] =
            [json!({}), json!({"a": git}), json!({"a": live})].map(|it| map(it).to_string());
        let answer = json!({"items": [{"targetState": none, "liveState": live}]}).to_string();
        let mut scan =
            scan_application(APPLICATION, SETTINGS, &answer, NOW.parse().unwrap()).unwrap();
        let (mut found, object) = (scan.objects[0].findings.remove(0), &scan.objects[0].object);
        let shape = Schema::builtin().kind("v1", "ConfigMap").unwrap().shape();
        let documents = [git, live].map(|it| Document::parse(it).unwrap());
        let [git, live] = documents.each_ref().map(|it| Lookup::new(it.root(), shape));
        found.lines = changed_lines(object, Some(&git), &live, &found.drift.finding.path);
        excerpt(&json!({"excerpt": Sides { object, live, git: Some(git) }.excerpt(&found)}))
    };
    assert_eq!(shown("x", "z"), "\n data:\n-  a: x\n+  a: z");
    assert_eq!(
        shown("1\n2\n3\n", "1\nb\n3\n"),
        "\n data:\n   a: |\n     # from line 2\n-    2\n+    b"
    );
}

#[test]
fn no_value_of_a_secret_is_shown_even_if_argo_cd_sent_it() {
    let git = json!({"apiVersion": "v1", "kind": "Secret", "data": {"a": "aHVudGVyMg=="}});
    let found = &findings(&git, &json!({"data": {"b": "aHVudGVyMw=="}}))[0];
    assert_eq!(excerpt(found), "\n data:\n   a: ++++++++\n+  b: ++++++++");
    assert!(!found.to_string().contains("aHVudGVy"));
    assert_eq!(found["commands"]["adopt"], Value::Null);
    assert!(found["commands"]["fix"].as_str().unwrap().contains("--via kubernetes"));
}

#[test]
fn a_secret_inside_a_neighbour_is_not_shown() {
    let embedded = "kind: Secret\nstringData: {a: hunter2}";
    let git = json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"a": embedded}});
    let found = &findings(&git, &json!({"data": {"b": "1"}}))[0];
    assert_eq!(excerpt(found), "\n data:\n   a: … # not shown\n+  b: \"1\"");
}

#[test]
fn a_path_is_one_word_of_the_command_whatever_it_holds() {
    let git = json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {}});
    let found = &findings(&git, &json!({"data": {"'$(id)\n": "1"}}))[0];
    let fix = found["commands"]["fix"].as_str().unwrap();
    assert!(fix.ends_with(r#"--path 'data["'\''$(id)'\\'n"]'"#), "{fix}");
}
