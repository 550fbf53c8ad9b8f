//! The history of one namespace, or of the cluster-scoped objects: who edited what, and what has
//! become of it.
//!
//! This is the stored format and the rules for changing it. `record::history_writer` does the writing.
//!
//! An entry is one edit of one path. It is open until it ends, by being undone or by reaching Git. A takeover
//! notes the fields that an edit took from Argo CD or from a program, which managedFields then forget. An
//! atomic list has no keys, so its items are known by their checksums.

mod entry;
mod taken;
mod trim;

#[cfg(test)]
mod tests;

use std::collections::hash_map::Entry::{Occupied, Vacant};
use std::collections::{BTreeMap, HashMap};
use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

pub use self::entry::{CheckedBy, EndedBy, Ending, Entry, Observation, State};
pub use self::taken::{Taken, add_takeover};
use crate::compare::Change;
use crate::json::Json;
use crate::judge::checksum::Checksums;
use crate::judge::{PastEdit, PastEdits};
use crate::object::{ObjectRef, Path, PathSet, before_index};

pub const GROUP: &str = "driftlock.dev";
pub const VERSION: &str = "v1alpha1";
/// Every history has this name.
pub const NAME: &str = "driftlock";

/// The reason of the Event with which the guard says that it was refused to write a history.
pub const NOT_WRITTEN: &str = "HistoryNotWritten";

/// The prefix of a sealed value. The names of a Secret's keys are stored encrypted with its uid, and the uid
/// as a hash, so only those who may read the Secret can learn the names.
pub const SEALED: &str = "sealed:";

/// A guard writes only the format that it knows, so that an old replica loses nothing of a new one's.
const FORMAT_VERSION: u32 = 1;

/// The kind and the resource of the history of `namespace`, or of the cluster if that is empty.
pub fn kind_and_plural(namespace: &str) -> (&'static str, &'static str) {
    match namespace {
        "" => ("ClusterDriftHistory", "clusterdrifthistories"),
        _ => ("DriftHistory", "drifthistories"),
    }
}

/// The same for each API version of an object. It is never stored.
pub fn object_hash(object: &ObjectRef) -> u64 {
    FixedState::default().hash_one(Entry::object_key(object))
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
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub takeovers: Vec<Taken>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dropped {
    pub count: u64,
    /// When the last one was dropped.
    pub time: Timestamp,
}

/// A request that led toward Git, or deleted the object.
#[derive(Clone, Debug)]
pub struct Undo {
    pub object: ObjectRef,
    pub uid: String,
    pub paths: Vec<Path>,
    /// The checksums of what it took out of atomic lists, whose items have no lasting path.
    pub parts: Checksums,
    pub ending: Ending,
}

#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    #[error("it has format version {0}, and this driftlock knows only {FORMAT_VERSION}")]
    Version(String),
    #[error("it is damaged")]
    Damaged,
}

impl Undo {
    pub fn undoes(&self, entry: &Entry) -> bool {
        if !entry.is_of(&self.object)
            || entry.time >= self.ending.time
            || entry.finding.change == Change::Deleted
        {
            return false;
        }
        if self.ending.deleted {
            // A restore may have brought the edit back since, under a new uid.
            return entry.uid == self.uid;
        }
        let undone: PathSet<'_> = self.paths.iter().collect();
        match entry.written_items() {
            Some(items) => {
                undone.covers(before_index(&entry.finding.path)) || items.is_subset(&self.parts)
            }
            None => undone.covers(&entry.finding.path),
        }
    }
}

impl Default for History {
    fn default() -> Self {
        Self {
            format_version: FORMAT_VERSION,
            entries: Vec::new(),
            dropped: BTreeMap::new(),
            takeovers: Vec::new(),
        }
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
        self.entries.is_empty() && self.dropped.is_empty() && self.takeovers.is_empty()
    }

    /// Ends the entries that `undo` undid. Applying it again changes nothing.
    pub fn apply(&mut self, undo: &Undo) {
        for entry in &mut self.entries {
            let may_end = entry.is_open() || entry.is_unexplained_since(undo.ending.time);
            if may_end && undo.undoes(entry) {
                entry.end(State::Gone, undo.ending.clone());
            }
        }
        self.undo_takeovers(undo);
    }

