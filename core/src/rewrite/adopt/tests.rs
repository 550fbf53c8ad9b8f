use serde_json::json;

use super::proof::{Mismatch, RandomFields, RenderedObjects};
use super::*;
use crate::object::Schema;

const WEB: &str = "spec.template.spec.containers[name=web]";

fn deployment(container: &Value, annotations: &Value) -> Value {
    let mut web = json!({"name": "web", "image": "registry.example.com/web:1", "env": [{"name": "A", "value": "1"}]});
    json_patch::merge(&mut web, container);
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"},
        "spec": {"template": {"metadata": {"annotations": annotations}, "spec": {"containers": [web]}}}})
}

fn object() -> ObjectRef {
    let [api_version, kind, namespace, name] =
        ["apps/v1", "Deployment", "shop", "web"].map(String::from);
    ObjectRef { api_version, kind, namespace, name }
}

/// The edit of the container's `field` that the merge patch `change` makes.
fn edit(change: &Value, field: &str) -> ManifestEdit<'static> {
    let shape = Schema::builtin().kind("apps/v1", "Deployment").unwrap().shape();
    let [git, live] =
        [&json!({}), change].map(|it| Document::from_value(&deployment(it, &json!({}))).unwrap());
    ManifestEdit::new(
        git.root(),
        live.root(),
        shape,
        vec![format!("{WEB}.{field}").parse().unwrap()],
    )
    .unwrap()
}

fn env(variables: &[(&str, &str)]) -> Value {
    json!({"env": Vec::from_iter(variables.iter().map(|(name, value)| json!({"name": name, "value": value})))})
}

fn render(objects: &[Value]) -> RenderedObjects {
    RenderedObjects::new(objects.iter().map(Value::to_string).collect(), "shop", &[]).unwrap()
}

#[test]
fn a_proof_takes_the_edit_and_a_checksum_and_nothing_else() {
    let (wanted, none) = (env(&[("A", "1"), ("B", "2")]), json!({}));
    let edit = edit(&wanted, "env[name=B]");
    let map = |value: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "m"}, "data": {"k": value}});
    let sum = |digit: &str| json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p", "annotations": {"checksum/x": digit.repeat(64)}}});
    let old = render(&[deployment(&none, &none), map("1"), sum("a")]);
    let prove = |container: &Value, others: &[Value], random: &RandomFields, has_own_order| {
        let new = render(&[&[deployment(container, &none)], others].concat());
        match old.prove(&new, Some((&object(), &edit)), (random, has_own_order)) {
            Ok(follows) => Vec::from_iter(follows.iter().map(|it| it.path.to_string())).join(" "),
            Err(Mismatch::Missing) => "missing".to_owned(),
            Err(Mismatch::Also(changed)) => {
                format!("also {} {}", changed.object.name, changed.path)
            }
        }
    };
    let (same, fixed, first) =
        ([map("1"), sum("a")], RandomFields::default(), env(&[("B", "2"), ("A", "1")]));
    assert_eq!(prove(&wanted, &same, &fixed, false), "");
    assert_eq!(prove(&none, &same, &fixed, false), "missing");
    assert_eq!(prove(&env(&[("A", "1"), ("B", "3")]), &same, &fixed, false), "missing");
    assert_eq!(prove(&first, &same, &fixed, false), "missing");
    assert_eq!(prove(&first, &same, &fixed, true), format!("{WEB}.env"));
    assert_eq!(
        prove(&wanted, &[map("1"), sum("b")], &fixed, false),
        r#"metadata.annotations["checksum/x"]"#
    );
    assert_eq!(prove(&wanted, &[map("2"), sum("a")], &fixed, false), "also m data.k");
    assert_eq!(prove(&wanted, &[sum("a")], &fixed, false), "also m .");
    let random = old.random(&render(&[map("random")]));
    assert_eq!(prove(&wanted, &[map("2"), sum("a")], &random, false), "");
}

#[test]
fn the_likeliest_value_is_guessed_first() {
    let added = edit(&env(&[("A", "1"), ("B", "2")]), "env[name=B]");
    let tagged = edit(&json!({"image": "registry.example.com/web:2"}), "image");
    let b = json!({"name": "B", "value": "2"});
    for (edit, values, expected) in [
        (
            &added,
            json!({"extraEnv": [{"name": "X"}], "envFrom": []}),
            json!({"extraEnv": [{"name": "X"}, b]}),
        ),
        (&added, json!({"redis": {"env": []}, "web": {"env": []}}), json!({"web": {"env": [b]}})),
        (&added, json!({"env": {"X": "1"}}), json!({"env": {"B": "2"}})),
        (
            &added,
            json!({"extraEnvVars": ""}),
            json!({"extraEnvVars": "- name: B\n  value: \"2\"\n"}),
        ),
        (&tagged, json!({"image": {"tag": ""}}), json!({"image": {"tag": "2"}})),
        (&tagged, json!({"version": "1"}), json!({"version": "2"})),
    ] {
        let guesses = values::guesses(&values, &object(), edit);
        assert_eq!(guesses[0].applied_to(&Value::Null), expected, "{values}");
    }
}

