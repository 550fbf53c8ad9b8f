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

    fn stance<'a>(&self, policies: &'a Policies) -> Stance<'a> {
        policies.resolve(&self.target(), self.now).strictest()
    }

    /// `allowed`, `excepted`, or the mode that holds the edit.
    fn ruling(&self, policies: &Policies, path: &str, who: Who) -> &'static str {
        let path: Path = path.parse().unwrap();
        match policies
            .resolve(&self.target(), self.now)
            .ruling(&path, who)
        {
            Ruling::Allowed => "allowed",
            Ruling::Excepted(..) => "excepted",
            Ruling::Held(stance) => stance.mode.as_str(),
        }
    }
}

fn readiness(policies: &Policies) -> Readiness {
    policies.readiness(&policies.resources()[0], NOW.parse().unwrap())
}

#[test]
fn the_strictest_of_label_and_cluster_policies_holds_else_the_flag() {
    let none = Policies::default();
    assert_eq!(Object::web().stance(&none), Stance::default());
    assert_eq!(
        Object::web().in_mode("EnForce").stance(&none).mode,
        Mode::Enforce
    );
    assert_eq!(
        Object::web().in_mode("disabled").stance(&none).mode,
        Mode::Disabled
    );
    assert_eq!(
        Object::web().in_mode("enfroce").stance(&none).mode,
        Mode::Audit
    );

    let policies = load(&[
        cluster("a", &json!({"mode": "Disabled", "scope": "All"})),
        cluster("b", &json!({"mode": "Expose"})),
        cluster("c", &json!({"leftovers": "Remove"})),
    ]);
    let expected = Stance {
        mode: Mode::Expose,
        scope: Scope::All,
        leftovers: Leftovers::Remove,
        policy: Some("ClusterDriftPolicy/b"),
    };
    assert_eq!(
        Object::web().in_mode("disabled").stance(&policies),
        expected
    );
    assert_eq!(
        Object::web().in_mode("enforce").stance(&policies).mode,
        Mode::Enforce
    );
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
        (
            json!({"namespaceSelector": {"matchLabels": {"tier": "prod"}}}),
            true,
        ),
        (
            json!({"namespaceSelector": {"matchLabels": {"tier": "pro"}}}),
            false,
        ),
        (
            json!({"namespaceSelector": {"matchLabels": {"tier": "prod", "a": ""}}}),
            false,
        ),
        (requirement("In", &["dev", "prod"]), true),
        (requirement("NotIn", &["prod"]), false),
        (requirement("Exists", &[]), true),
        (requirement("DoesNotExist", &[]), false),
        (
            json!({"match": {"applications": ["shop-*"], "names": ["api", "*b"]}}),
            true,
        ),
        (json!({"match": {"applications": ["shop"]}}), false),
        (json!({"match": {"kinds": ["Deployment"]}}), true),
        (json!({"match": {"kinds": ["*.apps"]}}), true),
        (
            json!({"match": {"kinds": ["Deployment.example.com", "ConfigMap"]}}),
            false,
        ),
    ] {
        spec["mode"] = json!("Enforce");
        let mode = Object::web().stance(&load(&[cluster("p", &spec)])).mode;
        assert_eq!(mode == Mode::Enforce, applies, "{spec}");
    }
    let services = load(&[cluster(
        "p",
        &json!({"mode": "Warn", "match": {"kinds": ["Service"]}}),
    )]);
    assert_eq!(Object::of("", "Service").stance(&services).mode, Mode::Warn);
    assert_eq!(
        Object::of("serving.knative.dev", "Service")
            .stance(&services)
            .mode,
        Mode::Audit
    );
}

#[test]
fn a_tenant_raises_and_its_rules_undo_only_that() {
    let policies = load(&[
        cluster(
            "platform",
            &json!({"mode": "Warn", "allow": [{"users": ["operator"]}]}),
        ),
        tenant(
            "lax",
            &json!({"mode": "Disabled", "allow": [{"paths": ["."]}]}),
        ),
        tenant(
            "strict",
            &json!({"mode": "Enforce", "allow": [{"users": ["bot"]}]}),
        ),
    ]);
    let web = Object::web();
    assert_eq!(web.stance(&policies).policy, Some("DriftPolicy/strict"));
    assert_eq!(web.ruling(&policies, ENV, user("alice")), "enforce");
    assert_eq!(web.ruling(&policies, ENV, user("bot")), "warn");
    assert_eq!(web.ruling(&policies, ENV, user("operator")), "allowed");
    let elsewhere = Object {
        namespace: "blog",
        ..web
    };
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
        (
            ENV,
            Who::User {
                name: "alice",
                groups: &groups,
            },
            "allowed",
        ),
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
        assert_eq!(
            Object::web().ruling(&policies, path, who),
            expected,
            "{path} {who:?}"
        );
    }
    assert_eq!(
        Object::of("apps", "DaemonSet").ruling(&policies, ENV, user("bot-1")),
        "audit"
    );
}

