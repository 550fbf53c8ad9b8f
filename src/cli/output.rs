//! Writing results to stdout: as text for people, or as JSON or YAML for programs.

pub mod yaml;

use std::fmt::{Display, Write as _};
use std::io::{self, Write as _};

use anstyle::{AnsiColor, Style};
use anyhow::Context;
use serde::Serialize;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();

/// The value of `-o`.
#[derive(clap::ValueEnum, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    #[default]
    Text,
    Json,
    Yaml,
}

impl Format {
    /// Prints `data`, or for people what `text` returns.
    pub fn print<T: Display>(
        self,
        data: &impl Serialize,
        text: impl FnOnce() -> T,
    ) -> anyhow::Result<()> {
        match self {
            Self::Text => print(text()),
            Self::Json => print(json(data)?),
            Self::Yaml => print(yaml::document(&serde_json::to_value(data)?)),
        }
    }
}

/// The reader of stdout has left, as `head` does.
#[derive(Debug, thiserror::Error)]
#[error("stdout is closed")]
pub struct Closed;

/// Prints `text` as it is, adding no newline. Styles are kept only on a terminal.
pub fn print(text: impl Display) -> anyhow::Result<()> {
    let mut stdout = anstream::stdout().lock();
    let written = stdout.write_all(text.to_string().as_bytes());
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

/// Indented JSON with a final newline, safe to show on a terminal.
pub fn json(data: &impl Serialize) -> serde_json::Result<String> {
    Ok(escape_invisible(&serde_json::to_string_pretty(data)?) + "\n")
}

/// Escapes what JSON lets stand in a string, but terminals obey or YAML takes for a line break.
fn escape_invisible(json: &str) -> String {
    let mut safe = String::with_capacity(json.len());
    for c in json.chars() {
        match c {
            '\u{7f}'..='\u{9f}'
            | '\u{2028}'..='\u{202e}'
            | '\u{2066}'..='\u{2069}'
            | '\u{feff}'
            | '\u{fffe}'
            | '\u{ffff}' => {
                let _ = write!(safe, "\\u{:04x}", u32::from(c));
            }
            _ => safe.push(c),
        }
    }
    safe
}
