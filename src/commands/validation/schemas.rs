//! Finds the OpenAPI schema of a kind, to validate a manifest with. It looks in the CRDs of the proposed
//! change, in the cluster, in the schemas that are compiled in ("carried"), and in the CRDs that Applications
//! deploy.

use std::collections::HashMap;
use std::rc::Rc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::argo::{Application, is_argos_own};
use crate::baselines::At;
use crate::cluster::api;
use crate::commands::Inspector;
use crate::object::{ObjectRef, Schema};

/// The names and types of the fields of the built-in kinds. `make schemas` regenerates it.
const CARRIED: &str = include_str!("builtin_fields.json");
/// The same of Argo CD's kinds, whose CRDs its API does not give.
const CARRIED_OF_ARGO: &str = include_str!("argocd_fields.json");

const CRD: &str = "CustomResourceDefinition";

pub enum FoundSchema {
    Known {
        schema: Value,
        /// The schemas that it refers to.
        components: Rc<Value>,
        /// Whether the destination may be newer, and so know more fields.
        is_behind: bool,
    },
    NotServed(&'static str),
    Unknown,
}

pub struct SchemaFinder<'a> {
    inspector: &'a Inspector,
    changed_crds: Vec<Value>,
    carried: Rc<Value>,
    carried_of_argo: Rc<Value>,
    /// The minor version of Kubernetes that `carried` is of.
    carried_version: u64,
    /// By API version.
    served: Mutex<HashMap<String, Option<Rc<Value>>>>,
    applications: OnceCell<Vec<Application>>,
    /// By the Application's namespace and name.
    deployed_crds: Mutex<HashMap<[String; 2], Rc<Vec<Value>>>>,
}

impl<'a> SchemaFinder<'a> {
    pub fn new(inspector: &'a Inspector, changed_crds: Vec<Value>) -> Self {
        let mut table: Value = serde_json::from_str(CARRIED).unwrap_or_default();
        let carried_version = table["minorVersion"].as_u64().unwrap_or_default();
        let carried = Rc::new(table.get_mut("schemas").map(Value::take).unwrap_or_default());
        let (served, applications, deployed_crds) = Default::default();
        Self {
            inspector,
            changed_crds,
            carried,
            carried_of_argo: Rc::new(serde_json::from_str(CARRIED_OF_ARGO).unwrap_or_default()),
            carried_version,
            served,
            applications,
            deployed_crds,
        }
    }

    pub fn comes_with_change(&self, object: &ObjectRef) -> bool {
        in_crds(&self.changed_crds, object).is_some()
    }

    /// For the destination of `application`, or else for this cluster.
    pub async fn find(&self, object: &ObjectRef, application: Option<&Application>) -> FoundSchema {
        if let Some(found) = in_crds(&self.changed_crds, object) {
            return found;
        }
        let destination = application.map_or("", |it| it.spec.destination.cluster());
        let apis = self.inspector.sources.apis_of(destination);
        let is_served = match &apis {
            Some(apis) => {
                Some(apis.api_versions.contains(&format!("{}/{}", object.api_version, object.kind)))
            }
            None => self.is_served_here(object, application),
        };
        if is_served != Some(false) {
            let known = |components: Rc<Value>, is_behind| {
                let schema = schema_of(&components, object)?.clone();
                Some(FoundSchema::Known { schema, components, is_behind })
            };
            let minor = apis.and_then(|it| minor_version(&it.server_version));
            let is_behind = minor.is_none_or(|it| it > self.carried_version);
            let in_cluster = self.in_cluster(object).await.and_then(|it| known(it, false));
            if let Some(found) = in_cluster.or_else(|| known(Rc::clone(&self.carried), is_behind)) {
                return found;
            }
        }
        if !object.is_builtin()
            && let Some(found) = self.in_other_application(object, application).await
        {
            return found;
        }
        if is_served != Some(false)
            && let Some(schema) = schema_of(&self.carried_of_argo, object)
        {
            let (schema, components) = (schema.clone(), Rc::clone(&self.carried_of_argo));
            return FoundSchema::Known { schema, components, is_behind: true };
        }
        match is_served {
            Some(false) => FoundSchema::NotServed("the cluster has no such kind in this version"),
            None if self.is_in_no_kubernetes(object) => {
                FoundSchema::NotServed("Kubernetes has no such kind in this version")
            }
            _ => FoundSchema::Unknown,
        }
    }

    /// Whether the cluster at hand serves the kind, or `None` if it cannot tell. If it is not the
    /// destination, it tells only of the API groups that it has.
    fn is_served_here(
        &self,
        object: &ObjectRef,
        application: Option<&Application>,
    ) -> Option<bool> {
        let kinds = &self.inspector.kinds;
        let is_destination = kinds.has_group("")
            && application.is_none_or(|it| self.inspector.baselines.deploys_here(it));
        let can_tell = (is_destination || kinds.has_group(object.group()))
            && !kinds.unavailable.contains(&object.api_version);
        can_tell.then(|| kinds.exactly(&object.api_version, &object.kind).is_some())
    }

