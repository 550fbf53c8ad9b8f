//! What the API server has been told about the guard.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::Client;
use kube::core::{Selector, SelectorExt};

use super::Check;
use crate::argo::Installation;
use crate::cluster::api;
use crate::json::Json;
use crate::object::Labels;
use crate::record::Webhook;
use crate::webhook::tls::last_expiry;

pub struct Registration {
    /// The validating webhooks; `None` if they cannot be read.
    validating: Option<Vec<Registered>>,
    pub is_mutating: bool,
}

struct Registered {
    namespaces: Selector,
    tracking_label: Option<String>,
}

impl Registered {
    fn read(webhook: Json<'_>) -> Self {
        let selector = webhook.get("namespaceSelector").map(Json::raw).unwrap_or_default();
        let selector = serde_json::from_str::<LabelSelector>(selector).unwrap_or_default();
        Self {
            namespaces: selector.try_into().unwrap_or_default(),
            // Under label tracking, the chart's condition is the only place that names the label.
            tracking_label: webhook.items_of("matchConditions").find_map(|condition| {
                let expression = condition.str_at(&["expression"])?;
                Some(expression.split_once("labels[?\"")?.1.split_once('"')?.0.to_owned())
            }),
        }
    }
}

impl Registration {
    pub async fn read(client: &Client, now: Timestamp, checks: &mut Vec<Check>) -> Self {
        let validating = read_webhooks(client, Webhook::Validate, now, checks).await;
        if validating.as_ref().is_some_and(Vec::is_empty) {
            let remedy = "Install the chart: see docs/install.md.";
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

    pub fn is_absent(&self) -> bool {
        self.validating.as_ref().is_some_and(Vec::is_empty)
    }

    pub fn tracking_label(&self) -> &str {
        let mut webhooks = self.validating.iter().flatten();
        (webhooks.find_map(|it| it.tracking_label.as_deref()))
            .unwrap_or(Installation::DEFAULT_LABEL)
    }

    pub fn guards(&self, namespace: &Labels) -> bool {
        (self.validating.as_ref())
            .is_none_or(|all| all.iter().any(|it| it.namespaces.matches(namespace)))
    }
}

async fn read_webhooks(
    client: &Client,
    which: Webhook,
    now: Timestamp,
    checks: &mut Vec<Check>,
) -> Option<Vec<Registered>> {
    let (title, name) = match which {
        Webhook::Validate => ("validating", "validate.driftlock.dev"),
        Webhook::Mutate => ("mutating", "mutate.driftlock.dev"),
    };
    let plural = format!("{title}webhookconfigurations");
    let path = api::collection("admissionregistration.k8s.io", "v1", "", &plural);
    let list = api::get(client, &path, api::JSON).await;
    let list = list
        .map_err(|error| checks.push(Check::unknown(title, &error, &format!("list {plural}"))))
        .ok()?;
    let mut found = Vec::new();
    for configuration in list.root().items_of("items") {
        let ours = configuration
            .items_of("webhooks")
            .filter(|it| it.str_at(&["name"]).as_deref() == Some(name));
        for webhook in ours {
            let configuration = configuration.str_at(&["metadata", "name"]).unwrap_or_default();
            checks.push(check(title, &configuration, webhook, now));
            found.push(Registered::read(webhook));
        }
    }
    Some(found)
}

fn check(title: &'static str, configuration: &str, webhook: Json<'_>, now: Timestamp) -> Check {
    let text = |names: &[&str]| webhook.str_at(names).unwrap_or_default();
    let off = webhook
        .items_of("matchConditions")
        .find(|it| it.str_at(&["expression"]).is_some_and(|it| it.trim() == "false"));
    if let Some(name) = off.and_then(|it| it.str_at(&["name"])) {
        let detail = format!("{configuration} is switched off by its match condition {name:?}");
        return Check::problem(title, detail, "Remove that condition: see docs/operations.md.");
    }
    let bundle = BASE64_STANDARD.decode(&*text(&["clientConfig", "caBundle"])).unwrap_or_default();
    let remedy = "The guard's log says why it has not written one. With your own certificate, set webhook.caBundle.";
    match last_expiry(&bundle) {
        // Behind a URL there may be a certificate that the API server's system roots trust.
        None if text(&["clientConfig", "url"]).is_empty() => {
            Check::problem(title, format!("{configuration} has no caBundle"), remedy)
        }
        Some(end) if end <= now => Check::problem(
            title,
            format!("the caBundle of {configuration} expired at {end}"),
            remedy,
        ),
        _ => {
            Check::ok(title, format!("{configuration}, failurePolicy {}", text(&["failurePolicy"])))
        }
    }
}
