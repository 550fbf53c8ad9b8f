//! One policy or exception, checked and compiled from its manifest.
//!
//! A policy sets modes and allows some writers. An exception lets named users edit for a limited time, and
//! the guard notes the paths that they edit in its status.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta};
use kube::core::ApiResource;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::index::Selective;
use super::rule::Rule;
use super::selector::{Invalid, Selector};
use super::spec::{self, AllowRule, DriftExceptionSpec, DriftPolicySpec, NamespaceSelector};
use super::{Controllers, Leftovers, Mode, Scope, UnmanagedAction};
use crate::object::{ObjectRef, Path, Segment};

/// The four kinds of `driftlock.dev`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ResourceKind {
    ClusterDriftPolicy,
    DriftPolicy,
    ClusterDriftException,
    DriftException,
}

impl ResourceKind {
    pub const ALL: [Self; 4] = [
        Self::ClusterDriftPolicy,
        Self::DriftPolicy,
        Self::ClusterDriftException,
        Self::DriftException,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::ClusterDriftPolicy => "ClusterDriftPolicy",
            Self::DriftPolicy => "DriftPolicy",
            Self::ClusterDriftException => "ClusterDriftException",
            Self::DriftException => "DriftException",
        }
    }

    /// Where the API server serves the kind.
    pub fn api_resource(self) -> ApiResource {
        match self {
            Self::ClusterDriftPolicy => ApiResource::erase::<spec::ClusterDriftPolicy>(&()),
            Self::DriftPolicy => ApiResource::erase::<spec::DriftPolicy>(&()),
            Self::ClusterDriftException => ApiResource::erase::<spec::ClusterDriftException>(&()),
            Self::DriftException => ApiResource::erase::<spec::DriftException>(&()),
        }
    }

    /// The kind of exception that covers the objects in `namespace`, or the cluster-scoped ones.
    pub fn exception_in(namespace: &str) -> Self {
        if namespace.is_empty() { Self::ClusterDriftException } else { Self::DriftException }
    }

    pub fn is_namespaced(self) -> bool {
        matches!(self, Self::DriftPolicy | Self::DriftException)
    }

    pub fn is_exception(self) -> bool {
        matches!(self, Self::ClusterDriftException | Self::DriftException)
    }
}

/// A manifest that is none of the four resources.
#[derive(Debug, thiserror::Error)]
pub enum ManifestError {
    #[error("{kind} of {api_version} is not a policy or an exception of driftlock.dev/v1alpha1")]
    OtherKind { api_version: Value, kind: Value },
    #[error("the metadata of a {} is malformed: {}", .0.as_str(), .1)]
    Metadata(ResourceKind, serde_json::Error),
    #[error("a {} needs metadata.{}", .0.as_str(), .1)]
    Missing(ResourceKind, &'static str),
}

/// An exception, as the record of an excepted edit names it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Grant {
    pub name: String,
    pub reason: String,
    pub expires_at: Timestamp,
    /// Ties an edit to the record of the exception's creation, even if its name is used again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
}

#[derive(Debug, Default)]
pub(super) struct Policy {
    /// How messages name it, such as `ClusterDriftPolicy/prod`.
    pub title: String,
    pub selector: Selector,
    pub mode: Option<Mode>,
    pub scope: Option<Scope>,
    pub leftovers: Option<Leftovers>,
    pub controllers: Option<Controllers>,
    pub unmanaged: Option<UnmanagedAction>,
    pub allow: Vec<Rule>,
    /// The policy is invalid outside its allow rules. What could be read of it may only make settings
    /// stricter.
    pub only_tightens: bool,
}

#[derive(Debug)]
pub(super) struct Exception {
    pub grant: Grant,
    pub rule: Rule,
    /// Absent in a file, which is then read as if it were applied now.
    pub created_at: Option<Timestamp>,
    /// `None` until a guard has seen the exception.
    pub edits: Option<Edits>,
}

/// The paths edited under an exception, by [`edit_key`].
#[derive(Debug)]
pub(super) struct Edits(HashMap<String, HashSet<Path>>);

