//! Turns a snapshot, which is an Application's sources at given revisions, into manifests. It resolves the
//! revisions, and runs Helm, Kustomize or the directory reader on each source.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::local::{LOCAL_REVISION, Local, git_repository, history, repository_of};
use super::manifest::stamp;
use super::repository::Repositories;
use super::setting::RenderSettings;
use super::source::{RenderContext, read_spec};
use super::tree::files_below;
use super::{
    Error, Plan, RESOLVE_TIMEOUT, charts, directory, fingerprint, helm, kustomize, offload,
};
use crate::argo::application::{AppSource, Helm, Kustomize};
use crate::argo::{Application, Snapshot, Tracking};

#[derive(Clone)]
pub struct Renderer {
    pub(super) repositories: Arc<Repositories>,
    pub(super) setting: Arc<RenderSettings>,
    pub(super) tracking: Tracking,
    pub(super) timeout: Duration,
}

impl Renderer {
    pub fn new(timeout: Duration) -> Self {
        let repositories = Arc::new(Repositories::new(timeout));
        Self { repositories, setting: Arc::default(), tracking: Tracking::default(), timeout }
    }

    /// A hash of the settings with which the same commit may render differently.
    pub fn fingerprint(&self) -> u64 {
        let setting = &self.setting;
        fingerprint((&setting.kube_version, &setting.api_versions, &setting.build_options))
    }

    /// If the destination's APIs are not known, those that `application` uses there stand for them.
    pub fn assume_apis_of(&mut self, application: &Application) {
        if !self.setting.api_versions.is_empty() {
            return;
        }
        let mut apis = BTreeSet::new();
        for resource in application.status.resources.iter().filter(|it| !it.version.is_empty()) {
            let version = format!("{}/{}", resource.group, resource.version);
            let version = version.trim_start_matches('/');
            apis.extend([version.to_owned(), format!("{version}/{}", resource.kind)]);
        }
        Arc::make_mut(&mut self.setting).api_versions = apis.into_iter().collect();
    }

    pub async fn resolve(&self, plan: &Plan, mut snapshot: Snapshot) -> Result<Snapshot, Error> {
        for source in &mut snapshot.sources {
            self.pin(plan, source).await?;
        }
        Ok(snapshot)
    }

    /// Replaces the branch, tag or version range of `source` with the commit or chart version that it stands
    /// for now.
    pub async fn pin(&self, plan: &Plan, source: &mut AppSource) -> Result<(), Error> {
        if source.is_pinned() {
            return Ok(());
        }
        let login = self.setting.credentials.login(source.repository(), &plan.project)?;
        source.revision = if source.is_chart() {
            let (_scratch, chart) = charts::pull(source, &login, self.timeout).await?;
            let metadata = chart.read_yaml(&chart.root().join(helm::CHART_FILE))?;
            metadata.get("version").and_then(Value::as_str).unwrap_or(&source.revision).to_owned()
        } else {
            let mut repository = self.repositories.lock(source.repository(), &login).await?;
            repository.resolve(&source.revision).await?
        };
        Ok(())
    }

    /// The snapshot at which `proposed` branched off `head`: the merge base, for each source in Git. `local`
    /// is the working copy that `proposed` came from, if it did.
    pub async fn fork_point(
        &self,
        plan: &Plan,
        proposed: &Snapshot,
        mut head: Snapshot,
        local: Option<&Path>,
    ) -> Result<Snapshot, Error> {
        for (source, proposed) in head.sources.iter_mut().zip(&proposed.sources) {
            if source.is_chart() || source.revision == proposed.revision {
                continue;
            }
            let commits = match local {
                Some(directory) => history(directory, RESOLVE_TIMEOUT).await?,
                None => vec![proposed.revision.clone()],
            };
            let login = self.setting.credentials.login(source.repository(), &plan.project)?;
            let mut repository = self.repositories.lock(source.repository(), &login).await?;
            source.revision = repository.merge_base(&source.revision, &commits).await?;
        }
        Ok(head)
    }

    /// Prepares `snapshot` to be rendered from the working copy at `directory`. The sources in that
    /// repository get the revision `LOCAL_REVISION`, and the others are pinned.
    pub async fn resolve_local(
        &self,
        plan: &Plan,
        mut snapshot: Snapshot,
        directory: &Path,
    ) -> Result<Snapshot, Error> {
        let repository = Some(repository_of(directory, &snapshot, self.timeout).await?);
        let is_own = |source: &AppSource| git_repository(source) == repository;
        // A source that is pinned to a commit stays there if another follows a branch of the same repository,
        // since a change to the branch does not move it.
        let has_branch = snapshot.sources.iter().any(|it| is_own(it) && !it.is_pinned());
        for source in &mut snapshot.sources {
            if is_own(source) && !(has_branch && source.is_pinned()) {
                LOCAL_REVISION.clone_into(&mut source.revision);
            } else {
                self.pin(plan, source).await?;
            }
        }
        Ok(snapshot)
    }

