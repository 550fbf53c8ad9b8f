//! Compares a history with the live objects, since admission sees only attempts, which may yet fail.
//!
//! To settle an entry is to decide whether its edit is live, gone or in Git. An undo is a request that
//! removed edits. The names of a Secret's keys are stored sealed, that is encrypted, and its uid opens them.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use http::StatusCode;
use jiff::Timestamp;

use super::HistoryWriter;
use super::queue::PendingEdits;
use crate::argo::Fact;
use crate::cluster::api;
use crate::history::{CheckedBy, Ending, Entry, History, Observation, State, Undo, object_hash};
use crate::json::{Document, Json};
use crate::judge::author::status_writers;
use crate::judge::{EditState, Facts, Inputs, PastEdits, Subject, Writers};
use crate::object::{ObjectRef, Path};
use crate::sealing;

impl HistoryWriter {
    /// Settles the entries that may have changed: first by what syncs sent, then by reading the objects, and
    /// last by the undos that those reads do not refute.
    pub(super) async fn look(
        &self,
        namespace: &str,
        history: &mut History,
        pending: &PendingEdits,
    ) {
        let undos = self.queue.lock().undos(namespace);
        let undone: HashSet<_> = undos.iter().map(|it| object_hash(&it.object)).collect();
        for synced in pending.synced.values() {
            if let Ok(document) = Document::parse(synced.text.as_str()) {
                let uid = document.root().str_at(&["metadata", "uid"]).unwrap_or_default();
                sealing::open(history, &uid);
                history.note_sync(
                    &synced.object,
                    document.root(),
                    synced.is_replace,
                    synced.ending.time,
                );
                sealing::seal(history);
            }
        }
        let mut parts = history.by_object();
        let mut by_object = BTreeMap::<_, Vec<_>>::new();
        for entry in &mut history.entries {
            // The sync that this replica saw may be what ended it, so it is settled again.
            let synced = pending.synced.get(&object_hash(&entry.object));
            if synced.is_some_and(|it| entry.is_unexplained_since(it.ending.time)) {
                (entry.state, entry.ended) = (State::Live, None);
            }
            if !entry.may_be_live() {
                continue;
            }
            by_object
                .entry((object_hash(&entry.object), entry.object.api_version.clone()))
                .or_default()
                .push(entry);
        }
        let (mut put_off, mut still_there) = (Vec::new(), Vec::new());
        for ((hash, _), mut entries) in by_object {
            let is_unsettled =
                entries.iter().any(|it| it.state == State::Attempted || it.is_grant());
            if !is_unsettled && !undone.contains(&hash) && !pending.to_look_at.contains(&hash) {
                continue;
            }
            let part = parts.entry(hash).or_default();
            if let Some(synced) = pending.synced.get(&hash)
                && let Ok(document) = Document::parse(synced.text.as_str())
            {
                // What somebody undid before the sync came is not the sync's doing.
                let is_for_sync = |entry: &&mut Entry| {
                    let came_first = |undo: &Arc<Undo>| {
                        undo.ending.time < synced.ending.time && undo.undoes(entry)
                    };
                    entry.is_open()
                        && entry.time < synced.ending.time
                        && !undos.iter().any(came_first)
                };
                let mut older: Vec<_> =
                    entries.iter_mut().map(|it| &mut **it).filter(is_for_sync).collect();
                self.settle(&mut older, part, Some(document.root()), &synced.ending);
                entries.retain(|it| it.may_be_live());
            }
            if self.closing.is_cancelled() || !self.caches.are_loaded() {
                continue;
            }
            // Past the rate limit an object is queued again. One that is unsettled is revisited anyway.
            if self.reads.try_spend() {
                still_there.extend(self.read_and_settle(&mut entries, part).await);
            } else if !is_unsettled {
                put_off.push(hash);
            }
        }
        self.queue.lock().look_again(namespace, &put_off, Timestamp::now());
        for undo in undos.iter().filter(|undo| !still_there.iter().any(|it| it.refutes(undo))) {
            history.apply(undo);
        }
    }

