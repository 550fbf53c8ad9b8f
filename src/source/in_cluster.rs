//! Applications and `argocd-cm`, as the cluster holds them.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use http::StatusCode;
use kube::Client;
use tracing::warn;

use super::known::Known;
use super::store::Feed;
use super::{Baselines, Error};
use crate::argo::{AppName, Application, IgnoreRules};
use crate::cluster::{ApiError, Health, Update, Watched, Watches, api};
use crate::object::{Json, ObjectRef};

const GROUP: &str = "argoproj.io";
const VERSION: &str = "v1alpha1";
const PLURAL: &str = "applications";
pub const ARGOCD_CM: &str = "argocd-cm";

pub struct Followed {
    pub applications: Arc<Health>,
    pub argocd_cm: Arc<Health>,
    pub since: Instant,
}

impl Baselines {
    pub(super) fn follow_cluster(&self, watches: &Watches) -> Followed {
        let (reader, this) = (self.clone(), self.clone());
        let applications = watches.follow(
            Watched::custom(GROUP, VERSION, PLURAL),
            move |object| reader.known(object),
            move |update| match update {
                Update::Listed(all) => this.replace_all(all.into_values()),
                Update::Applied(_, known) => this.store.apply(Feed::Cluster, known),
                Update::Deleted(key) => {
                    let home = &this.config.installation.namespace;
                    let name = AppName::qualified(&key.namespace, &key.name, home);
                    this.store.remove(Feed::Cluster, &name);
                }
            },
        );
        let (home, this) = (&self.config.installation.namespace, self.clone());
        let argocd_cm = watches.follow(
            Watched::in_namespace("", "v1", home, "configmaps").named(ARGOCD_CM),
            |object| Some(IgnoreRules::from_config_map(&data_of(object))),
            move |update| {
                let rules = match update {
                    Update::Listed(all) => all.into_values().next(),
                    Update::Applied(_, rules) => Some(rules),
                    Update::Deleted(_) => None,
                };
                this.store
                    .set_system_rules(Feed::Cluster, rules.unwrap_or_default());
            },
        );
        Followed {
            applications,
            argocd_cm,
            since: Instant::now(),
        }
    }

    /// Lists the Applications once: in every namespace or, without the right to, in Argo CD's.
    pub(super) async fn list_cluster(&self) -> Result<(), Error> {
        let mut all = Vec::new();
        let mut keep = |object: Json<'_>| all.extend(self.known(object));
        let path = |namespace| api::collection(GROUP, VERSION, namespace, PLURAL);
        let mut outcome = list(&self.client, &path(""), "", &mut keep).await;
        if outcome
            .as_ref()
            .is_err_and(|error| error.is(StatusCode::FORBIDDEN))
        {
            outcome = list(
                &self.client,
                &path(&self.config.installation.namespace),
                "",
                &mut keep,
            )
            .await;
        }
        match outcome {
            Err(error) if error.is(StatusCode::NOT_FOUND) => return Err(Error::NoApplications),
            outcome => outcome.map_err(Error::cluster("the Applications"))?,
        }
        self.replace_all(all);
        Ok(())
    }

    /// Reads the system-wide ignore rules once.
    pub(super) async fn read_argocd_cm(&self) -> Result<(), Error> {
        let data = config_map(&self.client, &self.config.installation.namespace, ARGOCD_CM).await;
        let data = data.map_err(Error::cluster("the ConfigMap argocd-cm"))?;
        self.store
            .set_system_rules(Feed::Cluster, IgnoreRules::from_config_map(&data));
        Ok(())
    }

    pub(super) async fn application_in_cluster(
        &self,
        name: &AppName,
    ) -> Result<Application, Error> {
        let namespace = name
            .namespace()
            .unwrap_or(&self.config.installation.namespace);
        let path = api::member(
            &api::collection(GROUP, VERSION, namespace, PLURAL),
            name.name(),
        );
        let found = api::find(&self.client, &path, api::JSON).await;
        let found = found.map_err(Error::cluster("the Application"))?;
        let document = found.ok_or_else(|| Error::UnknownApplication(name.clone()))?;
        let application = serde_json::from_str(document.root().raw());
        application.map_err(|_| Error::cluster("the Application")(ApiError::Unreadable))
    }

    fn known(&self, object: Json<'_>) -> Option<Known> {
        let Ok(application) = serde_json::from_str(object.raw()) else {
            warn!(object = %ObjectRef::of(object), "cannot read the Application");
            return None;
        };
        Known::new(
            &application,
            &self.config,
            &self.config.installation.namespace,
        )
    }

    fn replace_all(&self, all: impl IntoIterator<Item = Known>) {
        let mut names = HashSet::new();
        for known in all {
            names.insert(known.plan.name.clone());
            self.store.apply(Feed::Cluster, known);
        }
        self.store.retain(Feed::Cluster, &names);
    }
}

/// Hands each object of a collection to `each`, a page at a time.
pub async fn list(
    client: &Client,
    collection: &str,
    labels: &str,
    each: &mut (dyn FnMut(Json<'_>) + Send),
) -> Result<(), ApiError> {
    let mut first = format!("{collection}?limit=100");
    if !labels.is_empty() {
        first = format!("{first}&labelSelector={}", api::escape(labels));
    }
    let mut path = first.clone();
    loop {
        let page = api::get(client, &path, api::JSON).await?;
        page.root()
            .get("items")
            .into_iter()
            .flat_map(Json::items)
            .for_each(&mut *each);
        match page
            .root()
            .str_at(&["metadata", "continue"])
            .filter(|it| !it.is_empty())
        {
            Some(token) => path = format!("{first}&continue={}", api::escape(&token)),
            None => return Ok(()),
        }
    }
}

/// A ConfigMap's data, which is empty if it does not exist.
pub async fn config_map(
    client: &Client,
    namespace: &str,
    name: &str,
) -> Result<BTreeMap<String, String>, ApiError> {
    let path = api::member(&api::collection("", "v1", namespace, "configmaps"), name);
    let found = api::find(client, &path, api::JSON).await?;
    Ok(found
        .map(|document| data_of(document.root()))
        .unwrap_or_default())
}

pub fn data_of(object: Json<'_>) -> BTreeMap<String, String> {
    (object.get("data").into_iter().flat_map(Json::entries))
        .filter_map(|(key, value)| Some((key.into_owned(), value.as_str()?.into_owned())))
        .collect()
}
