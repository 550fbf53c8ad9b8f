//! Whether a watch of the API server is up to date. The guard's readiness depends on it.

use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};
use std::time::{Duration, Instant};

use http::StatusCode;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tracing::{debug, info, warn};

use super::ApiError;

/// A watch that fails for less than this is not reported as a problem.
const GRACE: Duration = Duration::from_secs(5);
/// The same for an expired watch. It is longer, since all replicas list again at once after the API server
/// restarts.
const RELIST_GRACE: Duration = Duration::from_mins(2);
/// After this many server errors, the guard stops waiting for a watch's first answer.
const ATTEMPTS: u8 = 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    Starting,
    Current,
    /// The resource's CRD is not in the cluster.
    Absent,
    Failing {
        since: Instant,
        grace: Duration,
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
    attempts_left: AtomicU8,
    pub(super) relisting: Notify,
}

impl Health {
    pub(super) fn new(title: String, required: bool) -> Self {
        Self {
            title,
            required,
            state: Mutex::new(State::Starting),
            loaded: AtomicBool::new(false),
            current: AtomicBool::new(false),
            attempts_left: AtomicU8::new(ATTEMPTS),
            relisting: Notify::new(),
        }
    }

    pub fn state(&self) -> State {
        self.state.lock().clone()
    }

    /// Has the watch list its objects again, for when what is kept of each has to be worked out anew.
    pub fn relist(&self) {
        self.relisting.notify_one();
    }

    /// Whether the objects have been known at some time.
    pub fn is_loaded(&self) -> bool {
        self.loaded.load(Ordering::Acquire)
    }

    /// Whether the API server has yet to give a first answer. A refusal counts as one.
    pub fn is_awaited(&self) -> bool {
        self.attempts_left.load(Ordering::Acquire) > 0
    }

    /// Whether changes are arriving now.
    pub fn is_current(&self) -> bool {
        self.current.load(Ordering::Acquire)
    }

    /// Why the objects cannot be relied on, if so.
    pub fn problem(&self) -> Option<String> {
        match &*self.state.lock() {
            State::Current | State::Absent => None,
            State::Starting => Some(format!("{}: loading", self.title)),
            State::Failing { since, grace, .. } if self.is_loaded() && since.elapsed() < *grace => {
                None
            }
            State::Failing { cause, .. } => Some(format!("{}: {cause}", self.title)),
        }
    }

    /// Records a success. `state` is `Current` or `Absent`.
    pub(super) fn set(&self, state: State) {
        let earlier = std::mem::replace(&mut *self.state.lock(), state);
        self.loaded.store(true, Ordering::Release);
        self.current.store(true, Ordering::Release);
        self.attempts_left.store(0, Ordering::Release);
        if matches!(earlier, State::Failing { .. }) {
            info!(watch = self.title, "the watch has recovered");
        }
    }

    pub(super) fn fail(&self, error: &ApiError) {
        // How many of the attempts this error uses up. With none left, the watch is no longer awaited.
        let spent = match error {
            // A 429 is how the API server says that its own cache is still loading.
            ApiError::Refused { code: StatusCode::TOO_MANY_REQUESTS, .. }
            | ApiError::Unreachable(_) => 0,
            ApiError::Refused { code, .. } if code.is_client_error() => ATTEMPTS,
            // A timeout has taken a minute already.
            ApiError::TimedOut => ATTEMPTS,
            _ => 1,
        };
        let left = self.attempts_left.load(Ordering::Acquire).saturating_sub(spent);
        self.attempts_left.store(left, Ordering::Release);
        let grace = match self.state() {
            State::Failing { grace, .. } if error.is(StatusCode::TOO_MANY_REQUESTS) => grace,
            _ => GRACE,
        };
        if self.fall_behind(error.to_string(), grace) {
            warn!(watch = self.title, %error, "the watch fails, and will be retried");
        } else {
            debug!(watch = self.title, %error, "the watch still fails");
        }
    }

    /// The API server no longer has the changes that were missed.
    pub(super) fn expire(&self) {
        self.fall_behind("listing again".to_owned(), RELIST_GRACE);
        info!(watch = self.title, "the watch has expired");
    }

    /// Returns whether the cause differs from the last one.
    fn fall_behind(&self, cause: String, grace: Duration) -> bool {
        self.current.store(false, Ordering::Release);
        let mut state = self.state.lock();
        let (since, is_new_cause) = match &*state {
            State::Failing { since, cause: told, .. } => (*since, *told != cause),
            _ => (Instant::now(), true),
        };
        *state = State::Failing { since, grace, cause };
        is_new_cause
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refused(code: StatusCode) -> ApiError {
        ApiError::Refused { code, message: String::new() }
    }

    #[test]
    fn a_refusal_is_an_answer_and_a_fault_only_when_it_lasts() {
        for (error, expected) in [
            (refused(StatusCode::FORBIDDEN), Some(1)),
            (refused(StatusCode::SERVICE_UNAVAILABLE), Some(ATTEMPTS)),
            (ApiError::TimedOut, Some(1)),
            (refused(StatusCode::TOO_MANY_REQUESTS), None),
            (ApiError::Unreachable(String::new()), None),
        ] {
            let health = Health::new(String::new(), false);
            let answered = (1..100).find(|_| {
                health.fail(&error);
                !health.is_awaited()
            });
            assert_eq!(answered, expected, "{error}");
        }
    }

    #[test]
    fn listing_again_may_take_longer_than_a_fault_may_last() {
        let health = Health::new("crds".to_owned(), true);
        health.set(State::Current);
        health.expire();
        if let State::Failing { since, .. } = &mut *health.state.lock() {
            *since -= 2 * GRACE;
        }
        health.fail(&refused(StatusCode::TOO_MANY_REQUESTS));
        assert_eq!(health.problem(), None);
        health.fail(&ApiError::TimedOut);
        assert!(health.problem().unwrap().contains("did not answer in time"));
    }
}
