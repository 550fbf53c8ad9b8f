//! An entry of the history: one edit of one path, with its repeats, and what has become of it.
//!
//! The creation of an exception is an entry too, and is called a grant. An entry of a Secret is sealed: the
//! name of its key is encrypted with the Secret's uid, and cannot be opened once that Secret is gone.

use std::hash::{BuildHasher, Hash};

use foldhash::quality::FixedState;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::SEALED;
use crate::argo::{AppName, service_account};
use crate::compare::{Change, Finding, Visibility};
use crate::judge::checksum::Checksums;
use crate::judge::{
    Author, Decision, EditState, EditToCheck, Inputs, ManagerTimes, PastEdit, edit_states,
};
use crate::object::{ObjectRef, Path, Segment, before_index};
use crate::policy::Grant;

/// The API server gives up on a request after this long.
const REQUEST_TIMEOUT: SignedDuration = SignedDuration::from_secs(60);

/// Added to the time of an entry without `manager_times`, before it is compared with managedFields. Those
/// count in whole seconds, and by the API server's clock.
const CLOCK_TOLERANCE: SignedDuration = SignedDuration::from_secs(2);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    /// The time of the last repeat.
    pub time: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_time: Option<Timestamp>,
    pub user: String,
    /// Argo CD's account, where `user` is the person in its UI.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub via: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub manager: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub author: Option<Author>,
    /// The checksums of what the last repeat wrote. They tell later whether the value is still the same.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checksums: Option<Checksums>,
    /// The field manager's time in managedFields before and after the edit. It stands in for checksums where
    /// there are none, as for a Secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub manager_times: Option<ManagerTimes>,
    /// `None` for an exception, and for an unmanaged object.
    pub application: Option<AppName>,
    pub object: ObjectRef,
    pub resource: String,
    pub uid: String,
    #[serde(flatten)]
    pub finding: Finding,
    pub decision: Decision,
    pub count: u64,
    pub state: State,
    /// It is live, and a scan would not report it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub excused: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exception: Option<Grant>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended: Option<Ending>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    /// The guard let it pass, and has not yet seen it stored.
    Attempted,
    Live,
    Gone,
    /// It is still there, and Git now declares it.
    InGit,
    Denied,
}

impl State {
    /// The state that follows from the guard's decision alone.
    pub fn after(decision: Decision) -> Self {
        match decision {
            Decision::Denied => Self::Denied,
            Decision::Cleaned => Self::Gone,
            _ => Self::Attempted,
        }
    }
}

/// When an edit stopped being drift, or an exception ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ending {
    /// Without `by`, it is when that was noticed.
    pub time: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<EndedBy>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// It went with its object, so a restore can bring it back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub deleted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EndedBy {
    Edit,
    Fix,
    Sync,
}

impl Ending {
    pub fn by(undoer: EndedBy, user: &str, time: Timestamp) -> Self {
        Self { time, by: Some(undoer), user: Some(user.to_owned()), deleted: false }
    }

    pub fn at(time: Timestamp) -> Self {
        Self { time, by: None, user: None, deleted: false }
    }
}

/// What a look for an entry's object found.
#[derive(Clone, Copy)]
pub enum Observation<'a> {
    Absent,
    /// An object with this uid, which Argo CD does not manage.
    Unmanaged(&'a str),
    Managed(&'a Inputs<'a>),
}

/// Who compares an entry with its live object.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CheckedBy {
    /// What the guard concludes is stored, so it ends an attempt only once that can no longer succeed.
    Guard,
    Command,
}

impl Entry {
    pub fn is_of(&self, object: &ObjectRef) -> bool {
        Self::object_key(&self.object) == Self::object_key(object)
    }

    /// An object is the same in each of its API versions.
    pub fn object_key(object: &ObjectRef) -> [&str; 4] {
        [&object.name, &object.kind, &object.namespace, object.group()]
    }

    pub fn is_open(&self) -> bool {
        matches!(self.state, State::Attempted | State::Live)
    }

    /// Whether it wrote a value, which has since been removed or replaced.
    pub(super) fn is_ended_write(&self) -> bool {
        self.state == State::Gone && matches!(self.finding.change, Change::Added | Change::Changed)
    }

    /// Whether it is open, or went with its object and may have come back with a restore.
    pub fn may_be_live(&self) -> bool {
        self.is_open() || (!self.is_grant() && self.ended.as_ref().is_some_and(|it| it.deleted))
    }

    /// The checksums of the items that it wrote, if it is an edit of a list without keys, such as `args`.
    pub(super) fn written_items(&self) -> Option<&Checksums> {
        let is_in_list = before_index(&self.finding.path).len() < self.finding.path.len();
        self.checksums.as_ref().filter(|it| is_in_list && !it.is_empty())
    }

