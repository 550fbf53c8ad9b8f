//! One edit of one path, with its repeats.

use std::hash::{BuildHasher, Hash};

use foldhash::quality::FixedState;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::argo::AppName;
use crate::compare::{Change, Finding};
use crate::judge::{Decision, Fate, Inputs, fates};
use crate::object::ObjectRef;
use crate::policy::Grant;

/// The API server gives up on a request after this long.
const REQUEST_TIMEOUT: SignedDuration = SignedDuration::from_secs(60);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    /// That of the last repeat.
    pub time: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_time: Option<Timestamp>,
    pub user: String,
    /// Argo CD's account, where `user` is the person in its UI.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub via: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub manager: Option<String>,
    /// `None` for an exception.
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
    InGit,
    Denied,
}

impl State {
    /// As far as the guard's answer tells.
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
    pub by: Option<Undoer>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Undoer {
    Edit,
    Fix,
    Sync,
}

impl Ending {
    pub fn by(undoer: Undoer, user: &str, time: Timestamp) -> Self {
        Self { time, by: Some(undoer), user: Some(user.to_owned()) }
    }

    pub fn at(time: Timestamp) -> Self {
        Self { time, by: None, user: None }
    }
}

/// What a look for an entry's object found.
#[derive(Clone, Copy)]
pub enum Sighting<'a> {
    Absent,
    /// An object with this uid, which Argo CD does not manage.
    Unmanaged(&'a str),
    Managed(&'a Inputs<'a>),
}

/// Who holds an entry against its object.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Finder {
    /// What it concludes is stored, so it waits until an attempt can no longer succeed.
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
        let is_held = match self.decision {
            Decision::Recorded | Decision::Warned => true,
            Decision::Excepted => self.exception.as_ref().is_none_or(|it| it.expires_at <= now),
            _ => false,
        };
        is_held && self.state == State::Live && !self.excused && self.finding.is_hidden_drift()
    }

    /// `None` while it is kept for being live. A deleted object may stay away for good.
    pub fn ages_from(&self) -> Option<Timestamp> {
        let is_kept = self.is_open() && self.finding.change != Change::Deleted;
        (!is_kept).then(|| self.ended.as_ref().map_or(self.time, |it| it.time))
    }

    pub(super) fn end(&mut self, state: State, ending: Ending) {
        (self.state, self.ended, self.excused) = (state, Some(ending), false);
    }

    /// The same for its repeats.
    pub(super) fn identity(&self) -> impl Hash + Eq + use<> {
        let Self { user, via, object, uid, finding, decision, .. } = self;
        let exception = self.exception.as_ref().map(|it| &it.name);
        let state = Some(self.state).filter(|_| !self.is_open());
        let ending = self.ended.as_ref().map(|it| (it.by, &it.user));
        FixedState::default()
            .hash_one((user, via, object, uid, finding, decision, exception, state, ending))
    }

    pub(super) fn absorb(&mut self, earlier: &Self) {
        let first = |it: &Self| it.first_time.unwrap_or(it.time);
        self.first_time = Some(first(self).min(first(earlier)));
        self.count = self.count.saturating_add(earlier.count);
        if earlier.state == State::Live && self.state == State::Attempted {
            (self.state, self.excused) = (State::Live, earlier.excused);
        }
    }

    /// Brings the open `entries` of one object up to date with it. Returns what became of each,
    /// where that can be told.
    pub fn settle(
        entries: &mut [&mut Self],
        sighting: Sighting<'_>,
        ending: &Ending,
        finder: Finder,
    ) -> Vec<Option<Fate>> {
        let edits = Vec::from_iter(entries.iter().map(|it| (&it.finding, it.time)));
        let (uid, fates) = match sighting {
            Sighting::Absent => (None, Vec::new()),
            Sighting::Unmanaged(uid) => (Some(uid), Vec::new()),
            Sighting::Managed(inputs) => {
                (Some(inputs.subject.uid.as_str()), fates(inputs, &edits).unwrap_or_default())
            }
        };
        let settle = |(position, entry): (usize, &mut Self)| {
            let fate = entry.fate_by_identity(uid, ending.time).or(fates.get(position).copied())?;
            entry.meet(fate, ending, finder);
            Some(fate)
        };
        entries.iter_mut().map(|it| &mut **it).enumerate().map(settle).collect()
    }

    /// What follows from the uid that the object now has, whatever is in it.
    fn fate_by_identity(&self, uid: Option<&str>, now: Timestamp) -> Option<Fate> {
        let live_if = |is_live| {
            if is_live { Fate::Live { is_drift: true, written_at: None } } else { Fate::Gone }
        };
        let is_same = uid.is_some_and(|it| it == self.uid || self.uid.is_empty());
        match &self.exception {
            Some(grant) if self.is_grant() => Some(live_if(is_same && now < grant.expires_at)),
            _ if self.finding.change == Change::Deleted => Some(live_if(uid.is_none())),
            _ => (!is_same).then_some(Fate::Gone),
        }
    }

    fn meet(&mut self, fate: Fate, ending: &Ending, finder: Finder) {
        let is_unseen = self.state == State::Attempted && finder == Finder::Guard;
        let expiry = self.exception.as_ref().filter(|_| self.is_grant()).map(|it| it.expires_at);
        let ending =
            expiry.filter(|it| *it <= ending.time).map_or_else(|| ending.clone(), Ending::at);
        match fate {
            Fate::Live { is_drift, .. } => (self.state, self.excused) = (State::Live, !is_drift),
            _ if is_unseen
                && ending.by.is_none()
                && ending.time.duration_since(self.time) < REQUEST_TIMEOUT => {}
            Fate::Gone => self.end(State::Gone, ending),
            Fate::InGit => self.end(State::InGit, ending),
        }
    }
}
