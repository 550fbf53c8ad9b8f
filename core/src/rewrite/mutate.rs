//! The mutating webhook's patch.
//!
//! It exposes an edit by recording it as applied by Argo CD, so that the next sync removes it. From a sync it
//! takes out exposed edits and leftovers, which are fields that were deleted in Git and that Kubernetes
//! keeps.

use json_patch::Patch;
use serde_json::Value;

use crate::argo::{EXPOSED, annotation, label_if_exposed};
use crate::json::Json;
use crate::judge::case::Case;
use crate::judge::edit::Edit;
use crate::judge::expose::{ExposePatch, check_writer};
use crate::judge::{Author, Decision, Inputs, Obstacle, Request, Verdict, author, decide};
use crate::policy::{Effective, Mode};

pub struct Mutation {
    pub patch: Patch,
    /// Set where the validating webhook will find nothing left to record.
    pub verdict: Option<Verdict>,
}

/// Whether [`mutate`] may have anything to do. `fix --expose` works in any mode, so even in `audit` a sync
/// may have exposed edits to remove.
pub fn may_mutate(request: &Request<'_>, policy: &Effective<'_>) -> bool {
    let strictness = policy.strictest();
    let may_end_exposure = || {
        request.names_sync_manager()
            && (request.old_object).is_some_and(|old| annotation(old, EXPOSED).is_some())
    };
    request.sub_resource.is_empty()
        && (strictness.may_rewrite() || (strictness.mode != Mode::Disabled && may_end_exposure()))
}

/// `None` if the request stays as it is.
pub fn mutate(request: &Request<'_>, inputs: &Inputs<'_>) -> Option<Mutation> {
    // This includes `enforce`, which exposes a create since it never denies one.
    let exposes = inputs.policy.strictest().mode >= Mode::Expose;
    if !may_mutate(request, &inputs.policy) {
        return None;
    }
    let (old, new) = request.versions()?;
    let case = || Case::new(inputs, &[old, Some(new)]);
    let author = author::of_request(request, inputs.installation, inputs.writers.pod).author;
    let (mut rewritten, verdict) = match author {
        Author::Sync => super::sync::clean(&case(), request, old?, new)?,
        Author::Kubernetes => return None,
        _ if exposes => (expose(&case(), request, author, old, new)?, None),
        _ => return None,
    };
    label_if_exposed(&mut rewritten);
    let patch = json_patch::diff(&new.to_value(), &rewritten);
    (!patch.0.is_empty()).then_some(Mutation { patch, verdict })
}

fn expose(
    case: &Case<'_>,
    request: &Request<'_>,
    author: Author,
    old: Option<Json<'_>>,
    new: Json<'_>,
) -> Option<Value> {
    let edit = Edit::of(case, request, author, old, new);
    let decisions = decide::decisions(&edit.leaves, request, author, case.inputs);
    let to_expose = decisions.iter().filter(|(_, decided)| decided.decision == Decision::Exposed);
    let mut fresh: Vec<_> = to_expose.map(|(leaf, _)| *leaf).collect();
    let was_exposed = old.is_some_and(|old| annotation(old, EXPOSED).is_some());
    if fresh.is_empty() && !was_exposed && annotation(new, EXPOSED).is_none() {
        return None;
    }
    match check_writer(case, request, author) {
        Ok(()) => {}
        Err(Obstacle::LooksLikeSync) => return None,
        // This writer's edits are not exposed. But a field that it overwrites must stop being exposed.
        Err(_) => fresh.clear(),
    }
    let patch = ExposePatch::new(case, old, new).ok()?;
    let exposure = patch.exposure(&patch.places_of(&fresh), &request.user);
    (was_exposed || !exposure.is_empty()).then(|| patch.rewrite(&exposure).ok())?
}