    /// Whether it wrote items of such a list, and it was not its own user who took them out.
    pub(super) fn has_lost_its_items(&self) -> bool {
        let undoer = self.ended.as_ref().and_then(|it| it.user.as_ref());
        self.written_items().is_some() && undoer != Some(&self.user)
    }

    /// Whether its path has the name of a Secret's key that has not been opened.
    pub fn is_sealed(&self) -> bool {
        self.finding.path.last().and_then(Segment::name).is_some_and(|it| it.starts_with(SEALED))
    }

    /// Histories of driftlock 0.2.0 have no authors, and most can be told from the rest.
    pub fn author(&self) -> Option<Author> {
        if self.author.is_some() {
            self.author
        } else if self.decision == Decision::Trusted {
            Some(Author::Controller)
        } else {
            service_account(&self.user).is_none().then_some(Author::Person)
        }
    }

    pub(super) fn as_past_edit(&self) -> PastEdit {
        let after = self.time.saturating_add(CLOCK_TOLERANCE).unwrap_or(self.time);
        PastEdit {
            path: self.finding.path.clone(),
            time: self.time,
            user: self.user.clone(),
            author: self.author(),
            manager: self.manager.clone(),
            decision: self.decision,
            exception: self.exception.as_ref().map(|it| it.name.clone()),
            checksums: self.checksums.clone(),
            manager_times: self.manager_times.unwrap_or(ManagerTimes { before: None, after }),
        }
    }

    /// Whether it was found to have ended at `time` or later, by nobody known. One replica may see
    /// the result before the other can say who did it.
    pub fn is_unexplained_since(&self, time: Timestamp) -> bool {
        self.ended.as_ref().is_some_and(|end| end.user.is_none() && end.time >= time)
    }

    pub fn is_grant(&self) -> bool {
        self.decision == Decision::Granted
    }

    /// Whether it is hidden drift by `now`, as a scan would count it.
    pub fn is_drift(&self, now: Timestamp) -> bool {
        self.is_counted(now) && !self.finding.unmanaged
    }

    /// The same, or an unmanaged object.
    pub fn is_counted(&self, now: Timestamp) -> bool {
        let is_held = match self.decision {
            Decision::Recorded | Decision::Warned => true,
            Decision::Excepted => self.exception.as_ref().is_none_or(|it| it.expires_at <= now),
            _ => false,
        };
        is_held && self.state == State::Live && !self.excused && self.finding.is_hidden_drift()
    }

    /// The time from which its retention counts, or `None` for an open edit, which is kept. A delete ages
    /// even while it is open, since its object may stay away for good.
    pub fn ages_from(&self) -> Option<Timestamp> {
        let is_kept = self.is_open() && self.finding.change != Change::Deleted;
        (!is_kept).then(|| self.ended.as_ref().map_or(self.time, |it| it.time))
    }

    pub(super) fn end(&mut self, state: State, ending: Ending) {
        (self.state, self.ended, self.excused) = (state, Some(ending), false);
    }

    /// A key that its repeats share.
    pub(super) fn identity(&self) -> impl Hash + Eq + use<> {
        let Self { user, via, object, uid, finding, decision, .. } = self;
        let exception = self.exception.as_ref().map(|it| &it.name);
        let state = if self.is_open() { None } else { Some(self.state) };
        let ending = self.ended.as_ref().map(|it| (it.by, &it.user));
        let writer = (user, via, &self.manager);
        let edit = (object, uid, finding, self.written_items());
        FixedState::default().hash_one((writer, edit, decision, exception, state, ending))
    }

    pub(super) fn absorb(&mut self, earlier: &Self) {
        let first = |it: &Self| it.first_time.unwrap_or(it.time);
        self.first_time = Some(first(self).min(first(earlier)));
        self.count = self.count.saturating_add(earlier.count);
        if let Some((own, earlier)) = self.manager_times.as_mut().zip(earlier.manager_times)
            && own.before == Some(earlier.after)
        {
            own.before = earlier.before;
        }
        if earlier.state == State::Live && self.state == State::Attempted {
            (self.state, self.excused) = (State::Live, earlier.excused);
        }
    }

