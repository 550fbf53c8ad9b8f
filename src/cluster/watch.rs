//! Follows the objects of one resource, which may be custom and come and go with its CRD.
//!
//! Unlike kube's watcher, this one knows at each moment whether it is up to date, which readiness
//! needs, and hands over objects as text, so that only what is kept of them is ever built.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use http_body_util::BodyExt;
use kube::Client;
use parking_lot::Mutex;
use tokio::sync::watch;
use tracing::debug;

use super::api::{self, ApiError};
use super::health::{Health, State};
use super::pages::{MAX_PAGE_OBJECTS, Pages};
use crate::backoff::Backoff;
use crate::json::{Document, Json};

/// The API server ends a watch after this long, so a longer silence means a dead connection.
const WATCH_SECONDS: u64 = 120;
const RETRY: Backoff = Backoff { first: Duration::from_millis(100), limit: Duration::from_secs(3) };
/// A new CRD wakes the watches that wait for it. This is for when CRDs cannot be watched.
const ABSENCE_CHECK: Duration = Duration::from_secs(30);

/// The objects to follow.
#[derive(Clone, Debug)]
pub struct Watched {
    title: String,
    path: String,
    /// A field selector.
    fields: String,
    /// A label selector.
    labels: &'static str,
    crd: Option<String>,
    metadata_only: bool,
    page_size: usize,
    required: bool,
}

impl Watched {
    /// All objects of a resource that every cluster has.
    pub fn builtin(group: &str, version: &str, plural: &str) -> Self {
        Self::in_namespace(group, version, "", plural)
    }

    /// The same within one namespace.
    pub fn in_namespace(group: &str, version: &str, namespace: &str, plural: &str) -> Self {
        Self {
            title: plural.to_owned(),
            path: api::collection(group, version, namespace, plural),
            fields: String::new(),
            labels: "",
            crd: None,
            metadata_only: false,
            page_size: MAX_PAGE_OBJECTS,
            required: false,
        }
    }

    /// All objects of a custom resource. While its CRD is absent there are none.
    pub fn custom(group: &str, version: &str, plural: &str) -> Self {
        Self { crd: Some(format!("{plural}.{group}")), ..Self::builtin(group, version, plural) }
    }

    /// Only one object, which is all that a role with `resourceNames` lets one watch.
    pub fn named(mut self, name: &str) -> Self {
        let _ = write!(self.title, "/{}", api::escape(name));
        self.fields = format!("metadata.name={name}");
        self
    }

    pub fn labelled(mut self, selector: &'static str) -> Self {
        self.labels = selector;
        self
    }

    pub fn metadata_only(mut self) -> Self {
        self.metadata_only = true;
        self
    }

    /// The most objects in a page of the list.
    pub fn page_size(mut self, page_size: usize) -> Self {
        self.page_size = page_size;
        self
    }

    fn selectors(&self) -> [(&str, &str); 2] {
        [("fieldSelector", &self.fields), ("labelSelector", self.labels)]
    }

    /// The guard is not ready without these objects.
    pub fn required(mut self) -> Self {
        self.required = true;
        self
    }
}

/// An object's place within its resource.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn of(object: Json<'_>) -> Self {
        let text = |field| object.str_at(&["metadata", field]).unwrap_or_default();
        Self { namespace: text("namespace").into_owned(), name: text("name").into_owned() }
    }
}

/// What a watch has learned.
pub enum Update<T> {
    /// These are all the objects, in place of any earlier ones.
    Listed(BTreeMap<Key, T>),
    Applied(Key, T),
    Deleted(Key),
}

impl<T> Update<T> {
    pub fn apply_to(self, objects: &mut BTreeMap<Key, T>) {
        match self {
            Self::Listed(all) => *objects = all,
            Self::Applied(key, object) => drop(objects.insert(key, object)),
            Self::Deleted(key) => drop(objects.remove(&key)),
        }
    }

