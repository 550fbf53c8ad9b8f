//! Which files of the user's working copy an Application's source is made from, and by which tool. This tells
//! which sources a changed file affects, and where an edit can be written.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::environment::Environment;
use super::kustomize::{self, bounds};
use super::local::Local;
use super::source::{read_spec, referenced, settings};
use super::tree::{FileTree, files_below};
use super::{Error, Plan, directory, helm};
use crate::argo::Snapshot;
use crate::argo::application::{AppSource, Helm};

/// The layout of one source. Its paths are relative to the repository's root.
#[derive(Clone)]
pub struct Layout {
    pub tool: Tool,
    /// The files and directories that it is known to read.
    pub inputs: BTreeSet<PathBuf>,
}

#[derive(Clone)]
pub enum Tool {
    Directory {
        manifests: Vec<PathBuf>,
    },
    Kustomize {
        kustomization: PathBuf,
    },
    Helm {
        /// Later files override earlier ones. Those in other repositories are left out.
        value_files: Vec<PathBuf>,
        chart_values: Option<PathBuf>,
    },
    /// The source lies in another repository, or is only a `ref` that other sources take value files from.
    Elsewhere,
}

impl Layout {
    pub(super) fn of(
        plan: &Plan,
        snapshot: &Snapshot,
        source: &AppSource,
        local: &Local,
    ) -> Result<Self, Error> {
        let (tree, declared) = (&local.tree, read_spec(source.to_value())?);
        let only_lends = declared.path.is_empty() && !declared.reference.is_empty();
        let is_here = local.stands_for(source) && !only_lends;
        let own = is_here.then(|| tree.resolve(tree.root(), &declared.path)).transpose()?;
        let environment = Environment::new(plan, snapshot, source, &declared.path);
        let spec = match &own {
            Some(own) => settings(plan, source, tree, own)?,
            None => declared,
        };
        let mut inputs = BTreeSet::new();
        let own = own.as_deref();
        let is_chart =
            source.is_chart() || own.is_some_and(|it| it.join(helm::CHART_FILE).is_file());
        let kustomization = own.and_then(bounds::kustomization_in);
        let tool = match (own, kustomization, spec.helm, spec.directory) {
            (Some(own), Some(kustomization), None, None) => {
                let components = spec.kustomize.iter().flat_map(|it| &it.components);
                for start in components.map(String::as_str).chain(["."]) {
                    inputs.extend(bounds::inputs(tree, tree.resolve(own, start)?, false)?);
                }
                let overrides = format!(".argocd-source-{}.yaml", plan.instance.as_str());
                inputs.extend([own.join(".argocd-source.yaml"), own.join(overrides)]);
                Tool::Kustomize { kustomization: relative(tree, &kustomization) }
            }
            (_, _, options, None) if options.is_some() || is_chart => {
                let place = |path: &str| match referenced(snapshot, path) {
                    Some((source, rest)) => (local.stands_for(source))
                        .then(|| tree.resolve(tree.root(), &environment.expand(rest))),
                    None => own.map(|own| tree.resolve(own, &environment.expand(path))),
                };
                helm_tool(tree, own, &options.unwrap_or_default(), place, &mut inputs)?
            }
            (Some(own), _, _, options) => {
                add_directory(tree, own, &mut inputs)?;
                for library in options.iter().flat_map(|it| &it.jsonnet.libs) {
                    inputs.insert(tree.resolve(tree.root(), library)?);
                }
                let files = if own.is_dir() {
                    directory::files(own, &options.unwrap_or_default())?
                } else {
                    Vec::new()
                };
                Tool::Directory { manifests: files.iter().map(|it| relative(tree, it)).collect() }
            }
            (None, ..) => Tool::Elsewhere,
        };
        Ok(Self { tool, inputs: inputs.iter().map(|it| relative(tree, it)).collect() })
    }

    /// Its own kustomization, and those of its bases and components.
    pub fn kustomizations(&self) -> impl Iterator<Item = &PathBuf> {
        self.inputs.iter().filter(|path| kustomize::FILES.iter().any(|name| path.ends_with(name)))
    }

    pub fn reads(&self, file: &Path) -> bool {
        file.ancestors().any(|it| self.inputs.contains(it))
    }

    /// Whether a change to `file` may change the render. A transformer, a generator or a chart can
    /// read anything beside its kustomization, and `file` may be a submodule that holds an input.
    pub fn may_read(&self, file: &Path) -> bool {
        self.reads(file)
            || self.kustomizations().filter_map(|it| it.parent()).any(|it| file.starts_with(it))
            || self.inputs.iter().any(|it| it.starts_with(file))
    }
}

/// Adds the chart, its local dependencies and its value files to `inputs`. `place` finds a file that the
/// Application names, and gives `None` for one in another repository.
fn helm_tool(
    tree: &FileTree,
    chart: Option<&Path>,
    options: &Helm,
    place: impl Fn(&str) -> Option<Result<PathBuf, Error>>,
    inputs: &mut BTreeSet<PathBuf>,
) -> Result<Tool, Error> {
    let mut waiting = Vec::from_iter(chart.map(Path::to_owned));
    while let Some(chart) = waiting.pop() {
        if !inputs.contains(&chart) {
            add_directory(tree, &chart, inputs)?;
            let urls = helm::dependencies(tree, &chart)?;
            let paths = urls.iter().filter_map(|url| url.strip_prefix("file://"));
            waiting.extend(paths.filter_map(|path| tree.inside(&chart.join(path))));
        }
    }
    let mut value_files = Vec::new();
    for path in options.value_files.iter().filter_map(|it| place(it)) {
        let path = path?;
        let is_literal = |it: &&Path| !it.to_string_lossy().contains(['*', '?', '[']);
        inputs.extend(path.ancestors().find(is_literal).map(Path::to_owned));
        value_files.extend(path.is_file().then(|| relative(tree, &path)));
    }
    for path in options.file_parameters.iter().filter_map(|it| place(&it.path)) {
        inputs.insert(path?);
    }
    let chart_values = chart.map(|it| relative(tree, &it.join("values.yaml")));
    Ok(Tool::Helm { value_files, chart_values })
}

/// Adds `directory`, and where the links in it lead.
fn add_directory(
    tree: &FileTree,
    directory: &Path,
    inputs: &mut BTreeSet<PathBuf>,
) -> Result<(), Error> {
    inputs.insert(directory.to_owned());
    if directory.is_dir() {
        let links = files_below(directory, true)?.into_iter().filter(|it| it.is_symlink());
        inputs.extend(links.filter_map(|link| tree.inside(&link)));
    }
    Ok(())
}

/// `path` from the repository's root. Links are followed, so that one file has one name.
pub(super) fn relative(tree: &FileTree, path: &Path) -> PathBuf {
    let real = tree.inside(path).unwrap_or_else(|| path.to_owned());
    real.strip_prefix(tree.root()).unwrap_or(&real).to_owned()
}
