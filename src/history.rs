//! The history of one namespace, or of the cluster-scoped objects: who edited what, and what has
//! become of it.
//!
//! This is the stored format and the rules for changing it. `record::keeper` does the writing.

mod entry;
mod trim;

#[cfg(test)]
mod tests;

use std::collections::hash_map::Entry::{Occupied, Vacant};
use std::collections::{BTreeMap, HashMap};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

pub use self::entry::{Ending, Entry, Finder, Sighting, State, Undoer};
use crate::compare::Change;
use crate::json::Json;
use crate::judge::{PastEdit, PastEdits};
use crate::object::{ObjectRef, Path, PathSet};

pub const GROUP: &str = "driftlock.dev";
pub const VERSION: &str = "v1alpha1";
/// Every history has this name.
pub const NAME: &str = "driftlock";

/// A guard writes only the format that it knows, so that an old replica loses nothing of a new one's.
const FORMAT_VERSION: u32 = 1;

/// The kind and the resource of the history of `namespace`, or of the cluster if that is empty.
pub fn kind_and_plural(namespace: &str) -> (&'static str, &'static str) {
    match namespace {
        "" => ("ClusterDriftHistory", "clusterdrifthistories"),
        _ => ("DriftHistory", "drifthistories"),
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct History {
    format_version: u32,
    /// The oldest first.
    #[serde(default)]
    pub entries: Vec<Entry>,
    /// The edits that found no room, by user.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub dropped: BTreeMap<String, Dropped>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dropped {
    pub count: u64,
    /// That of the last.
    pub time: Timestamp,
}

/// A request that led toward Git, or deleted the object.
#[derive(Debug)]
pub struct Undo {
    pub object: ObjectRef,
    pub paths: Vec<Path>,
    pub ending: Ending,
}

#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    #[error("it has format version {0}, and this driftlock knows only {FORMAT_VERSION}")]
    Version(String),
    #[error("it is damaged")]
    Damaged,
}

impl Default for History {
    fn default() -> Self {
        Self { format_version: FORMAT_VERSION, entries: Vec::new(), dropped: BTreeMap::new() }
    }
}

impl History {
    pub fn read(stored: Json<'_>) -> Result<Self, FormatError> {
        let version = stored.get("formatVersion").ok_or(FormatError::Damaged)?.raw();
        if version.parse() != Ok(FORMAT_VERSION) {
            return Err(FormatError::Version(version.to_owned()));
        }
        serde_json::from_str(stored.raw()).map_err(|_| FormatError::Damaged)
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.dropped.is_empty()
    }

    /// Ends the entries that `undo` undid. Applying it again changes nothing.
    pub fn apply(&mut self, undo: &Undo) {
        let undone: PathSet<'_> = undo.paths.iter().collect();
        for entry in self.entries.iter_mut().filter(|it| it.is_of(&undo.object)) {
            if entry.time < undo.ending.time
                && entry.finding.change != Change::Deleted
                && (entry.is_open() || entry.is_unexplained_since(undo.ending.time))
                && undone.covers(&entry.finding.path)
            {
                entry.end(State::Gone, undo.ending.clone());
            }
        }
    }

    /// Brings it within its bounds, after `writers` have added to it. Returns how many edits it dropped.
    pub fn tidy(&mut self, writers: &[String], retention: SignedDuration, now: Timestamp) -> u64 {
        self.entries.sort_by_key(|it| it.time);
        self.end_overwritten();
        self.end_exceptions();
        self.coalesce();
        let is_recent = |time: Timestamp| now.duration_since(time) < retention;
        self.entries.retain(|it| it.ages_from().is_none_or(is_recent));
        self.dropped.retain(|_, it| is_recent(it.time));
        self.trim(writers, now)
    }

    /// An edit ends where a later one has replaced what it wrote.
    fn end_overwritten(&mut self) {
        let mut later = HashMap::<_, (Change, Ending)>::new();
        for entry in self.entries.iter_mut().rev().filter(|it| it.is_open()) {
            let (change, key) =
                (entry.finding.change, (entry.uid.clone(), entry.finding.path.clone()));
            match later.get(&key) {
                // A new value leaves an added field in place, and a repeat is no replacement.
                Some((Change::Changed, _)) if change != Change::Changed => {}
                Some((new, ending))
                    if *new != change || ending.user.as_ref() != Some(&entry.user) =>
                {
                    entry.end(State::Gone, ending.clone());
                    continue;
                }
                _ => {}
            }
            if entry.state == State::Live {
                later.insert(key, (change, Ending::by(Undoer::Edit, &entry.user, entry.time)));
            }
        }
    }

    /// An exception that was deleted early no longer covers its edits.
    fn end_exceptions(&mut self) {
        let grants = self.entries.iter().filter(|it| it.is_grant());
        let ends: HashMap<_, _> =
            grants.filter_map(|it| Some((it.uid.clone(), it.ended.as_ref()?.time))).collect();
        for grant in self.entries.iter_mut().filter_map(|it| it.exception.as_mut()) {
            if let Some(end) = grant.uid.as_ref().and_then(|uid| ends.get(uid)) {
                grant.expires_at = grant.expires_at.min(*end);
            }
        }
    }

    /// The entries must be in order.
    pub fn coalesce(&mut self) {
        let (mut kept, mut positions) = (Vec::<Entry>::new(), HashMap::new());
        let keys = Vec::from_iter(self.entries.iter().rev().map(Entry::identity));
        for (entry, key) in self.entries.drain(..).rev().zip(keys) {
            match positions.entry(key) {
                Vacant(position) => {
                    position.insert(kept.len());
                    kept.push(entry);
                }
                Occupied(position) => {
                    kept.get_mut(*position.get()).into_iter().for_each(|it| it.absorb(&entry));
                }
            }
        }
        kept.reverse();
        self.entries = kept;
    }

    /// What a scan needs of it, by the uid of the object.
    pub fn past_edits(&self) -> HashMap<String, PastEdits> {
        let mut by_object = HashMap::<_, PastEdits>::new();
        for entry in self.entries.iter().filter(|it| it.is_open()) {
            let edit = PastEdit {
                time: entry.time,
                user: entry.user.clone(),
                manager: entry.manager.clone(),
                decision: entry.decision,
                exception: entry.exception.as_ref().map(|it| it.name.clone()),
            };
            by_object.entry(entry.uid.clone()).or_default().add(entry.finding.path.clone(), edit);
        }
        by_object
    }
}
