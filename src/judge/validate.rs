//! The validating webhook's verdict on one request.

use std::cell::LazyCell;

use super::case::{Case, Unreadable};
use super::decide::{self, LeafDecision};
use super::edit::Edit;
use super::expose::{self, ExposePatch};
use super::tamper::TamperCheck;
use super::{
    Access, Decision, Inputs, Note, Obstacle, Operation, Request, Verdict, Writer, leftover, scale,
    writer,
};
use crate::argo::{EXPOSED, Exposure, annotation};
use crate::compare::{Change, Leaf, Visibility};
use crate::json::Json;
use crate::object::Path;
use crate::policy::Mode;

/// `None` if there is nothing to say of the request.
pub fn validate(request: &Request<'_>, inputs: &Inputs<'_>) -> Option<Verdict> {
    if inputs.policy.strictest().mode == Mode::Disabled {
        return None;
    }
    let case = || {
        Case::new(
            inputs,
            &[request.old_object, request.object, request.is_scale().then_some(inputs.object)],
        )
    };
    let mut verdict = match (writer(request, inputs.installation), request.operation) {
        (Writer::Kubernetes, _) | (_, Operation::Connect) => return None,
        (Writer::Sync, _) => return leftover::record(request, case),
        (Writer::Other, Operation::Delete) => conclude(request, inputs, deletion(request, inputs)),
        (Writer::Other, _) if request.is_scale() => {
            let edit =
                scale::edit(&case(), request).unwrap_or_else(|reason| Edit::unreadable(&reason));
            conclude(request, inputs, edit)
        }
        (Writer::Other, _) => match request.versions() {
            Some((old, new)) => write(&case(), request, old, new),
            None => conclude(request, inputs, Edit::unreadable(&Unreadable::NoObject)),
        },
    }?;
    if request.names_sync_manager() && inputs.installation.identify(&request.user).is_none() {
        verdict.notes.push(Note::UnknownArgoUser);
    }
    if inputs.writers.access == Access::Unavailable {
        verdict.notes.push(Note::NoAccessReview);
    }
    if verdict.decision == Decision::Denied && inputs.lacks_application() {
        verdict.notes.push(Note::NoApplication);
    }
    Some(verdict)
}

fn deletion(request: &Request<'_>, inputs: &Inputs<'_>) -> Edit {
    let is_gone_from_git = inputs.desired.as_ref().is_some_and(|desired| desired.target.is_none());
    let is_under_way =
        request.old_object.and_then(|old| old.at(&["metadata", "deletionTimestamp"])).is_some();
    let mut edit = Edit::default();
    if !is_gone_from_git && !is_under_way {
        edit.leaves.push(Leaf::whole(Path::default(), Change::Deleted, Visibility::Visible));
    }
    edit
}

/// The verdict on an edit that there is no way to expose.
fn conclude(request: &Request<'_>, inputs: &Inputs<'_>, mut edit: Edit) -> Option<Verdict> {
    let mut decisions = decide::decisions(&edit.leaves, request, inputs);
    if !demote_unexposed(&mut decisions, &Exposure::default()).is_empty() {
        edit.notes.push(Note::NotExposed(Obstacle::NoBaseline));
    }
    decide::verdict(decisions, inputs.provenance(), edit.notes)
}

fn write(
    case: &Case<'_>,
    request: &Request<'_>,
    old: Option<Json<'_>>,
    new: Json<'_>,
) -> Option<Verdict> {
    let Edit { mut leaves, mut notes } = Edit::of(case, request, old, new);
    let involves_exposure =
        [old, Some(new)].into_iter().flatten().any(|it| annotation(it, EXPOSED).is_some());
    let patch = LazyCell::new(|| ExposePatch::new(case, old, new));
    let is_rewrite = involves_exposure
        && request.sub_resource.is_empty()
        && patch.as_ref().is_ok_and(|patch| patch.is_done(&request.user));
    if let Some(old) = old {
        let tampering = TamperCheck::new(case, old, new).tampering(is_rewrite);
        leaves.retain(|leaf| tampering.iter().all(|tampered| tampered.path != leaf.path));
        leaves.extend(tampering);
    }
    let mut decisions = decide::decisions(&leaves, request, case.inputs);
    let exposure = if is_rewrite { Exposure::of(new) } else { Exposure::default() };
    let unexposed = demote_unexposed(&mut decisions, &exposure);
    if !unexposed.is_empty() {
        notes.push(Note::NotExposed(if request.sub_resource.is_empty() {
            match (expose::check_writer(case, request), patch.as_ref()) {
                (Err(obstacle), _) | (_, Err(&obstacle)) => obstacle,
                (Ok(()), Ok(patch)) => patch.obstacle(&unexposed, &request.user),
            }
        } else {
            Obstacle::Subresource
        }));
    }
    decide::verdict(decisions, case.inputs.provenance(), notes)
}

/// What should have been exposed and is not is only warned of. Returns those leaves.
fn demote_unexposed<'l>(
    decisions: &mut [(&'l Leaf, LeafDecision<'_>)],
    exposure: &Exposure,
) -> Vec<&'l Leaf> {
    let exposed = exposure.places();
    let mut unexposed = Vec::new();
    for (leaf, decided) in decisions {
        if decided.decision == Decision::Exposed && !exposed.covers(&leaf.path) {
            decided.decision = Decision::Warned;
            unexposed.push(*leaf);
        }
    }
    unexposed
}
