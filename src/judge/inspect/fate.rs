//! What has become of earlier edits, as far as the live object shows.

use jiff::Timestamp;

use super::{Standing, differences, has_lost_mark, inspect};
use crate::argo::{TRACKING_ID, is_argo_manager};
use crate::compare::{Change, Finding, LeafKind};
use crate::judge::case::{Case, Unreadable};
use crate::judge::{Inputs, managers};
use crate::object::{Ancestors, Lookup, Owner, Owners, Path, PathSet};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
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

/// The fate of each of `edits`, which come with their times.
pub fn fates(
    inputs: &Inputs<'_>,
    edits: &[(&Finding, Timestamp)],
) -> Result<Vec<Fate>, Unreadable> {
    let live = inputs.object;
    let case = Case::new(inputs, &[Some(live)]);
    let (baseline, leaves) = differences(&case, live)?;
    let leaves = leaves.iter().filter(|it| it.kind != LeafKind::Assigned);
    let differs = overlapping(leaves.map(|it| &it.path).collect());
    let drift = inspect(inputs)?.drift;
    let counted =
        drift.iter().filter(|it| matches!(it.standing, Standing::Open | Standing::Excepted(_)));
    let is_drift = overlapping(counted.map(|it| &it.finding.path).collect());
    let (owners, values) = (Owners::of(Some(live)), Lookup::new(live, case.shape()));
    let synced_at =
        owners.iter().filter(|it| is_argo_manager(&it.manager)).filter_map(Owner::time).max();
    let fate = |&(Finding { path, change, .. }, time): &(&Finding, Timestamp)| {
        let owners = case.owners_of(&owners, path);
        let written_at = owners.iter().filter_map(|it| it.time()).max();
        let unseen = Fate::Live { is_drift: true, written_at: None };
        let is_synced_since = synced_at.is_some_and(|it| it > time);
        let (exists, has_editor) = (
            values.get(path).is_some(),
            owners
                .iter()
                .any(|it| !is_argo_manager(&it.manager) && !managers::is_kubernetes(&it.manager)),
        );
        match change {
            Change::Tampered if *path == Path::of_annotation(TRACKING_ID) => {
                if has_lost_mark(&case, live) || (!exists && !is_synced_since) {
                    unseen
                } else {
                    Fate::Gone
                }
            }
            // No comparison shows these, and the next sync writes the bookkeeping anew.
            Change::Tampered | Change::Created | Change::Unreadable if !is_synced_since => unseen,
            Change::Tampered | Change::Created | Change::Unreadable | Change::Deleted => Fate::Gone,
            Change::Added | Change::Leftover if !exists => Fate::Gone,
            Change::Removed if exists => Fate::Gone,
            _ if differs(path) => Fate::Live { is_drift: is_drift(path), written_at },
            // Such a baseline lost the field along with the object.
            Change::Removed if baseline.has_owned_fields_only() && !is_synced_since => unseen,
            Change::Added | Change::Leftover | Change::Removed => Fate::InGit,
            // A sync that changes a value takes the field from whoever had it.
            Change::Changed | Change::Reordered if has_editor => Fate::InGit,
            Change::Changed | Change::Reordered => Fate::Gone,
        }
    };
    Ok(edits.iter().map(fate).collect())
}

/// Tells whether a path is at, above or below one of `paths`.
fn overlapping<'a>(paths: Vec<&'a Path>) -> impl Fn(&Path) -> bool + 'a {
    let (below, above): (PathSet<'a>, Ancestors<'a>) =
        (paths.iter().copied().collect(), paths.into_iter().collect());
    move |path| below.covers(path) || above.contains(path)
}
