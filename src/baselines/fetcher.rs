//! Brings one Application's baseline up to date, from Argo CD's API or by rendering its repository.
//!
//! A baseline is Git's manifests at two snapshots (sources at given revisions): the target, which Argo CD
//! compares the cluster with, and the last sync. `held` are the earlier renders, which are reused if they
//! fit.

use std::sync::Arc;

use super::Sources;
use super::rendered::Rendered;
use super::store::{Fetched, Job};
use crate::argo::Snapshot;
use crate::render::{Error, Manifests, Plan, fingerprint, offload};

impl Sources {
    pub(super) async fn fetch(&self, job: &Job) -> Result<Fetched, Error> {
        let plan = &job.plan;
        let mut held = job.held.clone();
        let snapshot = self.pinned_target(plan).await?;
        // While the cluster does not answer, nothing says that an earlier render is outdated.
        let earlier = held.iter().find(|it| it.snapshot == snapshot);
        let circumstances = (self.circumstances(plan).await)
            .or_else(|error| earlier.map(|it| it.circumstances).ok_or(error))?;
        let is_same =
            |it: &&Arc<Rendered>| it.snapshot == snapshot && it.circumstances == circumstances;
        let target = match held.iter().find(is_same) {
            Some(same) => Arc::clone(same),
            None => self.render(plan, snapshot, circumstances, &held).await?,
        };
        held.push(Arc::clone(&target));
        let synced = match plan.synced.as_ref().filter(|synced| **synced != target.snapshot) {
            Some(synced) => self.last_sync(plan, synced, circumstances, &held).await,
            None => Ok(None),
        };
        Ok(Fetched {
            target,
            synced: synced.map_err(|cause| Error::LastSync(Box::new(cause))),
            is_lasting: self.argocd.is_some(),
        })
    }

    /// The manifests of the last sync. An earlier render is preferred even if settings have changed, since it
    /// is closer to what was synced. Without one, this is `None` for Argo CD's API, which has only its last
    /// comparison, and for a snapshot that driftlock cannot render.
    async fn last_sync(
        &self,
        plan: &Plan,
        synced: &Snapshot,
        circumstances: u64,
        held: &[Arc<Rendered>],
    ) -> Result<Option<Arc<Rendered>>, Error> {
        let earlier = held.iter().find(|it| it.snapshot == *synced);
        if earlier.is_some() || self.argocd.is_some() {
            return Ok(earlier.cloned());
        }
        match self.render(plan, synced.clone(), circumstances, held).await {
            Err(Error::Unsupported(_)) => Ok(None),
            rendered => rendered.map(Some),
        }
    }

    /// A hash of what a render depends on besides the snapshot. When it changes, the target is fetched again.
    async fn circumstances(&self, plan: &Plan) -> Result<u64, Error> {
        let setting = match self.argocd {
            Some(_) => None,
            None => Some(self.git.renderer(plan).await?.fingerprint()),
        };
        Ok(fingerprint((&plan.project, plan.uses_plugin, setting)))
    }

    /// The target, with commits or chart versions for its revisions. With Argo CD's API, Argo CD must have
    /// resolved them. Otherwise the repository is asked.
    async fn pinned_target(&self, plan: &Plan) -> Result<Snapshot, Error> {
        if self.argocd.is_some() && (plan.has_failed_comparison || !plan.target.is_pinned()) {
            return Err(Error::Unresolved);
        }
        self.git.resolve(plan, plan.target.clone()).await
    }

    /// Argo CD's API has only what it last compared. Every other snapshot is rendered here.
    pub(super) async fn manifests_of(
        &self,
        plan: &Plan,
        snapshot: Snapshot,
    ) -> Result<Manifests, Error> {
        let is_compared = snapshot == plan.target && snapshot.is_pinned();
        let texts = match &self.argocd {
            Some(argocd) if is_compared && !plan.has_failed_comparison => {
                argocd.compared(plan).await?
            }
            _ => self.git.renderer(plan).await?.render(plan, &snapshot, None).await?,
        };
        offload(|| Manifests::new(snapshot, texts)).await
    }

    async fn render(
        &self,
        plan: &Plan,
        snapshot: Snapshot,
        circumstances: u64,
        held: &[Arc<Rendered>],
    ) -> Result<Arc<Rendered>, Error> {
        let manifests = self.manifests_of(plan, snapshot).await?;
        let held = held.to_vec();
        let pack = move || Rendered::new(manifests, circumstances, &held).ok_or(Error::Interrupted);
        offload(pack).await.map(Arc::new)
    }
}
