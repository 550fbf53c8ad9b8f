//! Cluster policies with one and the same selector, merged once instead of in each request.

use std::collections::HashMap;
use std::sync::Arc;

use super::index::Selective;
use super::resource::Policy;
use super::rules::Rules;
use super::selector::Selector;

#[derive(Debug)]
pub(super) struct Bundle {
    selector: Selector,
    /// The policies that can decide a setting. One is left out if an earlier one is at least as strict in
    /// every field.
    pub decisive: Vec<Arc<Policy>>,
    /// The allow rules of all the policies, decisive or not.
    pub rules: Rules,
}

impl Selective for Bundle {
    fn selector(&self) -> &Selector {
        &self.selector
    }
}

impl Bundle {
    /// The bundles, in the order of their first policies.
    pub fn all<'a>(policies: impl Iterator<Item = &'a Arc<Policy>>) -> Vec<Self> {
        let mut groups = HashMap::<&Selector, (usize, Vec<&Arc<Policy>>)>::new();
        for (position, policy) in policies.enumerate() {
            groups.entry(&policy.selector).or_insert((position, Vec::new())).1.push(policy);
        }
        let mut groups = Vec::from_iter(groups);
        groups.sort_unstable_by_key(|(_, (position, _))| *position);
        groups.into_iter().map(|(selector, (_, policies))| Self::new(selector, &policies)).collect()
    }

    fn new(selector: &Selector, policies: &[&Arc<Policy>]) -> Self {
        let mut decisive: Vec<Arc<Policy>> = Vec::new();
        for &policy in policies {
            let outdoes = |earlier: &Arc<Policy>| {
                earlier.only_tightens == policy.only_tightens
                    && earlier.mode >= policy.mode
                    && earlier.scope >= policy.scope
                    && earlier.leftovers >= policy.leftovers
                    && earlier.controllers >= policy.controllers
                    && earlier.unmanaged >= policy.unmanaged
            };
            if !decisive.iter().any(outdoes) {
                decisive.push(Arc::clone(policy));
            }
        }
        let rules = policies.iter().flat_map(|policy| &policy.allow);
        Self { selector: selector.clone(), decisive, rules: rules.cloned().collect() }
    }
}
