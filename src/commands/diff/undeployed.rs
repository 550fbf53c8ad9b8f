//! The Applications and `ApplicationSets` in changed files, where no Application is known to deploy them.
//!
//! Such manifests are often applied by hand. No render has them, so `driftlock diff` reads the files.

use std::collections::HashSet;

use serde_json::Value;

use super::application_sets::{SetSpecs, set_reference};
use super::branches::ProposedBranches;
use crate::argo::Application;
use crate::argo::application::AppSource;
use crate::json::yaml;
use crate::object::ObjectRef;
use crate::render::{Manifest, WorkingCopy};

pub struct ChangedManifest {
    pub object: ObjectRef,
    /// Before and with the change. `None` unless Argo CD has the object as the file had it, since a
    /// namesake may be an example, or be meant for another Argo CD.
    pub sides: Option<[Manifest; 2]>,
}

/// `sources` are those in the working copy's repository.
pub async fn manifests(
    copy: &WorkingCopy,
    branches: &ProposedBranches<'_>,
    sources: &[AppSource],
    (applications, sets): (&[Application], &[SetSpecs]),
) -> Vec<ChangedManifest> {
    let Some((base, files)) = branches.changed_files(sources).await else { return Vec::new() };
    let resources = applications.iter().flat_map(|it| &it.status.resources);
    let deployed = HashSet::<_>::from_iter(
        resources
            .filter(|it| it.group == "argoproj.io")
            .map(|it| (it.kind.as_str(), it.name.as_str())),
    );
    let mut found = Vec::new();
    for file in files.iter() {
        if !file.extension().is_some_and(|it| it == "yaml" || it == "yml" || it == "json") {
            continue;
        }
        let mut new = whole_manifests(&copy.read(file).ok().flatten().unwrap_or_default());
        new.retain(|it| !deployed.contains(&identity(it)));
        if new.is_empty() {
            continue;
        }
        let old = whole_manifests(&copy.read_at(&base, file).await.unwrap_or_default());
        for new in new {
            let old = old.iter().find(|it| identity(it) == identity(&new));
            if old.is_some_and(|it| it["spec"] == new["spec"]) {
                continue;
            }
            let namespace = old.and_then(|it| namespace_in_argocd(it, applications, sets));
            let (kind, name) = identity(&new);
            let object = ObjectRef {
                kind: kind.to_owned(),
                ..set_reference(namespace.unwrap_or_default(), name)
            };
            let manifest = |it: &Value| Manifest { object: object.clone(), text: it.to_string() };
            let sides = namespace.and(old).map(|old| [old, &new].map(manifest));
            found.push(ChangedManifest { object, sides });
        }
    }
    found
}

/// The Applications and `ApplicationSets` in a file, without patches, and without a chart's templates that
/// happen to be YAML.
fn whole_manifests(content: &[u8]) -> Vec<Value> {
    let mut all = yaml::read_objects(content).unwrap_or_default();
    all.retain(|it| {
        let required = match identity(it) {
            (_, name) if name.contains("{{") => return false,
            ("Application", _) => ["destination", "project"],
            ("ApplicationSet", _) => ["generators", "template"],
            _ => return false,
        };
        it["apiVersion"] == "argoproj.io/v1alpha1"
            && required.iter().all(|key| it["spec"].get(key).is_some())
    });
    all
}

fn identity(manifest: &Value) -> (&str, &str) {
    let [kind, name] = [&manifest["kind"], &manifest["metadata"]["name"]]
        .map(|it| it.as_str().unwrap_or_default());
    (kind, name)
}

/// Where Argo CD has the object that `manifest` made.
fn namespace_in_argocd<'a>(
    manifest: &Value,
    applications: &'a [Application],
    sets: &'a [SetSpecs],
) -> Option<&'a str> {
    let (kind, name) = identity(manifest);
    if kind == "ApplicationSet" {
        let is_it = |set: &&SetSpecs| {
            set.object.name == name
                && set.manifest().is_some_and(|it| is_within(&manifest["spec"], &it["spec"]))
        };
        return Some(&sets.iter().find(is_it)?.object.namespace);
    }
    let written: Application = serde_json::from_value(manifest.clone()).ok()?;
    let sources = |it: &Application| {
        let sources = it.editable().sources.into_iter();
        Value::from_iter(sources.map(|it| Value::from_iter([it.to_value(), it.revision.into()])))
    };
    let is_it = |it: &&Application| {
        it.metadata.name == name
            && it.spec.destination.cluster() == written.spec.destination.cluster()
            && is_within(&sources(&written), &sources(it))
    };
    Some(&applications.iter().find(is_it)?.metadata.namespace)
}

/// Whether `stored` has all that is `written`. Equality would be too strict, since Argo CD's API leaves out
/// some empty fields, and adds others.
fn is_within(written: &Value, stored: &Value) -> bool {
    match written {
        Value::Object(fields) => fields.iter().all(|(name, it)| is_within(it, &stored[name])),
        Value::Array(items) => items.iter().enumerate().all(|(at, it)| is_within(it, &stored[at])),
        Value::Null => true,
        _ => written == stored || (stored.is_null() && (*written == "" || *written == false)),
    }
}
