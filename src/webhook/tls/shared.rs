//! Certificates that the replicas make themselves, and share through a Secret.
//!
//! There is no leader. Each write names the version that it replaces, so of two replicas that take
//! the same step one wins, and the other's watch brings the result.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::StatusCode;
use jiff::Timestamp;
use kube::Client;
use serde_json::json;
use tokio::sync::watch;
use tracing::{info, warn};

use super::authority::Generation;
use super::rotation::{Keyring, Terms};
use super::{Tls, TlsError};
use crate::cluster::{ApiError, Health, Update, Watched, Watches, api};
use crate::json::Json;

const TICK: Duration = Duration::from_secs(1);
const REGISTRATION: &str = "admissionregistration.k8s.io";

/// Where the certificates are kept, and who has to trust them.
pub struct Shared {
    pub namespace: String,
    pub secret: String,
    /// The name of the validating and of the mutating webhook configuration.
    pub configuration: Option<String>,
    pub terms: Terms,
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("the Secret {0} does not exist; create it empty")]
    NoSecret(String),
    #[error("cannot write the Secret: {0}")]
    Secret(ApiError),
    #[error("cannot write the caBundle: {0}")]
    Bundle(ApiError),
    #[error(transparent)]
    Tls(#[from] TlsError),
}

/// One watched object.
struct Mirror<T> {
    path: String,
    latest: watch::Receiver<BTreeMap<String, (String, T)>>,
    health: Arc<Health>,
}

impl<T: Clone + Send + Sync + 'static> Mirror<T> {
    fn new(watches: &Watches, which: Watched, path: String, read: fn(Json<'_>) -> T) -> Self {
        let (sender, latest) = watch::channel(BTreeMap::new());
        let versioned = move |object: Json<'_>| {
            let version = object.str_at(&["metadata", "resourceVersion"])?;
            Some((version.into_owned(), read(object)))
        };
        let health = watches.follow(which, versioned, move |update| {
            sender.send_modify(|objects| Update::apply_by_name(update, objects));
        });
        Self { path, latest, health }
    }

    /// Its resource version and its content, if it exists.
    fn get(&self) -> Option<(String, T)> {
        self.latest.borrow().values().next().cloned()
    }
}

/// The `caBundle` of each webhook, in base64.
type Bundles = BTreeMap<String, String>;

fn read_bundles(configuration: Json<'_>) -> Bundles {
    let webhooks = configuration.items_of("webhooks");
    let bundles = webhooks.filter_map(|webhook| {
        let bundle = webhook.str_at(&["clientConfig", "caBundle"]).unwrap_or_default();
        Some((webhook.str_at(&["name"])?.into(), bundle.into()))
    });
    bundles.collect()
}

/// Serves the shared certificate from now on, making and rotating it as needed.
pub fn keep_shared(tls: &Arc<Tls>, watches: &Watches, shared: Shared) {
    let secrets = api::collection("", "v1", &shared.namespace, "secrets");
    let object = Watched::in_namespace("", "v1", &shared.namespace, "secrets");
    let object = object.named(&shared.secret).required();
    let path = api::member(&secrets, &shared.secret);
    let configurations = shared.configuration.iter().flat_map(|name| {
        ["validatingwebhookconfigurations", "mutatingwebhookconfigurations"].map(|plural| {
            let object = Watched::builtin(REGISTRATION, "v1", plural).named(name);
            let path = api::member(&api::collection(REGISTRATION, "v1", "", plural), name);
            Mirror::new(watches, object, path, read_bundles)
        })
    });
    let keeper = Keeper {
        tls: Arc::clone(tls),
        client: watches.client().clone(),
        secret: Mirror::new(watches, object, path, Keyring::of_secret),
        configurations: configurations.collect(),
        shared,
        serving: None,
        published: None,
    };
    tls.set_distrust(Some("its CA is not published yet".to_owned()));
    tokio::spawn(keeper.run());
}

struct Keeper {
    tls: Arc<Tls>,
    client: Client,
    shared: Shared,
    secret: Mirror<Keyring>,
    configurations: Vec<Mirror<Bundles>>,
    serving: Option<Generation>,
    /// What this replica has seen in the Secret and in every configuration, and since when.
    published: Option<(Keyring, Instant)>,
}

