//! Applications and `argocd-cm`, as the cluster holds them.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Instant;

use http::StatusCode;
use kube::Client;
use tracing::warn;

use super::known::Known;
use super::store::Feed;
use super::{Baselines, Error};
use crate::argo::{AppName, Application, IgnoreRules};
use crate::cluster::{ApiError, Health, Pages, Update, Watched, Watches, api};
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
            Watched::custom(GROUP, VERSION, PLURAL).page_size(100),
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
            |object| Some(IgnoreRules::from_config_map(&object.strings_at(&["data"]))),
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
        let list = |namespace| {
            let path = api::collection(GROUP, VERSION, namespace, PLURAL);
            Pages::new(&self.client, &path, &[], api::JSON).collect(|object| self.known(object))
        };
        let mut all = list("").await;
        if all
            .as_ref()
            .is_err_and(|error| error.is(StatusCode::FORBIDDEN))
        {
            all = list(&self.config.installation.namespace).await;
        }
        let all = match all {
            Err(error) if error.is(StatusCode::NOT_FOUND) => return Err(Error::NoApplications),
            all => all.map_err(Error::cluster("the Applications"))?,
        };
        self.replace_all(all.into_iter().flatten());
        Ok(())
    }

    /// Reads the system-wide ignore rules once.
    pub(super) async fn read_argocd_cm(&self) -> Result<(), Error> {
        let data =
            api::config_map(&self.client, &self.config.installation.namespace, ARGOCD_CM).await;
        let data = data.map_err(Error::cluster("the ConfigMap argocd-cm"))?;
        self.store
            .set_system_rules(Feed::Cluster, IgnoreRules::from_config_map(&data));
        Ok(())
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

/// One Application as the cluster holds it. `home` is Argo CD's namespace.
pub async fn application_in_cluster(
    client: &Client,
    name: &AppName,
    home: &str,
) -> Result<Application, Error> {
    let applications = api::collection(GROUP, VERSION, name.namespace().unwrap_or(home), PLURAL);
    let found = api::find(client, &api::member(&applications, name.name()), api::JSON).await;
    let found = found.map_err(Error::cluster("the Application"))?;
    let document = found.ok_or_else(|| Error::UnknownApplication(name.clone()))?;
    let application = serde_json::from_str(document.root().raw());
    application.map_err(|_| Error::cluster("the Application")(ApiError::Unreadable))
}
