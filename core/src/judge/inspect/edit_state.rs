//! What has become of earlier edits, as far as the live object shows.
//!
//! The edits come from the history that the guard stores. It keeps checksums of the values that an edit
//! wrote, and those decide first. Otherwise the kind of change, the field's owners and the time of the last
//! sync do.

use jiff::Timestamp;

use super::{Disposition, differences, has_lost_mark, inspect};
use crate::argo::{TRACKING_ID, last_sync_time};
use crate::compare::{Change, Finding, LeafKind};
use crate::judge::Inputs;
use crate::judge::author::Manager;
use crate::judge::case::{Case, Unreadable};
use crate::judge::checksum::{Checksums, checksum, checksum_at};
use crate::object::{Ancestors, Lookup, Owners, Path, PathSet, before_index};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EditState {
    /// The object still differs from Git there.
    Live {
        /// Whether a scan would report it. A rule may have come to allow it since.
        is_drift: bool,
        /// When the field's managers last wrote the object.
        written_at: Option<Timestamp>,
    },
    Gone,
    /// It is still there, and Git now declares it.
    InGit,
}

/// An earlier edit.
pub struct EditToCheck<'a> {
    pub finding: &'a Finding,
    pub time: Timestamp,
    pub checksums: Option<&'a Checksums>,
    /// Whether it was made to an earlier object of this name, which a restore may have copied.
    pub is_of_predecessor: bool,
}

/// What has become of each of `edits`.
pub fn edit_states(
    inputs: &Inputs<'_>,
    edits: &[EditToCheck<'_>],
) -> Result<Vec<EditState>, Unreadable> {
    let live = inputs.object;
    let case = Case::new(inputs, &[Some(live)]);
    let (baseline, mut leaves) = differences(&case, live)?;
    leaves.retain(|it| it.kind != LeafKind::Assigned);
    let differs = overlapping(leaves.iter().map(|it| &it.path).collect());
    let drift = inspect(inputs)?.drift;
    let counted = drift
        .iter()
        .filter(|it| matches!(it.disposition, Disposition::Open | Disposition::Excepted(_)));
    let is_drift = overlapping(counted.map(|it| &it.finding.path).collect());
    let (owners, values) = (Owners::of(Some(live)), Lookup::new(live, case.shape()));
    let synced_at = last_sync_time(&owners);
    let summed: Vec<_> = leaves.iter().map(|it| (&it.path, checksum(&case, &values, it))).collect();
    // Where something that the edit wrote still differs from Git. An item of a list may have moved.
    let still_written = |edit: &EditToCheck<'_>| {
        let (place, written) = (before_index(&edit.finding.path), edit.checksums?);
        let mut leaves = summed.iter().filter(|(path, _)| path.starts_with(place));
        leaves.find(|(_, sum)| sum.is_some_and(|it| written.contains(&it))).map(|(path, _)| *path)
    };
    let edit_state = |edit: &EditToCheck<'_>| {
        let Finding { path, change, .. } = edit.finding;
        let owners = case.owners_of(&owners, path);
        let written_at = owners.iter().filter_map(|it| it.time()).max();
        // The state of an edit that no comparison can show, and that is assumed to be still there.
        let unseen = EditState::Live { is_drift: true, written_at: None };
        let is_synced_since = synced_at.is_some_and(|it| it > edit.time) || edit.is_of_predecessor;
        let exists = values.get(path).is_some();
        let has_editor = owners.iter().any(|it| Manager::of(&it.manager).is_editor());
        if let Some(written) = edit.checksums.filter(|it| !it.is_empty()) {
            let is_list_item = before_index(path).len() < path.len();
            let has_its_value =
                checksum_at(&case, path, values.get(path)).is_some_and(|it| written.contains(&it));
            // What was added stays an addition when somebody changes its value.
            let is_replaced = (*change == Change::Changed && !has_its_value && !is_list_item)
                || (differs(path) && (is_list_item || edit.is_of_predecessor));
            match still_written(edit) {
                Some(now) => return EditState::Live { is_drift: is_drift(now), written_at },
                None if is_replaced => return EditState::Gone,
                None => {}
            }
        }
        match change {
            Change::Tampered if *path == Path::of_annotation(TRACKING_ID) => {
                if has_lost_mark(&case, live) || (!exists && !is_synced_since) {
                    unseen
                } else {
                    EditState::Gone
                }
            }
            // No comparison shows these, and the next sync writes the bookkeeping anew.
            Change::Tampered | Change::Created | Change::Unreadable if !is_synced_since => unseen,
            Change::Tampered | Change::Created | Change::Unreadable | Change::Deleted => {
                EditState::Gone
            }
            Change::Added | Change::Leftover if !exists => EditState::Gone,
            Change::Removed if exists => EditState::Gone,
            _ if differs(path) => EditState::Live { is_drift: is_drift(path), written_at },
            // Git is known only by the fields that Argo CD owns, and the removal took this one off that list.
            Change::Removed if baseline.has_owned_fields_only() && !is_synced_since => unseen,
            Change::Added | Change::Leftover | Change::Removed => EditState::InGit,
            // A sync that changes a value takes the field from whoever had it.
            Change::Changed | Change::Reordered if has_editor => EditState::InGit,
            Change::Changed | Change::Reordered => EditState::Gone,
        }
    };
    Ok(edits.iter().map(edit_state).collect())
}

/// Tells whether a path is at, above or below one of `paths`.
fn overlapping<'a>(paths: Vec<&'a Path>) -> impl Fn(&Path) -> bool + 'a {
    let (below, above): (PathSet<'a>, Ancestors<'a>) =
        (paths.iter().copied().collect(), paths.into_iter().collect());
    move |path| below.covers(path) || above.contains(path)
}