    /// Merges repeats, forgets what is older than `retention`, and trims the history to its size. `writers`
    /// are the users who have just added to it. Returns how many edits found no room.
    pub fn tidy(&mut self, writers: &[String], retention: SignedDuration, now: Timestamp) -> u64 {
        self.entries.sort_by_key(|it| it.time);
        self.end_overwritten();
        self.end_exceptions();
        self.coalesce();
        let is_recent = |time: Timestamp| now.duration_since(time) < retention;
        self.entries.retain(|it| it.ages_from().is_none_or(is_recent));
        self.dropped.retain(|_, it| is_recent(it.time));
        self.trim_takeovers();
        self.trim(writers, now)
    }

    /// An edit ends where a later one has replaced what it wrote.
    fn end_overwritten(&mut self) {
        let mut later = HashMap::<_, (Change, Option<Checksums>, Ending)>::new();
        // The position of an item in an atomic list says nothing of which item it is.
        let may_end = |it: &&mut Entry| it.is_open() && it.written_items().is_none();
        for entry in self.entries.iter_mut().rev().filter(may_end) {
            let change = entry.finding.change;
            let key = (entry.uid.clone(), entry.finding.path.clone());
            if let Some((new_change, checksums, ending)) = later.get(&key) {
                // A field that was added and then changed is still an addition to Git's manifest.
                let leaves_addition = *new_change == Change::Changed && change != Change::Changed;
                let is_repeat = *new_change == change && ending.user.as_ref() == Some(&entry.user);
                // The same value was written again, as a restore from a backup does.
                let is_copy = checksums.is_some() && *checksums == entry.checksums;
                if !leaves_addition && !is_repeat && !is_copy {
                    entry.end(State::Gone, ending.clone());
                    continue;
                }
            }
            if entry.state == State::Live {
                let ending = Ending::by(EndedBy::Edit, &entry.user, entry.time);
                later.insert(key, (change, entry.checksums.clone(), ending));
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

    /// Merges the repeats of each edit into the latest. The entries must be sorted by time.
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

    /// Splits what may still matter into one history for each object, by [`object_hash`].
    pub fn by_object(&self) -> HashMap<u64, Self> {
        let mut parts = HashMap::<_, Self>::new();
        for entry in self.entries.iter().filter(|it| it.may_be_live() || it.is_ended_write()) {
            parts.entry(object_hash(&entry.object)).or_default().entries.push(entry.clone());
        }
        for taken in &self.takeovers {
            parts.entry(object_hash(&taken.object)).or_default().takeovers.push(taken.clone());
        }
        parts
    }

    /// The create of the unmanaged object with this `uid`. Call it on a history from `by_object`.
    pub fn creation(&self, uid: &str) -> Option<PastEdit> {
        let is_it = |it: &&Entry| it.finding.unmanaged && it.uid == uid && it.is_open();
        self.entries.iter().find(is_it).map(Entry::as_past_edit)
    }

    /// The open edits and the takeovers of the object whose uid is now `uid`. Call it on a history from
    /// `by_object`. An edit of an earlier object of that name counts too if it has checksums, which can show
    /// that a restore has brought it back.
    pub fn past_edits(&self, uid: &str) -> PastEdits {
        let counts = |entry: &&Entry| {
            if entry.uid == uid {
                entry.is_open()
            } else {
                entry.may_be_live() && entry.checksums.is_some()
            }
        };
        let edits = self.entries.iter().filter(counts).map(Entry::as_past_edit);
        let takeovers = self.takeovers.iter().map(|it| it.takeover.clone());
        PastEdits::new(edits.collect(), takeovers.collect())
            .with_former_writers(self.former_writers())
    }

    /// By path, the writer other than a person that once wrote the field. A person may have changed it since,
    /// or put it back after removing it or with a copy of the object.
    fn former_writers(&self) -> HashMap<Path, String> {
        let mut writers = HashMap::new();
        for entry in &self.entries {
            let edit = entry.as_past_edit();
            let Some(writer) = edit.other_writer() else {
                continue;
            };
            if entry.is_sealed() {
                // It is of an earlier Secret, whose keys can no longer be told apart.
                writers.insert(Path::of_fields(&["data"]), writer.to_owned());
            } else if entry.is_ended_write() {
                // An item of an atomic list has no lasting path, so it may now be any item of that list.
                let place = before_index(&edit.path);
                let is_in_list = place.len() < edit.path.len();
                if !is_in_list || entry.has_lost_its_items() {
                    writers.insert(place.into(), writer.to_owned());
                }
            }
        }
        writers
    }
}
