//! Where an object names another that it depends on.

use super::addresses::services_named_by;
use crate::json::Json;
use crate::object::{Labels, ObjectRef};

/// One object that another names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    pub target: ObjectRef,
    /// Whether the referrer fails without it.
    pub is_required: bool,
    /// Whether the name may well mean something else, such as a host outside the cluster.
    pub is_guess: bool,
}

#[derive(Clone, Copy)]
struct TargetKind {
    api_version: &'static str,
    kind: &'static str,
    is_namespaced: bool,
}

const fn namespaced(api_version: &'static str, kind: &'static str) -> TargetKind {
    TargetKind { api_version, kind, is_namespaced: true }
}

const fn cluster_scoped(api_version: &'static str, kind: &'static str) -> TargetKind {
    TargetKind { api_version, kind, is_namespaced: false }
}

const CONFIG_MAP: TargetKind = namespaced("v1", "ConfigMap");
const SECRET: TargetKind = namespaced("v1", "Secret");
const ACCOUNT: TargetKind = namespaced("v1", "ServiceAccount");
const SERVICE: TargetKind = namespaced("v1", "Service");
const CLAIM: TargetKind = namespaced("v1", "PersistentVolumeClaim");
const VOLUME: TargetKind = cluster_scoped("v1", "PersistentVolume");
const ROLE: TargetKind = namespaced("rbac.authorization.k8s.io/v1", "Role");
const CLUSTER_ROLE: TargetKind = cluster_scoped("rbac.authorization.k8s.io/v1", "ClusterRole");
const STORAGE_CLASS: TargetKind = cluster_scoped("storage.k8s.io/v1", "StorageClass");
const CSI_DRIVER: TargetKind = cluster_scoped("storage.k8s.io/v1", "CSIDriver");
const INGRESS_CLASS: TargetKind = cluster_scoped("networking.k8s.io/v1", "IngressClass");
const PRIORITY_CLASS: TargetKind = cluster_scoped("scheduling.k8s.io/v1", "PriorityClass");
const RUNTIME_CLASS: TargetKind = cluster_scoped("node.k8s.io/v1", "RuntimeClass");
const GATEWAY: TargetKind = namespaced("gateway.networking.k8s.io/v1", "Gateway");
const GATEWAY_CLASS: TargetKind = cluster_scoped("gateway.networking.k8s.io/v1", "GatewayClass");
const ISSUER: TargetKind = namespaced("cert-manager.io/v1", "Issuer");
const CLUSTER_ISSUER: TargetKind = cluster_scoped("cert-manager.io/v1", "ClusterIssuer");
const STORE: TargetKind = namespaced("external-secrets.io/v1", "SecretStore");
const CLUSTER_STORE: TargetKind = cluster_scoped("external-secrets.io/v1", "ClusterSecretStore");
const ADMISSION_POLICY: TargetKind =
    cluster_scoped("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy");

#[derive(Clone, Copy, PartialEq, Eq)]
enum Need {
    /// Unless it has `optional: true` beside it.
    Required,
    Optional,
    Guess,
}
use Need::{Guess, Optional, Required};

/// Kubernetes deletes a Secret with this annotation when the account that it names is deleted.
const TOKEN_OF: &str = "kubernetes.io/service-account.name";

