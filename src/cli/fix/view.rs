//! The plan of `fix`, laid out for people.

use crate::cli::output::drift::provenance;
use crate::cli::output::listing::{Listing, Section};
use crate::commands::fix::{Action, Plan, Repair};
use crate::commands::scan::Found;
use crate::compare::Change;
use crate::json::text::counted;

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
                for change in
                    repair.saved.changes.iter().filter(|_| matches!(action, Action::Restore))
                {
                    planned.line('~', 1, &change.path, "");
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
    let mut listing = Listing::new(summary(plan, verb));
    for section in [planned, left, failed] {
        listing.add(section);
    }
    listing
}

fn summary(plan: &Plan<'_>, verb: &str) -> String {
    let restarts = plan.repairs().filter(|repair| repair.restarts_pods()).count();
    let failures = plan.steps.iter().filter(|it| matches!(it.dry_run, Some(Err(_)))).count();
    let left = plan.steps.iter().map(|step| step.left.len()).sum();
    let first = match plan.repairs().count() {
        0 => format!("Nothing to {verb}."),
        count => format!("{} to {verb}.", counted(count, "object")),
    };
    let rest = [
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

/// As a diff from the live object to the fixed one.
fn describe(section: &mut Section, found: &Found, action: &Action) {
    let (change, values) = match (action, found.drift.finding.change) {
        (Action::Expose(_), change) => (change, [None, found.live.as_ref()]),
        (_, Change::Added | Change::Leftover) => (Change::Removed, [found.live.as_ref(), None]),
        (_, Change::Removed) => (Change::Added, [None, None]),
        (_, change) => (change, [found.live.as_ref(), None]),
    };
    section.change(change, &found.drift.finding.path, values, &provenance(found));
}