#[test]
fn a_bad_policy_says_why_keeps_its_mode_and_loosens_nothing() {
    for (bad, cause) in [
        (
            json!({"paths": ["spec..x"]}),
            "spec.allow[1].paths[0]: expected a field name at character 6",
        ),
        (
            json!({"users": ["a"], "paths": []}),
            "spec.allow[1].paths: is empty",
        ),
        (
            json!({"users": [], "paths": ["spec"]}),
            "spec.allow[1]: its lists of writers are empty",
        ),
        (json!({}), "spec.allow[1]: is empty"),
        (
            json!({"kinds": ["deployments.apps"]}),
            "spec.allow[1].kinds[0]: \"deployments.apps\" is not",
        ),
        (
            json!({"users": ["a"], "path": ["spec"]}),
            "spec: unknown field `path`",
        ),
    ] {
        let allow = json!([{"users": ["alice"]}, bad]);
        let strict = load(&[cluster(
            "p",
            &json!({"mode": "Enforce", "leftovers": "Remove", "allow": allow}),
        )]);
        assert!(
            readiness(&strict).to_string().starts_with(cause),
            "{}",
            readiness(&strict)
        );
        assert_eq!(Object::web().ruling(&strict, ENV, user("alice")), "enforce");
        assert_eq!(Object::web().stance(&strict).leftovers, Leftovers::Record);
        let lax = load(&[cluster("p", &json!({"mode": "Disabled", "allow": allow}))]);
        assert_eq!(Object::web().ruling(&lax, ENV, user("alice")), "audit");
    }
}

#[test]
fn an_exception_covers_its_users_objects_and_paths_until_the_instant_it_expires() {
    let more = json!({"match": {"names": ["web"]}, "paths": ["**.env"]});
    let policies = load(&[exception("DriftException", &more)]);
    let at = |time: &str| Object {
        now: time.parse().unwrap(),
        ..Object::web()
    };
    for (object, path, who, expected) in [
        (Object::web(), ENV, user("alice"), "excepted"),
        (Object::web(), ENV, Who::Managers(&[]), "excepted"),
        (Object::web(), ENV, user("bob"), "audit"),
        (Object::web(), "spec.paused", user("alice"), "audit"),
        (Object::web(), ".", user("alice"), "audit"),
        (
            Object {
                name: "api",
                ..Object::web()
            },
            ENV,
            user("alice"),
            "audit",
        ),
        (
            Object {
                namespace: "blog",
                ..Object::web()
            },
            ENV,
            user("alice"),
            "audit",
        ),
        (
            at("2027-01-05T17:59:59.999Z"),
            ENV,
            user("alice"),
            "excepted",
        ),
        (at("2027-01-05T18:00:00Z"), ENV, user("alice"), "audit"),
    ] {
        assert_eq!(
            object.ruling(&policies, path, who),
            expected,
            "{path} {who:?}"
        );
    }
}

#[test]
fn each_kind_of_exception_keeps_to_its_own_scope() {
    let role = Object {
        cluster_scoped: true,
        ..Object::of("rbac.authorization.k8s.io", "ClusterRole")
    };
    for (kind, expected) in [
        ("DriftException", ["excepted", "audit"]),
        ("ClusterDriftException", ["audit", "excepted"]),
    ] {
        let policies = load(&[exception(kind, &json!({}))]);
        assert_eq!(
            [&Object::web(), &role].map(|it| it.ruling(&policies, ".", user("alice"))),
            expected
        );
    }
}

#[test]
fn an_overlong_edited_or_ownerless_exception_grants_nothing() {
    let with = |more| exception("DriftException", &more);
    let longest = load(&[with(json!({"expiresAt": "2027-01-06T17:00:00Z"}))]);
    assert_eq!(readiness(&longest), Readiness::InForce);
    let mut edited = with(json!({}));
    edited["metadata"]["generation"] = json!(2);
    for (manifest, cause) in [
        (
            with(json!({"expiresAt": "2027-01-06T17:00:01Z"})),
            "it lasts 24h 1s, and --max-exception is 24h",
        ),
        (edited, "spec: was changed after the exception was created"),
        (
            with(json!({"users": null})),
            "spec: an exception needs users or groups",
        ),
        (with(json!({"reason": " "})), "spec.reason: is empty"),
    ] {
        let policies = load(&[manifest]);
        assert_eq!(readiness(&policies).to_string(), cause);
        // Not even once what is left of it is short enough.
        let later = Object {
            now: "2027-01-05T17:30:00Z".parse().unwrap(),
            ..Object::web()
        };
        assert_eq!(later.ruling(&policies, ENV, user("alice")), "audit");
    }
}

fn with_catalog(switches: &Switches) -> Policies {
    let catalog = Catalog::new("gitops", switches).unwrap();
    Policies::new(
        Settings {
            catalog,
            ..Settings::default()
        },
        [],
    )
}

