//! The schemas that the cluster serves: from its CRDs, and from `/openapi/v3` for the rest.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use kube::Client;
use parking_lot::RwLock;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};
use tracing::{debug, warn};

use super::{ApiError, Health, Lookups, Update, Watched, Watches, api};
use crate::json::Json;
use crate::object::{ObjectRef, Schema, group_of};

/// OpenAPI changes only when Kubernetes or an aggregated API server is upgraded.
const REFRESH: Duration = Duration::from_mins(10);
/// The least time between two refreshes, however many requests miss a schema.
const REST: Duration = Duration::from_secs(15);

pub struct Schemas {
    known: Arc<Known>,
    crd_health: Arc<Health>,
}

#[derive(Default)]
struct Known {
    /// By the CRD's name.
    custom: RwLock<BTreeMap<String, Arc<Schema>>>,
    /// By `apiVersion`.
    served: RwLock<BTreeMap<String, Served>>,
    wanted: Notify,
}

struct Served {
    /// It holds a hash of the document.
    url: String,
    schema: Arc<Schema>,
}

impl Schemas {
    pub fn watch(watches: &Watches) -> Self {
        let known = Arc::<Known>::default();
        let (shared, waiting) = (Arc::clone(&known), watches.clone());
        // A single CRD can be a megabyte of text.
        let objects = Watched::builtin("apiextensions.k8s.io", "v1", "customresourcedefinitions");
        let crd_health = watches.follow(objects.page_size(8).required(), read_crd, move |update| {
            Update::apply_by_name(update, &mut shared.custom.write());
            waiting.announce_crd();
        });
        let client = watches.client().clone();
        tokio::spawn(follow_openapi(client, Arc::clone(&known), Arc::clone(&crd_health)));
        Self { known, crd_health }
    }

    /// A schema that has the kind of `object`, whose resource is `plural`.
    pub fn cached(&self, object: &ObjectRef, plural: &str) -> Option<Arc<Schema>> {
        let fitting = |schema: &Arc<Schema>| {
            (schema.kind(&object.api_version, &object.kind)).map(|_| Arc::clone(schema))
        };
        crd_name(object, plural)
            .and_then(|name| fitting(self.known.custom.read().get(&name)?))
            .or_else(|| fitting(&self.known.served.read().get(&object.api_version)?.schema))
            .or_else(|| fitting(Schema::builtin()))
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
        self.known.wanted.notify_one();
        let path = api::member(api::CRDS, &crd_name(object, plural)?);
        let crd = lookups.find(&path, api::JSON, deadline).await;
        let crd = crd.inspect_err(|error| debug!(%error, "cannot look up a CRD"));
        read_crd(crd.ok()??.root())
    }

    /// The API groups that the cluster serves.
    pub fn groups(&self) -> BTreeSet<String> {
        let (custom, served) = (self.known.custom.read(), self.known.served.read());
        let groups = custom_groups(&custom).chain(served.keys().map(|it| group_of(it)));
        groups.map(str::to_owned).collect()
    }

    pub fn is_loaded(&self) -> bool {
        self.crd_health.is_loaded()
    }
}

/// The group of a custom resource always has a dot.
fn crd_name(object: &ObjectRef, plural: &str) -> Option<String> {
    let group = object.group();
    group.contains('.').then(|| [plural, ".", group].concat())
}

fn custom_groups(crds: &BTreeMap<String, Arc<Schema>>) -> impl Iterator<Item = &str> {
    crds.keys().filter_map(|name| Some(name.split_once('.')?.1))
}

fn read_crd(crd: Json<'_>) -> Option<Arc<Schema>> {
    let schema = Schema::from_crd(crd).inspect_err(|error| {
        let crd = crd.str_at(&["metadata", "name"]).unwrap_or_default();
        warn!(%crd, %error, "its objects will be judged without a schema");
    });
    schema.ok().map(Arc::new)
}

async fn follow_openapi(client: Client, known: Arc<Known>, crds: Arc<Health>) {
    // The CRDs say which groups to leave out.
    while !crds.is_loaded() {
        sleep(Duration::from_millis(200)).await;
    }
    let mut has_failed = false;
    loop {
        let outcome = known.refresh(&client).await;
        if let (Err(error), false) = (&outcome, has_failed) {
            warn!(%error, "cannot read /openapi/v3; the built-in schemas serve meanwhile");
        }
        has_failed = outcome.is_err();
        sleep(REST).await;
        if !has_failed {
            let _ = timeout(REFRESH, known.wanted.notified()).await;
        }
    }
}

impl Known {
    /// One document at a time, so that only one is ever held as text.
    async fn refresh(&self, client: &Client) -> Result<(), ApiError> {
        let urls = self.openapi_urls(client).await?;
        self.served.write().retain(|api_version, _| urls.contains_key(api_version));
        for (api_version, url) in urls {
            if self.served.read().get(&api_version).is_some_and(|it| it.url == url) {
                continue;
            }
            match fetch_openapi(client, &url).await {
                Ok(schema) => drop(self.served.write().insert(api_version, Served { url, schema })),
                // An aggregated API that is down takes no writes either.
                Err(error) => debug!(api_version, %error, "cannot read a schema"),
            }
        }
        debug!(versions = self.served.read().len(), "has the cluster's schemas");
        Ok(())
    }

    /// The documents of the group versions that no CRD defines.
    async fn openapi_urls(&self, client: &Client) -> Result<BTreeMap<String, String>, ApiError> {
        let index = api::get(client, "/openapi/v3", api::JSON).await?;
        let custom = self.custom.read();
        let custom: HashSet<&str> = custom_groups(&custom).collect();
        let paths = index.root().get("paths").into_iter().flat_map(Json::entries);
        let urls = paths.filter_map(|(path, entry)| {
            let grouped = path.strip_prefix("apis/").filter(|it| it.contains('/'));
            let api_version = grouped.or(path.strip_prefix("api/"))?;
            let url = entry.str_at(&["serverRelativeURL"])?;
            (!custom.contains(group_of(api_version))).then(|| (api_version.into(), url.into()))
        });
        Ok(urls.collect())
    }
}

async fn fetch_openapi(client: &Client, url: &str) -> Result<Arc<Schema>, ApiError> {
    let text = api::text(api::open(client, url, api::JSON).await?).await?;
    let schema = Schema::from_openapi(text.as_bytes());
    schema.map(Arc::new).map_err(|_| ApiError::Unreadable)
}
