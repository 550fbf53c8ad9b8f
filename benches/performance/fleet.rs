//! A guard that holds the baselines of a large fleet, beside one that holds a single Application's.

use std::time::{Duration, Instant};

use bytes::Bytes;
use fastrand::Rng;
use serde_json::{Value, json};

use crate::https::take_turns;
use crate::load::{Endpoint, peak_mib};
use crate::support::shop::{ready, resource};
use crate::support::{Cluster, Guard, Hub, manifests, reviews, setting, wait_until};
use crate::table;
use crate::workload::{self, Edit, Target};

const OBJECTS_AN_APPLICATION: usize = 20;

/// Objects of about 3 KB. A quarter of each is random text, which no compression takes away.
pub fn render(application: &str, _commit: u64) -> Vec<Value> {
    let mut rng = Rng::with_seed(
        application.bytes().fold(0, |seed: u64, byte| seed.rotate_left(7) ^ u64::from(byte)),
    );
    let others = (1..OBJECTS_AN_APPLICATION).map(|index| {
        let mut object = workload::deployment(&format!("{application}-{index}"), 1, 18);
        let variables = &mut object["spec"]["template"]["spec"]["containers"][0]["env"];
        for variable in variables.as_array_mut().unwrap() {
            let value = String::from_iter((0..40).map(|_| rng.alphanumeric()));
            *variable = json!({"name": variable["name"], "value": value});
        }
        object
    });
    others.chain([workload::usual()]).collect()
}

/// Half are the platform's, each for one team, and half the tenants' own. Returns the last.
fn create_policies(cluster: &Cluster, count: usize) -> Value {
    let mut last = Value::Null;
    for team in 0..count / 2 {
        let allow = json!([{
            "users": [format!("system:serviceaccount:team-{team}:operator")],
            "kinds": ["Deployment.apps"],
            "paths": [format!("spec.template.spec.containers[*].env[name=TEAM_{team}_*]")],
        }]);
        let selector = json!({"matchLabels": {"team": team.to_string()}});
        let platform = json!({"namespaceSelector": selector, "mode": "Warn", "allow": allow});
        let namespace = cluster.labelled_namespace("team", &selector["matchLabels"]);
        for policy in [
            resource("ClusterDriftPolicy", "", &namespace, &platform),
            resource("DriftPolicy", &namespace, "own", &json!({"mode": "Enforce", "allow": allow})),
        ] {
            last = cluster.create(&policy).success();
        }
    }
    last
}

struct Side {
    endpoint: Endpoint,
    load_time: Duration,
    _guard: Guard,
    _hub: Hub,
}

impl Side {
    fn start(cluster: &Cluster, name: &'static str, own: &str, applications: usize) -> Self {
        let others = (1..applications).map(|index| format!("app-{index}"));
        let hub = Hub::start(others.chain([own.to_owned()]).collect(), render);
        // Where Argo CD runs beside it, the guard watches them in the cluster too.
        cluster.install_crd(&manifests::application_crd());
        cluster.post("/api/v1/namespaces", &json!({"metadata": {"name": "argocd"}}));
        for mut application in hub.applications() {
            application["metadata"]["resourceVersion"].take();
            cluster.create(&application).success();
        }
        let start = Instant::now();
        let guard = Guard::start(cluster, &hub.flags());
        // In steps, so that only a standstill times out.
        for tenths in 1..=10 {
            wait_until("the baselines", || {
                let current = guard.metric("driftlock_baselines", &[("state", "current")]);
                current * 10.0 >= (applications * tenths) as f64
            });
        }
        Self {
            endpoint: Endpoint::of_guard(name, &guard),
            load_time: start.elapsed(),
            _guard: guard,
            _hub: hub,
        }
    }
}

pub fn run(cluster: &Cluster) {
    let applications: usize = setting("DRIFTLOCK_BENCH_APPLICATIONS", 5000);
    let policies = applications / 5;
    let target = Target::sync(cluster, workload::usual());
    let namespace = &target.app.namespace;
    Guard::install_crds(cluster);
    let last_policy = create_policies(cluster, policies);
    let full = Side::start(cluster, "full", namespace, applications);
    // The guard is not idle until it has written the conditions.
    ready(cluster, &last_policy);

    // Policies are cluster-wide, so the other guard needs a control plane of its own.
    let bare = Cluster::shared();
    let enforcing =
        json!({"metadata": {"name": namespace, "labels": {"driftlock.dev/mode": "enforce"}}});
    bare.post("/api/v1/namespaces", &enforcing).success();
    let empty = Side::start(bare, "empty", namespace, 1);

    let endpoints = [&empty.endpoint, &full.endpoint];
    table(&["Review", "CPU µs, empty", "CPU µs, full", "Ratio"]);
    for edit in Edit::ALL {
        let review = Bytes::from(target.review(edit));
        for endpoint in endpoints {
            let answer = endpoint.check(edit, &review).to_string();
            assert!(edit != Edit::Addition || answer.contains("Git 0000000"), "{answer}");
        }
        let loads = take_turns(endpoints, &review, 16, Duration::from_secs(1));
        let [empty, full] = loads.map(|load| load.cpu_microseconds);
        println!("| {edit:?} | {empty:.0} | {full:.0} | {:.2} |", full / empty);
    }
    println!(
        "\n{applications} Applications, {} objects of {} bytes, {policies} policies: \
         loaded in {:.0?}; {:.1} MiB resident, {:.1} at the peak; empty, {:.1} MiB.",
        applications * OBJECTS_AN_APPLICATION,
        render("app-1", 1)[0].to_string().len(),
        full.load_time,
        full.endpoint.resident_mib(),
        peak_mib(full.endpoint.process).unwrap(),
        empty.endpoint.resident_mib(),
    );
    let delay = policy_delay(cluster, &full.endpoint, &target);
    println!("A new policy acts after {delay:.0?}.");
}

/// From sending a policy that allows the addition to the first review that passes.
fn policy_delay(cluster: &Cluster, guard: &Endpoint, target: &Target) -> Duration {
    let review = Bytes::from(target.review(Edit::Addition));
    let spec = json!({"allow": [{"paths": ["**.env[name=DEBUG]"]}]});
    let start = Instant::now();
    cluster.create(&resource("ClusterDriftPolicy", "", "debug", &spec)).success();
    wait_until("the policy", || reviews::denial(&guard.ask(&review)).is_none());
    start.elapsed()
}
