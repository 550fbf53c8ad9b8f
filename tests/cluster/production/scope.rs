//! Which writes the API server sends to the guard, and how often.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};

use super::release::{CONFIGURATIONS, Release};
use crate::support::shop::resource;
use crate::support::{
    App, Cluster, Options, SyncMode, helm_template, manifests, openapi, repository, wait_until,
};

const PATIENT: &str = "webhook.timeoutSeconds=30";

fn mutating_path() -> String {
    format!("{}/driftlock", CONFIGURATIONS[1])
}

fn mutating(release: &Release) -> Value {
    release.cluster.get(&mutating_path()).success()
}

fn sum(metrics: &str, series: &str) -> u64 {
    let lines =
        metrics.lines().filter(|it| it.starts_with(series) && it.contains(".driftlock.dev"));
    lines.map(|it| it.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap()).sum()
}

/// What `write` costs, by the API server's own count: calls, and conditions that spared one.
fn cost(release: &Release, write: impl FnOnce()) -> [u64; 2] {
    let count = || {
        let metrics = release.cluster.get("/metrics").text;
        ["webhook_request_total", "match_condition_exclusions_total"]
            .map(|name| sum(&metrics, &format!("apiserver_admission_{name}")))
    };
    let before = count();
    write();
    let after = count();
    [after[0] - before[0], after[1] - before[1]]
}

/// The history writes too, and each of its writes would be counted.
fn install(values: &[&str]) -> Release {
    let release = Release::prepare();
    release.helm_deploy("install", &[values, &[PATIENT, "history.enabled=false"]].concat());
    release
}

#[track_caller]
fn await_calls(release: &Release, calls: u64) {
    wait_until("the number of calls", || {
        cost(release, || drop(release.try_hidden_edit()))[0] == calls
    });
}

#[track_caller]
fn await_exposure(release: &Release) {
    wait_until("an exposure", || release.try_hidden_edit().text.contains("driftlock.dev/exposed"));
}

#[test]
fn an_update_costs_one_call_unless_its_namespace_needs_a_rewrite() {
    let release = install(&[]);
    let _replica = release.start(&[]);
    await_calls(&release, 1);
    assert_eq!(mutating(&release)["webhooks"][0]["rules"], Value::Null);

    let other = release.cluster.namespace_in_mode("other", "expose");
    wait_until("the other namespace", || mutating(&release).to_string().contains(&other));
    for mode in ["warn", "enforce"] {
        release.set_mode(mode);
        wait_until(mode, || release.try_hidden_edit().succeeded() == (mode == "warn"));
        wait_until("one webhook alone", || {
            cost(&release, || drop(release.try_hidden_edit())) == [1, 0]
        });
    }
    // Enforce cannot deny what `kubectl replace --force` creates, and exposes it.
    let mut copy = release.app.marked(&manifests::config_map("settings"));
    let applied = copy.to_string();
    copy["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"] =
        json!(applied);
    copy["data"]["debug"] = json!("1");
    let create = format!("{}?dryRun=All", release.alice.collection_of(&copy));
    wait_until("a create to be exposed", || {
        release.alice.post(&create, &copy).text.contains("+ data.debug")
    });

    release.set_mode("expose");
    await_exposure(&release);
    await_calls(&release, 2);
    release.set_mode("audit");
    await_calls(&release, 1);

    let namespace = &release.app.namespace;
    for policy in [
        resource("DriftPolicy", namespace, "own", &json!({"mode": "Expose"})),
        resource(
            "ClusterDriftPolicy",
            "",
            "some",
            &json!({"mode": "Expose", "match": {"kinds": ["Deployment"]}}),
        ),
    ] {
        release.cluster.create(&policy).success();
        await_exposure(&release);
        release.cluster.delete(&release.cluster.path_of(&policy)).success();
        await_calls(&release, 1);
    }
    release.cluster.driftlock(&["status", "-n", namespace]).success();
}

