//! Which places of an object are exposed, and in whose name.
//!
//! An exposed place is shown to Argo CD, and the next sync removes it, so it must hold nothing that another
//! writer needs. A leaf is one field that differs from Git. An atomic value is a list or map that is owned
//! and replaced as a whole. Each exposed path is one line of an annotation, with a user and a time.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashMap, HashSet};

use super::{ExposePatch, exposure_in_force};
use crate::argo::{EXPOSED_MANAGER, Evidence, ExposedKind, ExposedPath, Exposure, is_argo_manager};
use crate::compare::{Change, Leaf, LeafKind, Pass};
use crate::judge::author::Manager;
use crate::judge::extent::{Purpose, extents};
use crate::judge::filter::Filter;
use crate::object::{Ancestors, Lookup, Owners, Path, PathSet, Segment};
use crate::policy::{Ruling, Who};

/// The places that a sync would undo as a whole, such as the list item around a leaf.
type Extents = BTreeMap<Path, ExposedKind>;

/// What lies under these names can go without anything else having to.
const SELF_CONTAINED: &[&str] = &[
    "binaryData",
    "data",
    "env",
    "metadata",
    "nodeSelector",
    "resources",
    "securityContext",
    "tolerations",
];

pub(super) fn is_self_contained(path: &[Segment]) -> bool {
    (path.iter().filter_map(Segment::name)).any(|name| SELF_CONTAINED.contains(&name))
}

/// Only a change of content can be exposed. Argo CD cannot be told to undo a new order, for example.
pub(super) fn can_be_exposed(leaf: &Leaf) -> bool {
    matches!(leaf.change, Change::Added | Change::Changed | Change::Removed)
}

fn holds_exposed_fields(manager: &str) -> bool {
    is_argo_manager(manager) || manager == EXPOSED_MANAGER
}

