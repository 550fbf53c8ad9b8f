//! The calls by which live objects are read and written through Argo CD's API, without a kubeconfig.
//!
//! An orphan is Argo CD's word for an object in a destination namespace that belongs to no Application.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;

use super::Argocd;
use super::connection::Call;
use crate::app_scan::ANSWER_FIELDS;
use crate::argo::Application;
use crate::json::Document;
use crate::object::ObjectRef;
use crate::render::{Error, RegisteredCluster};

/// The query that identifies `application`. With the project in it, Argo CD answers 404 and not 403 if the
/// Application has been deleted.
fn naming(application: &Application) -> Vec<(&'static str, String)> {
    vec![
        ("appNamespace", application.metadata.namespace.clone()),
        ("project", application.spec.project.clone()),
    ]
}

fn naming_object(application: &Application, object: &ObjectRef) -> Vec<(&'static str, String)> {
    let version = object.api_version.rsplit('/').next().unwrap_or_default();
    let mut query = naming(application);
    query.extend([
        ("group", object.group().to_owned()),
        ("version", version.to_owned()),
        ("kind", object.kind.clone()),
        ("namespace", object.namespace.clone()),
        ("resourceName", object.name.clone()),
    ]);
    query
}

impl Argocd {
    /// The clusters on which the user has `clusters, get`.
    pub async fn clusters(&self) -> Result<Vec<RegisteredCluster>, Error> {
        #[derive(Deserialize)]
        struct List {
            items: Option<Vec<RegisteredCluster>>,
        }
        let list: List = self.0.get(&["clusters"], &[], "a list of clusters").await?;
        Ok(list.items.unwrap_or_default())
    }

    /// For each project on which the user has `projects, get`, whether its orphans are monitored.
    pub async fn orphan_monitoring(&self) -> Result<HashMap<String, bool>, Error> {
        let list: Value = self.0.get(&["projects"], &[], "a list of projects").await?;
        let read = |project: &Value| {
            let name = project.pointer("/metadata/name")?.as_str()?;
            Some((name.to_owned(), project.pointer("/spec/orphanedResources").is_some()))
        };
        Ok(list
            .get("items")
            .and_then(Value::as_array)
            .into_iter()
            .flatten()
            .filter_map(read)
            .collect())
    }

    /// The Application's resource tree as JSON, with only its orphans.
    pub async fn orphans(&self, application: &Application) -> Result<String, Error> {
        self.cached(application, "resource-tree", [("fields", "orphanedNodes")]).await
    }

    /// Both sides of Argo CD's last comparison, as JSON. It comes from Argo CD's cache.
    pub async fn managed_resources(&self, application: &Application) -> Result<String, Error> {
        self.cached(application, "managed-resources", [("fields", ANSWER_FIELDS)]).await
    }

    /// The same, with only the live CRDs.
    pub async fn managed_crds(&self, application: &Application) -> Result<String, Error> {
        let part = [("fields", "items.liveState"), ("kind", "CustomResourceDefinition")];
        self.cached(application, "managed-resources", part).await
    }

    async fn cached<const N: usize>(
        &self,
        application: &Application,
        route: &str,
        part: [(&'static str, &str); N],
    ) -> Result<String, Error> {
        let path = ["applications", &application.metadata.name, route];
        let mut query = naming(application);
        query.extend(part.map(|(name, value)| (name, value.to_owned())));
        let body = self.0.bytes(Call::get(&path, &query)).await?;
        String::from_utf8(body).map_err(|_| Error::Nonsense("text"))
    }

    /// One live object. Argo CD reads it from the cluster, and masks a Secret's values.
    pub async fn resource(
        &self,
        application: &Application,
        object: &ObjectRef,
    ) -> Result<Document<'static>, Error> {
        self.call_resource(application, naming_object(application, object), None).await
    }

    /// Applies a JSON patch with the user's rights in Argo CD, and returns what was stored.
    pub async fn patch_resource(
        &self,
        application: &Application,
        object: &ObjectRef,
        patch: &Value,
    ) -> Result<Document<'static>, Error> {
        let mut query = naming_object(application, object);
        query.push(("patchType", "application/json-patch+json".to_owned()));
        // The body is the patch's text, as a JSON string.
        self.call_resource(application, query, Some(&patch.to_string().into())).await
    }

    async fn call_resource(
        &self,
        application: &Application,
        query: Vec<(&'static str, String)>,
        body: Option<&Value>,
    ) -> Result<Document<'static>, Error> {
        #[derive(Deserialize)]
        struct Answer {
            manifest: String,
        }
        const NONSENSE: Error = Error::Nonsense("an object");
        let path = ["applications", &application.metadata.name, "resource"];
        let call = Call { body, reaches_cluster: true, ..Call::get(&path, &query) };
        let answer: Answer =
            serde_json::from_slice(&self.0.bytes(call).await?).map_err(|_| NONSENSE)?;
        Document::parse(answer.manifest).map_err(|_| NONSENSE)
    }
}
