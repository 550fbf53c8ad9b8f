//! Works out the Applications that an ApplicationSet makes, as `GenerateApplications` in Argo CD's
//! ApplicationSet controller does. `driftlock diff` uses it to see what a change does to a set.

mod generators;
mod go_template;
mod template;

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::error::named;
use super::{Error, RegisteredCluster};
use crate::json::yaml;
use generators::Generators;
use template::Syntax;

const INLINE_VALUES: &str = "/spec/source/helm/valuesObject";

/// What a generator gives a template, for one Application.
type Parameters = Map<String, Value>;

/// What generators read.
pub trait GeneratorInputs {
    /// Every file of a repository, by its path. The content is empty unless `is_wanted` accepts the path.
    async fn files(
        &self,
        repository: &str,
        revision: &str,
        is_wanted: &dyn Fn(&str) -> bool,
    ) -> Result<BTreeMap<String, Vec<u8>>, Error>;

    async fn clusters(&self) -> Result<Vec<RegisteredCluster>, Error>;
}

/// The manifests of the Applications of `set`, by name.
pub async fn expand(
    set: &Value,
    inputs: &impl GeneratorInputs,
) -> Result<BTreeMap<String, Value>, Error> {
    let (spec, mut applications) = (&set["spec"], BTreeMap::new());
    let syntax = Syntax::of(spec);
    for generator in items(&spec["generators"]) {
        let all = Generators { syntax, inputs }.run(generator).await?;
        let mut template = spec["template"].clone();
        for own in generator.as_object().into_iter().flat_map(Map::values) {
            if let Some(patch) = without_blanks(&own["template"]) {
                json_patch::merge(&mut template, &patch);
            }
            // The controller does not merge inline Helm values: the generator's replace the set's.
            if let Some(values) = own["template"].pointer(INLINE_VALUES)
                && let Some(merged) = template.pointer_mut(INLINE_VALUES)
            {
                merged.clone_from(values);
            }
        }
        let both = json!({"template": template, "patch": spec["templatePatch"]});
        let jobs = Vec::from_iter(all.iter().map(|parameters| (&both, parameters)));
        for filled in syntax.fill(&jobs).await? {
            let application = application(set, &filled["template"], text(&filled["patch"]))?;
            let name = text(&application["metadata"]["name"]).to_owned();
            if !is_object_name(&name) {
                return Err(Error::Invalid(format!(
                    "{} is no valid name for an Application",
                    named(&name)
                )));
            }
            if applications.insert(name.clone(), application).is_some() {
                return Err(Error::Invalid(format!(
                    "it makes the Application {} twice",
                    named(&name)
                )));
            }
        }
    }
    Ok(applications)
}

/// The Git generators of `set`, inside a matrix or a merge too.
pub fn git_generators(set: &Value) -> Vec<&Value> {
    let (mut found, mut waiting) = (Vec::new(), vec![&set["spec"]]);
    while let Some(holder) = waiting.pop() {
        for generator in items(&holder["generators"]) {
            found.extend(generator.get("git"));
            waiting.extend(["matrix", "merge"].iter().filter_map(|it| generator.get(it)));
        }
    }
    found
}

/// The directories or files that one Git generator finds. `None` if it fails, or if it needs another
/// generator's parameters.
pub async fn found_by(git: &Value, inputs: &impl GeneratorInputs) -> Option<Vec<Parameters>> {
    let keys = ["repoURL", "revision", "directories", "files"];
    let alone = json!({"git": Value::from_iter(keys.map(|key| (key, git[key].clone())))});
    if alone.to_string().contains("{{") {
        return None;
    }
    Generators { syntax: Syntax::Plain, inputs }.run(&alone).await.ok()
}

/// Builds an Application from a filled template and the set's filled `templatePatch`.
fn application(set: &Value, template: &Value, patch: &str) -> Result<Value, Error> {
    let own = &template["metadata"];
    let keeps_objects = set["spec"]["syncPolicy"]["preserveResourcesOnDeletion"] == true;
    let finalizers = if items(&own["finalizers"]).is_empty() && !keeps_objects {
        json!(["resources-finalizer.argocd.argoproj.io"])
    } else {
        own["finalizers"].clone()
    };
    let mut application = json!({"spec": template["spec"]});
    let metadata = json!({
        "name": own["name"], "labels": own["labels"], "annotations": own["annotations"], "finalizers": finalizers,
    });
    json_patch::merge(&mut application, &json!({"metadata": metadata}));

    if patch.contains("$patch") {
        return Err(Error::Unsupported("a templatePatch with $patch".to_owned()));
    }
    let patches = yaml::read_documents(patch.as_bytes())
        .map_err(|cause| Error::Invalid(format!("its templatePatch gives no YAML: {cause}")))?;
    if let Some(patch) = patches.first() {
        json_patch::merge(&mut application, patch);
    }
    // These are merged last, so that the patch cannot change them.
    let fixed = json!({
        "apiVersion": "argoproj.io/v1alpha1", "kind": "Application",
        "metadata": {"namespace": set["metadata"]["namespace"]},
        "spec": {"project": template["spec"]["project"]},
    });
    json_patch::merge(&mut application, &fixed);
    Ok(application)
}

/// `value` without its empty fields. A generator's own template has to list every required field, and the
/// empty ones must not override the set's template.
fn without_blanks(value: &Value) -> Option<Value> {
    match value {
        Value::Object(fields) => {
            let kept =
                fields.iter().filter_map(|(name, it)| Some((name.clone(), without_blanks(it)?)));
            let kept = Map::from_iter(kept);
            (!kept.is_empty()).then(|| kept.into())
        }
        Value::Null => None,
        blank if *blank == "" || *blank == json!([]) => None,
        other => Some(other.clone()),
    }
}

fn is_object_name(name: &str) -> bool {
    let is_label = |label: &str| {
        !label.is_empty()
            && label.trim_matches('-') == label
            && label.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
    };
    name.len() <= 253 && name.split('.').all(is_label)
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
