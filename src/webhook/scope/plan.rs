//! From what the namespaces need to a patch for the mutating webhook configuration.
//!
//! A namespace needs `Rewrites::All` in mode `expose`, or where the fields that were deleted in Git are to be
//! removed from syncs. In mode `enforce` it needs `Rewrites::Creates`, since a create is exposed and not
//! denied. To expose an edit is to make it show in Argo CD's diff.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value, json};

use super::rules::Resources;
use crate::object::{Labels, NAMESPACE_NAME_LABEL};
use crate::policy::Rewrites;
use crate::webhook::configurations::{Configuration, Registered};

pub const VALIDATE: &str = "validate.driftlock.dev";
/// For objects without Argo CD's tracking annotation or label. It validates too, and always fails open.
pub const UNMANAGED: &str = "unmanaged.driftlock.dev";
/// For namespaces that need [`Rewrites::All`].
pub const MUTATE: &str = "mutate.driftlock.dev";
/// For namespaces that need [`Rewrites::Creates`]. It is apart so that their updates match nothing.
pub const CREATES: &str = "mutate-creates.driftlock.dev";
/// For exposed objects where [`MUTATE`] is not called. The chart selects them by their label.
pub const EXPOSED: &str = "mutate-exposed.driftlock.dev";

/// With this annotation, the chart leaves the rules to the guard.
const MANAGED: &str = "driftlock.dev/managed-rules";

/// Release 0.2.0 gave exposed objects no label. It listed their namespaces in this annotation, and
/// picked them out there with this match condition.
const EXPOSED_IN: &str = "driftlock.dev/exposed-in";
const EXPOSED_IN_CONDITION: &str = "needs-a-rewrite";

/// Some namespaces. Those yet to be created are in an `AllBut` set, and not in an `Only` set.
#[derive(Clone, Debug, PartialEq, Eq)]
enum NamespaceSet {
    Only(BTreeSet<String>),
    AllBut(BTreeSet<String>),
}

impl NamespaceSet {
    const NONE: Self = Self::Only(BTreeSet::new());
    const ALL: Self = Self::AllBut(BTreeSet::new());

    /// Adds the namespaces that release 0.2.0 has listed in `mutating`. Its exposed objects have no label, so
    /// only in this way do their syncs still reach the guard.
    fn with_listed(&self, mutating: &Configuration) -> Self {
        let Some(text) = mutating.metadata.annotations.get(EXPOSED_IN) else {
            return self.clone();
        };
        match (self, serde_json::from_str::<BTreeSet<String>>(text)) {
            (Self::Only(names), Ok(listed)) => Self::Only(names | &listed),
            (Self::AllBut(names), Ok(listed)) => Self::AllBut(names - &listed),
            // The annotation is `*`, which stands for all namespaces.
            (_, Err(_)) => Self::ALL,
        }
    }

    fn complement(&self) -> Self {
        match self.clone() {
            Self::Only(names) => Self::AllBut(names),
            Self::AllBut(names) => Self::Only(names),
        }
    }

    fn requirement(&self) -> Option<Value> {
        let (operator, names) = match self {
            Self::Only(names) => ("In", names),
            Self::AllBut(names) => ("NotIn", names),
        };
        if names.is_empty() {
            return None;
        }
        Some(json!({"key": NAMESPACE_NAME_LABEL, "operator": operator, "values": names}))
    }
}

/// The namespaces that [`MUTATE`] and [`CREATES`] have work in.
pub struct Coverage {
    all: NamespaceSet,
    creates: NamespaceSet,
}

impl Coverage {
    pub fn new(
        rewrites: impl Fn(&str, &Labels) -> Rewrites,
        namespaces: &BTreeMap<String, Arc<Labels>>,
    ) -> Self {
        let of_new_namespace = rewrites("", &Labels::new());
        let needing = |wanted: Rewrites| {
            let mut with = BTreeSet::new();
            let mut without = BTreeSet::new();
            for (name, labels) in namespaces {
                if rewrites(name, labels) == wanted {
                    with.insert(name.clone());
                } else {
                    without.insert(name.clone());
                }
            }
            if of_new_namespace == wanted {
                NamespaceSet::AllBut(without)
            } else {
                NamespaceSet::Only(with)
            }
        };
        Self { all: needing(Rewrites::All), creates: needing(Rewrites::Creates) }
    }
}

/// The strategic merge patch for `mutating` at `version`, unless it is as it should be.
pub fn rules_patch(
    coverage: &Coverage,
    validating: &Configuration,
    mutating: &Configuration,
    version: &str,
    resources: &Resources,
) -> Option<Value> {
    if !mutating.metadata.annotations.contains_key(MANAGED) {
        return None;
    }
    let guarded = validating.webhook(VALIDATE)?;
    let all = coverage.all.with_listed(mutating);
    // Switching the first webhook off is enough for all three.
    let (creates, exposed) = if mutating.webhook(MUTATE)?.off_switch().is_some() {
        (NamespaceSet::NONE, NamespaceSet::NONE)
    } else {
        (coverage.creates.clone(), all.complement())
    };
    let mut changes = Vec::new();
    for (name, namespaces, operations) in [
        (MUTATE, all, &["CREATE", "UPDATE"][..]),
        (CREATES, creates, &["CREATE"]),
        (EXPOSED, exposed, &["UPDATE"]),
    ] {
        let rules =
            if namespaces == NamespaceSet::NONE { Vec::new() } else { resources.rules(operations) };
        if let Some(live) = mutating.webhook(name) {
            changes.extend(webhook_patch(live, &rules, &namespaces, guarded));
        }
    }
    if changes.is_empty() {
        return None;
    }
    // Without this, a patch that names only some of the webhooks would reorder them.
    let order = Vec::from_iter(mutating.webhooks.iter().map(|it| json!({"name": it.name})));
    Some(
        json!({"metadata": {"resourceVersion": version}, "$setElementOrder/webhooks": order, "webhooks": changes}),
    )
}

/// A webhook stays out of the namespaces that the validating one, `guarded`, stays out of.
fn webhook_patch(
    live: &Registered,
    rules: &[Value],
    namespaces: &NamespaceSet,
    guarded: &Registered,
) -> Option<Value> {
    let labels = &guarded.namespace_selector.match_labels;
    let inherited = guarded.namespace_selector.match_expressions.iter().flatten();
    let requirements =
        Vec::from_iter(inherited.map(|it| json!(it)).chain(namespaces.requirement()));

    let selector = &live.namespace_selector;
    let live_requirements = selector.match_expressions.as_deref().unwrap_or_default();
    let selects_alike =
        json!(live_requirements) == json!(requirements) && selector.match_labels == *labels;
    let has_condition = live.match_conditions.iter().any(|it| it.name == EXPOSED_IN_CONDITION);
    if json!(live.rules) == json!(rules) && (rules.is_empty() || selects_alike) && !has_condition {
        return None;
    }
    Some(json!({
        "name": live.name,
        "rules": rules,
        "namespaceSelector": {"$patch": "replace", "matchExpressions": requirements, "matchLabels": labels},
        "matchConditions": [{"name": EXPOSED_IN_CONDITION, "$patch": "delete"}],
    }))
}
