//! Turns a request's leaves, the single fields that it makes differ from Git, into a verdict. The policy
//! rules on each leaf, and the strictest outcome stands.

use std::cmp::Reverse;

use super::{Author, Decision, Inputs, Note, Operation, Request, Verdict};
use crate::argo::Provenance;
use crate::compare::{Advisory, Change, Finding, Leaf, LeafKind, findings, one_per_finding};
use crate::policy::{Controllers, Grant, Mode, Ruling, Scope, Strictness, Unproven, Who};

/// What the policy makes of one leaf.
#[derive(Clone, Copy)]
pub struct LeafDecision<'a> {
    pub decision: Decision,
    strictness: Strictness<'a>,
    /// The time-limited exception that let the leaf pass.
    grant: Option<&'a Grant>,
}

impl<'a> LeafDecision<'a> {
    pub fn new(decision: Decision, strictness: Strictness<'a>) -> Self {
        Self { decision, strictness, grant: None }
    }
}

/// The decision on each leaf that the policy looks at and does not allow. [`Decision::Exposed`] here means
/// only that the leaf should be exposed.
pub fn decisions<'l, 'a>(
    leaves: &'l [Leaf],
    request: &Request<'_>,
    author: Author,
    inputs: &Inputs<'a>,
) -> Vec<(&'l Leaf, LeafDecision<'a>)> {
    let who = Who::User { name: &request.user, groups: &request.groups };
    let decided = |leaf: &'l Leaf| {
        let (grant, strictness) = match inputs.policy.ruling(&leaf.path, who) {
            Ruling::Allowed => return None,
            Ruling::Excepted(grant, strictness) => (Some(grant), strictness),
            Ruling::Finding(strictness) => (None, strictness),
        };
        // A leaf out of scope is at most recorded. `advisory` says why a leaf may be no drift at all.
        let is_in_scope = match leaf.advisory {
            _ if leaf.kind == LeafKind::Routine => false,
            Some(Advisory::MayBeIgnored) => false,
            Some(Advisory::MayBeDeclared | Advisory::ForRollback) => strictness.scope == Scope::All,
            None => leaf.is_hidden() || strictness.scope == Scope::All,
        };
        let is_tampering = leaf.change == Change::Tampered;
        let passes = author == Author::Kubernetes
            || (author.is_program() && strictness.controllers == Controllers::Trust);
        let decision = match strictness.mode {
            Mode::Disabled => return None,
            // A plain program passes too, but is recorded, since nothing shows that it is meant to write.
            _ if passes && author != Author::Program && !is_tampering => Decision::Trusted,
            _ if passes || !is_in_scope => Decision::Recorded,
            _ if grant.is_some() => Decision::Excepted,
            Mode::Audit => Decision::Recorded,
            // `kubectl diff` rewrites last-applied and drops Argo CD's tracking mark, and stores neither.
            _ if is_tampering && request.dry_run => Decision::Warned,
            // After `kubectl replace --force` the delete has happened, so a create is never denied.
            Mode::Enforce if request.operation != Operation::Create => Decision::Denied,
            Mode::Expose | Mode::Enforce if leaf.is_hidden() && leaf.advisory.is_none() => {
                Decision::Exposed
            }
            Mode::Warn | Mode::Expose | Mode::Enforce => Decision::Warned,
        };
        let grant = if decision == Decision::Excepted { grant } else { None };
        Some((leaf, LeafDecision { decision, strictness, grant }))
    };
    leaves.iter().filter_map(decided).collect()
}

/// The findings that only a rule for this user allows. They are kept in the guard's history, since a scan
/// cannot tell the user from the object.
pub fn allowed_for_user(
    leaves: &[Leaf],
    request: &Request<'_>,
    inputs: &Inputs<'_>,
) -> Vec<Finding> {
    let who = Who::User { name: &request.user, groups: &request.groups };
    findings(leaves.iter().filter(|leaf| {
        leaf.is_hidden()
            && inputs.policy.unproven(&leaf.path, &[]) == Some(Unproven::ForUsers)
            && inputs.policy.ruling(&leaf.path, who) == Ruling::Allowed
    }))
}

pub fn verdict(
    mut decisions: Vec<(&Leaf, LeafDecision<'_>)>,
    author: Option<Author>,
    baseline: Provenance,
    notes: Vec<Note>,
) -> Option<Verdict> {
    decisions.sort_by_key(|(_, decided)| Reverse((decided.decision, decided.strictness.mode)));
    let exception = decisions.iter().find_map(|(_, decided)| decided.grant).cloned();
    one_per_finding(&mut decisions);
    let excepted = decisions.iter().filter_map(|(leaf, decided)| {
        Some((decided.grant?.name.clone(), leaf.reported_path().into()))
    });
    let LeafDecision { decision, strictness, .. } = decisions.first()?.1;
    Some(Verdict {
        decision,
        author,
        mode: strictness.mode,
        policy: strictness.policy.map(str::to_owned),
        baseline,
        findings: decisions.iter().map(|(leaf, _)| leaf.finding()).collect(),
        decisions: decisions.iter().map(|(_, it)| it.decision).collect(),
        decisive: decisions.iter().filter(|(_, it)| it.decision == decision).count(),
        exception,
        excepted: excepted.collect(),
        notes,
    })
}
