//! The plan of `fix`, as text and as JSON.
//!
//! A plan changes fields of Argo CD's objects (`steps`). It may also delete whole objects that people
//! made by hand, or create them again in a restore (`whole`).

use std::collections::HashMap;

use serde::Serialize;

use crate::cli::output::drift::provenance;
use crate::cli::output::listing::{Listing, Section};
use crate::cli::scan::unmanaged;
use crate::commands::Gap;
use crate::commands::fix::{Action, Failure, Plan, Repair, WholePlan};
use crate::commands::scan::{Found, Scan};
use crate::compare::Change;
use crate::json::text::counted;
use crate::judge::unmanaged::Unmanaged;
use crate::object::{ObjectRef, Path};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report<'a> {
    objects: Vec<Entry<'a>>,
    unmanaged: Vec<WholeEntry<'a>>,
    pub backup: Option<String>,
    not_scanned: &'a [Gap],
    warnings: &'a [String],
    /// Each object's index in `objects`.
    #[serde(skip)]
    positions: HashMap<&'a ObjectRef, usize>,
    /// The index in `unmanaged` of each object that is to be written.
    #[serde(skip)]
    whole_positions: HashMap<&'a ObjectRef, usize>,
}

#[derive(Serialize)]
struct WholeEntry<'a> {
    object: &'a ObjectRef,
    result: Progress,
    error: Option<String>,
    /// Why it is left alone.
    reason: Option<&'a str>,
    /// What the scan found. A restore makes no scan, and so has none.
    finding: Option<&'a Unmanaged>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Entry<'a> {
    object: &'a ObjectRef,
    result: Progress,
    error: Option<String>,
    restarts_pods: bool,
    /// What the write changes. A restore has only these, and no findings.
    paths: Vec<&'a Path>,
    findings: &'a [&'a Found],
    left: Vec<LeftAlone<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Progress {
    Unchanged,
    Planned,
    Done,
    Failed,
}

#[derive(Serialize)]
struct LeftAlone<'a> {
    #[serde(flatten)]
    found: &'a Found,
    reason: &'a str,
}

impl<'a> Report<'a> {
    pub fn of(plan: &'a Plan<'a>, scan: &'a Scan) -> Self {
        let objects = plan.steps.iter().map(|step| {
            let (result, repair, error) = match &step.dry_run {
                None => (Progress::Unchanged, None, None),
                Some(Ok(repair)) => (Progress::Planned, Some(repair), None),
                Some(Err(cause)) => (Progress::Failed, None, Some(cause.to_string())),
            };
            Entry {
                object: &step.object,
                result,
                error,
                restarts_pods: repair.is_some_and(Repair::restarts_pods),
                paths: repair.iter().flat_map(|it| &it.saved.changes).map(|it| &it.path).collect(),
                findings: &step.taken,
                left: step.left.iter().map(|(found, reason)| LeftAlone { found, reason }).collect(),
            }
        });
        let unmanaged = plan.whole.iter().map(|step| {
            let (result, error, reason) = match &step.plan {
                WholePlan::Write(_) => (Progress::Planned, None, None),
                WholePlan::Leave(reason) => (Progress::Unchanged, None, Some(reason.as_str())),
                WholePlan::Fail(cause) => (Progress::Failed, Some(cause.to_string()), None),
            };
            WholeEntry { object: &step.object, result, error, reason, finding: step.found }
        });
        let whole_writes = plan.whole.iter().zip(0..).filter(|(it, _)| it.write().is_some());
        Self {
            objects: objects.collect(),
            unmanaged: unmanaged.collect(),
            whole_positions: whole_writes.map(|(it, position)| (&it.object, position)).collect(),
            backup: None,
            not_scanned: &scan.not_scanned,
            warnings: &scan.warnings,
            positions: plan.steps.iter().map(|it| &it.object).zip(0..).collect(),
        }
    }

