//! Whether a watch is up to date.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use http::StatusCode;
use tracing::{debug, info, warn};

use super::ApiError;

/// A watch that is back within this time has cost no readiness.
const GRACE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    Starting,
    Current,
    /// The resource's CRD is not in the cluster.
    Absent,
    Failing {
        since: Instant,
        cause: String,
    },
}

#[derive(Debug)]
pub struct Health {
    /// The resource, such as `namespaces`.
    pub title: String,
    /// Whether readiness depends on it.
    pub required: bool,
    state: Mutex<State>,
    loaded: AtomicBool,
    current: AtomicBool,
    awaited: AtomicBool,
}

impl Health {
    pub(super) fn new(title: String, required: bool) -> Self {
        Self {
            title,
            required,
            state: Mutex::new(State::Starting),
            loaded: AtomicBool::new(false),
            current: AtomicBool::new(false),
            awaited: AtomicBool::new(true),
        }
    }

    pub fn state(&self) -> State {
        self.lock().clone()
    }

    /// Whether the objects have been known at some time.
    pub fn is_loaded(&self) -> bool {
        self.loaded.load(Ordering::Acquire)
    }

    /// Whether the API server has yet to give a first answer, be it a refusal.
    pub fn is_awaited(&self) -> bool {
        self.awaited.load(Ordering::Acquire)
    }

    /// Whether changes are arriving now.
    pub fn is_current(&self) -> bool {
        self.current.load(Ordering::Acquire)
    }

    /// Why the objects cannot be relied on, if so.
    pub fn problem(&self) -> Option<String> {
        match &*self.lock() {
            State::Current | State::Absent => None,
            State::Starting => Some(format!("{}: loading", self.title)),
            State::Failing { since, .. } if self.is_loaded() && since.elapsed() < GRACE => None,
            State::Failing { cause, .. } => Some(format!("{}: {cause}", self.title)),
        }
    }

    pub(super) fn set(&self, state: State) {
        let earlier = std::mem::replace(&mut *self.lock(), state);
        self.loaded.store(true, Ordering::Release);
        self.current.store(true, Ordering::Release);
        self.awaited.store(false, Ordering::Release);
        if matches!(earlier, State::Failing { .. }) {
            info!(watch = self.title, "the watch has recovered");
        }
    }

    pub(super) fn fail(&self, error: &ApiError) {
        // A 429 is how the API server says that its own cache is still loading.
        if !matches!(error, ApiError::Unreachable(_)) && !error.is(StatusCode::TOO_MANY_REQUESTS) {
            self.awaited.store(false, Ordering::Release);
        }
        if self.fall_behind(error.to_string()) {
            warn!(watch = self.title, %error, "the watch fails, and will be retried");
        } else {
            debug!(watch = self.title, %error, "the watch still fails");
        }
    }

    /// The API server no longer has the changes that were missed.
    pub(super) fn expire(&self) {
        self.fall_behind("listing again".to_owned());
        info!(watch = self.title, "the watch has expired");
    }

    /// Returns whether the cause is news.
    fn fall_behind(&self, cause: String) -> bool {
        self.current.store(false, Ordering::Release);
        let mut state = self.lock();
        let (since, is_news) = match &*state {
            State::Failing { since, cause: told } => (*since, *told != cause),
            _ => (Instant::now(), true),
        };
        *state = State::Failing { since, cause };
        is_news
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
