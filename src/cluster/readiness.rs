//! Keeps the Ready condition in the status of each policy and exception, which says whether it is in force.
//!
//! Every replica of the guard runs this, with no leader. They mostly compute the same condition, and the
//! first write wins. They can differ, by their flags in a rollout or by their clocks. Each then writes its
//! condition only once, so that they do not overwrite each other forever.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::Client;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::timeout;

use super::api::{self, ApiError, Verb};
use crate::json::text::shortened;
use crate::policy::spec::READY;
use crate::policy::{Policies, Readiness, Resource, ResourceKind};

const RETRY_AFTER: Duration = Duration::from_secs(10);
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_MESSAGE: usize = 8192;

/// For each resource, the last condition of this replica's that is known to have been stored.
type StoredConditions = HashMap<(ResourceKind, String, String), Condition>;

/// Runs until the sender of `snapshots` is dropped.
pub async fn run(client: Client, mut snapshots: watch::Receiver<Arc<Policies>>) {
    let mut said = StoredConditions::new();
    let mut failing = false;
    loop {
        let policies = Arc::clone(&snapshots.borrow_and_update());
        let now = Timestamp::now();
        let failure = reconcile(&client, &policies, &mut said, now).await;
        if let Some(cause) = failure.as_ref()
            && !failing
        {
            tracing::warn!(cause, "cannot write a Ready condition; policies hold regardless");
        }
        failing = failure.is_some();

        // An exception's condition changes when it expires, which no watch announces.
        let expiries = policies.resources().iter().filter_map(|it| Some(it.grant()?.expires_at));
        let until_expiry = expiries
            .filter(|&at| at > now)
            .min()
            .map(|at| Duration::try_from(at.duration_since(Timestamp::now())).unwrap_or_default());
        let wait = until_expiry.into_iter().chain(failing.then_some(RETRY_AFTER)).min();
        if let Ok(Err(_closed)) = timeout(wait.unwrap_or(Duration::MAX), snapshots.changed()).await
        {
            return;
        }
    }
}

/// Writes what is out of date, and returns the cause of a failure, if there was one.
async fn reconcile(
    client: &Client,
    policies: &Policies,
    said: &mut StoredConditions,
    now: Timestamp,
) -> Option<String> {
    let mut before = std::mem::take(said);
    let mut failure = None;
    // Exceptions sort last and are written first, since a user is waiting for them to be ready.
    for resource in policies.resources().iter().rev() {
        let key = (resource.kind, resource.namespace.clone(), resource.name.clone());
        let mut last = before.remove(&key);
        let stored = resource.ready.as_deref();
        let wanted = condition(resource, &policies.readiness(resource, now), now);
        if is_settled(&wanted, stored, last.as_ref()) {
            last = Some(wanted);
        } else {
            match api::within(CALL_TIMEOUT, write(client, resource, &wanted)).await {
                Ok(()) => last = Some(wanted),
                // It has changed or gone, and the watch is about to say so.
                Err(error) if error.is(StatusCode::NOT_FOUND) || error.is(StatusCode::CONFLICT) => {
                }
                Err(error) => failure = Some(error.to_string()),
            }
        }
        said.extend(last.map(|last| (key, last)));
    }
    failure
}

fn condition(resource: &Resource, readiness: &Readiness, now: Timestamp) -> Condition {
    let status = if *readiness == Readiness::InForce { "True" } else { "False" };
    let unchanged = resource.ready.as_ref().filter(|stored| stored.status == status);
    Condition {
        type_: READY.to_owned(),
        status: status.to_owned(),
        reason: readiness.reason().to_owned(),
        message: shortened(&readiness.to_string(), MAX_MESSAGE).into_owned(),
        observed_generation: resource.generation,
        last_transition_time: unchanged.map_or(Time(now), |it| it.last_transition_time.clone()),
    }
}

/// Whether no write is needed: `wanted` is stored, or this replica has `said` it and another has since
/// overwritten it.
fn is_settled(wanted: &Condition, stored: Option<&Condition>, said: Option<&Condition>) -> bool {
    let is_current = |it: &&Condition| it.observed_generation == wanted.observed_generation;
    let agrees = |it: &Condition| {
        (&it.status, &it.reason, &it.message) == (&wanted.status, &wanted.reason, &wanted.message)
    };
    let stored = stored.filter(is_current);
    stored.is_some_and(|stored| agrees(stored) || said.filter(is_current).is_some_and(agrees))
}

async fn write(client: &Client, resource: &Resource, ready: &Condition) -> Result<(), ApiError> {
    let path = api::member(&api::resources(resource.kind, &resource.namespace), &resource.name);
    // With the version, the API server refuses a condition for a spec that has since changed.
    let patch = json!({"metadata": {"resourceVersion": resource.version}, "status": {"conditions": [ready]}});
    api::write(client, Verb::MergePatch, &(path + "/status"), &patch).await.map(drop)
}
