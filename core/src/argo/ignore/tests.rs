use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::*;
use crate::json::Document;

fn deployment() -> Value {
    json!({"apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": {"name": "web", "namespace": "shop", "annotations": {"example.com/a": "1", "b": "2"}},
        "spec": {"replicas": 2, "containers": [
            {"name": "web", "args": ["-v", "-x"], "env": [{"name": "MODE"}, {"name": "OTEL_A"}, {"name": "OTEL_B"}]},
            {"name": "istio-proxy", "port": 15001}]}})
}

fn rules(entries: Value) -> IgnoreRules {
    IgnoreRules::new(&serde_json::from_value::<Vec<_>>(entries).unwrap())
}

fn ignores(rules: &IgnoreRules, object: &Value) -> Ignores {
    let document = Document::from_value(object).unwrap();
    rules.matching(&ObjectRef::of(document.root()))
}

fn located(rules: &IgnoreRules, object: &Value) -> String {
    let document = Document::from_value(object).unwrap();
    let locations = ignores(rules, object).select(document.root()).locations;
    let spelled: Vec<_> = locations.iter().map(|tokens| tokens.join(">")).collect();
    spelled.join(" ")
}

fn is_incomplete(rules: &IgnoreRules, object: &Value) -> bool {
    let document = Document::from_value(object).unwrap();
    ignores(rules, object).select(document.root()).is_incomplete
}

fn jq(expression: &str) -> IgnoreRules {
    rules(json!([{"group": "*", "kind": "*", "jqPathExpressions": [expression]}]))
}

#[test]
fn group_and_kind_are_globs_and_name_and_namespace_are_exact() {
    for (mut entry, expected) in [
        (json!({"group": "apps", "kind": "Deployment"}), true),
        (json!({"kind": "Deployment"}), false),
        (json!({"group": "*", "kind": "{Stateful,Deploy}*"}), true),
        (json!({"group": "apps", "kind": "*", "name": "web", "namespace": "shop"}), true),
        (json!({"group": "apps", "kind": "*", "name": "w*"}), false),
        (json!({"group": "apps", "kind": "*", "namespace": "other"}), false),
    ] {
        entry["managedFieldsManagers"] = json!(["hpa"]);
        let found = ignores(&rules(json!([entry])), &deployment());
        assert_eq!(found.managers().eq(["hpa"]), expected, "{entry}");
    }
}

