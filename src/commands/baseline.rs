//! Chooses a command's source of baselines: the one that flags name, or else the user's own login.
//!
//! A baseline is what driftlock knows of Git's manifest for an object. It comes from Argo CD's API, from a
//! local render of Git, or from what Argo CD last applied to the object. The login is that of `argocd login`.

use std::time::Duration;

use crate::argocd::ArgocdConfig;
use crate::argocd::login::{self, Login, logins};
use crate::baselines::{Config, Located, SourceConfig, locate};
use crate::cluster::Discovery;
use crate::cluster::connection::Connection;
use crate::commands::listed;
use crate::json::text::printable;

/// Limits the wait for a login that no flag has asked for, since its server may be behind a VPN that is down.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(20);

pub const VIA_KUBERNETES: &str = "Via Kubernetes.";
pub const RENDERED_HERE: &str = "Baseline: Git, rendered here.";
const APPLIED: &str = "Baseline: what Argo CD last applied.";

/// What the user has said about the baseline, beside the source's own flags.
pub struct BaselineRequest {
    pub only_applied: bool,
    /// The one context of the `argocd` program to try.
    pub argocd_context: Option<String>,
}

/// The cluster to find among an Argo CD's destinations.
#[derive(Clone, Copy)]
pub struct ThisCluster<'a> {
    pub connection: &'a Connection,
    pub kinds: &'a Discovery,
    pub namespace: &'a str,
}

impl ThisCluster<'_> {
    async fn locate(self, argocd: &ArgocdConfig, timeout: Duration) -> anyhow::Result<Located> {
        let Connection { client, names, namespace, .. } = self.connection;
        let namespace = if self.namespace.is_empty() { namespace } else { self.namespace };
        Ok(locate(argocd.clone(), timeout, (client, self.kinds), names, namespace).await?)
    }
}

/// Which baseline is in use.
pub struct Chosen {
    /// Names the baseline at the top of the command's output.
    pub sentence: String,
    /// Why the user's login gave none. The sentence says that too.
    pub login_failure: Option<String>,
}

impl From<String> for Chosen {
    fn from(sentence: String) -> Self {
        Self { sentence, login_failure: None }
    }
}

impl BaselineRequest {
    /// Completes `config`, and says which baseline that is.
    pub async fn choose(
        &self,
        config: &mut Config,
        here: ThisCluster<'_>,
    ) -> anyhow::Result<Chosen> {
        config.aliases.clone_from(&here.connection.names);
        match &mut config.source {
            source if self.only_applied => {
                *source = SourceConfig::Applied;
                Ok(format!("{APPLIED} For Git itself, leave out --baseline applied.").into())
            }
            SourceConfig::Git(_) => Ok(RENDERED_HERE.to_owned().into()),
            SourceConfig::Argocd(argocd) => {
                self.add_token(argocd).await?;
                if config.clusters.is_empty() {
                    // A failure shows again when the Applications are read.
                    config.clusters = here
                        .locate(argocd, config.timeout)
                        .await
                        .map(|it| it.here)
                        .unwrap_or_default();
                }
                Ok(format!("Baseline: Git, from the Argo CD at {}.", argocd.url.authority()).into())
            }
            // This is the default, so no flag has named a source.
            SourceConfig::Applied => self.use_login(config, here).await,
        }
    }

    /// The Argo CD to read through, and the sentence that says so. `None` if there is no login.
    pub async fn argocd(&self, config: &Config) -> anyhow::Result<Option<(ArgocdConfig, String)>> {
        const BASELINE: &str = "Baseline: Git, as Argo CD last compared it.";
        match &config.source {
            SourceConfig::Argocd(argocd) if !self.only_applied => {
                let mut argocd = argocd.clone();
                self.add_token(&mut argocd).await?;
                let sentence = format!("Via the Argo CD at {}. {BASELINE}", argocd.url.authority());
                Ok(Some((argocd, sentence)))
            }
            SourceConfig::Applied if !self.only_applied => {
                let logins = logins(self.argocd_context.as_deref())?;
                let Some(login) = logins.first() else { return Ok(None) };
                // Another context may be another Argo CD, and `fix` would write to its clusters.
                anyhow::ensure!(
                    login.is_chosen(),
                    "argocd has no current context with an API to ask (a --core login has none): name another with --argocd-context"
                );
                let title = login.title();
                let sentence =
                    format!("Via the Argo CD at {title}, by your argocd login. {BASELINE}");
                Ok(Some((login.connect().await?, sentence)))
            }
            _ => anyhow::bail!(
                "--git and --baseline applied need a kubeconfig and --via kubernetes: through Argo CD, the baseline is its own render"
            ),
        }
    }

