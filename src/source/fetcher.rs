//! Brings one Application's baseline up to date, from whichever source is configured.

use std::sync::Arc;

use super::argocd::Argocd;
use super::git::Git;
use super::known::Plan;
use super::manifest::Manifests;
use super::packed::Packer;
use super::rendition::Rendition;
use super::store::{Fetched, Job};
use super::{Error, offload};
use crate::argo::Snapshot;

pub struct Fetcher {
    /// Without it, everything comes from `git`.
    pub argocd: Option<Argocd>,
    pub git: Git,
    pub packer: Arc<Packer>,
}

impl Fetcher {
    pub async fn fetch(&self, job: &Job) -> Result<Fetched, Error> {
        let plan = &job.plan;
        let mut held = job.held.clone();
        let target = self
            .rendition(plan, self.pinned_target(plan).await?, &held)
            .await?;
        held.push(Arc::clone(&target));
        let is_at_hand = |synced: &&Snapshot| {
            self.can_render(plan, synced) || held.iter().any(|it| it.snapshot == **synced)
        };
        let synced = plan
            .synced
            .as_ref()
            .filter(|synced| **synced != target.snapshot);
        let synced = match synced.filter(is_at_hand) {
            Some(synced) => self.rendition(plan, synced.clone(), &held).await.map(Some),
            None => Ok(None),
        };
        Ok(Fetched {
            target,
            synced: synced.map_err(|cause| Error::LastSync(Box::new(cause))),
        })
    }

    /// Where Argo CD has resolved no revision, only the git source can.
    async fn pinned_target(&self, plan: &Plan) -> Result<Snapshot, Error> {
        if self.argocd.is_some() && !plan.target.is_pinned() {
            return Err(Error::Unresolved);
        }
        self.git.resolve(plan, plan.target.clone()).await
    }

    /// Argo CD's API renders only the present spec, and under the hydrator only from the dry source.
    pub fn can_render(&self, plan: &Plan, snapshot: &Snapshot) -> bool {
        self.argocd.is_none() || (!plan.is_hydrated && snapshot.renders_like(&plan.target))
    }

    pub async fn manifests(&self, plan: &Plan, snapshot: Snapshot) -> Result<Manifests, Error> {
        let texts = match &self.argocd {
            Some(argocd) if plan.is_hydrated && snapshot == plan.target => {
                argocd.compared(plan).await?
            }
            Some(argocd) => argocd.manifests(plan, &snapshot).await?,
            None => self.git.render(plan, &snapshot).await?,
        };
        offload(|| Manifests::new(snapshot, texts)).await
    }

    async fn rendition(
        &self,
        plan: &Plan,
        snapshot: Snapshot,
        held: &[Arc<Rendition>],
    ) -> Result<Arc<Rendition>, Error> {
        if let Some(same) = held.iter().find(|held| held.snapshot == snapshot) {
            return Ok(Arc::clone(same));
        }
        let manifests = self.manifests(plan, snapshot).await?;
        let (held, packer) = (held.to_vec(), Arc::clone(&self.packer));
        let pack = move || Rendition::new(manifests, &held, &packer).ok_or(Error::Interrupted);
        offload(pack).await.map(Arc::new)
    }
}
