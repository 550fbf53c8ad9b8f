//! From a snapshot to manifests: gets each source's files, and picks the tool that Argo CD would.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value;

use super::environment::Environment;
use super::local::Local;
use super::program::Program;
use super::repository::{Repositories, Turn};
use super::setting::Setting;
use super::tree::{Scratch, Tree};
use super::{charts, directory, helm, kustomize};
use crate::argo::application::{AppSource, Helm, Kustomize, SourceSpec};
use crate::argo::{Snapshot, Tracking};
use crate::object::yaml;
use crate::source::error::named;
use crate::source::known::Plan;
use crate::source::manifest::stamp;
use crate::source::{Error, offload};

/// What stands for the revision of a source that is read from a working copy.
const LOCAL_REVISION: &str = "local";

pub struct Renderer {
    pub repositories: Repositories,
    tracking: Tracking,
    timeout: Duration,
}

/// One render of one Application.
#[derive(Clone, Copy)]
pub struct Render<'a> {
    pub plan: &'a Plan,
    pub snapshot: &'a Snapshot,
    pub setting: &'a Setting,
    pub timeout: Duration,
    repositories: &'a Repositories,
    local: Option<&'a Local>,
}

/// One source's files, held for as long as this lives.
pub struct Files {
    pub tree: Tree,
    turn: Option<Turn>,
    _unpacked: Option<Scratch>,
}

/// One source, ready for its tool.
pub struct Place {
    pub files: Files,
    pub directory: PathBuf,
    pub environment: Environment,
}

impl Renderer {
    pub fn new(tracking: Tracking, timeout: Duration) -> Self {
        Self {
            repositories: Repositories::new(timeout),
            tracking,
            timeout,
        }
    }

    pub async fn resolve(
        &self,
        plan: &Plan,
        mut snapshot: Snapshot,
        setting: &Setting,
    ) -> Result<Snapshot, Error> {
        for source in &mut snapshot.sources {
            self.pin(plan, source, setting).await?;
        }
        Ok(snapshot)
    }

    async fn pin(
        &self,
        plan: &Plan,
        source: &mut AppSource,
        setting: &Setting,
    ) -> Result<(), Error> {
        if source.is_pinned() {
            return Ok(());
        }
        let login = setting
            .credentials
            .login(source.repository(), &plan.project)?;
        source.revision = if source.is_chart() {
            let (_scratch, chart) = charts::pull(source, &login, self.timeout).await?;
            let metadata = chart.read_yaml(&chart.root().join(helm::CHART_FILE))?;
            metadata
                .get("version")
                .and_then(Value::as_str)
                .unwrap_or(&source.revision)
                .to_owned()
        } else {
            self.repositories
                .turn(source.repository(), &login)
                .await?
                .resolve(&source.revision)
                .await?
        };
        Ok(())
    }

    /// Also returns the snapshot, with the other repositories' revisions resolved.
    pub async fn render_local(
        &self,
        plan: &Plan,
        mut snapshot: Snapshot,
        setting: &Setting,
        directory: &Path,
    ) -> Result<(Snapshot, Vec<String>), Error> {
        let local = Local::copy(directory, &snapshot, self.timeout).await?;
        for source in &mut snapshot.sources {
            if local.stands_for(source) {
                LOCAL_REVISION.clone_into(&mut source.revision);
            } else {
                self.pin(plan, source, setting).await?;
            }
        }
        let texts = self.render(plan, &snapshot, setting, Some(&local)).await?;
        Ok((snapshot, texts))
    }

    pub async fn render(
        &self,
        plan: &Plan,
        snapshot: &Snapshot,
        setting: &Setting,
        local: Option<&Local>,
    ) -> Result<Vec<String>, Error> {
        if plan.uses_plugin {
            return Err(plugin());
        }
        if snapshot.sources.is_empty() {
            return Err(Error::Invalid("the Application has no source".to_owned()));
        }
        let render = Render {
            plan,
            snapshot,
            setting,
            timeout: self.timeout,
            repositories: &self.repositories,
            local,
        };
        let mut objects = Vec::new();
        for source in &snapshot.sources {
            objects.extend(render.source(source).await?);
        }
        let (name, destination, tracking) = (
            plan.name.clone(),
            snapshot.namespace.clone(),
            self.tracking.clone(),
        );
        let to_text = move |mut object: Value| {
            stamp(&mut object, &name, &destination, &tracking);
            object.to_string()
        };
        offload(|| Ok(objects.into_iter().map(to_text).collect())).await
    }
}

