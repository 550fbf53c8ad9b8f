//! Break-glass on a real API server: `driftlock allow`, expiry, and who granted what.

use std::process::Command;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::support::shop::{Shop, ready, resource};
use crate::support::{
    App, Cluster, Guard, Options, Output, SyncMode, User, helm_template, manifests, repository,
    run, tool, wait_for, wait_until,
};

fn enforcing(stem: &str) -> Shop {
    let shop = Shop::open(stem);
    shop.set_cluster_policy(&json!({"mode": "Enforce"}));
    shop
}

/// An exception for Alice that ends `seconds` from now.
fn exception(shop: &Shop, seconds: i64) -> (Value, Timestamp) {
    let end = Timestamp::from_second(Timestamp::now().as_second() + seconds).unwrap();
    let spec = json!({"users": [User::Alice.name()], "reason": "INC-42", "expiresAt": end});
    (resource("DriftException", &shop.namespace, "inc-42", &spec), end)
}

fn allow(shop: &Shop, flags: &[&str]) -> Output {
    let command = ["allow", "deploy/web", "-n", &shop.namespace, "--reason", "INC-42"];
    shop.alice.driftlock(&[&command, flags].concat())
}

#[test]
fn allow_lets_its_user_through_at_once_and_the_records_say_who_granted_it() {
    let shop = enforcing("allow");
    let bob = shop.cluster.impersonate("bob", &["editors"]);
    let output = allow(&shop, &["--user=bob", "--for=24h", "--path=**.env[name=DEBUG]"]).exits(0);
    assert!(output.stdout.contains("is in force: bob may edit Deployment"), "{output:?}");
    assert!(output.stderr.contains("If self-heal is on"), "{output:?}");

    let name = format!("{}?fieldManager=kubectl-set", shop.web);
    wait_until("the exception", || {
        bob.strategic_patch(&name, &manifests::set_env("DEBUG", "1")).succeeded()
    });
    assert!(shop.set_env(&bob, "TRACE").denial().contains("env[name=TRACE]"));
    assert!(shop.set_env(&shop.alice, "DEBUG").denial().contains("env[name=DEBUG]"));

    let edit = shop.guard.record(|record| record["decision"] == "excepted");
    let grant = shop.guard.record(|record| record["decision"] == "granted");
    assert_eq!((&edit["user"], &edit["manager"]), (&json!("bob"), &json!("kubectl-set")));
    assert_eq!(
        edit["findings"][0]["path"],
        "spec.template.spec.containers[name=web].env[name=DEBUG]"
    );
    assert_eq!(edit["policy"], format!("ClusterDriftPolicy/{}", shop.namespace));
    let age = Timestamp::now().duration_since(edit["time"].as_str().unwrap().parse().unwrap());
    assert!(age.abs() < SignedDuration::from_mins(10), "{edit}");
    assert_eq!(grant["user"], User::Alice.name());
    for key in ["name", "uid", "reason", "expiresAt"] {
        assert!(edit["exception"][key].is_string(), "{edit}");
        assert_eq!(edit["exception"][key], grant["exception"][key], "{key}");
    }
}

#[test]
fn allow_names_each_obstacle_and_leaves_nothing_behind() {
    let shop = enforcing("refuse");
    let stranger = shop.cluster.impersonate("stranger", &[]);
    let about = |object| ["allow", object, "-n", &shop.namespace, "--reason=x"];
    for (output, cause) in [
        (allow(&shop, &["--for=25h"]), "--max-exception is 24h"),
        (allow(&shop, &["--for=soon"]), "expected a duration"),
        (allow(&shop, &["--path=spec..x"]), "expected a field name at character 6"),
        (shop.alice.driftlock(&about("deploy/wbe")), "wbe does not exist"),
        (shop.alice.driftlock(&about("deplyo/web")), "no kind called \"deplyo\""),
        (shop.alice.driftlock(&about("web")), "KIND/NAME"),
        (stranger.driftlock(&about("deploy/web")), "a role of its own"),
    ] {
        let stderr = output.exits(2).stderr;
        assert!(stderr.contains(cause), "{stderr}");
    }
    let printed = allow(&shop, &["--dry-run", "-o", "json"]).exits(0).json();
    assert_eq!(printed["spec"]["match"], json!({"kinds": ["Deployment.apps"], "names": ["web"]}));
    assert_eq!(printed["spec"]["users"], json!([User::Alice.name()]));
    let stored = shop.cluster.get(&shop.cluster.collection_of(&printed)).success();
    assert_eq!(stored["items"], json!([]));
}

#[test]
fn a_cluster_scoped_object_needs_a_cluster_exception() {
    let shop = enforcing("wide");
    let name = format!("system:{}", shop.namespace);
    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": name}});
    shop.app.sync(std::slice::from_ref(&role));
    let label = json!({"metadata": {"labels": {"debug": "on"}}});
    let edit = || shop.alice.merge_patch(&shop.app.path_of(&role), &label);
    shop.cluster.create(&exception(&shop, 3600).0).success();
    wait_until("the tenant's exception", || !shop.denies_alice("A"));
    assert!(edit().denial().contains("metadata.labels.debug"));

    let output = shop.alice.driftlock(&["allow", &format!("clusterrole/{name}"), "--reason=x"]);
    assert!(output.success().starts_with("ClusterDriftException clusterrole-system-"));
    wait_until("the cluster's exception", || edit().succeeded());
}

