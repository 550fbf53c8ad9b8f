//! The exposed fields that the guard removes itself, because Argo CD would remove more with them.
//!
//! A field is usually exposed by recording it as applied by Argo CD, whose next sync then removes it. But a
//! client-side sync deletes a map, list or struct that Git lacks as a whole, with whatever other writers have
//! put into it by then. Such a field is deferred: Argo CD gets only the annotation `driftlock.dev/exposed`,
//! and the guard takes the field out of the sync. If the guard is down then, drift stays and nothing is lost.

use std::collections::HashSet;

use super::paths::is_self_contained;
use super::{ExposePatch, is_annotation_stale};
use crate::argo::{Evidence, Exposure, LAST_APPLIED, annotation};
use crate::json::{Document, Json};
use crate::kinds::is_masked;
use crate::object::{Lookup, Path, PathSet, Segment, twins_on};

pub(super) type Deferred<'e> = HashSet<&'e Path>;

impl ExposePatch<'_> {
    pub(super) fn deferred<'e>(&self, exposure: &'e Exposure) -> Deferred<'e> {
        let in_secret = |path: &Path| self.is_secret_key(path);
        let (git, shape) = (self.applied.manifest.root(), self.case.shape());
        if self.applied.evidence == Evidence::ApplyEntry {
            // The last sync was server-side, so only a Secret needs care. Keys that came through `stringData`
            // have no owner in `data`, and would be deleted with it.
            let mut values = git.get("data").into_iter().flat_map(Json::entries);
            let declares_data = values.any(|(_, value)| !is_masked(value));
            return exposure.additions().filter(|it| in_secret(it) && !declares_data).collect();
        }
        // Twins are list items that a patch cannot tell apart: deleting port 53/UDP would delete 53/TCP too.
        let twins = twins_on(&[self.new, git], shape, exposure.additions());
        let twins: PathSet = twins.iter().collect();
        let [git, new] = [git, self.new].map(|it| Lookup::new(it, shape));
        let goes_alone = |path: &Path| {
            let parent = git.get(path.prefix(path.len().saturating_sub(1)));
            let is_item = matches!(path.last(), Some(Segment::Item(_)));
            parent.is_some_and(|it| !it.is_empty())
                && (is_item || new.get(path).is_some_and(is_one_value))
                && !twins.covers(path)
                // Only last-applied tells whether Git has `data` or `stringData`.
                && (!in_secret(path) || self.applied.evidence == Evidence::LastApplied)
        };
        let mut deferred: Deferred = exposure.additions().filter(|it| !goes_alone(it)).collect();
        // A sync that removed a volume and left its mount would fail. So the fields that may depend on each
        // other are deferred together.
        if deferred.iter().any(|it| !is_self_contained(it)) {
            deferred.extend(exposure.additions().filter(|it| !is_self_contained(it)));
        }
        deferred
    }

    /// The drift outside `exposure` that a sync would delete with it. That is an exposed field that was taken
    /// over while the guard was down, and whatever shares a parent with one in last-applied. Objects that were
    /// exposed in format version 1 have such parents there.
    pub fn collateral(&self, exposure: &Exposure) -> Vec<Path> {
        let last_applied =
            annotation(self.new, LAST_APPLIED).and_then(|text| Document::parse(text).ok());
        let told = last_applied.as_ref().map(|it| Lookup::new(it.root(), self.case.shape()));
        let git = Lookup::new(self.applied.manifest.root(), self.case.shape());
        let written = Exposure::of(self.new);
        let parents = (written.additions())
            .flat_map(|path| (1..path.len()).map(|length| path.prefix(length)))
            .filter(|parent| told.as_ref().is_some_and(|it| it.get(parent).is_some()));
        // With a stale annotation nothing is in force, although nobody has taken the fields over.
        let is_stale = is_annotation_stale(self.new);
        let fields = written.additions().filter(|_| !is_stale).map(Path::segments);
        let deleted: PathSet = parents.chain(fields).filter(|it| git.get(it).is_none()).collect();
        let exposed = exposure.places();
        (self.drift.iter())
            .filter(|it| it.is_hidden() && deleted.covers(&it.path) && !exposed.covers(&it.path))
            .map(|leaf| leaf.reported_path().into())
            .collect()
    }
}

/// A scalar, or a list of them such as `args`: nothing that writers share.
fn is_one_value(value: Json<'_>) -> bool {
    !value.is_object() && !value.is_empty() && value.items().all(|item| item.as_text().is_some())
}
