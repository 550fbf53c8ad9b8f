//! The takeovers that a history keeps, and the rules for merging and forgetting them.
//!
//! Whoever changes a field becomes its owner in managedFields, and the earlier owner is forgotten. A takeover
//! notes which fields one manager has lost in that way, with checksums of their values. It is "from Git" if
//! that manager is Argo CD's, and otherwise it is a program's, such as an operator's.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Entry, History, Undo};
use crate::argo::last_sync_time;
use crate::json::Json;
use crate::judge::Takeover;
use crate::judge::checksum::MAX_CHECKSUMS;
use crate::object::{ObjectRef, Owners, PathSet, child_of};

/// The room for takeovers, on top of that for a history's entries. The oldest go first.
const MAX_BYTES: usize = 64 << 10;

/// A takeover, and the object that it is of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Taken {
    /// The time of the last request that added to it.
    pub time: Timestamp,
    pub object: ObjectRef,
    pub uid: String,
    #[serde(flatten)]
    pub takeover: Takeover,
}

impl Taken {
    pub fn is_of(&self, object: &ObjectRef) -> bool {
        Entry::object_key(&self.object) == Entry::object_key(object)
    }
}

/// Adds `new` to `all`, which has one for each object and manager.
pub fn add_takeover(all: &mut Vec<Taken>, mut new: Taken) {
    let is_from_git = new.takeover.is_from_git();
    if is_from_git {
        let synced_at = new.takeover.synced_at;
        let is_outdated =
            |it: &Taken| it.takeover.is_from_git() && it.takeover.synced_at < synced_at;
        all.retain(|it| !(it.is_of(&new.object) && is_outdated(it)));
    }
    // In a list without keys, an item stays with the manager that had it when the guard first saw it.
    for earlier in all.iter().filter(|it| !is_from_git && it.is_of(&new.object)) {
        new.takeover.fields.retain(|path, parts| match earlier.takeover.fields.get(path) {
            Some(known) if !parts.is_empty() => {
                parts.retain(|part| !known.contains(part));
                !parts.is_empty()
            }
            _ => true,
        });
    }
    let is_same =
        |it: &&mut Taken| it.is_of(&new.object) && it.takeover.manager == new.takeover.manager;
    let Some(same) = all.iter_mut().find(is_same) else {
        if !new.takeover.fields.is_empty() {
            all.push(new);
        }
        return;
    };
    same.time = same.time.max(new.time);
    for (path, checksums) in new.takeover.fields {
        let known = same.takeover.fields.entry(path).or_default();
        if is_from_git {
            *known = checksums;
        } else {
            let room = MAX_CHECKSUMS.saturating_sub(known.len());
            known.extend(checksums.into_iter().take(room));
        }
    }
}

impl History {
    /// A sync of `object` at `time` has made it `synced`. An apply takes all of Git's fields back. A
    /// replace takes only those that it changes, but whatever it leaves in the object is Git's.
    pub fn note_sync(
        &mut self,
        object: &ObjectRef,
        synced: Json<'_>,
        is_replace: bool,
        time: Timestamp,
    ) {
        let is_outdated = |it: &&mut Taken| it.is_of(object) && it.time < time;
        for Taken { takeover, .. } in self.takeovers.iter_mut().filter(is_outdated) {
            if is_replace && takeover.is_from_git() {
                takeover.fields.retain(|path, _| path.iter().try_fold(synced, child_of).is_some());
                takeover.synced_at = last_sync_time(&Owners::of(Some(synced)));
            } else if is_replace || takeover.is_from_git() {
                takeover.fields.clear();
            }
        }
    }

    /// Forgets the programs' fields that `undo` removed. Those of a deleted object are kept, since a restore
    /// may bring them back.
    pub(super) fn undo_takeovers(&mut self, undo: &Undo) {
        if undo.ending.deleted {
            return;
        }
        let undone: PathSet<'_> = undo.paths.iter().collect();
        let is_undone = |it: &&mut Taken| {
            it.is_of(&undo.object) && it.time < undo.ending.time && !it.takeover.is_from_git()
        };
        for taken in self.takeovers.iter_mut().filter(is_undone) {
            taken.takeover.fields.retain(|path, _| !undone.covers(path));
        }
    }

    pub(super) fn trim_takeovers(&mut self) {
        self.takeovers.retain(|it| !it.takeover.fields.is_empty());
        self.takeovers.sort_by_key(|it| it.time);
        let (mut bytes, mut first_kept) = (0, self.takeovers.len());
        for taken in self.takeovers.iter().rev() {
            bytes += serde_json::to_vec(taken).map_or(0, |it| it.len() + 1);
            if bytes > MAX_BYTES {
                break;
            }
            first_kept -= 1;
        }
        self.takeovers.drain(..first_kept);
    }
}
