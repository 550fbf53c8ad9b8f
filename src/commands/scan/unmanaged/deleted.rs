//! Whether the Application that an object's tracking mark names has been deleted.
//!
//! One that this cluster lacks may be on a hub, which is an Argo CD that deploys here from another
//! cluster. So nothing counts as deleted if there is a sign of a hub.

use std::collections::HashSet;

use tokio::sync::OnceCell;

use crate::argo::{AppName, INSTALLATION_ID, annotation, label_value};
use crate::cluster::{Pages, api};
use crate::commands::Inspector;
use crate::json::Json;
use crate::object::ObjectRef;

/// The account that `argocd cluster add` leaves on a cluster that a hub deploys to.
const HUB_ACCOUNT: &str = "/api/v1/namespaces/kube-system/serviceaccounts/argocd-manager";

pub(super) struct DeletedApplications<'a> {
    inspector: &'a Inspector,
    /// The Applications that the scan has read already.
    surveyed: HashSet<AppName>,
    /// Whether each Application of this cluster lists its objects.
    are_lists_known: bool,
    /// All Applications in the cluster, in each spelling that a mark may use. `None` if there may be more.
    existing: OnceCell<Option<HashSet<String>>>,
}

impl<'a> DeletedApplications<'a> {
    pub fn new(inspector: &'a Inspector) -> Self {
        let inventories = inspector.survey.inventories();
        Self {
            inspector,
            surveyed: inventories.iter().map(|it| it.name.clone()).collect(),
            are_lists_known: inventories.iter().all(|it| !it.is_here || !it.resources.is_empty()),
            existing: OnceCell::new(),
        }
    }

    /// Whether it is sure that `object` has outlived its Application. A CRD has no mark to name one, so
    /// that is sure only if each Application lists its objects.
    pub async fn has_left(&self, object: Json<'_>, application: Option<&AppName>) -> bool {
        let application = application.filter(|it| it.as_str() != AppName::UNKNOWN);
        let is_accounted_for =
            application.map_or(!self.are_lists_known, |it| self.surveyed.contains(it));
        let instances = &self.inspector.installation().instances;
        // An object with another installation id is of an Argo CD whose Applications are not known here.
        let id = annotation(object, INSTALLATION_ID);
        if is_accounted_for
            || !instances.iter().any(|it| it.tracking.installation_id.as_deref() == id.as_deref())
        {
            return false;
        }
        let existing = self.existing.get_or_init(|| self.list()).await;
        existing.as_ref().is_some_and(|all| application.is_none_or(|it| !all.contains(it.as_str())))
    }

    async fn list(&self) -> Option<HashSet<String>> {
        let (client, installation) = (&self.inspector.client, self.inspector.installation());
        let runs_here = installation.instances.iter().any(|it| it.configured_at.is_some());
        // `--argocd-user` is a sign too, since a hub syncs as a user that the guard cannot find by itself.
        let has_hub = !installation.flags.users.is_empty()
            || api::find(client, HUB_ACCOUNT, api::METADATA).await.ok()?.is_some();
        if has_hub || !self.inspector.knows_applications() {
            return None;
        }
        let path = api::collection("argoproj.io", "v1alpha1", "", "applications");
        let all = Pages::new(client, &path, &[], api::METADATA_LIST).collect(ObjectRef::of);
        let all = all.await.ok()?;
        if all.is_empty() && !runs_here {
            return None;
        }
        let mut names = HashSet::new();
        for ObjectRef { namespace, name, .. } in all {
            for name in [format!("{namespace}_{name}"), name] {
                names.insert(label_value(&name).to_owned());
                names.insert(name);
            }
        }
        Some(names)
    }
}
