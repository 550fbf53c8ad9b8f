//! Where each branch stands before and with the proposed change, and which files that changes.
//!
//! For `driftlock diff`, a change moves a branch from its base, the commit at which the change left it, to
//! the proposed revision or the working copy. A named Application is one on the command line.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::proposal::{ProposedChange, unknown_fork};
use crate::argo::application::AppSource;
use crate::argo::{Application, Snapshot};
use crate::commands::Inspector;
use crate::render::{Error, LOCAL_REVISION, WorkingCopy, git_repository, host_and_path};

/// How the proposed change moves one branch.
#[derive(Clone)]
pub struct BranchMove {
    repository: String,
    branch: String,
    base: String,
    proposed: String,
    /// `None` if that is not known, so that any file may have changed.
    changed_files: Option<Rc<Vec<PathBuf>>>,
}

#[derive(Clone, Copy)]
pub enum When {
    Before,
    After,
}

/// A repository, a chart in it or none, and a revision as an Application names it.
type SourceKey = [String; 3];

pub struct ProposedBranches<'a> {
    inspector: &'a Inspector,
    proposal: Option<ProposedChange<'a>>,
    /// The branch that the change is for. Without it, any branch.
    into: Option<&'a str>,
    /// The user has said that the working copy is the repository of these.
    named: &'a [Application],
    copy: OnceCell<WorkingCopy>,
    local_moves: Mutex<HashMap<SourceKey, Option<BranchMove>>>,
    /// What `--revision` does to the branches of the named Applications.
    revision_moves: Mutex<Vec<BranchMove>>,
    /// Both sides get the same commit of a branch that the change leaves alone.
    pins: Mutex<HashMap<SourceKey, String>>,
    pub warnings: Mutex<Vec<String>>,
}

impl<'a> ProposedBranches<'a> {
    pub fn new(
        inspector: &'a Inspector,
        proposal: Option<ProposedChange<'a>>,
        into: Option<&'a str>,
        named: &'a [Application],
    ) -> Self {
        let (copy, local_moves, revision_moves, pins, warnings) = Default::default();
        Self { inspector, proposal, into, named, copy, local_moves, revision_moves, pins, warnings }
    }

    /// `None` unless the change is a working copy.
    pub async fn working_copy(&self) -> Result<Option<&WorkingCopy>, Error> {
        let Some(ProposedChange::Local(directory)) = self.proposal else { return Ok(None) };
        self.copy.get_or_try_init(|| self.open(directory)).await.map(Some)
    }

    async fn open(&self, directory: &Path) -> Result<WorkingCopy, Error> {
        let mut copy = self.inspector.sources.working_copy(directory).await?;
        for application in self.named {
            let mut urls =
                Vec::from_iter(application.editable().sources.iter().filter_map(git_repository));
            urls.dedup();
            // With one Git repository, the working copy is taken for it, whatever its remotes are.
            if let [only] = urls.as_slice() {
                copy.add_remote(only);
            }
        }
        Ok(copy)
    }

    /// Notes how the change moves the sources of a named Application, for others that follow the same branch.
    pub fn learn(&self, base: &Snapshot, proposed: &Snapshot) {
        for (base, proposed) in base.sources.iter().zip(&proposed.sources) {
            if !base.is_chart() && base.revision != proposed.revision {
                self.revision_moves.lock().push(BranchMove {
                    repository: host_and_path(base.repository()),
                    branch: base.target_revision().to_owned(),
                    base: base.revision.clone(),
                    proposed: proposed.revision.clone(),
                    changed_files: None,
                });
            }
        }
    }

    /// `None` if the change leaves `source` where it is. `application` gives the project to log in as.
    pub async fn move_of(
        &self,
        application: &Application,
        source: &AppSource,
    ) -> Result<Option<BranchMove>, Error> {
        if source.is_chart() || source.is_pinned() {
            return Ok(None);
        }
        let Some(copy) = self.working_copy().await? else {
            let repository = host_and_path(source.repository());
            let moves_it = |it: &&BranchMove| {
                it.repository == repository && may_be_same_branch(&source.revision, &it.branch)
            };
            return Ok(self.revision_moves.lock().iter().find(moves_it).cloned());
        };
        if let Some(known) = self.local_moves.lock().get(&key(source)) {
            return Ok(known.clone());
        }
        let moved = if copy.is_clone_of(source.repository())
            && self.is_for(application, source).await
            && !copy.is_fixed(source).await
        {
            Some(self.since_fork(copy, application, source).await?)
        } else {
            None
        };
        self.local_moves.lock().insert(key(source), moved.clone());
        Ok(moved)
    }

    /// Whether the change is for the branch of `source`. If either is `HEAD`, their commits are compared.
    async fn is_for(&self, application: &Application, source: &AppSource) -> bool {
        let Some(into) = self.into else { return true };
        if !is_head(into) && !is_head(&source.revision) {
            return may_be_same_branch(into, &source.revision);
        }
        let are_same = async {
            let (renderer, plan) = self.inspector.sources.renderer(application).await?;
            let commit = async |revision: &str| {
                let mut source = source.clone();
                revision.clone_into(&mut source.revision);
                renderer.pin(&plan, &mut source).await.map(|()| source.revision)
            };
            let (own, other) = (commit(&source.revision).await?, commit(into).await?);
            // A merge may have moved the branch between the two looks.
            Ok::<_, Error>(own == other || commit(&source.revision).await? != own)
        };
        are_same.await.unwrap_or_else(|_| may_be_same_branch(into, &source.revision))
    }