/// One kind of reference: the dotted path to the target's name, through any lists on the way. A `kind` beside
/// the name has to match the target's, and a `namespace` there replaces the referrer's.
type Row = (&'static str, TargetKind, Need);

const POD: &[Row] = &[
    ("serviceAccountName", ACCOUNT, Required),
    ("imagePullSecrets.name", SECRET, Optional),
    ("priorityClassName", PRIORITY_CLASS, Required),
    ("runtimeClassName", RUNTIME_CLASS, Required),
    ("volumes.configMap.name", CONFIG_MAP, Required),
    ("volumes.secret.secretName", SECRET, Required),
    ("volumes.projected.sources.configMap.name", CONFIG_MAP, Required),
    ("volumes.projected.sources.secret.name", SECRET, Required),
    ("volumes.persistentVolumeClaim.claimName", CLAIM, Required),
    ("volumes.csi.driver", CSI_DRIVER, Guess),
    ("volumes.csi.nodePublishSecretRef.name", SECRET, Required),
    ("volumes.ephemeral.volumeClaimTemplate.spec.storageClassName", STORAGE_CLASS, Optional),
];

const CONTAINER: &[Row] = &[
    ("env.valueFrom.configMapKeyRef.name", CONFIG_MAP, Required),
    ("env.valueFrom.secretKeyRef.name", SECRET, Required),
    ("envFrom.configMapRef.name", CONFIG_MAP, Required),
    ("envFrom.secretRef.name", SECRET, Required),
];

/// Custom resources mostly borrow Kubernetes' names, so these count at any depth of their spec.
const CONVENTIONS: &[Row] = &[
    ("secretName", SECRET, Optional),
    ("secret.name", SECRET, Optional),
    ("secretRef.name", SECRET, Optional),
    ("secretKeyRef.name", SECRET, Optional),
    ("imagePullSecrets.name", SECRET, Optional),
    ("configMapName", CONFIG_MAP, Optional),
    ("configMap.name", CONFIG_MAP, Optional),
    ("configMapRef.name", CONFIG_MAP, Optional),
    ("configMapKeyRef.name", CONFIG_MAP, Optional),
    ("serviceAccount", ACCOUNT, Optional),
    ("serviceAccountName", ACCOUNT, Optional),
    ("serviceAccountRef.name", ACCOUNT, Optional),
    ("claimName", CLAIM, Optional),
    ("storageClassName", STORAGE_CLASS, Optional),
    ("ingressClassName", INGRESS_CLASS, Optional),
    ("priorityClassName", PRIORITY_CLASS, Optional),
];

/// Where a kind has a Pod's spec.
pub(super) fn pod_spec(group: &str, kind: &str) -> Option<&'static [&'static str]> {
    match (group, kind) {
        ("", "Pod") => Some(&["spec"]),
        ("batch", "CronJob") => Some(&["spec", "jobTemplate", "spec", "template", "spec"]),
        ("apps", "DaemonSet" | "Deployment" | "ReplicaSet" | "StatefulSet")
        | ("", "ReplicationController")
        | ("batch", "Job")
        | ("argoproj.io", "Rollout")
        | ("apps.openshift.io", "DeploymentConfig") => Some(&["spec", "template", "spec"]),
        _ => None,
    }
}

/// The labels that the Pods of a workload get.
pub fn pod_labels(object: Json<'_>, name: &ObjectRef) -> Option<Labels> {
    let (_, template) = pod_spec(name.group(), &name.kind)?.split_last()?;
    Some(object.strings_at(&[template, &["metadata", "labels"]].concat()))
}

