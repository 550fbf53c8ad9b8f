//! What a replica holds for each namespace: the edits that wait to be written, and a summary of what
//! is stored. All of it is bounded.
//!
//! An entry is one edit of one path, and is open until it is gone or in Git. An undo is a request that
//! removed edits. A takeover (`Taken`) notes the fields whose ownership an edit took from a program or from
//! Argo CD. The latter are called Git's fields.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::argo::AppName;
use crate::history::{Ending, Entry, History, State, Taken, Undo, add_takeover, object_hash};
use crate::kinds::Severity;
use crate::object::ObjectRef;
use crate::sealing::Seal;

/// Edits gather for this long. By then the API server has stored the edit.
const DELAY: SignedDuration = SignedDuration::from_secs(1);
/// How soon a history is checked again if it has an edit that was not seen stored, or an exception in force.
const REVISIT: SignedDuration = SignedDuration::from_secs(10);
/// How long an undo is kept, since another replica may not have written the edit yet.
const UNDO_LIFE: SignedDuration = SignedDuration::from_mins(2);

/// The most entries that wait, in all namespaces together.
const MAX_WAITING: usize = 16_000;
/// Past this many, only users with fewer than `FEW` waiting entries may add more.
const MAX_WAITING_FOR_ALL: usize = 12_000;
const FEW: usize = 100;
/// The most waiting entries of one user in one namespace, which is about what a history holds.
const MAX_WAITING_IN_NAMESPACE: usize = 500;
/// The most objects of one namespace whose takeovers may wait.
const MAX_TAKEN_IN_NAMESPACE: usize = 300;
const MAX_TAKEN: usize = 4000;
const MAX_NAMESPACES: usize = 20_000;
const MAX_UNDONE_PATHS: usize = 10_000;
const MAX_SYNCED_BYTES: usize = 4 << 20;

/// An object as a sync sent it, which is all that the guard sees of the kinds that it may not read.
pub struct Synced {
    pub object: ObjectRef,
    pub text: String,
    pub is_replace: bool,
    pub ending: Ending,
}

#[derive(Default)]
pub struct PendingEdits {
    /// By a hash that their repeats share.
    pub entries: HashMap<u64, Entry>,
    pub dropped: HashMap<String, u64>,
    /// These and the next two are by [`object_hash`].
    pub synced: HashMap<u64, Synced>,
    pub to_look_at: HashSet<u64>,
    pub takeovers: HashMap<u64, Vec<Taken>>,
    by_user: HashMap<String, usize>,
}

/// One live hidden edit, for the metrics. Under an exception it counts only from `excepted_until` on.
pub struct Counted {
    pub application: AppName,
    pub severity: Severity,
    pub excepted_until: Option<Timestamp>,
}

pub struct Summary {
    open_objects: HashSet<u64>,
    /// The objects with takeovers, each with those of Git's fields. Admission needs no others.
    gits_fields: HashMap<u64, Vec<Taken>>,
    revisit_at: Option<Timestamp>,
    pub drift: Vec<Counted>,
    /// The objects made by hand, each with the end of its exception.
    pub unmanaged: Vec<(Severity, Option<Timestamp>)>,
}

impl Summary {
    pub fn of(history: &History, retention: SignedDuration, now: Timestamp) -> Self {
        let open = || history.entries.iter().filter(|it| it.is_open());
        let is_unsettled = open().any(|it| it.state == State::Attempted || it.is_grant());
        let times = history.entries.iter().filter_map(Entry::ages_from);
        let oldest = times.chain(history.dropped.values().map(|it| it.time)).min();
        let expiry = oldest.and_then(|it| it.checked_add(retention).ok());
        let counted = open().filter(|it| it.is_drift(Timestamp::MAX)).filter_map(|it| {
            let excepted_until = it.exception.as_ref().map(|it| it.expires_at);
            let counted = Counted {
                application: it.application.clone()?,
                severity: it.finding.severity,
                excepted_until,
            };
            Some(((&it.uid, &it.finding.path), counted))
        });
        let unmanaged = open().filter(|it| it.finding.unmanaged && it.is_counted(Timestamp::MAX));
        let unmanaged = unmanaged
            .map(|it| (it.finding.severity, it.exception.as_ref().map(|it| it.expires_at)));
        // A Secret's key names that are stored unencrypted get encrypted by the next update.
        let has_plain_keys =
            history.entries.iter().any(|it| Seal::of(&it.object, &it.uid).is_some());
        Self {
            unmanaged: unmanaged.collect(),
            gits_fields: gits_fields(&history.takeovers),
            open_objects: open().map(|it| object_hash(&it.object)).collect(),
            revisit_at: if is_unsettled || has_plain_keys {
                Some(after(now, REVISIT))
            } else {
                expiry
            },
            drift: counted.collect::<BTreeMap<_, _>>().into_values().collect(),
        }
    }
}

