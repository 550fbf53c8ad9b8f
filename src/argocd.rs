//! Argo CD's API, and the user's login there. To read manifests, a token needs only `applications, get`.

mod config;
mod connection;
mod list;
pub mod login;
mod port_forward;
mod resources;
mod session;
mod stream;
mod tls;

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use crate::argo::{ApiSettings, AppName, Application, SettingsError};
use crate::render::{Error, Plan};
pub use config::{ArgocdConfig, Content, api_url};
use connection::HttpClient;

pub struct Argocd(HttpClient);

/// One live object in an Application's resource tree.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Node {
    pub group: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

impl Argocd {
    pub fn new(config: ArgocdConfig, timeout: Duration) -> Result<Self, Error> {
        HttpClient::new(config, timeout).map(Self)
    }

    /// From now on, a read that gets a 429 or a 5xx is tried again, after a wait that grows.
    pub fn with_retries(mut self) -> Self {
        self.0.retries = true;
        self
    }

    /// Reads Argo CD's settings, and checks the token. The status does not show a bad token: this route
    /// answers 200 and only leaves fields out, and so may the list of Applications.
    pub async fn settings(&self) -> Result<ApiSettings, Error> {
        const EXPECTED: &str = "its settings";
        let answer: Value = self.0.get(&["settings"], &[], EXPECTED).await?;
        let settings = ApiSettings::from_answer(&answer).map_err(|error| match error {
            SettingsError::NotSettings => Error::Nonsense(EXPECTED),
            SettingsError::LoggedOut => Error::Token,
        })?;
        // With anonymous access on, a bad token gets the settings too, and another role's Applications.
        if self.0.has_token() {
            let user = self.0.get::<Value>(&["session", "userinfo"], &[], "a session").await;
            let is_anonymous = user.is_ok_and(|it| it.get("loggedIn") != Some(&Value::Bool(true)));
            if is_anonymous && !self.allows_everything().await {
                return Err(Error::Token);
            }
        }
        Ok(settings)
    }

    /// Whether Argo CD seems to run with `--disable-auth`, where nobody is logged in and no token is needed.
    async fn allows_everything(&self) -> bool {
        let path = ["account", "can-i", "accounts", "update", "*"];
        let answer = self.0.get::<Value>(&path, &[], "an answer").await;
        answer.is_ok_and(|it| it.get("value").is_some_and(|value| value == "yes"))
    }

    pub async fn application(&self, name: &AppName) -> Result<Application, Error> {
        const EXPECTED: &str = "an Application";
        let query = Vec::from_iter(name.namespace().map(|it| ("appNamespace", it.to_owned())));
        match self.0.get::<Application>(&["applications", name.name()], &query, EXPECTED).await {
            Ok(application) if application.metadata.name.is_empty() => {
                Err(Error::Nonsense(EXPECTED))
            }
            // Argo CD does not tell a missing Application from one that the user may not read.
            Err(Error::Forbidden | Error::Status { status: 404, .. }) => {
                Err(Error::UnknownApplication(name.clone()))
            }
            outcome => outcome,
        }
    }

    /// Checks the token, and returns every Application that it may read.
    pub async fn applications(&self) -> Result<Vec<Application>, Error> {
        self.settings().await?;
        let all = self.list(Vec::new(), |all, text| all.push(serde_json::from_str(text)));
        Result::from_iter(all.await?).map_err(|_| Error::Unreadable("the Applications"))
    }

    pub async fn application_sets(&self) -> Result<Vec<Value>, Error> {
        let mut list: Value = self.0.get(&["applicationsets"], &[], "ApplicationSets").await?;
        let items = list.get_mut("items").and_then(Value::as_array_mut);
        Ok(items.map(std::mem::take).unwrap_or_default())
    }

    /// The live objects of an Application, as Argo CD last saw them.
    pub async fn nodes(&self, application: &Application) -> Result<Vec<Node>, Error> {
        #[derive(Deserialize)]
        struct Tree {
            nodes: Option<Vec<Node>>,
        }
        let path = ["applications", &application.metadata.name, "resource-tree"];
        let query = [("appNamespace", application.metadata.namespace.clone())];
        Ok(self.0.get::<Tree>(&path, &query, "a tree of objects").await?.nodes.unwrap_or_default())
    }

    /// The manifests of Argo CD's last comparison. Asking it to render a revision instead would
    /// put the result into the cache that its next sync reads.
    pub async fn compared(&self, plan: &Plan) -> Result<Vec<String>, Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Answer {
            items: Option<Vec<Item>>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Item {
            target_state: Option<String>,
        }
        let path = ["applications", plan.name.name(), "managed-resources"];
        let query =
            [("appNamespace", plan.namespace.clone()), ("fields", "items.targetState".to_owned())];
        let answer: Answer = self.0.get(&path, &query, "a list of manifests").await?;
        let items = answer.items.unwrap_or_default();
        let has_objects = !items.is_empty();
        let targets = items.into_iter().filter_map(|item| item.target_state);
        let targets: Vec<_> = targets.filter(|target| target != "null").collect();
        // Objects without any manifest mean a failed comparison. Argo CD's cache shows that a moment before
        // the Application's status does.
        if has_objects && targets.is_empty() {
            return Err(Error::Unresolved);
        }
        Ok(targets)
    }
}
