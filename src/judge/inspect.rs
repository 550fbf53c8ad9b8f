//! The judgement of a live object: how it differs from Git, and how that came about.

use std::collections::HashSet;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::case::{Case, Unreadable};
use super::delta::{Leaf, Nature, findings, one_per_finding};
use super::expose::Handover;
use super::tamper::MERGED_MANAGER;
use super::{Change, Context, Finding, Obstacle, Subject};
use crate::argo::{Baseline, Evidence, Exposure, Provenance, is_argo_manager, is_secret};
use crate::object::{Document, Json, Owner, Owners, Places, alias_path};
use crate::policy::{Grant, Mode, Ruling, Who};

/// The field managers of Kubernetes' own controllers.
const KUBERNETES_MANAGERS: &[&str] = &[
    "cloud-controller-manager",
    "clusterrole-aggregation-controller",
    "k3s",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "kubelet",
];

/// The names under which the API server files fields whose writer it does not know.
const ANONYMOUS_MANAGERS: &[&str] = &[MERGED_MANAGER, "before-first-apply"];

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
    let witness = Witness {
        case: &case,
        owners: Owners::of(Some(live)),
        exposure: &exposure,
        exposed: exposure.places(),
        trusts_argo: inspection.owned_fields_only || context.schema.is_none(),
    };
    let (hidden, visible): (Vec<_>, Vec<_>) = leaves.iter().partition(|leaf| leaf.is_hidden());
    let mut drift: Vec<_> = hidden
        .into_iter()
        .filter_map(|leaf| Some((leaf, witness.explain(leaf)?)))
        .collect();
    one_per_finding(&mut drift);
    inspection.drift = drift.into_iter().map(|(_, drift)| drift).collect();
    inspection.visible = findings(
        visible
            .into_iter()
            .filter(|leaf| witness.standing(leaf, &witness.owners_of(leaf)).is_some()),
    );
    inspection.pending = findings(&pending);
    Ok(inspection)
}

fn differences<'a>(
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
        .then(|| case.applied(live).ok())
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

/// What an object's bookkeeping says of its drift.
struct Witness<'a> {
    case: &'a Case<'a>,
    owners: Owners<'a>,
    exposure: &'a Exposure,
    exposed: Places<'a>,
    /// Whether a field that Argo CD owns counts as Git's, for want of a manifest or of the defaults.
    trusts_argo: bool,
}