fn gits_fields<'a>(takeovers: impl IntoIterator<Item = &'a Taken>) -> HashMap<u64, Vec<Taken>> {
    let mut by_object = HashMap::<_, Vec<_>>::new();
    for taken in takeovers {
        let of_object = by_object.entry(object_hash(&taken.object)).or_default();
        if taken.takeover.is_from_git() {
            of_object.push(taken.clone());
        }
    }
    by_object
}

#[derive(Default)]
struct NamespaceQueue {
    pending: PendingEdits,
    due: Option<Timestamp>,
    summary: Option<Summary>,
    /// The objects of the entries that `take` last handed out, which the summary may not have yet.
    being_written: HashSet<u64>,
    /// The same for takeovers.
    gits_fields: HashMap<u64, Vec<Taken>>,
}

impl NamespaceQueue {
    fn wake(&mut self, now: Timestamp) {
        self.due.get_or_insert_with(|| after(now, DELAY));
    }

    fn next_update(&self) -> Option<Timestamp> {
        self.due.into_iter().chain(self.summary.as_ref().and_then(|it| it.revisit_at)).min()
    }
}

#[derive(Default)]
pub struct WriteQueue {
    by_namespace: HashMap<String, NamespaceQueue>,
    /// The oldest first.
    undos: VecDeque<Arc<Undo>>,
    undone_paths: usize,
    by_user: HashMap<String, usize>,
    waiting: usize,
    taken: usize,
    synced_bytes: usize,
}

fn after(time: Timestamp, span: SignedDuration) -> Timestamp {
    time.saturating_add(span).unwrap_or(time)
}

impl WriteQueue {
    /// The waiting entry with this `key`, once it has counted a repeat.
    pub fn repeat(&mut self, namespace: &str, key: u64, now: Timestamp) -> Option<&mut Entry> {
        let entry = self.by_namespace.get_mut(namespace)?.pending.entries.get_mut(&key)?;
        entry.first_time.get_or_insert(entry.time);
        (entry.count, entry.time) = (entry.count + 1, now);
        Some(entry)
    }

    pub fn add_takeover(&mut self, taken: Taken) {
        if self.taken >= MAX_TAKEN {
            return;
        }
        let queue = self.by_namespace.entry(taken.object.namespace.clone()).or_default();
        queue.wake(taken.time);
        let (waiting, hash) = (&mut queue.pending.takeovers, object_hash(&taken.object));
        if waiting.len() < MAX_TAKEN_IN_NAMESPACE || waiting.contains_key(&hash) {
            let of_object = waiting.entry(hash).or_default();
            self.taken -= of_object.len();
            add_takeover(of_object, taken);
            self.taken += of_object.len();
        }
    }

    /// The takeovers of Git's fields in `object`, stored or waiting, that no apply has ended.
    pub fn gits_fields(&self, object: &ObjectRef) -> Vec<Taken> {
        let Some(queue) = self.by_namespace.get(&object.namespace) else {
            return Vec::new();
        };
        let hash = object_hash(object);
        let stored = queue.summary.as_ref().and_then(|it| it.gits_fields.get(&hash));
        let all = [stored, queue.gits_fields.get(&hash), queue.pending.takeovers.get(&hash)];
        let applied = queue.pending.synced.get(&hash).filter(|it| !it.is_replace);
        let is_current = |it: &&Taken| {
            it.takeover.is_from_git() && applied.is_none_or(|sync| sync.ending.time < it.time)
        };
        all.into_iter().flatten().flatten().filter(is_current).cloned().collect()
    }

    pub fn has_room(&self, namespace: &str, user: &str) -> bool {
        let here = self.by_namespace.get(namespace).and_then(|it| it.pending.by_user.get(user));
        let is_modest = self.by_user.get(user).is_none_or(|it| *it < FEW);
        self.waiting < if is_modest { MAX_WAITING } else { MAX_WAITING_FOR_ALL }
            && here.is_none_or(|it| *it < MAX_WAITING_IN_NAMESPACE)
    }

