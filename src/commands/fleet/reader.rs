//! Looks up single objects in Argo CD's last comparison of their Application, for `fix`, `adopt` and
//! `diff` with `--via argocd`. A comparison holds the live objects and Git's manifests.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::{Fleet, NoComparison};
use crate::app_scan::{ClusterFacts, Compared, read_answer};
use crate::argo::{AppName, Application, ArgoFacts};
use crate::json::Document;
use crate::judge::Subject;
use crate::object::{GroupKind, ObjectRef, Schema};
use crate::render;

/// The kind, namespace and name of an object, so that it is found in any API version.
type Key = (GroupKind, String, String);
type Objects = HashMap<Key, Arc<ComparedObject>>;
type Lookup = Arc<OnceCell<Result<Objects, NoComparison>>>;

pub struct ArgoReader {
    pub fleet: Fleet,
    /// Each object's Application, for commands that work on one cluster and name an object without it.
    pub owners: HashMap<ObjectRef, AppName>,
    read: Mutex<HashMap<AppName, Lookup>>,
}

/// A live object as Argo CD's last comparison saw it, with all that its judgement needs.
pub struct ComparedObject {
    pub application: Arc<Application>,
    pub cluster: Arc<ClusterFacts>,
    pub live: Document<'static>,
    /// The object as one that Argo CD manages. `None` if no sync has taken it over yet.
    pub subject: Option<Subject>,
    pub argo: ArgoFacts,
    pub schema: Option<Arc<Schema>>,
}

impl ArgoReader {
    pub fn new(fleet: Fleet, owners: HashMap<ObjectRef, AppName>) -> Self {
        Self { fleet, owners, read: Mutex::default() }
    }

    /// `None` if the cluster lacks `object`. Each Application's comparison is fetched once.
    pub async fn compared(
        &self,
        application: &AppName,
        object: &ObjectRef,
    ) -> Result<Option<Arc<ComparedObject>>, NoComparison> {
        let lookup = Arc::clone(self.read.lock().entry(application.clone()).or_default());
        let objects = lookup.get_or_init(|| self.objects_of(application)).await;
        let objects = objects.as_ref().map_err(Clone::clone)?;
        // A manifest may give a cluster-scoped object a namespace.
        let find = |namespace: &str| objects.get(&key(object, namespace));
        Ok(find(&object.namespace).or_else(|| find("")).cloned())
    }

    async fn objects_of(&self, name: &AppName) -> Result<Objects, NoComparison> {
        let fleet = &self.fleet;
        let unknown = || render::Error::UnknownApplication(name.clone());
        let (cluster, application) = fleet.find(name).ok_or_else(unknown)?;
        let comparison = fleet.comparison(cluster, application).await?;
        let (resources, facts) = (read_answer(&comparison.answer)?, Arc::new(comparison.cluster));
        let compared =
            Compared::new(&fleet.scanner, application, &resources, &facts, fleet.listed_at)?;
        let mut objects = Objects::new();
        for resource in resources {
            let (object, Some(live)) = (resource.object, resource.live) else { continue };
            let known = ComparedObject {
                application: Arc::clone(application),
                cluster: Arc::clone(&facts),
                subject: compared.subject(live.root()),
                argo: compared.argo_facts(&object, resource.target.as_deref()),
                schema: compared.schema(&object).cloned(),
                live,
            };
            objects.insert(key(&object, &object.namespace), Arc::new(known));
        }
        Ok(objects)
    }
}

fn key(object: &ObjectRef, namespace: &str) -> Key {
    (object.group_kind(), namespace.to_owned(), object.name.clone())
}
