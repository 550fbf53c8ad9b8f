//! A user's working copy, in which changes can be rendered before they are written.
//!
//! Trial changes go into a temporary copy, and are undone after each render. A snapshot is an Application's
//! sources at given revisions.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;

use super::helm::probe;
use super::kustomize::{self, bounds};
use super::layout::relative;
use super::local::{LOCAL_REVISION, Local, git_repository, host_and_path, remotes};
use super::program::Subprocess;
use super::renderer::render_source;
use super::source::RenderContext;
use super::tree::files_below;
use super::{Error, Layout, Plan, Renderer, Tool};
use crate::argo::application::AppSource;
use crate::argo::{Application, Snapshot};

/// New contents, by their paths from the repository's root.
pub type FileContents = BTreeMap<PathBuf, Vec<u8>>;

pub struct WorkingCopy {
    /// The user's own directory. Only `save` writes there.
    pub root: PathBuf,
    copy: Local,
    /// The [`host_and_path`] of each remote.
    remotes: BTreeSet<String>,
    /// What the branches and version ranges of sources in other repositories first resolved to, by
    /// repository, chart and revision. They are kept so that all renders see the same commits.
    pins: Mutex<HashMap<[String; 3], String>>,
    timeout: Duration,
}

impl WorkingCopy {
    /// `directory` is a Git working copy, any directory in one, or a repository's files without Git.
    pub async fn open(directory: &Path, timeout: Duration) -> Result<Self, Error> {
        let directory = directory.canonicalize().map_err(|cause| Error::file(directory, cause))?;
        if !directory.is_dir() {
            return Err(Error::file(&directory, "it is not a directory"));
        }
        let top =
            Subprocess::new("git rev-parse --show-toplevel", &directory, timeout).output().await;
        let root = top.map_or(directory, |it| String::from_utf8_lossy(&it).trim_end().into());
        Ok(Self {
            copy: Local::of_directory(root.clone(), PathBuf::new(), timeout).await?,
            remotes: remotes(&root, timeout).await,
            pins: Mutex::default(),
            root,
            timeout,
        })
    }

    /// The repository of `source` at its revision, for a user who has no working copy.
    pub async fn check_out(
        renderer: &Renderer,
        plan: &Plan,
        source: &AppSource,
    ) -> Result<Self, Error> {
        let (mut source, timeout) = (source.clone(), renderer.timeout);
        renderer.pin(plan, &mut source).await?;
        let files = renderer.of(plan, &plan.target, None).files(&source).await?;
        let copy = Local::of_directory(files.tree.root().into(), PathBuf::new(), timeout).await?;
        let (root, remotes) =
            (copy.tree.root().into(), [host_and_path(source.repository())].into());
        Ok(Self { root, copy, remotes, pins: Mutex::default(), timeout })
    }

    /// For a repository that the user has said this is a copy of.
    pub fn add_remote(&mut self, url: &str) {
        self.remotes.insert(host_and_path(url));
    }

    /// Whether `url` is one of its remotes, or the directory itself.
    pub fn is_clone_of(&self, url: &str) -> bool {
        let url = host_and_path(url);
        self.remotes.contains(&url) || url == host_and_path(&self.root.to_string_lossy())
    }

    /// A copy without remotes is taken for the Application's repository, if that has just one.
    fn local_for(&self, snapshot: &Snapshot) -> Local {
        let mut urls: BTreeSet<_> = snapshot.sources.iter().filter_map(git_repository).collect();
        if urls.len() > 1 || !self.remotes.is_empty() {
            urls.retain(|url| self.is_clone_of(url));
        }
        self.copy.standing_for(urls)
    }

    /// One for each source.
    pub fn layouts(&self, plan: &Plan, snapshot: &Snapshot) -> Result<Vec<Layout>, Error> {
        let local = self.local_for(snapshot);
        snapshot.sources.iter().map(|it| Layout::of(plan, snapshot, it, &local)).collect()
    }

