//! What a sync should take out of an object and does not: fields that Git has dropped, and
//! exposed edits that Argo CD's patch cannot reach.
//!
//! The request itself says what Git declares. A source may lag behind it, so none is asked.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::case::Case;
use super::decide::{self, Sentence};
use super::delta::{Leaf, Nature, Pass};
use super::expose::{Handover, exposure_in_force, is_annotation_stale, release_holder};
use super::{Change, Decision, Doubt, Operation, Request, Verdict};
use crate::argo::{
    Applied, Baseline, EXPOSED, Evidence, Exposure, LAST_APPLIED, Provenance, SYNC_MANAGER, Source,
    annotation, is_secret,
};
use crate::object::{
    Ancestors, Document, Json, Lookup, Owner, Owners, Path, Places, overlay, twins_on,
};
use crate::policy::{Leftovers, Ruling, Stance, Who};

/// The verdict on a sync that leaves something behind. Dry runs come with every diff, and have none.
pub(super) fn record<'a>(
    request: &Request<'_>,
    case: impl FnOnce() -> Case<'a>,
) -> Option<Verdict> {
    let (old, new) = request.versions().filter(|_| !request.dry_run)?;
    let old = old.filter(|old| declares_anew(request, *old, new))?;
    let case = case();
    let sync = Sync::of(&case, old, new)?;
    if sync.dropped.is_empty() {
        return None;
    }
    let drift = sync.drift()?;
    let leftovers = sync.leftovers(&drift);
    verdict(&leftovers, Decision::Recorded)
}

