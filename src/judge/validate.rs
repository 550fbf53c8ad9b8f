//! The validating webhook's verdict on one request.

use std::cell::LazyCell;

use super::case::{Case, Unreadable};
use super::decide::{self, Sentence};
use super::delta::Leaf;
use super::edit::Edit;
use super::expose::Handover;
use super::tamper::Ledger;
use super::{
    Change, Context, Decision, Note, Obstacle, Operation, Request, Subject, Verdict, Visibility,
    Writer, leftover, scale, writer,
};
use crate::argo::{EXPOSED, Exposure, annotation};
use crate::object::{Json, Path};
use crate::policy::Mode;

/// `None` if there is nothing to say of the request.
pub fn validate(
    request: &Request<'_>,
    subject: &Subject,
    context: &Context<'_>,
) -> Option<Verdict> {
    if context.policy.strictest().mode == Mode::Disabled {
        return None;
    }
    let case = || {
        Case::new(
            subject,
            context,
            &[request.old_object, request.object, context.parent],
        )
    };
    let mut verdict = match (writer(request, context.installation), request.operation) {
        (Writer::Kubernetes, _) | (_, Operation::Connect) => return None,
        (Writer::Sync, _) => return leftover::record(request, case),
        (Writer::Other, Operation::Delete) => {
            conclude(request, context, deletion(request, context))
        }
        (Writer::Other, _) if request.is_scale() => {
            let edit =
                scale::edit(&case(), request).unwrap_or_else(|reason| Edit::unreadable(&reason));
            conclude(request, context, edit)
        }
        (Writer::Other, _) => match request.versions() {
            Some((old, new)) => write(&case(), request, old, new),
            None => conclude(request, context, Edit::unreadable(&Unreadable::NoObject)),
        },
    }?;
    if request.names_sync_manager() && context.installation.identify(&request.user).is_none() {
        verdict.notes.push(Note::UnknownArgoUser);
    }
    Some(verdict)
}

fn deletion(request: &Request<'_>, context: &Context<'_>) -> Edit {
    let is_gone_from_git = context
        .desired
        .is_some_and(|desired| desired.target.is_none());
    let is_under_way = request
        .old_object
        .and_then(|old| old.at(&["metadata", "deletionTimestamp"]))
        .is_some();
    let mut edit = Edit::default();
    if !is_gone_from_git && !is_under_way {
        edit.leaves.push(Leaf::whole(
            Path::default(),
            Change::Deleted,
            Visibility::Visible,
        ));
    }
    edit
}

/// The verdict on an edit that there is no way to expose.
fn conclude(request: &Request<'_>, context: &Context<'_>, mut edit: Edit) -> Option<Verdict> {
    let mut sentences = decide::sentences(&edit.leaves, request, context);
    if !demote_unexposed(&mut sentences, &Exposure::default()).is_empty() {
        edit.notes.push(Note::NotExposed(Obstacle::NoBaseline));
    }
    decide::verdict(sentences, context.provenance(), edit.notes)
}

fn write(
    case: &Case<'_>,
    request: &Request<'_>,
    old: Option<Json<'_>>,
    new: Json<'_>,
) -> Option<Verdict> {
    let Edit {
        mut leaves,
        mut notes,
    } = Edit::of(case, request, old, new);
    let involves_exposure = [old, Some(new)]
        .into_iter()
        .flatten()
        .any(|it| annotation(it, EXPOSED).is_some());
    let handover = LazyCell::new(|| Handover::new(case, old, new));
    let is_rewrite = involves_exposure
        && request.sub_resource.is_empty()
        && handover
            .as_ref()
            .is_ok_and(|handover| handover.is_done(&request.user));
    if let Some(old) = old {
        let tampering = Ledger::new(case, old, new).tampering(is_rewrite);
        leaves.retain(|leaf| tampering.iter().all(|tampered| tampered.path != leaf.path));
        leaves.extend(tampering);
    }
    let mut sentences = decide::sentences(&leaves, request, case.context);
    let exposure = if is_rewrite {
        Exposure::of(new)
    } else {
        Exposure::default()
    };
    let unexposed = demote_unexposed(&mut sentences, &exposure);
    if !unexposed.is_empty() {
        notes.push(Note::NotExposed(if request.sub_resource.is_empty() {
            handover
                .as_ref()
                .map_or_else(|it| *it, |it| it.obstacle(&unexposed, &request.user))
        } else {
            Obstacle::Subresource
        }));
    }
    decide::verdict(sentences, case.context.provenance(), notes)
}

/// What should have been exposed and is not is only warned of. Returns those leaves.
fn demote_unexposed<'l>(
    sentences: &mut [(&'l Leaf, Sentence<'_>)],
    exposure: &Exposure,
) -> Vec<&'l Leaf> {
    let exposed = exposure.places();
    let mut unexposed = Vec::new();
    for (leaf, sentence) in sentences {
        if sentence.decision == Decision::Exposed && !exposed.covers(&leaf.path) {
            sentence.decision = Decision::Warned;
            unexposed.push(*leaf);
        }
    }
    unexposed
}
