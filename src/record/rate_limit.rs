//! A bound on the rate of calls to the API server.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

/// One call in each `spacing`, after a first `burst`.
pub(super) struct RateLimit {
    spacing: Duration,
    burst: u32,
    /// The time by which the calls made so far would have been made at the steady rate.
    earned: Mutex<Instant>,
}

impl RateLimit {
    pub fn new(spacing: Duration, burst: u32) -> Self {
        Self { spacing, burst, earned: Mutex::new(Instant::now()) }
    }

    /// Counts so many calls, and returns when the next may be made.
    pub fn spend(&self, calls: u32) -> Instant {
        let now = Instant::now();
        let mut earned = self.earned.lock();
        *earned = earned.max(now) + self.spacing * calls;
        earned.checked_sub(self.spacing * self.burst).unwrap_or(now)
    }

    pub async fn wait(&self) {
        sleep_until(self.spend(1)).await;
    }

    /// Counts one call, if it may be made at once.
    pub fn try_spend(&self) -> bool {
        let has_room = self.spend(0) <= Instant::now();
        self.spend(has_room.into());
        has_room
    }
}