impl Keeper {
    async fn run(mut self) {
        let mut told = None;
        loop {
            self.secret.latest.mark_unchanged();
            let failure = self.step().await.err().map(|failure| failure.to_string());
            if let Some(error) = failure.as_ref().filter(|_| failure != told) {
                warn!(error, "cannot keep the certificates");
            }
            told = failure;
            let unpublished = || "its CA is not in the caBundle".to_owned();
            let distrust = (!self.is_trusted()).then(|| told.clone().unwrap_or_else(unpublished));
            let is_starting = distrust.is_some() && told.is_none();
            let pause = if is_starting { TICK / 5 } else { TICK };
            self.tls.set_distrust(distrust);
            let _ = tokio::time::timeout(pause, self.secret.latest.changed()).await;
        }
    }

    async fn step(&mut self) -> Result<(), Failure> {
        let published = self.published.take();
        // An outdated replica must not undo the steps of the others.
        if !self.secret.health.is_current() {
            return Ok(());
        }
        let missing =
            || Failure::NoSecret(format!("{}/{}", self.shared.namespace, self.shared.secret));
        let (version, keyring) = self.secret.get().ok_or_else(missing)?;
        let now = Timestamp::now();
        if let Some(Ok(identity)) = keyring.current.as_ref().map(|it| it.identity(now)) {
            if self.serving != keyring.current {
                self.tls.serve(identity);
                self.serving.clone_from(&keyring.current);
            }
            if self.publish(&keyring.bundle()).await? {
                let same = published.filter(|(seen, _)| *seen == keyring);
                self.published = same.or_else(|| Some((keyring.clone(), Instant::now())));
            }
        }
        let published_for = self.published.as_ref().map(|(_, since)| since.elapsed());
        let serving = self.serving.as_ref();
        if let Some(next) = keyring.successor(&self.shared.terms, serving, published_for, now)? {
            let change = json!({"metadata": {"resourceVersion": version}, "data": next.to_data()});
            if self.write(&self.secret.path, &change).await.map_err(Failure::Secret)? {
                info!("took a step in the rotation of the certificates");
            }
        }
        Ok(())
    }

    /// Puts `bundle` into each configuration that exists. Returns whether all had it already.
    async fn publish(&self, bundle: &str) -> Result<bool, Failure> {
        let bundle = BASE64_STANDARD.encode(bundle);
        let mut was_everywhere = self.configurations.iter().all(|it| it.health.is_current());
        for configuration in &self.configurations {
            let (version, bundles) = configuration.get().unwrap_or_default();
            let webhooks: Vec<_> = (bundles.iter().filter(|(_, theirs)| **theirs != bundle))
                .map(|(name, _)| json!({"name": name, "clientConfig": {"caBundle": bundle}}))
                .collect();
            if !webhooks.is_empty() {
                was_everywhere = false;
                let change =
                    json!({"metadata": {"resourceVersion": version}, "webhooks": webhooks});
                self.write(&configuration.path, &change).await.map_err(Failure::Bundle)?;
            }
        }
        Ok(was_everywhere)
    }

    /// Returns false if somebody else came first.
    async fn write(&self, path: &str, change: &serde_json::Value) -> Result<bool, ApiError> {
        match api::write(&self.client, api::Verb::StrategicPatch, path, change).await {
            Err(error) if error.is(StatusCode::CONFLICT) || error.is(StatusCode::NOT_FOUND) => {
                Ok(false)
            }
            outcome => outcome.map(|_| true),
        }
    }

    fn is_trusted(&self) -> bool {
        let Some(serving) = &self.serving else {
            return false;
        };
        let trusts = |bundle: &String| {
            let pem = BASE64_STANDARD.decode(bundle).unwrap_or_default();
            String::from_utf8_lossy(&pem).contains(&serving.ca)
        };
        self.configurations.iter().all(|configuration| {
            let (_, bundles) = configuration.get().unwrap_or_default();
            configuration.health.is_loaded() && bundles.values().all(trusts)
        })
    }
}
