//! Which kinds have no namespace. With no cluster to ask, a table and `--crd` have to tell.

use std::collections::HashSet;

use super::input::File;
use crate::object::GroupKind;

/// By group. A test compares it with the API server's.
const BUILTIN: &[(&str, &[&str])] = &[
    ("", &["Namespace", "Node", "PersistentVolume"]),
    (
        "admissionregistration.k8s.io",
        &[
            "MutatingAdmissionPolicy",
            "MutatingAdmissionPolicyBinding",
            "MutatingWebhookConfiguration",
            "ValidatingAdmissionPolicy",
            "ValidatingAdmissionPolicyBinding",
            "ValidatingWebhookConfiguration",
        ],
    ),
    ("apiextensions.k8s.io", &["CustomResourceDefinition"]),
    ("apiregistration.k8s.io", &["APIService"]),
    (
        "certificates.k8s.io",
        &["CertificateSigningRequest", "ClusterTrustBundle"],
    ),
    (
        "driftlock.dev",
        &["ClusterDriftException", "ClusterDriftPolicy"],
    ),
    (
        "flowcontrol.apiserver.k8s.io",
        &["FlowSchema", "PriorityLevelConfiguration"],
    ),
    (
        "networking.k8s.io",
        &["IPAddress", "IngressClass", "ServiceCIDR"],
    ),
    ("node.k8s.io", &["RuntimeClass"]),
    (
        "rbac.authorization.k8s.io",
        &["ClusterRole", "ClusterRoleBinding"],
    ),
    ("resource.k8s.io", &["DeviceClass", "ResourceSlice"]),
    ("scheduling.k8s.io", &["PriorityClass"]),
    (
        "storage.k8s.io",
        &[
            "CSIDriver",
            "CSINode",
            "StorageClass",
            "VolumeAttachment",
            "VolumeAttributesClass",
        ],
    ),
];

pub fn cluster_scoped(crds: &[File]) -> HashSet<GroupKind> {
    let builtin = (BUILTIN.iter())
        .flat_map(|(group, kinds)| kinds.iter().map(|kind| GroupKind::new(*group, *kind)));
    let specs = crds
        .iter()
        .flat_map(|file| &file.documents)
        .map(|crd| &crd["spec"]);
    let custom = specs
        .filter(|spec| spec["scope"] == "Cluster")
        .filter_map(|spec| {
            Some(GroupKind::new(
                spec["group"].as_str()?,
                spec["names"]["kind"].as_str()?,
            ))
        });
    builtin.chain(custom).collect()
}
