//! The backups of `driftlock fix`. They may hold a Secret's value, so only their owner can read the files.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use jiff::Timestamp;

use crate::json::yaml::MAX_BYTES;
use crate::rewrite::Backup;

pub fn read(path: &Path) -> anyhow::Result<Backup> {
    let read = || {
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        anyhow::Ok(Backup::read(&bytes)?)
    };
    read().with_context(|| format!("cannot restore from {}", path.display()))
}

/// Writes a new file, never over an earlier backup, and returns its path.
pub fn save(backup: &Backup, path: Option<PathBuf>) -> anyhow::Result<PathBuf> {
    let text = as_text(backup)?;
    let path = path.map_or_else(default_path, Ok)?;
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let mut write = || {
        let mut file = options.write(true).create_new(true).open(&path)?;
        file.write_all(text.as_bytes())?;
        file.sync_all()
    };
    write().with_context(|| path.display().to_string())?;
    Ok(path)
}

/// Replaces the backup that [`save`] has just written, in one step.
pub fn amend(backup: &Backup, path: &Path) -> anyhow::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(as_text(backup)?.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}

fn as_text(backup: &Backup) -> anyhow::Result<String> {
    let text = crate::json::text::indented_json(backup)?;
    ensure!(
        text.len() <= MAX_BYTES,
        "it would be over {} MiB, which is more than --restore reads: fix fewer objects at a time",
        MAX_BYTES >> 20
    );
    Ok(text)
}

fn default_path() -> anyhow::Result<PathBuf> {
    let state = std::env::var_os("XDG_STATE_HOME").filter(|it| !it.is_empty()).map(PathBuf::from);
    let state = state.or_else(|| Some(std::env::home_dir()?.join(".local/state")));
    let folder = state.context("there is no home directory: pass --backup")?.join("driftlock");
    fs::create_dir_all(&folder).with_context(|| folder.display().to_string())?;
    Ok(folder.join(format!(
        "fix-{}-{}.json",
        Timestamp::now().strftime("%Y%m%d-%H%M%S"),
        std::process::id()
    )))
}