    /// Records how the write to `object` ended.
    pub fn note(&mut self, object: &ObjectRef, written: &Result<(), Failure>) {
        let result = if written.is_ok() { Progress::Done } else { Progress::Failed };
        let error = written.as_ref().err().map(Failure::to_string);
        if let Some(entry) =
            self.whole_positions.get(object).and_then(|it| self.unmanaged.get_mut(*it))
        {
            (entry.result, entry.error) = (result, error);
        } else if let Some(entry) =
            self.positions.get(object).and_then(|it| self.objects.get_mut(*it))
        {
            (entry.result, entry.error) = (result, error);
        }
    }
}

pub fn listing(plan: &Plan<'_>, action: &Action) -> Listing {
    let (title, verb) = match action {
        Action::Remove => ("To remove", "fix"),
        Action::Expose(_) => ("To hand to Argo CD", "expose"),
        Action::Restore => ("To put back", "restore"),
    };
    let [mut planned, mut left, mut failed] =
        [title, "Left alone", "Cannot be changed"].map(Section::new);
    for step in &plan.steps {
        match &step.dry_run {
            Some(Ok(repair)) => {
                announce(&mut planned, repair);
                for found in &step.taken {
                    describe(&mut planned, found, action);
                }
                if matches!(action, Action::Restore) {
                    for change in &repair.saved.changes {
                        planned.line('~', 1, &change.path, "");
                    }
                }
            }
            Some(Err(cause)) => failed.line('!', 0, format!("{}: {cause}", step.object), ""),
            None => {}
        }
        if !step.left.is_empty() {
            left.text(0, &step.object);
        }
        for (found, reason) in &step.left {
            left.change(
                found.drift.finding.change,
                &found.drift.finding.path,
                [None, None],
                reason,
            );
        }
    }
    let mut deleted = Section::new("To delete");
    for step in &plan.whole {
        match (&step.plan, step.found) {
            (WholePlan::Write(_), Some(found)) => {
                let remark =
                    format!("{}, {}", found.severity.as_str(), unmanaged::provenance(found));
                deleted.line('-', 0, &step.object, &remark);
            }
            (WholePlan::Write(_), None) => planned.line('+', 0, &step.object, ""),
            (WholePlan::Leave(reason), _) => left.line(' ', 0, &step.object, reason),
            (WholePlan::Fail(cause), _) => {
                failed.line('!', 0, format!("{}: {cause}", step.object), "");
            }
        }
    }
    let mut listing = Listing::new(summary(plan, verb));
    for section in [planned, deleted, left, failed] {
        listing.add(section);
    }
    listing
}

fn summary(plan: &Plan<'_>, verb: &str) -> String {
    let restarts = plan.repairs().filter(|repair| repair.restarts_pods()).count();
    let deletions =
        plan.whole.iter().filter(|it| it.found.is_some() && it.write().is_some()).count();
    let (failures, left) = (plan.failures(), plan.left());
    let first = match plan.writes() {
        0 => format!("Nothing to {verb}."),
        count => format!("{} to {verb}.", counted(count, "object")),
    };
    let rest = [
        (deletions, format!(" This deletes {}.", counted(deletions, "object"))),
        (restarts, format!(" This restarts the Pods of {}.", counted(restarts, "workload"))),
        (failures, format!(" {} cannot be changed.", counted(failures, "object"))),
        (left, format!(" {} left alone.", counted(left, "finding"))),
    ];
    rest.iter().filter(|(count, _)| *count > 0).fold(first, |all, (_, sentence)| all + sentence)
}

fn announce(section: &mut Section, repair: &Repair) {
    let remark = if repair.restarts_pods() { "restarts its Pods" } else { "" };
    section.line(' ', 0, &repair.saved.object, remark);
}

/// Shows a finding as a diff from the live object to the fixed one, so an added field appears as removed.
/// Exposing changes no value, so there the finding appears as the scan has it.
fn describe(section: &mut Section, found: &Found, action: &Action) {
    let (change, values) = match (action, found.drift.finding.change) {
        (Action::Expose(_), change) => (change, [None, found.live.as_ref()]),
        (_, Change::Added | Change::Leftover) => (Change::Removed, [found.live.as_ref(), None]),
        (_, Change::Removed) => (Change::Added, [None, None]),
        (_, change) => (change, [found.live.as_ref(), None]),
    };
    section.change(change, &found.drift.finding.path, values, &provenance(found));
}
