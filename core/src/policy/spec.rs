//! The `driftlock.dev/v1alpha1` resources as people write them.
//!
//! The CRDs are generated from these types, so the comments are what `kubectl explain` prints.
//!
//! A tracking mark is the annotation or label by which Argo CD knows its objects. The other terms are in
//! `docs/reference/glossary.md`.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{Controllers, Leftovers, Mode, Scope, UnmanagedAction};

/// The API group of the four resources.
pub const GROUP: &str = "driftlock.dev";

/// The type of the one condition that the resources have.
pub const READY: &str = "Ready";

/// The longest path that the CRDs accept.
pub const MAX_PATH_LENGTH: usize = 2048;

/// Sets the mode for many namespaces, and allows writers. Of all cluster policies that match an
/// object, and its namespace's label, the strictest value of each field holds; allow rules add up.
#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "driftlock.dev",
    version = "v1alpha1",
    kind = "ClusterDriftPolicy",
    shortname = "cdpol",
    category = "driftlock",
    status = "Status",
    doc = "The platform's rules for out-of-band edits to objects that Argo CD manages."
)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ClusterDriftPolicySpec {
    /// The namespaces that the policy applies to; all, if omitted. A cluster-scoped object follows
    /// the namespace in its tracking mark, and a Namespace follows itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<NamespaceSelector>,
    #[serde(flatten)]
    pub policy: DriftPolicySpec,
}

/// Tightens the platform's policy in one namespace. It can raise a field and never lower it, and
/// its allow rules count only against what it raised itself.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "driftlock.dev",
    version = "v1alpha1",
    kind = "DriftPolicy",
    namespaced,
    shortname = "dpol",
    category = "driftlock",
    status = "Status",
    doc = "A team's stricter rules for out-of-band edits in its own namespace."
)]
#[serde(deny_unknown_fields)]
pub struct DriftPolicySpec {
    /// The objects that the policy applies to; all, if omitted.
    #[serde(rename = "match")]
    pub objects: Option<Match>,
    /// What happens to an edit with a finding in scope. Disabled: nothing. Audit: it is recorded.
    /// Warn: kubectl also prints a warning. Expose: Argo CD also shows it, and the next sync
    /// removes it. Enforce: it is denied. If omitted, the policy has no opinion.
    pub mode: Option<Mode>,
    /// Hidden: the mode acts on what Argo CD's diff misses. All: also on what it shows, deletes
    /// included. If omitted, the policy has no opinion.
    pub scope: Option<Scope>,
    /// What happens to fields that a sync drops from Git and Kubernetes keeps. Record: they are
    /// recorded. Remove: the sync deletes them. If omitted, the policy has no opinion.
    pub leftovers: Option<Leftovers>,
    /// Trust: the edits of a controller pass in every mode, and a scan does not count its fields.
    /// Judge: it is treated like any other writer. If omitted, the policy has no opinion.
    pub controllers: Option<Controllers>,
    /// What happens when a person creates an object that no Application manages. Ignore: nothing,
    /// and a scan does not count it. Record: it is recorded, with a warning from mode Warn up.
    /// Judge: mode Enforce also denies it. If omitted, the policy has no opinion.
    pub unmanaged: Option<UnmanagedAction>,
    /// Edits that are no drift. Within a rule every given list must match; of users and groups,
    /// either will do.
    pub allow: Option<Vec<AllowRule>>,
}

/// A label selector, as elsewhere in Kubernetes.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NamespaceSelector {
    /// Labels that the namespace must have, all of them.
    pub match_labels: Option<BTreeMap<String, String>>,
    /// Requirements that the namespace's labels must meet, all of them.
    #[schemars(length(max = 64))]
    pub match_expressions: Option<Vec<LabelRequirement>>,
}

/// A requirement on one label.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
    "message": "In and NotIn need values; Exists and DoesNotExist take none",
}]))]
pub struct LabelRequirement {
    /// The label's key.
    pub key: String,
    /// How the label relates to the values.
    pub operator: LabelOperator,
    /// The values to compare with.
    pub values: Option<Vec<String>>,
}

/// How a label relates to a requirement's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum LabelOperator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

/// Selects objects. Every given list must match, and `*` matches any text.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Match {
    /// Argo CD Applications: `shop-*`, or `team_shop` for one outside Argo CD's own namespace.
    #[schemars(length(min = 1, max = 256), inner(length(min = 1, max = 512)))]
    pub applications: Option<Vec<String>>,
    /// Kinds with their API group: `Deployment.apps`, `ConfigMap`, `*.example.com`.
    #[schemars(length(min = 1, max = 256), inner(length(max = 512), pattern(KIND_SYNTAX)))]
    pub kinds: Option<Vec<String>>,
    /// Names of objects.
    #[schemars(length(min = 1, max = 256), inner(length(min = 1, max = 512)))]
    pub names: Option<Vec<String>>,
}

