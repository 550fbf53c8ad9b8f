//! `driftlock adopt`: keeps an edit by writing it into a working copy of the repository.

mod view;

use std::path::{Path, PathBuf};

use super::connection::ClusterArgs;
use super::output::{self, Format};
use super::prompt;
use super::scan_args::{ScanToChange, ScopeArgs, SetupArgs};
use crate::commands::adopt::{
    Adoption, ChosenEdits, Consent, NotAdopted, choose, choose_objects, unmatched_patterns,
};
use crate::commands::scan::Scan;
use crate::commands::{Inspector, Outcome};
use crate::object::{ObjectRef, Pattern};
use crate::rewrite::adopt::proof::ObjectField;
use crate::signals::uninterrupted;
use view::AdoptionReport;

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  driftlock adopt -n shop --local .\n  driftlock adopt configmap/flags -n shop --local .\n  driftlock adopt deployment/web -n shop --local . --path '**.image'\n\n\
    Exit status: 0 done, 1 some edit was not adopted, 2 an error or something not scanned."
)]
pub struct Args {
    #[command(flatten)]
    scope: ScopeArgs,

    /// The working copy to edit. Nothing is committed
    #[arg(long, value_name = "DIR")]
    local: PathBuf,

    /// Take only the edits at or below this path, those that Argo CD shows too. May be repeated
    #[arg(long = "path", value_name = "PATTERN")]
    paths: Vec<Pattern>,

    #[command(flatten)]
    write_flags: WriteFlags,

    #[command(flatten)]
    cluster: ClusterArgs,

    #[command(flatten)]
    setup: SetupArgs,
}

#[derive(clap::Args)]
pub struct WriteFlags {
    /// Show the diff and stop
    #[arg(long)]
    pub dry_run: bool,

    /// Do not ask, and leave out what looks like a credential
    #[arg(short, long)]
    pub yes: bool,

    /// Let an edit also change the fields at this path, as a chart may. May be repeated
    #[arg(long = "accept", value_name = "PATTERN")]
    pub accepted: Vec<Pattern>,

    /// How to print the result. JSON needs --yes or --dry-run
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    #[arg(value_parser = Format::among(&["text", "json"]))]
    pub output: Format,
}

impl WriteFlags {
    /// Under `--yes` the answer is no, since that flag must not let a credential or a side effect into Git.
    async fn confirm(&self, question: String) -> bool {
        !self.yes && !self.dry_run && prompt::confirm(question).await.unwrap_or(false)
    }
}

impl Consent for &WriteFlags {
    async fn to_credential(&self, object: &ObjectRef, path: &crate::object::Path) -> bool {
        self.confirm(format!("{object}: {path} looks like a credential. Write its value to Git?"))
            .await
    }

    async fn to_side_effects(&self, object: &ObjectRef, fields: &[ObjectField]) -> bool {
        if fields.iter().all(|field| self.accepted.iter().any(|it| it.covers(&field.path))) {
            return true;
        }
        let lines = Vec::from_iter(fields.iter().map(|it| format!("  {it}\n"))).concat();
        self.confirm(format!(
            "Adopting this edit of {object} would also change:\n{lines}Accept that?"
        ))
        .await
    }
}

pub async fn run(mut args: Args) -> anyhow::Result<Outcome> {
    prompt::check_format(
        args.write_flags.output,
        args.write_flags.yes || args.write_flags.dry_run,
    )?;
    // An object that Git lacks altogether is adopted only if the user names it, and no path within it.
    let takes_objects = args.scope.names_objects() && args.paths.is_empty();
    args.scope.with_unmanaged = takes_objects;
    let setup = (&args.setup, args.setup.setup()?);
    let ScanToChange { inspector, mut scan, selection, .. } =
        args.scope.scan_to_change(&args.cluster, setup).await?;
    let mut chosen = choose(&scan, Some(args.paths.as_slice()).filter(|it| !it.is_empty()));
    if takes_objects && let Some(selection) = &selection {
        choose_objects(&inspector, selection, &scan, &mut chosen).await;
    }
    // A `--path` that matches nothing gives exit status 1. Otherwise a script might go on to `fix`, and
    // remove what a misspelt pattern was meant to keep.
    scan.warnings = unmatched_patterns(&args.paths, &chosen);
    let outcome = if scan.warnings.is_empty() { Outcome::Clean } else { Outcome::Found };
    Ok(adopt(&inspector, &scan, chosen, &args.local, &args.write_flags).await?.max(outcome))
}

/// Plans the changes to the working copy in `directory`, shows them, and writes them if the user agrees.
/// `chosen` holds the edits to adopt, and those that are already known to be left out.
pub async fn adopt(
    inspector: &Inspector,
    scan: &Scan,
    chosen: (Vec<ChosenEdits>, Vec<NotAdopted>),
    directory: &Path,
    write_flags: &WriteFlags,
) -> anyhow::Result<Outcome> {
    let adoption = Box::pin(Adoption::plan(inspector, directory, chosen, write_flags)).await?;
    let mut report = AdoptionReport::of(&adoption, scan);
    let mut outcome = match adoption.left.as_slice() {
        _ if adoption.is_incomplete || !scan.not_scanned.is_empty() => Outcome::Incomplete,
        [] => Outcome::Clean,
        _ => Outcome::Found,
    };
    if write_flags.output == Format::Text {
        output::print(report.text())?;
    }
    if adoption.has_changes() && !write_flags.dry_run {
        if write_flags.yes || prompt::go_ahead().await? {
            uninterrupted(async { adoption.save() }).await?;
            report.written = true;
        } else {
            output::note("No file was changed.");
            outcome = outcome.max(Outcome::Found);
        }
    }
    let last = if report.written { "Written. Commit and push the change.\n" } else { "" };
    write_flags.output.print(&report, || last)?;
    Ok(outcome)
}
