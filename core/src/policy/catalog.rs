//! The allow rules for well-known controllers, read from `catalog.yaml`.
//!
//! An allow rule says that some writers may edit some paths. The guard knows a writer by its user name. A
//! scan sees no users, and knows it by its field manager. The top of `catalog.yaml` describes each key.

use std::sync::{Arc, LazyLock};

use serde::Deserialize;

use super::rule::Rule;
use super::rules::Rules;
use super::selector::Invalid;
use super::spec::AllowRule;
use crate::argo::Installation;

/// Stands for the start of a user name in the namespace that an entry's controller runs in.
const ACCOUNT: &str = "{account}";

/// Stands for Argo CD's namespace, among an entry's `namespaces`.
const ARGOCD: &str = "{argocd}";

/// One controller.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Entry {
    pub name: String,
    /// Empty for an entry that has no `users`.
    #[serde(default)]
    pub namespaces: Vec<String>,
    /// Why the entry ships switched off.
    pub opt_in: Option<String>,
    /// Empty for a controller that the guard recognizes by its RBAC rights, so that only scans need the
    /// entry.
    #[serde(default)]
    pub users: Vec<String>,
    managers: Vec<String>,
    /// Where the identity can be checked.
    #[cfg_attr(not(test), expect(dead_code, reason = "it is there for the file's readers"))]
    pub sources: Vec<String>,
    pub rules: Vec<EntryRule>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct EntryRule {
    pub users: Option<Vec<String>>,
    managers: Option<Vec<String>>,
    kinds: Option<Vec<String>>,
    names: Option<Vec<String>>,
    /// Only for objects in the controller's own namespace.
    #[serde(default)]
    at_home: bool,
    /// Git often declares these paths too, so a field here that was deleted in Git still counts as left over.
    #[serde(default)]
    shared: bool,
    paths: Vec<String>,
}

/// How an installation departs from the catalog as shipped.
#[derive(Clone, Debug, Default)]
pub struct Switches {
    /// Entries to switch on.
    pub enable: Vec<String>,
    /// Entries to switch off; `all` is every entry that `enable` does not name.
    pub disable: Vec<String>,
    /// Entries with the namespace that their controller runs in. Several for one entry add up.
    pub moves: Vec<(String, String)>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the catalog has no entry {name:?}; it has {known}")]
    UnknownEntry { name: String, known: String },
    #[error("the catalog entry {0} is both enabled and disabled")]
    Contradiction(String),
    #[error("{0:?} is not the name of a namespace")]
    Namespace(String),
    #[error("the built-in catalog is malformed: {0}")]
    Malformed(String),
}

/// The rules of the entries that are switched on.
#[derive(Clone, Debug)]
pub struct Catalog {
    pub(super) allow: Arc<Rules>,
    /// The rules without users. They tell a scan whose fields are a controller's.
    pub(super) controllers: Arc<Rules>,
    switches: Switches,
}

impl Default for Catalog {
    fn default() -> Self {
        static SHIPPED: LazyLock<Catalog> = LazyLock::new(|| {
            let shipped = Catalog::new(&[Installation::DEFAULT_NAMESPACE], &Switches::default());
            shipped.unwrap_or_else(|_| Catalog {
                allow: Arc::default(),
                controllers: Arc::default(),
                switches: Switches::default(),
            })
        });
        SHIPPED.clone()
    }
}

impl Catalog {
    pub fn new(argocd_namespaces: &[&str], switches: &Switches) -> Result<Self, Error> {
        let entries = entries()?;
        switches.check(&entries)?;
        let mut rules = Vec::new();
        for entry in entries.iter().filter(|entry| switches.is_on(entry)) {
            for namespace in switches.namespaces(entry, argocd_namespaces) {
                for rule in &entry.rules {
                    let rule = entry.compile(rule, namespace);
                    rules.push(rule.map_err(|error| Error::Malformed(error.to_string()))?);
                }
            }
        }
        let has_users = |rule: &Rule| rule.writers.as_ref().is_some_and(|it| !it.users.is_empty());
        let (allow, controllers): (Vec<_>, Vec<_>) = rules.into_iter().partition(has_users);
        let [allow, controllers] = [allow, controllers].map(|it| Arc::new(Rules::from_iter(it)));
        Ok(Self { allow, controllers, switches: switches.clone() })
    }

