//! From what the namespaces need to a patch for the mutating webhook configuration.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value, json};

use super::rules::Resources;
use crate::argo::EXPOSED;
use crate::object::{Labels, NAMESPACE_NAME_LABEL};
use crate::policy::Rewrites;
use crate::webhook::configurations::{Configuration, Registered};

pub const VALIDATE: &str = "validate.driftlock.dev";
/// For namespaces that need [`Rewrites::All`], and for exposed objects.
pub const MUTATE: &str = "mutate.driftlock.dev";
/// For namespaces that need [`Rewrites::Creates`]. It is apart so that their updates match nothing.
pub const CREATES: &str = "mutate-creates.driftlock.dev";

/// With this annotation, the chart leaves the rules to the guard.
const MANAGED: &str = "driftlock.dev/managed-rules";
const EXPOSED_IN: &str = "driftlock.dev/exposed-in";
const CONDITION: &str = "needs-a-rewrite";
/// Keeps the condition below the API server's limit on an expression.
const MAX_IN_CONDITION: usize = 1000;

/// Some namespaces. Those yet to be created are in the second kind of set, and not in the first.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Namespaces {
    Only(BTreeSet<String>),
    AllBut(BTreeSet<String>),
}

impl Namespaces {
    const NONE: Self = Self::Only(BTreeSet::new());

    fn with(&self, exposed: &Exposed) -> Self {
        match (self, exposed) {
            (_, Exposed::Anywhere) => Self::AllBut(BTreeSet::new()),
            (Self::Only(names), Exposed::In(more)) => Self::Only(names | more),
            (Self::AllBut(names), Exposed::In(more)) => Self::AllBut(names - more),
        }
    }

    fn requirement(&self) -> Option<Value> {
        let (operator, names) = match self {
            Self::Only(names) => ("In", names),
            Self::AllBut(names) => ("NotIn", names),
        };
        (!names.is_empty())
            .then(|| json!({"key": NAMESPACE_NAME_LABEL, "operator": operator, "values": names}))
    }

    /// The CEL for a request in one of them, or about an exposed object.
    fn or_exposed(&self) -> Option<String> {
        let (not, names) = match self {
            // The mark of a cluster-scoped object may name any of them.
            Self::Only(names) if !names.is_empty() => ("", names | &[String::new()].into()),
            Self::Only(names) => ("", names.clone()),
            Self::AllBut(names) => ("!", names.clone()),
        };
        (names.len() <= MAX_IN_CONDITION).then(|| {
            format!(
                "{not}(request.?namespace.orValue('') in {}) || [oldObject, object].exists(o, \
                 o != null && o.?metadata.?annotations[?'{EXPOSED}'].hasValue())",
                json!(names)
            )
        })
    }
}

/// The namespaces that each of the two webhooks has work in.
pub struct Needs {
    all: Namespaces,
    creates: Namespaces,
}

impl Needs {
    pub fn new(
        rewrites: impl Fn(&str, &Labels) -> Rewrites,
        namespaces: &BTreeMap<String, Arc<Labels>>,
    ) -> Self {
        let usual = rewrites("", &Labels::new());
        let each = Vec::from_iter(namespaces.iter().map(|(name, it)| (name, rewrites(name, it))));
        let needing = |wanted| {
            let unusual = each.iter().filter(|(_, it)| (*it == wanted) != (usual == wanted));
            let names = unusual.map(|(name, _)| (*name).clone()).collect();
            if usual == wanted { Namespaces::AllBut(names) } else { Namespaces::Only(names) }
        };
        Self { all: needing(Rewrites::All), creates: needing(Rewrites::Creates) }
    }
}

/// Where there may be exposed objects. The empty name stands for the cluster-scoped ones.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Exposed {
    In(BTreeSet<String>),
    Anywhere,
}

impl Exposed {
    /// Keeps the annotation below the API server's limit.
    pub const MAX_LISTED: usize = 2000;

    /// What the annotation says. One that cannot be read rules out no namespace.
    pub fn listed_in(configuration: &Configuration) -> Option<Self> {
        let text = configuration.metadata.annotations.get(EXPOSED_IN)?;
        Some(serde_json::from_str(text).map_or(Self::Anywhere, Self::In))
    }

    /// A new configuration has had one change at most, its `caBundle`. An older one without a list
    /// has served a guard that kept none.
    pub fn of(configuration: &Configuration, last_known: Option<Self>) -> Self {
        let is_new = configuration.metadata.generation <= 2;
        let unknown = if is_new { Self::In(BTreeSet::new()) } else { Self::Anywhere };
        Self::listed_in(configuration).or(last_known).unwrap_or(unknown)
    }

    pub fn contains(&self, namespace: &str) -> bool {
        match self {
            Self::In(names) => names.contains(namespace),
            Self::Anywhere => true,
        }
    }

