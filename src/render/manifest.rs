//! Rendered manifests, in one form whether they come from Argo CD's API or from driftlock's own render.
//!
//! A tracking mark is the annotation or label by which Argo CD knows its objects.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::Error;
use crate::argo::{
    AppName, INSTALLATION_ID, LAST_APPLIED, Snapshot, TRACKING_ID, Tracking, TrackingMethod,
    is_helm_test, is_hook, label_value,
};
use crate::json::Document;
use crate::kinds::{Quirks, mask, quirks};
use crate::object::{ObjectRef, group_of};

/// One object that Git declares.
pub struct Manifest {
    /// Where the manifest names no namespace, this has the destination's, even for a cluster-scoped kind.
    pub object: ObjectRef,
    /// JSON, with the tracking mark.
    pub text: String,
}

/// All that an Application declares at one snapshot, which is its sources at given revisions.
pub struct Manifests {
    pub snapshot: Snapshot,
    pub objects: Vec<Manifest>,
    /// Hooks, and manifests without a name. A sync sends them too, but no live object is compared with them.
    pub hooks: Vec<Manifest>,
}

impl Manifests {
    /// Of an object that is rendered twice, the last counts, as in Argo CD.
    pub fn new(snapshot: Snapshot, texts: Vec<String>) -> Result<Self, Error> {
        let (mut seen, mut objects, mut hooks) = (HashSet::new(), Vec::new(), Vec::new());
        for text in texts.into_iter().rev() {
            let document = Document::parse(text.as_str()).map_err(|_| not_an_object())?;
            let mut object = ObjectRef::of(document.root());
            if object.kind.is_empty() {
                return Err(not_an_object());
            }
            if object.namespace.is_empty() {
                object.namespace.clone_from(&snapshot.namespace);
            }
            let key = (object.group_kind(), object.namespace.clone(), object.name.clone());
            if object.name.is_empty() || is_hook(document.root()) {
                if object.name.is_empty() {
                    let prefix = document.root().str_at(&["metadata", "generateName"]);
                    object.name = prefix.unwrap_or_default().into_owned();
                }
                if !is_helm_test(document.root()) {
                    hooks.push(Manifest { object, text });
                }
            } else if seen.insert(key) {
                objects.push(Manifest { object, text });
            }
        }
        objects.reverse();
        Ok(Self { snapshot, objects, hooks })
    }
}

impl Manifest {
    /// Takes a Secret's values out, also those in its last-applied annotation.
    pub fn mask_secret(&mut self) {
        if !Quirks::of(&self.object).is_confidential {
            return;
        }
        let mut secret: Map<String, Value> = serde_json::from_str(&self.text).unwrap_or_default();
        mask(&mut secret);
        let mut secret = Value::Object(secret);
        if let Some(Value::Object(annotations)) = secret.pointer_mut("/metadata/annotations") {
            annotations.remove(LAST_APPLIED);
        }
        self.text = secret.to_string();
    }
}

fn not_an_object() -> Error {
    Error::Invalid("a rendered manifest is not a Kubernetes object".to_owned())
}

/// Gives `object` its tracking mark as Argo CD's repository server does (`SetAppInstance`). `destination` is
/// the Application's destination namespace.
pub fn stamp(object: &mut Value, application: &AppName, destination: &str, tracking: &Tracking) {
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    let (group, kind) = (group_of(text("/apiVersion")), text("/kind"));
    if quirks(group, kind).is_unmarked {
        return;
    }
    let namespace = Some(text("/metadata/namespace")).filter(|it| !it.is_empty());
    let (instance, name) = (application.as_str(), text("/metadata/name"));
    let id = format!("{instance}:{group}/{kind}:{}/{name}", namespace.unwrap_or(destination));

    if tracking.method != Some(TrackingMethod::Label) {
        set(object, "annotations", TRACKING_ID, Some(&id));
        set(object, "annotations", INSTALLATION_ID, tracking.installation_id.as_deref());
    }
    let label = match tracking.method {
        None | Some(TrackingMethod::Annotation) => return,
        Some(TrackingMethod::AnnotationAndLabel) => label_value(instance),
        Some(TrackingMethod::Label) => instance,
    };
    set(object, "labels", tracking.label(), Some(label));
}

fn set(object: &mut Value, map: &str, key: &str, value: Option<&str>) {
    let Some(Value::Object(metadata)) = object.get_mut("metadata") else {
        return;
    };
    let mut entries = match metadata.remove(map) {
        Some(Value::Object(entries)) => entries,
        _ => Map::new(),
    };
    match value {
        Some(value) => entries.insert(key.to_owned(), value.into()),
        None => entries.remove(key),
    };
    metadata.insert(map.to_owned(), entries.into());
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kinds::MASK;

    fn manifests(objects: &[Value]) -> Vec<Manifest> {
        let snapshot = Snapshot { sources: Vec::new(), namespace: "shop".to_owned() };
        let texts = objects.iter().map(Value::to_string).collect();
        Manifests::new(snapshot, texts).unwrap().objects
    }

    #[test]
    fn hooks_are_left_out_and_the_last_duplicate_counts() {
        let hook = json!({"kind": "Job", "metadata": {"name": "j", "annotations": {"helm.sh/hook": "pre-install"}}});
        let first = json!({"kind": "ConfigMap", "metadata": {"name": "a", "namespace": "shop"}});
        let last = json!({"kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"k": "v"}});
        let kept = manifests(&[first, hook, last.clone()]);
        assert_eq!(kept.len(), 1);
        assert_eq!(kept[0].text, last.to_string());
        assert_eq!(kept[0].object.namespace, "shop");
    }

    #[test]
    fn a_masked_secret_keeps_only_its_keys() {
        let mut secret = manifests(&[json!({"apiVersion": "v1", "kind": "Secret",
            "metadata": {"name": "s", "annotations": {LAST_APPLIED: "hunter2"}},
            "data": {"a": "aHVudGVyMg=="}, "stringData": {"b": "hunter2"}})]);
        secret[0].mask_secret();
        let expected = json!({"apiVersion": "v1", "kind": "Secret",
            "metadata": {"name": "s", "annotations": {}}, "data": {"a": MASK, "b": MASK}});
        assert_eq!(secret[0].text, expected.to_string());
    }

    #[test]
    fn each_tracking_method_leaves_its_own_mark() {
        let name = format!("{}-long", "a".repeat(62));
        let id = format!("{name}:apps/Deployment:shop/web");
        let annotations = json!({TRACKING_ID: id, INSTALLATION_ID: "eu"});
        for (method, annotations, labels) in [
            (TrackingMethod::Annotation, &annotations, json!(null)),
            (TrackingMethod::Label, &json!(null), json!({"example.com/app": name})),
            (
                TrackingMethod::AnnotationAndLabel,
                &annotations,
                json!({"example.com/app": name[..62]}),
            ),
        ] {
            let (label, installation_id) =
                (Some("example.com/app".to_owned()), Some("eu".to_owned()));
            let tracking = Tracking { method: Some(method), label, installation_id };
            let mut object =
                json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}});
            stamp(&mut object, &AppName::new(&name), "shop", &tracking);
            assert_eq!(object["metadata"]["annotations"], *annotations);
            assert_eq!(object["metadata"]["labels"], labels);
        }
    }

    #[test]
    fn a_crd_gets_no_mark() {
        let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "a"}});
        let mut stamped = crd.clone();
        stamp(&mut stamped, &AppName::new("shop"), "shop", &Tracking::default());
        assert_eq!(stamped, crd);
    }
}
