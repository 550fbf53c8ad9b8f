//! What can be taken out of an object without the API server refusing it. A sync must never fail
//! because of driftlock, so in doubt the field stays.

use std::collections::HashSet;

use super::case::Case;
use crate::argo::is_secret;
use crate::object::{Item, Items, Json, Places, Segment, resolve, starts_with_fields};

/// Kinds, and their fields that cannot be unset. Some can be set only by creating the object anew.
const IMMUTABLE: &[(&str, &[&str])] = &[
    ("CSIDriver", &["spec", "attachRequired"]),
    ("CSIDriver", &["spec", "volumeLifecycleModes"]),
    ("ConfigMap", &["immutable"]),
    ("DaemonSet", &["spec", "selector"]),
    ("Deployment", &["spec", "selector"]),
    ("Job", &["spec", "backoffLimitPerIndex"]),
    ("Job", &["spec", "completionMode"]),
    ("Job", &["spec", "completions"]),
    ("Job", &["spec", "managedBy"]),
    ("Job", &["spec", "manualSelector"]),
    ("Job", &["spec", "podFailurePolicy"]),
    ("Job", &["spec", "selector"]),
    ("Job", &["spec", "successPolicy"]),
    ("Job", &["spec", "template"]),
    ("PersistentVolume", &["spec"]),
    ("PersistentVolumeClaim", &["spec"]),
    ("Pod", &["spec"]),
    ("PriorityClass", &["preemptionPolicy"]),
    ("ReplicaSet", &["spec", "selector"]),
    ("ResourceClaim", &["spec"]),
    ("ResourceClaimTemplate", &["spec"]),
    ("ResourceQuota", &["spec", "scopes"]),
    ("Secret", &["immutable"]),
    ("Secret", &["type"]),
    ("Service", &["spec", "ipFamilyPolicy"]),
    ("Service", &["spec", "loadBalancerClass"]),
    ("StatefulSet", &["spec", "podManagementPolicy"]),
    ("StatefulSet", &["spec", "selector"]),
    ("StatefulSet", &["spec", "serviceName"]),
    ("StatefulSet", &["spec", "volumeClaimTemplates"]),
    ("StorageClass", &["parameters"]),
    ("StorageClass", &["reclaimPolicy"]),
    ("StorageClass", &["volumeBindingMode"]),
    ("VolumeAttributesClass", &["parameters"]),
];

/// The keys that Secrets of the built-in types must have.
const TYPED_SECRET_KEYS: &[&str] = &[
    ".dockercfg",
    ".dockerconfigjson",
    "ca.crt",
    "namespace",
    "password",
    "ssh-privatekey",
    "tls.crt",
    "tls.key",
    "token",
    "username",
];

const CONTAINER_LISTS: [&str; 2] = ["containers", "initContainers"];

/// Fields of a Pod, and of a container, that nothing else in the Pod has to agree with.
const FREE_POD_FIELDS: &[&str] = &[
    "affinity",
    "hostAliases",
    "imagePullSecrets",
    "nodeSelector",
    "priorityClassName",
    "serviceAccountName",
    "tolerations",
    "topologySpreadConstraints",
];
const FREE_CONTAINER_FIELDS: &[&str] = &[
    "args",
    "command",
    "env",
    "envFrom",
    "ports",
    "volumeDevices",
    "volumeMounts",
];

