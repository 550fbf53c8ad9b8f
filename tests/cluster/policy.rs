//! Policies on a real API server: what they tighten, and all that fails to loosen them.

use serde_json::{Value, json};

use crate::support::shop::{Shop, ready, resource};
use crate::support::{App, Cluster, Guard, SyncMode, User, manifests, run_with_input, wait_until};

#[test]
fn neither_a_tenant_nor_a_label_nor_a_borrowed_name_loosens_a_cluster_policy() {
    let shop = Shop::open("tenant");
    let admin = shop.cluster;
    shop.set_cluster_policy(&json!({"mode": "Enforce"}));
    let everything = json!({"mode": "Disabled", "allow": [{"paths": ["."]}]});
    let tenant = resource("DriftPolicy", &shop.namespace, "lax", &everything);
    admin.create(&tenant).success();
    assert_eq!(ready(admin, &tenant)["status"], "True");
    let label = json!({"metadata": {"labels": {"driftlock.dev/mode": "disabled"}}});
    admin.merge_patch(&format!("/api/v1/namespaces/{}", shop.namespace), &label).success();

    let variable = "STAKATER_WEB_CONFIGMAP";
    let account = |namespace: &str| {
        admin.impersonate(
            &format!("system:serviceaccount:{namespace}:reloader-reloader"),
            &["editors"],
        )
    };
    for borrower in [shop.alice.clone(), account(&shop.namespace), account("reloader")] {
        let denial = shop.set_env(&borrower.with_user_agent("Reloader"), variable).denial();
        assert!(denial.contains(&format!("env[name={variable}]")), "{denial}");
    }
    assert!(shop.set_env(&account("reloader"), "DEBUG").denial().contains("env[name=DEBUG]"));
    // Her first dry run may have come before the policy.
    let record = shop.guard.record(|it| it["user"] == User::Alice.name() && it["dryRun"] == false);
    assert_eq!(record["policy"], format!("ClusterDriftPolicy/{}", shop.namespace));
}

#[test]
fn a_tenants_policy_tightens_and_its_changes_and_its_deletion_take_effect() {
    let shop = Shop::open("strict");
    let admin = shop.cluster;
    let mut policy =
        resource("DriftPolicy", &shop.namespace, "strict", &json!({"mode": "Enforce"}));
    admin.create(&policy).success();
    ready(admin, &policy);
    wait_until("the denial", || shop.denies_alice("A"));

    policy["spec"]["allow"] = json!([{"users": ["alice@*"], "paths": ["**.env[name=A]"]}]);
    admin.apply("test", &policy).success();
    wait_until("the rule", || !shop.denies_alice("A"));
    assert!(shop.set_env(&shop.alice, "B").denial().contains("env[name=B]"));

    admin.delete(&admin.path_of(&policy)).success();
    wait_until("the end of enforcement", || !shop.denies_alice("B"));
}

#[test]
fn a_bad_path_gives_ready_false_and_the_policy_still_enforces() {
    let shop = Shop::open("typo");
    let allow = json!([{"paths": ["**.env[name=ALLOWED]"]}, {"paths": ["spec..replicas"]}]);
    let policy = shop.set_cluster_policy(&json!({"mode": "Enforce", "allow": allow}));
    let condition = ready(shop.cluster, &policy);
    let message =
        "spec.allow[1].paths[0]: expected a field name at character 6:\n  spec..replicas\n       ^";
    assert_eq!((&condition["status"], &condition["message"]), (&json!("False"), &json!(message)));
    assert!(shop.set_env(&shop.alice, "DEBUG").denial().contains("env[name=DEBUG]"));
    shop.set_env(&shop.alice, "ALLOWED").success();

    let table = shop.cluster.kubectl(&["get", "clusterdriftpolicy", &shop.namespace]).success();
    let words: Vec<_> = table.split_whitespace().collect();
    assert_eq!(words[..7], ["NAME", "MODE", "SCOPE", "LEFTOVERS", "READY", "STATUS", "AGE"]);
    assert_eq!(words[8..11], ["Enforce", "False", "Invalid"]);
}

