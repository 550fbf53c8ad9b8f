//! The objects that show where Argo CD runs and how it is set up. The guard's watches keep them
//! current, and a command lists them once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Baselines;
use crate::argo::traces::{Settings, Traces};
use crate::argo::{Flags, Identity, IgnoreRules, Installation};
use crate::cluster::Key;

#[derive(Default)]
pub struct ArgoSetup {
    /// Each `argocd-cm`. `None` until they have been read.
    pub configs: Option<BTreeMap<Key, (Settings, IgnoreRules)>>,
    /// The accounts that each AppProject has Argo CD impersonate.
    pub projects: BTreeMap<Key, Vec<String>>,
    /// Which Argo CD component each workload is, and its service account.
    pub stateful_sets: BTreeMap<Key, (Identity, String)>,
    pub deployments: BTreeMap<Key, (Identity, String)>,
    /// The namespaces of the controllers that the Applications belong to.
    pub with_applications: BTreeSet<String>,
}

impl ArgoSetup {
    pub fn installation(&self, flags: &Flags) -> Installation {
        let mut traces =
            Traces { with_applications: self.with_applications.clone(), ..Traces::default() };
        for (key, (settings, _)) in self.configs.iter().flatten() {
            traces.settings.insert(key.namespace.clone(), settings.clone());
        }
        for (key, accounts) in &self.projects {
            traces.projects.entry(key.namespace.clone()).or_default().extend_from_slice(accounts);
        }
        for (key, component) in self.stateful_sets.iter().chain(&self.deployments) {
            traces.components.entry(key.namespace.clone()).or_default().push(component.clone());
        }
        traces.installation(flags)
    }

    /// Gives `baselines` the installation and its ignore rules. Returns the installation that it had before.
    pub fn store_in(&self, baselines: &Baselines) -> Arc<Installation> {
        let found = self.installation(&baselines.config.flags);
        if let Some(configs) = &self.configs {
            let ours = configs.iter().filter(|(key, _)| found.instance(&key.namespace).is_some());
            let rules = ours.map(|(key, (_, rules))| (key.namespace.clone(), rules.clone()));
            baselines.store.set_rules_from_cluster(rules.collect());
        }
        baselines.installation.swap(Arc::new(found))
    }
}
