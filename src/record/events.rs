//! Kubernetes Events on the edited objects, aggregated and written at a bounded rate.
//!
//! kube's own recorder would merge different users' edits into one Event, keep the first note, and
//! call the API server for each repeat.

mod table;
mod wording;

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use jiff::Timestamp;
use k8s_openapi::api::events::v1::{Event, EventSeries};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::Client;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use serde_json::json;
use tokio::sync::Notify;
use tokio::time::{sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use self::table::{Observed, Table, Write};
use super::rate_limit::RateLimit;
use crate::cluster::api::{self, ApiError, Verb};
use crate::history::Entry;
use crate::judge::{Subject, Verdict};
use crate::object::ObjectRef;

/// The API server is called once in this time, after a first [`BURST`].
const SPACING: Duration = Duration::from_millis(200);
const BURST: u32 = 25;

const CALL_TIMEOUT: Duration = Duration::from_secs(10);

struct EventQueue {
    table: Mutex<Table>,
    changed: Notify,
    closing: CancellationToken,
    finished: CancellationToken,
    dropped: Counter,
}

pub(super) struct Events(Arc<EventQueue>);

impl Events {
    pub fn start(client: Client, dropped: Counter) -> Self {
        let shared = Arc::new(EventQueue {
            table: Mutex::default(),
            changed: Notify::new(),
            closing: CancellationToken::new(),
            finished: CancellationToken::new(),
            dropped,
        });
        tokio::spawn(Arc::clone(&shared).publish(client));
        Self(shared)
    }

    /// Notes the guard's decision on an edit. A repeat costs a hash and an increment.
    pub fn observe(&self, user: &str, subject: &Subject, verdict: &Verdict, now: Timestamp) {
        let object = (&subject.object, &subject.uid);
        let edit = (user, verdict.decision, verdict.decisive_findings());
        let event = || wording::event(user, subject, verdict, now);
        let observed = self.0.table.lock().observe(object, edit, now, event);
        self.follow_up(&observed);
    }

    /// Notes that `application` has gained these hidden edits.
    pub fn observe_drift(
        &self,
        application: &ObjectRef,
        uid: &str,
        entries: &[&Entry],
        now: Timestamp,
    ) {
        let edits = Vec::from_iter(entries.iter().map(|it| (&it.user, &it.object, &it.finding)));
        let event = || wording::drift_event(application, uid, entries, now);
        let observed = self.0.table.lock().observe((application, uid), edits, now, event);
        self.follow_up(&observed);
    }

    /// Notes that the guard could not write `history`, the resource that holds a namespace's edits.
    pub fn observe_failure(&self, history: &ObjectRef, cause: &str, now: Timestamp) {
        let event = || wording::failure_event(history, cause, now);
        let observed = self.0.table.lock().observe(history, cause, now, event);
        self.follow_up(&observed);
    }

    fn follow_up(&self, observed: &Observed) {
        match observed {
            Observed::Due => self.0.changed.notify_one(),
            Observed::Merged => {}
            Observed::Full => drop(self.0.dropped.inc()),
        }
    }

    /// Writes what is waiting. What is not written within `limit` counts as dropped.
    pub async fn close(&self, limit: Duration) {
        self.0.closing.cancel();
        let _ = timeout(limit, self.0.finished.cancelled()).await;
        self.0.dropped.inc_by(self.0.table.lock().abandon());
    }
}

impl Drop for Events {
    fn drop(&mut self) {
        self.0.closing.cancel();
    }
}

impl EventQueue {
    async fn publish(self: Arc<Self>, client: Client) {
        let rate_limit = RateLimit::new(SPACING, BURST);
        let mut failing = false;
        while let Some(write) = self.next().await {
            let outcome = api::within(CALL_TIMEOUT, send(&client, &write)).await;
            if let Err(cause) = &outcome {
                self.dropped.inc_by(write.pending);
                if !failing {
                    tracing::warn!(%cause, "cannot write an Event");
                }
            }
            failing = outcome.is_err();
            self.table.lock().settle(&write, outcome.ok());
            rate_limit.wait().await;
        }
        self.finished.cancel();
    }

    /// Waits for a write to fall due; `None` once closing has left none.
    async fn next(&self) -> Option<Write> {
        loop {
            let closing = self.closing.is_cancelled();
            let next = self.table.lock().next(closing);
            match next {
                Ok(write) => return Some(write),
                Err(_) if closing => return None,
                Err(look_again) => tokio::select! {
                    () = sleep_until(look_again) => {}
                    () = self.changed.notified() => {}
                    () = self.closing.cancelled() => {}
                },
            }
        }
    }
}

/// Creates the Event or raises its count, and returns its name.
async fn send(client: &Client, write: &Write) -> Result<String, ApiError> {
    let namespace = write.event.metadata.namespace.as_deref().unwrap_or_default();
    let events = api::collection("events.k8s.io", "v1", namespace, "events");
    let series = (write.count > 1).then(|| EventSeries {
        count: i32::try_from(write.count).unwrap_or(i32::MAX),
        last_observed_time: MicroTime(write.last_seen),
    });
    if let Some(name) = &write.name {
        match api::write(
            client,
            Verb::MergePatch,
            &api::member(&events, name),
            &json!({"series": series}),
        )
        .await
        {
            // The API server forgets an Event after an hour.
            Err(error) if error.is(StatusCode::NOT_FOUND) => {}
            outcome => return outcome.map(|_| name.clone()),
        }
    }
    let event = Event { series, ..Event::clone(&write.event) };
    let created = api::write(client, Verb::Create, &events, &json!(event)).await?;
    Ok(ObjectRef::of(created.root()).name)
}
