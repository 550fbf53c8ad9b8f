//! Trust in a private CA, or in the very certificate that Argo CD made for itself.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WantsClientCert, WebPkiServerVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{
    ClientConfig, ConfigBuilder, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};

/// Trusts the certificates in `pem`, and nothing else.
pub fn trusting(pem: &[u8]) -> Result<ConfigBuilder<ClientConfig, WantsClientCert>, &'static str> {
    const EXPECTED: &str = "expected PEM certificates";
    const NO_TLS: &str = "TLS is not set up";
    let provider = CryptoProvider::get_default().ok_or(NO_TLS)?;
    let listed: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem).collect();
    let listed = listed.map_err(|_| EXPECTED)?;
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(listed.iter().cloned());
    let by_chain =
        WebPkiServerVerifier::builder_with_provider(Arc::new(roots), Arc::clone(provider))
            .build()
            .map_err(|_| EXPECTED)?;
    Ok(ClientConfig::builder_with_provider(Arc::clone(provider))
        .with_safe_default_protocol_versions()
        .map_err(|_| NO_TLS)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Verifier { listed, by_chain })))
}

pub const EXPECTED_IDENTITY: &str = "expected a PEM certificate and its key";

/// Finishes the configuration with the client certificate and key in `identity`, if there is one.
pub fn identified(
    builder: ConfigBuilder<ClientConfig, WantsClientCert>,
    identity: Option<&[u8]>,
) -> Result<ClientConfig, &'static str> {
    let Some(pem) = identity else {
        return Ok(builder.with_no_client_auth());
    };
    let chain = CertificateDer::pem_slice_iter(pem).flatten().collect();
    let key = PrivateKeyDer::from_pem_slice(pem).map_err(|_| EXPECTED_IDENTITY)?;
    builder.with_client_auth_cert(chain, key).map_err(|_| EXPECTED_IDENTITY)
}

#[derive(Debug)]
struct Verifier {
    listed: Vec<CertificateDer<'static>>,
    by_chain: Arc<WebPkiServerVerifier>,
}

impl ServerCertVerifier for Verifier {
    /// A certificate that is itself listed is a pin: the handshake proves that the server holds its
    /// key, under whatever name it is reached. Chain building would refuse many self-signed ones.
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.listed.contains(certificate) {
            return Ok(ServerCertVerified::assertion());
        }
        self.by_chain.verify_server_cert(certificate, intermediates, name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.by_chain.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.by_chain.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.by_chain.supported_verify_schemes()
    }
}
