//! What is special about each kind, such as its immutable fields. A kind without an entry is `PLAIN`.
//!
//! `removable` says where a field can be taken out of a sync without making it fail. Edits under
//! `housekeeping` are not recorded. Those under `restart` only stamp a time, and those under `rollback` come
//! from the Rollback button of Argo CD's UI. `is_unmarked` means that Argo CD gives the kind no tracking
//! annotation or label.

use super::{FieldPaths, Quirks, Removable, generated};
use crate::object::starts_with_fields;

const PLAIN: Quirks = Quirks {
    is_cluster_scoped: false,
    is_never_managed: false,
    is_made_by_controllers: false,
    is_unmarked: false,
    is_confidential: false,
    has_string_data: false,
    restarts_pods: false,
    housekeeping: FieldPaths(&[]),
    restart: FieldPaths(&[]),
    rollback: FieldPaths(&[]),
    required: FieldPaths(&[]),
    immutable: FieldPaths(&[]),
    removable: Removable::OnlyMetadata,
    is_generated: generated::nothing,
};

const CLUSTER_SCOPED: Quirks = Quirks { is_cluster_scoped: true, ..PLAIN };

const WORKLOAD: Quirks = Quirks {
    restarts_pods: true,
    required: FieldPaths(&[&["spec", "selector"], &["spec", "template", "spec", "containers"]]),
    immutable: FieldPaths(&[&["spec", "selector"]]),
    removable: Removable::InPodTemplate(&["spec", "template"]),
    ..PLAIN
};

const WHOLE_SPEC: FieldPaths = FieldPaths(&[&["spec"]]);

