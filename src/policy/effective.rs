//! The policy of one object, and its ruling on each path.

use super::resource::{Exception, Policy};
use super::rule::Rule;
use super::{Grant, Leftovers, Mode, Scope, Target, Who};
use crate::object::Segment;

/// How strictly a path is held.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stance<'a> {
    pub mode: Mode,
    pub scope: Scope,
    pub leftovers: Leftovers,
    /// The policy behind it, as `ClusterDriftPolicy/prod`; none if a label or the flags alone are.
    pub policy: Option<&'a str>,
}

impl<'a> Stance<'a> {
    pub(super) fn raised_by(self, policy: &'a Policy) -> Self {
        let raised = Self {
            mode: self.mode.max(policy.mode.unwrap_or(self.mode)),
            scope: self.scope.max(policy.scope.unwrap_or(self.scope)),
            leftovers: self
                .leftovers
                .max(policy.leftovers.unwrap_or(self.leftovers)),
            policy: self.policy,
        };
        // The policy that set the mode is the one to name; any other, only for want of it.
        if raised.mode > self.mode || (raised != self && self.policy.is_none()) {
            return Self {
                policy: Some(&policy.title),
                ..raised
            };
        }
        raised
    }
}

/// What the policy says about one writer's edit of one path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ruling<'a> {
    /// The catalog or a cluster policy allows it: it is no finding.
    Allowed,
    /// It is a finding, and an exception passes it.
    Excepted(&'a Grant, Stance<'a>),
    /// It is a finding, held this strictly.
    Held(Stance<'a>),
}

/// The part of [`Policies`](super::Policies) that applies to one object at one time.
#[derive(Clone, Debug, Default)]
pub struct Effective<'a> {
    platform: Stance<'a>,
    allow: Vec<&'a Rule>,
    tenants: Vec<(&'a Policy, Vec<&'a Rule>)>,
    exceptions: Vec<&'a Exception>,
}

impl<'a> Effective<'a> {
    pub(super) fn new(platform: Stance<'a>, allow: Vec<&'a Rule>) -> Self {
        Self {
            platform,
            allow,
            ..Self::default()
        }
    }

    pub(super) fn tighten(&mut self, policy: &'a Policy, target: &Target) {
        let rules = policy
            .allow
            .iter()
            .filter(|rule| rule.selector.selects(target));
        self.tenants.push((policy, rules.collect()));
    }

    pub(super) fn except(&mut self, exception: &'a Exception) {
        self.exceptions.push(exception);
    }

    /// The stance for a path that no rule covers. No ruling is stricter.
    pub fn strictest(&self) -> Stance<'a> {
        self.tenants
            .iter()
            .fold(self.platform, |stance, (policy, _)| {
                stance.raised_by(policy)
            })
    }

    /// Rules on one leaf. The empty path is the whole object, as in a delete.
    pub fn ruling(&self, path: &[Segment], who: Who) -> Ruling<'a> {
        let allowed = |rules: &[&Rule]| rules.iter().any(|rule| rule.allows(path, who));
        if allowed(&self.allow) {
            return Ruling::Allowed;
        }
        let raising = self.tenants.iter().filter(|(_, rules)| !allowed(rules));
        let stance = raising.fold(self.platform, |stance, (policy, _)| {
            stance.raised_by(policy)
        });
        let exception = self.exceptions.iter().find(|exception| match who {
            Who::User { .. } => exception.rule.allows(path, who),
            Who::Managers(_) | Who::Anyone => exception.rule.covers(path),
        });
        match exception {
            Some(exception) => Ruling::Excepted(&exception.grant, stance),
            None => Ruling::Held(stance),
        }
    }
}