impl ExposePatch<'_> {
    /// Where `leaves` can be exposed.
    pub fn places_of<'l>(&self, leaves: &[&'l Leaf]) -> PathSet<'l> {
        let older = self.older_places();
        (leaves.iter())
            .filter(|leaf| can_be_exposed(leaf) && !older.covers(&leaf.path))
            .map(|leaf| leaf.reported_path())
            .collect()
    }

    /// The lines of the new annotation: the earlier paths that are still exposed, those that the new object
    /// already lists in the name of `user`, and one by `user` for whatever drifts in `fresh`.
    pub fn exposure(&self, fresh: &PathSet<'_>, user: &str) -> Exposure {
        let earlier = self.old.map(Exposure::of).unwrap_or_default();
        let mut offered = Exposure::of(self.new);
        offered.0.retain(|line| line.user == user);
        let listed: PathSet = earlier.iter().chain(offered.iter()).map(|it| &it.path).collect();
        let is_by_editor = earlier.iter().any(|line| line.user == user);
        let is_untouched = self.is_untouched_by_others(is_by_editor);
        let chosen = self.extents(|leaf| {
            fresh.covers(&leaf.path) || (listed.covers(&leaf.path) && is_untouched(leaf))
        });
        // A chosen list item includes its other leaves. With those, its parent may be able to go whole too,
        // so the places are worked out a second time.
        let chosen: PathSet = chosen.keys().collect();
        let mut extents = self.extents(|leaf| chosen.covers(&leaf.path));
        self.keep_needed_volumes(&mut extents);

        let mut signed = self.inherited(&extents, &earlier, fresh);
        signed.extend(offered.iter().map(|it| (it.path.segments(), it)));
        let line = |(path, kind): (&Path, &ExposedKind)| {
            let signed = signed.get(path.segments());
            ExposedPath {
                path: path.clone(),
                kind: *kind,
                user: signed.map_or(user, |it| &it.user).to_owned(),
                time: signed.map_or(self.case.inputs.now, |it| it.time),
            }
        };
        Exposure(extents.iter().map(line).collect())
    }

    /// For each of `extents`, the earlier line whose user and time it keeps. One with a fresh edit keeps
    /// none.
    fn inherited<'e>(
        &self,
        extents: &'e Extents,
        earlier: &'e Exposure,
        fresh: &PathSet<'_>,
    ) -> HashMap<&'e [Segment], &'e ExposedPath> {
        let (places, earlier_places): (PathSet, _) = (extents.keys().collect(), earlier.places());
        let by_path: HashMap<_, _> = earlier.iter().map(|it| (it.path.segments(), it)).collect();
        let heritage = |leaf: &Leaf| {
            let line = by_path.get(earlier_places.around(&leaf.path)?)?;
            Some((places.around(&leaf.path)?, *line))
        };
        let mut inherited: HashMap<_, _> = self.drift.iter().filter_map(heritage).collect();
        for leaf in self.drift.iter().filter(|leaf| fresh.covers(&leaf.path)) {
            places.around(&leaf.path).map(|place| inherited.remove(place));
        }
        inherited
    }

    /// Tells whether a leaf under an exposed path is still as it was exposed. Whoever has written it since
    /// owns it, and is not to lose it. `is_by_editor` says that the request is by one whose edit is exposed.
    fn is_untouched_by_others(&self, is_by_editor: bool) -> impl Fn(&Leaf) -> bool {
        let (case, old) = (self.case, self.old.unwrap_or(self.new));
        let [before, after] = [old, self.new].map(|it| Owners::of(Some(it)));
        let changed = LazyCell::new(move || {
            let changes = case.walk(Pass::Edit).run(old, self.new, old).unwrap_or_default();
            changes.into_iter().map(|leaf| leaf.path).collect::<HashSet<_>>()
        });
        move |leaf| {
            let is_held = |owners| {
                let owners = case.owners_of(owners, &leaf.path);
                owners.iter().all(|it| holds_exposed_fields(&it.manager))
            };
            // A program that applies the same value comes to share the field, and needs it to stay.
            let is_shared = !is_by_editor
                && case.shape().ownable(&leaf.path).len() == leaf.path.len()
                && case.owners_of(&after, &leaf.path).iter().any(|it| {
                    it.is_apply
                        && matches!(Manager::of(&it.manager), Manager::Program | Manager::Library)
                });
            // A write to an atomic value also takes over the parts that it leaves as they are.
            leaf.is_declared()
                || leaf.kind == LeafKind::Repeat
                || is_held(&after)
                || (is_held(&before) && !changed.contains(&leaf.path) && !is_shared)
        }
    }

    /// The places to expose for the chosen leaves, less those that a sync could not or must not remove.
    fn extents(&self, is_chosen: impl Fn(&Leaf) -> bool) -> Extents {
        let is_chosen = |leaf: &Leaf| leaf.is_hidden() && is_chosen(leaf) && !self.would_stay(leaf);
        let mut extents = extents(&self.drift, is_chosen, self.case.shape(), Purpose::Expose);
        let others = self.drift.iter().filter(|it| it.is_hidden() && !is_chosen(it));
        self.keep_shared_values(&mut extents, others.collect());
        // Git may have only a field's deprecated alias, such as `serviceAccount`, and a server-side sync then
        // tells the guard no value to restore. As an addition the field is dropped by the sync, and the alias
        // restores Git's value.
        if self.applied.evidence == Evidence::ApplyEntry {
            for (path, kind) in &mut extents {
                if !self.case.quirks.has_string_data && self.case.alias_of(path).is_some() {
                    *kind = ExposedKind::Addition;
                }
            }
        }
        extents
    }

    /// Takes out of `extents` what cannot go without taking another writer's data along: an atomic
    /// value with any of `others` in it, and an item with a controller's or an excused field.
    fn keep_shared_values(&self, extents: &mut Extents, others: Vec<&Leaf>) {
        if others.is_empty() || extents.is_empty() {
            return;
        }
        let shape = self.case.shape();
        let places: PathSet = extents.keys().collect();
        let inside = others.iter().filter(|it| places.covers(&it.path));
        let protected = self.protected(inside.map(|it| (*it).clone()).collect());
        let protected: Ancestors = protected.iter().collect();
        // The rest of a list that the API server had filled in is nobody's.
        let is_untouched = self.is_untouched_by_others(false);
        let others = others.into_iter().filter(|leaf| !is_untouched(leaf));
        let others: Ancestors = others.map(|leaf| &leaf.path).collect();
        let [git, new] = [self.applied.manifest.root(), self.new].map(|it| Lookup::new(it, shape));
        extents.retain(|path, kind| {
            let unit = shape.ownable(path);
            let is_atomic = git.get(unit).is_none()
                && new.get(unit).is_some_and(|it| shape.at(unit).is_owned_whole(it));
            *kind == ExposedKind::Alteration
                || !(protected.contains(path) || (is_atomic && others.contains(unit)))
        });
    }

    /// The paths of those `leaves` that a program wrote, or that a rule excuses.
    fn protected(&self, leaves: Vec<Leaf>) -> Vec<Path> {
        let case = self.case;
        let mut unignored = leaves.clone();
        Filter(case).apply(&mut unignored, &[self.new]);
        let unignored: HashSet<_> = unignored.into_iter().map(|leaf| leaf.path).collect();
        let versions = [self.old, Some(self.new)].map(Owners::of);
        let is_protected = |path: &Path| {
            let owners = versions.iter().flat_map(|it| case.owners_of(it, path));
            let names: Vec<_> = owners.map(|it| &*it.manager).collect();
            !unignored.contains(path)
                || names.iter().any(|it| !matches!(Manager::of(it), Manager::Argo | Manager::Tool))
                || !matches!(
                    case.inputs.policy.ruling(path, Who::Managers(&names)),
                    Ruling::Finding(_)
                )
        };
        leaves.into_iter().map(|leaf| leaf.path).filter(is_protected).collect()
    }

    /// Whether a sync could not remove it. The cluster keeps a value that it could have assigned
    /// itself, such as a node port.
    pub(super) fn would_stay(&self, leaf: &Leaf) -> bool {
        leaf.kind == LeafKind::Assigned
            || self.case.removal(self.new).is_under_a_rule(&leaf.path)
            || self.case.removal(self.new).is_immutable(&leaf.path)
    }

    pub(super) fn older_places(&self) -> PathSet<'_> {
        self.older_drift.get_or_init(|| self.find_older_drift()).keys().collect()
    }

    /// Drift from before this request that is not exposed, and that a sync must not remove just
    /// because this request changes it.
    fn find_older_drift(&self) -> Extents {
        let Some(old) = self.old else {
            return BTreeMap::new();
        };
        let shape = self.case.shape();
        let drift = self.case.drift(old, self.applied.manifest.root()).unwrap_or_default();
        let earlier = exposure_in_force(self.case, old);
        let exposed = earlier.places();
        let is_unexposed = |leaf: &Leaf| leaf.is_hidden() && !exposed.covers(&leaf.path);

        // Other such drift may need it, as a mount needs its volume.
        let may_be_needed = |leaf: &Leaf| {
            shape.is_builtin() && is_unexposed(leaf) && !is_self_contained(leaf.reported_path())
        };
        let mut older = extents(&drift, may_be_needed, shape, Purpose::Expose);

        let mut in_keyed_items = Vec::new();
        for leaf in drift.iter().filter(|it| is_unexposed(it)) {
            let added = leaf.path.get(leaf.declared_depth..).unwrap_or_default();
            if let Some(at) = added.iter().position(|it| matches!(it, Segment::Index(_))) {
                // Items without keys move, so any position in their list may come to hold a program's.
                let list = leaf.path.prefix(leaf.declared_depth + at);
                older.insert(list.into(), ExposedKind::Addition);
            } else if added.iter().any(|it| matches!(it, Segment::Item(_))) {
                in_keyed_items.push(leaf.clone());
            } else {
                // A plain field shows only its last writer, so a program may have added it.
                older.insert(leaf.path.clone(), ExposedKind::Addition);
            }
        }
        // Whoever added an item keeps its key, so there the owners tell.
        for path in self.protected(in_keyed_items) {
            older.insert(path, ExposedKind::Addition);
        }
        older
    }

    /// Takes out of `extents` the volumes whose removal would leave a mount without one.
    fn keep_needed_volumes(&self, extents: &mut Extents) {
        let Some(pod) = extents.keys().find_map(|path| self.pod_of_volume(path)) else {
            return;
        };
        let going: PathSet = extents.keys().collect();
        // The sync puts a mount that Git declares back on Git's volume.
        let additions =
            self.drift.iter().filter(|leaf| leaf.is_hidden() && !going.covers(&leaf.path));
        let staying: HashSet<_> = additions
            .filter_map(|leaf| {
                Some(leaf.path.split_last()?).filter(|(last, _)| last.name() == Some("name"))
            })
            .map(|(_, item)| item)
            .collect();
        let needed =
            self.case.removal(self.new).mounted_volumes(&pod, |mount| staying.contains(mount));
        extents.retain(|path, _| !needed.contains(path.segments()));
    }

    /// The path of the Pod spec, if `path` is one of its volumes.
    pub(super) fn pod_of_volume(&self, path: &[Segment]) -> Option<Vec<Segment>> {
        match path {
            [pod @ .., Segment::Field(list), Segment::Item(_)]
                if list == "volumes" && self.case.shape().is_builtin() =>
            {
                Some(pod.to_vec())
            }
            _ => None,
        }
    }
}
