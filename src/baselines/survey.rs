//! Reads Argo CD's Applications, and then their baselines (what Git declares), once for a command. The guard
//! keeps them current instead.

use std::sync::Arc;

use futures::{Stream, StreamExt, stream};

use super::{Baselines, Inventory, from_argocd, in_cluster, refresh};
use crate::argo::{AppName, Source};
use crate::render::Error;

/// What could be learned about Argo CD.
pub struct Survey {
    baselines: Baselines,
    /// How many Applications deploy to this cluster, or why they cannot be listed.
    pub applications: Result<usize, Error>,
    /// How many more deploy elsewhere.
    pub elsewhere: usize,
    /// Whether the system-wide `ignoreDifferences` could be read.
    pub system_rules: Result<(), Error>,
    /// A sentence for each `ignoreDifferences` rule that driftlock cannot evaluate.
    pub unusable_rules: Vec<String>,
}

impl Survey {
    /// Reads the Applications and the ignore rules: from Argo CD's API if that is the source, which
    /// also checks the token, and otherwise from the cluster.
    pub async fn read(baselines: &Baselines) -> Self {
        let (listed, system_rules) = if let Some(argocd) = &baselines.sources.argocd {
            match from_argocd::read_settings(baselines, argocd).await {
                Ok(found) => {
                    let listed = from_argocd::list_argocd(baselines, argocd, &found).await;
                    baselines.installation.store(found);
                    (listed, Ok(()))
                }
                Err(error) => (Err(error.clone()), Err(error)),
            }
        } else {
            in_cluster::read_cluster(baselines).await
        };
        let summary = baselines.store.summary();
        Self {
            baselines: baselines.clone(),
            applications: listed.map(|()| summary.here()),
            elsewhere: summary.elsewhere,
            system_rules,
            unusable_rules: summary.unusable_rules,
        }
    }

    /// What each surveyed Application deploys, here or elsewhere.
    pub fn inventories(&self) -> Vec<Arc<Inventory>> {
        self.baselines.store.inventories()
    }

    /// The surveyed Applications of this cluster, or those of them that reach into `namespace`.
    pub fn names(&self, namespace: Option<&str>) -> Vec<AppName> {
        self.baselines.store.names(namespace)
    }

    /// Fetches the baselines of surveyed Applications, and yields each one's outcome as it comes.
    /// After [`Error::LastSync`] the target revision is held; after any other error, nothing is.
    pub fn load(&self, names: Vec<AppName>) -> impl Stream<Item = (AppName, Result<(), Error>)> {
        let load = async move |name: AppName| {
            let outcome = match self.baselines.store.start(&name) {
                _ if self.baselines.source() == Source::Applied => Ok(()),
                Some(job) => refresh::run(&self.baselines, &job).await.0,
                None => Err(Error::UnknownApplication(name.clone())),
            };
            (name, outcome)
        };
        stream::iter(names).map(load).buffer_unordered(self.baselines.config.concurrency)
    }
}
