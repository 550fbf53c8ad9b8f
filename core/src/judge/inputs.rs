//! All that a judgement knows beside the object. Every command builds it here, from the same facts.
//!
//! A command collects `Facts`, and `Inputs::new` resolves them for one object. A fact that could not be read
//! is noted in `unread`, so that `fix` does not remove what that fact might have excused.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use jiff::Timestamp;

use super::author::PodLookup;
use super::{PastEdits, Subject, Unsure};
use crate::argo::{ArgoFacts, Desired, Fact, Ignores, Installation, Provenance, Source};
use crate::json::Json;
use crate::object::{KindSchema, Labels, ObjectRef, Schema};
use crate::policy::{Effective, Policies, ResourceKind};

/// What a command has found out about one object. A fact that it does not give is unavailable.
pub struct Facts<'a> {
    installation: &'a Installation,
    policies: &'a Policies,
    unread_policies: &'a [ResourceKind],
    namespace_labels: Fact<&'a Labels>,
    schema: Option<KindSchema<'a>>,
    argo: ArgoFacts,
    writers: Writers,
    now: Timestamp,
}

/// What the API server has said about the object's writers. It is asked only once there is a finding.
#[derive(Clone, Default)]
pub struct Writers {
    /// The Pod that sends the request.
    pub pod: PodLookup,
    /// The field managers of a live object that are controllers.
    pub controllers: BTreeSet<String>,
    /// The object's earlier edits, from the history that the guard stores.
    pub past: Option<Arc<PastEdits>>,
}

impl Writers {
    /// Empty where there is no history.
    pub fn past(&self) -> &PastEdits {
        static NONE: LazyLock<PastEdits> = LazyLock::new(PastEdits::default);
        self.past.as_deref().unwrap_or(&NONE)
    }
}

pub struct Inputs<'a> {
    pub writers: Writers,
    pub subject: &'a Subject,
    pub now: Timestamp,
    pub installation: &'a Installation,
    /// The stored object, or the new one in a create. For `/scale`, the object being scaled.
    pub object: Json<'a>,
    pub schema: Option<KindSchema<'a>>,
    /// Git's manifest, from Argo CD's API or from Git itself. Without it, the object is compared with what
    /// the last sync left on it.
    pub desired: Option<Desired>,
    /// The `ignoreDifferences` rules of the Application and of Argo CD's settings.
    pub ignores: Ignores,
    pub policy: Effective<'a>,
    /// The Application's last sync was not of the revision or the parameters that it compares with now.
    pub is_ahead_of_last_sync: bool,
    /// The Application has `Validate=false`, which suggests that a manifest is only a part of its object.
    pub skips_validation: bool,
    /// Since when the Application's syncs are known to give every object the tracking annotation.
    pub annotates_since: Option<Timestamp>,
    /// What could not be read, and might excuse a finding.
    pub unread: Vec<Unsure>,
}

impl<'a> Inputs<'a> {
    pub fn new(subject: &'a Subject, object: Json<'a>, facts: Facts<'a>) -> Self {
        let unread = facts.unread(subject);
        let ArgoFacts { application, system_ignores, git } = facts.argo;
        let application = application.known().unwrap_or_default();
        let labels = facts.namespace_labels.known();
        Self {
            subject,
            now: facts.now,
            writers: facts.writers,
            installation: facts.installation,
            object,
            schema: facts.schema,
            desired: git.known(),
            ignores: (application.ignores).and(system_ignores.known().unwrap_or_default()),
            policy: subject.policy(object, facts.policies, labels, facts.now),
            is_ahead_of_last_sync: application.is_ahead_of_last_sync,
            skips_validation: application.skips_validation,
            annotates_since: application.annotates_since,
            unread,
        }
    }

    pub fn lacks_application(&self) -> bool {
        self.unread.contains(&Unsure::UnreadApplication)
    }

    /// Where the manifest to compare with comes from, without reading it.
    pub fn provenance(&self) -> Provenance {
        match &self.desired {
            Some(desired) if desired.target.is_some() || desired.synced.is_some() => {
                desired.provenance.clone()
            }
            _ => Provenance::unversioned(Source::Applied),
        }
    }
}

impl<'a> Facts<'a> {
    pub fn new(installation: &'a Installation, policies: &'a Policies, now: Timestamp) -> Self {
        Self {
            installation,
            policies,
            unread_policies: &[],
            namespace_labels: Fact::Unavailable,
            schema: None,
            argo: ArgoFacts::default(),
            writers: Writers::default(),
            now,
        }
    }

    /// The kinds of policy and exception that the policies lack because they could not be read.
    pub fn with_unread_policies(self, unread_policies: &'a [ResourceKind]) -> Self {
        Self { unread_policies, ..self }
    }

    /// The labels of the namespace whose policies the object follows.
    pub fn with_namespace_labels(self, namespace_labels: Fact<&'a Labels>) -> Self {
        Self { namespace_labels, ..self }
    }

    /// A schema that may have the kind of `object`.
    pub fn with_schema(self, schema: Option<&'a Schema>, object: &ObjectRef) -> Self {
        Self { schema: schema.and_then(|it| it.kind(&object.api_version, &object.kind)), ..self }
    }

    pub fn with_argo(self, argo: ArgoFacts) -> Self {
        Self { argo, ..self }
    }

    pub fn with_writers(self, writers: Writers) -> Self {
        Self { writers, ..self }
    }

    fn unread(&self, subject: &Subject) -> Vec<Unsure> {
        let ArgoFacts { application, system_ignores, git } = &self.argo;
        let is_stale = matches!(git, Fact::Known(desired) if desired.provenance.stale);
        let is_in_namespace = !subject.policy_namespace.is_empty();
        let lacks_labels = self.namespace_labels.is_unavailable()
            && is_in_namespace
            && !subject.object.is_namespace();
        let could_apply = |kind: &&ResourceKind| match kind {
            ResourceKind::ClusterDriftPolicy => true,
            ResourceKind::DriftPolicy => is_in_namespace,
            ResourceKind::ClusterDriftException => subject.object.namespace.is_empty(),
            ResourceKind::DriftException => !subject.object.namespace.is_empty(),
        };
        let policies = self.unread_policies.iter().filter(could_apply);
        let facts = [
            (git.is_unavailable() || is_stale, Unsure::UnreadGit),
            (application.is_unavailable(), Unsure::UnreadApplication),
            (system_ignores.is_unavailable(), Unsure::UnreadSettings),
            (lacks_labels, Unsure::UnreadNamespace),
        ];
        (facts.into_iter())
            .filter_map(|(is_unread, reason)| is_unread.then_some(reason))
            .chain(policies.map(|kind| Unsure::UnreadPolicies(*kind)))
            .collect()
    }
}
