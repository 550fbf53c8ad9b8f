//! A certificate for servers on loopback.

use super::Scratch;

/// A self-signed certificate for loopback and the chart's Service, and so its own authority.
pub struct Certificate {
    pub pem: String,
    pub key_pem: String,
    pub file: String,
    pub key_file: String,
}

impl Certificate {
    pub fn new(folder: &Scratch) -> Self {
        let made = rcgen::generate_simple_self_signed(
            ["127.0.0.1", "localhost", "driftlock.driftlock.svc"].map(String::from),
        )
        .unwrap();
        let (pem, key_pem) = (made.cert.pem(), made.signing_key.serialize_pem());
        Self {
            file: folder.write("tls.crt", &pem),
            key_file: folder.write("tls.key", &key_pem),
            pem,
            key_pem,
        }
    }

    /// An HTTP client that trusts this certificate alone.
    pub fn client(&self) -> reqwest::Client {
        let root = reqwest::Certificate::from_pem(self.pem.as_bytes()).unwrap();
        super::client::http_client(vec![root])
    }
}