#[rustfmt::skip]
fn rows(group: &str, kind: &str) -> &'static [Row] {
    match (group, kind) {
        ("", "ServiceAccount") => &[("imagePullSecrets.name", SECRET, Optional), ("secrets.name", SECRET, Optional)],
        // The class need not exist: it may be only a name that a claim shares with its volume.
        ("", "PersistentVolumeClaim") => &[("spec.storageClassName", STORAGE_CLASS, Optional), ("spec.volumeName", VOLUME, Required)],
        ("", "PersistentVolume") => &[("spec.csi.driver", CSI_DRIVER, Guess)],
        ("storage.k8s.io", "StorageClass") => &[("provisioner", CSI_DRIVER, Guess)],
        ("apps", "StatefulSet") => &[
            ("spec.serviceName", SERVICE, Optional),
            ("spec.volumeClaimTemplates.spec.storageClassName", STORAGE_CLASS, Optional),
        ],
        ("rbac.authorization.k8s.io", "RoleBinding" | "ClusterRoleBinding") => &[
            ("roleRef.name", ROLE, Required), ("roleRef.name", CLUSTER_ROLE, Required), ("subjects.name", ACCOUNT, Optional),
        ],
        ("networking.k8s.io", "Ingress") => &[
            ("spec.ingressClassName", INGRESS_CLASS, Optional), ("spec.tls.secretName", SECRET, Optional),
            ("spec.defaultBackend.service.name", SERVICE, Optional),
            ("spec.rules.http.paths.backend.service.name", SERVICE, Optional),
        ],
        ("gateway.networking.k8s.io", "Gateway") => &[
            ("spec.gatewayClassName", GATEWAY_CLASS, Required), ("spec.listeners.tls.certificateRefs.name", SECRET, Required),
        ],
        ("gateway.networking.k8s.io", _) => &[("spec.parentRefs.name", GATEWAY, Required), ("spec.rules.backendRefs.name", SERVICE, Required)],
        ("route.openshift.io", "Route") => &[("spec.to.name", SERVICE, Required)],
        ("admissionregistration.k8s.io", "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration") => {
            &[("webhooks.clientConfig.service.name", SERVICE, Required)]
        }
        ("admissionregistration.k8s.io", "ValidatingAdmissionPolicyBinding") => &[
            ("spec.policyName", ADMISSION_POLICY, Required), ("spec.paramRef.name", CONFIG_MAP, Guess),
        ],
        ("apiregistration.k8s.io", "APIService") => &[("spec.service.name", SERVICE, Required)],
        ("cert-manager.io", "Certificate") => &[("spec.issuerRef.name", ISSUER, Required), ("spec.issuerRef.name", CLUSTER_ISSUER, Required)],
        ("external-secrets.io", "ExternalSecret") => &[("spec.secretStoreRef.name", STORE, Required), ("spec.secretStoreRef.name", CLUSTER_STORE, Required)],
        ("monitoring.coreos.com", "Alertmanager" | "Prometheus" | "PrometheusAgent") => &[
            ("spec.secrets", SECRET, Required), ("spec.configMaps", CONFIG_MAP, Required), ("spec.configSecret", SECRET, Optional),
            ("spec.additionalScrapeConfigs.name", SECRET, Required),
        ],
        _ => &[],
    }
}

/// Whether the group is somebody else's than Kubernetes'.
pub fn is_custom_group(group: &str) -> bool {
    group.contains('.') && !group.ends_with(".k8s.io")
}

/// Whether an object of this kind can name or select any other, beyond its metadata.
pub fn has_references(group: &str, kind: &str) -> bool {
    is_custom_group(group)
        || pod_spec(group, kind).is_some()
        || !rows(group, kind).is_empty()
        || is_autoscaler(group, kind)
        || (group, kind) == ("", "Service")
}

/// Whether an object of this kind can name or select `target`.
pub fn may_refer_to(group: &str, kind: &str, target: &ObjectRef) -> bool {
    match (group, kind) {
        ("", "Secret") => return target.kind == ACCOUNT.kind,
        ("", "Service") => {
            return pod_spec(target.group(), &target.kind).is_some()
                || matches!(target.kind.as_str(), "Endpoints" | "EndpointSlice");
        }
        _ if target.kind == SERVICE.kind && pod_spec(group, kind).is_some() => return true,
        _ => {}
    }
    let mut all = vec![rows(group, kind)];
    if pod_spec(group, kind).is_some() {
        all.extend([POD, CONTAINER]);
    }
    if is_custom_group(group) {
        all.push(CONVENTIONS);
    }
    all.into_iter().flatten().any(|(_, it, _)| it.kind == target.kind)
}

pub fn is_autoscaler(group: &str, kind: &str) -> bool {
    matches!(
        (group, kind),
        ("autoscaling", "HorizontalPodAutoscaler") | ("keda.sh", "ScaledObject")
    )
}

