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
use crate::compare::{Change, Finding, Leaf, Visibility};
use crate::json::Json;
use crate::kinds::severity;
use crate::object::Path;
use crate::policy::Mode;

/// All that there is to say of a request.
#[derive(Default)]
pub struct Judgement {
    /// `None` if it has no findings.
    pub verdict: Option<Verdict>,
    /// What only a rule for this user allows.
    pub allowed: Vec<Finding>,
    /// Where it leads toward Git.
    pub undone: Vec<Path>,
}

impl From<Option<Verdict>> for Judgement {
    fn from(verdict: Option<Verdict>) -> Self {
        Self { verdict, ..Self::default() }
    }
}

pub fn validate(request: &Request<'_>, inputs: &Inputs<'_>) -> Option<Verdict> {
    judgement(request, inputs).verdict
}

pub fn judgement(request: &Request<'_>, inputs: &Inputs<'_>) -> Judgement {
    if inputs.policy.strictest().mode == Mode::Disabled {
        return Judgement::default();
    }
    let case = || {
        Case::new(
            inputs,
            &[request.old_object, request.object, request.is_scale().then_some(inputs.object)],
        )
    };
    let mut judgement = match (writer(request, inputs.installation), request.operation) {
        (Writer::Kubernetes, _) | (_, Operation::Connect) => return Judgement::default(),
        (Writer::Sync, _) => return leftover::record(request, case).into(),
        (Writer::Other, Operation::Delete) => {
            conclude(request, inputs, deletion(request, inputs)).into()
        }
        (Writer::Other, _) if request.is_scale() => {
            let edit =
                scale::edit(&case(), request).unwrap_or_else(|reason| Edit::unreadable(&reason));
            conclude(request, inputs, edit).into()
        }
        (Writer::Other, _) => match request.versions() {
            Some((old, new)) => write(&case(), request, old, new),
            None => conclude(request, inputs, Edit::unreadable(&Unreadable::NoObject)).into(),
        },
    };
    if let Some(verdict) = &mut judgement.verdict {
        let is_unknown_argo =
            request.names_sync_manager() && inputs.installation.identify(&request.user).is_none();
        verdict.notes.extend(is_unknown_argo.then_some(Note::UnknownArgoUser));
        verdict
            .notes
            .extend((inputs.writers.access == Access::Unavailable).then_some(Note::NoAccessReview));
        let lacks_application = verdict.decision == Decision::Denied && inputs.lacks_application();
        verdict.notes.extend(lacks_application.then_some(Note::NoApplication));
    }
    judgement
}

fn deletion(request: &Request<'_>, inputs: &Inputs<'_>) -> Edit {
    let is_gone_from_git = inputs.desired.as_ref().is_some_and(|desired| desired.target.is_none());
    let is_under_way =
        request.old_object.and_then(|old| old.at(&["metadata", "deletionTimestamp"])).is_some();
    let mut edit = Edit::default();
    if !is_gone_from_git && !is_under_way {
        let deleted = Leaf::whole(Path::default(), Change::Deleted, Visibility::Visible);
        edit.leaves.push(Leaf { severity: severity(&inputs.subject.object, &[], None), ..deleted });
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
) -> Judgement {
    let Edit { mut leaves, mut notes, undone } = Edit::of(case, request, old, new);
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
    let passes_some = decisions.len() < leaves.len();
    Judgement {
        allowed: if passes_some {
            decide::allowed_for_user(&leaves, request, case.inputs)
        } else {
            Vec::new()
        },
        verdict: decide::verdict(decisions, case.inputs.provenance(), notes),
        undone,
    }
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
