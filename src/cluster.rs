//! The API server: calls, discovery, watches, and the caches that they fill.

mod access;
pub mod api;
pub mod connection;
pub mod contexts;
mod discovery;
mod health;
mod listed_policies;
mod lookups;
mod mirror;
mod namespaces;
mod pages;
mod pods;
mod policies;
pub mod proxy;
mod readiness;
mod schema_cache;
mod schemas;
mod watch;

pub use access::{AccessReviews, Account, Written};
pub use api::ApiError;
pub use discovery::{ApiKind, Discovery, UnknownKind};
pub use health::{Health, State};
pub use listed_policies::{ListedPolicies, read_labels, read_resources};
pub use lookups::Lookups;
pub use mirror::Mirror;
pub use namespaces::Namespaces;
pub use pages::Pages;
pub use pods::Pods;
pub use policies::LivePolicies;
pub use schema_cache::SchemaCache;
pub use schemas::Schemas;
pub use watch::{Key, Update, Watched, Watches};

use crate::policy::Settings;

/// All that the guard needs to know of the cluster to judge a request.
pub struct Caches {
    pub namespaces: Namespaces,
    pub schemas: Schemas,
    pub policies: LivePolicies,
    pub lookups: Lookups,
    pub access: AccessReviews,
    pub pods: Pods,
}

impl Caches {
    pub fn watch(watches: &Watches, settings: Settings) -> Self {
        Self {
            namespaces: Namespaces::watch(watches),
            schemas: Schemas::watch(watches),
            policies: LivePolicies::watch(watches, settings),
            lookups: Lookups::new(watches.client().clone()),
            pods: Pods::new(Lookups::new(watches.client().clone())),
            access: AccessReviews::new(Lookups::new(watches.client().clone())),
        }
    }

    /// Whether the namespaces, schemas and policies have each been read once. They stay in use when their
    /// watches fail later.
    pub fn are_loaded(&self) -> bool {
        self.namespaces.is_loaded() && self.schemas.is_loaded() && self.policies.is_loaded()
    }

    /// Whether the namespaces and the policies are up to date.
    pub fn are_current(&self) -> bool {
        self.are_loaded() && self.namespaces.is_current() && self.policies.is_current()
    }
}
