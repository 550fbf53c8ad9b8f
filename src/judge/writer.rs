//! Who is writing: Kubernetes itself, a sync, or anybody else.

use std::borrow::Cow;

use super::{Operation, Request, leftover};
use crate::argo::{
    EXPOSED, Identity, Installation, REPLACE_MANAGER, SYNC_MANAGER, TRACKING_ID, UI_MANAGER,
    annotation, is_argo_manager, service_account,
};
use crate::json::Json;
use crate::object::{FieldSet, Inferred, Members, ObjectRef, Owner, Owners, Shape};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writer {
    /// One of Kubernetes' own controllers.
    Kubernetes,
    /// A sync, a prune or a dry run of Argo CD's.
    Sync,
    /// People, operators, and Argo CD's UI.
    Other,
}

const CONTROL_PLANE_USERS: &[&str] = &[
    "eks:cloud-controller-manager",
    "eks:kube-controller-manager",
    "eks:kube-scheduler",
    "k3s-cloud-controller-manager",
    "rke2-cloud-controller-manager",
    "system:apiserver",
    "system:cloud-controller-manager",
    "system:kube-controller-manager",
    "system:kube-scheduler",
];

/// The accounts in kube-system that the controller managers write as, and Gardener's scheduler.
/// Anything else there is an add-on.
const CONTROLLER_ACCOUNTS: &[&str] = &[
    "attachdetach-controller",
    "bootstrap-signer",
    "certificate-controller",
    "cloud-controller-manager",
    "cloud-node-controller",
    "cloud-provider",
    "clusterrole-aggregation-controller",
    "cronjob-controller",
    "daemon-set-controller",
    "deployment-controller",
    "device-taint-eviction-controller",
    "disruption-controller",
    "endpoint-controller",
    "endpointslice-controller",
    "endpointslicemirroring-controller",
    "ephemeral-volume-controller",
    "expand-controller",
    "generic-garbage-collector",
    "horizontal-pod-autoscaler",
    "job-controller",
    "kube-apiserver-serving-clustertrustbundle-publisher",
    "kube-scheduler",
    "legacy-service-account-token-cleaner",
    "namespace-controller",
    "node-controller",
    "persistent-volume-binder",
    "pod-garbage-collector",
    "podcertificaterequestcleaner",
    "pv-protection-controller",
    "pvc-protection-controller",
    "replicaset-controller",
    "replication-controller",
    "resource-claim-controller",
    "resourcequota-controller",
    "root-ca-cert-publisher",
    "route-controller",
    "selinux-warning-controller",
    "service-account-controller",
    "service-cidrs-controller",
    "service-controller",
    "statefulset-controller",
    "storage-version-migrator-controller",
    "token-cleaner",
    "ttl-after-finished-controller",
    "ttl-controller",
    "validatingadmissionpolicy-status-controller",
    "volumeattributesclass-protection-controller",
];

pub fn writer(request: &Request<'_>, installation: &Installation) -> Writer {
    let is_sync = match installation.identify(&request.user) {
        Some(Identity::Controller) => true,
        Some(Identity::Shared) => request.names_sync_manager() || !is_by_ui(request, installation),
        Some(Identity::Server) => request.names_sync_manager() && request.dry_run,
        // A Pod's token is the account's own use, and a tool's name is somebody else's.
        Some(Identity::Borrowed) => {
            !request.is_from_pod
                && (request.names_sync_manager()
                    || (request.managers().iter().all(|it| is_argo_manager(it))
                        && !is_by_ui(request, installation)))
        }
        None if is_kubernetes(&request.user) => return Writer::Kubernetes,
        None => installation.cloud_role(&request.user).is_some() && is_like_sync(request),
    };
    if is_sync { Writer::Sync } else { Writer::Other }
}

impl<'a> Request<'a> {
    /// Whether it writes as Argo CD's applies do. Any client can.
    pub fn names_sync_manager(&self) -> bool {
        self.manager.as_deref() == Some(SYNC_MANAGER)
    }

