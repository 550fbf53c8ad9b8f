//! An immutable snapshot of all policies and exceptions.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::effective::{Effective, Stance};
use super::index::{Index, Selective};
use super::resource::{Exception, Policy};
use super::selector::Invalid;
use super::{ManifestError, Mode, Resource, Scope, Settings, Target};

/// Whether a resource is in force. One that is not loosens nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Readiness {
    #[error("in force")]
    InForce,
    #[error(transparent)]
    Invalid(Invalid),
    #[error("it lasts {lasts:#}, and --max-exception is {limit:#}")]
    TooLong {
        lasts: SignedDuration,
        limit: SignedDuration,
    },
    #[error("it expired at {0}")]
    Expired(Timestamp),
}

impl Readiness {
    /// The `reason` of the Ready condition.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::InForce => "InForce",
            Self::Invalid(_) => "Invalid",
            Self::TooLong { .. } => "TooLong",
            Self::Expired(_) => "Expired",
        }
    }
}

/// Items by the namespace of their resource, the cluster-scoped ones apart.
#[derive(Debug)]
struct Shelves<T> {
    cluster: Index<T>,
    namespaces: HashMap<String, Index<T>>,
}

impl<T: Selective + Clone> Shelves<T> {
    fn new(resources: &[Resource], item: impl Fn(&Resource) -> Option<&T>) -> Self {
        let mut groups = HashMap::<&str, Vec<T>>::new();
        for (resource, item) in resources.iter().filter_map(|it| Some((it, item(it)?))) {
            groups
                .entry(&resource.namespace)
                .or_default()
                .push(item.clone());
        }
        Self {
            cluster: Index::new(groups.remove("").unwrap_or_default()),
            namespaces: groups
                .into_iter()
                .map(|(namespace, items)| (namespace.to_owned(), Index::new(items)))
                .collect(),
        }
    }
}

/// Everything that decides what applies to an object.
#[derive(Debug)]
pub struct Policies {
    settings: Arc<Settings>,
    resources: Vec<Resource>,
    policies: Shelves<Arc<Policy>>,
    exceptions: Shelves<Arc<Exception>>,
}

impl Default for Policies {
    fn default() -> Self {
        Self::new(Settings::default(), [])
    }
}

impl Policies {
    pub fn new(
        settings: impl Into<Arc<Settings>>,
        resources: impl IntoIterator<Item = Resource>,
    ) -> Self {
        let mut resources = Vec::from_iter(resources);
        // Of equally strict policies, every replica then names the same one.
        resources
            .sort_by(|a, b| (a.kind, &a.namespace, &a.name).cmp(&(b.kind, &b.namespace, &b.name)));
        Self {
            settings: settings.into(),
            policies: Shelves::new(&resources, |resource| resource.policy.as_ref()),
            exceptions: Shelves::new(&resources, |resource| resource.exception.as_ref()),
            resources,
        }
    }

    /// [`Policies::new`] from manifests, each of which must be one of the four resources.
    pub fn from_manifests<'a>(
        settings: impl Into<Arc<Settings>>,
        manifests: impl IntoIterator<Item = &'a Value>,
    ) -> Result<Self, ManifestError> {
        let resources = manifests.into_iter().map(Resource::from_manifest);
        Ok(Self::new(
            settings,
            resources.collect::<Result<Vec<_>, _>>()?,
        ))
    }

    /// All resources, in force or not, by kind, namespace and name.
    pub fn resources(&self) -> &[Resource] {
        &self.resources
    }

    pub fn readiness(&self, resource: &Resource, now: Timestamp) -> Readiness {
        match (&resource.invalid, &resource.exception) {
            (Some(invalid), _) => Readiness::Invalid(invalid.clone()),
            (None, Some(exception)) => self.term(exception, now),
            (None, None) => Readiness::InForce,
        }
    }

    fn term(&self, exception: &Exception, now: Timestamp) -> Readiness {
        let expires_at = exception.grant.expires_at;
        let lasts = expires_at.duration_since(exception.created_at.unwrap_or(now));
        let limit = self.settings.max_exception;
        if lasts > limit {
            Readiness::TooLong { lasts, limit }
        } else if now >= expires_at {
            Readiness::Expired(expires_at)
        } else {
            Readiness::InForce
        }
    }

    /// What applies to `target` at the time `now`.
    pub fn resolve(&self, target: &Target, now: Timestamp) -> Effective<'_> {
        let cluster: Vec<&Policy> = self
            .policies
            .cluster
            .select(target)
            .map(Arc::as_ref)
            .collect();
        let rules = cluster.iter().flat_map(|policy| &policy.allow);
        let rules = rules.filter(|rule| rule.selector.selects(target));
        let mut effective = Effective::new(
            self.platform_stance(target, &cluster),
            self.settings
                .catalog
                .rules_for(target)
                .chain(rules)
                .collect(),
        );
        if let Some(tenants) = self.policies.namespaces.get(target.namespace) {
            for policy in tenants.select(target) {
                effective.tighten(policy, target);
            }
        }
        // A tenant's exception must not reach a ClusterRole just because its mark names the tenant.
        let exceptions = if target.cluster_scoped {
            Some(&self.exceptions.cluster)
        } else {
            self.exceptions.namespaces.get(target.namespace)
        };
        for exception in exceptions
            .into_iter()
            .flat_map(|index| index.select(target))
        {
            if self.term(exception, now) == Readiness::InForce {
                effective.except(exception);
            }
        }
        effective
    }

    /// For each field the strictest among the label and the cluster policies, else the flag.
    fn platform_stance<'a>(&self, target: &Target, cluster: &[&'a Policy]) -> Stance<'a> {
        let valid = || cluster.iter().filter(|policy| !policy.only_tightens);
        let label = Mode::of_namespace(target.namespace_labels).ok().flatten();
        let mode = valid().filter_map(|policy| policy.mode).chain(label).max();
        let leftovers = valid().filter_map(|policy| policy.leftovers).max();
        let stance = Stance {
            mode: mode.unwrap_or(self.settings.default_mode),
            scope: Scope::default(),
            leftovers: leftovers.unwrap_or(self.settings.leftovers),
            policy: valid()
                .find(|policy| mode.is_some() && policy.mode == mode)
                .map(|policy| policy.title.as_str()),
        };
        cluster
            .iter()
            .fold(stance, |stance, policy| stance.raised_by(policy))
    }
}
