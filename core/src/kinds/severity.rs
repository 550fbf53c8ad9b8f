//! How much an edit matters, by where it is.

use serde::{Deserialize, Serialize};

use super::FieldPaths;
use crate::object::{ObjectRef, Segment};

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Low,
    #[default]
    Medium,
    High,
}

impl Severity {
    /// The worst first.
    pub const ALL: [Self; 3] = [Self::High, Self::Medium, Self::Low];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
        }
    }
}

/// Fields that change privileges or stop work, wherever a spec has them. Custom resources mostly
/// borrow a Pod's names.
#[rustfmt::skip]
fn is_sensitive_field(name: &str) -> bool {
    matches!(name,
        "securityContext" | "podSecurityContext" | "containerSecurityContext" | "runtimeClassName"
        | "hostIPC" | "hostNetwork" | "hostPID" | "hostPath" | "hostPort" | "hostUsers" | "shareProcessNamespace"
        | "serviceAccount" | "serviceAccountName" | "serviceAccountToken" | "automountServiceAccountToken"
        | "suspend" | "paused"
    )
}

/// Prefixes of the labels and annotations that change privileges or stop work.
const SENSITIVE_KEYS: &[&str] = &[
    "pod-security.kubernetes.io/",
    "container.apparmor.security.beta.kubernetes.io/",
    "rbac.authorization.k8s.io/aggregate-to-",
    "eks.amazonaws.com/role-arn",
    "iam.gke.io/gcp-service-account",
    "azure.workload.identity/",
    "argocd.argoproj.io/skip-reconcile",
];

const CONTAINER_LISTS: &[&str] = &["containers", "initContainers", "ephemeralContainers"];

/// The fields of one kind that change privileges or network exposure. An empty path is the whole object.
#[rustfmt::skip]
fn sensitive_paths(object: &ObjectRef) -> FieldPaths {
    FieldPaths(match (object.group(), object.kind.as_str()) {
        ("", "Service") => &[
            &["spec", "type"], &["spec", "externalIPs"], &["spec", "externalName"],
            &["spec", "loadBalancerSourceRanges"],
        ],
        ("", "ServiceAccount") => &[&["automountServiceAccountToken"]],
        ("rbac.authorization.k8s.io" | "admissionregistration.k8s.io" | "policy.networking.k8s.io" | "security.istio.io", _)
        | ("networking.k8s.io", "NetworkPolicy")
        | ("crd.projectcalico.org" | "projectcalico.org", "NetworkPolicy" | "GlobalNetworkPolicy")
        | ("cilium.io", "CiliumNetworkPolicy" | "CiliumClusterwideNetworkPolicy")
        | ("argoproj.io", "AppProject") => &[&[]],
        _ => &[],
    })
}

/// The severity of a difference at `path`. If it is part of an added subtree, such as a new container,
/// `added` is the path of that subtree.
pub fn severity(object: &ObjectRef, path: &[Segment], added: Option<&[Segment]>) -> Severity {
    let high_if = |is_high, otherwise| if is_high { Severity::High } else { otherwise };
    if let Some(key) = label_or_annotation(path) {
        return high_if(SENSITIVE_KEYS.iter().any(|it| key.starts_with(it)), Severity::Low);
    }
    let mut names = path.iter().filter_map(Segment::name);
    let is_in_spec = matches!(names.next(), Some("spec" | "template"));
    let is_new_container = matches!(added, Some([.., Segment::Field(list), Segment::Item(_) | Segment::Index(_)])
        if CONTAINER_LISTS.contains(&list.as_str()));
    let is_high = is_in_spec && (is_new_container || names.any(is_sensitive_field));
    high_if(is_high || sensitive_paths(object).cover(path), Severity::Medium)
}

/// The key, in an object's own metadata or in a template's.
fn label_or_annotation(path: &[Segment]) -> Option<&str> {
    let [metadata, map, key] = path.last_chunk()?.each_ref().map(Segment::name);
    match (metadata, map) {
        (Some("metadata"), Some("labels" | "annotations")) => key,
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::Severity::{High, Low, Medium};
    use super::*;
    use crate::object::Path;

    #[test]
    fn privileges_and_exposure_are_high_and_plain_metadata_is_low() {
        let pod = "spec.template.spec";
        let (deployment, role) =
            (("apps/v1", "Deployment"), ("rbac.authorization.k8s.io/v1", "Role"));
        for ((api_version, kind), path, expected) in [
            (deployment, format!("{pod}.containers[name=web].securityContext.privileged"), High),
            (deployment, format!("{pod}.volumes[name=root].hostPath.path"), High),
            (deployment, format!("{pod}.serviceAccountName"), High),
            (deployment, format!("{pod}.initContainers[name=extra]"), High),
            (deployment, format!("{pod}.containers[name=web].env[name=hostPath]"), Medium),
            (deployment, "spec.template.metadata.annotations.suspend".into(), Low),
            (("batch/v1", "CronJob"), "spec.suspend".into(), High),
            (("v1", "ConfigMap"), "data.suspend".into(), Medium),
            (("v1", "Service"), "spec.type".into(), High),
            (("v1", "Service"), "spec.sessionAffinity".into(), Medium),
            (
                ("v1", "Namespace"),
                r#"metadata.labels["pod-security.kubernetes.io/enforce"]"#.into(),
                High,
            ),
            (("networking.k8s.io/v1", "NetworkPolicy"), "spec.egress".into(), High),
            (role, "rules".into(), High),
            (role, ".".into(), High),
            (role, "metadata.labels.note".into(), Low),
        ] {
            let object = ObjectRef {
                api_version: api_version.into(),
                kind: kind.into(),
                ..ObjectRef::default()
            };
            let path: Path = path.parse().unwrap();
            assert_eq!(severity(&object, &path, Some(&path)), expected, "{kind} {path}");
        }
    }
}
