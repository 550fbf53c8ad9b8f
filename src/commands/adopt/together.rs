//! Adopts the plain edits of many objects with one render, since one render for each takes quadratic time.
//! The caller searches for the remaining edits one object at a time.
//!
//! Changes go into the draft, which is the working copy in memory. The overlay is the kustomization that the
//! Application points to. A field follows from an edit if it changes with it, as a checksum does.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::candidates::new_patch_file;
use super::draft::{Candidate, Draft, FilePosition};
use super::error::AdoptError;
use super::neighbours::Neighbours;
use super::search::{RenderedApplication, files_of};
use crate::object::ObjectRef;
use crate::render::{Layout, Tool};
use crate::rewrite::adopt::proof::ObjectField;
use crate::rewrite::adopt::{ManifestEdit, kustomization, operations};

/// Each round leaves out the objects that the one before has failed on.
const MOST_ROUNDS: usize = 6;

pub type ObjectEdit<'e> = (&'e ObjectRef, &'e ManifestEdit<'e>);

/// The files that each adopted object took, and what follows from its edit.
pub type AdoptedTogether = HashMap<ObjectRef, (Vec<PathBuf>, Vec<ObjectField>)>;

pub async fn adopt<'a>(
    target: &mut RenderedApplication<'a>,
    draft: &mut Draft<'a>,
    neighbours: &Neighbours<'a>,
    edits: &[ObjectEdit<'_>],
) -> AdoptedTogether {
    let mut adopted = AdoptedTogether::new();
    for layout in &target.layouts.clone() {
        // First in the objects' own documents, and then in new patches of the overlay.
        let overlays = match &layout.tool {
            Tool::Directory { .. } => vec![None],
            Tool::Kustomize { kustomization } => vec![None, Some(kustomization.as_path())],
            Tool::Helm { .. } | Tool::Elsewhere => continue,
        };
        for overlay in overlays {
            let mut open = own_documents(draft, layout, edits);
            open.retain(|((object, _), _)| !adopted.contains_key(*object));
            adopted.extend(
                adopt_in(target, draft, neighbours, open, overlay).await.unwrap_or_default(),
            );
        }
    }
    adopted
}

/// Tries all edits of `open` at once: in their own documents, or as new patches if there is an `overlay`.
async fn adopt_in<'a>(
    target: &mut RenderedApplication<'a>,
    draft: &mut Draft<'a>,
    neighbours: &Neighbours<'a>,
    mut open: Vec<(ObjectEdit<'_>, FilePosition)>,
    overlay: Option<&Path>,
) -> Option<AdoptedTogether> {
    if overlay.is_some() {
        // These patches are strategic merges that pick their target by kind and name. Edits that need a JSON
        // patch, and later objects of the same kind and name, are left out.
        let mut names = HashSet::new();
        open.retain(|((object, edit), document)| {
            !operations::are_needed(edit)
                && names.insert((&object.kind, document.text("/metadata/name").to_owned()))
        });
    }
    for _ in 0..MOST_ROUNDS {
        let count = open.len();
        if count < 2 {
            return None;
        }
        let candidate = candidate(draft, &open, overlay)?;
        let (edits, files) = (Vec::from_iter(open.iter().map(|it| it.0)), files_of(&candidate));
        let distinct = Vec::from_iter(BTreeSet::from_iter(files.iter().cloned()));
        let change = target
            .compare(draft.with_possible(&candidate).0, distinct, &edits, overlay.is_some())
            .await?;
        let found = change.differences;
        let failed = found.missing.iter().chain(found.side_effects.iter().map(|it| &it.object));
        let failed = HashSet::<_>::from_iter(failed.map(|it| (&it.kind, &it.name)));
        if failed.is_empty() {
            match neighbours
                .check(&target.application, &target.layouts, [draft, &change.draft], &change.files)
                .await
            {
                Ok(()) => {
                    (*draft, target.render) = (change.draft, change.render);
                    return Some(by_object(&edits, files, overlay, found.follows));
                }
                Err(AdoptError::Shared(file, _)) => {
                    open.retain(|(_, document)| document.file != file);
                }
                Err(_) => return None,
            }
        }
        open.retain(|((object, _), _)| !failed.contains(&(&object.kind, &object.name)));
        if open.len() == count {
            return None;
        }
    }
    None
}

