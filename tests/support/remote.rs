//! An HTTP server on loopback that fails on request, in the place of Argo CD's API or a Git host.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use axum::body::Body;
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::runtime::Runtime;
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

use super::Certificate;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Each connection is closed at once.
    Down,
    /// No request is ever answered.
    Slow,
    Status(u16),
    /// Every answer is a 200 with this body.
    Nonsense(&'static str),
}

pub struct Call {
    pub path: String,
    pub query: String,
    pub authorization: String,
    pub headers: http::HeaderMap,
    pub body: Vec<u8>,
}

type Handler = dyn Fn(Call) -> Response<Body> + Send + Sync;

struct Shared {
    handler: Box<Handler>,
    fault: watch::Sender<Option<Fault>>,
    calls: Mutex<Vec<String>>,
}

pub struct Remote {
    pub url: String,
    shared: Arc<Shared>,
    _runtime: Runtime,
}

impl Remote {
    pub fn start(
        certificate: Option<&Certificate>,
        handler: impl Fn(Call) -> Response<Body> + Send + Sync + 'static,
    ) -> Self {
        Self::listen(certificate.map(|it| acceptor(it, false)), handler)
    }

    /// Its callers must show the same certificate.
    pub fn start_mutual(
        certificate: &Certificate,
        handler: impl Fn(Call) -> Response<Body> + Send + Sync + 'static,
    ) -> Self {
        Self::listen(Some(acceptor(certificate, true)), handler)
    }

    fn listen(
        tls: Option<TlsAcceptor>,
        handler: impl Fn(Call) -> Response<Body> + Send + Sync + 'static,
    ) -> Self {
        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0"));
        let listener = listener.unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        let shared = Arc::new(Shared {
            handler: Box::new(handler),
            fault: watch::Sender::new(None),
            calls: Mutex::default(),
        });
        let server = Arc::clone(&shared);
        runtime.spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let (server, tls) = (Arc::clone(&server), tls.clone());
                tokio::spawn(async move {
                    match tls {
                        None => server.serve(socket).await,
                        Some(tls) => {
                            if let Ok(socket) = tls.accept(socket).await {
                                server.serve(socket).await;
                            }
                        }
                    }
                });
            }
        });
        Self { url, shared, _runtime: runtime }
    }

    /// Also ends the connections that are open.
    pub fn set_fault(&self, fault: Option<Fault>) {
        self.shared.fault.send_replace(fault);
    }

    /// How many requests so far had `text` in their path or query.
    pub fn calls(&self, text: &str) -> usize {
        let calls = self.shared.calls.lock().unwrap();
        calls.iter().filter(|call| call.contains(text)).count()
    }
}

impl Shared {
    async fn serve(self: Arc<Self>, socket: impl AsyncRead + AsyncWrite + Unpin) {
        let mut faults = self.fault.subscribe();
        let fault = *faults.borrow_and_update();
        if fault == Some(Fault::Down) {
            return;
        }
        let service = hyper::service::service_fn(|request| self.answer(request, fault));
        let http = hyper::server::conn::http1::Builder::new();
        tokio::select! {
            _ = http.serve_connection(TokioIo::new(socket), service) => {}
            _ = faults.changed() => {}
        }
    }

    async fn answer(
        &self,
        request: Request<Incoming>,
        fault: Option<Fault>,
    ) -> Result<Response<Body>, Infallible> {
        let (head, body) = request.into_parts();
        self.calls.lock().unwrap().push(head.uri.to_string());
        let authorization = head.headers.get("authorization");
        let call = Call {
            path: head.uri.path().to_owned(),
            query: head.uri.query().unwrap_or_default().to_owned(),
            authorization: authorization.map_or("", |it| it.to_str().unwrap()).into(),
            headers: head.headers.clone(),
            body: (body.collect().await).map_or_else(|_| Vec::new(), |it| it.to_bytes().into()),
        };
        Ok(match fault {
            Some(Fault::Down | Fault::Slow) => std::future::pending().await,
            Some(Fault::Status(status)) => respond(status, r#"{"message":"no"}"#),
            Some(Fault::Nonsense(body)) => respond(200, body),
            None => tokio::task::block_in_place(|| (self.handler)(call)),
        })
    }
}

pub fn respond(status: u16, body: impl Into<Body>) -> Response<Body> {
    let response = Response::builder().status(status);
    response.body(body.into()).unwrap()
}

fn acceptor(certificate: &Certificate, is_mutual: bool) -> TlsAcceptor {
    let chain = vec![CertificateDer::from_pem_slice(certificate.pem.as_bytes()).unwrap()];
    let key = PrivateKeyDer::from_pem_slice(certificate.key_pem.as_bytes()).unwrap();
    // Making a client installs the provider.
    certificate.client();
    let provider = Arc::clone(rustls::crypto::CryptoProvider::get_default().unwrap());
    let config = rustls::ServerConfig::builder_with_provider(Arc::clone(&provider))
        .with_safe_default_protocol_versions()
        .unwrap();
    let config = if is_mutual {
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(chain.clone());
        config.with_client_cert_verifier(
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider).build().unwrap(),
        )
    } else {
        config.with_no_client_auth()
    };
    Arc::new(config.with_single_cert(chain, key).unwrap()).into()
}
