//! Where verdicts go besides the answer: JSON lines, Kubernetes Events, metrics and the history.
//!
//! A request only ever appends to a bounded buffer. Whatever does not fit is dropped and counted,
//! so neither a blocked stdout nor a slow API server slows admission.
//!
//! A verdict is the guard's decision on a request that has findings, and a record is its JSON line. The
//! history is kept in the cluster for `driftlock log`.

mod events;
mod history_writer;
mod log;
mod metrics;
mod rate_limit;
mod repeats;

#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;

use self::events::Events;
pub use self::history_writer::HistoryConfig;
use self::history_writer::HistoryWriter;
use self::log::RecordStream;
pub use self::metrics::{Metrics, Outcome, Webhook};
use self::repeats::Repeats;
use crate::admission::record::GrantRecord;
pub use crate::admission::record::{Record, UNKNOWN_ARGOCD_USER};
use crate::compare::Finding;
use crate::judge::author::Requester;
use crate::judge::{Author, Decision, Judgement, Note, PastEdits, Request, Subject, Verdict};

/// How long a shutdown waits for stdout and for the API server.
const TIMEOUT: Duration = Duration::from_secs(3);

/// How many suspected Argo CD users are named in the log.
const MAX_SUSPECTS: usize = 32;

/// The one door to all outputs.
pub struct Recorder {
    cluster: String,
    log: RecordStream,
    events: Option<Arc<Events>>,
    history_writer: Option<Arc<HistoryWriter>>,
    metrics: Arc<Metrics>,
    suspects: Mutex<HashSet<String>>,
    repeats: Mutex<Repeats>,
}

impl Recorder {
    /// Starts the writers. Records go to `out`; without a client there are no Events.
    pub fn start(
        cluster: String,
        out: impl Write + Send + 'static,
        client: Option<kube::Client>,
        metrics: Arc<Metrics>,
    ) -> io::Result<Self> {
        Ok(Self {
            cluster,
            log: RecordStream::start(out, metrics.dropped_records.clone())?,
            events: client
                .map(|client| Events::start(client, metrics.dropped_events.clone()).into()),
            history_writer: None,
            metrics,
            suspects: Mutex::default(),
            repeats: Mutex::default(),
        })
    }

    pub fn keep_history(&mut self, config: HistoryConfig) {
        self.history_writer =
            Some(HistoryWriter::start(config, self.events.clone(), &self.metrics));
    }

    /// Adds a request to the history. It never waits.
    pub fn remember(
        &self,
        request: &Request,
        subject: &Subject,
        judgement: Judgement,
        requester: &Requester,
        now: Timestamp,
    ) {
        if let Some(history_writer) = self.history_writer.as_ref()
            && !request.dry_run
        {
            history_writer.observe(request, subject, judgement, requester, now);
        }
    }

    /// The fields of `subject` that Argo CD owned until an edit took them over, if the guard has seen any.
    pub fn gits_fields(&self, subject: &Subject) -> Option<Arc<PastEdits>> {
        self.history_writer.as_ref()?.gits_fields(subject).map(Arc::new)
    }

    /// Why the last attempt to write a history was refused, if it was.
    pub fn history_failure(&self) -> Option<String> {
        self.history_writer.as_ref()?.failure()
    }

    /// Records a verdict. It never waits.
    pub fn record(&self, request: &Request, subject: &Subject, verdict: &Verdict, now: Timestamp) {
        let record = Record::new(&self.cluster, request, subject, verdict, now);
        self.metrics.count_verdict(verdict, request.dry_run);
        let mut is_repeat = false;
        // Programs may write the same fields many times a second, so their repeats are only counted.
        // Decisions are ordered from mildest to strictest.
        if verdict.decision <= Decision::Recorded
            && verdict.author.is_some_and(|it| it.is_program() || it == Author::Kubernetes)
        {
            self.write_repeats(now);
            let edit = (&request.user, request.dry_run, &subject.object, &verdict.findings);
            is_repeat = self.repeats.lock().absorb(edit, &record, now);
        }
        if !is_repeat {
            self.log.append(&record);
        }
        // A controller's edit gets no Event, nor does one that was presumed to be a sync or the platform's
        // own.
        if verdict.decision == Decision::Trusted || verdict.notes.contains(&Note::Presumed) {
            return;
        }
        if verdict.notes.contains(&Note::UnknownArgoUser) {
            self.suspect(&request.user);
        }
        if let Some(events) = self.events.as_ref()
            && !request.dry_run
        {
            events.observe(&request.user, subject, verdict, now);
        }
    }

    fn write_repeats(&self, now: Timestamp) {
        let due = self.repeats.lock().take_due(now);
        for record in &due {
            self.log.append(record);
        }
    }

    /// Records who creates an exception, which the resource itself does not say. Returns whether
    /// `request` is such a creation.
    pub fn record_grant(&self, request: &Request, now: Timestamp) -> bool {
        let Some(record) = GrantRecord::new(&self.cluster, request, now) else {
            return false;
        };
        self.log.append(&record);
        self.metrics.exceptions_created.inc_by(u64::from(!request.dry_run));
        if let Some(history_writer) = self.history_writer.as_ref()
            && !request.dry_run
        {
            history_writer.observe_grant(request, now);
        }
        true
    }

    /// Writes what is still queued, and gives up on what takes too long.
    pub async fn shutdown(&self) {
        self.write_repeats(Timestamp::MAX);
        let events = async {
            if let Some(events) = &self.events {
                events.close(TIMEOUT).await;
            }
        };
        let history = async {
            if let Some(history_writer) = &self.history_writer {
                history_writer.close().await;
            }
        };
        tokio::join!(self.log.close(TIMEOUT), events, history);
        let records = self.metrics.dropped_records.get();
        let events = self.metrics.dropped_events.get();
        if records + events > 0 {
            // The metrics end with the process, so the last counts go here.
            tracing::warn!(records, events, "some records or Events were dropped in this run");
        }
    }

    /// The unknown users that have written as `argocd-controller`.
    pub fn suspects(&self) -> Vec<String> {
        self.suspects.lock().iter().cloned().collect()
    }

    fn suspect(&self, user: &str) {
        self.metrics.unknown_argocd_user.inc();
        let is_new = {
            let mut suspects = self.suspects.lock();
            suspects.len() < MAX_SUSPECTS && suspects.insert(user.to_owned())
        };
        if is_new {
            tracing::warn!(
                ?user,
                "an unknown user writes as argocd-controller; if Argo CD syncs as it, add --argocd-user"
            );
        }
    }
}

fn has_hidden_drift(verdict: &Verdict) -> bool {
    verdict.findings.iter().any(Finding::is_hidden_drift)
}
