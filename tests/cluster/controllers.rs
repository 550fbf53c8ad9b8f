//! Who counts as a controller, by real tokens and real RBAC, at admission and in a scan.

use serde_json::{Value, json};

use crate::support::shop::{Shop, resource};
use crate::support::{
    App, Client, Cluster, Guard, Reply, SyncMode, helm_template, manifests, recorded, wait_until,
};

fn shop_in(mode: &str) -> Shop {
    let shop = Shop::open("operators");
    let label = json!({"metadata": {"labels": {"driftlock.dev/mode": mode}}});
    shop.cluster.merge_patch(&format!("/api/v1/namespaces/{}", shop.namespace), &label).success();
    wait_until("the mode", || {
        shop.denies_alice("PROBE");
        shop.guard.records().iter().any(|it| it["mode"] == mode.to_lowercase())
    });
    crate::scan::create_application(shop.cluster, &shop.app);
    shop
}

fn account(namespace: &str, name: &str) -> String {
    format!("system:serviceaccount:{namespace}:{name}")
}

fn may_patch(group: &str, resources: &[&str]) -> Value {
    json!([{"apiGroups": [group], "resources": resources, "verbs": ["patch", "get"]}])
}

/// A Pod that runs the program `name`, and may patch Deployments everywhere.
fn operator(cluster: &Cluster, namespace: &str, name: &'static str) -> Client {
    cluster.grant(&account(namespace, name), "", &may_patch("apps", &["deployments"]));
    cluster.pod(namespace, name, "example.com/tools:1").with_user_agent(name)
}

fn set_env(client: &Client, path: &str, name: &str) -> Reply {
    client.strategic_patch(path, &manifests::set_env(name, "1"))
}

fn variables(shop: &Shop) -> Vec<String> {
    let web = shop.cluster.get(&shop.web).success();
    let all = web["spec"]["template"]["spec"]["containers"][0]["env"].as_array().unwrap().iter();
    all.map(|it| it["name"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn an_operator_passes_in_every_mode_and_keeps_its_field_through_a_sync_and_a_fix() {
    for mode in ["Audit", "Warn", "Expose", "Enforce"] {
        let shop = shop_in(mode);
        let reply =
            set_env(&operator(shop.cluster, &shop.namespace, "injector"), &shop.web, "TOKEN");
        assert!(reply.succeeded() && reply.warnings.is_empty(), "{mode}: {reply:?}");
        let record = shop.guard.record(|it| it["user"] == account(&shop.namespace, "injector"));
        assert_eq!(record["decision"], "trusted");

        shop.app.sync(&[manifests::deployment("web")]);
        let command = |name, flags: &[&str]| {
            shop.cluster.driftlock(&[&[name, "deploy", "-n", &shop.namespace], flags].concat())
        };
        let scan = command("scan", &["-o=json"]).exits(0).json();
        assert_eq!(scan["controllers"][0]["findings"][0]["manager"], "injector");
        assert!(command("scan", &[]).success().contains("injector: 1 field in 1 object"));
        command("fix", &["--yes", "--include-unknown", "--manager=injector"]).exits(0);
        assert_eq!(variables(&shop), ["TOKEN", "MODE"], "{mode}");
        command("scan", &["--controllers=judge"]).exits(1);
    }
}

#[test]
fn each_piece_of_evidence_is_needed() {
    let shop = shop_in("Enforce");
    let (cluster, home) = (shop.cluster, &shop.namespace);
    let in_pod = |name: &'static str, namespace: &str, rules: Value| {
        cluster.grant(&account(home, name), namespace, &rules);
        cluster.pod(home, name, "tools").with_user_agent("injector")
    };
    let everything = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]);
    let injector = operator(cluster, home, "injector");
    let tenants = may_patch("apps", &["deployments", "deployments/status"]);
    for (name, client) in
        [("admin", in_pod("admin", "", everything)), ("tenant", in_pod("tenant", home, tenants))]
    {
        set_env(&client, &shop.web, &name.to_uppercase()).success();
        let record = shop.guard.record(|it| it["user"] == account(home, name));
        assert_eq!([&record["decision"], &record["author"]], ["recorded", "program"]);
    }
    for (client, reason) in [
        (shop.alice.with_user_agent("injector"), "would not notice"),
        (
            cluster.service_account(home, "injector").with_user_agent("injector"),
            "its token is not a Pod's",
        ),
        (injector.with_user_agent("curl"), "it writes with curl"),
        (operator(cluster, home, "argocd-server").with_user_agent("injector"), "for people"),
        (operator(cluster, home, "kubernetes-dashboard"), "for people"),
    ] {
        let denial = set_env(&client, &shop.web, "DEBUG").denial();
        assert!(denial.contains("env[name=DEBUG]") && denial.contains(reason), "{denial}");
    }
    let pipeline = operator(cluster, home, "pipeline").kubectl(&[
        "-n",
        home,
        "set",
        "env",
        "deploy/web",
        "DEBUG=1",
    ]);
    assert!(pipeline.failure().contains("env[name=DEBUG]"));

    set_env(&injector, &shop.web, "DEBUG").success();
    let unmark = json!({"metadata": {"annotations": {"argocd.argoproj.io/tracking-id": null}}});
    let script = injector.with_user_agent("curl");
    let named = format!("{}?fieldManager=curl", shop.web);
    assert!(script.merge_patch(&named, &unmark).denial().contains("(tampered)"));
}

