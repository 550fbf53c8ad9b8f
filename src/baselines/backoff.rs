//! How long to wait before trying again.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

/// One second, doubled for each further failure up to `limit`.
pub fn after(failures: u32, limit: Duration) -> Duration {
    let doublings = failures.saturating_sub(1).min(16);
    jittered(Duration::from_secs(1 << doublings).min(limit))
}

/// Up to a quarter less, so that replicas and Applications do not act in step.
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
            let wait = after(failures, Duration::from_mins(1)).as_secs_f64();
            assert!(wait > 0.75 * seconds && wait <= seconds, "{failures}: {wait}");
        }
    }
}
