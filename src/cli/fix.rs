//! `driftlock fix`: removes what a scan finds, hands it to Argo CD, or prints it as a patch.

mod view;

use std::fmt::Write;
use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::{Context, ensure};
use tokio::task::spawn_blocking;

use super::connection::ClusterArgs;
use super::output::drift::{add_gaps, add_warnings};
use super::output::{self, GREEN, RED};
use super::scan_args::{Purpose, ScopeArgs, SetupArgs, progress_bar};
use super::signals::uninterrupted;
use crate::baselines::Config;
use crate::cluster::Discovery;
use crate::cluster::api::who_and_when;
use crate::commands::fix::{Action, Choice, Plan, files};
use crate::commands::scan::Scan;
use crate::commands::{Error, Inspector, Outcome, Setup};
use crate::json::text::{counted, printable, shell_word};
use crate::json::yaml;
use crate::rewrite::Backup;

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  driftlock fix -n shop\n  driftlock fix deployment/web -n shop --to-git > patch.yaml\n\n\
    Exit status: 0 done, 1 some drift was left alone, 2 an error, a failed write or something not scanned."
)]
#[allow(clippy::struct_excessive_bools, reason = "they are flags")]
pub struct Args {
    #[command(flatten)]
    scope: ScopeArgs,

    /// Keep the drift and hand it to Argo CD, which then shows it and removes it with the next sync
    #[arg(long, group = "action")]
    expose: bool,

    /// Change nothing, and print the drift as patches for Kustomize
    #[arg(long, group = "action", conflicts_with_all = ["yes", "dry_run", "backup"])]
    to_git: bool,

    /// Put back what an earlier fix saved in this file
    #[arg(long, value_name = "FILE", group = "action")]
    #[arg(conflicts_with_all = ["targets", "selector", "applications", "exclude", "backup", "include_unknown", "managers"])]
    restore: Option<PathBuf>,

    #[command(flatten)]
    choice: Choice,

    /// Show the plan, which the API server has checked, and stop
    #[arg(long)]
    dry_run: bool,

    /// Do not ask
    #[arg(short, long)]
    yes: bool,

    /// A new file for what is removed [default: one in ~/.local/state/driftlock]
    #[arg(long, value_name = "FILE", conflicts_with = "expose")]
    backup: Option<PathBuf>,

    #[command(flatten)]
    cluster: ClusterArgs,

    #[command(flatten)]
    setup: SetupArgs,
}

pub async fn run(args: Args) -> anyhow::Result<Outcome> {
    let setup = args.setup.setup()?;
    let backup = args.restore.as_deref().map(files::read).transpose()?;
    let connection = args.cluster.connect().await?;
    let mut scan = Scan::default();
    let (mut inspector, action, plan) = if let Some(mut backup) = backup {
        if let Some(namespace) = args.scope.named_namespace() {
            backup.objects.retain(|it| it.object.namespace == namespace);
            ensure!(
                !backup.objects.is_empty(),
                "the backup holds nothing in the namespace {}",
                printable(namespace)
            );
        }
        let setup =
            Setup { config: Config { flags: setup.config.flags, ..Config::default() }, ..setup };
        let kinds = Discovery::discover(&connection.client).await.map_err(Error::Discovery)?;
        let inspector = Inspector::open(connection.client.clone(), kinds, setup, "").await?;
        let plan = Plan::to_restore(&inspector, backup).await;
        (inspector, Action::Restore, plan)
    } else {
        let inspector;
        (inspector, _, scan) = args
            .scope
            .scan(&connection, (&args.setup, setup), &progress_bar(), Purpose::Fix)
            .await?;
        args.choice.narrow(&mut scan);
        if args.to_git {
            return print_patches(&inspector, scan, &args.choice).await;
        }
        let action = if args.expose {
            Action::Expose(
                who_and_when(&inspector.client)
                    .await
                    .context("cannot ask the cluster who you are")?
                    .0,
            )
        } else {
            Action::Remove
        };
        let plan = Plan::to_fix(&inspector, &scan, &action, &args.choice).await;
        (inspector, action, plan)
    };

    let mut listing = view::listing(&plan, &action).headed(scan.baseline.clone());
    add_gaps(&mut listing, &scan.not_scanned, "");
    add_warnings(&mut listing, &scan.warnings);
    output::print(listing.terminal())?;
    if plan.repairs().next().is_none() || args.dry_run {
        return Ok(plan.outcome());
    }
    if !args.yes && !spawn_blocking(is_confirmed).await?? {
        output::note("Nothing was changed.");
        return Ok(plan.outcome().max(Outcome::Found));
    }
    inspector.reread_rules().await?;
    if !args.expose && args.restore.is_none() {
        let backup = Backup::new(plan.repairs().map(|repair| repair.saved.clone()).collect());
        let file = files::save(&backup, args.backup)
            .context("cannot save the backup, so nothing was changed")?;
        output::print(format!(
            "To undo: driftlock fix --restore {}{}\n",
            shell_word(&file.to_string_lossy()),
            args.cluster.flags()
        ))?;
    }
    Ok(perform(&inspector, &plan).await?.max(plan.outcome()))
}

