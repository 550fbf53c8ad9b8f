//! `driftlock completion`

use clap::CommandFactory;

use super::{Cli, output};
use crate::commands::Outcome;

#[derive(clap::Args)]
pub struct Args {
    /// The shell that will read the script
    shell: clap_complete::Shell,
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "driftlock", &mut script);
    output::print(String::from_utf8_lossy(&script))?;
    Ok(Outcome::Clean)
}
