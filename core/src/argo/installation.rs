//! How the Argo CDs that deploy to this cluster mark their objects, and who they write as.
//!
//! Argo CD marks each object with a tracking annotation or label. Its syncs pass the guard, so they have to
//! be told from other writes by the user's name. A hub is an Argo CD that deploys here from another cluster.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::json::text::wildcard_matches;

/// What is known of Argo CD: from the flags, and then from the cluster.
#[derive(Clone, Debug, PartialEq)]
pub struct Installation {
    /// The first instance's namespace. Applications are named relative to it.
    pub namespace: String,
    pub flags: Flags,
    /// Never empty. Where none was found, one with default settings stands for a hub's.
    pub instances: Vec<Instance>,
}

/// What the user has said. Each overrides what the cluster tells.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Flags {
    pub namespace: Option<String>,
    pub tracking: Tracking,
    /// Patterns of the further users that Argo CD syncs as.
    pub users: Vec<String>,
}

/// One Argo CD.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Instance {
    pub namespace: String,
    pub tracking: Tracking,
    /// When its `argocd-cm` was last written, if it has one that can be read.
    pub configured_at: Option<Timestamp>,
    /// Its API names no tracking method, as Argo CD 2's does by default.
    pub may_be_version_2: bool,
    /// Patterns of the user names that were found for it in the cluster, beside the well-known ones.
    pub users: Vec<(Identity, String)>,
}

/// How Argo CD marks the objects that it manages, as far as it has been told.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tracking {
    /// The default is `label` before Argo CD 3.0, and `annotation` since.
    pub method: Option<TrackingMethod>,
    pub label: Option<String>,
    pub installation_id: Option<String>,
}

impl Tracking {
    pub fn label(&self) -> &str {
        self.label.as_deref().unwrap_or(Installation::DEFAULT_LABEL)
    }

    pub fn or(&self, other: &Self) -> Self {
        Self {
            method: self.method.or(other.method),
            label: self.label.clone().or(other.label.clone()),
            installation_id: self.installation_id.clone().or(other.installation_id.clone()),
        }
    }
}

/// `application.resourceTrackingMethod` of `argocd-cm`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TrackingMethod {
    Annotation,
    Label,
    #[serde(rename = "annotation+label")]
    AnnotationAndLabel,
}

impl TrackingMethod {
    pub const NAMES: [&str; 3] = ["annotation", "label", "annotation+label"];

    pub fn named(name: &str) -> Option<Self> {
        serde_json::from_value(name.into()).ok()
    }
}

/// What a user name says about its part in Argo CD.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Identity {
    /// The application controller's own account: whatever it writes is a sync.
    Controller,
    /// It has the controller's name in one of `VENDOR_NAMESPACES`, but no Argo CD was found there.
    PresumedController,
    /// One account for syncs and for the UI, as on a remote cluster.
    Shared,
    /// An account that Argo CD impersonates, or a cloud role that is named after it. Others may use it too.
    Borrowed,
    /// Argo CD's API server, which edits for the UI and also sends server-side diffs.
    Server,
}

/// Where Akuity's agent and OpenShift `GitOps` run. They are listed because Argo CD is found by its
/// AppProjects, and an agent has none.
const VENDOR_NAMESPACES: [&str; 2] = ["akuity", "openshift-gitops"];

/// How the names of the controller's service account end, since Helm and the operator put the release's name
/// in front. Bitnami's chart uses the second.
const CONTROLLER_ACCOUNTS: [&str; 2] = ["argocd-application-controller", "argocd-app-controller"];

/// The label that Argo CD's Helm chart has it track by.
const CHART_LABEL: &str = "argocd.argoproj.io/instance";

impl Installation {
    pub const DEFAULT_NAMESPACE: &str = "argocd";
    pub const DEFAULT_LABEL: &str = "app.kubernetes.io/instance";

    /// The first of `found` is the main instance, relative to whose namespace Applications are named.
    pub fn new(flags: Flags, mut found: Vec<Instance>) -> Self {
        if found.is_empty() {
            let namespace = flags.namespace.as_deref().unwrap_or(Self::DEFAULT_NAMESPACE);
            found.push(Instance { namespace: namespace.to_owned(), ..Instance::default() });
        }
        for instance in &mut found {
            instance.tracking = flags.tracking.or(&instance.tracking);
        }
        let namespace = found.first().map(|it| it.namespace.clone()).unwrap_or_default();
        Self { namespace, flags, instances: found }
    }

    pub fn instance(&self, namespace: &str) -> Option<&Instance> {
        self.instances.iter().find(|it| it.namespace == namespace)
    }

