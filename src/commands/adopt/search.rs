//! Renders one candidate after another, until one makes exactly the edit.
//!
//! A candidate is a change to files that might put a live edit into the manifests. It is tried on a draft,
//! which is the working copy in memory. What else it changes in the render either follows from the edit, as a
//! checksum does, or is a side effect.

mod addition;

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
use crate::rewrite::adopt::proof::{ObjectField, RandomFields, RenderDifferences, RenderedObjects};

/// A draft with one more change, and what that does to the render.
pub struct RenderedChange<'a> {
    pub draft: Draft<'a>,
    pub files: Vec<PathBuf>,
    pub render: RenderedObjects,
    pub differences: RenderDifferences,
}

pub fn files_of(candidate: &Candidate) -> Vec<PathBuf> {
    candidate.iter().map(|(it, _)| it.file.clone()).collect()
}

/// An Application, as the working copy renders it.
pub struct RenderedApplication<'a> {
    inspector: &'a Inspector,
    pub application: Application,
    /// The file with its own manifest.
    declared_in: Option<PathBuf>,
    /// For each source, its tool and the files that it reads.
    pub layouts: Vec<Layout>,
    pub render: RenderedObjects,
    /// The fields that differ between two renders of the same files. Comparisons leave them out.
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

    /// The change to `draft` that makes exactly the edit, or else the one with the fewest side effects.
    pub async fn find(
        &self,
        draft: &Draft<'a>,
        neighbours: &Neighbours<'a>,
        edit: (&ObjectRef, &ManifestEdit<'_>),
    ) -> Result<RenderedChange<'a>, AdoptError> {
        let (mut nearest, mut best) = (AdoptError::NoPlace, None::<RenderedChange<'a>>);
        for (position, layout) in self.layouts.iter().enumerate() {
            // Kustomize and Helm order list items themselves, so a harmless other order is accepted.
            let has_own_order = !matches!(layout.tool, Tool::Directory { .. });
            for alternatives in self.candidates(draft, position, layout, edit).await? {
                for candidate in alternatives {
                    let attempt = async {
                        let change = self.try_out(draft, &candidate, edit, has_own_order).await?;
                        let count = |it: &RenderedChange<'_>| it.differences.side_effects.len();
                        if best.as_ref().is_some_and(|best| count(best) <= count(&change)) {
                            return Err(AdoptError::NoPlace);
                        }
                        let files = files_of(&candidate);
                        neighbours
                            .check(&self.application, &self.layouts, [draft, &change.draft], &files)
                            .await?;
                        Ok(change)
                    };
                    match attempt.await {
                        Ok(change) if change.differences.side_effects.is_empty() => {
                            return Ok(change);
                        }
                        Ok(change) => best = Some(change),
                        Err(AdoptError::NoPlace) => {}
                        // Another file may take the same change.
                        Err(error) => {
                            if error.progress() > nearest.progress() {
                                nearest = error;
                            }
                            continue;
                        }
                    }
                    // The other alternatives put the same value into other files, so they are skipped.
                    break;
                }
            }
        }
        best.ok_or(nearest)
    }

    /// The draft with `candidate`, its render, and what follows from the edit, if it has no side effect.
    pub async fn prove<'d>(
        &self,
        draft: &Draft<'d>,
        candidate: &Candidate,
        edit: (&ObjectRef, &ManifestEdit<'_>),
        has_own_order: bool,
    ) -> Result<(Draft<'d>, RenderedObjects, Vec<ObjectField>), AdoptError> {
        let RenderedChange { draft, render, differences, .. } =
            self.try_out(draft, candidate, edit, has_own_order).await?;
        if !differences.side_effects.is_empty() {
            return Err(AdoptError::Also(differences.side_effects));
        }
        Ok((draft, render, differences.follows))
    }

    async fn try_out<'d>(
        &self,
        draft: &Draft<'d>,
        candidate: &Candidate,
        edit: (&ObjectRef, &ManifestEdit<'_>),
        has_own_order: bool,
    ) -> Result<RenderedChange<'d>, AdoptError> {
        let draft =
            draft.with(candidate).map_err(|(file, cause)| AdoptError::Uneditable(file, cause))?;
        let change = self.compare(draft, files_of(candidate), &[edit], has_own_order).await;
        change.filter(|it| it.differences.missing.is_empty()).ok_or(AdoptError::NoPlace)
    }

    /// Renders `draft`, which is meant to make `edits` in `files`. `None` if it does not render.
    pub async fn compare<'d>(
        &self,
        draft: Draft<'d>,
        files: Vec<PathBuf>,
        edits: &[(&ObjectRef, &ManifestEdit<'_>)],
        has_own_order: bool,
    ) -> Option<RenderedChange<'d>> {
        let application = declared(&self.application, &draft, self.declared_in.as_deref());
        let render =
            rendered(self.inspector, &application, &draft, &self.render.references()).await.ok()?;
        let differences = self.render.compare(&render, edits, (&self.random, has_own_order));
        Some(RenderedChange { draft, files, render, differences })
    }

    async fn candidates(
        &self,
        draft: &Draft<'_>,
        position: usize,
        layout: &Layout,
        (object, edit): (&ObjectRef, &ManifestEdit<'_>),
    ) -> Result<Vec<Alternatives>, AdoptError> {
        let application = declared(&self.application, draft, self.declared_in.as_deref());
        let source = manifest::source(&application, draft, self.declared_in.as_deref(), position);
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
