//! The mutating webhook's patch: edits handed to Argo CD, and leftovers taken out of its syncs.

use json_patch::Patch;
use serde_json::Value;

use super::case::Case;
use super::edit::Edit;
use super::expose::{Handover, check_writer};
use super::{Decision, Inputs, Obstacle, Request, Verdict, Writer, decide, leftover, writer};
use crate::argo::{EXPOSED, annotation};
use crate::object::Json;
use crate::policy::{Effective, Mode};

pub struct Mutation {
    pub patch: Patch,
    /// Set where the validating webhook will find nothing left to record.
    pub verdict: Option<Verdict>,
}

/// Whether [`mutate`] may have anything to do. `fix --expose` works in any mode, so a sync may
/// have an exposure to end in any.
pub fn may_mutate(request: &Request<'_>, policy: &Effective<'_>) -> bool {
    let stance = policy.strictest();
    let may_end_exposure = || {
        request.names_sync_manager()
            && (request.old_object).is_some_and(|old| annotation(old, EXPOSED).is_some())
    };
    request.sub_resource.is_empty()
        && (stance.may_rewrite() || (stance.mode != Mode::Disabled && may_end_exposure()))
}

/// `None` if the request stays as it is.
pub fn mutate(request: &Request<'_>, inputs: &Inputs<'_>) -> Option<Mutation> {
    let exposes = inputs.policy.strictest().mode >= Mode::Expose;
    if !may_mutate(request, &inputs.policy) {
        return None;
    }
    let (old, new) = request.versions()?;
    let case = || Case::new(inputs, &[old, Some(new)]);
    let (rewritten, verdict) = match writer(request, inputs.installation) {
        Writer::Sync => leftover::clean(&case(), request, old?, new)?,
        Writer::Other if exposes => (expose(&case(), request, old, new)?, None),
        Writer::Other | Writer::Kubernetes => return None,
    };
    let patch = json_patch::diff(&new.to_value(), &rewritten);
    (!patch.0.is_empty()).then_some(Mutation { patch, verdict })
}

fn expose(
    case: &Case<'_>,
    request: &Request<'_>,
    old: Option<Json<'_>>,
    new: Json<'_>,
) -> Option<Value> {
    let edit = Edit::of(case, request, old, new);
    let sentences = decide::sentences(&edit.leaves, request, case.inputs);
    let to_expose = sentences
        .iter()
        .filter(|(_, sentence)| sentence.decision == Decision::Exposed);
    let mut fresh: Vec<_> = to_expose.map(|(leaf, _)| *leaf).collect();
    let was_exposed = old.is_some_and(|old| annotation(old, EXPOSED).is_some());
    if fresh.is_empty() && !was_exposed && annotation(new, EXPOSED).is_none() {
        return None;
    }
    match check_writer(case, request) {
        Ok(()) => {}
        Err(Obstacle::LooksLikeSync) => return None,
        // Earlier claims still have to give way to what it writes.
        Err(_) => fresh.clear(),
    }
    let handover = Handover::new(case, old, new).ok()?;
    let exposure = handover.claims(&handover.places_of(&fresh), &request.user);
    (was_exposed || !exposure.is_empty()).then(|| handover.rewrite(&exposure).ok())?
}
