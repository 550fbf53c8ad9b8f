//! The certificate being served, and the check of callers. Both can change while the server runs.

mod authority;
mod files;
mod rotation;
mod shared;

#[cfg(test)]
mod tests;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arc_swap::{ArcSwap, ArcSwapOption};
use jiff::Timestamp;
use parking_lot::Mutex;
use rustls::client::verify_server_name;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{ClientHello, ParsedCertificate, ResolvesServerCert, WebPkiClientVerifier};
use rustls::sign::CertifiedKey;
use rustls::{NamedGroup, RootCertStore, ServerConfig};
use tokio::io::BufReader;
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tracing::info;
use x509_parser::x509::AttributeTypeAndValue;

pub use files::{follow_client_ca, follow_pair};
pub use rotation::CertificateSpec;
pub use shared::{Shared, keep_shared};

/// rustls asks for 4 KiB at a time. This takes a usual review in one system call.
const READ_BYTES: usize = 32 << 10;

/// Why certificate material is of no use. It quotes none of it.
#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("there is no certificate in PEM form")]
    NoCertificate,
    #[error("there is no unencrypted private key in PEM form (PKCS#1, PKCS#8 or SEC1)")]
    NoKey,
    #[error("the key is not the certificate's, or of an unsupported kind: {0}")]
    WrongKey(rustls::Error),
    #[error("the certificate expired at {0}")]
    Expired(Timestamp),
    #[error("cannot set up TLS: {0}")]
    Unsupported(rustls::Error),
    #[error("cannot make a certificate: {0}")]
    Generation(#[from] rcgen::Error),
}

/// A certificate chain with its key.
#[derive(Debug)]
struct Identity {
    key: Arc<CertifiedKey>,
    expires_at: Timestamp,
}

impl Identity {
    fn from_pem(chain: &[u8], key: &[u8], now: Timestamp) -> Result<Self, TlsError> {
        let chain = certificates(chain)?;
        let expires_at = (chain.first().and_then(expiry)).ok_or(TlsError::NoCertificate)?;
        if expires_at <= now {
            return Err(TlsError::Expired(expires_at));
        }
        let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| TlsError::NoKey)?;
        let key = CertifiedKey::from_der(chain, key, &provider());
        Ok(Self { key: Arc::new(key.map_err(TlsError::WrongKey)?), expires_at })
    }
}

fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem).collect();
    (all.ok().filter(|all| !all.is_empty())).ok_or(TlsError::NoCertificate)
}

fn expiry(certificate: &CertificateDer<'_>) -> Option<Timestamp> {
    let (_, parsed) = x509_parser::parse_x509_certificate(certificate).ok()?;
    // 9999-12-31, which stands for "never", is just past the last timestamp.
    Some(Timestamp::from_second(parsed.validity().not_after.timestamp()).unwrap_or(Timestamp::MAX))
}

fn is_signed_by(certificate: &CertificateDer<'_>, issuer: &CertificateDer<'_>) -> bool {
    let parse = x509_parser::parse_x509_certificate;
    (parse(certificate).ok().zip(parse(issuer).ok())).is_some_and(|((_, it), (_, issuer))| {
        it.verify_signature(Some(issuer.public_key())).is_ok()
    })
}

/// When the last of the certificates in `pem` expires.
pub fn last_expiry(pem: &[u8]) -> Option<Timestamp> {
    certificates(pem).ok()?.iter().filter_map(expiry).max()
}

#[derive(Debug, Default)]
struct CurrentCertificate(ArcSwapOption<Identity>);

impl ResolvesServerCert for CurrentCertificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.load().as_ref().map(|it| Arc::clone(&it.key))
    }
}

pub struct Tls {
    serving: Arc<CurrentCertificate>,
    config: ArcSwap<ServerConfig>,
    /// The common names that a client certificate may have. Empty lets any.
    client_names: Vec<String>,
    requires_client_certificate: AtomicBool,
    /// Why the API server does not trust the certificate, where that can be known.
    distrust: Mutex<Option<String>>,
}

