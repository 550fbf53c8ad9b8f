//! Opens the files of records that `suggest` and `log` read.
//!
//! A record is the JSON line that the guard prints for a request with a finding.

use std::fs::File;
use std::io;
use std::path::Path;

use anyhow::Context;

use super::output;
use crate::commands::records::{self, Record};

/// Calls `each` for every record. `-` is stdin. It warns of damaged records, and returns their number.
pub fn read(file: &Path, each: impl FnMut(Record)) -> anyhow::Result<usize> {
    let (name, outcome) = if file == Path::new("-") {
        ("stdin".to_owned(), records::read(io::stdin().lock(), each))
    } else {
        let outcome = File::open(file).and_then(|file| records::read(file, each));
        (file.display().to_string(), outcome)
    };
    let damage = outcome.with_context(|| format!("cannot read {name}"))?;
    Ok(damage
        .inspect(|it| output::note(format_args!("warning: {name}: {it}")))
        .map_or(0, |it| it.count))
}
