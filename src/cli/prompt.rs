//! Questions on the terminal. They go to stderr, so that stdout stays the result.

use std::fmt::Display;
use std::io::{self, IsTerminal};

use anyhow::{Context, ensure};
use tokio::task::spawn_blocking;

use super::output::{self, Format};

/// The answer in lower case. `None` at the end of the input.
pub async fn ask(question: impl Display) -> anyhow::Result<Option<String>> {
    ensure!(io::stdin().is_terminal(), "there is no terminal to ask on: pass --yes, or --dry-run");
    output::note(question);
    let line = spawn_blocking(|| io::stdin().lines().next().transpose()).await?;
    Ok(line.context("cannot read the answer")?.map(|it| it.trim().to_lowercase()))
}

pub async fn confirm(question: impl Display) -> anyhow::Result<bool> {
    Ok(matches!(ask(format!("{question} [y/N]")).await?.as_deref(), Some("y" | "yes")))
}

pub async fn go_ahead() -> anyhow::Result<bool> {
    confirm("Go ahead?").await
}

/// JSON is printed at the end, so nobody could see the plan that they are asked about.
pub fn check_format(format: Format, asks_nothing: bool) -> anyhow::Result<()> {
    ensure!(format == Format::Text || asks_nothing, "-o json needs --yes or --dry-run");
    Ok(())
}
