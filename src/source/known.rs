//! What is kept of an Application.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::rendition::fingerprint;
use super::{Config, SourceConfig};
use crate::argo::{AppFacts, AppName, Application, IgnoreRules, Snapshot};
use crate::object::ObjectRef;

/// What to fetch for an Application. Its status changes far more often than this does.
#[derive(PartialEq, Eq)]
pub struct Plan {
    pub name: AppName,
    /// The Application's own namespace.
    pub namespace: String,
    pub project: String,
    pub target: Snapshot,
    pub synced: Option<Snapshot>,
    pub has_source_list: bool,
    pub has_failed_comparison: bool,
    pub uses_plugin: bool,
}

impl Plan {
    pub fn new(application: &Application, source: &SourceConfig, argocd_namespace: &str) -> Self {
        let is_from_argocd = matches!(source, SourceConfig::Argocd(_));
        let target = if is_from_argocd {
            application.compared()
        } else {
            application.target()
        };
        let mut synced = application.last_synced();
        if let Some(synced) = &mut synced {
            synced.share_with(&target);
        }
        Self {
            name: application.name(argocd_namespace),
            namespace: application.metadata.namespace.clone(),
            project: application.spec.project.clone(),
            target,
            synced,
            has_source_list: application.has_source_list(),
            has_failed_comparison: is_from_argocd && application.has_failed_comparison(),
            uses_plugin: application.uses_plugin(),
        }
    }
}

pub struct Known {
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

impl Known {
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
            .map(|it| {
                if it.kind == "Namespace" {
                    &it.name
                } else {
                    &it.namespace
                }
            })
            .filter(|namespace| !namespace.is_empty() && **namespace != spec.destination.namespace)
            .collect();
        Some(Self {
            plan: Arc::new(Plan::new(application, &config.source, argocd_namespace)),
            version: application.metadata.resource_version.parse().unwrap_or(0),
            is_here,
            ignores: IgnoreRules::new(&spec.ignore_differences),
            is_ahead_of_last_sync: application.is_ahead_of_last_sync(),
            skips_validation: application.has_sync_option("Validate=false"),
            listed: listed.into_iter().collect(),
            other_namespaces: namespaces
                .into_iter()
                .map(|it| it.as_str().into())
                .collect(),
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
