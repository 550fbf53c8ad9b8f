//! What `fix` takes out, saved so that `fix --restore` can put it back.
//!
//! A backup holds the changed places and not whole objects: it exposes no more of a Secret than it
//! must, and it can be put back after the rest of the object has moved on.

mod restore;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::saved_manifest;
use crate::json::{Json, yaml};
use crate::object::{
    Ancestors, Fields, Items, ListKind, ObjectRef, Path, PathSet, Segment, Shape,
    starts_with_fields,
};

/// The format's version. It goes up when a reader of the earlier one would misread the file. Unknown keys are
/// ignored.
const VERSION: u64 = 2;
/// A backup without deleted objects is still written in this version, which 0.2.0 reads.
const FIRST_VERSION: u64 = 1;

/// Kept by the API server, Argo CD or the guard, and so not for a person to put back.
const BOOKKEEPING: [&[&str]; 7] = [
    &["metadata", "annotations", "deprecated.daemonset.template.generation"],
    &["status"],
    &["metadata", "generation"],
    &["metadata", "managedFields"],
    &["metadata", "resourceVersion"],
    &["metadata", "annotations", crate::argo::LAST_APPLIED],
    &["metadata", "annotations", crate::argo::EXPOSED],
];

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Backup {
    #[serde(rename = "backupVersion")]
    version: u64,
    pub objects: Vec<Saved>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub deleted: Vec<Deleted>,
}

/// An object that a fix deleted.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Deleted {
    pub object: ObjectRef,
    /// The uid of its namespace, or of kube-system. It keeps the backup from being restored in another
    /// cluster.
    pub namespace_uid: Option<String>,
    pub manifest: Value,
}

impl Deleted {
    /// Whether `live` has its content. Metadata is left out, since controllers annotate an object as soon as
    /// it exists.
    pub fn is_back_as(&self, live: Json<'_>) -> bool {
        let content = |mut manifest: Value| {
            manifest.as_object_mut().map(|it| it.remove("metadata"));
            manifest
        };
        content(saved_manifest(live, &self.object)) == content(self.manifest.clone())
    }
}

#[derive(Debug, thiserror::Error)]
pub enum BackupError {
    #[error(transparent)]
    Syntax(#[from] yaml::Error),
    #[error("it is not a backup that `driftlock fix` wrote")]
    Foreign,
    #[error("it has version {0}, and this driftlock reads up to version {VERSION}")]
    Version(u64),
}

impl Backup {
    pub fn new(objects: Vec<Saved>) -> Self {
        Self { version: FIRST_VERSION, objects, deleted: Vec::new() }
    }

    pub fn with_deleted(self, deleted: Vec<Deleted>) -> Self {
        let version = if deleted.is_empty() { FIRST_VERSION } else { VERSION };
        Self { version, deleted, ..self }
    }

    pub fn read(bytes: &[u8]) -> Result<Self, BackupError> {
        let [document] = <[Value; 1]>::try_from(yaml::read_documents(bytes)?)
            .map_err(|_| BackupError::Foreign)?;
        match document.get("backupVersion").and_then(Value::as_u64) {
            // serde's own message is dropped, since it may quote a Secret's value.
            Some(FIRST_VERSION | VERSION) => {
                serde_json::from_value(document).map_err(|_| BackupError::Foreign)
            }
            Some(other) => Err(BackupError::Version(other)),
            None => Err(BackupError::Foreign),
        }
    }
}

/// What a fix changed in one object.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Saved {
    pub object: ObjectRef,
    /// Keeps the backup from reaching a namesake, here or in another cluster.
    pub uid: String,
    pub changes: Vec<Alteration>,
}

/// One place that a fix changed. `before` or `after` is `None` where the place did not exist.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Alteration {
    pub path: Path,
    /// Where a list item stood.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    position: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    before: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    after: Option<Value>,
    /// A default or another webhook wrote `after`, and may write something else each time.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    incidental: bool,
}

/// Reads a null as `Some`, since in free-form JSON a null is a value.
fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Conflict {
    #[error("this is another object of the same name")]
    Namesake,
    #[error("the backup is of another cluster, or of an earlier namespace of this name")]
    OtherCluster,
    #[error("{0} has been changed since the fix")]
    Changed(Path),
}

