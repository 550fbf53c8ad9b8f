//! `driftlock log`: the guard's history, from the cluster or from its records.
//!
//! The history holds the recent edits and what became of them, and the guard stores it in the cluster.
//! Records are the JSON lines that the guard prints, one for each request with a finding.

pub mod view;

use std::path::{Path, PathBuf};

use anyhow::ensure;
use jiff::{SignedDuration, Timestamp};

use super::connection::{ClusterArgs, ContextArgs};
use super::output::wrap::{USUAL_WIDTH, terminal_width};
use super::output::{self, Format, contexts};
use super::record_files;
use super::scan_args::{SetupArgs, progress_bar};
use super::words::one_of;
use crate::argo::{AppName, Installation};
use crate::commands::Outcome;
use crate::commands::log::{Filter, FromRecords, Log, is_named};
use crate::commands::scan::Scope;
use crate::history::{Entry, State};
use crate::json::text::printable;
use crate::policy::duration;

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  driftlock log -n shop --since 7d\n  driftlock log deployment/web --user alice@example.com\n  \
    driftlock log -f records.jsonl"
)]
pub struct Args {
    /// Only these kinds or objects, named as for kubectl. An existing file counts as -f
    #[arg(value_name = "KIND[/NAME]")]
    targets: Vec<String>,

    /// The namespace [default: the context's; with -f, all]
    #[arg(short, long)]
    namespace: Option<String>,

    /// Every namespace, and cluster-scoped objects
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,

    /// Only this Application's objects, in every namespace unless -n names one. May be repeated
    #[arg(long = "app", value_name = "[NAMESPACE/]APP")]
    applications: Vec<String>,

    /// Only this user's edits. May be repeated
    #[arg(long = "user", value_name = "USER")]
    users: Vec<String>,

    /// Only what was made or undone this recently, such as 7d or 90m
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    since: Option<SignedDuration>,

    /// Only the edits in this state. May be repeated
    #[arg(long = "state", value_name = "STATE", value_delimiter = ',')]
    #[arg(value_parser = one_of::<State>(&["live", "gone", "inGit", "denied"]))]
    states: Vec<State>,

    /// Read logs of `driftlock serve` in place of the history; `-` is stdin. May be repeated
    #[arg(short, long = "file", value_name = "FILE")]
    files: Vec<PathBuf>,

    /// Ask the cluster what has become of the edits in the files
    #[arg(long)]
    check: bool,

    /// How to print the entries
    #[arg(short, long, value_name = "FORMAT", default_value = "text", value_parser = Format::among(&["text", "json", "yaml"]))]
    output: Format,

    #[command(flatten)]
    contexts: ContextArgs,

    #[command(flatten)]
    setup: SetupArgs,
}

pub async fn run(mut args: Args) -> anyhow::Result<Outcome> {
    let files = args.targets.extract_if(.., |it| it == "-" || Path::new(it).is_file());
    args.files.extend(files.map(PathBuf::from));
    let since = args.since.map(|it| Timestamp::now().checked_sub(it).unwrap_or(Timestamp::MIN));
    let filter = Filter { users: args.users.clone(), since };
    if args.contexts.are_several() {
        ensure!(args.files.is_empty(), "files are of one cluster: pass one --context");
        let read = async |cluster| args.in_cluster(&cluster, None, &filter).await;
        let by_namespace = args.named_namespace().is_none()
            && !args.all_namespaces
            && args.applications.is_empty();
        let mut results = args.contexts.each(by_namespace, read).await?;
        for log in results.iter_mut().flat_map(|(_, log)| log) {
            args.keep_states(log);
        }
        for (context, log) in &results {
            for warning in log.iter().flat_map(|it| &it.warnings) {
                output::note(format_args!("warning: {}: {warning}", printable(context)));
            }
        }
        return contexts::print(args.output, &results, text, outcome);
    }
    let recorded = (!args.files.is_empty()).then(|| args.read_files(&filter)).transpose()?;
    let mut log = match recorded {
        Some(log) if !args.check => log,
        recorded => args.in_cluster(&args.contexts.first(), recorded, &filter).await?,
    };
    args.keep_states(&mut log);
    args.output.print(&log, || text(&log))?;
    log.warnings.iter().for_each(|it| output::note(format_args!("warning: {it}")));
    Ok(outcome(&log))
}

fn text(log: &Log) -> String {
    view::text(log, terminal_width().unwrap_or(USUAL_WIDTH))
}

fn outcome(log: &Log) -> Outcome {
    if log.warnings.is_empty() { Outcome::Clean } else { Outcome::Incomplete }
}

impl Args {
    /// `-n ""` names none, as for kubectl.
    fn named_namespace(&self) -> Option<&str> {
        self.namespace.as_deref().filter(|it| !it.is_empty())
    }

    fn keep_states(&self, log: &mut Log) {
        // An edit that the guard let pass, and that nobody has seen stored, may well be live.
        let state = |entry: &Entry| if entry.is_open() { State::Live } else { entry.state };
        log.entries
            .retain(|row| self.states.is_empty() || self.states.contains(&state(&row.entry)));
    }

    fn read_files(&self, filter: &Filter) -> anyhow::Result<Log> {
        let applications = Vec::from_iter(
            self.applications
                .iter()
                .map(|it| AppName::of_argument(it, Installation::DEFAULT_NAMESPACE)),
        );
        let is_wanted = |entry: &Entry| {
            filter.includes(entry)
                && self.named_namespace().is_none_or(|it| it == entry.object.namespace)
                && (applications.is_empty()
                    || entry.application.as_ref().is_some_and(|it| applications.contains(it)))
                && (self.targets.is_empty()
                    || self.targets.iter().any(|it| is_named(&entry.object, it)))
        };
        let mut found = FromRecords::default();
        for file in &self.files {
            record_files::read(file, |record| found.add(&record, is_wanted))?;
        }
        ensure!(found.records > 0, "the input holds no records of `driftlock serve`");
        Ok(Log::of(found.into_entries()))
    }

    /// Checks the entries against the live objects. They are `recorded`, or else read from the history.
    async fn in_cluster(
        &self,
        cluster: &ClusterArgs,
        recorded: Option<Log>,
        filter: &Filter,
    ) -> anyhow::Result<Log> {
        let connection = cluster.connect().await?;
        let is_everywhere =
            self.all_namespaces || !self.applications.is_empty() || recorded.is_some();
        let namespace = self.named_namespace().unwrap_or(if is_everywhere {
            ""
        } else {
            &connection.namespace
        });
        // Entries from files are already filtered by the targets.
        let targets = if recorded.is_some() { Vec::new() } else { self.targets.clone() };
        let scope = Scope { namespace: namespace.to_owned(), targets, ..Scope::default() };
        let (setup, progress) = (self.setup.setup()?, progress_bar());
        let opened = self
            .setup
            .opener(&connection, setup)
            .open_scope(scope, &self.applications, &progress, false)
            .await?;
        let mut log = match recorded {
            Some(log) => log,
            None => Log::read(&connection.client, &opened.selection, filter).await?,
        };
        log.check(&opened.inspector).await;
        Ok(log)
    }
}