    /// Whether its API group is one of Kubernetes' own, which no CRD adds to.
    pub fn is_of_kubernetes(&self, object: &ObjectRef) -> bool {
        object.is_builtin() || !self.carried_kinds(object.group()).is_empty()
    }

    fn carried_kinds(&self, group: &str) -> Vec<&Value> {
        let all = self.carried.as_object().into_iter().flatten();
        let kinds =
            all.filter_map(|(_, it)| it["x-kubernetes-group-version-kind"].as_array()).flatten();
        kinds.filter(|it| it["group"] == group).collect()
    }

    /// Whether no cluster can serve a kind that the carried schemas lack.
    fn is_in_no_kubernetes(&self, object: &ObjectRef) -> bool {
        if Schema::builtin().kind(&object.api_version, &object.kind).is_some() {
            return false;
        }
        let of_group = self.carried_kinds(object.group());
        // The group of a CRD has a dot. A kind that is not stable yet may be switched on.
        let may_be_switched_on = ["alpha", "beta"].iter().any(|it| object.api_version.contains(it))
            && of_group.iter().all(|it| it["kind"] != object.kind);
        if of_group.is_empty() { !object.group().contains('.') } else { !may_be_switched_on }
    }

    /// The cluster's OpenAPI schemas for the object's API version. Every user may read these.
    async fn in_cluster(&self, object: &ObjectRef) -> Option<Rc<Value>> {
        self.inspector.kinds.exactly(&object.api_version, &object.kind)?;
        if let Some(known) = self.served.lock().get(&object.api_version) {
            return known.clone();
        }
        let root = if object.group().is_empty() { "api" } else { "apis" };
        let path = format!("/openapi/v3/{root}/{}", object.api_version);
        let document = api::get(&self.inspector.client, &path, api::JSON).await.ok();
        let all = document
            .and_then(|it| Some(Rc::new(it.root().at(&["components", "schemas"])?.to_value())));
        self.served.lock().insert(object.api_version.clone(), all.clone());
        all
    }

    /// A CRD that some Application deploys to the same cluster. Reading it takes no rights there.
    async fn in_other_application(
        &self,
        object: &ObjectRef,
        own: Option<&Application>,
    ) -> Option<FoundSchema> {
        let sources = &self.inspector.sources;
        let all = self
            .applications
            .get_or_init(async || sources.all_applications().await.unwrap_or_default())
            .await;
        let cluster = |it: &Application| {
            let destination = &it.spec.destination;
            if is_argos_own(destination) { String::new() } else { destination.cluster().to_owned() }
        };
        for other in all.iter().filter(|it| own.is_none_or(|own| cluster(own) == cluster(it))) {
            let mut crds = other.status.resources.iter().filter(|it| it.kind == CRD);
            if !crds
                .any(|it| it.name.split_once('.').is_some_and(|(_, group)| group == object.group()))
            {
                continue;
            }
            if let Some(found) = in_crds(&self.crds_of(other).await, object) {
                return Some(found);
            }
        }
        None
    }

    async fn crds_of(&self, application: &Application) -> Rc<Vec<Value>> {
        let key = [application.metadata.namespace.clone(), application.metadata.name.clone()];
        if let Some(known) = self.deployed_crds.lock().get(&key) {
            return Rc::clone(known);
        }
        let manifests = self
            .inspector
            .sources
            .manifests(application, At::Snapshot(&application.compared()))
            .await;
        let objects = manifests.ok().flatten().map(|it| it.objects).unwrap_or_default();
        let crds = objects.iter().filter(|it| it.object.kind == CRD);
        let crds =
            Rc::new(Vec::from_iter(crds.filter_map(|it| serde_json::from_str(&it.text).ok())));
        self.deployed_crds.lock().insert(key, Rc::clone(&crds));
        crds
    }
}

/// `None` if none of `crds` is for the kind of `object`.
fn in_crds(crds: &[Value], object: &ObjectRef) -> Option<FoundSchema> {
    let mut specs = crds.iter().map(|it| &it["spec"]);
    let spec =
        specs.find(|it| it["group"] == object.group() && it["names"]["kind"] == object.kind)?;
    let wanted = object.api_version.rsplit('/').next()?;
    let mut versions = spec["versions"].as_array()?.iter();
    Some(match versions.find(|it| it["name"] == wanted && it["served"] != false) {
        Some(version) => FoundSchema::Known {
            schema: version["schema"]["openAPIV3Schema"].clone(),
            components: Rc::default(),
            is_behind: false,
        },
        None => FoundSchema::NotServed("its CRD does not serve this version"),
    })
}

fn schema_of<'v>(components: &'v Value, object: &ObjectRef) -> Option<&'v Value> {
    let version = object.api_version.rsplit('/').next();
    let wanted = json!({"group": object.group(), "version": version, "kind": object.kind});
    components.as_object()?.values().find(|schema| {
        schema["x-kubernetes-group-version-kind"].as_array().is_some_and(|it| it.contains(&wanted))
    })
}

/// The 34 of `v1.34.3` or of `1.34+`.
fn minor_version(version: &str) -> Option<u64> {
    version.split('.').nth(1)?.trim_end_matches('+').parse().ok()
}
