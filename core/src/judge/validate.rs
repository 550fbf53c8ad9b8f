//! The validating webhook's verdict on one request.
//!
//! A leaf is one field that the request makes differ from Git. An edit is exposed if the mutating webhook,
//! which runs first, has recorded it as Argo CD's, so that the next sync removes it.

use std::cell::LazyCell;
use std::collections::HashMap;

use super::author::{self, PodLookup, Reason, Requester};
use super::case::{Case, Unreadable};
use super::checksum::{Checksums, MAX_CHECKSUMS, checksum};
use super::decide::{self, LeafDecision};
use super::edit::Edit;
use super::expose::{self, ExposePatch};
use super::tamper::TamperCheck;
use super::{
    Author, Decision, Inputs, Note, Obstacle, Operation, Request, Takeover, Verdict, leftover,
    scale,
};
use crate::argo::{EXPOSED, Exposure, annotation, service_account};
use crate::compare::{Change, Finding, Leaf, LeafKind, Visibility};
use crate::json::Json;
use crate::kinds::severity;
use crate::object::{Lookup, Path};
use crate::policy::Mode;

/// The verdict on a request, and what the guard keeps of it in its history of edits for later scans.
#[derive(Default)]
pub struct Judgement {
    /// `None` if it has no findings.
    pub verdict: Option<Verdict>,
    /// What only a rule for this user allows.
    pub allowed: Vec<Finding>,
    /// Where it leads toward Git.
    pub undone: Vec<Path>,
    /// The checksums of the drift that it takes out of lists without keys, such as `tolerations`.
    pub removed_parts: Checksums,
    /// The checksums of what it writes, by the path of each finding that has them.
    pub checksums: HashMap<Path, Checksums>,
    /// The fields that it takes from other field managers.
    pub takeovers: Vec<Takeover>,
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
    let requester = author::of_request(request, inputs.installation, inputs.writers.pod);
    let author = requester.author;
    let mut judgement = match (author, request.operation) {
        (_, Operation::Connect) => return Judgement::default(),
        (Author::Kubernetes, _) if requester.is_known_account() => return Judgement::default(),
        (Author::Sync, _) => {
            let mut verdict = leftover::record(request, case);
            if verdict.is_none() && !requester.is_known_account() {
                verdict = presumed_sync(&case(), request);
            }
            verdict.into()
        }
        (_, Operation::Delete) => {
            conclude(request, author, inputs, deletion(request, inputs)).into()
        }
        _ if request.is_scale() => {
            let edit =
                scale::edit(&case(), request).unwrap_or_else(|reason| Edit::unreadable(&reason));
            conclude(request, author, inputs, edit).into()
        }
        _ => match request.versions() {
            Some((old, new)) => write(&case(), request, author, old, new),
            None => {
                conclude(request, author, inputs, Edit::unreadable(&Unreadable::NoObject)).into()
            }
        },
    };
    if let Some(verdict) = &mut judgement.verdict {
        explain(verdict, request, &requester, inputs);
    }
    judgement
}

/// Adds what the reader of `verdict` needs to know about its author and its limits.
fn explain(
    verdict: &mut Verdict,
    request: &Request<'_>,
    requester: &Requester,
    inputs: &Inputs<'_>,
) {
    let is_denied = verdict.decision == Decision::Denied;
    let notes = &mut verdict.notes;
    if requester.needs_lookup() {
        verdict.author = None;
    }
    let is_unknown_user = inputs.installation.identify(&request.user).is_none();
    if requester.author != Author::Sync && request.names_sync_manager() && is_unknown_user {
        notes.push(Note::UnknownArgoUser);
    }
    match requester.reason {
        Reason::Presumed => notes.push(Note::Presumed),
        Reason::Pod(PodLookup::Failed) => notes.push(Note::LookupFailed),
        _ => {}
    }
    if is_denied && service_account(&request.user).is_some() {
        notes.extend(requester.failed_test().map(Note::FailedTest));
    }
    if is_denied && inputs.lacks_application() {
        notes.push(Note::NoApplication);
    }
    let tampers = verdict.findings.iter().any(|it| it.change == Change::Tampered);
    if tampers
        && request.dry_run
        && verdict.mode == Mode::Enforce
        && verdict.decision == Decision::Warned
    {
        notes.push(Note::DryRunTampers);
    }
}