/// The workload whose replicas `object` sets.
pub fn autoscaled_by(object: Json<'_>, name: &ObjectRef) -> Option<ObjectRef> {
    if !is_autoscaler(name.group(), &name.kind) {
        return None;
    }
    let target = object.at(&["spec", "scaleTargetRef"])?;
    let text = |key, default: &str| target.str_at(&[key]).map_or(default.to_owned(), String::from);
    Some(ObjectRef {
        api_version: text("apiVersion", "apps/v1"),
        kind: text("kind", "Deployment"),
        namespace: name.namespace.clone(),
        name: target.str_at(&["name"])?.into_owned(),
    })
}

/// All that `object`, which is called `name`, refers to. A target may come more than once.
pub fn references(object: Json<'_>, name: &ObjectRef) -> Vec<Reference> {
    let (group, kind) = (name.group(), name.kind.as_str());
    let mut search = ReferenceSearch { namespace: &name.namespace, found: Vec::new() };
    search.apply(object, rows(group, kind));
    if let Some(path) = pod_spec(group, kind) {
        if let Some(pod) = object.at(path) {
            search.apply(pod, POD);
            if pod.get("serviceAccountName").is_none_or(|it| it.is_str("")) {
                search.add("default", pod, ACCOUNT, Optional);
            }
            for container in pod.items_of("initContainers").chain(pod.items_of("containers")) {
                search.apply(container, CONTAINER);
                for target in services_named_by(container, &name.namespace) {
                    search.found.push(Reference { target, is_required: false, is_guess: true });
                }
            }
        }
    } else if is_custom_group(group)
        && let Some(spec) = object.get("spec")
    {
        search.apply_everywhere(spec);
    }
    if name.is("", "Secret")
        && let Some(account) = object.str_at(&["metadata", "annotations", TOKEN_OF])
    {
        search.add(&account, object, ACCOUNT, Optional);
    }
    if let Some(target) = autoscaled_by(object, name) {
        search.found.push(Reference { target, is_required: false, is_guess: false });
    }
    search.found
}

struct ReferenceSearch<'a> {
    namespace: &'a str,
    found: Vec<Reference>,
}

impl ReferenceSearch<'_> {
    fn apply(&mut self, value: Json<'_>, rows: &[Row]) {
        for &(path, target, need) in rows {
            self.follow(value, path, target, need);
        }
    }

    fn apply_everywhere(&mut self, value: Json<'_>) {
        if value.is_object() {
            self.apply(value, CONVENTIONS);
        }
        for inner in value.items().chain(value.entries().map(|(_, inner)| inner)) {
            self.apply_everywhere(inner);
        }
    }

    fn follow(&mut self, parent: Json<'_>, path: &str, target: TargetKind, need: Need) {
        let (field, rest) = path.split_once('.').unwrap_or((path, ""));
        let Some(value) = parent.get(field) else {
            return;
        };
        let values = if value.is_array() { value.items().collect() } else { vec![value] };
        for value in values {
            if !rest.is_empty() {
                self.follow(value, rest, target, need);
            } else if let Some(name) = value.as_str() {
                self.add(&name, parent, target, need);
            }
        }
    }

    fn add(&mut self, name: &str, beside: Json<'_>, target: TargetKind, need: Need) {
        let is_its_kind = match beside.str_at(&["kind"]) {
            // `beside` is a whole object, so its `kind` is its own and not the target's.
            _ if beside.get("metadata").is_some() => true,
            Some(kind) => kind == target.kind,
            // Without a `kind`, a reference means the namespaced sort, such as Issuer.
            None => !target.kind.starts_with("Cluster"),
        };
        if name.is_empty() || !is_its_kind {
            return;
        }
        let namespace = match beside.str_at(&["namespace"]) {
            _ if !target.is_namespaced => String::new(),
            Some(namespace) if !namespace.is_empty() => namespace.into_owned(),
            _ => self.namespace.to_owned(),
        };
        let is_optional = beside.get("optional").and_then(Json::as_bool) == Some(true);
        self.found.push(Reference {
            target: ObjectRef {
                api_version: target.api_version.to_owned(),
                kind: target.kind.to_owned(),
                namespace,
                name: name.to_owned(),
            },
            is_required: need == Required && !is_optional,
            is_guess: need == Guess,
        });
    }
}
