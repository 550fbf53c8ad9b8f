//! How long to wait before trying again.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

/// A wait that begins at `first`, and doubles with each further failure up to `limit`.
#[derive(Clone, Copy)]
pub struct Backoff {
    pub first: Duration,
    pub limit: Duration,
}

impl Backoff {
    /// It begins at one second.
    pub const fn up_to(limit: Duration) -> Self {
        Self { first: Duration::from_secs(1), limit }
    }

    /// The wait after this many failures in a row.
    pub fn after(self, failures: u32) -> Duration {
        let doublings = failures.saturating_sub(1).min(16);
        jittered((self.first * (1 << doublings)).min(self.limit))
    }
}

/// `duration` less a random part of up to a quarter, so that replicas and retries do not act in step.
pub fn jittered(duration: Duration) -> Duration {
    let [random, ..] = RandomState::new().hash_one(0).to_le_bytes();
    duration.mul_f64(1.0 - f64::from(random) / 1024.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles_up_to_the_limit() {
        for (failures, seconds) in [(1, 1.0), (2, 2.0), (5, 16.0), (7, 60.0), (u32::MAX, 60.0)] {
            let wait = Backoff::up_to(Duration::from_mins(1)).after(failures).as_secs_f64();
            assert!(wait > 0.75 * seconds && wait <= seconds, "{failures}: {wait}");
        }
    }
}
