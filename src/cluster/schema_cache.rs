//! The schemas that a cluster serves: from its CRDs, and from `/openapi/v3` for the rest.
//!
//! The guard fills it ahead of time. A command fetches each schema when an object first needs it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use kube::Client;
use parking_lot::{Mutex, RwLock};
use tokio::sync::OnceCell;
use tracing::{debug, warn};

use super::{ApiError, ApiKind, Update, api};
use crate::json::Json;
use crate::object::{ObjectRef, Schema, group_of};

/// One read of an OpenAPI document, which the kinds of its API version share.
type OpenApiRead = Arc<OnceCell<Result<(), ApiError>>>;

#[derive(Default)]
pub struct SchemaCache {
    /// By the CRD's name.
    custom: RwLock<BTreeMap<String, Arc<Schema>>>,
    /// By `apiVersion`.
    served: RwLock<BTreeMap<String, Served>>,
    /// By `apiVersion`.
    reads: Mutex<HashMap<String, OpenApiRead>>,
}

struct Served {
    /// It contains a hash of the document, so an unchanged URL means an unchanged schema.
    url: String,
    schema: Arc<Schema>,
}

impl SchemaCache {
    /// The cluster's schema that has the kind of `object`, whose resource is `plural`.
    pub(super) fn get(&self, object: &ObjectRef, plural: &str) -> Option<Arc<Schema>> {
        if let Some(name) = crd_name(object, plural)
            && let Some(schema) = self.custom.read().get(&name)
            && has_kind(schema, object)
        {
            return Some(Arc::clone(schema));
        }
        let served = self.served.read();
        let schema = &served.get(&object.api_version)?.schema;
        has_kind(schema, object).then(|| Arc::clone(schema))
    }

    /// A schema that has `kind`, fetched if need be. Without one, each default value would look like an edit.
    pub async fn fetch(&self, client: &Client, kind: &ApiKind) -> Result<Arc<Schema>, ApiError> {
        let object = kind.object("", "");
        if let Some(schema) = self.get(&object, &kind.plural) {
            return Ok(schema);
        }
        let builtin = builtin_with(&object);
        let read = Arc::clone(self.reads.lock().entry(kind.api_version.clone()).or_default());

        // The CRD is tried first, as it is smaller and more current. OpenAPI is open to every user.
        if builtin.is_none()
            && !read.initialized()
            && let Some(name) = crd_name(&object, &kind.plural)
            && let Ok(crd) = api::get(client, &api::member(api::CRDS, &name), api::JSON).await
            && let Some(schema) = read_crd(crd.root())
            && has_kind(&schema, &object)
        {
            self.custom.write().insert(name, Arc::clone(&schema));
            return Ok(schema);
        }

        let root = if kind.group().is_empty() { "api" } else { "apis" };
        let url = format!("/openapi/v3/{root}/{}", kind.api_version);
        let outcome = read.get_or_init(|| self.read_openapi(client, &kind.api_version, url)).await;
        match self.get(&object, &kind.plural).or(builtin) {
            Some(schema) => Ok(schema),
            None => outcome.clone().and(Err(ApiError::Unreadable)),
        }
    }

    pub(super) fn update_crds(&self, update: Update<Arc<Schema>>) {
        update.apply_by_name(&mut self.custom.write());
    }

    /// The API groups that the cluster serves.
    pub(super) fn groups(&self) -> BTreeSet<String> {
        let custom = self.custom.read();
        let served = self.served.read();
        let groups = custom_groups(&custom).chain(served.keys().map(|it| group_of(it)));
        groups.map(str::to_owned).collect()
    }

    /// Reads each OpenAPI document that has changed, one at a time, so that only one is held as text.
    pub(super) async fn refresh(&self, client: &Client) -> Result<(), ApiError> {
        let urls = self.openapi_urls(client).await?;
        self.served.write().retain(|api_version, _| urls.contains_key(api_version));
        for (api_version, url) in urls {
            if self.served.read().get(&api_version).is_some_and(|it| it.url == url) {
                continue;
            }
            // This is no failure: an aggregated API that is down takes no writes that need judging.
            if let Err(error) = self.read_openapi(client, &api_version, url).await {
                debug!(api_version, %error, "cannot read a schema");
            }
        }
        debug!(versions = self.served.read().len(), "has the cluster's schemas");
        Ok(())
    }

    async fn read_openapi(
        &self,
        client: &Client,
        api_version: &str,
        url: String,
    ) -> Result<(), ApiError> {
        let text = api::text(api::open(client, &url, api::JSON).await?).await?;
        let schema = Schema::from_openapi(text.as_bytes()).map_err(|_| ApiError::Unreadable)?;
        self.served
            .write()
            .insert(api_version.to_owned(), Served { url, schema: Arc::new(schema) });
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

fn has_kind(schema: &Schema, object: &ObjectRef) -> bool {
    schema.kind(&object.api_version, &object.kind).is_some()
}

/// The schemas that are compiled into driftlock, if they have the kind of `object`.
pub(super) fn builtin_with(object: &ObjectRef) -> Option<Arc<Schema>> {
    has_kind(Schema::builtin(), object).then(|| Arc::clone(Schema::builtin()))
}

/// The name that the CRD of `object` would have. `None` if its group has no dot, as a custom one must.
pub(super) fn crd_name(object: &ObjectRef, plural: &str) -> Option<String> {
    let group = object.group();
    group.contains('.').then(|| [plural, ".", group].concat())
}

fn custom_groups(crds: &BTreeMap<String, Arc<Schema>>) -> impl Iterator<Item = &str> {
    crds.keys().filter_map(|name| Some(name.split_once('.')?.1))
}

pub(super) fn read_crd(crd: Json<'_>) -> Option<Arc<Schema>> {
    let schema = Schema::from_crd(crd).inspect_err(|error| {
        let crd = crd.str_at(&["metadata", "name"]).unwrap_or_default();
        warn!(%crd, %error, "its objects will be judged without a schema");
    });
    schema.ok().map(Arc::new)
}
