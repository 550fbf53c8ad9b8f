//! What can be taken out of an object without the API server refusing it. A sync must never fail
//! because of driftlock, so in doubt the field stays.

use super::case::Case;
use crate::object::{Item, Items, Json, Places, Segment, Shape, resolve, starts_with_fields};

/// Kinds, and their fields that cannot be unset once they are set.
const IMMUTABLE: &[(&str, &[&str])] = &[
    ("ConfigMap", &["immutable"]),
    ("Job", &["spec", "template"]),
    ("PersistentVolume", &["spec"]),
    ("PersistentVolumeClaim", &["spec"]),
    ("Pod", &["spec"]),
    ("Secret", &["immutable"]),
    ("Service", &["spec", "ipFamilyPolicy"]),
    ("Service", &["spec", "loadBalancerClass"]),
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
const FREE_CONTAINER_FIELDS: &[&str] =
    &["args", "command", "env", "envFrom", "ports", "volumeMounts"];

impl Case<'_> {
    /// Whether Kubernetes is known to refuse or ignore the removal of `path` from `object`.
    pub fn is_immutable(&self, object: Json<'_>, path: &[Segment]) -> bool {
        let is_frozen = object.get("immutable").and_then(Json::as_bool) == Some(true);
        let is_listed = |(kind, place): &(&str, &[&str])| {
            *kind == self.object.kind && starts_with_fields(path, place)
        };
        self.shape().is_builtin()
            && (IMMUTABLE.iter().any(is_listed)
                || (is_frozen && !starts_with_fields(path, &["metadata"])))
    }

    /// Whether Kubernetes is known to accept the removal of `path`, along with all of `going`.
    pub fn is_removable(&self, object: Json<'_>, path: &[Segment], going: &Places<'_>) -> bool {
        let is_under = |place: &[&str]| starts_with_fields(path, place);
        if is_under(&["metadata"]) {
            return is_under(&["metadata", "labels"]) || is_under(&["metadata", "annotations"]);
        }
        if !self.shape().is_builtin() {
            return self.context.schema.is_some() && is_unconstrained(self.shape(), path);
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
            ("", "Secret") => is_under(&["data"]) && !is_typed_key(object, path),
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
            [spec, Segment::Field(list), Segment::Item(keys)] if list == "volumes" => {
                let mounts = self.mounts(object, &[template, std::slice::from_ref(spec)].concat());
                let mut staying = mounts.iter().filter(|(path, _)| !going.covers(path));
                staying.all(|(_, volume)| keys.iter().all(|(_, name)| !volume.is_str(name)))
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

    /// The path of each mount in the Pod spec at `pod`, and the name of its volume.
    fn mounts<'j>(&self, object: Json<'j>, pod: &[Segment]) -> Vec<(Vec<Segment>, Json<'j>)> {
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
        (CONTAINER_LISTS.iter().flat_map(|list| items(pod, list)))
            .flat_map(|(container, _)| {
                ["volumeDevices", "volumeMounts"].map(|list| items(&container, list))
            })
            .flatten()
            .filter_map(|(path, mount)| Some((path, mount.get("name")?)))
            .collect()
    }
}

/// Whether the CRD neither requires `path` nor has a rule about anything around it.
fn is_unconstrained(root: Shape<'_>, path: &[Segment]) -> bool {
    let end = (path.iter()).try_fold(root, |shape, segment| {
        (!shape.is_constrained()).then(|| shape.child(segment))
    });
    end.is_some_and(|shape| !shape.is_required())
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
