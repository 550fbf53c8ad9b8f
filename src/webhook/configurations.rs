//! The webhook configurations, which the chart creates and the guard completes.
//!
//! The guard writes the `caBundle`, a secret token in each path, and the rules of the mutating webhooks.

use std::collections::BTreeMap;

use http::StatusCode;
use k8s_openapi::api::admissionregistration::v1::{
    MatchCondition, RuleWithOperations, WebhookClientConfig,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::Client;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::argo::SYNC_MANAGER;
use crate::cluster::{ApiError, Mirror, Watched, Watches, api};
use crate::json::Document;

const GROUP: &str = "admissionregistration.k8s.io";

/// What the guard reads of a validating or a mutating webhook configuration.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Configuration {
    pub metadata: Metadata,
    pub webhooks: Vec<Registered>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub annotations: BTreeMap<String, String>,
    pub managed_fields: Vec<Value>,
}

/// One webhook of a configuration.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Registered {
    pub name: String,
    pub client_config: WebhookClientConfig,
    pub failure_policy: String,
    pub rules: Vec<RuleWithOperations>,
    pub namespace_selector: LabelSelector,
    pub match_conditions: Vec<MatchCondition>,
}

impl Configuration {
    pub fn webhook(&self, name: &str) -> Option<&Registered> {
        self.webhooks.iter().find(|it| it.name == name)
    }

    pub fn is_synced_by_argo(&self) -> bool {
        self.metadata.managed_fields.iter().any(|it| it["manager"] == SYNC_MANAGER)
    }
}

impl Registered {
    /// In PEM.
    pub fn ca_bundle(&self) -> &[u8] {
        self.client_config.ca_bundle.as_ref().map_or(&[], |it| &it.0)
    }

    /// The name that the API server expects in the certificate.
    pub fn host(&self) -> Option<String> {
        if let Some(service) = &self.client_config.service {
            return Some(format!("{}.{}.svc", service.name, service.namespace));
        }
        let url: http::Uri = self.client_config.url.as_ref()?.parse().ok()?;
        Some(url.host()?.trim_matches(['[', ']']).to_owned())
    }

    /// The name of a match condition that is just `false`, with which somebody has switched the webhook off.
    pub fn off_switch(&self) -> Option<&str> {
        let off = self.match_conditions.iter().find(|it| it.expression.trim() == "false");
        off.map(|it| it.name.as_str())
    }
}

/// The watched configurations of one kind.
#[derive(Clone)]
pub struct Kind {
    pub mirror: Mirror<Configuration>,
    plural: &'static str,
    client: Client,
}

#[derive(Clone)]
pub struct Configurations {
    /// `--webhook-configuration`. Without it, all are watched.
    pub name: Option<String>,
    pub validating: Kind,
    pub mutating: Kind,
}

impl Configurations {
    pub fn watch(watches: &Watches, name: Option<String>) -> Self {
        let kind = |plural| {
            let all = Watched::builtin(GROUP, "v1", plural);
            let which = name.iter().fold(all, |all, name| all.named(name));
            let mirror = Mirror::new(watches, which, |it| serde_json::from_str(it.raw()).ok());
            Kind { mirror, plural, client: watches.client().clone() }
        };
        Self {
            validating: kind("validatingwebhookconfigurations"),
            mutating: kind("mutatingwebhookconfigurations"),
            name,
        }
    }

    pub fn both(&self) -> [&Kind; 2] {
        [&self.validating, &self.mutating]
    }

    pub fn are_absent(&self) -> bool {
        self.both().iter().all(|it| it.mirror.latest.borrow().is_empty())
    }

    /// This guard's configurations of one kind, each with its name and resource version. Without
    /// `--webhook-configuration`, they are those whose host and CA bundle fit the guard's certificate, as
    /// `is_accepted` tells.
    pub fn own(
        &self,
        kind: &Kind,
        is_accepted: impl Fn(&str, &[u8]) -> bool,
    ) -> Vec<(String, String, Configuration)> {
        let calls_here = |webhook: &Registered| {
            webhook.name.ends_with(".driftlock.dev")
                && webhook.host().is_some_and(|host| is_accepted(&host, webhook.ca_bundle()))
        };
        let mut own = Vec::new();
        for (name, (version, configuration)) in kind.mirror.latest.borrow().iter() {
            if self.name.is_some() || configuration.webhooks.first().is_some_and(calls_here) {
                own.push((name.clone(), version.clone(), configuration.clone()));
            }
        }
        own
    }
}

impl Kind {
    /// Returns false if somebody else has changed or deleted the configuration first.
    pub async fn patch(&self, name: &str, change: &Value) -> Result<bool, ApiError> {
        let Some(written) = patch(&self.client, &self.path(name), change).await? else {
            return Ok(false);
        };
        let version = written.root().str_at(&["metadata", "resourceVersion"]).unwrap_or_default();
        let configuration = serde_json::from_str(written.root().raw()).unwrap_or_default();
        self.give_up_ownership(name, &version, &configuration).await?;
        Ok(true)
    }

    /// Helm 4 refuses to set a field that another manager owns, such as the `caBundle` when the user
    /// brings a certificate, or the path in a rollback. So the guard owns nothing that it writes.
    pub async fn give_up_ownership(
        &self,
        name: &str,
        version: &str,
        configuration: &Configuration,
    ) -> Result<(), ApiError> {
        let all = &configuration.metadata.managed_fields;
        let others = Vec::from_iter(all.iter().filter(|it| it["manager"] != api::FIELD_MANAGER));
        // The API server takes an empty list for no change.
        if others.len() < all.len() && !others.is_empty() {
            let change = json!({"metadata": {"resourceVersion": version, "managedFields": others}});
            patch(&self.client, &self.path(name), &change).await?;
        }
        Ok(())
    }

    fn path(&self, name: &str) -> String {
        api::member(&api::collection(GROUP, "v1", "", self.plural), name)
    }
}

/// `change` has the `resourceVersion` that it replaces. Returns the result, or `None` if somebody else has
/// changed or deleted the object first.
pub async fn patch(
    client: &Client,
    path: &str,
    change: &Value,
) -> Result<Option<Document<'static>>, ApiError> {
    match api::write(client, api::Verb::StrategicPatch, path, change).await {
        Err(error) if error.is(StatusCode::CONFLICT) || error.is(StatusCode::NOT_FOUND) => Ok(None),
        outcome => outcome.map(Some),
    }
}
