//! `driftlock fix`: removes what a scan finds, hands it to Argo CD, or prints it as a patch.
//!
//! To hand an edit to Argo CD is to expose it: Argo CD's diff then shows it, and the next sync removes it.

mod interactive;
mod patches;
mod view;

use std::path::PathBuf;

use anyhow::{Context, ensure};

use super::connection::ClusterArgs;
use super::output::drift::{add_gaps, add_warnings};
use super::output::{self, Format, GREEN, RED};
use super::prompt;
use super::scan_args::{ScanToChange, ScopeArgs, SetupArgs};
use super::via_args::Via;
use crate::baselines::Config;
use crate::cluster::Discovery;
use crate::cluster::api::who_and_when;
use crate::commands::fix::{Action, Choice, Plan, complete_relations, files};
use crate::commands::scan::Scan;
use crate::commands::{Error, Inspector, Outcome, Setup};
use crate::json::text::{counted, printable, shell_word};
use crate::rewrite::Backup;
use view::Report;

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  driftlock fix -n shop\n  driftlock fix deployment/web -n shop --to-git > patch.yaml\n\n\
    Exit status: 0 done, 1 some drift was left alone, 2 an error, a failed write or something not scanned."
)]
#[allow(clippy::struct_excessive_bools, reason = "they are flags")]
pub struct Args {
    #[command(flatten)]
    scope: ScopeArgs,

    /// Also delete the objects that people made by hand, unless they hold data or are needed
    #[arg(long, conflicts_with_all = ["action", "paths"])]
    unmanaged: bool,

    /// Keep the drift and hand it to Argo CD, which then shows it and removes it with the next sync
    #[arg(long, group = "action")]
    expose: bool,

    /// Change nothing, and print the drift as patches for Kustomize
    #[arg(long, group = "action", conflicts_with_all = ["yes", "dry_run", "backup", "output"])]
    to_git: bool,

    /// Put back what an earlier fix saved in this file
    #[arg(long, value_name = "FILE", group = "action")]
    #[arg(conflicts_with_all = ["targets", "selector", "applications", "exclude", "users", "backup", "include_unknown", "managers", "paths"])]
    restore: Option<PathBuf>,

    /// Go through the findings, and remove, adopt or skip each
    #[arg(short, long, group = "action", conflicts_with_all = ["yes", "dry_run", "output"])]
    interactive: bool,

    /// The working copy for -i to adopt into [default: .], or for --to-git to build in
    #[arg(long, value_name = "DIR", requires = "action", conflicts_with_all = ["expose", "restore"])]
    local: Option<PathBuf>,

    #[command(flatten)]
    choice: Choice,

