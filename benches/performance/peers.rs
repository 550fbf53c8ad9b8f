//! The webhooks that driftlock is compared with.

use std::env;
use std::process::Command;
use std::sync::Arc;

use axum::Router;
use axum::routing::post;
use bytes::Bytes;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use crate::load::Endpoint;
use crate::support::{Certificate, Daemon, Reply, free_port, repository, tool};

const NO_OP: &str = "--serve-no-op";

pub struct Peer {
    pub endpoint: Endpoint,
    _process: Daemon,
}

impl Peer {
    /// Reads the request and allows it, on driftlock's own HTTP and TLS libraries: the floor.
    pub fn no_op(certificate: &Certificate) -> Self {
        let address = format!("127.0.0.1:{}", free_port());
        let mut command = Command::new(env::current_exe().unwrap());
        command.args([NO_OP, &address, &certificate.file, &certificate.key_file]);
        Self::start("no-op", &mut command, format!("https://{address}/validate"), certificate)
    }

    pub fn opa(certificate: &Certificate) -> Self {
        let address = format!("127.0.0.1:{}", free_port());
        let mut command = Command::new(tool("opa"));
        command
            .args([
                "run",
                "--server",
                "--skip-version-check",
                "--log-level=error",
                "--addr",
                &address,
            ])
            .args([
                "--tls-cert-file",
                &certificate.file,
                "--tls-private-key-file",
                &certificate.key_file,
            ])
            .arg(repository("benches/performance/additions.rego"));
        let url = format!("https://{address}/v0/data/additions/review");
        Self::start("OPA", &mut command, url, certificate)
    }

    fn start(
        name: &'static str,
        command: &mut Command,
        url: String,
        certificate: &Certificate,
    ) -> Self {
        let mut process = Daemon::spawn(command);
        process
            .wait_until(name, || Reply::to(certificate.client().post(&url).body("{}")).status != 0);
        Self { endpoint: Endpoint::new(name, url, certificate, &process), _process: process }
    }
}

/// The no-op is this program in a process of its own, whose CPU time can be read.
pub fn serve_no_op_if_asked() {
    if let [_, flag, address, certificate, key] = &Vec::from_iter(env::args())[..]
        && flag == NO_OP
    {
        #[allow(deprecated, reason = "as in the program itself")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = rustls::ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(
                vec![CertificateDer::from_pem_file(certificate).unwrap()],
                PrivateKeyDer::from_pem_file(key).unwrap(),
            );
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(serve(address, Arc::new(tls.unwrap()).into()));
    }
}

async fn serve(address: &str, tls: TlsAcceptor) {
    let listener = TcpListener::bind(address).await.unwrap();
    let routes = Router::new().route("/validate", post(async |body: Bytes| allow(&body)));
    loop {
        let (stream, _) = listener.accept().await.unwrap();
        stream.set_nodelay(true).unwrap();
        let (handshake, service) = (tls.accept(stream), TowerToHyperService::new(routes.clone()));
        tokio::spawn(async move {
            let stream = TokioIo::new(handshake.await.ok()?);
            http1::Builder::new().serve_connection(stream, service).await.ok()
        });
    }
}

/// The request's uid is the first in a review.
fn allow(review: &[u8]) -> ([(&'static str, &'static str); 1], String) {
    const KEY: &[u8] = br#""uid":""#;
    let uid = memchr::memmem::find(review, KEY).and_then(|at| review[at + KEY.len()..].get(..36));
    let uid = String::from_utf8_lossy(uid.unwrap_or_default());
    let answer = format!(
        r#"{{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{{"uid":"{uid}","allowed":true}}}}"#
    );
    ([("content-type", "application/json")], answer)
}
