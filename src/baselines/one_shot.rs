//! Filling the store once, for a command.

use std::sync::Arc;

use futures::{Stream, StreamExt, stream};
use serde_json::Value;

use super::argocd::follow;
use super::{Baselines, Inventory, application_in_cluster, in_cluster, refresh};
use crate::argo::{AppName, Application, Source};
use crate::render::Error;

/// What could be learned about Argo CD.
pub struct Survey {
    /// How many Applications deploy to this cluster, or why they cannot be listed.
    pub applications: Result<usize, Error>,
    /// How many more deploy elsewhere.
    pub elsewhere: usize,
    /// Whether the system-wide `ignoreDifferences` could be read.
    pub system_rules: Result<(), Error>,
    /// A sentence for each rule that cannot be run.
    pub unusable_rules: Vec<String>,
}

/// The baselines, as a command fills and reads them.
#[derive(Clone, Copy)]
pub struct OneShot<'a>(pub &'a Baselines);

impl OneShot<'_> {
    /// Reads the Applications and the ignore rules: from Argo CD's API if that is the source, which
    /// also checks the token, and otherwise from the cluster.
    pub async fn survey(self) -> Survey {
        let (listed, system_rules) = if let Some(argocd) = &self.0.fetcher.argocd {
            match follow::read_settings(self.0, argocd).await {
                Ok(found) => {
                    let listed = follow::list_argocd(self.0, argocd, &found).await;
                    self.0.installation.store(found);
                    (listed, Ok(()))
                }
                Err(error) => (Err(error.clone()), Err(error)),
            }
        } else {
            in_cluster::read_cluster(self.0).await
        };
        let summary = self.0.store.summary();
        Survey {
            applications: listed.map(|()| summary.here()),
            elsewhere: summary.elsewhere,
            system_rules,
            unusable_rules: summary.unusable_rules,
        }
    }

    /// What each surveyed Application deploys, here or elsewhere.
    pub fn inventories(self) -> Vec<Arc<Inventory>> {
        self.0.store.inventories()
    }

    /// The surveyed Applications of this cluster, or those of them that reach into `namespace`.
    pub fn applications(self, namespace: Option<&str>) -> Vec<AppName> {
        self.0.store.names(namespace)
    }

    /// Fetches the baselines of surveyed Applications, and yields each one's outcome as it comes.
    /// After [`Error::LastSync`] the target revision is held; after any other error, nothing is.
    pub fn load(self, names: Vec<AppName>) -> impl Stream<Item = (AppName, Result<(), Error>)> {
        let load = async move |name: AppName| {
            let outcome = match self.0.store.start(&name) {
                _ if self.0.source() == Source::Applied => Ok(()),
                Some(job) => refresh::run(self.0, &job).await.0,
                None => Err(Error::UnknownApplication(name.clone())),
            };
            (name, outcome)
        };
        stream::iter(names).map(load).buffer_unordered(self.0.config.concurrency)
    }

    /// Whether this cluster is the destination of `application`.
    pub fn deploys_here(self, application: &Application) -> bool {
        self.0.deploys_here(application)
    }

    /// Every Application that the user may read, of whichever cluster.
    pub async fn all_applications(self) -> Result<Vec<Application>, Error> {
        match &self.0.fetcher.argocd {
            Some(argocd) => argocd.applications().await,
            None => {
                in_cluster::read_all(self.0, in_cluster::APPLICATIONS, "the Applications").await
            }
        }
    }

    pub async fn application_sets(self) -> Result<Vec<Value>, Error> {
        match &self.0.fetcher.argocd {
            Some(argocd) => argocd.application_sets().await,
            None => in_cluster::read_all(self.0, "applicationsets", "the ApplicationSets").await,
        }
    }

    /// One Application as it is now, from Argo CD's API if that is the source, else from the cluster.
    pub async fn application(self, name: &AppName) -> Result<Application, Error> {
        match &self.0.fetcher.argocd {
            Some(argocd) => argocd.application(name).await,
            None => {
                application_in_cluster(&self.0.client, name, &self.0.installation().namespace).await
            }
        }
    }
}
