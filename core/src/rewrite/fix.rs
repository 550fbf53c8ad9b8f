//! A live object as `fix` writes it back.
//!
//! `fix` either removes the drift itself, or with `--expose` records it as applied by Argo CD, so that the
//! next sync removes it.

use serde_json::Value;

use crate::argo::{Exposure, label_if_exposed};
use crate::compare::{Finding, Leaf};
use crate::json::Document;
use crate::judge::case::{Case, Unreadable};
use crate::judge::expose::ExposePatch;
use crate::judge::extent::undo;
use crate::judge::{Inputs, Obstacle, differences};
use crate::object::{Ancestors, PathSet};

/// `live` without the drift that `findings` name.
pub fn repaired(findings: &[Finding], inputs: &Inputs<'_>) -> Result<Value, Unreadable> {
    let live = inputs.object;
    let case = Case::new(inputs, &[Some(live)]);
    let (baseline, leaves) = differences(&case, live)?;
    let chosen: PathSet = findings.iter().map(|finding| &finding.path).collect();
    let is_chosen = |leaf: &Leaf| leaf.is_hidden() && chosen.covers(leaf.reported_path());
    let repaired = undo(&case, live, baseline.target.root(), &leaves, is_chosen);
    if Exposure::of(live).is_empty() {
        return Ok(repaired);
    }
    // What is gone is no longer exposed, so the object's record of exposed edits is written anew.
    let settled = Document::from_value(&repaired).ok().and_then(|repaired| {
        let patch = ExposePatch::new(&case, Some(live), repaired.root()).ok()?;
        patch.rewrite(&patch.exposure(&PathSet::default(), "")).ok()
    });
    let mut object = settled.unwrap_or(repaired);
    label_if_exposed(&mut object);
    Ok(object)
}

/// `live` with the drift that `findings` name handed to Argo CD by `user`.
pub fn exposed(findings: &[Finding], user: &str, inputs: &Inputs<'_>) -> Result<Value, Obstacle> {
    let live = inputs.object;
    let case = Case::new(inputs, &[Some(live)]);
    let patch = ExposePatch::new(&case, Some(live), live)?;
    let exposure = patch.exposure(&findings.iter().map(|finding| &finding.path).collect(), user);
    let listed: Ancestors = exposure.iter().map(|line| &line.path).collect();
    let places = exposure.places();
    let is_related = |it: &Finding| listed.contains(&it.path) || places.covers(&it.path);
    // If any of the findings cannot be exposed, none is.
    match findings.iter().find(|finding| !is_related(finding)) {
        Some(finding) if case.removal(live).is_immutable(&finding.path) => Err(Obstacle::Immutable),
        Some(_) => Err(Obstacle::NotAnAddition),
        None => {
            let mut object = patch.rewrite(&exposure)?;
            label_if_exposed(&mut object);
            Ok(object)
        }
    }
}
