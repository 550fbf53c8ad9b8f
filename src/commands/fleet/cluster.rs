//! One of Argo CD's clusters: its Applications, whether it answers, and the CRDs that they hold there.
//!
//! Argo CD's API serves no schemas, so a custom kind's schema is read from the Application that deploys
//! its CRD. That Application is the CRD's holder.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OnceCell;
use tokio::time::timeout;

use crate::app_scan::{ClusterFacts, crd_groups, crd_schema, is_outage, probe_object, read_answer};
use crate::argo::application::Destination;
use crate::argo::{AppName, Application, identify, is_argos_own, is_named};
use crate::argocd::Argocd;
use crate::object::{GroupKind, Schema};
use crate::render::RegisteredCluster;
use crate::render::{Error, offload};

/// Argo CD waits 30 seconds for a cluster that drops its packets.
const PROBE_TIMEOUT: Duration = Duration::from_secs(20);
/// How many objects `is_away` tries to read. One failure proves little: the object may have been deleted,
/// be out of the user's reach, or be of an API that is down.
const MAX_PROBES: usize = 3;

pub struct FleetCluster {
    /// Its name in Argo CD, or its server's URL if that name is unknown or another's too.
    pub name: String,
    pub applications: BTreeMap<AppName, Arc<Application>>,
    /// Its name and its server's URL, as far as they are known.
    destination: Destination,
    /// A server may be registered several times, as for different projects.
    registered_names: Vec<String>,
    facts: ClusterFacts,
    /// The Applications that deploy CRDs, by the API groups of those.
    crd_holders: HashMap<String, Vec<Arc<CrdHolder>>>,
    is_away: OnceCell<bool>,
}

struct CrdHolder {
    application: Arc<Application>,
    schemas: OnceCell<Vec<(GroupKind, Arc<Schema>)>>,
}

impl FleetCluster {
    pub(super) fn of(destination: &Destination, entries: &[RegisteredCluster]) -> Self {
        let names = Vec::from_iter(entries.iter().map(|it| [&*it.name, &*it.server]));
        let (destination, mut facts) = (identify(destination, &names), ClusterFacts::default());
        let own = Vec::from_iter(entries.iter().filter(|it| it.server == destination.server));
        if let Some(entry) = own.first() {
            facts.learn_api_versions(&entry.info.api_versions);
        }
        Self {
            name: destination.cluster().to_owned(),
            registered_names: own.iter().map(|it| it.name.clone()).collect(),
            applications: BTreeMap::new(),
            crd_holders: HashMap::new(),
            is_away: OnceCell::new(),
            destination,
            facts,
        }
    }

    pub(super) fn add(&mut self, name: AppName, application: Arc<Application>) {
        let holder =
            Arc::new(CrdHolder { application: Arc::clone(&application), schemas: OnceCell::new() });
        for group in crd_groups(&application) {
            self.crd_holders.entry(group.to_owned()).or_default().push(Arc::clone(&holder));
        }
        self.applications.insert(name, application);
    }

    /// Whether `word` is its name or its server's URL.
    pub fn is_called(&self, word: &str) -> bool {
        is_named(&self.destination, word) || self.registered_names.iter().any(|it| it == word)
    }

    /// Whether one is known only by a name and the other only by a URL, so that they may be one.
    pub fn may_be(&self, other: &Self) -> bool {
        let is_pair = |named: &Self, addressed: &Self| {
            named.destination.server.is_empty()
                && addressed.destination.name.is_empty()
                && addressed.registered_names.is_empty()
        };
        is_pair(self, other) || is_pair(other, self)
    }

    /// When a cluster goes away, Argo CD keeps comparing with its last copy and says Synced. So
    /// one object is read through it, once. `is_usable` says which Applications may be asked about.
    pub async fn is_away(&self, argocd: &Argocd, is_usable: impl Fn(&Application) -> bool) -> bool {
        let probe = async || {
            let usable = self.applications.values().filter(|it| is_usable(it));
            let mut samples = Vec::from_iter(usable.filter_map(|it| Some((it, probe_object(it)?))));
            // Synced objects go first. For one that was never made, Argo CD does not ask the cluster.
            samples.sort_by_key(|(_, it)| it.is_out_of_sync());
            let (is_remote, mut has_failed) = (!is_argos_own(&self.destination), false);
            for (application, listed) in samples.into_iter().take(MAX_PROBES) {
                let object = listed.reference();
                match timeout(PROBE_TIMEOUT, argocd.resource(application, &object)).await {
                    Ok(Ok(_)) => return false,
                    Ok(Err(Error::TimedOut { .. })) | Err(_) => return true,
                    Ok(Err(error)) => has_failed |= shows_outage(&error, is_remote),
                }
            }
            has_failed
        };
        *self.is_away.get_or_init(probe).await
    }

    /// What is known of the cluster, with the schemas that `application` needs from other Applications.
    pub(super) async fn facts_for(
        &self,
        application: &Application,
        argocd: &Argocd,
        is_usable: impl Fn(&Application) -> bool,
    ) -> ClusterFacts {
        let mut facts = self.facts.clone();
        let groups: BTreeSet<_> = application.status.resources.iter().map(|it| &it.group).collect();
        for holder in
            groups.into_iter().filter_map(|it| self.crd_holders.get(it.as_str())).flatten()
        {
            let is_itself = std::ptr::eq(holder.application.as_ref(), application);
            if !is_itself && is_usable(&holder.application) {
                let read =
                    async || read_schemas(argocd, &holder.application).await.unwrap_or_default();
                facts.schemas.extend(holder.schemas.get_or_init(read).await.iter().cloned());
            }
        }
        facts
    }
}

fn shows_outage(error: &Error, is_remote: bool) -> bool {
    match error {
        Error::Refused { status, message } => is_outage(*status, message, is_remote),
        // A proxy may put a page of its own in the place of Argo CD's message.
        Error::Status { status, .. } => *status >= 500,
        _ => false,
    }
}

/// After a failure the schemas are unknown, and the scan says so.
async fn read_schemas(
    argocd: &Argocd,
    holder: &Application,
) -> Result<Vec<(GroupKind, Arc<Schema>)>, Error> {
    let answer = argocd.managed_crds(holder).await?;
    offload(move || Ok(read_answer(&answer).iter().flatten().filter_map(crd_schema).collect()))
        .await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cluster_that_refuses_argo_cd_is_away_and_a_refusal_of_the_user_is_not() {
        let refused = |status, message: &str| Error::Refused { status, message: message.into() };
        let forbidden = r#"configmaps "a" is forbidden: User "argocd-manager" cannot get resource"#;
        assert!(shows_outage(&refused(403, forbidden), true));
        assert!(!shows_outage(&refused(403, forbidden), false));
        assert!(!shows_outage(&refused(403, "permission denied"), true));
        assert!(!shows_outage(&refused(404, "not found"), true));
        assert!(shows_outage(&Error::Status { status: 500, hint: String::new() }, true));
    }
}
