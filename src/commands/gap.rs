//! What a scan should have checked and could not.

use std::fmt;

use http::StatusCode;
use serde::Serialize;

use crate::argo::AppName;
use crate::cluster::{ApiError, ApiKind};
use crate::json::text::printable;
use crate::object::{ObjectRef, group_of};

/// Something that was not checked, and why. JSON output lists these under `notScanned`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Gap {
    #[serde(flatten)]
    pub extent: Extent,
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum Extent {
    Cluster {},
    Api { api_version: String },
    Kind { api_version: String, kind: String },
    Application { application: AppName },
    Object(ObjectRef),
}

impl Gap {
    pub fn new(extent: Extent, reason: impl fmt::Display) -> Self {
        Self { extent, reason: reason.to_string() }
    }

    /// A list that failed. The API server's refusals differ from kind to kind only in the kind's
    /// name, so they are given one wording, under which they can be grouped.
    pub fn of_kind(kind: &ApiKind, error: &ApiError) -> Self {
        let extent =
            Extent::Kind { api_version: kind.api_version.clone(), kind: kind.name.clone() };
        if error.is(StatusCode::FORBIDDEN) {
            Self::new(extent, "listing is forbidden")
        } else {
            Self::new(extent, error)
        }
    }

    /// Whether drift in `object` may have gone unseen because of this.
    pub fn hides(&self, object: &ObjectRef, its_application: &str) -> bool {
        match &self.extent {
            Extent::Cluster {} => true,
            Extent::Api { api_version } => group_of(api_version) == object.group(),
            Extent::Kind { api_version, kind } => object.is(group_of(api_version), kind),
            Extent::Application { application } => application.as_str() == its_application,
            Extent::Object(other) => {
                object.is(other.group(), &other.kind)
                    && (&other.namespace, &other.name) == (&object.namespace, &object.name)
            }
        }
    }
}

impl fmt::Display for Extent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cluster {} => f.write_str("the cluster"),
            Self::Api { api_version } => write!(f, "the API {}", printable(api_version)),
            Self::Kind { kind, .. } => f.write_str(&printable(kind)),
            Self::Application { application } => write!(f, "application {application}"),
            Self::Object(object) => object.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_is_the_same_in_every_version() {
        let autoscaler = |version: &str, name: &str| ObjectRef {
            api_version: format!("autoscaling/{version}"),
            kind: "HorizontalPodAutoscaler".to_owned(),
            namespace: "shop".to_owned(),
            name: name.to_owned(),
        };
        let gap = Gap::new(Extent::Object(autoscaler("v2", "web")), "");
        assert!(gap.hides(&autoscaler("v1", "web"), "shop"));
        assert!(!gap.hides(&autoscaler("v2", "api"), "shop"));
    }
}
