//! The handle through which everything else asks what Git declares.

use std::sync::{Arc, OnceLock};

use kube::Client;

use super::argocd::Argocd;
use super::fetcher::Fetcher;
use super::git::Git;
use super::in_cluster::Followed;
use super::metrics::Counters;
use super::store::Store;
use super::{Config, Error, GitConfig, SourceConfig};
use crate::argo::{AppName, ArgoFacts, Fact, Listing, Source};
use crate::cluster::Watches;
use crate::object::ObjectRef;

/// Cheap to clone. Its look-ups never wait for Argo CD, Git or the cluster.
#[derive(Clone)]
pub struct Baselines {
    pub(super) config: Arc<Config>,
    pub(super) client: Client,
    pub(super) store: Arc<Store>,
    pub(super) fetcher: Arc<Fetcher>,
    pub(super) counters: Counters,
    pub(super) followed: Arc<OnceLock<Followed>>,
}

impl Baselines {
    /// Checks the token and CA files, and contacts nothing. The store is empty until
    /// [`Self::start`] in a server, or [`Self::survey`] and [`Self::load`] in a command.
    pub fn new(config: Config, client: Client) -> Result<Self, Error> {
        let (source, argocd, git) = match &config.source {
            SourceConfig::Applied => (Source::Applied, None, GitConfig::default()),
            SourceConfig::Git(git) => (Source::Git, None, *git),
            SourceConfig::Argocd(argocd) => {
                let argocd = Argocd::new(argocd.clone(), config.timeout)?;
                (Source::Argocd, Some(argocd), GitConfig::default())
            }
        };
        let git = Git::new(&config, git, client.clone());
        Ok(Self {
            config: Arc::new(config),
            client,
            store: Arc::new(Store::new(source)),
            fetcher: Arc::new(Fetcher {
                argocd,
                git,
                packer: Arc::default(),
            }),
            followed: Arc::default(),
            counters: Counters::default(),
        })
    }

    /// Follows the Applications and keeps their baselines current, until the process ends.
    pub fn start(&self, watches: &Watches) {
        self.store.set_followed();
        self.followed.get_or_init(|| self.follow_cluster(watches));
        tokio::spawn(self.clone().follow_argocd());
        if self.source() != Source::Applied {
            tokio::spawn(self.clone().keep_current());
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

    pub fn listing(&self, object: &ObjectRef) -> Listing {
        self.store.listing(object)
    }
}
