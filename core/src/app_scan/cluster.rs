//! What is known of an Application's cluster from elsewhere in Argo CD's API.

use std::collections::HashMap;
use std::sync::Arc;

use super::ManagedResource;
use crate::object::{GroupKind, Schema};

/// By default nothing is known.
#[derive(Clone, Default)]
pub struct ClusterFacts {
    /// From the CRDs that other Applications hold there.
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
