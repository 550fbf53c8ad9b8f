//! Hands edits to Argo CD, so that its diff shows them and its next sync removes them.
//!
//! The new bookkeeping is a function of the old bookkeeping and the new content. The mutating
//! webhook writes it; the validating one computes it again, and accepts nothing else. Whatever is
//! handed over is named in the annotation and subtracted from the baseline, so imitating the
//! rewrite gains nothing.

mod last_applied;
mod ownership;

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::{Map, Value};

use super::case::Case;
use super::delta::{BOOKKEEPING, Leaf, Nature};
use super::extent::{Purpose, extents};
use super::{Change, Obstacle};
use crate::argo::{
    Applied, Baseline, Claim, ClaimKind, EXPOSED, Evidence, Exposure, LAST_APPLIED, annotation,
    is_hook, is_secret,
};
use crate::object::{Document, Json, Path, Places, Segment, equal, resolve};

/// The most that the API server lets an object's annotations hold.
const MAX_ANNOTATION_BYTES: usize = 256 << 10;

/// Each claim costs a look through its list, and nobody reads a longer annotation.
const MAX_CLAIMS: usize = 500;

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

pub(super) struct Handover<'a> {
    case: &'a Case<'a>,
    old: Option<Json<'a>>,
    new: Json<'a>,
    /// What Argo CD believes it declared.
    applied: Applied,
    /// Where `new` differs from that.
    drift: Vec<Leaf>,
    older_drift: OnceCell<BTreeMap<Path, ClaimKind>>,
}

impl<'a> Handover<'a> {
    pub fn new(case: &'a Case<'a>, old: Option<Json<'a>>, new: Json<'a>) -> Result<Self, Obstacle> {
        if is_hook(new) {
            return Err(Obstacle::Hook);
        }
        let applied = Self::applied(case, old, new)
            .filter(|_| !new.is_too_deep())
            .ok_or(Obstacle::NoBaseline)?;
        let baseline = Baseline::of_applied(applied.clone()).map_err(|_| Obstacle::NoBaseline)?;
        if baseline.other_version(case.object).is_some() {
            return Err(Obstacle::OtherVersion);
        }
        let drift = case
            .drift(new, baseline.target.root())
            .map_err(|_| Obstacle::TooManyFields)?;
        Ok(Self {
            case,
            old,
            new,
            applied,
            drift,
            older_drift: OnceCell::new(),
        })
    }

