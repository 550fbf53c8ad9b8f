//! What an out-of-band create or update does to an object's content.

use std::collections::HashSet;

use super::case::{Case, Unreadable};
use super::delta::{Leaf, Nature, Pass};
use super::{Change, Note, Request, Visibility};
use crate::argo::{Applied, Baseline, Evidence, is_secret};
use crate::object::{Json, Owners, Path, starts_with_fields};

/// The leaves of a request, before any policy has ruled on them.
#[derive(Default)]
pub(super) struct Edit {
    pub leaves: Vec<Leaf>,
    pub notes: Vec<Note>,
}

impl Edit {
    pub fn unreadable(reason: &Unreadable) -> Self {
        Self {
            leaves: vec![Leaf::whole(
                Path::default(),
                Change::Unreadable,
                Visibility::Hidden,
            )],
            notes: vec![Note::Unreadable(reason.to_string())],
        }
    }

    pub fn of(
        case: &Case<'_>,
        request: &Request<'_>,
        old: Option<Json<'_>>,
        new: Json<'_>,
    ) -> Self {
        let edit = match old {
            Some(old) => Self::of_update(case, request, old, new),
            None => Self::of_create(case, new),
        };
        let mut edit = edit.unwrap_or_else(|reason| Self::unreadable(&reason));
        if case.context.schema.is_none() {
            edit.notes.push(Note::NoSchema);
        }
        edit
    }

    fn of_update(
        case: &Case<'_>,
        request: &Request<'_>,
        old: Json<'_>,
        new: Json<'_>,
    ) -> Result<Self, Unreadable> {
        // Against the old object every change is a leaf. Routine ones need no baseline, and so
        // pass even where none can be read.
        let mut changes = case.walk(Pass::Edit).run(old, new, old)?;
        case.sift_by_path(&mut changes, &[old, new]);
        if old.is_too_deep() || new.is_too_deep() {
            return if changes.is_empty() {
                Ok(Self::default())
            } else {
                Err(Unreadable::TooDeep)
            };
        }
        if changes.iter().all(|leaf| leaf.nature == Nature::Routine) {
            changes.retain(|leaf| leaf.change != Change::Removed);
            hide(&mut changes);
            return Ok(Self {
                leaves: changes,
                notes: Vec::new(),
            });
        }
        let baseline = case.baseline(old)?;
        let walk = || {
            case.walk(Pass::Edit)
                .with_partial_baseline(baseline.has_owned_fields_only())
        };
        let mut leaves = against(&baseline, |git| walk().run(old, new, git))?;
        case.sift(&mut leaves, &[old, new]);
        let mut notes = Vec::new();
        if let Some(version) = baseline.other_version(case.object) {
            notes.push(Note::OtherVersion(version.into_owned()));
            case.drop_by_ignored_managers(&mut changes, Some(new));
            leaves = across_versions(leaves, changes);
        } else {
            let trusts_ownership = request.sub_resource.is_empty()
                && !is_secret(case.object)
                && !Owners::of(Some(old)).is_empty();
            drop_unowned(case, &mut leaves, new, trusts_ownership);
        }
        // Without the defaults, an Update entry does not tell what Git declares.
        if case.context.schema.is_none() && baseline.evidence == Some(Evidence::UpdateEntry) {
            hide(&mut leaves);
        }
        let may_be_declared = |leaf: &Leaf| leaf.is_hidden() && leaf.change == Change::Changed;
        if baseline.has_owned_fields_only() && leaves.iter().any(may_be_declared) {
            notes.push(Note::OwnedFieldsOnly);
        }
        Ok(Self { leaves, notes })
    }

    /// The leaves of a create are all that differs from the baseline, and the create itself.
    fn of_create(case: &Case<'_>, new: Json<'_>) -> Result<Self, Unreadable> {
        if new.is_too_deep() {
            return Err(Unreadable::TooDeep);
        }
        let copied = || Baseline::of_applied(Applied::of_copy(new, case.shape())?).ok();
        let baseline = case.desired()?.or_else(copied);
        let mut created = Leaf::whole(Path::default(), Change::Created, Visibility::Hidden);
        let Some(baseline) = baseline.filter(|it| it.other_version(case.object).is_none()) else {
            return Ok(Self {
                leaves: vec![created],
                notes: Vec::new(),
            });
        };
        let mut leaves = against(&baseline, |git| case.drift(new, git))?;
        case.sift(&mut leaves, &[new]);
        // A copy brings along what the cluster had assigned to the original.
        leaves.retain(|leaf| leaf.nature != Nature::Assigned && leaf.nature != Nature::Routine);
        drop_unowned(case, &mut leaves, new, !is_secret(case.object));
        // With its differences named, the create itself is only for the record.
        created.nature = Nature::Routine;
        leaves.push(created);
        Ok(Self {
            leaves,
            notes: Vec::new(),
        })
    }
}

/// The leaves against the target, but for those that lead toward the last synced revision.
fn against(
    baseline: &Baseline<'_>,
    walk: impl Fn(Json<'_>) -> Result<Vec<Leaf>, Unreadable>,
) -> Result<Vec<Leaf>, Unreadable> {
    let mut leaves = walk(baseline.target.root())?;
    if let Some(synced) = baseline.synced.as_ref().filter(|_| !leaves.is_empty()) {
        let against_synced = walk(synced.root())?;
        let paths: HashSet<_> = against_synced.iter().map(|leaf| &leaf.path).collect();
        leaves.retain(|leaf| paths.contains(&leaf.path));
    }
    Ok(leaves)
}

/// Git's paths may mean something else in this version, so outside `metadata` every change counts,
/// and nothing is known to be visible.
fn across_versions(against_git: Vec<Leaf>, changes: Vec<Leaf>) -> Vec<Leaf> {
    let is_metadata = |leaf: &Leaf| starts_with_fields(&leaf.path, &["metadata"]);
    let mut leaves: Vec<_> = (against_git.into_iter())
        .filter(|leaf| is_metadata(leaf) || leaf.nature == Nature::Routine)
        .collect();
    let routine: HashSet<_> = leaves.iter().map(|leaf| leaf.path.clone()).collect();
    leaves.extend(
        (changes.into_iter()).filter(|leaf| !is_metadata(leaf) && !routine.contains(&leaf.path)),
    );
    hide(&mut leaves);
    leaves
}

fn hide(leaves: &mut [Leaf]) {
    for leaf in leaves {
        leaf.visibility = Visibility::Hidden;
    }
}

/// What no manager owns is not the requester's: the cluster assigned it, or another mutating
/// webhook added it.
fn drop_unowned(case: &Case<'_>, leaves: &mut Vec<Leaf>, new: Json<'_>, trusts_ownership: bool) {
    let owners = Owners::of(Some(new));
    leaves.retain(|leaf| {
        let may_be_anothers = match leaf.nature {
            Nature::Assigned => leaf.may_be_injected || !owners.is_empty(),
            _ => leaf.may_be_injected && trusts_ownership && !owners.is_empty(),
        };
        let is_open = !leaf.is_declared() || (leaf.nature == Nature::Assigned && leaf.is_hidden());
        let is_addition = is_open && leaf.change != Change::Removed;
        !(is_addition && may_be_anothers)
            || owners.of_path(&leaf.path, case.shape()).next().is_some()
    });
}
