//! A scan's findings, summed up by the program that wrote them.
//!
//! A program is a long-running workload, such as an operator. It is known by its field manager's name.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{Drifted, Found};
use crate::commands::suggest::patterns;
use crate::judge::author::Manager;
use crate::object::Path;
use crate::policy::spec::AllowRule;

/// One field manager's part of a list of findings.
#[derive(Serialize)]
pub struct Program<'a> {
    pub manager: &'a str,
    pub findings: usize,
    pub objects: usize,
    /// The allow rules with which a policy would accept these findings, one for each kind.
    pub allow: Vec<AllowRule>,
    #[serde(skip)]
    pub found: Vec<(&'a Drifted, &'a Found)>,
}

impl<'a> Program<'a> {
    /// `manager_of` says which program a finding belongs to, if any.
    pub fn all(
        entries: &'a [Drifted],
        manager_of: impl Fn(&'a Found) -> Option<&'a str>,
    ) -> Vec<Self> {
        let mut by_manager = BTreeMap::<_, Vec<_>>::new();
        for entry in entries {
            for (manager, found) in
                entry.findings.iter().filter_map(|it| Some((manager_of(it)?, it)))
            {
                by_manager.entry(manager).or_default().push((entry, found));
            }
        }
        by_manager.into_iter().map(|(manager, found)| Self::new(manager, found)).collect()
    }

    fn new(manager: &'a str, found: Vec<(&'a Drifted, &'a Found)>) -> Self {
        let mut by_kind = BTreeMap::<String, Vec<&Path>>::new();
        for (entry, found) in &found {
            by_kind
                .entry(entry.object.group_kind().to_string())
                .or_default()
                .push(&found.drift.finding.path);
        }
        // The guard matches a rule by `users`, which a scan knows only from the guard's history. A scan
        // matches by `managers`. A client library's name there would also accept people's scripts, so it is
        // used only if no user is known.
        let users: BTreeSet<_> = found.iter().filter_map(|(_, it)| it.drift.user.clone()).collect();
        let users = Vec::from_iter(users.into_iter().filter(|it| !it.contains('*')));
        let is_own_name = Manager::of(manager) == Manager::Program;
        let rule = |(kind, paths): (String, Vec<&Path>)| AllowRule {
            users: (!users.is_empty()).then(|| users.clone()),
            managers: (is_own_name || users.is_empty()).then(|| vec![manager.to_owned()]),
            kinds: Some(vec![kind]),
            paths: Some(patterns(paths.into_iter())),
            ..AllowRule::default()
        };
        // A `*` in the name would become a wildcard in the rule.
        if manager.is_empty() || manager.contains('*') {
            by_kind.clear();
        }
        let rules = by_kind.into_iter();
        Self {
            manager,
            findings: found.len(),
            objects: found.chunk_by(|a, b| a.0.object == b.0.object).count(),
            allow: rules.map(rule).collect(),
            found,
        }
    }
}
