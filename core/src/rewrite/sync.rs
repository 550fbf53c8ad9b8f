//! Takes out of a sync what Argo CD's own patch leaves in: leftovers, and exposed edits.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::argo::{EXPOSED, Exposure, annotation};
use crate::compare::{Leaf, LeafKind};
use crate::json::{Document, Json};
use crate::judge::case::Case;
use crate::judge::expose::{ExposePatch, exposure_in_force, is_annotation_stale, release_holder};
use crate::judge::extent::undo;
use crate::judge::filter::Filter;
use crate::judge::leftover::{Sync, verdict};
use crate::judge::{Decision, Request, Unsure, Verdict};
use crate::object::{Ancestors, Lookup, Path, PathSet, overlay, starts_with_fields, twins_on};
use crate::policy::{Leftovers, Strictness};

/// `new` without what the policy says to remove, and the verdict on that.
pub fn clean(
    case: &Case<'_>,
    request: &Request<'_>,
    old: Json<'_>,
    new: Json<'_>,
) -> Option<(Value, Option<Verdict>)> {
    let inputs = case.inputs;
    let ends_exposure = annotation(old, EXPOSED).is_some()
        && (annotation(new, EXPOSED).is_none() || is_annotation_stale(new));
    // Only the `applied` source is meant to work without the Applications.
    let may_be_ignored = inputs.lacks_application() && inputs.unread.contains(&Unsure::UnreadGit);
    let removes = inputs.policy.strictest().leftovers == Leftovers::Remove && !may_be_ignored;
    if !(ends_exposure || removes) || !request.declares_anew(old, new) {
        return None;
    }
    let sync = Sync::of(case, old, new)?;
    if !ends_exposure && sync.dropped.is_empty() {
        return None;
    }
    let exposure = if ends_exposure { exposure_in_force(case, old) } else { Exposure::default() };
    let drift = sync.drift()?;
    let mut leftovers = if removes { sync.leftovers(&drift) } else { Vec::new() };
    leftovers.retain(|(_, strictness)| strictness.leftovers == Leftovers::Remove);
    keep_unsure(&mut leftovers, &drift);
    let candidates: Vec<Path> =
        leftovers.iter().map(|(leaf, _)| leaf.reported_path().into()).collect();
    let candidates = candidates.iter().collect();
    leftovers.retain(|(leaf, _)| {
        let is_known = inputs.schema.is_some() || starts_with_fields(&leaf.path, &["metadata"]);
        is_known && case.removal(new).is_safe(leaf.reported_path(), &candidates)
    });

    let surviving = surviving(&sync, &exposure, &drift);
    let going: PathSet =
        leftovers.iter().map(|(leaf, _)| leaf).chain(&surviving).map(|leaf| &leaf.path).collect();
    let is_chosen = |leaf: &Leaf| going.covers(&leaf.path);
    let mut cleaned = undo(case, new, sync.now.root(), &drift, is_chosen);
    if ends_exposure {
        cleaned = end_exposure(&sync, &cleaned, &exposure)?;
    }

    let verdict = if request.dry_run { None } else { verdict(&leftovers, Decision::Cleaned) };
    Some((cleaned, verdict))
}

/// Takes out of `leftovers` those that a rule may protect, or that hold more than leftovers.
fn keep_unsure(leftovers: &mut Vec<(Leaf, Strictness<'_>)>, drift: &[Leaf]) {
    let certain: HashSet<_> = (leftovers.iter().map(|(leaf, _)| leaf))
        .filter(|leaf| leaf.advisory.is_none())
        .map(|leaf| &leaf.path)
        .collect();
    let others = drift.iter().map(|leaf| &leaf.path).filter(|it| !certain.contains(it));
    let others: Ancestors = others.collect();
    leftovers.retain(|(leaf, _)| !others.contains(leaf.reported_path()));
}

/// `cleaned` without the bookkeeping of `exposure`, and with what the sync deleted beside it.
fn end_exposure(sync: &Sync<'_>, cleaned: &Value, exposure: &Exposure) -> Option<Value> {
    let (case, cleaned) = (sync.case, Document::from_value(cleaned).ok()?);
    let before = ExposePatch::new(case, Some(sync.old), sync.old);
    let mut lost = before.map(|it| it.collateral(exposure)).unwrap_or_default();
    let after = Lookup::new(cleaned.root(), case.shape());
    lost.retain(|path| after.get(path).is_none());
    let lost: Vec<_> = lost.iter().map(Path::segments).collect();
    let mut object = overlay(cleaned.root(), Some(sync.old), case.shape(), &lost);

    let names = |path: &Path| [Some(case.shape().ownable(path).into()), case.alias_of(path)];
    let held: Vec<_> = exposure.additions().flat_map(names).flatten().collect();
    let owners = Some(release_holder(sync.new, &held)).filter(|it| !it.is_empty());
    let bookkeeping = json!({"annotations": {EXPOSED: null}, "managedFields": owners});
    json_patch::merge(object.get_mut("metadata")?, &bookkeeping);
    Some(object)
}

/// What is left of the exposed edits. A patch for one of two items with the same merge key
/// lands on the other, so both are looked at.
fn surviving(sync: &Sync<'_>, exposure: &Exposure, drift: &[Leaf]) -> Vec<Leaf> {
    let (case, git) = (sync.case, sync.now.root());
    let listed = || exposure.iter().map(|line| &line.path);
    let twins = twins_on(&[git], case.shape(), listed());
    let places: PathSet = listed().chain(&twins).collect();
    let survives = |leaf: &&Leaf| {
        leaf.is_hidden()
                && leaf.kind != LeafKind::Assigned
                && places.covers(&leaf.path)
                && !case.removal(sync.new).is_immutable(&leaf.path)
                // The baseline may hold a mask in place of a Secret's value.
                && !(case.quirks.is_confidential && leaf.is_declared())
    };
    let mut leaves = drift.iter().filter(survives).cloned().collect();
    Filter(case).apply(&mut leaves, &[sync.new]);
    leaves.retain(|leaf| leaf.advisory.is_none());
    leaves
}
