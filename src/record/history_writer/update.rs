//! One update of one history: read it, add the pending edits, and write it back.
//!
//! A history is the resource that holds a namespace's edits for `driftlock log`.

use std::collections::{BTreeMap, HashSet};

use http::StatusCode;
use jiff::Timestamp;
use serde_json::{Value, json};
use tracing::warn;

use super::HistoryWriter;
use super::queue::PendingEdits;
use crate::argo::AppName;
use crate::cluster::api::{self, ApiError, Verb};
use crate::history::{
    Entry, FormatError, GROUP, History, NAME, VERSION, add_takeover, kind_and_plural,
};
use crate::object::ObjectRef;
use crate::sealing;

/// A write counts as one more call for each so many bytes, which bounds what etcd has to take.
const BYTES_A_CALL: usize = 32 << 10;

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Format(#[from] FormatError),
}

impl Failure {
    /// Whether it may go away by itself: another replica has written first, or the API server is away or
    /// busy.
    fn may_pass(&self) -> bool {
        match self {
            Self::Api(ApiError::Refused { code, .. }) => {
                code.is_server_error()
                    || [
                        StatusCode::CONFLICT,
                        StatusCode::TOO_MANY_REQUESTS,
                        StatusCode::UNAUTHORIZED,
                    ]
                    .contains(code)
            }
            Self::Api(_) => true,
            Self::Format(_) => false,
        }
    }

    /// The namespace is gone or going, and its history with it.
    fn is_final(&self) -> bool {
        matches!(self, Self::Api(ApiError::Refused { code, message })
            if *code == StatusCode::NOT_FOUND || message.contains("is being terminated"))
    }
}

impl HistoryWriter {
    pub(super) async fn update(&self, namespace: String) {
        self.closing.run_until_cancelled(self.updates.wait()).await;
        let pending = self.queue.lock().take(&namespace, Timestamp::now());
        if !self.is_installed(&namespace) {
            return;
        }
        let Err(failure) = self.try_update(&namespace, &pending).await else {
            self.failure.lock().take_if(|(failed, _)| *failed == namespace);
            return;
        };
        if !matches!(&failure, Failure::Api(it) if it.is(StatusCode::CONFLICT)) {
            let so_far = self.failures.inc() + 1;
            if so_far.is_power_of_two() {
                warn!(?namespace, so_far, cause = %failure, "cannot update a history");
            }
        }
        let (is_refused, now) = (!failure.may_pass(), Timestamp::now());
        if failure.is_final() {
            self.failure.lock().take_if(|(failed, _)| *failed == namespace);
        } else if is_refused {
            self.report(&namespace, &failure, now);
        }
        if failure.is_final() || (is_refused && self.closing.is_cancelled()) {
            self.dropped.inc_by(pending.entries.values().map(|it| it.count).sum());
        } else {
            self.queue.lock().put_back(&namespace, pending, is_refused, now);
        }
    }

    /// Tells of a refusal in `driftlock status` and in an Event. Otherwise a history that a quota keeps out
    /// would read as "no edits".
    fn report(&self, namespace: &str, failure: &Failure, now: Timestamp) {
        *self.failure.lock() = Some((namespace.to_owned(), failure.to_string()));
        let history = ObjectRef {
            api_version: format!("{GROUP}/{VERSION}"),
            kind: kind_and_plural(namespace).0.to_owned(),
            namespace: namespace.to_owned(),
            name: NAME.to_owned(),
        };
        if let Some(events) = &self.events {
            events.observe_failure(&history, &failure.to_string(), now);
        }
    }