    /// Whether one of `sources` follows the branch that the change is for. In doubt it does.
    pub async fn is_any_for_it(&self, sources: &[AppSource]) -> bool {
        for source in sources {
            if !matches!(self.move_of(&Application::default(), source).await, Ok(None)) {
                return true;
            }
        }
        false
    }

    /// The base and the changed files of the first of `sources` of which they are known.
    pub async fn changed_files(&self, sources: &[AppSource]) -> Option<(String, Rc<Vec<PathBuf>>)> {
        for source in sources {
            if let Ok(Some(BranchMove { base, changed_files: Some(files), .. })) =
                self.move_of(&Application::default(), source).await
            {
                return Some((base, files));
            }
        }
        None
    }

    /// The move from the commit at which the working copy left the branch, or else from the branch's head.
    async fn since_fork(
        &self,
        copy: &WorkingCopy,
        application: &Application,
        source: &AppSource,
    ) -> Result<BranchMove, Error> {
        let (renderer, plan) = self.inspector.sources.renderer(application).await?;
        let mut local = Snapshot { sources: vec![source.clone()], ..Snapshot::default() };
        let head = renderer.resolve(&plan, local.clone()).await?;
        local.sources.iter_mut().for_each(|it| LOCAL_REVISION.clone_into(&mut it.revision));
        let fork = renderer.fork_point(&plan, &local, head.clone(), Some(&copy.root)).await;
        let fork = fork.unwrap_or_else(|cause| {
            self.warnings.lock().push(unknown_fork(&cause));
            head
        });
        let base = fork.revisions().concat();
        Ok(BranchMove {
            repository: host_and_path(source.repository()),
            branch: source.revision.clone(),
            changed_files: copy.changed_since(&base).await.ok().map(Rc::new),
            proposed: LOCAL_REVISION.to_owned(),
            base,
        })
    }

    /// `source` at a commit, at a chart's version, or in the working copy.
    pub async fn resolve(
        &self,
        application: &Application,
        mut source: AppSource,
        when: When,
    ) -> Result<AppSource, Error> {
        let (key, moved) = (key(&source), self.move_of(application, &source).await?);
        let pinned = self.pins.lock().get(&key).cloned();
        match (moved, when, pinned) {
            (Some(moved), When::Before, _) => source.revision = moved.base,
            (Some(moved), When::After, _) => source.revision = moved.proposed,
            (None, _, Some(pinned)) => source.revision = pinned,
            (None, _, None) => {
                let (renderer, plan) = self.inspector.sources.renderer(application).await?;
                renderer.pin(&plan, &mut source).await?;
                self.pins.lock().insert(key, source.revision.clone());
            }
        }
        Ok(source)
    }

    pub async fn snapshot(&self, application: &Application, when: When) -> Result<Snapshot, Error> {
        let mut snapshot = application.editable();
        for source in &mut snapshot.sources {
            *source = self.resolve(application, source.clone(), when).await?;
        }
        Ok(snapshot)
    }

    /// Whether any file may have changed on the branch of `source`.
    pub async fn may_change(&self, application: &Application, source: &AppSource) -> bool {
        match self.move_of(application, source).await {
            Ok(Some(moved)) => moved.changed_files.is_none_or(|it| !it.is_empty()),
            Ok(None) => false,
            Err(_) => true,
        }
    }

    /// Whether `application` reads a file that changes. In doubt it does, and a render then tells.
    pub async fn affect(&self, application: &Application) -> bool {
        let mut changed = Vec::new();
        for source in &application.editable().sources {
            match self.move_of(application, source).await {
                Ok(None) => {}
                Ok(Some(BranchMove { changed_files: Some(files), .. })) => changed.push(files),
                Ok(Some(_)) | Err(_) => return true,
            }
        }
        let mut changed = changed.iter().flat_map(|it| it.iter()).peekable();
        let (Some(copy), Some(_)) = (self.copy.get(), changed.peek()) else { return false };
        let plan = self.inspector.sources.plan(application);
        let Ok(layouts) = copy.layouts(&plan, &application.editable()) else { return true };
        // A layout lists a source's files with symbolic links resolved, so any changed link may matter.
        changed.any(|file| {
            copy.root.join(file).is_symlink() || layouts.iter().any(|it| it.may_read(file))
        })
    }
}

fn key(source: &AppSource) -> SourceKey {
    [source.repository(), source.chart(), &source.revision].map(str::to_owned)
}

fn is_head(revision: &str) -> bool {
    revision.is_empty() || revision == "HEAD"
}

/// Guesses by name alone. `HEAD` may be any branch, but not a name that looks like a version.
fn may_be_same_branch(a: &str, b: &str) -> bool {
    let [a, b] = [a, b].map(|it| it.trim_start_matches("refs/heads/"));
    let is_version =
        |it: &str| it.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit());
    a == b || (is_head(a) && !is_version(b)) || (is_head(b) && !is_version(a))
}
