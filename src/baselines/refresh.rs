//! The guard's background loop that fetches baselines (Git's manifests for an Application) when the store
//! says that they are due, a few Applications at a time.

use std::time::Duration;

use tokio::task::JoinSet;
use tracing::{debug, info, warn};

use super::Baselines;
use super::store::Job;
use crate::render::Error;

/// A failure holds its slot this long, so that a source in trouble gets only a few calls a second.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(500);
/// Finding what is due reads every Application, so it is done for several at once.
const BATCH: usize = 32;

pub(super) async fn keep_current(baselines: Baselines) {
    let (mut running, mut waiting) = (JoinSet::new(), Vec::new().into_iter());
    loop {
        while running.len() < baselines.config.concurrency {
            let next = waiting.next().or_else(|| {
                waiting = baselines.store.due(BATCH).into_iter();
                waiting.next()
            });
            let Some(name) = next else { break };
            let Some(job) = baselines.store.start(&name) else {
                continue;
            };
            let this = baselines.clone();
            running.spawn(async move {
                if run_and_log(&this, &job).await.is_err() {
                    tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
                }
            });
        }
        tokio::select! {
            Some(_) = running.join_next() => {}
            () = baselines.store.changed.notified() => {}
            () = tokio::time::sleep(TICK) => {}
        }
    }
}

async fn run_and_log(baselines: &Baselines, job: &Job) -> Result<(), Error> {
    let (outcome, earlier) = run(baselines, job).await;
    let application = &job.plan.name;
    match (&outcome, earlier) {
        (Ok(()), None) => debug!(%application, "the baseline is current"),
        (Ok(()), Some(_)) => info!(%application, "the baseline is current again"),
        (Err(error), Some(earlier)) if earlier.to_string() == error.to_string() => {
            debug!(%application, %error, "still cannot fetch the baseline");
        }
        (Err(error), _) => {
            // What edits are judged by meanwhile. "applied" is what Argo CD left on each object.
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
pub(super) async fn run(
    baselines: &Baselines,
    job: &Job,
) -> (Result<(), Error>, Option<Box<Error>>) {
    let fetched = baselines.sources.fetch(job).await;
    let outcome = match &fetched {
        Ok(fetched) => fetched.synced.clone().map(drop),
        Err(error) => Err(error.clone()),
    };
    baselines.counters.count(&outcome);
    (outcome, baselines.store.finish(job, fetched, baselines.config.refresh))
}
