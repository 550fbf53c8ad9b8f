//! One Application's manifests at a revision of the caller's choice, for comparing them.

use std::collections::BTreeSet;
use std::path::Path;

use super::Baselines;
use crate::argo::{Application, Snapshot};
use crate::render::{Error, Manifests, Plan, Renderer, WorkingCopy, offload};

#[derive(Clone, Copy)]
pub enum At<'a> {
    LastSynced,
    /// Where its branches stand now, which Argo CD may not have seen yet.
    Head,
    /// A branch, tag, commit or chart version. It replaces the revision of the source at this
    /// position, counted from 1, or else of the sources in the Application's one Git repository.
    Revision(&'a str, Option<usize>),
    /// A working copy of that repository, or a directory in one.
    Local(&'a Path),
    /// What [`Baselines::fork_point`] found.
    Snapshot(&'a Snapshot),
}

/// Renders that bypass the store.
#[derive(Clone, Copy)]
pub struct Revisions<'a>(pub &'a Baselines);

impl Revisions<'_> {
    /// Renders `application`, unless the source is `argocd` and that is what Argo CD last compared.
    /// Only Secrets from Argo CD are masked. `None` if it was never synced.
    pub async fn manifests(
        self,
        application: &Application,
        at: At<'_>,
    ) -> Result<Option<Manifests>, Error> {
        let (plan, fetcher) = (self.plan(application), &self.0.fetcher);
        let editable = || application.editable();
        let snapshot = match at {
            At::LastSynced => match plan.synced.clone() {
                Some(synced) => synced,
                None => return Ok(None),
            },
            At::Snapshot(snapshot) => snapshot.clone(),
            At::Head => self.resolved(&plan, editable()).await?,
            At::Revision(revision, position) => {
                self.resolved(&plan, revised(editable(), revision, position)?).await?
            }
            At::Local(directory) => {
                let renderer = fetcher.git.renderer(&plan).await?;
                let (snapshot, texts) = renderer.render_local(&plan, editable(), directory).await?;
                return offload(|| Manifests::new(snapshot, texts)).await.map(Some);
            }
        };
        fetcher.manifests(&plan, snapshot).await.map(Some)
    }

    /// Where a proposed change left `head`: the merge base, for each source in Git. `local` is the
    /// working copy that `proposed` came from, if it did. This runs `git`, whatever the source.
    pub async fn fork_point(
        self,
        application: &Application,
        proposed: &Snapshot,
        head: &Snapshot,
        local: Option<&Path>,
    ) -> Result<Snapshot, Error> {
        let plan = self.plan(application);
        let renderer = self.0.fetcher.git.renderer(&plan).await?;
        renderer.fork_point(&plan, proposed, head.clone(), local).await
    }

    /// Renders `snapshot` here, whatever the source: Argo CD knows nothing of a proposed spec.
    pub async fn declared(
        self,
        application: &Application,
        snapshot: Snapshot,
    ) -> Result<Manifests, Error> {
        let (renderer, plan) = self.renderer(application).await?;
        let snapshot = renderer.resolve(&plan, snapshot).await?;
        let texts = renderer.render(&plan, &snapshot, None).await?;
        offload(|| Manifests::new(snapshot, texts)).await
    }

    pub async fn renderer(self, application: &Application) -> Result<(Renderer, Plan), Error> {
        let plan = self.plan(application);
        Ok((self.0.fetcher.git.renderer(&plan).await?, plan))
    }

    pub async fn working_copy(self, directory: &Path) -> Result<WorkingCopy, Error> {
        WorkingCopy::open(directory, self.0.config.timeout).await
    }

    pub fn plan(self, application: &Application) -> Plan {
        Plan::new(application, self.0.config.source.kind(), &self.0.installation())
    }

    async fn resolved(self, plan: &Plan, snapshot: Snapshot) -> Result<Snapshot, Error> {
        if self.0.fetcher.argocd.is_none() {
            return self.0.fetcher.git.resolve(plan, snapshot).await;
        }
        Ok(self.0.fetcher.git.try_to_resolve(plan, snapshot).await)
    }
}

fn revised(
    mut snapshot: Snapshot,
    revision: &str,
    position: Option<usize>,
) -> Result<Snapshot, Error> {
    let count = snapshot.sources.len();
    let repositories: BTreeSet<_> =
        snapshot.sources.iter().filter_map(crate::render::git_repository).collect();
    if !position.map_or(count == 1 || repositories.len() == 1, |it| (1..=count).contains(&it)) {
        return Err(Error::Invalid(format!(
            "the Application has {count} sources: say which the revision is for, from 1 to {count}"
        )));
    }
    for (index, source) in snapshot.sources.iter_mut().enumerate() {
        if position.map_or(count == 1 || !source.is_chart(), |it| it == index + 1) {
            revision.clone_into(&mut source.revision);
        }
    }
    Ok(snapshot)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_revision_is_for_the_one_git_repository_unless_a_position_is_given() {
        let chart = json!({"repoURL": "https://charts.example.com", "chart": "web", "targetRevision": "1.0.0"});
        let git = |name| json!({"repoURL": format!("https://git.example.com/{name}"), "targetRevision": "main"});
        let revisions = |sources: &[serde_json::Value], position| {
            let sources = sources.iter().cloned().map(Into::into).collect();
            let snapshot = revised(Snapshot { sources, namespace: String::new() }, "x", position);
            snapshot.map_or_else(|error| error.to_string(), |it| it.revisions().join(" "))
        };
        assert_eq!(revisions(std::slice::from_ref(&chart), None), "x");
        assert_eq!(revisions(&[chart.clone(), git("a"), git("a.git")], None), "1.0.0 x x");
        assert_eq!(revisions(&[chart, git("a")], Some(1)), "x main");
        assert!(revisions(&[git("a"), git("b")], None).contains("from 1 to 2"));
        assert!(revisions(&[git("a")], Some(2)).contains("from 1 to 1"));
    }
}
