//! What is known of an Application's cluster from elsewhere in Argo CD's API.
//!
//! Argo CD answers from its cache even while a cluster is away. So a scan also reads one live object, the
//! probe, to learn whether the cluster answers.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::ManagedResource;
use crate::argo::Application;
use crate::argo::application::Resource;
use crate::object::{GroupKind, Schema};

/// By default nothing is known.
#[derive(Clone, Default)]
pub struct ClusterFacts {
    /// The schemas of the CRDs that other Applications deploy to this cluster.
    pub schemas: HashMap<GroupKind, Arc<Schema>>,
    /// It is known not to serve driftlock's API, and so has no policy, exception or history.
    pub lacks_guard: bool,
}

impl ClusterFacts {
    /// Takes the `info.apiVersions` of Argo CD's entry for the cluster, which may be empty.
    pub fn learn_api_versions(&mut self, api_versions: &[String]) {
        let is_ours = |it: &String| it.starts_with("driftlock.dev/");
        self.lacks_guard = !api_versions.is_empty() && !api_versions.iter().any(is_ours);
    }
}

/// The kind that `resource` defines and its schema, if it is a CRD that the cluster has.
pub fn crd_schema(resource: &ManagedResource) -> Option<(GroupKind, Arc<Schema>)> {
    if !resource.object.is("apiextensions.k8s.io", "CustomResourceDefinition") {
        return None;
    }
    let crd = resource.live.as_ref()?.root();
    let kind =
        GroupKind::new(crd.str_at(&["spec", "group"])?, crd.str_at(&["spec", "names", "kind"])?);
    Some((kind, Arc::new(Schema::from_crd(crd).ok()?)))
}

/// The API groups of the CRDs that `application` holds.
pub fn crd_groups(application: &Application) -> BTreeSet<&str> {
    let resources = application.status.resources.iter();
    let crds = resources.filter(|it| it.kind == "CustomResourceDefinition");
    crds.filter_map(|it| Some(it.name.split_once('.')?.1)).collect()
}

/// The object to read as the probe. One that is in sync comes first, since it exists. No Secret is read
/// without need, and a built-in kind is preferred because the API server itself serves it.
pub fn probe_object(application: &Application) -> Option<&Resource> {
    let listed = application.status.resources.iter().filter(|it| !it.hook);
    listed.min_by_key(|it| (it.is_out_of_sync(), it.kind == "Secret", it.group.contains('.')))
}

/// Whether this error from the probe means that Argo CD cannot read the cluster.
pub fn is_outage(status: u16, message: &str, is_remote: bool) -> bool {
    match status {
        // The user's login has been checked, so it is Argo CD's own credentials that were refused.
        401 => true,
        // Argo CD reads and watches a remote cluster with one account, so its watches fail too.
        403 => is_remote && message.contains(" is forbidden: "),
        // An error about the "cached app" comes from Argo CD's own cache, not from the cluster.
        _ => status >= 500 && !message.contains("cached app"),
    }
}