/// Keeps out `deployments.apps` and `apps/v1/Deployment`, which would silently match nothing.
const KIND_SYNTAX: &str = r"^[A-Z*][A-Za-z0-9*-]*(\.[a-z0-9*-]+)*$";

/// Lets some writers edit some paths.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("minProperties" = 1))]
pub struct AllowRule {
    /// User names, where `*` matches any text: `system:serviceaccount:tools:reloader`. A rule
    /// without users, groups and managers holds for everyone.
    #[schemars(length(max = 256), inner(length(min = 1, max = 512)))]
    pub users: Option<Vec<String>>,
    /// Group names, where `*` matches any text.
    #[schemars(length(max = 256), inner(length(min = 1, max = 512)))]
    pub groups: Option<Vec<String>>,
    /// Field managers by which a scan, which sees no users, knows this writer's fields. Any client
    /// can borrow such a name, so it never lets a request pass.
    #[schemars(length(max = 256), inner(length(min = 1, max = 512)))]
    pub managers: Option<Vec<String>>,
    /// Kinds with their API group: `Deployment.apps`, `ConfigMap`. All, if omitted.
    #[schemars(length(min = 1, max = 256), inner(length(max = 512), pattern(KIND_SYNTAX)))]
    pub kinds: Option<Vec<String>>,
    /// Names of objects, where `*` matches any text. All, if omitted.
    #[schemars(length(min = 1, max = 256), inner(length(min = 1, max = 512)))]
    pub names: Option<Vec<String>>,
    /// Paths as denials print them, each covering everything below it. `*` matches within one name
    /// or value, `[*]` any list item and `**` any number of segments. All, if omitted.
    #[schemars(length(min = 1), inner(length(min = 1, max = MAX_PATH_LENGTH)))]
    pub paths: Option<Vec<String>>,
}

/// Who may edit what, why, and until when. It cannot be changed: create another exception instead.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "driftlock.dev",
    version = "v1alpha1",
    kind = "DriftException",
    namespaced,
    shortname = "dex",
    category = "driftlock",
    status = "ExceptionStatus",
    doc = "Break-glass: lets named users edit objects in one namespace for a limited time."
)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self == oldSelf",
    "message": "an exception cannot be changed: create another",
}, {
    "rule": "has(self.users) && size(self.users) > 0 || has(self.groups) && size(self.groups) > 0",
    "message": "an exception needs users or groups",
}]))]
pub struct DriftExceptionSpec {
    /// The objects that may be edited; all in the exception's reach, if omitted.
    #[serde(rename = "match")]
    pub objects: Option<Match>,
    /// The users who may edit, as `kubectl auth whoami` names them.
    #[schemars(length(max = 256), inner(length(min = 1, max = 512)))]
    pub users: Option<Vec<String>>,
    /// The groups whose members may edit.
    #[schemars(length(max = 256), inner(length(min = 1, max = 512)))]
    pub groups: Option<Vec<String>>,
    /// The paths that may be edited, as denials print them. If omitted: all, and deleting too.
    #[schemars(length(min = 1, max = 256), inner(length(min = 1, max = MAX_PATH_LENGTH)))]
    pub paths: Option<Vec<String>>,
    /// Why, such as an incident's number. It appears in the record of every excepted edit.
    #[schemars(length(min = 1, max = 1024), pattern(r"\S"))]
    pub reason: String,
    /// When the exception ends. If that is more than the server's --max-exception (24h unless set)
    /// after its creation, the exception grants nothing.
    pub expires_at: Time,
}

/// Who may edit what, why, and until when. It cannot be changed: create another exception instead.
#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "driftlock.dev",
    version = "v1alpha1",
    kind = "ClusterDriftException",
    shortname = "cdex",
    category = "driftlock",
    status = "ExceptionStatus",
    doc = "Break-glass: lets named users edit cluster-scoped objects for a limited time."
)]
#[serde(transparent)]
pub struct ClusterDriftExceptionSpec {
    // Each kind needs a spec type of its own. This one is transparent, so both kinds have the same fields.
    pub exception: DriftExceptionSpec,
}

/// What the webhook made of the resource.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Status {
    /// Ready is True while the resource is in force. Otherwise it gives the reason, and the
    /// faulty part allows nothing.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Option<Vec<Condition>>,
}

/// What the webhook made of the exception, and what it let pass.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ExceptionStatus {
    #[serde(flatten)]
    pub status: Status,
    /// For each object, as `Deployment.apps/web`, the paths that were edited under the exception,
    /// each with its user. A scan counts the object's other drift as usual.
    pub edits: Option<BTreeMap<String, BTreeMap<String, String>>>,
}