async fn perform(inspector: &Inspector, plan: &Plan<'_>) -> anyhow::Result<Outcome> {
    let mut failures = 0;
    for repair in plan.repairs() {
        let object = &repair.saved.object;
        output::print(match uninterrupted(repair.perform(inspector)).await {
            Ok(()) => format!("{GREEN}done{GREEN:#}    {object}\n"),
            Err(cause) => {
                failures += 1;
                format!("{RED}failed{RED:#}  {object}: {cause}\n")
            }
        })?;
    }
    if failures == 0 {
        return Ok(Outcome::Clean);
    }
    output::print(format!("{failures} of {} failed.\n", counted(plan.repairs().count(), "write")))?;
    Ok(Outcome::Incomplete)
}

fn is_confirmed() -> anyhow::Result<bool> {
    ensure!(io::stdin().is_terminal(), "there is no terminal to ask on: pass --yes, or --dry-run");
    output::note("Go ahead? [y/N]");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer).context("cannot read the answer")?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// Stdout holds nothing but YAML, so that it can go straight into a file.
async fn print_patches(
    inspector: &Inspector,
    scan: Scan,
    choice: &Choice,
) -> anyhow::Result<Outcome> {
    let mut outcome =
        if scan.not_scanned.is_empty() { Outcome::Clean } else { Outcome::Incomplete };
    for gap in &scan.not_scanned {
        output::note(format!("not scanned: {}: {}", gap.extent, printable(&gap.reason)));
    }
    if scan.objects.is_empty() {
        output::note("There is no hidden drift to adopt.");
    }
    let mut text = String::new();
    for mut entry in scan.objects {
        entry.findings.retain(|found| {
            let reason = choice.reason_to_leave(found);
            if let Some(reason) = &reason {
                output::note(format!(
                    "{}: {} is left out: {reason}",
                    entry.object, found.drift.finding.path
                ));
                outcome = outcome.max(Outcome::Found);
            }
            reason.is_none()
        });
        if entry.findings.is_empty() {
            continue;
        }
        match entry.adoption(inspector).await {
            Ok(Some(patch)) => {
                let _ = write!(
                    text,
                    "---\n# {}, application {}\n{}",
                    entry.object,
                    entry.application,
                    yaml::document(&patch)
                );
            }
            Ok(None) => {
                let paths: Vec<_> = entry
                    .findings
                    .iter()
                    .map(|found| found.drift.finding.path.to_string())
                    .collect();
                output::note(format!(
                    "{}: a Secret's values are never printed, so add {} yourself",
                    entry.object,
                    paths.join(", ")
                ));
                outcome = outcome.max(Outcome::Found);
            }
            Err(cause) => {
                output::note(format!("error: {}: {cause}", entry.object));
                outcome = Outcome::Incomplete;
            }
        }
    }
    output::print(text)?;
    Ok(outcome)
}
