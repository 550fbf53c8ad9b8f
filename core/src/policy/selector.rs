//! Which objects a policy, a rule or an exception is about.

use std::collections::BTreeMap;

use super::spec::{LabelOperator, LabelRequirement, Match, NamespaceSelector};
use crate::json::text::wildcard_matches;
use crate::object::GroupKind;

/// The object that a policy is resolved for.
#[derive(Clone, Copy, Debug)]
pub struct Target<'a> {
    pub kind: &'a GroupKind,
    /// The namespace whose policy applies. For a cluster-scoped object, it is the one in Argo CD's tracking
    /// annotation, which is the Application's destination.
    pub namespace: &'a str,
    pub cluster_scoped: bool,
    pub name: &'a str,
    pub application: &'a str,
    pub namespace_labels: &'a BTreeMap<String, String>,
}

/// What rules ask of a [`Target`], kept for the rulings that come after it is resolved.
#[derive(Clone, Debug, Default)]
pub(super) struct Object {
    group: String,
    kind: String,
    namespace: String,
    name: String,
}

impl Object {
    pub fn of(target: &Target) -> Self {
        let GroupKind { group, kind } = target.kind.clone();
        Self { group, kind, namespace: target.namespace.to_owned(), name: target.name.to_owned() }
    }
}

/// What is wrong with a spec, and where.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {problem}")]
pub struct Invalid {
    field: String,
    problem: String,
}

impl Invalid {
    pub(super) fn new(field: impl Into<String>, problem: &(impl ToString + ?Sized)) -> Self {
        Self { field: field.into(), problem: problem.to_string() }
    }
}

/// Parses the items of an optional list. An empty one is refused: it could mean "all" or "none".
pub(super) fn parse_list<T, E: ToString>(
    list: Option<&[String]>,
    field: &str,
    parse: impl Fn(&str) -> Result<T, E>,
) -> Result<Vec<T>, Invalid> {
    if list.is_some_and(<[_]>::is_empty) {
        return Err(Invalid::new(field, "is empty; leave it out to match everything"));
    }
    let items = list.into_iter().flatten().enumerate();
    items
        .map(|(index, item)| parse(item).map_err(|e| Invalid::new(format!("{field}[{index}]"), &e)))
        .collect()
}

/// What an index files a `Wildcard` under: the whole name, or the text before its first `*`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Key<'a> {
    Whole(&'a str),
    Prefix(&'a str),
}

/// A name in which `*` matches any text.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Wildcard(Box<str>);

impl Wildcard {
    pub fn new(text: &str) -> Self {
        Self(text.into())
    }

    pub fn key(&self) -> Key<'_> {
        self.0.split_once('*').map_or(Key::Whole(&self.0), |(prefix, _)| Key::Prefix(prefix))
    }

    pub fn matches(&self, name: &str) -> bool {
        wildcard_matches(&self.0, name)
    }
}

/// Requirements on an object, all of which must hold. An empty list requires nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Selector {
    pub labels: Vec<LabelRequirement>,
    /// Only the built-in rules for well-known controllers have one, to keep a controller to its own
    /// namespace.
    pub namespace: Option<String>,
    pub applications: Vec<Wildcard>,
    pub kinds: Vec<KindPattern>,
    pub names: Vec<Wildcard>,
}

impl Selector {
    /// The selector for the lists of `objects`, which errors call `field`.
    pub fn new(objects: &Match, field: &str) -> Result<Self, Invalid> {
        let names = |list: Option<&[String]>, name: &str| {
            parse_list(list, &format!("{field}.{name}"), |text| match text {
                "" => Err("is empty"),
                text => Ok(Wildcard::new(text)),
            })
        };
        let kinds = objects.kinds.as_deref();
        Ok(Self {
            applications: names(objects.applications.as_deref(), "applications")?,
            kinds: parse_list(kinds, &format!("{field}.kinds"), KindPattern::parse)?,
            names: names(objects.names.as_deref(), "names")?,
            ..Self::default()
        })
    }

