//! Which requests in a namespace may need the mutating webhook.
//!
//! That webhook changes a request for two reasons: to expose an edit, so that Argo CD's diff shows it, and to
//! remove leftovers, which are fields that were deleted in Git and that Kubernetes keeps.

use std::collections::HashMap;

use jiff::Timestamp;

use super::{Leftovers, Mode, Policies};
use crate::object::Labels;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rewrites {
    #[default]
    None,
    /// Only creates. Mode `enforce` exposes the create of a managed object instead of denying it.
    Creates,
    All,
}

impl Rewrites {
    fn of(mode: Option<Mode>, leftovers: Option<Leftovers>) -> Self {
        match (mode, leftovers) {
            (Some(Mode::Expose), _) | (_, Some(Leftovers::Remove)) => Self::All,
            (Some(Mode::Enforce), _) => Self::Creates,
            _ => Self::None,
        }
    }
}

impl Policies {
    /// Tells from a namespace's name and labels the most that any object in it may need.
    pub fn rewrites(&self, now: Timestamp) -> impl Fn(&str, &Labels) -> Rewrites {
        // `platform` below covers only cluster policies for whole namespaces. The others are collected here:
        // each namespace's own, and cluster policies that select some objects.
        let (mut tenants, mut for_some_objects) = (HashMap::<&str, Rewrites>::new(), Vec::new());
        for resource in self.resources() {
            let Some(policy) = &resource.policy else { continue };
            let asked = Rewrites::of(policy.mode, policy.leftovers);
            if resource.kind.is_namespaced() {
                let so_far = tenants.entry(&resource.namespace).or_default();
                *so_far = asked.max(*so_far);
            } else if asked != Rewrites::None && policy.selector.names_objects() {
                for_some_objects.push((&policy.selector, asked));
            }
        }
        move |name, labels| {
            let platform = self.for_any_object(name, labels, now).platform;
            (for_some_objects.iter())
                .filter(|(selector, _)| selector.selects_namespace(labels))
                .map(|(_, asked)| *asked)
                .chain(tenants.get(name).copied())
                .fold(Rewrites::of(Some(platform.mode), Some(platform.leftovers)), Ord::max)
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::policy::{MODE_LABEL, Settings};

    fn rewrites(default_mode: Mode, label: &str, policies: &[(&str, Value)]) -> Rewrites {
        let manifests = Vec::from_iter(policies.iter().enumerate().map(|(n, (namespace, spec))| {
            let kind = if namespace.is_empty() { "ClusterDriftPolicy" } else { "DriftPolicy" };
            let metadata = json!({"name": format!("p{n}"), "namespace": namespace});
            json!({"apiVersion": "driftlock.dev/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec})
        }));
        let settings = Settings { default_mode, ..Settings::default() };
        let policies = Policies::from_manifests(settings, &manifests).unwrap();
        assert!(policies.resources().iter().all(|it| it.invalid.is_none()));
        let labels = Labels::from([(MODE_LABEL.to_owned(), label.to_owned())]);
        policies.rewrites(Timestamp::UNIX_EPOCH)("shop", &labels)
    }

    #[test]
    fn the_label_and_the_default_mode_decide_without_policies() {
        assert_eq!(rewrites(Mode::Audit, "", &[]), Rewrites::None);
        assert_eq!(rewrites(Mode::Audit, "expose", &[]), Rewrites::All);
        assert_eq!(rewrites(Mode::Expose, "", &[]), Rewrites::All);
        assert_eq!(rewrites(Mode::Expose, "warn", &[]), Rewrites::None);
        assert_eq!(rewrites(Mode::Expose, "enforce", &[]), Rewrites::Creates);
    }

    #[test]
    fn a_policy_for_some_objects_counts_for_its_whole_namespace() {
        let secrets = json!({"mode": "Expose", "match": {"kinds": ["Secret"]}});
        let mut elsewhere = secrets.clone();
        elsewhere["namespaceSelector"] = json!({"matchLabels": {"team": "other"}});
        assert_eq!(rewrites(Mode::Enforce, "", &[("", secrets.clone())]), Rewrites::All);
        assert_eq!(rewrites(Mode::Audit, "", &[("", elsewhere)]), Rewrites::None);
        assert_eq!(rewrites(Mode::Audit, "", &[("shop", secrets.clone())]), Rewrites::All);
        assert_eq!(rewrites(Mode::Audit, "", &[("other", secrets)]), Rewrites::None);
    }

    #[test]
    fn a_stricter_mode_ends_the_need_unless_a_tenant_sets_it() {
        let (expose, enforce) = (json!({"mode": "Expose"}), json!({"mode": "Enforce"}));
        assert_eq!(rewrites(Mode::Audit, "enforce", &[("", expose)]), Rewrites::Creates);
        // What the tenant allows falls back to the platform's mode.
        assert_eq!(rewrites(Mode::Audit, "expose", &[("shop", enforce)]), Rewrites::All);
        let remove = json!({"leftovers": "Remove"});
        assert_eq!(rewrites(Mode::Audit, "enforce", &[("", remove)]), Rewrites::All);
    }
}
