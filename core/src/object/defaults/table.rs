//! The defaults of built-in types, beyond those in their OpenAPI.
//!
//! Some defaults apply only with a certain sibling, as `externalTrafficPolicy` does with some values of
//! `type`. They are listed without that condition if the API server refuses the field in the other cases.

use serde_json::{Value, json};

use self::Rule::{Assigned, Computed, Is, Mirror, Text};
use super::Implied;
use crate::json::Json;

/// What the API server puts into a field that its writer omitted.
pub enum Rule {
    Text(&'static str),
    /// Any other value, as JSON.
    Is(&'static str),
    /// A value that depends on the struct that holds the field. The function is given that struct.
    Computed(fn(Json<'_>) -> Option<Value>),
    /// Whatever the cluster picks, such as a cluster IP.
    Assigned,
    /// A copy of another field.
    Mirror,
}

impl Rule {
    pub fn implied(&self) -> Option<Implied> {
        match *self {
            Text(text) => Implied::value(&format!("\"{text}\"")),
            Is(json) => Implied::value(json),
            Computed(compute) => Some(Implied::Computed(compute)),
            Assigned => Some(Implied::Assigned),
            Mirror => Some(Implied::Mirror),
        }
    }
}

/// Types for which `{}` differs from an absent field. An empty label selector selects everything.
pub const MEANINGFUL_WHEN_EMPTY: &[&str] =
    &["CustomResourceSubresourceStatus", "JSONSchemaProps", "LabelSelector", "SleepAction"];

/// Types, and the defaults of their fields.
type Row = (&'static [&'static str], &'static [(&'static str, Rule)]);

#[rustfmt::skip]
pub const DEFAULTS: &[Row] = &[
    // Pods
    (&["PodSpec"], &[
        ("dnsPolicy", Text("ClusterFirst")),
        ("enableServiceLinks", Is("true")),
        ("hostIPC", Is("false")),
        ("hostNetwork", Is("false")),
        ("hostPID", Is("false")),
        ("nodeName", Assigned),
        ("preemptionPolicy", Text("PreemptLowerPriority")),
        ("priority", Assigned),
        ("restartPolicy", Text("Always")),
        ("schedulerName", Text("default-scheduler")),
        ("serviceAccount", Mirror),
        ("terminationGracePeriodSeconds", Is("30")),
    ]),
    (&["Container", "EphemeralContainer"], &[
        ("imagePullPolicy", Computed(|container| pull_policy(container.get("image")?))),
        ("stdin", Is("false")),
        ("terminationMessagePath", Text("/dev/termination-log")),
        ("terminationMessagePolicy", Text("File")),
        ("tty", Is("false")),
    ]),
    (&["Probe"], &[
        ("failureThreshold", Is("3")),
        ("initialDelaySeconds", Is("0")),
        ("periodSeconds", Is("10")),
        ("successThreshold", Is("1")),
        ("timeoutSeconds", Is("1")),
    ]),
    (&["HTTPGetAction"], &[("path", Text("/")), ("scheme", Text("HTTP"))]),
    (&["ObjectFieldSelector"], &[("apiVersion", Text("v1"))]),
    (&["ResourceFieldSelector"], &[("divisor", Text("0"))]),
    (&["FileKeySelector"], &[("optional", Is("false"))]),
    (&["VolumeMount"], &[("readOnly", Is("false"))]),
    (&["Volume"], &[("emptyDir", Computed(|volume| (volume.entries().count() == 1).then(|| json!({}))))]),
    (&["ConfigMapVolumeSource", "DownwardAPIVolumeSource", "ProjectedVolumeSource", "SecretVolumeSource"],
        &[("defaultMode", Is("420"))]),
    (&["HostPathVolumeSource"], &[("type", Text(""))]),
    (&["ImageVolumeSource"], &[("pullPolicy", Computed(|image| pull_policy(image.get("reference")?)))]),
    (&["ServiceAccountTokenProjection"], &[("expirationSeconds", Is("3600"))]),
    // The OpenAPI of Kubernetes 1.30 lacks these.
    (&["AzureDiskVolumeSource"], &[
        ("cachingMode", Text("ReadWrite")),
        ("fsType", Text("ext4")),
        ("kind", Text("Shared")),
        ("readOnly", Is("false")),
    ]),
    (&["ISCSIPersistentVolumeSource", "ISCSIVolumeSource"], &[("iscsiInterface", Text("default"))]),
    (&["RBDPersistentVolumeSource", "RBDVolumeSource"],
        &[("keyring", Text("/etc/ceph/keyring")), ("pool", Text("rbd")), ("user", Text("admin"))]),
    (&["ScaleIOPersistentVolumeSource", "ScaleIOVolumeSource"],
        &[("fsType", Text("xfs")), ("storageMode", Text("ThinProvisioned"))]),

    // Workloads
    (&["DeploymentSpec", "ReplicaSetSpec", "ReplicationControllerSpec", "StatefulSetSpec"],
        &[("replicas", Is("1"))]),
    (&["DaemonSetSpec", "DeploymentSpec", "StatefulSetSpec"],
        &[("minReadySeconds", Is("0")), ("revisionHistoryLimit", Is("10"))]),
    (&["DeploymentSpec"], &[("paused", Is("false")), ("progressDeadlineSeconds", Is("600"))]),
    (&["DaemonSetUpdateStrategy", "DeploymentStrategy", "StatefulSetUpdateStrategy"],
        &[("type", Text("RollingUpdate"))]),
    (&["RollingUpdateDeployment"], &[("maxSurge", Text("25%")), ("maxUnavailable", Text("25%"))]),
    (&["RollingUpdateDaemonSet"], &[("maxSurge", Is("0")), ("maxUnavailable", Is("1"))]),
    (&["RollingUpdateStatefulSetStrategy"], &[("maxUnavailable", Is("1")), ("partition", Is("0"))]),
    (&["StatefulSetSpec"], &[("podManagementPolicy", Text("OrderedReady"))]),
    (&["StatefulSetPersistentVolumeClaimRetentionPolicy"],
        &[("whenDeleted", Text("Retain")), ("whenScaled", Text("Retain"))]),
    (&["JobSpec"], &[
        ("backoffLimit", Computed(|job| Some(json!(job.get("backoffLimitPerIndex").map_or(6, |_| i32::MAX))))),
        ("completionMode", Text("NonIndexed")),
        ("completions", Computed(|job| job.get("parallelism").is_none().then(|| json!(1)))),
        ("manualSelector", Is("false")),
        ("parallelism", Is("1")),
        ("podReplacementPolicy", Computed(|job| {
            Some(json!(job.get("podFailurePolicy").map_or("TerminatingOrFailed", |_| "Failed")))
        })),
        ("suspend", Is("false")),
    ]),
    (&["PodFailurePolicyOnPodConditionsPattern"], &[("status", Text("True"))]),
    (&["CronJobSpec"], &[
        ("concurrencyPolicy", Text("Allow")),
        ("failedJobsHistoryLimit", Is("1")),
        ("successfulJobsHistoryLimit", Is("3")),
        ("suspend", Is("false")),
    ]),
    (&["HorizontalPodAutoscalerSpec"], &[("minReplicas", Is("1"))]),
    (&["v1.HorizontalPodAutoscalerSpec"], &[("targetCPUUtilizationPercentage", Is("80"))]),
    (&["v2.HorizontalPodAutoscalerSpec"], &[("metrics", Is(
        r#"[{"type":"Resource","resource":{"name":"cpu","target":{"type":"Utilization","averageUtilization":80}}}]"#,
    ))]),
    (&["HorizontalPodAutoscalerBehavior"], &[
        ("scaleDown", Is(
            r#"{"selectPolicy":"Max","policies":[{"type":"Percent","value":100,"periodSeconds":15}]}"#,
        )),
        ("scaleUp", Is(
            r#"{"stabilizationWindowSeconds":0,"selectPolicy":"Max","policies":[
                {"type":"Pods","value":4,"periodSeconds":15},{"type":"Percent","value":100,"periodSeconds":15}]}"#,
        )),
    ]),

    // Networking
    (&["ServiceSpec"], &[
        ("allocateLoadBalancerNodePorts", Is("true")),
        ("clusterIP", Assigned),
        ("clusterIPs", Assigned),
        ("externalTrafficPolicy", Text("Cluster")),
        ("healthCheckNodePort", Assigned),
        ("internalTrafficPolicy", Text("Cluster")),
        ("ipFamilies", Assigned),
        ("ipFamilyPolicy", Computed(ip_family_policy)),
        ("publishNotReadyAddresses", Is("false")),
        ("sessionAffinity", Text("None")),
        ("type", Text("ClusterIP")),
    ]),
    (&["ServicePort"], &[
        ("nodePort", Assigned),
        ("targetPort", Computed(|port| Some(port.get("port")?.to_value()))),
    ]),
    (&["ClientIPConfig"], &[("timeoutSeconds", Is("10800"))]),
    (&["EndpointPort"], &[("protocol", Text("TCP"))]),
    (&["discovery.v1.EndpointPort"], &[("name", Text(""))]),
    (&["IngressSpec"], &[("ingressClassName", Assigned)]),
    (&["IngressClassParametersReference"], &[("scope", Text("Cluster"))]),
    (&["NetworkPolicySpec"], &[("podSelector", Is("{}")), ("policyTypes", Computed(policy_types))]),
    (&["NetworkPolicyPort"], &[("protocol", Text("TCP"))]),

    // Configuration and storage
    (&["Secret"], &[("type", Text("Opaque"))]),
    (&["NamespaceSpec"], &[("finalizers", Is(r#"["kubernetes"]"#))]),
    (&["LimitRangeItem"], &[
        ("default", Computed(|item| limit_range_default(item, &["max"]))),
        ("defaultRequest", Computed(|item| limit_range_default(item, &["min", "max", "default"]))),
    ]),
    // The API server fills in `apiVersion`, `kind` and `phase` in a StatefulSet's claim templates.
    (&["PersistentVolumeClaim"], &[("apiVersion", Text("v1")), ("kind", Text("PersistentVolumeClaim"))]),
    (&["PersistentVolumeClaimStatus"], &[("phase", Text("Pending"))]),
    (&["PersistentVolumeClaimSpec"], &[
        ("dataSource", Computed(|claim| Some(claim.get("dataSourceRef")?.to_value()))),
        ("dataSourceRef", Computed(|claim| Some(claim.get("dataSource")?.to_value()))),
        ("storageClassName", Assigned),
        ("volumeMode", Text("Filesystem")),
        ("volumeName", Assigned),
    ]),
    (&["PersistentVolumeSpec"],
        &[("persistentVolumeReclaimPolicy", Text("Retain")), ("volumeMode", Text("Filesystem"))]),
    (&["StorageClass"], &[("reclaimPolicy", Text("Delete")), ("volumeBindingMode", Text("Immediate"))]),
    (&["CSIDriverSpec"], &[
        ("attachRequired", Is("true")),
        ("fsGroupPolicy", Text("ReadWriteOnceWithFSType")),
        ("podInfoOnMount", Is("false")),
        ("preventPodSchedulingIfMissing", Is("false")),
        ("requiresRepublish", Is("false")),
        ("seLinuxMount", Is("false")),
        ("storageCapacity", Is("false")),
        ("volumeLifecycleModes", Is(r#"["Persistent"]"#)),
    ]),
    (&["PriorityClass"], &[("preemptionPolicy", Text("PreemptLowerPriority"))]),
    (&["DeviceSubRequest", "ExactDeviceRequest"],
        &[("allocationMode", Text("ExactCount")), ("count", Is("1"))]),

    // Access and API machinery
    (&["RoleRef"], &[("apiGroup", Text("rbac.authorization.k8s.io"))]),
    (&["rbac.v1.Subject"], &[("apiGroup", Computed(|subject| {
        (!subject.get("kind")?.is_str("ServiceAccount")).then(|| json!("rbac.authorization.k8s.io"))
    }))]),
    (&["MatchResources", "MutatingWebhook", "ValidatingWebhook"], &[
        ("matchPolicy", Text("Equivalent")),
        ("namespaceSelector", Is("{}")),
        ("objectSelector", Is("{}")),
    ]),
    (&["MutatingAdmissionPolicySpec", "MutatingWebhook", "ValidatingAdmissionPolicySpec", "ValidatingWebhook"],
        &[("failurePolicy", Text("Fail"))]),
    (&["MutatingWebhook", "ValidatingWebhook"], &[("timeoutSeconds", Is("10"))]),
    (&["MutatingWebhook"], &[("reinvocationPolicy", Text("Never"))]),
    (&["NamedRuleWithOperations", "RuleWithOperations"], &[("scope", Text("*"))]),
    (&["ParamRef"], &[("parameterNotFoundAction", Text("Deny"))]),
    (&["ServiceReference"], &[("port", Is("443"))]),
    (&["CustomResourceDefinitionSpec"], &[("preserveUnknownFields", Is("false"))]),
    (&["CustomResourceConversion"], &[("strategy", Text("None"))]),
    (&["CustomResourceDefinitionNames"], &[
        ("listKind", Computed(|names| Some(json!(format!("{}List", names.str_at(&["kind"])?))))),
        ("singular", Computed(|names| Some(json!(names.str_at(&["kind"])?.to_lowercase())))),
    ]),
    (&["CertificateSigningRequestSpec"],
        &[("extra", Assigned), ("groups", Assigned), ("uid", Assigned), ("username", Assigned)]),
    (&["DeviceTaint"], &[("timeAdded", Assigned)]),
    (&["FlowSchemaSpec"], &[("matchingPrecedence", Is("1000"))]),
    (&["LimitedPriorityLevelConfiguration"],
        &[("lendablePercent", Is("0")), ("nominalConcurrencyShares", Is("30"))]),
    (&["ExemptPriorityLevelConfiguration"],
        &[("lendablePercent", Is("0")), ("nominalConcurrencyShares", Is("0"))]),
    (&["QueuingConfiguration"],
        &[("handSize", Is("8")), ("queueLengthLimit", Is("50")), ("queues", Is("64"))]),
];

/// `Always` for the tag `latest`, which an image with neither tag nor digest has.
fn pull_policy(image: Json<'_>) -> Option<Value> {
    let image = image.as_str()?;
    let (name, digest) = image.split_once('@').unwrap_or((&image, ""));
    let is_latest = match name.rsplit('/').next()?.split_once(':') {
        Some((_, tag)) => tag == "latest",
        None => digest.is_empty(),
    };
    Some(json!(if is_latest { "Always" } else { "IfNotPresent" }))
}

#[allow(clippy::unnecessary_wraps)]
fn ip_family_policy(service: Json<'_>) -> Option<Value> {
    let is_headless = service.get("clusterIP").is_some_and(|ip| ip.is_str("None"));
    let selects_nothing = service.get("selector").is_none_or(Json::is_empty);
    Some(json!(if is_headless && selects_nothing { "RequireDualStack" } else { "SingleStack" }))
}

#[allow(clippy::unnecessary_wraps)]
fn policy_types(policy: Json<'_>) -> Option<Value> {
    Some(if policy.get("egress").is_none_or(Json::is_empty) {
        json!(["Ingress"])
    } else {
        json!(["Ingress", "Egress"])
    })
}

/// A container's limits and requests fall back on these other maps, of which the last wins.
fn limit_range_default(item: Json<'_>, fallbacks: &[&str]) -> Option<Value> {
    let maps = fallbacks.iter().filter_map(|name| item.get(name));
    let amounts = maps.flat_map(Json::entries).map(|(name, amount)| (name, amount.to_value()));
    item.get("type")?.is_str("Container").then(|| amounts.collect())
}