impl Case<'_> {
    /// Whether Kubernetes is known to refuse or ignore the removal of `path` from `object`.
    pub fn is_immutable(&self, object: Json<'_>, path: &[Segment]) -> bool {
        let is_frozen = object.get("immutable").and_then(Json::as_bool) == Some(true);
        let is_listed = |(kind, place): &(&str, &[&str])| {
            *kind == self.object.kind && starts_with_fields(path, place)
        };
        self.shape().is_builtin()
            && (IMMUTABLE.iter().any(is_listed)
                || is_selected_label(object, path)
                || (is_secret(self.object)
                    && starts_with_fields(path, &["data"])
                    && is_typed_key(object, path))
                || (is_frozen && !starts_with_fields(path, &["metadata"])))
    }

    /// Whether a CRD has a rule that removing `path` might break. Rules cannot see metadata.
    pub fn is_under_a_rule(&self, path: &[Segment]) -> bool {
        !self.shape().is_builtin()
            && !starts_with_fields(path, &["metadata"])
            && self.shape().has_rule_about(path)
    }

    /// Whether Kubernetes is known to accept the removal of `path`, along with all of `going`.
    pub fn is_removable(&self, object: Json<'_>, path: &[Segment], going: &Places<'_>) -> bool {
        let is_under = |place: &[&str]| starts_with_fields(path, place);
        if is_under(&["metadata"]) {
            return is_under(&["metadata", "labels"]) || is_under(&["metadata", "annotations"]);
        }
        if !self.shape().is_builtin() {
            return self.inputs.schema.is_some()
                && !self.is_under_a_rule(path)
                && !self.shape().at(path).is_required();
        }
        let in_template = |template: &[&str]| {
            let parts = path
                .split_at_checked(template.len())
                .filter(|_| is_under(template));
            parts.is_some_and(|(template, inside)| {
                self.can_leave_template(object, template, inside, going)
            })
        };
        match (self.object.group(), self.object.kind.as_str()) {
            _ if self.is_immutable(object, path) => false,
            ("", "ConfigMap" | "ServiceAccount") => true,
            ("", "Secret") => is_under(&["data"]),
            ("", "Service") => {
                is_under(&["spec", "selector"]) || (is_under(&["spec", "ports"]) && path.len() == 3)
            }
            ("apps", "DaemonSet" | "Deployment" | "ReplicaSet" | "StatefulSet") => {
                in_template(&["spec", "template"])
            }
            ("batch", "CronJob") => in_template(&["spec", "jobTemplate", "spec", "template"]),
            _ => false,
        }
    }

    /// Labels stay, since the selector may need them.
    fn can_leave_template(
        &self,
        object: Json<'_>,
        template: &[Segment],
        inside: &[Segment],
        going: &Places<'_>,
    ) -> bool {
        match inside {
            [spec, Segment::Field(list), Segment::Item(_)] if list == "volumes" => {
                let pod = [template, std::slice::from_ref(spec)].concat();
                let mounted = self.mounted_volumes(object, &pod, |mount| !going.covers(mount));
                !mounted.contains(&[template, inside].concat())
            }
            [_, Segment::Field(list), Segment::Item(_), rest @ ..]
                if CONTAINER_LISTS.contains(&list.as_str()) =>
            {
                let field = rest.first().and_then(Segment::name);
                field.is_none_or(|field| FREE_CONTAINER_FIELDS.contains(&field))
            }
            [_, Segment::Field(field), ..] => {
                field == "annotations" || FREE_POD_FIELDS.contains(&field.as_str())
            }
            _ => false,
        }
    }

    /// The paths of the volumes in the Pod spec at `pod` that are named by a mount which `stays`.
    pub fn mounted_volumes<'j>(
        &self,
        object: Json<'j>,
        pod: &[Segment],
        stays: impl Fn(&[Segment]) -> bool,
    ) -> HashSet<Vec<Segment>> {
        let items = |parent: &[Segment], list: &str| {
            let path = [parent, &[Segment::field(list)]].concat();
            let items = Items::of(resolve(object, self.shape(), &path), self.shape().at(&path));
            let with_path = |item: &Item<'j>| {
                (
                    [&path, std::slice::from_ref(&item.segment)].concat(),
                    item.value,
                )
            };
            items.iter().map(with_path).collect::<Vec<_>>()
        };
        let mounts = (CONTAINER_LISTS.iter().flat_map(|list| items(pod, list)))
            .flat_map(|(container, _)| {
                ["volumeDevices", "volumeMounts"].map(|list| items(&container, list))
            })
            .flatten();
        let names: HashSet<_> = (mounts.filter(|(path, _)| stays(path)))
            .filter_map(|(_, mount)| mount.str_at(&["name"]))
            .collect();
        let is_named = |volume: Json<'_>| {
            volume
                .str_at(&["name"])
                .is_some_and(|it| names.contains(&*it))
        };
        (items(pod, "volumes").into_iter())
            .filter_map(|(path, volume)| is_named(volume).then_some(path))
            .collect()
    }
}

/// Whether `path` is a label of a Pod template that the workload's selector asks for.
fn is_selected_label(object: Json<'_>, path: &[Segment]) -> bool {
    let is_label = starts_with_fields(path, &["spec", "template", "metadata", "labels"]);
    let key = path.get(4).and_then(Segment::name).filter(|_| is_label);
    (key.zip(object.at(&["spec", "selector"]))).is_some_and(|(key, selector)| {
        let mut expressions = selector.items_of("matchExpressions");
        selector
            .get("matchLabels")
            .unwrap_or(selector)
            .get(key)
            .is_some()
            || expressions.any(|it| it.get("key").is_some_and(|it| it.is_str(key)))
    })
}

fn is_typed_key(secret: Json<'_>, path: &[Segment]) -> bool {
    let is_typed = secret
        .str_at(&["type"])
        .is_some_and(|it| it.contains("kubernetes.io/"));
    is_typed
        && path
            .get(1)
            .and_then(Segment::name)
            .is_none_or(|key| TYPED_SECRET_KEYS.contains(&key))
}
