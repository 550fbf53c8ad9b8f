//! One API server lives through random hand work and real controllers, and a second gets only Git.
//! Each difference between the two must be explained, and each counted finding must be one.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use serde_json::{Value, json};

use super::{listing, workload};
use crate::support::manifests::{application_crd, config_map};
use crate::support::{
    App, Client, Cluster, Guard, Scratch, SyncMode, User, run, setting, tool, wait_until,
};

const SHOP: &str = "shop";
const STEPS: usize = 40;

/// Only Kubernetes or the guard writes these here, or they are no objects at all.
const BOOKKEEPING: [&str; 8] = [
    "clusterdrifthistories",
    "componentstatuses",
    "drifthistories",
    "endpoints",
    "events",
    "ipaddresses",
    "leases",
    "servicecidrs",
];

/// Each object's content, by `KIND NAMESPACE/NAME`.
type State = BTreeMap<String, Value>;

fn git() -> Vec<Value> {
    let sources = json!([{"configMapRef": {"name": "flags"}}]);
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"},
        "spec": {"selector": {"app": "web"}, "ports": [{"port": 80}]}});
    vec![
        workload("web", &sources),
        workload("api", &json!([])),
        config_map("settings"),
        config_map("limits"),
        service,
    ]
}

fn name_of(object: &Value) -> String {
    let names = object.get("metadata").unwrap_or(object);
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    format!("{} {}/{}", text(&object["kind"]), text(&names["namespace"]), text(&names["name"]))
}

/// Does what Argo CD does for a new Application with `CreateNamespace=true`.
fn deploy(cluster: &Cluster) -> App {
    let app = App::new(cluster, SHOP, SyncMode::Client);
    let argo = app.client.with_user_agent("argocd-controller");
    argo.post("/api/v1/namespaces", &json!({"metadata": {"name": SHOP}})).success();
    app.sync(&git());
    let account = format!("/api/v1/namespaces/{SHOP}/serviceaccounts/default");
    wait_until("the default account", || cluster.get(&account).succeeded());
    app
}

/// Without what has an owner, and without what each cluster picks for itself.
fn state(cluster: &Cluster) -> State {
    let kinds = cluster.kubectl(&["api-resources", "--verbs=list", "-o=name"]).success();
    let is_wanted = |it: &&str| !BOOKKEEPING.contains(&it.split('.').next().unwrap());
    let kinds = Vec::from_iter(kinds.lines().filter(is_wanted)).join(",");
    let all = cluster.kubectl(&["get", &kinds, "-A", "-o=json"]).exits(0).json();
    let objects = all["items"].as_array().unwrap().iter();
    let content = |object: &Value| {
        let mut content = object.clone();
        let dropped = json!({"status": null, "metadata": {
            "uid": null, "resourceVersion": null, "generation": null, "creationTimestamp": null,
            "annotations": {"deployment.kubernetes.io/revision": null},
        }});
        json_patch::merge(&mut content, &dropped);
        if object["kind"] == "Service" {
            json_patch::merge(
                &mut content,
                &json!({"spec": {"clusterIP": null, "clusterIPs": null}}),
            );
        } else if object["metadata"]["name"] == "kube-root-ca.crt" {
            content["data"].take();
        }
        (name_of(object), content)
    };
    objects.filter(|it| it["metadata"]["ownerReferences"].is_null()).map(content).collect()
}

/// One command of a person's. Many fail, as when they name what has been deleted since.
fn hand_work(random: &mut fastrand::Rng) -> Vec<String> {
    let name = format!("hand-{}", random.u8(..4));
    let (workload, map) =
        (["web", "api"][random.usize(..2)], ["settings", "limits"][random.usize(..2)]);
    let kind =
        ["configmap", "secret", "service", "deployment", "serviceaccount"][random.usize(..5)];
    let commands = [
        format!("create configmap {name} --from-literal=a=1"),
        "create configmap flags --from-literal=a=1".to_owned(),
        format!("create secret generic {name} --from-literal=a=1"),
        format!("create serviceaccount {name}"),
        format!("create deployment {name} --image=redis"),
        format!("expose deployment {workload} --name={name} --port=80 --type=LoadBalancer"),
        format!("create clusterrolebinding {name} --clusterrole=cluster-admin --user=bob"),
        format!("create ingress {name} --rule=shop.example.com/=web:80"),
        format!(
            "create cronjob {name} --image=tool --schedule=@yearly;create job {name} --from=cronjob/{name}"
        ),
        format!("run {name} --image=tool"),
        format!("delete {kind} {name}"),
        format!("label {kind} {name} team=a"),
        format!("scale deployment {workload} --replicas={}", random.u8(..4)),
        format!("set env deployment/{workload} DEBUG={name}"),
        format!("set image deployment/{workload} *=image:{name}"),
        format!("annotate configmap {map} note={name} --overwrite"),
        format!("delete configmap {map}"),
        format!("delete configmap {map};create configmap {map} --from-literal=a=1"),
        format!("label namespace {SHOP} team={name} --overwrite"),
        format!("annotate namespace {SHOP} note-"),
        format!("annotate namespace {SHOP} note={name} --overwrite"),
        r#"patch serviceaccount default -p {"imagePullSecrets":[{"name":"registry"}]}"#.to_owned(),
        "label configmap copy seen=1".to_owned(),
    ];
    commands[random.usize(..commands.len())].split(';').map(str::to_owned).collect()
}