    /// Each kustomization, with the files that it is built from.
    pub fn kustomizations(&self) -> Result<BTreeMap<PathBuf, BTreeSet<PathBuf>>, Error> {
        let tree = &self.copy.tree;
        let mut files = files_below(tree.root(), true)?;
        files.retain(|path| kustomize::FILES.iter().any(|name| path.ends_with(name)));
        let with_inputs = |file: &PathBuf| {
            let inputs = bounds::inputs(tree, file.parent()?.to_owned(), false).ok()?;
            Some((relative(tree, file), inputs.iter().map(|it| relative(tree, it)).collect()))
        };
        Ok(files.iter().filter_map(with_inputs).collect())
    }

    pub fn yaml_files(&self) -> Result<Vec<PathBuf>, Error> {
        let tree = &self.copy.tree;
        let is_yaml = |path: &&PathBuf| {
            !path.is_symlink() && path.extension().is_some_and(|it| it == "yaml" || it == "yml")
        };
        let files = files_below(tree.root(), true)?;
        Ok(files.iter().filter(is_yaml).map(|it| relative(tree, it)).collect())
    }

    /// The file as it was when the copy was opened. `None` if there was none.
    pub fn read(&self, file: &Path) -> Result<Option<Vec<u8>>, Error> {
        let path = self.copy.tree.root().join(file);
        path.is_file().then(|| self.copy.tree.read(&path)).transpose()
    }

    pub async fn read_at(&self, commit: &str, file: &Path) -> Result<Vec<u8>, Error> {
        let git = Subprocess::new("git cat-file blob", &self.root, self.timeout);
        git.args([format!("{commit}:{}", file.display())]).output().await
    }

    /// The files that differ from `commit`, uncommitted and new ones included.
    pub async fn changed_since(&self, commit: &str) -> Result<Vec<PathBuf>, Error> {
        let git = |what| Subprocess::new(what, &self.root, self.timeout);
        let changed = git("git diff").args(["-z", "--name-only", "--no-renames", commit, "--"]);
        let new = git("git ls-files").args(["-z", "--others", "--exclude-standard"]);
        let listed = [changed.output().await?, new.output().await?].concat();
        Ok(String::from_utf8_lossy(&listed).split_terminator('\0').map(PathBuf::from).collect())
    }

    pub async fn is_ignored(&self, file: &Path) -> bool {
        let git = Subprocess::new("git check-ignore --", &self.root, self.timeout);
        git.args([file]).output().await.is_ok()
    }

    /// The Application's sources that are in this repository.
    pub fn own_sources(&self, application: &Application) -> Vec<AppSource> {
        let mut sources = application.editable().sources;
        sources.retain(|it| !it.is_chart() && self.is_clone_of(it.repository()));
        sources
    }

    /// Whether `source` follows a tag or a commit, which no push or merge moves.
    pub async fn is_fixed(&self, source: &AppSource) -> bool {
        source.is_pinned() || self.has_tag(&source.revision).await
    }

    async fn has_tag(&self, name: &str) -> bool {
        let git = Subprocess::new("git show-ref", &self.root, self.timeout);
        git.args(["--verify", "--", &format!("refs/tags/{name}")]).output().await.is_ok()
    }

    /// Each manifest as JSON text, as it would be with `files`.
    pub async fn render(
        &self,
        (renderer, plan, snapshot): (&Renderer, &Plan, &Snapshot),
        files: &FileContents,
    ) -> Result<Vec<String>, Error> {
        let (local, snapshot) = self.pinned(renderer, plan, snapshot).await?;
        let _trial = self.try_out(plan, &snapshot, files)?;
        renderer.render(plan, &snapshot, Some(&local)).await
    }

    /// The same for a resolved `snapshot`. Only its sources at [`LOCAL_REVISION`] are read from here.
    pub async fn render_resolved(
        &self,
        (renderer, plan, snapshot): (&Renderer, &Plan, &Snapshot),
    ) -> Result<Vec<String>, Error> {
        let _trial = if snapshot.sources.iter().any(|it| it.revision == LOCAL_REVISION) {
            Some(self.try_out(plan, snapshot, &FileContents::new())?)
        } else {
            None
        };
        renderer.render(plan, snapshot, Some(&self.local_for(snapshot))).await
    }

    /// See [`Renderer::list_files`].
    pub async fn list_files(
        &self,
        (renderer, plan, source): (&Renderer, &Plan, &AppSource),
        is_wanted: &dyn Fn(&str) -> bool,
    ) -> Result<BTreeMap<String, Vec<u8>>, Error> {
        let local = self.copy.standing_for(git_repository(source).into_iter().collect());
        renderer.list_files(plan, source, Some(&local), is_wanted).await
    }

