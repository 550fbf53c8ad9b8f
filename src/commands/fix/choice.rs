//! Which findings `fix` takes.

use crate::commands::scan::{Found, Scan};
use crate::judge::Doubt;
use crate::object::Pattern;

#[derive(clap::Args)]
pub struct Choice {
    /// Also take the findings that driftlock is unsure of
    #[arg(long)]
    include_unknown: bool,

    /// Take only this field manager's fields, even if it is a program. May be repeated
    #[arg(long = "manager", value_name = "NAME")]
    managers: Vec<String>,

    /// Take only the findings at or below this path, in which * and ** are wildcards. May be repeated
    #[arg(long = "path", value_name = "PATTERN")]
    paths: Vec<Pattern>,
}

impl Choice {
    /// Drops the findings of other managers and at other paths than the named ones.
    pub fn narrow(&self, scan: &mut Scan) {
        let all = Vec::from_iter(scan.objects.iter().flat_map(|entry| &entry.findings));
        let is_idle = |it: &&Pattern| !all.iter().any(|found| it.covers(&found.drift.finding.path));
        let idle = self.paths.iter().filter(is_idle);
        scan.warnings.extend(idle.map(|it| format!("no hidden drift is at --path {it}")));
        for entry in &mut scan.objects {
            entry.findings.retain(|Found { drift, .. }| {
                let is_its = drift.manager.as_ref().is_some_and(|it| self.managers.contains(it));
                let is_there = self.paths.iter().any(|it| it.covers(&drift.finding.path));
                (self.managers.is_empty() || is_its) && (self.paths.is_empty() || is_there)
            });
        }
        scan.objects.retain(|entry| !entry.findings.is_empty());
    }

    /// For findings that the user has seen one by one, with their doubts.
    pub fn of_confirmed() -> Self {
        Self { include_unknown: true, managers: Vec::new(), paths: Vec::new() }
    }

    pub fn reason_to_leave(&self, found: &Found) -> Option<String> {
        let is_overruled = |doubt: &&Doubt| match doubt {
            Doubt::NoTool(manager) if self.managers.contains(manager) => true,
            doubt => self.include_unknown && !doubt.is_final(),
        };
        let doubt = found.drift.doubts.iter().find(|doubt| !is_overruled(doubt))?;
        Some(if doubt.is_final() {
            doubt.to_string()
        } else {
            format!("{doubt}; --include-unknown takes it anyway")
        })
    }
}
