//! The `driftlock_*` metrics. Every label value is a word of ours, so their number is bounded.

use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use prometheus_client::encoding::{EncodeLabelSet, text};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Metric, Registry};

use crate::judge::Verdict;

/// From the usual cost of a request up to the API server's longest timeout, in seconds.
const BUCKETS: [f64; 12] =
    [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.05, 0.25, 1.0, 3.0, 10.0];

/// Which route was called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Webhook {
    Validate,
    Mutate,
    Unmanaged,
}

/// How a call was answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Allowed,
    Denied,
    /// With an HTTP error, which the API server treats by its `failurePolicy`.
    Error,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct DecisionLabels {
    decision: &'static str,
    mode: &'static str,
    /// `hidden` if any finding is hidden drift, else `visible`.
    visibility: &'static str,
    /// Where the guard learned what Git declares.
    baseline: &'static str,
    dry_run: bool,
}

/// The metrics of one route, looked up once so that a request only increments.
struct Route {
    allowed: Counter,
    denied: Counter,
    error: Counter,
    duration: Histogram,
}

/// All metrics of a server, in one registry.
pub struct Metrics {
    registry: Mutex<Registry>,
    validate: Route,
    mutate: Route,
    unmanaged: Route,
    decisions: Family<DecisionLabels, Counter>,
    certificate_expiry: Gauge,
    /// Requests whose namespace could be neither found in the cache nor looked up.
    pub unknown_namespace: Counter,
    /// Namespaces whose mode label holds an unknown word.
    pub unknown_mode_namespaces: Gauge,
    /// Requests that got no verdict for want of something from the cluster.
    pub unjudged: Counter,
    /// Requests whose writer may be a controller, and whose rights could not be had.
    pub failed_access_reviews: Counter,
    pub(super) unknown_argocd_user: Counter,
    pub(super) exceptions_created: Counter,
    pub(super) dropped_records: Counter,
    pub(super) dropped_events: Counter,
}

type Labels<const N: usize> = [(&'static str, &'static str); N];

fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

impl Default for Metrics {
    fn default() -> Self {
        let mut all = Registry::with_prefix("driftlock");
        let registry = &mut all;
        registry
            .sub_registry_with_label(("version".into(), env!("CARGO_PKG_VERSION").into()))
            .register("build_info", "The running version", ConstGauge::new(1_i64));
        let requests: Family<Labels<2>, Counter> =
            add(registry, "requests", "Calls from the API server", Family::default());
        let durations: Family<Labels<1>, Histogram> = add(
            registry,
            "request_duration_seconds",
            "The time from a call's body to its answer",
            Family::new_with_constructor(|| Histogram::new(BUCKETS)),
        );
        let route = |webhook| {
            let counter = |outcome| {
                requests.get_or_create_owned(&[("webhook", webhook), ("outcome", outcome)])
            };
            Route {
                allowed: counter("allowed"),
                denied: counter("denied"),
                error: counter("error"),
                duration: durations.get_or_create_owned(&[("webhook", webhook)]),
            }
        };
        let mut counter = |name, help| add(registry, name, help, Counter::default());
        Self {
            validate: route("validate"),
            unmanaged: route("unmanaged"),
            mutate: route("mutate"),
            unknown_namespace: counter(
                "unknown_namespace_requests",
                "Requests without a verdict because their namespace could not be read",
            ),
            unjudged: counter(
                "unjudged_requests",
                "Requests without a verdict: caches not loaded, or a look-up failed",
            ),
            failed_access_reviews: counter(
                "failed_access_reviews",
                "Requests judged without knowing whether the writer is a controller",
            ),
            unknown_argocd_user: counter(
                "unknown_argocd_user_requests",
                "Edits by an unknown user as argocd-controller: probably a missing --argocd-user",
            ),
            exceptions_created: counter("exceptions_created", "Requests to create an exception"),
            dropped_records: counter("dropped_records", "Records that did not reach stdout"),
            dropped_events: counter("dropped_events", "Verdicts that reached no Kubernetes Event"),
            decisions: add(registry, "decisions", "Requests with findings", Family::default()),
            unknown_mode_namespaces: add(
                registry,
                "unknown_mode_namespaces",
                "Namespaces whose driftlock.dev/mode label is no mode, and counts as unset",
                Gauge::default(),
            ),
            certificate_expiry: add(
                registry,
                "certificate_expiry_timestamp_seconds",
                "When the certificate being served expires",
                Gauge::default(),
            ),
            registry: Mutex::new(all),
        }
    }
}

impl Metrics {
    /// The media type of [`Metrics::encode`].
    pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

    /// Lets another part add metrics of its own. The registry prefixes `driftlock_`.
    pub fn register<T>(&self, add: impl FnOnce(&mut Registry) -> T) -> T {
        add(&mut self.registry.lock())
    }

    pub fn count_request(&self, webhook: Webhook, outcome: Outcome, duration: Duration) {
        let route = match webhook {
            Webhook::Validate => &self.validate,
            Webhook::Mutate => &self.mutate,
            Webhook::Unmanaged => &self.unmanaged,
        };
        match outcome {
            Outcome::Allowed => route.allowed.inc(),
            Outcome::Denied => route.denied.inc(),
            Outcome::Error => route.error.inc(),
        };
        route.duration.observe(duration.as_secs_f64());
    }

    pub fn set_certificate_expiry(&self, expires_at: Timestamp) {
        self.certificate_expiry.set(expires_at.as_second());
    }

    pub(super) fn count_verdict(&self, verdict: &Verdict, dry_run: bool) {
        let labels = DecisionLabels {
            decision: verdict.decision.as_str(),
            mode: verdict.mode.as_str(),
            visibility: if super::has_hidden_drift(verdict) { "hidden" } else { "visible" },
            baseline: verdict.baseline.source.as_str(),
            dry_run,
        };
        self.decisions.get_or_create(&labels).inc();
    }

    /// The body of `/metrics`.
    pub fn encode(&self) -> String {
        let mut body = String::new();
        // Writing to a String cannot fail.
        let _ = text::encode(&mut body, &self.registry.lock());
        body
    }
}
