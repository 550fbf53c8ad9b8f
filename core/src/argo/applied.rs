//! Reads Git's manifest back from what Argo CD's last sync left on an object.
//!
//! A client-side apply stores the manifest in the last-applied annotation. Otherwise it is rebuilt from Argo
//! CD's entries in managedFields. Mode `expose` adds people's edits to both places so that Argo CD shows
//! them. These exposed edits are not Git's, and are left out.

mod projection;

use jiff::Timestamp;

use super::{EXPOSED, Exposure, TRACKING_ID, annotation, is_argo_manager};
use crate::json::{Document, Json, JsonError};
use crate::kinds::alias_path;
use crate::object::{MERGED_MANAGER, ObjectRef, Owner, Owners, Path, Shape, overlay};

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// When Argo CD last changed the object that has these `owners`.
pub fn last_sync_time(owners: &Owners<'_>) -> Option<Timestamp> {
    owners.iter().filter(|it| is_argo_manager(&it.manager)).filter_map(Owner::time).max()
}

/// What an object shows of Argo CD's last sync.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evidence {
    /// The manifest itself, from a client-side apply.
    LastApplied,
    /// The paths of a server-side apply, less those that others have changed since.
    ApplyEntry,
    /// The paths of a replace, or of a client-side apply whose last-applied someone rewrote. They include
    /// defaults.
    UpdateEntry,
    Nothing,
}

/// A manifest read from the object that it was applied to, without the exposed edits.
#[derive(Clone)]
pub struct Applied {
    pub evidence: Evidence,
    pub manifest: Document<'static>,
}

/// An object, with what is needed to read Argo CD's bookkeeping on it.
struct Reader<'a> {
    object: Json<'a>,
    shape: Shape<'a>,
    owners: Owners<'a>,
    /// The paths in the bookkeeping that driftlock put there.
    exposed: Vec<Path>,
}

impl Applied {
    pub fn of(object: Json<'_>, shape: Shape<'_>) -> Result<Self, JsonError> {
        let reader = Reader::new(object, shape);
        reader.read(reader.evidence(), |_| true)
    }

    /// What the last sync alone declared. After a switch to server-side apply, Argo CD's Update
    /// entry lingers with fields that Git may have dropped.
    ///
    /// An apply that changes no value, such as the dry run of a server-side diff, gets no time in its entry.
    /// It is recognized by the paths that the entry has gained since `earlier`, the object before that sync.
    pub fn of_last_sync(
        object: Json<'_>,
        earlier: Json<'_>,
        shape: Shape<'_>,
    ) -> Result<Self, JsonError> {
        let (reader, earlier) = (Reader::new(object, shape), Owners::of(Some(earlier)));
        let has_grown = |entry: &Owner<'_>| {
            (earlier.counterpart(entry))
                .is_none_or(|it| !entry.fields().without(it.fields()).is_empty())
        };
        let is_undated =
            |entry: &Owner<'_>| entry.is_apply && entry.time().is_none() && has_grown(entry);
        let evidence = if reader.argo_entries().any(is_undated) {
            Evidence::ApplyEntry
        } else {
            reader.evidence()
        };
        reader.read(evidence, |owner| owner.is_apply || evidence != Evidence::ApplyEntry)
    }

    /// The manifest in the last-applied of a new object, such as one restored from a backup. `None` if
    /// kubectl wrote the annotation, since it then holds kubectl's input and says nothing of Git.
    pub fn of_copy(object: Json<'_>, shape: Shape<'_>) -> Option<Self> {
        let reader = Reader::new(object, shape);
        let is_by_hand = |owner: &Owner<'_>| {
            owner.manager.starts_with("kubectl") && owner.owns_annotation(LAST_APPLIED)
        };
        if reader.owners.iter().any(is_by_hand) {
            return None;
        }
        let manifest = reader.last_applied()?;
        reader.finish(Evidence::LastApplied, manifest.ok()?).ok()
    }
}