fn verdict(leftovers: &[(Leaf, Stance<'_>)], decision: Decision) -> Option<Verdict> {
    let sentences =
        (leftovers.iter()).map(|(leaf, stance)| (leaf, Sentence::new(decision, *stance)));
    decide::verdict(
        sentences.collect(),
        Provenance::unversioned(Source::Applied),
        Vec::new(),
    )
}

/// `new` without what the policy says to remove, and the verdict on that.
pub(super) fn clean(
    case: &Case<'_>,
    request: &Request<'_>,
    old: Json<'_>,
    new: Json<'_>,
) -> Option<(Value, Option<Verdict>)> {
    let inputs = case.inputs;
    let ends_exposure = annotation(old, EXPOSED).is_some()
        && (annotation(new, EXPOSED).is_none() || is_annotation_stale(new));
    // Only the `applied` source is meant to work without the Applications.
    let may_be_ignored = inputs.lacks_application() && inputs.unread.contains(&Doubt::UnreadGit);
    let removes = inputs.policy.strictest().leftovers == Leftovers::Remove && !may_be_ignored;
    if !(ends_exposure || removes) || !declares_anew(request, old, new) {
        return None;
    }
    let sync = Sync::of(case, old, new)?;
    if !ends_exposure && sync.dropped.is_empty() {
        return None;
    }
    let exposure = ends_exposure
        .then(|| exposure_in_force(case, old))
        .unwrap_or_default();
    let drift = sync.drift()?;
    let mut leftovers = if removes {
        sync.leftovers(&drift)
    } else {
        Vec::new()
    };
    leftovers.retain(|(_, stance)| stance.leftovers == Leftovers::Remove);
    keep_doubtful(&mut leftovers, &drift);
    let candidates: Vec<Path> = leftovers
        .iter()
        .map(|(leaf, _)| leaf.reported_path().into())
        .collect();
    let candidates = candidates.iter().collect();
    leftovers.retain(|(leaf, _)| case.is_removable(new, leaf.reported_path(), &candidates));

    let surviving = sync.surviving(&exposure, &drift);
    let going: Places = leftovers
        .iter()
        .map(|(leaf, _)| leaf)
        .chain(&surviving)
        .map(|leaf| &leaf.path)
        .collect();
    let is_chosen = |leaf: &Leaf| going.covers(&leaf.path);
    let mut cleaned = case.undo(new, sync.now.root(), &drift, is_chosen);
    if ends_exposure {
        cleaned = sync.end_exposure(&cleaned, &exposure)?;
    }

    let verdict = verdict(&leftovers, Decision::Cleaned);
    Some((cleaned, verdict.filter(|_| !request.dry_run)))
}

/// Takes out of `leftovers` those that a rule may protect, or that hold more than leftovers.
fn keep_doubtful(leftovers: &mut Vec<(Leaf, Stance<'_>)>, drift: &[Leaf]) {
    let certain: HashSet<_> = (leftovers.iter().map(|(leaf, _)| leaf))
        .filter(|leaf| leaf.advisory.is_none())
        .map(|leaf| &leaf.path)
        .collect();
    let others = drift
        .iter()
        .map(|leaf| &leaf.path)
        .filter(|it| !certain.contains(it));
    let others: Ancestors = others.collect();
    leftovers.retain(|(leaf, _)| !others.contains(leaf.reported_path()));
}

/// Whether the request is an apply with another manifest than the last. A replace leaves nothing behind.
pub(super) fn declares_anew(request: &Request<'_>, old: Json<'_>, new: Json<'_>) -> bool {
    request.operation == Operation::Update
        && request.sub_resource.is_empty()
        && request.names_sync_manager()
        && declarations(old) != declarations(new)
}

/// The text of last-applied, and of Argo CD's Apply entry.
fn declarations(object: Json<'_>) -> [Option<&str>; 2] {
    let owners = Owners::of(Some(object));
    let entry = owners
        .iter()
        .find(|owner| owner.is_apply && owner.manager == SYNC_MANAGER);
    let last_applied = object.at(&["metadata", "annotations", LAST_APPLIED]);
    [last_applied, entry.and_then(Owner::raw_fields)].map(|value| value.map(Json::raw))
}

/// One apply by Argo CD.
struct Sync<'a> {
    case: &'a Case<'a>,
    old: Json<'a>,
    new: Json<'a>,
    /// What it declares.
    now: Document<'static>,
    /// What it declared the last time, and no longer does. Most syncs only change values.
    dropped: Vec<Path>,
}

impl<'a> Sync<'a> {
    fn of(case: &'a Case<'a>, old: Json<'a>, new: Json<'a>) -> Option<Self> {
        let read = |object: Json<'_>, similar: Option<&Document<'_>>| {
            let applied = Applied::of_last_sync(object, old, case.shape(), similar);
            applied.and_then(Baseline::of_applied).ok()
        };
        let now = read(new, None)?;
        let before = read(old, Some(&now.target))?;
        let is_comparable = matches!(
            now.evidence,
            Some(Evidence::LastApplied | Evidence::ApplyEntry)
        ) && [&before, &now]
            .iter()
            .all(|it| it.other_version(case.object).is_none())
            && !new.is_too_deep();
        let (earlier, later) = is_comparable.then(|| (before.target.root(), now.target.root()))?;
        let changes = case
            .walk(Pass::Manifests)
            .run(earlier, later, earlier)
            .ok()?;
        let dropped = changes
            .into_iter()
            .filter(|leaf| leaf.change == Change::Removed);
        Some(Self {
            case,
            old,
            new,
            dropped: dropped.map(|leaf| leaf.path).collect(),
            now: now.target,
        })
    }

    fn drift(&self) -> Option<Vec<Leaf>> {
        self.case.drift(self.new, self.now.root()).ok()
    }

    /// `cleaned` without the bookkeeping of `exposure`, and with what the sync deleted beside it.
    fn end_exposure(&self, cleaned: &Value, exposure: &Exposure) -> Option<Value> {
        let (case, cleaned) = (self.case, Document::from_value(cleaned).ok()?);
        let before = Handover::new(case, Some(self.old), self.old);
        let mut lost = before.map(|it| it.collateral(exposure)).unwrap_or_default();
        let after = Lookup::new(cleaned.root(), case.shape());
        lost.retain(|path| after.get(path).is_none());
        let lost: Vec<_> = lost.iter().map(Path::segments).collect();
        let mut object = overlay(cleaned.root(), Some(self.old), case.shape(), &lost);

        let names = |path: &Path| [Some(case.shape().ownable(path).into()), case.alias_of(path)];
        let held: Vec<_> = exposure.additions().flat_map(names).flatten().collect();
        let owners = Some(release_holder(self.new, &held)).filter(|it| !it.is_empty());
        let bookkeeping = json!({"annotations": {EXPOSED: null}, "managedFields": owners});
        json_patch::merge(object.get_mut("metadata")?, &bookkeeping);
        Some(object)
    }

    /// What is left of the exposed edits. A patch for one of two items with the same merge key
    /// lands on the other, so both are looked at.
    fn surviving(&self, exposure: &Exposure, drift: &[Leaf]) -> Vec<Leaf> {
        let (case, git) = (self.case, self.now.root());
        let claimed = || exposure.claims().map(|claim| &claim.path);
        let twins = twins_on(&[git], case.shape(), claimed());
        let places: Places = claimed().chain(&twins).collect();
        let survives = |leaf: &&Leaf| {
            leaf.is_hidden()
                && leaf.nature != Nature::Assigned
                && places.covers(&leaf.path)
                && !case.is_immutable(self.new, &leaf.path)
                // The baseline may hold a mask in place of a Secret's value.
                && !(is_secret(case.object) && leaf.is_declared())
        };
        let mut leaves = drift.iter().filter(survives).cloned().collect();
        case.sift(&mut leaves, &[self.new]);
        leaves.retain(|leaf| leaf.advisory.is_none());
        leaves
    }

    /// Declared before, not declared now, still there, and nobody's to keep.
    fn leftovers(&self, drift: &[Leaf]) -> Vec<(Leaf, Stance<'a>)> {
        let (case, shape) = (self.case, self.case.shape());
        let dropped: Places = self.dropped.iter().collect();
        let Ok(changes) = case.walk(Pass::Edit).run(self.old, self.new, self.old) else {
            return Vec::new();
        };
        // What this sync writes is Git's, but older API servers empty a key that `stringData` drops.
        let stored = Lookup::new(self.new, shape);
        let is_emptied = |leaf: &Leaf| {
            is_secret(case.object) && stored.get(&leaf.path).is_some_and(|value| value.is_str(""))
        };
        let written: Places = changes.iter().map(|leaf| &leaf.path).collect();
        let is_left = |leaf: &&Leaf| {
            leaf.is_hidden()
                && !leaf.is_declared()
                && leaf.nature == Nature::Plain
                && dropped.covers(&leaf.path)
                && (!written.covers(&leaf.path) || is_emptied(leaf))
        };
        let mut leaves: Vec<_> = drift.iter().filter(is_left).cloned().collect();
        case.sift(&mut leaves, &[self.old, self.new]);
        let owners = Owners::of(Some(self.new));
        let held = |leaf: Leaf| {
            let managers: Vec<_> = owners
                .of_path(&leaf.path, shape)
                .map(|owner| &*owner.manager)
                .collect();
            let ruling = |who| case.inputs.policy.ruling(&leaf.path, who);
            match [Who::Anyone, Who::Managers(&managers)].map(ruling) {
                [Ruling::Held(_), Ruling::Held(stance)] if leaf.nature != Nature::Routine => {
                    Some((
                        Leaf {
                            change: Change::Leftover,
                            ..leaf
                        },
                        stance,
                    ))
                }
                _ => None,
            }
        };
        leaves.into_iter().filter_map(held).collect()
    }
}