#[test]
fn the_crds_refuse_what_a_schema_can_and_explain_themselves() {
    let cluster = Cluster::shared();
    Guard::install_crds(cluster);
    let namespace = cluster.namespace("schema");
    let exception = |more: Value| {
        let mut spec = json!({"users": ["a"], "reason": "r", "expiresAt": "2027-01-05T18:00:00Z"});
        json_patch::merge(&mut spec, &more);
        spec
    };
    let selector = json!({"matchExpressions": [{"key": "tier", "operator": "In"}]});
    for (kind, spec, cause) in [
        ("DriftPolicy", json!({"mode": "Block"}), "spec.mode: Unsupported value"),
        ("DriftPolicy", json!({"allow": [{}]}), "at least 1 properties"),
        ("DriftPolicy", json!({"allow": [{"users": ["a"], "paths": []}]}), "at least 1 items"),
        ("DriftPolicy", json!({"match": {"kinds": ["deployments.apps"]}}), "spec.match.kinds[0]"),
        ("ClusterDriftPolicy", json!({"namespaceSelector": selector}), "In and NotIn need values"),
        ("DriftException", exception(json!({"users": []})), "needs users or groups"),
        ("DriftException", exception(json!({"reason": " "})), "spec.reason"),
        ("DriftException", exception(json!({"expiresAt": "tomorrow"})), "spec.expiresAt"),
        (
            "ClusterDriftException",
            exception(json!({"expiresAt": null})),
            "spec.expiresAt: Required",
        ),
    ] {
        let reply = cluster.create(&resource(kind, &namespace, &namespace, &spec));
        assert!(reply.status == 422 && reply.text.contains(cause), "{spec}: {reply:#?}");
    }
    wait_until("the description", || {
        let explained = cluster.kubectl(&["explain", "driftpolicy.spec.allow.managers"]);
        explained.stdout.contains("Field managers by which a scan")
    });
}

#[test]
fn from_audit_through_suggest_to_enforce() {
    let shop = Shop::open("story");
    let admin = shop.cluster;
    let name = format!("system:serviceaccount:{}:operator", shop.namespace);
    let operator = admin.impersonate(&name, &["editors"]).with_user_agent("token-operator");
    let rotate = |value| operator.strategic_patch(&shop.web, &manifests::set_env("TOKEN", value));
    rotate("1").success();
    shop.set_env(&shop.alice, "TRACE").success();
    shop.guard.record(|record| record["user"] == User::Alice.name());

    let log = shop.guard.logs() + &shop.guard.process.stdout();
    let suggest =
        &mut admin.driftlock_command(&["suggest", "--name", &format!("{}-rules", shop.namespace)]);
    let suggestion = run_with_input(suggest, log).success();
    assert!(suggestion.contains("alice@example.com (a person)"), "{suggestion}");

    // Without the suggestion, enforce would have broken the operator.
    shop.set_cluster_policy(&json!({"mode": "Enforce"}));
    assert!(rotate("2").denial().contains("env[name=TOKEN]"));
    run_with_input(&mut admin.kubectl_command(&["apply", "-f", "-"]), &suggestion).success();
    wait_until("the operator's rule", || rotate("2").succeeded());

    assert!(shop.set_env(&shop.alice, "DEBUG").denial().contains("env[name=DEBUG]"));
    assert!(shop.set_env(&shop.alice, "TOKEN").denial().contains("env[name=TOKEN]"));
    assert!(shop.set_env(&operator, "DEBUG").denial().contains("env[name=DEBUG]"));
}

#[test]
fn with_crds_installed_late_scope_all_stops_people_and_not_kubernetes() {
    let cluster = Cluster::with_controllers();
    let namespace = cluster.namespace("all");
    let guard = Guard::start(&cluster, &[]);
    guard.register_with(None, &[]);
    let app = App::new(&cluster, &namespace, SyncMode::Client);
    let mut owner = manifests::config_map("owner");
    owner["metadata"]["namespace"] = json!(namespace);
    let uid = &cluster.create(&owner).success()["metadata"]["uid"];
    let mut owned = manifests::config_map("owned");
    owned["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": uid}]);
    app.sync(&[manifests::deployment("web"), owned.clone()]);

    Guard::install_crds(&cluster);
    let spec = json!({"mode": "Enforce", "scope": "All"});
    let policy = resource("ClusterDriftPolicy", "", "all", &spec);
    cluster.create(&policy).success();
    assert_eq!(ready(&cluster, &policy)["status"], "True");

    let alice = cluster.user(User::Alice);
    for (edit, named) in [
        (&["set", "image", "deploy/web", "web=web:2"][..], "containers[name=web].image"),
        (&["scale", "deploy/web", "--replicas=5"], "spec.replicas"),
        (&["delete", "deploy/web"], "Deployment"),
    ] {
        cluster.await_cache(&app.path_of(&manifests::deployment("web")));
        let denial = alice.kubectl(&[&["-n", &namespace], edit].concat()).failure();
        assert!(denial.contains("validate.driftlock.dev") && denial.contains(named), "{denial}");
    }

    alice.delete(&cluster.path_of(&owner)).success();
    wait_until("garbage collection", || cluster.get(&app.path_of(&owned)).status == 404);
    let path = format!("/api/v1/namespaces/{namespace}");
    alice.delete(&path).success();
    wait_until("the namespace's deletion", || cluster.get(&path).status == 404);
    let users = Vec::from_iter(guard.records().into_iter().map(|record| record["user"].clone()));
    assert_eq!(users, [User::Alice.name(); 3]);
}
