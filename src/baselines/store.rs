//! The Applications that are known, and the baselines held for them. No I/O happens under its lock.
//!
//! A baseline is Git's manifests at the target revision, and at the last sync if that differs. It is stale
//! while it may be older than the Application's target. "Here" means that an Application deploys to this
//! cluster.

mod entry;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;
use tracing::warn;

use super::application::{Inventory, KnownApplication, listing_key};
use super::rendered::PackedManifest;
use crate::argo::application::Resource;
use crate::argo::{
    AppName, ArgoFacts, Desired, Fact, IgnoreRules, Installation, Listed, Provenance, Source,
};
use crate::object::ObjectRef;
use crate::render::Error;
use entry::Entry;
pub use entry::{Fetched, Job};
use parking_lot::RwLock;

/// Where Applications and Argo CD's settings are learned from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Feed {
    Cluster,
    Argocd,
}

pub struct Store {
    pub source: Source,
    state: RwLock<State>,
    /// Signalled when something may have become due.
    pub changed: Notify,
}

#[derive(Default)]
struct State {
    applications: HashMap<Arc<AppName>, Entry>,
    /// The hash of each object in an Application's `status.resources`, with that Application. The name is
    /// never `None`: that value only starts a range in a look-up.
    listed: BTreeSet<(u64, Option<Arc<AppName>>)>,
    /// How many of the Applications deploy to this cluster.
    here: usize,
    /// By the namespace of their `argocd-cm`. `None` until one could be looked for.
    rules_from_cluster: Option<BTreeMap<String, IgnoreRules>>,
    rules_from_argocd: Option<IgnoreRules>,
    /// Since when and why Argo CD's API has been failing.
    outage: Option<(Instant, Error)>,
    argocd_has_answered: bool,
    is_followed: bool,
}

/// The state of all baselines at one moment.
#[derive(Default)]
pub struct Summary {
    pub current: usize,
    pub stale: usize,
    pub missing: usize,
    /// How long the longest-waiting Application has been without a current baseline.
    pub age: Duration,
    /// Applications that deploy to other clusters.
    pub elsewhere: usize,
    pub unusable_rules: Vec<String>,
    pub failures: Vec<(AppName, Error)>,
    /// Why Argo CD's API cannot be followed.
    pub outage: Option<Error>,
}

impl Summary {
    /// How many Applications deploy to this cluster.
    pub fn here(&self) -> usize {
        self.current + self.stale + self.missing
    }
}

impl Store {
    pub fn new(source: Source) -> Self {
        Self { source, state: RwLock::default(), changed: Notify::new() }
    }

