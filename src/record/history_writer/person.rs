//! Finds the person behind an edit in Argo CD's UI, in the Event that Argo CD writes about it.
//!
//! The guard itself sees only Argo CD's service account. A click is one such Event, which names the user.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::HistoryWriter;
use crate::argo::Identity;
use crate::cluster::{Pages, api};
use crate::history::{EndedBy, Entry, State};
use crate::json::Json;
use crate::json::text::shortened;
use crate::object::ObjectRef;

/// The wait before Events are read, since Argo CD writes its Event only once the API server has answered.
const EVENT_DELAY: Duration = Duration::from_secs(1);
/// The seconds that may lie between an edit and its Event. It starts below zero, since the two clocks differ.
const WINDOW: std::ops::RangeInclusive<i64> = -1..=3;
/// An undo that is older has been looked up by an earlier update.
const RECENT: SignedDuration = SignedDuration::from_secs(30);
const MAX_NAME_BYTES: usize = 256;

const OWN_KINDS: [&str; 3] = ["Application", "ApplicationSet", "AppProject"];

/// One of Argo CD's own resources: its kind, namespace and name.
type Resource = (String, String, String);

/// An Event of Argo CD's API server.
struct UiEvent {
    time: Timestamp,
    user: String,
    message: String,
}

impl HistoryWriter {
    /// Puts the person in place of Argo CD's account, where that made one of `entries`.
    pub(super) async fn name_editors(&self, entries: &mut [Entry]) {
        let mut clicks = HashMap::new();
        for entry in entries {
            if entry.state != State::Denied
                && self.is_argos_ui(&entry.user)
                && let Some(person) = self.person(entry, entry.time, &mut clicks).await
            {
                entry.via = Some(std::mem::replace(&mut entry.user, person));
            }
        }
    }

    /// The same for whoever has just undone one of `entries` through Argo CD.
    pub(super) async fn name_undoers(&self, entries: &mut [Entry], now: Timestamp) {
        let mut clicks = HashMap::new();
        for entry in entries {
            let Some(mut ending) = entry.ended.clone() else {
                continue;
            };
            if ending.by == Some(EndedBy::Edit)
                && now.duration_since(ending.time) < RECENT
                && ending.user.as_ref().is_some_and(|it| self.is_argos_ui(it))
                && let Some(person) = self.person(entry, ending.time, &mut clicks).await
            {
                ending.user = Some(person);
                entry.ended = Some(ending);
            }
        }
    }

    fn is_argos_ui(&self, user: &str) -> bool {
        self.baselines.installation().identify(user) == Some(Identity::Server)
    }

    /// Who wrote the object of `entry` through Argo CD at `time`. `clicks` holds what has been read.
    async fn person(
        &self,
        entry: &Entry,
        time: Timestamp,
        clicks: &mut HashMap<Resource, Vec<UiEvent>>,
    ) -> Option<String> {
        let (object, application) = (&entry.object, entry.application.as_ref()?);
        // Argo CD puts the Event for an edit of a live object on its Application. For `argocd app set` and
        // the like, it puts it on the resource that they change.
        let parent =
            ("Application".to_owned(), self.home_of(application), application.name().to_owned());
        let mut resources = vec![(parent, false)];
        if object.group() == "argoproj.io" && OWN_KINDS.contains(&object.kind.as_str()) {
            let own = (object.kind.clone(), object.namespace.clone(), object.name.clone());
            resources.push((own, true));
        }
        let mut users = BTreeSet::new();
        for (resource, is_own) in resources {
            if clicks.is_empty() {
                tokio::time::sleep(EVENT_DELAY).await;
            }
            if !clicks.contains_key(&resource) {
                self.closing.run_until_cancelled(self.reads.wait()).await;
                clicks.insert(resource.clone(), self.clicks(&resource).await);
            }
            for click in clicks.get(&resource).into_iter().flatten() {
                let is_about_it =
                    if is_own { click.changes_its_resource() } else { click.edits(object) };
                if is_about_it && WINDOW.contains(&(click.time.as_second() - time.as_second())) {
                    users.insert(click.user.clone());
                }
            }
        }
        // Naming nobody is better than naming the wrong one of two.
        if users.len() == 1 { users.pop_first() } else { None }
    }

    async fn clicks(&self, (kind, namespace, name): &Resource) -> Vec<UiEvent> {
        let events = api::collection("", "v1", namespace, "events");
        let fields =
            format!("involvedObject.kind={kind},involvedObject.name={name},source=argocd-server");
        let pages = Pages::new(&self.client, &events, &[("fieldSelector", &fields)], api::JSON);
        pages.collect(UiEvent::read).await.into_iter().flatten().flatten().collect()
    }
}

impl UiEvent {
    fn read(event: Json<'_>) -> Option<Self> {
        let user = event.str_at(&["metadata", "annotations", "user"])?;
        if user == "Unknown user" {
            return None;
        }
        Some(Self {
            time: event.str_at(&["lastTimestamp"])?.parse().ok()?,
            user: shortened(&user, MAX_NAME_BYTES).into_owned(),
            message: event.str_at(&["message"])?.into_owned(),
        })
    }

    /// Whether it tells of a patch, a delete or an action on the live `object`.
    fn edits(&self, object: &ObjectRef) -> bool {
        let kind = format!(" resource {}/{}", object.group(), object.kind);
        let endings = [format!("{kind} '{}'", object.name), format!("{kind}/{}", object.name)];
        endings.iter().any(|it| self.message.ends_with(it))
    }

    /// Whether it tells of a change to the resource that it is on, as "updated application spec" does.
    fn changes_its_resource(&self) -> bool {
        let is_change = self.message.contains(" updated ") || self.message.contains(" deleted ");
        is_change && !self.message.contains(" resource ")
    }
}
