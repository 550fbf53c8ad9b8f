//! Which Applications read a file that a working copy changes.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use parking_lot::Mutex;

use super::children::may_be_same_branch;
use crate::argo::application::AppSource;
use crate::argo::{Application, Snapshot};
use crate::commands::{Error, Inspector};
use crate::json::text::printable;
use crate::render::{self, LOCAL_REVISION, WorkingCopy, git_repository};

type ChangedPaths = Result<Rc<Vec<PathBuf>>, render::Error>;

pub struct ChangedFiles<'a> {
    inspector: &'a Inspector,
    pub copy: WorkingCopy,
    into: Option<&'a str>,
    /// By repository and branch.
    known: Mutex<HashMap<(String, String), ChangedPaths>>,
}

impl<'a> ChangedFiles<'a> {
    /// The user has said that `directory` is the repository of `named`.
    pub async fn open(
        inspector: &'a Inspector,
        directory: &Path,
        named: &[Application],
        into: Option<&'a str>,
    ) -> Result<Self, Error> {
        let mut copy = inspector.sources.working_copy(directory).await?;
        for application in named {
            let mut urls =
                Vec::from_iter(application.editable().sources.iter().filter_map(git_repository));
            urls.dedup();
            if let [only] = urls.as_slice() {
                copy.add_remote(only);
            }
        }
        Ok(Self { inspector, copy, into, known: Mutex::default() })
    }

    pub async fn affected_applications(&self) -> Result<Vec<Application>, Error> {
        let mut all = self.inspector.sources.all_applications().await?;
        all.retain(|it| !self.copy.own_sources(it).is_empty());
        if all.is_empty() {
            return Err(Error::NoApplicationOf(
                printable(&self.copy.root.to_string_lossy()).into_owned(),
            ));
        }
        if let Some(branch) = self.into {
            let mut sources = all.iter().flat_map(|it| self.copy.own_sources(it));
            if !sources.any(|it| may_be_same_branch(branch, &it.revision)) {
                return Err(Error::UnfollowedBranch(printable(branch).into_owned()));
            }
        }
        let mut affected = Vec::new();
        for application in all {
            if self.affects(&application).await {
                affected.push(application);
            }
        }
        Ok(affected)
    }

    /// In doubt it does, and a render then tells.
    pub async fn affects(&self, application: &Application) -> bool {
        let plan = self.inspector.sources.plan(application);
        let layouts = self.copy.layouts(&plan, &application.editable());
        for source in self.copy.own_sources(application) {
            let is_affected = match (self.on_branch_of(application, &source).await, &layouts) {
                (Ok(files), Ok(layouts)) => {
                    files.iter().any(|file| layouts.iter().any(|it| it.reads(file)))
                }
                (Ok(files), Err(_)) => !files.is_empty(),
                (Err(_), _) => true,
            };
            if is_affected {
                return true;
            }
        }
        false
    }

    /// What has changed since the working copy left that branch.
    pub async fn on_branch_of(
        &self,
        application: &Application,
        source: &AppSource,
    ) -> ChangedPaths {
        let key = (source.repository().to_owned(), source.revision.clone());
        if let Some(known) = self.known.lock().get(&key) {
            return known.clone();
        }
        let is_other = self.into.is_some_and(|it| !may_be_same_branch(it, &source.revision));
        let files = if is_other || self.copy.is_fixed(source).await {
            Ok(Rc::default())
        } else {
            self.since_fork(application, source).await
        };
        self.known.lock().insert(key, files.clone());
        files
    }

    async fn since_fork(&self, application: &Application, source: &AppSource) -> ChangedPaths {
        let (renderer, plan) = self.inspector.sources.renderer(application).await?;
        let mut local = Snapshot { sources: vec![source.clone()], ..Snapshot::default() };
        let head = renderer.resolve(&plan, local.clone()).await?;
        local.sources.iter_mut().for_each(|it| LOCAL_REVISION.clone_into(&mut it.revision));
        let fork = renderer.fork_point(&plan, &local, head, Some(&self.copy.root)).await?;
        self.copy.changed_since(&fork.revisions().concat()).await.map(Rc::new)
    }
}