    pub fn keep(&mut self, exists: impl Fn(&str) -> bool, more: &BTreeSet<String>) {
        if let Self::In(names) = self {
            names.retain(|name| exists(name));
            names.extend(more.iter().cloned());
            if names.len() > Self::MAX_LISTED {
                *self = Self::Anywhere;
            }
        }
    }

    fn to_annotation(&self) -> String {
        match self {
            Self::In(names) => json!(names).to_string(),
            Self::Anywhere => "*".to_owned(),
        }
    }
}

pub struct Plan<'a> {
    pub needs: Needs,
    pub exposed: &'a Exposed,
    pub validating: &'a Configuration,
}

impl Plan<'_> {
    /// The strategic merge patch for `mutating` at `version`, unless it is as it should be.
    pub fn patch(
        &self,
        mutating: &Configuration,
        version: &str,
        resources: &Resources,
    ) -> Option<Value> {
        let main = mutating.webhook(MUTATE)?;
        let mut patch = json!({"metadata": {"resourceVersion": version}});
        if !is_managed(mutating) {
            // After a rollback the rules are the chart's own, and nobody would update the rest.
            patch["metadata"]["annotations"] = json!({EXPOSED_IN: null});
            let webhook = json!({"name": MUTATE, "matchConditions": [condition_patch(None)]});
            patch["webhooks"] = json!([webhook]);
            return condition_of(main).map(|_| patch);
        }
        let guarded = self.validating.webhook(VALIDATE)?;
        let covered = self.needs.all.with(self.exposed);
        let condition = self.needs.all.or_exposed().filter(|_| covered != self.needs.all);
        // One switch is enough for both.
        let creates =
            if main.off_switch().is_some() { &Namespaces::NONE } else { &self.needs.creates };
        let wanted = [
            Wanted::new(MUTATE, &covered, resources.rules(&["CREATE", "UPDATE"]), guarded)
                .under(condition),
            Wanted::new(CREATES, creates, resources.rules(&["CREATE"]), guarded),
        ];
        let changes = Vec::from_iter(
            wanted.iter().filter_map(|wanted| wanted.patch(mutating.webhook(wanted.name)?)),
        );
        if changes.is_empty() && Exposed::listed_in(mutating).as_ref() == Some(self.exposed) {
            return None;
        }
        patch["metadata"]["annotations"] = json!({EXPOSED_IN: self.exposed.to_annotation()});
        if !changes.is_empty() {
            patch["$setElementOrder/webhooks"] =
                mutating.webhooks.iter().map(|it| json!({"name": it.name})).collect();
            patch["webhooks"] = changes.into();
        }
        Some(patch)
    }
}

/// The guard's part of one webhook.
struct Wanted {
    name: &'static str,
    rules: Vec<Value>,
    requirements: Vec<Value>,
    labels: Option<BTreeMap<String, String>>,
    condition: Option<String>,
}

impl Wanted {
    /// It stays out of the namespaces that the validating webhook, `guarded`, stays out of.
    fn new(
        name: &'static str,
        within: &Namespaces,
        rules: Vec<Value>,
        guarded: &Registered,
    ) -> Self {
        let selector = &guarded.namespace_selector;
        let requirements = selector.match_expressions.iter().flatten().map(|it| json!(it));
        Self {
            name,
            rules: if *within == Namespaces::NONE { Vec::new() } else { rules },
            requirements: requirements.chain(within.requirement()).collect(),
            labels: selector.match_labels.clone(),
            condition: None,
        }
    }

    fn under(self, condition: Option<String>) -> Self {
        Self { condition, ..self }
    }

    fn patch(&self, live: &Registered) -> Option<Value> {
        let selector = &live.namespace_selector;
        let requirements = selector.match_expressions.as_deref().unwrap_or_default();
        let selects_alike =
            json!(requirements) == json!(self.requirements) && selector.match_labels == self.labels;
        let is_done = json!(live.rules) == json!(self.rules)
            && (self.rules.is_empty() || selects_alike)
            && condition_of(live) == self.condition.as_deref();
        (!is_done).then(|| {
            json!({
                "name": self.name,
                "rules": self.rules,
                "namespaceSelector": {
                    "$patch": "replace", "matchExpressions": self.requirements, "matchLabels": self.labels,
                },
                "matchConditions": [condition_patch(self.condition.as_deref())],
            })
        })
    }
}

pub fn is_managed(mutating: &Configuration) -> bool {
    mutating.metadata.annotations.contains_key(MANAGED)
}

fn condition_of(webhook: &Registered) -> Option<&str> {
    let own = webhook.match_conditions.iter().find(|it| it.name == CONDITION);
    own.map(|it| it.expression.as_str())
}

fn condition_patch(expression: Option<&str>) -> Value {
    match expression {
        Some(expression) => json!({"name": CONDITION, "expression": expression}),
        None => json!({"name": CONDITION, "$patch": "delete"}),
    }
}