    /// What Git declares for `object`. `None` if no baseline is held, or if a stale one lacks the object,
    /// since Git may have gained it meanwhile.
    pub fn desired(&self, application: &AppName, object: &ObjectRef) -> Option<Desired> {
        let (held, stale) = {
            let state = self.state.read();
            let entry = state.applications.get(application)?;
            (entry.held.clone()?, state.behind_since(entry).is_some())
        };
        let target = held.target.find(object);
        let synced = held.synced.as_ref().and_then(|synced| synced.find(object));
        if stale {
            target.or(synced)?;
        }
        let synced = synced.filter(|synced| !target.is_some_and(|target| target.equals(*synced)));
        // A manifest that cannot be read back must not pass for one that Git lacks.
        let text = |object: Option<PackedManifest<'_>>| {
            object.map_or(Some(None), |it| it.text().map(Some))
        };
        let revisions = held.target.snapshot.revisions();
        let synced_revisions = held.synced.as_ref().map(|synced| synced.snapshot.revisions());
        Some(Desired {
            provenance: Provenance {
                source: self.source,
                synced_revisions: synced_revisions
                    .filter(|it| *it != revisions)
                    .unwrap_or_default(),
                revisions,
                stale,
            },
            target: text(target)?,
            synced: text(synced)?,
        })
    }

    /// The Application's settings and the ignore rules for `object`, without Git's manifests, which take
    /// unpacking. An Application that is not in the store counts as unavailable and never as absent: it may
    /// be in an Argo CD on another cluster, or hidden from the caller.
    pub fn settings(
        &self,
        application: &AppName,
        object: &ObjectRef,
        installation: &Installation,
    ) -> ArgoFacts {
        let state = self.state.read();
        let entry = state.applications.get(application);
        let home = entry.map_or(&installation.namespace, |it| &it.known.plan.home);
        let in_cluster = state
            .rules_from_cluster
            .as_ref()
            .map(|all| all.get(home).map(|it| it.matching(object)).unwrap_or_default());
        let namespace = entry.and_then(|it| it.known.declared_namespace(object));
        ArgoFacts {
            application: Fact::or_unavailable(entry.map(|it| it.known.facts(object, installation))),
            system_ignores: Fact::or_unavailable(
                state.rules_from_argocd.as_ref().map(|it| it.matching(object)).or(in_cluster),
            ),
            git: match (namespace, self.source) {
                (Some(declared), _) => Fact::Known(declared),
                (None, Source::Applied) => Fact::Absent,
                (None, Source::Argocd | Source::Git) => Fact::Unavailable,
            },
        }
    }

    /// Which Application lists `object` in its `status.resources`.
    pub fn listing(&self, object: &ObjectRef) -> Listed {
        let key = listing_key(object.group(), &object.kind, &object.namespace, &object.name);
        let state = self.state.read();
        if state.here == 0 {
            return Listed::NobodyToAsk;
        }
        let listers = (state.listed.range((key, None)..))
            .take_while(|(listed, _)| *listed == key)
            .filter_map(|(_, name)| name.as_deref());
        // Whoever may write an Application may write its status, so Argo CD's own namespace wins.
        let lister = listers.min_by_key(|name| name.namespace().is_some());
        match lister.and_then(|name| state.applications.get(name)).map(|it| &it.known.plan) {
            Some(plan) => Listed::By(plan.name.clone(), plan.target.namespace.clone()),
            None => Listed::No,
        }
    }

    pub fn lists(&self, resource: &Resource) -> bool {
        let key = listing_key(&resource.group, &resource.kind, &resource.namespace, &resource.name);
        self.state.read().listed.range((key, None)..).next().is_some_and(|(it, _)| *it == key)
    }

    /// The Applications of this cluster, or those of them that reach into `namespace`.
    pub fn names(&self, namespace: Option<&str>) -> Vec<AppName> {
        let state = self.state.read();
        let mut names: Vec<_> = (state.applications.values().map(|entry| &entry.known))
            .filter(|known| known.is_here && namespace.is_none_or(|it| known.deploys_to(it)))
            .map(|known| known.plan.name.clone())
            .collect();
        names.sort();
        names
    }

    pub fn apply(&self, feed: Feed, known: KnownApplication) {
        let name = known.plan.name.clone();
        let (is_due, newly_unusable) = self.state.write().apply(feed, known);
        if self.is_followed() {
            for rule in &newly_unusable {
                warn!(application = %name, "{rule}, so edits to the objects that it names are only recorded");
            }
        }
        if is_due {
            self.changed.notify_one();
        }
    }

    pub fn remove(&self, feed: Feed, name: &AppName) {
        let mut state = self.state.write();
        if state.applications.get_mut(name).is_some_and(|entry| entry.leave(feed))
            && let Some((name, entry)) = state.applications.remove_entry(name)
        {
            state.here -= usize::from(entry.known.is_here);
            state.relist(&name, &entry.known.listed, &[]);
        }
    }

    /// Ends a listing: `feed` has no Applications but these.
    pub fn retain(&self, feed: Feed, names: &HashSet<AppName>) {
        let is_gone = |name: &&Arc<AppName>| !names.contains(&***name);
        let gone: Vec<_> = self.state.read().applications.keys().filter(is_gone).cloned().collect();
        for name in gone {
            self.remove(feed, &name);
        }
    }

    pub fn set_rules_from_argocd(&self, rules: IgnoreRules) {
        self.change_system_rules(|state| state.rules_from_argocd = Some(rules));
    }

    pub fn set_rules_from_cluster(&self, rules: BTreeMap<String, IgnoreRules>) {
        self.change_system_rules(|state| state.rules_from_cluster = Some(rules));
    }

    fn change_system_rules(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.write();
        let before = state.unusable_system_rules();
        change(&mut state);
        let after = state.unusable_system_rules();
        drop(state);
        for rule in after.iter().filter(|it| !before.contains(it) && self.is_followed()) {
            warn!(
                "in Argo CD's settings, {rule}, so edits to the objects that it names are only recorded"
            );
        }
    }

    pub fn inventories(&self) -> Vec<Arc<Inventory>> {
        let state = self.state.read();
        let mut all: Vec<_> =
            state.applications.values().filter_map(|it| it.known.inventory.clone()).collect();
        all.sort_by(|a, b| a.name.cmp(&b.name));
        all
    }

    /// Returns whether the error differs from the last one.
    pub fn argocd_failed(&self, error: &Error) -> bool {
        let mut state = self.state.write();
        let earlier = state.outage.take();
        let since = earlier.as_ref().map_or_else(Instant::now, |(since, _)| *since);
        state.outage = Some((since, error.clone()));
        earlier.is_none_or(|(_, earlier)| earlier.to_string() != error.to_string())
    }

    /// Returns whether this ends an outage. What failed during it is tried again at once.
    pub fn argocd_answered(&self) -> bool {
        let mut state = self.state.write();
        state.argocd_has_answered = true;
        let was_down = state.outage.take().is_some();
        if was_down {
            state.applications.values_mut().for_each(Entry::retry_now);
            self.changed.notify_one();
        }
        was_down
    }

    /// Whether a first attempt to list its Applications has ended, well or not.
    pub fn has_heard_from_argocd(&self) -> bool {
        let state = self.state.read();
        state.argocd_has_answered || state.outage.is_some()
    }

    /// Up to `limit` Applications that are due: first those that have failed least, then the longest due.
    pub fn due(&self, limit: usize) -> Vec<AppName> {
        let (state, now) = (self.state.read(), Instant::now());
        let mut due: Vec<_> = (state.applications.iter())
            .filter(|(_, entry)| self.source != Source::Argocd || !entry.awaits_comparison(now))
            .filter_map(|(name, entry)| Some((entry.urgency(now)?, name)))
            .collect();
        due.sort_unstable();
        due.into_iter().take(limit).map(|(_, name)| AppName::clone(name)).collect()
    }

    /// Claims an Application for fetching, until [`Self::finish`].
    pub fn start(&self, name: &AppName) -> Option<Job> {
        self.state.write().applications.get_mut(name)?.start()
    }

    /// Returns why the fetch before this one had failed, if it had.
    pub fn finish(
        &self,
        job: &Job,
        outcome: Result<Fetched, Error>,
        refresh: Duration,
    ) -> Option<Box<Error>> {
        let mut state = self.state.write();
        let entry = state.applications.get_mut(&job.plan.name)?;
        entry.finish(job, outcome, refresh)
    }

    pub fn summary(&self) -> Summary {
        let state = self.state.read();
        let system = state.unusable_system_rules().into_iter();
        let mut summary = Summary {
            elsewhere: state.applications.len() - state.here,
            unusable_rules: system.map(|rule| format!("Argo CD's settings: {rule}")).collect(),
            outage: state.outage.as_ref().map(|(_, error)| error.clone()),
            ..Summary::default()
        };
        for (name, entry) in state.applications.iter().filter(|(_, it)| it.known.is_here) {
            let rules = entry.known.ignores.unusable().iter();
            summary.unusable_rules.extend(rules.map(|rule| format!("Application {name}: {rule}")));
            let failure = entry.failure.as_deref().cloned();
            summary.failures.extend(failure.map(|error| (AppName::clone(name), error)));
            let since = state.behind_since(entry);
            *match (&entry.held, since) {
                (None, _) => &mut summary.missing,
                (Some(_), Some(_)) => &mut summary.stale,
                (Some(_), None) => &mut summary.current,
            } += 1;
            summary.age = summary.age.max(since.map_or(Duration::ZERO, |it| it.elapsed()));
        }
        summary.unusable_rules.sort();
        summary.failures.sort_by(|a, b| a.0.cmp(&b.0));
        summary
    }

    /// Marks the store as the guard's, which logs unusable ignore rules. A command reports them in its
    /// result.
    pub fn set_followed(&self) {
        self.state.write().is_followed = true;
    }

    fn is_followed(&self) -> bool {
        self.state.read().is_followed
    }
}

