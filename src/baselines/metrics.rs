//! Metrics of how current the baselines (Git's manifests for each Application) are, and how often fetching
//! them fails.

use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;

use super::Baselines;
use super::store::Store;
use crate::argo::Source;
use crate::render::Error;

#[derive(Clone, Default)]
pub struct Counters {
    fetches: Counter,
    failures: Family<[(&'static str, &'static str); 1], Counter>,
    pub argocd_up: Gauge,
}

impl Counters {
    pub fn count(&self, outcome: &Result<(), Error>) {
        self.fetches.inc();
        if let Err(error) = outcome {
            self.failures.get_or_create(&[("reason", error.reason())]).inc();
        }
    }
}

pub fn register(baselines: &Baselines, registry: &mut Registry) {
    registry.register_collector(Box::new(Gauges(Arc::clone(&baselines.store))));
    let Counters { fetches, failures, argocd_up } = baselines.counters.clone();
    // Present from the start, so that the first failure shows as an increase.
    for reason in Error::REASONS {
        failures.get_or_create(&[("reason", reason)]).inc_by(0);
    }
    registry.register("baseline_fetches", "Attempts to bring a baseline up to date", fetches);
    registry.register("baseline_failures", "Those of them that failed", failures);
    if baselines.source() == Source::Argocd {
        registry.register("argocd_up", "Whether Argo CD's API lists its Applications", argocd_up);
    }
}

/// Computes its values from the store at each scrape.
struct Gauges(Arc<Store>);

impl fmt::Debug for Gauges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Gauges")
    }
}

impl Collector for Gauges {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let summary = self.0.summary();
        let count = |count: usize| ConstGauge::new(i64::try_from(count).unwrap_or(i64::MAX));

        let help = "ignoreDifferences entries that cannot be run, and so ignore nothing.";
        let rules =
            encoder.encode_descriptor("unusable_ignore_rules", help, None, MetricType::Gauge)?;
        count(summary.unusable_rules.len()).encode(rules)?;
        if self.0.source == Source::Applied {
            return Ok(());
        }

        let help = "How long the longest-waiting Application has been without a current baseline.";
        let age =
            encoder.encode_descriptor("baseline_age_seconds", help, None, MetricType::Gauge)?;
        ConstGauge::new(summary.age.as_secs_f64()).encode(age)?;

        let help = "The Applications of this cluster, by the state of their baseline.";
        let mut states = encoder.encode_descriptor("baselines", help, None, MetricType::Gauge)?;
        for (state, applications) in
            [("current", summary.current), ("stale", summary.stale), ("missing", summary.missing)]
        {
            count(applications).encode(states.encode_family(&[("state", state)])?)?;
        }
        Ok(())
    }
}
