//! Keeps an adoption from reaching other Applications, or overlays, that read the same files.
//!
//! A draft is the working copy with the changes of `driftlock adopt` so far. A `Layout` has the files that
//! one source of an Application reads.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::draft::{Draft, rendered};
use super::error::AdoptError;
use crate::argo::Application;
use crate::commands::Inspector;
use crate::render::{Error, Layout, Tool, WorkingCopy, git_repository};

pub struct Neighbours<'a> {
    inspector: &'a Inspector,
    copy: &'a WorkingCopy,
    applications: tokio::sync::OnceCell<Vec<(Application, Vec<Layout>)>>,
    kustomizations: OnceCell<BTreeMap<PathBuf, BTreeSet<PathBuf>>>,
}

impl<'a> Neighbours<'a> {
    pub fn new(inspector: &'a Inspector, copy: &'a WorkingCopy) -> Self {
        let (applications, kustomizations) = Default::default();
        Self { inspector, copy, applications, kustomizations }
    }

    /// Refuses the step between two drafts, which changes `files`, if it reaches beyond `own`.
    pub async fn check(
        &self,
        own: &Application,
        own_layouts: &[Layout],
        drafts: [&Draft<'_>; 2],
        files: &[PathBuf],
    ) -> Result<(), AdoptError> {
        self.check_overlays(own_layouts, files)?;
        let repositories = Vec::from_iter(own.editable().sources.iter().filter_map(git_repository));
        for (other, layouts) in self.applications().await? {
            let is_near = (other.editable().sources.iter().filter_map(git_repository))
                .any(|it| repositories.contains(&it) || self.copy.is_clone_of(&it));
            if !is_near || other.metadata.uid == own.metadata.uid {
                continue;
            }
            let read = files.iter().find(|file| layouts.iter().any(|it| it.may_read(file)));
            if let Some(file) = read
                && !self.is_unchanged(other, own, drafts).await.unwrap_or(false)
            {
                let name = format!("the Application {}", other.metadata.name);
                return Err(AdoptError::Shared(file.clone(), name));
            }
        }
        Ok(())
    }

    /// Refuses a file that another kustomization reads too, even if no known Application uses that one. It
    /// may be deployed by an Argo CD that this user cannot see.
    fn check_overlays(&self, own_layouts: &[Layout], files: &[PathBuf]) -> Result<(), AdoptError> {
        let built = own_layouts.iter().filter(|it| matches!(it.tool, Tool::Kustomize { .. }));
        let is_own = |file: &PathBuf| built.clone().any(|it| it.reads(file));
        for file in files.iter().filter(|it| is_own(it)) {
            let all =
                self.kustomizations.get_or_init(|| self.copy.kustomizations().unwrap_or_default());
            if let Some((other, _)) =
                all.iter().find(|(it, inputs)| !is_own(it) && inputs.contains(file))
            {
                return Err(AdoptError::Shared(file.clone(), other.to_string_lossy().into_owned()));
            }
        }
        Ok(())
    }

    async fn applications(&self) -> Result<&Vec<(Application, Vec<Layout>)>, Error> {
        let with_layouts = |application: Application| {
            let plan = self.inspector.sources.plan(&application);
            // One whose files cannot even be listed has no render to disturb.
            let layouts = self.copy.layouts(&plan, &application.editable()).unwrap_or_default();
            (application, layouts)
        };
        let read = async || {
            let all = self.inspector.sources.all_applications().await?;
            Ok(all.into_iter().map(with_layouts).collect())
        };
        self.applications.get_or_try_init(read).await
    }

    async fn is_unchanged(
        &self,
        other: &Application,
        own: &Application,
        [before, after]: [&Draft<'_>; 2],
    ) -> Result<bool, Error> {
        let render = async |draft| {
            let mut render = rendered(self.inspector, other, draft, &[]).await?;
            // If `other` deploys the manifest of `own`, a change to that manifest is intended.
            render.forget("Application", &own.metadata.name);
            Ok::<_, Error>(render)
        };
        // Two renders of the same files show which fields are random, and those do not count as changes.
        let (old, again, new) =
            (render(before).await?, render(before).await?, render(after).await?);
        Ok(old.prove(&new, None, (&old.random(&again), false)).is_ok_and(|it| it.is_empty()))
    }
}
