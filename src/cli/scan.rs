//! `driftlock scan`: the hidden drift that is already in one or more clusters.
//!
//! With `--report` it also stores the findings in the cluster, as `Report` resources of the OpenReports API.

mod clusters;
mod page;
mod place;
pub(super) mod unmanaged;
mod view;

use anyhow::{Context, ensure};
use indicatif::ProgressBar;
use jiff::Timestamp;

use super::connection::{ClusterArgs, ContextArgs};
use super::output::listing::OutputArgs;
use super::output::{self, Format};
use super::policy_args::UnmanagedArg;
use super::scan_args::{Purpose, ScopeArgs, SetupArgs, progress_bar};
use super::via_args::Via;
use super::words::one_of;
use crate::commands::log::{Filter, Log};
use crate::commands::scan::{Reports, Scan};
use crate::commands::{Extent, Gap, Outcome, Setup};
use crate::json::text::{counted, printable};
use crate::kinds::Severity;
use crate::policy::UnmanagedAction;
use place::Place;
use view::Scans;

const OTHER_CLUSTERS: &str =
    "\nThis is one cluster. For all that your Argo CD manages, pass --via argocd.";

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  driftlock scan -A\n  driftlock scan --via argocd --project shop\n  driftlock scan deployments -n shop --git\n\n\
    Exit status: 0 no hidden drift or unmanaged object, 1 some, 2 an error or something not scanned."
)]
#[command(mut_arg("output", |it| it.value_parser(Format::among(&["text", "json", "yaml", "markdown", "html"]))))]
pub struct Args {
    #[command(flatten)]
    scope: ScopeArgs,

    #[command(flatten)]
    output: OutputArgs,

    /// Also keep an OpenReports Report in each namespace that has drift. Prints no values
    #[arg(long, conflicts_with_all = ["targets", "selector", "applications", "users"])]
    report: bool,

    /// Exit with 1 only for drift of at least this severity
    #[arg(long, value_name = "SEVERITY", default_value = "low")]
    #[arg(value_parser = one_of::<Severity>(&["low", "medium", "high"]))]
    fail_on: Severity,

    /// Exit with 0 whatever was found or not scanned, as a Job should
    #[arg(long)]
    exit_zero: bool,

    #[command(flatten)]
    contexts: ContextArgs,

    #[command(flatten)]
    setup: SetupArgs,

    #[command(flatten)]
    unmanaged: UnmanagedArg,
}

/// One cluster's scan, and what became of its Reports.
struct Scanned {
    scan: Scan,
    notes: Vec<String>,
    /// The scan or the write of a Report failed. Even `--exit-zero` does not hide that.
    has_failed: bool,
}

pub async fn run(mut args: Args) -> anyhow::Result<Outcome> {
    args.scope.with_unmanaged = args.unmanaged.unmanaged != UnmanagedAction::Ignore;
    let (setup, progress) = (args.setup.setup()?, progress_bar());
    let results = match args.way()? {
        Via::Argocd => args.through_argocd(setup, &progress).await?,
        Via::Kubernetes => Box::pin(args.in_contexts(setup, &progress)).await?,
    };
    progress.finish_and_clear();

    let (mut scans, mut has_failed) = (Scans::default(), false);
    for (place, scanned) in results {
        let prefix = place.name().map(|it| format!("{}: ", printable(it))).unwrap_or_default();
        scanned.notes.iter().for_each(|note| output::note(format!("{prefix}{note}")));
        has_failed |= scanned.has_failed;
        scans.0.push((place, scanned.scan));
    }
    if args.output.is_html() {
        output::print(page::page(&scans, Timestamp::now()))?;
    } else {
        args.output.print(&scans, || scans.listing(args.output.is_for_comment()))?;
    }
    Ok(match scans.outcome(args.fail_on) {
        _ if has_failed => Outcome::Incomplete,
        _ if args.exit_zero => Outcome::Clean,
        outcome => outcome,
    })
}

impl Args {
    fn way(&self) -> anyhow::Result<Via> {
        let mut cluster = self.contexts.first();
        if self.contexts.are_several() {
            // `--all-contexts` names no context, and has to choose the way as `--context` does.
            cluster.context.get_or_insert_default();
        }
        self.scope.way(&cluster)
    }