impl Tls {
    /// Handshakes fail until a certificate is supplied.
    pub fn new(client_names: Vec<String>) -> Result<Self, TlsError> {
        let serving = Arc::default();
        Ok(Self {
            config: ArcSwap::new(config(&serving, WebPkiClientVerifier::no_client_auth())?),
            serving,
            client_names,
            requires_client_certificate: AtomicBool::new(false),
            distrust: Mutex::default(),
        })
    }

    pub async fn accept(&self, stream: TcpStream) -> io::Result<TlsStream<BufReader<TcpStream>>> {
        let stream = TlsAcceptor::from(self.config.load_full())
            .accept(BufReader::with_capacity(READ_BYTES, stream))
            .await?;
        let caller = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
        if self.client_names.is_empty() || caller.is_some_and(|it| self.is_named(it)) {
            return Ok(stream);
        }
        Err(io::Error::other("the client certificate has none of the allowed names"))
    }

    fn is_named(&self, certificate: &CertificateDer<'_>) -> bool {
        x509_parser::parse_x509_certificate(certificate).is_ok_and(|(_, parsed)| {
            let mut names =
                parsed.subject().iter_common_name().flat_map(AttributeTypeAndValue::as_str);
            names.any(|name| self.client_names.iter().any(|allowed| allowed == name))
        })
    }

    pub fn expires_at(&self) -> Option<Timestamp> {
        self.serving.0.load().as_ref().map(|it| it.expires_at)
    }

    /// Whether a caller of `host` that trusts the PEM in `bundle` would accept the certificate.
    /// Without a bundle it trusts its system's roots, and only the name can be checked.
    pub fn is_accepted(&self, host: &str, bundle: &[u8]) -> bool {
        let Some(identity) = self.serving.0.load_full() else {
            return false;
        };
        let chain = &identity.key.cert;
        let leaf = chain.first().and_then(|it| ParsedCertificate::try_from(it).ok());
        let has_name = (leaf.zip(ServerName::try_from(host).ok()))
            .is_some_and(|(leaf, host)| verify_server_name(&leaf, &host).is_ok());
        let roots = certificates(bundle).unwrap_or_default();
        let is_trusted = |own| roots.iter().any(|root| root == own || is_signed_by(own, root));
        has_name && (bundle.is_empty() || chain.iter().any(is_trusted))
    }

    pub fn requires_client_certificate(&self) -> bool {
        self.requires_client_certificate.load(Ordering::Relaxed)
    }

    /// Why the API server's calls would fail, if so.
    pub fn problem(&self, now: Timestamp) -> Option<String> {
        let problem = match self.expires_at() {
            None => "there is none yet".to_owned(),
            Some(end) if end <= now => format!("it expired at {end}"),
            Some(_) => self.distrust.lock().clone()?,
        };
        Some(format!("certificate: {problem}"))
    }

    fn serve(&self, identity: Identity) {
        info!(expires_at = %identity.expires_at, "serving a new certificate");
        self.serving.0.store(Some(Arc::new(identity)));
    }

    fn set_distrust(&self, reason: Option<String>) {
        *self.distrust.lock() = reason;
    }

    fn require_clients_of(&self, authorities: &[u8]) -> Result<(), TlsError> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates(authorities)?);
        let verifier =
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider()).build();
        let verifier = verifier.map_err(|_| TlsError::NoCertificate)?;
        self.config.store(config(&self.serving, verifier)?);
        self.requires_client_certificate.store(true, Ordering::Relaxed);
        Ok(())
    }
}

fn config(
    serving: &Arc<CurrentCertificate>,
    clients: Arc<dyn ClientCertVerifier>,
) -> Result<Arc<ServerConfig>, TlsError> {
    let mut config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .map_err(TlsError::Unsupported)?
        .with_client_cert_verifier(clients)
        .with_cert_resolver(Arc::<CurrentCertificate>::clone(serving));
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(Arc::new(config))
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but needs no CMake to build")]
pub fn default_provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Leaves out the key exchange P-384. Given the choice, rustls picks it, which costs a further round trip and
/// ten times the work. Every client has one of the others.
fn provider() -> Arc<CryptoProvider> {
    let mut provider = default_provider();
    (provider.kx_groups).retain(|group| group.name() != NamedGroup::secp384r1);
    Arc::new(provider)
}
