//! Checks that a kustomization names no path outside the checkout, whose author is not trusted. Kustomize
//! confines the files that it loads, but takes a base from any directory.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::FILES;
use crate::render::Error;
use crate::render::error::named;
use crate::render::tree::FileTree;

/// The keys whose strings are paths. Kustomize reads keys in any letter case.
const PATH_KEYS: [&str; 16] = [
    "resources",
    "bases",
    "components",
    "crds",
    "configurations",
    "generators",
    "transformers",
    "validators",
    "patchesstrategicmerge",
    "path",
    "files",
    "envs",
    "env",
    "charthome",
    "valuesfile",
    "additionalvaluesfiles",
];
/// The keys that hold settings with paths in them.
const PARENT_KEYS: [&str; 8] = [
    "patches",
    "patchesjson6902",
    "replacements",
    "openapi",
    "configmapgenerator",
    "secretgenerator",
    "helmglobals",
    "helmcharts",
];
/// These name plugin configuration, whose own paths are not checked here. So they are refused when Kustomize
/// does not confine files either.
const PLUGIN_KEYS: [&str; 4] =
    ["generators", "transformers", "validators", "helmchartinflationgenerator"];

pub fn kustomization_in(directory: &Path) -> Option<PathBuf> {
    FILES.iter().map(|name| directory.join(name)).find(|path| path.is_file())
}

/// Checks the kustomization in `directory`, and each one that it leads to. Returns their files, and all that
/// they name. `is_unrestricted` means that the build runs with `LoadRestrictionsNone`.
pub fn inputs(
    tree: &FileTree,
    directory: PathBuf,
    is_unrestricted: bool,
) -> Result<BTreeSet<PathBuf>, Error> {
    let (mut seen, mut waiting) = (HashSet::new(), vec![directory]);
    let mut inputs = BTreeSet::new();
    while let Some(directory) = waiting.pop() {
        let Some(file) = kustomization_in(&directory) else {
            inputs.insert(directory);
            continue;
        };
        if !seen.insert(file.clone()) {
            continue;
        }
        inputs.extend(tree.inside(&file));
        let kustomization = tree.read_yaml(&file)?;
        let mut keys = kustomization.as_object().into_iter().flat_map(|fields| fields.keys());
        if is_unrestricted && let Some(key) = keys.find(|key| is_among(key, &PLUGIN_KEYS)) {
            return Err(Error::Unsupported(format!("{} under LoadRestrictionsNone", named(key))));
        }
        let mut paths = Vec::new();
        // Where Kustomize looks for charts, unless it is told otherwise.
        paths.extend(kustomization.get("helmCharts").map(|_| "charts"));
        collect(&kustomization, false, &mut paths);
        // A generator's file may be written `key=path`.
        for path in
            paths.into_iter().flat_map(|path| [path, path.split_once('=').map_or(path, |it| it.1)])
        {
            // An inline patch stands where a path could.
            if path.contains('\n')
                && !directory.join(path).exists()
                && !cleaned(&directory.join(path)).exists()
            {
                continue;
            }
            let escapes =
                || Error::Escapes(format!("the path {} in {}", named(path), tree.name_of(&file)));
            // Kustomize cleans a path before it follows links, and the system does so afterwards.
            let (joined, cleaned) = (directory.join(path), cleaned(&directory.join(path)));
            for place in [joined, cleaned] {
                waiting.push(tree.inside(&place).ok_or_else(escapes)?);
            }
        }
    }
    Ok(inputs)
}

fn collect<'a>(value: &'a Value, is_path: bool, paths: &mut Vec<&'a str>) {
    match value {
        Value::String(path) if is_path => paths.push(path),
        Value::Array(items) => items.iter().for_each(|item| collect(item, is_path, paths)),
        Value::Object(fields) => {
            for (key, field) in fields {
                let is_path = is_among(key, &PATH_KEYS);
                if is_path || is_among(key, &PARENT_KEYS) {
                    collect(field, is_path, paths);
                }
            }
        }
        _ => {}
    }
}

/// Ignores letter case as Go does. It goes through upper case, because Go also takes `ſ` for an `s`.
fn is_among(key: &str, keys: &[&str]) -> bool {
    keys.contains(&key.to_uppercase().to_lowercase().as_str())
}

/// `path` with each `..` resolved by its text alone, without following links.
fn cleaned(path: &Path) -> PathBuf {
    let mut cleaned = PathBuf::new();
    for component in path.components() {
        match component {
            std::path::Component::ParentDir => drop(cleaned.pop()),
            other => cleaned.push(other),
        }
    }
    cleaned
}
