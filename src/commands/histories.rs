//! Reads the histories that the guard keeps, and finds out where it has failed to.
//!
//! A history is a custom resource with the recent edits and what became of them. There is one for each
//! namespace, and one for the cluster.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use kube::Client;

use super::place;
use crate::cluster::{ApiError, Pages, api};
use crate::history::{GROUP, History, NAME, NOT_WRITTEN, VERSION, kind_and_plural};
use crate::json::Json;
use crate::json::text::printable;
use crate::object::{ObjectRef, Owner, Owners};
use crate::sealing;

/// The stored histories.
#[derive(Default)]
pub struct Histories<T> {
    /// What was kept of each, with its namespace.
    pub read: Vec<(String, T)>,
    /// A sentence for each that cannot be read.
    pub unreadable: Vec<String>,
    /// When each namespace's history was last written, by its managedFields.
    written_at: HashMap<String, Timestamp>,
}

impl<T> Histories<T> {
    /// Reads the history of `namespace`, or each one if that is empty, and holds what `keep` makes
    /// of it. A cluster without the CRDs answers with a 404.
    pub async fn read(
        client: &Client,
        namespace: &str,
        keep: impl Fn(History) -> T,
    ) -> Result<Self, ApiError> {
        // Any name but the empty one gives the namespaced resource.
        let mut plurals = vec![kind_and_plural("*").1];
        if namespace.is_empty() {
            plurals.push(kind_and_plural("").1);
        }
        let mut all = Self { read: Vec::new(), unreadable: Vec::new(), written_at: HashMap::new() };
        let name = format!("metadata.name={NAME}");
        for plural in plurals {
            let path = api::collection(GROUP, VERSION, namespace, plural);
            let pages = Pages::new(client, &path, &[("fieldSelector", &name)], api::JSON);
            pages.collect(|stored| all.add(stored, &keep)).await?;
        }
        Ok(all)
    }

    fn add(&mut self, stored: Json<'_>, keep: impl Fn(History) -> T) {
        let namespace = ObjectRef::of(stored).namespace;
        if let Some(time) = Owners::of(Some(stored)).iter().filter_map(Owner::time).max() {
            self.written_at.insert(namespace.clone(), time);
        }
        match History::read(stored) {
            Ok(mut history) => {
                // This encrypts the names of a Secret's keys where the history has them in the clear.
                sealing::seal(&mut history);
                self.read.push((namespace, keep(history)));
            }
            Err(cause) => {
                let place = place(&namespace);
                self.unreadable.push(format!("the history of {place} cannot be read: {cause}"));
            }
        }
    }

    /// A sentence for each history that the guard has been refused to write, as by a quota. Only its
    /// Events tell of that.
    pub async fn unwritten(
        &self,
        client: &Client,
        namespace: &str,
    ) -> Result<Vec<String>, ApiError> {
        let read = |event: Json<'_>| {
            let time =
                event.str_at(&["series", "lastObservedTime"]).or(event.str_at(&["eventTime"]));
            let time: Timestamp = time?.parse().ok()?;
            let namespace = event.str_at(&["involvedObject", "namespace"]).unwrap_or_default();
            Some((time, namespace.into_owned(), event.str_at(&["message"])?.into_owned()))
        };
        let (events, reason) =
            (api::collection("", "v1", namespace, "events"), format!("reason={NOT_WRITTEN}"));
        let pages = Pages::new(client, &events, &[("fieldSelector", &reason)], api::JSON);
        let mut failures: Vec<_> = pages.collect(read).await?.into_iter().flatten().collect();
        failures.sort();
        let mut latest = BTreeMap::new();
        for (time, namespace, cause) in failures {
            // A failure counts only if the history has not been written since.
            let written_at = self.written_at.get(&namespace);
            if written_at.is_none_or(|it| it.as_second() <= time.as_second()) {
                latest.insert(namespace, cause);
            }
        }
        let sentence = |(namespace, cause): (String, String)| {
            format!("the history of {} lacks edits. {}", place(&namespace), printable(&cause))
        };
        Ok(latest.into_iter().map(sentence).collect())
    }
}

/// What a scan needs of the histories, by the hash of each object's identity. A failure to read them is
/// ignored, since the scan is then only unsure of more findings.
pub async fn by_object(client: &Client, namespace: &str) -> HashMap<u64, History> {
    let histories = Histories::read(client, namespace, |it| it.by_object()).await;
    histories.into_iter().flat_map(|it| it.read).flat_map(|(_, objects)| objects).collect()
}