#[test]
fn pointers_are_unescaped_and_a_bad_one_is_reported() {
    let pointers = ["/metadata/annotations/example.com~1a~01", "spec/replicas"];
    let rules = rules(json!([{"group": "apps", "kind": "*", "jsonPointers": pointers}]));
    assert_eq!(located(&rules, &deployment()), "metadata>annotations>example.com/a~1");
    assert_eq!(
        rules.unusable(),
        [r#"the JSON pointer "spec/replicas" does not start with a slash"#]
    );
}

#[test]
fn jq_selects_what_del_would_delete() {
    const WEB: &str = "spec>containers>0";
    const NOTE: &str = "metadata>annotations>example.com/a";
    const PROXY: &str = "spec>containers>1";
    const OTEL: &str = "spec>containers>0>env>1 spec>containers>0>env>2";
    for (expression, expected) in [
        (".spec.replicas", "spec>replicas"),
        (".spec.missing.deeper", "spec>missing>deeper"),
        (r#".metadata.annotations."example.com/a""#, "metadata>annotations>example.com/a"),
        (r#".metadata.annotations["b"], .spec.replicas"#, "metadata>annotations>b spec>replicas"),
        (".spec.missing[]?", ""),
        (".spec.containers[0,1]", "spec>containers>0 spec>containers>1"),
        (".spec.containers[-1]", PROXY),
        (".spec.containers[1:]", PROXY),
        (".spec.containers[:1][].name", "spec>containers>0>name"),
        (".spec.containers[1:][0]", PROXY),
        (".spec.containers[-2:][1:] | .[]", PROXY),
        (".spec.containers[] | select(.args[1:] | length == 1)", WEB),
        (r#".spec.containers[] | select(.name[0:2] == "we")"#, WEB),
        (".spec.containers | first", WEB),
        ("first(.spec.containers[])", WEB),
        (r#".spec.containers[] | select(.name == "web")"#, WEB),
        (r#".spec.containers[] | select(.name != "web" and .port > 1024)"#, PROXY),
        (r#".spec.containers[] | select(.name == "x" or has("port"))"#, PROXY),
        (r#".spec.containers[] | select(.name | IN("a", "web"))"#, WEB),
        (r#".spec.containers[] | select(.name | contains("istio") | not)"#, WEB),
        (r#".spec.containers[] | select(.name | endswith("proxy"))"#, PROXY),
        (r#".spec.containers[] | select(.args | index("-x"))"#, WEB),
        (r#".spec.containers[] | select(.args | index(["-v", "-x"]))"#, WEB),
        (r#".spec.containers[] | select((.args // []) | contains(["-v"]))"#, WEB),
        (r#".spec.containers[] | select(.args == ["-v", "-x"])"#, WEB),
        (r#".spec.containers[] | select(any(.env[]?; .name == "MODE"))"#, WEB),
        (r#".spec.containers[] | select(keys | all(. != "port"))"#, WEB),
        (".spec.containers[] | select(.env | length == 0)", PROXY),
        (r#".spec.containers[].env[]? | select(.name | startswith("OTEL_"))"#, OTEL),
        (r#".spec.containers[].env[]? | select(.name | test("^otel_\\w+$"; "i"))"#, OTEL),
        (r#".. | objects | select(has("port")) | .port"#, "spec>containers>1>port"),
        ("if .spec.replicas == 2.0 then .spec.replicas else empty end", "spec>replicas"),
        (r#".metadata.annotations | "b" as $k | .[$k]"#, "metadata>annotations>b"),
        (r#".metadata.annotations | .[keys[] | select(split("/")[0] == "example.com")]"#, NOTE),
        (r#".metadata.annotations[.metadata.annotations | keys[] | select(contains("/"))]"#, NOTE),
        (
            r#".metadata.annotations | (to_entries[] | select(.value == "1").key) as $k | .[$k]"#,
            NOTE,
        ),
        (r#".metadata.annotations[["example.com", "a"] | join("/")]"#, NOTE),
        (r#".metadata.annotations["example.com/" + ("xa" | ltrimstr("x"))]"#, NOTE),
        (r#"getpath(["spec", "containers", 0])"#, WEB),
        (r#".metadata.name as $n | .spec.containers[] | select(.name == "\($n)")"#, WEB),
        (". as $root | $root.spec.replicas", "spec>replicas"),
        (".spec as $spec | .metadata | $spec.replicas", ""),
        // The second container has no env: jq fails, and Argo CD skips the whole expression.
        (r#".spec.containers[].env[] | select(.name == "MODE")"#, ""),
        // These are values, not paths.
        (".spec.containers | map(.name)", ""),
        (".spec | keys", ""),
        (".", ""),
    ] {
        let rules = jq(expression);
        assert_eq!(rules.unusable(), [""; 0], "{expression}");
        assert_eq!(located(&rules, &deployment()), expected, "{expression}");
        assert!(!is_incomplete(&rules, &deployment()), "{expression}");
    }
}

#[test]
fn jq_cannot_exit_loop_or_read_the_environment() {
    for (expression, reason) in [
        ("halt", "uses halt,"),
        ("halt_error(1)", "uses halt_error,"),
        (".spec[env.HOME]", "uses env,"),
        (".spec[$ENV.HOME]", "uses $ENV,"),
        ("input", "uses input,"),
        ("repeat(.)", "uses repeat,"),
        ("recurse(.)", "uses recurse,"),
        (".spec[range(1e18)]", "uses range,"),
        ("def f: f; f", "uses def,"),
        (r#"select("a" * 1e9)"#, "uses arithmetic,"),
        (r#"select(test("(a{999}){999}"))"#, "regular expression"),
        (".spec[", "is not valid jq"),
    ] {
        let rules = jq(expression);
        assert!(rules.unusable()[0].contains(reason), "{:?}", rules.unusable());
        assert!(is_incomplete(&rules, &deployment()));
    }
}

#[test]
fn jq_that_would_run_for_years_selects_nothing_and_spares_the_pointers() {
    for explosion in [
        ["(.,.,.,.)"; 20].join("|"),
        ["[.,.,.,.]"; 20].join("|") + "|.==.",
        r#""text"|"#.to_owned() + &[".+."; 40].join("|"),
    ] {
        let expression = format!(".spec | select({explosion})");
        let rules = rules(json!([{"group": "*", "kind": "*", "jqPathExpressions": [expression]},
            {"group": "*", "kind": "*", "jsonPointers": ["/spec/replicas"]}]));
        assert_eq!(rules.unusable(), [""; 0]);
        assert_eq!(located(&rules, &deployment()), "spec>replicas");
        assert!(is_incomplete(&rules, &deployment()));
    }
}

#[test]
fn the_deepest_jq_that_is_accepted_fits_a_thread_stack() {
    let chains = ["-", "try ", ".|", ".,", ". or ", "(", "[", "\"\\("];
    for (link, length) in chains.iter().flat_map(|link| [23, 47, 127, 255, 5000].map(|n| (link, n)))
    {
        let closers = if *link == "(" { ")".repeat(length) } else { String::new() };
        let rules = jq(&format!("{}.{closers}", link.repeat(length)));
        assert_eq!(located(&rules, &deployment()), "");
        assert!(length < 5000 || rules.unusable()[0].contains("is longer than"));
    }
}

fn config_map(data: &[(&str, &str)]) -> IgnoreRules {
    let data: BTreeMap<_, _> = data.iter().map(|(k, v)| (k.to_string(), v.to_string())).collect();
    IgnoreRules::from_config_map(&data)
}

#[test]
fn a_split_key_replaces_the_same_kind_in_the_single_key() {
    let single = "apps/Deployment:\n  ignoreDifferences: |\n    jsonPointers: [/old]\n\
                  'ap*/*':\n  ignoreDifferences: |\n    jsonPointers: [/glob]\n    managedFieldsManagers: [unseen]\n";
    let rules = config_map(&[
        ("resource.customizations", single),
        ("resource.customizations.ignoreDifferences.apps_Deployment", "jsonPointers: [/new]"),
        ("resource.customizations.ignoreDifferences.all", "managedFieldsManagers: [hpa]"),
        ("resource.customizations.ignoreDifferences.Deployment", "jsonPointers: [/core]"),
        ("resource.customizations.ignoreResourceUpdates.all", "jsonPointers: [/no-rule]"),
        ("resource.customizations.ignoreDifferences.Secret", "jsonPointers: 7"),
    ]);
    assert_eq!(located(&rules, &deployment()), "glob new");
    assert!(ignores(&rules, &deployment()).managers().eq(["hpa"]));
    assert_eq!(rules.unusable(), [r#"the rule for "Secret" is not valid ignoreDifferences"#]);
    let secret = json!({"apiVersion": "v1", "kind": "Secret"});
    assert!(is_incomplete(&rules, &secret) && !is_incomplete(&rules, &deployment()));
}

#[test]
fn reads_the_recorded_settings() {
    let replies = include_str!("../../../../tests/fixtures/recorded/argocd-api.jsonl").lines();
    let settings = (replies.map(|line| serde_json::from_str::<Value>(line).unwrap()))
        .find(|reply| reply["path"] == "/api/v1/settings" && reply["token"] == "valid")
        .unwrap();
    let rules = IgnoreRules::from_overrides(&settings["body"]["resourceOverrides"]);
    let mut object = deployment();
    object["spec"] =
        json!({"template": {"spec": {"containers": [{"env": [{"name": "INJECTED"}]}]}}});
    assert_eq!(located(&rules, &object), "spec>template>spec>containers>0>env>0");
    assert!(ignores(&rules, &json!({"apiVersion": "v1", "kind": "ConfigMap"})).is_empty());
}
