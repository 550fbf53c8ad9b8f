//! What a render depends on besides the Application: the cluster's APIs, and Argo CD's configuration.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::StatusCode;
use kube::Client;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::Error;
use super::credentials::RepositorySecrets;
use crate::argo::ARGOCD_CM;
use crate::cluster::{ApiError, ApiKind, Discovery, Pages, api};
use crate::json::Json;

/// Short, because a chart that asks for an API is often rendered just after its CRD was installed.
const LIFETIME: Duration = Duration::from_secs(10);
const SECRET_TYPE: &str = "argocd.argoproj.io/secret-type";

#[derive(Clone, Copy, Default)]
pub struct GitConfig {
    /// Use Argo CD's repository Secrets, and not only the credentials of whoever runs the process.
    pub repository_secrets: bool,
}

#[derive(Clone, Default)]
pub struct RenderSettings {
    pub kube_version: String,
    /// `apps/v1` and `apps/v1/Deployment`, for Helm's `.Capabilities`.
    pub api_versions: Vec<String>,
    /// `kustomize.buildOptions` of `argocd-cm`.
    pub build_options: String,
    pub credentials: RepositorySecrets,
}

/// Reads the settings from the cluster, and keeps them for `LIFETIME`.
pub struct SettingsCache {
    client: Client,
    git: GitConfig,
    /// By Argo CD's namespace.
    last: Mutex<HashMap<String, (Instant, Arc<RenderSettings>)>>,
}

impl SettingsCache {
    pub fn new(client: Client, git: GitConfig) -> Self {
        Self { client, git, last: Mutex::default() }
    }

    /// The settings of the Argo CD in the namespace `home`.
    pub async fn get(&self, home: &str) -> Result<Arc<RenderSettings>, Error> {
        let mut last = self.last.lock().await;
        if let Some((_, setting)) = last.get(home).filter(|(at, _)| at.elapsed() < LIFETIME) {
            return Ok(Arc::clone(setting));
        }
        let (kube_version, api_versions) =
            self.capabilities().await.map_err(Error::cluster("the cluster's APIs"))?;
        let setting = Arc::new(RenderSettings {
            kube_version,
            api_versions,
            build_options: self
                .config_map(home, ARGOCD_CM)
                .await?
                .remove("kustomize.buildOptions")
                .unwrap_or_default(),
            credentials: if self.git.repository_secrets {
                self.credentials(home).await?
            } else {
                RepositorySecrets::default()
            },
        });
        last.insert(home.to_owned(), (Instant::now(), Arc::clone(&setting)));
        Ok(setting)
    }

    /// The cluster's version and APIs. Like Argo CD, this counts only resources that can be listed and
    /// watched.
    async fn capabilities(&self) -> Result<(String, Vec<String>), ApiError> {
        let discovery = Discovery::discover(&self.client).await?;
        let names =
            |it: &ApiKind| [it.api_version.clone(), format!("{}/{}", it.api_version, it.name)];
        let served: BTreeSet<_> = discovery.watchable().flat_map(names).collect();
        let version = api::get(&self.client, "/version", api::JSON).await?;
        let version = version.root().str_at(&["gitVersion"]).ok_or(ApiError::Unreadable)?;
        Ok((version.into_owned(), served.into_iter().collect()))
    }

    /// A ConfigMap's data. It is empty if the user may not read it, which is usual for a command.
    async fn config_map(&self, home: &str, name: &str) -> Result<BTreeMap<String, String>, Error> {
        match api::config_map(&self.client, home, name).await {
            Err(error) if error.is(StatusCode::FORBIDDEN) => Ok(BTreeMap::new()),
            data => data.map_err(Error::cluster("Argo CD's configuration")),
        }
    }

    async fn credentials(&self, home: &str) -> Result<RepositorySecrets, Error> {
        let known_hosts =
            self.config_map(home, "argocd-ssh-known-hosts-cm").await?.remove("ssh_known_hosts");
        let mut credentials = RepositorySecrets::new(
            known_hosts,
            self.config_map(home, "argocd-tls-certs-cm").await?,
        );
        let add = |secret: Json<'_>| {
            let decoded = |(key, value): (String, String)| {
                Some((key, String::from_utf8(BASE64_STANDARD.decode(value).ok()?).ok()?))
            };
            let is_template = secret
                .str_at(&["metadata", "labels", SECRET_TYPE])
                .is_some_and(|it| it == "repo-creds");
            credentials.add(
                secret.strings_at(&["data"]).into_iter().filter_map(decoded).collect(),
                is_template,
            );
        };
        let secrets = api::collection("", "v1", home, "secrets");
        let types = format!("{SECRET_TYPE} in (repository,repo-creds)");
        let pages = Pages::new(&self.client, &secrets, &[("labelSelector", &types)], api::JSON);
        let listed = pages.collect(add).await;
        listed.map_err(Error::cluster("Argo CD's repository Secrets"))?;
        Ok(credentials)
    }
}
