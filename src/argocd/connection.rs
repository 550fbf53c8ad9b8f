//! HTTP calls to Argo CD, with whatever the token and CA files hold at the time.

use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, HeaderValue, StatusCode};
use parking_lot::Mutex;
use reqwest::{Client, Response, Url};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::session::Provider;
use super::tls;
use crate::argocd::{ArgocdConfig, Content};
use crate::backoff::Backoff;
use crate::cluster::api::{is_loopback, root_cause};
use crate::json::text::{printable, shortened};
use crate::render::{Error, offload};

pub const CALL: &str = "the call to Argo CD";
/// Argo CD's repository server sends no more than 100 MiB.
const MAX_ANSWER_BYTES: usize = 128 << 20;
const MAX_ERROR_BYTES: usize = 64 << 10;
const MAX_SETTINGS_BYTES: usize = 4 << 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const RENEWAL_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_RETRIES: u32 = 4;
const BACKOFF: Backoff =
    Backoff { first: Duration::from_millis(500), limit: Duration::from_secs(30) };

pub struct HttpClient {
    files: Arc<Credentials>,
    timeout: Duration,
    /// Whether a read is tried again after a 429 or a 5xx. The guard retries on a schedule of its own.
    pub retries: bool,
}

#[derive(Clone, Copy)]
pub struct Call<'a> {
    /// Below `/api/v1`.
    pub path: &'a [&'a str],
    pub query: &'a [(&'a str, String)],
    pub accept: &'a str,
    /// With a body, the call is a POST.
    pub body: Option<&'a Value>,
    /// Argo CD passes it on to a cluster, so a refusal may be that cluster's.
    pub reaches_cluster: bool,
}

impl<'a> Call<'a> {
    pub fn get(path: &'a [&'a str], query: &'a [(&'a str, String)]) -> Self {
        Self { path, query, accept: "application/json", body: None, reaches_cluster: false }
    }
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
        Ok(Self { files: Arc::new(files), timeout, retries: false })
    }

    pub fn has_token(&self) -> bool {
        self.files.config.token.is_some()
    }

    /// The JSON at `path`, below `/api/v1`. `expected` names it in the error if the answer is something else.
    pub async fn get<T: DeserializeOwned + Send + 'static>(
        &self,
        path: &[&str],
        query: &[(&str, String)],
        expected: &'static str,
    ) -> Result<T, Error> {
        let body = self.bytes(Call::get(path, query)).await?;
        // The parser's own message would quote the answer.
        offload(move || serde_json::from_slice(&body).map_err(|_| Error::Nonsense(expected))).await
    }

    pub async fn bytes(&self, call: Call<'_>) -> Result<Vec<u8>, Error> {
        self.in_time(async { self.body(self.open(call).await?, MAX_ANSWER_BYTES).await }).await
    }

    pub async fn in_time<T>(
        &self,
        call: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let outcome = tokio::time::timeout(self.timeout, call).await;
        outcome.unwrap_or(Err(Error::TimedOut { what: CALL, after: self.timeout }))
    }

    /// Returns once the head of a successful answer has come. It has no timeout of its own.
    pub async fn open(&self, call: Call<'_>) -> Result<Response, Error> {
        let mut failures = 0;
        loop {
            let response = self.send(call).await?;
            let status = response.status();
            if status == StatusCode::OK {
                return Ok(response);
            }
            let asked_for = retry_after(&response);
            let body = self.body(response, MAX_ERROR_BYTES).await.unwrap_or_default();
            let error = refusal(call, status, &body);
            let may_pass = status == StatusCode::TOO_MANY_REQUESTS
                || (status.is_server_error() && !matches!(error, Error::Refused { .. }));
            if !self.retries || !may_pass || call.body.is_some() || failures == MAX_RETRIES {
                return Err(error);
            }
            failures += 1;
            tokio::time::sleep(BACKOFF.after(failures).max(asked_for)).await;
        }
    }

    async fn send(&self, call: Call<'_>) -> Result<Response, Error> {
        let files = Arc::clone(&self.files);
        let (client, mut authorization) =
            offload(move || Ok((files.client()?, files.authorization()?))).await?;
        if let Some(session) = &self.files.config.session {
            let token = session.token(self).await.map_err(Error::Renewal)?;
            authorization = Some(bearer(&Content::Bytes(token.into()))?);
        }
        let url = self.url(call.path);
        let request = match call.body {
            Some(body) => client.post(url).json(body),
            None => client.get(url),
        };
        let headers = self.files.config.headers.clone();
        let mut request = request.query(call.query).headers(headers).header(ACCEPT, call.accept);
        if let Some(authorization) = authorization {
            request = request.header(AUTHORIZATION, authorization);
        }
        request.send().await.map_err(|error| self.unreachable(&error))
    }

    fn url(&self, path: &[&str]) -> Url {
        let mut url = self.files.config.url.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(["api", "v1"]).extend(path);
        }
        url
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

