//! `fix --to-git`: drift as patches, under the names that the Application's kustomization knows.
//!
//! An overlay may change an object's name and namespace, so each possible target is tested with a render. If
//! none works, the patch has the live object's name, and is returned with the reason.

use std::path::PathBuf;

use serde_json::Value;

use super::candidates::{Candidates, new_patch_file};
use super::draft::Draft;
use super::error::AdoptError;
use super::search::RenderedApplication;
use crate::argo::AppName;
use crate::commands::Inspector;
use crate::commands::inspector::{Live, NotJudged};
use crate::commands::scan::Drifted;
use crate::object::{ObjectRef, Path};
use crate::render::{Tool, WorkingCopy, git_repository};
use crate::rewrite::adopt::{ManifestEdit, kustomization, patch};

pub struct Patch {
    pub content: Value,
    /// The kustomization that was built with it, or why none was.
    pub built_with: Result<PathBuf, String>,
}

/// The patches of one Application.
pub struct Patches<'a> {
    inspector: &'a Inspector,
    application: AppName,
    copy: Result<WorkingCopy, String>,
}

impl<'a> Patches<'a> {
    /// Without `directory`, its repository is checked out.
    pub async fn of(
        inspector: &'a Inspector,
        name: &AppName,
        directory: Option<&std::path::Path>,
    ) -> Self {
        let revisions = &inspector.sources;
        let copy = async {
            if let Some(directory) = directory {
                return Ok(revisions.working_copy(directory).await?);
            }
            let application = inspector.sources.application(name).await?;
            let sources = application.editable().sources;
            let source = sources.iter().find(|it| git_repository(it).is_some());
            let (renderer, plan) = revisions.renderer(&application).await?;
            Ok(WorkingCopy::check_out(&renderer, &plan, source.ok_or(AdoptError::Elsewhere)?)
                .await?)
        };
        let copy = copy.await.map_err(|cause: AdoptError| match cause {
            AdoptError::Render(cause) => cause.to_string(),
            _ => NO_KUSTOMIZATION.to_owned(),
        });
        Self { inspector, application: name.clone(), copy }
    }

    pub async fn patch(&self, entry: &Drifted) -> Result<Patch, NotJudged> {
        let live = self.inspector.fetch(&entry.object).await?;
        let paths = Vec::from_iter(entry.findings.iter().map(|it| it.drift.finding.path.clone()));
        let reason = match self.built(&live, &paths).await {
            Ok((content, file)) => return Ok(Patch { content, built_with: Ok(file) }),
            Err(reason) => reason,
        };
        // Kustomize matches a namespace against the manifest's own, which most leave out.
        let target = ObjectRef { namespace: String::new(), ..entry.object.clone() };
        // Kustomize puts a patch's items first, so it also names those that have to stay ahead of them.
        let paths = patch::with_earlier_items(live.root(), live.shape()?, &paths);
        let paths = Vec::from_iter(paths.iter().map(Path::segments));
        let content = patch::patch(&target, (live.root(), live.shape()?), &paths);
        Ok(Patch { content, built_with: Err(reason) })
    }

    /// A patch that a render shows to make exactly the edit, and the kustomization that it is for.
    async fn built(&self, live: &Live, paths: &[Path]) -> Result<(Value, PathBuf), String> {
        let (draft, object) = (Draft::new(self.copy.as_ref()?), &live.subject.object);
        let target = async {
            let application = self.inspector.sources.application(&self.application).await?;
            RenderedApplication::open(
                self.inspector,
                &draft,
                application,
                std::slice::from_ref(object),
            )
            .await
        };
        let target = target.await.map_err(|it| it.to_string())?;
        let edit = (target.render.manifest(object).zip(live.shape().ok()))
            .and_then(|(manifest, shape)| {
                ManifestEdit::new(manifest, live.root(), shape, paths.into()).ok()
            })
            .ok_or("Git does not declare this object")?;
        let candidates = Candidates { draft: &draft, object, edit: &edit, source: None };
        let mut reason = NO_KUSTOMIZATION.to_owned();
        for layout in &target.layouts {
            let Tool::Kustomize { kustomization: file } = &layout.tool else { continue };
            let (overlay, (name, place)) =
                (draft.first(file), new_patch_file(&draft, file, object));
            let Some(new) = kustomization::with_named_patch(overlay.value(), &name) else {
                continue;
            };
            for content in candidates.targets(file, layout).iter().map(|it| edit.patch(it)) {
                let candidate =
                    vec![(place.clone(), content.clone()), (overlay.clone(), new.clone())];
                match target.prove(&draft, &candidate, (object, &edit), true).await {
                    Ok(_) => return Ok((content, file.clone())),
                    Err(refusal) => reason = refusal.to_string(),
                }
            }
        }
        Err(reason)
    }
}

const NO_KUSTOMIZATION: &str = "its Application has no kustomization, so use `driftlock adopt`";
