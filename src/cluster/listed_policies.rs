//! driftlock's policies and exceptions, and the namespace labels, read once for a command. The guard watches
//! them instead.

use std::collections::BTreeMap;
use std::sync::Arc;

use http::StatusCode;
use kube::Client;

use crate::argo::Fact;
use crate::cluster::Pages;
use crate::cluster::api::{self, ApiError};
use crate::json::Json;
use crate::object::{Labels, labels_of};
use crate::policy::{Policies, Resource, ResourceKind, Settings};

pub struct ListedPolicies {
    pub policies: Policies,
    namespace: String,
    /// `None` if the user may not read Namespaces.
    labels: Option<BTreeMap<String, Labels>>,
    /// The kinds of policy and exception that the user may not list.
    pub forbidden: Vec<ResourceKind>,
}

impl ListedPolicies {
    /// Reads what applies in `namespace`, or everywhere if that is empty.
    pub async fn read(
        client: &Client,
        settings: Arc<Settings>,
        namespace: &str,
    ) -> Result<Self, ApiError> {
        let lists = ResourceKind::ALL.map(|kind| read_resources(client, kind, namespace));
        let (lists, labels) =
            tokio::join!(futures::future::join_all(lists), read_labels(client, namespace));
        let (mut resources, mut forbidden) = (Vec::new(), Vec::new());
        for (kind, list) in ResourceKind::ALL.into_iter().zip(lists) {
            match unless_forbidden(list)? {
                Some(list) => resources.extend(list),
                None => forbidden.push(kind),
            }
        }
        Ok(Self {
            policies: Policies::new(settings, resources),
            namespace: namespace.to_owned(),
            labels: unless_forbidden(labels)?,
            forbidden,
        })
    }

    pub async fn reread(&self, client: &Client) -> Result<Self, ApiError> {
        Self::read(client, Arc::new(self.policies.settings().clone()), &self.namespace).await
    }

    /// It is also true if the user may not read Namespaces, since the namespace may then exist.
    pub fn has_namespace(&self, name: &str) -> bool {
        (self.labels.as_ref()).is_none_or(|all| all.contains_key(name))
    }

    pub fn labels(&self, namespace: &str) -> Fact<&Labels> {
        (self.labels.as_ref()).map_or(Fact::Unavailable, |all| Fact::or_absent(all.get(namespace)))
    }
}

fn unless_forbidden<T>(result: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match result {
        Err(error) if error.is(StatusCode::FORBIDDEN) => Ok(None),
        result => result.map(Some),
    }
}

pub async fn read_resources(
    client: &Client,
    kind: ResourceKind,
    namespace: &str,
) -> Result<Vec<Resource>, ApiError> {
    let served = kind.api_resource();
    // RBAC refuses a list before it asks whether the kind exists; discovery is open to all.
    if api::find(client, &format!("/apis/{}", served.api_version), api::JSON).await?.is_none() {
        return Ok(Vec::new());
    }
    let path = api::resources(kind, namespace);
    let read = |item: Json<'_>| {
        Resource::from_manifest(&item.to_value()).map_err(|_| ApiError::Unreadable)
    };
    match Pages::new(client, &path, &[], api::JSON).collect(read).await {
        Err(error) if error.is(StatusCode::NOT_FOUND) => Ok(Vec::new()),
        resources => resources?.into_iter().collect(),
    }
}

pub async fn read_labels(
    client: &Client,
    namespace: &str,
) -> Result<BTreeMap<String, Labels>, ApiError> {
    const NAMESPACES: &str = "/api/v1/namespaces";
    let labelled = |namespace: Json<'_>| {
        let name = namespace.str_at(&["metadata", "name"]).unwrap_or_default();
        (name.into_owned(), labels_of(namespace))
    };
    if namespace.is_empty() {
        let all = Pages::new(client, NAMESPACES, &[], api::METADATA_LIST).collect(labelled);
        return Ok(all.await?.into_iter().collect());
    }
    let one = api::find(client, &api::member(NAMESPACES, namespace), api::METADATA).await?;
    Ok(one.iter().map(|one| labelled(one.root())).collect())
}
