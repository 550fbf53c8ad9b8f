//! Steady load while policies, CRDs and baselines keep changing: no wrong verdict, no record lost
//! uncounted, and flat memory.
//!
//! `DRIFTLOCK_SOAK_SECONDS` sets its length.

use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::shop::resource;
use crate::support::{
    App, Cluster, Guard, Hub, Reply, SyncMode, User, manifests, recorded, reviews, setting,
    wait_until,
};

const ROUND: Duration = Duration::from_secs(1);
const MIN_ROUNDS: usize = 8;

fn add_variable(deployment: &mut Value, name: &str) {
    let variables = &mut deployment["spec"]["template"]["spec"]["containers"][0]["env"];
    variables.as_array_mut().unwrap().push(json!({"name": name, "value": "1"}));
}

/// Each commit has a variable of its own, and changes every other object too.
fn render(_application: &str, commit: u64) -> Vec<Value> {
    let mut objects = Vec::from_iter((0..10).map(|n| manifests::deployment(&format!("other-{n}"))));
    objects.push(manifests::deployment("web"));
    for object in &mut objects {
        add_variable(object, &format!("GIT_{commit}"));
    }
    objects.push(widget());
    objects
}

/// A CRD of the soak's own, whose `spec.policy` has this round's default.
fn crd(kind: &str, round: u64) -> Value {
    let mut crd = recorded::widget_crd();
    let plural = format!("{}s", kind.to_lowercase());
    crd["metadata"]["name"] = json!(format!("{plural}.soak.example.com"));
    crd["spec"]["group"] = json!("soak.example.com");
    crd["spec"]["names"] = json!({"kind": kind, "plural": plural});
    let spec = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
    spec["properties"]["policy"]["default"] = json!(format!("round-{round}"));
    crd
}

fn widget() -> Value {
    json!({"apiVersion": "soak.example.com/v1", "kind": "Widget", "metadata": {"name": "web"}, "spec": {"size": 1}})
}

struct Soak {
    cluster: &'static Cluster,
    app: App,
    hub: Hub,
    guard: Guard,
    http: reqwest::Client,
    /// Without managedFields, so that an edit needs no owner.
    deployment: Value,
    widget: Value,
    requests: AtomicU32,
    denials: AtomicU32,
}

impl Soak {
    fn start() -> Self {
        let cluster = Cluster::shared();
        Guard::install_crds(cluster);
        cluster.install_crd(&crd("Widget", 1));
        let app =
            App::new(cluster, &cluster.namespace_in_mode("soak", "enforce"), SyncMode::Client);
        let manifests = [manifests::deployment("web"), widget()];
        app.sync(&manifests);
        let [deployment, widget] = manifests.map(|manifest| {
            let mut live = app.live(&manifest);
            live["metadata"].as_object_mut().unwrap().remove("managedFields");
            live
        });
        let others = (0..10).map(|n| format!("other-{n}"));
        let hub = Hub::start(others.chain([app.name.clone()]).collect(), render);
        let guard = Guard::start(cluster, &hub.flags());
        Self {
            http: guard.certificate.client(),
            cluster,
            app,
            hub,
            guard,
            deployment,
            widget,
            requests: AtomicU32::new(0),
            denials: AtomicU32::new(0),
        }
    }

    /// Whether the edit is denied, which must then be for `path`.
    fn denies(&self, user: User, old: &Value, new: &Value, path: &str) -> bool {
        let request =
            self.http.post(format!("{}/validate/{}", self.guard.url, crate::support::TOKEN));
        let request = request.header("content-type", "application/json");
        let answer = Reply::to(request.body(reviews::update(user, "soak", old, new))).success();
        self.requests.fetch_add(1, Ordering::Relaxed);
        let denial = reviews::denial(&answer).inspect(|message| {
            assert!(message.contains(path), "{message}");
            self.denials.fetch_add(1, Ordering::Relaxed);
        });
        denial.is_some()
    }

    fn denies_variable(&self, user: User, name: &str) -> bool {
        let mut new = self.deployment.clone();
        add_variable(&mut new, name);
        self.denies(user, &self.deployment, &new, &format!("env[name={name}]"))
    }

    /// Setting a field that Git omits passes only if it goes back to its default.
    fn denies_widget_policy(&self, value: &str) -> bool {
        let [old, new] = ["drifted", value].map(|value| {
            let mut widget = self.widget.clone();
            widget["spec"]["policy"] = json!(value);
            widget
        });
        self.denies(User::Alice, &old, &new, "spec.policy")
    }