    /// Updates the `entries` of one object from the `observation` of it. Those that are over get `ending`.
    /// Callers pass only entries that `may_be_live`, so none is a denial.
    ///
    /// Returns what the object shows of each edit (an `EditState`), where that can be told. The entry's
    /// stored `State` follows from it.
    pub fn settle(
        entries: &mut [&mut Self],
        observation: Observation<'_>,
        ending: &Ending,
        checked_by: CheckedBy,
    ) -> Vec<Option<EditState>> {
        let (uid, edit_states) = match observation {
            Observation::Absent => (None, Vec::new()),
            Observation::Unmanaged(uid) => (Some(uid), Vec::new()),
            Observation::Managed(inputs) => {
                (Some(inputs.subject.uid.as_str()), Self::states_in(entries, inputs))
            }
        };
        let ending = Ending { deleted: uid.is_none(), ..ending.clone() };
        let mut settled = Vec::new();
        for (position, entry) in entries.iter_mut().enumerate() {
            let by_content = edit_states.get(position).copied().flatten();
            let is_managed = matches!(observation, Observation::Managed(_));
            let edit_state = entry.state_by_identity(uid, is_managed, ending.time).or(by_content);
            match (edit_state, uid) {
                // A restore brings an edit back in an object with a new uid, which reopens the entry.
                (Some(edit_state @ EditState::Live { .. }), Some(uid)) if !entry.uid.is_empty() => {
                    uid.clone_into(&mut entry.uid);
                    entry.apply_state(edit_state, &ending, checked_by);
                }
                (Some(edit_state), _) if entry.is_open() => {
                    entry.apply_state(edit_state, &ending, checked_by);
                }
                // A restore may have brought back the key of a deleted Secret, or it may not.
                (None, Some(_)) if entry.is_sealed() && checked_by == CheckedBy::Command => {
                    (entry.state, entry.ended) = (State::Attempted, None);
                }
                _ => {}
            }
            settled.push(edit_state);
        }
        settled
    }

    fn states_in(entries: &[&mut Self], inputs: &Inputs<'_>) -> Vec<Option<EditState>> {
        // The key of an earlier Secret cannot be opened. It is gone only if no key differs from Git.
        let any_key = Finding::new(Path::of_fields(&["data"]), Change::Changed, Visibility::Hidden);
        let edits = entries.iter().map(|entry| EditToCheck {
            finding: if entry.is_sealed() { &any_key } else { &entry.finding },
            time: entry.time,
            checksums: entry.checksums.as_ref(),
            is_of_predecessor: !entry.is_of_uid(&inputs.subject.uid),
        });
        let edit_states = edit_states(inputs, &Vec::from_iter(edits)).unwrap_or_default();
        let known = |(entry, edit_state): (&&mut Self, EditState)| match edit_state {
            _ if !entry.is_sealed() => Some(edit_state),
            EditState::Live { .. } => None,
            EditState::Gone | EditState::InGit => Some(EditState::Gone),
        };
        entries.iter().zip(edit_states).map(known).collect()
    }

    /// An entry that `driftlock log -f` made from the guard's printed records has no uid, and fits any.
    fn is_of_uid(&self, uid: &str) -> bool {
        self.uid == uid || self.uid.is_empty()
    }

    /// What follows from the uid that the object now has, whatever is in it.
    fn state_by_identity(
        &self,
        uid: Option<&str>,
        is_managed: bool,
        now: Timestamp,
    ) -> Option<EditState> {
        let live_if = |is_live| {
            if is_live {
                EditState::Live { is_drift: true, written_at: None }
            } else {
                EditState::Gone
            }
        };
        let is_same = uid.is_some_and(|it| self.is_of_uid(it));
        match &self.exception {
            Some(grant) if self.is_grant() => Some(live_if(is_same && now < grant.expires_at)),
            _ if self.finding.change == Change::Deleted => Some(live_if(uid.is_none())),
            _ if self.finding.unmanaged && is_managed => Some(EditState::InGit),
            _ if self.finding.unmanaged => Some(live_if(is_same)),
            // A restored object has a new uid, so only its content tells.
            _ if is_same || is_managed => None,
            _ => Some(EditState::Gone),
        }
    }

    fn apply_state(&mut self, edit_state: EditState, ending: &Ending, checked_by: CheckedBy) {
        let is_unseen = self.state == State::Attempted && checked_by == CheckedBy::Guard;
        let expiry =
            if self.is_grant() { self.exception.as_ref().map(|it| it.expires_at) } else { None };
        let ending =
            expiry.filter(|it| *it <= ending.time).map_or_else(|| ending.clone(), Ending::at);
        match edit_state {
            EditState::Live { is_drift, .. } => {
                (self.state, self.excused, self.ended) = (State::Live, !is_drift, None);
            }
            // The API server may yet store the edit, so it stays an attempt.
            _ if is_unseen
                && ending.by.is_none()
                && ending.time.duration_since(self.time) < REQUEST_TIMEOUT => {}
            EditState::Gone => self.end(State::Gone, ending),
            EditState::InGit => self.end(State::InGit, ending),
        }
    }
}