#[test]
fn with_leftovers_remove_every_guarded_namespace_is_covered_and_no_excluded_one() {
    let release = install(&["leftovers=remove"]);
    let _replica = release.start(&[]);
    await_calls(&release, 2);
    let secret = |keys: Value| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "stringData": keys});
    let keeps_leftover = |namespace: &str| {
        let app = App::new(&release.cluster, namespace, SyncMode::Client);
        app.sync(&[secret(json!({"user": "a", "old": "b"}))]);
        app.sync(&[secret(json!({"user": "a"}))]);
        app.live(&secret(json!({})))["data"]["old"].is_string()
    };
    assert!(!keeps_leftover(&release.cluster.namespace("new")));
    assert!(keeps_leftover("kube-system"));
}

#[test]
fn an_exposed_object_alone_gets_the_second_call_and_a_replace_of_the_configuration_forgets_none() {
    let release = install(&[]);
    let mut replica = release.start(&[]);
    let Release { app, alice, cluster, .. } = &release;
    crate::scan::create_application(cluster, app);
    let git = [json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "empty"}})];
    app.sync(&git);
    await_calls(&release, 1);
    crate::scan::add_key(cluster, app, &git[0], "debug");
    alice.driftlock(&["fix", "-n", &app.namespace, "--expose", "--yes"]).success();
    let label = || app.live(&git[0])["metadata"]["labels"]["driftlock.dev/exposed"].take();
    assert_eq!(label(), "true", "before fix has returned");

    let url = format!("webhook.url=https://127.0.0.1:{}", release.balancer.port);
    let chart = helm_template(&[&url, PATIENT]);
    let fresh = chart.iter().find(|it| it["kind"] == "MutatingWebhookConfiguration").unwrap();
    cluster.kubectl_on(&["replace"], std::slice::from_ref(fresh)).success();
    replica.process.signal("TERM");
    replica.process.wait();
    let _replica = release.start(&[]);

    let touch =
        || drop(alice.merge_patch(&format!("{}?dryRun=All", app.path_of(&git[0])), &json!({})));
    wait_until("two calls", || cost(&release, touch)[0] == 2);
    await_calls(&release, 1);
    app.sync(&git);
    assert_eq!(app.live(&git[0])["data"], Value::Null);
    assert_eq!(label(), Value::Null);
}

#[test]
fn where_wildcards_are_refused_the_rules_name_each_group() {
    let release = Release::prepare();
    // What GKE Autopilot is documented to refuse.
    let refused = "object.webhooks.exists(w, w.?rules.orValue([]).exists(r, \
        r.apiGroups.exists(g, g in ['*', 'certificates.k8s.io', 'authentication.k8s.io']) || \
        ('' in r.apiGroups && r.resources.exists(it, it in ['*', 'nodes', 'persistentvolumes']))))";
    let rule = json!({
        "operations": ["CREATE", "UPDATE"], "apiGroups": ["admissionregistration.k8s.io"],
        "apiVersions": ["*"], "resources": ["mutatingwebhookconfigurations"],
    });
    for (kind, spec) in [
        (
            "ValidatingAdmissionPolicy",
            json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": format!("!{refused}")}]}),
        ),
        (
            "ValidatingAdmissionPolicyBinding",
            json!({"policyName": "autopilot", "validationActions": ["Deny"]}),
        ),
    ] {
        let object = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": "autopilot"}, "spec": spec});
        release.cluster.create(&object).success();
    }
    release.helm_deploy("install", &[PATIENT]);
    let wildcard = json!({"webhooks": [{"name": "mutate.driftlock.dev", "rules": [
        {"operations": ["UPDATE"], "apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"]},
    ]}]});
    wait_until("the policy", || {
        let dry_run = format!("{}?dryRun=All", mutating_path());
        release.cluster.strategic_patch(&dry_run, &wildcard).text.contains("'autopilot' denied")
    });

    let _replica = release.start(&[]);
    release.set_mode("expose");
    await_exposure(&release);
    release.cluster.install_crd(&manifests::application_crd());
    wait_until("the new group", || mutating(&release).to_string().contains("\"argoproj.io\""));
    release.cluster.driftlock(&["status", "-n", &release.app.namespace]).success();
}