impl Render<'_> {
    async fn source(&self, source: &AppSource) -> Result<Vec<Value>, Error> {
        let declared = read_spec(source.to_value())?;
        if declared.plugin.is_some() {
            return Err(plugin());
        }
        let only_lends_values =
            declared.path.is_empty() && !source.is_chart() && !declared.reference.is_empty();
        if only_lends_values && self.plan.has_source_list {
            return Ok(Vec::new());
        }
        let (place, spec) = self.place(source, &declared).await?;
        let has = |name: &str| place.directory.join(name).is_file();
        match (spec.helm, spec.kustomize, spec.directory) {
            _ if spec.plugin.is_some() => Err(plugin()),
            (Some(options), None, None) => {
                helm::template(*self, source, &declared, place, &options).await
            }
            (None, Some(options), None) => kustomize::build(*self, place, options).await,
            (None, None, None) if kustomize::FILES.into_iter().any(has) => {
                kustomize::build(*self, place, Kustomize::default()).await
            }
            (None, None, None) if has(helm::CHART_FILE) => {
                helm::template(*self, source, &declared, place, &Helm::default()).await
            }
            (None, None, options) => {
                offload(move || {
                    directory::read(
                        &place.files.tree,
                        &place.directory,
                        &options.unwrap_or_default(),
                    )
                })
                .await
            }
            _ => Err(Error::Invalid(
                "a source has settings for more than one of helm, kustomize and directory"
                    .to_owned(),
            )),
        }
    }

    /// The source's directory, and its settings after the overrides that lie there.
    pub async fn place(
        &self,
        source: &AppSource,
        declared: &SourceSpec,
    ) -> Result<(Place, SourceSpec), Error> {
        let files = self.files(source).await?;
        let tree = &files.tree;
        let path = if source.is_chart() {
            ""
        } else {
            &declared.path
        };
        let directory = tree.resolve(tree.root(), path)?;
        if !directory.is_dir() {
            return Err(Error::Invalid(format!(
                "the repository has no directory {}",
                named(path)
            )));
        }
        let mut settings = source.to_value();
        for name in [
            ".argocd-source.yaml".to_owned(),
            format!(".argocd-source-{}.yaml", self.plan.name.as_str()),
        ] {
            let path = tree.resolve(&directory, &name)?;
            if path.is_file()
                && let overrides @ Value::Object(_) = tree.read_yaml(&path)?
            {
                json_patch::merge(&mut settings, &overrides);
            }
        }
        let environment = Environment::new(self.plan, self.snapshot, source, &declared.path);
        Ok((
            Place {
                files,
                directory,
                environment,
            },
            read_spec(settings)?,
        ))
    }

    /// Never ask for these while holding another source's: both may be in one repository.
    pub async fn files(&self, source: &AppSource) -> Result<Files, Error> {
        if let Some(local) = self.local.filter(|local| local.stands_for(source)) {
            return Ok(Files {
                tree: local.tree.clone(),
                turn: None,
                _unpacked: None,
            });
        }
        let login = self
            .setting
            .credentials
            .login(source.repository(), &self.plan.project)?;
        if source.is_chart() {
            let (scratch, tree) = charts::pull(source, &login, self.timeout).await?;
            return Ok(Files {
                tree,
                turn: None,
                _unpacked: Some(scratch),
            });
        }
        let mut turn = self.repositories.turn(source.repository(), &login).await?;
        Ok(Files {
            tree: turn.check_out(&source.revision).await?,
            turn: Some(turn),
            _unpacked: None,
        })
    }

    /// The source that a path such as `$values/prod.yaml` starts in, and the rest of the path.
    pub fn referenced<'p>(&self, path: &'p str) -> Option<(&AppSource, &'p str)> {
        let (name, rest) = path.strip_prefix('$')?.split_once('/')?;
        let is_named =
            |source: &&AppSource| source.to_value().get("ref").is_some_and(|it| it == name);
        Some((self.snapshot.sources.iter().find(is_named)?, rest))
    }

    /// The version and the APIs to render for: the source's own, else the cluster's.
    pub fn capabilities<'a>(
        &'a self,
        version: &'a str,
        apis: &'a [String],
    ) -> (&'a str, &'a [String]) {
        let version = if version.is_empty() {
            &self.setting.kube_version
        } else {
            version
        };
        // Argo CD drops a distribution's suffix, with which a chart's `kubeVersion` would see a pre-release.
        let version = version
            .trim_start_matches('v')
            .split(['-', '+'])
            .next()
            .unwrap_or_default();
        (
            version,
            if apis.is_empty() {
                &self.setting.api_versions
            } else {
                apis
            },
        )
    }
}

impl Place {
    pub fn program(&self, what: &'static str, timeout: Duration) -> Program {
        let login = self
            .files
            .turn
            .iter()
            .flat_map(|turn| turn.variables().iter().cloned());
        Program::new(what, &self.directory, timeout).envs(login)
    }

    /// To be called before a program changes the files.
    pub fn soil(&mut self) {
        if let Some(turn) = &mut self.files.turn {
            turn.soil();
        }
    }
}

/// The objects in a program's output.
pub async fn objects(output: Vec<u8>) -> Result<Vec<Value>, Error> {
    let invalid = |cause| {
        Error::Invalid(format!(
            "the rendered manifests are not valid YAML: {cause}"
        ))
    };
    offload(move || yaml::read_objects(&output).map_err(invalid)).await
}

fn read_spec(settings: Value) -> Result<SourceSpec, Error> {
    let invalid = |_| {
        Error::Invalid(
            "a source's settings, or its .argocd-source.yaml, have a field of the wrong type"
                .to_owned(),
        )
    };
    serde_json::from_value(settings).map_err(invalid)
}

fn plugin() -> Error {
    Error::Unsupported("a config management plugin".to_owned())
}
