//! The parts of an Argo CD Application that the store of baselines keeps in memory.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;

use super::Config;
use crate::argo::application::{Destination, Resource};
use crate::argo::{
    AppFacts, AppName, Application, Desired, IgnoreRules, Installation, Provenance, Source,
    TrackingMethod,
};
use crate::object::ObjectRef;
use crate::render::{Plan, fingerprint};

/// What an Application says that it deploys, and where.
pub struct Inventory {
    pub name: AppName,
    pub destination: Destination,
    pub is_here: bool,
    /// `CreateNamespace=true`.
    pub creates_namespace: bool,
    /// Without hooks.
    pub resources: Vec<Resource>,
}

#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub struct KnownApplication {
    /// What to render for it.
    pub plan: Arc<Plan>,
    /// Its `resourceVersion`, which tells which of two copies is newer.
    pub version: u64,
    /// Whether it deploys to this cluster. Of the others only the ignore rules are used.
    pub is_here: bool,
    pub ignores: IgnoreRules,
    is_ahead_of_last_sync: bool,
    skips_validation: bool,
    /// The [`listing_key`] of each object in its status, sorted.
    pub listed: Box<[u64]>,
    /// The namespaces that it has objects in, besides that of its destination.
    pub other_namespaces: Box<[Box<str>]>,
    /// The Namespace that `managedNamespaceMetadata` declares: in the spec, and at the last sync.
    namespace_manifests: Option<Box<[String; 2]>>,
    shows_argo_cd_3: bool,
    /// Commands keep this, and the guard does not.
    pub inventory: Option<Arc<Inventory>>,
}

impl KnownApplication {
    /// `None` for an Application of another Argo CD, or one that `--argocd-cluster` rules out. A
    /// scan keeps the latter, to name it.
    pub fn new(
        application: &Application,
        is_here: bool,
        config: &Config,
        installation: &Installation,
    ) -> Option<Self> {
        let (spec, status) = (&application.spec, &application.status);
        let is_ours = status.controller_namespace.is_empty()
            || installation.instance(&status.controller_namespace).is_some();
        if !is_ours || (!is_here && !config.clusters.is_empty() && !config.keeps_resources) {
            return None;
        }
        let resources = || status.resources.iter().filter(|it| is_here && !it.hook);
        let mut listed: BTreeSet<_> = resources()
            .map(|it| listing_key(&it.group, &it.kind, &it.namespace, &it.name))
            .collect();
        let own_namespace = listing_key("", "Namespace", "", &spec.destination.namespace);
        // Git's own manifest of the Namespace wins over the Application's metadata.
        let namespace_manifests = match application.namespace_manifests() {
            Some(manifests) if is_here && listed.insert(own_namespace) => Some(Box::new(manifests)),
            _ => None,
        };
        let inventory = config.keeps_resources.then(|| Inventory {
            name: application.name(&installation.namespace),
            destination: spec.destination.clone(),
            is_here,
            creates_namespace: application.has_sync_option("CreateNamespace=true"),
            resources: status.resources.iter().filter(|it| !it.hook).cloned().collect(),
        });
        let namespaces: BTreeSet<_> = resources()
            .map(|it| if it.kind == "Namespace" { &it.name } else { &it.namespace })
            .filter(|namespace| !namespace.is_empty() && **namespace != spec.destination.namespace)
            .collect();
        Some(Self {
            plan: Arc::new(Plan::new(application, config.source.kind(), installation)),
            version: application.metadata.resource_version.parse().unwrap_or(0),
            namespace_manifests,
            shows_argo_cd_3: application.shows_argo_cd_3(),
            inventory: inventory.map(Arc::new),
            is_here,
            ignores: IgnoreRules::new(&spec.ignore_differences),
            is_ahead_of_last_sync: application.is_ahead_of_last_sync(),
            skips_validation: application.has_sync_option("Validate=false"),
            listed: listed.into_iter().collect(),
            other_namespaces: namespaces.into_iter().map(|it| it.as_str().into()).collect(),
        })
    }

    pub fn facts(&self, object: &ObjectRef, installation: &Installation) -> AppFacts {
        let instance = installation.instance(&self.plan.home);
        let configured_at = instance.and_then(|it| it.configured_at);
        // Without a configured method, Argo CD 3 tracks objects by annotation, and Argo CD 2 by label.
        let annotates = match instance.and_then(|it| it.tracking.method) {
            Some(method) => method != TrackingMethod::Label,
            None => self.shows_argo_cd_3,
        };
        AppFacts {
            annotates_since: annotates.then_some(configured_at.unwrap_or(Timestamp::MIN)),
            ignores: self.ignores.matching(object),
            is_ahead_of_last_sync: self.is_ahead_of_last_sync,
            skips_validation: self.skips_validation,
        }
    }

    /// What `managedNamespaceMetadata` declares, if `object` is that Namespace.
    pub fn declared_namespace(&self, object: &ObjectRef) -> Option<Desired> {
        if !object.is_namespace() || object.name != self.plan.target.namespace {
            return None;
        }
        let [target, synced] = self.namespace_manifests.as_deref()?.clone().map(Some);
        Some(Desired { provenance: Provenance::unversioned(Source::Git), target, synced })
    }

    pub fn deploys_to(&self, namespace: &str) -> bool {
        self.plan.target.namespace == namespace
            || self.other_namespaces.iter().any(|it| **it == *namespace)
    }
}

/// A hash of an object's name, which takes less memory than the name.
pub fn listing_key(group: &str, kind: &str, namespace: &str, name: &str) -> u64 {
    fingerprint((group, kind, namespace, name))
}
