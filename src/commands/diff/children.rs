//! An Application that another one declares, before and with the proposed change.

use std::path::Path;

use serde_json::Value;

use crate::argo::application::AppSource;
use crate::argo::{AppName, Application, Snapshot};
use crate::baselines::{At, Sources};
use crate::object::ObjectRef;
use crate::render::{Error, LOCAL_REVISION, Manifest, Manifests, host_and_path};

/// How the proposed change moves one branch.
#[derive(Clone)]
pub struct BranchMove {
    repository: String,
    branch: String,
    base: String,
    proposed: String,
}

impl BranchMove {
    pub fn between([base, proposed]: [&Snapshot; 2]) -> Vec<Self> {
        let pairs = base.sources.iter().zip(&proposed.sources);
        let moved =
            pairs.filter(|(base, proposed)| !base.is_chart() && base.revision != proposed.revision);
        let branch_move = |(base, proposed): (&AppSource, &AppSource)| Self {
            repository: host_and_path(base.repository()),
            branch: base.target_revision().to_owned(),
            base: base.revision.clone(),
            proposed: proposed.revision.clone(),
        };
        moved.map(branch_move).collect()
    }

    fn moves(&self, source: &AppSource) -> bool {
        !source.is_chart()
            && !source.is_pinned()
            && host_and_path(source.repository()) == self.repository
            && may_be_same_branch(source.target_revision(), &self.branch)
    }
}

/// `HEAD` is taken for the other, unless that is named like a release.
pub fn may_be_same_branch(a: &str, b: &str) -> bool {
    let [a, b] = [a, b].map(|it| it.trim_start_matches("refs/heads/"));
    let is_head = |it: &str| it.is_empty() || it == "HEAD";
    let is_version =
        |it: &str| it.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit());
    a == b || (is_head(a) && !is_version(b)) || (is_head(b) && !is_version(a))
}

#[derive(Clone)]
pub struct ChildApplication<'a> {
    pub name: AppName,
    pub parent: AppName,
    pub before: Option<Application>,
    pub after: Option<Application>,
    pub moves: Vec<BranchMove>,
    /// The working copy that the change is, if it is one.
    pub local: Option<&'a Path>,
}

impl<'a> ChildApplication<'a> {
    /// `home` is Argo CD's namespace. An error says why there is nothing to render.
    pub fn of(
        (object, sides): (&ObjectRef, [Option<&Manifest>; 2]),
        (parent, home): (&AppName, &str),
        moves: &[BranchMove],
        local: Option<&'a Path>,
    ) -> Result<Option<Self>, &'static str> {
        let read = |manifest: &Manifest| {
            let mut value: Value = serde_json::from_str(&manifest.text).ok()?;
            value.as_object_mut()?.remove("status");
            let mut application: Application = serde_json::from_value(value).ok()?;
            application.metadata.namespace.clone_from(&object.namespace);
            Some(application)
        };
        let [before, after] =
            sides.map(|it| it.map(|it| read(it).ok_or("it is no valid Application")).transpose());
        let (before, after) = (before.ok().flatten(), after?);
        let cascades = |it: &Application| {
            it.metadata.finalizers.iter().any(|it| it.starts_with("resources-finalizer"))
        };
        match (&before, &after) {
            (None, None) => Ok(None),
            (Some(before), None) if !cascades(before) => {
                Err("it has no finalizer, so its objects stay when it is deleted")
            }
            _ => Ok(Some(Self {
                name: AppName::qualified(&object.namespace, &object.name, home),
                parent: parent.clone(),
                moves: moves.to_vec(),
                before,
                after,
                local,
            })),
        }
    }

    /// Whether the change alters what it renders from, and how.
    pub fn is_redeclared(&self) -> bool {
        self.before.as_ref().map(Application::editable)
            != self.after.as_ref().map(Application::editable)
    }

    /// Whether it has a source on a branch that the change moves.
    pub fn follows_moved_branch(&self) -> bool {
        let sources = self.after.iter().flat_map(|it| it.editable().sources);
        sources.into_iter().any(|source| self.moves.iter().any(|it| it.moves(&source)))
    }

    /// Before and with the change.
    pub async fn manifests(&self, sources: &Sources) -> Result<[Option<Manifests>; 2], Error> {
        let mut sides = [None, None];
        if let Some(before) = &self.before {
            sides[0] = Some(
                sources.declared(before, self.on_moved_branches(before, |it| &it.base)).await?,
            );
        }
        if let Some(after) = &self.after {
            let snapshot = self.on_moved_branches(after, |it| &it.proposed);
            let is_local = snapshot.sources.iter().any(|it| it.revision == LOCAL_REVISION);
            sides[1] = match self.local {
                Some(directory) if is_local => {
                    sources.manifests(after, At::Local(directory)).await?
                }
                _ => Some(sources.declared(after, snapshot).await?),
            };
        }
        Ok(sides)
    }

    fn on_moved_branches(
        &self,
        application: &Application,
        side: fn(&BranchMove) -> &String,
    ) -> Snapshot {
        let mut snapshot = application.editable();
        for source in &mut snapshot.sources {
            if let Some(branch_move) = self.moves.iter().find(|it| it.moves(source)) {
                source.revision.clone_from(side(branch_move));
            }
        }
        snapshot
    }
}