#[test]
fn status_says_so_when_the_guard_may_not_write_its_rules() {
    let release = install(&[]);
    let _replica = release.start(&[]);
    let role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/driftlock";
    let mut without = release.cluster.get(role).success();
    for rule in without["rules"].as_array_mut().unwrap() {
        if rule["resources"] == json!(["mutatingwebhookconfigurations"]) {
            rule["verbs"] = json!(["list", "watch"]);
        }
    }
    release.cluster.put(role, &without).success();
    let dry_run = format!("{}?dryRun=All", mutating_path());
    wait_until("the role", || release.account().merge_patch(&dry_run, &json!({})).status == 403);
    release.set_mode("expose");
    wait_until("the problem", || {
        let status = release.cluster.driftlock(&["status", "-n", &release.app.namespace]);
        status.code == Some(1)
            && status.stdout.contains("cannot write the rules of driftlock")
            && status.stdout.contains("did not reach the mutating webhook")
    });
    assert!(release.try_hidden_edit().warnings.concat().contains("env[name=DEBUG]"));
}

#[test]
fn the_status_of_a_pod_or_a_node_evaluates_nothing() {
    let release = install(&["leftovers=remove"]);
    let _replica = release.start(&[]);
    await_calls(&release, 2);
    let (cluster, namespace) = (&release.cluster, &release.app.namespace);
    cluster.pod(namespace, "web", "web:1");
    cluster.post("/api/v1/nodes", &json!({"metadata": {"name": "a"}})).success();
    let write = |path: &str| {
        let path = format!("{path}/status?dryRun=All");
        cost(&release, || drop(cluster.merge_patch(&path, &json!({"status": {}})).success()))
    };
    let pods = format!("/api/v1/namespaces/{namespace}/pods");
    let pod = cluster.get(&pods).success()["items"][0].take();
    let pod = format!("{pods}/{}", pod["metadata"]["name"].as_str().unwrap());
    wait_until("a quiet moment", || write(&pod) == [0, 0] && write("/api/v1/nodes/a") == [0, 0]);
    assert!(write(&release.web)[1] > 0, "a Deployment's status can change its annotations");
}

#[test]
fn the_chart_lists_each_other_built_in_kind_whose_status_can_change_its_metadata() {
    let cluster = Cluster::private(Options::default());
    let namespace = cluster.namespace("status");
    cluster.service_account(&namespace, "default");
    let mut with_status = BTreeSet::new();
    for root in openapi::builtin_roots(&cluster) {
        let listed = cluster.get(&format!("/{root}")).success();
        let resources = listed["resources"].as_array().unwrap().iter();
        let statuses = resources.filter(|it| it["name"].as_str().unwrap().ends_with("/status"));
        with_status.extend(statuses.map(|it| it["kind"].to_string()));
    }

    let minimal = fs::read_to_string(repository("tests/fixtures/defaults/minimal.yaml")).unwrap();
    let mut can_change = BTreeSet::new();
    for mut object in manifests::from_yaml(&minimal)[0]["items"].as_array().unwrap().clone() {
        if !cluster.serves(&object) || !with_status.remove(&object["kind"].to_string()) {
            continue;
        }
        object["metadata"]["namespace"] = json!(namespace);
        let created = cluster.create(&object).success();
        let note = json!({"metadata": {"annotations": {"note": "x"}, "labels": {"note": "x"}}});
        let written = cluster.merge_patch(&format!("{}/status", cluster.path_of(&created)), &note);
        let metadata = written.success()["metadata"].take();
        if metadata["annotations"]["note"] == "x" || metadata["labels"]["note"] == "x" {
            let collection = cluster.collection_of(&created);
            let group =
                created["apiVersion"].as_str().unwrap().split_once('/').map_or("", |it| it.0);
            can_change.insert(format!("{group}/{}/status", collection.rsplit('/').next().unwrap()));
        }
    }
    assert_eq!(with_status, BTreeSet::new(), "kinds without a fixture");

    let chart = helm_template(&[]);
    let validating =
        chart.iter().find(|it| it["kind"] == "ValidatingWebhookConfiguration").unwrap();
    for rule in validating["webhooks"][0]["rules"].as_array().unwrap() {
        for resource in rule["resources"].as_array().unwrap() {
            let group = rule["apiGroups"][0].as_str().unwrap();
            can_change.remove(&format!("{group}/{}", resource.as_str().unwrap()));
        }
    }
    assert_eq!(Vec::from_iter(can_change), ["/nodes/status", "/pods/status"]);
}
