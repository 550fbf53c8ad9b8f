//! The `git` source: an Application's repositories, rendered as Argo CD's repository server does.
//!
//! Whoever writes an Application or a commit is not trusted with this process. So their text reaches
//! a program only as `--flag=value` or after `--`, and their paths only through a `Tree`.

mod charts;
mod credentials;
mod directory;
mod environment;
mod helm;
mod kustomize;
mod local;
mod program;
mod render;
mod repository;
mod setting;
#[cfg(test)]
mod tests;
mod tree;

use std::path::Path;
use std::time::Duration;

use kube::Client;

use super::known::Plan;
use super::manifest::Manifests;
use super::rendition::fingerprint;
use super::{Config, Error, GitConfig, offload};
use crate::argo::Snapshot;
pub use local::git_repository;
use render::Renderer;
use setting::Settings;

/// How long a command that uses Argo CD's API waits for Git to name a commit.
const COURTESY: Duration = Duration::from_secs(10);

pub struct Git {
    settings: Settings,
    renderer: Renderer,
}

impl Git {
    pub fn new(config: &Config, git: GitConfig, client: Client) -> Self {
        Self {
            settings: Settings::new(client, config.installation.namespace.clone(), git),
            renderer: Renderer::new(config.installation.tracking.clone(), config.timeout),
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
        let resolved = tokio::time::timeout(COURTESY, self.resolve(plan, snapshot.clone())).await;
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
                Some(directory) => local::history(directory, COURTESY).await?,
                None => vec![proposed.revision.clone()],
            };
            let login = setting
                .credentials
                .login(source.repository(), &plan.project)?;
            let mut turn = self
                .renderer
                .repositories
                .turn(source.repository(), &login)
                .await?;
            source.revision = turn.merge_base(&source.revision, &commits).await?;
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
