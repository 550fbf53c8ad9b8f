//! Applications and `argocd-cm`, as the cluster holds them.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Instant;

use http::StatusCode;
use kube::Client;
use tracing::warn;

use super::Baselines;
use super::application::KnownApplication;
use super::store::Feed;
use crate::argo::{ARGOCD_CM, AppName, Application, IgnoreRules};
use crate::cluster::{ApiError, Health, Pages, Update, Watched, Watches, api};
use crate::json::Json;
use crate::object::ObjectRef;
use crate::render::Error;

const GROUP: &str = "argoproj.io";
const VERSION: &str = "v1alpha1";
const PLURAL: &str = "applications";

pub struct Followed {
    pub applications: Arc<Health>,
    pub argocd_cm: Arc<Health>,
    pub since: Instant,
}

pub(super) fn follow_cluster(baselines: &Baselines, watches: &Watches) -> Followed {
    let (reader, this) = (baselines.clone(), baselines.clone());
    let applications = watches.follow(
        Watched::custom(GROUP, VERSION, PLURAL).page_size(100),
        move |object| known(&reader, object),
        move |update| match update {
            Update::Listed(all) => replace_all(&this, all.into_values()),
            Update::Applied(_, known) => this.store.apply(Feed::Cluster, known),
            Update::Deleted(key) => {
                let home = &this.config.installation.namespace;
                let name = AppName::qualified(&key.namespace, &key.name, home);
                this.store.remove(Feed::Cluster, &name);
            }
        },
    );
    let (home, this) = (&baselines.config.installation.namespace, baselines.clone());
    let argocd_cm = watches.follow(
        Watched::in_namespace("", "v1", home, "configmaps").named(ARGOCD_CM),
        |object| Some(IgnoreRules::from_config_map(&object.strings_at(&["data"]))),
        move |update| {
            let rules = match update {
                Update::Listed(all) => all.into_values().next(),
                Update::Applied(_, rules) => Some(rules),
                Update::Deleted(_) => None,
            };
            this.store.set_system_rules(Feed::Cluster, rules.unwrap_or_default());
        },
    );
    Followed { applications, argocd_cm, since: Instant::now() }
}

/// Lists the Applications once: in every namespace or, without the right to, in Argo CD's.
pub(super) async fn list_cluster(baselines: &Baselines) -> Result<(), Error> {
    let list = |namespace| {
        let path = api::collection(GROUP, VERSION, namespace, PLURAL);
        Pages::new(&baselines.client, &path, &[], api::JSON)
            .collect(|object| known(baselines, object))
    };
    let mut all = list("").await;
    if all.as_ref().is_err_and(|error| error.is(StatusCode::FORBIDDEN)) {
        all = list(&baselines.config.installation.namespace).await;
    }
    let all = match all {
        Err(error) if error.is(StatusCode::NOT_FOUND) => return Err(Error::NoApplications),
        all => all.map_err(Error::cluster("the Applications"))?,
    };
    replace_all(baselines, all.into_iter().flatten());
    Ok(())
}

/// Reads the system-wide ignore rules once.
pub(super) async fn read_argocd_cm(baselines: &Baselines) -> Result<(), Error> {
    let data =
        api::config_map(&baselines.client, &baselines.config.installation.namespace, ARGOCD_CM)
            .await;
    let data = data.map_err(Error::cluster("the ConfigMap argocd-cm"))?;
    baselines.store.set_system_rules(Feed::Cluster, IgnoreRules::from_config_map(&data));
    Ok(())
}

fn known(baselines: &Baselines, object: Json<'_>) -> Option<KnownApplication> {
    let Ok(application) = serde_json::from_str(object.raw()) else {
        warn!(object = %ObjectRef::of(object), "cannot read the Application");
        return None;
    };
    KnownApplication::new(&application, &baselines.config, &baselines.config.installation.namespace)
}

fn replace_all(baselines: &Baselines, all: impl IntoIterator<Item = KnownApplication>) {
    let mut names = HashSet::new();
    for known in all {
        names.insert(known.plan.name.clone());
        baselines.store.apply(Feed::Cluster, known);
    }
    baselines.store.retain(Feed::Cluster, &names);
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
