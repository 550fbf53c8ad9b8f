//! Leftovers: fields that a sync drops from Git, and that Kubernetes keeps, such as a key that is deleted
//! from a Secret's `stringData`.
//!
//! The sync's own request says what Git declares, in the last-applied annotation or in managedFields. A
//! manifest from Argo CD's API or from Git may lag behind it, so none is used.

use super::case::Case;
use super::decide::{self, LeafDecision};
use super::filter::Filter;
use super::{Author, Decision, Request, Verdict};
use crate::argo::{Applied, Baseline, Evidence, Provenance, Source};
use crate::compare::{Change, Leaf, LeafKind, Pass};
use crate::json::{Document, Json};
use crate::object::{Lookup, Owners, Path, PathSet};
use crate::policy::{Ruling, Strictness, Who};

/// The verdict on a sync that leaves something behind. A dry run gets none, since Argo CD's diffs send them
/// all the time.
pub fn record<'a>(request: &Request<'_>, case: impl FnOnce() -> Case<'a>) -> Option<Verdict> {
    let (Some(old), new) = request.versions()? else {
        return None;
    };
    if request.dry_run || !request.declares_anew(old, new) {
        return None;
    }
    let case = case();
    let sync = Sync::of(&case, old, new)?;
    if sync.dropped.is_empty() {
        return None;
    }
    let drift = sync.drift()?;
    let leftovers = sync.leftovers(&drift);
    verdict(&leftovers, Decision::Recorded)
}

pub fn verdict(leftovers: &[(Leaf, Strictness<'_>)], decision: Decision) -> Option<Verdict> {
    let decisions = (leftovers.iter())
        .map(|(leaf, strictness)| (leaf, LeafDecision::new(decision, *strictness)));
    let baseline = Provenance::unversioned(Source::Applied);
    decide::verdict(decisions.collect(), Some(Author::Sync), baseline, Vec::new())
}

/// One apply by Argo CD.
pub struct Sync<'a> {
    pub case: &'a Case<'a>,
    pub old: Json<'a>,
    pub new: Json<'a>,
    /// What it declares.
    pub now: Document<'static>,
    /// What it declared the last time, and no longer does. Most syncs only change values.
    pub dropped: Vec<Path>,
}

impl<'a> Sync<'a> {
    pub fn of(case: &'a Case<'a>, old: Json<'a>, new: Json<'a>) -> Option<Self> {
        let read = |object: Json<'_>| {
            let applied = Applied::of_last_sync(object, old, case.shape());
            applied.and_then(Baseline::of_applied).ok()
        };
        let now = read(new)?;
        let before = read(old)?;
        let is_comparable =
            matches!(now.evidence, Some(Evidence::LastApplied | Evidence::ApplyEntry))
                && [&before, &now].iter().all(|it| it.other_version(case.object).is_none())
                && !new.is_too_deep();
        let (earlier, later) = is_comparable.then(|| (before.target.root(), now.target.root()))?;
        let changes = case.walk(Pass::Manifests).run(earlier, later, earlier).ok()?;
        let dropped = changes.into_iter().filter(|leaf| leaf.change == Change::Removed);
        Some(Self {
            case,
            old,
            new,
            dropped: dropped.map(|leaf| leaf.path).collect(),
            now: now.target,
        })
    }

    pub fn drift(&self) -> Option<Vec<Leaf>> {
        self.case.drift(self.new, self.now.root()).ok()
    }

    /// The fields in `drift` that were declared before and are not now, and that no rule, exception or known
    /// controller has a claim to. Each comes with the policy's settings for it.
    pub fn leftovers(&self, drift: &[Leaf]) -> Vec<(Leaf, Strictness<'a>)> {
        let (case, shape) = (self.case, self.case.shape());
        let dropped: PathSet = self.dropped.iter().collect();
        let Ok(changes) = case.walk(Pass::Edit).run(self.old, self.new, self.old) else {
            return Vec::new();
        };
        // What this sync writes is Git's, but older API servers empty a key that `stringData` drops.
        let stored = Lookup::new(self.new, shape);
        let is_emptied = |leaf: &Leaf| {
            case.quirks.has_string_data
                && stored.get(&leaf.path).is_some_and(|value| value.is_str(""))
        };
        let written: PathSet = changes.iter().map(|leaf| &leaf.path).collect();
        let is_left = |leaf: &&Leaf| {
            leaf.is_hidden()
                && !leaf.is_declared()
                && leaf.kind == LeafKind::Plain
                && dropped.covers(&leaf.path)
                && (!written.covers(&leaf.path) || is_emptied(leaf))
        };
        let mut leaves: Vec<_> = drift.iter().filter(is_left).cloned().collect();
        Filter(case).apply(&mut leaves, &[self.old, self.new]);
        let owners = Owners::of(Some(self.new));
        let held = |leaf: Leaf| {
            let managers: Vec<_> =
                owners.of_path(&leaf.path, shape).map(|owner| &*owner.manager).collect();
            // The catalog is driftlock's list of the fields that well-known controllers write.
            let is_controllers =
                case.inputs.policy.catalog_names(&leaf.path, Who::Managers(&managers));
            let ruling = |who| case.inputs.policy.ruling(&leaf.path, who);
            match [Who::Anyone, Who::Managers(&managers)].map(ruling) {
                [Ruling::Finding(_), Ruling::Finding(strictness)]
                    if leaf.kind != LeafKind::Routine && !is_controllers =>
                {
                    Some((Leaf { change: Change::Leftover, ..leaf }, strictness))
                }
                _ => None,
            }
        };
        leaves.into_iter().filter_map(held).collect()
    }
}
