//! Renders one place for a new object after another, until one adds exactly that object.
//!
//! `driftlock adopt` adds an unmanaged object to Git in this way. A candidate is a change to files, and is
//! tried on a draft, which is the working copy in memory.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::RenderedApplication;
use crate::commands::adopt::candidates::helm_places;
use crate::commands::adopt::draft::{Candidate, Draft, FilePosition, rendered};
use crate::commands::adopt::error::AdoptError;
use crate::commands::adopt::manifest::{self, declared};
use crate::commands::adopt::neighbours::Neighbours;
use crate::render::{Layout, Tool};
use crate::rewrite::adopt::addition::Addition;
use crate::rewrite::adopt::proof::{Mismatch, ObjectField, RenderedObjects};

impl<'a> RenderedApplication<'a> {
    /// Puts the object into `draft`. Returns the files that change, and the other fields that change with it.
    pub async fn add(
        &mut self,
        draft: &mut Draft<'a>,
        neighbours: &Neighbours<'a>,
        addition: &Addition<'_>,
    ) -> Result<(Vec<PathBuf>, Vec<ObjectField>), AdoptError> {
        let mut nearest = AdoptError::NoPlaceForObject;
        for (position, layout) in self.layouts.clone().iter().enumerate() {
            for candidate in self.places(draft, position, layout, addition).await? {
                let files = Vec::from_iter(candidate.iter().map(|(it, _)| it.file.clone()));
                let attempt = async {
                    let proved = self.prove_addition(draft, &candidate, addition).await?;
                    let (application, layouts) = (&self.application, &self.layouts);
                    neighbours.check(application, layouts, [draft, &proved.0], &files).await?;
                    Ok::<_, AdoptError>(proved)
                };
                match attempt.await {
                    Ok((new, render, follows)) => {
                        (*draft, self.render) = (new, render);
                        return Ok((files, follows));
                    }
                    // The user is told why the candidate that came nearest has failed.
                    Err(refusal) if refusal.progress() > nearest.progress() => nearest = refusal,
                    Err(_) => {}
                }
            }
        }
        Err(nearest)
    }

    async fn prove_addition<'d>(
        &self,
        draft: &Draft<'d>,
        candidate: &Candidate,
        addition: &Addition<'_>,
    ) -> Result<(Draft<'d>, RenderedObjects, Vec<ObjectField>), AdoptError> {
        let draft =
            draft.with(candidate).map_err(|(file, cause)| AdoptError::Uneditable(file, cause))?;
        let application = declared(&self.application, &draft, self.declared_in.as_deref());
        let render =
            rendered(self.inspector, &application, &draft, &self.render.references()).await;
        let render = render.map_err(|_| AdoptError::NoPlaceForObject)?;
        match addition.prove([&self.render, &render], &self.random) {
            Ok(follows) => Ok((draft, render, follows)),
            Err(Mismatch::Missing) => Err(AdoptError::NoPlaceForObject),
            Err(Mismatch::Also(changed)) => Err(AdoptError::AlsoWithObject(changed)),
        }
    }

    /// The candidates in the source at `position`: a new file, a new resource of the kustomization, or for a
    /// chart a value that takes further objects and then a new template.
    async fn places(
        &self,
        draft: &Draft<'_>,
        position: usize,
        layout: &Layout,
        addition: &Addition<'_>,
    ) -> Result<Vec<Candidate>, AdoptError> {
        let in_directory = |directory: &Path| {
            vec![(new_file(draft, directory, addition), addition.manifest.clone())]
        };
        let (value_files, chart_values) = match &layout.tool {
            Tool::Directory { manifests } => {
                let directories = manifests.iter().filter_map(|it| it.parent());
                let top = directories.min_by_key(|it| it.components().count());
                let top = top.or(layout.inputs.first().map(PathBuf::as_path));
                return Ok(Vec::from_iter(top.map(in_directory)));
            }
            Tool::Kustomize { kustomization } => {
                let overlay = draft.first(kustomization);
                let file =
                    new_file(draft, kustomization.parent().unwrap_or(Path::new("")), addition);
                let name = file.file.file_name().unwrap_or_default().to_string_lossy().into_owned();
                let changed = addition.as_resource(overlay.value(), &name);
                return Ok(Vec::from_iter(
                    changed.map(|(new, manifest)| vec![(file, manifest), (overlay, new)]),
                ));
            }
            Tool::Helm { value_files, chart_values } => {
                (value_files.as_slice(), chart_values.as_ref())
            }
            Tool::Elsewhere => (&[][..], None),
        };
        let application = declared(&self.application, draft, self.declared_in.as_deref());
        let (renderer, plan) = self.inspector.sources.renderer(&application).await?;
        let sources = (&renderer, &plan, &application.editable());
        let values = draft.copy.helm_values(sources, position, &draft.files).await?;
        let source = manifest::source(&application, draft, self.declared_in.as_deref(), position);
        let places = helm_places(draft, source.as_ref(), value_files, chart_values);
        let guesses = addition.as_values(&values.unwrap_or(Value::Null));
        let mut all = Vec::from_iter(guesses.into_iter().flat_map(places));
        all.extend(chart_values.map(|it| in_directory(&it.with_file_name("templates"))));
        Ok(all)
    }
}

/// A name in `directory` that no file has.
fn new_file(draft: &Draft<'_>, directory: &Path, addition: &Addition<'_>) -> FilePosition {
    let stem = format!("{}-{}", addition.object.name, addition.object.kind).to_lowercase();
    let stem = stem.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let numbered = (2..u16::MAX).map(|number| format!("{stem}-{number}.yaml"));
    let mut files =
        [format!("{stem}.yaml")].into_iter().chain(numbered).map(|it| directory.join(it));
    draft.first(&files.find(|it| draft.read(it).is_none()).unwrap_or_default())
}