    /// The same with names as keys, for objects that are cluster-scoped or all in one namespace.
    pub fn apply_by_name(self, objects: &mut BTreeMap<String, T>) {
        match self {
            Self::Listed(all) => *objects = all.into_iter().map(|(k, it)| (k.name, it)).collect(),
            Self::Applied(key, object) => drop(objects.insert(key.name, object)),
            Self::Deleted(key) => drop(objects.remove(&key.name)),
        }
    }
}

/// The watches of this process. They run until it ends.
#[derive(Clone)]
pub struct Watches {
    client: Client,
    all: Arc<Mutex<Vec<Arc<Health>>>>,
    crds_changed: watch::Sender<()>,
}

impl Watches {
    pub fn new(client: Client) -> Self {
        Self { client, all: Arc::default(), crds_changed: watch::Sender::new(()) }
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    /// Starts a watch. `read` makes of an object what is worth keeping, or `None` to count it as
    /// absent. While the watch fails, `update` is not called: what was last known stays in force.
    pub fn follow<T: Send + 'static>(
        &self,
        watched: Watched,
        read: impl Fn(Json<'_>) -> Option<T> + Send + Sync + 'static,
        update: impl FnMut(Update<T>) + Send + Sync + 'static,
    ) -> Arc<Health> {
        let health = Arc::new(Health::new(watched.title.clone(), watched.required));
        self.all.lock().push(Arc::clone(&health));
        let follower = Follower {
            client: self.client.clone(),
            watched,
            health: Arc::clone(&health),
            read: Box::new(read),
            update: Box::new(update),
            version: None,
        };
        tokio::spawn(follower.run(self.crds_changed.subscribe()));
        health
    }

    pub fn health(&self) -> Vec<Arc<Health>> {
        self.all.lock().clone()
    }

    /// Has the watches of absent resources look again.
    pub(super) fn announce_crd(&self) {
        self.crds_changed.send_replace(());
    }
}

type Reader<T> = Box<dyn Fn(Json<'_>) -> Option<T> + Send + Sync>;

struct Follower<T> {
    client: Client,
    watched: Watched,
    health: Arc<Health>,
    read: Reader<T>,
    update: Box<dyn FnMut(Update<T>) + Send + Sync>,
    /// The resource version to go on from. Without one, the objects are listed.
    version: Option<String>,
}

impl<T> Follower<T> {
    async fn run(mut self, mut crds_changed: watch::Receiver<()>) {
        let mut failures = 0_u32;
        loop {
            crds_changed.mark_unchanged();
            let started = tokio::time::Instant::now();
            let health = Arc::clone(&self.health);
            let outcome = tokio::select! {
                outcome = self.follow() => outcome,
                () = health.relisting.notified() => {
                    self.version = None;
                    continue;
                }
            };
            match outcome {
                Ok(()) => {}
                Err(error) if error.is(StatusCode::GONE) => {
                    self.version = None;
                    self.health.expire();
                    failures = 0;
                }
                Err(error) if self.lacks_crd(&error).await => {
                    self.version = None;
                    if self.health.state() != State::Absent {
                        (self.update)(Update::Listed(BTreeMap::new()));
                        self.health.set(State::Absent);
                    }
                    let _ = tokio::time::timeout(ABSENCE_CHECK, crds_changed.changed()).await;
                    failures = 0;
                }
                Err(error) => self.health.fail(&error),
            }
            if started.elapsed() > RETRY.limit {
                failures = 0;
            }
            failures = failures.saturating_add(1);
            tokio::time::sleep(RETRY.after(failures)).await;
        }
    }

    /// Whether `error` came because the CRD is not installed. The status alone does not tell: RBAC answers
    /// 403 before a 404, and an API server that is starting may answer 404 for a resource that exists. So the
    /// CRD is looked up, and a 404 is believed only if that is forbidden.
    async fn lacks_crd(&self, error: &ApiError) -> bool {
        let missing = error.is(StatusCode::NOT_FOUND);
        let Some(crd) = &self.watched.crd else {
            return false;
        };
        if !missing && !error.is(StatusCode::FORBIDDEN) {
            return false;
        }
        match api::find(&self.client, &api::member(api::CRDS, crd), api::METADATA).await {
            Ok(crd) => crd.is_none(),
            Err(error) => missing && error.is(StatusCode::FORBIDDEN),
        }
    }

    /// Catches up, then takes events until the API server ends the watch.
    async fn follow(&mut self) -> Result<(), ApiError> {
        let version = match self.version.clone() {
            Some(version) => version,
            None => self.list().await?,
        };
        let mut path = format!(
            "{}?watch=true&allowWatchBookmarks=true&timeoutSeconds={WATCH_SECONDS}&resourceVersion={}",
            self.watched.path,
            api::escape(&version)
        );
        for (name, value) in self.watched.selectors().into_iter().filter(|(_, it)| !it.is_empty()) {
            let _ = write!(path, "&{name}={}", api::escape(value));
        }
        let accept = self.accept(api::METADATA);
        let mut events = api::open(&self.client, &path, accept).await?.into_body();
        self.health.set(State::Current);
        api::within(Duration::from_secs(WATCH_SECONDS + 15), async {
            let mut line = Vec::new();
            while let Some(frame) = events.frame().await {
                let frame = frame.map_err(|error| ApiError::unreachable(&error))?;
                let bytes = frame.into_data().unwrap_or_default();
                for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
                    line.extend_from_slice(piece);
                    if piece.ends_with(b"\n") {
                        self.take_event(std::mem::take(&mut line))?;
                    }
                }
            }
            Ok(())
        })
        .await
    }

    fn accept(&self, metadata: &'static str) -> &'static str {
        if self.watched.metadata_only { metadata } else { api::JSON }
    }

    async fn list(&mut self) -> Result<String, ApiError> {
        let Watched { path, page_size, .. } = &self.watched;
        let (query, accept) = (self.watched.selectors(), self.accept(api::METADATA_LIST));
        let mut pages = Pages::of_at_most(*page_size, &self.client, path, &query, accept);
        let (mut objects, mut version) = (BTreeMap::new(), None);
        while let Some(page) = pages.next().await? {
            objects
                .extend(page.items().filter_map(|item| Some((Key::of(item), (self.read)(item)?))));
            version = page.version().map(String::from);
        }
        let version = version.ok_or(ApiError::Unreadable)?;
        debug!(watch = self.watched.title, objects = objects.len(), "listed");
        (self.update)(Update::Listed(objects));
        Ok(self.version.insert(version).clone())
    }

    /// Handles one line of the watch. An error leaves `version` unset, so that the objects are listed again.
    fn take_event(&mut self, line: Vec<u8>) -> Result<(), ApiError> {
        self.version = None;
        let text = String::from_utf8(line).map_err(|_| ApiError::Unreadable)?;
        let event = Document::parse_wrapped(text, 1).map_err(|_| ApiError::Unreadable)?;
        let object = event.root().get("object").ok_or(ApiError::Unreadable)?;
        match event.root().str_at(&["type"]).as_deref() {
            Some("ADDED" | "MODIFIED") => (self.update)(match (self.read)(object) {
                Some(kept) => Update::Applied(Key::of(object), kept),
                None => Update::Deleted(Key::of(object)),
            }),
            Some("DELETED") => (self.update)(Update::Deleted(Key::of(object))),
            Some("BOOKMARK") => {}
            _ => {
                let code = object.get("code").and_then(|code| code.raw().parse().ok());
                return Err(ApiError::Refused {
                    code: code.ok_or(ApiError::Unreadable)?,
                    message: "the watch was ended".to_owned(),
                });
            }
        }
        self.version = (object.str_at(&["metadata", "resourceVersion"])).map(String::from);
        Ok(())
    }
}
