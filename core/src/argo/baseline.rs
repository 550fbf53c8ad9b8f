//! What Git declares for one object, ready to be compared with it.

use std::borrow::Cow;

use super::{Applied, Desired, Evidence};
use crate::json::{Document, JsonError};
use crate::kinds::fold_string_data;
use crate::object::ObjectRef;

pub struct Baseline<'a> {
    /// At the revision that Argo CD compares with, or the last synced one if that lacks the object.
    pub target: Document<'a>,
    /// At the last synced revision, where that differs.
    pub synced: Option<Document<'a>>,
    /// What it was read from, if that is the object itself.
    pub evidence: Option<Evidence>,
}

impl<'a> Baseline<'a> {
    /// `None` if neither revision has the object.
    pub fn of_desired(desired: &'a Desired) -> Result<Option<Self>, JsonError> {
        let revisions = [&desired.target, &desired.synced].into_iter().flatten();
        let mut manifests = revisions.map(|text| read_manifest(text.as_str()));
        let Some(target) = manifests.next().transpose()? else {
            return Ok(None);
        };
        Ok(Some(Self { target, synced: manifests.next().transpose()?, evidence: None }))
    }

    pub fn of_applied(applied: Applied) -> Result<Self, JsonError> {
        Ok(Self {
            target: fold_string_data(applied.manifest)?,
            synced: None,
            evidence: Some(applied.evidence),
        })
    }

    /// Whether it has only the fields that Argo CD still owns, and so may lack one that Git declares.
    pub fn has_owned_fields_only(&self) -> bool {
        self.evidence.is_some_and(|evidence| evidence != Evidence::LastApplied)
    }

    /// Git's API version, if it is not that of `object`.
    pub fn other_version(&self, object: &ObjectRef) -> Option<Cow<'_, str>> {
        let version = self.target.root().str_at(&["apiVersion"])?;
        (version != object.api_version).then_some(version)
    }
}

/// Indexes a manifest, with a Secret's `stringData` folded into `data` as the API server does.
pub fn read_manifest<'a>(text: impl Into<Cow<'a, str>>) -> Result<Document<'a>, JsonError> {
    fold_string_data(Document::parse(text)?)
}