    /// How to print the result. JSON needs --yes or --dry-run
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    #[arg(value_parser = Format::among(&["text", "json"]))]
    output: Format,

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

pub async fn run(mut args: Args) -> anyhow::Result<Outcome> {
    prompt::check_format(args.output, args.yes || args.dry_run)?;
    args.scope.with_unmanaged = args.unmanaged;
    let setup = args.setup.setup()?;
    let backup = args.restore.as_deref().map(files::read).transpose()?;
    let way = args.scope.way(&args.cluster)?;
    ensure!(
        way == Via::Kubernetes || !args.expose,
        "--expose rewrites who owns a field, which Argo CD's API cannot do: it needs a kubeconfig"
    );
    let has_whole_objects =
        args.unmanaged || backup.as_ref().is_some_and(|it| !it.deleted.is_empty());
    ensure!(
        way == Via::Kubernetes || !has_whole_objects,
        "deleting or restoring unmanaged objects needs a kubeconfig"
    );
    // These make the printed undo command name the same cluster.
    let mut cluster_flags = String::new();
    let (mut scan, mut so_far) = (Scan::default(), Outcome::Clean);
    let (mut inspector, action, plan) = if let Some(mut backup) = backup {
        if let Some(namespace) = args.scope.named_namespace() {
            backup.objects.retain(|it| it.object.namespace == namespace);
            backup.deleted.retain(|it| it.object.namespace == namespace);
            ensure!(
                !backup.objects.is_empty() || !backup.deleted.is_empty(),
                "the backup holds nothing in the namespace {}",
                printable(namespace)
            );
        }
        let inspector = args.inspector_for(&backup, way, setup).await?;
        let plan = Plan::to_restore(&inspector, backup).await;
        (inspector, Action::Restore, plan)
    } else {
        let inspector;
        ScanToChange { inspector, scan, flags: cluster_flags, .. } =
            args.scope.scan_to_change(&args.cluster, (&args.setup, setup)).await?;
        so_far = args.choice.narrow(&mut scan);
        if args.to_git {
            let printed = patches::print(&inspector, scan, &args.choice, args.local.as_deref());
            return Ok(printed.await?.max(so_far));
        }
        if args.interactive {
            let answered =
                Box::pin(interactive::go_through(&inspector, &mut scan, args.local.take()));
            so_far = so_far.max(answered.await?);
            // The user has confirmed each finding that is left, so even the unsure ones are removed.
            args.choice = Choice::of_confirmed();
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
        // Deleting an unmanaged object needs more than a scan reads: who the user is, and what Pods mount.
        complete_relations(&inspector, &mut scan).await;
        let plan = Plan::to_fix(&inspector, &scan, &action, &args.choice).await;
        (inspector, action, plan)
    };

    let mut report = Report::of(&plan, &scan);
    if args.output == Format::Text {
        let mut listing = view::listing(&plan, &action).headed(scan.baseline.clone());
        add_gaps(&mut listing, &scan.not_scanned, "");
        add_warnings(&mut listing, &scan.warnings);
        output::print(listing.terminal())?;
    }
    let mut outcome = plan.outcome().max(so_far);
    if plan.writes() > 0 && !args.dry_run {
        if args.yes || prompt::go_ahead().await? {
            // Somebody may have taken an exception since the plan was made.
            inspector.reread_rules().await?;
            outcome =
                outcome.max(perform(&inspector, &plan, &args, &cluster_flags, &mut report).await?);
        } else {
            // With `--interactive`, the user may already have adopted an edit into their files.
            output::note(if args.interactive {
                "Nothing was changed in the cluster."
            } else {
                "Nothing was changed."
            });
            outcome = outcome.max(Outcome::Found);
        }
    }
    args.output.print(&report, String::new)?;
    Ok(outcome)
}

impl Args {
    /// Opens the cluster for a restore, which needs no scan.
    async fn inspector_for(
        &self,
        backup: &Backup,
        way: Via,
        setup: Setup,
    ) -> anyhow::Result<Inspector> {
        if way == Via::Argocd {
            let (opened, scope) = self.scope.open_fleet((&self.setup, setup)).await?;
            let objects = Vec::from_iter(backup.objects.iter().map(|it| &it.object));
            return opened.inspector_for(&scope, &objects).await;
        }
        let client = self.cluster.connect().await?.client;
        let setup =
            Setup { config: Config { flags: setup.config.flags, ..Config::default() }, ..setup };
        let kinds = Discovery::discover(&client).await.map_err(Error::Discovery)?;
        Ok(Inspector::open(client, kinds, setup, "").await?)
    }
}

async fn perform(
    inspector: &Inspector,
    plan: &Plan<'_>,
    args: &Args,
    cluster_flags: &str,
    report: &mut Report<'_>,
) -> anyhow::Result<Outcome> {
    // With `-o json` these lines go to stderr, so that the undo command still comes before the first write.
    let say = |line: String| {
        if args.output == Format::Text {
            return output::print(line + "\n");
        }
        output::note(line);
        Ok(())
    };
    if !args.expose && args.restore.is_none() {
        let file = files::save(&plan.backup(), args.backup.clone())
            .context("cannot save the backup, so nothing was changed")?;
        let file = report.backup.insert(file.to_string_lossy().into_owned());
        say(format!("To undo: driftlock fix --restore {}{cluster_flags}", shell_word(file)))?;
    }
    let failures = plan
        .perform(inspector, |object, written| {
            report.note(object, written);
            match written {
                Ok(()) => say(format!("{GREEN}done{GREEN:#}    {object}")),
                Err(cause) => say(format!("{RED}failed{RED:#}  {object}: {cause}")),
            }
        })
        .await?;
    // A write that had no dry run may have been stored with defaults that the saved backup lacks.
    if let Some(file) = &report.backup
        && plan.has_outdated_backup()
    {
        files::amend(&plan.backup(), file.as_ref())
            .context("cannot add the API server's defaults to the backup")?;
    }
    if failures == 0 {
        return Ok(Outcome::Clean);
    }
    say(format!("{failures} of {} failed.", counted(plan.writes(), "write")))?;
    Ok(Outcome::Incomplete)
}
