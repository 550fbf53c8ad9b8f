//! Allow rules, each of which lets some writers edit some paths, indexed by user, group and field manager.

use super::Who;
use super::index::Names;
use super::rule::Rule;
use super::selector::Object;
use crate::object::Segment;

/// A set of allow rules. A look-up for one writer skips the rules that name only others.
#[derive(Debug, Default)]
pub(super) struct Rules {
    all: Vec<Rule>,
    /// The positions in `all` of the rules that name no writer. The indexes below hold positions too.
    for_everyone: Vec<usize>,
    users: Names,
    groups: Names,
    managers: Names,
}

impl FromIterator<Rule> for Rules {
    fn from_iter<I: IntoIterator<Item = Rule>>(rules: I) -> Self {
        let mut set = Self::default();
        for (position, rule) in rules.into_iter().enumerate() {
            if let Some(writers) = &rule.writers {
                for (file, names) in [
                    (&mut set.users, &writers.users),
                    (&mut set.groups, &writers.groups),
                    (&mut set.managers, &writers.managers),
                ] {
                    for name in names {
                        file.insert(name.key(), position);
                    }
                }
            } else {
                set.for_everyone.push(position);
            }
            set.all.push(rule);
        }
        set
    }
}

impl Rules {
    pub fn iter(&self) -> impl Iterator<Item = &Rule> {
        self.all.iter()
    }

    pub fn allow(&self, object: &Object, path: &[Segment], who: Who) -> bool {
        let allows = |&at: &usize| self.all.get(at).is_some_and(|it| it.allows(object, path, who));
        let any = |file: &Names, name: &str| file.find(name).any(allows);
        self.for_everyone.iter().any(allows)
            || match who {
                Who::User { name, groups } => {
                    any(&self.users, name) || groups.iter().any(|group| any(&self.groups, group))
                }
                Who::Managers(managers) => managers.iter().any(|name| any(&self.managers, name)),
                Who::Anyone => self.all.iter().any(|rule| rule.allows(object, path, who)),
            }
    }
}