impl Edits {
    fn of(status: &Value) -> Self {
        let edits = spec::ExceptionStatus::deserialize(status).ok().and_then(|it| it.edits);
        let read = |(object, edits): (String, BTreeMap<String, String>)| {
            (object, edits.keys().filter_map(|path| path.parse().ok()).collect())
        };
        Self(edits.into_iter().flatten().map(read).collect())
    }

    pub fn cover(&self, object: &ObjectRef, path: &[Segment]) -> bool {
        let mut prefixes = (1..=path.len()).filter_map(|length| path.get(..length));
        self.0.get(&edit_key(object)).is_some_and(|paths| prefixes.any(|it| paths.contains(it)))
    }

    pub fn count(&self) -> usize {
        self.0.values().map(HashSet::len).sum()
    }
}

/// How an exception's status names an object.
pub fn edit_key(object: &ObjectRef) -> String {
    format!("{}/{}", object.group_kind(), object.name)
}

impl Selective for Arc<Policy> {
    fn selector(&self) -> &Selector {
        &self.selector
    }
}

impl Selective for Arc<Exception> {
    fn selector(&self) -> &Selector {
        &self.rule.selector
    }
}

/// A policy or an exception, valid or not. Clones share the compiled rules.
#[derive(Clone, Debug)]
pub struct Resource {
    pub kind: ResourceKind,
    /// Empty for the cluster-scoped kinds.
    pub namespace: String,
    pub name: String,
    pub generation: Option<i64>,
    /// Its `resourceVersion`.
    pub version: Option<String>,
    /// The Ready condition as it is stored.
    pub ready: Option<Arc<Condition>>,
    pub(super) policy: Option<Arc<Policy>>,
    pub(super) exception: Option<Arc<Exception>>,
    pub(super) invalid: Option<Invalid>,
}

impl Resource {
    /// Reads a manifest. A bad `spec` is no error here: what is bad in it loosens nothing, and
    /// [`Policies::readiness`](super::Policies::readiness) says what is wrong with it.
    pub fn from_manifest(manifest: &Value) -> Result<Self, ManifestError> {
        let (api_version, kind) = (&manifest["apiVersion"], &manifest["kind"]);
        let mut kinds = ResourceKind::ALL.into_iter();
        let kind = kinds
            .find(|it| kind == it.as_str() && *api_version == it.api_resource().api_version)
            .ok_or_else(|| ManifestError::OtherKind {
                api_version: api_version.clone(),
                kind: kind.clone(),
            })?;
        let metadata = Option::<ObjectMeta>::deserialize(&manifest["metadata"])
            .map_err(|error| ManifestError::Metadata(kind, error))?
            .unwrap_or_default();
        let required = |value: Option<&String>, field| {
            value.filter(|it| !it.is_empty()).cloned().ok_or(ManifestError::Missing(kind, field))
        };
        let mut resource = Self {
            kind,
            name: required(metadata.name.as_ref().or(metadata.generate_name.as_ref()), "name")?,
            namespace: if kind.is_namespaced() {
                required(metadata.namespace.as_ref(), "namespace")?
            } else {
                String::new()
            },
            generation: metadata.generation,
            version: metadata.resource_version.clone(),
            ready: stored_ready(&manifest["status"]).map(Arc::new),
            policy: None,
            exception: None,
            invalid: None,
        };
        resource.invalid = resource.compile(manifest, metadata).err();
        Ok(resource)
    }

    /// What the resource grants while it is in force, if it is a valid exception.
    pub fn grant(&self) -> Option<&Grant> {
        self.exception.as_ref().map(|exception| &exception.grant)
    }

