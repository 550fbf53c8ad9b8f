//! Finds out whether an Application's destination is this very cluster under another name, such as `prod`. It
//! is if the objects that its Applications list are here, with their tracking marks: the annotation or label
//! by which Argo CD knows its objects.

use std::collections::{BTreeMap, BTreeSet};

use kube::Client;
use parking_lot::Mutex;

use crate::argo::application::Resource;
use crate::argo::{
    AppName, Application, Installation, TRACKING_ID, annotation, label_value, last_sync_time,
};
use crate::cluster::{Discovery, api};
use crate::json::Json;
use crate::kinds::quirks;
use crate::object::Owners;

/// An Application that has moved to another cluster can leave its objects here, so one object of
/// each of several Applications is looked for.
const MAX_SAMPLES: usize = 5;
/// This bounds memory, since anybody who may write an Application can make up a destination.
const MAX_DESTINATIONS: usize = 2000;

/// One listed object of each of a few Applications.
type Samples = BTreeMap<AppName, Resource>;

/// The destinations that are not known by their names to be this cluster.
#[derive(Default)]
pub struct Destinations {
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    samples: BTreeMap<String, Samples>,
    /// Those whose samples have changed since they were looked for.
    unchecked: BTreeSet<String>,
    here: BTreeSet<String>,
}

impl Destinations {
    pub fn is_here(&self, destination: &str) -> bool {
        self.state.lock().here.contains(destination)
    }

    /// Notes an object of `application` to look for.
    pub fn sample(&self, application: &Application, name: AppName) {
        let listed = application.status.resources.iter();
        let synced = listed.filter(|it| !it.hook && !it.is_out_of_sync());
        // The guard may read neither Secrets nor most custom resources.
        let rank =
            |it: &&Resource| (is_unmarked(it), it.kind == "Secret" || it.group.contains('.'));
        let Some(resource) = synced.min_by_key(rank) else {
            return;
        };
        let destination = application.spec.destination.cluster();
        let mut state = self.state.lock();
        if state.samples.len() >= MAX_DESTINATIONS && !state.samples.contains_key(destination) {
            return;
        }
        let samples = state.samples.entry(destination.to_owned()).or_default();
        let has_room = samples.len() < MAX_SAMPLES || samples.contains_key(&name);
        if has_room && samples.insert(name, resource.clone()).as_ref() != Some(resource) {
            state.unchecked.insert(destination.to_owned());
        }
    }

    pub fn forget(&self, application: &AppName) {
        let state = &mut *self.state.lock();
        for (destination, samples) in &mut state.samples {
            if samples.remove(application).is_some() {
                state.unchecked.insert(destination.clone());
            }
        }
        state.samples.retain(|_, samples| !samples.is_empty());
    }

    /// Has the next check look at every destination. A sync may have created what was missing.
    pub fn check_all_next(&self) {
        let state = &mut *self.state.lock();
        state.unchecked.extend(state.samples.keys().cloned());
    }

    /// Looks for the samples that have changed. Returns whether this cluster's names have.
    /// `is_listed_here` tells whether an Application that is known to deploy here lists an object.
    pub async fn check(
        &self,
        client: &Client,
        installation: &Installation,
        is_listed_here: impl Fn(&Resource) -> bool,
    ) -> bool {
        if self.state.lock().unchecked.is_empty() {
            return false;
        }
        let Ok(kinds) = Discovery::discover(client).await else {
            return false;
        };
        let unchecked = std::mem::take(&mut self.state.lock().unchecked);
        let mut has_changed = false;
        for destination in unchecked {
            let samples = self.state.lock().samples.get(&destination).cloned().unwrap_or_default();
            let mut is_here = None;
            for (application, resource) in &samples {
                // An object without a mark, such as a CRD, may be on many clusters. So it counts only if no
                // earlier sample has decided, and no Application of this cluster accounts for it.
                if is_unmarked(resource) && (is_here.is_some() || is_listed_here(resource)) {
                    continue;
                }
                let Some(kind) = kinds.preferred(&resource.group, &resource.kind) else {
                    is_here = Some(false);
                    break;
                };
                let path = kind.path(&resource.namespace, &resource.name);
                let Ok(found) = api::find(client, &path, api::METADATA).await else {
                    continue;
                };
                let is_its = |it: Json<'_>| belongs_to(it, resource, application, installation);
                is_here = Some(found.is_some_and(|it| is_its(it.root())));
                if is_here == Some(false) {
                    break;
                }
            }
            let here = &mut self.state.lock().here;
            has_changed |= match is_here {
                Some(true) => here.insert(destination),
                Some(false) => here.remove(&destination),
                None => false,
            };
        }
        has_changed
    }
}

/// Whether Argo CD gives this kind no tracking mark.
fn is_unmarked(resource: &Resource) -> bool {
    quirks(&resource.group, &resource.kind).is_unmarked
}

fn belongs_to(
    object: Json<'_>,
    resource: &Resource,
    application: &AppName,
    installation: &Installation,
) -> bool {
    if is_unmarked(resource) {
        return last_sync_time(&Owners::of(Some(object))).is_some();
    }
    if let Some(id) = annotation(object, TRACKING_ID) {
        return id.split(':').next() == Some(application.as_str());
    }
    let has_its_label = |key| {
        let value = object.str_at(&["metadata", "labels", key]);
        value.is_some_and(|it| it == label_value(application.as_str()))
    };
    installation.labels().any(has_its_label)
}
