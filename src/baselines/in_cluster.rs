//! Reads Argo CD's Applications, AppProjects and `argocd-cm` from the cluster, once and with whatever rights
//! the user has. The guard's watches use the same readers.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use http::StatusCode;
use kube::Client;
use serde::de::DeserializeOwned;
use tracing::warn;

use super::Baselines;
use super::application::KnownApplication;
use super::argo_setup::ArgoSetup;
use super::store::Feed;
use crate::argo::traces::{self, Settings};
use crate::argo::{ARGOCD_CM, AppName, Application, Flags, IgnoreRules, Installation};
use crate::cluster::{ApiError, Key, Pages, api};
use crate::json::Json;
use crate::object::ObjectRef;
use crate::render::Error;

pub(super) const GROUP: &str = "argoproj.io";
pub(super) const VERSION: &str = "v1alpha1";
pub(super) const APPLICATIONS: &str = "applications";
pub(super) const PROJECTS: &str = "appprojects";

/// Where to look for a user who may not list across namespaces.
const USUAL_NAMESPACES: [&str; 4] = ["argocd", "argo-cd", "gitops", "openshift-gitops"];

type Configs = BTreeMap<Key, (Settings, IgnoreRules)>;

struct Listing {
    setup: ArgoSetup,
    applications: Result<Vec<Application>, ApiError>,
    /// Whether `argocd-cm` could be read.
    configs: Result<(), ApiError>,
}

/// For a command that needs no Applications.
pub async fn installation_in_cluster(client: &Client, flags: &Flags) -> Installation {
    find(client, flags).await.setup.installation(flags)
}

/// Finds Argo CD and stores its Applications and its ignore rules. Returns how each of the two went.
pub(super) async fn read_cluster(baselines: &Baselines) -> (Result<(), Error>, Result<(), Error>) {
    let Listing { setup, applications, configs } =
        find(&baselines.client, &baselines.config.flags).await;
    setup.store_in(baselines);
    let applications = match applications {
        Err(error) if error.is(StatusCode::NOT_FOUND) => Err(Error::NoApplications),
        all => all.map_err(Error::cluster("the Applications")),
    };
    if let Ok(all) = &applications {
        let store_all = || replace_all(baselines, all.iter().filter_map(|it| baselines.known(it)));
        store_all();
        // A destination may turn out to be this cluster under another name, which changes what is stored.
        if baselines.check_destinations().await {
            store_all();
        }
    }
    (applications.map(drop), configs.map_err(Error::cluster("the ConfigMap argocd-cm")))
}

async fn find(client: &Client, flags: &Flags) -> Listing {
    let usual: BTreeSet<&str> =
        flags.namespace.as_deref().map_or(USUAL_NAMESPACES.into(), |it| [it].into());
    let read_project = |project: Json<'_>| Some((Key::of(project), traces::impersonated(project)));
    let (applications, projects) = tokio::join!(
        list(client, (GROUP, VERSION, APPLICATIONS), "", &usual, read_application),
        list(client, (GROUP, VERSION, PROJECTS), "", &usual, read_project),
    );
    let mut setup = ArgoSetup {
        with_applications: applications.iter().flatten().map(|it| it.home().to_owned()).collect(),
        projects: projects.into_iter().flatten().collect(),
        ..ArgoSetup::default()
    };

    let by_name = format!("metadata.name={ARGOCD_CM}");
    let read = |config: Json<'_>| Some((Key::of(config), read_config(config)));
    let configs =
        match list(client, ("", "v1", "configmaps"), &by_name, &BTreeSet::new(), read).await {
            Err(error) if error.is(StatusCode::FORBIDDEN) => {
                get_configs(client, &setup.installation(flags).namespaces()).await
            }
            listed => listed.map(Configs::from_iter),
        };
    let configs = configs.map(|configs| setup.configs = Some(configs));
    Listing { setup, applications, configs }
}

