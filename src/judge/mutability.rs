//! What can be taken out of an object without the API server refusing it. A sync must never fail
//! because of driftlock, so in doubt the field stays.

use super::case::Case;
use super::delta::Leaf;
use crate::object::{Json, Places, Segment, Shape, resolve, starts_with_fields};

/// Kinds, and their fields that cannot be unset once they are set.
const IMMUTABLE: &[(&str, &[&str])] = &[
    ("ConfigMap", &["immutable"]),
    ("Job", &["spec", "template"]),
    ("PersistentVolume", &["spec"]),
    ("PersistentVolumeClaim", &["spec"]),
    ("Pod", &["spec"]),
    ("Secret", &["immutable"]),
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

impl Case<'_> {
    /// Whether Kubernetes is known to refuse the removal of `path` from `object`.
    pub fn is_immutable(&self, object: Json<'_>, path: &[Segment]) -> bool {
        let is_frozen = object.get("immutable").and_then(Json::as_bool) == Some(true);
        let is_listed = |(kind, place): &(&str, &[&str])| {
            *kind == self.object.kind && starts_with_fields(path, place)
        };
        self.shape().is_builtin()
            && (IMMUTABLE.iter().any(is_listed)
                || (is_frozen && !starts_with_fields(path, &["metadata"])))
    }

    /// Whether Kubernetes is known to accept the removal of `leaf`, along with all of `going`.
    pub fn is_removable(&self, object: Json<'_>, leaf: &Leaf, going: &Places<'_>) -> bool {
        let path = leaf.reported_path();
        let is_under = |place: &[&str]| starts_with_fields(path, place);
        if is_under(&["metadata"]) {
            return is_under(&["metadata", "labels"]) || is_under(&["metadata", "annotations"]);
        }
        if !self.shape().is_builtin() {
            let mut shapes = (0..=path.len())
                .filter_map(|length| path.get(..length))
                .map(|it| self.shape().at(it));
            return self.context.schema.is_some()
                && !self.shape().at(path).is_required()
                && !shapes.any(Shape::is_constrained);
        }
        let template: &[&str] = match (self.object.group(), self.object.kind.as_str()) {
            ("", "ConfigMap") => return !self.is_immutable(object, path),
            ("", "Secret") => {
                return is_under(&["data"])
                    && !self.is_immutable(object, path)
                    && !is_typed_key(object, path);
            }
            ("", "Service") => {
                return is_under(&["spec", "selector"])
                    || (is_under(&["spec", "ports"]) && path.len() == 3);
            }
            ("", "ServiceAccount") => return true,
            ("apps", "DaemonSet" | "Deployment" | "ReplicaSet" | "StatefulSet") => {
                &["spec", "template"]
            }
            ("batch", "CronJob") => &["spec", "jobTemplate", "spec", "template"],
            _ => return false,
        };
        match path.get(template.len()..).filter(|_| is_under(template)) {
            Some(inside) if starts_with_fields(inside, &["spec", "volumes"]) => {
                let pod = leaf.path.prefix(template.len() + 1);
                matches!(inside, [_, _, volume] if !self.is_mounted(object, pod, volume, going))
            }
            // The selector may need a label, and what a field depends on in a Pod is anyone's guess.
            Some(inside) => {
                starts_with_fields(inside, &["metadata", "annotations"])
                    || inside
                        .iter()
                        .filter_map(Segment::name)
                        .any(|name| INDEPENDENT_POD_FIELDS.contains(&name))
                    || matches!(inside, [_, _, Segment::Item(_)])
            }
            None => false,
        }
    }

    /// Whether a mount that stays names `volume`.
    fn is_mounted(
        &self,
        object: Json<'_>,
        pod: &[Segment],
        volume: &Segment,
        going: &Places<'_>,
    ) -> bool {
        let (Some(spec), Segment::Item(keys)) = (resolve(object, self.shape(), pod), volume) else {
            return true;
        };
        let names_volume = |mount: &Json<'_>| {
            keys.iter()
                .any(|(_, name)| mount.str_at(&["name"]).as_deref() == Some(name))
        };
        let item = |key: &str, of: Json<'_>| {
            Segment::Item(vec![(
                key.to_owned(),
                of.str_at(&[key]).unwrap_or_default().into_owned(),
            )])
        };
        ["containers", "initContainers"]
            .into_iter()
            .any(|containers| {
                items(spec, containers).any(|container| {
                    [
                        ("volumeMounts", "mountPath"),
                        ("volumeDevices", "devicePath"),
                    ]
                    .into_iter()
                    .any(|(mounts, key)| {
                        items(container, mounts).filter(names_volume).any(|mount| {
                            let below = [
                                Segment::field(containers),
                                item("name", container),
                                Segment::field(mounts),
                                item(key, mount),
                            ];
                            !going.covers(&[pod, &below].concat())
                        })
                    })
                })
            })
    }
}

/// Parts of a Pod that nothing else in it has to agree with.
const INDEPENDENT_POD_FIELDS: &[&str] = &[
    "affinity",
    "args",
    "command",
    "env",
    "envFrom",
    "nodeSelector",
    "ports",
    "priorityClassName",
    "serviceAccountName",
    "tolerations",
    "volumeMounts",
];

fn items<'a>(parent: Json<'a>, list: &str) -> impl Iterator<Item = Json<'a>> {
    parent.get(list).into_iter().flat_map(Json::items)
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
