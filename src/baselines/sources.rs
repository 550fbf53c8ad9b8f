//! Asks Argo CD, the cluster or Git directly for Applications and their manifests, without the store that
//! caches baselines.

mod clusters;

use std::path::Path;
use std::sync::Arc;

use arc_swap::ArcSwap;
use kube::Client;
use serde_json::Value;

use super::{Config, SourceConfig, application_in_cluster, in_cluster};
use crate::argo::{AppName, Application, Installation, Snapshot};
use crate::argocd::Argocd;
use crate::render::{Error, Git, GitConfig, Manifests, Plan, Renderer, WorkingCopy};

/// Which revisions of an Application to get the manifests for.
#[derive(Clone, Copy)]
pub enum At<'a> {
    LastSynced,
    /// Where its branches stand now, which Argo CD may not have seen yet.
    Head,
    Snapshot(&'a Snapshot),
}

pub struct Sources {
    /// Without it, manifests come from `git`, and Applications from the cluster.
    pub(super) argocd: Option<Argocd>,
    pub(super) git: Git,
    config: Arc<Config>,
    installation: Arc<ArcSwap<Installation>>,
    client: Client,
}

impl Sources {
    pub(super) fn new(
        config: &Arc<Config>,
        installation: &Arc<ArcSwap<Installation>>,
        client: &Client,
    ) -> Result<Self, Error> {
        let (argocd, git) = match &config.source {
            SourceConfig::Applied => (None, GitConfig::default()),
            SourceConfig::Git(git) => (None, *git),
            SourceConfig::Argocd(argocd) => {
                (Some(Argocd::new(argocd.clone(), config.timeout)?), GitConfig::default())
            }
        };
        let cluster = if config.has_no_cluster { None } else { Some(client.clone()) };
        Ok(Self {
            argocd,
            git: Git::new(Arc::clone(installation), config.timeout, git, cluster),
            config: Arc::clone(config),
            installation: Arc::clone(installation),
            client: client.clone(),
        })
    }

    /// Every Application that the user may read, of whichever cluster.
    pub async fn all_applications(&self) -> Result<Vec<Application>, Error> {
        match &self.argocd {
            Some(argocd) => argocd.applications().await,
            None => {
                in_cluster::read_all(
                    &self.client,
                    &self.installation.load_full(),
                    in_cluster::APPLICATIONS,
                    "the Applications",
                )
                .await
            }
        }
    }

    pub async fn application_sets(&self) -> Result<Vec<Value>, Error> {
        match &self.argocd {
            Some(argocd) => argocd.application_sets().await,
            None => {
                in_cluster::read_all(
                    &self.client,
                    &self.installation.load_full(),
                    "applicationsets",
                    "the ApplicationSets",
                )
                .await
            }
        }
    }

    /// One Application as it is now, from Argo CD's API if that is the source, else from the cluster.
    pub async fn application(&self, name: &AppName) -> Result<Application, Error> {
        match &self.argocd {
            Some(argocd) => argocd.application(name).await,
            None => {
                application_in_cluster(&self.client, name, &self.installation.load_full().namespace)
                    .await
            }
        }
    }

    /// The manifests of `application`. They come from Argo CD's API if that is in use and `at` is what it
    /// last compared, and only then are Secrets masked. Otherwise they are rendered here. `None` if `at` is
    /// the last sync and there was none.
    pub async fn manifests(
        &self,
        application: &Application,
        at: At<'_>,
    ) -> Result<Option<Manifests>, Error> {
        let plan = self.plan(application);
        let snapshot = match at {
            At::LastSynced => match plan.synced.clone() {
                Some(synced) => synced,
                None => return Ok(None),
            },
            At::Snapshot(snapshot) => snapshot.clone(),
            At::Head => self.resolved(&plan, application.editable()).await?,
        };
        self.manifests_of(&plan, snapshot).await.map(Some)
    }

    pub async fn renderer(&self, application: &Application) -> Result<(Renderer, Plan), Error> {
        let plan = self.plan(application);
        Ok((self.git.renderer(&plan).await?, plan))
    }

    pub async fn working_copy(&self, directory: &Path) -> Result<WorkingCopy, Error> {
        WorkingCopy::open(directory, self.config.timeout).await
    }

    pub fn plan(&self, application: &Application) -> Plan {
        Plan::new(application, self.config.source.kind(), &self.installation.load())
    }

    /// With Argo CD's API a failure to resolve is no error, since the user may not reach the repository.
    async fn resolved(&self, plan: &Plan, snapshot: Snapshot) -> Result<Snapshot, Error> {
        if self.argocd.is_none() {
            return self.git.resolve(plan, snapshot).await;
        }
        Ok(self.git.try_to_resolve(plan, snapshot).await)
    }
}