/// Lists in all namespaces or, without the right to, in those of `otherwise` that allow it.
async fn list<T>(
    client: &Client,
    (group, version, plural): (&str, &str, &str),
    fields: &str,
    otherwise: &BTreeSet<&str>,
    read: impl Fn(Json<'_>) -> Option<T>,
) -> Result<Vec<T>, ApiError> {
    let within = async |namespace| {
        let pages = Pages::new(
            client,
            &api::collection(group, version, namespace, plural),
            &[("fieldSelector", fields)],
            api::JSON,
        );
        Ok::<Vec<_>, ApiError>(pages.collect(&read).await?.into_iter().flatten().collect())
    };
    let mut all = within("").await;
    if all.as_ref().is_err_and(|error| error.is(StatusCode::FORBIDDEN)) {
        for namespace in otherwise {
            if let Ok(more) = within(namespace).await {
                all = Ok(all.unwrap_or_default().into_iter().chain(more).collect());
            }
        }
    }
    all
}

/// One of Argo CD's own resources, wherever the user may list it.
pub(super) async fn read_all<T: DeserializeOwned>(
    client: &Client,
    installation: &Installation,
    plural: &str,
    what: &'static str,
) -> Result<Vec<T>, Error> {
    let homes = installation.namespaces().into_iter().collect();
    let read = |object: Json<'_>| Some(serde_json::from_str(object.raw()));
    let all = list(client, (GROUP, VERSION, plural), "", &homes, read).await;
    Result::from_iter(all.map_err(Error::cluster(what))?).map_err(|_| Error::Unreadable(what))
}

async fn get_configs(client: &Client, namespaces: &[&str]) -> Result<Configs, ApiError> {
    let mut configs = Configs::new();
    for namespace in namespaces {
        let path = api::member(&api::collection("", "v1", namespace, "configmaps"), ARGOCD_CM);
        let found = api::find(client, &path, api::JSON).await?;
        configs.extend(found.map(|it| (Key::of(it.root()), read_config(it.root()))));
    }
    Ok(configs)
}

pub(super) fn read_config(config_map: Json<'_>) -> (Settings, IgnoreRules) {
    (Settings::read(config_map), IgnoreRules::from_config_map(&config_map.strings_at(&["data"])))
}

pub(super) fn read_application(object: Json<'_>) -> Option<Application> {
    let application = serde_json::from_str(object.raw());
    application
        .inspect_err(|_| warn!(object = %ObjectRef::of(object), "cannot read the Application"))
        .ok()
}

impl Baselines {
    /// What the store keeps of an Application that was read from this cluster. If its destination's name is
    /// not known, one of its objects is noted, to be looked for here later.
    pub(super) fn known(&self, application: &Application) -> Option<KnownApplication> {
        let installation = self.installation.load();
        let is_named = self.config.is_this_cluster(&application.spec.destination);
        if !is_named && self.config.clusters.is_empty() {
            self.destinations.sample(application, application.name(&installation.namespace));
        }
        KnownApplication::new(
            application,
            self.deploys_here(application),
            &self.config,
            &installation,
        )
    }

    /// Whether this cluster is the destination of `application`.
    pub fn deploys_here(&self, application: &Application) -> bool {
        let destination = &application.spec.destination;
        self.config.is_this_cluster(destination) || self.destinations.is_here(destination.cluster())
    }

    /// Returns whether a destination has turned out to be this cluster, or not to be it any longer.
    pub(super) async fn check_destinations(&self) -> bool {
        let is_listed_here = |resource: &_| self.store.lists(resource);
        self.destinations.check(&self.client, &self.installation(), is_listed_here).await
    }
}

pub(super) fn replace_all(baselines: &Baselines, all: impl IntoIterator<Item = KnownApplication>) {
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
    let applications =
        api::collection(GROUP, VERSION, name.namespace().unwrap_or(home), APPLICATIONS);
    let found = api::find(client, &api::member(&applications, name.name()), api::JSON).await;
    let found = found.map_err(Error::cluster("the Application"))?;
    let document = found.ok_or_else(|| Error::UnknownApplication(name.clone()))?;
    let application = serde_json::from_str(document.root().raw());
    application.map_err(|_| Error::cluster("the Application")(ApiError::Unreadable))
}
