//! Names of kinds and of objects.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Schema;
use crate::json::Json;
use crate::json::text::printable;

/// A kind whatever its version, written `Deployment.apps` or `ConfigMap`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct GroupKind {
    /// Empty for the core group.
    pub group: String,
    pub kind: String,
}

impl GroupKind {
    pub fn new(group: impl Into<String>, kind: impl Into<String>) -> Self {
        Self { group: group.into(), kind: kind.into() }
    }
}

impl fmt::Display for GroupKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.group.as_str() {
            "" => write!(f, "{}", printable(&self.kind)),
            group => write!(f, "{}.{}", printable(&self.kind), printable(group)),
        }
    }
}

/// The group of an `apiVersion`: empty for the core group.
pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// One object, written `Deployment shop/web`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectRef {
    pub api_version: String,
    pub kind: String,
    /// Empty for a cluster-scoped object.
    #[serde(default)]
    pub namespace: String,
    pub name: String,
}

impl ObjectRef {
    /// What `object` says of itself; empty where it says nothing.
    pub fn of(object: Json<'_>) -> Self {
        let text = |names: &[&str]| object.str_at(names).unwrap_or_default().into_owned();
        Self {
            api_version: text(&["apiVersion"]),
            kind: text(&["kind"]),
            namespace: text(&["metadata", "namespace"]),
            name: text(&["metadata", "name"]),
        }
    }

    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }

    pub fn group_kind(&self) -> GroupKind {
        GroupKind::new(self.group(), &self.kind)
    }

    /// Whether it is of one of Kubernetes' own kinds.
    pub fn is_builtin(&self) -> bool {
        !self.group().contains('.')
            || Schema::builtin().kind(&self.api_version, &self.kind).is_some()
    }

    /// Whether it is a Namespace. Callers ask because a Namespace falls under its own policies and mode.
    pub fn is_namespace(&self) -> bool {
        self.is("", "Namespace")
    }

    /// Whether the object is of this kind, in any version.
    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.kind == kind && self.group() == group
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ", printable(&self.kind))?;
        if !self.namespace.is_empty() {
            write!(f, "{}/", printable(&self.namespace))?;
        }
        f.write_str(&printable(&self.name))
    }
}