#[test]
fn credentials_are_told_by_name_and_by_form() {
    let variable = |name: &str, value: &str| json!({"name": name, "value": value});
    for (path, value, expected) in [
        ("env[name=DB_PASSWORD]", variable("DB_PASSWORD", "x"), true),
        ("env[name=API_KEY].value", json!("x"), true),
        ("env", json!([variable("MODE", "x"), variable("GITHUB_TOKEN", "x")]), true),
        ("env[name=DB]", variable("DB", "postgres://shop:x@db/shop"), true),
        ("args", json!(["--token", "x"]), true),
        ("data.settings", json!("level: 1\npassword: x\n"), true),
        ("data.client-secret", json!("x"), true),
        ("env[name=DB_PASS_PROD]", variable("DB_PASS_PROD", "x"), true),
        ("env[name=DB_PW]", variable("DB_PW", "1234"), true),
        ("env[name=GH_PAT]", variable("GH_PAT", "x"), true),
        ("data.a", json!("postgres://u:made/up@db"), true),
        ("data.a", json!("shop:made-up@tcp(db:3306)/shop"), true),
        ("data.a", json!("jdbc:oracle:thin:shop/made-up@db:1521/shop"), true),
        ("data.a", json!("eyJhbGciOiJub25lIn0.e30."), true),
        ("env[name=CONVERSION_DB]", variable("CONVERSION_DB", "postgres://u:made-up@db"), true),
        ("command", json!(["sh", "-c", "migrate --db-password made-up"]), true),
        ("command", json!(["sh", "-c", "curl -u me:made-up example.com"]), true),
        ("command", json!(["sh", "-c", "run --token-file /run/a --user 1000:1000"]), false),
        ("data.a", json!("ghp_madeupmadeup"), true),
        ("data.a", json!("level: 1\nx: 9f86d081884c7d659a2feaa0\n"), true),
        ("data.a", json!("qTzXkLmWpRvNbYcHdJsG"), true),
        ("data.a", json!("https://example.com/a?sig=x"), true),
        ("data.a", json!("https://example.com:8443/docs/MaxConnectionsPerHost"), false),
        ("data.a", json!("mail ops@example.com, -XX:MaxRAMPercentage=75"), false),
        ("image", json!(format!("example.com/web:1@sha256:{}", "9f".repeat(32))), false),
        ("env[name=PATH]", variable("PATH", "/usr/local/bin:/usr/bin"), false),
        ("priorityClassName", json!("system-cluster-critical"), false),
        ("env[name=MAX_TOKENS]", variable("MAX_TOKENS", "5"), false),
        ("env[name=ENABLE_AUTH]", variable("ENABLE_AUTH", "true"), false),
        ("env[name=DEBUG]", variable("DEBUG", "1"), false),
        ("env[name=TOKEN_FILE]", variable("TOKEN_FILE", "/run/token"), false),
        (
            "env[name=TOKEN]",
            json!({"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "a", "key": "b"}}}),
            false,
        ),
        ("volumes[name=tls]", json!({"name": "tls", "secret": {"secretName": "tls"}}), false),
        ("imagePullSecrets", json!([{"name": "registry"}]), false),
        ("spec.passwords", json!(["hunter2"]), true),
        ("spec.passwords[0]", json!("hunter2"), true),
        ("spec.credentials", json!({"admin": "hunter2"}), true),
        ("spec.credentials.admin", json!("hunter2"), true),
        ("spec.credentials", json!({"secretName": "login"}), false),
        ("spec.password", json!(123_456), true),
        ("spec.maxTokens", json!(4096), false),
        ("automountServiceAccountToken", json!(false), false),
        ("tolerations", json!([{"key": "dedicated", "value": "ops"}]), false),
    ] {
        assert_eq!(credential::is_at(&path.parse::<Path>().unwrap(), &value), expected, "{path}");
    }
}

#[test]
fn a_patch_names_only_what_it_changes() {
    let added = edit(&env(&[("A", "1"), ("B", "2")]), "env[name=B]");
    let patch = added.patch(&object());
    let expected = json!([{"name": "web", "env": [{"name": "B", "value": "2"}]}]);
    assert_eq!(patch["spec"]["template"]["spec"]["containers"], expected);
    assert!(!operations::are_needed(&added));
}

#[test]
fn an_item_joins_a_list_without_keys_by_an_operation() {
    let shape = Schema::builtin().kind("apps/v1", "Deployment").unwrap().shape();
    let [git, live] = [json!(["a"]), json!(["a", "b"])]
        .map(|args| Document::from_value(&deployment(&json!({"args": args}), &json!({}))).unwrap());
    let paths = vec![format!("{WEB}.args[1]").parse().unwrap()];
    let edit = ManifestEdit::new(git.root(), live.root(), shape, paths).unwrap();
    assert!(operations::are_needed(&edit));
    let expected = json!([
        {"op": "test", "path": "/spec/template/spec/containers/0/name", "value": "web"},
        {"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": "b"},
    ]);
    assert_eq!(operations::of(&edit), Some(expected));
}

#[test]
fn any_edit_of_a_list_without_keys_leaves_the_bases_other_items_alone() {
    let shape = Schema::builtin().kind("apps/v1", "Deployment").unwrap().shape();
    let with =
        |args: &str| deployment(&json!({"args": Vec::from_iter(args.split(' '))}), &json!({}));
    for new in ["a c kept", "x a b c kept", "x b y kept", "a x y z c kept w", "kept", "x kept"] {
        let [git, live] = ["a b c kept", new].map(|it| Document::from_value(&with(it)).unwrap());
        let paths = vec![format!("{WEB}.args").parse().unwrap()];
        let edit = ManifestEdit::new(git.root(), live.root(), shape, paths).unwrap();
        let patch: json_patch::Patch =
            serde_json::from_value(operations::of(&edit).unwrap()).unwrap();
        let mut later = with("a b c changed");
        json_patch::patch(&mut later, &patch).unwrap();
        assert_eq!(later, with(&new.replace("kept", "changed")));
    }
}
