//! A rule that lets some writers edit some paths.

use super::selector::{Invalid, Object, Selector, Wildcard, parse_list};
use super::spec::{AllowRule, Match};
use crate::object::{Pattern, Segment};

/// Whose edit a ruling is asked for.
#[derive(Clone, Copy, Debug)]
pub enum Who<'a> {
    /// The user of a request.
    User { name: &'a str, groups: &'a [String] },
    /// The managers that own a field of a live object. Any exception in force counts for them.
    Managers(&'a [&'a str]),
    /// No writer in particular. This asks whether the path is reserved for some writer, in which case a field
    /// there is not treated as a leftover (a field that was deleted in Git and that Kubernetes keeps).
    Anyone,
}

/// A rule that may have allowed an edit, although a live object cannot show that it did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unproven {
    /// It names users or groups, and an object names only field managers.
    ForUsers,
    /// It is invalid, so what it was meant to allow is unknown.
    Broken,
    /// It is in a namespace's own policy, which cannot loosen the mode that is set for the cluster.
    OfTenant,
}

#[derive(Clone, Debug)]
pub(super) struct Writers {
    pub users: Vec<Wildcard>,
    pub groups: Vec<Wildcard>,
    pub managers: Vec<Wildcard>,
}

/// An allow rule, or what an exception grants.
#[derive(Clone, Debug)]
pub(super) struct Rule {
    pub selector: Selector,
    /// `None` is everyone.
    pub writers: Option<Writers>,
    /// Empty is the whole object.
    paths: Vec<Pattern>,
    /// Whether Git commonly declares these paths too, as it does a Secret's `data`. Such a rule reserves
    /// nothing for `Who::Anyone`. Otherwise no key of any Secret would ever count as a leftover.
    pub shares_paths: bool,
    /// It did not compile. It allows nothing, and may have been meant to allow any path.
    is_broken: bool,
}

impl Rule {
    /// Compiles `rule`, which errors call `field`.
    pub fn new(rule: &AllowRule, field: &str) -> Result<Self, Invalid> {
        let lists = [&rule.users, &rule.groups, &rule.managers];
        let names_writers = lists.iter().any(|list| list.is_some());
        if names_writers && lists.iter().copied().flatten().all(Vec::is_empty) {
            return Err(Invalid::new(field, "its lists of writers are empty"));
        }
        if !names_writers && [&rule.kinds, &rule.names, &rule.paths].iter().all(|l| l.is_none()) {
            return Err(Invalid::new(field, "is empty, and would allow everything"));
        }
        let [users, groups, managers] =
            lists.map(|list| list.iter().flatten().map(|name| Wildcard::new(name)).collect());
        let objects =
            Match { applications: None, kinds: rule.kinds.clone(), names: rule.names.clone() };
        Ok(Self {
            selector: Selector::new(&objects, field)?,
            writers: names_writers.then_some(Writers { users, groups, managers }),
            paths: parse_list(rule.paths.as_deref(), &format!("{field}.paths"), str::parse)?,
            shares_paths: rule.paths.is_none(),
            is_broken: false,
        })
    }

    /// What remains of a `rule` that does not compile: its objects and writers, if those do.
    pub fn broken(rule: &AllowRule) -> Self {
        let without_paths = AllowRule { paths: None, ..rule.clone() };
        let (selector, writers) =
            Self::new(&without_paths, "").map(|it| (it.selector, it.writers)).unwrap_or_default();
        Self { selector, writers, paths: Vec::new(), shares_paths: false, is_broken: true }
    }

    /// Why it may have allowed the edit of a live field that `managers` own, if it may.
    pub fn may_allow(
        &self,
        object: &Object,
        path: &[Segment],
        managers: &[&str],
    ) -> Option<Unproven> {
        let names_no_manager = (self.writers.as_ref()).is_some_and(|it| it.managers.is_empty());
        let fits = (names_no_manager || self.is_for(Who::Managers(managers)))
            && self.selector.selects_object(object)
            && self.covers(path);
        fits.then_some(if self.is_broken { Unproven::Broken } else { Unproven::ForUsers })
    }

    pub fn allows(&self, object: &Object, path: &[Segment], who: Who) -> bool {
        // A broken rule still reserves its paths, so that nothing it was meant to protect is removed.
        (!self.is_broken || matches!(who, Who::Anyone))
            && self.is_for(who)
            && self.selector.selects_object(object)
            && self.covers(path)
    }

    pub fn covers(&self, path: &[Segment]) -> bool {
        self.paths.is_empty() || self.paths.iter().any(|pattern| pattern.covers(path))
    }

    fn is_for(&self, who: Who) -> bool {
        let Some(writers) = &self.writers else {
            return true;
        };
        let lists = |list: &[Wildcard], name: &str| list.iter().any(|it| it.matches(name));
        match who {
            Who::User { name, groups } => {
                lists(&writers.users, name) || groups.iter().any(|it| lists(&writers.groups, it))
            }
            Who::Managers(managers) => managers.iter().any(|it| lists(&writers.managers, it)),
            Who::Anyone => !self.shares_paths,
        }
    }
}
