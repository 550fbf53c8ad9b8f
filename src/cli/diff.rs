//! `driftlock diff`: what a change to an Application does, apart from everything else that differs.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use serde::Serialize;

use super::baseline::RENDERED_HERE;
use super::connection::ClusterArgs;
use super::output::drift::{add_gaps, add_warnings};
use super::output::listing::{Listing, OutputArgs, Section};
use super::scan_args::SetupArgs;
use crate::argo::short_revision;
use crate::baselines::At;
use crate::commands::Outcome;
use crate::commands::diff::{Compared, Comparison, Entry, Item, Remark};
use crate::compare::{Change, Visibility};
use crate::json::text::counted;

const QUIET_ARGO: &str = "These are no drift. To stop Argo CD showing them, annotate the Application with \
    argocd.argoproj.io/compare-options: ServerSideDiff=true";

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  driftlock diff shop --revision my-branch -o markdown\n  driftlock diff shop --local .\n\n\
    Exit status: 0 no difference, 1 some, 2 an error or something not compared."
)]
pub struct Args {
    /// The Application
    #[arg(value_name = "[NAMESPACE/]APP")]
    application: String,

    /// The proposed change: a branch, tag, commit or chart version
    #[arg(long, value_name = "REVISION")]
    revision: Option<String>,

    /// Which of several sources --revision is for, counted from 1
    #[arg(long, value_name = "N", requires = "revision")]
    source_position: Option<NonZeroUsize>,

    /// The proposed change: a working copy of the repository, uncommitted files included
    #[arg(long, value_name = "DIR", conflicts_with = "revision")]
    local: Option<PathBuf>,

    #[command(flatten)]
    output: OutputArgs,

    #[command(flatten)]
    cluster: ClusterArgs,

    #[command(flatten)]
    setup: SetupArgs,
}

#[derive(Serialize)]
struct Answer {
    #[serde(flatten)]
    comparison: Comparison,
    /// The API server that the live objects were read from.
    cluster: String,
}

pub async fn run(args: Args) -> anyhow::Result<Outcome> {
    let setup = args.setup.setup()?;
    let proposal = match (&args.revision, &args.local) {
        (Some(revision), _) => {
            Some(At::Revision(revision, args.source_position.map(NonZeroUsize::get)))
        }
        (None, local) => local.as_deref().map(At::Local),
    };
    let connection = args.cluster.connect().await?;
    let (inspector, baseline) = args.setup.inspector(&connection, setup).await?;
    let name = inspector.application_name(&args.application);
    let mut answer = Answer {
        comparison: Comparison::of(&inspector, &name, proposal).await?,
        cluster: connection.server,
    };
    if !args.output.shows_live_values() {
        answer.comparison.hide_live_values();
    }
    // With no source, a diff still renders Git.
    let baseline = if inspector.has_source() { baseline } else { RENDERED_HERE.to_owned() };
    args.output.print(&answer, || answer.listing().headed(baseline))?;

    let Comparison { this_change, not_yet_synced, live_drift, not_scanned, .. } =
        &answer.comparison;
    Ok(if !not_scanned.is_empty() {
        Outcome::Incomplete
    } else if this_change.is_empty() && not_yet_synced.is_empty() && live_drift.is_empty() {
        Outcome::Clean
    } else {
        Outcome::Found
    })
}

impl Answer {
    fn listing(&self) -> Listing {
        let comparison = &self.comparison;
        let compared = &comparison.compared;
        let mut listing = Listing::new(self.summary());
        let header = listing.section("Application", &comparison.application);
        for (what, text) in self.header() {
            header.text(0, format!("{what:<13}{text}"));
        }
        let span = |from: Option<&Vec<String>>, to| {
            format!("{} to {}", from.map_or("nothing".into(), |it| commits(it)), commits(to))
        };
        if let Some(proposed) = &compared.proposed {
            add_entries(
                listing.section(
                    "This change",
                    format!("({})", span(compared.base.as_ref(), proposed)),
                ),
                &comparison.this_change,
            );
        }
        let pending = span(compared.last_synced.as_ref(), &compared.head);
        add_entries(
            listing.section("Merged, not yet synced", format!("({pending})")),
            &comparison.not_yet_synced,
        );
        add_entries(listing.section("Live drift", ""), &comparison.live_drift);
        add_entries(listing.section("A sync would leave behind", ""), &comparison.left_behind);
        if !comparison.only_defaults.is_empty() {
            let section = listing.section("Only defaults", "");
            section.text(0, QUIET_ARGO);
            add_entries(section, &comparison.only_defaults);
        }
        add_gaps(&mut listing, &comparison.not_scanned, "");
        add_warnings(&mut listing, &comparison.warnings);
        listing
    }

