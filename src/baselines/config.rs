//! Where baselines (what Git declares for each object) come from, and the limits on fetching them.

use std::time::Duration;

use crate::argo::application::Destination;
use crate::argo::{Flags, Source, is_argos_own, is_named};
use crate::argocd::ArgocdConfig;
use crate::render::GitConfig;

#[derive(Clone)]
pub struct Config {
    /// What the user has said about Argo CD, which overrides what the cluster shows.
    pub flags: Flags,
    pub source: SourceConfig,
    /// The names and server URLs by which Argo CD knows this cluster. If empty, Argo CD is taken to run here.
    pub clusters: Vec<String>,
    /// The kubeconfig's names for this cluster. They count only while `clusters` is empty.
    pub aliases: Vec<String>,
    /// Whether to keep each Application's list of objects, which only a scan needs.
    pub keeps_resources: bool,
    /// There is no cluster, so charts are rendered for the Kubernetes that Helm assumes.
    pub has_no_cluster: bool,
    /// An `argocd` login is used even if its Argo CD is not known to manage this cluster.
    pub takes_any_login: bool,
    /// How many Applications are fetched at a time.
    pub concurrency: usize,
    /// For each call to Argo CD, and each run of a program.
    pub timeout: Duration,
    /// How often to look for changes that no watch announces.
    pub refresh: Duration,
}

#[derive(Clone)]
#[expect(clippy::large_enum_variant, reason = "a process has one")]
pub enum SourceConfig {
    /// Only what Argo CD left on each object.
    Applied,
    /// The manifests that Argo CD has rendered, from its API.
    Argocd(ArgocdConfig),
    /// The repositories, rendered by driftlock.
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

impl Config {
    pub(super) fn is_this_cluster(&self, destination: &Destination) -> bool {
        let is_any = |names: &[String]| names.iter().any(|name| is_named(destination, name));
        is_any(&self.clusters)
            || (self.clusters.is_empty() && (is_argos_own(destination) || is_any(&self.aliases)))
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            flags: Flags::default(),
            source: SourceConfig::Applied,
            clusters: Vec::new(),
            aliases: Vec::new(),
            keeps_resources: false,
            has_no_cluster: false,
            takes_any_login: false,
            concurrency: 4,
            timeout: Duration::from_secs(90),
            refresh: Duration::from_mins(5),
        }
    }
}
