//! Opens the files of records that `suggest` and `log` read.

use std::fs::File;
use std::io;
use std::path::Path;

use anyhow::Context;

use super::output;
use crate::commands::records::{self, Record};

/// `-` is stdin. Returns how many records were damaged, after a warning.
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