/// The calls that renew a single sign-on token. They go to Argo CD or to its identity provider.
impl Provider for HttpClient {
    async fn public_settings(&self) -> anyhow::Result<Value> {
        self.ask(&self.url(&["settings"]), None).await
    }

    async fn ask(&self, url: &Url, form: Option<String>) -> anyhow::Result<Value> {
        let config = &self.files.config;
        let is_argos = url.origin() == config.url.origin();
        let send = async |client: Client| {
            let request = match &form {
                Some(form) => (client.post(url.clone()).body(form.clone()))
                    .header(CONTENT_TYPE, "application/x-www-form-urlencoded"),
                None => client.get(url.clone()),
            };
            let headers = if is_argos { config.headers.clone() } else { HeaderMap::new() };
            request.headers(headers).timeout(RENEWAL_TIMEOUT).send().await
        };
        let mut response = send(self.files.client()?).await;
        // An identity provider on another host may have Argo CD's CA or one that the system trusts, as for
        // `argocd`. So a failed connection is tried again with the system's.
        if !is_argos
            && config.ca.is_some()
            && response.as_ref().is_err_and(reqwest::Error::is_connect)
        {
            let config = ArgocdConfig::new(url.clone());
            response = send(Credentials { config, client: Mutex::default() }.client()?).await;
        }
        let host = url.authority();
        let response =
            response.map_err(|error| anyhow!("cannot reach {host}: {}", root_cause(&error)))?;
        let status = response.status().as_u16();
        serde_json::from_slice(&self.body(response, MAX_SETTINGS_BYTES).await?)
            .map_err(|_| anyhow!("{host} answered {status}, and no JSON"))
    }
}

fn retry_after(response: &Response) -> Duration {
    let seconds = response.headers().get(RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
    Duration::from_secs(seconds.unwrap_or(0)).min(BACKOFF.limit)
}

fn refusal(call: Call<'_>, status: StatusCode, body: &[u8]) -> Error {
    let answer: Value = serde_json::from_slice(body).unwrap_or_default();
    let message = answer.get("message").and_then(Value::as_str);
    match (status, message) {
        (StatusCode::TOO_MANY_REQUESTS, _) => {
            Error::Status { status: status.as_u16(), hint: "it gets too many calls".to_owned() }
        }
        (_, Some(message)) if call.reaches_cluster => Error::Refused {
            status: status.as_u16(),
            message: printable(&shortened(&message.replace('\n', " "), 1000)).into_owned(),
        },
        (StatusCode::UNAUTHORIZED, _) => Error::Token,
        (StatusCode::FORBIDDEN, _) => Error::Forbidden,
        _ => Error::Status { status: status.as_u16(), hint: hint(call, status, message) },
    }
}

/// Advice for a failed call. Argo CD's own message is mostly withheld, since for a failed render it has
/// Helm's command line and output, which may hold secret values.
fn hint(call: Call<'_>, status: StatusCode, message: Option<&str>) -> String {
    match message {
        _ if status.is_redirection() => {
            "redirects are not followed, so put the final https URL in --argocd-url".to_owned()
        }
        Some(message)
            if status == StatusCode::NOT_FOUND || message.starts_with("unable to resolve ") =>
        {
            printable(&shortened(message, 200)).into_owned()
        }
        Some(_) => "`argocd app manifests` or its server's log shows why".to_owned(),
        // nginx, Envoy and AWS's load balancer answer so on a route for gRPC alone. It shows at the settings,
        // which each command asks for first.
        None if call.path == ["settings"] && matches!(status.as_u16(), 415 | 464 | 502) => {
            "it is down, or this host passes only gRPC. If `argocd` works, pass --argocd-url with \
            the host of Argo CD's UI, and --argocd-context with the name of your login"
                .to_owned()
        }
        None if status.is_server_error() => "it is down or overloaded".to_owned(),
        None => "the answer is not its API's; check --argocd-url, with its root path".to_owned(),
    }
}

fn bearer(source: &Content) -> Result<HeaderValue, Error> {
    let content = source.read()?;
    let token = content.trim_ascii();
    let header = HeaderValue::from_bytes(&[b"Bearer ", token].concat()).ok();
    let mut header = match header {
        Some(header) if !token.is_empty() => header,
        _ => return Err(source.error("expected a token on one line")),
    };
    header.set_sensitive(true);
    Ok(header)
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
        self.config.token.as_ref().map(bearer).transpose()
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
