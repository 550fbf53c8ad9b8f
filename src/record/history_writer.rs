//! Keeps the histories in the cluster: the edits that `driftlock log` shows. Each namespace has one, and so
//! have the cluster-scoped objects, for which the namespace is empty here.
//!
//! A request only notes its edits in memory. A task then updates each namespace that has some, at a bounded
//! rate: it reads the history, compares it with the live objects, and writes it back. The replicas need no
//! leader, since a write is refused if another has come between.

mod check;
mod gauges;
mod person;
mod queue;
mod requests;
mod update;

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use kube::Client;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::warn;

use self::queue::{Summary, WriteQueue};
use super::Metrics;
use super::events::Events;
use super::rate_limit::RateLimit;
use crate::baselines::Baselines;
use crate::cluster::{Caches, Health, State, Update, Watched, Watches};
use crate::history::{GROUP, History, NAME, VERSION, kind_and_plural};
use crate::json::Json;

const TICK: Duration = Duration::from_millis(250);
const UPDATES_AT_ONCE: usize = 16;
/// The time between two updates after a first `BURST`. Reads of live objects have the same limit, counted
/// apart.
const SPACING: Duration = Duration::from_millis(50);
const BURST: u32 = 50;

/// The pause between two sweeps. A sweep checks each object with an open edit again, and finds what no
/// request showed: a commit, or an edit while the guard was down.
const SWEEP_PAUSE: Duration = Duration::from_mins(5);
const SWEEP_SPACING: Duration = Duration::from_millis(500);
const SWEEP_CHUNK: u16 = 10;

/// What is left of a Pod's 30 seconds after its shutdown delay and its last calls.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(20);

pub struct HistoryConfig {
    pub watches: Watches,
    pub caches: Arc<Caches>,
    pub baselines: Baselines,
    pub retention: SignedDuration,
}

pub(super) struct HistoryWriter {
    client: Client,
    caches: Arc<Caches>,
    baselines: Baselines,
    retention: SignedDuration,
    events: Option<Arc<Events>>,
    queue: Arc<Mutex<WriteQueue>>,
    /// The state of the two watches: that of the cluster's history, and that of the namespaces' histories.
    health: [Arc<Health>; 2],
    updates: RateLimit,
    reads: RateLimit,
    writes: Counter,
    dropped: Counter,
    failures: Counter,
    /// The namespace whose history was last refused, and why.
    failure: Mutex<Option<(String, String)>>,
    closing: CancellationToken,
    finished: CancellationToken,
}

impl HistoryWriter {
    pub fn start(
        config: HistoryConfig,
        events: Option<Arc<Events>>,
        metrics: &Metrics,
    ) -> Arc<Self> {
        let HistoryConfig { watches, caches, baselines, retention } = config;
        let queue = Arc::<Mutex<WriteQueue>>::default();
        let counter = |name: &str, help: &str| {
            let counter = Counter::default();
            metrics.register(|registry| registry.register(name, help, counter.clone()));
            counter
        };
        metrics.register(|it| it.register_collector(Box::new(gauges::Gauges(Arc::clone(&queue)))));
        let history_writer = Arc::new(Self {
            client: watches.client().clone(),
            health: ["", "*"].map(|namespace| follow(&watches, namespace, &queue, retention)),
            caches,
            baselines,
            retention,
            events,
            queue,
            updates: RateLimit::new(SPACING, BURST),
            reads: RateLimit::new(SPACING, BURST),
            writes: counter("history_writes", "Writes of a history"),
            dropped: counter(
                "history_dropped_edits",
                "Edits that the history had no room for, or could not store",
            ),
            failures: counter("history_failures", "Attempts to update a history that failed"),
            failure: Mutex::default(),
            closing: CancellationToken::new(),
            finished: CancellationToken::new(),
        });
        tokio::spawn(Arc::clone(&history_writer).run());
        tokio::spawn(Arc::clone(&history_writer).sweep());
        history_writer
    }

    /// Writes all that is waiting, as fast as the API server takes it.
    pub async fn close(&self) {
        self.closing.cancel();
        let _ = timeout(SHUTDOWN_TIMEOUT, self.finished.cancelled()).await;
        let entries = self.queue.lock().waiting();
        if entries > 0 {
            warn!(entries, "some edits did not reach the history");
        }
    }

    pub fn failure(&self) -> Option<String> {
        let (namespace, cause) = self.failure.lock().clone()?;
        let (kind, _) = kind_and_plural(&namespace);
        Some(format!("the guard cannot write the {kind} {namespace}: {cause}"))
    }

    /// Whether the cluster has the CRD for this kind of history.
    fn is_installed(&self, namespace: &str) -> bool {
        let [cluster, namespaced] = &self.health;
        (if namespace.is_empty() { cluster } else { namespaced }).state() != State::Absent
    }

    async fn run(self: Arc<Self>) {
        loop {
            let is_closing = self.closing.is_cancelled();
            let due = self.queue.lock().due(Timestamp::now(), is_closing);
            if is_closing && due.is_empty() {
                return self.finished.cancel();
            }
            stream::iter(due).for_each_concurrent(UPDATES_AT_ONCE, |it| self.update(it)).await;
            sleep(TICK).await;
        }
    }

    async fn sweep(self: Arc<Self>) {
        while !self.caches.are_loaded() || !self.health.iter().all(|it| it.is_loaded()) {
            sleep(TICK).await;
        }
        loop {
            let open = self.queue.lock().open_objects();
            for (namespace, objects) in open {
                for chunk in objects.chunks(SWEEP_CHUNK.into()) {
                    self.queue.lock().look_again(&namespace, chunk, Timestamp::now());
                    sleep(SWEEP_SPACING * chunk.len().try_into().unwrap_or(0)).await;
                }
            }
            sleep(SWEEP_PAUSE).await;
        }
    }
}

/// Watches the cluster's history if `namespace` is empty, and otherwise those of all namespaces. It keeps
/// only a summary of each.
fn follow(
    watches: &Watches,
    namespace: &'static str,
    queue: &Arc<Mutex<WriteQueue>>,
    retention: SignedDuration,
) -> Arc<Health> {
    let watched = Watched::custom(GROUP, VERSION, kind_and_plural(namespace).1).page_size(20);
    let read = move |stored: Json<'_>| {
        if stored.str_at(&["metadata", "name"]).is_none_or(|it| it != NAME) {
            return None;
        }
        let history = History::read(stored).ok()?;
        Some(Summary::of(&history, retention, Timestamp::now()))
    };
    let queue = Arc::clone(queue);
    watches.follow(watched, read, move |update| {
        let now = Timestamp::now();
        let mut queue = queue.lock();
        match update {
            Update::Listed(all) => {
                queue.forget_summaries(|it| it.is_empty() == namespace.is_empty());
                for (key, summary) in all {
                    queue.set_summary(&key.namespace, Some(summary), now);
                }
            }
            Update::Applied(key, summary) => queue.set_summary(&key.namespace, Some(summary), now),
            Update::Deleted(key) if key.name == NAME => {
                queue.set_summary(&key.namespace, None, now);
            }
            Update::Deleted(_) => {}
        }
    })
}
