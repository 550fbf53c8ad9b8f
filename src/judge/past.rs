//! The edits of a live object that the guard saw. Unlike managedFields, they name users.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

use super::Decision;
use crate::object::{Owner, Path, Segment};

/// managedFields count in seconds, and by another clock.
const TOLERANCE: SignedDuration = SignedDuration::from_secs(2);

#[derive(Clone, Debug)]
pub struct PastEdit {
    pub time: Timestamp,
    pub user: String,
    pub manager: Option<String>,
    pub decision: Decision,
    /// The name of the exception that let it pass.
    pub exception: Option<String>,
}

impl PastEdit {
    pub fn second(&self) -> Timestamp {
        whole_second(self.time)
    }
}

/// Fractions put the requests in order, and are of no use to a reader.
pub fn whole_second(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

/// Those that have not been undone.
#[derive(Clone, Default)]
pub struct PastEdits {
    by_path: HashMap<Path, Vec<PastEdit>>,
    last_seen: HashMap<String, Timestamp>,
}

impl PastEdits {
    pub fn add(&mut self, path: Path, edit: PastEdit) {
        if let Some(manager) = &edit.manager {
            let last = self.last_seen.entry(manager.clone()).or_insert(edit.time);
            *last = edit.time.max(*last);
        }
        self.by_path.entry(path).or_default().push(edit);
    }

    /// The latest edit at or above `path`, unless another manager has taken the field since.
    pub fn behind(&self, path: &[Segment], managers: &[&str]) -> Option<&PastEdit> {
        let prefixes = (1..=path.len()).filter_map(|length| path.get(..length));
        let latest =
            prefixes.filter_map(|it| self.by_path.get(it)).flatten().max_by_key(|it| it.time)?;
        let manager = latest.manager.as_deref();
        (managers.is_empty() || manager.is_none_or(|it| managers.contains(&it))).then_some(latest)
    }

    /// Whether the guard saw the last write of this manager. Many people share one, so otherwise
    /// somebody else may have written any of its fields.
    pub fn is_current(&self, owner: &Owner<'_>) -> bool {
        let seen = self.last_seen.get(&*owner.manager).zip(owner.time());
        seen.is_some_and(|(seen, written)| written.duration_since(*seen) <= TOLERANCE)
    }
}
