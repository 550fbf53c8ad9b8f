//! The first steps of the commands that read a cluster: its kinds, the baseline, the policies.
//!
//! The baseline is what driftlock knows of Git's manifests. The `Inspector` that is built from all three
//! reads live objects and compares them with it.

use indicatif::ProgressBar;

use super::baseline::{BaselineRequest, Chosen, ThisCluster, VIA_KUBERNETES};
use super::scan::{ClusterScan, Scan, Scope, Selection};
use super::{Error, Inspector, Setup, place};
use crate::argo::is_named;
use crate::cluster::Discovery;
use crate::cluster::connection::Connection;

pub struct Opener<'a> {
    pub connection: &'a Connection,
    pub setup: Setup,
    pub baseline: BaselineRequest,
}

pub struct Opened {
    pub inspector: Inspector,
    pub selection: Selection,
    pub baseline: Chosen,
}

impl Opener<'_> {
    /// Also fetches the baselines. With `is_strict`, an exclusion that names nothing is an error.
    pub async fn open_scope(
        self,
        scope: Scope,
        applications: &[String],
        progress: &ProgressBar,
        is_strict: bool,
    ) -> anyhow::Result<Opened> {
        let kinds = Discovery::discover(&self.connection.client).await.map_err(Error::Discovery)?;
        if is_strict {
            scope.check_exclusions(&kinds)?;
        }
        let mut selection = scope.select(&kinds)?;
        let (mut inspector, baseline) = self.open(kinds, selection.reach()).await?;
        selection.scope.applications =
            applications.iter().map(|it| inspector.application_name(it)).collect();
        inspector.load(&selection, progress).await?;
        Ok(Opened { inspector, selection, baseline })
    }

    /// For commands that look at single objects anywhere. Also says which baseline is in use.
    pub async fn open_cluster(self) -> anyhow::Result<(Inspector, String)> {
        let kinds = match Discovery::discover(&self.connection.client).await {
            Err(_) if self.setup.config.has_no_cluster => Discovery::default(),
            kinds => kinds.map_err(Error::Discovery)?,
        };
        let (inspector, baseline) = self.open(kinds, "").await?;
        Ok((inspector, baseline.sentence))
    }

    /// Reads the policies of `namespace`, or of all.
    async fn open(
        mut self,
        kinds: Discovery,
        namespace: &str,
    ) -> anyhow::Result<(Inspector, Chosen)> {
        let here = ThisCluster { connection: self.connection, kinds: &kinds, namespace };
        let baseline = self.baseline.choose(&mut self.setup.config, here).await?;
        let client = self.connection.client.clone();
        Ok((Inspector::open(client, kinds, self.setup, namespace).await?, baseline))
    }
}

impl Opened {
    pub async fn scan(
        self,
        connection: &Connection,
        progress: &ProgressBar,
        with_values: bool,
    ) -> anyhow::Result<(Inspector, Selection, Scan)> {
        let Self { inspector, selection, baseline } = self;
        let walk =
            ClusterScan { inspector: &inspector, selection: &selection, progress, with_values };
        let mut scan = walk.run().await?;
        scan.baseline = format!("{VIA_KUBERNETES} {}", baseline.sentence);
        scan.login_failure = baseline.login_failure;
        scan.place =
            format!("It covers {} at {}.", place(&selection.scope.namespace), connection.server);
        // These deploy to other clusters. The report names the kubeconfig context that would scan each.
        for application in &mut scan.elsewhere {
            let is_its =
                |names: &&Vec<String>| names.iter().any(|it| is_named(&application.cluster, it));
            application.scan_context =
                connection.contexts.iter().find(is_its).and_then(|it| it.first().cloned());
        }
        Ok((inspector, selection, scan))
    }
}
