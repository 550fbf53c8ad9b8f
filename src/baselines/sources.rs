//! Asks Argo CD, the cluster or Git for Applications and their manifests, past the store.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use arc_swap::ArcSwap;
use kube::Client;
use serde_json::Value;

use super::{Config, SourceConfig, application_in_cluster, in_cluster};
use crate::argo::{AppName, Application, Installation, Snapshot};
use crate::argocd::Argocd;
use crate::render::{Error, Git, GitConfig, Manifests, Plan, Renderer, WorkingCopy, offload};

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
    /// What [`Sources::fork_point`] found.
    Snapshot(&'a Snapshot),
}

pub struct Sources {
    /// Without it, manifests come from `git`, and Applications from the cluster.
    pub(super) argocd: Option<Argocd>,
    pub(super) git: Git,
    config: Arc<Config>,
    installation: Arc<ArcSwap<Installation>>,
    client: Client,
}

impl Sources {
    pub(super) fn new(
        config: &Arc<Config>,
        installation: &Arc<ArcSwap<Installation>>,
        client: &Client,
    ) -> Result<Self, Error> {
        let (argocd, git) = match &config.source {
            SourceConfig::Applied => (None, GitConfig::default()),
            SourceConfig::Git(git) => (None, *git),
            SourceConfig::Argocd(argocd) => {
                (Some(Argocd::new(argocd.clone(), config.timeout)?), GitConfig::default())
            }
        };
        let cluster = if config.has_no_cluster { None } else { Some(client.clone()) };
        Ok(Self {
            argocd,
            git: Git::new(Arc::clone(installation), config.timeout, git, cluster),
            config: Arc::clone(config),
            installation: Arc::clone(installation),
            client: client.clone(),
        })
    }

    /// Every Application that the user may read, of whichever cluster.
    pub async fn all_applications(&self) -> Result<Vec<Application>, Error> {
        match &self.argocd {
            Some(argocd) => argocd.applications().await,
            None => {
                in_cluster::read_all(
                    &self.client,
                    &self.installation.load_full(),
                    in_cluster::APPLICATIONS,
                    "the Applications",
                )
                .await
            }
        }
    }

    pub async fn application_sets(&self) -> Result<Vec<Value>, Error> {
        match &self.argocd {
            Some(argocd) => argocd.application_sets().await,
            None => {
                in_cluster::read_all(
                    &self.client,
                    &self.installation.load_full(),
                    "applicationsets",
                    "the ApplicationSets",
                )
                .await
            }
        }
    }

    /// One Application as it is now, from Argo CD's API if that is the source, else from the cluster.
    pub async fn application(&self, name: &AppName) -> Result<Application, Error> {
        match &self.argocd {
            Some(argocd) => argocd.application(name).await,
            None => {
                application_in_cluster(&self.client, name, &self.installation.load_full().namespace)
                    .await
            }
        }
    }

    /// Renders `application`, unless the source is `argocd` and that is what Argo CD last compared.
    /// Only Secrets from Argo CD are masked. `None` if it was never synced.
    pub async fn manifests(
        &self,
        application: &Application,
        at: At<'_>,
    ) -> Result<Option<Manifests>, Error> {
        let plan = self.plan(application);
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
                let renderer = self.git.renderer(&plan).await?;
                let (snapshot, texts) = renderer.render_local(&plan, editable(), directory).await?;
                return offload(|| Manifests::new(snapshot, texts)).await.map(Some);
            }
        };
        self.manifests_of(&plan, snapshot).await.map(Some)
    }

    /// Where a proposed change left `head`: the merge base, for each source in Git. `local` is the
    /// working copy that `proposed` came from, if it did. This runs `git`, whatever the source.
    pub async fn fork_point(
        &self,
        application: &Application,
        proposed: &Snapshot,
        head: &Snapshot,
        local: Option<&Path>,
    ) -> Result<Snapshot, Error> {
        let plan = self.plan(application);
        let renderer = self.git.renderer(&plan).await?;
        renderer.fork_point(&plan, proposed, head.clone(), local).await
    }

    /// Renders `snapshot` here, whatever the source: Argo CD knows nothing of a proposed spec.
    pub async fn declared(
        &self,
        application: &Application,
        snapshot: Snapshot,
    ) -> Result<Manifests, Error> {
        let (renderer, plan) = self.renderer(application).await?;
        let snapshot = renderer.resolve(&plan, snapshot).await?;
        let texts = renderer.render(&plan, &snapshot, None).await?;
        offload(|| Manifests::new(snapshot, texts)).await
    }

    pub async fn renderer(&self, application: &Application) -> Result<(Renderer, Plan), Error> {
        let plan = self.plan(application);
        Ok((self.git.renderer(&plan).await?, plan))
    }

    pub async fn working_copy(&self, directory: &Path) -> Result<WorkingCopy, Error> {
        WorkingCopy::open(directory, self.config.timeout).await
    }

    pub fn plan(&self, application: &Application) -> Plan {
        Plan::new(application, self.config.source.kind(), &self.installation.load())
    }

    async fn resolved(&self, plan: &Plan, snapshot: Snapshot) -> Result<Snapshot, Error> {
        if self.argocd.is_none() {
            return self.git.resolve(plan, snapshot).await;
        }
        Ok(self.git.try_to_resolve(plan, snapshot).await)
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