    /// The field manager that it names. Most controllers name none, and show only in managedFields.
    pub fn managers(&self) -> Vec<Cow<'a, str>> {
        if let Some(manager) = &self.manager {
            return vec![manager.clone()];
        }
        let (before, after) = (Owners::of(self.old_object), Owners::of(self.object));
        let writers = after.written_since(&before);
        writers.map(|entry| entry.manager.clone()).collect()
    }
}

/// Whether it does what only a whole apply or replace under Argo CD's field manager does.
pub(super) fn is_like_sync(request: &Request<'_>) -> bool {
    let is_apply = request.names_sync_manager()
        && (request.old_object.zip(request.object))
            .is_none_or(|(old, new)| leftover::declares_anew(request, old, new));
    is_apply || request.managers().iter().any(|it| it == REPLACE_MANAGER)
}

fn is_kubernetes(user: &str) -> bool {
    match service_account(user) {
        Some((namespace, name)) => {
            namespace == "kube-system" && CONTROLLER_ACCOUNTS.contains(&name)
        }
        None => CONTROL_PLANE_USERS.contains(&user) || user.starts_with("system:node:"),
    }
}

/// Tells the UI from a replace or an RBAC sync, which name no manager either. In doubt it is a sync.
fn is_by_ui(request: &Request<'_>, installation: &Installation) -> bool {
    let (Operation::Update, Some(old), Some(new)) =
        (request.operation, request.old_object, request.object)
    else {
        return false;
    };
    let is_annotated = |object| annotation(object, TRACKING_ID).is_some();
    let is_marked = |object: Json<'_>| {
        installation.labels().any(|key| object.at(&["metadata", "labels", key]).is_some())
    };
    let loses_mark =
        !is_annotated(new) && (is_annotated(old) || (is_marked(old) && !is_marked(new)));
    let (before, after) = (Owners::of(Some(old)), Owners::of(Some(new)));
    // Exposing moves what the UI wrote to Argo CD's entry, and leaves this as its only trace.
    let was_exposed =
        annotation(new, EXPOSED).is_some_and(|now| Some(now) != annotation(old, EXPOSED));
    loses_mark
        || (after.is_empty() && !before.is_empty())
        || was_exposed
        || written_by(request, |manager| manager == UI_MANAGER)
}

/// Whether managedFields show that one of these managers made the update.
pub(super) fn written_by(request: &Request<'_>, is_wanted: impl Fn(&str) -> bool) -> bool {
    let Some((old, new)) = request.old_object.zip(request.object) else {
        return false;
    };
    let (before, after) = (Owners::of(Some(old)), Owners::of(Some(new)));
    let mut entries = after.iter().filter(|owner| is_wanted(&owner.manager));
    entries.any(|entry| has_written(entry, before.counterpart(entry), &after, [old, new]))
}

/// Whether the manager of `entry` wrote in this request.
fn has_written(
    entry: &Owner<'_>,
    earlier: Option<&Owner<'_>>,
    owners: &Owners<'_>,
    versions: [Json<'_>; 2],
) -> bool {
    let Some(earlier) = earlier else {
        return true;
    };
    let argo: Vec<_> =
        owners.iter().filter(|it| is_argo_manager(&it.manager)).map(Owner::fields).collect();
    // Times count in seconds, so a quick second edit of the same field shows only in its value.
    entry.time() != earlier.time() || !entry.fields().without(earlier.fields()).is_empty() || {
        let structure = Inferred::new(&ObjectRef::of(versions[1]), &[entry.fields()]);
        owns_a_change(entry.fields(), &argo, versions, structure.kind().shape())
    }
}

fn owns_a_change(
    owned: &FieldSet,
    argo: &[&FieldSet],
    [old, new]: [Json<'_>; 2],
    shape: Shape<'_>,
) -> bool {
    if old.raw() == new.raw() {
        return false;
    }
    if owned.is_leaf() {
        return argo.is_empty() && !new.is_empty();
    }
    let members = [old, new].map(|value| Members::of(Some(value), shape));
    owned.children().any(|(segment, owned)| {
        let argo: Vec<_> = argo.iter().filter_map(|set| set.child(segment)).collect();
        let [old, new] = members.each_ref().map(|it| it.get(segment));
        (old.zip(new))
            .is_some_and(|it| owns_a_change(owned, &argo, it.into(), shape.child(segment)))
    })
}