#[test]
fn the_stricter_policy_has_controllers_judged() {
    let shop = shop_in("Enforce");
    let injector = operator(shop.cluster, &shop.namespace, "injector");
    let trial = format!("{}?dryRun=All", shop.web);
    set_env(&injector, &trial, "TOKEN").success();
    let policy =
        resource("DriftPolicy", &shop.namespace, "strict", &json!({"controllers": "Judge"}));
    shop.cluster.create(&policy).success();
    wait_until("the policy", || {
        set_env(&injector, &trial, "TOKEN").text.contains("would not notice")
    });
}

#[test]
fn a_custom_resource_is_trusted_to_the_writer_of_its_status_and_empty_structs_are_no_edit() {
    let cluster = Cluster::shared();
    cluster.install_crd(&recorded::widget_crd());
    let home = cluster.namespace_in_mode("widgets", "enforce");
    let guard = Guard::start(cluster, &[]);
    guard.register(&home);
    let widget = json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w"}, "spec": {"extra": {"a": 1}}});
    let app = App::new(cluster, &home, SyncMode::Client);
    app.sync(std::slice::from_ref(&widget));
    let writer = |name: &'static str, rules: Value| {
        cluster.grant(&account(&home, name), &home, &rules);
        cluster.pod(&home, name, "tools").with_user_agent(name)
    };
    let add = |client: &Client, key: &str, value: Value| {
        client.merge_patch(&app.path_of(&widget), &json!({"spec": {"extra": {key: value}}}))
    };

    let plain = writer("plain", may_patch("example.com", &["widgets"]));
    add(&plain, "tls", json!({"ca": {}, "name": ""})).success();
    assert!(
        add(&plain.with_user_agent("curl"), "automated", json!({}))
            .denial()
            .contains("extra.automated")
    );
    assert!(
        add(&cluster.with_user_agent("plain"), "automated", json!({}))
            .denial()
            .contains("extra.automated")
    );
    cluster.driftlock(&["scan", "widgets", "-n", &home, "--controllers=judge"]).exits(0);

    let recorded = |key: &str| {
        let path = format!("spec.extra.{key}");
        let is_it = |it: &Value| it["findings"][0]["path"].as_str().unwrap().starts_with(&path);
        guard.record(is_it)["author"].clone()
    };
    add(&plain, "rules", json!([{}])).success();
    add(&plain, "limits", json!({"cpu": "1"})).success();
    add(&writer("tenant", may_patch("*", &["*"])), "tenants", json!(2)).success();
    let owner = writer("owner", may_patch("example.com", &["widgets", "widgets/status"]));
    add(&owner, "owners", json!(2)).success();
    assert_eq!(
        ["rules", "limits", "tenants", "owners"].map(recorded),
        ["program", "program", "program", "controller"]
    );
    assert!(guard.records().iter().all(|it| !it.to_string().contains("extra.tls")));
}

