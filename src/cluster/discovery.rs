//! The kinds that a cluster serves, and the names that people call them by.

use std::collections::BTreeMap;

use kube::Client;

use super::api::{self, ApiError};
use crate::argo::application::Resource;
use crate::json::Json;
use crate::json::text::printable;
use crate::kinds::{Quirks, quirks};
use crate::object::{GroupKind, ObjectRef, group_of};

/// Asks for all groups with their resources in one answer.
const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

/// kubectl's short names for common built-in kinds, for when there is no cluster to ask.
const SHORT_NAMES: &[(&str, &str)] = &[
    ("ConfigMap", "cm"),
    ("CronJob", "cj"),
    ("CustomResourceDefinition", "crd"),
    ("DaemonSet", "ds"),
    ("Deployment", "deploy"),
    ("HorizontalPodAutoscaler", "hpa"),
    ("Ingress", "ing"),
    ("Namespace", "ns"),
    ("NetworkPolicy", "netpol"),
    ("PersistentVolume", "pv"),
    ("PersistentVolumeClaim", "pvc"),
    ("PodDisruptionBudget", "pdb"),
    ("Service", "svc"),
    ("ServiceAccount", "sa"),
    ("StatefulSet", "sts"),
    ("StorageClass", "sc"),
];

/// One version of a kind that can be listed.
#[derive(Clone, Debug)]
pub struct ApiKind {
    pub api_version: String,
    pub name: String,
    pub plural: String,
    pub namespaced: bool,
    /// A view such as `metrics.k8s.io` cannot be written, so nothing in it was ever synced.
    writable: bool,
    watchable: bool,
    short_names: Vec<String>,
}

impl ApiKind {
    /// Guesses a kind from one of its objects, for when there is no cluster to ask.
    pub fn of_object(object: &ObjectRef) -> Self {
        let short_names = SHORT_NAMES.iter().filter(|(kind, _)| *kind == object.kind);
        Self {
            api_version: object.api_version.clone(),
            name: object.kind.clone(),
            plural: plural(&object.kind),
            short_names: short_names.map(|(_, it)| (*it).to_owned()).collect(),
            namespaced: !object.namespace.is_empty(),
            writable: true,
            watchable: false,
        }
    }

    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }

    pub fn version(&self) -> &str {
        self.api_version.rsplit('/').next().unwrap_or_default()
    }

    pub fn group_kind(&self) -> GroupKind {
        GroupKind::new(self.group(), &self.name)
    }

    /// The API path of its objects in `namespace`, or in all if that is empty.
    pub fn collection(&self, namespace: &str) -> String {
        let namespace = if self.namespaced { namespace } else { "" };
        api::collection(self.group(), self.version(), namespace, &self.plural)
    }

    pub fn path(&self, namespace: &str, name: &str) -> String {
        api::member(&self.collection(namespace), name)
    }

    /// The namespace is dropped if the kind has none.
    pub fn object(&self, namespace: &str, name: &str) -> ObjectRef {
        ObjectRef {
            api_version: self.api_version.clone(),
            kind: self.name.clone(),
            namespace: if self.namespaced { namespace } else { "" }.to_owned(),
            name: name.to_owned(),
        }
    }

    /// The reference to an item of this kind's list. Such items may lack `apiVersion` and `kind`.
    pub fn object_of(&self, item: Json<'_>) -> ObjectRef {
        ObjectRef {
            api_version: self.api_version.clone(),
            kind: self.name.clone(),
            ..ObjectRef::of(item)
        }
    }

    /// The special cases in how Kubernetes and Argo CD treat this kind.
    pub fn quirks(&self) -> &'static Quirks {
        quirks(self.group(), &self.name)
    }

    /// As kubectl has it: `deploy`, `Deployment`, `deployments.apps` or `deployments.v1.apps`.
    pub fn is_called(&self, word: &str) -> bool {
        let (name, qualifier) = word.split_once('.').unwrap_or((word, self.group()));
        let mut names = [&self.name, &self.plural].into_iter().chain(&self.short_names);
        names.any(|known| known.eq_ignore_ascii_case(name))
            && (qualifier == self.group()
                || qualifier.split_once('.') == Some((self.version(), self.group())))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the cluster has no kind called \"{}\"", printable(.0))]
pub struct UnknownKind(pub String);

