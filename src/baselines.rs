//! Git's state, from Argo CD's API or from a render of the repository, and the store that holds it.
//!
//! Applications arrive from the cluster and from Argo CD's API. Each names two snapshots, its target
//! and its last sync, which are fetched once, in the background, and kept compressed. A look-up only
//! reads the store: on a miss, the caller falls back to what Argo CD left on the object.

mod application;
mod argocd;
mod backoff;
mod blocks;
mod config;
mod destinations;
mod fetcher;
mod follow;
mod health;
mod in_cluster;
mod locate;
mod metrics;
mod one_shot;
mod packed;
mod refresh;
mod rendered;
mod revisions;
mod store;

use std::sync::{Arc, OnceLock};

use arc_swap::ArcSwap;
use kube::Client;

use self::argocd::Argocd;
use self::destinations::Destinations;
use self::fetcher::Fetcher;
use self::follow::Followed;
use self::metrics::Counters;
use self::store::Store;
use crate::argo::{AppName, ArgoFacts, Fact, Installation, Listed, Source};
use crate::cluster::Watches;
use crate::object::ObjectRef;
use crate::render::{Error, Git, GitConfig};
pub use application::{Inventory, listing_key};
pub use config::{ArgocdConfig, Config, Content, SourceConfig, is_named};
pub use health::Health;
pub use in_cluster::{application_in_cluster, installation_in_cluster};
pub use locate::{Located, locate};
pub use metrics::register;
pub use one_shot::{OneShot, Survey};
pub use revisions::{At, Revisions};

/// Cheap to clone. Its look-ups never wait for Argo CD, Git or the cluster.
#[derive(Clone)]
pub struct Baselines {
    config: Arc<Config>,
    installation: Arc<ArcSwap<Installation>>,
    client: Client,
    store: Arc<Store>,
    destinations: Arc<Destinations>,
    fetcher: Arc<Fetcher>,
    counters: Counters,
    followed: Arc<OnceLock<Followed>>,
}

impl Baselines {
    /// Checks the token and CA files, and contacts nothing. The store is empty until
    /// [`Self::start`] in a server, or [`OneShot`] in a command.
    pub fn new(config: Config, client: Client) -> Result<Self, Error> {
        let (source, argocd, git) = match &config.source {
            SourceConfig::Applied => (Source::Applied, None, GitConfig::default()),
            SourceConfig::Git(git) => (Source::Git, None, *git),
            SourceConfig::Argocd(argocd) => {
                let argocd = Argocd::new(argocd.clone(), config.timeout)?;
                (Source::Argocd, Some(argocd), GitConfig::default())
            }
        };
        let installation =
            Arc::new(ArcSwap::from_pointee(Installation::new(config.flags.clone(), Vec::new())));
        let cluster = (!config.has_no_cluster).then(|| client.clone());
        let git = Git::new(Arc::clone(&installation), config.timeout, git, cluster);
        Ok(Self {
            config: Arc::new(config),
            installation,
            client,
            store: Arc::new(Store::new(source)),
            fetcher: Arc::new(Fetcher { argocd, git, packer: Arc::default() }),
            destinations: Arc::default(),
            followed: Arc::default(),
            counters: Counters::default(),
        })
    }

    /// Follows the Applications and keeps their baselines current, until the process ends.
    /// `on_move` is called when Argo CD is found in other namespaces than before.
    pub fn start(
        &self,
        watches: &Watches,
        on_move: impl Fn(&Installation) + Send + Sync + 'static,
    ) {
        self.store.set_followed();
        self.followed.get_or_init(|| follow::follow_cluster(self, watches, Box::new(on_move)));
        tokio::spawn(argocd::follow::follow_argocd(self.clone()));
        if self.source() != Source::Applied {
            tokio::spawn(refresh::keep_current(self.clone()));
        }
    }

    /// What is known of Argo CD by now.
    pub fn installation(&self) -> Arc<Installation> {
        self.installation.load_full()
    }

    /// What `--argocd-cluster` calls this cluster.
    pub fn clusters(&self) -> &[String] {
        &self.config.clusters
    }

    pub fn source(&self) -> Source {
        self.store.source
    }

    pub fn facts(&self, application: &AppName, object: &ObjectRef) -> ArgoFacts {
        let mut facts = self.settings(application, object);
        if facts.git.is_unavailable() {
            facts.git = Fact::or_unavailable(self.store.desired(application, object));
        }
        facts
    }

    /// [`Self::facts`] for a sync, which says itself what Git declares.
    pub fn settings(&self, application: &AppName, object: &ObjectRef) -> ArgoFacts {
        self.store.settings(application, object, &self.installation.load())
    }

    pub fn listing(&self, object: &ObjectRef) -> Listed {
        self.store.listing(object)
    }
}