    pub fn add(&mut self, key: u64, mut entry: Entry) {
        let queue = self.by_namespace.entry(entry.object.namespace.clone()).or_default();
        queue.wake(entry.time);
        queue.pending.to_look_at.extend(entry.is_open().then(|| object_hash(&entry.object)));
        // An entry that is put back may find a later repeat of itself waiting.
        if let Some(later) = queue.pending.entries.get_mut(&key) {
            later.first_time = entry.first_time.take().or(Some(entry.time));
            later.count += entry.count;
            return;
        }
        *queue.pending.by_user.entry(entry.user.clone()).or_default() += 1;
        *self.by_user.entry(entry.user.clone()).or_default() += 1;
        self.waiting += 1;
        queue.pending.entries.insert(key, entry);
    }

    pub fn count_dropped(&mut self, namespace: &str, user: &str, count: u64, now: Timestamp) {
        if self.by_namespace.len() < MAX_NAMESPACES || self.by_namespace.contains_key(namespace) {
            let queue = self.by_namespace.entry(namespace.to_owned()).or_default();
            if queue.pending.dropped.len() < FEW || queue.pending.dropped.contains_key(user) {
                *queue.pending.dropped.entry(user.to_owned()).or_default() += count;
            }
            queue.wake(now);
        }
    }

    pub fn add_undo(&mut self, undo: Undo) {
        let now = undo.ending.time;
        if let Some(queue) = self.by_namespace.get_mut(&undo.object.namespace) {
            queue.wake(now);
        }
        self.undone_paths += undo.paths.len() + undo.parts.len();
        self.undos.push_back(Arc::new(undo));
        self.forget_undos(now);
    }

    fn forget_undos(&mut self, now: Timestamp) {
        while let Some(oldest) = self.undos.front()
            && (self.undone_paths > MAX_UNDONE_PATHS || after(oldest.ending.time, UNDO_LIFE) < now)
        {
            self.undone_paths -= oldest.paths.len() + oldest.parts.len();
            self.undos.pop_front();
        }
    }

    pub fn undos(&self, namespace: &str) -> Vec<Arc<Undo>> {
        self.undos.iter().filter(|it| it.object.namespace == namespace).cloned().collect()
    }

    /// Whether any edit of `object` is known that may still be live, or any takeover.
    pub fn is_edited(&self, object: &ObjectRef) -> bool {
        self.by_namespace.get(&object.namespace).is_some_and(|queue| {
            let hash = object_hash(object);
            queue.pending.to_look_at.contains(&hash)
                || queue.being_written.contains(&hash)
                || queue.pending.takeovers.contains_key(&hash)
                || queue.gits_fields.contains_key(&hash)
                || queue.summary.as_ref().is_some_and(|it| {
                    it.open_objects.contains(&hash) || it.gits_fields.contains_key(&hash)
                })
        })
    }

    pub fn add_synced(&mut self, namespace: &str, object: u64, synced: Synced) {
        let queue = self.by_namespace.entry(namespace.to_owned()).or_default();
        queue.wake(synced.ending.time);
        queue.pending.to_look_at.insert(object);
        let is_newer =
            queue.pending.synced.get(&object).is_none_or(|it| it.ending.time < synced.ending.time);
        if is_newer && self.synced_bytes + synced.text.len() <= MAX_SYNCED_BYTES {
            self.synced_bytes += synced.text.len();
            self.synced_bytes -=
                queue.pending.synced.insert(object, synced).map_or(0, |it| it.text.len());
        }
    }

    pub fn look_again(&mut self, namespace: &str, objects: &[u64], now: Timestamp) {
        if let Some(queue) = self.by_namespace.get_mut(namespace)
            && !objects.is_empty()
        {
            queue.pending.to_look_at.extend(objects);
            queue.wake(now);
        }
    }

    /// The namespaces to update, the one that has waited longest first. In a `hurry`, none has to wait.
    pub fn due(&mut self, now: Timestamp, hurry: bool) -> Vec<String> {
        self.forget_undos(now);
        self.by_namespace.retain(|_, it| it.due.is_some() || it.summary.is_some());
        let time = |queue: &NamespaceQueue| {
            if hurry { queue.due } else { queue.next_update().filter(|it| *it <= now) }
        };
        let mut due = Vec::from_iter(
            self.by_namespace.iter().filter_map(|(name, it)| Some((time(it)?, name))),
        );
        due.sort();
        due.into_iter().map(|(_, name)| name.clone()).collect()
    }

