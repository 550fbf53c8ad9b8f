mod catalog;
mod exceptions;

use std::collections::BTreeMap;

use jiff::Timestamp;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;
use crate::object::{GroupKind, Path};

const NOW: &str = "2027-01-05T17:00:00Z";
const ENV: &str = "spec.template.spec.containers[name=web].env[name=DEBUG].value";

fn manifest(kind: &str, name: &str, spec: &Value) -> Value {
    json!({
        "apiVersion": "driftlock.dev/v1alpha1",
        "kind": kind,
        "metadata": {"name": name, "namespace": "shop", "creationTimestamp": NOW, "generation": 1},
        "spec": spec,
    })
}

fn cluster(name: &str, spec: &Value) -> Value {
    manifest("ClusterDriftPolicy", name, spec)
}

fn tenant(name: &str, spec: &Value) -> Value {
    manifest("DriftPolicy", name, spec)
}

/// An hour's exception for alice, with the fields of `more`.
fn exception(kind: &str, more: &Value) -> Value {
    let mut spec =
        json!({"users": ["alice"], "reason": "INC-42", "expiresAt": "2027-01-05T18:00:00Z"});
    json_patch::merge(&mut spec, more);
    manifest(kind, "inc-42", &spec)
}

fn load(manifests: &[Value]) -> Policies {
    Policies::from_manifests(Settings::default(), manifests).unwrap()
}

fn user(name: &str) -> Who<'_> {
    Who::User { name, groups: &[] }
}

/// The Deployment shop/web of the Application shop-eu, until a test says otherwise.
struct Object {
    kind: GroupKind,
    namespace: &'static str,
    name: &'static str,
    cluster_scoped: bool,
    labels: BTreeMap<String, String>,
    now: Timestamp,
}

impl Object {
    fn web() -> Self {
        Self::of("apps", "Deployment")
    }

    fn of(group: &str, kind: &str) -> Self {
        Self {
            kind: GroupKind::new(group, kind),
            namespace: "shop",
            name: "web",
            cluster_scoped: false,
            labels: BTreeMap::from([("tier".into(), "prod".into())]),
            now: NOW.parse().unwrap(),
        }
    }

    fn in_mode(mut self, word: &str) -> Self {
        self.labels.insert(MODE_LABEL.into(), word.into());
        self
    }

    fn target(&self) -> Target<'_> {
        Target {
            kind: &self.kind,
            namespace: self.namespace,
            cluster_scoped: self.cluster_scoped,
            name: self.name,
            application: "shop-eu",
            namespace_labels: &self.labels,
        }
    }

    fn strictness<'a>(&self, policies: &'a Policies) -> Strictness<'a> {
        policies.resolve(&self.target(), self.now).strictest()
    }

    /// `allowed`, `excepted`, or the mode that holds the edit.
    fn ruling(&self, policies: &Policies, path: &str, who: Who) -> &'static str {
        let path: Path = path.parse().unwrap();
        match policies.resolve(&self.target(), self.now).ruling(&path, who) {
            Ruling::Allowed => "allowed",
            Ruling::Excepted(..) => "excepted",
            Ruling::Finding(strictness) => strictness.mode.as_str(),
        }
    }
}

fn readiness(policies: &Policies) -> Readiness {
    policies.readiness(&policies.resources()[0], NOW.parse().unwrap())
}

#[test]
fn the_strictest_of_label_and_cluster_policies_holds_else_the_flag() {
    let none = Policies::default();
    assert_eq!(Object::web().strictness(&none), Strictness::default());
    assert_eq!(Object::web().in_mode("EnForce").strictness(&none).mode, Mode::Enforce);
    assert_eq!(Object::web().in_mode("disabled").strictness(&none).mode, Mode::Disabled);
    assert_eq!(Object::web().in_mode("enfroce").strictness(&none).mode, Mode::Audit);

    let policies = load(&[
        cluster("a", &json!({"mode": "Disabled", "scope": "All"})),
        cluster("b", &json!({"mode": "Expose"})),
        cluster("c", &json!({"leftovers": "Remove"})),
    ]);
    let expected = Strictness {
        controllers: Controllers::Trust,
        unmanaged: UnmanagedAction::Record,
        mode: Mode::Expose,
        scope: Scope::All,
        leftovers: Leftovers::Remove,
        policy: Some("ClusterDriftPolicy/b"),
    };
    assert_eq!(Object::web().in_mode("disabled").strictness(&policies), expected);
    assert_eq!(Object::web().in_mode("enforce").strictness(&policies).mode, Mode::Enforce);
}

