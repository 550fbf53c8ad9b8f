//! One write to an object, as the API server describes it.
//!
//! The mark is the annotation or label by which Argo CD tracks the objects that it manages.

use std::borrow::Cow;
use std::collections::HashSet;

use serde::Serialize;

use crate::argo::{EXPOSED, Exposure, annotation};
use crate::json::Json;
use crate::object::ObjectRef;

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

impl Versioned<'_> {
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
    /// The Pod that the token is bound to, if the user is a service account. It is in the account's namespace.
    pub pod: Option<Cow<'a, str>>,
    /// The field manager that the client named, if any. It is a hint, never an identity.
    pub manager: Option<Cow<'a, str>>,
    pub dry_run: bool,
    pub object: Option<Json<'a>>,
    pub old_object: Option<Json<'a>>,
}

impl<'a> Request<'a> {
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
    pub fn versions(&self) -> Option<(Option<Json<'a>>, Json<'a>)> {
        let new = self.object.filter(|new| new.is_object())?;
        match self.operation {
            Operation::Create => Some((None, new)),
            Operation::Update => Some((Some(self.old_object?), new)),
            Operation::Delete | Operation::Connect => None,
        }
    }

    /// Whether the mutating webhook has exposed an edit of this request (mode `expose`). That moves the edit
    /// to Argo CD's field manager, and leaves a new line in `driftlock.dev/exposed` as the only trace of a
    /// person.
    pub fn was_exposed(&self) -> bool {
        let Some(new) = self.object.filter(|it| annotation(*it, EXPOSED).is_some()) else {
            return false;
        };
        let earlier = self.old_object.map(Exposure::of).unwrap_or_default();
        let earlier: HashSet<_> = earlier.iter().map(|it| (&it.path, it.time)).collect();
        let exposure = Exposure::of(new);
        let mut own = exposure.iter().filter(|line| line.user == self.user);
        own.any(|line| !earlier.contains(&(&line.path, line.time)))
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
