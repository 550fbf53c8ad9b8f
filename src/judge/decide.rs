//! From leaves to a verdict: the policy rules on each, and the strictest outcome stands.

use std::cmp::Reverse;

use super::delta::{Advisory, Leaf, Nature, one_per_finding};
use super::{Decision, Inputs, Note, Operation, Request, Verdict};
use crate::argo::Provenance;
use crate::policy::{Grant, Mode, Ruling, Scope, Stance, Who};

/// What the policy makes of one leaf.
#[derive(Clone, Copy)]
pub(super) struct Sentence<'a> {
    pub decision: Decision,
    stance: Stance<'a>,
    grant: Option<&'a Grant>,
}

impl<'a> Sentence<'a> {
    pub fn new(decision: Decision, stance: Stance<'a>) -> Self {
        Self {
            decision,
            stance,
            grant: None,
        }
    }
}

/// The leaves that are findings. [`Decision::Exposed`] here means that the leaf should be.
pub(super) fn sentences<'l, 'a>(
    leaves: &'l [Leaf],
    request: &Request<'_>,
    inputs: &Inputs<'a>,
) -> Vec<(&'l Leaf, Sentence<'a>)> {
    let who = Who::User {
        name: &request.user,
        groups: &request.groups,
    };
    let sentence = |leaf: &'l Leaf| {
        let (grant, stance) = match inputs.policy.ruling(&leaf.path, who) {
            Ruling::Allowed => return None,
            Ruling::Excepted(grant, stance) => (Some(grant), stance),
            Ruling::Held(stance) => (None, stance),
        };
        let is_in_scope = match leaf.advisory {
            _ if leaf.nature == Nature::Routine => false,
            Some(Advisory::MayBeIgnored) => false,
            Some(Advisory::MayBeDeclared) => stance.scope == Scope::All,
            None => leaf.is_hidden() || stance.scope == Scope::All,
        };
        let decision = match stance.mode {
            Mode::Disabled => return None,
            _ if !is_in_scope => Decision::Recorded,
            _ if grant.is_some() => Decision::Excepted,
            Mode::Audit => Decision::Recorded,
            // After `kubectl replace --force` the delete has happened, so a create is never denied.
            Mode::Enforce if request.operation != Operation::Create => Decision::Denied,
            Mode::Expose | Mode::Enforce if leaf.is_hidden() && leaf.advisory.is_none() => {
                Decision::Exposed
            }
            Mode::Warn | Mode::Expose | Mode::Enforce => Decision::Warned,
        };
        Some((
            leaf,
            Sentence {
                decision,
                stance,
                grant: grant.filter(|_| is_in_scope),
            },
        ))
    };
    leaves.iter().filter_map(sentence).collect()
}

pub(super) fn verdict(
    mut sentences: Vec<(&Leaf, Sentence<'_>)>,
    baseline: Provenance,
    notes: Vec<Note>,
) -> Option<Verdict> {
    sentences.sort_by_key(|(_, sentence)| Reverse((sentence.decision, sentence.stance.mode)));
    let exception = sentences
        .iter()
        .find_map(|(_, sentence)| sentence.grant)
        .cloned();
    one_per_finding(&mut sentences);
    let Sentence {
        decision, stance, ..
    } = sentences.first()?.1;
    Some(Verdict {
        decision,
        mode: stance.mode,
        policy: stance.policy.map(str::to_owned),
        baseline,
        findings: sentences.iter().map(|(leaf, _)| leaf.finding()).collect(),
        decisive: sentences
            .iter()
            .filter(|(_, it)| it.decision == decision)
            .count(),
        exception,
        notes,
    })
}
