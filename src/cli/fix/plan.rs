//! What `fix` is about to do, and what it will leave alone.

use std::fmt::Write;

use futures::{StreamExt, stream};

use super::choice::Choice;
use crate::cli::Outcome;
use crate::cli::output::drift::{add_gaps, add_warnings, provenance};
use crate::cli::output::sheet::{Section, Sheet, counted};
use crate::judge::Change;
use crate::object::ObjectRef;
use crate::scan::{Backup, Drifted, Failure, Found, Inspector, Repair, Scan, Task};

const REHEARSALS_AT_ONCE: usize = 8;

pub enum Action {
    Remove,
    /// In this user's name.
    Expose(String),
}

pub struct Plan {
    pub sheet: Sheet,
    pub repairs: Vec<Repair>,
    /// What the command ends with if every write succeeds.
    pub outcome: Outcome,
}

/// One object's findings, sorted into those to take and those to leave.
struct Step<'a> {
    entry: &'a Drifted,
    taken: Vec<&'a Found>,
    left: Vec<(&'a Found, String)>,
    rehearsal: Option<Result<Repair, Failure>>,
}

impl<'a> Step<'a> {
    async fn of(
        inspector: &Inspector,
        entry: &'a Drifted,
        action: &Action,
        choice: &Choice,
    ) -> Self {
        let mut step = Self {
            entry,
            taken: Vec::new(),
            left: Vec::new(),
            rehearsal: None,
        };
        for found in &entry.findings {
            match choice.reason_to_leave(found) {
                Some(reason) => step.left.push((found, reason)),
                None => step.taken.push(found),
            }
        }
        if !step.taken.is_empty() {
            let findings = step
                .taken
                .iter()
                .map(|found| (found.finding.clone(), found.doubts.clone()))
                .collect();
            let task = match action {
                Action::Remove => Task::Remove(findings),
                Action::Expose(user) => Task::Expose(findings, user.clone()),
            };
            let rehearsal = Repair::rehearse(inspector, &entry.object, task).await;
            if let Ok(repair) = &rehearsal {
                let is_put_back = repair.is_put_back();
                let futile = step
                    .taken
                    .extract_if(.., |it| is_put_back(&it.finding.path));
                step.left.extend(
                    futile.map(|it| (it, "the API server puts it back as it was".to_owned())),
                );
            }
            step.rehearsal = Some(rehearsal);
        }
        step
    }
}

impl Plan {
    pub async fn to_fix(
        inspector: &Inspector,
        scan: &Scan,
        action: &Action,
        choice: &Choice,
    ) -> Self {
        let steps =
            stream::iter(&scan.objects).map(|entry| Step::of(inspector, entry, action, choice));
        let mut steps: Vec<_> = steps.buffered(REHEARSALS_AT_ONCE).collect().await;
        let (title, verb) = match action {
            Action::Remove => ("To remove", "fix"),
            Action::Expose(_) => ("To hand to Argo CD", "expose"),
        };
        let (mut planned, mut left) = (Section::new(title), Section::new("Left alone"));
        let (mut repairs, mut failures) = (Vec::new(), Vec::new());
        for step in &mut steps {
            let object = &step.entry.object;
            match step.rehearsal.take() {
                Some(Ok(repair)) => {
                    announce(&mut planned, &repair);
                    step.taken
                        .iter()
                        .for_each(|found| describe(&mut planned, found, action));
                    repairs.push(repair);
                }
                Some(Err(cause)) => failures.push((object.clone(), cause)),
                None => {}
            }
            if !step.left.is_empty() {
                left.text(0, object);
            }
            for (found, reason) in &step.left {
                left.change(
                    found.finding.change,
                    &found.finding.path,
                    [None, None],
                    reason,
                );
            }
        }
        let mut plan = Self::new([planned, left], repairs, &failures, verb);
        let left: usize = steps.iter().map(|step| step.left.len()).sum();
        if left > 0 {
            let _ = write!(
                plan.sheet.summary,
                " {} left alone.",
                counted(left, "finding")
            );
            plan.outcome = plan.outcome.max(Outcome::Found);
        }
        if !scan.not_scanned.is_empty() {
            plan.outcome = Outcome::Incomplete;
        }
        add_gaps(&mut plan.sheet, &scan.not_scanned, "");
        add_warnings(&mut plan.sheet, &scan.warnings);
        plan
    }

    pub async fn to_restore(inspector: &Inspector, backup: Backup) -> Self {
        let (mut planned, mut repairs, mut failures) =
            (Section::new("To put back"), Vec::new(), Vec::new());
        for saved in backup.objects {
            let object = saved.object.clone();
            match Repair::rehearse(inspector, &object, Task::Restore(saved)).await {
                Ok(repair) if repair.saved.changes.is_empty() => {}
                Ok(repair) => {
                    announce(&mut planned, &repair);
                    repair
                        .saved
                        .changes
                        .iter()
                        .for_each(|change| planned.line('~', 1, &change.path, ""));
                    repairs.push(repair);
                }
                Err(cause) => failures.push((object, cause)),
            }
        }
        Self::new([planned], repairs, &failures, "restore")
    }

    fn new(
        sections: impl IntoIterator<Item = Section>,
        repairs: Vec<Repair>,
        failures: &[(ObjectRef, Failure)],
        verb: &str,
    ) -> Self {
        let mut summary = match repairs.len() {
            0 => format!("Nothing to {verb}."),
            count => format!("{} to {verb}.", counted(count, "object")),
        };
        let restarts = repairs
            .iter()
            .filter(|repair| repair.restarts_pods())
            .count();
        if restarts > 0 {
            let _ = write!(
                summary,
                " This restarts the Pods of {}.",
                counted(restarts, "workload")
            );
        }
        if !failures.is_empty() {
            let _ = write!(
                summary,
                " {} cannot be changed.",
                counted(failures.len(), "object")
            );
        }
        let (mut sheet, mut impossible) = (Sheet::new(summary), Section::new("Cannot be changed"));
        for (object, cause) in failures {
            impossible.line('!', 0, format!("{object}: {cause}"), "");
        }
        sections
            .into_iter()
            .chain([impossible])
            .for_each(|section| sheet.add(section));
        let outcome = if failures.is_empty() {
            Outcome::Clean
        } else {
            Outcome::Incomplete
        };
        Self {
            sheet,
            repairs,
            outcome,
        }
    }
}

fn announce(section: &mut Section, repair: &Repair) {
    let remark = if repair.restarts_pods() {
        "restarts its Pods"
    } else {
        ""
    };
    section.line(' ', 0, &repair.saved.object, remark);
}

/// As a diff from the live object to the fixed one.
fn describe(section: &mut Section, found: &Found, action: &Action) {
    let (change, values) = match (action, found.finding.change) {
        (Action::Expose(_), change) => (change, [None, found.live.as_ref()]),
        (Action::Remove, Change::Added | Change::Leftover) => {
            (Change::Removed, [found.live.as_ref(), None])
        }
        (Action::Remove, Change::Removed) => (Change::Added, [None, None]),
        (Action::Remove, change) => (change, [found.live.as_ref(), None]),
    };
    section.change(change, &found.finding.path, values, &provenance(found));
}
