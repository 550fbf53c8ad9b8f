//! Holds a history against the objects themselves, since admission sees only attempts.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use http::StatusCode;
use jiff::Timestamp;

use super::Keeper;
use super::slots::News;
use crate::argo::Fact;
use crate::cluster::api;
use crate::history::{Ending, Entry, Finder, History, Sighting, State, Undo, object_hash};
use crate::json::{Document, Json};
use crate::judge::author::status_writers;
use crate::judge::{Facts, Fate, Inputs, PastEdits, Subject, Writers};
use crate::object::{ObjectRef, Path};
use crate::sealing;

impl Keeper {
    pub(super) async fn look(&self, namespace: &str, history: &mut History, news: &News) {
        let undos = self.slots.lock().undos(namespace);
        let undone: HashSet<_> = undos.iter().map(|it| object_hash(&it.object)).collect();
        for synced in news.synced.values() {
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
            let synced = news.synced.get(&object_hash(&entry.object));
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
            if !is_unsettled && !undone.contains(&hash) && !news.to_look_at.contains(&hash) {
                continue;
            }
            let part = parts.entry(hash).or_default();
            if let Some(synced) = news.synced.get(&hash)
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
            if self.reads.try_spend() {
                still_there.extend(self.read_and_settle(&mut entries, part).await);
            } else if !is_unsettled {
                put_off.push(hash);
            }
        }
        self.slots.lock().look_again(namespace, &put_off, Timestamp::now());
        for undo in undos.iter().filter(|undo| !still_there.iter().any(|it| it.refutes(undo))) {
            history.apply(undo);
        }
    }

    async fn read_and_settle(&self, entries: &mut [&mut Entry], part: &History) -> Vec<StillThere> {
        let Some(Entry { object, resource, .. }) = entries.first().map(|it| &**it) else {
            return Vec::new();
        };
        let version = object.api_version.rsplit('/').next().unwrap_or_default();
        let path = api::member(
            &api::collection(object.group(), version, &object.namespace, resource),
            &object.name,
        );
        let fates = match api::find(&self.client, &path, api::JSON).await {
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
        for (entry, fate) in entries.iter_mut().zip(fates) {
            match fate {
                Some(Fate::Live { written_at: Some(written_at), .. }) => {
                    still_there.push(StillThere {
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
    ) -> Vec<Option<Fate>> {
        let uid = object.and_then(|it| it.str_at(&["metadata", "uid"])).unwrap_or_default();
        let mut part = part.clone();
        sealing::open(&mut part, &uid);
        for entry in entries.iter_mut() {
            sealing::open_entry(entry, &uid);
        }
        let fates = self.settle_opened(entries, part.past_edits(&uid), object, ending);
        for entry in entries {
            sealing::seal_entry(entry);
        }
        fates
    }

    fn settle_opened(
        &self,
        entries: &mut [&mut Entry],
        past: PastEdits,
        object: Option<Json<'_>>,
        ending: &Ending,
    ) -> Vec<Option<Fate>> {
        let Some((object, first)) = object.zip(entries.first()) else {
            return Entry::settle(entries, Sighting::Absent, ending, Finder::Guard);
        };
        let (installation, reference) = (self.baselines.installation(), first.object.clone());
        let schema = self.caches.schemas.cached(&reference, &first.resource);
        let listing = |it: &_| self.baselines.listing(it);
        let subject = Subject::of(object, reference.clone(), &installation, listing)
            .or_else(|| Subject::with_lost_mark(object, reference.clone(), &installation, listing));
        let Some(subject) = subject else {
            let uid = object.str_at(&["metadata", "uid"]).unwrap_or_default();
            return Entry::settle(entries, Sighting::Unmanaged(&uid), ending, Finder::Guard);
        };
        let (policies, labels) = (
            self.caches.policies.snapshot(),
            self.caches.namespaces.at_hand(&subject.policy_namespace),
        );
        let facts = Facts {
            installation: &installation,
            policies: &policies,
            unread_policies: &[],
            namespace_labels: Fact::or_unavailable(labels.as_deref()),
            schema: Fact::or_unavailable(
                schema.as_ref().and_then(|it| it.kind(&reference.api_version, &reference.kind)),
            ),
            argo: match ending.by {
                Some(_) => self.baselines.settings(&subject.application, &reference),
                None => self.baselines.facts(&subject.application, &reference),
            },
            writers: Writers {
                controllers: status_writers(object),
                past: Some(Arc::new(past)),
                ..Writers::default()
            },
            now: Timestamp::now(),
        };
        Entry::settle(
            entries,
            Sighting::Managed(&Inputs::new(&subject, object, facts)),
            ending,
            Finder::Guard,
        )
    }
}

/// An edit that was just seen live.
struct StillThere {
    object: ObjectRef,
    path: Path,
    written_at: Timestamp,
}

impl StillThere {
    /// An undo is an attempt too. It has failed if what it undid is there, and was not written since.
    fn refutes(&self, undo: &Undo) -> bool {
        self.written_at.as_second() < undo.ending.time.as_second()
            && Entry::object_key(&self.object) == Entry::object_key(&undo.object)
            && undo.paths.iter().any(|it| self.path.starts_with(it))
    }
}
