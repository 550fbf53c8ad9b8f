//! `driftlock suggest`: from audit records to the rules that enforcing needs.
//!
//! Records are the JSON lines that the guard prints. The proposal is a policy that allows the controllers'
//! edits among them, so that mode `enforce` does not deny those.

mod view;

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::ensure;

use super::argo_args::ArgoArgs;
use super::output::Format;
use super::record_files;
use crate::commands::Outcome;
use crate::commands::suggest::Proposal;
use crate::commands::suggest::tally::Tally;
use crate::policy::Scope;

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  kubectl logs -n driftlock -l app.kubernetes.io/name=driftlock \
                        --tail=-1 | driftlock suggest"
)]
pub struct Args {
    /// Logs of `driftlock serve`, with or without line prefixes; `-` is stdin [default: stdin]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,

    /// The scope that you mean to enforce: hidden or all
    #[arg(long, value_name = "SCOPE", default_value_t = Scope::Hidden)]
    scope: Scope,

    /// A user that is a controller, though no service account. May be repeated
    #[arg(long, value_name = "USER")]
    controller: Vec<String>,

    /// The policy's name [default: one from the last record's time, so that runs add up]
    #[arg(long, value_name = "NAME")]
    name: Option<String>,

    /// How to print the proposal: as a policy with the rest in comments, or as data
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml", value_parser = Format::among(&["yaml", "json"]))]
    output: Format,

    #[command(flatten)]
    argo: ArgoArgs,
}

pub fn run(mut args: Args) -> anyhow::Result<Outcome> {
    if args.files.is_empty() {
        ensure!(!io::stdin().is_terminal(), "name a file of records, or pipe `kubectl logs` in");
        args.files.push("-".into());
    }
    let mut tally = Tally::new(args.scope);
    for file in &args.files {
        let damaged = record_files::read(file, |record| tally.add(record))?;
        tally.unreadable += damaged;
    }
    // An empty proposal would read as "safe to enforce", and a failed `kubectl logs` gives one too.
    ensure!(tally.records > 0, "the input holds no records of `driftlock serve`");
    let proposal = Proposal::new(tally, args.name, &args.controller, &args.argo.installation());
    // This YAML has comments, which no serializer writes, so it is printed as text.
    let format = if args.output == Format::Yaml { Format::Text } else { args.output };
    format.print(&proposal, || view::Commented(&proposal))?;
    Ok(Outcome::Clean)
}
