//! An Application's repositories, rendered as Argo CD's repository server does.
//!
//! Whoever writes an Application or a commit is not trusted with this process. So their text reaches
//! a program only as `--flag=value` or after `--`, and their paths only through a `FileTree`.

pub mod application_set;
mod charts;
mod clusters;
mod credentials;
mod directory;
mod environment;
mod error;
mod failure;
mod helm;
mod kustomize;
mod layout;
mod local;
mod manifest;
mod plan;
mod program;
mod renderer;
mod repository;
mod setting;
mod source;
#[cfg(test)]
mod tests;
mod tree;
mod working_copy;

use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use kube::Client;

use crate::argo::{Installation, Snapshot, Tracking, TrackingMethod};
use arc_swap::{ArcSwap, ArcSwapOption};
pub use clusters::{ClusterApis, RegisteredCluster};
pub use error::Error;
pub use failure::collect_strings;
pub use layout::{Layout, Tool};
pub use local::{LOCAL_REVISION, git_repository, host_and_path};
pub use manifest::{Manifest, Manifests};
pub use plan::Plan;
pub use renderer::Renderer;
pub use setting::GitConfig;
use setting::SettingsCache;
pub use working_copy::{FileContents, WorkingCopy};

/// How long a command that uses Argo CD's API waits for Git to name a commit.
const RESOLVE_TIMEOUT: Duration = Duration::from_secs(10);

/// Gives each render the settings of its Argo CD and its destination, for Git and chart repositories.
pub struct Git {
    installation: Arc<ArcSwap<Installation>>,
    /// Reads render settings from the cluster. Without a cluster, the defaults are used.
    settings: Option<SettingsCache>,
    renderer: Renderer,
    /// `kustomize.buildOptions`, as Argo CD's API tells them to users who may not read `argocd-cm`.
    pub build_options: ArcSwapOption<String>,
    /// The clusters, as Argo CD's API tells them. A chart is rendered for its own destination.
    pub clusters: ArcSwap<Vec<RegisteredCluster>>,
}

impl Git {
    pub fn new(
        installation: Arc<ArcSwap<Installation>>,
        timeout: Duration,
        git: GitConfig,
        cluster: Option<Client>,
    ) -> Self {
        Self {
            installation,
            settings: cluster.map(|client| SettingsCache::new(client, git)),
            renderer: Renderer::new(timeout),
            build_options: ArcSwapOption::empty(),
            clusters: ArcSwap::default(),
        }
    }

    /// For one piece of work, with the cluster's APIs and the configuration of `plan`'s Argo CD as they are now.
    pub async fn renderer(&self, plan: &Plan) -> Result<Renderer, Error> {
        // `plan.home` is the namespace of the Argo CD that has the Application.
        let mut tracking: Tracking = self
            .installation
            .load()
            .instance(&plan.home)
            .map(|it| it.tracking.clone())
            .unwrap_or_default();
        // Argo CD 2 tracks by label unless it is configured otherwise.
        tracking.method =
            tracking.method.or(plan.is_for_version_2.then_some(TrackingMethod::Label));
        let mut setting = match &self.settings {
            Some(settings) => settings.get(&plan.home).await?,
            None => Arc::default(),
        };
        if let Some(options) = self.build_options.load_full() {
            Arc::make_mut(&mut setting).build_options.clone_from(&options);
        }
        if let Some(apis) = self.apis_of(&plan.cluster) {
            let setting = Arc::make_mut(&mut setting);
            (setting.kube_version, setting.api_versions) = (apis.server_version, apis.api_versions);
        }
        Ok(Renderer { setting, tracking, ..self.renderer.clone() })
    }

    /// What a destination serves, if Argo CD has told that.
    pub fn apis_of(&self, destination: &str) -> Option<ClusterApis> {
        let clusters = self.clusters.load();
        let apis = &clusters.iter().find(|it| it.is_called(destination))?.info;
        (!apis.api_versions.is_empty()).then(|| apis.clone())
    }

    /// Replaces each branch, tag and version range in the sources of `snapshot` with what it stands for now.
    pub async fn resolve(&self, plan: &Plan, snapshot: Snapshot) -> Result<Snapshot, Error> {
        if snapshot.is_pinned() {
            return Ok(snapshot);
        }
        self.renderer(plan).await?.resolve(plan, snapshot).await
    }

    /// The same, but a failure leaves `snapshot` as it is, since the user may not reach the repository.
    pub async fn try_to_resolve(&self, plan: &Plan, snapshot: Snapshot) -> Snapshot {
        let resolved = tokio::time::timeout(RESOLVE_TIMEOUT, self.resolve(plan, snapshot.clone()));
        resolved.await.ok().and_then(Result::ok).unwrap_or(snapshot)
    }
}

/// A hash to keep in place of a name or text. Its key is random, so nobody can aim for a collision.
pub fn fingerprint(value: impl Hash) -> u64 {
    static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    HASHER.hash_one(value)
}

/// Runs work that takes milliseconds or more away from the threads that answer admission requests.
pub async fn offload<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome.unwrap_or(Err(Error::Interrupted))
}
