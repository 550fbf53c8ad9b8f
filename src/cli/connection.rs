//! The flags that name a cluster and a namespace.

use std::collections::BTreeSet;
use std::path::PathBuf;

use futures::{StreamExt, stream};

use super::output;
use crate::cluster::connection::{Connection, SelectedCluster};
use crate::cluster::contexts::{self, CONTEXTS_AT_ONCE, ListedContext};
use crate::json::text::{printable, shell_word};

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

/// One cluster, or several.
#[derive(clap::Args)]
pub struct ContextArgs {
    #[command(flatten)]
    file: KubeconfigArg,

    /// A kubeconfig context. May be repeated [default: the current one]
    #[arg(long = "context", env = "DRIFTLOCK_CONTEXT", value_name = "NAME")]
    #[arg(help_heading = "Cluster")]
    contexts: Vec<String>,

    /// Every context of the kubeconfig
    #[arg(long, help_heading = "Cluster")]
    all_contexts: bool,
}

impl ContextArgs {
    pub fn are_several(&self) -> bool {
        self.all_contexts || self.contexts.iter().any(|it| Some(it) != self.contexts.first())
    }

    pub fn first(&self) -> ClusterArgs {
        ClusterArgs { file: self.file.clone(), context: self.contexts.first().cloned() }
    }

    /// Runs `work` in each context, a few at a time. The results are sorted by the context's name.
    /// `by_namespace` says whether the work depends on the context's namespace.
    pub async fn each<T>(
        &self,
        by_namespace: bool,
        work: impl AsyncFn(ClusterArgs) -> T,
    ) -> anyhow::Result<Vec<(String, T)>> {
        let names = if self.all_contexts {
            self.distinct(by_namespace).await?
        } else {
            self.contexts.clone()
        };
        let one = async |name: String| {
            let cluster = ClusterArgs { file: self.file.clone(), context: Some(name.clone()) };
            (name, work(cluster).await)
        };
        let results = stream::iter(BTreeSet::from_iter(names)).map(one);
        let mut results: Vec<_> = results.buffer_unordered(CONTEXTS_AT_ONCE).collect().await;
        results.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(results)
    }

    /// The kubeconfig's contexts, without those that would repeat another one's work.
    async fn distinct(&self, by_namespace: bool) -> anyhow::Result<Vec<String>> {
        let (selected, mut names) = (self.first().selected(), Vec::new());
        for ListedContext { name, same_as } in contexts::all(&selected, by_namespace).await? {
            match same_as {
                Some(first) => output::note(format_args!(
                    "The context {} is left out: it leads to the same cluster as {}.",
                    printable(&name),
                    printable(&first)
                )),
                None => names.push(name),
            }
        }
        Ok(names)
    }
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

    pub fn is_named(&self) -> bool {
        self.file.kubeconfig.is_some() || self.context.is_some()
    }

    pub fn selected(&self) -> SelectedCluster {
        SelectedCluster { kubeconfig: self.file.kubeconfig.clone(), context: self.context.clone() }
    }

    pub async fn connect(&self) -> anyhow::Result<Connection> {
        self.selected().connect().await
    }
}
