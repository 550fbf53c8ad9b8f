//! The entries of `driftlock log -f`, made from the guard's records instead of its stored history.
//!
//! A record is the JSON line that the guard prints for a request. It shows the attempt, and not what became
//! of it.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::commands::records::{self, Record};
use crate::compare::{Change, Finding, Visibility};
use crate::history::{Entry, History, State};
use crate::judge::Decision;
use crate::kinds::severity;
use crate::object::{ObjectRef, Path};
use crate::policy::Grant;

#[derive(Default)]
pub struct FromRecords {
    history: History,
    /// How many entries there were when their repeats were last merged.
    merged: usize,
    pub records: usize,
}

/// Reads the name of an enum's variant. `None` if this version does not know it.
fn word<T: DeserializeOwned>(text: &str) -> Option<T> {
    T::deserialize(Value::from(text)).ok()
}

impl FromRecords {
    /// Keeps those of its entries that are `wanted`.
    pub fn add(&mut self, record: &Record, wanted: impl Fn(&Entry) -> bool) {
        self.records += 1;
        // A routine finding, such as a restart or a scaling, is never held against anyone.
        let findings = record
            .findings
            .iter()
            .filter(|it| !it.routine)
            .filter_map(|it| finding(&record.object, it));
        // This decision records a new exception, which gets an entry for the whole object.
        let grant = (record.decision == "granted")
            .then(|| Finding::new(Path::default(), Change::Created, Visibility::Visible));
        let entries = findings.chain(grant).filter_map(|it| entry(record, it));
        self.history.entries.extend(entries.filter(|it| !record.dry_run && wanted(it)));
        // Repeats are merged whenever the list has doubled, so that a long log of them takes little memory.
        if self.history.entries.len() > 2 * self.merged {
            self.merge();
        }
    }

    fn merge(&mut self) {
        self.history.entries.sort_by_key(|it| it.time);
        self.history.coalesce();
        self.merged = self.history.entries.len();
    }

    pub fn into_entries(mut self) -> Vec<Entry> {
        self.merge();
        self.history.entries
    }
}

fn finding(object: &ObjectRef, found: &records::Finding) -> Option<Finding> {
    let (path, change): (_, Change) = (&found.path, word(&found.change)?);
    let by_path = || {
        change
            .least_severity()
            .unwrap_or_else(|| severity(object, path, (change == Change::Added).then_some(path)))
    };
    Some(Finding {
        severity: found.severity.as_deref().and_then(word).unwrap_or_else(by_path),
        advisory: found.advisory,
        unmanaged: found.unmanaged,
        ..Finding::new(path.clone(), change, word(&found.visibility)?)
    })
}

fn entry(record: &Record, finding: Finding) -> Option<Entry> {
    let decision = word(&record.decision)?;
    Some(Entry {
        time: record.time?,
        first_time: None,
        user: record.user.clone(),
        via: None,
        manager: record.manager.clone(),
        author: record.author.as_deref().and_then(word),
        checksums: None,
        manager_times: None,
        application: record.application.clone(),
        object: record.object.clone(),
        resource: String::new(),
        uid: String::new(),
        finding,
        decision,
        count: record.count.unwrap_or(1),
        state: State::after(decision),
        excused: false,
        exception: if decision == Decision::Denied {
            None
        } else {
            Grant::deserialize(&record.exception).ok()
        },
        ended: None,
    })
}

/// Whether `KIND` or `KIND/NAME` names `object`. With no cluster to ask, a kind goes by its name or its plural.
pub fn is_named(object: &ObjectRef, target: &str) -> bool {
    let (mut kinds, name) = crate::commands::targets::split(target);
    let kind = object.kind.to_lowercase();
    let names = [
        format!("{kind}s"),
        format!("{kind}es"),
        format!("{}ies", kind.trim_end_matches('y')),
        kind,
    ];
    let is_its_kind = |word: &str| {
        let (word, group) = word.split_once('.').unwrap_or((word, object.group()));
        group == object.group() && names.contains(&word.to_lowercase())
    };
    name.is_none_or(|it| it == object.name) && kinds.any(is_its_kind)
}