#[test]
fn an_overlong_exception_grants_nothing_and_none_can_be_edited() {
    let shop = enforcing("long");
    let (overlong, _) = exception(&shop, 25 * 3600);
    shop.alice.create(&overlong).success();
    assert_eq!(ready(shop.cluster, &overlong)["reason"], "TooLong");
    assert!(shop.set_env(&shop.alice, "DEBUG").denial().contains("env[name=DEBUG]"));

    let path = shop.cluster.path_of(&overlong);
    for spec in [exception(&shop, 60).0["spec"].clone(), json!({"groups": ["editors"]})] {
        let reply = shop.alice.merge_patch(&path, &json!({"spec": spec}));
        assert!(reply.status == 422 && reply.text.contains("cannot be changed"), "{reply:#?}");
    }
    // The condition is a report: forging it grants nothing.
    let forged = json!([{"op": "replace", "path": "/status/conditions/0/status", "value": "True"}]);
    shop.alice.json_patch(&format!("{path}/status"), &forged).success();
    assert!(shop.set_env(&shop.alice, "DEBUG").denial().contains("env[name=DEBUG]"));
}

#[test]
fn an_exception_stops_working_the_second_it_expires() {
    let shop = enforcing("expiry");
    let (manifest, end) = exception(&shop, 10);
    shop.alice.create(&manifest).success();
    wait_until("the exception", || !shop.denies_alice("DEBUG"));
    // However slow the machine, a call that ended before the end passed, and one sent after it fails.
    loop {
        let sent = Timestamp::now();
        let denied = shop.denies_alice("DEBUG");
        assert!(!denied || Timestamp::now() >= end, "denied before {end}");
        assert!(denied || sent < end, "passed at {sent}, after {end}");
        if denied {
            break;
        }
        std::thread::sleep(Duration::from_millis(100));
    }
    wait_until("the condition", || ready(shop.cluster, &manifest)["reason"] == "Expired");
}

#[test]
fn replicas_that_disagree_do_not_fight_over_the_condition() {
    let cluster = Cluster::private(Options::default());
    Guard::install_crds(&cluster);
    let _replicas = ["1h", "3h"].map(|limit| Guard::start(&cluster, &["--max-exception", limit]));
    let end = Timestamp::now() + SignedDuration::from_hours(2);
    let spec = json!({"users": ["a"], "reason": "r", "expiresAt": end});
    let manifest = resource("ClusterDriftException", "", "disputed", &spec);
    cluster.create(&manifest).success();
    ready(&cluster, &manifest);
    let version = || cluster.live(&manifest)["metadata"]["resourceVersion"].clone();
    wait_for("two seconds without a write", || {
        let before = version();
        std::thread::sleep(Duration::from_secs(2));
        (version() == before).then_some(())
    });
}

#[test]
fn allow_warns_of_self_heal() {
    let cluster = Cluster::private(Options::default());
    cluster.install_crd(&manifests::application_crd());
    let namespace = cluster.namespace("heal");
    let app = App::new(&cluster, &namespace, SyncMode::Server);
    app.sync(&[manifests::deployment("web")]);
    let command =
        ["allow", "deploy/web", "-n", &namespace, "--argocd-namespace", &namespace, "--reason=x"];
    for self_heal in [true, false] {
        let application = json!({
            "apiVersion": "argoproj.io/v1alpha1", "kind": "Application",
            "metadata": {"name": app.name, "namespace": namespace},
            "spec": {"syncPolicy": {"automated": {"selfHeal": self_heal}}},
        });
        cluster.apply("test", &application).success();
        let stderr = cluster.driftlock(&[&command[..], &["--dry-run"]].concat()).exits(0).stderr;
        assert_eq!(
            (stderr.contains("has self-heal on"), stderr.is_empty()),
            (self_heal, !self_heal)
        );
    }

    assert!(cluster.driftlock(&command).failure().contains("CRDs installed?"));
    Guard::install_crds(&cluster);
    let unconfirmed = cluster.driftlock(&[&command[..], &["--timeout=1s"]].concat()).failure();
    assert!(unconfirmed.contains("no webhook has confirmed it"), "{unconfirmed}");
}

#[test]
fn the_runbooks_snippet_works_with_the_charts_role_and_not_with_the_policy_editors() {
    let shop = enforcing("snippet");
    let runbook = std::fs::read_to_string(repository("docs/guides/incident.md")).unwrap();
    let mut blocks = runbook.split("```").filter_map(|block| block.strip_prefix("sh\n"));
    let snippet = blocks.find(|block| block.contains("kind: DriftException")).unwrap();
    let snippet = snippet.replace("-n shop", &format!("-n {}", shop.namespace));
    let carol = shop.cluster.impersonate("carol", &[]);
    let take = || {
        let programs = format!("{}:/usr/bin:/bin", tool("kubectl").parent().unwrap().display());
        let mut shell = Command::new("sh");
        run(shell
            .args(["-ec", &snippet])
            .env("PATH", programs)
            .env("KUBECONFIG", &carol.kubeconfig))
    };
    let grant = |suffix: &str| {
        let is_wanted = |it: &Value| it["metadata"]["name"] == format!("driftlock-{suffix}");
        let mut role = helm_template(&[]).into_iter().find(is_wanted).unwrap();
        role["kind"] = json!("Role");
        role["metadata"] = json!({"name": suffix, "namespace": shop.namespace});
        shop.cluster.create(&role).success();
        let binding = [
            "create",
            "rolebinding",
            suffix,
            "--role",
            suffix,
            "--user=carol",
            "-n",
            &shop.namespace,
        ];
        shop.cluster.kubectl(&binding).success();
    };
    grant("policy-editor");
    assert!(take().failure().contains("cannot create resource \"driftexceptions\""));
    grant("exception-taker");
    wait_until("the role", || take().succeeded());
    let editing = shop.cluster.impersonate("carol", &["editors"]);
    wait_until("the exception", || shop.set_env(&editing, "DEBUG").succeeded());
}