#[rustfmt::skip]
#[expect(clippy::match_same_arms, reason = "it is a table")]
#[expect(clippy::too_many_lines, reason = "it is a table")]
pub fn quirks(group: &str, kind: &str) -> &'static Quirks {
    match (group, kind) {
        ("", "ConfigMap") => &Quirks {
            immutable: FieldPaths(&[&["immutable"]]),
            removable: Removable::Anything,
            ..PLAIN
        },
        ("" | "events.k8s.io", "Event") | ("coordination.k8s.io", "Lease") => &Quirks { is_never_managed: true, ..PLAIN },
        ("driftlock.dev", "DriftHistory" | "ClusterDriftHistory") => &Quirks { is_never_managed: true, ..PLAIN },
        ("", "Namespace") => &Quirks {
            housekeeping: FieldPaths(&[&["spec", "finalizers"]]),
            is_generated: generated::in_namespace,
            ..CLUSTER_SCOPED
        },
        ("", "Node") => &Quirks { is_made_by_controllers: true, ..CLUSTER_SCOPED },
        ("", "PersistentVolume") => &Quirks { immutable: WHOLE_SPEC, ..CLUSTER_SCOPED },
        ("", "PersistentVolumeClaim") => &Quirks { immutable: WHOLE_SPEC, ..PLAIN },
        ("", "Pod") => &Quirks {
            is_made_by_controllers: true,
            immutable: WHOLE_SPEC,
            is_generated: generated::in_pod,
            ..PLAIN
        },
        ("", "ReplicationController") => &Quirks { is_generated: generated::in_replication_controller, ..PLAIN },
        ("", "ResourceQuota") => &Quirks { immutable: FieldPaths(&[&["spec", "scopes"]]), ..PLAIN },
        ("", "Secret") => &Quirks {
            is_confidential: true,
            has_string_data: true,
            immutable: FieldPaths(&[&["immutable"], &["type"]]),
            removable: Removable::If(|path| starts_with_fields(path, &["data"])),
            ..PLAIN
        },
        ("", "Service") => &Quirks {
            immutable: FieldPaths(&[&["spec", "ipFamilyPolicy"], &["spec", "loadBalancerClass"]]),
            removable: Removable::If(|path| {
                let is_whole_port = starts_with_fields(path, &["spec", "ports"]) && path.len() == 3;
                is_whole_port || starts_with_fields(path, &["spec", "selector"])
            }),
            ..PLAIN
        },
        ("", "ServiceAccount") => &Quirks { removable: Removable::Anything, ..PLAIN },
        ("apiextensions.k8s.io", "CustomResourceDefinition") => &Quirks { is_unmarked: true, ..CLUSTER_SCOPED },
        ("apps", "ControllerRevision") | ("discovery.k8s.io", "EndpointSlice") => &Quirks { is_made_by_controllers: true, ..PLAIN },
        ("apps", "DaemonSet") => &Quirks { is_generated: generated::in_daemon_set, ..WORKLOAD },
        ("apps", "Deployment") => &WORKLOAD,
        ("apps", "ReplicaSet") => &Quirks { is_made_by_controllers: true, restarts_pods: false, ..WORKLOAD },
        ("apps", "StatefulSet") => &Quirks {
            immutable: FieldPaths(&[
                &["spec", "podManagementPolicy"], &["spec", "selector"], &["spec", "serviceName"],
                &["spec", "volumeClaimTemplates"],
            ]),
            ..WORKLOAD
        },
        ("apps.openshift.io", "DeploymentConfig") => &Quirks { restarts_pods: true, ..PLAIN },
        // Argo CD's Sync and Refresh buttons write these.
        ("argoproj.io", "Application") => &Quirks {
            housekeeping: FieldPaths(&[
                &["operation"],
                &["metadata", "annotations", "argocd.argoproj.io/refresh"],
                &["metadata", "annotations", "argocd.argoproj.io/refresh-timestamp"],
                &["metadata", "annotations", "argocd.argoproj.io/hydrate"],
                &["metadata", "annotations", "argocd.argoproj.io/hydrate-timestamp"],
            ]),
            rollback: FieldPaths(&[&["spec", "syncPolicy", "automated", "enabled"]]),
            ..PLAIN
        },
        ("argoproj.io", "Rollout") => &Quirks { restarts_pods: true, restart: FieldPaths(&[&["spec", "restartAt"]]), ..PLAIN },
        ("batch", "CronJob") => &Quirks {
            required: FieldPaths(&[&["spec", "jobTemplate"]]),
            removable: Removable::InPodTemplate(&["spec", "jobTemplate", "spec", "template"]),
            ..PLAIN
        },
        ("batch", "Job") => &Quirks {
            immutable: FieldPaths(&[
                &["spec", "backoffLimitPerIndex"], &["spec", "completionMode"], &["spec", "completions"],
                &["spec", "managedBy"], &["spec", "manualSelector"], &["spec", "podFailurePolicy"],
                &["spec", "selector"], &["spec", "successPolicy"], &["spec", "template"],
            ]),
            is_generated: generated::in_job,
            ..PLAIN
        },
        ("external-secrets.io", _) => &Quirks { restart: FieldPaths(&[&["metadata", "annotations", "force-sync"]]), ..PLAIN },
        (group, _) if group.ends_with(".toolkit.fluxcd.io") => &Quirks {
            restart: FieldPaths(&[&["metadata", "annotations", "reconcile.fluxcd.io/requestedAt"]]),
            ..PLAIN
        },
        ("postgresql.cnpg.io", "Cluster") => &Quirks {
            restart: FieldPaths(&[
                &["metadata", "annotations", "cnpg.io/reloadedAt"],
                &["metadata", "annotations", "kubectl.kubernetes.io/restartedAt"],
            ]),
            ..PLAIN
        },
        ("resource.k8s.io", "ResourceClaim" | "ResourceClaimTemplate") => &Quirks { immutable: WHOLE_SPEC, ..PLAIN },
        ("scheduling.k8s.io", "PriorityClass") => &Quirks { immutable: FieldPaths(&[&["preemptionPolicy"]]), ..CLUSTER_SCOPED },
        ("storage.k8s.io", "CSIDriver") => &Quirks {
            immutable: FieldPaths(&[&["spec", "attachRequired"], &["spec", "volumeLifecycleModes"]]),
            ..CLUSTER_SCOPED
        },
        ("storage.k8s.io", "StorageClass" | "VolumeAttributesClass") => &Quirks {
            immutable: FieldPaths(&[&["parameters"], &["reclaimPolicy"], &["volumeBindingMode"]]),
            ..CLUSTER_SCOPED
        },
        ("admissionregistration.k8s.io" | "apiregistration.k8s.io" | "flowcontrol.apiserver.k8s.io" | "node.k8s.io", _)
        | ("certificates.k8s.io", "CertificateSigningRequest" | "ClusterTrustBundle")
        | ("driftlock.dev", "ClusterDriftException" | "ClusterDriftPolicy")
        | ("networking.k8s.io", "IPAddress" | "IngressClass" | "ServiceCIDR")
        | ("rbac.authorization.k8s.io", "ClusterRole" | "ClusterRoleBinding")
        | ("resource.k8s.io", "DeviceClass" | "DeviceTaintRule" | "ResourceSlice")
        | ("storagemigration.k8s.io", "StorageVersionMigration")
        | ("storage.k8s.io", "CSINode" | "VolumeAttachment") => &CLUSTER_SCOPED,
        _ => &PLAIN,
    }
}