    /// Hands out all that waits for `namespace`. If the write fails, `put_back` takes it again.
    pub fn take(&mut self, namespace: &str, now: Timestamp) -> PendingEdits {
        let Some(queue) = self.by_namespace.get_mut(namespace) else {
            return PendingEdits::default();
        };
        queue.due = None;
        if let Some(time) = queue.summary.as_mut().and_then(|it| it.revisit_at.as_mut()) {
            *time = after(now, REVISIT).max(*time);
        }
        let pending = std::mem::take(&mut queue.pending);
        let open = pending.entries.values().filter(|it| it.is_open());
        queue.being_written = open.map(|it| object_hash(&it.object)).collect();
        queue.gits_fields = gits_fields(pending.takeovers.values().flatten());
        self.taken -= pending.takeovers.values().map(Vec::len).sum::<usize>();
        for (user, count) in &pending.by_user {
            self.by_user.entry(user.clone()).and_modify(|it| *it -= count);
        }
        self.by_user.retain(|_, count| *count > 0);
        self.waiting -= pending.entries.len();
        self.synced_bytes -= pending.synced.values().map(|it| it.text.len()).sum::<usize>();
        pending
    }

    /// For edits that could not be written this time. What `was_refused` is tried again less often.
    pub fn put_back(
        &mut self,
        namespace: &str,
        pending: PendingEdits,
        was_refused: bool,
        now: Timestamp,
    ) {
        let queue = self.by_namespace.entry(namespace.to_owned()).or_default();
        queue.due = Some(after(now, if was_refused { REVISIT } else { DELAY }));
        for taken in pending.takeovers.into_values().flatten() {
            self.add_takeover(taken);
        }
        self.look_again(namespace, &Vec::from_iter(pending.to_look_at), now);
        for (key, entry) in pending.entries {
            self.add(key, entry);
        }
        for (user, count) in pending.dropped {
            self.count_dropped(namespace, &user, count, now);
        }
        for (object, synced) in pending.synced {
            self.add_synced(namespace, object, synced);
        }
    }

    pub fn set_summary(&mut self, namespace: &str, summary: Option<Summary>, now: Timestamp) {
        let queue = self.by_namespace.entry(namespace.to_owned()).or_default();
        // The stored history has caught up with what was being written.
        let written_at = |all: Option<&Vec<Taken>>| all?.iter().map(|it| it.time).max();
        queue.gits_fields.retain(|hash, taken| {
            written_at(Some(taken))
                > written_at(summary.as_ref().and_then(|it| it.gits_fields.get(hash)))
        });
        queue.summary = summary;
        // Another replica may just have written the edit that one of these undoes.
        if self.undos.iter().any(|it| it.object.namespace == namespace) {
            queue.wake(now);
        }
    }

    pub fn forget_summaries(&mut self, is_listed: impl Fn(&str) -> bool) {
        for (_, queue) in self.by_namespace.iter_mut().filter(|(name, _)| is_listed(name)) {
            queue.summary = None;
        }
    }

    pub fn summaries(&self) -> impl Iterator<Item = (&String, &Summary)> {
        self.by_namespace.iter().filter_map(|(name, queue)| Some((name, queue.summary.as_ref()?)))
    }

    pub fn open_objects(&self) -> Vec<(String, Vec<u64>)> {
        self.summaries()
            .map(|(name, it)| (name.clone(), it.open_objects.iter().copied().collect()))
            .collect()
    }

    /// How many entries wait to be written.
    pub fn waiting(&self) -> usize {
        self.waiting
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::Document;

    #[test]
    fn an_object_counts_as_edited_while_its_entry_is_being_written() {
        let text = include_str!("../../../tests/fixtures/history-format-1.json");
        let history = History::read(Document::parse(text).unwrap().root()).unwrap();
        let entry = history.entries.into_iter().find(Entry::is_open).unwrap();
        let (object, now) = (entry.object.clone(), entry.time);
        let mut queue = WriteQueue::default();
        queue.add(0, entry);
        queue.take(&object.namespace, now);
        assert!(queue.is_edited(&object));
        queue.take(&object.namespace, now);
        assert!(!queue.is_edited(&object));
    }
}
