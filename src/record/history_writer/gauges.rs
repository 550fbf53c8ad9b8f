//! Gauges of the hidden edits and unmanaged objects that are still there. They come from the histories that
//! the guard stores in the cluster, so every replica reports the same.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::gauge::ConstGauge;

use super::queue::WriteQueue;
use crate::cluster::api::escape;

/// The most series of one gauge, since anybody can make up an Application's name in a tracking annotation.
/// The most severe are kept.
const MAX_SERIES: usize = 10_000;

pub struct Gauges(pub Arc<Mutex<WriteQueue>>);

impl fmt::Debug for Gauges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Gauges")
    }
}

impl Collector for Gauges {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let (mut live, mut lapsed) = (BTreeMap::<_, i64>::new(), BTreeMap::<_, i64>::new());
        let now = Timestamp::now();
        let queue = self.0.lock();
        let drift = queue.summaries().flat_map(|(_, summary)| &summary.drift);
        for counted in drift.filter(|it| it.excepted_until.is_none_or(|end| end <= now)) {
            let key = (counted.severity, counted.application.clone());
            if counted.excepted_until.is_some() {
                *lapsed.entry(key.clone()).or_default() += 1;
            }
            *live.entry(key).or_default() += 1;
        }
        let mut unmanaged = BTreeMap::<_, i64>::new();
        for (namespace, summary) in queue.summaries() {
            for (severity, excepted_until) in &summary.unmanaged {
                if excepted_until.is_none_or(|end| end <= now) {
                    *unmanaged.entry((*severity, namespace.to_owned())).or_default() += 1;
                }
            }
        }
        let waiting = i64::try_from(queue.waiting()).unwrap_or(i64::MAX);
        drop(queue);
        for (name, help, counts) in [
            ("live_hidden_edits", "Hidden edits that are live, and that nothing excuses.", live),
            ("live_edits_past_exception", "Those of them whose exception has ended.", lapsed),
        ] {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for ((severity, application), count) in counts.into_iter().rev().take(MAX_SERIES) {
                // The encoder escapes nothing, and no real Application's name needs that.
                let application = escape(application.as_str());
                let labels =
                    [("application", application.as_str()), ("severity", severity.as_str())];
                ConstGauge::new(count).encode(family.encode_family(&labels)?)?;
            }
        }
        let help = "Objects that people were seen to make, and that are still not in Git.";
        let mut family =
            encoder.encode_descriptor("live_unmanaged_objects", help, None, MetricType::Gauge)?;
        for ((severity, namespace), count) in unmanaged.into_iter().rev().take(MAX_SERIES) {
            // Prometheus uses the label `namespace` for the namespace of the guard's Pod.
            let labels =
                [("object_namespace", namespace.as_str()), ("severity", severity.as_str())];
            ConstGauge::new(count).encode(family.encode_family(&labels)?)?;
        }
        let help = "Entries that this replica has yet to write.";
        ConstGauge::new(waiting).encode(encoder.encode_descriptor(
            "history_waiting_entries",
            help,
            None,
            MetricType::Gauge,
        )?)
    }
}