/// What discovery found.
#[derive(Debug, Default)]
pub struct Discovery {
    /// The core group first, and in each group the preferred version first.
    served: Vec<ApiKind>,
    /// The `apiVersion`s whose aggregated API server does not answer.
    pub unavailable: Vec<String>,
}

impl Discovery {
    pub async fn discover(client: &Client) -> Result<Self, ApiError> {
        let (core, named) = tokio::try_join!(
            api::get(client, "/api", AGGREGATED),
            api::get(client, "/apis", AGGREGATED)
        )?;
        let mut kinds = Self::default();
        for answer in [core, named] {
            let groups = answer.root().get("items").ok_or(ApiError::Unreadable)?;
            groups.items().for_each(|group| kinds.add_group(group));
        }
        Ok(kinds)
    }

    /// The kinds of these objects, for where no cluster can be asked. Their plurals are a guess.
    pub fn of_listed<'a>(resources: impl Iterator<Item = &'a Resource>) -> Self {
        let mut by_kind = BTreeMap::new();
        for resource in resources {
            by_kind.entry((&resource.group, &resource.kind)).or_insert(resource);
        }
        let served = by_kind.into_values().map(|it| ApiKind::of_object(&it.reference())).collect();
        Self { served, unavailable: Vec::new() }
    }

    /// Takes in one item of an `APIGroupDiscoveryList`.
    pub fn add_group(&mut self, group: Json<'_>) {
        let name = group.str_at(&["metadata", "name"]).unwrap_or_default();
        for version in group.items_of("versions") {
            let number = version.str_at(&["version"]).unwrap_or_default();
            let api_version =
                if name.is_empty() { number.into_owned() } else { format!("{name}/{number}") };
            if version.get("freshness").is_some_and(|it| it.is_str("Stale")) {
                self.unavailable.push(api_version);
            } else {
                self.served.extend(
                    version.items_of("resources").filter_map(|it| read_kind(&api_version, it)),
                );
            }
        }
    }

    /// The kind that a word on the command line names.
    pub fn find(&self, word: &str) -> Result<&ApiKind, UnknownKind> {
        let found = self.served.iter().find(|kind| kind.is_called(word));
        found.ok_or_else(|| UnknownKind(word.to_owned()))
    }

    pub fn has_group(&self, group: &str) -> bool {
        let served = self.served.iter().map(|kind| &kind.api_version);
        served.chain(&self.unavailable).any(|it| group_of(it) == group)
    }

    pub fn exactly(&self, api_version: &str, name: &str) -> Option<&ApiKind> {
        (self.served.iter()).find(|kind| kind.name == name && kind.api_version == api_version)
    }

    pub fn preferred(&self, group: &str, name: &str) -> Option<&ApiKind> {
        (self.served.iter()).find(|kind| kind.name == name && kind.group() == group)
    }

    pub fn watchable(&self) -> impl Iterator<Item = &ApiKind> {
        self.served.iter().filter(|kind| kind.watchable)
    }

    /// Each kind that Argo CD could manage, in its preferred version.
    pub fn manageable(&self) -> impl Iterator<Item = &ApiKind> {
        let mut seen = std::collections::HashSet::new();
        (self.served.iter()).filter(move |kind| {
            kind.writable && !kind.quirks().is_never_managed && seen.insert(kind.group_kind())
        })
    }
}

fn plural(kind: &str) -> String {
    let kind = kind.to_lowercase();
    match kind.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e', 'o', 'u']) => format!("{stem}ies"),
        _ if kind == "endpoints" => kind,
        _ if ["s", "x", "ch", "sh"].iter().any(|end| kind.ends_with(end)) => format!("{kind}es"),
        _ => format!("{kind}s"),
    }
}

fn read_kind(api_version: &str, resource: Json<'_>) -> Option<ApiKind> {
    let can = |verb| resource.items_of("verbs").any(|it| it.is_str(verb));
    can("list").then_some(ApiKind {
        api_version: api_version.to_owned(),
        name: resource.str_at(&["responseKind", "kind"])?.into_owned(),
        plural: resource.str_at(&["resource"])?.into_owned(),
        namespaced: resource.get("scope")?.is_str("Namespaced"),
        writable: can("create") || can("update") || can("patch"),
        watchable: can("watch"),
        short_names: resource
            .items_of("shortNames")
            .filter_map(Json::as_str)
            .map(String::from)
            .collect(),
    })
}
