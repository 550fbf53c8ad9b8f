//! What a create or update that is not a known sync does to an object's content.
//!
//! The result is leaves: the single fields that the request makes differ from the baseline, which is what
//! driftlock knows of Git's manifest. After a server-side sync or a replace, the baseline may have only the
//! fields that Argo CD still owns in managedFields. A routine leaf is a restart or a scaling.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::collections::HashSet;

use super::author::Manager;
use super::case::{Case, Unreadable};
use super::empty_structs::drop_empty_structs;
use super::filter::Filter;
use super::takeover::{Takeovers, recall_gits_fields, replace_with_recalled};
use super::{Author, Note, Request, partial};
use crate::argo::{
    Applied, Baseline, EXPOSED_MANAGER, Evidence, Exposure, TRACKING_ID, UI_MANAGER,
    is_argo_manager,
};
use crate::compare::{Advisory, Change, Leaf, LeafKind, Pass, Visibility};
use crate::json::Json;
use crate::object::{
    Ancestors, Lookup, MERGED_MANAGER, Owner, Owners, Path, PathSet, Segment, equal,
    has_keyless_item, resolve, starts_with_fields,
};
use crate::policy::{Ruling, Who};

/// The leaves of a request, before any policy has ruled on them.
#[derive(Default)]
pub struct Edit {
    pub leaves: Vec<Leaf>,
    pub notes: Vec<Note>,
    /// Where the request leads toward Git.
    pub undone: Vec<Path>,
    /// The fields that it takes from other field managers.
    pub takeovers: Takeovers,
}

impl Edit {
    pub fn unreadable(reason: &Unreadable) -> Self {
        Self {
            leaves: vec![Leaf::whole(Path::default(), Change::Unreadable, Visibility::Hidden)],
            notes: vec![Note::Unreadable(reason.to_string())],
            ..Self::default()
        }
    }

    pub fn of(
        case: &Case<'_>,
        request: &Request<'_>,
        author: Author,
        old: Option<Json<'_>>,
        new: Json<'_>,
    ) -> Self {
        let edit = match old {
            Some(old) => Self::of_update(case, request, old, new),
            None => Self::of_create(case, new),
        };
        let mut edit = edit.unwrap_or_else(|reason| Self::unreadable(&reason));
        let is_by_go_client = LazyCell::new(|| {
            let is_library = |name: &Cow<'_, str>| Manager::of(name) == Manager::Library;
            author != Author::Person && !request.managers().iter().any(is_library)
        });
        drop_empty_structs(case, &mut edit.leaves, new, |_| *is_by_go_client);
        mark_rollback(case, &mut edit.leaves, request);
        if case.inputs.schema.is_none() {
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
        Filter(case).apply_by_path(&mut changes, &[old, new]);
        if old.is_too_deep() || new.is_too_deep() {
            return if changes.is_empty() { Ok(Self::default()) } else { Err(Unreadable::TooDeep) };
        }
        if changes.iter().all(|leaf| leaf.kind == LeafKind::Routine) {
            changes.retain(|leaf| leaf.change != Change::Removed);
            hide(&mut changes);
            return Ok(Self { leaves: changes, ..Self::default() });
        }
        let mut baseline = case.baseline(old)?;
        let takeovers = Takeovers::of(case, request, [old, new], &baseline, &changes);
        // The history may know of Git's fields that earlier edits took from Argo CD.
        let mut unlike_git = recall_gits_fields(case, &mut baseline, new);
        let walk = || case.walk(Pass::Edit).with_partial_baseline(baseline.has_owned_fields_only());
        let mut leaves = against(&baseline, |git| Ok(walk().run(old, new, git)?))?;
        // Going back to what was last synced is no drift either, even if Git has moved on.
        if let Some(applied) = case.last_sync_from_object(&baseline, old)
            && !leaves.is_empty()
        {
            keep_shared(&mut leaves, &walk().run(old, new, applied.root())?);
        }
        if !unlike_git.is_empty() {
            let changed: Ancestors<'_> = changes.iter().map(|it| &it.path).collect();
            unlike_git.retain(|leaf| changed.contains(&leaf.path));
            replace_with_recalled(&mut leaves, unlike_git);
        }
        let undone = undone(&changes, &leaves);
        Filter(case).apply(&mut leaves, &[old, new]);
        partial::drop_outside_partial(case, &mut leaves, &baseline);
        let mut notes = Vec::new();
        if let Some(version) = baseline.other_version(case.object) {
            notes.push(Note::OtherVersion(version.into_owned()));
            Filter(case).drop_by_ignored_managers(&mut changes, Some(new));
            leaves = across_versions(leaves, changes);
        } else {
            // Ownership tells the writer's fields from a webhook's, but not through a subresource, in a
            // Secret, or on an object without managedFields.
            let trusts_ownership = request.sub_resource.is_empty()
                && !case.quirks.has_string_data
                && !Owners::of(Some(old)).is_empty();
            drop_unowned(case, &mut leaves, new, trusts_ownership);
            if trusts_ownership {
                drop_changed_by_webhooks(case, &mut leaves, request, [old, new]);
            }
            if baseline.has_owned_fields_only() {
                mark_may_be_declared(case, &mut leaves, old);
            }
        }
        // Argo CD's Update entry in managedFields also lists defaults. Without the schema they cannot be told
        // from Git's fields, so no edit is known to be visible.
        if case.inputs.schema.is_none() && baseline.evidence == Some(Evidence::UpdateEntry) {
            hide(&mut leaves);
        }
        if leaves.iter().any(|it| it.advisory == Some(Advisory::MayBeIgnored)) {
            notes.push(Note::UnrunnableIgnoreRule);
        }
        let may_be_declared = |leaf: &Leaf| leaf.is_hidden() && leaf.change == Change::Changed;
        if baseline.has_owned_fields_only() && leaves.iter().any(may_be_declared) {
            notes.push(Note::OwnedFieldsOnly);
        }
        Ok(Self { leaves, notes, undone, takeovers })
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
            return Ok(Self { leaves: vec![created], ..Self::default() });
        };
        let mut leaves = against(&baseline, |git| case.drift(new, git))?;
        Filter(case).apply(&mut leaves, &[new]);
        partial::drop_outside_partial(case, &mut leaves, &baseline);
        // A copy brings along what the cluster had assigned to the original.
        leaves.retain(|leaf| leaf.kind != LeafKind::Assigned && leaf.kind != LeafKind::Routine);
        drop_unowned(case, &mut leaves, new, !case.quirks.has_string_data);
        // With its differences named, the create itself is only for the record.
        created.kind = LeafKind::Routine;
        leaves.push(created);
        Ok(Self { leaves, ..Self::default() })
    }
}

