//! A live object as `fix` writes it back.

use serde_json::Value;

use super::case::{Case, Unreadable};
use super::delta::Leaf;
use super::expose::Handover;
use super::inspect::differences;
use super::{Context, Finding, Obstacle, Subject};
use crate::argo::Exposure;
use crate::object::{Document, Json, Places};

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
        exposure
            .claims()
            .any(|claim| finding.path.overlaps(&claim.path))
    };
    match findings.iter().find(|finding| !is_related(finding)) {
        Some(finding) if case.is_immutable(live, &finding.path) => Err(Obstacle::Immutable),
        Some(_) => Err(Obstacle::NotAnAddition),
        None => handover.rewrite(&exposure),
    }
}
