//! The policy of one object, and its ruling on each path.

use jiff::Timestamp;

use super::resource::{Exception, Policy};
use super::rule::{Rule, Unproven};
use super::rules::Rules;
use super::selector::Object;
use super::{Catalog, Controllers, Grant, Leftovers, Mode, Scope, UnmanagedAction, Who};
use crate::object::{ObjectRef, Segment};

/// Keeps an exception far below the API server's limit on an object.
pub const MAX_NOTED_EDITS: usize = 500;

/// How strictly a path is held.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Strictness<'a> {
    pub mode: Mode,
    pub scope: Scope,
    pub leftovers: Leftovers,
    pub controllers: Controllers,
    pub unmanaged: UnmanagedAction,
    /// The policy behind it, as `ClusterDriftPolicy/prod`; none if a label or the flags alone are.
    pub policy: Option<&'a str>,
}

impl<'a> Strictness<'a> {
    /// Whether the mutating webhook has anything to do.
    pub fn may_rewrite(self) -> bool {
        self.mode >= Mode::Expose || self.leftovers == Leftovers::Remove
    }

    pub(super) fn raised_by(self, policy: &'a Policy) -> Self {
        let raised = Self {
            mode: self.mode.max(policy.mode.unwrap_or(self.mode)),
            scope: self.scope.max(policy.scope.unwrap_or(self.scope)),
            leftovers: self.leftovers.max(policy.leftovers.unwrap_or(self.leftovers)),
            controllers: self.controllers.max(policy.controllers.unwrap_or(self.controllers)),
            unmanaged: self.unmanaged.max(policy.unmanaged.unwrap_or(self.unmanaged)),
            policy: self.policy,
        };
        // The policy that set the mode is the one to name; any other, only for want of it.
        if raised.mode > self.mode || (raised != self && self.policy.is_none()) {
            return Self { policy: Some(&policy.title), ..raised };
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
    Excepted(&'a Grant, Strictness<'a>),
    /// It is a finding, held this strictly.
    Finding(Strictness<'a>),
}

/// Whether a live field was written under one of the exceptions in force.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExceptionMatch<'a> {
    Yes(&'a Grant),
    /// Its manager has written since the exception began, and the guard did not note this path.
    Maybe,
    No,
}

/// The part of [`Policies`](super::Policies) that applies to one object at one time.
#[derive(Clone, Debug, Default)]
pub struct Effective<'a> {
    pub(super) object: Object,
    pub(super) platform: Strictness<'a>,
    pub(super) catalog: Option<&'a Catalog>,
    /// The rules of the cluster policies.
    pub(super) allow: Vec<&'a Rules>,
    pub(super) tenants: Vec<&'a Policy>,
    pub(super) exceptions: Vec<&'a Exception>,
}

impl<'a> Effective<'a> {
    /// The strictness for a path that no rule covers. No ruling is stricter.
    pub fn strictest(&self) -> Strictness<'a> {
        self.tenants.iter().copied().fold(self.platform, Strictness::raised_by)
    }

    /// Rules on one leaf. The empty path is the whole object, as in a delete.
    pub fn ruling(&self, path: &[Segment], who: Who) -> Ruling<'a> {
        let object = &self.object;
        let catalog = self.catalog.map(|it| &*it.allow);
        let is_reserved_for_controller =
            matches!(who, Who::Anyone) && self.catalog_names(path, who);
        if is_reserved_for_controller
            || catalog.iter().chain(&self.allow).any(|rules| rules.allow(object, path, who))
        {
            return Ruling::Allowed;
        }
        let raises = |policy: &&Policy| !policy.allow.iter().any(|it| it.allows(object, path, who));
        let strictness =
            self.tenants.iter().copied().filter(raises).fold(self.platform, Strictness::raised_by);
        let exception = self.exceptions.iter().find(|exception| match who {
            Who::User { .. } => exception.rule.allows(object, path, who),
            Who::Managers(_) | Who::Anyone => exception.rule.covers(path),
        });
        match exception {
            Some(exception) => Ruling::Excepted(&exception.grant, strictness),
            None => Ruling::Finding(strictness),
        }
    }

    /// Whether there can be a path at which a controller is trusted.
    pub fn may_trust_controllers(&self) -> bool {
        self.platform.controllers == Controllers::Trust
    }

    /// Whether the catalog has the path as one that a controller writes under this manager's name.
    pub fn catalog_names(&self, path: &[Segment], who: Who) -> bool {
        self.catalog.is_some_and(|it| it.controllers.allow(&self.object, path, who))
    }

    /// `written_at` is the last write of the field's managers, of this field or of any other.
    pub fn exception_match(
        &self,
        object: &ObjectRef,
        path: &[Segment],
        written_at: impl Fn() -> Option<Timestamp>,
    ) -> ExceptionMatch<'a> {
        let mut exception_match = ExceptionMatch::No;
        for exception in self.exceptions.iter().filter(|it| it.rule.covers(path)) {
            let is_older = written_at()
                .zip(exception.created_at)
                .is_some_and(|(written, began)| written < began);
            match &exception.edits {
                Some(edits) if edits.cover(object, path) => {
                    return ExceptionMatch::Yes(&exception.grant);
                }
                _ if is_older => {}
                Some(_) => exception_match = ExceptionMatch::Maybe,
                // With no guard to note the edits, the time is all that there is.
                None => return ExceptionMatch::Yes(&exception.grant),
            }
        }
        exception_match
    }

    /// The exception of this name, if it is in force.
    pub fn grant(&self, name: &str) -> Option<&'a Grant> {
        self.exceptions.iter().map(|it| &it.grant).find(|it| it.name == name)
    }

    /// Whether a rule for `path` may allow a user whom it does not name: by a group, or were it valid.
    pub fn needs_more_than_user(&self, path: &[Segment]) -> bool {
        let tenants = self.tenants.iter().flat_map(|policy| &policy.allow);
        let mut rules = self.allow.iter().flat_map(|rules| rules.iter());
        let fits = |rule: &Rule| rule.may_allow(&self.object, path, &[]);
        let has_groups =
            |rule: &Rule| rule.writers.as_ref().is_some_and(|it| !it.groups.is_empty());
        rules.any(|rule| fits(rule).is_some_and(|it| it == Unproven::Broken || has_groups(rule)))
            || tenants.into_iter().any(|rule| fits(rule).is_some())
    }

    /// Whether `path` is worth adding to the status of the exception called `name`.
    pub fn lacks_edit(&self, name: &str, object: &ObjectRef, path: &[Segment]) -> bool {
        let exception = self.exceptions.iter().find(|it| it.grant.name == name);
        exception
            .and_then(|it| it.edits.as_ref())
            .is_none_or(|edits| !edits.cover(object, path) && edits.count() < MAX_NOTED_EDITS)
    }

    /// For a live field that is not [allowed](Ruling::Allowed): the rule that may be meant for it.
    pub fn unproven(&self, path: &[Segment], managers: &[&str]) -> Option<Unproven> {
        let fits = |rule: &Rule| rule.may_allow(&self.object, path, managers);
        let mut tenants = self.tenants.iter().flat_map(|policy| &policy.allow);
        (self.allow.iter().flat_map(|rules| rules.iter()))
            .find_map(fits)
            .or_else(|| tenants.find_map(fits).map(|_| Unproven::OfTenant))
    }
}
