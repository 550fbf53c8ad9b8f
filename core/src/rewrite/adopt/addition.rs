//! For `driftlock adopt`: ways to add a whole object to a kustomization or to Helm values, and the proof that
//! one of them is right. The proof compares the renders from before and after.

use serde_json::{Value, json};

use super::proof::{Mismatch, ObjectField, RandomFields, RenderedObjects, differences};
use super::values::Guess;
use crate::compare::Change;
use crate::json::{Document, yaml};
use crate::object::{ObjectRef, Segment, Shape, starts_with_fields};

/// What charts call their list of further objects, the commonest first.
const EXTRA_OBJECTS: &[&str] = &[
    "extraObjects",
    "extraManifests",
    "extraDeploy",
    "extraResources",
    "extraTemplates",
    "additionalManifests",
    "additionalObjects",
    "additionalResources",
];

/// An object that a source is to gain.
pub struct Addition<'a> {
    pub object: &'a ObjectRef,
    pub manifest: Value,
    pub shape: Shape<'a>,
}

impl Addition<'_> {
    /// `kustomization` with `file` among its resources, and what that file must hold.
    pub fn as_resource(&self, kustomization: &Value, file: &str) -> Option<(Value, Value)> {
        let setting = |key| kustomization.get(key).and_then(Value::as_str).unwrap_or_default();
        let name = self.object.name.as_str();
        // Kustomize adds its prefix and suffix again, so the file has the name without them.
        let bare = name.strip_prefix(setting("namePrefix"));
        let bare = bare.and_then(|it| it.strip_suffix(setting("nameSuffix"))).unwrap_or(name);
        let mut manifest = self.manifest.clone();
        json_patch::merge(&mut manifest, &json!({"metadata": {"name": bare}}));

        let known = kustomization.get("resources").and_then(Value::as_array);
        let resources = Vec::from_iter(known.into_iter().flatten().cloned().chain([file.into()]));
        let mut new = kustomization.clone();
        new.as_object_mut()?.insert("resources".to_owned(), resources.into());
        Some((new, manifest))
    }

    /// For each key of the chart's `values` that may take further objects, two guesses: the manifest as a
    /// map, and as text.
    pub fn as_values(&self, values: &Value) -> Vec<Guess> {
        let entry = format!("{}-{}", self.object.name, self.object.kind).to_lowercase();
        let mut guesses = Vec::new();
        for key in EXTRA_OBJECTS {
            for form in [self.manifest.clone(), yaml::document(&self.manifest).into()] {
                let value = match values.get(key) {
                    Some(Value::Array(known)) => known.iter().cloned().chain([form]).collect(),
                    Some(Value::Object(_)) => json!({&entry: form}),
                    Some(Value::Null) => json!([form]),
                    _ => continue,
                };
                guesses.push(Guess { key: vec![(*key).to_owned()], value });
            }
        }
        guesses
    }

    /// Checks that the render `new` is `old` plus this object. Returns the harmless changes that come with
    /// it, such as the labels and annotations that the source gives all of its objects.
    pub fn prove(
        &self,
        [old, new]: [&RenderedObjects; 2],
        random: &RandomFields,
    ) -> Result<Vec<ObjectField>, Mismatch> {
        let found = new.manifest(self.object).ok_or(Mismatch::Missing)?;
        let expected = Document::from_value(&self.manifest).map_err(|_| Mismatch::Missing)?;
        let mut follows = Vec::new();
        for difference in differences(expected.root(), found, Some(self.shape)) {
            let is_in = |field| starts_with_fields(&difference.path, &["metadata", field]);
            if is_in("namespace") {
                continue;
            }
            let is_common = difference.change == Change::Added
                && (is_in("labels") || is_in("annotations"))
                && difference.path.iter().all(|it| matches!(it, Segment::Field(_)));
            let changed = ObjectField { object: self.object.clone(), path: difference.path };
            if !is_common {
                return Err(Mismatch::Also(changed));
            }
            follows.push(changed);
        }
        // The other objects must be as they were.
        let [old, new] = [old, new].map(|render| {
            let mut rest = render.clone();
            rest.remove(self.object);
            rest
        });
        follows.extend(old.prove(&new, None, (random, false))?);
        Ok(follows)
    }
}