    /// Renders what [`Self::resolve_local`] has returned.
    pub async fn render_local(
        &self,
        plan: &Plan,
        snapshot: &Snapshot,
        directory: &Path,
    ) -> Result<Vec<String>, Error> {
        let local = Local::copy(directory, snapshot, self.timeout).await?;
        self.render(plan, snapshot, Some(&local)).await
    }

    /// Each file of the repository of `source`. Only those that `is_wanted` come with their content.
    pub async fn list_files(
        &self,
        plan: &Plan,
        source: &AppSource,
        local: Option<&Local>,
        is_wanted: &dyn Fn(&str) -> bool,
    ) -> Result<BTreeMap<String, Vec<u8>>, Error> {
        let files = self.of(plan, &plan.target, local).files(source).await?;
        let (tree, mut listed) = (&files.tree, BTreeMap::new());
        for path in files_below(tree.root(), true)? {
            let name = path.strip_prefix(tree.root()).unwrap_or(&path).to_string_lossy();
            let content = if is_wanted(&name) { tree.read(&path)? } else { Vec::new() };
            listed.insert(name.into_owned(), content);
        }
        Ok(listed)
    }

    /// Each manifest as JSON text.
    pub async fn render(
        &self,
        plan: &Plan,
        snapshot: &Snapshot,
        local: Option<&Local>,
    ) -> Result<Vec<String>, Error> {
        if plan.uses_plugin {
            return Err(plugin());
        }
        if snapshot.sources.is_empty() {
            return Err(Error::Invalid("the Application has no source".to_owned()));
        }
        let render = self.of(plan, snapshot, local);
        let mut objects = Vec::new();
        for source in &snapshot.sources {
            objects.extend(render_source(render, source).await?);
        }
        let (name, destination, tracking) =
            (plan.instance.clone(), snapshot.namespace.clone(), self.tracking.clone());
        let to_text = move |mut object: Value| {
            stamp(&mut object, &name, &destination, &tracking);
            object.to_string()
        };
        offload(|| Ok(objects.into_iter().map(to_text).collect())).await
    }

    pub(super) fn of<'a>(
        &'a self,
        plan: &'a Plan,
        snapshot: &'a Snapshot,
        local: Option<&'a Local>,
    ) -> RenderContext<'a> {
        RenderContext {
            plan,
            snapshot,
            setting: &self.setting,
            timeout: self.timeout,
            repositories: &self.repositories,
            local,
            shows_values: false,
        }
    }
}

/// Picks the tool that Argo CD would.
pub(super) async fn render_source(
    render: RenderContext<'_>,
    source: &AppSource,
) -> Result<Vec<Value>, Error> {
    let declared = read_spec(source.to_value())?;
    if declared.plugin.is_some() {
        return Err(plugin());
    }
    let only_lends_values =
        declared.path.is_empty() && !source.is_chart() && !declared.reference.is_empty();
    if only_lends_values && render.plan.has_source_list {
        return Ok(Vec::new());
    }
    let (place, spec) = render.place(source, &declared).await?;
    let has = |name: &str| place.directory.join(name).is_file();
    match (spec.helm, spec.kustomize, spec.directory) {
        _ if spec.plugin.is_some() => Err(plugin()),
        (Some(options), None, None) => {
            helm::template(render, source, &declared, place, &options).await
        }
        (None, Some(options), None) => kustomize::build(render, place, options).await,
        (None, None, None) if kustomize::FILES.into_iter().any(has) => {
            kustomize::build(render, place, Kustomize::default()).await
        }
        (None, None, None) if has(helm::CHART_FILE) => {
            helm::template(render, source, &declared, place, &Helm::default()).await
        }
        (None, None, options) => {
            let (options, is_for_version_2) =
                (options.unwrap_or_default(), render.plan.is_for_version_2);
            offload(move || {
                directory::read(&place.files.tree, &place.directory, &options, is_for_version_2)
            })
            .await
        }
        _ => Err(Error::Invalid(
            "a source has settings for more than one of helm, kustomize and directory".to_owned(),
        )),
    }
}

fn plugin() -> Error {
    Error::Unsupported("a config management plugin".to_owned())
}
