//! `driftlock diff`: what a change does to each Application that it reaches, apart from everything
//! else that differs.

mod affected;
mod application_sets;
mod changes;
mod children;
mod comparison;
mod difference;
mod live;
mod revisions;
mod validity;

use std::collections::{HashSet, VecDeque};

use serde::Serialize;
use tokio::sync::OnceCell;

use super::{Error, Extent, Gap, Inspector};
use crate::argo::{AppName, Application};
use crate::baselines::At;
use crate::json::text::printable;
use crate::render;
use affected::ChangedFiles;
pub use application_sets::SetChange;
use children::{BranchMove, ChildApplication};
pub use comparison::ApplicationDiff;
pub use difference::{ChangedObject, Difference, Explanation, InvalidField};
pub use revisions::ComparedRevisions;
use revisions::Revisions;

pub struct DiffRequest<'a> {
    /// Empty for those that the working copy changes.
    pub names: Vec<AppName>,
    pub proposal: Option<At<'a>>,
    /// The branch that the change is for. Without it, any branch.
    pub into: Option<&'a str>,
    /// Whether the destination's objects are looked at.
    pub is_live: bool,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Diff {
    /// The named ones, and each other one whose manifests the change alters.
    pub applications: Vec<ApplicationDiff>,
    pub application_sets: Vec<SetChange>,
    /// The Applications that could not be compared at all.
    pub not_scanned: Vec<Gap>,
    pub warnings: Vec<String>,
}

struct DiffBuilder<'a> {
    inspector: &'a Inspector,
    request: &'a DiffRequest<'a>,
    files: OnceCell<ChangedFiles<'a>>,
    named: Vec<Application>,
    children: VecDeque<ChildApplication<'a>>,
    diff: Diff,
}

impl Diff {
    pub async fn of(inspector: &Inspector, request: &DiffRequest<'_>) -> Result<Self, Error> {
        let mut named = Vec::new();
        for name in &request.names {
            named.push(inspector.sources.application(name).await?);
        }
        let (files, children, diff) = Default::default();
        let mut builder = DiffBuilder { inspector, request, files, named, children, diff };
        let mut roots = builder.named.clone();
        if let Some(files) = builder.files(request.names.is_empty()).await? {
            roots = files.affected_applications().await?;
            let (sets, warning) = application_sets::reached_by(inspector, files).await;
            builder.diff.application_sets = sets;
            builder.diff.warnings.extend(warning);
        }
        for application in &roots {
            builder.root(application).await?;
        }
        // An Application may declare itself, or one of its ancestors.
        let mut followed = HashSet::new();
        while let Some(child) = builder.children.pop_front() {
            if followed.insert(child.name.clone()) {
                builder.child(&child).await;
            }
        }
        Ok(builder.diff)
    }
}

impl<'a> DiffBuilder<'a> {
    /// `None` unless they are wanted, and the change is a working copy.
    async fn files(&self, is_wanted: bool) -> Result<Option<&ChangedFiles<'a>>, Error> {
        let (true, Some(At::Local(directory))) = (is_wanted, self.request.proposal) else {
            return Ok(None);
        };
        let open = || ChangedFiles::open(self.inspector, directory, &self.named, self.request.into);
        self.files.get_or_try_init(open).await.map(Some)
    }

    async fn root(&mut self, application: &Application) -> Result<(), Error> {
        let name = application.name(&self.inspector.baselines.installation().namespace);
        let root = self.files.get().map(|it| it.copy.root.clone());
        let proposal = root.as_deref().map(At::Local).or(self.request.proposal);
        match Revisions::read(self.inspector, application, proposal).await {
            Ok(revisions) => {
                let moves = revisions.proposal().map(BranchMove::between).unwrap_or_default();
                self.add((&name, application, true), &revisions, None, &moves).await;
            }
            Err(error) if self.request.names.len() == 1 => return Err(error),
            Err(error) => self.add_gap(name, &error),
        }
        Ok(())
    }

    async fn child(&mut self, child: &ChildApplication<'a>) {
        let application = match self.inspector.sources.application(&child.name).await {
            Ok(application) => Some(application),
            Err(render::Error::UnknownApplication(_)) => None,
            Err(error) => return self.add_gap(child.name.clone(), &error.into()),
        };
        let files = self.files(true).await.ok().flatten();
        if !child.is_redeclared() {
            let is_parent =
                |it: &Application| it.status.resources.iter().any(|it| it.kind == "Application");
            let is_reached = match (files, &application) {
                // Those were all looked at from the start.
                (_, Some(_)) if self.request.names.is_empty() => false,
                _ if self.request.names.contains(&child.name) => false,
                (Some(files), Some(it)) if !is_parent(it) => files.affects(it).await,
                _ => child.follows_moved_branch(),
            };
            if !is_reached {
                return;
            }
        }
        let root = files.map(|it| it.copy.root.clone());
        let child = ChildApplication { local: root.as_deref().or(child.local), ..child.clone() };
        match Revisions::of_child(self.inspector, application.as_ref(), &child).await {
            Ok(revisions) => {
                let declared = child.after.as_ref().or(child.before.as_ref());
                let Some(known) = application.as_ref().or(declared) else { return };
                let about = (&child.name, known, application.is_some());
                self.add(about, &revisions, Some(&child.parent), &child.moves).await;
            }
            Err(error) => self.add_gap(child.name.clone(), &error),
        }
    }

    async fn add(
        &mut self,
        about @ (name, ..): (&AppName, &Application, bool),
        revisions: &Revisions,
        parent: Option<&AppName>,
        moves: &[BranchMove],
    ) {
        let mut comparison =
            ApplicationDiff::of(self.inspector, about, revisions, self.request.is_live).await;
        comparison.parent = parent.filter(|it| *it != name).cloned();
        let local = if let Some(At::Local(directory)) = self.request.proposal {
            Some(directory)
        } else {
            None
        };
        let home = &self.inspector.baselines.installation().namespace;
        for versions in revisions.objects().filter(|it| it.object.group() == "argoproj.io") {
            let sides = [versions.base, versions.proposed];
            match versions.object.kind.as_str() {
                "Application" => {
                    match ChildApplication::of((versions.object, sides), (name, home), moves, local)
                    {
                        Ok(child) => self.children.extend(child),
                        Err(reason) => {
                            comparison.warnings.push(format!("{}: {reason}", versions.object));
                        }
                    }
                }
                "ApplicationSet" => {
                    let set =
                        application_sets::redeclared(self.inspector, versions.object, sides).await;
                    self.diff.application_sets.extend(set);
                }
                _ => {}
            }
        }
        // What its parent proposes includes what its own files do.
        let all = &mut self.diff.applications;
        let position = all.iter().position(|it| it.application == *name);
        let place = position.map_or(all.len()..all.len(), |at| at..at + 1);
        let is_shown = self.request.names.contains(name) || !comparison.this_change.is_empty();
        all.splice(place, is_shown.then_some(comparison));
    }

    fn add_gap(&mut self, application: AppName, error: &Error) {
        let reason = printable(&error.to_string()).into_owned();
        self.diff.not_scanned.push(Gap::new(Extent::Application { application }, reason));
    }
}
