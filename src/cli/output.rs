//! Writing results to stdout: as text for people, or as JSON or YAML for programs.

pub mod contexts;
pub mod drift;
pub mod listing;
pub mod wrap;

use std::fmt::Display;
use std::io::{self, Write as _};

use anstyle::{AnsiColor, Style};
use anyhow::Context;
use clap::ValueEnum;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::Serialize;
use tabwriter::TabWriter;

use crate::json::{text, yaml};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();

/// The value of `-o`.
#[derive(ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Text,
    Json,
    Yaml,
    Markdown,
    Html,
}

impl Format {
    /// Parses the formats that one command has.
    pub fn among(names: &'static [&'static str]) -> impl TypedValueParser<Value = Self> {
        PossibleValuesParser::new(names).try_map(|name| Self::from_str(&name, false))
    }

    /// Prints `data`, or for people what `text` returns.
    pub fn print<T: Display>(
        self,
        data: &impl Serialize,
        text: impl FnOnce() -> T,
    ) -> anyhow::Result<()> {
        match self {
            Self::Text | Self::Markdown | Self::Html => print(text()),
            Self::Json => write(&text::indented_json(data)?),
            Self::Yaml => print(yaml::document(&serde_json::to_value(data)?)),
        }
    }
}

/// The lines of a table. Its cells may be users' text, so their control characters are escaped.
pub fn aligned<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> Vec<String> {
    let mut table = TabWriter::new(Vec::new());
    for row in rows {
        let _ = writeln!(table, "{}", row.each_ref().map(|it| text::printable(it)).join("\t"));
    }
    String::from_utf8_lossy(&table.into_inner().unwrap_or_default())
        .lines()
        .map(|it| it.trim_end().to_owned())
        .collect()
}

/// The reader of stdout has left, as `head` does.
#[derive(Debug, thiserror::Error)]
#[error("stdout is closed")]
pub struct Closed;

/// Prints `text` as it is, adding no newline. Styles are kept only on a terminal.
pub fn print(text: impl Display) -> anyhow::Result<()> {
    write(&text.to_string())
}

fn write(text: &str) -> anyhow::Result<()> {
    let mut stdout = anstream::stdout().lock();
    let written = stdout.write_all(text.as_bytes());
    match written.and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(Closed.into()),
        other => other.context("cannot write to stdout"),
    }
}

/// Tells the user something beside the result: one line on stderr.
pub fn note(text: impl Display) {
    // With stderr gone there is nobody to tell.
    let _ = writeln!(anstream::stderr(), "{text}");
}