#[test]
fn a_policy_applies_only_where_every_requirement_holds() {
    let requirement = |operator, values: &[&str]| {
        json!({"namespaceSelector": {"matchExpressions": [
            {"key": "tier", "operator": operator, "values": values},
        ]}})
    };
    for (mut spec, applies) in [
        (json!({"namespaceSelector": {}}), true),
        (json!({"namespaceSelector": {"matchLabels": {"tier": "prod"}}}), true),
        (json!({"namespaceSelector": {"matchLabels": {"tier": "pro"}}}), false),
        (json!({"namespaceSelector": {"matchLabels": {"tier": "prod", "a": ""}}}), false),
        (requirement("In", &["dev", "prod"]), true),
        (requirement("NotIn", &["prod"]), false),
        (requirement("Exists", &[]), true),
        (requirement("DoesNotExist", &[]), false),
        (json!({"match": {"applications": ["shop-*"], "names": ["api", "*b"]}}), true),
        (json!({"match": {"applications": ["shop"]}}), false),
        (json!({"match": {"kinds": ["Deployment"]}}), true),
        (json!({"match": {"kinds": ["*.apps"]}}), true),
        (json!({"match": {"kinds": ["Deployment.example.com", "ConfigMap"]}}), false),
    ] {
        spec["mode"] = json!("Enforce");
        let mode = Object::web().strictness(&load(&[cluster("p", &spec)])).mode;
        assert_eq!(mode == Mode::Enforce, applies, "{spec}");
    }
    let services = load(&[cluster("p", &json!({"mode": "Warn", "match": {"kinds": ["Service"]}}))]);
    assert_eq!(Object::of("", "Service").strictness(&services).mode, Mode::Warn);
    assert_eq!(
        Object::of("serving.knative.dev", "Service").strictness(&services).mode,
        Mode::Audit
    );
}

#[test]
fn a_tenant_raises_and_its_rules_undo_only_that() {
    let policies = load(&[
        cluster("platform", &json!({"mode": "Warn", "allow": [{"users": ["operator"]}]})),
        tenant("lax", &json!({"mode": "Disabled", "allow": [{"paths": ["."]}]})),
        tenant("strict", &json!({"mode": "Enforce", "allow": [{"users": ["bot"]}]})),
    ]);
    let web = Object::web();
    assert_eq!(web.strictness(&policies).policy, Some("DriftPolicy/strict"));
    assert_eq!(web.ruling(&policies, ENV, user("alice")), "enforce");
    assert_eq!(web.ruling(&policies, ENV, user("bot")), "warn");
    assert_eq!(web.ruling(&policies, ENV, user("operator")), "allowed");
    let elsewhere = Object { namespace: "blog", ..web };
    assert_eq!(elsewhere.ruling(&policies, ENV, user("alice")), "warn");
}

#[test]
fn within_a_rule_every_list_must_match_and_a_manager_is_no_user() {
    let policies = load(&[cluster(
        "p",
        &json!({"allow": [
            {"users": ["bot-*"], "groups": ["ops"], "kinds": ["Deployment.apps"], "paths": ["spec"]},
            {"managers": ["tool"], "paths": ["data"]},
            {"paths": ["metadata.labels.team"]},
            {"users": ["admin"]},
        ]}),
    )]);
    let groups = ["ops".to_owned()];
    for (path, who, expected) in [
        (ENV, user("bot-1"), "allowed"),
        (ENV, Who::User { name: "alice", groups: &groups }, "allowed"),
        (ENV, user("alice"), "audit"),
        (ENV, Who::Managers(&["bot-1"]), "audit"),
        (ENV, Who::Anyone, "allowed"),
        (".", user("bot-1"), "audit"),
        (".", user("admin"), "allowed"),
        ("data.a", user("tool"), "audit"),
        ("data.a", Who::Managers(&["kubectl", "tool"]), "allowed"),
        ("metadata.labels.team", user("alice"), "allowed"),
        ("metadata.labels.team", Who::Managers(&[]), "allowed"),
        ("metadata.labels.other", Who::Anyone, "audit"),
    ] {
        assert_eq!(Object::web().ruling(&policies, path, who), expected, "{path} {who:?}");
    }
    assert_eq!(Object::of("apps", "DaemonSet").ruling(&policies, ENV, user("bot-1")), "audit");
}

