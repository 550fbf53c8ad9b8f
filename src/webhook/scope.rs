//! Has the API server call the mutating webhooks only where they have work.
//!
//! A call costs a write a fifth more time, and a match condition half of that. So the chart
//! registers them without rules, and the replicas write the rules and the namespaces. There is no
//! leader: each write names the version that it replaces.

mod plan;
mod rules;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap};
use std::convert::Infallible;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{Notify, oneshot};
use tokio::time::sleep;
use tracing::{info, warn};

pub use self::plan::{CREATES, MUTATE, VALIDATE};
use self::plan::{Exposed, Needs, Plan, is_managed};
use self::rules::Resources;
use super::configurations::{Configuration, Configurations};
use super::tls::Tls;
use crate::argo::{EXPOSED, annotation};
use crate::cluster::{ApiError, Caches};
use crate::judge::Request;

/// Lets the other watches bring what another replica has just acted on.
const SETTLE: Duration = Duration::from_millis(30);
/// After each write. It doubles while another replica, with other flags, undoes the write.
const REST: Duration = Duration::from_millis(500);
/// For what no watch announces: a new certificate, or a new API group.
const RECHECK: Duration = Duration::from_secs(10);

/// What admission answers with.
const REFUSALS: [StatusCode; 3] =
    [StatusCode::BAD_REQUEST, StatusCode::FORBIDDEN, StatusCode::UNPROCESSABLE_ENTITY];

/// What the calls and the keeper share.
#[derive(Default)]
pub struct Scope {
    sightings: Mutex<Sightings>,
    news: Notify,
    failure: Mutex<Option<String>>,
}

#[derive(Default)]
struct Sightings {
    /// What the configuration last said.
    listed: Option<Exposed>,
    /// The other namespaces in which this replica has seen an exposed object.
    unlisted: BTreeSet<String>,
    waiters: Vec<oneshot::Sender<Infallible>>,
}

impl Sightings {
    /// Returns whether this is news.
    fn add(&mut self, namespace: &str) -> bool {
        !self.listed.as_ref().is_some_and(|it| it.contains(namespace))
            && self.unlisted.len() <= Exposed::MAX_LISTED
            && self.unlisted.insert(namespace.to_owned())
    }

    /// Any caller can make up a namespace, and a malformed one would spoil the whole selector.
    fn not_in(
        &mut self,
        listed: Option<Exposed>,
        exists: impl Fn(&str) -> bool,
    ) -> BTreeSet<String> {
        let is_listed = |name: &str| listed.as_ref().is_some_and(|it| it.contains(name));
        self.unlisted.retain(|name| exists(name) && !is_listed(name));
        self.listed = listed;
        self.unlisted.clone()
    }
}

impl Scope {
    /// An exposed object needs the mutating webhook until its sync, in any mode. For the first in a
    /// namespace, this returns what resolves once the keeper has seen to that.
    pub fn observe(&self, request: &Request<'_>) -> Option<oneshot::Receiver<Infallible>> {
        let mut objects = [request.object, request.old_object].into_iter().flatten();
        if !objects.any(|it| annotation(it, EXPOSED).is_some()) {
            return None;
        }
        let is_namespace = request.reference().is_namespace();
        let namespace = if is_namespace { &request.name } else { &request.namespace };
        let mut sightings = self.sightings.lock();
        sightings.add(namespace).then(|| {
            let (waiter, done) = oneshot::channel();
            sightings.waiters.push(waiter);
            self.news.notify_one();
            done
        })
    }

    /// Why the rules could not be written.
    pub fn failure(&self) -> Option<String> {
        self.failure.lock().clone()
    }

    pub fn keep(self: &Arc<Self>, all: Configurations, caches: &Arc<Caches>, tls: &Arc<Tls>) {
        let keeper = Keeper {
            scope: Arc::clone(self),
            caches: Arc::clone(caches),
            tls: Arc::clone(tls),
            configurations: all,
            kept: HashMap::new(),
            rest: REST,
        };
        tokio::spawn(keeper.run());
    }
}

