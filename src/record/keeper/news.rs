//! The history's part on the request path. A repeat costs a hash and an increment.

use std::cell::LazyCell;
use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use jiff::Timestamp;
use serde::Deserialize;

use super::Keeper;
use super::slots::{Synced, object_hash};
use crate::argo::{EXPOSED_MANAGER, is_argo_manager};
use crate::compare::{Change, Finding, Visibility};
use crate::history::{Ending, Entry, State, Undo, Undoer};
use crate::json::text::shortened;
use crate::judge::controller::is_user_interface;
use crate::judge::{Decision, Judgement, Operation, Request, Subject};
use crate::object::{ObjectRef, Path, Segment};
use crate::policy::Grant;
use crate::rewrite::FIX_MANAGER;

const MAX_TEXT_BYTES: usize = 256;
/// An edit with a longer path counts as dropped: a part of the path would stand for too much.
const MAX_PATH_BYTES: usize = 1024;

fn short(text: &str) -> String {
    shortened(text, MAX_TEXT_BYTES).into_owned()
}

impl Keeper {
    pub fn observe(
        &self,
        request: &Request<'_>,
        subject: &Subject,
        judgement: Judgement,
        is_sync: bool,
        now: Timestamp,
    ) {
        let Judgement { verdict, allowed, mut undone } = judgement;
        let is_denied = verdict.as_ref().is_some_and(|it| it.decision == Decision::Denied);
        let decided =
            verdict.iter().flat_map(|it| it.findings.iter().zip(it.decisions.iter().copied()));
        let decided =
            decided.map(|(finding, it)| (finding, if is_denied { Decision::Denied } else { it }));
        let allowed = allowed.iter().filter(|_| !is_denied).map(|it| (it, Decision::Allowed));
        let grant = verdict.as_ref().and_then(|it| it.exception.as_ref());
        self.add_edits(
            request,
            subject,
            decided.chain(allowed).filter(|(it, _)| !it.routine),
            grant,
            now,
        );
        if is_denied {
            return;
        }
        let undoer = match request.manager.as_deref() {
            _ if is_sync => Undoer::Sync,
            Some(FIX_MANAGER) => Undoer::Fix,
            _ => Undoer::Edit,
        };
        let (object, ending) = (&subject.object, || Ending::by(undoer, &short(&request.user), now));
        let is_edited = || self.slots.lock().is_edited(object);
        if request.operation == Operation::Delete && is_edited() {
            undone.push(Path::default());
        }
        if !undone.is_empty() {
            self.slots.lock().add_undo(Undo {
                object: object.clone(),
                paths: undone,
                ending: ending(),
            });
        }
        if let Some(new) = request.object.filter(|_| is_sync && is_edited()) {
            let synced = Synced { text: new.raw().to_owned(), ending: ending() };
            self.slots.lock().add_synced(&object.namespace, object_hash(object), synced);
        }
    }

    fn add_edits<'a>(
        &self,
        request: &Request<'_>,
        subject: &Subject,
        edits: impl Iterator<Item = (&'a Finding, Decision)>,
        grant: Option<&Grant>,
        now: Timestamp,
    ) {
        let (object, user) = (&subject.object, &request.user);
        // Each click in Argo CD's UI may be another person's.
        let click = is_user_interface(user).then(|| now.as_second());
        let manager = LazyCell::new(|| {
            let mut managers = request.managers().into_iter();
            managers.find(|it| it != EXPOSED_MANAGER && !is_argo_manager(it)).map(|it| short(&it))
        });
        for (finding, decision) in edits {
            let grant = grant.filter(|_| decision == Decision::Excepted);
            let edit =
                (object, &subject.uid, user, click, finding, decision, grant.map(|it| &it.name));
            let (key, mut slots) = (FixedState::default().hash_one(edit), self.slots.lock());
            if slots.repeat(&object.namespace, key, now) {
                continue;
            }
            let user = short(user);
            let bytes: usize = finding.path.iter().map(Segment::text_len).sum();
            let names =
                [&object.api_version, &object.kind, &object.namespace, &object.name, &subject.uid];
            let bytes = names
                .iter()
                .map(|it| it.len())
                .chain([bytes, subject.application.as_str().len(), request.resource.name.len()])
                .max();
            if bytes > Some(MAX_PATH_BYTES) || !slots.has_room(&object.namespace, &user) {
                self.dropped.inc();
                slots.count_dropped(&object.namespace, &user, 1, now);
                continue;
            }
            let entry = Entry {
                manager: manager.clone(),
                application: Some(subject.application.clone()),
                exception: grant.map(|it| Grant { reason: short(&it.reason), ..it.clone() }),
                ..attempt(request, object.clone(), &subject.uid, finding.clone(), decision, now)
            };
            slots.add(key, entry);
        }
    }

    /// `request` creates an exception.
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
        let mut slots = self.slots.lock();
        slots
            .has_room(&entry.object.namespace, &entry.user)
            .then(|| slots.add(FixedState::default().hash_one(uid), entry))
    }
}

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
