//! The judgement of a live object: how it differs from Git, and how that came about.
//!
//! The baseline is what driftlock knows of Git's manifest, and a leaf is one field that differs from it. The
//! mark is the annotation or label by which Argo CD tracks an object. The history is the guard's stored list
//! of recent edits.

mod attribution;
mod edit_state;
mod findings;

use std::collections::{BTreeSet, HashSet};

use jiff::Timestamp;
use serde::{Serialize, Serializer};

use self::attribution::Attribution;
pub use self::edit_state::{EditState, EditToCheck, edit_states};
use self::findings::FindingBuilder;
use super::author::Manager;
use super::case::{Case, Unreadable};
use super::empty_structs::drop_empty_structs;
use super::filter::Filter;
use super::takeover::{recall_gits_fields, replace_with_recalled};
use super::{Author, Inputs, PastEdit, Unsure, partial};
use crate::argo::{
    Applied, Baseline, Evidence, Mark, Provenance, TRACKING_ID, TrackingMethod, annotation,
    last_sync_time,
};
use crate::compare::{Change, Finding, Leaf, LeafKind, Visibility, findings};
use crate::json::Json;
use crate::object::{Owners, Path};
use crate::policy::{Grant, Mode};

pub struct Inspection {
    pub baseline: Provenance,
    /// What Argo CD's diff misses.
    pub drift: Vec<Drift>,
    /// What it shows.
    pub visible: Vec<Finding>,
    /// What only awaits a sync.
    pub pending: Vec<Finding>,
}

/// A finding on a live object, with where it came from.
#[derive(Clone, Debug, Serialize)]
pub struct Drift {
    #[serde(flatten)]
    pub finding: Finding,
    pub origin: Origin,
    pub author: Author,
    pub manager: Option<String>,
    /// Who made it, if the history knows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    pub time: Option<Timestamp>,
    #[serde(rename = "exception", skip_serializing_if = "Disposition::has_no_grant")]
    pub disposition: Disposition,
    /// Why `fix` leaves it alone by default, the weightiest first.
    #[serde(
        rename = "unsure",
        skip_serializing_if = "BTreeSet::is_empty",
        serialize_with = "weightiest"
    )]
    pub unsure: BTreeSet<Unsure>,
}

impl Drift {
    /// Those of its field managers that are no tools that people edit with, and not known as controllers.
    pub fn programs(&self) -> impl Iterator<Item = &str> {
        self.unsure.iter().filter_map(|reason| match reason {
            Unsure::NoTool(manager) => Some(manager.as_str()),
            _ => None,
        })
    }
}

fn weightiest<S: Serializer>(unsure: &BTreeSet<Unsure>, serializer: S) -> Result<S::Ok, S::Error> {
    unsure.first().map(Unsure::to_string).serialize(serializer)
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

/// Whether a finding still needs attention.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub enum Disposition {
    /// Nothing excuses it.
    Open,
    /// Argo CD has been told, and its next sync removes it.
    Exposed,
    /// It was made under this time-limited exception.
    Excepted(Grant),
    /// A controller wrote it.
    Trusted,
}

impl Disposition {
    fn has_no_grant(&self) -> bool {
        !matches!(self, Self::Excepted(_))
    }
}

pub fn inspect(inputs: &Inputs<'_>) -> Result<Inspection, Unreadable> {
    let live = inputs.object;
    let case = Case::new(inputs, &[Some(live)]);
    let mut inspection = Inspection {
        baseline: inputs.provenance(),
        drift: Vec::new(),
        visible: Vec::new(),
        pending: Vec::new(),
    };
    if inputs.policy.strictest().mode == Mode::Disabled {
        return Ok(inspection);
    }
    let (baseline, all) = differences(&case, live)?;
    let mut leaves = all.clone();
    Filter(&case).apply(&mut leaves, &[baseline.target.root(), live]);
    leaves.retain(|leaf| leaf.kind != LeafKind::Routine);
    partial::drop_outside_partial(&case, &mut leaves, &baseline);
    let is_unmarked = has_lost_mark(&case, live);
    if !leaves.is_empty() {
        let owners = Owners::of(Some(live));
        let attribution = Attribution::new(&case, &owners, &baseline, &all);
        let is_by_go_client = |leaf: &Leaf| {
            let mut editors = attribution.author(leaf).managers;
            editors.retain(|it| Manager::of(it).is_editor());
            !editors.is_empty() && editors.iter().all(|it| Manager::of(it) == Manager::Program)
        };
        drop_empty_structs(&case, &mut leaves, live, is_by_go_client);
        let (pending, leaves) = split_pending(&case, live, &baseline, leaves)?;
        let builder = FindingBuilder::new(&case, &attribution, &baseline, is_unmarked);
        inspection.drift = builder.drift(&all, &leaves);
        let is_visible = |leaf: &&Leaf| !leaf.is_hidden() && attribution.is_finding(leaf);
        inspection.visible = findings(leaves.iter().filter(is_visible));
        inspection.pending = findings(&pending);
    }
    if is_unmarked {
        inspection.add_lost_mark(live, inputs);
    }
    Ok(inspection)
}

