//! `driftlock diff`: what a change to Applications does, apart from everything else that differs.
//!
//! The result has three main parts: the proposed change, what is merged and not yet synced, and live drift.

mod view;

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use serde::Serialize;

use super::connection::ClusterArgs;
use super::output::listing::OutputArgs;
use super::scan_args::SetupArgs;
use super::via_args::{Via, ViaArgs};
use crate::cluster::connection::Connection;
use crate::commands::baseline::{RENDERED_HERE, VIA_KUBERNETES};
use crate::commands::diff::{
    ApplicationDiff, ChangedObject, Diff, DiffRequest, ProposedChange, SetChange,
};
use crate::commands::{Inspector, Outcome};
use view::DiffView;

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  driftlock diff shop --revision my-branch\n  driftlock diff --local . --fail-on invalid -o markdown\n\n\
    Exit status: 0 no difference, 1 some, 2 an error or something not compared."
)]
pub struct Args {
    /// The Applications [default: with --local, those that the change affects]
    #[arg(value_name = "[NAMESPACE/]APP", required_unless_present = "local")]
    applications: Vec<String>,

    /// The proposed change: a branch, tag, commit or chart version
    #[arg(long, value_name = "REVISION")]
    revision: Option<String>,

    /// Which of several sources --revision is for, counted from 1
    #[arg(long, value_name = "N", requires = "revision")]
    source_position: Option<NonZeroUsize>,

    /// The proposed change: a working copy of the repository, uncommitted files included
    #[arg(long, value_name = "DIR", conflicts_with = "revision")]
    local: Option<PathBuf>,

    /// The branch that the change will be merged into [default: whichever an Application follows]
    #[arg(long, value_name = "BRANCH", requires = "local", conflicts_with = "applications")]
    into: Option<String>,

    /// Leave the destination's objects alone. With an argocd login, this needs no cluster at all
    #[arg(long)]
    no_live: bool,

    /// What makes the exit status 1. May be a list [default: any difference]
    #[arg(long, value_name = "WHAT", value_delimiter = ',')]
    fail_on: Vec<FailOn>,

    /// Leave out each Application and ApplicationSet with such a name, such as `preview-*`. May be a list
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    skip: Vec<String>,

    /// Do not validate these kinds, such as `Certificate` or `*.cert-manager.io`. May be a list
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    skip_validation: Vec<String>,

    #[command(flatten)]
    output: OutputArgs,

    #[command(flatten)]
    cluster: ClusterArgs,

    #[command(flatten)]
    via: ViaArgs,

    #[command(flatten)]
    setup: SetupArgs,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum FailOn {
    /// The proposal changes something
    Change,
    /// The cluster has drifted
    Drift,
    /// The proposal does not build, or the API server would refuse it
    Invalid,
    Never,
}

/// The JSON and YAML output. If one Application is named, its comparison is the top level.
#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
enum DiffOutput<'a> {
    One {
        #[serde(flatten)]
        comparison: &'a ApplicationDiff,
        /// The Applications that the named one deploys, as an app of apps does.
        children: &'a [ApplicationDiff],
        application_sets: &'a [SetChange],
        cluster: &'a str,
    },
    Several {
        #[serde(flatten)]
        diff: &'a Diff,
        cluster: &'a str,
    },
}

pub async fn run(args: Args) -> anyhow::Result<Outcome> {
    let DiffSetup { inspector, baseline, cluster, no_cluster } = Box::pin(open(&args)).await?;
    let mut names = Vec::new();
    for name in args.applications.iter().map(|it| inspector.application_name(it)) {
        names.extend((!names.contains(&name)).then_some(name));
    }
    let proposal = match (&args.revision, &args.local) {
        (Some(revision), _) => {
            Some(ProposedChange::Revision(revision, args.source_position.map(NonZeroUsize::get)))
        }
        (None, local) => local.as_deref().map(ProposedChange::Local),
    };
    let request = DiffRequest {
        names,
        proposal,
        into: args.into.as_deref(),
        is_live: !args.no_live,
        skipped: &args.skip,
        skipped_kinds: &args.skip_validation,
    };
    let mut diff = Box::pin(Diff::of(&inspector, &request)).await?;
    if let Some(cause) = no_cluster
        && !diff.knows_destinations
    {
        diff.warnings.push(format!(
            "the destination's version and APIs are guessed, since Argo CD tells them only with `clusters, get`, and {cause:#}"
        ));
    }
    if !args.output.shows_live_values() {
        diff.applications.iter_mut().for_each(ApplicationDiff::hide_live_values);
        let generated = diff.application_sets.iter_mut().flat_map(|it| &mut it.this_change);
        generated.for_each(ChangedObject::hide_inline_settings);
    }
    let is_one = args.applications.len() == 1;
    // `DiffOutput::One` has no other place for what concerns the whole run.
    if let Some(only) = diff.applications.first_mut()
        && is_one
    {
        only.not_scanned.append(&mut diff.not_scanned);
        only.warnings.append(&mut diff.warnings);
    }
    let cluster = cluster.as_str();
    let answer = match diff.applications.split_first() {
        Some((comparison, children)) if is_one => DiffOutput::One {
            comparison,
            children,
            application_sets: &diff.application_sets,
            cluster,
        },
        _ => DiffOutput::Several { diff: &diff, cluster },
    };
    let view = DiffView { diff: &diff, cluster, is_for_comment: args.output.is_for_comment() };
    args.output.print(&answer, || view.listing().headed(baseline))?;
    Ok(outcome(&diff, &args.fail_on))
}

