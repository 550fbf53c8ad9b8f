//! From a snapshot to manifests: resolves revisions, and runs the right tool on each source.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::local::{LOCAL_REVISION, Local, history};
use super::manifest::stamp;
use super::repository::Repositories;
use super::setting::RenderSettings;
use super::source::{RenderContext, read_spec};
use super::{
    Error, Plan, RESOLVE_TIMEOUT, charts, directory, fingerprint, helm, kustomize, offload,
};
use crate::argo::application::{AppSource, Helm, Kustomize};
use crate::argo::{Snapshot, Tracking};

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

    /// It changes when the same commit may render differently.
    pub fn fingerprint(&self) -> u64 {
        let setting = &self.setting;
        fingerprint((&setting.kube_version, &setting.api_versions, &setting.build_options))
    }

    pub async fn resolve(&self, plan: &Plan, mut snapshot: Snapshot) -> Result<Snapshot, Error> {
        for source in &mut snapshot.sources {
            self.pin(plan, source).await?;
        }
        Ok(snapshot)
    }

    pub(super) async fn pin(&self, plan: &Plan, source: &mut AppSource) -> Result<(), Error> {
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

    /// Where a proposed change left `head`: the merge base, for each source in Git. `local` is the
    /// working copy that `proposed` came from, if it did.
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

    /// Renders with the working copy at `directory` in place of the repository that it is a copy of.
    /// Also returns the snapshot, with the other repositories' revisions resolved.
    pub async fn render_local(
        &self,
        plan: &Plan,
        mut snapshot: Snapshot,
        directory: &Path,
    ) -> Result<(Snapshot, Vec<String>), Error> {
        let local = Local::copy(directory, &snapshot, self.timeout).await?;
        for source in &mut snapshot.sources {
            if local.stands_for(source) {
                LOCAL_REVISION.clone_into(&mut source.revision);
            } else {
                self.pin(plan, source).await?;
            }
        }
        let texts = self.render(plan, &snapshot, Some(&local)).await?;
        Ok((snapshot, texts))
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
