//! Where one of several scans was made.

use std::fmt;

use serde::Serialize;

/// In JSON it adds `context` or `cluster` to an entry. In text it follows a name.
#[derive(Clone, Default, PartialEq, Eq, Serialize)]
pub struct Place {
    /// Only where several contexts are scanned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
    /// Argo CD's name for the cluster, if it was read through Argo CD's API.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
}

impl Place {
    pub fn name(&self) -> Option<&str> {
        self.cluster.as_deref().or(self.context.as_deref())
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.cluster, &self.context) {
            (Some(cluster), _) => write!(f, " on cluster {cluster}"),
            (None, Some(context)) => write!(f, " in context {context}"),
            (None, None) => Ok(()),
        }
    }
}
