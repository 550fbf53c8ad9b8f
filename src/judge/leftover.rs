//! What a sync should take out of an object and does not: fields that Git has dropped, and
//! exposed edits that Argo CD's patch cannot reach.
//!
//! The request itself says what Git declares. A source may lag behind it, so none is asked.

use serde_json::{Value, json};

use super::case::Case;
use super::decide::{self, Sentence};
use super::delta::{Leaf, Nature, Pass};
use super::{Change, Decision, Operation, Request, Verdict};
use crate::argo::{
    Applied, Baseline, EXPOSED, Evidence, Exposure, LAST_APPLIED, Provenance, SYNC_MANAGER, Source,
    annotation, is_secret,
};
use crate::object::{Document, Json, Owner, Owners, Path, Places, resolve, twins_on};
use crate::policy::{Leftovers, MODE_LABEL, Mode, Ruling, Stance, Who};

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
    let stance = case.context.policy.strictest();
    let ends_exposure = stance.mode >= Mode::Expose && annotation(new, EXPOSED).is_none();
    let exposure = if ends_exposure {
        Exposure::of(old)
    } else {
        Exposure::default()
    };
    let removes = stance.leftovers == Leftovers::Remove && !case.context.ignores.may_lack_some;
    if (exposure.is_empty() && !removes) || !declares_anew(request, old, new) {
        return None;
    }
    let sync = Sync::of(case, old, new)?;
    if exposure.is_empty() && sync.dropped.is_empty() {
        return None;
    }
    let drift = sync.drift()?;
    let mut leftovers = if removes {
        sync.leftovers(&drift)
    } else {
        Vec::new()
    };
    leftovers.retain(|(_, stance)| stance.leftovers == Leftovers::Remove);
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
    if !exposure.is_empty() {
        sync.keep_mode_label(&mut cleaned);
    }

    let verdict = verdict(&leftovers, Decision::Cleaned);
    Some((cleaned, verdict.filter(|_| !request.dry_run)))
}

/// Whether the request is an apply with another manifest than the last. A replace leaves nothing behind.
fn declares_anew(request: &Request<'_>, old: Json<'_>, new: Json<'_>) -> bool {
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

    /// If Git has no labels, the patch that removes an exposed one removes them all, and would
    /// switch the guard off for a Namespace.
    fn keep_mode_label(&self, object: &mut Value) {
        let label = ["metadata", "labels", MODE_LABEL];
        if let Some(mode) = self.old.str_at(&label)
            && self.new.at(&label).is_none()
            && !self.dropped.contains(&Path::of_fields(&label))
            && self.case.object.is("", "Namespace")
        {
            json_patch::merge(object, &json!({"metadata": {"labels": {MODE_LABEL: mode}}}));
        }
    }

    /// What is left of the exposed edits. A patch for one of two items with the same merge key
    /// lands on the other, so both are looked at.
    fn surviving(&self, exposure: &Exposure, drift: &[Leaf]) -> Vec<Leaf> {
        let (case, git) = (self.case, self.now.root());
        let claimed = || exposure.claims().map(|claim| &claim.path);
        let twins: Vec<_> = claimed()
            .flat_map(|path| twins_on(&[git], case.shape(), path))
            .collect();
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
        let is_emptied = |leaf: &Leaf| {
            is_secret(case.object)
                && resolve(self.new, shape, &leaf.path).is_some_and(|value| value.is_str(""))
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
            let ruling = |who| case.context.policy.ruling(&leaf.path, who);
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
