//! Why an edit was not adopted.

use std::path::{Path, PathBuf};

use crate::json::text::printable;
use crate::json::yaml::EditError;
use crate::render;
use crate::rewrite::adopt::proof::ObjectField;

#[derive(Debug, thiserror::Error)]
pub enum AdoptError {
    #[error(
        "the working copy has neither its source, nor a value file, nor the Application's manifest"
    )]
    Elsewhere,
    #[error("its Application cannot be rendered from the working copy: {0}")]
    Render(#[from] render::Error),
    #[error(
        "no value, patch or document makes this edit: a chart may have no key for it, or the Application may override it"
    )]
    NoPlace,
    #[error(
        "no file, resource or value adds exactly this object: a chart may have no key for extra objects, or an overlay may rename it"
    )]
    NoPlaceForObject,
    #[error("what adds this object also changes {0}")]
    AlsoWithObject(ObjectField),
    #[error("what makes this edit also changes {}: to accept that, name it with --accept", listed(.0))]
    Also(Vec<ObjectField>),
    #[error("{}: {}", name(.0), .1)]
    Uneditable(PathBuf, EditError),
    #[error("{} is shared with {}", name(.0), printable(.1))]
    Shared(PathBuf, String),
}

fn name(file: &Path) -> String {
    printable(&file.to_string_lossy()).into_owned()
}

fn listed(fields: &[ObjectField]) -> String {
    let names = Vec::from_iter(fields.iter().map(ObjectField::to_string));
    crate::commands::listed(names.iter().map(String::as_str))
}

impl AdoptError {
    /// How near a tried change came to being accepted. Of several failures, the user is told the nearest.
    pub fn progress(&self) -> u8 {
        match self {
            Self::Elsewhere | Self::Render(_) | Self::NoPlace | Self::NoPlaceForObject => 0,
            Self::Also(_) | Self::AlsoWithObject(_) => 1,
            Self::Uneditable(..) => 2,
            Self::Shared(..) => 3,
        }
    }
}
