//! An immutable snapshot of all policies and exceptions.
//!
//! The platform's settings come from the flags, the namespace's mode label and the cluster policies. A
//! tenant's policy is a DriftPolicy in one namespace, which can only make them stricter.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::bundle::Bundle;
use super::effective::{Effective, Strictness};
use super::index::{Index, Selective};
use super::resource::{Exception, Policy};
use super::selector::{Invalid, Object};
use super::{ManifestError, Mode, Resource, Scope, Settings, Target};
use crate::object::{GroupKind, Labels};

/// Whether a resource is in force. The readable parts of an invalid policy still apply.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Readiness {
    #[error("in force")]
    InForce,
    #[error(transparent)]
    Invalid(Invalid),
    #[error("it lasts {lasts:#}, and --max-exception is {limit:#}")]
    TooLong { lasts: SignedDuration, limit: SignedDuration },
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

/// Items by the namespace of their resource.
#[derive(Debug)]
struct ByNamespace<T>(HashMap<String, Index<T>>);

impl<T: Selective + Clone> ByNamespace<T> {
    fn new(resources: &[Resource], item: impl Fn(&Resource) -> Option<&T>) -> Self {
        let mut groups = HashMap::<&str, Vec<T>>::new();
        for (resource, item) in resources.iter().filter_map(|it| Some((it, item(it)?))) {
            groups.entry(&resource.namespace).or_default().push(item.clone());
        }
        let indexed = groups.into_iter().map(|(name, items)| (name.to_owned(), Index::new(items)));
        Self(indexed.collect())
    }

    fn select<'a>(&'a self, namespace: &str, target: &Target) -> impl Iterator<Item = &'a T> {
        self.0.get(namespace).into_iter().flat_map(|index| index.select(target))
    }
}

/// Everything that decides what applies to an object.
#[derive(Debug)]
pub struct Policies {
    settings: Arc<Settings>,
    resources: Vec<Resource>,
    cluster: Index<Bundle>,
    tenants: ByNamespace<Arc<Policy>>,
    /// Cluster exceptions are under the empty namespace.
    exceptions: ByNamespace<Arc<Exception>>,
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
        // The order is fixed, so that every replica of the guard names the same of two equally strict
        // policies.
        resources
            .sort_by(|a, b| (a.kind, &a.namespace, &a.name).cmp(&(b.kind, &b.namespace, &b.name)));
        let cluster = resources.iter().filter(|it| !it.kind.is_namespaced());
        Self {
            settings: settings.into(),
            cluster: Index::new(Bundle::all(cluster.filter_map(|it| it.policy.as_ref()))),
            tenants: ByNamespace::new(&resources, |it| {
                if it.kind.is_namespaced() { it.policy.as_ref() } else { None }
            }),
            exceptions: ByNamespace::new(&resources, |it| it.exception.as_ref()),
            resources,
        }
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// [`Policies::new`] from manifests, each of which must be one of the four resources.
    pub fn from_manifests<'a>(
        settings: impl Into<Arc<Settings>>,
        manifests: impl IntoIterator<Item = &'a Value>,
    ) -> Result<Self, ManifestError> {
        let resources = manifests.into_iter().map(Resource::from_manifest);
        Ok(Self::new(settings, resources.collect::<Result<Vec<_>, _>>()?))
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
        let (mut allow, mut cluster) = (Vec::new(), Vec::new());
        for bundle in self.cluster.select(target) {
            allow.push(&bundle.rules);
            cluster.extend(bundle.decisive.iter().map(Arc::as_ref));
        }
        // A cluster-scoped object follows the policy of its Application's destination namespace. An exception
        // in that namespace must not reach it, or a tenant could edit a ClusterRole.
        let home = if target.cluster_scoped { "" } else { target.namespace };
        let exceptions = self.exceptions.select(home, target).map(Arc::as_ref);
        Effective {
            object: Object::of(target),
            platform: self.platform_strictness(target, &cluster),
            catalog: Some(&self.settings.catalog),
            allow,
            tenants: self.tenants.select(target.namespace, target).map(Arc::as_ref).collect(),
            exceptions: exceptions.filter(|it| self.term(it, now) == Readiness::InForce).collect(),
        }
    }

    /// What holds in a namespace for objects that no policy singles out by application, kind or name.
    pub fn of_namespace(&self, name: &str, labels: &Labels, now: Timestamp) -> Strictness<'_> {
        self.for_any_object(name, labels, now).strictest()
    }

    pub(super) fn for_any_object(
        &self,
        name: &str,
        labels: &Labels,
        now: Timestamp,
    ) -> Effective<'_> {
        let target = Target {
            kind: &GroupKind::new("", ""),
            namespace: name,
            cluster_scoped: false,
            name: "",
            application: "",
            namespace_labels: labels,
        };
        self.resolve(&target, now)
    }

    /// For each field the strictest among the label and the cluster policies, else the flag.
    fn platform_strictness<'a>(&self, target: &Target, cluster: &[&'a Policy]) -> Strictness<'a> {
        // An invalid policy must not replace a stricter flag, so it only takes part in the last step.
        let valid = || cluster.iter().filter(|policy| !policy.only_tightens);
        let label = Mode::of_namespace(target.namespace_labels).ok().flatten();
        let mode = valid().filter_map(|policy| policy.mode).chain(label).max();
        let leftovers = valid().filter_map(|policy| policy.leftovers).max();
        let controllers = valid().filter_map(|policy| policy.controllers).max();
        let unmanaged = valid().filter_map(|policy| policy.unmanaged).max();
        let strictness = Strictness {
            mode: mode.unwrap_or(self.settings.default_mode),
            scope: Scope::default(),
            leftovers: leftovers.unwrap_or(self.settings.leftovers),
            controllers: controllers.unwrap_or(self.settings.controllers),
            unmanaged: unmanaged.unwrap_or(self.settings.unmanaged),
            policy: valid()
                .find(|policy| mode.is_some() && policy.mode == mode)
                .map(|policy| policy.title.as_str()),
        };
        cluster.iter().fold(strictness, |strictness, policy| strictness.raised_by(policy))
    }
}
