//! A user's working copy in place of a repository. It is copied first, since rendering changes files.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::credentials::normalized;
use super::error::named;
use super::program::Program;
use super::tree::{Scratch, Tree, files_below};
use super::{Error, offload};
use crate::argo::Snapshot;
use crate::argo::application::AppSource;

pub struct Local {
    pub tree: Tree,
    /// The normalized URL of the repository that it stands for.
    repository: String,
    _copy: Scratch,
}

impl Local {
    /// `directory` is the repository's root, or a source's own directory.
    pub async fn copy(
        directory: &Path,
        snapshot: &Snapshot,
        timeout: Duration,
    ) -> Result<Self, Error> {
        let directory = directory.canonicalize().map_err(|cause| Error::file(directory, cause))?;
        if !directory.is_dir() {
            return Err(Error::file(&directory, "it is not a directory"));
        }
        let repository = repository_of(&directory, snapshot, timeout).await?;
        let is_in_it = |source: &&AppSource| git_repository(source).as_ref() == Some(&repository);
        let path_of =
            |source: &AppSource| Some(PathBuf::from(source.to_value().get("path")?.as_str()?));
        let paths: Vec<_> = snapshot.sources.iter().filter(is_in_it).filter_map(path_of).collect();
        let (root, prefix) = locate(&directory, &paths)?;

        // In a Git working copy, what it ignores stays behind: that would not be in a commit either.
        let listed = Program::new("git ls-files", &root, timeout).args([
            "-z",
            "--cached",
            "--others",
            "--exclude-standard",
        ]);
        let listed = listed.output().await.unwrap_or_default();
        offload(move || {
            let listed = String::from_utf8_lossy(&listed);
            let mut files: Vec<_> =
                listed.split_terminator('\0').map(|name| root.join(name)).collect();
            if files.is_empty() {
                files.push(root.clone());
            }
            let copy = Scratch::new()?;
            let empty = Tree::open(copy.path())?;
            let destination = empty.resolve(empty.root(), &prefix.to_string_lossy())?;
            for file in files {
                copy_all(&file, &root, &destination)?;
            }
            Ok(Self { tree: Tree::open(copy.path())?, repository, _copy: copy })
        })
        .await
    }

    pub fn stands_for(&self, source: &AppSource) -> bool {
        git_repository(source).as_ref() == Some(&self.repository)
    }
}

/// The repository of a source that is in Git, in the form in which Argo CD compares them.
pub fn git_repository(source: &AppSource) -> Option<String> {
    (!source.is_chart()).then(|| normalized(source.repository()))
}

/// The latest commits of the working copy at `directory`, newest first.
pub async fn history(directory: &Path, timeout: Duration) -> Result<Vec<String>, Error> {
    let listed = Program::new("git rev-list", directory, timeout).args([
        "--topo-order",
        "--max-count=500",
        "HEAD",
        "--",
    ]);
    Ok(String::from_utf8_lossy(&listed.output().await?).lines().map(str::to_owned).collect())
}

/// The Application's one Git repository, or the one of several that is a remote of `directory`.
async fn repository_of(
    directory: &Path,
    snapshot: &Snapshot,
    timeout: Duration,
) -> Result<String, Error> {
    let mut candidates: BTreeSet<_> = snapshot.sources.iter().filter_map(git_repository).collect();
    if candidates.is_empty() {
        return Err(Error::Invalid(
            "the Application has no source in Git for a directory to stand for".to_owned(),
        ));
    }
    if candidates.len() > 1 {
        let remotes =
            Program::new("git remote -v", directory, timeout).output().await.unwrap_or_default();
        let remotes = String::from_utf8_lossy(&remotes);
        candidates
            .retain(|url| remotes.split_whitespace().any(|remote| normalized(remote) == *url));
    }
    candidates.pop_first().filter(|_| candidates.is_empty()).ok_or_else(|| {
        Error::file(
            directory,
            "the Application has several repositories, and exactly one must be a Git remote there",
        )
    })
}

/// The directory to copy, and where in the repository it belongs.
fn locate(directory: &Path, paths: &[PathBuf]) -> Result<(PathBuf, PathBuf), Error> {
    if paths.iter().all(|path| directory.join(path).is_dir()) {
        return Ok((directory.to_owned(), PathBuf::new()));
    }
    for path in paths {
        let path: PathBuf = path.components().filter(|it| it.as_os_str() != ".").collect();
        if let Some(root) = directory
            .ancestors()
            .nth(path.components().count())
            .filter(|_| directory.ends_with(&path))
        {
            // Without a sign that it is a repository, the parent may be anything, and of any size.
            let is_repository = root.ancestors().any(|it| it.join(".git").exists());
            return Ok(if is_repository {
                (root.to_owned(), PathBuf::new())
            } else {
                (directory.to_owned(), path)
            });
        }
    }
    match paths {
        [path] if !directory.join(".git").exists() => Ok((directory.to_owned(), path.clone())),
        _ => {
            let names: Vec<_> = paths.iter().map(|path| named(&path.to_string_lossy())).collect();
            Err(Error::file(
                directory,
                format!("the Application's {} is not there", names.join(" or ")),
            ))
        }
    }
}

/// Copies a file, a link or a directory, such as a submodule. A deleted file is still listed.
fn copy_all(path: &Path, root: &Path, destination: &Path) -> Result<(), Error> {
    let files = if path.is_dir() && !path.is_symlink() {
        files_below(path, true)?
    } else {
        vec![path.to_owned()]
    };
    for file in files {
        let copy = destination.join(file.strip_prefix(root).unwrap_or(&file));
        let write = || {
            fs::create_dir_all(copy.parent().unwrap_or(destination))?;
            match fs::read_link(&file) {
                #[cfg(unix)]
                Ok(target) => std::os::unix::fs::symlink(target, &copy),
                _ if file.is_file() => fs::copy(&file, &copy).map(drop),
                _ => Ok(()),
            }
        };
        write().map_err(|cause| Error::file(&file, cause))?;
    }
    Ok(())
}