struct Keeper {
    scope: Arc<Scope>,
    caches: Arc<Caches>,
    tls: Arc<Tls>,
    configurations: Configurations,
    /// By the configuration's name.
    kept: HashMap<String, Kept>,
    rest: Duration,
}

#[derive(Default)]
struct Kept {
    /// For when a sync with `Replace=true` or a deletion has wiped the list.
    exposed: Option<Exposed>,
    /// A platform may add to what is written. The same patch is then not sent again.
    last_patch: Value,
}

impl Keeper {
    async fn run(mut self) {
        let mut namespaces = self.caches.namespaces.changes();
        let mut policies = self.caches.policies.changes();
        let [mut validating, mut mutating] =
            self.configurations.both().map(|it| it.mirror.latest.clone());
        loop {
            sleep(SETTLE).await;
            let waiters = mem::take(&mut self.scope.sightings.lock().waiters);
            let is_current = self.is_current();
            let has_tried = is_current && self.step().await;
            drop(waiters);
            if has_tried {
                sleep(self.rest).await;
            }
            tokio::select! {
                Ok(()) = namespaces.changed() => {}
                Ok(()) = policies.changed() => {}
                Ok(()) = validating.changed() => {}
                Ok(()) = mutating.changed() => {}
                () = self.scope.news.notified() => {}
                () = sleep(if is_current { RECHECK } else { REST }) => {}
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
        let own = self.own_configurations();
        let (mut failure, mut has_written) = (None, false);
        for (name, version, configuration) in own {
            match self.update(&name, &version, &configuration).await {
                Ok(written) => has_written |= written,
                Err(error) => failure = Some(format!("{name}: {error}")),
            }
        }
        let told = mem::replace(&mut *self.scope.failure.lock(), failure.clone());
        if let Some(error) = failure.as_ref().filter(|_| failure != told) {
            warn!(error, "cannot write the rules of the mutating webhooks");
        }
        has_written || failure.is_some()
    }

    /// Without a name, a configuration is this guard's if its calls would accept its certificate.
    fn own_configurations(&self) -> Vec<(String, String, Configuration)> {
        let is_own = |configuration: &Configuration| {
            configuration.webhook(MUTATE).is_some_and(|webhook| {
                self.configurations.name.is_some()
                    || (webhook.host())
                        .is_some_and(|host| self.tls.is_accepted(&host, webhook.ca_bundle()))
            })
        };
        let all = self.configurations.mutating.mirror.latest.borrow();
        let own = all.iter().filter(|(_, (_, configuration))| is_own(configuration));
        own.map(|(name, (version, it))| (name.clone(), version.clone(), it.clone())).collect()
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
        let namespaces = self.caches.namespaces.all();
        let kept = self.kept.entry(name.to_owned()).or_default();
        let mut exposed = Exposed::of(mutating, kept.exposed.take());
        let exists = |name: &str| name.is_empty() || namespaces.contains_key(name);
        let unlisted = self.scope.sightings.lock().not_in(Exposed::listed_in(mutating), exists);
        exposed.keep(exists, &unlisted);
        let policies = self.caches.policies.snapshot().clone();
        let needs = Needs::new(policies.rewrites(Timestamp::now()), &namespaces);
        // Under an older chart, replicas that keep no list may be exposing objects.
        kept.exposed = is_managed(mutating).then(|| exposed.clone());
        let plan = Plan { needs, exposed: &exposed, validating: &validating };

        let listed = Resources::listed(self.caches.schemas.groups(), mutating);
        let (Some(wildcard), Some(listed)) = (
            plan.patch(mutating, version, &Resources::All),
            plan.patch(mutating, version, &listed),
        ) else {
            return Ok(false);
        };
        if [&wildcard, &listed].contains(&&kept.last_patch) {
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
            let is_repeat = (patch.get("webhooks"))
                .is_some_and(|it| Some(it) == kept.last_patch.get("webhooks"));
            self.rest = if is_repeat { RECHECK.min(self.rest * 2) } else { REST };
            kept.last_patch = patch;
        }
        Ok(is_written)
    }
}
