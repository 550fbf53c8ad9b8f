//! Which source to use, and how hard to lean on it.

use std::path::PathBuf;
use std::time::Duration;

use reqwest::Url;

use crate::argo::application::Destination;
use crate::argo::{Installation, Source};
use crate::render::GitConfig;

const IN_CLUSTER_SERVER: &str = "https://kubernetes.default.svc";
const IN_CLUSTER_NAME: &str = "in-cluster";

#[derive(Clone)]
pub struct Config {
    pub installation: Installation,
    pub source: SourceConfig,
    /// The names and server URLs by which Argo CD knows this cluster. Empty: it runs here.
    pub clusters: Vec<String>,
    /// How many Applications are fetched at a time.
    pub concurrency: usize,
    /// For each call to Argo CD, and each run of a program.
    pub timeout: Duration,
    /// How often to look for changes that no watch announces.
    pub refresh: Duration,
}

#[derive(Clone)]
pub enum SourceConfig {
    /// Only what Argo CD left on each object.
    Applied,
    Argocd(ArgocdConfig),
    Git(GitConfig),
}

impl SourceConfig {
    pub fn kind(&self) -> Source {
        match self {
            Self::Applied => Source::Applied,
            Self::Argocd(_) => Source::Argocd,
            Self::Git(_) => Source::Git,
        }
    }
}

#[derive(Clone)]
pub struct ArgocdConfig {
    /// With the root path, if Argo CD is served under one.
    pub url: Url,
    pub token_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
}

impl Config {
    pub(super) fn is_this_cluster(&self, destination: &Destination) -> bool {
        let is_named = |cluster: &str| {
            let server = destination.server.trim_end_matches('/');
            destination.name == cluster || server == cluster.trim_end_matches('/')
        };
        if self.clusters.is_empty() {
            return is_named(IN_CLUSTER_SERVER) || is_named(IN_CLUSTER_NAME);
        }
        self.clusters.iter().any(|cluster| is_named(cluster))
    }
}

#[cfg(test)]
impl Config {
    pub(super) fn with(source: SourceConfig) -> Self {
        Self {
            installation: Installation::default(),
            source,
            clusters: Vec::new(),
            concurrency: 4,
            timeout: Duration::from_mins(2),
            refresh: Duration::from_mins(5),
        }
    }
}
