//! Git's state, from Argo CD's API or from a render of the repository, and the store that holds it.
//!
//! Applications arrive from the cluster and from Argo CD's API. Each names two snapshots, its target
//! and its last sync, which are fetched once, in the background, and kept compressed. A look-up only
//! reads the store: on a miss, the caller falls back to what Argo CD left on the object.

mod application;
mod argocd;
mod backoff;
mod config;
mod fetcher;
mod health;
mod in_cluster;
mod metrics;
mod one_shot;
mod packed;
mod refresh;
mod rendered;
mod revisions;
mod store;

use std::sync::{Arc, OnceLock};

use kube::Client;

use self::argocd::Argocd;
use self::fetcher::Fetcher;
use self::in_cluster::Followed;
use self::metrics::Counters;
use self::store::Store;
use crate::argo::{AppName, ArgoFacts, Fact, Listed, Source};
use crate::cluster::Watches;
use crate::object::ObjectRef;
use crate::render::{Error, Git, GitConfig};
pub use config::{ArgocdConfig, Config, SourceConfig};
pub use health::Health;
pub use in_cluster::application_in_cluster;
pub use metrics::register;
pub use one_shot::{OneShot, Survey};
pub use revisions::{At, Revisions};

/// Cheap to clone. Its look-ups never wait for Argo CD, Git or the cluster.
#[derive(Clone)]
pub struct Baselines {
    config: Arc<Config>,
    client: Client,
    store: Arc<Store>,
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
        let git = Git::new(&config.installation, config.timeout, git, client.clone());
        Ok(Self {
            config: Arc::new(config),
            client,
            store: Arc::new(Store::new(source)),
            fetcher: Arc::new(Fetcher { argocd, git, packer: Arc::default() }),
            followed: Arc::default(),
            counters: Counters::default(),
        })
    }

    /// Follows the Applications and keeps their baselines current, until the process ends.
    pub fn start(&self, watches: &Watches) {
        self.store.set_followed();
        self.followed.get_or_init(|| in_cluster::follow_cluster(self, watches));
        tokio::spawn(argocd::follow::follow_argocd(self.clone()));
        if self.source() != Source::Applied {
            tokio::spawn(refresh::keep_current(self.clone()));
        }
    }

    pub fn source(&self) -> Source {
        self.store.source
    }

    pub fn facts(&self, application: &AppName, object: &ObjectRef) -> ArgoFacts {
        let mut facts = self.settings(application, object);
        if self.source() != Source::Applied {
            facts.git = Fact::or_unavailable(self.store.desired(application, object));
        }
        facts
    }

    /// [`Self::facts`] for a sync, which says itself what Git declares.
    pub fn settings(&self, application: &AppName, object: &ObjectRef) -> ArgoFacts {
        self.store.settings(application, object)
    }

    pub fn listing(&self, object: &ObjectRef) -> Listed {
        self.store.listing(object)
    }
}
