//! Watches driftlock's policies and exceptions, and publishes them as one snapshot after each change.

use std::collections::BTreeMap;
use std::sync::Arc;

use arc_swap::{ArcSwap, Guard};
use parking_lot::Mutex;
use tokio::sync::watch;
use tracing::warn;

use super::{Health, Key, Update, Watched, Watches, readiness};
use crate::argo::Installation;
use crate::json::Json;
use crate::object::ObjectRef;
use crate::policy::{Policies, Resource, ResourceKind, Settings};

pub struct LivePolicies {
    snapshot: Arc<ArcSwap<Policies>>,
    health: Vec<Arc<Health>>,
    publisher: Arc<Mutex<Publisher>>,
}

/// The state that the watches share. There is one watch for each kind of policy and exception.
struct Publisher {
    settings: Arc<Settings>,
    resources: BTreeMap<ResourceKind, BTreeMap<Key, Resource>>,
    snapshot: Arc<ArcSwap<Policies>>,
    changed: watch::Sender<Arc<Policies>>,
}

impl Publisher {
    fn apply(&mut self, kind: ResourceKind, update: Update<Resource>) {
        update.apply_to(self.resources.entry(kind).or_default());
        self.publish();
    }

    fn publish(&self) {
        let resources = self.resources.values().flat_map(BTreeMap::values).cloned();
        let policies = Arc::new(Policies::new(Arc::clone(&self.settings), resources));
        // The snapshot comes first, since `changed` leads to the Ready condition, which says that a resource
        // is in force.
        self.snapshot.store(Arc::clone(&policies));
        self.changed.send_replace(policies);
    }
}

impl LivePolicies {
    pub fn watch(watches: &Watches, settings: Settings) -> Self {
        let settings = Arc::new(settings);
        let none = Arc::new(Policies::new(Arc::clone(&settings), []));
        let snapshot = Arc::new(ArcSwap::new(Arc::clone(&none)));
        let (changed, snapshots) = watch::channel(none);
        tokio::spawn(readiness::run(watches.client().clone(), snapshots));
        let publisher = Arc::new(Mutex::new(Publisher {
            settings,
            resources: BTreeMap::new(),
            snapshot: Arc::clone(&snapshot),
            changed,
        }));
        let health = ResourceKind::ALL.map(|kind| {
            let (api, publisher) = (kind.api_resource(), Arc::clone(&publisher));
            let objects = Watched::custom(&api.group, &api.version, &api.plural).required();
            watches.follow(objects, read, move |update| {
                publisher.lock().apply(kind, update);
            })
        });
        Self { snapshot, health: health.into(), publisher }
    }

    /// Returns what to call when Argo CD is found in other namespaces. The catalog, which holds the built-in
    /// allow rules for well-known programs, names Argo CD's accounts by their namespace.
    pub fn catalog_mover(&self) -> impl Fn(&Installation) + Send + Sync + use<> {
        let publisher = Arc::clone(&self.publisher);
        move |installation| {
            let mut publisher = publisher.lock();
            publisher.settings = Arc::new(publisher.settings.for_installation(installation));
            publisher.publish();
        }
    }

    /// Whether every kind has been listed once. Until then, a snapshot may lack a policy that would deny.
    pub fn is_loaded(&self) -> bool {
        self.health.iter().all(|health| health.is_loaded())
    }

    pub fn is_current(&self) -> bool {
        self.health.iter().all(|health| health.is_current())
    }

    pub fn changes(&self) -> watch::Receiver<Arc<Policies>> {
        self.publisher.lock().changed.subscribe()
    }

    pub fn snapshot(&self) -> Guard<Arc<Policies>> {
        self.snapshot.load()
    }
}

fn read(object: Json<'_>) -> Option<Resource> {
    Resource::from_manifest(&object.to_value())
        .inspect_err(|error| warn!(object = %ObjectRef::of(object), %error, "cannot read a policy"))
        .ok()
}
