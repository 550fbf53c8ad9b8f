//! Facts about whole objects, by kind, for judging objects that Git lacks: how much one matters, whether it
//! belongs in Git, and what deleting it loses.

use super::references::pod_spec;
use super::{Quirks, Severity, severity};
use crate::json::Json;
use crate::object::{ObjectRef, Segment};

/// The severity of an object that Git lacks, by its effect.
pub fn severity_of_object(object: Json<'_>, name: &ObjectRef) -> Severity {
    let (group, kind) = (name.group(), name.kind.as_str());
    let is_route = matches!(
        (group, kind),
        ("networking.k8s.io", "Ingress")
            | ("apiregistration.k8s.io" | "gateway.networking.k8s.io" | "route.openshift.io", _)
            | ("networking.istio.io", "Gateway" | "VirtualService")
            | ("traefik.io", "IngressRoute" | "IngressRouteTCP" | "IngressRouteUDP")
            | ("projectcontour.io", "HTTPProxy")
    );
    let is_exposed = name.is("", "Service")
        && (object.str_at(&["spec", "type"]).is_some_and(|it| it != "ClusterIP")
            || object.at(&["spec", "externalIPs"]).is_some_and(|it| !it.is_empty()));
    if is_route || is_exposed || is_workload(group, kind) {
        Severity::High
    } else {
        severity(name, &[], None)
    }
}

/// Whether it has a Pod's spec at a known place.
pub fn is_workload(group: &str, kind: &str) -> bool {
    pod_spec(group, kind).is_some()
}

/// Whether it asks for something to be done once, and so belongs in no repository.
pub fn is_request(name: &ObjectRef) -> bool {
    Quirks::of(name).is_never_managed
        || matches!(
            (name.group(), name.kind.as_str()),
            ("authentication.k8s.io" | "authorization.k8s.io", _)
                | ("", "Binding")
                | ("certificates.k8s.io", "CertificateSigningRequest")
                | ("driftlock.dev", "DriftException" | "ClusterDriftException")
                | ("argoproj.io", "Workflow")
                | ("tekton.dev", "PipelineRun" | "TaskRun")
                | ("velero.io", "Backup" | "Restore")
        )
}

/// Whether it is a Pod or a Job, such as `kubectl run`, `kubectl debug` and `kubectl create job` make.
pub fn is_one_off(name: &ObjectRef) -> bool {
    name.is("", "Pod") || name.is("batch", "Job")
}

pub fn has_finished(object: Json<'_>, name: &ObjectRef) -> bool {
    let Some(status) = object.get("status") else {
        return false;
    };
    let is_any = |value: Json<'_>, field, words: [&str; 2]| {
        value.str_at(&[field]).is_some_and(|it| words.contains(&&*it))
    };
    if name.is("", "Pod") {
        return is_any(status, "phase", ["Succeeded", "Failed"]);
    }
    name.is("batch", "Job")
        && status.items_of("conditions").any(|condition| {
            is_any(condition, "type", ["Complete", "Failed"])
                && condition.get("status").is_some_and(|it| it.is_str("True"))
        })
}

/// Whether deleting it loses what no backup of its manifest brings back.
pub fn holds_data(name: &ObjectRef) -> bool {
    matches!(
        (name.group(), name.kind.as_str()),
        ("", "Namespace" | "Node" | "PersistentVolume" | "PersistentVolumeClaim" | "Secret")
            | ("apiextensions.k8s.io", "CustomResourceDefinition")
            | ("snapshot.storage.k8s.io" | "groupsnapshot.storage.k8s.io", _)
    )
}

/// Whether its owner makes it again from nothing but its own spec.
pub fn is_disposable(name: &ObjectRef) -> bool {
    matches!(
        (name.group(), name.kind.as_str()),
        ("", "Endpoints" | "Pod")
            | ("apps", "ControllerRevision" | "ReplicaSet")
            | ("batch", "Job")
            | ("discovery.k8s.io", "EndpointSlice")
    )
}

/// Whether the cluster picked the value at `path`, such as a cluster IP. managedFields cannot tell, since
/// whoever creates an object from an export or a backup owns all of it.
pub fn is_assigned(object: Json<'_>, name: &ObjectRef, path: &[Segment]) -> bool {
    let fields = Vec::from_iter(path.iter().filter_map(Segment::name));
    match (name.group(), name.kind.as_str(), fields.as_slice()) {
        ("", "Service", ["spec", "clusterIP"]) => {
            !object.at(&["spec", "clusterIP"]).is_some_and(|it| it.is_str("None"))
        }
        ("", "Service", ["spec", "ipFamilies"]) => {
            object.at(&["spec", "ipFamilyPolicy"]).is_none_or(|it| it.is_str("SingleStack"))
        }
        (
            "",
            "Service",
            ["spec", "clusterIPs" | "healthCheckNodePort"] | ["spec", "ports", "nodePort"],
        )
        | ("", "PersistentVolume", ["spec", "claimRef", "resourceVersion" | "uid"])
        | ("", "Pod", ["spec", "nodeName" | "priority"]) => true,
        ("", "PersistentVolumeClaim", ["spec", "volumeName"]) => {
            object.str_at(&["spec", "volumeName"]).is_some_and(|it| it.starts_with("pvc-"))
        }
        ("batch", "Job", ["spec", "selector"]) => {
            object.at(&["spec", "manualSelector"]).and_then(Json::as_bool) != Some(true)
        }
        (_, _, ["metadata", "annotations", key]) => {
            ["deployment.kubernetes.io/", "pv.kubernetes.io/", "volume.kubernetes.io/"]
                .iter()
                .any(|it| key.starts_with(it))
        }
        _ => false,
    }
}

/// Whether Kubernetes puts one of this name into every namespace.
pub fn is_in_every_namespace(name: &ObjectRef) -> bool {
    (name.is("", "ServiceAccount") && name.name == "default")
        || (name.is("", "ConfigMap") && name.name == "kube-root-ca.crt")
}
