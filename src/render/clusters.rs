//! A cluster that Argo CD deploys to, as Argo CD's API or its cluster Secret describes it.

use std::collections::BTreeMap;

use serde::Deserialize;

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct RegisteredCluster {
    pub name: String,
    pub server: String,
    pub project: String,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub info: ClusterApis,
}

/// The cluster's Kubernetes version and APIs. They are empty until Argo CD has connected to it.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterApis {
    pub server_version: String,
    /// Such as `apps/v1` and `apps/v1/Deployment`.
    pub api_versions: Vec<String>,
}

impl RegisteredCluster {
    pub const OWN_NAME: &str = "in-cluster";
    pub const OWN_SERVER: &str = "https://kubernetes.default.svc";

    /// Whether an Application's destination, by name or by URL, means this one.
    pub fn is_called(&self, destination: &str) -> bool {
        self.name == destination
            || self.server.trim_end_matches('/') == destination.trim_end_matches('/')
    }

    /// Whether this is Argo CD's own cluster without a Secret. Having no labels or annotations shows that.
    pub fn is_implicit(&self) -> bool {
        self.name == Self::OWN_NAME
            && self.server == Self::OWN_SERVER
            && self.labels.is_empty()
            && self.annotations.is_empty()
    }
}