impl Saved {
    pub fn between(before: Json<'_>, after: Json<'_>, object: ObjectRef, shape: Shape<'_>) -> Self {
        let mut search = Search::default();
        search.compare(Some(before), Some(after), shape, None);
        let uid = before.str_at(&["metadata", "uid"]).unwrap_or_default().into_owned();
        Self { object, uid, changes: search.found }
    }

    /// Tells whether a change lies at, around or inside a path.
    pub fn touches(&self) -> impl Fn(&Path) -> bool {
        let paths = || self.changes.iter().map(|change| &change.path);
        let (around, inside): (PathSet, Ancestors) = (paths().collect(), paths().collect());
        move |path| around.covers(path) || inside.contains(path)
    }

    /// Marks the values that were written beyond what was `intended`.
    pub fn mark_incidental(&mut self, intended: &Self) {
        let is_intended = intended.touches();
        for change in &mut self.changes {
            change.incidental = change.after.is_some() && !is_intended(&change.path);
        }
    }

    /// `live` with the fix undone. Undoing it twice changes nothing more.
    pub fn restored(&self, live: Json<'_>, shape: Shape<'_>) -> Result<Value, Conflict> {
        if live.str_at(&["metadata", "uid"]).as_deref() != Some(&self.uid) {
            return Err(Conflict::Namesake);
        }
        restore::object(live, shape, &self.changes)
    }
}

/// Collects the places in which two versions of an object differ.
#[derive(Default)]
struct Search {
    path: Vec<Segment>,
    found: Vec<Alteration>,
}

impl Search {
    fn compare<'a>(
        &mut self,
        before: Option<Json<'a>>,
        after: Option<Json<'a>>,
        shape: Shape<'_>,
        position: Option<usize>,
    ) {
        if before.map(Json::raw) == after.map(Json::raw)
            || BOOKKEEPING.iter().any(|names| starts_with_fields(&self.path, names))
        {
            return;
        }
        // A map or a list that went is saved by its members, since others may create it again with their own.
        let is_emptied =
            after.is_none() && position.is_none() && before.is_some_and(|it| !it.is_empty());
        let both =
            |is: fn(Json<'a>) -> bool| before.is_some_and(is) && after.map_or(is_emptied, is);
        if both(Json::is_object) {
            return self.compare_fields(before, after, shape);
        }
        if both(Json::is_array)
            && matches!(shape.list_kind(), ListKind::Keyed { .. } | ListKind::Set)
        {
            let (before, after) = (Items::of(before, shape), Items::of(after, shape));
            if before.iter().chain(after.iter()).all(|item| item.repeat == 0) {
                return self.compare_items(&before, &after, shape.item());
            }
        }
        let (before, after) = (before.map(Json::to_value), after.map(Json::to_value));
        if before != after {
            let path = self.path.iter().cloned().collect();
            self.found.push(Alteration { path, position, before, after, incidental: false });
        }
    }

    fn compare_fields(
        &mut self,
        before: Option<Json<'_>>,
        after: Option<Json<'_>>,
        shape: Shape<'_>,
    ) {
        let (old, new) = (Fields::of(before), Fields::of(after));
        let added = after
            .into_iter()
            .flat_map(Json::entries)
            .filter(|(name, _)| old.get_or_null(name).is_none());
        for (name, _) in before.into_iter().flat_map(Json::entries).chain(added) {
            self.path.push(Segment::field(&*name));
            let shape = shape.field(&name);
            let [before, after] = [&old, &new].map(|it| shape.present(it.get_or_null(&name)));
            self.compare(before, after, shape, None);
            self.path.pop();
        }
    }

    fn compare_items(&mut self, before: &Items<'_>, after: &Items<'_>, shape: Shape<'_>) {
        let added = after.iter().filter(|item| before.get(&item.segment, 0).is_none());
        for segment in before.iter().chain(added).map(|item| &item.segment) {
            self.path.push(segment.clone());
            self.compare(
                before.get(segment, 0),
                after.get(segment, 0),
                shape,
                before.position(segment, 0),
            );
            self.path.pop();
        }
    }
}
