//! The mutating webhook's patch: edits handed to Argo CD, and leftovers taken out of its syncs.

use json_patch::Patch;
use serde_json::Value;

use super::case::Case;
use super::edit::Edit;
use super::expose::Handover;
use super::{Context, Decision, Request, Subject, Verdict, Writer, decide, leftover, writer};
use crate::argo::{EXPOSED, annotation};
use crate::object::Json;
use crate::policy::Mode;

pub struct Mutation {
    pub patch: Patch,
    /// Set where the validating webhook will find nothing left to record.
    pub verdict: Option<Verdict>,
}

/// `None` if the request stays as it is.
pub fn mutate(request: &Request<'_>, subject: &Subject, context: &Context<'_>) -> Option<Mutation> {
    let stance = context.policy.strictest();
    let exposes = stance.mode >= Mode::Expose;
    if !request.sub_resource.is_empty() || !stance.may_rewrite() {
        return None;
    }
    let (old, new) = request.versions()?;
    let case = || Case::new(subject, context, &[old, Some(new)]);
    let (rewritten, verdict) = match writer(request, context.installation) {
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
    let sentences = decide::sentences(&edit.leaves, request, case.context);
    let to_expose = sentences
        .iter()
        .filter(|(_, sentence)| sentence.decision == Decision::Exposed);
    let fresh: Vec<_> = to_expose.map(|(leaf, _)| *leaf).collect();
    let was_exposed = old.is_some_and(|old| annotation(old, EXPOSED).is_some());
    if fresh.is_empty() && !was_exposed && annotation(new, EXPOSED).is_none() {
        return None;
    }
    let handover = Handover::new(case, old, new).ok()?;
    let exposure = handover.claims(&handover.places_of(&fresh), &request.user);
    (was_exposed || !exposure.is_empty()).then(|| handover.rewrite(&exposure).ok())?
}
