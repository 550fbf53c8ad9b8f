//! What Git declares for one object, ready to be compared with it.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use super::{Applied, Desired, Evidence};
use crate::object::{Document, Json, JsonError, ObjectRef};

/// What stands for a Secret's value that is not known, as in Argo CD's API.
pub const MASK: &str = "++++++++";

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
        Ok(Some(Self {
            target,
            synced: manifests.next().transpose()?,
            evidence: None,
        }))
    }

    pub fn of_applied(applied: Applied) -> Result<Self, JsonError> {
        Ok(Self {
            target: as_stored(applied.manifest)?,
            synced: None,
            evidence: Some(applied.evidence),
        })
    }

    /// Whether it has only the fields that Argo CD still owns, and so may lack one that Git declares.
    pub fn has_owned_fields_only(&self) -> bool {
        self.evidence
            .is_some_and(|evidence| evidence != Evidence::LastApplied)
    }

    /// Git's API version, if it is not that of `object`.
    pub fn other_version(&self, object: &ObjectRef) -> Option<Cow<'_, str>> {
        let version = self.target.root().str_at(&["apiVersion"])?;
        (version != object.api_version).then_some(version)
    }
}

/// Indexes a manifest, with a Secret's `stringData` folded into `data` as the API server does.
pub fn read_manifest<'a>(text: impl Into<Cow<'a, str>>) -> Result<Document<'a>, JsonError> {
    as_stored(Document::parse(text)?)
}

fn as_stored(manifest: Document<'_>) -> Result<Document<'_>, JsonError> {
    let root = manifest.root();
    let Some(strings) = root
        .get("stringData")
        .filter(|_| is_secret(&ObjectRef::of(root)))
    else {
        return Ok(manifest);
    };
    let encoded = strings.entries().map(|(key, value)| {
        let text = value.as_text().unwrap_or_default();
        let stored = if is_masked(value) {
            MASK.to_owned()
        } else {
            STANDARD.encode(&*text)
        };
        (key, stored.into())
    });
    let given = root.get("data").into_iter().flat_map(Json::entries);
    let data: Value = given
        .map(|(key, value)| (key, value.to_value()))
        .chain(encoded)
        .collect();
    let others = root.entries().filter(|(name, _)| name != "stringData");
    let fields = others.map(|(name, value)| (name, value.to_value()));
    Document::from_value(&fields.chain([("data".into(), data)]).collect())
}

pub fn is_secret(object: &ObjectRef) -> bool {
    object.is("", "Secret")
}

/// Whether this value of a Secret's manifest is not known, so that only its key can be compared.
pub fn is_masked(value: Json<'_>) -> bool {
    let text = value.as_str().unwrap_or_default();
    text.starts_with(MASK) && text.bytes().all(|byte| byte == b'+')
}
