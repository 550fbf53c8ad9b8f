//! Which findings `fix` takes.

use crate::commands::scan::{Found, Scan};
use crate::judge::Doubt;

#[derive(clap::Args)]
pub struct Choice {
    /// Also take the findings that driftlock is unsure of
    #[arg(long)]
    include_unknown: bool,

    /// Take only this field manager's fields, even if it is a program. May be repeated
    #[arg(long = "manager", value_name = "NAME")]
    managers: Vec<String>,
}

impl Choice {
    /// Drops the findings of other managers than the named ones.
    pub fn narrow(&self, scan: &mut Scan) {
        if self.managers.is_empty() {
            return;
        }
        for entry in &mut scan.objects {
            (entry.findings).retain(|it| {
                it.drift.manager.as_ref().is_some_and(|it| self.managers.contains(it))
            });
        }
        scan.objects.retain(|entry| !entry.findings.is_empty());
    }

    pub fn reason_to_leave(&self, found: &Found) -> Option<String> {
        let is_overruled = |doubt: &&Doubt| match doubt {
            Doubt::Program(manager) if self.managers.contains(manager) => true,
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
