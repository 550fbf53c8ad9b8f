//! How one Argo CD marks its objects, and who it writes as.

use crate::json::text::wildcard_matches;

/// The settings of the Argo CD whose objects are guarded.
#[derive(Clone, Debug)]
pub struct Installation {
    pub namespace: String,
    pub tracking: Tracking,
    /// Patterns of the further users that it syncs as.
    pub users: Vec<String>,
}

/// How Argo CD marks the objects that it manages.
#[derive(Clone, Debug)]
pub struct Tracking {
    pub method: TrackingMethod,
    pub label: String,
    pub installation_id: Option<String>,
}

impl Tracking {
    /// The label, where it is the mark.
    pub fn mark_label(&self) -> Option<&str> {
        (self.method == TrackingMethod::Label).then_some(&self.label)
    }
}

/// `application.resourceTrackingMethod` of `argocd-cm`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum TrackingMethod {
    Annotation,
    Label,
    #[value(name = "annotation+label")]
    AnnotationAndLabel,
}

/// What a user name says about its part in Argo CD.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Identity {
    /// The application controller's own account: whatever it writes is a sync.
    Controller,
    /// One account for syncs and for the UI: a remote cluster's, or an impersonated one.
    Shared,
    /// Argo CD's API server, which edits for the UI and also sends server-side diffs.
    Server,
}

const OPENSHIFT_GITOPS: &str = "openshift-gitops";

impl Installation {
    pub const DEFAULT_NAMESPACE: &str = "argocd";
    pub const DEFAULT_LABEL: &str = "app.kubernetes.io/instance";

    /// The part of Argo CD that `user` is, if any.
    pub fn identify(&self, user: &str) -> Option<Identity> {
        let account = service_account(user);
        let is_home = |namespace| namespace == self.namespace;
        match account {
            Some((namespace, "argocd-application-controller")) if is_home(namespace) => {
                Some(Identity::Controller)
            }
            Some((OPENSHIFT_GITOPS, "openshift-gitops-argocd-application-controller")) => {
                Some(Identity::Controller)
            }
            // Before the patterns, so that `--argocd-user=...:argocd:*` does not exempt the UI.
            Some((namespace, "argocd-server")) if is_home(namespace) => Some(Identity::Server),
            Some((OPENSHIFT_GITOPS, "openshift-gitops-argocd-server")) => Some(Identity::Server),
            Some(("kube-system", "argocd-manager")) => Some(Identity::Shared),
            _ => (self.users.iter())
                .any(|pattern| wildcard_matches(pattern, user))
                .then_some(Identity::Shared),
        }
    }
}

impl Default for Installation {
    fn default() -> Self {
        Self {
            namespace: Self::DEFAULT_NAMESPACE.to_owned(),
            tracking: Tracking {
                method: TrackingMethod::Annotation,
                label: Self::DEFAULT_LABEL.to_owned(),
                installation_id: None,
            },
            users: Vec::new(),
        }
    }
}

/// The namespace and name of the service account that `user` is.
pub fn service_account(user: &str) -> Option<(&str, &str)> {
    user.strip_prefix("system:serviceaccount:")?.split_once(':')
}
