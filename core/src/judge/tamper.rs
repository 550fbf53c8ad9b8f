//! Finds tampering: changes to what Argo CD and the guard have recorded about a sync on the object.
//!
//! That bookkeeping is the tracking annotation or label, the last-applied annotation,
//! `driftlock.dev/exposed`, and Argo CD's entries in managedFields. Argo CD's diff rests on it, and so does
//! driftlock where it cannot read Git. The guard itself rewrites some of it in mode `expose`, which is no
//! tampering.

use super::case::Case;
use crate::argo::{EXPOSED, Exposure, LAST_APPLIED, is_argo_manager};
use crate::compare::{BOOKKEEPING, Change, Leaf, Visibility};
use crate::json::Json;
use crate::object::{FieldSet, MERGED_MANAGER, Members, Owner, Owners, Path, Segment, Shape};

/// The API server keeps this many Update entries, and merges the older ones.
const MOST_UPDATE_ENTRIES: usize = 10;

pub struct TamperCheck<'a> {
    case: &'a Case<'a>,
    old: Json<'a>,
    new: Json<'a>,
    before: Owners<'a>,
    after: Owners<'a>,
}

impl<'a> TamperCheck<'a> {
    pub fn new(case: &'a Case<'a>, old: Json<'a>, new: Json<'a>) -> Self {
        let (before, after) = (Owners::of(Some(old)), Owners::of(Some(new)));
        Self { case, old, new, before, after }
    }

    /// `is_rewrite` says that the new bookkeeping is exactly the guard's own work.
    pub fn tampering(&self, is_rewrite: bool) -> Vec<Leaf> {
        let is_guards = |key: &&str| is_rewrite && [LAST_APPLIED, EXPOSED].contains(key);
        let annotations = BOOKKEEPING.into_iter().filter(|key| !is_guards(key));
        let label =
            self.case.inputs.subject.mark_label.as_deref().map(|key| ["metadata", "labels", key]);
        let marks = annotations.map(|key| ["metadata", "annotations", key]).chain(label);
        let is_altered = |names: &[&str; 3]| match (self.old.at(names), self.new.at(names)) {
            (Some(old), Some(new)) => !old.same_scalar(new),
            (old, new) => old.is_some() != new.is_some(),
        };
        let mut paths: Vec<_> =
            marks.filter(is_altered).map(|names| Path::of_fields(&names)).collect();
        if self.is_ownership_altered(is_rewrite) {
            paths.push(Path::of_fields(&["metadata", "managedFields"]));
        }
        let leaf = |path| Leaf::whole(path, Change::Tampered, Visibility::Hidden);
        paths.into_iter().map(leaf).collect()
    }

    /// Whether Argo CD's entries gain fields, or lose some that an ordinary write would not take.
    fn is_ownership_altered(&self, is_rewrite: bool) -> bool {
        let is_argos = |owner: &&Owner<'_>| is_argo_manager(&owner.manager);
        if self.after.is_empty() {
            return self.before.iter().any(|owner| is_argos(&owner));
        }
        let handed = |object| {
            if is_rewrite { self.handed_over(object) } else { Vec::new() }
        };
        let (handed_before, handed_now) = (handed(self.old), handed(self.new));
        let loses = self.before.iter().filter(is_argos).any(|entry| {
            let lost = beyond(entry, &self.after, handed_before.iter().chain(&handed_now));
            !lost.is_empty() && !self.is_loss_explained(entry, &lost)
        });
        loses
            || self.after.iter().filter(is_argos).any(|entry| {
                let mut gained = beyond(entry, &self.before, &handed_now);
                // Ownership of what Argo CD had anyway can pass between its entries.
                for earlier in self.before.iter().filter(is_argos) {
                    if !gained.is_empty() && !entry.is_apply {
                        gained = gained.without(earlier.fields());
                    }
                }
                !gained.is_empty()
            })
    }

    /// The paths whose ownership the guard moves for the exposure of `object`.
    fn handed_over(&self, object: Json<'_>) -> Vec<Path> {
        let mut paths = Vec::from([EXPOSED, LAST_APPLIED].map(Path::of_annotation));
        for path in Exposure::of(object).additions() {
            paths.push(self.case.shape().ownable(path).into());
            paths.extend(self.case.alias_of(path));
        }
        paths
    }

    /// Whether the API server itself took `lost` from `entry`, by merging old entries or because the values
    /// changed.
    fn is_loss_explained(&self, entry: &Owner<'_>, lost: &FieldSet) -> bool {
        let updates = self.after.iter().filter(|owner| !owner.is_apply);
        let is_merged = updates.clone().count() >= MOST_UPDATE_ENTRIES
            && updates.clone().any(|owner| owner.manager == MERGED_MANAGER);
        if is_merged && !entry.is_apply && self.after.counterpart(entry).is_none() {
            return true;
        }
        let appliers = self.after.iter().filter(|it| it.is_apply && !is_argo_manager(&it.manager));
        let appliers: Vec<_> = appliers.map(Owner::fields).collect();
        let versions = [Some(self.old), Some(self.new)];
        self.has_all_changed(lost, versions, self.case.shape(), &appliers, true)
    }

    /// Whether each of `lost` names a value that this request changed: only then does the API server take a
    /// path from its owner. `appliers` are what other managers have applied server-side at this place.
    fn has_all_changed(
        &self,
        lost: &FieldSet,
        [old, new]: [Option<Json<'_>>; 2],
        shape: Shape<'_>,
        appliers: &[&FieldSet],
        is_root: bool,
    ) -> bool {
        let Some(value) = new else {
            return true;
        };
        // An apply is compared before defaults and conversion, so its `1000m` takes over a `1`.
        let may_be_respelled = shape.is_quantity() || value.is_array() || value.is_object();
        let is_same = old.is_some_and(|old| old.raw() == value.raw());
        if lost.is_member() && is_same && (appliers.is_empty() || !may_be_respelled) {
            return false;
        }
        let members = [old, new].map(|value| Members::of(value, shape));
        let data = Segment::field("data");
        lost.children().all(|(segment, lost)| {
            let appliers: Vec<_> = appliers.iter().filter_map(|set| set.child(segment)).collect();
            let is_string_data =
                is_root && self.case.quirks.has_string_data && segment.name() == Some("stringData");
            // A Secret's key may be owned under `stringData`, but its value is stored under `data`.
            let stored = if is_string_data && appliers.is_empty() { &data } else { segment };
            // A repeated key makes the server own the item as one value.
            members.iter().any(|members| members.is_repeated(stored))
                || self.has_all_changed(
                    lost,
                    members.each_ref().map(|it| it.get(stored)),
                    shape.child(stored),
                    &appliers,
                    false,
                )
        })
    }
}

/// What `entry` has and its counterpart among `others` lacks, but for `status` and `excused`.
fn beyond<'p>(
    entry: &Owner<'_>,
    others: &Owners<'_>,
    excused: impl IntoIterator<Item = &'p Path>,
) -> FieldSet {
    let mut extra = match others.counterpart(entry) {
        Some(other) if other.raw_fields().map(Json::raw) == entry.raw_fields().map(Json::raw) => {
            return FieldSet::default();
        }
        Some(other) => entry.fields().without(other.fields()),
        None => entry.fields().clone(),
    };
    extra.take(&[Segment::field("status")], usize::MAX);
    for path in excused {
        extra.take(path, usize::MAX);
    }
    extra
}
