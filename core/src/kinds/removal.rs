//! What can be taken out of an object without the API server refusing it.
//!
//! The guard removes some fields inside Argo CD's own sync request. A sync must never fail because of that,
//! so in doubt the field stays.

use std::collections::HashSet;

use super::secret::is_typed_key;
use super::{Quirks, Removable};
use crate::json::Json;
use crate::object::{Item, Items, PathSet, Segment, Shape, resolve, starts_with_fields};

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
    &["args", "command", "env", "envFrom", "ports", "volumeDevices", "volumeMounts"];

/// One object, with what is special about its kind (`quirks`) and its schema (`shape`).
#[derive(Clone, Copy)]
pub struct Removal<'a> {
    pub object: Json<'a>,
    pub quirks: &'static Quirks,
    pub shape: Shape<'a>,
}

impl<'a> Removal<'a> {
    /// Whether Kubernetes is known to refuse or ignore the removal of `path`.
    pub fn is_immutable(self, path: &[Segment]) -> bool {
        let is_frozen = self.object.get("immutable").and_then(Json::as_bool) == Some(true);
        let is_key = self.quirks.has_string_data && starts_with_fields(path, &["data"]);
        self.shape.is_builtin()
            && (self.quirks.immutable.cover(path)
                || is_selected_label(self.object, path)
                || (is_key && is_typed_key(self.object, path))
                || (is_frozen && !starts_with_fields(path, &["metadata"])))
    }

    /// Whether a CRD has a validation rule that removing `path` might break. Rules cannot see metadata.
    pub fn is_under_a_rule(self, path: &[Segment]) -> bool {
        !self.shape.is_builtin()
            && !starts_with_fields(path, &["metadata"])
            && self.shape.has_rule_about(path)
    }

    /// Whether Kubernetes is known to accept the removal of `path`, along with all of `going`.
    /// For a custom resource, the shape has to be that of its CRD.
    pub fn is_safe(self, path: &[Segment], going: &PathSet<'_>) -> bool {
        let is_under = |place: &[&str]| starts_with_fields(path, place);
        if is_under(&["metadata"]) {
            return is_under(&["metadata", "labels"]) || is_under(&["metadata", "annotations"]);
        }
        match self.quirks.removable {
            _ if !self.shape.is_builtin() => {
                !self.is_under_a_rule(path) && !self.shape.at(path).is_required()
            }
            _ if self.is_immutable(path) => false,
            Removable::OnlyMetadata => false,
            Removable::Anything => true,
            Removable::If(is_removable) => is_removable(path),
            Removable::InPodTemplate(place) => {
                (path.split_at_checked(place.len())).is_some_and(|(template, inside)| {
                    is_under(place) && self.can_leave_template(template, inside, going)
                })
            }
        }
    }

    /// Whether the path `inside` can be removed from the Pod template at `template`. A volume can go only if
    /// all of its mounts are `going` too. Labels stay, since the selector may need them.
    fn can_leave_template(
        self,
        template: &[Segment],
        inside: &[Segment],
        going: &PathSet<'_>,
    ) -> bool {
        match inside {
            [spec, Segment::Field(list), Segment::Item(_)] if list == "volumes" => {
                let pod = [template, std::slice::from_ref(spec)].concat();
                let mounted = self.mounted_volumes(&pod, |mount| !going.covers(mount));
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
    pub fn mounted_volumes(
        self,
        pod: &[Segment],
        stays: impl Fn(&[Segment]) -> bool,
    ) -> HashSet<Vec<Segment>> {
        let items = |parent: &[Segment], list: &str| {
            let path = [parent, &[Segment::field(list)]].concat();
            let items = Items::of(resolve(self.object, self.shape, &path), self.shape.at(&path));
            let with_path = |item: &Item<'a>| {
                ([&path, std::slice::from_ref(&item.segment)].concat(), item.value)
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
        let is_named =
            |volume: Json<'_>| volume.str_at(&["name"]).is_some_and(|it| names.contains(&*it));
        (items(pod, "volumes").into_iter())
            .filter_map(|(path, volume)| is_named(volume).then_some(path))
            .collect()
    }
}

/// Whether `path` is a label of a Pod template that the workload's selector asks for.
fn is_selected_label(object: Json<'_>, path: &[Segment]) -> bool {
    let is_label = starts_with_fields(path, &["spec", "template", "metadata", "labels"]);
    let key = if is_label { path.get(4).and_then(Segment::name) } else { None };
    (key.zip(object.at(&["spec", "selector"]))).is_some_and(|(key, selector)| {
        let mut expressions = selector.items_of("matchExpressions");
        selector.get("matchLabels").unwrap_or(selector).get(key).is_some()
            || expressions.any(|it| it.get("key").is_some_and(|it| it.is_str(key)))
    })
}
