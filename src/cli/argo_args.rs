//! The flags that describe the Argo CD installation.

use crate::argo::{Installation, Tracking, TrackingMethod};

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Argo CD")]
pub struct ArgoArgs {
    /// The namespace that Argo CD runs in
    #[arg(long, env = "DRIFTLOCK_ARGOCD_NAMESPACE", value_name = "NAMESPACE",
        default_value = Installation::DEFAULT_NAMESPACE)]
    argocd_namespace: String,

    /// A further user that Argo CD syncs as; `*` matches anything. May be repeated
    #[arg(long, env = "DRIFTLOCK_ARGOCD_USER", value_name = "USER", value_delimiter = ',')]
    argocd_user: Vec<String>,

    /// Argo CD's resource tracking method
    #[arg(
        long,
        env = "DRIFTLOCK_TRACKING_METHOD",
        value_name = "METHOD",
        default_value = "annotation"
    )]
    tracking_method: TrackingMethod,

    /// The label that Argo CD tracks by, under label tracking
    #[arg(long, env = "DRIFTLOCK_TRACKING_LABEL", value_name = "KEY",
        default_value = Installation::DEFAULT_LABEL)]
    tracking_label: String,

    /// Argo CD's installation id, if it has one; objects with another are left alone
    #[arg(long, env = "DRIFTLOCK_INSTALLATION_ID", value_name = "ID")]
    installation_id: Option<String>,
}

impl ArgoArgs {
    pub fn installation(&self) -> Installation {
        let users = self.argocd_user.iter().filter(|user| !user.is_empty());
        Installation {
            namespace: self.argocd_namespace.clone(),
            tracking: Tracking {
                method: self.tracking_method,
                label: self.tracking_label.clone(),
                installation_id: self.installation_id.clone().filter(|id| !id.is_empty()),
            },
            users: users.cloned().collect(),
        }
    }
}
