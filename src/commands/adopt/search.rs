//! Renders one candidate after another, until one makes exactly the edit.

use std::path::PathBuf;

use super::candidates::{Alternatives, Candidates};
use super::draft::{Candidate, Draft, rendered};
use super::error::AdoptError;
use super::manifest::{self, declared};
use super::neighbours::Neighbours;
use crate::argo::Application;
use crate::commands::Inspector;
use crate::object::ObjectRef;
use crate::render::{Layout, Tool, WorkingCopy};
use crate::rewrite::adopt::ManifestEdit;
use crate::rewrite::adopt::proof::{Mismatch, ObjectField, RandomFields, RenderedObjects};

/// An Application, as the working copy renders it.
pub struct RenderedApplication<'a> {
    inspector: &'a Inspector,
    pub application: Application,
    /// The file with its own manifest.
    declared_in: Option<PathBuf>,
    pub layouts: Vec<Layout>,
    pub render: RenderedObjects,
    random: RandomFields,
}

impl<'a> RenderedApplication<'a> {
    /// `objects` are those that will be asked for.
    pub async fn open(
        inspector: &'a Inspector,
        draft: &Draft<'_>,
        application: Application,
        objects: &[ObjectRef],
    ) -> Result<Self, AdoptError> {
        let declared_in = manifest::file_of(&application, draft)?;
        let declared = declared(&application, draft, declared_in.as_deref());
        let plan = inspector.sources.plan(&declared);
        let layouts = draft.copy.layouts(&plan, &declared.editable())?;
        if declared_in.is_none() && layouts.iter().all(|it| it.inputs.is_empty()) {
            return Err(AdoptError::Elsewhere);
        }
        let render = rendered(inspector, &declared, draft, objects).await?;
        let random = render.random(&rendered(inspector, &declared, draft, objects).await?);
        Ok(Self { inspector, application, declared_in, layouts, render, random })
    }

    /// The tag or commit that it follows in the working copy's repository, which a push does not move.
    pub async fn fixed_revision(&self, copy: &WorkingCopy) -> Option<String> {
        for source in copy.own_sources(&self.application) {
            if copy.is_fixed(&source).await {
                return Some(source.revision);
            }
        }
        None
    }

    /// Puts the edit into `draft`. Returns the files that it took, and what follows from it.
    pub async fn adopt(
        &mut self,
        draft: &mut Draft<'a>,
        neighbours: &Neighbours<'a>,
        object: &ObjectRef,
        edit: &ManifestEdit<'_>,
    ) -> Result<(Vec<PathBuf>, Vec<ObjectField>), AdoptError> {
        let mut nearest = AdoptError::NoPlace;
        for (position, layout) in self.layouts.clone().iter().enumerate() {
            let is_chart = !matches!(layout.tool, Tool::Directory { .. } | Tool::Kustomize { .. });
            for alternatives in self.candidates(draft, position, layout, (object, edit)).await? {
                for candidate in alternatives {
                    let files = Vec::from_iter(candidate.iter().map(|(it, _)| it.file.clone()));
                    let attempt = async {
                        let proved =
                            self.prove(draft, &candidate, (object, edit), is_chart).await?;
                        let (application, layouts) = (&self.application, &self.layouts);
                        neighbours.check(application, layouts, [draft, &proved.0], &files).await?;
                        Ok(proved)
                    };
                    let refusal = match attempt.await {
                        Ok((new, render, follows)) => {
                            (*draft, self.render) = (new, render);
                            return Ok((files, follows));
                        }
                        Err(refusal) => refusal,
                    };
                    let is_wrong = matches!(refusal, AdoptError::NoPlace | AdoptError::Also(_));
                    if refusal.progress() > nearest.progress() {
                        nearest = refusal;
                    }
                    if is_wrong {
                        break;
                    }
                }
            }
        }
        Err(nearest)
    }

    /// The draft with `candidate`, its render, and what follows from the edit.
    pub async fn prove<'d>(
        &self,
        draft: &Draft<'d>,
        candidate: &Candidate,
        edit: (&ObjectRef, &ManifestEdit<'_>),
        has_own_order: bool,
    ) -> Result<(Draft<'d>, RenderedObjects, Vec<ObjectField>), AdoptError> {
        let draft =
            draft.with(candidate).map_err(|(file, cause)| AdoptError::Uneditable(file, cause))?;
        let application = declared(&self.application, &draft, self.declared_in.as_deref());
        let render =
            rendered(self.inspector, &application, &draft, &self.render.references()).await;
        let render = render.map_err(|_| AdoptError::NoPlace)?;
        match self.render.prove(&render, Some(edit), (&self.random, has_own_order)) {
            Ok(follows) => Ok((draft, render, follows)),
            Err(Mismatch::Missing) => Err(AdoptError::NoPlace),
            Err(Mismatch::Also(changed)) => Err(AdoptError::Also(changed)),
        }
    }

    async fn candidates(
        &self,
        draft: &Draft<'_>,
        position: usize,
        layout: &Layout,
        (object, edit): (&ObjectRef, &ManifestEdit<'_>),
    ) -> Result<Vec<Alternatives>, AdoptError> {
        let application = declared(&self.application, draft, self.declared_in.as_deref());
        let manifest =
            self.declared_in.as_ref().and_then(|it| manifest::find(&application, draft, it));
        let source = manifest.map(|it| {
            if application.has_source_list() {
                it.at(&format!("/spec/sources/{position}"))
            } else {
                it.at("/spec/source")
            }
        });
        let candidates = Candidates { draft, object, edit, source };
        let each_alone = |all: Vec<Candidate>| all.into_iter().map(|it| vec![it]).collect();
        let (value_files, chart_values) = match &layout.tool {
            Tool::Directory { manifests } => {
                return Ok(each_alone(candidates.for_directory(manifests)));
            }
            Tool::Kustomize { kustomization } => {
                return Ok(each_alone(candidates.for_kustomize(kustomization, layout)));
            }
            Tool::Helm { value_files, chart_values } => {
                (value_files.as_slice(), chart_values.as_ref())
            }
            Tool::Elsewhere => (&[][..], None),
        };
        let (renderer, plan) = self.inspector.sources.renderer(&application).await?;
        let sources = (&renderer, &plan, &application.editable());
        let values = draft.copy.helm_values(sources, position, &draft.files).await?;
        Ok(values.map(|it| candidates.for_helm(&it, value_files, chart_values)).unwrap_or_default())
    }
}
