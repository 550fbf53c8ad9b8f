//! What is kept of an Application.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Config;
use crate::argo::{AppFacts, Application, IgnoreRules};
use crate::object::ObjectRef;
use crate::render::{Plan, fingerprint};

pub struct KnownApplication {
    pub plan: Arc<Plan>,
    pub version: u64,
    /// Whether it deploys to this cluster. Of the others only the ignore rules are used.
    pub is_here: bool,
    pub ignores: IgnoreRules,
    is_ahead_of_last_sync: bool,
    skips_validation: bool,
    /// The [`listing_key`] of each object in its status, sorted.
    pub listed: Box<[u64]>,
    /// Those that it has objects in, besides its destination.
    pub other_namespaces: Box<[Box<str>]>,
}

impl KnownApplication {
    /// `None` for an Application of another Argo CD, or one that `--argocd-cluster` rules out.
    pub fn new(application: &Application, config: &Config, argocd_namespace: &str) -> Option<Self> {
        let (spec, status) = (&application.spec, &application.status);
        let is_here = config.is_this_cluster(&spec.destination);
        let is_ours = ["", argocd_namespace].contains(&status.controller_namespace.as_str());
        if !is_ours || (!is_here && !config.clusters.is_empty()) {
            return None;
        }
        let resources = || status.resources.iter().filter(|it| is_here && !it.hook);
        let listed: BTreeSet<_> = resources()
            .map(|it| listing_key(&it.group, &it.kind, &it.namespace, &it.name))
            .collect();
        let namespaces: BTreeSet<_> = resources()
            .map(|it| if it.kind == "Namespace" { &it.name } else { &it.namespace })
            .filter(|namespace| !namespace.is_empty() && **namespace != spec.destination.namespace)
            .collect();
        Some(Self {
            plan: Arc::new(Plan::new(application, config.source.kind(), argocd_namespace)),
            version: application.metadata.resource_version.parse().unwrap_or(0),
            is_here,
            ignores: IgnoreRules::new(&spec.ignore_differences),
            is_ahead_of_last_sync: application.is_ahead_of_last_sync(),
            skips_validation: application.has_sync_option("Validate=false"),
            listed: listed.into_iter().collect(),
            other_namespaces: namespaces.into_iter().map(|it| it.as_str().into()).collect(),
        })
    }

    pub fn facts(&self, object: &ObjectRef) -> AppFacts {
        AppFacts {
            ignores: self.ignores.matching(object),
            is_ahead_of_last_sync: self.is_ahead_of_last_sync,
            skips_validation: self.skips_validation,
        }
    }

    pub fn deploys_to(&self, namespace: &str) -> bool {
        self.plan.target.namespace == namespace
            || self.other_namespaces.iter().any(|it| **it == *namespace)
    }
}

pub fn listing_key(group: &str, kind: &str, namespace: &str, name: &str) -> u64 {
    fingerprint((group, kind, namespace, name))
}
