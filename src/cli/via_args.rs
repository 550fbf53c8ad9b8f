//! The flags that say where live objects come from.

use anyhow::{bail, ensure};
use jiff::SignedDuration;

use super::connection::ClusterArgs;
use crate::policy::duration;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Via {
    /// Argo CD's API, by your argocd login: every cluster that it manages
    Argocd,
    /// The API server of a kubeconfig's context
    Kubernetes,
}

#[derive(clap::Args)]
pub struct ViaArgs {
    /// Where live objects come from [default: kubernetes if there is a kubeconfig, else argocd]
    #[arg(long, env = "DRIFTLOCK_VIA", value_name = "WAY", help_heading = "Cluster")]
    via: Option<Via>,

    /// With --via argocd, how old Argo CD's last comparison of an Application may be [default: 20m]
    #[arg(long, env = "DRIFTLOCK_MAX_AGE", value_name = "DURATION", value_parser = duration)]
    #[arg(help_heading = "Cluster")]
    pub max_age: Option<SignedDuration>,
}

impl ViaArgs {
    /// `names_argos` says whether `--project` or `--cluster` is given. Only Argo CD knows those names.
    pub fn choose(&self, cluster: &ClusterArgs, names_argos: bool) -> anyhow::Result<Via> {
        match self.via {
            Some(Via::Kubernetes) if names_argos => {
                bail!("--project and --cluster select among Argo CD's: they need --via argocd")
            }
            Some(Via::Kubernetes) => Ok(Via::Kubernetes),
            None if !names_argos && (cluster.is_named() || cluster.selected().is_configured()) => {
                Ok(Via::Kubernetes)
            }
            Some(Via::Argocd) | None => {
                ensure!(
                    cluster.context.is_none(),
                    "--context is a kubeconfig's: through Argo CD, name a cluster with --cluster"
                );
                Ok(Via::Argocd)
            }
        }
    }

    pub fn is_named(&self) -> bool {
        self.via.is_some()
    }
}