impl<'a> Witness<'a> {
    fn owners_of(&self, leaf: &Leaf) -> Vec<&Owner<'a>> {
        let (shape, alias) = (self.case.shape(), alias_path(self.case.object, &leaf.path));
        let owns = |owner: &&Owner<'_>| {
            owner.owns(&leaf.path, shape)
                || alias
                    .as_ref()
                    .is_some_and(|it| owner.fields().at(it).is_some())
        };
        self.owners.iter().rev().filter(owns).collect()
    }

    /// `None` if the policy allows the leaf, or does not look at it.
    fn standing(&self, leaf: &Leaf, owners: &[&Owner<'_>]) -> Option<Standing> {
        let managers: Vec<_> = owners.iter().map(|owner| &*owner.manager).collect();
        match self
            .case
            .context
            .policy
            .ruling(&leaf.path, Who::Managers(&managers))
        {
            Ruling::Allowed => None,
            Ruling::Held(stance) | Ruling::Excepted(_, stance) if stance.mode == Mode::Disabled => {
                None
            }
            Ruling::Excepted(grant, _) => Some(Standing::Excepted(grant.clone())),
            Ruling::Held(_) => Some(Standing::Open),
        }
    }

    /// `None` if the leaf is no drift.
    fn explain(&self, leaf: &Leaf) -> Option<Drift> {
        let owners = self.owners_of(leaf);
        let mut drift = Drift {
            finding: leaf.finding(),
            origin: Origin::Edit,
            manager: None,
            time: None,
            standing: self.standing(leaf, &owners)?,
        };
        if let Some(place) = self.exposed.around(&leaf.path) {
            drift.time = self
                .exposure
                .claims()
                .find(|claim| *claim.path == *place)
                .map(|claim| claim.time);
            drift.standing = Standing::Exposed;
            return Some(drift);
        }
        let is_kubernetes = |owner: &Owner<'_>| KUBERNETES_MANAGERS.contains(&&*owner.manager);
        let editor = owners
            .iter()
            .find(|it| !is_argo_manager(&it.manager) && !is_kubernetes(it));
        drift.origin = match (editor, owners.first()) {
            (Some(editor), _) if !ANONYMOUS_MANAGERS.contains(&&*editor.manager) => Origin::Edit,
            _ if leaf.nature == Nature::Assigned => return None,
            (Some(_), _) => Origin::Unknown,
            // Whoever repeats a key takes over its item, so Argo CD's own repeats are Git's.
            (None, Some(_)) if leaf.nature == Nature::Repeat && self.trusts_argo => return None,
            _ if leaf.change == Change::Removed || leaf.nature == Nature::Repeat => Origin::Unknown,
            (None, Some(_)) if self.trusts_argo || owners.iter().any(|it| is_kubernetes(it)) => {
                return None;
            }
            // It may also be a default that has changed since, or another webhook's choice.
            (None, Some(_)) if leaf.change == Change::Changed => Origin::Unknown,
            (None, Some(_)) => Origin::Leftover,
            (None, None) => self.origin_of_unowned(leaf)?,
        };
        if let Some(owner) = editor.or(owners.first()) {
            (drift.manager, drift.time) = (Some(owner.manager.to_string()), owner.time());
        }
        if drift.origin == Origin::Leftover {
            drift.finding.change = Change::Leftover;
        }
        Some(drift)
    }

    /// A field that nobody owns is another webhook's, unless it was written under another name.
    fn origin_of_unowned(&self, leaf: &Leaf) -> Option<Origin> {
        if self.owners.is_empty() {
            return Some(Origin::Unknown);
        }
        let has_alias = alias_path(self.case.object, &leaf.path).is_some();
        let is_own_data = !is_secret(self.case.object) || leaf.path.len() == 2;
        (has_alias && is_own_data).then_some(Origin::Leftover)
    }
}

/// `live` without the drift that `findings` name.
pub fn repaired(
    live: Json<'_>,
    findings: &[Finding],
    subject: &Subject,
    context: &Context<'_>,
) -> Result<Value, Unreadable> {
    let case = Case::new(subject, context, &[Some(live)]);
    let (baseline, leaves) = differences(&case, live)?;
    let chosen: Places = findings.iter().map(|finding| &finding.path).collect();
    let is_chosen = |leaf: &Leaf| leaf.is_hidden() && chosen.covers(leaf.reported_path());
    let repaired = case.undo(live, baseline.target.root(), &leaves, is_chosen);
    if Exposure::of(live).is_empty() {
        return Ok(repaired);
    }
    // What is gone is no longer exposed.
    let settled = Document::from_value(&repaired).ok().and_then(|repaired| {
        let handover = Handover::new(&case, Some(live), repaired.root()).ok()?;
        handover
            .rewrite(&handover.claims(&Places::default(), ""))
            .ok()
    });
    Ok(settled.unwrap_or(repaired))
}

/// `live` with the drift that `findings` name handed to Argo CD by `user`.
pub fn exposed(
    live: Json<'_>,
    findings: &[Finding],
    user: &str,
    subject: &Subject,
    context: &Context<'_>,
) -> Result<Value, Obstacle> {
    let case = Case::new(subject, context, &[Some(live)]);
    let handover = Handover::new(&case, Some(live), live)?;
    let exposure = handover.claims(
        &findings.iter().map(|finding| &finding.path).collect(),
        user,
    );
    let is_related = |finding: &Finding| {
        exposure.claims().any(|claim| {
            finding.path.starts_with(&claim.path) || claim.path.starts_with(&finding.path)
        })
    };
    match findings.iter().find(|finding| !is_related(finding)) {
        Some(finding) if case.is_immutable(live, &finding.path) => Err(Obstacle::Immutable),
        Some(_) => Err(Obstacle::NotAnAddition),
        None => handover.rewrite(&exposure),
    }
}
