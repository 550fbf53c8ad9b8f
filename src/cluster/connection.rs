//! Finding the cluster as kubectl does.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use kube::client::Body;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError, NamedCluster};
use kube::{Client, Config};

use super::proxy;
use crate::cluster::api::root_cause;

pub(super) const TIMEOUT: Duration = Duration::from_secs(20);

/// Which cluster to talk to. By default it is that of the usual kubeconfig's current context.
#[derive(Default)]
pub struct SelectedCluster {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

/// A cluster that has answered.
#[derive(Clone)]
pub struct Connection {
    pub client: Client,
    /// The namespace that `-n` names, else the context's.
    pub namespace: String,
    /// The API server's URL.
    pub server: String,
    /// The kubeconfig's names for it: that of the context, that of the cluster, and its URL.
    pub names: Vec<String>,
    /// The same list for every context of the kubeconfig.
    pub contexts: Vec<Vec<String>>,
}

impl Connection {
    /// For a command that can do without a cluster. Its client answers 403 to every call.
    pub fn without_cluster() -> Self {
        let refuse = |_| async { http::Response::builder().status(403).body(Body::empty()) };
        Self {
            client: Client::new(tower::service_fn(refuse), ""),
            namespace: String::new(),
            server: String::new(),
            names: Vec::new(),
            contexts: Vec::new(),
        }
    }
}

impl SelectedCluster {
    /// Whether there is a kubeconfig with a context, or a Pod's service account. A broken file
    /// counts, so that it gets its own error.
    pub fn is_configured(&self) -> bool {
        match read_kubeconfig(self.kubeconfig.as_deref()) {
            Ok(Some(kubeconfig)) => !kubeconfig.contexts.is_empty(),
            Ok(None) => Config::incluster().is_ok(),
            Err(_) => true,
        }
    }

    pub(super) fn read(&self) -> anyhow::Result<Kubeconfig> {
        Ok(read_kubeconfig(self.kubeconfig.as_deref())?.unwrap_or_default())
    }

    /// Loads the configuration, without contacting the cluster.
    pub async fn config(&self) -> anyhow::Result<Config> {
        self.config_in(read_kubeconfig(self.kubeconfig.as_deref())?.as_ref()).await
    }

    async fn config_in(&self, kubeconfig: Option<&Kubeconfig>) -> anyhow::Result<Config> {
        let Some(kubeconfig) = kubeconfig else {
            return match &self.context {
                Some(name) => bail!("there is no kubeconfig to look up the context {name:?} in"),
                None => Config::incluster().map_err(|_| {
                    anyhow!("no cluster is configured: pass --kubeconfig or set KUBECONFIG")
                }),
            };
        };
        let current = kubeconfig.current_context.as_ref();
        let Some(name) = self.context.as_ref().or(current).filter(|n| !n.is_empty()) else {
            bail!("the kubeconfig has no current context: pass --context");
        };
        if !kubeconfig.contexts.iter().any(|known| known.name == *name) {
            bail!("the kubeconfig has no context named {name:?}");
        }
        let options =
            KubeConfigOptions { context: Some(name.clone()), ..KubeConfigOptions::default() };
        let config = Config::from_custom_kubeconfig(kubeconfig.clone(), &options).await;
        let mut config =
            config.map_err(|error| anyhow!("cannot use the context {name:?}: {error}"))?;
        proxy::choose(
            &mut config,
            cluster_of(kubeconfig, name).and_then(|it| it.cluster.as_ref()?.proxy_url.as_deref()),
        );
        Ok(config)
    }

    /// Makes one call, so that a cluster that is away or refuses the login is named as the cause.
    pub async fn connect(&self) -> anyhow::Result<Connection> {
        let kubeconfig = read_kubeconfig(self.kubeconfig.as_deref())?;
        let config = self.config_in(kubeconfig.as_ref()).await?;
        let kubeconfig = kubeconfig.unwrap_or_default();
        let contexts: Vec<_> =
            kubeconfig.contexts.iter().map(|it| names_of(&kubeconfig, &it.name)).collect();
        let current = self.context.as_ref().or(kubeconfig.current_context.as_ref());
        let names = current.map(|it| names_of(&kubeconfig, it)).unwrap_or_default();
        let server = config.cluster_url.to_string();
        let server = server.trim_end_matches('/');
        let namespace = config.default_namespace.clone();
        let client = proxy::client(config)
            .map_err(|error| anyhow!("cannot log in to the cluster at {server}: {error}"))?;
        let answer = tokio::time::timeout(TIMEOUT, client.list_core_api_versions())
            .await
            .ok()
            .with_context(|| format!("the cluster at {server} did not answer in {TIMEOUT:?}"))?;
        match answer {
            Ok(_) => {
                Ok(Connection { client, namespace, server: server.to_owned(), names, contexts })
            }
            Err(kube::Error::Api(status)) if matches!(status.code, 401 | 403) => {
                bail!("the cluster at {server} does not accept your credentials")
            }
            Err(error) => bail!("cannot reach the cluster at {server}: {}", root_cause(&error)),
        }
    }
}

pub(super) fn cluster_of<'a>(
    kubeconfig: &'a Kubeconfig,
    context: &str,
) -> Option<&'a NamedCluster> {
    let context = kubeconfig.contexts.iter().find(|it| it.name == context)?.context.as_ref()?;
    kubeconfig.clusters.iter().find(|it| it.name == context.cluster)
}

fn names_of(kubeconfig: &Kubeconfig, context: &str) -> Vec<String> {
    let cluster = cluster_of(kubeconfig, context);
    let server = cluster.and_then(|it| it.cluster.as_ref()?.server.clone());
    [Some(context.to_owned()), cluster.map(|it| it.name.clone()), server]
        .into_iter()
        .flatten()
        .collect()
}

fn read_kubeconfig(flag: Option<&Path>) -> anyhow::Result<Option<Kubeconfig>> {
    if let Some(path) = flag {
        return read_file(path).map(Some);
    }
    let paths: Vec<PathBuf> = match std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => std::env::split_paths(&list).collect(),
        None => Vec::from_iter(std::env::home_dir().map(|home| home.join(".kube/config"))),
    };
    // Like kubectl, pass over the listed files that do not exist.
    let mut merged: Option<Kubeconfig> = None;
    for path in paths.iter().filter(|path| path.exists()) {
        let next = read_file(path)?;
        merged = Some(match merged {
            Some(first) => first.merge(next).context("cannot merge the kubeconfig files")?,
            None => next,
        });
    }
    Ok(merged)
}

fn read_file(path: &Path) -> anyhow::Result<Kubeconfig> {
    Kubeconfig::read_from(path).map_err(|error| match error {
        KubeconfigError::ReadConfig(cause, _) => {
            anyhow!("cannot read the kubeconfig {}: {cause}", path.display())
        }
        // The parser's own message quotes the file, tokens included.
        _ => anyhow!("{} is not a valid kubeconfig", path.display()),
    })
}
