//! One of Argo CD's clusters: its Applications, whether it answers, and the CRDs that they hold there.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OnceCell;
use tokio::time::timeout;

use crate::app_scan::{ClusterFacts, crd_schema, read_answer};
use crate::argo::application::{Destination, Resource};
use crate::argo::{AppName, Application};
use crate::argocd::Argocd;
use crate::baselines::{IN_CLUSTER, is_argos_own, is_named};
use crate::object::{GroupKind, Schema};
use crate::render::RegisteredCluster;
use crate::render::{Error, offload};

/// Argo CD waits 30 seconds for a cluster that drops its packets.
const PROBE_TIMEOUT: Duration = Duration::from_secs(20);
/// An object may have been deleted, be out of the user's reach, or be of an API that is down.
const MAX_PROBES: usize = 3;

pub struct FleetCluster {
    /// Its name in Argo CD, or else its server's URL.
    pub name: String,
    pub applications: BTreeMap<AppName, Arc<Application>>,
    /// By both names, as far as they are known.
    destination: Destination,
    facts: ClusterFacts,
    /// By the API groups of their CRDs.
    crd_holders: HashMap<String, Vec<Arc<CrdHolder>>>,
    is_away: OnceCell<bool>,
}

struct CrdHolder {
    application: Arc<Application>,
    schemas: OnceCell<Vec<(GroupKind, Arc<Schema>)>>,
}

impl FleetCluster {
    pub(super) fn of(destination: &Destination, entries: &[RegisteredCluster]) -> Self {
        let (mut destination, mut facts) = (destination.clone(), ClusterFacts::default());
        let is_its = |it: &&RegisteredCluster| {
            is_named(&destination, &it.server) || is_named(&destination, &it.name)
        };
        if let Some(entry) = entries.iter().find(is_its) {
            (destination.name, destination.server) = (entry.name.clone(), entry.server.clone());
            facts.learn_api_versions(&entry.info.api_versions);
        } else if is_argos_own(&destination) {
            [destination.server, destination.name] = IN_CLUSTER.map(str::to_owned);
        }
        Self {
            name: destination.cluster().to_owned(),
            applications: BTreeMap::new(),
            crd_holders: HashMap::new(),
            is_away: OnceCell::new(),
            destination,
            facts,
        }
    }

    pub(super) fn add(&mut self, name: AppName, application: Arc<Application>) {
        let crds = application.status.resources.iter();
        let crds = crds.filter(|it| it.kind == "CustomResourceDefinition");
        let groups: BTreeSet<_> = crds.filter_map(|it| Some(it.name.split_once('.')?.1)).collect();
        let holder =
            Arc::new(CrdHolder { application: Arc::clone(&application), schemas: OnceCell::new() });
        for group in groups {
            self.crd_holders.entry(group.to_owned()).or_default().push(Arc::clone(&holder));
        }
        self.applications.insert(name, application);
    }

    /// Whether `word` is its name or its server's URL.
    pub fn is_called(&self, word: &str) -> bool {
        is_named(&self.destination, word)
    }

    /// When a cluster goes away, Argo CD keeps comparing with its last copy and says Synced. So
    /// one object is read through it, once. `is_usable` says which Applications may be asked about.
    pub async fn is_away(&self, argocd: &Argocd, is_usable: impl Fn(&Application) -> bool) -> bool {
        let probe = async || {
            let usable = self.applications.values().filter(|it| is_usable(it));
            let samples = usable.filter_map(|it| Some((it, sample(it)?.reference())));
            let mut has_failed = false;
            for (application, object) in samples.take(MAX_PROBES) {
                match timeout(PROBE_TIMEOUT, argocd.resource(application, &object)).await {
                    Ok(Ok(_)) => return false,
                    Ok(Err(Error::TimedOut { .. })) | Err(_) => return true,
                    Ok(Err(error)) => has_failed |= shows_outage(&error),
                }
            }
            has_failed
        };
        *self.is_away.get_or_init(probe).await
    }

    /// With the schemas of those kinds of `application` whose CRDs another Application holds.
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

/// No Secret is read without need, and a built-in kind is served by the API server itself.
fn sample(application: &Application) -> Option<&Resource> {
    let listed = application.status.resources.iter().filter(|it| !it.hook);
    listed.min_by_key(|it| (it.is_out_of_sync(), it.kind == "Secret", it.group.contains('.')))
}

/// The login has been checked, so a 401 is the cluster's answer to Argo CD's own credentials.
fn shows_outage(error: &Error) -> bool {
    let Error::Refused { status, message } = error else { return false };
    *status == 401 || (*status >= 500 && !message.contains("cached app"))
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
