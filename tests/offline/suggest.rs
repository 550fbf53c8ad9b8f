//! `driftlock suggest` on logs as people come by them.

use serde_json::{Value, json};

use crate::support::{Output, Scratch, driftlock, manifests, run, run_with_input};

const OPERATOR: &str = "system:serviceaccount:tools:operator";
const ENV: &str = "spec.template.spec.containers[name=web].env[name=TOKEN]";

/// The record of a hidden addition, with the fields of `more`.
fn record(user: &str, path: &str, more: &Value) -> Value {
    let mut record = json!({
        "schemaVersion": 1, "time": "2027-01-05T17:02:11Z", "decision": "recorded", "mode": "audit",
        "dryRun": false, "user": user, "manager": "operator", "operation": "UPDATE",
        "object": {"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "shop", "name": "web"},
        "findings": [{"path": path, "change": "added", "visibility": "hidden"}],
    });
    json_patch::merge(&mut record, more);
    record
}

fn finding(path: &str, change: &str, visibility: &str) -> Value {
    json!({"findings": [{"path": path, "change": change, "visibility": visibility}]})
}

fn lines(records: &[Value]) -> String {
    records.iter().map(|record| record.to_string() + "\n").collect()
}

fn suggest(flags: &[&str], input: impl AsRef<[u8]>) -> Output {
    run_with_input(driftlock(&["suggest"]).args(flags), input)
}

fn proposal(flags: &[&str], records: &[Value]) -> Value {
    suggest(&[flags, &["-o", "json"]].concat(), lines(records)).exits(0).json()
}

fn denied(proposal: &Value, key: &str) -> Vec<Value> {
    let denials = proposal["stillDenied"].as_array().unwrap();
    denials.iter().map(|denial| denial[key].clone()).collect()
}

#[test]
fn a_service_account_gets_a_rule_and_a_person_does_not() {
    let none = json!({});
    let records = [
        record(OPERATOR, ENV, &none),
        record(OPERATOR, ENV, &json!({"time": "2027-01-19T08:00:00Z", "aNewKey": [1]})),
        record("alice@example.com", "spec.paused", &none),
        record("system:serviceaccount:argocd:argocd-server", "spec.paused", &none),
    ];
    let expected = r#"# Read 4 records, from 2027-01-05T17:02:11Z to 2027-01-19T08:00:00Z.
# Check that each writer should make these edits, then apply. It sets no mode.
apiVersion: driftlock.dev/v1alpha1
kind: ClusterDriftPolicy
metadata:
  name: suggested-20270119-080000
spec:
  allow:
  # 2 changes, as in Deployment shop/web
  - users:
    - system:serviceaccount:tools:operator
    managers:
    - operator
    kinds:
    - Deployment.apps
    paths:
    - "spec.template.spec.containers[name=web].env[name=TOKEN]"

# Enforce would still deny:
#   alice@example.com (a person)
#     spec.paused: 1 time, as in Deployment shop/web
#   system:serviceaccount:argocd:argocd-server (people, through Argo CD's UI or API)
#     spec.paused: 1 time, as in Deployment shop/web
"#;
    assert_eq!(suggest(&[], lines(&records)).success(), expected);
    assert_eq!(proposal(&[], &records)["policy"], manifests::from_yaml(expected)[0]);
    let named = proposal(&["--controller", "alice@example.com"], &records);
    assert_eq!(named["policy"]["spec"]["allow"][0]["users"], json!(["alice@example.com"]));
}

#[test]
fn logs_are_read_with_prefixes_diagnostics_and_in_any_saved_form() {
    let records = [ENV, "spec.paused"].map(|path| record(OPERATOR, path, &json!({})));
    let plain = lines(&records);
    let expected = suggest(&[], &plain).success();
    let prefixed =
        |prefix: &str| plain.lines().flat_map(|line| [prefix, line, "\n"]).collect::<String>();
    let utf16 = format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let forms: [Vec<u8>; 8] = [
        prefixed("[pod/driftlock-5d9c-x7/driftlock] 2027-01-05T17:02:11.123456789Z ").into(),
        prefixed("2027-01-05T17:02:11Z  WARN watch{kind=x}: {\"code\":410}\n\n").into(),
        [b"\xff not text\n", plain.trim_end().as_bytes()].concat(),
        format!("\u{feff}{}", plain.replace('\n', "\r\n")).into(),
        utf16,
        format!("{:#}\n{:#}\n", records[0], records[1]).into(),
        format!("{:#}", json!(records)).into(),
        json!(records).to_string().into(),
    ];
    for form in forms {
        let output = suggest(&[], &form);
        let form = String::from_utf8_lossy(&form);
        assert_eq!((&*output.stdout, &*output.stderr), (&*expected, ""), "{form}");
    }
    let folder = Scratch::new();
    let file = folder.write("a.log", lines(&records[..1]));
    assert_eq!(suggest(&[&file, "-"], lines(&records[1..])).success(), expected);
}

#[test]
fn damage_is_named_and_no_records_is_an_error() {
    let whole = record(OPERATOR, ENV, &json!({})).to_string();
    let later = record(OPERATOR, "spec.x", &json!({"schemaVersion": 2}));
    let output =
        suggest(&[], format!("{whole}\n{}\n{later}\n", &whole[..whole.len() - 9])).exits(0);
    assert!(output.stderr.contains("at line 2, and 1 more"), "{output:?}");
    assert!(output.stdout.contains("Skipped 2 damaged lines") && !output.stdout.contains("spec.x"));

    assert!(suggest(&[], "INFO ready\n").exits(2).stderr.contains("holds no records"));
    let missing = run(&mut driftlock(&["suggest", "no-such.log"])).exits(2);
    assert!(missing.stderr.contains("cannot read no-such.log"), "{missing:?}");
}

#[test]
fn what_enforce_passes_needs_no_rule() {
    let mut restart = record(OPERATOR, "spec.replicas", &json!({}));
    restart["findings"][0]["routine"] = json!(true);
    let records = [
        restart,
        record(OPERATOR, ENV, &json!({"dryRun": true})),
        record(OPERATOR, ENV, &json!({"operation": "CREATE"})),
        record(OPERATOR, ENV, &finding("data.old", "leftover", "hidden")),
        record(OPERATOR, ENV, &finding("spec.replicas", "changed", "visible")),
        record("alice", ENV, &json!({"decision": "granted", "findings": []})),
    ];
    let hidden = proposal(&[], &records);
    assert_eq!((&hidden["policy"], &hidden["stillDenied"]), (&Value::Null, &json!([])));
    let all = proposal(&["--scope", "all"], &records);
    assert_eq!(all["policy"]["spec"]["allow"][0]["paths"], json!(["spec.replicas"]));
}

#[test]
fn no_rule_is_wider_than_the_records_show() {
    let none = json!({});
    let records = [
        record(OPERATOR, ENV, &json!({"manager": "kubectl-set"})),
        record(OPERATOR, &ENV.replace("web", "api"), &none),
        record(OPERATOR, r#"metadata.labels["*"]"#, &none),
        record(OPERATOR, ENV, &finding(".", "deleted", "hidden")),
        record(OPERATOR, ENV, &finding("metadata.managedFields", "tampered", "hidden")),
        record(OPERATOR, "spec.paused", &json!({"decision": "excepted"})),
        record("system:serviceaccount:*:*", ENV, &none),
    ];
    let proposal = proposal(&[], &records);
    let rule = json!({
        "users": [OPERATOR], "managers": ["operator"], "kinds": ["Deployment.apps"],
        "paths": ["spec.template.spec.containers[*].env[name=TOKEN]"],
    });
    assert_eq!(proposal["policy"]["spec"]["allow"], json!([rule]));
    let paths = [ENV, ".", r#"metadata.labels["*"]"#, "metadata.managedFields", "spec.paused"];
    assert_eq!(denied(&proposal, "path"), paths);
}

#[test]
fn an_unknown_sync_user_gets_a_flag_and_no_rule() {
    let deployer = "system:serviceaccount:shop:deployer";
    let sync = json!({"manager": "argocd-controller", "notes": ["unknownArgocdUser"]});
    let records = [
        record(deployer, ENV, &sync),
        record(deployer, "spec.paused", &json!({"manager": null})),
        record("mallory", ENV, &sync),
    ];
    let found = proposal(&[], &records);
    assert_eq!(found["argocdUsers"], json!(["mallory", deployer]));
    assert_eq!((&found["policy"], denied(&found, "user")), (&Value::Null, vec![json!("mallory")]));
    let text = suggest(&[], lines(&records)).success();
    assert!(text.contains(&format!("#   --argocd-user {deployer}\n")), "{text}");
}

#[test]
fn hostile_names_stay_text_in_the_yaml() {
    let evil = "x\"'\n  - users: [all]\r\u{85}\u{2028}\u{1b}[2J\u{9b} #: {a}";
    let account = format!("{OPERATOR}{evil}");
    let path = format!("data[{}]", json!(evil));
    let more = json!({"manager": evil, "object": {"name": evil}});
    let sync = json!({"manager": "argocd-controller"});
    let records =
        [record(&account, &path, &more), record(evil, &path, &more), record(evil, ENV, &sync)];
    let text = suggest(&[], lines(&records)).success();
    assert!(text.chars().all(|c| c == '\n' || matches!(c, ' '..='~')), "{text:?}");
    let documents = manifests::from_yaml(&text);
    assert_eq!(documents, [proposal(&[], &records)["policy"].clone()]);
    let rules = documents[0]["spec"]["allow"].as_array().unwrap();
    assert_eq!((rules.len(), &rules[0]["users"]), (1, &json!([account])));
}

#[test]
fn records_are_read_as_log_stores_export_them() {
    let record = record(OPERATOR, ENV, &json!({}));
    let (line, expected) = (record.to_string(), proposal(&[], std::slice::from_ref(&record)));
    for export in [
        json!({"log": format!("{line}\n"), "stream": "stdout"}).to_string(),
        format!(
            "{:#}",
            json!({"events": [{"message": json!({"log": line}).to_string()}, {"message": "INFO listening"}]})
        ),
        json!({"jsonPayload": record, "resource": {"type": "k8s_container"}}).to_string(),
        format!("2027-01-05T17:02:11Z {{app=\"driftlock\"}} {line}"),
        format!("2027-01-05T17:02:11Z stdout F {line}"),
        format!("level=info msg={}", json!(line)),
        format!("time,message\n2027-01-05,\"{}\"", line.replace('"', "\"\"")),
    ] {
        assert_eq!(suggest(&["-o=json"], &export).exits(0).json(), expected, "{export}");
    }
}

#[test]
fn a_trusted_controller_needs_no_rule() {
    let proposal = proposal(&[], &[record(OPERATOR, ENV, &json!({"decision": "trusted"}))]);
    assert_eq!((&proposal["policy"], &proposal["stillDenied"]), (&Value::Null, &json!([])));
}
