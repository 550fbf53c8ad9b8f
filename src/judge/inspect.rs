//! The judgement of a live object: how it differs from Git, and how that came about.

mod witness;

use std::collections::HashSet;

use jiff::Timestamp;
use serde::Serialize;

use self::witness::Witness;
use super::case::{Case, Unreadable};
use super::delta::{Leaf, Nature, findings, one_per_finding};
use super::{Context, Finding, Subject};
use crate::argo::{Applied, Baseline, Evidence, Exposure, Provenance};
use crate::object::Json;
use crate::policy::{Grant, Mode};

pub struct Inspection {
    pub baseline: Provenance,
    /// The baseline has only what Argo CD still owns, so a changed field of Git's looks added.
    pub owned_fields_only: bool,
    /// What Argo CD's diff misses.
    pub drift: Vec<Drift>,
    /// What it shows.
    pub visible: Vec<Finding>,
    /// What only awaits a sync.
    pub pending: Vec<Finding>,
}

#[derive(Clone, Debug)]
pub struct Drift {
    pub finding: Finding,
    pub origin: Origin,
    pub manager: Option<String>,
    pub time: Option<Timestamp>,
    pub standing: Standing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    /// Someone other than Argo CD wrote it.
    Edit,
    /// Git once declared it.
    Leftover,
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Standing {
    Open,
    /// Argo CD has been told, and its next sync removes it.
    Exposed,
    Excepted(Grant),
}

pub fn inspect(
    live: Json<'_>,
    subject: &Subject,
    context: &Context<'_>,
) -> Result<Inspection, Unreadable> {
    let case = Case::new(subject, context, &[Some(live)]);
    let mut inspection = Inspection {
        baseline: context.provenance(),
        owned_fields_only: false,
        drift: Vec::new(),
        visible: Vec::new(),
        pending: Vec::new(),
    };
    if context.policy.strictest().mode == Mode::Disabled {
        return Ok(inspection);
    }
    let (baseline, mut leaves) = differences(&case, live)?;
    inspection.owned_fields_only = baseline.has_owned_fields_only();
    case.sift(&mut leaves, &[baseline.target.root(), live]);
    leaves.retain(|leaf| leaf.nature != Nature::Routine);
    if leaves.is_empty() {
        return Ok(inspection);
    }
    let (pending, leaves) = split_pending(&case, live, &baseline, leaves)?;
    let exposure = Exposure::of(live);
    let witness = Witness::new(&case, live, &exposure, &baseline);
    let (hidden, visible): (Vec<_>, Vec<_>) = leaves.iter().partition(|leaf| leaf.is_hidden());
    let mut drift: Vec<_> = hidden
        .into_iter()
        .filter_map(|leaf| Some((leaf, witness.explain(leaf)?)))
        .collect();
    one_per_finding(&mut drift);
    inspection.drift = drift.into_iter().map(|(_, drift)| drift).collect();
    inspection.visible = findings(visible.into_iter().filter(|leaf| witness.is_finding(leaf)));
    inspection.pending = findings(&pending);
    Ok(inspection)
}

pub(super) fn differences<'a>(
    case: &Case<'a>,
    live: Json<'_>,
) -> Result<(Baseline<'a>, Vec<Leaf>), Unreadable> {
    if live.is_too_deep() {
        return Err(Unreadable::TooDeep);
    }
    let baseline = case.baseline(live)?;
    if baseline.evidence == Some(Evidence::Nothing) {
        return Err(Unreadable::NoBaseline);
    }
    if let Some(version) = baseline.other_version(case.object) {
        return Err(Unreadable::OtherVersion(version.into_owned()));
    }
    let leaves = case.drift(live, baseline.target.root())?;
    Ok((baseline, leaves))
}

/// Sets apart the leaves that agree with the last sync, as the source or the object tells of it.
fn split_pending(
    case: &Case<'_>,
    live: Json<'_>,
    baseline: &Baseline<'_>,
    leaves: Vec<Leaf>,
) -> Result<(Vec<Leaf>, Vec<Leaf>), Unreadable> {
    // An Update entry is no witness: it also holds whatever was written under a borrowed name.
    let applied = baseline
        .evidence
        .is_none()
        .then(|| {
            Applied::of_last_sync(live, live, case.shape(), None)
                .and_then(Baseline::of_applied)
                .ok()
        })
        .flatten();
    let applied = applied.filter(|it| {
        matches!(
            it.evidence,
            Some(Evidence::LastApplied | Evidence::ApplyEntry)
        )
    });
    let Some(synced) = baseline
        .synced
        .as_ref()
        .or(applied.as_ref().map(|it| &it.target))
    else {
        return Ok((Vec::new(), leaves));
    };
    let since_sync = case.drift(live, synced.root())?;
    let since_sync: HashSet<_> = since_sync.iter().map(|leaf| &leaf.path).collect();
    Ok(leaves
        .into_iter()
        .partition(|leaf| !since_sync.contains(&leaf.path)))
}
