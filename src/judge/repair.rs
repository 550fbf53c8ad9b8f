//! A live object as `fix` writes it back.

use serde_json::Value;

use super::case::{Case, Unreadable};
use super::delta::Leaf;
use super::expose::Handover;
use super::inspect::differences;
use super::{Finding, Inputs, Obstacle};
use crate::argo::Exposure;
use crate::object::{Ancestors, Document, Places};

/// `live` without the drift that `findings` name.
pub fn repaired(findings: &[Finding], inputs: &Inputs<'_>) -> Result<Value, Unreadable> {
    let live = inputs.object;
    let case = Case::new(inputs, &[Some(live)]);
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
pub fn exposed(findings: &[Finding], user: &str, inputs: &Inputs<'_>) -> Result<Value, Obstacle> {
    let live = inputs.object;
    let case = Case::new(inputs, &[Some(live)]);
    let handover = Handover::new(&case, Some(live), live)?;
    let exposure = handover.claims(
        &findings.iter().map(|finding| &finding.path).collect(),
        user,
    );
    let claimed: Ancestors = exposure.claims().map(|claim| &claim.path).collect();
    let places = exposure.places();
    let is_related = |it: &Finding| claimed.contains(&it.path) || places.covers(&it.path);
    match findings.iter().find(|finding| !is_related(finding)) {
        Some(finding) if case.is_immutable(live, &finding.path) => Err(Obstacle::Immutable),
        Some(_) => Err(Obstacle::NotAnAddition),
        None => handover.rewrite(&exposure),
    }
}
