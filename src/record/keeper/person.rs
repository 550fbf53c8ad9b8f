//! Finds the person behind an edit in Argo CD's UI, in the Event that Argo CD writes about it.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use jiff::Timestamp;

use super::Keeper;
use crate::argo::{AppName, Identity};
use crate::cluster::{Pages, api};
use crate::history::{Entry, State};
use crate::json::Json;
use crate::json::text::shortened;

/// Argo CD writes its Event once the API server has answered.
const EVENT_DELAY: Duration = Duration::from_secs(1);
/// The seconds from an edit to its Event, by two clocks.
const WINDOW: std::ops::RangeInclusive<i64> = -1..=3;
const MAX_NAME_BYTES: usize = 256;

struct Click {
    time: Timestamp,
    user: String,
    message: String,
}

impl Keeper {
    pub(super) async fn with_persons(&self, mut entries: Vec<Entry>) -> Vec<Entry> {
        let installation = self.baselines.installation();
        let is_from_ui = |it: &&mut Entry| {
            it.state != State::Denied && installation.identify(&it.user) == Some(Identity::Server)
        };
        let mut by_application = HashMap::<_, Vec<_>>::new();
        for entry in entries.iter_mut().filter(is_from_ui) {
            by_application.entry(entry.application.clone()).or_default().push(entry);
        }
        if !by_application.is_empty() {
            tokio::time::sleep(EVENT_DELAY).await;
        }
        for (application, entries) in by_application {
            let Some(application) = application else { continue };
            self.closing.run_until_cancelled(self.reads.wait()).await;
            let clicks = self.clicks(&application).await;
            for entry in entries {
                let users = BTreeSet::from_iter(
                    clicks.iter().filter(|it| it.may_be(entry)).map(|it| &it.user),
                );
                // Naming nobody is better than naming the wrong one of two.
                if let [user] = Vec::from_iter(users).as_slice() {
                    entry.via = Some(std::mem::replace(&mut entry.user, (*user).clone()));
                }
            }
        }
        entries
    }

    async fn clicks(&self, application: &AppName) -> Vec<Click> {
        let events = api::collection("", "v1", &self.home_of(application), "events");
        let fields = format!(
            "involvedObject.kind=Application,involvedObject.name={},source=argocd-server",
            application.name()
        );
        let read = |event: Json<'_>| {
            Some(Click {
                time: event.str_at(&["lastTimestamp"])?.parse().ok()?,
                user: shortened(
                    &event
                        .str_at(&["metadata", "annotations", "user"])
                        .filter(|it| it != "Unknown user")?,
                    MAX_NAME_BYTES,
                )
                .into_owned(),
                message: event.str_at(&["message"])?.into_owned(),
            })
        };
        let clicks = Pages::new(&self.client, &events, &[("fieldSelector", &fields)], api::JSON)
            .collect(read)
            .await;
        clicks.into_iter().flatten().flatten().collect()
    }
}

impl Click {
    fn may_be(&self, entry: &Entry) -> bool {
        let (kind, name) = (
            format!(" resource {}/{}", entry.object.group(), entry.object.kind),
            &entry.object.name,
        );
        // The first is a patch or a delete, and the second an action.
        let endings = [format!("{kind} '{name}'"), format!("{kind}/{name}")];
        WINDOW.contains(&(self.time.as_second() - entry.time.as_second()))
            && endings.iter().any(|it| self.message.ends_with(it))
    }
}