struct DiffSetup {
    inspector: Inspector,
    /// The first line of the output.
    baseline: String,
    /// Where the live objects are, such as an API server's URL.
    cluster: String,
    /// Why no cluster is in use, if one was looked for.
    no_cluster: Option<anyhow::Error>,
}

/// Connects to Argo CD's API or to the cluster. With `--no-live`, a login to Argo CD alone is enough.
async fn open(args: &Args) -> anyhow::Result<DiffSetup> {
    let mut setup = args.setup.setup()?;
    if args.via.choose(&args.cluster, false)? == Via::Argocd && !args.no_live {
        let opened = args.setup.open_fleet(&args.via, setup).await?;
        let baseline = opened.sentence.clone();
        let inspector = opened.inspector(HashMap::new()).await?;
        let cluster = "through Argo CD".to_owned();
        return Ok(DiffSetup { inspector, baseline, cluster, no_cluster: None });
    }
    let (connection, no_cluster) = match args.cluster.connect().await {
        Err(cause) if args.no_live => (Connection::without_cluster(), Some(cause)),
        connection => (connection?, None),
    };
    setup.config.has_no_cluster = no_cluster.is_some();
    setup.config.takes_any_login = no_cluster.is_some();
    let (mut inspector, mut baseline) =
        args.setup.opener(&connection, setup.clone()).open_cluster().await?;
    if args.no_live && !setup.config.takes_any_login && !inspector.knows_applications() {
        // This account cannot tell which Argo CD manages the cluster. No live object is read, so any
        // `argocd` login will do.
        setup.config.takes_any_login = true;
        (inspector, baseline) = args.setup.opener(&connection, setup).open_cluster().await?;
    }
    if let Some(cause) = &no_cluster {
        anyhow::ensure!(inspector.asks_argocd(), "{cause:#}; or run `argocd login`");
    }
    // Without `--git` or a login, other commands go by what was last applied. A diff still renders Git.
    if !inspector.has_source() {
        RENDERED_HERE.clone_into(&mut baseline);
    }
    if !args.no_live {
        baseline = format!("{VIA_KUBERNETES} {baseline}");
    }
    Ok(DiffSetup { inspector, baseline, cluster: connection.server, no_cluster })
}

fn outcome(diff: &Diff, fail_on: &[FailOn]) -> Outcome {
    let any = |has: fn(&ApplicationDiff) -> bool| diff.applications.iter().any(has);
    let holds = |condition: &FailOn| match condition {
        FailOn::Change => any(|it| !it.this_change.is_empty()) || !diff.application_sets.is_empty(),
        FailOn::Drift => any(|it| !it.live_drift.is_empty()),
        FailOn::Invalid => any(|it| !it.invalid.is_empty()),
        FailOn::Never => false,
    };
    let is_found = match fail_on {
        [] => {
            [FailOn::Change, FailOn::Drift].iter().any(holds)
                || any(|it| !it.not_yet_synced.is_empty())
        }
        named => named.iter().any(holds),
    };
    // A proposal that does not build is a finding under `--fail-on invalid`. Otherwise it is an incomplete
    // answer, since nothing could be compared.
    let is_unanswered = if fail_on.contains(&FailOn::Invalid) {
        !is_found && any(|it| !it.not_validated.is_empty())
    } else {
        any(|it| it.is_broken)
    };
    let asks_for_drift = fail_on.is_empty() || fail_on.contains(&FailOn::Drift);
    // The fields of a program that may be a controller are not listed as drift, and yet may be drift.
    let is_undecided = asks_for_drift && !is_found && any(|it| it.is_undecided);
    if is_unanswered
        || is_undecided
        || !diff.not_scanned.is_empty()
        || any(|it| !it.not_scanned.is_empty())
    {
        Outcome::Incomplete
    } else if is_found {
        Outcome::Found
    } else {
        Outcome::Clean
    }
}
