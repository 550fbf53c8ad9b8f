//! What a user's name says about it: Kubernetes itself, its platform, or an interface for people.
//!
//! The edits of Kubernetes pass. Those of a platform pass too, but are recorded, since the name is only
//! a hint. Those of an interface are judged as a person's, although it runs as a long-lived workload.

use super::manager::is_named_as_operator;
use crate::argo::service_account;
use crate::json::text::wildcard_matches;

const CONTROL_PLANE_USERS: &[&str] = &[
    "eks:cloud-controller-manager",
    "eks:kube-controller-manager",
    "eks:kube-scheduler",
    "k3s-cloud-controller-manager",
    "rke2-cloud-controller-manager",
    "system:addon-manager",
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

/// The names that AKS, EKS, GKE, Gardener and OpenShift keep for their own controllers.
const PLATFORM_USERS: &[&str] =
    &["aksService", "eks:*", "gardener.cloud:system:*", "hcpService", "system:*"];

/// Exceptions to `PLATFORM_USERS`: these are logins of people, or of nobody in particular.
const PLATFORM_LOGINS: &[&str] =
    &["*admin*", "system:anonymous", "system:bootstrap:*", "system:unsecured"];

/// OpenShift's controller managers run outside of any workload, as accounts of this namespace.
const OPENSHIFT_INFRA: &str = "openshift-infra";

/// Programs that write what people click or ask for. Each is one or more whole words of a name.
const INTERFACES: &[&str] = &[
    "argocd-agent",
    "argocd-server",
    "atlantis",
    "awx",
    "backstage",
    "headlamp",
    "jenkins",
    "kargo-api",
    "kubeapps",
    "kubernetes-dashboard",
    "mcp",
    "portainer",
    "rundeck",
    "tekton-dashboard",
];

/// Whether `user` is one of Kubernetes' own controllers.
pub(super) fn is_kubernetes(user: &str) -> bool {
    match service_account(user) {
        Some((namespace, name)) => {
            namespace == "kube-system" && CONTROLLER_ACCOUNTS.contains(&name)
        }
        None => CONTROL_PLANE_USERS.contains(&user) || user.starts_with("system:node:"),
    }
}

/// Whether `user` is named as the controllers of a managed platform are.
pub(super) fn is_platform(user: &str) -> bool {
    if let Some((namespace, _)) = service_account(user) {
        return namespace == OPENSHIFT_INFRA;
    }
    let matches = |pattern: &&str| wildcard_matches(pattern, user);
    PLATFORM_USERS.iter().any(matches) && !PLATFORM_LOGINS.iter().any(matches)
}

/// Whether the service account or the Pod called `name` writes for people. An interface's operator,
/// such as `jenkins-operator`, does not.
pub fn is_interface(name: &str) -> bool {
    let padded = format!("-{name}-");
    let has_words = |words: &&str| padded.contains(&format!("-{words}-"));
    INTERFACES.iter().any(has_words) && !is_named_as_operator(name)
}
