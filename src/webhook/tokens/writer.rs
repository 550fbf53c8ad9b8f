//! Keeps a fresh token in the webhook configurations. There is no leader: each write names the
//! version that it replaces.
//!
//! The token is a random last segment of each webhook's path, by which the guard knows the API server's
//! calls.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::Client;
use tokio::time::{Instant, sleep};
use tracing::{info, warn};

use super::plan::{MANAGED, Token, addresses, needs_token, token_patch};
use crate::cluster::{ApiError, api};
use crate::json::Json;
use crate::webhook::configurations::{Configuration, Configurations, Kind};
use crate::webhook::tls::Tls;

/// How often to check a token's age and a rollout's end, and to retry a write that has failed.
const RECHECK: Duration = Duration::from_secs(5);
/// The pause after a write, in case something undoes each.
const PAUSE: Duration = Duration::from_millis(200);
/// How long a replica may still get calls after its Deployment has stopped counting it.
const DRAINING: Duration = Duration::from_secs(10);

pub fn keep_tokens(configurations: Configurations, client: &Client, tls: &Arc<Tls>) {
    let now = Timestamp::now();
    let writer = TokenWriter {
        configurations,
        client: client.clone(),
        tls: Arc::clone(tls),
        // A token's time is in milliseconds, and one that is made right now must not seem older than this.
        started: Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now),
        last_seen_rolling: None,
    };
    tokio::spawn(writer.run());
}

struct TokenWriter {
    configurations: Configurations,
    client: Client,
    tls: Arc<Tls>,
    started: Timestamp,
    last_seen_rolling: Option<Instant>,
}

impl TokenWriter {
    async fn run(mut self) {
        let configurations = self.configurations.clone();
        let [mut validating, mut mutating] =
            configurations.both().map(|it| it.mirror.latest.clone());
        let mut told = None;
        loop {
            let mut failure = None;
            for kind in configurations.both() {
                if let Err(error) = self.step(kind).await {
                    failure = Some(error.to_string());
                }
            }
            if let Some(error) = &failure
                && failure != told
            {
                warn!(error, "cannot write a token into the webhooks' paths");
            }
            told = failure;
            sleep(PAUSE).await;
            tokio::select! {
                Ok(()) = validating.changed() => {}
                Ok(()) = mutating.changed() => {}
                () = sleep(RECHECK) => {}
            }
        }
    }

    async fn step(&mut self, kind: &Kind) -> Result<(), ApiError> {
        let own = self.configurations.own(kind, |host, ca| self.tls.is_accepted(host, ca));
        for (name, version, configuration) in own {
            // A clock that was set back would make each new token too old.
            let now = Timestamp::now().max(self.started);
            if needs_token(&configuration, self.started, now)
                && !self.may_have_older_replicas(&configuration).await?
                && let Some(token) = Token::new(now)
            {
                if kind.patch(&name, &token_patch(&configuration, &version, &token)).await? {
                    info!(configuration = name, "wrote a new token into the webhooks' paths");
                }
            } else {
                // An earlier write may have left the guard in managedFields, which would make Helm conflict.
                kind.give_up_ownership(&name, &version, &configuration).await?;
            }
        }
        Ok(())
    }

    /// A replica of a release without tokens answers 404 to a path that has one. So the first token has to
    /// wait for the end of the rollout.
    async fn may_have_older_replicas(&mut self, of: &Configuration) -> Result<bool, ApiError> {
        let deployment = of.metadata.annotations.get(MANAGED).and_then(|it| it.split_once('/'));
        let Some((namespace, name)) = deployment else {
            return Ok(false);
        };
        if !addresses(of).any(|it| it.is_plain()) {
            return Ok(false);
        }
        let path = api::member(&api::collection("apps", "v1", namespace, "deployments"), name);
        if let Some(deployment) = api::find(&self.client, &path, api::JSON).await? {
            let count = |field| deployment.root().at(&["status", field]).map(Json::raw);
            if count("replicas") != count("updatedReplicas") {
                self.last_seen_rolling = Some(Instant::now());
            }
        }
        Ok(self.last_seen_rolling.is_some_and(|time| time.elapsed() < DRAINING))
    }
}
