//! The flags that choose where baselines come from.
//!
//! A baseline is what is known of Git's manifest for an object. It is rendered from Git, read from
//! Argo CD's API or, by default, taken from what Argo CD last applied to the object.

use std::num::NonZeroU8;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::builder::BoolishValueParser;
use reqwest::Url;

use crate::argo::Flags;
use crate::argocd::api_url;
use crate::argocd::{ArgocdConfig, Content};
use crate::baselines::{Config, SourceConfig};
use crate::json::text::shell_word;
use crate::policy::duration;
use crate::render::{self, GitConfig};

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Baselines")]
pub struct SourceArgs {
    /// Take baselines from Argo CD's API at this URL or HOST:PORT, with its root path if it has one
    #[arg(long, env = "DRIFTLOCK_ARGOCD_URL", value_name = "URL", value_parser = api_url)]
    argocd_url: Option<Url>,

    /// A file with a token for Argo CD's API. It is read again for each call, unless it is a pipe
    #[arg(long, env = "DRIFTLOCK_ARGOCD_TOKEN_FILE", value_name = "FILE")]
    argocd_token_file: Option<PathBuf>,

    /// Argo CD's CA or self-signed certificate, as PEM [default: the system's roots]
    #[arg(long, env = "DRIFTLOCK_ARGOCD_CA_FILE", value_name = "FILE")]
    argocd_ca_file: Option<PathBuf>,

    /// This cluster's name or server URL in the Applications' destinations. May be repeated [default: found out; for the server, in-cluster]
    #[arg(long, env = "DRIFTLOCK_ARGOCD_CLUSTER", value_name = "CLUSTER", value_delimiter = ',')]
    argocd_cluster: Vec<String>,

    /// Render baselines from the repositories, with git, helm and kustomize; wins over --argocd-url
    #[arg(long, env = "DRIFTLOCK_GIT", value_parser = BoolishValueParser::new())]
    git: bool,

    /// With --git, log in to repositories with Argo CD's repository Secrets
    #[arg(long, env = "DRIFTLOCK_GIT_REPOSITORY_SECRETS", value_parser = BoolishValueParser::new())]
    git_repository_secrets: bool,

    /// How many Applications to fetch at a time
    #[arg(long, env = "DRIFTLOCK_BASELINE_CONCURRENCY", value_name = "N", default_value = "4")]
    baseline_concurrency: NonZeroU8,

    /// The time limit of each call to Argo CD, and each run of git, helm or kustomize
    #[arg(long, env = "DRIFTLOCK_BASELINE_TIMEOUT", value_name = "DURATION")]
    #[arg(default_value = "90s", value_parser = period)]
    baseline_timeout: Duration,

    /// How often the server lists Argo CD's Applications anew or, with --git, looks for new commits and cluster APIs
    #[arg(long, env = "DRIFTLOCK_BASELINE_REFRESH", value_name = "DURATION")]
    #[arg(default_value = "5m", value_parser = period)]
    baseline_refresh: Duration,
}

impl SourceArgs {
    /// The flags that name Argo CD's API, each after a space, for a command that is printed for the user.
    pub fn argocd_flags(&self) -> String {
        let file = |path: &Option<PathBuf>| path.as_ref().map(|it| it.display().to_string());
        let flags = [
            ("url", self.argocd_url.as_ref().map(Url::to_string)),
            ("token-file", file(&self.argocd_token_file)),
            ("ca-file", file(&self.argocd_ca_file)),
        ];
        let flag = |(name, value): (_, Option<String>)| {
            Some(format!(" --argocd-{name}={}", shell_word(&value?)))
        };
        flags.into_iter().filter_map(flag).collect()
    }

    pub fn config(&self, flags: Flags) -> anyhow::Result<Config> {
        let source = match &self.argocd_url {
            _ if self.git => {
                SourceConfig::Git(GitConfig { repository_secrets: self.git_repository_secrets })
            }
            Some(url) => SourceConfig::Argocd(ArgocdConfig {
                token: self.argocd_token_file.as_deref().map(content).transpose()?,
                ca: self.argocd_ca_file.as_deref().map(content).transpose()?,
                ..ArgocdConfig::new(url.clone())
            }),
            None => SourceConfig::Applied,
        };
        let clusters = self.argocd_cluster.iter().filter(|it| !it.is_empty());
        Ok(Config {
            flags,
            source,
            clusters: clusters.cloned().collect(),
            concurrency: self.baseline_concurrency.get().into(),
            timeout: self.baseline_timeout,
            refresh: self.baseline_refresh,
            ..Config::default()
        })
    }
}

/// A file is kept by its path, so that changes are seen. A pipe can be read only once, so it is read now.
fn content(path: &Path) -> anyhow::Result<Content> {
    if path.is_file() || !path.exists() {
        return Ok(Content::File(path.to_owned()));
    }
    std::fs::read(path).map(Content::Bytes).map_err(|cause| render::Error::file(path, cause).into())
}

fn period(text: &str) -> Result<Duration, &'static str> {
    let period = duration(text)?.unsigned_abs();
    let allowed = Duration::from_secs(1)..=Duration::from_hours(24);
    allowed.contains(&period).then_some(period).ok_or("expected between 1s and 24h")
}