#[test]
fn every_catalog_entry_compiles_cites_a_source_and_is_pinned() {
    let entries = catalog::entries().unwrap();
    let enable = entries.iter().map(|entry| entry.name.clone()).collect();
    with_catalog(&Switches {
        enable,
        ..Switches::default()
    });
    let docs = include_str!("../../docs/policy.md");
    for entry in entries {
        assert!(
            entry.sources.iter().any(|url| url.starts_with("https://")),
            "{}",
            entry.name
        );
        let components = entry
            .rules
            .iter()
            .filter_map(|rule| rule.users.as_ref())
            .flatten();
        for user in entry.users.iter().chain(components) {
            let is_pinned = match entry.namespaces[..] {
                [] => !user.contains(['*', '{']) && !user.starts_with("system:serviceaccount"),
                _ => user.starts_with("{account}:"),
            };
            assert!(is_pinned, "{user} of {}", entry.name);
        }
        let state = if entry.opt_in.is_some() { "off" } else { "on" };
        let row = format!("| `{}` | {state} |", entry.name);
        assert!(docs.contains(&row), "docs/policy.md lacks {row}");
    }
}

#[test]
fn a_catalog_entry_holds_for_its_paths_in_its_namespace_and_can_be_moved_or_switched_off() {
    let stakater = "spec.template.spec.containers[name=web].env[name=STAKATER_WEB_CONFIGMAP].value";
    let reloader = |policies: &Policies, namespace, path| {
        let name = format!("system:serviceaccount:{namespace}:reloader-reloader");
        Object::web().ruling(policies, path, user(&name))
    };
    let shipped = Policies::default();
    assert_eq!(reloader(&shipped, "reloader", stakater), "allowed");
    assert_eq!(reloader(&shipped, "reloader", ENV), "audit");
    assert_eq!(reloader(&shipped, "shop", stakater), "audit");
    assert_eq!(
        Object::web().ruling(&shipped, stakater, Who::Managers(&["Reloader"])),
        "allowed"
    );

    let moves = vec![("reloader".into(), "tools".into())];
    let moved = with_catalog(&Switches {
        moves,
        ..Switches::default()
    });
    assert_eq!(reloader(&moved, "tools", stakater), "allowed");
    assert_eq!(reloader(&moved, "reloader", stakater), "audit");
    for name in ["reloader", "all"] {
        let off = with_catalog(&Switches {
            disable: vec![name.into()],
            ..Switches::default()
        });
        assert_eq!(reloader(&off, "reloader", stakater), "audit");
    }

    let flagger = user("system:serviceaccount:flagger-system:flagger");
    assert_eq!(
        Object::web().ruling(&shipped, "spec.replicas", flagger),
        "audit"
    );
    let on = with_catalog(&Switches {
        enable: vec!["flagger".into()],
        ..Switches::default()
    });
    assert_eq!(
        Object::web().ruling(&on, "spec.replicas", flagger),
        "allowed"
    );
}

#[test]
fn argo_cds_server_may_fill_its_own_secret_and_no_other() {
    let policies = with_catalog(&Switches::default());
    let server = user("system:serviceaccount:gitops:argocd-server");
    for (namespace, name, expected) in [
        ("gitops", "argocd-secret", "allowed"),
        ("gitops", "web", "audit"),
        ("shop", "argocd-secret", "audit"),
    ] {
        let secret = Object {
            namespace,
            name,
            ..Object::of("", "Secret")
        };
        assert_eq!(
            secret.ruling(&policies, r#"data["admin.password"]"#, server),
            expected
        );
    }
}

#[test]
fn the_catalog_does_not_shield_every_secret_key_from_being_a_leftover() {
    let (secret, policies) = (Object::of("", "Secret"), Policies::default());
    assert_eq!(secret.ruling(&policies, "data.token", Who::Anyone), "audit");
    let owners = Who::Managers(&["externalsecrets.external-secrets.io/web"]);
    assert_eq!(secret.ruling(&policies, "data.token", owners), "allowed");
}

#[test]
fn bad_catalog_switches_are_refused_by_name() {
    let moving = |name: &str, to: &str| Switches {
        moves: vec![(name.into(), to.into())],
        ..Switches::default()
    };
    let both = Switches {
        enable: vec!["keda".into()],
        disable: vec!["keda".into()],
        moves: vec![],
    };
    for (switches, cause) in [
        (
            moving("kedda", "keda"),
            "the catalog has no entry \"kedda\"; it has argocd, ",
        ),
        (moving("keda", "*"), "\"*\" is not the name of a namespace"),
        (
            moving("gke", "x"),
            "the catalog entry gke is no service account",
        ),
        (both, "the catalog entry keda is both enabled and disabled"),
    ] {
        let error = Catalog::new("argocd", &switches).unwrap_err().to_string();
        assert!(error.starts_with(cause), "{error}");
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
