//! What Git declares for one object, ready to be compared with it.

use std::borrow::Cow;

use super::{Applied, Desired, Evidence};
use crate::json::{Document, JsonError};
use crate::kinds::fold_string_data;
use crate::object::ObjectRef;

pub struct Baseline<'a> {
    /// The manifest at the revision that Argo CD compares with. If that revision lacks the object, it is the
    /// manifest at the last synced one.
    pub target: Document<'a>,
    /// The manifest at the last synced revision, if it differs from `target`.
    pub synced: Option<Document<'a>>,
    /// Which record of Argo CD's on the live object it was read from. `None` if it came from Git or from Argo
    /// CD's API.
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
