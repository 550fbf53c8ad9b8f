//! Merges the repeated records (the guard's JSON lines) of programs such as operators, which may write the
//! same fields many times a second.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use serde_json::Value;

/// After an edit's record, its repeats are only counted for this long.
const WINDOW: SignedDuration = SignedDuration::from_mins(10);
const SWEEP_EVERY: SignedDuration = SignedDuration::from_secs(30);

/// Past this many different edits at a time, each further one is written in full.
const MAX_EDITS: usize = 4096;

struct Series {
    since: Timestamp,
    count: u64,
    /// The record of the first repeat, as text since that is the smallest.
    record: String,
    last_seen: Timestamp,
}

#[derive(Default)]
pub(super) struct Repeats {
    hasher: RandomState,
    edits: HashMap<u64, Series>,
    swept_at: Timestamp,
}

impl Repeats {
    /// Counts `edit` if it is a repeat, and returns whether it is.
    pub fn absorb(&mut self, edit: impl Hash, record: &impl Serialize, now: Timestamp) -> bool {
        let key = self.hasher.hash_one(edit);
        let Some(series) = self.edits.get_mut(&key) else {
            if self.edits.len() < MAX_EDITS {
                self.edits.insert(
                    key,
                    Series { since: now, count: 0, record: String::new(), last_seen: now },
                );
            }
            return false;
        };
        if series.count == 0 {
            series.record = serde_json::to_string(record).unwrap_or_default();
        }
        (series.count, series.last_seen) = (series.count + 1, now);
        true
    }

    /// One record for the repeats of each edit whose window has ended by `now`.
    pub fn take_due(&mut self, now: Timestamp) -> Vec<Value> {
        if now.duration_since(self.swept_at) < SWEEP_EVERY {
            return Vec::new();
        }
        self.swept_at = now;
        let ended = self.edits.extract_if(|_, series| now.duration_since(series.since) >= WINDOW);
        let summary = |(_, series): (u64, Series)| {
            let mut record: serde_json::Map<_, _> = serde_json::from_str(&series.record).ok()?;
            record.insert("time".to_owned(), format!("{:.0}", series.last_seen).into());
            record.insert("count".to_owned(), series.count.into());
            Some(record.into())
        };
        ended.filter_map(summary).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn repeats_become_one_record_when_their_window_ends() {
        let at = |seconds| Timestamp::from_second(seconds).unwrap();
        let (mut repeats, record) = (Repeats::default(), json!({"user": "a"}));
        let absorbed = [("a", 100), ("a", 101), ("b", 102), ("a", 160)]
            .map(|(edit, time)| repeats.absorb(edit, &record, at(time)));
        assert_eq!(absorbed, [false, true, false, true]);
        assert!(repeats.take_due(at(600)).is_empty());
        assert_eq!(
            repeats.take_due(at(800)),
            [json!({"user": "a", "count": 2, "time": "1970-01-01T00:02:40Z"})]
        );
        assert!(!repeats.absorb("a", &record, at(801)));
    }
}
