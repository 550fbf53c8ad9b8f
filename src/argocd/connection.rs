//! HTTP calls to Argo CD, with whatever the token and CA files hold at the time.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION};
use http::{HeaderValue, StatusCode};
use parking_lot::Mutex;
use reqwest::{Client, Response};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::tls;
use crate::argocd::{ArgocdConfig, Content};
use crate::cluster::api::{is_loopback, root_cause};
use crate::json::text::{printable, shortened};
use crate::render::{Error, offload};

pub const CALL: &str = "the call to Argo CD";
/// Argo CD's repository server sends no more than 100 MiB.
const MAX_ANSWER_BYTES: usize = 128 << 20;
const MAX_ERROR_BYTES: usize = 64 << 10;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub struct HttpClient {
    files: Arc<Credentials>,
    timeout: Duration,
}

struct Credentials {
    config: ArgocdConfig,
    /// The content of the CA file, and the client that trusts it.
    client: Mutex<Option<(Option<Vec<u8>>, Client)>>,
}

impl HttpClient {
    pub fn new(config: ArgocdConfig, timeout: Duration) -> Result<Self, Error> {
        let files = Credentials { config, client: Mutex::default() };
        files.client()?;
        files.authorization()?;
        Ok(Self { files: Arc::new(files), timeout })
    }

    pub fn has_token(&self) -> bool {
        self.files.config.token.is_some()
    }

