//! The steps by which replicas replace their CA and certificate without a failed call.
//!
//! 1. A next generation is made, and its CA joins the bundle.
//! 2. Once the bundle has stood for the overlap, that generation is served.
//! 3. After another overlap, the previous CA leaves the bundle.
//!
//! A generation is a CA with the one certificate that it signed. The bundle is the webhooks' `caBundle`.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Map, Value};

use super::TlsError;
use super::authority::Generation;
use crate::json::Json;

const CURRENT: [&str; 3] = ["ca.crt", "tls.crt", "tls.key"];
const NEXT: [&str; 3] = ["next-ca.crt", "next-tls.crt", "next-tls.key"];
const PREVIOUS_CA: &str = "previous-ca.crt";

/// What certificates to make.
pub struct CertificateSpec {
    pub names: Vec<String>,
    /// They are replaced when a third of this is left.
    pub validity: SignedDuration,
    /// How long a bundle stands before the next step, so that every API server and replica has caught up.
    pub overlap: Duration,
}

/// The contents of the shared Secret.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Keyring {
    pub previous_ca: Option<String>,
    pub current: Option<Generation>,
    pub next: Option<Generation>,
}

impl Keyring {
    pub fn of_secret(secret: Json<'_>) -> Self {
        let text = |key: &str| {
            let bytes = BASE64_STANDARD.decode(&*secret.str_at(&["data", key])?);
            String::from_utf8(bytes.ok()?).ok()
        };
        let generation = |[ca, certificate, key]: [&str; 3]| {
            Some(Generation { ca: text(ca)?, certificate: text(certificate)?, key: text(key)? })
        };
        Self {
            previous_ca: text(PREVIOUS_CA),
            current: generation(CURRENT),
            next: generation(NEXT),
        }
    }

    /// A Secret's `data` as a merge patch: what is absent is null.
    pub fn to_data(&self) -> Value {
        let encode = |text: Option<&String>| Value::from(text.map(|it| BASE64_STANDARD.encode(it)));
        let mut data = Map::new();
        data.insert(PREVIOUS_CA.into(), encode(self.previous_ca.as_ref()));
        for ([ca, certificate, key], it) in [(CURRENT, &self.current), (NEXT, &self.next)] {
            let it = it.as_ref();
            data.insert(ca.into(), encode(it.map(|it| &it.ca)));
            data.insert(certificate.into(), encode(it.map(|it| &it.certificate)));
            data.insert(key.into(), encode(it.map(|it| &it.key)));
        }
        data.into()
    }

    /// The CAs that the API server has to trust, in PEM.
    pub fn bundle(&self) -> String {
        let generations = self.current.iter().chain(&self.next).map(|it| &it.ca);
        self.previous_ca.iter().chain(generations).cloned().collect()
    }

    /// What should take its place, if anything. `serving` is what this replica serves, and
    /// `published_for` how long it has seen this bundle in every webhook configuration.
    pub fn successor(
        &self,
        terms: &CertificateSpec,
        serving: Option<&Generation>,
        published_for: Option<Duration>,
        now: Timestamp,
    ) -> Result<Option<Self>, TlsError> {
        let fresh = || Generation::new(&terms.names, now, terms.validity);
        let usable = |it: &&Generation| it.identity(now).is_ok();
        let ring = |previous_ca, current: &Generation, next| {
            Some(Self { previous_ca, current: Some(current.clone()), next })
        };
        let next = self.next.as_ref().filter(usable);
        let Some(current) = self.current.as_ref().filter(usable) else {
            // Emptying the Secret asks for a rotation. The pair being served stays current until the API
            // server trusts the new one.
            return Ok(match (serving.filter(usable), next) {
                (Some(serving), _) => ring(None, serving, Some(fresh()?)),
                (None, Some(next)) => ring(None, next, None),
                (None, None) => ring(None, &fresh()?, None),
            });
        };
        let has_settled = published_for.is_some_and(|time| time >= terms.overlap);
        let renewal = now.checked_add(terms.validity / 3).unwrap_or(Timestamp::MAX);
        Ok(match next {
            Some(next) if has_settled => ring(Some(current.ca.clone()), next, None),
            None if has_settled && self.previous_ca.is_some() => ring(None, current, None),
            None if !current.serves(&terms.names, renewal) => {
                ring(self.previous_ca.clone(), current, Some(fresh()?))
            }
            _ => None,
        })
    }
}
