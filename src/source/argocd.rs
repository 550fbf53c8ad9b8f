//! The `argocd` source: Argo CD's API, read with a token that needs only `applications, get`.

mod connection;
mod follow;
mod list;
mod tls;

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::known::Plan;
use super::{ArgocdConfig, Error};
use crate::argo::{AppName, Application, IgnoreRules, Snapshot};
use connection::Connection;

pub struct Argocd(Connection);

struct Settings {
    /// The namespace that Argo CD runs in.
    home: Option<String>,
    rules: IgnoreRules,
}

impl Argocd {
    pub fn new(config: ArgocdConfig, timeout: Duration) -> Result<Self, Error> {
        Connection::new(config, timeout).map(Self)
    }

    /// The settings route answers 200 to a bad token, and only leaves fields out. So may the list.
    async fn settings(&self) -> Result<Settings, Error> {
        const EXPECTED: &str = "its settings";
        let settings: Map<String, Value> = self.0.get(&["settings"], &[], EXPECTED).await?;
        if !settings.contains_key("appLabelKey") {
            return Err(Error::Nonsense(EXPECTED));
        }
        let home = settings.get("controllerNamespace").and_then(Value::as_str);
        let overrides = settings.get("resourceOverrides");
        if home.is_none() && overrides.is_none() {
            return Err(Error::Token);
        }
        // With anonymous access on, a bad token gets the settings too, and another role's Applications.
        if self.0.has_token() {
            let user = self
                .0
                .get::<Value>(&["session", "userinfo"], &[], "a session")
                .await;
            if user.is_ok_and(|user| user.get("loggedIn") != Some(&Value::Bool(true))) {
                return Err(Error::Token);
            }
        }
        Ok(Settings {
            home: home.map(str::to_owned),
            rules: overrides
                .map(IgnoreRules::from_overrides)
                .unwrap_or_default(),
        })
    }

    pub async fn application(&self, name: &AppName) -> Result<Application, Error> {
        const EXPECTED: &str = "an Application";
        let query = Vec::from_iter(name.namespace().map(|it| ("appNamespace", it.to_owned())));
        match self
            .0
            .get::<Application>(&["applications", name.name()], &query, EXPECTED)
            .await
        {
            Ok(application) if application.metadata.name.is_empty() => {
                Err(Error::Nonsense(EXPECTED))
            }
            // Argo CD does not tell the two apart.
            Err(Error::Forbidden | Error::Status { status: 404, .. }) => {
                Err(Error::UnknownApplication(name.clone()))
            }
            outcome => outcome,
        }
    }

    /// The present spec, rendered at the revisions of `snapshot`.
    pub async fn manifests(&self, plan: &Plan, snapshot: &Snapshot) -> Result<Vec<String>, Error> {
        let mut query = vec![("appNamespace", plan.namespace.clone())];
        if plan.has_source_list {
            for (index, revision) in snapshot.revisions().into_iter().enumerate() {
                query.extend([
                    ("sourcePositions", (index + 1).to_string()),
                    ("revisions", revision),
                ]);
            }
        } else {
            query.extend(
                snapshot
                    .revisions()
                    .pop()
                    .map(|revision| ("revision", revision)),
            );
        }
        if !snapshot.is_pinned() {
            // Otherwise a branch may be where it was three minutes ago.
            query.push(("noCache", "true".to_owned()));
        }
        self.entries(plan, "manifests", &query, "manifests").await
    }

    /// The manifests of Argo CD's last comparison.
    pub async fn compared(&self, plan: &Plan) -> Result<Vec<String>, Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Item {
            target_state: String,
        }
        let query = [("appNamespace", plan.namespace.clone())];
        let items: Vec<Item> = self
            .entries(plan, "managed-resources", &query, "items")
            .await?;
        let targets = items.into_iter().map(|item| item.target_state);
        Ok(targets.filter(|target| target != "null").collect())
    }

    /// The list under `key`. An empty one comes as `{}`, which must not be confused with any other JSON.
    async fn entries<T: serde::de::DeserializeOwned>(
        &self,
        plan: &Plan,
        route: &str,
        query: &[(&str, String)],
        key: &str,
    ) -> Result<Vec<T>, Error> {
        const EXPECTED: &str = "a list of manifests";
        let path = ["applications", plan.name.name(), route];
        let mut answer: Map<String, Value> = self.0.get(&path, query, EXPECTED).await?;
        match answer.remove(key) {
            None if answer.is_empty() => Ok(Vec::new()),
            entries => serde_json::from_value(entries.unwrap_or_default())
                .map_err(|_| Error::Nonsense(EXPECTED)),
        }
    }
}
