//! The labels of every namespace, which a watch keeps current. The guard needs them for the mode label,
//! `driftlock.dev/mode`, and for the selectors of policies.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::RwLock;
use tokio::sync::watch;
use tokio::time::Instant;
use tracing::warn;

use super::{ApiError, Health, Lookups, Update, Watched, Watches, api};
use crate::json::Json;
use crate::object::{Labels, labels_of};
use crate::policy::Mode;

pub struct Namespaces {
    labels: Arc<RwLock<BTreeMap<String, Arc<Labels>>>>,
    health: Arc<Health>,
    changes: watch::Receiver<()>,
}

impl Namespaces {
    pub fn watch(watches: &Watches) -> Self {
        let labels = Arc::<RwLock<BTreeMap<_, _>>>::default();
        let (shared, (changed, changes)) = (Arc::clone(&labels), watch::channel(()));
        let objects = Watched::builtin("", "v1", "namespaces").metadata_only();
        let health = watches.follow(objects.required(), read, move |update| {
            Update::apply_by_name(update, &mut shared.write());
            changed.send_replace(());
        });
        Self { labels, health, changes }
    }

    pub fn is_current(&self) -> bool {
        self.health.is_current()
    }

    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.clone()
    }

    pub fn all(&self) -> BTreeMap<String, Arc<Labels>> {
        self.labels.read().clone()
    }

    pub fn is_loaded(&self) -> bool {
        self.health.is_loaded()
    }

    /// A namespace's labels, without a call to the API server. `None` if it is not cached and the watch is
    /// behind, so that it may have unknown labels.
    pub fn at_hand(&self, name: &str) -> Option<Arc<Labels>> {
        let has_none = || name.is_empty() || self.health.is_current();
        self.cached(name).or_else(|| has_none().then(Arc::default))
    }

    fn cached(&self, name: &str) -> Option<Arc<Labels>> {
        let labels = self.labels.read();
        labels.get(name).cloned()
    }

    /// A namespace that the cache lacks may just be new, so it is looked up, as is any while the
    /// watch is down. One that does not exist has no labels.
    pub async fn labels(
        &self,
        name: &str,
        lookups: &Lookups,
        deadline: Instant,
    ) -> Result<Arc<Labels>, ApiError> {
        let cached = match self.cached(name) {
            Some(labels) if self.health.is_current() => return Ok(labels),
            None if name.is_empty() => return Ok(Arc::default()),
            cached => cached,
        };
        let path = api::member("/api/v1/namespaces", name);
        match lookups.find(&path, api::METADATA, deadline).await {
            Ok(found) => Ok(Arc::new(found.map(|it| labels_of(it.root())).unwrap_or_default())),
            Err(error) => cached.ok_or(error),
        }
    }

    /// How many namespaces have a mode label with an invalid value.
    pub fn count_unknown_modes(&self) -> usize {
        let labels = self.labels.read();
        (labels.values().filter(|it| Mode::of_namespace(it).is_err())).count()
    }
}

#[expect(clippy::unnecessary_wraps, reason = "a watch's reader may drop objects")]
fn read(namespace: Json<'_>) -> Option<Arc<Labels>> {
    let labels = labels_of(namespace);
    if let Err(error) = Mode::of_namespace(&labels) {
        let namespace = namespace.str_at(&["metadata", "name"]).unwrap_or_default();
        warn!(%namespace, %error, "the mode label counts as unset");
    }
    Some(Arc::new(labels))
}