/// Whether `entry` has last-applied only because Argo CD's own entry was folded into it. The API
/// server does that to the oldest entries, and `kubectl apply --server-side` to a client-side apply.
/// Only for the manager `kubectl` does the API server then rewrite the annotation.
fn has_inherited_last_applied(entry: &Owner<'_>) -> bool {
    let is_heir = entry.manager == MERGED_MANAGER || (entry.is_apply && entry.manager != "kubectl");
    is_heir && entry.owns_annotation(LAST_APPLIED)
}

impl<'a> Reader<'a> {
    fn new(object: Json<'a>, shape: Shape<'a>) -> Self {
        let mut exposed = Vec::new();
        if annotation(object, EXPOSED).is_some() {
            let reference = ObjectRef::of(object);
            exposed.extend([EXPOSED, LAST_APPLIED].map(Path::of_annotation));
            for path in Exposure::of(object).additions() {
                exposed.extend(alias_path(&reference, shape, path));
                exposed.push(path.clone());
            }
        }
        Self { object, shape, owners: Owners::of(Some(object)), exposed }
    }

    fn argo_entries(&self) -> impl Iterator<Item = &Owner<'a>> + Clone {
        self.owners.iter().filter(|owner| is_argo_manager(&owner.manager))
    }

    /// Whether an Apply entry holds more than what driftlock moved into it.
    fn declares_anything(&self, entry: &Owner<'_>) -> bool {
        // A real apply owns the tracking annotation. If another entry of Argo CD's has that, this one is only
        // what remains of exposed edits after a client-side sync.
        let has_mark = |owner: &Owner<'_>| owner.owns_annotation(TRACKING_ID);
        if !has_mark(entry) && self.argo_entries().any(has_mark) {
            return false;
        }
        if self.exposed.is_empty() {
            return true;
        }
        let mut own = entry.fields().clone();
        for path in &self.exposed {
            own.take(self.shape.ownable(path), usize::MAX);
        }
        !own.is_empty()
    }

    /// Which record is that of the latest sync. An object may have several after a change of sync options.
    fn evidence(&self) -> Evidence {
        let entries = self.argo_entries();
        let server_side = entries.clone().find(|it| it.is_apply && self.declares_anything(it));
        let client_side =
            entries.clone().find(|it| !it.is_apply && it.owns_annotation(LAST_APPLIED));
        let is_current = match (client_side, server_side) {
            (Some(client_side), Some(server_side)) => client_side.time() > server_side.time(),
            (Some(_), None) => true,
            (None, Some(_)) => false,
            // Last-applied is trusted if there are no managedFields to show another author, or if its owner
            // took it over from Argo CD.
            (None, None) => {
                self.owners.is_empty() || self.owners.iter().any(has_inherited_last_applied)
            }
        };
        if is_current && self.object.at(&["metadata", "annotations", LAST_APPLIED]).is_some() {
            Evidence::LastApplied
        } else if server_side.is_some() {
            Evidence::ApplyEntry
        } else if entries.clone().any(|entry| !entry.is_apply) {
            Evidence::UpdateEntry
        } else {
            Evidence::Nothing
        }
    }

    fn last_applied(&self) -> Option<Result<Document<'static>, JsonError>> {
        annotation(self.object, LAST_APPLIED).map(|text| Document::parse(text.into_owned()))
    }

    fn read(
        &self,
        evidence: Evidence,
        counts: impl Fn(&Owner<'_>) -> bool,
    ) -> Result<Applied, JsonError> {
        let last_applied = (evidence == Evidence::LastApplied).then(|| self.last_applied());
        let manifest = last_applied.flatten().unwrap_or_else(|| {
            let entries: Vec<_> = self.argo_entries().filter(|entry| counts(entry)).collect();
            Document::from_value(&projection::manifest(self.object, self.shape, &entries))
        });
        self.finish(evidence, manifest?)
    }

    fn finish(
        &self,
        evidence: Evidence,
        mut manifest: Document<'static>,
    ) -> Result<Applied, JsonError> {
        if !manifest.root().is_object() {
            return Err(JsonError::NotAnObject);
        }
        if !self.exposed.is_empty() {
            let paths: Vec<_> = self.exposed.iter().map(Path::segments).collect();
            manifest = Document::from_value(&overlay(manifest.root(), None, self.shape, &paths))?;
        }
        Ok(Applied { evidence, manifest })
    }
}