#[test]
fn repeats_are_one_record_and_no_access_review_is_made_without_a_finding() {
    let cluster = Cluster::shared();
    Guard::install_crds(cluster);
    let home = cluster.namespace_in_mode("reviews", "expose");
    let role = helm_template(&[])
        .into_iter()
        .find(|it| it["kind"] == "ClusterRole" && it["metadata"]["name"] == "driftlock");
    let configuration = format!("driftlock-{home}");
    let rules = role.unwrap()["rules"].to_string();
    let rules = rules.replace(
        r#""resourceNames":["driftlock"]"#,
        &format!(r#""resourceNames":["{configuration}"]"#),
    );
    let (reviews, others): (Vec<_>, Vec<_>) =
        (serde_json::from_str::<Vec<Value>>(&rules).unwrap().into_iter())
            .partition(|it| it["resources"][0] == "subjectaccessreviews");
    cluster.grant(&account(&home, "guard"), "", &json!(others));
    let mut guard = Guard::start_as(
        cluster,
        &cluster.service_account(&home, "guard"),
        &["--webhook-configuration", &configuration],
    );
    guard.register(&home);
    let (app, web) = (App::new(cluster, &home, SyncMode::Client), manifests::deployment("web"));
    app.sync(std::slice::from_ref(&web));
    let (injector, path) = (operator(cluster, &home, "injector"), app.path_of(&web));
    let failures = || guard.metric("driftlock_failed_access_reviews_total", &[]);

    injector.merge_patch(&path, &json!({"metadata": {"finalizers": ["example.com/a"]}})).success();
    assert!(failures() < 1.0);
    let unknown = set_env(&injector, &path, "TOKEN");
    assert!(unknown.succeeded() && unknown.warnings.is_empty(), "{unknown:?}");
    let record = guard.record(|it| it["user"] == account(&home, "injector"));
    assert_eq!(json!([record["author"], record["notes"]]), json!(["program", ["noAccessReview"]]));
    assert!(failures() >= 1.0);

    cluster.grant(&account(&home, "guard"), "", &json!(reviews));
    for value in ["a", "b", "c", "d"] {
        cluster.await_cache(&path);
        injector.strategic_patch(&path, &manifests::set_env("TOKEN", value)).success();
    }
    guard.process.signal("TERM");
    guard.process.wait();
    let trusted = guard.records().into_iter().filter(|it| it["decision"] == "trusted");
    assert_eq!(Vec::from_iter(trusted.map(|it| it["count"].as_u64())), [None, Some(3)]);
}

#[test]
fn an_unknown_program_is_counted_apart_from_hand_edits_with_the_rule_that_accepts_it() {
    let shop = shop_in("Audit");
    let home = &shop.namespace;
    shop.cluster.grant(&account(home, "stamper"), home, &may_patch("apps", &["deployments"]));
    let program = shop.cluster.pod(home, "stamper", "tools").with_user_agent("stamper");
    for number in 0..9 {
        set_env(&program, &shop.web, &format!("STAMP_{number}")).success();
    }
    set_env(&shop.alice, &shop.web, "DEBUG").success();
    let scan = |flags: &[&str]| {
        shop.cluster
            .driftlock(&[&["scan", "deploy", "-n", &shop.namespace], flags].concat())
            .exits(1)
    };
    let text = scan(&[]).stdout;
    let (by_hand, by_program) =
        text.split_once("Program stamper (9 findings in 1 object)").unwrap();
    assert!(
        by_hand.contains("DEBUG")
            && !by_hand.contains("STAMP")
            && by_program.contains("and 6 more"),
        "{text}"
    );

    let allow = &scan(&["-o=json"]).json()["programs"][0]["allow"];
    let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": shop.namespace}});
    let spec = json!({"namespaceSelector": selector, "allow": allow});
    shop.cluster.create(&resource("ClusterDriftPolicy", "", &shop.namespace, &spec)).success();
    assert_eq!(scan(&["-o=json"]).json()["objects"][0]["findings"].as_array().unwrap().len(), 1);
}

#[test]
fn every_account_of_the_controller_manager_passes() {
    let shop = shop_in("Enforce");
    let bindings =
        shop.cluster.get("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings").success();
    let is_controllers =
        |it: &&Value| it["metadata"]["name"].as_str().unwrap().starts_with("system:controller:");
    let names = bindings["items"]
        .as_array()
        .unwrap()
        .iter()
        .filter(is_controllers)
        .map(|it| it["subjects"][0]["name"].as_str().unwrap());
    let names: Vec<_> = names.chain(["kube-scheduler"]).collect();
    assert!(names.len() > 30);
    let trial = format!("{}?dryRun=All", shop.web);
    let is_denied = |name: &&str| {
        !set_env(
            &shop.cluster.impersonate(&account("kube-system", name), &["editors"]),
            &trial,
            "A",
        )
        .succeeded()
    };
    assert_eq!(Vec::from_iter(names.into_iter().filter(is_denied)), [""; 0]);
}

#[test]
fn a_tenants_scan_knows_the_catalogs_controllers_and_says_what_it_cannot_know() {
    let shop = shop_in("Audit");
    set_env(&shop.alice.with_user_agent("Reloader"), &shop.web, "STAKATER_A").success();
    set_env(&operator(shop.cluster, &shop.namespace, "injector"), &shop.web, "TOKEN").success();
    shop.cluster.grant(
        "tenant",
        &shop.namespace,
        &json!([{"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["list"]}]),
    );
    let scan = shop
        .cluster
        .impersonate("tenant", &[])
        .driftlock(&["scan", "deploy", "-n", &shop.namespace, "-o=json"])
        .exits(1)
        .json();
    assert_eq!(
        [&scan["controllers"][0]["findings"][0]["manager"], &scan["programs"][0]["manager"]],
        ["Reloader", "injector"]
    );
    assert!(scan["warnings"].to_string().contains("may be a controller's"), "{scan:#}");
}