#[test]
fn a_bad_policy_says_why_and_keeps_all_that_can_be_read() {
    for (bad, cause) in [
        (
            json!({"paths": ["spec..x"]}),
            "spec.allow[1].paths[0]: expected a field name at character 6",
        ),
        (json!({"users": ["a"], "paths": []}), "spec.allow[1].paths: is empty"),
        (json!({"users": [], "paths": ["spec"]}), "spec.allow[1]: its lists of writers are empty"),
        (json!({}), "spec.allow[1]: is empty"),
        (
            json!({"kinds": ["deployments.apps"]}),
            "spec.allow[1].kinds[0]: \"deployments.apps\" is not",
        ),
        (json!({"users": ["a"], "path": ["spec"]}), "spec: unknown field `path`"),
    ] {
        let allow = json!([{"users": ["alice"]}, bad]);
        let costs_one_rule = cause.starts_with("spec.allow");
        let strict = load(&[cluster(
            "p",
            &json!({"mode": "Enforce", "leftovers": "Remove", "allow": allow}),
        )]);
        assert!(readiness(&strict).to_string().starts_with(cause), "{}", readiness(&strict));
        let lax = load(&[cluster("p", &json!({"mode": "Disabled", "allow": allow}))]);
        let web = Object::web();
        let outcome = (
            web.ruling(&strict, ENV, user("alice")),
            web.strictness(&strict).leftovers,
            web.ruling(&lax, ENV, user("bob")),
        );
        let expected = if costs_one_rule {
            ("allowed", Leftovers::Remove, "disabled")
        } else {
            ("enforce", Leftovers::Record, "audit")
        };
        assert_eq!(outcome, expected, "{cause}");
        assert_eq!(web.ruling(&strict, ENV, user("bob")), "enforce");
        assert_eq!(web.ruling(&strict, ENV, Who::Anyone), "allowed", "no leftover goes");
    }
}

fn arbitrary_spec() -> impl Strategy<Value = Value> {
    let list = |words: &'static [&str]| prop::option::of(prop::sample::subsequence(words, 1..3));
    let operator = prop::sample::select(&["In", "NotIn"][..]);
    (
        list(&["shop-eu", "shop", "shop-*", "*-eu", "blog", "é"]),
        list(&["Deployment.apps", "Deployment", "*.apps", "D*", "ConfigMap"]),
        list(&["web", "we", "w*", "*", "api"]),
        (list(&["prod", "pro", "", "dev"]), operator),
    )
        .prop_map(|(applications, kinds, names, (values, operator))| {
            let tier =
                values.map(|it| [json!({"key": "tier", "operator": operator, "values": it})]);
            json!({
                "match": {"applications": applications, "kinds": kinds, "names": names},
                "namespaceSelector": {"matchExpressions": tier},
            })
        })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..ProptestConfig::with_cases(200) })]

    #[test]
    fn the_index_finds_what_trying_every_policy_finds(specs in prop::collection::vec(arbitrary_spec(), 0..20)) {
        let policies = specs.iter().enumerate().map(|(position, spec)| {
            let manifest = cluster(&position.to_string(), spec);
            Resource::from_manifest(&manifest).unwrap().policy.unwrap()
        });
        let policies: Vec<_> = policies.collect();
        let web = Object::web();
        let tried = policies.iter().filter(|policy| policy.selector.selects(&web.target()));
        let index = index::Index::new(policies.clone());
        prop_assert_eq!(
            Vec::from_iter(index.select(&web.target()).map(|policy| &policy.title)),
            Vec::from_iter(tried.map(|policy| &policy.title))
        );
    }
}
