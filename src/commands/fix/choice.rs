//! Which findings `fix` takes.
//!
//! A finding is one path at which a live object differs from Git. driftlock is unsure of one that may not be
//! a person's edit, or that may be allowed. Flags overrule such a reason unless it is final.

use std::fmt::Display;

use crate::commands::scan::{Found, Scan};
use crate::commands::{Outcome, PathFilter};
use crate::judge::Unsure;
use crate::object::Pattern;

#[derive(Default, clap::Args)]
pub struct Choice {
    /// Also take the findings that driftlock is unsure of
    #[arg(long)]
    pub include_unknown: bool,

    /// Take only this field manager's fields, even if it is a program. May be repeated
    #[arg(long = "manager", value_name = "NAME")]
    pub managers: Vec<String>,

    /// Take only the findings at or below this path, in which * and ** are wildcards. May be repeated
    #[arg(long = "path", value_name = "PATTERN")]
    pub paths: Vec<Pattern>,
}

impl Choice {
    /// Drops the findings of other managers and at other paths than the named ones. A path that
    /// matches nothing gets a warning, and the outcome [`Outcome::Found`].
    pub fn narrow(&self, scan: &mut Scan) -> Outcome {
        let filter = PathFilter(&self.paths);
        let findings = scan.objects.iter().flat_map(|entry| &entry.findings);
        let unmatched =
            filter.unmatched(&Vec::from_iter(findings.map(|it| &it.drift.finding.path)));
        let outcome = if unmatched.is_empty() { Outcome::Clean } else { Outcome::Found };
        scan.warnings.extend(unmatched);
        for entry in &mut scan.objects {
            entry.findings.retain(|Found { drift, .. }| {
                let is_its = drift.manager.as_ref().is_some_and(|it| self.managers.contains(it));
                (self.managers.is_empty() || is_its) && filter.takes(&drift.finding.path)
            });
        }
        scan.objects.retain(|entry| !entry.findings.is_empty());
        if !self.managers.is_empty() {
            scan.unmanaged
                .retain(|it| it.manager.as_ref().is_some_and(|it| self.managers.contains(it)));
        }
        outcome
    }

    /// For findings that the user has seen one by one, each with the reason to be unsure of it.
    pub fn of_confirmed() -> Self {
        Self { include_unknown: true, managers: Vec::new(), paths: Vec::new() }
    }

    pub fn reason_to_leave(&self, found: &Found) -> Option<String> {
        let is_overruled = |reason: &&Unsure| match reason {
            // The manager is no known tool of people, but the user has named it with `--manager`.
            Unsure::NoTool(manager) if self.managers.contains(manager) => true,
            reason => self.include_unknown && !reason.is_final(),
        };
        let reason = found.drift.unsure.iter().find(|reason| !is_overruled(reason))?;
        Some(Self::explain(reason, reason.is_final()))
    }

    pub(super) fn explain(reason: &impl Display, is_final: bool) -> String {
        if is_final {
            reason.to_string()
        } else {
            format!("{reason}; --include-unknown takes it anyway")
        }
    }
}
