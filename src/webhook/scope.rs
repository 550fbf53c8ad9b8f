//! Has the API server call the mutating webhooks only where they have work.
//!
//! A call makes a write take a fifth longer, and even a match condition a tenth. So the chart registers these
//! webhooks without rules, and the replicas write the rules and the namespace selectors. There is no leader:
//! each write names the resource version that it replaces.

mod plan;
mod rules;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::sleep;
use tracing::{info, warn};

pub use self::plan::{CREATES, EXPOSED, MUTATE, UNMANAGED, VALIDATE};
use self::plan::{Coverage, rules_patch};
use self::rules::Resources;
use super::configurations::{Configuration, Configurations};
use super::tls::Tls;
use crate::backoff::Backoff;
use crate::cluster::{ApiError, Caches};

/// The wait before each step, in which the watches bring the changes that another replica has acted on.
const SETTLE: Duration = Duration::from_millis(30);
/// How often to look for what no watch announces: a new certificate, or a new API group.
const RECHECK: Duration = Duration::from_secs(10);
/// The pause after a write. It grows while another replica, with other flags, undoes the write.
const PAUSE: Backoff = Backoff { first: Duration::from_millis(500), limit: RECHECK };

/// The codes with which a platform's own admission control may refuse the patch.
const REFUSALS: [StatusCode; 3] =
    [StatusCode::BAD_REQUEST, StatusCode::FORBIDDEN, StatusCode::UNPROCESSABLE_ENTITY];

/// How the writing of the rules is going, for `driftlock status`.
#[derive(Default)]
pub struct RulesStatus {
    failure: Mutex<Option<String>>,
}

impl RulesStatus {
    /// Why the rules could not be written.
    pub fn failure(&self) -> Option<String> {
        self.failure.lock().clone()
    }

    pub fn start_writer(
        self: &Arc<Self>,
        configurations: Configurations,
        caches: &Arc<Caches>,
        tls: &Arc<Tls>,
    ) {
        let writer = RulesWriter {
            status: Arc::clone(self),
            caches: Arc::clone(caches),
            tls: Arc::clone(tls),
            configurations,
            last_patches: HashMap::new(),
            same_writes: 1,
        };
        tokio::spawn(writer.run());
    }
}

struct RulesWriter {
    status: Arc<RulesStatus>,
    caches: Arc<Caches>,
    tls: Arc<Tls>,
    configurations: Configurations,
    /// The last patch written, by the configuration's name. A platform may add to what is written, and the
    /// same patch is then not sent again.
    last_patches: HashMap<String, Value>,
    /// How many times in a row it has had to write the same rules.
    same_writes: u32,
}

impl RulesWriter {
    async fn run(mut self) {
        let mut namespaces = self.caches.namespaces.changes();
        let mut policies = self.caches.policies.changes();
        let [mut validating, mut mutating] =
            self.configurations.both().map(|it| it.mirror.latest.clone());
        loop {
            sleep(SETTLE).await;
            let is_current = self.is_current();
            if is_current && self.step().await {
                sleep(PAUSE.after(self.same_writes)).await;
            }
            tokio::select! {
                Ok(()) = namespaces.changed() => {}
                Ok(()) = policies.changed() => {}
                Ok(()) = validating.changed() => {}
                Ok(()) = mutating.changed() => {}
                () = sleep(if is_current { RECHECK } else { PAUSE.first }) => {}
            }
        }
    }

    /// An outdated replica must not undo what the others wrote.
    fn is_current(&self) -> bool {
        self.caches.are_current()
            && self.configurations.both().iter().all(|it| it.mirror.health.is_current())
    }

    /// Returns whether it wrote, or tried to.
    async fn step(&mut self) -> bool {
        let mutating = &self.configurations.mutating;
        let own = self.configurations.own(mutating, |host, ca| self.tls.is_accepted(host, ca));
        let (mut failure, mut has_written) = (None, false);
        for (name, version, configuration) in own {
            match self.update(&name, &version, &configuration).await {
                Ok(written) => has_written |= written,
                Err(error) => failure = Some(format!("{name}: {error}")),
            }
        }
        let told = mem::replace(&mut *self.status.failure.lock(), failure.clone());
        if let Some(error) = &failure
            && failure != told
        {
            warn!(error, "cannot write the rules of the mutating webhooks");
        }
        has_written || failure.is_some()
    }

    /// Returns whether it wrote.
    async fn update(
        &mut self,
        name: &str,
        version: &str,
        mutating: &Configuration,
    ) -> Result<bool, ApiError> {
        let Some((_, validating)) = self.configurations.validating.mirror.get(name) else {
            return Ok(false);
        };
        let policies = self.caches.policies.snapshot().clone();
        let coverage =
            Coverage::new(policies.rewrites(Timestamp::now()), &self.caches.namespaces.all());
        let patch_for =
            |resources| rules_patch(&coverage, &validating, mutating, version, &resources);
        let listed = Resources::listed(self.caches.schemas.groups(), mutating);
        // The rules may use wildcards or list the API groups. If they are right in either form, they stay.
        let (Some(wildcard), Some(listed)) = (patch_for(Resources::All), patch_for(listed)) else {
            return Ok(false);
        };
        let last_patch = self.last_patches.entry(name.to_owned()).or_default();
        if *last_patch == wildcard || *last_patch == listed {
            return Ok(false);
        }
        let kind = &self.configurations.mutating;
        let (is_written, patch) = match kind.patch(name, &wildcard).await {
            // GKE Autopilot refuses wildcards.
            Err(refusal @ ApiError::Refused { code, .. }) if REFUSALS.contains(&code) => {
                (kind.patch(name, &listed).await.or(Err(refusal))?, listed)
            }
            outcome => (outcome?, wildcard),
        };
        if is_written {
            info!(configuration = name, "wrote the rules of the mutating webhooks");
            let is_repeat = patch.get("webhooks") == last_patch.get("webhooks");
            self.same_writes = if is_repeat { self.same_writes.saturating_add(1) } else { 1 };
            *last_patch = patch;
        }
        Ok(is_written)
    }
}