    async fn try_update(&self, namespace: &str, pending: &PendingEdits) -> Result<(), Failure> {
        let mut added: Vec<_> = pending.entries.values().cloned().collect();
        self.name_editors(&mut added).await;
        let (kind, plural) = kind_and_plural(namespace);
        let histories = api::collection(GROUP, VERSION, namespace, plural);
        let path = api::member(&histories, NAME);
        let stored = api::find(&self.client, &path, api::JSON).await?;
        let before =
            stored.as_ref().map(|it| History::read(it.root())).transpose()?.unwrap_or_default();

        let (mut history, now) = (before.clone(), Timestamp::now());
        let writers =
            Vec::from_iter(added.iter().map(|it| it.user.clone()).collect::<HashSet<_>>());
        history.entries.extend(added);
        // This encrypts the names of Secrets' keys, since more users may read a history than a Secret.
        sealing::seal(&mut history);
        // A takeover notes the fields whose ownership an edit took from Argo CD or from a program.
        let mut takeovers: Vec<_> = pending.takeovers.values().flatten().cloned().collect();
        takeovers.sort_by_key(|it| it.time);
        for taken in takeovers {
            add_takeover(&mut history.takeovers, taken);
        }
        for (user, count) in &pending.dropped {
            history.count_dropped(user, *count, now);
        }
        // Admission sees only attempts, so the entries are checked against the live objects.
        self.look(namespace, &mut history, pending).await;
        self.name_undoers(&mut history.entries, now).await;
        let dropped = history.tidy(&writers, self.retention, now);
        if history == before {
            return Ok(());
        }

        let mut metadata =
            stored.as_ref().and_then(|it| Some(it.root().get("metadata")?.to_value()));
        let version = metadata.as_ref().and_then(|it| it.get("resourceVersion")).cloned();
        let mut body = json!(history);
        let envelope = json!({"apiVersion": format!("{GROUP}/{VERSION}"), "kind": kind, "metadata": metadata.get_or_insert(json!({"name": NAME}))});
        json_patch::merge(&mut body, &envelope);
        let (verb, path, body): (_, _, Value) = match version {
            None => (Verb::Create, histories, body),
            Some(version) if history.is_empty() => {
                (Verb::Delete, path, json!({"preconditions": {"resourceVersion": version}}))
            }
            Some(_) => (Verb::Replace, path, body),
        };
        let written = api::write(&self.client, verb, &path, &body).await?;
        self.updates.spend((written.root().raw().len() / BYTES_A_CALL).try_into().unwrap_or(0));
        self.writes.inc();
        self.dropped.inc_by(dropped);
        self.announce(&before, &history, now).await;
        Ok(())
    }

    /// Gives each Application that has gained hidden drift an Event.
    async fn announce(&self, before: &History, after: &History, now: Timestamp) -> Option<()> {
        if self.closing.is_cancelled() {
            return None;
        }
        let events = self.events.as_ref()?;
        let known: HashSet<_> = before
            .entries
            .iter()
            .filter(|it| it.is_drift(now))
            .map(|it| (&it.uid, &it.finding.path))
            .collect();
        let mut gained = BTreeMap::<&AppName, Vec<&Entry>>::new();
        for entry in after
            .entries
            .iter()
            .filter(|it| it.is_drift(now) && !known.contains(&(&it.uid, &it.finding.path)))
        {
            gained.entry(entry.application.as_ref()?).or_default().push(entry);
        }
        for (application, entries) in gained {
            let home = self.home_of(application);
            let path = api::member(
                &api::collection("argoproj.io", "v1alpha1", &home, "applications"),
                application.name(),
            );
            self.reads.spend(1);
            // If Argo CD runs in another cluster, the Application is not found here.
            if let Ok(Some(found)) = api::find(&self.client, &path, api::METADATA).await {
                let object = ObjectRef {
                    api_version: "argoproj.io/v1alpha1".to_owned(),
                    kind: "Application".to_owned(),
                    ..ObjectRef::of(found.root())
                };
                events.observe_drift(
                    &object,
                    &found.root().str_at(&["metadata", "uid"])?,
                    &entries,
                    now,
                );
            }
        }
        Some(())
    }

    /// The namespace of the Application resource.
    pub(super) fn home_of(&self, application: &AppName) -> String {
        application
            .namespace()
            .map_or_else(|| self.baselines.installation().namespace.clone(), str::to_owned)
    }
}