    /// The JSON at `path`, below `/api/v1`.
    pub async fn get<T: DeserializeOwned + Send + 'static>(
        &self,
        path: &[&str],
        query: &[(&str, String)],
        expected: &'static str,
    ) -> Result<T, Error> {
        let call = async {
            let response = self.open(path, query, "application/json").await?;
            self.body(response, MAX_ANSWER_BYTES).await
        };
        let body = self.in_time(call).await?;
        // The parser's own message would quote the answer.
        offload(move || serde_json::from_slice(&body).map_err(|_| Error::Nonsense(expected))).await
    }

    pub async fn in_time<T>(
        &self,
        call: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let outcome = tokio::time::timeout(self.timeout, call).await;
        outcome.unwrap_or(Err(Error::TimedOut { what: CALL, after: self.timeout }))
    }

    /// Returns once the head of a successful answer has come. It has no timeout of its own.
    pub async fn open(
        &self,
        path: &[&str],
        query: &[(&str, String)],
        accept: &str,
    ) -> Result<Response, Error> {
        let files = Arc::clone(&self.files);
        let (client, authorization) =
            offload(move || Ok((files.client()?, files.authorization()?))).await?;
        let mut url = self.files.config.url.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(["api", "v1"]).extend(path);
        }
        let headers = self.files.config.headers.clone();
        let mut request = client.get(url).query(query).headers(headers).header(ACCEPT, accept);
        if let Some(authorization) = authorization {
            request = request.header(AUTHORIZATION, authorization);
        }
        let response = request.send().await.map_err(|error| self.unreachable(&error))?;
        match response.status() {
            StatusCode::OK => Ok(response),
            StatusCode::UNAUTHORIZED => Err(Error::Token),
            StatusCode::FORBIDDEN => Err(Error::Forbidden),
            status => {
                let body = self.body(response, MAX_ERROR_BYTES).await.unwrap_or_default();
                Err(Error::Status { status: status.as_u16(), hint: hint(status, &body) })
            }
        }
    }

    pub async fn chunk(&self, response: &mut Response) -> Result<Option<Bytes>, Error> {
        response.chunk().await.map_err(|error| self.unreachable(&error))
    }

    async fn body(&self, mut response: Response, limit: usize) -> Result<Vec<u8>, Error> {
        let mut body = Vec::new();
        while let Some(chunk) = self.chunk(&mut response).await? {
            if body.len() + chunk.len() > limit {
                return Err(Error::TooLarge { what: CALL, limit });
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    fn unreachable(&self, error: &(dyn std::error::Error + 'static)) -> Error {
        let mut cause = root_cause(error);
        if cause.contains("certificate") {
            cause.push_str("; --argocd-ca-file takes its CA, or its self-signed certificate");
        }
        let url = self.files.config.url.as_str().trim_end_matches('/').to_owned();
        Error::Unreachable { url, cause }
    }
}

/// A failed render is reported with Helm's command line and output, which may hold any value.
fn hint(status: StatusCode, body: &[u8]) -> String {
    let answer: Value = serde_json::from_slice(body).unwrap_or_default();
    match answer.get("message").and_then(Value::as_str) {
        _ if status.is_redirection() => {
            "redirects are not followed, so put the final https URL in --argocd-url".to_owned()
        }
        Some(message)
            if status == StatusCode::NOT_FOUND || message.starts_with("unable to resolve ") =>
        {
            printable(&shortened(message, 200)).into_owned()
        }
        Some(_) => "`argocd app manifests` or its server's log shows why".to_owned(),
        None => "the answer is not its API's; check --argocd-url, with its root path".to_owned(),
    }
}

impl Credentials {
    fn client(&self) -> Result<Client, Error> {
        let config = &self.config;
        // An Argo CD that serves plain HTTP has made no certificate, so the file of it is empty.
        let ca = if config.url.scheme() == "https" && !config.is_insecure {
            config.ca.as_ref()
        } else {
            None
        };
        let pem = ca.map(Content::read).transpose()?.filter(|it| !it.trim_ascii().is_empty());
        let mut held = self.client.lock();
        if let Some((_, client)) = held.as_ref().filter(|(trusted, _)| *trusted == pem) {
            return Ok(client.clone());
        }
        let mut builder = Client::builder()
            .user_agent(concat!("driftlock/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIMEOUT)
            .redirect(reqwest::redirect::Policy::none());
        if config.url.host_str().is_some_and(is_loopback) {
            builder = builder.no_proxy();
        }
        let no_identity =
            |cause| Error::Invalid(format!("cannot use the client certificate: {cause}"));
        if let Some((ca, pem)) = ca.zip(pem.as_deref()) {
            let trusting = tls::trusting(pem).map_err(|cause| ca.error(cause))?;
            builder = builder.tls_backend_preconfigured(
                tls::identified(trusting, config.identity.as_deref()).map_err(no_identity)?,
            );
        } else {
            if config.url.scheme() == "http" || config.is_insecure {
                // An image may have no root certificates, and none are needed.
                builder =
                    builder.tls_certs_only([]).tls_danger_accept_invalid_certs(config.is_insecure);
            }
            if let Some(identity) = &config.identity {
                builder = builder.identity(
                    reqwest::Identity::from_pem(identity)
                        .map_err(|_| no_identity(tls::EXPECTED_IDENTITY))?,
                );
            }
        }
        let client = builder.build().map_err(|_| {
            Error::Invalid("this system has no root certificates: pass --argocd-ca-file".to_owned())
        })?;
        *held = Some((pem, client.clone()));
        Ok(client)
    }

    fn authorization(&self) -> Result<Option<HeaderValue>, Error> {
        let Some(source) = &self.config.token else {
            return Ok(None);
        };
        let content = source.read()?;
        let token = content.trim_ascii();
        let header = HeaderValue::from_bytes(&[b"Bearer ", token].concat()).ok();
        let mut header = match header {
            Some(header) if !token.is_empty() => header,
            _ => return Err(source.error("expected a token on one line")),
        };
        header.set_sensitive(true);
        Ok(Some(header))
    }
}

impl Content {
    /// Without the byte order mark that an editor on Windows may have added.
    fn read(&self) -> Result<Vec<u8>, Error> {
        let content = match self {
            Self::File(path) => &std::fs::read(path).map_err(|cause| Error::file(path, cause))?,
            Self::Bytes(content) => content,
        };
        Ok(content.strip_prefix("\u{feff}".as_bytes()).unwrap_or(content).to_vec())
    }

    fn error(&self, cause: &str) -> Error {
        match self {
            Self::File(path) => Error::file(path, cause),
            Self::Bytes(_) => Error::Invalid(format!("cannot use the login to Argo CD: {cause}")),
        }
    }
}