/// The record of what passes for a sync without proof. Its findings are marked routine, and so never denied,
/// since they most likely come from Git. A dry run gets none, since Argo CD's diffs send them all the time.
fn presumed_sync(case: &Case<'_>, request: &Request<'_>) -> Option<Verdict> {
    if request.dry_run {
        return None;
    }
    let mut leaves = match request.versions() {
        Some((old, new)) => {
            let mut leaves = Edit::of(case, request, Author::Sync, old, new).leaves;
            // Every sync rewrites last-applied or managedFields, so that is reported only if nothing else is.
            if let Some(old) = old
                && leaves.is_empty()
            {
                leaves = TamperCheck::new(case, old, new).tampering(false);
            }
            leaves
        }
        None => deletion(request, case.inputs).leaves,
    };
    for leaf in &mut leaves {
        leaf.kind = LeafKind::Routine;
    }
    conclude(request, Author::Sync, case.inputs, Edit { leaves, ..Edit::default() })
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
fn conclude(
    request: &Request<'_>,
    author: Author,
    inputs: &Inputs<'_>,
    mut edit: Edit,
) -> Option<Verdict> {
    let mut decisions = decide::decisions(&edit.leaves, request, author, inputs);
    if !demote_unexposed(&mut decisions, &Exposure::default()).is_empty() {
        edit.notes.push(Note::NotExposed(Obstacle::NoBaseline));
    }
    decide::verdict(decisions, Some(author), inputs.provenance(), edit.notes)
}

fn write(
    case: &Case<'_>,
    request: &Request<'_>,
    author: Author,
    old: Option<Json<'_>>,
    new: Json<'_>,
) -> Judgement {
    let Edit { mut leaves, mut notes, undone, takeovers } =
        Edit::of(case, request, author, old, new);
    let involves_exposure =
        [old, Some(new)].into_iter().flatten().any(|it| annotation(it, EXPOSED).is_some());
    let patch = LazyCell::new(|| ExposePatch::new(case, old, new));
    // The bookkeeping is the mutating webhook's work only if computing it again gives the same.
    let is_rewrite = involves_exposure
        && request.sub_resource.is_empty()
        && patch.as_ref().is_ok_and(|patch| patch.is_done(&request.user));
    if let Some(old) = old {
        let tampering = TamperCheck::new(case, old, new).tampering(is_rewrite);
        leaves.retain(|leaf| tampering.iter().all(|tampered| tampered.path != leaf.path));
        leaves.extend(tampering);
    }
    let mut decisions = decide::decisions(&leaves, request, author, case.inputs);
    let exposure = if is_rewrite { Exposure::of(new) } else { Exposure::default() };
    let unexposed = demote_unexposed(&mut decisions, &exposure);
    if !unexposed.is_empty() {
        notes.push(Note::NotExposed(if request.sub_resource.is_empty() {
            match (expose::check_writer(case, request, author), patch.as_ref()) {
                (Err(obstacle), _) | (_, Err(&obstacle)) => obstacle,
                (Ok(()), Ok(patch)) => patch.obstacle(&unexposed, &request.user),
            }
        } else {
            Obstacle::Subresource
        }));
    }
    let passes_some = decisions.len() < leaves.len();
    let verdict = decide::verdict(decisions, Some(author), case.inputs.provenance(), notes);
    let mut judgement = Judgement::from(verdict);
    if judgement.verdict.as_ref().is_some_and(|it| it.decision == Decision::Denied) {
        return judgement;
    }
    if passes_some {
        judgement.allowed = decide::allowed_for_user(&leaves, request, case.inputs);
    }
    Judgement {
        undone,
        checksums: checksums(case, &leaves, new, &takeovers.earlier_parts),
        removed_parts: takeovers.removed_parts,
        takeovers: takeovers.taken,
        ..judgement
    }
}

/// The checksums of `leaves` by finding. Those in `earlier` are left out: they are of list items that were
/// there before, and that this write has at most moved.
fn checksums(
    case: &Case<'_>,
    leaves: &[Leaf],
    new: Json<'_>,
    earlier: &Checksums,
) -> HashMap<Path, Checksums> {
    let values = Lookup::new(new, case.shape());
    let mut by_finding = HashMap::<Path, Checksums>::new();
    for leaf in leaves {
        let is_content = leaf.kind != LeafKind::Routine
            && matches!(leaf.change, Change::Added | Change::Changed | Change::Removed);
        if is_content && let Some(checksum) = checksum(case, &values, leaf) {
            let checksums = by_finding.entry(leaf.reported_path().into()).or_default();
            if !earlier.contains(&checksum) {
                checksums.insert(checksum);
            }
        }
    }
    by_finding.retain(|_, checksums| checksums.len() <= MAX_CHECKSUMS);
    by_finding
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