    /// Narrows the selector to the namespaces that `selector` picks.
    pub fn in_namespaces(mut self, selector: NamespaceSelector) -> Result<Self, Invalid> {
        self.labels = selector.match_expressions.unwrap_or_default();
        for (index, requirement) in self.labels.iter().enumerate() {
            let compares = matches!(requirement.operator, LabelOperator::In | LabelOperator::NotIn);
            if compares == requirement.values().is_empty() {
                return Err(Invalid::new(
                    format!("spec.namespaceSelector.matchExpressions[{index}]"),
                    "In and NotIn need values; Exists and DoesNotExist take none",
                ));
            }
        }
        let labels = selector.match_labels.into_iter().flatten();
        self.labels.extend(labels.map(|(key, value)| LabelRequirement {
            key,
            operator: LabelOperator::In,
            values: Some(vec![value]),
        }));
        Ok(self)
    }

    pub fn selects(&self, target: &Target) -> bool {
        self.selects_named(&target.kind.group, &target.kind.kind, target.name)
            && is_listed(&self.applications, target.application)
            && self.selects_namespace(target.namespace_labels)
    }

    pub fn selects_namespace(&self, labels: &BTreeMap<String, String>) -> bool {
        self.labels.iter().all(|label| label.is_met_by(labels))
    }

    /// Whether it may pick some of a namespace's objects and not others.
    pub fn names_objects(&self) -> bool {
        !(self.applications.is_empty() && self.kinds.is_empty() && self.names.is_empty())
    }

    /// For the selector of an allow rule, which has neither Applications nor labels.
    pub fn selects_object(&self, object: &Object) -> bool {
        self.selects_named(&object.group, &object.kind, &object.name)
            && self.namespace.as_ref().is_none_or(|namespace| *namespace == object.namespace)
    }

    fn selects_named(&self, group: &str, kind: &str, name: &str) -> bool {
        let is_kind = |it: &KindPattern| it.kind.matches(kind) && it.group.matches(group);
        (self.kinds.is_empty() || self.kinds.iter().any(is_kind)) && is_listed(&self.names, name)
    }
}

fn is_listed(list: &[Wildcard], name: &str) -> bool {
    list.is_empty() || list.iter().any(|it| it.matches(name))
}

impl LabelRequirement {
    pub(super) fn values(&self) -> &[String] {
        self.values.as_deref().unwrap_or_default()
    }

    fn is_met_by(&self, labels: &BTreeMap<String, String>) -> bool {
        let value = labels.get(&self.key);
        let listed = value.is_some_and(|value| self.values().contains(value));
        match self.operator {
            LabelOperator::In => listed,
            LabelOperator::NotIn => !listed,
            LabelOperator::Exists => value.is_some(),
            LabelOperator::DoesNotExist => value.is_none(),
        }
    }
}

/// Without a group these mean the core kind alone, so that `Service` is not also Knative's.
const CORE_KINDS: [&str; 15] = [
    "ConfigMap",
    "Endpoints",
    "Event",
    "LimitRange",
    "Namespace",
    "Node",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "Pod",
    "PodTemplate",
    "ReplicationController",
    "ResourceQuota",
    "Secret",
    "Service",
    "ServiceAccount",
];

/// `Deployment.apps`, `ConfigMap` or `*.example.com`. A bare `Deployment` is of any group.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct KindPattern {
    pub kind: Wildcard,
    group: Wildcard,
}

impl KindPattern {
    fn parse(text: &str) -> Result<Self, String> {
        let (kind, group) = match text.split_once('.') {
            Some(parts) => parts,
            None if CORE_KINDS.contains(&text) => (text, ""),
            None => (text, "*"),
        };
        let is_kind = kind.starts_with(|c: char| c.is_ascii_uppercase() || c == '*')
            && kind.chars().all(|c| c.is_ascii_alphanumeric() || "*-".contains(c));
        let is_group = !text.ends_with('.')
            && group.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '*' | '-' | '.'));
        if !is_kind || !is_group {
            return Err(format!("{text:?} is not a kind such as Deployment.apps or ConfigMap"));
        }
        Ok(Self { kind: Wildcard::new(kind), group: Wildcard::new(group) })
    }
}