    pub fn has_login(&self, config: &Config) -> bool {
        matches!(config.source, SourceConfig::Argocd(_))
            || logins(self.argocd_context.as_deref()).is_ok_and(|it| !it.is_empty())
    }

    /// Gives `--argocd-url` the login for that very server, or the one that `--argocd-context`
    /// names, unless it has a token already.
    async fn add_token(&self, argocd: &mut ArgocdConfig) -> anyhow::Result<()> {
        if argocd.token.is_some() {
            return Ok(());
        }
        let logins = logins(self.argocd_context.as_deref())?;
        match logins.iter().find(|it| it.is_for(argocd)) {
            Some(login) => {
                let own = login.connect().await?;
                let url =
                    if argocd.url.path() == "/" { own.url.clone() } else { argocd.url.clone() };
                *argocd = ArgocdConfig { url, ca: argocd.ca.take().or(own.ca.clone()), ..own };
            }
            None => match logins.first() {
                None => argocd.token = login::bare_token(),
                // One Argo CD may have a host for gRPC and another for HTTP.
                Some(login) if self.argocd_context.is_some() => {
                    let own = login.connect().await?;
                    let (url, ca) = (argocd.url.clone(), argocd.ca.take().or(own.ca.clone()));
                    *argocd = ArgocdConfig { url, ca, ..own };
                }
                Some(_) => {}
            },
        }
        Ok(())
    }

    /// Takes the first login that fits, or else stays with what Argo CD last applied.
    async fn use_login(
        &self,
        config: &mut Config,
        here: ThisCluster<'_>,
    ) -> anyhow::Result<Chosen> {
        let (logins, mut failure) = match logins(self.argocd_context.as_deref()) {
            Err(error) if self.argocd_context.is_some() => return Err(error),
            Err(error) => {
                (Vec::new(), Some(format!("Your argocd login cannot be read: {error:#}")))
            }
            Ok(logins) => (logins, None),
        };
        for login in &logins {
            match try_login(login, config, here).await {
                Ok(()) => {
                    return Ok(format!(
                        "Baseline: Git, from the Argo CD at {}, by your argocd login.",
                        login.title()
                    )
                    .into());
                }
                Err(error) => drop(failure.get_or_insert(format!(
                    "Your login to {} was not used: {error:#}",
                    login.title()
                ))),
            }
        }
        let why = failure.as_ref().map(|it| format!(" {}.", printable(it))).unwrap_or_default();
        let sentence = format!("{APPLIED}{why} For Git itself, run `argocd login` or pass --git.");
        Ok(Chosen { sentence, login_failure: failure })
    }
}

/// Makes `login` the source in `config` if its Argo CD deploys to this cluster, or if any login will do.
async fn try_login(
    login: &Login,
    config: &mut Config,
    here: ThisCluster<'_>,
) -> anyhow::Result<()> {
    let argocd = login.connect().await?;
    if config.takes_any_login {
        config.source = SourceConfig::Argocd(argocd);
        return Ok(());
    }
    let Located { here: mut found, others } =
        here.locate(&argocd, LOGIN_TIMEOUT.min(config.timeout)).await?;
    // The user has named this cluster with `--argocd-cluster`, so Argo CD only has to know that name.
    if !config.clusters.is_empty() {
        let is_there = |name: &String| found.contains(name) || others.contains(name);
        found =
            if config.clusters.iter().any(is_there) { config.clusters.clone() } else { Vec::new() };
    }
    anyhow::ensure!(!found.is_empty() || !others.is_empty(), "it shows you no Applications");
    anyhow::ensure!(
        !found.is_empty(),
        "its Applications deploy to {}. If one of those is this cluster, name it with --argocd-cluster",
        listed(others.iter().map(String::as_str))
    );
    (config.source, config.clusters) = (SourceConfig::Argocd(argocd), found);
    Ok(())
}