impl State {
    fn unusable_system_rules(&self) -> Vec<String> {
        if let Some(rules) = &self.rules_from_argocd {
            return rules.unusable().to_vec();
        }
        let in_cluster = self.rules_from_cluster.iter().flat_map(BTreeMap::values);
        in_cluster.flat_map(IgnoreRules::unusable).cloned().collect()
    }

    /// Since when the baseline has been stale, if it is. During an outage of Argo CD's API that includes each
    /// Application that the cluster's watch does not see, since it may have changed unnoticed.
    fn behind_since(&self, entry: &Entry) -> Option<Instant> {
        let outage = if entry.is_in(Feed::Cluster) {
            None
        } else {
            self.outage.as_ref().map(|(since, _)| *since)
        };
        entry.behind_since.into_iter().chain(outage).min()
    }

    /// Returns whether there is something new to fetch, and the rules that have become unusable.
    fn apply(&mut self, feed: Feed, known: KnownApplication) -> (bool, Vec<String>) {
        let mut unusable = known.ignores.unusable().to_vec();
        let Some((name, mut entry)) = self.applications.remove_entry(&known.plan.name) else {
            let name = Arc::new(known.plan.name.clone());
            self.here += usize::from(known.is_here);
            self.relist(&name, &[], &known.listed);
            self.applications.insert(name, Entry::new(feed, known));
            return (true, unusable);
        };
        unusable.retain(|rule| !entry.known.ignores.unusable().contains(rule));
        let mut is_due = false;
        if entry.join(feed, &known) {
            self.here = self.here + usize::from(known.is_here) - usize::from(entry.known.is_here);
            self.relist(&name, &entry.known.listed, &known.listed);
            is_due = entry.update(known);
        }
        self.applications.insert(name, entry);
        (is_due, unusable)
    }

    fn relist(&mut self, name: &Arc<AppName>, before: &[u64], after: &[u64]) {
        if before != after {
            let pair = |key: &u64| (*key, Some(Arc::clone(name)));
            for key in before {
                self.listed.remove(&pair(key));
            }
            self.listed.extend(after.iter().map(pair));
        }
    }
}
