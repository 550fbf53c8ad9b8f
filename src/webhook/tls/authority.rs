//! A CA that signs one certificate. Its key is never stored, so it can sign no other.

use std::time::SystemTime;

use jiff::{SignedDuration, Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use rustls::client::verify_server_name;
use rustls::pki_types::ServerName;
use rustls::server::ParsedCertificate;

use super::{Identity, TlsError};

/// For API servers whose clocks are behind.
const BACKDATING: SignedDuration = SignedDuration::from_hours(1);

/// A CA's certificate, and the pair that it signed, in PEM.
#[derive(Clone, PartialEq, Eq)]
pub struct Generation {
    pub ca: String,
    pub certificate: String,
    pub key: String,
}

impl Generation {
    pub fn new(names: &[String], now: Timestamp, life: SignedDuration) -> Result<Self, TlsError> {
        let parameters = |names: &[String], common_name: &str| {
            let from_now =
                |offset| SystemTime::from(now.checked_add(offset).unwrap_or(Timestamp::MAX));
            let mut parameters = CertificateParams::new(names)?;
            parameters.distinguished_name.push(DnType::CommonName, common_name);
            parameters.not_before = from_now(-BACKDATING).into();
            parameters.not_after = from_now(life).into();
            Ok::<_, rcgen::Error>(parameters)
        };
        let mut ca = parameters(&[], &format!("driftlock CA {}", now.as_millisecond()))?;
        ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        ca.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate()?)?;

        let mut leaf = parameters(names, "driftlock")?;
        leaf.is_ca = IsCa::ExplicitNoCa;
        leaf.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        leaf.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        Ok(Self {
            certificate: leaf.signed_by(&key, &ca)?.pem(),
            key: key.serialize_pem(),
            ca: ca.pem(),
        })
    }

    pub(super) fn identity(&self, now: Timestamp) -> Result<Identity, TlsError> {
        super::certificates(self.ca.as_bytes())?;
        Identity::from_pem(self.certificate.as_bytes(), self.key.as_bytes(), now)
    }

    /// Whether it is good for all of `names` until `time`.
    pub fn serves(&self, names: &[String], time: Timestamp) -> bool {
        let Ok(identity) = self.identity(time) else {
            return false;
        };
        let Ok(leaf) = identity.key.end_entity_cert().and_then(ParsedCertificate::try_from) else {
            return false;
        };
        names.iter().all(|name| {
            ServerName::try_from(name.as_str())
                .is_ok_and(|name| verify_server_name(&leaf, &name).is_ok())
        })
    }
}
