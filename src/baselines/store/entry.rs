//! One Application in the store of baselines: which manifests are held, and when to fetch next.
//!
//! The target is the revision that Argo CD compares the cluster with. A feed is where the Application was
//! learned from: the cluster or Argo CD's API.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::Feed;
use crate::backoff::{self, Backoff};
use crate::baselines::application::KnownApplication;
use crate::baselines::rendered::Rendered;
use crate::render::{Error, Plan};

const MAX_BACKOFF: Duration = Duration::from_mins(5);
/// How long Argo CD is given to resolve a new target before a fetch is tried anyway.
const FIRST_COMPARISON: Duration = Duration::from_secs(30);

pub struct Entry {
    pub known: KnownApplication,
    pub held: Option<Held>,
    /// Since when the target that is held, if any, has not been the one that is wanted.
    pub behind_since: Option<Instant>,
    /// Why the last fetch failed.
    pub failure: Option<Box<Error>>,
    feeds: Vec<Feed>,
    due: Option<Instant>,
    is_fetching: bool,
    failures: u32,
}

#[derive(Clone)]
pub struct Held {
    pub target: Arc<Rendered>,
    /// Only where the last sync is known and is not the target.
    pub synced: Option<Arc<Rendered>>,
}

/// One fetch of an Application's manifests.
pub struct Job {
    pub plan: Arc<Plan>,
    /// What need not be fetched again.
    pub held: Vec<Arc<Rendered>>,
}

pub struct Fetched {
    pub target: Arc<Rendered>,
    pub synced: Result<Option<Arc<Rendered>>, Error>,
    /// Whether only a change to the Application can outdate it.
    pub is_lasting: bool,
}

impl Entry {
    pub fn new(feed: Feed, known: KnownApplication) -> Self {
        let now = Some(Instant::now());
        Self {
            known,
            held: None,
            behind_since: now,
            failure: None,
            feeds: vec![feed],
            due: now,
            is_fetching: false,
            failures: 0,
        }
    }

    pub fn is_in(&self, feed: Feed) -> bool {
        self.feeds.contains(&feed)
    }

    /// Notes that `feed` has the Application, and returns whether `known` should replace what is stored.
    /// Where both feeds have it, either may lag, so an older version is ignored.
    pub fn join(&mut self, feed: Feed, known: &KnownApplication) -> bool {
        if !self.is_in(feed) {
            self.feeds.push(feed);
        }
        self.feeds.len() == 1 || known.version >= self.known.version
    }

    /// Returns whether no feed has the Application any longer.
    pub fn leave(&mut self, feed: Feed) -> bool {
        self.feeds.retain(|other| *other != feed);
        self.feeds.is_empty()
    }

    /// Returns whether there is something new to fetch.
    pub fn update(&mut self, mut known: KnownApplication) -> bool {
        let (before, now) = (&self.known, Instant::now());
        if known.plan == before.plan && known.is_here == before.is_here {
            known.plan = Arc::clone(&before.plan);
            self.known = known;
            return false;
        }
        if known.plan.target != before.plan.target || !known.is_here {
            self.behind_since.get_or_insert(now);
        }
        // After a sync of a revision that is not held, what Argo CD left on each object is newer than the
        // held manifests. They are dropped, so that the guard falls back to that.
        let is_overtaken = |held: &mut Held| {
            let mut wanted =
                [Some(&known.plan.target), known.plan.synced.as_ref()].into_iter().flatten();
            known.plan.synced != before.plan.synced && !wanted.any(|it| *it == held.target.snapshot)
        };
        self.held.take_if(is_overtaken);
        self.known = known;
        if !self.known.is_here {
            self.held = None;
        }
        self.forget_outdated_sync();
        (self.due, self.failures) = (Some(now), 0);
        true
    }

    /// Drops the held manifests of an earlier sync. An edit toward them would otherwise still pass as Git's.
    fn forget_outdated_sync(&mut self) {
        if let Some(held) = &mut self.held {
            let wanted = self.known.plan.synced.as_ref();
            held.synced.take_if(|synced| Some(&synced.snapshot) != wanted);
        }
    }

    pub fn retry_now(&mut self) {
        if self.failures > 0 {
            self.due = Some(Instant::now());
        }
    }

    /// Whether Argo CD may simply not have come round to resolving its revision yet.
    pub fn awaits_comparison(&self, now: Instant) -> bool {
        let is_recent = |since| now.duration_since(since) < FIRST_COMPARISON;
        self.due.is_some()
            && self.behind_since.is_some_and(is_recent)
            && !self.known.plan.target.is_pinned()
    }

    /// The key by which due Applications are sorted, lowest first. `None` if this one is not due.
    pub fn urgency(&self, now: Instant) -> Option<(u32, Instant)> {
        let due = self.due.filter(|due| *due <= now && self.known.is_here && !self.is_fetching)?;
        Some((self.failures, due))
    }

    pub fn start(&mut self) -> Option<Job> {
        if self.is_fetching || !self.known.is_here {
            return None;
        }
        (self.is_fetching, self.due) = (true, None);
        let held = self.held.clone().map(|held| [Some(held.target), held.synced]);
        Some(Job {
            plan: Arc::clone(&self.known.plan),
            held: held.into_iter().flatten().flatten().collect(),
        })
    }

    /// Returns why the fetch before this one had failed, if it had.
    pub fn finish(
        &mut self,
        job: &Job,
        outcome: Result<Fetched, Error>,
        refresh: Duration,
    ) -> Option<Box<Error>> {
        let (now, earlier) = (Instant::now(), self.failure.take());
        let is_wanted = job.plan.target == self.known.plan.target;
        self.is_fetching = false;
        let is_lasting = outcome.as_ref().is_ok_and(|it| it.is_lasting);
        let failure = match outcome {
            Ok(Fetched { target, synced, .. }) => {
                let failure = synced.as_ref().err().cloned();
                self.held =
                    self.known.is_here.then(|| Held { target, synced: synced.ok().flatten() });
                self.forget_outdated_sync();
                if is_wanted {
                    self.behind_since = None;
                } else {
                    // A job can outlive its Application, and land on a new one of that name.
                    self.behind_since.get_or_insert(now);
                    self.due.get_or_insert(now);
                }
                failure
            }
            // No retry will catch up, and an old baseline would only drift further from the truth.
            Err(error @ Error::Unsupported(_)) => {
                (self.held, self.behind_since) = (None, None);
                Some(error)
            }
            Err(error) => {
                self.behind_since.get_or_insert(now);
                Some(error)
            }
        };
        self.failure = failure.clone().map(Box::new);
        // The plan has changed meanwhile, which made the Application due again.
        if self.due.is_some() {
            return earlier;
        }
        self.failures = if failure.is_some() { self.failures.saturating_add(1) } else { 0 };
        let wait = match failure {
            Some(Error::Unsupported(_)) => Some(backoff::jittered(MAX_BACKOFF)),
            Some(_) => Some(Backoff::up_to(MAX_BACKOFF.min(refresh)).after(self.failures)),
            None if is_lasting => None,
            None => Some(backoff::jittered(refresh)),
        };
        self.due = wait.and_then(|wait| now.checked_add(wait));
        earlier
    }
}