    /// The object's own bookkeeping is preferred to a source, since every replica reads it alike.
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
            None => Applied::of_copy(new, case.shape()).filter(|_| old.is_none()),
        }
    }

    /// Where `leaves` can be exposed. An order is nothing that Argo CD can be told to undo.
    pub fn places_of<'l>(&self, leaves: &[&'l Leaf]) -> Places<'l> {
        let older = self.older_places();
        let can_be = |leaf: &&&Leaf| {
            matches!(
                leaf.change,
                Change::Added | Change::Changed | Change::Removed
            ) && !older.covers(&leaf.path)
        };
        leaves
            .iter()
            .filter(can_be)
            .map(|leaf| &leaf.path)
            .collect()
    }

    fn older_places(&self) -> Places<'_> {
        self.older_drift
            .get_or_init(|| self.find_older_drift())
            .keys()
            .collect()
    }

    /// Drift from before this request that is not exposed, and that other such drift may need, as a
    /// mount needs its volume. A sync that removed only the one would fail.
    fn find_older_drift(&self) -> BTreeMap<Path, ClaimKind> {
        let shape = self.case.shape();
        let Some(old) = self.old.filter(|_| shape.is_builtin()) else {
            return BTreeMap::new();
        };
        let drift = self
            .case
            .drift(old, self.applied.manifest.root())
            .unwrap_or_default();
        let earlier = Exposure::of(old);
        let exposed = earlier.places();
        let may_be_needed = |leaf: &Leaf| {
            let mut names = leaf.reported_path().iter().filter_map(Segment::name);
            leaf.is_hidden()
                && !exposed.covers(&leaf.path)
                && !names.any(|name| SELF_CONTAINED.contains(&name))
        };
        extents(&drift, may_be_needed, shape, Purpose::Handover)
    }

    /// The earlier claims that still drift, those that `user` offers in the new object, and one by
    /// `user` for whatever drifts in `fresh`.
    pub fn claims(&self, fresh: &Places<'_>, user: &str) -> Exposure {
        let earlier = self.old.map(Exposure::of).unwrap_or_default();
        let mut offered = Exposure::of(self.new);
        offered.0.retain(|claim| claim.user == user);
        let (earlier_places, offered_places) = (earlier.places(), offered.places());
        let chosen = self.extents(|path| {
            [fresh, &earlier_places, &offered_places]
                .iter()
                .any(|it| it.covers(path))
        });
        // A whole item takes in its other leaves, which can free a parent that they held back.
        let chosen: Places = chosen.keys().collect();
        let mut extents = self.extents(|path| chosen.covers(path));
        self.keep_needed_volumes(&mut extents);

        let places: Places = extents.keys().collect();
        let mut authors = HashMap::new();
        for leaf in &self.drift {
            if let Some(claim) = earlier_places.around(&leaf.path) {
                authors.extend(places.around(&leaf.path).map(|place| (place, claim)));
            }
        }
        for leaf in self.drift.iter().filter(|leaf| fresh.covers(&leaf.path)) {
            places.around(&leaf.path).map(|place| authors.remove(place));
        }
        let by_path = |exposure| -> HashMap<_, _> {
            Exposure::claims(exposure)
                .map(|it| (it.path.segments(), it))
                .collect()
        };
        let (earlier, offered) = (by_path(&earlier), by_path(&offered));
        let claim = |(path, kind): (&Path, &_)| {
            let signed = offered
                .get(path.segments())
                .or_else(|| earlier.get(authors.get(path.segments())?));
            let (user, time) =
                signed.map_or((user, self.case.context.now), |it| (&it.user, it.time));
            Claim {
                path: path.clone(),
                kind: *kind,
                user: user.to_owned(),
                time,
            }
        };
        Exposure(extents.iter().map(claim).collect())
    }

    fn extents(&self, is_chosen: impl Fn(&Path) -> bool) -> BTreeMap<Path, ClaimKind> {
        let is_chosen =
            |leaf: &Leaf| leaf.is_hidden() && is_chosen(&leaf.path) && !self.would_stay(leaf);
        let mut extents = extents(&self.drift, is_chosen, self.case.shape(), Purpose::Handover);
        // Where Git has only the alias, a server-side sync tells the guard no value to restore.
        // It restores Git's by itself if it has to drop the field that overrides the alias.
        if self.applied.evidence == Evidence::ApplyEntry {
            for (path, kind) in &mut extents {
                if !is_secret(self.case.object) && self.case.alias_of(path).is_some() {
                    *kind = ClaimKind::Addition;
                }
            }
        }
        extents
    }

    /// The cluster keeps a value that it could have assigned itself, such as a node port.
    fn would_stay(&self, leaf: &Leaf) -> bool {
        // People create an object anew to get around a rule against changing it.
        let may_be_fixed = self.old.is_none() && self.case.is_under_a_rule(&leaf.path);
        leaf.nature == Nature::Assigned
            || may_be_fixed
            || self.case.is_immutable(self.new, &leaf.path)
    }

    /// Takes out of `extents` the volumes whose removal would leave a mount without one. If Git has
    /// no volumes, a client-side sync removes them all or none.
    fn keep_needed_volumes(&self, extents: &mut BTreeMap<Path, ClaimKind>) {
        let Some(pod) = extents.keys().find_map(|path| self.pod_of_volume(path)) else {
            return;
        };
        let going: Places = extents.keys().collect();
        // The sync puts a mount that Git declares back on Git's volume.
        let additions = self
            .drift
            .iter()
            .filter(|leaf| leaf.is_hidden() && !going.covers(&leaf.path));
        let staying: HashSet<_> = additions
            .filter_map(|leaf| {
                Some(leaf.path.split_last()?).filter(|(last, _)| last.name() == Some("name"))
            })
            .map(|(_, item)| item)
            .collect();
        let needed = (self.case).mounted_volumes(self.new, &pod, |mount| staying.contains(mount));
        let git = resolve(self.applied.manifest.root(), self.case.shape(), &pod);
        let go_together = git.and_then(|pod| pod.get("volumes")).is_none() && !needed.is_empty();
        extents.retain(|path, _| {
            self.pod_of_volume(path).is_none() || !(go_together || needed.contains(path.segments()))
        });
    }

    fn pod_of_volume(&self, path: &[Segment]) -> Option<Vec<Segment>> {
        match path {
            [pod @ .., Segment::Field(list), Segment::Item(_)]
                if list == "volumes" && self.case.shape().is_builtin() =>
            {
                Some(pod.to_vec())
            }
            _ => None,
        }
    }

    /// The new object with the bookkeeping for `exposure`. Marks that the request altered, as a
    /// `kubectl apply` by hand does, are put back: without them Argo CD would not look.
    pub fn rewrite(&self, exposure: &Exposure) -> Result<Value, Obstacle> {
        if exposure.0.len() > MAX_CLAIMS {
            return Err(Obstacle::TooManyFields);
        }
        let note = (!exposure.is_empty()).then(|| exposure.to_string());
        let mut annotations = self.metadata_map("annotations", &BOOKKEEPING);
        set(&mut annotations, EXPOSED, note.clone());
        set(
            &mut annotations,
            LAST_APPLIED,
            self.last_applied(exposure, note.as_deref()),
        );
        let sizes = annotations
            .iter()
            .map(|(key, value)| key.len() + value.as_str().map_or(0, str::len));
        if sizes.sum::<usize>() > MAX_ANNOTATION_BYTES {
            return Err(Obstacle::AnnotationsFull);
        }
        let labels = self.metadata_map("labels", self.tracking_label().as_slice());
        let entries = self.managed_fields(exposure);

        let mut object = self.new.to_value();
        if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
            for (name, map) in [("annotations", annotations), ("labels", labels)] {
                set(metadata, name, Some(map).filter(|map| !map.is_empty()));
            }
            set(
                metadata,
                "managedFields",
                Some(entries).filter(|entries| !entries.is_empty()),
            );
        }
        Ok(object)
    }

    fn tracking_label(&self) -> Option<&'a str> {
        self.case.context.installation.tracking.mark_label()
    }

    /// The new object's labels or annotations, with `marks` as the old object has them.
    fn metadata_map(&self, name: &str, marks: &[&str]) -> Map<String, Value> {
        let entries = self
            .new
            .at(&["metadata", name])
            .into_iter()
            .flat_map(Json::entries);
        let mut map = entries
            .map(|(key, value)| (key.into_owned(), value.to_value()))
            .collect();
        for key in marks {
            set(
                &mut map,
                key,
                self.old
                    .unwrap_or(self.new)
                    .str_at(&["metadata", name, key]),
            );
        }
        map
    }

    /// Whether the new object's bookkeeping is exactly what the guard would write for `user`.
    pub fn is_done(&self, user: &str) -> bool {
        let exposure = self.claims(&Places::default(), user);
        let was_exposed = self
            .old
            .is_some_and(|old| annotation(old, EXPOSED).is_some());
        let rewritten = self
            .rewrite(&exposure)
            .ok()
            .filter(|_| was_exposed || !exposure.is_empty());
        let Some(expected) = rewritten.and_then(|object| Document::from_value(&object).ok()) else {
            return false;
        };
        let has_same = |name| {
            let [expected, actual] =
                [expected.root(), self.new].map(|it| it.at(&["metadata", name]));
            equal(
                expected,
                actual,
                self.case.shape().field("metadata").field(name),
            )
        };
        has_same("annotations")
            && has_same("labels")
            && ownership::is_same(expected.root(), self.new)
    }

    /// Why `leaves` were not exposed.
    pub fn obstacle(&self, leaves: &[&Leaf], user: &str) -> Obstacle {
        let exposure = self.claims(&self.places_of(leaves), user);
        let (places, older) = (exposure.places(), self.older_places());
        let is_older = |leaf: &&Leaf| older.covers(&leaf.path);
        if leaves.iter().any(|leaf| places.covers(&leaf.path)) {
            self.rewrite(&exposure)
                .err()
                .unwrap_or(Obstacle::NotRewritten)
        } else if leaves.iter().any(|leaf| self.would_stay(leaf)) {
            Obstacle::Immutable
        } else if leaves.iter().any(is_older) {
            Obstacle::OlderDrift
        } else if (leaves.iter()).any(|leaf| self.pod_of_volume(leaf.reported_path()).is_some()) {
            Obstacle::Mounted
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
