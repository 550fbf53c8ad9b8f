//! Downloads Helm charts, and runs Helm with a temporary configuration that lists only the repositories which
//! one render needs.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Map, Value, json};

use super::credentials::RepositoryLogin;
use super::error::named;
use super::program::Subprocess;
use super::tree::{FileTree, Scratch};
use super::{Error, offload};
use crate::argo::application::AppSource;
use crate::json::yaml;

/// Helm's configuration and cache for one render. Passwords go into files here, not into arguments.
pub struct HelmHome {
    pub scratch: Scratch,
    repositories: Vec<Value>,
    registries: Map<String, Value>,
}

impl HelmHome {
    pub fn new() -> Result<Self, Error> {
        Ok(Self { scratch: Scratch::new()?, repositories: Vec::new(), registries: Map::new() })
    }

    /// Adds a repository or a registry with its login. Returns what goes before `/CHART` to name one of its
    /// charts.
    pub fn add(
        &mut self,
        url: &str,
        login: &RepositoryLogin<'_>,
        pass_credentials: bool,
    ) -> Result<String, Error> {
        let url = url.trim_end_matches('/');
        if url.starts_with("https://") || url.starts_with("http://") {
            let name = format!("repository-{}", self.repositories.len());
            let is_it =
                |it: &Value| it["url"].as_str().is_some_and(|it| it.trim_end_matches('/') == url);
            // Without a repository Secret from Argo CD, the user's own login from `helm repo add` is used.
            if !login.has_secret()
                && let Some(mut own) = users_repositories().into_iter().find(is_it)
            {
                json_patch::merge(&mut own, &json!({"name": name}));
                self.repositories.push(own);
                return Ok(name);
            }
            let [ca, certificate, key] = login.tls_files(&self.scratch)?;
            self.repositories.push(json!({
                "name": name, "url": url, "username": login.get("username"), "password": login.get("password"),
                "caFile": ca, "certFile": certificate, "keyFile": key,
                "insecure_skip_tls_verify": login.is_insecure(), "pass_credentials_all": pass_credentials,
            }));
            return Ok(name);
        }
        let registry = url.strip_prefix("oci://").unwrap_or(url);
        if let Some((scheme, _)) = registry.split_once("://") {
            return Err(Error::Unsupported(format!(
                "a chart repository with the scheme {}",
                named(scheme)
            )));
        }
        if let Some((host, basic)) = registry.split('/').next().zip(login.basic()) {
            self.registries.insert(host.to_owned(), json!({"auth": basic}));
        }
        Ok(format!("oci://{registry}"))
    }

    /// Adds the repository that the user knows as `@NAME` or `alias:NAME`, and says if there is one.
    pub fn add_users_alias(&mut self, alias: &str) -> bool {
        let name = alias.strip_prefix('@').or(alias.strip_prefix("alias:")).unwrap_or(alias);
        let found = users_repositories().into_iter().find(|it| it["name"] == name);
        found.map(|it| self.repositories.push(it)).is_some()
    }

    /// Prepares the command `what`, such as `helm pull`, to run with this configuration.
    pub fn helm(
        &self,
        what: &'static str,
        directory: &Path,
        timeout: Duration,
    ) -> Result<Subprocess, Error> {
        let write = |content: Value| self.scratch.write(content.to_string().as_bytes());
        let mut variables = vec![
            ("HELM_REPOSITORY_CONFIG", write(json!({"repositories": self.repositories}))?),
            ("HELM_CACHE_HOME", self.scratch.directory("cache")?.to_string_lossy().into_owned()),
        ];
        // If this is not set, Helm uses the user's own logins to registries.
        if !self.registries.is_empty() {
            variables.push(("HELM_REGISTRY_CONFIG", write(json!({"auths": self.registries}))?));
        }
        Ok(Subprocess::new(what, directory, timeout).envs(variables))
    }
}

/// What `helm repo add` has stored, logins included.
fn users_repositories() -> Vec<Value> {
    let variable = |name| std::env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
    let usual = if cfg!(target_os = "macos") { "Library/Preferences" } else { ".config" };
    let settings = variable("XDG_CONFIG_HOME").or_else(|| Some(std::env::home_dir()?.join(usual)));
    let home = variable("HELM_CONFIG_HOME").or_else(|| Some(settings?.join("helm")));
    let file = variable("HELM_REPOSITORY_CONFIG").or_else(|| Some(home?.join("repositories.yaml")));
    let content = file.and_then(|it| std::fs::read(it).ok()).unwrap_or_default();
    let document = yaml::read_documents(&content).unwrap_or_default().pop().unwrap_or_default();
    document["repositories"].as_array().cloned().unwrap_or_default()
}

/// Downloaded charts by repository, name and version, for a command that renders one many times.
#[derive(Default)]
pub struct ChartCache(Mutex<HashMap<[String; 3], Chart>>);

type Chart = (Arc<Scratch>, FileTree);

impl ChartCache {
    pub async fn get(
        &self,
        source: &AppSource,
        login: &RepositoryLogin<'_>,
        timeout: Duration,
    ) -> Result<Chart, Error> {
        let key = [source.repository(), source.chart(), &source.revision].map(str::to_owned);
        if let Some(chart) = self.0.lock().get(&key) {
            return Ok(chart.clone());
        }
        let (scratch, tree) = pull(source, login, timeout).await?;
        Ok(self.0.lock().entry(key).or_insert((Arc::new(scratch), tree)).clone())
    }
}

/// Downloads and unpacks the chart that `source` names. The files last as long as the `Scratch`.
pub async fn pull(
    source: &AppSource,
    login: &RepositoryLogin<'_>,
    timeout: Duration,
) -> Result<(Scratch, FileTree), Error> {
    let mut home = HelmHome::new()?;
    let pass_credentials = source.to_value().pointer("/helm/passCredentials").is_some();
    let repository = home.add(source.repository(), login, pass_credentials)?;
    let destination = home.scratch.directory("chart")?;
    if !home.repositories.is_empty() {
        home.helm("helm repo update", &destination, timeout)?.output().await?;
    }
    // An `oci://` URL names the artifact itself, and Argo CD then takes no notice of `chart`.
    let is_artifact = source.repository().starts_with("oci://");
    let chart = if is_artifact { repository } else { format!("{repository}/{}", source.chart()) };
    let (version, chart) = if source.revision.starts_with("sha256:") {
        (None, format!("{chart}@{}", source.revision))
    } else {
        (Some(format!("--version={}", source.revision)), chart)
    };
    // A registry has no entry in Helm's list of repositories to hold these.
    let files =
        ["ca-file", "cert-file", "key-file"].into_iter().zip(login.tls_files(&home.scratch)?);
    let pull = home
        .helm("helm pull", &destination, timeout)?
        .args(files.filter_map(|(flag, file)| Some(format!("--{flag}={}", file?))))
        .args(login.is_insecure().then_some("--insecure-skip-tls-verify"))
        .args((login.get("insecureOCIForceHttp") == Some("true")).then_some("--plain-http"));
    pull.args(version).args(["--untar", "--", &chart]).output().await?;

    let tree = offload(move || {
        let entries =
            std::fs::read_dir(&destination).map_err(|cause| Error::file(&destination, cause))?;
        let mut directories = entries.filter_map(|entry| Some(entry.ok()?.path()));
        let chart = directories.find(|path| path.join(super::helm::CHART_FILE).is_file());
        FileTree::open(
            &chart
                .ok_or_else(|| Error::Invalid("the chart's archive holds no chart".to_owned()))?,
        )
    });
    Ok((home.scratch, tree.await?))
}
