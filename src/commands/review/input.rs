//! The files that `review` is given.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde_json::Value;

use crate::json::text::printable;
use crate::json::yaml;

pub struct File {
    /// As errors name it.
    pub name: String,
    /// At least one, each with a `kind`.
    pub documents: Vec<Value>,
}

impl File {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let is_stdin = path == Path::new("-");
        let name = if is_stdin {
            "stdin".to_owned()
        } else {
            printable(&path.to_string_lossy()).into_owned()
        };
        let bytes = if is_stdin {
            bounded(io::stdin().lock())
        } else {
            std::fs::File::open(path).and_then(bounded)
        };
        let bytes = bytes.with_context(|| format!("cannot read {name}"))?;
        let documents = yaml::read_objects(&bytes).with_context(|| name.clone())?;
        ensure!(!documents.is_empty(), "{name} holds no document");
        for (number, document) in (1..).zip(&documents) {
            let has = |field| document[field].as_str().is_some_and(|text| !text.is_empty());
            ensure!(
                has("apiVersion") && has("kind"),
                "{name}: document {number} is no Kubernetes object: it lacks `apiVersion` or `kind`"
            );
        }
        Ok(Self { name, documents })
    }

    pub fn read_all(paths: &[PathBuf]) -> anyhow::Result<Vec<Self>> {
        paths.iter().map(|path| Self::read(path)).collect()
    }
}

/// Reads at most one byte past the size limit, which is enough for the parser to refuse the file.
fn bounded(reader: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(yaml::MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}
