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
    /// Nobody in particular: is the path set aside for some writer?
    Anyone,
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
    /// Whether Git commonly declares these paths too, as it does a Secret's `data`. Such a rule
    /// sets nothing aside: it would otherwise shield every leftover key of every Secret.
    pub shares_paths: bool,
}

impl Rule {
    /// Compiles `rule`, which errors call `field`.
    pub fn new(rule: &AllowRule, field: &str) -> Result<Self, Invalid> {
        let lists = [&rule.users, &rule.groups, &rule.managers];
        let names_writers = lists.iter().any(|list| list.is_some());
        if names_writers && lists.iter().copied().flatten().all(Vec::is_empty) {
            return Err(Invalid::new(field, "its lists of writers are empty"));
        }
        if !names_writers
            && [&rule.kinds, &rule.names, &rule.paths]
                .iter()
                .all(|l| l.is_none())
        {
            return Err(Invalid::new(field, "is empty, and would allow everything"));
        }
        let [users, groups, managers] = lists.map(|list| {
            list.iter()
                .flatten()
                .map(|name| Wildcard::new(name))
                .collect()
        });
        let objects = Match {
            applications: None,
            kinds: rule.kinds.clone(),
            names: rule.names.clone(),
        };
        Ok(Self {
            selector: Selector::new(&objects, field)?,
            writers: names_writers.then_some(Writers {
                users,
                groups,
                managers,
            }),
            paths: parse_list(rule.paths.as_deref(), &format!("{field}.paths"), str::parse)?,
            shares_paths: rule.paths.is_none(),
        })
    }

    pub fn allows(&self, object: &Object, path: &[Segment], who: Who) -> bool {
        self.is_for(who) && self.selector.selects_object(object) && self.covers(path)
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
