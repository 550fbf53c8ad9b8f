//! `driftlock serve`, registered with the API server from the chart's own output.

use std::process::Command;
use std::sync::{Mutex, PoisonError};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::client::text;
use super::cluster::unique;
use super::{
    Certificate, Client, Daemon, Reply, Scratch, free_port, http_get, manifests, repository, run,
    tool, wait_for, wait_until,
};

/// What ends the paths of a registered guard, so that a test can also call as the API server.
pub const TOKEN: &str = "thetokenofthetests0123456789abcdef";

/// The chart's objects, CRDs included, for the release `driftlock` in the namespace `driftlock`.
/// Each of `values` is given to `--set`.
pub fn helm_template(values: &[&str]) -> Vec<Value> {
    let mut helm = Command::new(tool("helm"));
    helm.args(["template", "driftlock", "--namespace=driftlock", "--include-crds"]);
    helm.arg(repository("charts/driftlock"))
        .args(values.iter().map(|value| format!("--set={value}")));
    manifests::from_yaml(&run(&mut helm).success())
}

/// Waits until the mutating webhooks cover `namespace`, if the guard says that they should.
pub fn await_rewrites(admin: &Client, namespace: &str) {
    let name = "driftlock-probe";
    let mark =
        json!({"argocd.argoproj.io/tracking-id": format!("a:/ConfigMap:{namespace}/{name}")});
    let probe = json!({"metadata": {"name": name, "annotations": mark}});
    wait_until("the rules of the mutating webhooks", || {
        let reply =
            admin.post(&format!("/api/v1/namespaces/{namespace}/configmaps?dryRun=All"), &probe);
        let report = |route: &str| {
            let (_, encoded) = reply.warnings.iter().find_map(|it| it.split_once(route))?;
            serde_json::from_slice::<Value>(
                &BASE64_STANDARD.decode(encoded.trim_matches('"')).ok()?,
            )
            .ok()
        };
        report("/mutate: ").is_some()
            || report("/validate: ").is_none_or(|it| it["isRewritten"] != true)
    });
}

/// A running webhook. Dropping it removes its registrations.
pub struct Guard {
    pub process: Daemon,
    /// The base URL of `/validate` and `/mutate`.
    pub url: String,
    /// The base URL of `/metrics` and the probes.
    pub metrics_url: String,
    pub certificate: Certificate,
    admin: Client,
    registrations: Mutex<Vec<String>>,
    _folder: Scratch,
}

impl Guard {
    /// Starts a guard with the administrator's rights, and waits until it is ready.
    pub fn start(cluster: &Client, flags: &[&str]) -> Self {
        Self::start_as(cluster, cluster, flags)
    }

    pub fn start_as(cluster: &Client, identity: &Client, flags: &[&str]) -> Self {
        let mut guard = Self::spawn(cluster, identity, flags);
        let readyz = format!("{}/readyz", guard.metrics_url);
        guard.process.wait_until("the guard", || http_get(&readyz).succeeded());
        guard
    }

    /// Starts a guard without waiting for it.
    pub fn spawn(cluster: &Client, identity: &Client, flags: &[&str]) -> Self {
        let folder = Scratch::new();
        let certificate = Certificate::new(&folder);
        let [listen, metrics] = [free_port(), free_port()].map(|port| format!("127.0.0.1:{port}"));
        let mut serve = identity.driftlock_command(&[
            "serve",
            "--listen",
            &listen,
            "--metrics-listen",
            &metrics,
        ]);
        // As in the image.
        serve.env("MALLOC_MMAP_THRESHOLD_", "262144");
        serve.args(["--tls-cert", &certificate.file, "--tls-key", &certificate.key_file]);
        Self {
            process: Daemon::spawn(serve.args(flags)),
            url: format!("https://{listen}"),
            metrics_url: format!("http://{metrics}"),
            certificate,
            admin: cluster.clone(),
            registrations: Mutex::default(),
            _folder: folder,
        }
    }

    /// Installs the chart's CRDs. Call it before starting a guard that needs policies.
    pub fn install_crds(cluster: &Client) {
        for crd in helm_template(&[]).iter().filter(|o| o["kind"] == "CustomResourceDefinition") {
            cluster.install_crd(crd);
        }
    }

    /// Has the API server call this guard for one namespace, and for cluster-scoped objects whose
    /// name contains that namespace's. Other tests can so share the cluster.
    pub fn register(&self, namespace: &str) {
        self.register_with(Some(namespace), &[]);
    }