    /// The values of the chart that is the source at `position`.
    pub async fn helm_values(
        &self,
        (renderer, plan, snapshot): (&Renderer, &Plan, &Snapshot),
        position: usize,
        files: &FileContents,
    ) -> Result<Option<Value>, Error> {
        let (local, snapshot) = self.pinned(renderer, plan, snapshot).await?;
        let _trial = self.try_out(plan, &snapshot, files)?;
        let render =
            RenderContext { shows_values: true, ..renderer.of(plan, &snapshot, Some(&local)) };
        match snapshot.sources.get(position) {
            Some(source) => render_source(render, source).await.map(probe::values),
            None => Ok(None),
        }
    }

    /// `snapshot` with this repository's sources at `LOCAL_REVISION`, and the others at fixed revisions.
    async fn pinned(
        &self,
        renderer: &Renderer,
        plan: &Plan,
        snapshot: &Snapshot,
    ) -> Result<(Local, Snapshot), Error> {
        let (local, mut snapshot) = (self.local_for(snapshot), snapshot.clone());
        for source in &mut snapshot.sources {
            let key = [source.repository(), source.chart(), &source.revision].map(str::to_owned);
            let known = self.pins.lock().get(&key).cloned();
            match known {
                _ if local.stands_for(source) => LOCAL_REVISION.clone_into(&mut source.revision),
                Some(revision) => source.revision = revision,
                None => {
                    renderer.pin(plan, source).await?;
                    self.pins.lock().insert(key, source.revision.clone());
                }
            }
        }
        Ok((local, snapshot))
    }

    /// Writes `files` into the temporary copy, until the result is dropped.
    fn try_out(
        &self,
        plan: &Plan,
        snapshot: &Snapshot,
        files: &FileContents,
    ) -> Result<RestoreOnDrop, Error> {
        let (root, mut trial) = (self.copy.tree.root(), RestoreOnDrop(Vec::new()));
        // A render writes the Application's Kustomize settings into the kustomization, so that is restored
        // too.
        for layout in self.layouts(plan, snapshot)? {
            if let Tool::Kustomize { kustomization } = layout.tool {
                trial.0.push((root.join(&kustomization), self.read(&kustomization)?));
            }
        }
        for (file, content) in files {
            trial.0.push((root.join(file), self.read(file)?));
            fs::write(root.join(file), content).map_err(|cause| Error::file(file, cause))?;
        }
        Ok(trial)
    }

    /// Writes `files` into the user's directory. Each goes to a temporary file first, and none is replaced if
    /// one cannot be written or has changed since it was read.
    pub fn save(&self, files: &FileContents) -> Result<(), Error> {
        let mut written = Vec::new();
        for (file, content) in files {
            let path = self.root.join(file);
            if fs::read(&path).ok() != self.read(file)? {
                return Err(Error::file(&path, "it has changed since it was read"));
            }
            let write = || {
                let mut builder = tempfile::Builder::new();
                #[cfg(unix)]
                builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
                let mut new = builder.tempfile_in(path.parent().unwrap_or(&self.root))?;
                if let Ok(old) = fs::metadata(&path) {
                    new.as_file().set_permissions(old.permissions())?;
                }
                new.write_all(content)?;
                new.as_file().sync_all().map(|()| new)
            };
            written.push((write().map_err(|cause| Error::file(&path, cause))?, path));
        }
        (written.into_iter()).try_for_each(|(new, path)| {
            new.persist(&path).map(drop).map_err(|cause| Error::file(&path, cause.error))
        })
    }
}

/// Puts the copy's files back when it is dropped.
struct RestoreOnDrop(Vec<(PathBuf, Option<Vec<u8>>)>);

impl Drop for RestoreOnDrop {
    fn drop(&mut self) {
        for (path, content) in &self.0 {
            // If this fails, `save` finds that the copy differs from the user's file, and refuses.
            let _ =
                content.as_ref().map_or_else(|| fs::remove_file(path), |it| fs::write(path, it));
        }
    }
}
