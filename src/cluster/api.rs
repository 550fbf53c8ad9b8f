//! Calls to the Kubernetes API server. Replies are kept as indexed JSON text and not decoded into structs,
//! and errors quote no object.

use std::collections::BTreeMap;
use std::error::Error;
use std::net::IpAddr;
use std::time::Duration;

use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Method, Request, Response, StatusCode};
use http_body_util::BodyExt;
use jiff::Timestamp;
use kube::Client;
use kube::client::Body;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::json::Document;
use crate::json::text::{printable, shortened};
use crate::policy::ResourceKind;

pub const FIELD_MANAGER: &str = "driftlock";
pub const JSON: &str = "application/json";
/// Asks for an object's metadata alone, or for a watch of such.
pub const METADATA: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
pub const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
pub const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

/// For calls that no admission request waits for.
const TIMEOUT: Duration = Duration::from_mins(1);

#[derive(Clone, Debug, thiserror::Error)]
pub enum ApiError {
    #[error("the API server answered {code}: {message}")]
    Refused { code: StatusCode, message: String },
    #[error("cannot reach the API server: {0}")]
    Unreachable(String),
    #[error("the API server did not answer in time")]
    TimedOut,
    #[error("the API server's answer is not the JSON that was asked for")]
    Unreadable,
}

impl ApiError {
    pub fn is(&self, status: StatusCode) -> bool {
        matches!(self, Self::Refused { code, .. } if *code == status)
    }

    /// Whether the API server is well, and turns down this very request.
    pub fn is_client_error(&self) -> bool {
        // These two may pass by themselves, and say nothing about the request.
        let passing = [StatusCode::UNAUTHORIZED, StatusCode::TOO_MANY_REQUESTS];
        matches!(self, Self::Refused { code, .. } if code.is_client_error() && !passing.contains(code))
    }

    pub(super) fn unreachable(error: &(dyn Error + 'static)) -> Self {
        Self::Unreachable(root_cause(error))
    }
}

/// What is at the bottom of `error`, fit to print. The layers above it only name the libraries.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    (error.source()).map_or_else(|| printable(&error.to_string()).into_owned(), root_cause)
}

/// Whether `host` is this machine. kubectl and `argocd` ignore the environment's proxy for such a host.
pub fn is_loopback(host: &str) -> bool {
    host == "localhost"
        || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|it| it.is_loopback())
}

/// Gives up on `call` after `limit`.
pub async fn within<T>(
    limit: Duration,
    call: impl Future<Output = Result<T, ApiError>>,
) -> Result<T, ApiError> {
    let outcome = tokio::time::timeout(limit, call).await;
    outcome.unwrap_or(Err(ApiError::TimedOut))
}

/// Sends `request`, and returns the reply once its head has come and says that all is well.
pub async fn send(
    client: &Client,
    request: http::Result<Request<Vec<u8>>>,
) -> Result<Response<Body>, ApiError> {
    let response = exchange(client, request).await?;
    let code = response.status();
    if code.is_success() {
        return Ok(response);
    }
    let status = Document::parse(text(response).await?).ok();
    let message = (status.as_ref()).and_then(|status| status.root().str_at(&["message"]));
    let message = printable(&shortened(&message.unwrap_or_default(), 400)).into_owned();
    Err(ApiError::Refused { code, message })
}

async fn exchange(
    client: &Client,
    request: http::Result<Request<Vec<u8>>>,
) -> Result<Response<Body>, ApiError> {
    let request = request.map_err(|error| ApiError::unreachable(&error))?;
    within(TIMEOUT, async {
        let sent = client.send(request.map(Body::from)).await;
        sent.map_err(|error| ApiError::unreachable(&error))
    })
    .await
}

pub async fn open(client: &Client, path: &str, accept: &str) -> Result<Response<Body>, ApiError> {
    let request = Request::get(path).header(ACCEPT, accept);
    send(client, request.body(Vec::new())).await
}

pub async fn text(response: Response<Body>) -> Result<String, ApiError> {
    let (mut body, mut bytes) = (response.into_body(), Vec::new());
    within(TIMEOUT, async {
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|error| ApiError::unreachable(&error))?;
            bytes.extend_from_slice(&frame.into_data().unwrap_or_default());
        }
        String::from_utf8(bytes).map_err(|_| ApiError::Unreadable)
    })
    .await
}

/// An object, or a page of a list.
pub async fn get(client: &Client, path: &str, accept: &str) -> Result<Document<'static>, ApiError> {
    let text = text(open(client, path, accept).await?).await?;
    // The objects of a list lie two levels down, which must not count toward the limit on nesting.
    Document::parse_wrapped(text, 2).map_err(|_| ApiError::Unreadable)
}

/// An object, or `None` if it does not exist.
pub async fn find(
    client: &Client,
    path: &str,
    accept: &str,
) -> Result<Option<Document<'static>>, ApiError> {
    match get(client, path, accept).await {
        Err(error) if error.is(StatusCode::NOT_FOUND) => Ok(None),
        found => found.map(Some),
    }
}

/// A ConfigMap's data, which is empty if it does not exist.
pub async fn config_map(
    client: &Client,
    namespace: &str,
    name: &str,
) -> Result<BTreeMap<String, String>, ApiError> {
    let path = member(&collection("", "v1", namespace, "configmaps"), name);
    let found = find(client, &path, JSON).await?;
    Ok(found.map(|it| it.root().strings_at(&["data"])).unwrap_or_default())
}

