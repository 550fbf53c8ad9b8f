//! Every Application of one Argo CD, on every cluster, read with nothing but a login there.
//!
//! This is `--via argocd`. It judges Argo CD's last comparison of each Application, which holds the live
//! objects and Git's manifests. A cluster is "away" if Argo CD cannot reach it.

mod cluster;
mod reader;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use jiff::{SignedDuration, Timestamp};

use crate::app_scan::{ClusterFacts, NotScanned, Scanner};
use crate::argo::{AppName, Application};
use crate::argocd::{Argocd, ArgocdConfig};
use crate::baselines::Config;
use crate::json::Document;
use crate::object::ObjectRef;
use crate::policy::Settings;
use crate::render;
pub use cluster::FleetCluster;
pub use reader::{ArgoReader, ComparedObject};

/// After so many failures in a row Argo CD is down, and further calls would only add to its load.
const MAX_FAILURES: usize = 12;

pub struct Fleet {
    pub argocd: Argocd,
    pub scanner: Arc<Scanner>,
    /// The key is the cluster's name as it is printed.
    pub clusters: BTreeMap<String, FleetCluster>,
    /// The Applications whose JSON made no sense.
    pub unreadable: Vec<AppName>,
    /// A comparison's age is measured at this time, so that none goes stale while the command runs.
    pub listed_at: Timestamp,
    /// How many calls may be in flight.
    pub concurrency: usize,
    failures: AtomicUsize,
}

/// Why there is no comparison to judge.
#[derive(Clone, Debug, thiserror::Error)]
pub enum NoComparison {
    #[error(transparent)]
    NotScanned(#[from] NotScanned),
    #[error("Argo CD cannot reach its cluster, and has only an old copy of it")]
    ClusterAway,
    #[error(transparent)]
    Call(#[from] render::Error),
    #[error("Argo CD was not asked, since {MAX_FAILURES} calls in a row had failed")]
    GivenUp,
}

/// Argo CD's last comparison of one Application, and what else is known of its cluster.
pub struct Comparison {
    pub answer: String,
    pub cluster: ClusterFacts,
}

impl Fleet {
    /// Checks the login, and lists the Applications and the clusters.
    pub async fn open(
        login: ArgocdConfig,
        config: &Config,
        policy: &Settings,
        max_age: SignedDuration,
    ) -> Result<Self, render::Error> {
        let argocd = Argocd::new(login, config.timeout)?.with_retries();
        let mut scanner = Scanner::new(argocd.settings().await?, config.flags.clone(), policy);
        scanner.max_age = max_age;
        let listed_at = Timestamp::now();
        let (listed, entries) = tokio::join!(argocd.list(Vec::new(), read), argocd.clusters());
        // The user may lack the right to list clusters. Each then goes by what its Applications call it.
        let entries = entries.unwrap_or_default();

        let home = &scanner.installation.namespace;
        let (mut clusters, mut unreadable) = (BTreeMap::new(), Vec::new());
        let mut names = HashMap::new();
        for application in listed? {
            let application = match application {
                Ok(application) => application,
                Err(it) => {
                    unreadable.push(AppName::qualified(&it.namespace, &it.name, home));
                    continue;
                }
            };
            let destination = &application.spec.destination;
            let name = names.entry(destination.cluster().to_owned()).or_insert_with(|| {
                let cluster = FleetCluster::of(destination, &entries);
                clusters.entry(cluster.name.clone()).or_insert(cluster).name.clone()
            });
            if let Some(cluster) = clusters.get_mut(name) {
                cluster.add(application.name(home), application);
            }
        }
        Ok(Self {
            scanner: Arc::new(scanner),
            concurrency: config.concurrency,
            failures: AtomicUsize::new(0),
            argocd,
            clusters,
            unreadable,
            listed_at,
        })
    }

    /// Reads `APP` or `NAMESPACE/APP`.
    pub fn application_name(&self, text: &str) -> AppName {
        AppName::of_argument(text, &self.scanner.installation.namespace)
    }

    pub fn find(&self, name: &AppName) -> Option<(&FleetCluster, &Arc<Application>)> {
        self.clusters.values().find_map(|it| Some((it, it.applications.get(name)?)))
    }

    /// Whether the last comparison of `application` succeeded, and is recent enough to rely on.
    pub fn check(&self, application: &Application) -> Result<(), NotScanned> {
        self.scanner.check(application, self.listed_at)
    }

    /// Fetches the last comparison. It asks Argo CD for no refresh and no render.
    pub async fn comparison(
        &self,
        cluster: &FleetCluster,
        application: &Application,
    ) -> Result<Comparison, NoComparison> {
        let answer =
            self.ask(cluster, application, self.argocd.managed_resources(application)).await?;
        let facts = cluster.facts_for(application, &self.argocd, |it| self.check(it).is_ok());
        Ok(Comparison { answer, cluster: facts.await })
    }

    /// The answer that lists the objects of no Application in this one's namespace, as JSON.
    pub async fn orphans(
        &self,
        cluster: &FleetCluster,
        application: &Application,
    ) -> Result<String, NoComparison> {
        self.ask(cluster, application, self.argocd.orphans(application)).await
    }

    /// Makes a call about the last comparison, if that can be relied on and Argo CD still answers.
    async fn ask(
        &self,
        cluster: &FleetCluster,
        application: &Application,
        call: impl Future<Output = Result<String, render::Error>>,
    ) -> Result<String, NoComparison> {
        self.check(application)?;
        if self.failures.load(Ordering::Relaxed) >= MAX_FAILURES {
            return Err(NoComparison::GivenUp);
        }
        if cluster.is_away(&self.argocd, |it| self.check(it).is_ok()).await {
            return Err(NoComparison::ClusterAway);
        }
        let answer = call.await;
        match &answer {
            // A refusal or a 404 concerns only this Application, and shows that Argo CD is up.
            Ok(_) | Err(render::Error::Forbidden | render::Error::Status { status: 404, .. }) => {
                self.failures.store(0, Ordering::Relaxed);
            }
            Err(_) => drop(self.failures.fetch_add(1, Ordering::Relaxed)),
        }
        Ok(answer?)
    }
}

/// Parses one Application of the list. One that cannot be read is kept by its name, so that it neither
/// hides the others nor passes for clean.
fn read(all: &mut Vec<Result<Arc<Application>, ObjectRef>>, text: &str) {
    all.push(match serde_json::from_str::<Application>(text) {
        Ok(mut application) => {
            application.forget_earlier_syncs();
            Ok(Arc::new(application))
        }
        Err(_) => Err(Document::parse_wrapped(text, 0)
            .map(|it| ObjectRef::of(it.root()))
            .unwrap_or_default()),
    });
}