    /// The same, with Argo CD's own entries in the namespaces that it was found in.
    pub fn for_argocd_in(&self, namespaces: &[&str]) -> Self {
        Self::new(namespaces, &self.switches).unwrap_or_else(|_| self.clone())
    }
}

pub(super) fn entries() -> Result<Vec<Entry>, Error> {
    serde_saphyr::from_str(include_str!("catalog.yaml"))
        .map_err(|error| Error::Malformed(error.to_string()))
}

impl Entry {
    fn compile(&self, rule: &EntryRule, namespace: &str) -> Result<Rule, Invalid> {
        let account = format!("system:serviceaccount:{namespace}");
        let users = rule.users.as_ref().unwrap_or(&self.users).iter();
        let allow = AllowRule {
            users: Some(users.map(|user| user.replace(ACCOUNT, &account)).collect()),
            groups: None,
            managers: Some(rule.managers.as_ref().unwrap_or(&self.managers).clone()),
            kinds: rule.kinds.clone(),
            names: rule.names.clone(),
            paths: Some(rule.paths.clone()),
        };
        let mut compiled = Rule::new(&allow, &self.name)?;
        compiled.selector.namespace = rule.at_home.then(|| namespace.to_owned());
        compiled.shares_paths = rule.shared;
        Ok(compiled)
    }
}

impl Switches {
    fn is_on(&self, entry: &Entry) -> bool {
        let disabled = self.disable.iter().any(|name| *name == entry.name || name == "all");
        let moved = self.moves.iter().any(|(name, _)| *name == entry.name);
        // Whoever says where a controller runs wants its entry.
        let wanted = moved && !self.disable.contains(&entry.name);
        self.enable.contains(&entry.name) || wanted || (entry.opt_in.is_none() && !disabled)
    }

    /// Where the entry's controller runs; one empty name if the entry does not say.
    fn namespaces<'a>(&'a self, entry: &'a Entry, argocd: &[&'a str]) -> Vec<&'a str> {
        let own = self.moves.iter().filter(|(name, _)| *name == entry.name);
        let moved: Vec<&str> = own.map(|(_, namespace)| namespace.as_str()).collect();
        let shipped = entry
            .namespaces
            .iter()
            .flat_map(|it| if it == ARGOCD { argocd.to_vec() } else { vec![it.as_str()] });
        let known = [moved, shipped.collect()].into_iter().find(|list| !list.is_empty());
        known.unwrap_or(vec![""])
    }

    fn check(&self, entries: &[Entry]) -> Result<(), Error> {
        let find = |name: &String| {
            entries.iter().find(|entry| entry.name == *name).ok_or_else(|| Error::UnknownEntry {
                name: name.clone(),
                known: Vec::from_iter(entries.iter().map(|it| it.name.as_str())).join(", "),
            })
        };
        for name in self.enable.iter().chain(self.disable.iter().filter(|name| *name != "all")) {
            find(name)?;
            if self.enable.contains(name) && self.disable.contains(name) {
                return Err(Error::Contradiction(name.clone()));
            }
        }
        for (name, namespace) in &self.moves {
            find(name)?;
            // A `*` would match every namespace, so any tenant could create an account of that name.
            let plain = |c| matches!(c, 'a'..='z' | '0'..='9' | '-');
            if namespace.is_empty() || !namespace.chars().all(plain) {
                return Err(Error::Namespace(namespace.clone()));
            }
        }
        Ok(())
    }
}
