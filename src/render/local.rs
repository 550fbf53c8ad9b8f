//! Lets a render read the user's working copy in place of a remote repository. It is copied first, since
//! rendering changes files.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::charts::ChartCache;
use super::credentials::normalized;
use super::error::named;
use super::program::Subprocess;
use super::tree::{FileTree, Scratch, files_below};
use super::{Error, offload};
use crate::argo::Snapshot;
use crate::argo::application::AppSource;

/// What stands for the revision of a source that is read from a working copy.
pub const LOCAL_REVISION: &str = "local";

#[derive(Clone)]
pub struct Local {
    pub tree: FileTree,
    /// The normalized URLs of the repository that it stands for.
    pub repositories: BTreeSet<String>,
    pub charts: Arc<ChartCache>,
    /// Keeps the temporary directory of `tree` from being removed.
    _copy: Arc<Scratch>,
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
        let copy = Self::of_directory(root, prefix, timeout).await?;
        Ok(copy.standing_for([repository].into()))
    }

    /// Copies the files of `root` to the path `prefix` within a new tree. It stands for no repository yet.
    pub async fn of_directory(
        root: PathBuf,
        prefix: PathBuf,
        timeout: Duration,
    ) -> Result<Self, Error> {
        // In a Git working copy, what it ignores stays behind: that would not be in a commit either.
        let listed = Subprocess::new("git ls-files", &root, timeout).args([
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
            let empty = FileTree::open(copy.path())?;
            let destination = empty.resolve(empty.root(), &prefix.to_string_lossy())?;
            for file in files {
                copy_all(&file, &root, &destination)?;
            }
            Ok(Self {
                tree: FileTree::open(copy.path())?,
                repositories: BTreeSet::new(),
                charts: Arc::default(),
                _copy: Arc::new(copy),
            })
        })
        .await
    }

    pub fn standing_for(&self, repositories: BTreeSet<String>) -> Self {
        Self { repositories, ..self.clone() }
    }

    pub fn stands_for(&self, source: &AppSource) -> bool {
        git_repository(source).is_some_and(|it| self.repositories.contains(&it))
    }
}

/// The repository of a source that is in Git, in the form in which Argo CD compares them.
pub fn git_repository(source: &AppSource) -> Option<String> {
    (!source.is_chart()).then(|| normalized(source.repository()))
}

/// The latest commits of the working copy at `directory`, newest first.
pub async fn history(directory: &Path, timeout: Duration) -> Result<Vec<String>, Error> {
    let listed = Subprocess::new("git rev-list", directory, timeout).args([
        "--topo-order",
        "--max-count=500",
        "HEAD",
        "--",
    ]);
    Ok(String::from_utf8_lossy(&listed.output().await?).lines().map(str::to_owned).collect())
}

/// The [`host_and_path`] of each of the working copy's remotes.
pub async fn remotes(directory: &Path, timeout: Duration) -> BTreeSet<String> {
    let listed = Subprocess::new("git remote -v", directory, timeout).output().await;
    let listed = String::from_utf8_lossy(&listed.unwrap_or_default()).into_owned();
    let urls = listed.lines().filter_map(|line| line.split_once('\t')?.1.rsplit_once(" ("));
    urls.map(|(url, _)| host_and_path(url)).collect()
}

/// What the URLs of one repository have in common. A pipeline often clones over HTTPS what Argo CD
/// reads over SSH.
pub fn host_and_path(url: &str) -> String {
    let url = normalized(url);
    let (host, path) = match url.split_once("://") {
        Some((_, rest)) => rest.split_once('/').unwrap_or((rest, "")),
        None => url.split_once(':').unwrap_or(("", &url)),
    };
    let host = host.rsplit('@').next().and_then(|it| it.split(':').next()).unwrap_or_default();
    format!("{host}/{}", path.trim_start_matches('/'))
}

/// The Application's one Git repository, or the one of several that is a remote of `directory`.
pub async fn repository_of(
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
        let remotes = remotes(directory, timeout).await;
        candidates.retain(|url| remotes.contains(&host_and_path(url)));
    }
    let only = if candidates.len() == 1 { candidates.pop_first() } else { None };
    only.ok_or_else(|| {
        Error::file(
            directory,
            "the Application has several repositories, and exactly one must be a Git remote there",
        )
    })
}

/// The directory to copy, and where in the repository it belongs. `paths` are those of the Application's
/// sources, which show whether `directory` is the repository's root or one source's directory.
fn locate(directory: &Path, paths: &[PathBuf]) -> Result<(PathBuf, PathBuf), Error> {
    if paths.iter().all(|path| directory.join(path).is_dir()) {
        return Ok((directory.to_owned(), PathBuf::new()));
    }
    for path in paths {
        let path: PathBuf = path.components().filter(|it| it.as_os_str() != ".").collect();
        if let Some(root) = directory.ancestors().nth(path.components().count())
            && directory.ends_with(&path)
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

/// Copies a file, a link or a directory, such as a submodule. A missing file is skipped, since `git ls-files`
/// still lists a deleted one.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repository_is_the_same_over_every_protocol() {
        for url in [
            "https://token@git.example.com/Team/shop.git",
            "git@git.example.com:team/shop.git",
            "ssh://git@git.example.com:2222/team/shop/",
        ] {
            assert_eq!(host_and_path(url), "git.example.com/team/shop");
        }
        assert_eq!(host_and_path("file:///srv/shop"), host_and_path("/srv/shop"));
    }
}
