//! Counts the edits that mode `enforce` would deny, by user, kind and path, for `driftlock suggest`.
//!
//! They come from the guard's records: one JSON line for each request, with a finding for each path.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use crate::argo::is_argo_manager;
use crate::commands::records::{Finding, Record};
use crate::object::{GroupKind, ObjectRef, Path};
use crate::policy::Scope;
use crate::record::UNKNOWN_ARGOCD_USER;

/// One writer's edits of one path.
pub struct Edits {
    pub count: usize,
    /// The last object that was edited so.
    pub example: ObjectRef,
    pub managers: BTreeSet<String>,
    /// Whether a rule may allow it: it edits content and needed no exception. A delete does not count, nor
    /// does tampering with what Argo CD or driftlock has recorded on the object.
    pub is_ordinary: bool,
}

#[derive(Default)]
pub struct Writer {
    /// Whether it wrote under the field manager of Argo CD's syncs.
    pub syncs: bool,
    pub edits: BTreeMap<GroupKind, BTreeMap<Path, Edits>>,
}

#[derive(Default)]
pub struct Tally {
    scope: Scope,
    pub records: usize,
    pub unreadable: usize,
    /// The times of the first and the last record.
    pub period: Option<(Timestamp, Timestamp)>,
    pub writers: BTreeMap<String, Writer>,
}

impl Tally {
    pub fn new(scope: Scope) -> Self {
        Self { scope, ..Self::default() }
    }

    pub fn add(&mut self, mut record: Record) {
        self.records += 1;
        if let Some(time) = record.time {
            let (first, last) = self.period.unwrap_or((time, time));
            self.period = Some((first.min(time), last.max(time)));
        }
        // Argo CD's own syncs are recorded only for leftovers: fields that Git dropped and Kubernetes keeps.
        record.findings.retain(|finding| finding.change != "leftover");
        if record.author.as_deref() == Some("sync") {
            return;
        }
        let syncs = record.notes.iter().any(|note| note == UNKNOWN_ARGOCD_USER)
            || (!record.findings.is_empty()
                && record.manager.as_deref().is_some_and(is_argo_manager));
        record.findings.retain(|finding| self.would_deny(finding));
        // Neither a create nor an operator that passed, as `trusted` or as a program, needs a rule. A dry run
        // shows no need to write.
        let has_passed_as_program =
            record.decision == "recorded" && record.author.as_deref() == Some("program");
        if record.dry_run
            || record.decision == "trusted"
            || has_passed_as_program
            || record.operation.as_deref() == Some("CREATE")
        {
            record.findings.clear();
        }
        if record.findings.is_empty() && !syncs {
            return;
        }
        let writer = self.writers.entry(record.user).or_default();
        writer.syncs |= syncs;
        for finding in record.findings {
            let paths = writer.edits.entry(record.object.group_kind()).or_default();
            let edits = paths.entry(finding.path).or_insert_with(|| Edits {
                count: 0,
                example: ObjectRef::default(),
                managers: BTreeSet::new(),
                is_ordinary: true,
            });
            edits.count += 1;
            edits.example.clone_from(&record.object);
            edits.managers.extend(record.manager.clone());
            // What needed an exception was meant to end with it.
            edits.is_ordinary &= record.decision != "excepted"
                && ["added", "changed", "removed", "reordered"].contains(&finding.change.as_str());
        }
    }

    fn would_deny(&self, finding: &Finding) -> bool {
        // An advisory finding may be no drift at all. A routine one, such as a restart, is never denied.
        let is_hidden = finding.visibility != "visible" && !finding.advisory;
        !finding.routine && (is_hidden || self.scope == Scope::All)
    }
}
