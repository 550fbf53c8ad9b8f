//! Argo CD's `ignoreDifferences`: the fields that an Application's owners chose to leave alone.

mod jq;
mod system;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde::{Deserialize, Deserializer};

use super::Glob;
use crate::json::Json;
use crate::json::text::{printable, quoted, shortened};
use crate::object::ObjectRef;

/// One entry of `ignoreDifferences`, as written.
#[derive(Clone, Debug, Default, Deserialize, Hash, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct IgnoreDifference {
    group: String,
    kind: String,
    name: String,
    namespace: String,
    #[serde(deserialize_with = "null_as_empty")]
    json_pointers: Vec<String>,
    #[serde(deserialize_with = "null_as_empty")]
    jq_path_expressions: Vec<String>,
    #[serde(deserialize_with = "null_as_empty")]
    managed_fields_managers: Vec<String>,
}

fn null_as_empty<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// The compiled rules of one Application, or of the whole Argo CD.
#[derive(Clone, Debug, Default)]
pub struct IgnoreRules {
    rules: Vec<Arc<Rule>>,
    unusable: Vec<String>,
}

#[derive(Debug)]
struct Rule {
    group: Glob,
    kind: Glob,
    name: String,
    namespace: String,
    pointers: Vec<Vec<String>>,
    expressions: Vec<jq::Expression>,
    managers: Vec<String>,
    /// Part of the rule cannot be run here. Argo CD may run it, so it may ignore more than is known.
    is_incomplete: bool,
}

impl IgnoreRules {
    pub fn new(entries: &[IgnoreDifference]) -> Self {
        let mut rules = Self::default();
        for entry in entries {
            rules.add(entry);
        }
        rules
    }

    /// A sentence for each pointer, expression or key that could not be compiled.
    pub fn unusable(&self) -> &[String] {
        &self.unusable
    }

    fn add(&mut self, entry: &IgnoreDifference) {
        let (mut pointers, refused) = (Vec::new(), self.unusable.len());
        // Argo CD ignores `/status` for every kind. driftlock never looks at the status, and keeping the
        // pointer would give every object a rule to evaluate.
        for pointer in entry.json_pointers.iter().filter(|p| *p != "/status") {
            match tokens(pointer) {
                Some(tokens) => pointers.push(tokens),
                None => self.refuse("JSON pointer", pointer, "does not start with a slash"),
            }
        }
        let mut expressions = Vec::new();
        for text in &entry.jq_path_expressions {
            match jq::Expression::compile(text) {
                Ok(expression) => expressions.push(expression),
                Err(refusal) => self.refuse("jq expression", text, &refusal.to_string()),
            }
        }
        let managers = entry.managed_fields_managers.clone();
        let is_incomplete = self.unusable.len() > refused;
        if pointers.is_empty() && expressions.is_empty() && managers.is_empty() && !is_incomplete {
            return;
        }
        self.rules.push(Arc::new(Rule {
            group: Glob::new(&entry.group),
            kind: Glob::new(&entry.kind),
            name: entry.name.clone(),
            namespace: entry.namespace.clone(),
            pointers,
            expressions,
            managers,
            is_incomplete,
        }));
    }

    /// Adds a rule of which only the kinds are known.
    fn add_unreadable(&mut self, group: &str, kind: &str) {
        self.rules.push(Arc::new(Rule {
            group: Glob::new(group),
            kind: Glob::new(kind),
            name: String::new(),
            namespace: String::new(),
            pointers: Vec::new(),
            expressions: Vec::new(),
            managers: Vec::new(),
            is_incomplete: true,
        }));
    }

    /// Those that match `object`.
    pub fn matching(&self, object: &ObjectRef) -> Ignores {
        let rules = self.rules.iter().filter(|rule| rule.matches(object));
        Ignores { rules: rules.cloned().collect() }
    }

    fn refuse(&mut self, what: &str, text: &str, reason: &str) {
        let (text, reason) = (quoted(&shortened(text, 120)), printable(reason));
        self.unusable.push(format!("the {what} {text} {reason}"));
    }
}

impl Rule {
    fn matches(&self, object: &ObjectRef) -> bool {
        self.kind.matches(&object.kind)
            && self.group.matches(object.group())
            && (self.name.is_empty() || self.name == object.name)
            && (self.namespace.is_empty() || self.namespace == object.namespace)
    }
}

fn tokens(pointer: &str) -> Option<Vec<String>> {
    let unescape = |token: &str| token.replace("~1", "/").replace("~0", "~");
    Some(pointer.strip_prefix('/')?.split('/').map(unescape).collect())
}

/// The rules that match one object.
#[derive(Clone, Debug, Default)]
pub struct Ignores {
    rules: Vec<Arc<Rule>>,
}

/// What the rules select in one object.
pub struct Selected {
    /// As JSON pointer tokens. A location need not exist, and is never the whole object.
    pub locations: Vec<Vec<String>>,
    /// A rule could not be run, so that any other place may be ignored too.
    pub is_incomplete: bool,
}

impl Ignores {
    /// An Application's rules and those of `argocd-cm` add up.
    pub fn and(mut self, other: Self) -> Self {
        self.rules.extend(other.rules);
        self
    }

    pub fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    /// As in Argo CD, a jq expression that fails on this object selects nothing. All expressions share one
    /// limit on their steps, since they may run while the API server waits.
    pub fn select(&self, object: Json<'_>) -> Selected {
        let mut budget = jq::Budget::default();
        let mut locations = Vec::new();
        for rule in &self.rules {
            locations.extend_from_slice(&rule.pointers);
            for expression in &rule.expressions {
                locations.extend(expression.paths(object, &mut budget).unwrap_or_default());
            }
        }
        locations.retain(|location| !location.is_empty());
        Selected {
            locations,
            is_incomplete: budget.is_spent() || self.rules.iter().any(|it| it.is_incomplete),
        }
    }

    /// The field managers whose changes to declared fields are ignored.
    pub fn managers(&self) -> impl Iterator<Item = &str> {
        (self.rules.iter()).flat_map(|rule| rule.managers.iter().map(String::as_str))
    }
}
