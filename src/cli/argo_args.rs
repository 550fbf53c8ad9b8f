//! The flags that describe the Argo CD installation.

use super::words::one_of;
use crate::argo::{Flags, Installation, Tracking, TrackingMethod};

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Argo CD")]
pub struct ArgoArgs {
    /// The namespace that Argo CD runs in [default: each that it is found in]
    #[arg(long, env = "DRIFTLOCK_ARGOCD_NAMESPACE", value_name = "NAMESPACE")]
    argocd_namespace: Option<String>,

    /// A further user that Argo CD syncs as; `*` matches anything. May be repeated
    #[arg(long, env = "DRIFTLOCK_ARGOCD_USER", value_name = "USER", value_delimiter = ',')]
    argocd_user: Vec<String>,

    /// Argo CD's resource tracking method [default: whichever each object shows]
    #[arg(long, env = "DRIFTLOCK_TRACKING_METHOD", value_name = "METHOD")]
    #[arg(value_parser = one_of::<TrackingMethod>(&TrackingMethod::NAMES))]
    tracking_method: Option<TrackingMethod>,

    /// The label that Argo CD tracks by [default: the one in argocd-cm]
    #[arg(long, env = "DRIFTLOCK_TRACKING_LABEL", value_name = "KEY")]
    tracking_label: Option<String>,

    /// Leave alone the objects that have another installation id, or none
    #[arg(long, env = "DRIFTLOCK_INSTALLATION_ID", value_name = "ID")]
    installation_id: Option<String>,
}

impl ArgoArgs {
    pub fn flags(&self) -> Flags {
        let given = |text: &Option<String>| text.clone().filter(|it| !it.is_empty());
        Flags {
            namespace: given(&self.argocd_namespace),
            tracking: Tracking {
                method: self.tracking_method,
                label: given(&self.tracking_label),
                installation_id: given(&self.installation_id),
            },
            users: self.argocd_user.iter().filter(|user| !user.is_empty()).cloned().collect(),
        }
    }

    /// For a command that has no cluster to ask.
    pub fn installation(&self) -> Installation {
        Installation::new(self.flags(), Vec::new())
    }
}
