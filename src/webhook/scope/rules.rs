//! The `rules` of a mutating webhook.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::webhook::configurations::Configuration;

/// GKE Autopilot lets no mutating webhook see Nodes, `PersistentVolumes`, or these groups.
const RESERVED_GROUPS: [&str; 3] = ["", "authentication.k8s.io", "certificates.k8s.io"];
/// The resources of the core group that are named in place of a wildcard.
const CORE_RESOURCES: [&str; 12] = [
    "configmaps",
    "endpoints",
    "limitranges",
    "namespaces",
    "persistentvolumeclaims",
    "pods",
    "podtemplates",
    "replicationcontrollers",
    "resourcequotas",
    "secrets",
    "serviceaccounts",
    "services",
];

pub enum Resources {
    All,
    /// Those of these API groups, for a platform that refuses wildcards.
    Listed(BTreeSet<String>),
}

impl Resources {
    /// `groups`, and those that the `live` rules already name. A replica that has yet to learn of a group
    /// must not take it out of the rules.
    pub fn listed(mut groups: BTreeSet<String>, live: &Configuration) -> Self {
        let rules = live.webhooks.iter().flat_map(|it| &it.rules);
        let named = rules.flat_map(|it| it.api_groups.iter().flatten());
        groups.extend(named.filter(|it| *it != "*").cloned());
        Self::Listed(groups)
    }

    pub fn rules(&self, operations: &[&str]) -> Vec<Value> {
        let rule = |groups: &[&str], resources: &[&str]| {
            json!({
                "operations": operations, "apiGroups": groups, "apiVersions": ["*"],
                "resources": resources, "scope": "*",
            })
        };
        let Self::Listed(groups) = self else {
            return vec![rule(&["*"], &["*"])];
        };
        let groups = groups.iter().map(String::as_str).filter(|it| !RESERVED_GROUPS.contains(it));
        let groups = Vec::from_iter(groups);
        let others = (!groups.is_empty()).then(|| rule(&groups, &["*"]));
        [rule(&[""], &CORE_RESOURCES)].into_iter().chain(others).collect()
    }
}
