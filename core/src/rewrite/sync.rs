//! Takes out of a sync what Argo CD's own patch leaves in: leftovers, and exposed edits.
//!
//! A leftover is a field that was deleted in Git and that Kubernetes keeps. It goes only if the policy says
//! so. An exposed edit is one that mode `expose` showed to Argo CD, and it goes whatever the policy says.
//! This runs in the mutating webhook: `old` is the stored object, and `new` the result of Argo CD's patch.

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

/// `new` without its leftovers and exposed edits, and the verdict that records the removed leftovers.
/// `None` means that the sync passes unchanged.
pub fn clean(
    case: &Case<'_>,
    request: &Request<'_>,
    old: Json<'_>,
    new: Json<'_>,
) -> Option<(Value, Option<Verdict>)> {
    let inputs = case.inputs;
    // A sync ends an exposure by deleting the annotation. One that Argo CD does not own is deleted here.
    let ends_exposure = annotation(old, EXPOSED).is_some()
        && (annotation(new, EXPOSED).is_none() || is_annotation_stale(new));
    // An unread Application may have an `ignoreDifferences` rule for a leftover, so none is removed.
    // This holds only if Git is unread too, since the `applied` source has to work without Applications.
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
    drop_unsure(&mut leftovers, &drift);
    // Whether Kubernetes accepts one removal can depend on what else is removed with it.
    let candidates: Vec<Path> =
        leftovers.iter().map(|(leaf, _)| leaf.reported_path().into()).collect();
    let candidates = candidates.iter().collect();
    leftovers.retain(|(leaf, _)| {
        // Without the kind's schema, a field outside metadata may be required, and the sync would fail.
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

    // Argo CD's diffs send dry runs. They get the same object as a sync, but are not recorded.
    let verdict = if request.dry_run { None } else { verdict(&leftovers, Decision::Cleaned) };
    Some((cleaned, verdict))
}

/// Keeps doubtful leftovers in the object, by taking them out of `leftovers`. One is doubtful if it may be
/// no drift at all (it has an `advisory`), or if the subtree to be removed also holds other drift.
fn drop_unsure(leftovers: &mut Vec<(Leaf, Strictness<'_>)>, drift: &[Leaf]) {
    let certain: HashSet<_> = (leftovers.iter().map(|(leaf, _)| leaf))
        .filter(|leaf| leaf.advisory.is_none())
        .map(|leaf| &leaf.path)
        .collect();
    let others = drift.iter().map(|leaf| &leaf.path).filter(|it| !certain.contains(it));
    let others: Ancestors = others.collect();
    leftovers.retain(|(leaf, _)| !others.contains(leaf.reported_path()));
}

/// `cleaned` without the annotation of `exposure` and its field ownership. A client-side sync may delete an
/// exposed field's whole parent, so the other writers' fields that went with it are put back.
fn end_exposure(sync: &Sync<'_>, cleaned: &Value, exposure: &Exposure) -> Option<Value> {
    let (case, cleaned) = (sync.case, Document::from_value(cleaned).ok()?);
    let before = ExposePatch::new(case, Some(sync.old), sync.old);
    let mut lost = before.map(|it| it.collateral(exposure)).unwrap_or_default();
    let after = Lookup::new(cleaned.root(), case.shape());
    lost.retain(|path| after.get(path).is_none());
    let lost: Vec<_> = lost.iter().map(Path::segments).collect();
    let mut object = overlay(cleaned.root(), Some(sync.old), case.shape(), &lost);

    // The guard's own field manager gives up the exposed additions, and their aliases too.
    let names = |path: &Path| [Some(case.shape().ownable(path).into()), case.alias_of(path)];
    let held: Vec<_> = exposure.additions().flat_map(names).flatten().collect();
    let owners = Some(release_holder(sync.new, &held)).filter(|it| !it.is_empty());
    let bookkeeping = json!({"annotations": {EXPOSED: null}, "managedFields": owners});
    json_patch::merge(object.get_mut("metadata")?, &bookkeeping);
    Some(object)
}

/// The exposed edits that Argo CD's patch did not remove, and that can be removed here. A patch for one of
/// two list items with the same merge key (twins) can change the other, so both are looked at.
fn surviving(sync: &Sync<'_>, exposure: &Exposure, drift: &[Leaf]) -> Vec<Leaf> {
    let (case, git) = (sync.case, sync.now.root());
    let listed = || exposure.iter().map(|line| &line.path);
    let twins = twins_on(&[git], case.shape(), listed());
    let places: PathSet = listed().chain(&twins).collect();
    let survives = |leaf: &&Leaf| {
        leaf.is_hidden()
                // The cluster may have picked such a value itself, as it does a cluster IP.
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