    /// Reads the object of `entries` and settles them. Returns the edits that are still in it.
    async fn read_and_settle(&self, entries: &mut [&mut Entry], part: &History) -> Vec<LiveEdit> {
        let Some(Entry { object, resource, .. }) = entries.first().map(|it| &**it) else {
            return Vec::new();
        };
        let version = object.api_version.rsplit('/').next().unwrap_or_default();
        let path = api::member(
            &api::collection(object.group(), version, &object.namespace, resource),
            &object.name,
        );
        let edit_states = match api::find(&self.client, &path, api::JSON).await {
            Ok(found) => self.settle(
                entries,
                part,
                found.as_ref().map(Document::root),
                &Ending::at(Timestamp::now()),
            ),
            Err(error) if error.is(StatusCode::FORBIDDEN) => vec![None; entries.len()],
            Err(_) => return Vec::new(),
        };
        let mut still_there = Vec::new();
        for (entry, edit_state) in entries.iter_mut().zip(edit_states) {
            match edit_state {
                Some(EditState::Live { written_at: Some(written_at), .. }) => {
                    still_there.push(LiveEdit {
                        object: entry.object.clone(),
                        path: entry.finding.path.clone(),
                        written_at,
                    });
                }
                // Where the object cannot tell, the request is the best evidence that there is.
                None if entry.is_open() => entry.state = State::Live,
                _ => {}
            }
        }
        still_there
    }

    /// `part` is what the history has of `object`. `ending` says who has written it, if a sync has.
    fn settle(
        &self,
        entries: &mut [&mut Entry],
        part: &History,
        object: Option<Json<'_>>,
        ending: &Ending,
    ) -> Vec<Option<EditState>> {
        let uid = object.and_then(|it| it.str_at(&["metadata", "uid"])).unwrap_or_default();
        let mut part = part.clone();
        sealing::open(&mut part, &uid);
        for entry in entries.iter_mut() {
            sealing::open_entry(entry, &uid);
        }
        let edit_states = self.settle_opened(entries, part.past_edits(&uid), object, ending);
        for entry in entries {
            sealing::seal_entry(entry);
        }
        edit_states
    }

    fn settle_opened(
        &self,
        entries: &mut [&mut Entry],
        past: PastEdits,
        object: Option<Json<'_>>,
        ending: &Ending,
    ) -> Vec<Option<EditState>> {
        let Some((object, first)) = object.zip(entries.first()) else {
            return Entry::settle(entries, Observation::Absent, ending, CheckedBy::Guard);
        };
        let (installation, reference) = (self.baselines.installation(), first.object.clone());
        let schema = self.caches.schemas.cached(&reference, &first.resource);
        let listing = |it: &_| self.baselines.listing(it);
        let subject = Subject::of(object, reference.clone(), &installation, listing)
            .or_else(|| Subject::with_lost_mark(object, reference.clone(), &installation, listing));
        let Some(subject) = subject else {
            let uid = object.str_at(&["metadata", "uid"]).unwrap_or_default();
            return Entry::settle(entries, Observation::Unmanaged(&uid), ending, CheckedBy::Guard);
        };
        let (policies, labels) = (
            self.caches.policies.snapshot(),
            self.caches.namespaces.at_hand(&subject.policy_namespace),
        );
        // A sync itself says what Git declares, so only Argo CD's settings are needed for one.
        let argo = match ending.by {
            Some(_) => self.baselines.settings(&subject.application, &reference),
            None => self.baselines.facts(&subject.application, &reference),
        };
        let facts = Facts::new(&installation, &policies, Timestamp::now())
            .with_namespace_labels(Fact::or_unavailable(labels.as_deref()))
            .with_schema(schema.as_deref(), &reference)
            .with_argo(argo)
            .with_writers(Writers {
                controllers: status_writers(object),
                past: Some(Arc::new(past)),
                ..Writers::default()
            });
        Entry::settle(
            entries,
            Observation::Managed(&Inputs::new(&subject, object, facts)),
            ending,
            CheckedBy::Guard,
        )
    }
}

/// An edit that was just seen live.
struct LiveEdit {
    object: ObjectRef,
    path: Path,
    written_at: Timestamp,
}

impl LiveEdit {
    /// An undo is an attempt too. It has failed if what it undid is there, and was not written since.
    fn refutes(&self, undo: &Undo) -> bool {
        self.written_at.as_second() < undo.ending.time.as_second()
            && Entry::object_key(&self.object) == Entry::object_key(&undo.object)
            && undo.paths.iter().any(|it| self.path.starts_with(it))
    }
}
