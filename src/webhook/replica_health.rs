//! How this replica is doing, for `/readyz`, `/metrics` and `driftlock status`.

use std::sync::Arc;

use jiff::Timestamp;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use tokio::time::Instant;

use super::probe::Report;
use super::tokens::Caller;
use super::{Admission, Shutdown, Tls};
use crate::argo::Flags;
use crate::cluster::{Account, Watches};
use crate::judge::Request;
use crate::policy::Rewrites;

pub struct ReplicaHealth {
    admission: Arc<Admission>,
    watches: Watches,
    tls: Arc<Tls>,
    shutdown: Shutdown,
    ready: Gauge,
    watch_up: Family<[(&'static str, String); 1], Gauge>,
}

impl ReplicaHealth {
    pub(super) fn new(
        admission: &Arc<Admission>,
        watches: Watches,
        tls: &Arc<Tls>,
        shutdown: &Shutdown,
    ) -> Self {
        let (ready, watch_up) = (Gauge::default(), Family::default());
        admission.metrics.register(|registry| {
            registry.register("ready", "1 while /readyz succeeds", ready.clone());
            registry.register("watch_up", "1 while a watch is up to date", watch_up.clone());
        });
        Self {
            admission: Arc::clone(admission),
            watches,
            tls: Arc::clone(tls),
            shutdown: shutdown.clone(),
            ready,
            watch_up,
        }
    }

    /// Why this replica should get no calls. That Git's manifests cannot be fetched is no reason, since the
    /// guard then goes by what Argo CD last applied.
    pub fn obstacles(&self) -> Vec<String> {
        let leaving = self.shutdown.begun.is_cancelled().then(|| "shutting down".to_owned());
        let watches = self.watches.health().into_iter().filter(|it| it.required);
        let is_starting = self.admission.follower.is_starting();
        (leaving.into_iter().chain(self.tls.problem(Timestamp::now())))
            .chain(is_starting.then(|| "applications: loading".to_owned()))
            .chain(watches.filter_map(|it| it.problem()))
            .collect()
    }

    pub fn metrics(&self) -> String {
        let Admission { metrics, caches, .. } = &*self.admission;
        self.ready.set(self.obstacles().is_empty().into());
        for watch in self.watches.health() {
            let up = self.watch_up.get_or_create(&[("resource", watch.title.clone())]);
            up.set(watch.is_current().into());
        }
        if let Some(expires_at) = self.tls.expires_at() {
            metrics.set_certificate_expiry(expires_at);
        }
        let unknown = caches.namespaces.count_unknown_modes();
        metrics.unknown_mode_namespaces.set(unknown.try_into().unwrap_or(i64::MAX));
        metrics.encode()
    }

    /// The answer to a probe, the dry run that `driftlock status` sends. It has no more than its sender may
    /// know.
    pub async fn report(&self, probe: &Request<'_>, caller: Caller, deadline: Instant) -> Report {
        let mut report = self.full_report(&probe.namespace, caller);
        let sender = Account { user: &probe.user, groups: &probe.groups };
        let access = &self.admission.caches.access;
        if report.has_private_details() && !access.may_list_webhooks(sender, deadline).await {
            report.withhold_private_details();
        }
        report
    }

    fn full_report(&self, namespace: &str, caller: Caller) -> Report {
        let version = env!("CARGO_PKG_VERSION").to_owned();
        // A stranger has not proven to be the API server, so it may be any Pod.
        if caller == Caller::Stranger {
            return Report { version, caller: Some(caller), ..Report::default() };
        }
        let admission = &self.admission;
        let policies = admission.caches.policies.snapshot();
        let (labels, now) = (admission.caches.namespaces.at_hand(namespace), Timestamp::now());
        let mode = labels.as_ref().map(|labels| {
            let strictness = policies.of_namespace(namespace, labels, now);
            (strictness.mode, strictness.policy.map(str::to_owned))
        });
        let installation = admission.baselines.installation();
        let found = installation.instances.iter().filter(|it| it.configured_at.is_some());
        let lookup_failure =
            admission.caches.pods.failure().or_else(|| admission.caches.access.failure());
        Report {
            mode,
            caller: Some(caller),
            is_rewritten: labels
                .is_some_and(|it| policies.rewrites(now)(namespace, &it) != Rewrites::None),
            rules_failure: Vec::from_iter(admission.rules.failure()),
            access_review_failure: Vec::from_iter(lookup_failure.map(|it| it.to_string())),
            history_failure: Vec::from_iter(admission.recorder.history_failure()),
            version,
            default_mode: policies.settings().default_mode,
            max_exception: policies.settings().max_exception,
            argocd_namespaces: found.map(|it| it.namespace.clone()).collect(),
            argocd_flags: Flags { users: Vec::new(), ..installation.flags.clone() },
            argocd_clusters: admission.baselines.clusters().to_vec(),
            certificate_expires_at: self.tls.expires_at(),
            failing_watches: (self.watches.health().iter()).filter_map(|it| it.problem()).collect(),
            suspected_argocd_users: admission.recorder.suspects(),
            baseline_source: admission.baselines.source().as_str().to_owned(),
            baseline_problems: admission.follower.problems(),
            baseline_notes: admission.follower.notes(),
        }
    }
}
