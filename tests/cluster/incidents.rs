//! An incident under enforce, as the person on call meets it.

use serde_json::{Value, json};

use crate::support::shop::{Shop, resource};
use crate::support::{
    App, Client, Cluster, Guard, Options, SyncMode, User, helm_template, manifests, wait_until,
};

fn enforcing(stem: &str) -> Shop {
    let shop = Shop::open(stem);
    shop.set_cluster_policy(&json!({"mode": "Enforce"}));
    shop
}

/// Runs the command that `denial` ends with, and returns what it prints.
fn follow_advice(client: &Client, denial: &str) -> String {
    let command = denial.lines().find_map(|it| it.split_once("exception: driftlock ")).unwrap().1;
    client.driftlock(&Vec::from_iter(command.split(' '))).success()
}

#[test]
fn one_command_covers_several_objects_a_kind_an_application_or_a_namespace() {
    let shop = enforcing("reach");
    let git = ["a", "b", "web"].map(manifests::config_map);
    shop.app.sync(&git);
    let mut other = shop.app.clone();
    other.name = "other".to_owned();
    other.sync(&[manifests::config_map("c")]);
    let open = || {
        let passes = |name: &&str| {
            let path = format!("{}?dryRun=All", shop.app.path_of(&manifests::config_map(name)));
            shop.alice.merge_patch(&path, &json!({"data": {"x": "1"}})).succeeded()
        };
        let maps = ["a", "b", "web", "c"].into_iter().filter(passes);
        Vec::from_iter(maps.chain((!shop.denies_alice("X")).then_some("deployment"))).join(" ")
    };
    for (targets, says, opens) in [
        (&["cm/a", "cm/b", "deploy/web"][..], "/a, ConfigMap", "a b deployment"),
        (&["configmaps"], "every ConfigMap in namespace", "a b web c"),
        (&["--app", &shop.app.name], "every object of application", "a b web deployment"),
        (&[], "every object in namespace", "a b web c deployment"),
    ] {
        let output = shop
            .alice
            .driftlock(&[&["allow", "-n", &shop.namespace, "--reason=x"], targets].concat());
        assert!(output.success().contains(says), "{targets:?}");
        assert_eq!(open(), opens, "{targets:?}");
        shop.alice
            .kubectl(&["-n", &shop.namespace, "delete", "driftexceptions", "--all"])
            .success();
        wait_until("the exceptions to end", || open().is_empty());
    }
    assert!(
        shop.alice
            .driftlock(&["allow", "--reason=x"])
            .failure()
            .contains("a whole namespace with -n")
    );
}

#[test]
fn the_advice_works_for_someone_who_is_denied_in_argo_cds_ui() {
    let shop = enforcing("ui");
    let ui = shop.cluster.user(User::ArgoUi).with_user_agent("argocd-server");
    let pause = || ui.merge_patch(&shop.web, &json!({"spec": {"paused": true}}));
    let denial = pause().denial();
    assert!(denial.contains("everyone who edits in Argo CD's UI"), "{denial}");
    assert!(denial.contains("Ask someone who has a kubeconfig for this cluster"), "{denial}");
    assert!(
        follow_advice(&shop.alice, &denial)
            .contains("stands for everyone who edits in Argo CD's UI")
    );
    pause().success();
}

#[test]
fn a_denied_rollback_names_both_ways_and_the_exception_fits_the_limit() {
    let cluster = Cluster::with_controllers();
    Guard::install_crds(&cluster);
    let guard = Guard::start(&cluster, &["--max-exception=30m"]);
    let namespace = cluster.namespace_in_mode("undo", "enforce");
    guard.register(&namespace);
    let (app, alice) =
        (App::new(&cluster, &namespace, SyncMode::Client), cluster.user(User::Alice));
    let mut web = manifests::deployment("web");
    for revision in ["1", "2"] {
        app.sync(std::slice::from_ref(&web));
        wait_until("the rollout", || {
            app.live(&web)["metadata"]["annotations"]["deployment.kubernetes.io/revision"]
                == revision
        });
        web["spec"]["template"]["spec"]["containers"][0].as_object_mut().unwrap().remove("env");
    }
    let undo = || alice.kubectl(&["-n", &namespace, "rollout", "undo", "deployment/web"]);
    let denial = undo().failure();
    assert!(
        denial.contains(&format!("argocd app rollback {namespace}"))
            && denial.contains("--for 30m"),
        "{denial}"
    );
    let other = alice.kubectl(&["-n", &namespace, "set", "env", "deployment/web", "A=1"]).failure();
    assert!(other.contains("env") && !other.contains("rollback"), "{other}");
    follow_advice(&alice, &denial);
    undo().success();
}

#[test]
fn an_exception_covers_the_edits_made_under_it_and_no_older_drift() {
    let shop = Shop::open("older");
    crate::scan::create_application(shop.cluster, &shop.app);
    let set_env = |variable| {
        shop.alice.kubectl(&["-n", &shop.namespace, "set", "env", "deploy/web", variable]).success()
    };
    let command = |args: &[&str]| {
        shop.alice.driftlock(&[args, &["deploy/web", "-n", &shop.namespace]].concat())
    };
    let paths = |scan: &Value, key: &str| {
        let findings = scan[key][0]["findings"].as_array().into_iter().flatten();
        Vec::from_iter(
            findings.map(|it| it["path"].as_str().unwrap().rsplit('=').next().unwrap().to_owned()),
        )
    };
    set_env("OLD=1");
    command(&["allow", "--reason=x"]).success();
    assert_eq!(paths(&command(&["scan", "-o=json"]).exits(1).json(), "objects"), ["OLD]"]);

    // Both now belong to one entry of managedFields, with one time.
    set_env("NEW=1");
    let scan = command(&["scan", "-o=json"]).exits(1).json();
    assert_eq!([paths(&scan, "objects"), paths(&scan, "excepted")], [["OLD]"], ["NEW]"]]);
    command(&["fix", "--yes", "--include-unknown"]).exits(0);
    let scan = command(&["scan", "-o=json"]).exits(0).json();
    assert_eq!(paths(&scan, "excepted"), ["NEW]"]);
}

#[test]
fn status_shows_someone_on_call_the_mode_and_one_line_for_the_rest() {
    let cluster = Cluster::private(Options::default());
    Guard::install_crds(&cluster);
    let namespace = cluster.namespace_in_mode("shop", "warn");
    let policy = resource("ClusterDriftPolicy", "", "prod", &json!({"mode": "Enforce"}));
    cluster.create(&policy).success();
    let guard = Guard::start(&cluster, &[]);
    guard.register_with(None, &[]);
    let taker = helm_template(&[])
        .into_iter()
        .find(|it| it["metadata"]["name"] == "driftlock-exception-taker");
    cluster.grant("carol", &namespace, &taker.unwrap()["rules"]);
    cluster.grant(
        "carol",
        &namespace,
        &json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["create"]}]),
    );
    let carol = cluster.impersonate("carol", &[]);
    carol.driftlock(&["allow", "-n", &namespace, "--reason=INC-42"]).success();

    let status = carol.driftlock(&["status", "-n", &namespace, "-o=json"]).exits(2).json();
    assert_eq!(
        status["namespaces"],
        json!([{"name": namespace, "mode": "enforce", "source": "ClusterDriftPolicy/prod"}])
    );
    assert_eq!(status["exceptions"][0]["reason"], "INC-42");
    let unknown = status["checks"].as_array().unwrap().iter().filter(|it| it["state"] == "unknown");
    assert_eq!(Vec::from_iter(unknown.map(|it| &it["name"])), ["rights"], "{status:#}");
}
