//! The mode of each namespace, and the exceptions in force.
//!
//! A `Report` is what the guard says of itself in answer to the probe, a dry run in one namespace.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kube::Client;
use serde::Serialize;

use super::Check;
use super::registration::Registration;
use crate::cluster::{read_labels, read_resources};
use crate::object::Labels;
use crate::policy::{MODE_LABEL, Mode, Policies, Readiness, ResourceKind, Settings};
use crate::webhook::probe::Report;

#[derive(Serialize)]
pub struct NamespaceMode {
    pub name: String,
    /// A mode, or `excluded`.
    pub mode: &'static str,
    /// What sets the mode, such as a policy's name, `label` or `--default-mode`.
    pub source: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Exception {
    /// Empty for a ClusterDriftException.
    namespace: String,
    name: String,
    pub expires_at: Timestamp,
    pub reason: String,
}

impl Exception {
    pub fn title(&self) -> String {
        qualified(&self.namespace, &self.name)
    }
}

fn qualified(namespace: &str, name: &str) -> String {
    match namespace {
        "" => name.to_owned(),
        _ => format!("{namespace}/{name}"),
    }
}

/// All namespaces or, for a user who may not list them, `own`.
pub async fn read_namespaces(
    client: &Client,
    own: &str,
    checks: &mut Vec<Check>,
) -> BTreeMap<String, Labels> {
    match read_labels(client, "").await {
        Ok(all) => all,
        Err(error) => {
            checks.push(Check::unknown("modes", &error, "list namespaces"));
            read_labels(client, own)
                .await
                .unwrap_or_else(|_| [(own.to_owned(), Labels::new())].into())
        }
    }
}

pub struct Modes<'a> {
    policies: Policies,
    /// What the guard has said, and the namespace that it was asked about.
    probe: Option<(&'a Report, &'a str)>,
    /// Whether the user could list every kind of policy. Exceptions set no mode, so they do not matter here.
    has_all_policies: bool,
}

impl<'a> Modes<'a> {
    /// A kind that the user may not list everywhere is listed in `namespace`.
    pub async fn read(
        client: &Client,
        report: Option<&'a Report>,
        namespace: &'a str,
        checks: &mut Vec<Check>,
    ) -> Self {
        let mut settings = Settings::default();
        if let Some(report) = report {
            settings.default_mode = report.default_mode;
            settings.max_exception = report.max_exception;
        }
        let (mut resources, mut has_all_policies) = (Vec::new(), true);
        for kind in ResourceKind::ALL {
            match read_resources(client, kind, "").await {
                Ok(list) => resources.extend(list),
                Err(error) => {
                    has_all_policies &= kind.is_exception();
                    checks.push(Check::unknown(
                        "policies",
                        &error,
                        &format!("list {}", kind.api_resource().plural),
                    ));
                    resources
                        .extend(read_resources(client, kind, namespace).await.unwrap_or_default());
                }
            }
        }
        Self {
            policies: Policies::new(settings, resources),
            probe: report.map(|it| (it, namespace)),
            has_all_policies,
        }
    }

    /// The modes of objects that no policy singles out by application, kind or name.
    pub fn of_namespaces(
        &self,
        namespaces: &BTreeMap<String, Labels>,
        registration: &Registration,
        now: Timestamp,
        checks: &mut Vec<Check>,
    ) -> Vec<NamespaceMode> {
        let mut modes = Vec::new();
        if !registration.is_absent() {
            for (name, labels) in namespaces {
                let label = Mode::of_namespace(labels).unwrap_or_else(|error| {
                let remedy = format!("It counts as unset: kubectl label namespace {name} --overwrite {MODE_LABEL}=MODE");
                checks.push(Check::problem("modes", format!("namespace {name}: {error}"), remedy));
                None
            });
                let (mode, source) = if registration.guards(labels) {
                    self.of_namespace(name, labels, label, now)
                } else {
                    if label.is_some_and(|mode| mode > Mode::Disabled) {
                        let detail = format!(
                            "namespace {name} has a mode, but is excluded from the webhook"
                        );
                        checks.push(Check::warning(
                            "modes",
                            detail,
                            "See the chart's webhook.excludedNamespaces.",
                        ));
                    }
                    ("excluded", "namespaceSelector")
                };
                modes.push(NamespaceMode { name: name.clone(), mode, source: source.to_owned() });
            }
        }
        modes
    }

    /// The mode of one namespace, and what sets it.
    fn of_namespace(
        &self,
        name: &str,
        labels: &Labels,
        label: Option<Mode>,
        now: Timestamp,
    ) -> (&'static str, &str) {
        // Without all policies the mode cannot be worked out, but the guard has told that of one namespace.
        let told = self.probe.filter(|(_, probed)| *probed == name && !self.has_all_policies);
        let strictness = self.policies.of_namespace(name, labels, now);
        let (mode, policy) = match told.and_then(|(report, _)| report.mode.as_ref()) {
            Some((mode, policy)) => (*mode, policy.as_deref()),
            None if self.has_all_policies => (strictness.mode, strictness.policy),
            None => return ("unknown", "policies that you may not list"),
        };
        match (policy, self.probe) {
            (Some(policy), _) => (mode.as_str(), policy),
            (None, Some((report, _))) if label.is_none() && mode == report.default_mode => {
                (mode.as_str(), "--default-mode")
            }
            // Only the guard knows its default mode, and it has not answered.
            (None, None) if label.is_none() => ("unknown", "--default-mode"),
            (None, _) => (mode.as_str(), "label"),
        }
    }

    pub fn exceptions(&self, now: Timestamp, checks: &mut Vec<Check>) -> Vec<Exception> {
        let mut exceptions = Vec::new();
        for resource in self.policies.resources() {
            match self.policies.readiness(resource, now) {
                Readiness::InForce => exceptions.extend(resource.grant().map(|grant| Exception {
                    namespace: resource.namespace.clone(),
                    name: resource.name.clone(),
                    expires_at: grant.expires_at,
                    reason: grant.reason.clone(),
                })),
                Readiness::Expired(_) => {}
                fault => {
                    let (kind, name) =
                        (resource.kind.as_str(), qualified(&resource.namespace, &resource.name));
                    let remedy = "Correct or delete it. Until then the faulty part allows nothing.";
                    checks.push(Check::problem(
                        "policies",
                        format!("{kind} {name}: {fault}"),
                        remedy,
                    ));
                }
            }
        }
        exceptions
    }
}
