//! The history's work while a request waits for its answer. A repeat costs a hash and an increment.
//!
//! It queues the request's edits, the earlier edits that it undoes, and its takeovers: the fields whose
//! ownership it takes from Argo CD or from a program. To seal is to encrypt the names of a Secret's keys.

use std::cell::LazyCell;
use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use jiff::Timestamp;
use serde::Deserialize;

use super::HistoryWriter;
use super::queue::Synced;
use crate::argo::{EXPOSED_MANAGER, is_argo_manager, service_account};
use crate::compare::{Change, Finding, Visibility};
use crate::history::{EndedBy, Ending, Entry, History, State, Taken, Undo, object_hash};
use crate::json::Json;
use crate::json::text::shortened;
use crate::judge::author::{FIX_MANAGER, Requester, is_interface, is_whole_sync};
use crate::judge::{
    Author, Decision, Judgement, ManagerTimes, Operation, PastEdits, Request, Subject,
};
use crate::object::{ObjectRef, Owner, Owners, Path, Segment, before_index};
use crate::policy::Grant;
use crate::sealing::{self, Seal};

const MAX_TEXT_BYTES: usize = 256;
/// An edit with a longer path counts as dropped: a part of the path would stand for too much.
const MAX_PATH_BYTES: usize = 1024;

fn short(text: &str) -> String {
    shortened(text, MAX_TEXT_BYTES).into_owned()
}

fn is_too_long(subject: &Subject, request: &Request<'_>, path: &Path) -> bool {
    let ObjectRef { api_version, kind, namespace, name } = &subject.object;
    let application = subject.application.as_str();
    let names =
        [api_version, kind, namespace, name, &subject.uid, application, &request.resource.name];
    names.iter().any(|it| it.len() > MAX_PATH_BYTES)
        || path.iter().map(Segment::text_len).sum::<usize>() > MAX_PATH_BYTES
}

impl HistoryWriter {
    pub fn observe(
        &self,
        request: &Request<'_>,
        subject: &Subject,
        mut judgement: Judgement,
        requester: &Requester,
        now: Timestamp,
    ) {
        self.add_edits(request, subject, &judgement, requester.author, now);
        if judgement.verdict.as_ref().is_some_and(|it| it.decision == Decision::Denied) {
            return;
        }
        let object = &subject.object;
        for mut takeover in std::mem::take(&mut judgement.takeovers) {
            takeover.fields.retain(|path, _| !is_too_long(subject, request, path));
            takeover.manager = short(&takeover.manager);
            let mut taken =
                Taken { time: now, object: object.clone(), uid: subject.uid.clone(), takeover };
            sealing::seal_takeover(&mut taken);
            self.queue.lock().add_takeover(taken);
        }

        let is_sync = requester.author == Author::Sync;
        let is_edited = || self.queue.lock().is_edited(object);
        let ending = || {
            let undoer = if is_sync && (requester.is_known_account() || is_whole_sync(request)) {
                EndedBy::Sync
            } else if request.manager.as_deref() == Some(FIX_MANAGER) {
                EndedBy::Fix
            } else {
                EndedBy::Edit
            };
            Ending::by(undoer, &short(&request.user), now)
        };
        let (mut paths, parts) = (judgement.undone, judgement.removed_parts);
        let deleted = request.operation == Operation::Delete;
        // A delete undoes every edit of the object, which the empty path stands for.
        if deleted && is_edited() {
            paths.push(Path::default());
        }
        if !paths.is_empty() || !parts.is_empty() {
            let ending = Ending { deleted, ..ending() };
            let mut undo =
                Undo { object: object.clone(), uid: subject.uid.clone(), paths, parts, ending };
            if let Some(seal) = Seal::of(object, &subject.uid) {
                undo.paths = undo.paths.iter().map(|path| seal.seal_path(path)).collect();
                undo.uid = seal.uid();
            }
            self.queue.lock().add_undo(undo);
        }
        // The object as a sync sent it shows which edits the sync has ended.
        if let Some(new) = request.object
            && is_sync
            && is_edited()
            && !writes_only_status(request)
        {
            let synced = Synced {
                object: object.clone(),
                text: new.raw().to_owned(),
                is_replace: request.manager.is_none() && is_whole_sync(request),
                ending: ending(),
            };
            self.queue.lock().add_synced(&object.namespace, object_hash(object), synced);
        }
    }

    /// The fields of `subject` that Argo CD owned until an edit took them over, if there are any.
    pub fn gits_fields(&self, subject: &Subject) -> Option<PastEdits> {
        let takeovers = self.queue.lock().gits_fields(&subject.object);
        if takeovers.is_empty() {
            return None;
        }
        let mut history = History::default();
        history.takeovers = takeovers;
        sealing::open(&mut history, &subject.uid);
        Some(history.past_edits(&subject.uid))
    }

