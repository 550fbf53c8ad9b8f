//! Certificates that the replicas make themselves, and share through a Secret.
//!
//! There is no leader. Each write names the version that it replaces, so of two replicas that take
//! the same step one wins, and the other's watch brings the result.
//!
//! A `Generation` is a CA with the one certificate that it signed. The `Keyring` is the Secret's content: the
//! current and the next generation, and the previous CA.

use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use kube::Client;
use serde_json::json;
use tracing::{info, warn};

use super::authority::Generation;
use super::rotation::{CertificateSpec, Keyring};
use super::{Tls, TlsError};
use crate::cluster::{ApiError, Mirror, Watched, Watches, api};
use crate::webhook::configurations::{Configuration, Configurations, Kind, patch};

const TICK: Duration = Duration::from_secs(1);

/// The chart sets this annotation when the certificate comes from elsewhere. The replicas that are
/// on their way out must then leave the new `caBundle` alone.
const OTHER_SOURCE: &str = "driftlock.dev/tls-source";

/// Where the certificates are kept, and who has to trust them.
pub struct Shared {
    pub namespace: String,
    pub secret: String,
    pub configurations: Configurations,
    pub terms: CertificateSpec,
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

/// Serves the shared certificate from now on, making and rotating it as needed.
pub fn keep_shared(tls: &Arc<Tls>, watches: &Watches, shared: Shared) {
    let object = Watched::in_namespace("", "v1", &shared.namespace, "secrets");
    let object = object.named(&shared.secret).required();
    let rotator = CertificateRotator {
        tls: Arc::clone(tls),
        client: watches.client().clone(),
        secret: Mirror::new(watches, object, |it| Some(Keyring::of_secret(it))),
        shared,
        serving: None,
        published: None,
    };
    tls.set_distrust(Some("its CA is not published yet".to_owned()));
    tokio::spawn(rotator.run());
}

struct CertificateRotator {
    tls: Arc<Tls>,
    client: Client,
    shared: Shared,
    secret: Mirror<Keyring>,
    serving: Option<Generation>,
    /// What this replica has seen in the Secret and in every configuration, and since when.
    published: Option<(Keyring, Instant)>,
}

impl CertificateRotator {
    async fn run(mut self) {
        let mut told = None;
        loop {
            self.secret.latest.mark_unchanged();
            let failure = self.step().await.err().map(|failure| failure.to_string());
            if let Some(error) = failure.as_ref()
                && failure != told
            {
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
        let (version, keyring) = self.secret.get(&self.shared.secret).ok_or_else(missing)?;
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
            let secrets = api::collection("", "v1", &self.shared.namespace, "secrets");
            let path = api::member(&secrets, &self.shared.secret);
            if patch(&self.client, &path, &change).await.map_err(Failure::Secret)?.is_some() {
                info!("took a step in the rotation of the certificates");
            }
        }
        Ok(())
    }

    /// Only the configurations that `--webhook-configuration` names get the CA.
    fn configurations(&self) -> impl Iterator<Item = (&str, &Kind)> {
        let all = &self.shared.configurations;
        all.name.iter().flat_map(|name| all.both().map(|kind| (name.as_str(), kind)))
    }

    /// Puts `bundle` into each configuration that exists. Returns whether all had it already.
    async fn publish(&self, bundle: &str) -> Result<bool, Failure> {
        let client = json!({"caBundle": BASE64_STANDARD.encode(bundle)});
        let mut was_everywhere = self.configurations().all(|(_, it)| it.mirror.health.is_current());
        for (name, kind) in Vec::from_iter(self.configurations()) {
            let (version, Configuration { metadata, webhooks }) =
                kind.mirror.get(name).unwrap_or_default();
            if metadata.annotations.contains_key(OTHER_SOURCE) {
                return Ok(false);
            }
            if webhooks.iter().any(|it| it.ca_bundle() != bundle.as_bytes()) {
                was_everywhere = false;
                // All of them, since a patch that names only some would reorder them.
                let webhooks =
                    webhooks.iter().map(|it| json!({"name": it.name, "clientConfig": client}));
                let webhooks = Vec::from_iter(webhooks);
                let change =
                    json!({"metadata": {"resourceVersion": version}, "webhooks": webhooks});
                kind.patch(name, &change).await.map_err(Failure::Bundle)?;
            }
        }
        Ok(was_everywhere)
    }

    /// Whether every webhook's `caBundle` has the CA of the certificate that this replica serves.
    fn is_trusted(&self) -> bool {
        let Some(serving) = &self.serving else {
            return false;
        };
        self.configurations().all(|(name, kind)| {
            let (_, Configuration { webhooks, .. }) = kind.mirror.get(name).unwrap_or_default();
            kind.mirror.health.is_loaded()
                && (webhooks.iter())
                    .all(|it| String::from_utf8_lossy(it.ca_bundle()).contains(&serving.ca))
        })
    }
}
