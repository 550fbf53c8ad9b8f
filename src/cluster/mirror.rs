//! A copy of a few objects that a watch keeps current. Each comes with its resource version, so that a write
//! can be refused if the object has changed.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::watch;

use super::{Health, Update, Watched, Watches};
use crate::json::Json;

#[derive(Clone)]
pub struct Mirror<T> {
    /// The resource version and the content of each, by name.
    pub latest: watch::Receiver<BTreeMap<String, (String, T)>>,
    pub health: Arc<Health>,
}

impl<T: Clone + Send + Sync + 'static> Mirror<T> {
    pub fn new(watches: &Watches, which: Watched, read: fn(Json<'_>) -> Option<T>) -> Self {
        let (sender, latest) = watch::channel(BTreeMap::new());
        let versioned = move |object: Json<'_>| {
            let version = object.str_at(&["metadata", "resourceVersion"])?;
            Some((version.into_owned(), read(object)?))
        };
        let health = watches.follow(which, versioned, move |update| {
            sender.send_modify(|objects| Update::apply_by_name(update, objects));
        });
        Self { latest, health }
    }

    pub fn get(&self, name: &str) -> Option<(String, T)> {
        self.latest.borrow().get(name).cloned()
    }
}
