//! Works out the [`Installation`] from what Argo CD leaves in the cluster that it runs in.
//!
//! That is which namespaces have an Argo CD, how each one marks its objects, and which users it writes as.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{Flags, Identity, Installation, Instance, Tracking, TrackingMethod};
use crate::json::Json;
use crate::object::{Owner, Owners};

/// The label of all of Argo CD's workloads.
pub const PART_OF_ARGOCD: &str = "app.kubernetes.io/part-of=argocd";

/// What was found in the cluster, keyed by namespace.
#[derive(Default)]
pub struct Traces {
    pub settings: BTreeMap<String, Settings>,
    /// The accounts that each namespace's AppProjects let Argo CD impersonate.
    pub projects: BTreeMap<String, Vec<String>>,
    /// The users that Argo CD's controller and API server run as.
    pub components: BTreeMap<String, Vec<(Identity, String)>>,
    /// The namespaces whose Argo CD has taken on an Application.
    pub with_applications: BTreeSet<String>,
}

/// What an `argocd-cm` says.
#[derive(Clone, Default)]
pub struct Settings {
    tracking: Tracking,
    impersonates: bool,
    created_at: Option<Timestamp>,
    written_at: Option<Timestamp>,
}

impl Settings {
    pub fn read(config_map: Json<'_>) -> Self {
        let text =
            |key| config_map.str_at(&["data", key]).filter(|it| !it.is_empty()).map(String::from);
        let method = text("application.resourceTrackingMethod");
        let created_at =
            config_map.str_at(&["metadata", "creationTimestamp"]).and_then(|it| it.parse().ok());
        Self {
            tracking: Tracking {
                method: method.and_then(|it| TrackingMethod::named(&it)),
                label: text("application.instanceLabelKey"),
                installation_id: text("installationID"),
            },
            impersonates: text("application.sync.impersonation.enabled")
                .is_some_and(|it| it == "true"),
            created_at,
            written_at: Owners::of(Some(config_map))
                .iter()
                .filter_map(Owner::time)
                .max()
                .or(created_at),
        }
    }
}

/// The patterns of the users that an AppProject lets Argo CD sync as.
pub fn impersonated(project: Json<'_>) -> Vec<String> {
    let entries =
        project.at(&["spec", "destinationServiceAccounts"]).into_iter().flat_map(Json::items);
    let user = |entry: Json<'_>| {
        let account = entry.str_at(&["defaultServiceAccount"]).filter(|it| !it.contains('*'))?;
        // A bare name is in the destination's namespace, which the entry may give as any glob.
        let namespace = entry
            .str_at(&["namespace"])
            .filter(|it| !it.is_empty() && !it.contains(['?', '[', '{']));
        let (namespace, name) =
            account.split_once(':').unwrap_or((namespace.as_deref().unwrap_or("*"), &account));
        Some(format!("system:serviceaccount:{namespace}:{name}"))
    };
    entries.filter_map(user).collect()
}

/// The user of a workload that is Argo CD's controller or its API server.
pub fn component(workload: Json<'_>) -> Option<(Identity, String)> {
    let identity =
        match &*workload.str_at(&["metadata", "labels", "app.kubernetes.io/component"])? {
            "application-controller" => Identity::Controller,
            "server" => Identity::Server,
            _ => return None,
        };
    let namespace = workload.str_at(&["metadata", "namespace"])?;
    let account = workload.str_at(&["spec", "template", "spec", "serviceAccountName"])?;
    Some((identity, format!("system:serviceaccount:{namespace}:{account}")))
}

impl Traces {
    pub fn installation(&self, flags: &Flags) -> Installation {
        let mut namespaces = flags.namespace.as_ref().map_or_else(|| self.homes(), |it| vec![it]);
        let age = |name: &String| {
            self.settings.get(name).and_then(|it| it.created_at).unwrap_or(Timestamp::MAX)
        };
        // Applications are named relative to the first: `argocd` if it is there, or else the oldest.
        namespaces.sort_by_key(|name| (*name != Installation::DEFAULT_NAMESPACE, age(name)));
        Installation::new(
            flags.clone(),
            namespaces.into_iter().map(|it| self.instance(it)).collect(),
        )
    }

    /// The namespaces in which an Argo CD runs. Its writes pass the guard, and any tenant can name a
    /// ConfigMap `argocd-cm`. So only the strongest kind of evidence in the cluster counts: tenants may
    /// create no AppProject, and few may create an Application.
    fn homes(&self) -> Vec<&String> {
        let is_configured = |name: &&String| self.settings.contains_key(*name);
        let usual = self.settings.keys().filter(|it| *it == Installation::DEFAULT_NAMESPACE);
        let kinds: [Vec<_>; 4] = [
            self.projects.keys().filter(is_configured).collect(),
            self.with_applications.iter().filter(is_configured).collect(),
            usual.collect(),
            self.with_applications.iter().collect(),
        ];
        kinds.into_iter().find(|it| !it.is_empty()).unwrap_or_default()
    }

    fn instance(&self, namespace: &str) -> Instance {
        let settings = self.settings.get(namespace).cloned().unwrap_or_default();
        let impersonated = if settings.impersonates { self.projects.get(namespace) } else { None };
        let mut users = self.components.get(namespace).cloned().unwrap_or_default();
        users.extend(impersonated.into_iter().flatten().map(|it| (Identity::Borrowed, it.clone())));
        Instance {
            namespace: namespace.to_owned(),
            tracking: settings.tracking,
            configured_at: settings.written_at,
            may_be_version_2: false,
            users,
        }
    }
}
