//! Git's state, from Argo CD's API or from a render of the repository, and the store that holds it.
//!
//! Applications arrive from the cluster and from Argo CD's API. Each names two snapshots, its target
//! and its last sync, which are fetched once, in the background, and kept compressed. A look-up only
//! reads the store: on a miss, the caller falls back to what Argo CD left on the object.

mod argocd;
mod backoff;
mod baselines;
mod condition;
mod config;
mod error;
mod fetcher;
mod git;
mod in_cluster;
mod known;
mod manifest;
mod metrics;
mod one_shot;
mod packed;
mod refresh;
mod rendition;
mod revisions;
mod store;

pub use baselines::Baselines;
pub use config::{ArgocdConfig, Config, GitConfig, SourceConfig};
pub use error::Error;
pub use in_cluster::application_in_cluster;
pub use manifest::{Manifest, Manifests};
pub use one_shot::Survey;
pub use revisions::At;

/// Runs work that takes milliseconds or more away from the threads that answer admission requests.
async fn offload<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome.unwrap_or(Err(Error::Interrupted))
}
