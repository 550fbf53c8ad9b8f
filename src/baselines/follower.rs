//! Keeps the guard's baselines (what Git declares for each object) current, and reports problems with that.

use std::time::{Duration, Instant};

use super::follow::{ArgoWatches, follow_cluster};
use super::{Baselines, from_argocd, refresh};
use crate::argo::{Installation, Source};
use crate::cluster::{State, Watches};
use crate::render::Error;

/// The most lines of one kind about single Applications or rules. The rest are only counted.
const MAX_LINES: usize = 10;
/// How long a slow Argo CD can keep a new replica from becoming ready.
const FIRST_ANSWER: Duration = Duration::from_secs(10);

pub struct Follower {
    baselines: Baselines,
    watches: ArgoWatches,
    since: Instant,
}

impl Follower {
    /// Follows the Applications and fetches their baselines, until the process ends. `on_move` is
    /// called when Argo CD is found in other namespaces than before.
    pub fn start(
        baselines: &Baselines,
        watches: &Watches,
        on_move: impl Fn(&Installation) + Send + Sync + 'static,
    ) -> Self {
        baselines.store.set_followed();
        let watches = follow_cluster(baselines, watches, Box::new(on_move));
        tokio::spawn(from_argocd::follow_argocd(baselines.clone()));
        if baselines.source() != Source::Applied {
            tokio::spawn(refresh::keep_current(baselines.clone()));
        }
        Self { baselines: baselines.clone(), watches, since: Instant::now() }
    }

    /// Whether the first request for the Applications and the settings has yet to be answered. Until then, an
    /// edit to a field under `ignoreDifferences` would be reported wrongly.
    pub fn is_starting(&self) -> bool {
        let awaits_argocd = self.baselines.source() == Source::Argocd
            && self.since.elapsed() < FIRST_ANSWER
            && !self.baselines.store.has_heard_from_argocd();
        let watches = [&self.watches.applications, &self.watches.argocd_cm];
        awaits_argocd || watches.into_iter().chain(&self.watches.others).any(|it| it.is_awaited())
    }

    /// What an administrator should put right, one line each.
    pub fn problems(&self) -> Vec<String> {
        let (summary, source) = (self.baselines.store.summary(), self.baselines.source());
        let mut problems = Vec::from_iter(summary.outage.as_ref().map(Error::to_string));
        if source != Source::Argocd {
            let failing = [&self.watches.applications, &self.watches.argocd_cm]
                .into_iter()
                .filter_map(|it| it.problem());
            problems
                .extend(failing.map(|cause| format!("ignoreDifferences cannot be read: {cause}")));
        }
        if source != Source::Applied && summary.here() == 0 && summary.elsewhere > 0 {
            problems.push(
                "every Application deploys to another cluster: name this one with --argocd-cluster"
                    .to_owned(),
            );
        }
        let failures =
            summary.failures.iter().filter(|(_, error)| !matches!(error, Error::Unsupported(_)));
        problems
            .extend(abridged(failures.map(|(name, error)| format!("Application {name}: {error}"))));
        problems.extend(abridged(summary.unusable_rules.iter().map(|rule| {
            format!("{rule}, so edits to the objects that it names are only recorded")
        })));
        problems
    }

    /// What limits the guard's knowledge but may be intended, one line each.
    pub fn notes(&self) -> Vec<String> {
        let summary = self.baselines.store.summary();
        let is_absent = self.watches.applications.state() == State::Absent;
        let mut notes = Vec::new();
        if self.baselines.source() == Source::Argocd
            && summary.here() == 0
            && summary.outage.is_none()
        {
            notes.push("Argo CD lists no Application for this cluster: check its account's rights, and --argocd-cluster".to_owned());
        } else if self.baselines.source() != Source::Argocd && is_absent {
            notes.push(format!("ignoreDifferences cannot be read: {}", Error::NoApplications));
        }
        let refusals =
            summary.failures.iter().filter(|(_, error)| matches!(error, Error::Unsupported(_)));
        notes.extend(abridged(refusals.map(|(name, error)| {
            format!("Application {name} is judged as last applied: {error}")
        })));
        notes
    }
}

fn abridged(mut lines: impl Iterator<Item = String>) -> Vec<String> {
    let mut first: Vec<_> = lines.by_ref().take(MAX_LINES).collect();
    match lines.count() {
        0 => {}
        more => first.push(format!("and {more} more like these")),
    }
    first
}