/// The leaves against the revision that Argo CD compares with, but for those that lead toward the last synced
/// one.
fn against(
    baseline: &Baseline<'_>,
    walk: impl Fn(Json<'_>) -> Result<Vec<Leaf>, Unreadable>,
) -> Result<Vec<Leaf>, Unreadable> {
    let mut leaves = walk(baseline.target.root())?;
    if let Some(synced) = baseline.synced.as_ref()
        && !leaves.is_empty()
    {
        keep_shared(&mut leaves, &walk(synced.root())?);
    }
    Ok(leaves)
}

/// The paths of those `changes` that are no differences from Git.
fn undone(changes: &[Leaf], differences: &[Leaf]) -> Vec<Path> {
    // Most requests undo nothing, and are spared the hashing.
    if changes.iter().map(|it| &it.path).eq(differences.iter().map(|it| &it.path)) {
        return Vec::new();
    }
    let differing: Ancestors<'_> = differences.iter().map(|it| &it.path).collect();
    let exact: PathSet<'_> = differences.iter().map(|it| &it.path).collect();
    let mut paths = Vec::from_iter(changes.iter().map(Leaf::reported_path));
    paths.dedup();
    paths
        .into_iter()
        .filter(|it| !differing.contains(it) && !exact.covers(it))
        .map(Path::from)
        .collect()
}

fn keep_shared(leaves: &mut Vec<Leaf>, others: &[Leaf]) {
    let paths: HashSet<_> = others.iter().map(|leaf| &leaf.path).collect();
    leaves.retain(|leaf| paths.contains(&leaf.path));
}

/// For a request in another API version than Git's. Git's paths may mean something else there, so outside
/// `metadata` every change counts, and nothing is known to be visible.
fn across_versions(against_git: Vec<Leaf>, changes: Vec<Leaf>) -> Vec<Leaf> {
    let is_metadata = |leaf: &Leaf| starts_with_fields(&leaf.path, &["metadata"]);
    let mut leaves: Vec<_> = (against_git.into_iter())
        .filter(|leaf| is_metadata(leaf) || leaf.kind == LeafKind::Routine)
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
    // The API server cannot update managedFields while a list item lacks its keys.
    let is_outdated = LazyCell::new(|| has_keyless_item(new, case.shape()));
    leaves.retain(|leaf| {
        let may_be_anothers = match leaf.kind {
            LeafKind::Assigned => leaf.may_be_injected || !owners.is_empty(),
            _ => leaf.may_be_injected && trusts_ownership && !owners.is_empty(),
        };
        let is_open = !leaf.is_declared() || (leaf.kind == LeafKind::Assigned && leaf.is_hidden());
        let is_addition = is_open && leaf.change != Change::Removed;
        !(is_addition && may_be_anothers)
            || owners.of_path(&leaf.path, case.shape()).next().is_some()
            || (leaf.kind != LeafKind::Assigned && *is_outdated)
    });
}

/// The API server gives a changed value to its writer before the webhooks run. So one that the
/// writer does not own was changed by a mutating webhook.
fn drop_changed_by_webhooks(
    case: &Case<'_>,
    leaves: &mut Vec<Leaf>,
    request: &Request<'_>,
    [old, new]: [Json<'_>; 2],
) {
    // Exposing moves the writer's own changes to Argo CD.
    let exposure = Exposure::of(new);
    let exposed = exposure.places();
    let is_candidate = |leaf: &Leaf| {
        leaf.change == Change::Changed
            && leaf.kind == LeafKind::Plain
            && !leaf.is_declared()
            && !exposed.covers(&leaf.path)
    };
    if !leaves.iter().any(is_candidate) || has_keyless_item(new, case.shape()) {
        return;
    }
    let (owners, writers) = (Owners::of(Some(new)), request.managers());
    let (before, after) = (Lookup::new(old, case.shape()), Lookup::new(new, case.shape()));
    let is_scalar = |value: Option<Json<'_>>| value.is_some_and(|it| it.as_text().is_some());
    let is_webhooks = |leaf: &Leaf| {
        let mut owners = owners.of_path(&leaf.path, case.shape());
        is_scalar(before.get(&leaf.path))
            && is_scalar(after.get(&leaf.path))
            // Only Argo CD's fields qualify. A person's second write within one second leaves no trace in
            // managedFields, and would pass for a webhook's.
            && owners.all(|it| is_argo_manager(&it.manager) && !writers.contains(&it.manager))
    };
    // Exposing can take all that the writer owned, and then no entry shows the write.
    let is_writer_unknown = writers.is_empty() && !request.was_exposed();
    leaves.retain(|leaf| is_writer_unknown || !is_candidate(leaf) || !is_webhooks(leaf));
}

/// Marks the changes that may be to a field of Git's. Whoever changes one of Git's values takes the field
/// from Argo CD. In a baseline of owned fields only, the next change to it cannot be told from a change to an
/// addition.
fn mark_may_be_declared(case: &Case<'_>, leaves: &mut [Leaf], old: Json<'_>) {
    let (owners, before) = (Owners::of(Some(old)), Lookup::new(old, case.shape()));
    let syncs = owners.iter().filter(|it| is_argo_manager(&it.manager));
    let synced_at = syncs.filter_map(Owner::time).min();
    for leaf in leaves.iter_mut().filter(|it| it.is_hidden() && !it.is_declared()) {
        // A sync takes Git's fields back, and an allowed writer is taken to own what is not Git's.
        let took_it = |owner: &Owner<'_>| {
            let ruling = (case.inputs.policy).ruling(&leaf.path, Who::Managers(&[&owner.manager]));
            Manager::of(&owner.manager).is_editor()
                && owner.manager != EXPOSED_MANAGER
                && owner.time() >= synced_at
                && ruling != Ruling::Allowed
        };
        if leaf.change == Change::Changed && is_in_merged_sync(case, &owners, &leaf.path) {
            leaf.advisory.get_or_insert(Advisory::MayBeDeclared);
        }
        // Argo CD keeps the key of an item that Git declares, whatever happens to its values.
        let mut undeclared = leaf.path.iter().skip(leaf.declared_depth);
        if leaf.change == Change::Changed
            && !undeclared.any(|segment| matches!(segment, Segment::Item(_)))
            && !is_as_if_omitted(&before, &leaf.path)
            && owners.of_path(&leaf.path, case.shape()).any(took_it)
        {
            leaf.advisory.get_or_insert(Advisory::MayBeDeclared);
        }
    }
}

/// Whether the field, or the list item that it is in, belongs to an entry into which the API server
/// has merged Argo CD's. Nothing then tells Git's fields from the oldest edits.
fn is_in_merged_sync(case: &Case<'_>, owners: &Owners<'_>, path: &Path) -> bool {
    let last_item = path.iter().rposition(|segment| matches!(segment, Segment::Item(_)));
    let item = path.prefix(last_item.map_or(path.len(), |position| position + 1));
    let mut owners = owners.of_path(item, case.shape());
    owners.any(|it| it.manager == MERGED_MANAGER && it.owns_annotation(TRACKING_ID))
}

/// The Rollback button of Argo CD's UI first switches an Application's auto-sync off, so that edit is only
/// advisory. A scan still reports it for as long as it lasts.
fn mark_rollback(case: &Case<'_>, leaves: &mut [Leaf], request: &Request<'_>) {
    for leaf in leaves.iter_mut().filter(|it| case.quirks.rollback.cover(&it.path)) {
        if request.managers().iter().any(|it| it == UI_MANAGER) {
            leaf.advisory = Some(Advisory::ForRollback);
        }
    }
}

/// Whether the value at `path` is a default, a part of one, or empty. Owning such a value is no
/// sign of having taken it from Git, since a writer also comes to own it by spelling it out.
fn is_as_if_omitted(object: &Lookup<'_, '_>, path: &Path) -> bool {
    let (value, mut shape) = (object.get(path), object.shape);
    let is_same = |other: Option<Json<'_>>| equal(value, other, object.shape.at(path));
    is_same(None)
        || path.iter().enumerate().any(|(depth, segment)| {
            shape = shape.child(segment);
            let default = shape.implied().and_then(|it| it.within(object.get(path.prefix(depth))));
            let rest = path.get(depth + 1..).unwrap_or_default();
            default.is_some_and(|it| is_same(resolve(it.root(), shape, rest)))
        })
}
