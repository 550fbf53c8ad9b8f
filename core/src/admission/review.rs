//! Reads the request out of an AdmissionReview, without copying its objects.

use crate::json::{Document, Json, JsonError};
use crate::judge::{Operation, Request, Versioned};

/// How deep `request.object` and `request.oldObject` lie in a review.
const ENVELOPE_DEPTH: usize = 2;

/// The key of `userInfo.extra` that the API server gives a token which is bound to a Pod.
pub const POD_NAME: &str = "authentication.kubernetes.io/pod-name";

/// Why a body is no AdmissionReview. It quotes nothing of the body.
#[derive(Debug, thiserror::Error)]
pub enum ReviewError {
    #[error("not an AdmissionReview: the text is not UTF-8")]
    NotUtf8,
    #[error("not an AdmissionReview: {0}")]
    Json(#[from] JsonError),
    #[error("not an AdmissionReview: expected kind AdmissionReview of admission.k8s.io/v1")]
    WrongKind,
    #[error("not an AdmissionReview: `{0}` is missing or of the wrong type")]
    Missing(&'static str),
}

/// The body of a call from the API server.
pub struct Review<'a>(Document<'a>);

impl<'a> Review<'a> {
    pub fn parse(body: &'a [u8]) -> Result<Self, ReviewError> {
        let text = std::str::from_utf8(body).map_err(|_| ReviewError::NotUtf8)?;
        Ok(Self(Document::parse_wrapped(text, ENVELOPE_DEPTH)?))
    }

    pub fn request(&self) -> Result<Request<'_>, ReviewError> {
        let review = self.0.root();
        let is = |field, expected| review.get(field).is_some_and(|v| v.is_str(expected));
        if !is("kind", "AdmissionReview") || !is("apiVersion", "admission.k8s.io/v1") {
            return Err(ReviewError::WrongKind);
        }
        let request = review.get("request").filter(|request| request.is_object());
        read_request(request.ok_or(ReviewError::Missing("request"))?)
    }
}

/// Reads `kind` or `resource`. Each repeats its own name as a key, as in `request.kind.kind`.
fn read_versioned<'a>(request: Json<'a>, field: &str) -> Versioned<'a> {
    let text = |name| request.str_at(&[field, name]).unwrap_or_default();
    Versioned { group: text("group"), version: text("version"), name: text(field) }
}

fn read_request(request: Json<'_>) -> Result<Request<'_>, ReviewError> {
    let text = |names: &[&str]| request.str_at(names).filter(|text| !text.is_empty());
    let kind = read_versioned(request, "kind");
    let uid = text(&["uid"]).ok_or(ReviewError::Missing("request.uid"))?;
    let operation = match text(&["operation"]).as_deref() {
        Some("CREATE") => Operation::Create,
        Some("UPDATE") => Operation::Update,
        Some("DELETE") => Operation::Delete,
        Some("CONNECT") => Operation::Connect,
        _ => return Err(ReviewError::Missing("request.operation")),
    };
    if kind.name.is_empty() {
        return Err(ReviewError::Missing("request.kind"));
    }
    let groups = request.at(&["userInfo", "groups"]);
    let pod = request.at(&["userInfo", "extra", POD_NAME]);
    Ok(Request {
        uid,
        kind,
        resource: read_versioned(request, "resource"),
        sub_resource: text(&["subResource"]).unwrap_or_default(),
        namespace: text(&["namespace"]).unwrap_or_default(),
        name: text(&["name"]).unwrap_or_default(),
        operation,
        user: text(&["userInfo", "username"]).unwrap_or_default(),
        groups: (groups.into_iter().flat_map(Json::items))
            .filter_map(|group| Some(group.as_str()?.into_owned()))
            .collect(),
        pod: pod.and_then(|names| names.items().next()?.as_str()),
        manager: text(&["options", "fieldManager"]),
        dry_run: request.get("dryRun").and_then(Json::as_bool) == Some(true),
        object: request.get("object"),
        old_object: request.get("oldObject"),
    })
}
