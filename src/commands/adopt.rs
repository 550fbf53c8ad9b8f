//! `driftlock adopt`: writes live edits into a working copy, which is the user's clone of the repository.
//!
//! Each change to a file is first made in memory, in a draft. It is kept if the Application, rendered from
//! that draft, then has the edit. Only `Adoption::save` writes the files.

mod adopter;
mod candidates;
mod choice;
mod draft;
mod error;
mod manifest;
mod neighbours;
mod objects;
mod patches;
mod search;
mod together;

use std::collections::BTreeMap;
use std::path::{Path as FilePath, PathBuf};

use serde::Serialize;
use serde_json::Value;

use super::validation::Validator;
use super::{Error, Inspector};
use crate::argo::AppName;
use crate::object::{ObjectRef, Path};
use crate::render::{FileContents, WorkingCopy};
use crate::rewrite::adopt::proof::ObjectField;
use adopter::Adopter;
pub use choice::{ChosenEdits, choose, unmatched_patterns};
use draft::Draft;
use error::AdoptError;
use neighbours::Neighbours;
pub use objects::choose_objects;
pub use patches::{Patch, Patches};
use search::RenderedApplication;

/// What would be written, and what not.
pub struct Adoption {
    pub adopted: Vec<Adopted>,
    pub left: Vec<NotAdopted>,
    /// Whether something was left for lack of an answer from the cluster or a render.
    pub is_incomplete: bool,
    /// Why a commit and a push may not be enough.
    pub warnings: Vec<String>,
    copy: WorkingCopy,
    files: FileContents,
}

#[derive(Serialize)]
pub struct Adopted {
    pub application: AppName,
    pub object: ObjectRef,
    pub paths: Vec<Path>,
    /// Empty if the working copy has it already.
    pub files: Vec<PathBuf>,
    /// What else changes in the render because of it, such as a checksum or an accepted side effect.
    pub follows: Vec<ObjectField>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NotAdopted {
    pub application: AppName,
    pub object: ObjectRef,
    pub paths: Vec<Path>,
    pub reason: String,
    /// What the manifest should gain, as a patch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by_hand: Option<Value>,
}

/// What only the user can decide.
pub trait Consent {
    /// Whether to write the value at `path`, which looks like a credential.
    async fn to_credential(&self, object: &ObjectRef, path: &Path) -> bool;

    /// Whether an edit of `object` may change these too.
    async fn to_side_effects(&self, object: &ObjectRef, fields: &[ObjectField]) -> bool;
}

impl Adoption {
    /// Works out the changes for `wanted`. `left` has the edits that were already refused when choosing.
    pub async fn plan(
        inspector: &Inspector,
        directory: &FilePath,
        (wanted, left): (Vec<ChosenEdits>, Vec<NotAdopted>),
        consent: impl Consent,
    ) -> Result<Self, Error> {
        let copy = inspector.sources.working_copy(directory).await?;
        inspector.sources.learn_destinations().await;
        let mut by_application = BTreeMap::<_, Vec<_>>::new();
        for it in wanted {
            by_application.entry(it.application.clone()).or_default().push(it);
        }
        let neighbours = Neighbours::new(inspector, &copy);
        let mut adopter = Adopter {
            inspector,
            validator: Validator::new(inspector, true, Vec::new()),
            draft: Draft::new(&copy),
            adopted: Vec::new(),
            left,
            is_incomplete: false,
        };
        let mut warnings = Vec::new();
        for (name, wanted) in by_application {
            let objects = Vec::from_iter(wanted.iter().map(|it| it.object.clone()));
            let target = async {
                let application = inspector.sources.application(&name).await?;
                RenderedApplication::open(inspector, &adopter.draft, application, &objects).await
            };
            match target.await {
                Ok(mut target) => {
                    warnings.extend(target.fixed_revision(&copy).await.map(|revision| {
                        format!("{name} follows {revision}: the edit is drift until it follows a revision with this change")
                    }));
                    let before = target.render.clone();
                    // A whole object is an unmanaged one, which gets a new manifest.
                    let (whole, edited): (Vec<_>, Vec<_>) =
                        wanted.into_iter().partition(ChosenEdits::is_whole_object);
                    for it in &whole {
                        adopter.whole_object(&mut target, &neighbours, it, &consent).await;
                    }
                    adopter.application(&mut target, &neighbours, &edited, &consent).await;
                    let renders = [&before, &target.render];
                    warnings
                        .extend(objects::lacking_references(inspector, &objects, renders).await);
                }
                Err(cause) => {
                    adopter.is_incomplete |= matches!(cause, AdoptError::Render(_));
                    adopter.left.extend(wanted.iter().map(|it| it.left(it.paths(), &cause)));
                }
            }
        }
        let Adopter { adopted, left, is_incomplete, draft: Draft { files, .. }, .. } = adopter;
        for file in files.keys() {
            if copy.is_ignored(file).await {
                warnings.push(format!(
                    "Git ignores {}: commit it with `git add --force`",
                    file.display()
                ));
            }
        }
        Ok(Self { adopted, left, is_incomplete, warnings, copy, files })
    }

    /// Each file that changes, with what it holds now and what it will.
    pub fn changes(&self) -> impl Iterator<Item = (&FilePath, Option<Vec<u8>>, &[u8])> {
        (self.files.iter()).map(|(file, new)| {
            (file.as_path(), self.copy.read(file).ok().flatten(), new.as_slice())
        })
    }

    pub fn has_changes(&self) -> bool {
        !self.files.is_empty()
    }

    pub fn save(&self) -> Result<(), Error> {
        Ok(self.copy.save(&self.files)?)
    }
}