fn install_release(alice: &Client) {
    let chart = Scratch::new();
    chart.write("Chart.yaml", "{apiVersion: v2, name: cache, version: 1.0.0}");
    chart.write("templates/map.yaml", config_map("cache").to_string());
    let mut helm = Command::new(tool("helm"));
    helm.args(["install", "cache", "-n", SHOP, "--kubeconfig", &alice.kubeconfig]);
    run(helm.arg(chart.path()).env("HOME", chart.path())).success();
}

struct Lived {
    /// What the test itself has set up.
    before: State,
    after: State,
    report: Value,
    shown_by_argo: BTreeSet<String>,
}

fn live_through(seed: u64) -> Lived {
    let cluster = Cluster::with_controllers();
    Guard::install_crds(&cluster);
    cluster.install_crd(&application_crd());
    cluster.post("/api/v1/namespaces", &json!({"metadata": {"name": "argocd"}})).success();
    let mut application = listing(SHOP, &git());
    json_patch::merge(
        &mut application,
        &json!({
            "apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": {"name": SHOP, "namespace": "argocd"},
            "spec": {"destination": {"name": "in-cluster", "namespace": SHOP}, "syncPolicy": {"syncOptions": ["CreateNamespace=true"]}},
        }),
    );
    cluster.create(&application).success();
    let operator = cluster.service_account("default", "replicator").with_user_agent("replicator");
    cluster.grant(
        "system:serviceaccount:default:replicator",
        "",
        &json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["create"]}]),
    );
    let guard = Guard::start(&cluster, &["--unmanaged=record"]);
    guard.register_with(None, &[]);
    let before = state(&cluster);

    let (app, alice) = (deploy(&cluster), cluster.user(User::Alice));
    App { name: "deleted".to_owned(), ..app.clone() }.sync(&[config_map("left")]);
    let mut copy = app.marked(&config_map("settings"));
    copy["metadata"]["name"] = json!("copy");
    operator.create(&copy).success();
    install_release(&alice);
    let mut random = fastrand::Rng::with_seed(seed);
    for command in (0..STEPS).flat_map(|_| hand_work(&mut random)) {
        alice.kubectl(&[vec!["-n", SHOP], command.split(' ').collect()].concat());
    }
    // Only the history knows who made an empty object, and it is written in order.
    alice.kubectl(&["-n", SHOP, "create", "serviceaccount", "last"]).success();
    let history =
        format!("/apis/driftlock.dev/v1alpha1/namespaces/{SHOP}/drifthistories/driftlock");
    wait_until("the history", || {
        cluster.get(&history).json().to_string().contains(r#""name":"last""#)
    });

    let is_shown = |it: &&Value| app.diff(std::slice::from_ref(it)).is_some();
    let shown_by_argo: BTreeSet<_> =
        git().iter().filter(is_shown).map(|it| name_of(&app.marked(it))).collect();
    for resource in application["status"]["resources"].as_array_mut().unwrap() {
        resource["status"] =
            json!(if shown_by_argo.contains(&name_of(resource)) { "OutOfSync" } else { "Synced" });
    }
    cluster.merge_patch(&cluster.path_of(&application), &application).success();
    let report = alice.driftlock(&["scan", "-A", "--unmanaged=record", "-o=json"]).exits(1).json();
    Lived { before, after: state(&cluster), report, shown_by_argo }
}

#[test]
fn git_and_the_report_are_enough_to_rebuild_the_cluster() {
    let seed = setting("DRIFTLOCK_SEED", 1);
    let Lived { before, after, report, shown_by_argo } = live_through(seed);
    let rebuilt = {
        let cluster = Cluster::with_controllers();
        deploy(&cluster);
        state(&cluster)
    };
    let names = after.keys().chain(rebuilt.keys()).filter(|it| !before.contains_key(*it));
    let differences: BTreeSet<_> =
        names.filter(|it| after.get(*it) != rebuilt.get(*it)).cloned().collect();

    let entries =
        ["objects", "unmanaged"].into_iter().flat_map(|key| report[key].as_array().unwrap());
    let counted: BTreeSet<_> =
        entries.map(|it| name_of(&it["object"])).filter(|it| !before.contains_key(it)).collect();
    assert_eq!(report["installed"], json!([{"tool": "helm", "name": "shop/cache", "objects": 2}]));
    let uncounted =
        ["ConfigMap shop/cache", "Secret shop/sh.helm.release.v1.cache.v1", "ConfigMap shop/copy"];
    // It was created empty, so nothing says who has patched it.
    let unknown =
        report["unknownMakers"].as_array().unwrap().iter().map(|it| name_of(&it["object"]));
    let unknown = Vec::from_iter(unknown);
    assert!(
        unknown.iter().all(|it| it == "ServiceAccount shop/default" || before.contains_key(it)),
        "{unknown:?}"
    );
    let is_explained = |it: &&String| {
        counted.contains(*it)
            || unknown.contains(it)
            || shown_by_argo.contains(*it)
            || uncounted.contains(&it.as_str())
    };
    let unexplained = Vec::from_iter(differences.iter().filter(|it| !is_explained(it)));
    let false_alarms = Vec::from_iter(
        counted.iter().filter(|it| !differences.contains(*it) || uncounted.contains(&it.as_str())),
    );
    println!("seed {seed}: {} differences, {} counted", differences.len(), counted.len());
    assert!(
        unexplained.is_empty() && false_alarms.is_empty(),
        "seed {seed}: {unexplained:?} {false_alarms:?}\n{report:#}"
    );
    assert!(counted.contains("ConfigMap shop/left") && counted.len() > 5, "{counted:?}");
}