    pub fn namespaces(&self) -> Vec<&str> {
        self.instances.iter().map(|it| it.namespace.as_str()).collect()
    }

    /// The labels that may be a mark, the likeliest first.
    pub fn labels(&self) -> impl Iterator<Item = &str> {
        let is_unknown = |it: &Instance| it.configured_at.is_none() && it.tracking.label.is_none();
        let guess = self.instances.iter().any(is_unknown).then_some(CHART_LABEL);
        guess.into_iter().chain(self.instances.iter().map(|it| it.tracking.label()))
    }

    /// The part of Argo CD that `user` is, if any.
    pub fn identify(&self, user: &str) -> Option<Identity> {
        let is_home = |namespace| {
            VENDOR_NAMESPACES.contains(&namespace) || self.instance(namespace).is_some()
        };
        let found = |wanted: Identity| {
            let mut users = self.instances.iter().flat_map(|it| &it.users);
            users
                .any(|(identity, pattern)| *identity == wanted && wildcard_matches(pattern, user))
                .then_some(wanted)
        };
        match service_account(user) {
            Some((namespace, name))
                if is_home(namespace)
                    && CONTROLLER_ACCOUNTS.iter().any(|it| name.ends_with(it)) =>
            {
                let is_found = self.instance(namespace).is_some() || self.is_named(user);
                Some(if is_found { Identity::Controller } else { Identity::PresumedController })
            }
            // Before the patterns, so that `--argocd-user=...:argocd:*` does not exempt the UI.
            Some((namespace, name)) if is_home(namespace) && name.ends_with("argocd-server") => {
                Some(Identity::Server)
            }
            Some(("kube-system", "argocd-manager")) => Some(Identity::Shared),
            _ => (found(Identity::Controller).or_else(|| found(Identity::Server)))
                .or_else(|| self.is_named(user).then_some(Identity::Shared))
                .or_else(|| found(Identity::Borrowed))
                .or_else(|| {
                    self.cloud_role(user)
                        .filter(|it| is_named_for_argo(it))
                        .map(|_| Identity::Borrowed)
                }),
        }
    }

    fn is_named(&self, user: &str) -> bool {
        let is_same_role =
            |other| without_session(other).is_some_and(|it| Some(it) == without_session(user));
        self.flags.users.iter().any(|it| wildcard_matches(it, user) || is_same_role(it))
    }

    /// The name of the cloud identity that `user` is, if a hub may sync as it. Roles of AWS's single sign-on
    /// do not count, since they are people's. Nothing is guessed once `--argocd-user` is given.
    pub fn cloud_role<'u>(&self, user: &'u str) -> Option<&'u str> {
        if !self.flags.users.is_empty() {
            return None;
        }
        let name = aws_role(user).or_else(|| google_account(user)).or_else(|| object_id(user))?;
        (!name.starts_with("AWSReservedSSO_")).then_some(name)
    }
}

impl Default for Installation {
    fn default() -> Self {
        Self::new(Flags::default(), Vec::new())
    }
}

/// An assumed role of AWS without the name of its session, which changes from login to login.
fn without_session(user: &str) -> Option<&str> {
    let (role, _) = user.rsplit_once('/')?;
    (role.starts_with("arn:aws") && role.contains(":assumed-role/")).then_some(role)
}

/// The name of an AWS role, as a session of it or as `aws-auth` maps it.
fn aws_role(user: &str) -> Option<&str> {
    let is_role = user.starts_with("arn:aws") && user.contains(":role/");
    let role = if is_role { user } else { without_session(user)? };
    role.rsplit('/').next()
}

/// The name of a Google service account, or of the Kubernetes account behind a workload identity.
fn google_account(user: &str) -> Option<&str> {
    if let Some(address) = user.strip_suffix(".iam.gserviceaccount.com") {
        return Some(address.split_once('@')?.0);
    }
    let (_, account) = user.strip_prefix("serviceAccount:")?.split_once(".svc.id.goog[")?;
    account.strip_suffix(']')
}

/// Azure names a service principal by a UUID, where a person has an address.
fn object_id(user: &str) -> Option<&str> {
    let is_uuid = user.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && user.chars().all(|c| c == '-' || c.is_ascii_hexdigit());
    is_uuid.then_some(user)
}

fn is_named_for_argo(role: &str) -> bool {
    role.to_ascii_lowercase().replace(['-', '_'], "").contains("argocd")
}

/// The namespace and name of the service account that `user` is.
pub fn service_account(user: &str) -> Option<(&str, &str)> {
    user.strip_prefix("system:serviceaccount:")?.split_once(':')
}
