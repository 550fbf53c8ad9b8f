//! Gets the files and settings of one of an Application's sources ready for Helm, Kustomize or the directory
//! reader. The files come from a Git checkout, a downloaded chart or the user's working copy.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::environment::Environment;
use super::error::named;
use super::local::{LOCAL_REVISION, Local};
use super::program::Subprocess;
use super::repository::{LockedRepository, Repositories};
use super::setting::RenderSettings;
use super::tree::{FileTree, Scratch};
use super::{Error, Plan, offload};
use crate::argo::Snapshot;
use crate::argo::application::{AppSource, SourceSpec};
use crate::json::yaml;

/// One render of one Application.
#[derive(Clone, Copy)]
pub struct RenderContext<'a> {
    pub plan: &'a Plan,
    pub snapshot: &'a Snapshot,
    pub setting: &'a RenderSettings,
    pub timeout: Duration,
    pub repositories: &'a Repositories,
    /// The user's working copy, for the sources whose revision is `LOCAL_REVISION`.
    pub local: Option<&'a Local>,
    /// Whether a chart also gives its values, as one more object.
    pub shows_values: bool,
}

/// One source's files. While this lives, their repository stays locked or their chart stays on disk.
pub struct SourceFiles {
    pub tree: FileTree,
    lock: Option<LockedRepository>,
    _unpacked: Option<Arc<Scratch>>,
}

/// One source, ready for its tool.
pub struct PreparedSource {
    pub files: SourceFiles,
    pub directory: PathBuf,
    pub environment: Environment,
}

impl RenderContext<'_> {
    /// The source's directory, and its settings after the overrides in any `.argocd-source.yaml` there.
    pub async fn place(
        &self,
        source: &AppSource,
        declared: &SourceSpec,
    ) -> Result<(PreparedSource, SourceSpec), Error> {
        let files = self.files(source).await?;
        let tree = &files.tree;
        let path = if source.chart().is_empty() { &declared.path } else { "" };
        let directory = tree.resolve(tree.root(), path)?;
        if !directory.is_dir() {
            return Err(Error::Invalid(format!("the repository has no directory {}", named(path))));
        }
        let settings = settings(self.plan, source, tree, &directory)?;
        let environment = Environment::new(self.plan, self.snapshot, source, &declared.path);
        Ok((PreparedSource { files, directory, environment }, settings))
    }

    /// Do not call this while holding another source's files. Both may be in one repository, whose lock would
    /// then never be free.
    pub async fn files(&self, source: &AppSource) -> Result<SourceFiles, Error> {
        if source.revision == LOCAL_REVISION
            && let Some(local) = self.local.filter(|local| local.stands_for(source))
        {
            return Ok(SourceFiles { tree: local.tree.clone(), lock: None, _unpacked: None });
        }
        let login = self.setting.credentials.login(source.repository(), &self.plan.project)?;
        if source.is_chart() {
            let pulled = self.local.map(|it| Arc::clone(&it.charts)).unwrap_or_default();
            let (scratch, tree) = pulled.get(source, &login, self.timeout).await?;
            return Ok(SourceFiles { tree, lock: None, _unpacked: Some(scratch) });
        }
        let mut lock = self.repositories.lock(source.repository(), &login).await?;
        Ok(SourceFiles {
            tree: lock.check_out(&source.revision).await?,
            lock: Some(lock),
            _unpacked: None,
        })
    }

    /// The version and the APIs to render for: the source's own, else the cluster's.
    pub fn capabilities<'a>(
        &'a self,
        version: &'a str,
        apis: &'a [String],
    ) -> (&'a str, &'a [String]) {
        let served = self.setting.kube_version.as_str();
        let minor = served.match_indices('.').nth(1).and_then(|(at, _)| served.get(..at));
        let served = if self.plan.is_for_version_2 { minor.unwrap_or(served) } else { served };
        let version = if version.is_empty() { served } else { version };
        // Argo CD drops a distribution's suffix, with which a chart's `kubeVersion` would see a pre-release.
        let version = version.trim_start_matches('v').split(['-', '+']).next().unwrap_or_default();
        (version, if apis.is_empty() { &self.setting.api_versions } else { apis })
    }
}

impl PreparedSource {
    pub fn program(&self, what: &'static str, timeout: Duration) -> Subprocess {
        let login = self.files.lock.iter().flat_map(|lock| lock.variables().iter().cloned());
        Subprocess::new(what, &self.directory, timeout).envs(login)
    }

    /// Call this before a program changes the files, so that the next render restores the shared checkout.
    pub fn mark_dirty(&mut self) {
        if let Some(lock) = &mut self.files.lock {
            lock.mark_dirty();
        }
    }
}

/// The settings of `source`, after the overrides that lie in its directory.
pub fn settings(
    plan: &Plan,
    source: &AppSource,
    tree: &FileTree,
    directory: &Path,
) -> Result<SourceSpec, Error> {
    let mut settings = source.to_value();
    let own = format!(".argocd-source-{}.yaml", plan.instance.as_str());
    for name in [".argocd-source.yaml", &own] {
        let path = tree.resolve(directory, name)?;
        if path.is_file()
            && let overrides @ Value::Object(_) = tree.read_yaml(&path)?
        {
            json_patch::merge(&mut settings, &overrides);
        }
    }
    read_spec(settings)
}

/// The source that a path such as `$values/prod.yaml` starts in, and the rest of the path.
pub fn referenced<'s, 'p>(
    snapshot: &'s Snapshot,
    path: &'p str,
) -> Option<(&'s AppSource, &'p str)> {
    let (name, rest) = path.strip_prefix('$')?.split_once('/')?;
    let is_named = |source: &&AppSource| source.to_value().get("ref").is_some_and(|it| it == name);
    Some((snapshot.sources.iter().find(is_named)?, rest))
}

/// The objects in a program's output.
pub async fn objects(output: Vec<u8>) -> Result<Vec<Value>, Error> {
    let invalid =
        |cause| Error::Invalid(format!("the rendered manifests are not valid YAML: {cause}"));
    offload(move || yaml::read_objects(&output).map_err(invalid)).await
}

pub fn read_spec(settings: Value) -> Result<SourceSpec, Error> {
    let invalid = |_| {
        Error::Invalid(
            "a source's settings, or its .argocd-source.yaml, have a field of the wrong type"
                .to_owned(),
        )
    };
    serde_json::from_value(settings).map_err(invalid)
}
