//! Keeps the guard's [`SchemaCache`] current, by a watch of the CRDs and a refresh of the rest.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use kube::Client;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};
use tracing::{debug, warn};

use super::schema_cache::{SchemaCache, builtin_with, crd_name, read_crd};
use super::{Health, Lookups, Watched, Watches, api};
use crate::object::{ObjectRef, Schema};

/// OpenAPI changes only when Kubernetes or an aggregated API server is upgraded.
const REFRESH: Duration = Duration::from_mins(10);
/// The least time between two refreshes, however many requests miss a schema.
const REST: Duration = Duration::from_secs(15);

pub struct Schemas {
    cache: Arc<SchemaCache>,
    crd_health: Arc<Health>,
    /// Notified when a request has missed a schema.
    wanted: Arc<Notify>,
}

impl Schemas {
    pub fn watch(watches: &Watches) -> Self {
        let cache = Arc::<SchemaCache>::default();
        let (shared, waiting) = (Arc::clone(&cache), watches.clone());
        // A single CRD can be a megabyte of text.
        let objects = Watched::builtin("apiextensions.k8s.io", "v1", "customresourcedefinitions");
        let crd_health = watches.follow(objects.page_size(8).required(), read_crd, move |update| {
            shared.update_crds(update);
            waiting.announce_crd();
        });
        let client = watches.client().clone();
        let wanted = Arc::<Notify>::default();
        tokio::spawn(follow_openapi(
            client,
            Arc::clone(&cache),
            Arc::clone(&crd_health),
            Arc::clone(&wanted),
        ));
        Self { cache, crd_health, wanted }
    }

    /// A schema that has the kind of `object`, whose resource is `plural`.
    pub fn cached(&self, object: &ObjectRef, plural: &str) -> Option<Arc<Schema>> {
        self.cache.get(object, plural).or_else(|| builtin_with(object))
    }

    /// The same, with a look-up of a CRD that the watch has yet to bring.
    pub async fn find(
        &self,
        object: &ObjectRef,
        plural: &str,
        lookups: &Lookups,
        deadline: Instant,
    ) -> Option<Arc<Schema>> {
        if let Some(schema) = self.cached(object, plural) {
            return Some(schema);
        }
        self.wanted.notify_one();
        let path = api::member(api::CRDS, &crd_name(object, plural)?);
        let crd = lookups.find(&path, api::JSON, deadline).await;
        let crd = crd.inspect_err(|error| debug!(%error, "cannot look up a CRD"));
        read_crd(crd.ok()??.root())
    }

    /// The API groups that the cluster serves.
    pub fn groups(&self) -> BTreeSet<String> {
        self.cache.groups()
    }

    pub fn is_loaded(&self) -> bool {
        self.crd_health.is_loaded()
    }
}

async fn follow_openapi(
    client: Client,
    cache: Arc<SchemaCache>,
    crds: Arc<Health>,
    wanted: Arc<Notify>,
) {
    // The CRDs say which groups to leave out.
    while !crds.is_loaded() {
        sleep(Duration::from_millis(200)).await;
    }
    let mut has_failed = false;
    loop {
        let outcome = cache.refresh(&client).await;
        if let (Err(error), false) = (&outcome, has_failed) {
            warn!(%error, "cannot read /openapi/v3; the built-in schemas serve meanwhile");
        }
        has_failed = outcome.is_err();
        sleep(REST).await;
        if !has_failed {
            let _ = timeout(REFRESH, wanted.notified()).await;
        }
    }
}
