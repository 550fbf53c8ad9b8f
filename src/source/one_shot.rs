//! Filling the store once, for a command.

use futures::{Stream, StreamExt, stream};

use super::{Baselines, Error, application_in_cluster};
use crate::argo::{AppName, Application, Source};

/// What could be learned about Argo CD.
pub struct Survey {
    /// How many Applications deploy to this cluster, or why they cannot be listed.
    pub applications: Result<usize, Error>,
    /// How many more deploy elsewhere. Those that `--argocd-cluster` rules out are not counted.
    pub elsewhere: usize,
    /// Whether the system-wide `ignoreDifferences` could be read.
    pub system_rules: Result<(), Error>,
    /// A sentence for each rule that cannot be run.
    pub unusable_rules: Vec<String>,
}

impl Baselines {
    /// Reads the Applications and the ignore rules: from Argo CD's API if that is the source, which
    /// also checks the token, and otherwise from the cluster.
    pub async fn survey(&self) -> Survey {
        let (listed, system_rules) = if let Some(argocd) = &self.fetcher.argocd {
            match self.read_settings(argocd).await {
                Ok(home) => (self.list_argocd(argocd, &home).await, Ok(())),
                Err(error) => (Err(error.clone()), Err(error)),
            }
        } else {
            tokio::join!(self.list_cluster(), self.read_argocd_cm())
        };
        let summary = self.store.summary();
        Survey {
            applications: listed.map(|()| summary.here()),
            elsewhere: summary.elsewhere,
            system_rules,
            unusable_rules: summary.unusable_rules,
        }
    }

    /// The surveyed Applications of this cluster, or those of them that reach into `namespace`.
    pub fn applications(&self, namespace: Option<&str>) -> Vec<AppName> {
        self.store.names(namespace)
    }

    /// Fetches the baselines of surveyed Applications, and yields each one's outcome as it comes.
    /// After [`Error::LastSync`] the target revision is held; after any other error, nothing is.
    pub fn load(&self, names: Vec<AppName>) -> impl Stream<Item = (AppName, Result<(), Error>)> {
        let load = async |name: AppName| {
            let outcome = match self.store.start(&name) {
                _ if self.source() == Source::Applied => Ok(()),
                Some(job) => self.run(&job).await.0,
                None => Err(Error::UnknownApplication(name.clone())),
            };
            (name, outcome)
        };
        stream::iter(names)
            .map(load)
            .buffer_unordered(self.config.concurrency)
    }

    /// Whether this cluster is the destination of `application`.
    pub fn deploys_here(&self, application: &Application) -> bool {
        self.config.is_this_cluster(&application.spec.destination)
    }

    /// One Application as it is now, from Argo CD's API if that is the source, else from the cluster.
    pub async fn application(&self, name: &AppName) -> Result<Application, Error> {
        match &self.fetcher.argocd {
            Some(argocd) => argocd.application(name).await,
            None => {
                application_in_cluster(&self.client, name, &self.config.installation.namespace)
                    .await
            }
        }
    }
}