/// One new value for each of `open`, in their order, and then that of `overlay`.
fn candidate(
    draft: &Draft<'_>,
    open: &[(ObjectEdit<'_>, FilePosition)],
    overlay: Option<&Path>,
) -> Option<Candidate> {
    let Some(overlay) = overlay else {
        return open
            .iter()
            .map(|((_, edit), it)| Some((it.clone(), edit.applied_to(it.value())?)))
            .collect();
    };
    let (mut candidate, mut patches) = (Candidate::new(), Vec::new());
    for ((object, edit), document) in open {
        let name = document.text("/metadata/name").to_owned();
        let target = ObjectRef { namespace: String::new(), name, ..(*object).clone() };
        let (file, place) = new_patch_file(draft, overlay, &target);
        candidate.push((place, edit.patch(&target)));
        patches.push((file, target));
    }
    let overlay = draft.first(overlay);
    let new = kustomization::with_patches(overlay.value(), &patches)?;
    candidate.push((overlay, new));
    Some(candidate)
}

/// What follows in an object that was not edited is listed with the first edit.
fn by_object(
    edits: &[ObjectEdit<'_>],
    files: Vec<PathBuf>,
    overlay: Option<&Path>,
    follows: Vec<ObjectField>,
) -> AdoptedTogether {
    let mut adopted = AdoptedTogether::new();
    for ((object, _), file) in edits.iter().zip(files) {
        let files = [file].into_iter().chain(overlay.map(Path::to_owned)).collect();
        adopted.insert((*object).clone(), (files, Vec::new()));
    }
    for field in follows {
        let owner = if adopted.contains_key(&field.object) {
            Some(&field.object)
        } else {
            edits.first().map(|it| it.0)
        };
        if let Some((_, own)) = owner.and_then(|it| adopted.get_mut(it)) {
            own.push(field);
        }
    }
    adopted
}

/// The edits whose object has just one document, which gives the edited fields as they are rendered.
fn own_documents<'e>(
    draft: &Draft<'_>,
    layout: &Layout,
    edits: &[ObjectEdit<'e>],
) -> Vec<(ObjectEdit<'e>, FilePosition)> {
    let (files, is_kustomize) = match &layout.tool {
        Tool::Directory { manifests } => (Vec::from_iter(manifests), false),
        _ => (Vec::from_iter(&layout.inputs), true),
    };
    let mut by_kind = HashMap::new();
    let mut found = Vec::new();
    for &(object, edit) in edits {
        let by_name = by_kind.entry(&object.kind).or_insert_with(|| {
            let mut by_name = HashMap::<String, Vec<FilePosition>>::new();
            for document in files.iter().flat_map(|it| draft.manifests(it, &object.kind)) {
                by_name
                    .entry(document.text("/metadata/name").to_owned())
                    .or_default()
                    .push(document);
            }
            by_name
        });
        // An overlay may have added a prefix and a suffix, so the longest name within the object's is taken.
        let mut lengths = (1..=object.name.len()).rev();
        let namesakes = lengths.find_map(|length| {
            (0..=object.name.len() - length)
                .find_map(|start| by_name.get(object.name.get(start..start + length)?))
        });
        let mut documents = Vec::from_iter(namesakes.into_iter().flatten());
        if documents.len() > 1 && !is_kustomize {
            documents.retain(|it| it.text("/metadata/namespace") == object.namespace);
        }
        // A kustomization's `images` may set the image, and then the document is the wrong place for it.
        let may_be_transformed = is_kustomize && edit.image().is_some();
        if let [only] = documents[..]
            && !may_be_transformed
            && !edit.is_overridden_in(only.value())
        {
            found.push(((object, edit), only.clone()));
        }
    }
    found
}
