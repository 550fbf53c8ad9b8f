//! The paths in a webhook configuration, and the patch that gives them a new token.
//!
//! The token is a secret. Only the API server is meant to know it, so a call that has it is believed.

use std::fmt;

use jiff::{SignedDuration, Timestamp};
use ring::rand::{SystemRandom, generate};
use serde_json::{Value, json};

use crate::webhook::configurations::{Configuration, Registered};
use crate::webhook::scope::{CREATES, EXPOSED, MUTATE, UNMANAGED, VALIDATE};

/// With this annotation, the chart leaves the token to the guard. It names the guard's Deployment.
pub const MANAGED: &str = "driftlock.dev/managed-token";

/// A token is replaced after this long, because it can leak. When a call fails under `failurePolicy: Fail`,
/// the API server shows the path to the user who sent the request.
const LIFETIME: SignedDuration = SignedDuration::from_hours(1);

/// The last segment of a path. It says when it was made, so that any replica can tell its age.
pub struct Token {
    made: Timestamp,
    secret: u128,
}

impl Token {
    /// `None` if the system has no random numbers.
    pub fn new(now: Timestamp) -> Option<Self> {
        let bytes = generate(&SystemRandom::new()).ok()?.expose();
        Some(Self { made: now, secret: u128::from_be_bytes(bytes) })
    }

    fn parse(text: &str) -> Option<Self> {
        let (made, secret) = text.split_once('-')?;
        Some(Self {
            made: Timestamp::from_millisecond(made.parse().ok()?).ok()?,
            secret: u128::from_str_radix(secret, 16).ok()?,
        })
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{:032x}", self.made.as_millisecond(), self.secret)
    }
}

/// Where one of driftlock's webhooks is called.
pub struct Address<'a> {
    /// What a URL has before the route. `None` for a Service.
    base: Option<&'a str>,
    route: &'static str,
    /// The path as it reaches the guard, such as `/validate/TOKEN`.
    pub path: &'a str,
}

impl<'a> Address<'a> {
    pub fn of(webhook: &'a Registered) -> Option<Self> {
        let route = match webhook.name.as_str() {
            VALIDATE => "/validate",
            UNMANAGED => "/unmanaged",
            MUTATE | CREATES | EXPOSED => "/mutate",
            _ => return None,
        };
        if let Some(service) = &webhook.client_config.service {
            return Some(Self { base: None, route, path: service.path.as_deref().unwrap_or("/") });
        }
        let url = webhook.client_config.url.as_deref()?;
        let (base, path) = url.split_at_checked(url.rfind(route)?)?;
        Some(Self { base: Some(base), route, path })
    }

    fn token(&self) -> Option<Token> {
        Token::parse(self.path.strip_prefix(self.route)?.strip_prefix('/')?)
    }

    /// Whether it is the bare route, the only path that a replica without tokens serves.
    pub fn is_plain(&self) -> bool {
        self.path == self.route
    }

    fn client_config(&self, token: &Token) -> Value {
        let path = format!("{}/{token}", self.route);
        match self.base {
            Some(base) => json!({"url": format!("{base}{path}")}),
            None => json!({"service": {"path": path}}),
        }
    }
}

pub fn addresses(configuration: &Configuration) -> impl Iterator<Item = Address<'_>> {
    configuration.webhooks.iter().filter_map(Address::of)
}

/// A token from before the replica `started` is replaced too, since the calls that failed while the
/// guard was down may have shown it.
pub fn needs_token(configuration: &Configuration, started: Timestamp, now: Timestamp) -> bool {
    if !configuration.metadata.annotations.contains_key(MANAGED) {
        return false;
    }
    // A URL is in Git as a whole, so Argo CD would call the token drift and remove it.
    if configuration.is_synced_by_argo() && addresses(configuration).any(|it| it.base.is_some()) {
        return false;
    }
    let is_fresh =
        |token: Token| token.made >= started && now.duration_since(token.made) < LIFETIME;
    addresses(configuration).any(|address| !address.token().is_some_and(is_fresh))
}

/// The strategic merge patch that gives each webhook of `configuration` the `token`.
pub fn token_patch(configuration: &Configuration, version: &str, token: &Token) -> Value {
    let mut webhooks = Vec::new();
    // All of them, since a patch that names only some would reorder them.
    for webhook in &configuration.webhooks {
        let client = Address::of(webhook).map_or(json!({}), |it| it.client_config(token));
        webhooks.push(json!({"name": webhook.name, "clientConfig": client}));
    }
    json!({"metadata": {"resourceVersion": version}, "webhooks": webhooks})
}
