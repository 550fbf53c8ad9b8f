//! Names the Applications that an ApplicationSet would make, change or delete. Only Argo CD can run
//! its generators, so they are not rendered.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::Serialize;
use serde_json::{Value, json};

use super::affected::ChangedFiles;
use crate::argo::{Application, Glob};
use crate::commands::Inspector;
use crate::object::ObjectRef;
use crate::render::Manifest;

#[derive(Serialize)]
pub struct SetChange {
    pub name: String,
    /// The file or directory that a Git generator of its finds. `None` if its own manifest changes.
    pub path: Option<PathBuf>,
    /// As far as they can be told.
    pub applications: BTreeSet<String>,
}

/// For a set among an Application's manifests, before and with the change.
pub async fn redeclared(
    inspector: &Inspector,
    set: &ObjectRef,
    sides: [Option<&Manifest>; 2],
) -> Option<SetChange> {
    let read = |it: &Manifest| serde_json::from_str::<Value>(&it.text).ok();
    let [old, new] = sides.map(|it| it.and_then(read).unwrap_or_default());
    if old.get("spec") == new.get("spec") {
        return None;
    }
    let elements = |set| {
        Vec::from_iter(generators(set, "list").into_iter().flat_map(|it| items(it, "elements")))
    };
    let is_same_template = old.pointer("/spec/template") == new.pointer("/spec/template");
    let mut applications = BTreeSet::new();
    for (set, other) in [(&old, elements(&new)), (&new, elements(&old))] {
        let reached =
            elements(set).into_iter().filter(|it| !is_same_template || !other.contains(it));
        applications.extend(reached.filter_map(|it| name_for(set, it)));
    }
    if applications.is_empty() || !is_same_template {
        let all = inspector.sources.all_applications().await.unwrap_or_default();
        applications.extend(owned_by(&all, &set.name).map(|it| it.metadata.name.clone()));
    }
    Some(SetChange { name: set.name.clone(), path: None, applications })
}

/// The sets in Argo CD whose Git generators find something else with the change, and a warning if
/// that cannot be known.
pub async fn reached_by(
    inspector: &Inspector,
    files: &ChangedFiles<'_>,
) -> (Vec<SetChange>, Option<String>) {
    let argo = &inspector.sources;
    let all = argo.all_applications().await.unwrap_or_default();
    let unknown =
        |cause| format!("what this change does through ApplicationSets is not known: {cause}");
    let sets = match argo.application_sets().await {
        Ok(sets) => sets,
        Err(cause) => {
            return (
                Vec::new(),
                all.iter().any(|it| it.application_set().is_some()).then(|| unknown(cause)),
            );
        }
    };
    let (mut changes, mut warning) = (Vec::new(), None);
    for set in &sets {
        let name = text(set, "/metadata/name");
        let owned = Vec::from_iter(owned_by(&all, name));
        for generator in generators(set, "git") {
            let source = json!({"repoURL": text(generator, "/repoURL"), "targetRevision": text(generator, "/revision")});
            if !files.copy.is_clone_of(text(generator, "/repoURL")) {
                continue;
            }
            let like = owned.first().map(|it| (*it).clone()).unwrap_or_default();
            let changed = files.on_branch_of(&like, &source.into()).await;
            let changed =
                changed.map_err(|cause| warning = Some(unknown(cause))).unwrap_or_default();
            for (path, directory) in found_by(generator, &changed, &files.copy.root, &owned) {
                let applications = match name_for(set, &path_parameters(&directory)) {
                    Some(name) => [name].into(),
                    None => owned.iter().map(|it| it.metadata.name.clone()).collect(),
                };
                changes.push(SetChange { name: name.to_owned(), path: Some(path), applications });
            }
        }
    }
    (changes, warning)
}

/// The generator's files that change, and its directories that come or go, each with its directory.
fn found_by(
    generator: &Value,
    changed: &[PathBuf],
    root: &Path,
    owned: &[&Application],
) -> BTreeSet<(PathBuf, PathBuf)> {
    let matches = |list, path: &Path| {
        let fits = |rule: &&Value| {
            let pattern = text(rule, "/path");
            // In a directory's pattern, `*` stays within one name.
            (list == "files" || pattern.split('/').count() == path.iter().count())
                && Glob::new(&pattern.replace("/**/", "*")).matches(&path.to_string_lossy())
        };
        let rules = Vec::from_iter(items(generator, list).filter(fits));
        !rules.is_empty() && rules.iter().all(|it| it.get("exclude") != Some(&Value::Bool(true)))
    };
    let is_deployed = |directory: &Path| {
        let mut sources = owned.iter().flat_map(|it| it.editable().sources);
        sources.any(|it| Path::new(text(&it.to_value(), "/path")).starts_with(directory))
    };
    let files = changed.iter().filter(|it| matches("files", it));
    let directories = changed.iter().flat_map(|it| it.ancestors().skip(1));
    let directories = directories
        .filter(|it| matches("directories", it) && is_deployed(it) != root.join(it).is_dir());
    (files.map(|it| (it.clone(), it.parent().unwrap_or(it).to_owned())))
        .chain(directories.map(|it| (it.to_owned(), it.to_owned())))
        .collect()
}

fn path_parameters(directory: &Path) -> Value {
    let name = directory.file_name().unwrap_or_default().to_string_lossy();
    let normalized =
        name.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-");
    json!({"path.basename": name, "path.basenameNormalized": normalized})
}

/// The template's name, if `parameters` have all that it uses.
fn name_for(set: &Value, parameters: &Value) -> Option<String> {
    static PARAMETER: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"\{\{\s*\.?([\w.]+)\s*\}\}").ok());
    let value = |found: &Captures<'_>| {
        let known = found.get(1).and_then(|it| parameters.get(it.as_str())?.as_str());
        known.unwrap_or("{{").to_owned()
    };
    let name = PARAMETER.as_ref()?.replace_all(text(set, "/spec/template/metadata/name"), value);
    (!name.is_empty() && !name.contains("{{")).then(|| name.into_owned())
}

/// Those of one kind, inside a matrix or a merge too.
fn generators<'v>(set: &'v Value, kind: &str) -> Vec<&'v Value> {
    let (mut found, mut waiting) = (Vec::new(), Vec::from_iter(set.get("spec")));
    while let Some(holder) = waiting.pop() {
        for generator in items(holder, "generators") {
            found.extend(generator.get(kind));
            waiting.extend(["matrix", "merge"].iter().filter_map(|it| generator.get(it)));
        }
    }
    found
}

fn owned_by<'a>(all: &'a [Application], set: &str) -> impl Iterator<Item = &'a Application> {
    all.iter().filter(move |it| it.application_set() == Some(set))
}

fn items<'v>(value: &'v Value, list: &str) -> impl Iterator<Item = &'v Value> + use<'v> {
    value.get(list).and_then(Value::as_array).into_iter().flatten()
}

fn text<'v>(value: &'v Value, pointer: &str) -> &'v str {
    value.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}
