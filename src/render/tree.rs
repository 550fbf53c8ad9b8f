//! Directories on disk: a checkout that paths must stay inside, since a repository's authors are not trusted,
//! and temporary directories.

use std::fs;
use std::io::{Read, Write};
use std::path::{Component, Path, PathBuf};

use tempfile::TempDir;

use super::Error;
use super::error::named;
use crate::json::yaml;

/// A directory that only this user can enter. It is removed when dropped.
pub struct Scratch {
    path: PathBuf,
    _directory: TempDir,
}

impl Scratch {
    pub fn new() -> Result<Self, Error> {
        let failed = |cause| Error::file(&std::env::temp_dir(), cause);
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let directory = builder.prefix("driftlock-").tempdir().map_err(failed)?;
        Ok(Self { path: directory.path().canonicalize().map_err(failed)?, _directory: directory })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Writes `content` to a new file and returns its path. The name is random, so it is safe in a flag.
    pub fn write(&self, content: &[u8]) -> Result<String, Error> {
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(&self.path)?;
            file.write_all(content)?;
            Ok::<_, std::io::Error>(file.into_temp_path().keep()?)
        };
        let path = write().map_err(|cause| Error::file(&self.path, cause))?;
        Ok(path.to_string_lossy().into_owned())
    }

    pub fn directory(&self, name: &str) -> Result<PathBuf, Error> {
        let path = self.path.join(name);
        fs::create_dir_all(&path).map_err(|cause| Error::file(&path, cause))?;
        Ok(path)
    }
}

/// A checkout, or an unpacked chart, none of whose symbolic links leads out of it.
#[derive(Clone)]
pub struct FileTree {
    root: PathBuf,
}

impl FileTree {
    /// Checks every link, as Argo CD does, since Helm and Kustomize follow whichever they meet.
    pub fn open(root: &Path) -> Result<Self, Error> {
        let tree = Self { root: root.canonicalize().map_err(|cause| Error::file(root, cause))? };
        for path in files_below(&tree.root, true)? {
            if let Ok(target) = fs::read_link(&path) {
                let link = path.parent().unwrap_or(&tree.root).join(target);
                tree.inside(&link).ok_or_else(|| {
                    Error::Escapes(format!("the symbolic link {}", tree.name_of(&path)))
                })?;
            }
        }
        Ok(tree)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Where `path` leads from `base`, or from the root if it starts with a slash. It need not exist.
    pub fn resolve(&self, base: &Path, path: &str) -> Result<PathBuf, Error> {
        let joined = match path.strip_prefix('/') {
            Some(from_root) => self.root.join(from_root.trim_start_matches('/')),
            None => base.join(path),
        };
        self.inside(&joined).ok_or_else(|| Error::Escapes(format!("the path {}", named(path))))
    }

    /// Where `path` leads after links and `..`, or `None` if that is outside the tree. It need not exist.
    pub fn inside(&self, path: &Path) -> Option<PathBuf> {
        let mut real = PathBuf::new();
        for component in path.components() {
            match component {
                Component::ParentDir => drop(real.pop()),
                other => real.push(other),
            }
            if real.is_symlink() {
                real = real.canonicalize().unwrap_or(real);
            }
        }
        real.starts_with(&self.root).then_some(real)
    }

    pub fn read(&self, path: &Path) -> Result<Vec<u8>, Error> {
        let (mut content, limit) = (Vec::new(), yaml::MAX_BYTES);
        (fs::File::open(path)
            .and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut content)))
        .map_err(|cause| Error::File { path: self.name_of(path), cause: cause.to_string() })?;
        if content.len() > limit {
            return Err(self.invalid(path, yaml::Error::TooLarge));
        }
        if content.starts_with(b"version https://git-lfs.") {
            return Err(Error::Unsupported(format!("{}, which is in Git LFS", self.name_of(path))));
        }
        Ok(content)
    }

    /// The first document of a YAML file.
    pub fn read_yaml(&self, path: &Path) -> Result<serde_json::Value, Error> {
        let documents =
            yaml::read_documents(&self.read(path)?).map_err(|cause| self.invalid(path, cause))?;
        Ok(documents.into_iter().next().unwrap_or_default())
    }

    pub fn invalid(&self, path: &Path, cause: impl std::fmt::Display) -> Error {
        Error::Invalid(format!("{}: {cause}", self.name_of(path)))
    }

    /// The path as the repository's users know it.
    pub fn name_of(&self, path: &Path) -> String {
        named(&path.strip_prefix(&self.root).unwrap_or(path).to_string_lossy())
    }
}

/// Files and links, in the order of a walk by name. No link is followed.
pub fn files_below(directory: &Path, recurse: bool) -> Result<Vec<PathBuf>, Error> {
    let (mut files, mut waiting) = (Vec::new(), vec![directory.to_owned()]);
    while let Some(directory) = waiting.pop() {
        let failed = |cause| Error::file(&directory, cause);
        for entry in fs::read_dir(&directory).map_err(failed)? {
            let entry = entry.map_err(failed)?;
            if !entry.file_type().map_err(failed)?.is_dir() {
                files.push(entry.path());
            } else if recurse && entry.file_name() != ".git" {
                waiting.push(entry.path());
            }
        }
    }
    files.sort();
    Ok(files)
}
