//! The fields of an Argo CD Application that say what it deploys, from where, and at which revision.
//!
//! Argo CD compares the cluster with one revision (the target), and may have last synced another. With its
//! source hydrator, it renders a "dry" source into a branch of plain manifests, and syncs that branch.

mod source;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use compact_str::CompactString;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use super::{AppName, IgnoreDifference, SYNC_OPTIONS};
use crate::object::ObjectRef;
pub use source::{AppSource, Directory, Helm, Kustomize, SourceSpec};

/// An Application. It has no `Debug`, since inline Helm values may hold anything.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Application {
    pub metadata: Metadata,
    pub spec: Spec,
    pub status: Status,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    pub resource_version: String,
    pub uid: String,
    pub finalizers: Vec<String>,
    owner_references: Vec<OwnerReference>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct OwnerReference {
    kind: String,
    name: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub project: String,
    pub destination: Destination,
    pub ignore_differences: Vec<IgnoreDifference>,
    sync_policy: SyncPolicy,
    source_hydrator: Option<Hydrator>,
    source: Option<AppSource>,
    sources: Vec<AppSource>,
}

/// A cluster, by `server` or by `name`, and the namespace of objects that name none.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Destination {
    pub server: String,
    pub name: String,
    pub namespace: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SyncPolicy {
    sync_options: Vec<String>,
    automated: Option<Automated>,
    managed_namespace_metadata: Option<NamespaceMetadata>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct NamespaceMetadata {
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Automated {
    enabled: Option<bool>,
    self_heal: bool,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Hydrator {
    dry_source: AppSource,
    sync_source: HydratedBranch,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct HydratedBranch {
    #[serde(rename = "repoURL")]
    repo_url: String,
    target_branch: String,
    path: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub resources: Vec<Resource>,
    /// The namespace of the Argo CD that took this Application on.
    pub controller_namespace: String,
    sync: Comparison,
    reconciled_at: Option<String>,
    conditions: Vec<Condition>,
    history: Vec<Synced>,
    operation_state: OperationState,
    resource_health_source: String,
    source_type: String,
    source_types: Vec<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    message: String,
}

/// What Argo CD's last comparison failed on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ComparisonFailure {
    Cluster,
    Other,
}

/// An object that Git declares, or that awaits pruning. One Argo CD may list 100,000 of them, so short
/// strings are stored without an allocation.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Resource {
    pub group: CompactString,
    pub version: CompactString,
    pub kind: CompactString,
    pub namespace: CompactString,
    pub name: CompactString,
    pub hook: bool,
    pub requires_pruning: bool,
    status: CompactString,
}

impl Resource {
    pub fn reference(&self) -> ObjectRef {
        let Self { group, version, kind, namespace, name, .. } = self.clone();
        let api_version =
            if group.is_empty() { version.into() } else { format!("{group}/{version}") };
        ObjectRef { api_version, kind: kind.into(), namespace: namespace.into(), name: name.into() }
    }

    /// Whether Argo CD itself shows that the cluster lacks it, or differs in it.
    pub fn is_out_of_sync(&self) -> bool {
        self.status == "OutOfSync"
    }
}

impl Destination {
    /// The cluster's name if the Application gives one, and otherwise its URL.
    pub fn cluster(&self) -> &str {
        if self.name.is_empty() { &self.server } else { &self.name }
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Comparison {
    status: String,
    revision: String,
    revisions: Vec<String>,
    compared_to: Synced,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
/// Sources and their revisions, as the status records them for a sync or a comparison.
struct Synced {
    managed_namespace_metadata: Option<NamespaceMetadata>,
    source: Option<AppSource>,
    sources: Vec<AppSource>,
    revision: String,
    revisions: Vec<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct OperationState {
    phase: String,
    operation: Operation,
    sync_result: Option<Synced>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Operation {
    sync: SyncRequest,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SyncRequest {
    dry_run: bool,
    resources: Vec<serde::de::IgnoredAny>,
    manifests: Vec<serde::de::IgnoredAny>,
}

/// One state of an Application's sources. Equal snapshots render the same manifests.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Snapshot {
    /// Each source, with its revision: a commit or chart version, unless Argo CD has resolved none.
    pub sources: Vec<AppSource>,
    /// The destination namespace.
    pub namespace: String,
}

impl Snapshot {
    pub fn revisions(&self) -> Vec<String> {
        self.sources.iter().map(|source| source.revision.clone()).collect()
    }

    /// Whether every revision is one that cannot move.
    pub fn is_pinned(&self) -> bool {
        self.sources.iter().all(AppSource::is_pinned)
    }

    /// Saves memory by pointing at `other`'s copy of what both hold.
    pub fn share_with(&mut self, other: &Self) {
        for (source, other) in self.sources.iter_mut().zip(&other.sources) {
            source.share_with(other);
        }
    }
}

impl Application {
    /// Its name in the tracking annotation or label, for an Argo CD that lives in `argocd_namespace`.
    pub fn name(&self, argocd_namespace: &str) -> AppName {
        AppName::qualified(&self.metadata.namespace, &self.metadata.name, argocd_namespace)
    }

    /// The namespace of the Argo CD that has taken it on, or else its own.
    pub fn home(&self) -> &str {
        Some(&self.status.controller_namespace)
            .filter(|it| !it.is_empty())
            .unwrap_or(&self.metadata.namespace)
    }

    /// The name of the ApplicationSet that made it.
    pub fn application_set(&self) -> Option<&str> {
        let mut owners = self.metadata.owner_references.iter();
        Some(&owners.find(|it| it.kind == "ApplicationSet")?.name)
    }

    /// The sources that people edit.
    pub fn editable(&self) -> Snapshot {
        self.dry_source().unwrap_or_else(|| self.declared())
    }

    /// Whether an Argo CD of 3.0 or later has written its status, with the default settings.
    pub fn shows_argo_cd_3(&self) -> bool {
        self.status.resource_health_source == "appTree"
    }

    /// The Namespace that Argo CD applies for `managedNamespaceMetadata`: as the spec has it now, and as the
    /// last sync had it.
    pub fn namespace_manifests(&self) -> Option<[String; 2]> {
        if !self.has_sync_option("CreateNamespace=true") {
            return None;
        }
        let declared = self.spec.sync_policy.managed_namespace_metadata.as_ref()?;
        let synced = self
            .status
            .operation_state
            .sync_result
            .as_ref()
            .and_then(|it| it.managed_namespace_metadata.as_ref());
        Some([declared, synced.unwrap_or(declared)].map(|it| {
            let NamespaceMetadata { labels, mut annotations } = it.clone();
            annotations.insert(SYNC_OPTIONS.to_owned(), "ServerSideApply=true".to_owned());
            let metadata = json!({"name": self.spec.destination.namespace, "labels": labels, "annotations": annotations});
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}).to_string()
        }))
    }

    /// The sources as the spec writes them, with branch names for revisions.
    pub fn declared(&self) -> Snapshot {
        let spec = &self.spec;
        self.snapshot(match &spec.source_hydrator {
            Some(Hydrator { dry_source, sync_source: branch }) => {
                let url = if branch.repo_url.is_empty() {
                    dry_source.repository()
                } else {
                    &branch.repo_url
                };
                vec![AppSource::directory(url, &branch.path, &branch.target_branch)]
            }
            None => one_or_many(spec.source.as_ref(), &spec.sources),
        })
    }

    /// What Argo CD compares the cluster with.
    pub fn target(&self) -> Snapshot {
        let mut target = self.declared();
        let sync = &self.status.sync;
        let compared = sync.compared_to.sources();
        // Between a change of the spec and the next comparison, the status speaks of other sources.
        let is_current = |position, source: &AppSource| {
            compared.is_empty()
                || compared.get(position).is_some_and(|it: &AppSource| it.follows(source))
        };
        let revisions = one_or_many(Some(&sync.revision), &sync.revisions);
        for (position, (source, revision)) in target.sources.iter_mut().zip(revisions).enumerate() {
            if !revision.is_empty() && is_current(position, source) {
                source.revision = revision;
            }
        }
        target
    }

    /// What Argo CD's last comparison rendered. Between a change of the spec and the next one, this
    /// is not [`Self::target`].
    pub fn compared(&self) -> Snapshot {
        let sync = &self.status.sync;
        let mut sources = sync.compared_to.sources();
        let revisions = one_or_many(Some(&sync.revision), &sync.revisions);
        if sources.len() != revisions.len() || revisions.iter().any(String::is_empty) {
            return self.target();
        }
        for (source, revision) in sources.iter_mut().zip(revisions) {
            source.revision = revision;
        }
        self.snapshot(sources)
    }

    /// Whether Argo CD's last comparison failed, as it does when the sources do not render.
    pub fn has_failed_comparison(&self) -> bool {
        self.status.sync.status == "Unknown"
    }

    /// Why the last comparison failed, if it did. The conditions are read too, since Argo CD may keep the
    /// sync status of an earlier comparison.
    pub fn comparison_failure(&self) -> Option<ComparisonFailure> {
        let is_error =
            |it: &&Condition| matches!(&*it.r#type, "ComparisonError" | "InvalidSpecError");
        let errors: Vec<_> = self.status.conditions.iter().filter(is_error).collect();
        if errors.iter().any(|it| it.message.starts_with("Failed to load live state")) {
            return Some(ComparisonFailure::Cluster);
        }
        (!errors.is_empty() || self.has_failed_comparison()).then_some(ComparisonFailure::Other)
    }

    /// When Argo CD last compared it with the head of its sources.
    pub fn compared_at(&self) -> Option<Timestamp> {
        self.status.reconciled_at.as_ref()?.parse().ok()
    }

    /// Whether Argo CD's last comparison found that a sync would change nothing.
    pub fn is_synced(&self) -> bool {
        self.status.sync.status == "Synced"
    }

    /// Whether Git may declare what no sync has applied. If the cluster has that already, Argo CD
    /// says Synced and never applies it.
    pub fn is_ahead_of_last_sync(&self) -> bool {
        let target = self.target();
        match self.last_synced() {
            Some(synced) => synced != target,
            None => !target.sources.is_empty() && target.is_pinned(),
        }
    }

    /// What the last complete, successful sync applied.
    pub fn last_synced(&self) -> Option<Snapshot> {
        let state = &self.status.operation_state;
        let request = &state.operation.sync;
        let was_whole =
            !request.dry_run && request.resources.is_empty() && request.manifests.is_empty();
        // With `revisionHistoryLimit: 0` the last operation is all there is.
        let operation =
            if state.phase == "Succeeded" && was_whole { state.sync_result.as_ref() } else { None };
        let last = self.status.history.last().or(operation)?;
        let mut sources = last.sources();
        if sources.is_empty() {
            sources = self.declared().sources;
        }
        let revisions = one_or_many(Some(&last.revision), &last.revisions);
        if revisions.len() != sources.len() || revisions.iter().any(String::is_empty) {
            return None;
        }
        for (source, revision) in sources.iter_mut().zip(revisions) {
            source.revision = revision;
        }
        Some(self.snapshot(sources))
    }

    /// Saves memory where thousands are held. Only the last entry of the history is ever read.
    pub fn forget_earlier_syncs(&mut self) {
        self.status.history = Vec::from_iter(self.status.history.pop());
        self.status.resources.shrink_to_fit();
    }

    /// Under the source hydrator, what people edit: Argo CD renders it to the branch that it syncs.
    pub fn dry_source(&self) -> Option<Snapshot> {
        let hydrator = self.spec.source_hydrator.as_ref()?;
        Some(self.snapshot(vec![hydrator.dry_source.clone()]))
    }

    /// Whether its sources come from `spec.sources`, though there may be just one.
    pub fn has_source_list(&self) -> bool {
        self.spec.source_hydrator.is_none() && !self.spec.sources.is_empty()
    }

    /// Whether Argo CD found that a plugin renders a source, which the spec need not say.
    pub fn uses_plugin(&self) -> bool {
        let status = &self.status;
        status.source_type == "Plugin" || status.source_types.iter().any(|kind| kind == "Plugin")
    }

    /// Whether Argo CD reverts what it sees drift, without being asked.
    pub fn heals_itself(&self) -> bool {
        let automated = self.spec.sync_policy.automated.as_ref();
        automated.is_some_and(|it| it.self_heal && it.enabled != Some(false))
    }

    pub fn sync_options(&self) -> &[String] {
        &self.spec.sync_policy.sync_options
    }

    /// Whether `spec.syncPolicy` has this option, such as `Replace=true`.
    pub fn has_sync_option(&self, option: &str) -> bool {
        self.spec.sync_policy.sync_options.iter().any(|it| it == option)
    }

    /// What Argo CD last made of `object`: `Synced`, `OutOfSync` or `Unknown`.
    pub fn sync_status(&self, object: &ObjectRef) -> Option<&str> {
        let is_it = |it: &&Resource| {
            object.is(&it.group, &it.kind)
                && it.namespace == object.namespace
                && it.name == object.name
        };
        Some(&self.status.resources.iter().find(is_it)?.status)
    }

    fn snapshot(&self, sources: Vec<AppSource>) -> Snapshot {
        let namespace = self.spec.destination.namespace.clone();
        Snapshot { sources, namespace }
    }
}

impl Synced {
    fn sources(&self) -> Vec<AppSource> {
        one_or_many(self.source.as_ref().filter(|it| !it.repository().is_empty()), &self.sources)
    }
}

/// Argo CD has a singular and a plural field for sources and for revisions. The plural wins.
fn one_or_many<T: Clone>(one: Option<&T>, many: &[T]) -> Vec<T> {
    if many.is_empty() { one.into_iter().cloned().collect() } else { many.to_vec() }
}
