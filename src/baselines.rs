//! Baselines, which are what Git declares for each object, and the store that holds them. They come from
//! Argo CD's API or from a render of the repository.
//!
//! Applications arrive from the cluster and from Argo CD's API. Each names two snapshots, its target
//! and its last sync, which are fetched once, in the background, and kept compressed. A look-up only
//! reads the store: on a miss, the caller falls back to what Argo CD left on the object.
//!
//! [`Baselines`] is that store. A [`Follower`] keeps it current for the guard, and a [`Survey`] fills
//! it once for a command. [`Sources`] asks Argo CD or Git directly.

mod application;
mod argo_setup;
mod config;
mod destinations;
mod fetcher;
mod follow;
mod follower;
mod from_argocd;
mod in_cluster;
mod locate;
mod metrics;
mod refresh;
mod rendered;
mod sources;
mod store;
mod survey;

use std::sync::Arc;

use arc_swap::ArcSwap;
use kube::Client;

use self::destinations::Destinations;
use self::metrics::Counters;
use self::store::Store;
use crate::argo::{AppName, ArgoFacts, Fact, Installation, Listed, Source};
use crate::object::ObjectRef;
use crate::render::Error;
pub use application::{Inventory, listing_key};
pub use config::{Config, SourceConfig};
pub use follower::Follower;
pub use in_cluster::{application_in_cluster, installation_in_cluster};
pub use locate::{Located, locate};
pub use metrics::register;
pub use sources::{At, Sources};
pub use survey::Survey;

/// Cheap to clone. Its look-ups never wait for Argo CD, Git or the cluster.
#[derive(Clone)]
pub struct Baselines {
    config: Arc<Config>,
    installation: Arc<ArcSwap<Installation>>,
    client: Client,
    store: Arc<Store>,
    destinations: Arc<Destinations>,
    sources: Arc<Sources>,
    counters: Counters,
}

impl Baselines {
    /// Checks the token and CA files, and contacts nothing. The store starts empty.
    pub fn new(config: Config, client: Client) -> Result<Self, Error> {
        let config = Arc::new(config);
        let installation = Installation::new(config.flags.clone(), Vec::new());
        let installation = Arc::new(ArcSwap::from_pointee(installation));
        Ok(Self {
            sources: Arc::new(Sources::new(&config, &installation, &client)?),
            store: Arc::new(Store::new(config.source.kind())),
            destinations: Arc::default(),
            counters: Counters::default(),
            config,
            installation,
            client,
        })
    }

    pub fn sources(&self) -> Arc<Sources> {
        Arc::clone(&self.sources)
    }

    /// Where Argo CD runs and how it is set up, as far as is known by now.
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

    /// What Argo CD's side says of `object`: its Application's settings, the ignore rules and Git's manifest.
    pub fn facts(&self, application: &AppName, object: &ObjectRef) -> ArgoFacts {
        let mut facts = self.settings(application, object);
        if facts.git.is_unavailable() {
            facts.git = Fact::or_unavailable(self.store.desired(application, object));
        }
        facts
    }

    /// Like `facts`, but without unpacking Git's manifest. That is enough for a sync, whose request carries
    /// it.
    pub fn settings(&self, application: &AppName, object: &ObjectRef) -> ArgoFacts {
        self.store.settings(application, object, &self.installation.load())
    }

    /// Whether an Application has its destination or an object in `namespace`.
    pub fn deploys_to(&self, namespace: &str) -> bool {
        !self.store.names(Some(namespace)).is_empty()
    }

    /// Which Application, if any, lists `object` in its `status.resources`.
    pub fn listing(&self, object: &ObjectRef) -> Listed {
        self.store.listing(object)
    }
}
