//! Checks the webhook configurations, which tell the API server when and how to call the guard.

use jiff::Timestamp;
use kube::Client;
use kube::core::{Selector, SelectorExt};

use super::Check;
use crate::argo::Installation;
use crate::cluster::api;
use crate::object::Labels;
use crate::record::Webhook;
use crate::webhook::scope::{CREATES, EXPOSED, MUTATE, UNMANAGED, VALIDATE};
use crate::webhook::tls::last_expiry;
use crate::webhook::{Configuration, Registered};

pub struct Registration {
    /// The validating webhooks; `None` if they cannot be read.
    validating: Option<Vec<Registered>>,
    pub is_mutating: bool,
}

impl Registration {
    pub async fn read(client: &Client, now: Timestamp, checks: &mut Vec<Check>) -> Self {
        let validating = read_webhooks(client, Webhook::Validate, now, checks).await;
        if validating.as_ref().is_some_and(Vec::is_empty) {
            let remedy = "Install the chart: see docs/guides/install.md.";
            checks.push(Check::problem(
                "validating",
                "validate.driftlock.dev is not registered",
                remedy,
            ));
        }
        let mutating = read_webhooks(client, Webhook::Mutate, now, checks).await;
        if mutating.as_ref().is_some_and(Vec::is_empty) {
            let remedy =
                "Expose mode and the removal of leftovers need it: set webhook.mutating=true.";
            checks.push(Check::warning(
                "mutating",
                "mutate.driftlock.dev is not registered",
                remedy,
            ));
        }
        Self { validating, is_mutating: mutating.is_some_and(|found| !found.is_empty()) }
    }

    /// Whether the validating webhook is known not to be registered.
    pub fn is_absent(&self) -> bool {
        self.validating.as_ref().is_some_and(Vec::is_empty)
    }

    /// The label by which Argo CD knows its objects. The dry run of `status` needs it to reach the guard.
    pub fn tracking_label(&self) -> &str {
        // Under label tracking, the chart's condition is the only place that names the label.
        (self.validating.iter().flatten().flat_map(|it| &it.match_conditions))
            .find_map(|it| Some(it.expression.split_once("labels[?\"")?.1.split_once('"')?.0))
            .unwrap_or(Installation::DEFAULT_LABEL)
    }

    /// Whether the webhook covers a namespace with these labels. That is assumed if it cannot be read.
    pub fn guards(&self, namespace: &Labels) -> bool {
        let selects = |webhook: &Registered| {
            Selector::try_from(webhook.namespace_selector.clone())
                .unwrap_or_default()
                .matches(namespace)
        };
        self.validating.as_ref().is_none_or(|all| all.iter().any(selects))
    }
}

async fn read_webhooks(
    client: &Client,
    which: Webhook,
    now: Timestamp,
    checks: &mut Vec<Check>,
) -> Option<Vec<Registered>> {
    let (title, name) = match which {
        Webhook::Validate | Webhook::Unmanaged => ("validating", VALIDATE),
        Webhook::Mutate => ("mutating", MUTATE),
    };
    let plural = format!("{title}webhookconfigurations");
    let path = api::collection("admissionregistration.k8s.io", "v1", "", &plural);
    let list = api::get(client, &path, api::JSON).await;
    let list = list
        .map_err(|error| checks.push(Check::unknown(title, &error, &format!("list {plural}"))))
        .ok()?;
    let mut found = Vec::new();
    for item in list.root().items_of("items") {
        let configuration: Configuration = serde_json::from_str(item.raw()).unwrap_or_default();
        if let Some(webhook) = configuration.webhook(name) {
            // A configuration has further webhooks of ours. If one is switched off, it is the one to report.
            let is_off = |other: &&Registered| other.off_switch().is_some();
            let mut others = [CREATES, EXPOSED, UNMANAGED]
                .into_iter()
                .filter_map(|it| configuration.webhook(it));
            let checked = others.find(is_off).unwrap_or(webhook);
            let configuration = item.str_at(&["metadata", "name"]).unwrap_or_default();
            checks.push(check(title, &configuration, checked, now));
            found.push(webhook.clone());
        }
    }
    Some(found)
}

fn check(title: &'static str, configuration: &str, webhook: &Registered, now: Timestamp) -> Check {
    if let Some(name) = webhook.off_switch() {
        let detail = format!("{configuration} is switched off by its match condition {name:?}");
        return Check::problem(
            title,
            detail,
            "Remove that condition: see docs/guides/operations.md.",
        );
    }
    // Unless the chart is given a token, the guard writes the paths itself, with a token in each.
    if webhook.client_config.service.as_ref().is_some_and(|it| it.path.is_none()) {
        let detail = format!("{configuration} has no paths, so its webhooks cannot be told apart");
        let remedy = "Check that the guard runs and may patch it, or set webhook.token.";
        return Check::problem(title, detail, remedy);
    }
    let remedy = "The guard's log says why it has not written one. With your own certificate, set webhook.caBundle.";
    match last_expiry(webhook.ca_bundle()) {
        // Behind a URL there may be a certificate that the API server's system roots trust.
        None if webhook.client_config.url.is_none() => {
            Check::problem(title, format!("{configuration} has no caBundle"), remedy)
        }
        Some(end) if end <= now => Check::problem(
            title,
            format!("the caBundle of {configuration} expired at {end}"),
            remedy,
        ),
        _ => Check::ok(title, format!("{configuration}, failurePolicy {}", webhook.failure_policy)),
    }
}
