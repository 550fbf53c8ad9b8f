//! `fix -i`: one question for each finding.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::{Context, ensure};

use crate::cli::adopt::{self, WriteFlags};
use crate::cli::output::drift::provenance;
use crate::cli::output::listing::Listing;
use crate::cli::output::{self, Format};
use crate::cli::prompt;
use crate::commands::adopt::choose;
use crate::commands::scan::{Drifted, Found, Scan};
use crate::commands::{Inspector, Outcome};

enum UserChoice {
    Remove,
    Adopt,
    Skip,
}

/// Adopts what the user says to, and leaves in `scan` only what is to be removed.
pub async fn go_through(
    inspector: &Inspector,
    scan: &mut Scan,
    local: Option<PathBuf>,
) -> anyhow::Result<Outcome> {
    ensure!(io::stdin().is_terminal(), "-i needs a terminal: choose findings with --path instead");
    let (mut kept, mut outcome) = (Scan::default(), Outcome::Clean);
    for entry in &mut scan.objects {
        let mut findings = Vec::new();
        for found in std::mem::take(&mut entry.findings) {
            match ask(entry, &found).await? {
                UserChoice::Remove => entry.findings.push(found),
                UserChoice::Adopt => findings.push(found),
                UserChoice::Skip => outcome = Outcome::Found,
            }
        }
        kept.objects.push(entry.with(findings));
    }
    scan.objects.retain(|entry| !entry.findings.is_empty());
    if kept.objects.iter().any(|entry| !entry.findings.is_empty()) {
        // With a pattern, `choose` also takes the findings that it is unsure of. The user has seen each.
        let chosen = choose(&kept, Some(&["**".parse()?]));
        let write_flags =
            WriteFlags { dry_run: false, yes: false, accepted: Vec::new(), output: Format::Text };
        let directory = local.unwrap_or_else(|| ".".into());
        outcome =
            outcome.max(adopt::adopt(inspector, &kept, chosen, &directory, &write_flags).await?);
    }
    Ok(outcome)
}

async fn ask(entry: &Drifted, found: &Found) -> anyhow::Result<UserChoice> {
    let (mut listing, finding) = (Listing::new(String::new()), &found.drift.finding);
    let section = listing.section("Application", &entry.application);
    section.text(0, &entry.object);
    section.change(finding.change, &finding.path, [None, found.live.as_ref()], &provenance(found));
    if let Some(reason) = found.drift.unsure.first() {
        section.line('?', 1, reason, "");
    }
    output::print(format!("{}\n", listing.terminal().trim_end()))?;
    loop {
        let answer = prompt::ask("[r]emove, [a]dopt or [s]kip?").await?;
        match answer.context("the input ended, so nothing was changed")?.as_str() {
            "r" | "remove" => return Ok(UserChoice::Remove),
            "a" | "adopt" => return Ok(UserChoice::Adopt),
            "s" | "skip" => return Ok(UserChoice::Skip),
            _ => {}
        }
    }
}
