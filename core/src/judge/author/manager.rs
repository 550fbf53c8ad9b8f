//! What a field manager's name suggests about a writer.
//!
//! It is the name under which `metadata.managedFields` lists a client's fields. Any client can choose any
//! name, so none alone lets a request pass.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use crate::argo::is_argo_manager;
use crate::json::Json;
use crate::json::text::wildcard_matches;
use crate::object::{MERGED_MANAGER, Owners};

/// The field manager that `fix` writes as.
pub const FIX_MANAGER: &str = "driftlock-fix";

/// Kubernetes' own controllers, and then those of AKS, GKE and OpenShift.
const KUBERNETES: &[&str] = &[
    "cloud-controller-manager",
    "clusterrole-aggregation-controller",
    "k3s",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "kubelet",
    "kubelite",
    "admissionsenforcer",
    "glbc",
    "cluster-policy-controller",
    "openshift-controller-manager",
    "openshift.io/*",
    "pod-security-admission-label-synchronization-controller",
    "privileged-namespaces-psa-label-syncer",
];

/// The default names of client libraries, in lower case. Operators and people's scripts share them.
const LIBRARIES: &[&str] = &[
    "axios",
    "fabric8*",
    "go-http-client",
    "kubernetes java client",
    "kubernetes-client*",
    "node",
    "node-fetch",
    "okhttp",
    "openapi-generator",
    "python*",
    "swagger-codegen",
    "undici",
    "unknown",
];

/// The kinds of name that a field manager can have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Manager {
    /// Argo CD's syncs write under it.
    Argo,
    Kubernetes,
    /// The API server files fields under it whose writer it no longer knows, or never knew.
    Anonymous,
    /// People edit with it.
    Tool,
    /// It is a client library's name, and says nothing of who uses the library.
    Library,
    /// Any other name is taken for a program's own.
    Program,
}

impl Manager {
    pub fn of(name: &str) -> Self {
        if is_argo_manager(name) {
            return Self::Argo;
        }
        if name == MERGED_MANAGER || name == "before-first-apply" {
            return Self::Anonymous;
        }
        let name = name.to_ascii_lowercase();
        let matches = |pattern: &str| wildcard_matches(pattern, &name);
        if TOOLS.iter().any(|it| matches(it)) && !is_named_as_operator(&name) {
            Self::Tool
        } else if KUBERNETES.iter().any(|it| matches(it)) {
            Self::Kubernetes
        } else if LIBRARIES.iter().any(|it| matches(it)) {
            Self::Library
        } else {
            Self::Program
        }
    }

    /// Whether its fields are edits, which those of Argo CD and of Kubernetes are not.
    pub fn is_editor(self) -> bool {
        !matches!(self, Self::Argo | Self::Kubernetes)
    }
}

static TOOLS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let lines = include_str!("tools.txt").lines();
    let patterns = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
    patterns.map(str::to_ascii_lowercase).collect()
});

/// Many products have an operator beside their tool or interface, such as `jenkins-operator`.
pub(super) fn is_named_as_operator(name: &str) -> bool {
    name.split(['-', '_', '.']).any(|word| word == "operator" || word == "controller")
}

/// The managers of `object` that write its status, and are no person's tool.
pub fn status_writers(object: Json<'_>) -> BTreeSet<String> {
    let owners = Owners::of(Some(object));
    let is_program = |name| matches!(Manager::of(name), Manager::Program | Manager::Library);
    let writers = owners.iter().filter(|it| it.owns_status() && is_program(&it.manager));
    writers.map(|it| it.manager.to_string()).collect()
}
