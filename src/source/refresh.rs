//! Fetches what is due, a few Applications at a time.

use std::time::Duration;

use tokio::task::JoinSet;
use tracing::{debug, info, warn};

use super::store::Job;
use super::{Baselines, Error};

/// A failure holds its slot this long, so that a source in trouble gets only a few calls a second.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(500);
/// Finding what is due reads every Application, so it is done for several at once.
const BATCH: usize = 32;

impl Baselines {
    pub(super) async fn keep_current(self) {
        let (mut running, mut waiting) = (JoinSet::new(), Vec::new().into_iter());
        loop {
            while running.len() < self.config.concurrency {
                let next = waiting.next().or_else(|| {
                    waiting = self.store.due(BATCH).into_iter();
                    waiting.next()
                });
                let Some(name) = next else { break };
                let Some(job) = self.store.start(&name) else {
                    continue;
                };
                let this = self.clone();
                running.spawn(async move {
                    if this.run_and_log(&job).await.is_err() {
                        tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
                    }
                });
            }
            tokio::select! {
                Some(_) = running.join_next() => {}
                () = self.store.changed.notified() => {}
                () = tokio::time::sleep(TICK) => {}
            }
        }
    }

    async fn run_and_log(&self, job: &Job) -> Result<(), Error> {
        let (outcome, earlier) = self.run(job).await;
        let application = &job.plan.name;
        match (&outcome, earlier) {
            (Ok(()), None) => debug!(%application, "the baseline is current"),
            (Ok(()), Some(_)) => info!(%application, "the baseline is current again"),
            (Err(error), Some(earlier)) if earlier.to_string() == error.to_string() => {
                debug!(%application, %error, "still cannot fetch the baseline");
            }
            (Err(error), _) => {
                let fallback = match error {
                    Error::LastSync(_) => "the target revision alone",
                    Error::Unsupported(_) => "applied",
                    _ if job.held.is_empty() => "applied",
                    _ => "the last good one",
                };
                warn!(%application, %error, fallback, "cannot fetch the baseline");
            }
        }
        outcome
    }

    /// Fetches and stores. Also returns why the attempt before had failed, if it had.
    pub(super) async fn run(&self, job: &Job) -> (Result<(), Error>, Option<Box<Error>>) {
        let fetched = self.fetcher.fetch(job).await;
        let outcome = match &fetched {
            Ok(fetched) => fetched.synced.clone().map(drop),
            Err(error) => Err(error.clone()),
        };
        self.counters.count(&outcome);
        (
            outcome,
            self.store.finish(job, fetched, self.config.refresh),
        )
    }
}
