//! An Application's repositories, rendered as Argo CD's repository server does.
//!
//! Whoever writes an Application or a commit is not trusted with this process. So their text reaches
//! a program only as `--flag=value` or after `--`, and their paths only through a `Tree`.

mod charts;
mod credentials;
mod directory;
mod environment;
mod error;
mod helm;
mod kustomize;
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

use std::hash::{BuildHasher, Hash, RandomState};
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use kube::Client;

use crate::argo::{Installation, Snapshot};
pub use error::Error;
pub use local::git_repository;
pub use manifest::{Manifest, Manifests};
pub use plan::Plan;
use renderer::Renderer;
pub use setting::GitConfig;
use setting::Settings;

/// How long a command that uses Argo CD's API waits for Git to name a commit.
const RESOLVE_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Git {
    settings: Settings,
    renderer: Renderer,
}

impl Git {
    pub fn new(
        installation: &Installation,
        timeout: Duration,
        git: GitConfig,
        client: Client,
    ) -> Self {
        Self {
            settings: Settings::new(client, installation.namespace.clone(), git),
            renderer: Renderer::new(installation.tracking.clone(), timeout),
        }
    }

    /// Replaces each branch, tag and version range with what it stands for now.
    pub async fn resolve(&self, plan: &Plan, snapshot: Snapshot) -> Result<Snapshot, Error> {
        if snapshot.is_pinned() {
            return Ok(snapshot);
        }
        self.renderer
            .resolve(plan, snapshot, &*self.settings.get().await?)
            .await
    }

    /// The same, for a user who may have no access to the repository.
    pub async fn try_to_resolve(&self, plan: &Plan, snapshot: Snapshot) -> Snapshot {
        let resolved =
            tokio::time::timeout(RESOLVE_TIMEOUT, self.resolve(plan, snapshot.clone())).await;
        resolved.ok().and_then(Result::ok).unwrap_or(snapshot)
    }

    /// `head`, with each commit taken back to the last that `proposed` also has in its history.
    pub async fn fork_point(
        &self,
        plan: &Plan,
        proposed: &Snapshot,
        head: &Snapshot,
        local: Option<&Path>,
    ) -> Result<Snapshot, Error> {
        let (setting, mut fork) = (self.settings.get().await?, head.clone());
        for (source, proposed) in fork.sources.iter_mut().zip(&proposed.sources) {
            if source.is_chart() || source.revision == proposed.revision {
                continue;
            }
            let commits = match local {
                Some(directory) => local::history(directory, RESOLVE_TIMEOUT).await?,
                None => vec![proposed.revision.clone()],
            };
            let login = setting
                .credentials
                .login(source.repository(), &plan.project)?;
            let mut lock = self
                .renderer
                .repositories
                .lock(source.repository(), &login)
                .await?;
            source.revision = lock.merge_base(&source.revision, &commits).await?;
        }
        Ok(fork)
    }

    /// It changes when the same commit may render differently.
    pub async fn setting_fingerprint(&self) -> Result<u64, Error> {
        let setting = self.settings.get().await?;
        Ok(fingerprint((
            &setting.kube_version,
            &setting.api_versions,
            &setting.build_options,
        )))
    }

    /// Each manifest as JSON text.
    pub async fn render(&self, plan: &Plan, snapshot: &Snapshot) -> Result<Vec<String>, Error> {
        self.renderer
            .render(plan, snapshot, &*self.settings.get().await?, None)
            .await
    }

    /// Renders with the working copy at `directory` in place of the repository that it is a copy of.
    pub async fn render_local(
        &self,
        plan: &Plan,
        snapshot: Snapshot,
        directory: &Path,
    ) -> Result<Manifests, Error> {
        let setting = self.settings.get().await?;
        let (snapshot, texts) = self
            .renderer
            .render_local(plan, snapshot, &setting, directory)
            .await?;
        offload(|| Manifests::new(snapshot, texts)).await
    }
}

/// Stands in for names and texts. Its key is random, so nobody can aim for a collision.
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
