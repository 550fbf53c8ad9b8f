//! `driftlock log`: who changed what, and whether it is still there.
//!
//! It reads the histories, which are the custom resources in which the guard stores recent edits. An entry is
//! sealed while the name of a Secret's key in it is encrypted, with a key from the Secret's uid.

mod from_records;

use std::collections::BTreeMap;

use futures::{StreamExt, stream};
use http::StatusCode;
use jiff::Timestamp;
use kube::Client;
use serde::{Serialize, Serializer};

use super::histories::Histories;
use super::inspector::NotJudged;
use super::scan::Selection;
use super::{Error, Inspector};
use crate::argo::AppName;
use crate::compare::Finding;
use crate::history::{CheckedBy, Dropped, Ending, Entry, History, Observation, State};
use crate::judge::{Author, Decision, whole_second};
use crate::object::ObjectRef;
use crate::policy::Grant;
use crate::sealing;
pub use from_records::{FromRecords, is_named};

const READS_AT_ONCE: usize = 8;

#[derive(Default, Serialize)]
pub struct Log {
    /// The oldest first.
    pub entries: Vec<Row>,
    pub dropped: Vec<DroppedEdits>,
    /// The histories that could not be read or written.
    pub warnings: Vec<String>,
}

pub struct Row {
    pub entry: Entry,
    /// Whether this command has compared it with the live object.
    pub is_checked: bool,
}

/// One user's edits that a history had no room for.
#[derive(Serialize)]
pub struct DroppedEdits {
    pub namespace: String,
    pub user: String,
    #[serde(flatten)]
    pub dropped: Dropped,
}

/// Which entries to show, by user and time. The objects are chosen by a `Selection`.
#[derive(Default)]
pub struct Filter {
    /// Empty for everybody.
    pub users: Vec<String>,
    pub since: Option<Timestamp>,
}

impl Filter {
    fn has_user(&self, user: &str) -> bool {
        self.users.is_empty() || self.users.iter().any(|it| it == user)
    }

    pub fn includes(&self, entry: &Entry) -> bool {
        // Unless it is known what ended an edit, the end's time says only when that was noticed.
        let last =
            entry.ended.as_ref().filter(|it| it.by.is_some()).map_or(entry.time, |it| it.time);
        // An edit that a policy allows is stored only for scans. `via` is Argo CD's account, if the user
        // edited in its UI.
        entry.decision != Decision::Allowed
            && (self.has_user(&entry.user)
                || entry.via.as_ref().is_some_and(|it| self.has_user(it)))
            && self.since.is_none_or(|since| last >= since)
    }
}

impl Log {
    pub fn of(mut entries: Vec<Entry>) -> Self {
        entries.sort_by_key(|it| it.time);
        let rows = entries.into_iter().map(|entry| Row { entry, is_checked: false });
        Self { entries: rows.collect(), ..Self::default() }
    }

    pub async fn read(
        client: &Client,
        selection: &Selection,
        filter: &Filter,
    ) -> Result<Self, Error> {
        let is_wanted =
            |it: &Entry| filter.includes(it) && selection.has(&it.object, it.application.as_ref());
        let keep = |history: History| {
            (Vec::from_iter(history.entries.into_iter().filter(is_wanted)), history.dropped)
        };
        let stored = Histories::read(client, selection.reach(), keep).await.map_err(|error| {
            if error.is(StatusCode::NOT_FOUND) { Error::NoHistory } else { Error::History(error) }
        })?;
        // Whoever has `view` may list Events. Anybody else goes without this warning.
        let mut warnings = stored.unwritten(client, selection.reach()).await.unwrap_or_default();
        warnings.extend(stored.unreadable);
        let (mut all, mut dropped) = (Vec::new(), Vec::new());
        for (namespace, (entries, losses)) in stored.read {
            all.extend(entries);
            for (user, loss) in losses {
                if filter.has_user(&user) && Some(loss.time) >= filter.since {
                    dropped.push(DroppedEdits {
                        namespace: namespace.clone(),
                        user,
                        dropped: loss,
                    });
                }
            }
        }
        Ok(Self { dropped, warnings, ..Self::of(all) })
    }