    fn compile(&mut self, manifest: &Value, metadata: ObjectMeta) -> Result<(), Invalid> {
        let spec = &manifest["spec"];
        if self.kind.is_exception() {
            // Only a guard writes the Ready condition, so without one nobody has been noting edits.
            let edits = self.ready.is_some().then(|| Edits::of(&manifest["status"]));
            self.exception =
                Some(Arc::new(Exception { edits, ..self.compile_exception(spec, metadata)? }));
            return Ok(());
        }
        let mut spec = spec.as_object().cloned().ok_or(Invalid::new("spec", "is missing"))?;
        let (policy, invalid) = self.compile_policy(spec.clone()).unwrap_or_else(|invalid| {
            // Dropping the whole policy would let a typing error end enforcement. `leftovers` is dropped,
            // since it lets syncs delete fields, which the lost allow rules may have protected.
            let kept = ["namespaceSelector", "match", "mode", "scope", "controllers", "unmanaged"];
            spec.retain(|key, _| kept.contains(&&**key));
            let remains = self.compile_policy(spec).map(|(policy, _)| policy);
            let policy = Policy {
                allow: vec![Rule::broken(&AllowRule::default())],
                only_tightens: true,
                ..remains.unwrap_or_default()
            };
            (policy, Some(invalid))
        });
        self.policy = Some(Arc::new(policy));
        invalid.map_or(Ok(()), Err)
    }

    /// An invalid allow rule leaves the rest of the policy in force. The first such error is returned with
    /// it.
    fn compile_policy(
        &self,
        mut spec: Map<String, Value>,
    ) -> Result<(Policy, Option<Invalid>), Invalid> {
        let namespaces = match self.kind {
            ResourceKind::ClusterDriftPolicy => spec.remove("namespaceSelector"),
            _ => None,
        };
        let namespaces = Option::<NamespaceSelector>::deserialize(namespaces.unwrap_or_default())
            .map_err(|error| Invalid::new("spec.namespaceSelector", &error))?;
        let spec = DriftPolicySpec::deserialize(Value::Object(spec))
            .map_err(|error| Invalid::new("spec", &error))?;
        let mut first_invalid = None;
        let compile = |(index, rule)| {
            Rule::new(rule, &format!("spec.allow[{index}]")).unwrap_or_else(|invalid| {
                first_invalid.get_or_insert(invalid);
                Rule::broken(rule)
            })
        };
        let policy = Policy {
            title: format!("{}/{}", self.kind.as_str(), self.name),
            allow: spec.allow.iter().flatten().enumerate().map(compile).collect(),
            selector: Selector::new(&spec.objects.unwrap_or_default(), "spec.match")?
                .in_namespaces(namespaces.unwrap_or_default())?,
            mode: spec.mode,
            scope: spec.scope,
            leftovers: spec.leftovers,
            controllers: spec.controllers,
            unmanaged: spec.unmanaged,
            only_tightens: false,
        };
        Ok((policy, first_invalid))
    }

    fn compile_exception(&self, spec: &Value, metadata: ObjectMeta) -> Result<Exception, Invalid> {
        if metadata.deletion_timestamp.is_some() {
            return Err(Invalid::new("metadata", "the exception is being deleted"));
        }
        // The CRD refuses a change to the spec. This check covers a CRD from which that rule was removed.
        if metadata.generation.is_some_and(|generation| generation > 1) {
            return Err(Invalid::new("spec", "was changed after the exception was created"));
        }
        let DriftExceptionSpec { objects, users, groups, paths, reason, expires_at } =
            DriftExceptionSpec::deserialize(spec).map_err(|error| Invalid::new("spec", &error))?;
        if users.iter().chain(&groups).all(Vec::is_empty) {
            return Err(Invalid::new("spec", "an exception needs users or groups"));
        }
        if reason.trim().is_empty() {
            return Err(Invalid::new("spec.reason", "is empty"));
        }
        let mut rule =
            Rule::new(&AllowRule { users, groups, paths, ..AllowRule::default() }, "spec")?;
        rule.selector = Selector::new(&objects.unwrap_or_default(), "spec.match")?;
        Ok(Exception {
            grant: Grant {
                name: self.name.clone(),
                reason,
                expires_at: expires_at.0,
                uid: metadata.uid,
            },
            rule,
            created_at: metadata.creation_timestamp.map(|time| time.0),
            edits: None,
        })
    }
}

fn stored_ready(status: &Value) -> Option<Condition> {
    let conditions = spec::Status::deserialize(status).ok()?.conditions?;
    conditions.into_iter().find(|condition| condition.type_ == spec::READY)
}