/// Whether a sync gave `live` the tracking annotation that it lacks.
fn has_lost_mark(case: &Case<'_>, live: Json<'_>) -> bool {
    let inputs = case.inputs;
    let by_label = inputs.installation.flags.tracking.method == Some(TrackingMethod::Label);
    if by_label
        || annotation(live, TRACKING_ID).is_some()
        || case.quirks.is_unmarked
        || !inputs.subject.is_compared
    {
        return false;
    }
    // The last-applied annotation shows whether the last sync wrote a mark.
    if Applied::of(live, case.shape()).is_ok_and(|it| it.evidence == Evidence::LastApplied) {
        return Mark::as_last_applied(live, case.object, inputs.installation).is_some();
    }
    // With its label, it may just not have been synced since Argo CD changed its method.
    let synced_at = last_sync_time(&Owners::of(Some(live)));
    inputs
        .annotates_since
        .is_some_and(|since| !has_tracking_label(live, inputs) || synced_at > Some(since))
}

fn has_tracking_label(live: Json<'_>, inputs: &Inputs<'_>) -> bool {
    inputs.installation.labels().any(|key| live.at(&["metadata", "labels", key]).is_some())
}

impl Inspection {
    /// The lost annotation is hidden only if the tracking label is still there. Argo CD takes that for the
    /// mark of an earlier tracking method, and then does not report the annotation as missing.
    fn add_lost_mark(&mut self, live: Json<'_>, inputs: &Inputs<'_>) {
        let finding = |it| Finding::new(Path::of_annotation(TRACKING_ID), Change::Tampered, it);
        if !has_tracking_label(live, inputs) {
            return self.visible.push(finding(Visibility::Visible));
        }
        let finding = finding(Visibility::Hidden);
        let past = inputs.writers.past().around(&finding.path).first().copied();
        self.drift.push(Drift {
            finding,
            origin: Origin::Unknown,
            author: past.and_then(|it| it.author).unwrap_or(Author::Unknown),
            manager: None,
            user: past.map(|it| it.user.clone()),
            time: past.map(PastEdit::second),
            disposition: Disposition::Open,
            unsure: BTreeSet::from([Unsure::Mark]),
        });
    }
}

/// The baseline of `live`, and every leaf in which it differs from that, before any filter or policy.
pub fn differences<'a>(
    case: &Case<'a>,
    live: Json<'_>,
) -> Result<(Baseline<'a>, Vec<Leaf>), Unreadable> {
    if live.is_too_deep() {
        return Err(Unreadable::TooDeep);
    }
    let mut baseline = case.baseline(live)?;
    if baseline.evidence == Some(Evidence::Nothing) {
        return Err(Unreadable::NoBaseline);
    }
    if let Some(version) = baseline.other_version(case.object) {
        return Err(Unreadable::OtherVersion(version.into_owned()));
    }
    let unlike_git = recall_gits_fields(case, &mut baseline, live);
    let mut leaves = case.drift(live, baseline.target.root())?;
    replace_with_recalled(&mut leaves, unlike_git);
    Ok((baseline, leaves))
}

/// Splits `leaves` into those that only await a sync, since they agree with the last one, and the rest.
fn split_pending(
    case: &Case<'_>,
    live: Json<'_>,
    baseline: &Baseline<'_>,
    leaves: Vec<Leaf>,
) -> Result<(Vec<Leaf>, Vec<Leaf>), Unreadable> {
    // Argo CD's Update entry in managedFields is not used: it also holds whatever others wrote under Argo
    // CD's name.
    let applied = baseline
        .evidence
        .is_none()
        .then(|| {
            Applied::of_last_sync(live, live, case.shape()).and_then(Baseline::of_applied).ok()
        })
        .flatten();
    let applied = applied
        .filter(|it| matches!(it.evidence, Some(Evidence::LastApplied | Evidence::ApplyEntry)));
    let Some(synced) = baseline.synced.as_ref().or(applied.as_ref().map(|it| &it.target)) else {
        return Ok((Vec::new(), leaves));
    };
    let since_sync = case.drift(live, synced.root())?;
    let since_sync: HashSet<_> = since_sync.iter().map(|leaf| &leaf.path).collect();
    Ok(leaves.into_iter().partition(|leaf| !since_sync.contains(&leaf.path)))
}
