//! The command line: a module for each command's flags and output, and modules for what they share.
//! The commands' own logic is in `crate::commands`.

mod adopt;
mod allow;
mod argo_args;
mod completion;
mod connection;
mod diff;
mod fix;
mod log;
pub mod output;
mod policy_args;
mod prompt;
mod record_files;
mod review;
mod scan;
mod scan_args;
mod serve;
mod source_args;
mod status;
mod suggest;
mod threads;
mod tls_args;
mod via_args;
mod words;

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::commands::Outcome;
use crate::signals::{Interrupted, unless_interrupted};

/// What a shell reports for a program that SIGPIPE ended.
const CLOSED_PIPE: u8 = 141;

/// Records, exposes or rejects the out-of-band edits that Argo CD's diff misses.
#[derive(Parser)]
#[command(name = "driftlock", version, max_term_width = 100)]
#[command(
    after_help = "Exit status: 0 nothing found, 1 something found, 2 an error or an incomplete answer."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// Diagnostics on stderr: off, error, warn, info, debug or trace
    #[arg(long, global = true, env = "DRIFTLOCK_LOG_LEVEL", value_name = "LEVEL")]
    #[arg(default_value = "info", display_order = 900)]
    log_level: LevelFilter,
}

#[derive(Subcommand)]
enum Command {
    /// Judge AdmissionReview files, or an old and a new manifest, without a cluster
    Review(review::Args),
    /// Find the hidden drift that is already in a cluster
    Scan(scan::Args),
    /// Remove that drift, hand it to Argo CD, or print it as a patch for Git
    Fix(fix::Args),
    /// Keep that drift by writing it into a working copy of the repository
    Adopt(adopt::Args),
    /// Show who changed what, and whether it is still there
    Log(log::Args),
    /// Show what a change to Applications does, apart from pending changes and live drift
    Diff(diff::Args),
    /// Take a time-limited exception for objects, an Application or a namespace
    Allow(allow::Args),
    /// Propose, from audit records, the allow rules that enforcing needs
    Suggest(suggest::Args),
    /// Run the admission webhook
    Serve(Box<serve::Args>),
    /// Check that the guard is working, and show modes and exceptions
    Status(status::Args),
    /// Print a completion script for a shell
    Completion(completion::Args),
}

impl Command {
    async fn run(self) -> anyhow::Result<Outcome> {
        match self {
            Self::Review(args) => review::run(&args),
            Self::Scan(args) => unless_interrupted(Box::pin(scan::run(args))).await,
            Self::Fix(args) => unless_interrupted(Box::pin(fix::run(args))).await,
            Self::Adopt(args) => unless_interrupted(Box::pin(adopt::run(args))).await,
            Self::Diff(args) => unless_interrupted(Box::pin(diff::run(args))).await,
            Self::Log(args) => unless_interrupted(Box::pin(log::run(args))).await,
            Self::Allow(args) => allow::run(args).await,
            Self::Suggest(args) => suggest::run(args),
            Self::Serve(args) => serve::run(*args).await,
            Self::Status(args) => status::run(&args).await,
            Self::Completion(args) => completion::run(&args),
        }
    }
}

/// Runs the command that the process's arguments name, and returns its exit status.
#[must_use]
pub fn run() -> ExitCode {
    let cli = Cli::parse();
    start_logging(cli.log_level);
    // rustls needs a process-wide crypto provider. This fails only if it has one already, which serves too.
    let _ = crate::webhook::tls::default_provider().install_default();

    match threads::run(|| cli.command.run()) {
        Ok(outcome) => ExitCode::from(outcome as u8),
        Err(error) if error.is::<output::Closed>() => ExitCode::from(CLOSED_PIPE),
        Err(error) => {
            if let Some(interrupted) = error.downcast_ref::<Interrupted>() {
                interrupted.die();
            }
            let _ = writeln!(anstream::stderr(), "error: {error:#}");
            ExitCode::from(Outcome::Incomplete as u8)
        }
    }
}

/// Only our own events are logged: kube and hyper quote response bodies, which may hold Secrets.
fn start_logging(level: LevelFilter) {
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none())
        .with_target(false)
        .log_internal_errors(false);
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    tracing_subscriber::registry().with(lines).with(ours).init();
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn flags_do_not_collide() {
        super::Cli::command().debug_assert();
    }

    #[test]
    fn every_flag_of_the_server_has_its_variable() {
        let cli = super::Cli::command();
        for flag in cli.find_subcommand("serve").unwrap().get_arguments() {
            let name = flag.get_long().unwrap().replace('-', "_").to_uppercase();
            assert_eq!(flag.get_env(), Some(format!("DRIFTLOCK_{name}").as_ref()));
        }
    }
}
