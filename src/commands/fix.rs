//! `driftlock fix`: works out what to remove, expose or restore, and tries each write as a dry run.
//!
//! To expose a hidden edit is to make Argo CD's diff show it, so that the next sync removes it. To restore is
//! to undo an earlier fix from its backup.

mod choice;
pub mod files;
mod repair;
mod through_argocd;
mod whole;

use futures::{StreamExt, stream};

use super::scan::{Drifted, Found, Scan};
use super::{Inspector, Outcome};
use crate::object::ObjectRef;
use crate::rewrite::Backup;
use crate::signals::uninterrupted;
pub use choice::Choice;
pub use repair::{Failure, Repair, Task};
pub use whole::{WholePlan, WholeStep, complete_relations};

const DRY_RUNS_AT_ONCE: usize = 8;

pub enum Action {
    Remove,
    /// The edits are marked as exposed by this user.
    Expose(String),
    Restore,
}

pub struct Plan<'a> {
    pub steps: Vec<Step<'a>>,
    /// The objects to delete, or to create again.
    pub whole: Vec<WholeStep<'a>>,
    /// Whether the scan could check everything that it was asked to.
    is_scan_whole: bool,
}

/// One object's findings, sorted into those to take and those to leave, with the reason.
pub struct Step<'a> {
    pub object: ObjectRef,
    pub taken: Vec<&'a Found>,
    pub left: Vec<(&'a Found, String)>,
    /// `None` if there is nothing to write.
    pub dry_run: Option<Result<Repair, Failure>>,
}

impl<'a> Step<'a> {
    async fn of(
        inspector: &Inspector,
        entry: &'a Drifted,
        action: &Action,
        choice: &Choice,
    ) -> Self {
        let mut step = Self {
            object: entry.object.clone(),
            taken: Vec::new(),
            left: Vec::new(),
            dry_run: None,
        };
        for found in &entry.findings {
            // Argo CD's API masks a Secret's values, so there would be no backup of them.
            let is_masked = inspector.reads_through_argocd()
                && through_argocd::may_be_masked(&entry.object, &found.drift.finding.path);
            let masked = is_masked.then(|| through_argocd::MASKED.to_owned());
            match masked.or_else(|| choice.reason_to_leave(found)) {
                Some(reason) => step.left.push((found, reason)),
                None => step.taken.push(found),
            }
        }
        if !step.taken.is_empty() {
            let findings = step
                .taken
                .iter()
                .map(|found| (found.drift.finding.clone(), found.drift.unsure.clone()))
                .collect();
            let task = match action {
                Action::Remove | Action::Restore => Task::Remove(findings),
                Action::Expose(user) => Task::Expose(findings, user.clone()),
            };
            let dry_run = Repair::dry_run(inspector, &entry.object, task).await;
            if let Ok(repair) = &dry_run {
                let is_put_back = repair.is_put_back();
                let futile = step.taken.extract_if(.., |it| is_put_back(&it.drift.finding.path));
                step.left.extend(
                    futile.map(|it| (it, "the API server puts it back as it was".to_owned())),
                );
            }
            step.dry_run = Some(dry_run);
        }
        step
    }
}

impl<'a> Plan<'a> {
    pub async fn to_fix(
        inspector: &Inspector,
        scan: &'a Scan,
        action: &Action,
        choice: &Choice,
    ) -> Self {
        let steps =
            stream::iter(&scan.objects).map(|entry| Step::of(inspector, entry, action, choice));
        Self {
            steps: steps.buffered(DRY_RUNS_AT_ONCE).collect().await,
            whole: WholeStep::to_delete(inspector, scan, choice).await,
            is_scan_whole: scan.not_scanned.is_empty(),
        }
    }

    pub async fn to_restore(inspector: &Inspector, backup: Backup) -> Self {
        let mut steps = Vec::new();
        for saved in backup.objects {
            let object = saved.object.clone();
            let dry_run = Some(Repair::dry_run(inspector, &object, Task::Restore(saved)).await);
            let dry_run =
                dry_run.filter(|it| !it.as_ref().is_ok_and(|it| it.saved.changes.is_empty()));
            steps.push(Step { object, taken: Vec::new(), left: Vec::new(), dry_run });
        }
        let whole = WholeStep::to_restore(inspector, backup.deleted).await;
        Self { steps, whole, is_scan_whole: true }
    }

    pub fn repairs(&self) -> impl Iterator<Item = &Repair> {
        self.steps.iter().filter_map(|step| step.dry_run.as_ref()?.as_ref().ok())
    }

    pub fn writes(&self) -> usize {
        self.repairs().count() + self.whole.iter().filter_map(WholeStep::write).count()
    }

    /// How many objects failed their dry run.
    pub fn failures(&self) -> usize {
        self.steps.iter().filter(|it| matches!(it.dry_run, Some(Err(_)))).count()
            + self.whole.iter().filter(|it| matches!(it.plan, WholePlan::Fail(_))).count()
    }

    /// How many findings are left alone.
    pub fn left(&self) -> usize {
        self.steps.iter().map(|step| step.left.len()).sum::<usize>()
            + self.whole.iter().filter(|it| matches!(it.plan, WholePlan::Leave(_))).count()
    }

    /// What the writes remove.
    pub fn backup(&self) -> Backup {
        Backup::new(self.repairs().map(|repair| repair.written().clone()).collect())
            .with_deleted(self.whole.iter().filter_map(WholeStep::write).cloned().collect())
    }

    /// Whether a write was stored otherwise than planned. Argo CD's API has no dry run, so a write through it
    /// shows the API server's defaults only afterwards.
    pub fn has_outdated_backup(&self) -> bool {
        self.repairs().any(|repair| *repair.written() != repair.saved)
    }

    /// Makes the writes in turn, and calls `tell` after each. Returns how many failed.
    pub async fn perform<E>(
        &self,
        inspector: &Inspector,
        mut tell: impl FnMut(&ObjectRef, &Result<(), Failure>) -> Result<(), E>,
    ) -> Result<usize, E> {
        let mut failures = 0;
        for (step, deleted) in self.whole.iter().filter_map(|it| Some((it, it.write()?))) {
            let written = uninterrupted(step.perform(inspector, deleted)).await;
            failures += usize::from(written.is_err());
            tell(&step.object, &written)?;
        }
        for repair in self.repairs() {
            let written = uninterrupted(Box::pin(repair.perform(inspector))).await;
            failures += usize::from(written.is_err());
            tell(&repair.saved.object, &written)?;
        }
        Ok(failures)
    }

    /// What the command ends with if every write succeeds.
    pub fn outcome(&self) -> Outcome {
        if !self.is_scan_whole || self.failures() > 0 {
            Outcome::Incomplete
        } else if self.left() > 0 {
            Outcome::Found
        } else {
            Outcome::Clean
        }
    }
}
