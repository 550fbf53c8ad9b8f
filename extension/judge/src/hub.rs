//! What the page must know before it fetches: the clusters, the Applications, and what to ask for.
//!
//! The page is driftlock's extension of Argo CD's UI, and the hub is that Argo CD with its clusters.

use std::collections::BTreeSet;

use driftlock_core::app_scan::{
    ClusterFacts, NotScanned, Scanner, crd_groups, probe_object, read_orphans,
};
use driftlock_core::argo::application::{Destination, Resource};
use driftlock_core::argo::{ApiSettings, Application, Flags, identify, is_argos_own};
use driftlock_core::json::text::printable;
use driftlock_core::object::ObjectRef;
use driftlock_core::policy::{Settings, duration};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Deserializer, Serialize, de};

/// What holds for every Application.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hub {
    /// The answer of `/api/v1/settings`.
    settings: String,
    clusters: Vec<Cluster>,
    /// How old Argo CD's last comparison of an Application may be.
    #[serde(default, deserialize_with = "max_age")]
    max_age: Option<SignedDuration>,
}

fn max_age<'de, D: Deserializer<'de>>(input: D) -> Result<Option<SignedDuration>, D::Error> {
    let read = duration(&String::deserialize(input)?);
    read.map(Some).map_err(|it| de::Error::custom(format!("MAX_AGE: {it}")))
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cluster {
    name: String,
    server: String,
    pub lacks_guard: bool,
}

/// An object as the page names it: to Argo CD's API, in a link, and to a reader.
#[derive(Serialize)]
pub struct Named {
    #[serde(flatten)]
    object: ObjectRef,
    key: String,
    label: String,
}

impl Named {
    pub fn new(object: &ObjectRef) -> Self {
        Self { key: key(object), label: object.to_string(), object: object.clone() }
    }
}

/// As in the URLs of Argo CD's UI.
pub fn key(object: &ObjectRef) -> String {
    [object.group(), &object.kind, &object.namespace, &object.name].join("/")
}

impl Hub {
    pub fn scanner(&self) -> Result<Scanner, NotScanned> {
        let settings = serde_json::from_str(&self.settings).unwrap_or_default();
        let settings = ApiSettings::from_answer(&settings)?;
        let mut scanner = Scanner::new(settings, Flags::default(), &Settings::default());
        scanner.max_age = self.max_age.unwrap_or(Scanner::DEFAULT_MAX_AGE);
        Ok(scanner)
    }

    /// An Application names its cluster by name or by URL. This fills in the other.
    fn identify(&self, destination: &Destination) -> Destination {
        let names = Vec::from_iter(self.clusters.iter().map(|it| [&*it.name, &*it.server]));
        identify(destination, &names)
    }

    /// A cluster that is not in Argo CD's list keeps the name that the Application gives it.
    pub fn cluster(&self, destination: &Destination) -> Cluster {
        let destination = self.identify(destination);
        let entry = self.clusters.iter().find(|it| it.server == destination.server);
        Cluster {
            name: destination.cluster().to_owned(),
            lacks_guard: entry.is_some_and(|it| it.lacks_guard),
            server: destination.server,
        }
    }
}

impl Cluster {
    pub fn label(&self) -> String {
        printable(&self.name).into_owned()
    }
}

pub fn read_application(text: &str) -> Result<Application, NotScanned> {
    serde_json::from_str(text).map_err(|_| NotScanned::Unreadable("an Application"))
}

#[derive(Deserialize)]
struct List<T> {
    items: Option<Vec<T>>,
}

/// Keeps the little that matters of the answer of `/api/v1/clusters`.
pub fn clusters(answer: &str) -> Result<Vec<Cluster>, NotScanned> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Entry {
        name: String,
        server: String,
        info: Info,
    }
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Info {
        api_versions: Vec<String>,
    }
    let list: List<Entry> =
        serde_json::from_str(answer).map_err(|_| NotScanned::Unreadable("a list of clusters"))?;
    let cluster = |Entry { name, server, info }| {
        let mut facts = ClusterFacts::default();
        facts.learn_api_versions(&info.api_versions);
        Cluster { name, server, lacks_guard: facts.lacks_guard }
    };
    Ok(list.items.into_iter().flatten().map(cluster).collect())
}

#[derive(Deserialize)]
pub struct IndexRequest {
    hub: Hub,
    /// The answer of `/api/v1/applications`. Of each status it needs only the resources.
    applications: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Listing {
    name: String,
    namespace: String,
    label: String,
    project: String,
    cluster: String,
    crd_groups: Vec<String>,
    /// The keys of its objects.
    objects: Vec<String>,
}

pub fn index(request: &IndexRequest) -> Result<Vec<Listing>, NotScanned> {
    let home = request.hub.scanner()?.installation.namespace;
    let list: List<Application> = serde_json::from_str(&request.applications)
        .map_err(|_| NotScanned::Unreadable("a list of Applications"))?;
    let listing = |it: Application| Listing {
        label: it.name(&home).for_argocd(),
        project: printable(&it.spec.project).into_owned(),
        cluster: request.hub.cluster(&it.spec.destination).label(),
        crd_groups: crd_groups(&it).into_iter().map(str::to_owned).collect(),
        objects: it.status.resources.iter().map(|it| key(&it.reference())).collect(),
        name: it.metadata.name,
        namespace: it.metadata.namespace,
    };
    Ok(list.items.into_iter().flatten().map(listing).collect())
}

#[derive(Deserialize)]
pub struct PlanRequest {
    hub: Hub,
    application: String,
    now: Timestamp,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    cluster: String,
    is_remote: bool,
    /// Reading it shows whether the cluster answers.
    probe: Option<Named>,
    /// The API groups whose CRDs another Application may hold.
    custom_groups: BTreeSet<String>,
}

/// What to fetch for one Application. It fails if Argo CD's last comparison is missing, failed or stale,
/// since asking for that could start a refresh.
pub fn plan(request: &PlanRequest) -> Result<Plan, NotScanned> {
    let application = read_application(&request.application)?;
    request.hub.scanner()?.check(&application, request.now)?;
    let objects = application.status.resources.iter().map(Resource::reference);
    let custom = objects.filter(|it| !it.is_builtin());
    Ok(Plan {
        cluster: request.hub.cluster(&application.spec.destination).label(),
        probe: probe_object(&application).map(|it| Named::new(&it.reference())),
        is_remote: !is_argos_own(&request.hub.identify(&application.spec.destination)),
        custom_groups: custom.map(|it| it.group().to_owned()).collect(),
    })
}

/// The objects of no Application in a resource tree, or `None` if Argo CD shows no sign of monitoring them.
pub fn orphans(tree: &str) -> Result<Option<Vec<Named>>, NotScanned> {
    Ok(read_orphans(tree)?.map(|objects| objects.iter().map(Named::new).collect()))
}
