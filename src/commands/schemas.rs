//! The schemas of a cluster, each fetched when the first managed object needs it.

use std::collections::HashMap;
use std::sync::Arc;

use kube::Client;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::cluster::ApiKind;
use crate::cluster::api::{self, ApiError};
use crate::object::Schema;

type Fetched = Result<Arc<Schema>, ApiError>;

pub struct Schemas {
    client: Client,
    by_path: Mutex<HashMap<String, Arc<OnceCell<Fetched>>>>,
}

impl Schemas {
    pub fn new(client: Client) -> Self {
        Self { client, by_path: Mutex::default() }
    }

    /// A schema that knows `kind`. Without one, each default would be taken for drift.
    pub async fn of(&self, kind: &ApiKind) -> Fetched {
        let knows = |schema: &Arc<Schema>| schema.kind(&kind.api_version, &kind.name).is_some();
        let is_builtin = knows(Schema::builtin());
        if !is_builtin {
            // The CRD is the smaller and the fresher, but only OpenAPI is open to every user.
            let path = api::member(api::CRDS, &format!("{}.{}", kind.plural, kind.group()));
            if let Some(schema) = self.fetch(path, from_crd).await.ok().filter(knows) {
                return Ok(schema);
            }
        }
        let root = if kind.group().is_empty() { "api" } else { "apis" };
        match self.fetch(format!("/openapi/v3/{root}/{}", kind.api_version), from_openapi).await {
            Ok(schema) if knows(&schema) => Ok(schema),
            _ if is_builtin => Ok(Arc::clone(Schema::builtin())),
            failed => failed.and(Err(ApiError::Unreadable)),
        }
    }

    async fn fetch(&self, path: String, read: fn(&str) -> Option<Schema>) -> Fetched {
        let cell = {
            let mut by_path = self.by_path.lock();
            Arc::clone(by_path.entry(path.clone()).or_default())
        };
        let fetch = || async {
            let text = api::text(api::open(&self.client, &path, api::JSON).await?).await?;
            read(&text).map(Arc::new).ok_or(ApiError::Unreadable)
        };
        cell.get_or_init(fetch).await.clone()
    }
}

fn from_crd(text: &str) -> Option<Schema> {
    Schema::from_crd(crate::json::Document::parse(text).ok()?.root()).ok()
}

fn from_openapi(text: &str) -> Option<Schema> {
    Schema::from_openapi(text.as_bytes()).ok()
}
