//! What a running server can say about its baselines and ignore rules.

use std::time::Duration;

use super::Baselines;
use crate::argo::Source;
use crate::cluster::State;
use crate::render::Error;

/// Of the lines about single Applications and rules, no more than this many of a kind are given.
const MAX_LINES: usize = 10;
/// How long a slow Argo CD can keep a new replica from becoming ready.
const FIRST_ANSWER: Duration = Duration::from_secs(10);

/// The state of the baselines, in words.
#[derive(Clone, Copy)]
pub struct Health<'a>(pub &'a Baselines);

impl Health<'_> {
    /// Whether the first request for the Applications and the settings has yet to be answered.
    /// Until then, a field that they ignore would be a finding.
    pub fn is_starting(self) -> bool {
        let Some(followed) = self.0.followed.get() else {
            return false;
        };
        let awaits_argocd = self.0.source() == Source::Argocd
            && followed.since.elapsed() < FIRST_ANSWER
            && !self.0.store.has_heard_from_argocd();
        let watches = [&followed.applications, &followed.argocd_cm];
        awaits_argocd || watches.into_iter().chain(&followed.others).any(|it| it.is_awaited())
    }

    /// What an operator can put right, a line each.
    pub fn problems(self) -> Vec<String> {
        let (summary, source) = (self.0.store.summary(), self.0.source());
        let mut problems = Vec::from_iter(summary.outage.as_ref().map(Error::to_string));
        if let Some(followed) = self.0.followed.get().filter(|_| source != Source::Argocd) {
            let failing = [&followed.applications, &followed.argocd_cm]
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

    /// What limits the verdicts and may well be meant, a line each.
    pub fn notes(self) -> Vec<String> {
        let summary = self.0.store.summary();
        let is_absent =
            self.0.followed.get().is_some_and(|it| it.applications.state() == State::Absent);
        let mut notes = Vec::new();
        if self.0.source() == Source::Argocd && summary.here() == 0 && summary.outage.is_none() {
            notes.push("Argo CD lists no Application for this cluster: check its account's rights, and --argocd-cluster".to_owned());
        } else if self.0.source() != Source::Argocd && is_absent {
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
