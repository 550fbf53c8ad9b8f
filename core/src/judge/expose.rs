//! Mode `expose`: records an edit as if Argo CD had applied it, so that its diff shows the edit and its next
//! sync removes it.
//!
//! An object's bookkeeping is its last-applied annotation, its managedFields and the annotation
//! `driftlock.dev/exposed`, which lists the exposed paths (the exposure). The new bookkeeping is a function
//! of the old bookkeeping and the new content. The mutating webhook writes it; the validating one computes it
//! again, and accepts nothing else.
//!
//! Whatever is exposed is named in the annotation and subtracted from the baseline, which is what driftlock
//! takes for Git's manifest. So a user who imitates the rewrite gains nothing.

mod deferred;
mod last_applied;
mod ownership;
mod paths;

use std::cell::OnceCell;
use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::author::is_whole_sync;
use super::case::Case;
use super::{Author, Obstacle, Request};
use crate::argo::{
    Applied, Baseline, EXPOSED, Evidence, ExposedKind, Exposure, LAST_APPLIED, annotation,
    is_argo_manager, is_hook,
};
use crate::compare::{BOOKKEEPING, Leaf};
use crate::json::{Document, Json};
use crate::object::{Owners, Path, PathSet, before_index, equal};

pub use ownership::release_holder;

/// The most that the API server lets an object's annotations hold.
const MAX_ANNOTATION_BYTES: usize = 256 << 10;

/// The most paths that can be exposed on one object. The annotation has a line for each.
const MAX_LINES: usize = 500;

/// Whether the writer of `request` is one whose edits may be exposed.
pub fn check_writer(
    case: &Case<'_>,
    request: &Request<'_>,
    author: Author,
) -> Result<(), Obstacle> {
    // Exposing what a sync wrote would make Argo CD sync again, without end.
    if is_whole_sync(request) {
        return Err(Obstacle::LooksLikeSync);
    }
    match author {
        Author::Person => Ok(()),
        // Neither a known person nor a known program.
        _ if !author.is_program() => Err(Obstacle::MayBeProgram),
        // A program comes this far only under `controllers: Judge`.
        _ if case.inputs.lacks_application() => Err(Obstacle::NoApplication),
        _ => Ok(()),
    }
}

/// Whether the annotation of `object` is one that no sync removes, since Argo CD does not own it.
pub fn is_annotation_stale(object: Json<'_>) -> bool {
    let owners = Owners::of(Some(object));
    (owners.iter()).any(|it| it.owns_annotation(EXPOSED) && !is_argo_manager(&it.manager))
}

/// The exposed paths of the stored `object` that its next sync is to remove.
pub fn exposure_in_force(case: &Case<'_>, object: Json<'_>) -> Exposure {
    if annotation(object, EXPOSED).is_none() || is_annotation_stale(object) {
        return Exposure::default();
    }
    ExposePatch::new(case, Some(object), object)
        .map(|it| it.exposure(&PathSet::default(), ""))
        .unwrap_or_default()
}

/// Works out the bookkeeping for one write, from the stored object `old` to `new`.
pub struct ExposePatch<'a> {
    case: &'a Case<'a>,
    old: Option<Json<'a>>,
    new: Json<'a>,
    /// What Argo CD believes it declared.
    applied: Applied,
    /// Where `new` differs from that.
    drift: Vec<Leaf>,
    /// Drift from before this write that is not exposed, and that a sync must not come to remove.
    older_drift: OnceCell<BTreeMap<Path, ExposedKind>>,
}

impl<'a> ExposePatch<'a> {
    pub fn new(case: &'a Case<'a>, old: Option<Json<'a>>, new: Json<'a>) -> Result<Self, Obstacle> {
        if is_hook(new) {
            return Err(Obstacle::Hook);
        }
        if !case.inputs.subject.is_compared {
            return Err(Obstacle::NotCompared);
        }
        if new.is_too_deep() {
            return Err(Obstacle::NoBaseline);
        }
        let applied = Self::applied(case, old, new).ok_or(Obstacle::NoBaseline)?;
        let baseline = Baseline::of_applied(applied.clone()).map_err(|_| Obstacle::NoBaseline)?;
        if baseline.other_version(case.object).is_some() {
            return Err(Obstacle::OtherVersion);
        }
        let drift = case.drift(new, baseline.target.root()).map_err(|_| Obstacle::TooManyFields)?;
        Ok(Self { case, old, new, applied, drift, older_drift: OnceCell::new() })
    }