    async fn through_argocd(
        &self,
        setup: Setup,
        progress: &ProgressBar,
    ) -> anyhow::Result<Vec<(Place, Scanned)>> {
        ensure!(!self.report, "--report writes to the cluster: it needs a kubeconfig");
        let (opened, scope) = self.scope.open_fleet((&self.setup, setup)).await?;
        let scans = opened.scan(&scope, progress, self.output.shows_live_values()).await?;
        let named = |(name, scan)| {
            let scan = Scan { baseline: opened.sentence.clone(), ..scan };
            let scanned = Scanned { scan, notes: Vec::new(), has_failed: false };
            (Place { cluster: Some(name), context: None }, scanned)
        };
        Ok(scans.into_iter().map(named).collect())
    }

    async fn in_contexts(
        &self,
        setup: Setup,
        progress: &ProgressBar,
    ) -> anyhow::Result<Vec<(Place, Scanned)>> {
        if !self.contexts.are_several() {
            let has_login = self.setup.baseline().has_login(&setup.config);
            let mut scanned = self.scan(self.contexts.first(), setup, progress).await?;
            if has_login && self.scope.is_everywhere() {
                scanned.scan.baseline.push_str(OTHER_CLUSTERS);
            }
            return Ok(vec![(Place::default(), scanned)]);
        }
        let scan = async |cluster: ClusterArgs| {
            let mut setup = setup.clone();
            // If `--argocd-cluster` has this context's name, its other values are for the other contexts.
            if let Some(context) = &cluster.context
                && setup.config.clusters.contains(context)
            {
                setup.config.clusters = vec![context.clone()];
            }
            self.scan(cluster, setup, progress).await.unwrap_or_else(|it| Scanned::failed(&it))
        };
        let named = |(name, scanned)| (Place { context: Some(name), cluster: None }, scanned);
        let results = self.contexts.each(self.scope.uses_contexts_namespace(), scan).await?;
        Ok(results.into_iter().map(named).collect())
    }

    async fn scan(
        &self,
        cluster: ClusterArgs,
        setup: Setup,
        progress: &ProgressBar,
    ) -> anyhow::Result<Scanned> {
        let connection = cluster.connect().await?;
        let purpose = if self.report || !self.output.shows_live_values() {
            Purpose::ShowPaths
        } else {
            Purpose::Show
        };
        let (inspector, selection, mut scan) =
            self.scope.scan(&connection, (&self.setup, setup), progress, purpose).await?;
        // The page also shows the guard's history, which has no labels to apply a selector to.
        if self.output.is_html() && selection.scope.labels.is_empty() {
            scan.history = Log::read(&inspector.client, &selection, &Filter::default()).await.ok();
            if let Some(history) = &mut scan.history {
                history.check(&inspector).await;
            }
        }
        let mut scanned = Scanned { scan, notes: Vec::new(), has_failed: false };
        if self.report {
            let reports = Reports::new(&inspector.client, &inspector.kinds)?;
            let published = reports.publish(self.scope.namespace(&connection), &scanned.scan);
            let published = published.await.context("the Reports are as they were")?;
            scanned.has_failed = !published.failures.is_empty();
            let failures =
                published.failures.iter().map(|(namespace, cause)| match namespace.as_str() {
                    "" => format!("error: cannot write the ClusterReport: {cause}"),
                    namespace => {
                        format!("error: cannot write the Report of {namespace}: {cause}")
                    }
                });
            scanned.notes.extend(failures);
            scanned.notes.push(format!(
                "{} written, {} deleted.",
                counted(published.written, "Report"),
                published.deleted
            ));
        }
        Ok(scanned)
    }
}

impl Scanned {
    fn failed(error: &anyhow::Error) -> Self {
        let not_scanned = vec![Gap::new(Extent::Cluster {}, format!("{error:#}"))];
        Self { scan: Scan { not_scanned, ..Scan::default() }, notes: Vec::new(), has_failed: true }
    }
}