    /// The same with values for the chart; without a namespace, for all of a private cluster.
    pub fn register_with(&self, namespace: Option<&str>, values: &[&str]) {
        let url = format!("webhook.url={}", self.url);
        let ca = format!("webhook.caBundle={}", BASE64_STANDARD.encode(&self.certificate.pem));
        // On a busy machine, a call would otherwise time out and pass unjudged.
        let patience = "webhook.timeoutSeconds=30";
        let token = format!("webhook.token={TOKEN}");
        let mut configurations = helm_template(&[&[&url, &ca, patience, &token], values].concat());
        configurations.retain(|object| text(&object["kind"]).ends_with("WebhookConfiguration"));
        assert!(!configurations.is_empty(), "the chart registers no webhook");
        for mut configuration in configurations {
            if let Some(namespace) = namespace {
                confine(&mut configuration, namespace);
            }
            self.install(&configuration);
        }
        if !values.contains(&"webhook.mutating=false") {
            await_rewrites(&self.admin, namespace.unwrap_or("default"));
        }
    }

    /// A configuration takes effect a moment after it is stored. To learn when, it is first stored
    /// with one more webhook, which fails on a probe.
    fn install(&self, configuration: &Value) {
        let name = unique("probe");
        let mut probed = configuration.clone();
        probed["webhooks"].as_array_mut().unwrap().push(json!({
            "name": format!("{name}.example.com"),
            "clientConfig": {"url": format!("{}/no-such-route", self.url)},
            "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["namespaces"]}],
            "objectSelector": {"matchLabels": {"probe": name}},
            "failurePolicy": "Fail", "sideEffects": "None", "admissionReviewVersions": ["v1"],
        }));
        let probe = json!({"metadata": {"name": name, "labels": {"probe": name}}});
        let send_probe = || self.admin.post("/api/v1/namespaces?dryRun=All", &probe);
        self.admin.apply("test", &probed).success();
        self.registrations.lock().unwrap().push(self.admin.path_of(configuration));
        wait_until("the registration", || send_probe().text.contains("failed calling webhook"));
        self.admin.apply("test", configuration).success();
        wait_until("the probe's removal", || send_probe().succeeded());
    }

    /// Posts a body straight to a route such as `/validate`.
    pub fn post(&self, route: &str, body: impl Into<reqwest::Body>) -> Reply {
        let request = self.certificate.client().post(format!("{}{route}", self.url));
        Reply::to(request.header("content-type", "application/json").body(body))
    }

    /// Posts a review as the API server would.
    pub fn validate(&self, body: impl Into<reqwest::Body>) -> Reply {
        self.post(&format!("/validate/{TOKEN}"), body)
    }

    /// The records written so far. They lag behind the answers: see [`Self::record`].
    pub fn records(&self) -> Vec<Value> {
        let stdout = self.process.stdout();
        let lines = stdout.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        lines.map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Waits for a record that `wanted` accepts.
    #[track_caller]
    pub fn record(&self, wanted: impl Fn(&Value) -> bool) -> Value {
        wait_for("a record", || self.records().into_iter().find(&wanted))
    }

    pub fn logs(&self) -> String {
        self.process.stderr()
    }

    pub fn metrics(&self) -> String {
        let reply = http_get(&format!("{}/metrics", self.metrics_url));
        assert!(reply.succeeded(), "{reply:#?}");
        reply.text
    }

    /// The sum of the series called `name` that have all these labels.
    pub fn metric(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        let metrics = self.metrics();
        let samples = metrics.lines().filter_map(|line| line.strip_prefix(name)?.rsplit_once(' '));
        samples
            .filter(|(series, _)| series.is_empty() || series.starts_with('{'))
            .filter(|(series, _)| {
                labels.iter().all(|(key, value)| series.contains(&format!("{key}=\"{value}\"")))
            })
            .map(|(_, value)| value.parse::<f64>().unwrap())
            .sum()
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        for path in self.registrations.get_mut().unwrap_or_else(PoisonError::into_inner) {
            self.admin.delete(path);
        }
        if std::thread::panicking() {
            eprintln!("The guard's log:\n{}\nIts records:\n{}", self.logs(), self.process.stdout());
        }
    }
}

fn confine(configuration: &mut Value, namespace: &str) {
    configuration["metadata"]["name"] =
        json!(format!("{}-{namespace}", text(&configuration["metadata"]["name"])));
    let expression = format!(
        "has(request.namespace) && request.namespace != '' ? request.namespace == '{namespace}' \
         : has(request.name) && request.name.contains('{namespace}')"
    );
    for webhook in configuration["webhooks"].as_array_mut().unwrap() {
        let mut conditions = webhook["matchConditions"].as_array().cloned().unwrap_or_default();
        conditions.push(json!({"name": "this-test-only", "expression": expression}));
        webhook["matchConditions"] = json!(conditions);
    }
}
