//! An AdmissionReview, read in place.

use std::borrow::Cow;

use serde::Serialize;

use crate::object::{Document, Json, JsonError, ObjectRef};

/// The levels of a review above its two objects.
const ENVELOPE_DEPTH: usize = 2;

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
        let text = simdutf8::basic::from_utf8(body).map_err(|_| ReviewError::NotUtf8)?;
        Ok(Self(Document::parse_wrapped(text, ENVELOPE_DEPTH)?))
    }

    pub fn request(&self) -> Result<Request<'_>, ReviewError> {
        let review = self.0.root();
        let is = |field, expected| review.get(field).is_some_and(|v| v.is_str(expected));
        if !is("kind", "AdmissionReview") || !is("apiVersion", "admission.k8s.io/v1") {
            return Err(ReviewError::WrongKind);
        }
        let request = review.get("request").filter(|request| request.is_object());
        Request::read(request.ok_or(ReviewError::Missing("request"))?)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Operation {
    Create,
    Update,
    Delete,
    Connect,
}

/// A kind or a resource, with its API group and version.
#[derive(Clone, Debug, Default)]
pub struct Versioned<'a> {
    pub group: Cow<'a, str>,
    pub version: Cow<'a, str>,
    /// `Deployment` for a kind, `deployments` for a resource.
    pub name: Cow<'a, str>,
}

impl<'a> Versioned<'a> {
    fn read(request: Json<'a>, field: &str) -> Self {
        let text = |name| request.str_at(&[field, name]).unwrap_or_default();
        Self {
            group: text("group"),
            version: text("version"),
            name: text(field),
        }
    }

    pub fn api_version(&self) -> String {
        match &*self.group {
            "" => self.version.to_string(),
            group => [group, "/", &self.version].concat(),
        }
    }
}

/// One write, as the API server describes it.
#[derive(Clone, Debug)]
pub struct Request<'a> {
    pub uid: Cow<'a, str>,
    pub kind: Versioned<'a>,
    pub resource: Versioned<'a>,
    /// Empty for the main resource.
    pub sub_resource: Cow<'a, str>,
    pub namespace: Cow<'a, str>,
    /// Empty in a deletecollection, and in a create with `generateName`.
    pub name: Cow<'a, str>,
    pub operation: Operation,
    pub user: Cow<'a, str>,
    pub groups: Vec<String>,
    /// The field manager that the client named, if any. It is a hint, never an identity.
    pub manager: Option<Cow<'a, str>>,
    pub dry_run: bool,
    pub object: Option<Json<'a>>,
    pub old_object: Option<Json<'a>>,
}

impl<'a> Request<'a> {
    fn read(request: Json<'a>) -> Result<Self, ReviewError> {
        let text = |names: &[&str]| request.str_at(names).filter(|text| !text.is_empty());
        let kind = Versioned::read(request, "kind");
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
        Ok(Self {
            uid,
            kind,
            resource: Versioned::read(request, "resource"),
            sub_resource: text(&["subResource"]).unwrap_or_default(),
            namespace: text(&["namespace"]).unwrap_or_default(),
            name: text(&["name"]).unwrap_or_default(),
            operation,
            user: text(&["userInfo", "username"]).unwrap_or_default(),
            groups: (groups.into_iter().flat_map(Json::items))
                .filter_map(|group| Some(group.as_str()?.into_owned()))
                .collect(),
            manager: text(&["options", "fieldManager"]),
            dry_run: request.get("dryRun").and_then(Json::as_bool) == Some(true),
            object: request.get("object"),
            old_object: request.get("oldObject"),
        })
    }

    /// Whether the objects are Scales, which carry no mark: their parent has to be looked up.
    pub fn is_scale(&self) -> bool {
        self.sub_resource == "scale"
    }

    /// The version that says whether the object is managed: the old one, but in a create.
    pub fn marked_object(&self) -> Option<Json<'a>> {
        match self.operation {
            Operation::Create => self.object,
            Operation::Update | Operation::Delete => self.old_object,
            Operation::Connect => None,
        }
    }

    /// The old object, which a create lacks, and the new one. `None` for any other operation, or if
    /// one is missing.
    pub(super) fn versions(&self) -> Option<(Option<Json<'a>>, Json<'a>)> {
        let new = self.object.filter(|new| new.is_object())?;
        match self.operation {
            Operation::Create => Some((None, new)),
            Operation::Update => Some((Some(self.old_object?), new)),
            Operation::Delete | Operation::Connect => None,
        }
    }

    /// The name of the object being written.
    pub fn reference(&self) -> ObjectRef {
        let own = |field| self.marked_object()?.str_at(&["metadata", field]);
        let is_namespace = self.kind.name == "Namespace" && self.kind.group.is_empty();
        ObjectRef {
            api_version: self.kind.api_version(),
            kind: self.kind.name.to_string(),
            // A request about a Namespace gives that namespace as its own.
            namespace: match own("namespace") {
                _ if is_namespace => String::new(),
                namespace => namespace.unwrap_or_else(|| self.namespace.clone()).into(),
            },
            name: own("name").unwrap_or_else(|| self.name.clone()).into(),
        }
    }
}