/// How an object is written. With a `resourceVersion` in the body, the write is refused if the
/// object has changed.
#[derive(Clone, Copy)]
pub enum Verb {
    Create,
    Replace,
    MergePatch,
    StrategicPatch,
    Apply,
    Delete,
}

/// Returns the stored object. The field manager is `driftlock`, unless `path` has a query of its own.
pub async fn write(
    client: &Client,
    verb: Verb,
    path: &str,
    body: &Value,
) -> Result<Document<'static>, ApiError> {
    let reply = send(client, write_request(verb, path, body)).await?;
    Document::parse(text(reply).await?).map_err(|_| ApiError::Unreadable)
}

/// One thing that the API server's validation has against an object.
pub struct Cause {
    /// Empty if the object could not even be decoded.
    pub field: String,
    /// It may quote the object.
    pub message: String,
}

/// Writes, and returns why the object is invalid. A refusal for any other reason is an error.
pub async fn causes(
    client: &Client,
    verb: Verb,
    path: &str,
    body: &Value,
) -> Result<Vec<Cause>, ApiError> {
    let reply = exchange(client, write_request(verb, path, body)).await?;
    let code = reply.status();
    let status = Document::parse(text(reply).await?).map_err(|_| ApiError::Unreadable)?;
    let message = status.root().str_at(&["message"]).unwrap_or_default();
    let listed = status.root().get("details").into_iter().flat_map(|it| it.items_of("causes"));
    let cause = |field: &str, message: &str| Cause { field: field.into(), message: message.into() };
    let mut causes = Vec::from_iter(
        listed.filter_map(|it| Some(cause(&it.str_at(&["field"])?, &it.str_at(&["message"])?))),
    );
    causes.extend(message.split_once("cannot be handled as a ").map(|(_, rest)| cause("", rest)));
    // A server-side apply answers 500 to a manifest that it cannot merge, as with a repeated key.
    let unmergeable = message.strip_prefix("failed to create typed patch object");
    if let Some((_, rest)) = unmergeable.and_then(|it| it.split_once("): ")) {
        return Ok(vec![cause("", rest)]);
    }
    match code {
        _ if code.is_success() => Ok(Vec::new()),
        StatusCode::BAD_REQUEST | StatusCode::UNPROCESSABLE_ENTITY if !causes.is_empty() => {
            Ok(causes)
        }
        _ => Err(ApiError::Refused { code, message: String::new() }),
    }
}

fn write_request(verb: Verb, path: &str, body: &Value) -> http::Result<Request<Vec<u8>>> {
    let (method, content_type) = match verb {
        Verb::Create => (Method::POST, JSON),
        Verb::Replace => (Method::PUT, JSON),
        Verb::MergePatch => (Method::PATCH, "application/merge-patch+json"),
        Verb::StrategicPatch => (Method::PATCH, "application/strategic-merge-patch+json"),
        Verb::Apply => (Method::PATCH, "application/apply-patch+yaml"),
        Verb::Delete => (Method::DELETE, JSON),
    };
    let uri = if path.contains('?') {
        path.to_owned()
    } else {
        format!("{path}?fieldManager={FIELD_MANAGER}")
    };
    Request::builder()
        .method(method)
        .uri(uri)
        .header(ACCEPT, JSON)
        .header(CONTENT_TYPE, content_type)
        .body(body.to_string().into_bytes())
}

/// The caller's name, and the API server's time.
pub async fn who_and_when(client: &Client) -> Result<(String, Timestamp), ApiError> {
    const REVIEWS: &str = "/apis/authentication.k8s.io/v1/selfsubjectreviews";
    let review = write(client, Verb::Create, REVIEWS, &json!({})).await?;
    let name = review.root().str_at(&["status", "userInfo", "username"]);
    let now = review.root().str_at(&["metadata", "creationTimestamp"]);
    let now = now.and_then(|it| it.parse().ok()).unwrap_or_else(Timestamp::now);
    Ok((name.ok_or(ApiError::Unreadable)?.into_owned(), now))
}

/// The path of a resource's objects in `namespace`, or in the whole cluster if that is empty.
pub fn collection(group: &str, version: &str, namespace: &str, plural: &str) -> String {
    let mut path = match group {
        "" => format!("/api/{}", escape(version)),
        _ => format!("/apis/{}/{}", escape(group), escape(version)),
    };
    if !namespace.is_empty() {
        path = member(&(path + "/namespaces"), namespace);
    }
    member(&path, plural)
}

/// The path of the policies or exceptions of one kind, like [`collection`].
pub fn resources(kind: ResourceKind, namespace: &str) -> String {
    let served = kind.api_resource();
    let namespace = if kind.is_namespaced() { namespace } else { "" };
    collection(&served.group, &served.version, namespace, &served.plural)
}

pub fn member(collection: &str, name: &str) -> String {
    format!("{collection}/{}", escape(name))
}

/// Keeps `text` to one segment of a path, or one value of a query.
pub fn escape(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    // Servers resolve these segments even when they are escaped. No object is named `%`.
    if matches!(text, "" | "." | "..") {
        return "%25".to_owned();
    }
    utf8_percent_encode(text, RESERVED).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_one_segment() {
        assert_eq!(collection("", "v1", "", "namespaces"), "/api/v1/namespaces");
        assert_eq!(
            member(&collection("apps", "v1", "a?b", "deployments"), ".."),
            "/apis/apps/v1/namespaces/a%3Fb/deployments/%25"
        );
    }
}
