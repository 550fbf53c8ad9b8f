//! `fix --to-git`: prints each object's hidden edits as a Kustomize patch, and changes nothing.
//!
//! Stdout holds nothing but YAML, so that it can go straight into a file.

use std::collections::BTreeMap;
use std::path::Path;

use crate::cli::output;
use crate::commands::adopt::{Patch, Patches};
use crate::commands::fix::Choice;
use crate::commands::scan::{Drifted, Scan};
use crate::commands::{Inspector, Outcome};
use crate::json::text::printable;
use crate::json::yaml;
use crate::kinds::Quirks;

pub async fn print(
    inspector: &Inspector,
    scan: Scan,
    choice: &Choice,
    local: Option<&Path>,
) -> anyhow::Result<Outcome> {
    let mut outcome =
        if scan.not_scanned.is_empty() { Outcome::Clean } else { Outcome::Incomplete };
    for gap in &scan.not_scanned {
        output::note(format!("not scanned: {}: {}", gap.extent, printable(&gap.reason)));
    }
    if scan.objects.is_empty() {
        output::note("There is no hidden drift to adopt.");
    }
    let mut by_application = BTreeMap::<_, Vec<_>>::new();
    for mut entry in scan.objects {
        if leave_out(&mut entry, choice) {
            outcome = outcome.max(Outcome::Found);
        }
        if !entry.findings.is_empty() {
            by_application.entry(entry.application.clone()).or_default().push(entry);
        }
    }
    for (application, entries) in by_application {
        let patches = Patches::of(inspector, &application, local).await;
        for entry in &entries {
            let object = &entry.object;
            match patches.patch(entry).await {
                Ok(Patch { content, built_with }) => {
                    // This is the kustomization in which the patch was tried, or why it was not.
                    let place = match built_with {
                        Ok(file) => {
                            format!("For the patches of {}, where it builds.", file.display())
                        }
                        Err(reason) => format!("Not built: {reason}."),
                    };
                    let (place, content) = (printable(&place), yaml::document(&content));
                    output::print(format!(
                        "---\n# {object}, application {application}\n# {place}\n{content}"
                    ))?;
                }
                Err(cause) => {
                    output::note(format!("error: {object}: {cause}"));
                    outcome = Outcome::Incomplete;
                }
            }
        }
    }
    Ok(outcome)
}

/// Drops what is not to be printed, says why, and returns whether there was any.
fn leave_out(entry: &mut Drifted, choice: &Choice) -> bool {
    let (object, count) = (&entry.object, entry.findings.len());
    entry.findings.retain(|found| {
        let secret = || "a Secret's values are never printed, so add it yourself".to_owned();
        let reason =
            (choice.reason_to_leave(found)).or(Quirks::of(object).is_confidential.then(secret));
        if let Some(reason) = &reason {
            output::note(format!("{object}: {} is left out: {reason}", found.drift.finding.path));
        }
        reason.is_none()
    });
    entry.findings.len() < count
}
