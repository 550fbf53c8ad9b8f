//! The flags that name a cluster and a namespace.

use std::path::PathBuf;

use crate::cluster::connection::{Connection, SelectedCluster};
use crate::json::text::shell_word;

#[derive(clap::Args, Clone, Default)]
pub struct KubeconfigArg {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the Pod's service account]
    #[arg(long, env = "DRIFTLOCK_KUBECONFIG", value_name = "FILE", help_heading = "Cluster")]
    kubeconfig: Option<PathBuf>,
}

/// Which cluster to talk to.
#[derive(clap::Args, Clone)]
pub struct ClusterArgs {
    #[command(flatten)]
    pub file: KubeconfigArg,

    /// The kubeconfig context [default: the current one]
    #[arg(long, env = "DRIFTLOCK_CONTEXT", value_name = "NAME")]
    #[arg(help_heading = "Cluster")]
    pub context: Option<String>,
}

/// Which cluster, and which namespace in it.
#[derive(clap::Args, Clone)]
pub struct ConnectionArgs {
    #[command(flatten)]
    pub cluster: ClusterArgs,

    /// The namespace [default: the context's]
    #[arg(short, long, help_heading = "Cluster")]
    pub namespace: Option<String>,
}

impl ConnectionArgs {
    pub async fn connect(&self) -> anyhow::Result<Connection> {
        let mut connection = self.cluster.connect().await?;
        if let Some(namespace) = &self.namespace {
            connection.namespace.clone_from(namespace);
        }
        Ok(connection)
    }
}

impl ClusterArgs {
    /// The flags that name this cluster in another command, each after a space.
    pub fn flags(&self) -> String {
        let file = self.file.kubeconfig.as_ref().map(|path| path.to_string_lossy());
        let flags = [(" --kubeconfig=", file.as_deref()), (" --context=", self.context.as_deref())];
        (flags.into_iter())
            .filter_map(|(flag, value)| Some([flag, &shell_word(value?)].concat()))
            .collect()
    }

    pub fn selected(&self) -> SelectedCluster {
        SelectedCluster { kubeconfig: self.file.kubeconfig.clone(), context: self.context.clone() }
    }

    pub async fn connect(&self) -> anyhow::Result<Connection> {
        self.selected().connect().await
    }
}