    /// Verdicts that no change in the background may touch.
    fn check_constants(&self) {
        // A new name each time, so that whatever is kept by path would grow.
        let name = format!("DEBUG_{}", self.requests.load(Ordering::Relaxed));
        assert!(self.denies_variable(User::Alice, &name));
        assert!(!self.denies_variable(User::Argo, &name));
        assert!(self.denies_widget_policy("never-a-default"));
        let mut visible = self.deployment.clone();
        visible["spec"]["template"]["spec"]["containers"][0]["image"] = json!("web:2");
        assert!(!self.denies(User::Alice, &self.deployment, &visible, "image"));
    }

    /// What a round creates and the next one deletes.
    fn passing_objects(&self, round: u64) -> [Value; 3] {
        let (namespace, name) = (&self.app.namespace, format!("soak-{round}"));
        let allow = |variable| json!([format!("**.env[name={variable}_{round}]")]);
        let policy = json!({
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "allow": [{"users": [User::Alice.name()], "paths": allow("POLICY")}],
        });
        let exception = json!({
            "users": [User::Alice.name()], "paths": allow("EXCEPTION"), "reason": "soak",
            "expiresAt": jiff::Timestamp::now() + Duration::from_hours(1),
        });
        [
            resource("ClusterDriftPolicy", "", &name, &policy),
            resource("DriftException", namespace, &name, &exception),
            crd(&format!("Round{round}Gadget"), round),
        ]
    }

    /// Changes everything, and waits until the new holds and the old no longer does.
    fn churn(&self, round: u64) {
        let previous = round - 1;
        for (old, new) in self.passing_objects(previous).iter().zip(self.passing_objects(round)) {
            self.cluster.create(&new).success();
            self.cluster.delete(&self.cluster.path_of(old));
        }
        self.cluster.apply("test", &crd("Widget", round)).success();
        self.hub.advance_to(round);

        for stem in ["POLICY", "EXCEPTION", "GIT"] {
            let denies = |round| self.denies_variable(User::Alice, &format!("{stem}_{round}"));
            wait_until(&format!("{stem}_{round}"), || !denies(round) && denies(previous));
        }
        let denies = |round| self.denies_widget_policy(&format!("round-{round}"));
        wait_until("the new default", || !denies(round) && denies(previous));
    }

    fn check_records(&self, last_round: u64) {
        let metric = |name, labels| self.guard.metric(name, labels);
        let denials = f64::from(self.denials.load(Ordering::Relaxed));
        let is = |left: f64, right: f64| (left - right).abs() < 0.5;
        wait_until("every denial to be counted", || {
            is(metric("driftlock_decisions_total", &[("decision", "denied")]), denials)
        });
        wait_until("every verdict to be written or counted as dropped", || {
            let written = self.guard.process.stdout().lines().map(|_| 1.0).sum::<f64>();
            let dropped = metric("driftlock_dropped_records_total", &[]);
            is(written + dropped, metric("driftlock_decisions_total", &[]))
        });
        let records = self.guard.process.stdout();
        assert!(records.contains(&Hub::revision(last_round)), "no record names the last commit");
    }
}

fn median(samples: &[f64]) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() / 2]
}

#[test]
fn under_churn_verdicts_hold_records_add_up_and_memory_stays_flat() {
    let soak = Soak::start();
    let end = Instant::now() + Duration::from_secs(setting("DRIFTLOCK_SOAK_SECONDS", 0));
    let (memory, last_round) = thread::scope(|scope| {
        let churn = scope.spawn(|| {
            let (mut memory, mut round) = (Vec::new(), 1);
            while Instant::now() < end || memory.len() < MIN_ROUNDS {
                round += 1;
                soak.churn(round);
                thread::sleep(ROUND);
                memory.push(soak.guard.process.resident_mib());
            }
            (memory, round)
        });
        while !churn.is_finished() {
            soak.check_constants();
            thread::sleep(Duration::from_millis(10));
        }
        churn.join().unwrap()
    });
    soak.check_records(last_round);

    // The first quarter fills the caches.
    let quarter = memory.len() / 4;
    let early = median(&memory[quarter..2 * quarter]);
    let late = median(&memory[3 * quarter..]);
    println!(
        "{} rounds, {:?} requests, {:?} denied, {} records dropped; {early:.1} MiB early, {late:.1} MiB late",
        memory.len(),
        soak.requests,
        soak.denials,
        soak.guard.metric("driftlock_dropped_records_total", &[]),
    );
    assert!(late < early + 4.0, "memory grew: {memory:.1?}");
}
