//! The recent edits, each with how often it was seen and how much of that its Event shows.
//!
//! A series is one edit of one object with its repeats. It has one Kubernetes Event, whose count is raised.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::events::v1::Event;
use tokio::time::Instant;

const MAX_SERIES: usize = 2048;

/// So that one busy object cannot use up the table, or bury its other Events.
const MAX_SERIES_PER_OBJECT: usize = 25;

/// The least time between two writes of one Event.
const REPEAT_AFTER: Duration = Duration::from_secs(5);

/// After this long without a repeat, the same edit starts a new Event.
const FORGET_AFTER: Duration = Duration::from_mins(5);

struct Series {
    edit: u64,
    event: Arc<Event>,
    /// Known once the Event is created.
    name: Option<String>,
    count: u64,
    /// How much of `count` is written, or else counted as dropped.
    settled: u64,
    last_seen: Timestamp,
    due: Instant,
}

pub(super) enum Observed {
    /// There is something new to write.
    Due,
    /// It joined a write that is already waiting.
    Merged,
    Full,
}

/// One call to make.
pub(super) struct Write {
    object: u64,
    edit: u64,
    pub event: Arc<Event>,
    pub name: Option<String>,
    pub count: u64,
    /// How much of `count` is lost if the call fails.
    pub pending: u64,
    pub last_seen: Timestamp,
}

/// Objects and edits are known by their hashes, which spares a repeat any allocation.
#[derive(Default)]
pub(super) struct Table {
    hasher: RandomState,
    objects: HashMap<u64, Vec<Series>>,
    len: usize,
}

impl Table {
    pub fn observe(
        &mut self,
        object: impl Hash,
        edit: impl Hash,
        now: Timestamp,
        event: impl FnOnce() -> Event,
    ) -> Observed {
        let (object, edit) = (self.hasher.hash_one(object), self.hasher.hash_one(edit));
        if let Some(series) = self.find(object, edit) {
            let was_waiting = series.count > series.settled;
            series.count += 1;
            series.last_seen = now;
            return if was_waiting { Observed::Merged } else { Observed::Due };
        }
        let siblings = self.objects.get(&object).map_or(0, Vec::len);
        if self.len >= MAX_SERIES || siblings >= MAX_SERIES_PER_OBJECT {
            return Observed::Full;
        }
        self.len += 1;
        self.objects.entry(object).or_default().push(Series {
            edit,
            event: Arc::new(event()),
            name: None,
            count: 1,
            settled: 0,
            last_seen: now,
            due: Instant::now(),
        });
        Observed::Due
    }

    /// The write that has been due the longest, else when to look again. In a `hurry` all are due.
    pub fn next(&mut self, hurry: bool) -> Result<Write, Instant> {
        let now = Instant::now();
        self.objects.retain(|_, all| {
            all.retain(|series| series.count > series.settled || now < series.due + FORGET_AFTER);
            !all.is_empty()
        });
        self.len = self.objects.values().map(Vec::len).sum();
        let all =
            self.objects.iter().flat_map(|(&object, all)| all.iter().map(move |it| (object, it)));
        let waiting = all.filter(|(_, series)| series.count > series.settled);
        match waiting.min_by_key(|(_, series)| series.due) {
            Some((object, series)) if hurry || series.due <= now => Ok(Write {
                object,
                edit: series.edit,
                event: Arc::clone(&series.event),
                name: series.name.clone(),
                count: series.count,
                pending: series.count - series.settled,
                last_seen: series.last_seen,
            }),
            Some((_, series)) => Err(series.due),
            None => Err(now + FORGET_AFTER / 10),
        }
    }

    /// Notes that `write` was tried; `name` is the Event's, if it succeeded.
    pub fn settle(&mut self, write: &Write, name: Option<String>) {
        if let Some(series) = self.find(write.object, write.edit) {
            series.name = name.or(series.name.take());
            series.settled = write.count;
            series.due = Instant::now() + REPEAT_AFTER;
        }
    }

    /// Empties the table, and counts what was never written.
    pub fn abandon(&mut self) -> u64 {
        self.len = 0;
        let all = self.objects.drain().flat_map(|(_, all)| all);
        all.map(|series| series.count - series.settled).sum()
    }

    fn find(&mut self, object: u64, edit: u64) -> Option<&mut Series> {
        self.objects.get_mut(&object)?.iter_mut().find(|series| series.edit == edit)
    }
}