    fn add_edits(
        &self,
        request: &Request<'_>,
        subject: &Subject,
        judgement: &Judgement,
        author: Author,
        now: Timestamp,
    ) {
        let verdict = judgement.verdict.as_ref();
        let is_denied = verdict.is_some_and(|it| it.decision == Decision::Denied);
        let decided =
            verdict.iter().flat_map(|it| it.findings.iter().zip(it.decisions.iter().copied()));
        let allowed = judgement.allowed.iter().map(|it| (it, Decision::Allowed));

        let (object, user) = (&subject.object, &request.user);
        // An interface, such as Argo CD's UI, writes for many people under one account. So only its edits
        // within one second count as repeats.
        let is_click = service_account(user).is_some_and(|(_, name)| is_interface(name));
        let click = is_click.then(|| now.as_second());
        let manager = LazyCell::new(|| {
            let mut managers = request.managers().into_iter();
            managers.find(|it| it != EXPOSED_MANAGER && !is_argo_manager(it)).map(|it| short(&it))
        });
        for (finding, decision) in decided.chain(allowed).filter(|(it, _)| !it.routine) {
            let decision = if is_denied { Decision::Denied } else { decision };
            let grant = match decision {
                Decision::Excepted => verdict.and_then(|it| it.exception.as_ref()),
                _ => None,
            };
            let checksums = judgement.checksums.get(&finding.path);
            let manager_times = match checksums {
                None if !is_denied => manager.as_deref().and_then(|it| manager_times(request, it)),
                _ => None,
            };
            // In a list without keys, different items come to the same position, so checksums tell them
            // apart.
            let is_in_list = before_index(&finding.path).len() < finding.path.len();
            let items = if is_in_list { checksums } else { None };
            let writer = (user, &*manager, click);
            let edit = (object, &subject.uid, finding, items, decision, grant.map(|it| &it.name));
            let key = FixedState::default().hash_one((writer, edit));

            let mut queue = self.queue.lock();
            if let Some(entry) = queue.repeat(&object.namespace, key, now) {
                entry.checksums = checksums.cloned();
                let before = entry.manager_times.and_then(|it| it.before);
                entry.manager_times = manager_times.map(|it| ManagerTimes { before, ..it });
                continue;
            }
            let user = short(user);
            if is_too_long(subject, request, &finding.path)
                || !queue.has_room(&object.namespace, &user)
            {
                self.dropped.inc();
                queue.count_dropped(&object.namespace, &user, 1, now);
                continue;
            }
            let entry = Entry {
                manager: manager.clone(),
                author: Some(author),
                checksums: checksums.cloned(),
                manager_times,
                application: subject.has_application().then(|| subject.application.clone()),
                exception: grant.map(|it| Grant { reason: short(&it.reason), ..it.clone() }),
                ..attempt(request, object.clone(), &subject.uid, finding.clone(), decision, now)
            };
            queue.add(key, entry);
        }
    }

    /// Queues an entry for the exception that `request` creates.
    pub fn observe_grant(&self, request: &Request<'_>, now: Timestamp) -> Option<()> {
        let text = |parent, key| request.object?.str_at(&[parent, key]).map(|it| short(&it));
        let (object, uid) = (request.reference(), text("metadata", "uid")?);
        let expires_at =
            Timestamp::deserialize(request.object?.at(&["spec", "expiresAt"])?.to_value()).ok()?;
        let grant = Grant {
            name: short(&object.name),
            reason: text("spec", "reason")?,
            expires_at,
            uid: Some(uid.clone()),
        };
        let finding = Finding::new(Path::default(), Change::Created, Visibility::Visible);
        let entry = Entry {
            exception: Some(grant),
            ..attempt(request, object, &uid, finding, Decision::Granted, now)
        };
        let mut queue = self.queue.lock();
        queue
            .has_room(&entry.object.namespace, &entry.user)
            .then(|| queue.add(FixedState::default().hash_one(uid), entry))
    }
}

fn manager_times(request: &Request<'_>, manager: &str) -> Option<ManagerTimes> {
    let time_in = |object| {
        Owners::of(object).iter().filter(|it| it.manager == manager).filter_map(Owner::time).max()
    };
    Some(ManagerTimes { before: time_in(request.old_object), after: time_in(request.object)? })
}

/// Argo CD's controller writes an Application's status and operation all the time. That is no sync of the
/// Application object itself.
fn writes_only_status(request: &Request<'_>) -> bool {
    let Some((old, new)) = request.old_object.zip(request.object) else {
        return false;
    };
    let is_same = |names: &[&str]| old.at(names).map(Json::raw) == new.at(names).map(Json::raw);
    request.kind.name == "Application"
        && request.manager.is_none()
        && is_same(&["spec"])
        && is_same(&["metadata", "labels"])
}

/// An entry for an edit that has just been answered, with the optional fields left empty.
fn attempt(
    request: &Request<'_>,
    object: ObjectRef,
    uid: &str,
    finding: Finding,
    decision: Decision,
    now: Timestamp,
) -> Entry {
    Entry {
        time: now,
        first_time: None,
        user: short(&request.user),
        via: None,
        manager: None,
        author: None,
        checksums: None,
        manager_times: None,
        application: None,
        object,
        resource: request.resource.name.to_string(),
        uid: uid.to_owned(),
        finding,
        decision,
        count: 1,
        state: State::after(decision),
        excused: false,
        exception: None,
        ended: None,
    }
}