    /// The object's own bookkeeping is preferred to a fetched manifest, since every replica of the guard
    /// reads it alike.
    fn applied(case: &Case<'_>, old: Option<Json<'_>>, new: Json<'_>) -> Option<Applied> {
        if let Some(old) = old {
            let applied = Applied::of(old, case.shape()).ok()?;
            if applied.evidence != Evidence::Nothing {
                return Some(applied);
            }
        }
        match case.desired().ok()? {
            Some(baseline) => Some(Applied {
                evidence: Evidence::Nothing,
                manifest: Document::parse(baseline.target.root().raw().to_owned()).ok()?,
            }),
            None if old.is_none() => Applied::of_copy(new, case.shape()),
            None => None,
        }
    }

    /// The new object with the bookkeeping for `exposure`. Tracking marks that the request altered, as a
    /// `kubectl apply` by hand does, are put back: without them Argo CD would not look at the object.
    pub fn rewrite(&self, exposure: &Exposure) -> Result<Value, Obstacle> {
        if exposure.0.len() > MAX_LINES {
            return Err(Obstacle::TooManyFields);
        }
        let deferred = self.deferred(exposure);
        let note = (!exposure.is_empty()).then(|| exposure.to_string());
        let mut annotations = self.metadata_map("annotations", &BOOKKEEPING);
        set(&mut annotations, EXPOSED, note.clone());
        set(
            &mut annotations,
            LAST_APPLIED,
            self.last_applied(exposure, &deferred, note.as_deref()),
        );
        let sizes =
            annotations.iter().map(|(key, value)| key.len() + value.as_str().map_or(0, str::len));
        if sizes.sum::<usize>() > MAX_ANNOTATION_BYTES {
            return Err(Obstacle::AnnotationsFull);
        }
        let labels = self.metadata_map("labels", self.tracking_label().as_slice());
        let entries = self.managed_fields(exposure, &deferred);

        let mut object = self.new.to_value();
        if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
            for (name, map) in [("annotations", annotations), ("labels", labels)] {
                set(metadata, name, Some(map).filter(|map| !map.is_empty()));
            }
            set(metadata, "managedFields", Some(entries).filter(|entries| !entries.is_empty()));
        }
        Ok(object)
    }

    fn tracking_label(&self) -> Option<&'a str> {
        self.case.inputs.subject.mark_label.as_deref()
    }

    /// The new object's labels or annotations, with `marks` as the old object has them.
    fn metadata_map(&self, name: &str, marks: &[&str]) -> Map<String, Value> {
        let entries = self.new.at(&["metadata", name]).into_iter().flat_map(Json::entries);
        let mut map = entries.map(|(key, value)| (key.into_owned(), value.to_value())).collect();
        for key in marks {
            set(&mut map, key, self.old.unwrap_or(self.new).str_at(&["metadata", name, key]));
        }
        map
    }

    /// Whether the new object's bookkeeping is exactly what the guard would write for `user`.
    pub fn is_done(&self, user: &str) -> bool {
        let exposure = self.exposure(&PathSet::default(), user);
        let was_exposed = self.old.is_some_and(|old| annotation(old, EXPOSED).is_some());
        let rewritten =
            if was_exposed || !exposure.is_empty() { self.rewrite(&exposure).ok() } else { None };
        let Some(expected) = rewritten.and_then(|object| Document::from_value(&object).ok()) else {
            return false;
        };
        let has_same = |name| {
            let [expected, actual] =
                [expected.root(), self.new].map(|it| it.at(&["metadata", name]));
            equal(expected, actual, self.case.shape().field("metadata").field(name))
        };
        has_same("annotations")
            && has_same("labels")
            && ownership::is_same(expected.root(), self.new)
    }

    /// Why `leaves` were not exposed.
    pub fn obstacle(&self, leaves: &[&Leaf], user: &str) -> Obstacle {
        let exposure = self.exposure(&self.places_of(leaves), user);
        let (places, older) = (exposure.places(), self.older_places());
        // Older drift in a list without keys counts as shared, since the list would go as a whole.
        let is_older = |leaf: &&Leaf| {
            older.covers(&leaf.path) && before_index(&leaf.path) == leaf.path.segments()
        };
        if leaves.iter().any(|leaf| places.covers(&leaf.path)) {
            self.rewrite(&exposure).err().unwrap_or(Obstacle::NotRewritten)
        } else if leaves.iter().any(|leaf| self.would_stay(leaf)) {
            Obstacle::Immutable
        } else if leaves.iter().any(is_older) {
            Obstacle::OlderDrift
        } else if (leaves.iter()).any(|leaf| self.pod_of_volume(leaf.reported_path()).is_some()) {
            Obstacle::Mounted
        } else if leaves.iter().any(|leaf| paths::can_be_exposed(leaf)) {
            Obstacle::Shared
        } else {
            Obstacle::NotAnAddition
        }
    }
}

fn set(map: &mut Map<String, Value>, key: &str, value: Option<impl Into<Value>>) {
    match value {
        Some(value) => map.insert(key.to_owned(), value.into()),
        None => map.remove(key),
    };
}