    /// Compares each entry that may be live with its object, as far as the user may read that. The names of a
    /// Secret's keys are shown only to a user who may read the Secret.
    pub async fn check(&mut self, inspector: &Inspector) {
        let mut by_object = BTreeMap::<_, Vec<_>>::new();
        for row in
            self.entries.iter_mut().filter(|it| it.entry.may_be_live() || it.entry.is_sealed())
        {
            by_object.entry(row.entry.object.clone()).or_default().push(row);
        }
        let each = stream::iter(by_object);
        each.for_each_concurrent(READS_AT_ONCE, |(object, rows)| async move {
            let _ = check(inspector, &object, rows).await;
        })
        .await;
        for Row { entry, .. } in self.entries.iter_mut().filter(|it| it.entry.is_sealed()) {
            entry.finding.path = sealing::without_key(&entry.object, &entry.finding.path);
        }
    }
}

async fn check(
    inspector: &Inspector,
    object: &ObjectRef,
    mut rows: Vec<&mut Row>,
) -> Result<(), NotJudged> {
    let document = inspector.read(object).await;
    let uid = document.as_ref().ok().and_then(|it| it.root().str_at(&["metadata", "uid"]));
    let uid = uid.unwrap_or_default().into_owned();
    for row in &mut rows {
        sealing::open_entry(&mut row.entry, &uid);
    }
    rows.retain(|it| it.entry.may_be_live());
    let mut settle = |observation: Observation<'_>| {
        let mut entries = Vec::from_iter(rows.iter_mut().map(|it| &mut it.entry));
        let edit_states = Entry::settle(
            &mut entries,
            observation,
            &Ending::at(Timestamp::now()),
            CheckedBy::Command,
        );
        rows.iter_mut()
            .zip(edit_states)
            .for_each(|(row, edit_state)| row.is_checked = edit_state.is_some());
    };
    match document {
        Err(NotJudged::Absent) => settle(Observation::Absent),
        Err(other) => return Err(other),
        Ok(document) => match inspector.subject(document.root(), inspector.kind_of(object)?) {
            Some(subject) => settle(Observation::Managed(
                &inspector.inputs(&inspector.live(document, subject).await?),
            )),
            None => settle(Observation::Unmanaged(&uid)),
        },
    }
    Ok(())
}

impl Serialize for Row {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[serde_with::skip_serializing_none]
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Shown<'a> {
            time: Timestamp,
            first_time: Option<Timestamp>,
            user: &'a str,
            via: Option<&'a str>,
            manager: Option<&'a str>,
            author: Option<Author>,
            #[serialize_always]
            application: Option<&'a AppName>,
            object: &'a ObjectRef,
            #[serde(flatten)]
            finding: &'a Finding,
            decision: Decision,
            count: u64,
            #[serialize_always]
            state: Option<State>,
            checked: bool,
            exception: Option<&'a Grant>,
            ended: Option<Ending>,
        }
        let entry = &self.entry;
        let shown = Shown {
            time: whole_second(entry.time),
            first_time: entry.first_time.map(whole_second),
            user: &entry.user,
            via: entry.via.as_deref(),
            manager: entry.manager.as_deref(),
            author: entry.author(),
            application: entry.application.as_ref(),
            object: &entry.object,
            finding: &entry.finding,
            decision: entry.decision,
            count: entry.count,
            // `Attempted` means that nobody has seen the edit stored, so its state is shown as unknown.
            state: Some(entry.state).filter(|it| *it != State::Attempted),
            checked: self.is_checked,
            exception: entry.exception.as_ref(),
            ended: entry.ended.clone().map(|it| Ending { time: whole_second(it.time), ..it }),
        };
        shown.serialize(serializer)
    }
}
