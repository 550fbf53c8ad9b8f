//! The policy of one object, and its ruling on each path.
//!
//! The platform's settings come from the flags, the namespace's label and the cluster policies. A tenant's
//! policy is a DriftPolicy in the object's namespace, which can only make them stricter. The catalog holds
//! the built-in allow rules for well-known controllers. An exception lets named users edit for a limited
//! time.

use jiff::Timestamp;

use super::resource::{Exception, Policy};
use super::rule::{Rule, Unproven};
use super::rules::Rules;
use super::selector::Object;
use super::{Catalog, Controllers, Grant, Leftovers, Mode, Scope, UnmanagedAction, Who};
use crate::object::{ObjectRef, Segment};

/// The most edited paths that the guard notes in an exception's status. This keeps the exception far below
/// the API server's limit on an object's size.
pub const MAX_NOTED_EDITS: usize = 500;

/// The settings that apply to a path. In each, a greater value is stricter.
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
        // The policy that raised the mode is named. One that raised another setting is named only if no
        // policy is named yet.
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

    /// Rules on an edit of `path` by `who`. The empty path is the whole object, as in a delete.
    pub fn ruling(&self, path: &[Segment], who: Who) -> Ruling<'a> {
        let object = &self.object;
        let catalog = self.catalog.map(|it| &*it.allow);
        // `Who::Anyone` asks whether some writer may set the path, and a well-known controller may.
        let is_reserved_for_controller =
            matches!(who, Who::Anyone) && self.catalog_names(path, who);
        if is_reserved_for_controller
            || catalog.iter().chain(&self.allow).any(|rules| rules.allow(object, path, who))
        {
            return Ruling::Allowed;
        }
        // A tenant's allow rule only cancels what that tenant's own policy raised.
        let raises = |policy: &&Policy| !policy.allow.iter().any(|it| it.allows(object, path, who));
        let strictness =
            self.tenants.iter().copied().filter(raises).fold(self.platform, Strictness::raised_by);
        // Without a user, an exception cannot be held to its users, and only has to cover the path.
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

    /// Whether the live field at `path` was written under an exception. managedFields have no time for one
    /// field, so `written_at` is the last write of its managers to any field.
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

    /// Whether a user's name is too little to tell if a rule allows `path`. That is so if a rule for the path
    /// names groups, is invalid, or is a tenant's.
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

    /// For a live field that no rule is known to allow: why a rule may have allowed its edit all the same.
    /// A rule may name users, for example, and an object names only field managers.
    pub fn unproven(&self, path: &[Segment], managers: &[&str]) -> Option<Unproven> {
        let fits = |rule: &Rule| rule.may_allow(&self.object, path, managers);
        let mut tenants = self.tenants.iter().flat_map(|policy| &policy.allow);
        (self.allow.iter().flat_map(|rules| rules.iter()))
            .find_map(fits)
            .or_else(|| tenants.find_map(fits).map(|_| Unproven::OfTenant))
    }
}