    fn header(&self) -> [(&str, String); 4] {
        let Compared { proposed, base, head, target, last_synced, head_is_comparable } =
            &self.comparison.compared;
        let proposed = match proposed.as_ref().zip(base.as_ref()) {
            Some((proposed, base)) => format!("{}, based on {}", commits(proposed), commits(base)),
            None => "nothing: pass --revision or --local".to_owned(),
        };
        let target = match target {
            Some(target) if target == head => commits(target),
            Some(target) if !head_is_comparable => {
                format!("{}; {} is rendered as it is now", commits(target), commits(head))
            }
            Some(target) => format!(
                "{}; the branch is at {}, which Argo CD has not seen yet",
                commits(target),
                commits(head)
            ),
            None => format!("{}, which Argo CD has not seen yet", commits(head)),
        };
        [
            ("Proposed", proposed),
            ("Target", target),
            ("Last synced", last_synced.as_deref().map_or("never".to_owned(), commits)),
            ("Live", self.cluster.clone()),
        ]
    }

    fn summary(&self) -> String {
        let comparison = &self.comparison;
        let count =
            |entries: &[Entry]| entries.iter().map(|entry| entry.differences.len()).sum::<usize>();
        let proposed = (comparison.compared.proposed.as_ref()).map(|_| {
            format!("This change makes {}. ", counted(count(&comparison.this_change), "difference"))
        });
        format!(
            "{}Not yet synced: {}. Live drift: {}. Left after a sync: {}.{}",
            proposed.unwrap_or_default(),
            count(&comparison.not_yet_synced),
            count(&comparison.live_drift),
            count(&comparison.left_behind),
            if comparison.not_scanned.is_empty() { "" } else { " The comparison is incomplete." },
        )
    }
}

fn commits(revisions: &[String]) -> String {
    let short = revisions
        .iter()
        .map(|revision| if revision.is_empty() { "HEAD" } else { short_revision(revision) });
    short.collect::<Vec<_>>().join(" + ")
}

fn add_entries(section: &mut Section, entries: &[Entry]) {
    if entries.is_empty() {
        section.text(0, "nothing");
    }
    for Entry { object, differences } in entries {
        match differences.as_slice() {
            [Item { change: Change::Created, .. }] => section.line('+', 0, object, "new"),
            [Item { change: Change::Deleted, visibility: None, .. }] => {
                section.line('-', 0, object, "deleted by a sync that prunes");
            }
            [Item { change: Change::Deleted, .. }] => {
                section.line('-', 0, object, "missing from the cluster");
            }
            _ => {
                section.text(0, object);
                for item in differences {
                    section.change(
                        item.change,
                        &item.path,
                        [item.from.as_ref(), item.to.as_ref()],
                        &remarks(item),
                    );
                }
            }
        }
    }
}

fn remarks(item: &Item) -> String {
    let visibility = item.visibility.map(|visibility| match visibility {
        Visibility::Hidden => "hidden from Argo CD",
        Visibility::Visible => "Argo CD shows it",
    });
    let remark = item.remark.map(|remark| match remark {
        Remark::OnlyDefault => "only a default",
        Remark::ResolvesDrift => "resolves live drift",
        Remark::ResolvedByThisChange => "resolved by this change",
        Remark::NotArgos => "a sync touches only what Argo CD wrote",
        Remark::StringData => "a key that leaves stringData stays in data",
        Remark::Alias => "the API server restores it from serviceAccount",
        Remark::CoOwned => "another field manager also owns it",
        Remark::NoLastApplied => "the object has lost its last-applied annotation",
    });
    let remarks = [
        visibility.map(str::to_owned),
        item.manager.as_ref().map(|manager| format!("by {manager}")),
        item.exception.as_ref().map(|grant| format!("excepted until {}", grant.expires_at)),
        remark.map(str::to_owned),
    ];
    remarks.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
