//! Fields that a write takes from another field manager. managedFields forget the earlier owner at once, so
//! the guard notes it in the history, its stored list of recent edits.
//!
//! A field taken from Argo CD is one that Git declares. That matters where the baseline, driftlock's view of
//! Git's manifest, has only what Argo CD still owns. A field taken from a program is one that `fix` must not
//! remove. An atomic value is a list or map that changes owners as a whole, so its parts are remembered by
//! their checksums.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::author::Manager;
use super::case::Case;
use super::checksum::{Checksums, MAX_CHECKSUMS, checksum, checksum_at};
use super::{Request, Takeover};
use crate::argo::{Baseline, SYNC_MANAGER, is_argo_manager, last_sync_time};
use crate::compare::{Change, Leaf, Visibility};
use crate::json::{Document, Json};
use crate::object::{Lookup, Owners, PathSet, Segment, overlay};

/// A request that takes more fields than this has the rest forgotten.
const MAX_FIELDS: usize = 200;

/// What an update does to the fields that were there before it.
#[derive(Default)]
pub struct Takeovers {
    pub taken: Vec<Takeover>,
    /// The checksums of the drift in the atomic values that it rewrites.
    pub earlier_parts: Checksums,
    /// Those of them that it leaves out.
    pub removed_parts: Checksums,
}

impl Takeovers {
    /// `changes` are the single fields (leaves) that differ between the two versions.
    pub fn of(
        case: &Case<'_>,
        request: &Request<'_>,
        [old, new]: [Json<'_>; 2],
        baseline: &Baseline<'_>,
        changes: &[Leaf],
    ) -> Self {
        let shape = case.shape();
        let (before, git) = (Lookup::new(old, shape), Lookup::new(baseline.target.root(), shape));
        let (mut plain, mut atomic) = (BTreeSet::new(), BTreeSet::new());
        for change in changes {
            let path = shape.ownable(&change.path);
            if path.len() < change.path.len() && before.get(path).is_some() {
                atomic.insert(path);
            } else if change.change != Change::Added && before.get(path).is_some() {
                plain.insert(path);
            }
        }
        let mut found = Self::default();
        if plain.is_empty() && atomic.is_empty() {
            return found;
        }

        let (owners, after) = (Owners::of(Some(old)), Lookup::new(new, shape));
        let writers = request.managers();
        let parts = |object| parts_by_atomic_value(case, object, baseline, &atomic);
        let (mut old_parts, new_parts) = (parts(old), parts(new));
        for &path in plain.iter().chain(&atomic).take(MAX_FIELDS) {
            let is_gits = git.get(path).is_some();
            let parts = old_parts.remove(path).unwrap_or_default();
            found.earlier_parts.extend(&parts);
            let kept = new_parts.get(path).cloned().unwrap_or_default();
            found.removed_parts.extend(parts.difference(&kept));

            let formers = case.owners_of(&owners, path);
            if formers.iter().any(|it| is_argo_manager(&it.manager)) {
                if is_gits && baseline.has_owned_fields_only() {
                    let value = checksum_at(case, path, before.get(path));
                    found.add(SYNC_MANAGER, last_sync_time(&owners), path, value.into_iter());
                }
                continue;
            }
            let Some(former) = formers.first().map(|it| &it.manager) else {
                continue;
            };
            // Many people share a tool's name, so a second write under it may be somebody else's.
            let is_tool = Manager::of(former) == Manager::Tool;
            let changes_hands = is_tool || !writers.contains(former);
            let is_programs_key = !is_tool && !is_gits && after.get(path).is_some();
            if changes_hands && (!parts.is_empty() || (plain.contains(path) && is_programs_key)) {
                found.add(former, None, path, parts.into_iter());
            }
        }
        found
    }

    fn add(
        &mut self,
        manager: &str,
        synced_at: Option<Timestamp>,
        path: &[Segment],
        checksums: impl Iterator<Item = u16>,
    ) {
        if !self.taken.iter().any(|it| it.manager == manager) {
            let fields = BTreeMap::new();
            self.taken.push(Takeover { manager: manager.to_owned(), synced_at, fields });
        }
        if let Some(takeover) = self.taken.iter_mut().find(|it| it.manager == manager) {
            takeover.fields.insert(path.into(), checksums.take(MAX_CHECKSUMS).collect());
        }
    }
}

/// The checksums of what a scan would find in each of the `atomic` values of `object`.
fn parts_by_atomic_value<'p>(
    case: &Case<'_>,
    object: Json<'_>,
    baseline: &Baseline<'_>,
    atomic: &BTreeSet<&'p [Segment]>,
) -> BTreeMap<&'p [Segment], Checksums> {
    let mut parts = BTreeMap::<_, Checksums>::new();
    if atomic.is_empty() {
        return parts;
    }
    let values = Lookup::new(object, case.shape());
    let drift = case.drift(object, baseline.target.root()).unwrap_or_default();
    for leaf in drift.iter().filter(|it| it.is_hidden()) {
        if let Some(path) = atomic.get(case.shape().ownable(&leaf.path)) {
            parts.entry(*path).or_default().extend(checksum(case, &values, leaf));
        }
    }
    parts
}

/// Adds to a baseline of owned fields those that the guard saw taken from Argo CD, and that have
/// Git's value in `object`. Only a checksum of that value is known, so for a field with another
/// value it returns a leaf.
pub fn recall_gits_fields(
    case: &Case<'_>,
    baseline: &mut Baseline<'_>,
    object: Json<'_>,
) -> Vec<Leaf> {
    let takeovers = case.inputs.writers.past().takeovers();
    if takeovers.is_empty() || !baseline.has_owned_fields_only() {
        return Vec::new();
    }
    let shape = case.shape();
    let synced_at = last_sync_time(&Owners::of(Some(object)));
    let current = takeovers.iter().filter(|it| it.is_from_git() && synced_at <= it.synced_at);
    let (values, git) = (Lookup::new(object, shape), Lookup::new(baseline.target.root(), shape));
    let (mut recalled, mut differing) = (Vec::new(), Vec::new());
    for (path, checksums) in current.flat_map(|it| &it.fields) {
        let (Some(value), None) = (values.get(path), git.get(path)) else {
            continue;
        };
        let is_gits =
            checksum_at(case, path, Some(value)).is_some_and(|it| checksums.contains(&it));
        // Argo CD misses a field that is added inside a custom resource's list.
        let is_compared_whole =
            value.as_text().is_some() || (value.is_array() && shape.is_builtin());
        if is_gits {
            recalled.push(path.segments());
        } else if is_compared_whole {
            let severity = crate::kinds::severity(case.object, path, None);
            let leaf = Leaf::whole(path.clone(), Change::Changed, Visibility::Visible);
            differing.push(Leaf { severity, ..leaf });
        }
    }
    let manifest = overlay(baseline.target.root(), Some(object), shape, &recalled);
    match Document::from_value(&manifest) {
        Ok(manifest) => baseline.target = manifest,
        Err(_) => differing.clear(),
    }
    differing
}

/// Puts the `recalled` leaves in place of those that a walk took for additions.
pub fn replace_with_recalled(leaves: &mut Vec<Leaf>, recalled: Vec<Leaf>) {
    let places: PathSet<'_> = recalled.iter().map(|it| &it.path).collect();
    leaves.retain(|leaf| !places.covers(&leaf.path));
    leaves.extend(recalled);
}
