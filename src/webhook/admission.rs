//! One admission request: the steps of the judgement, with the look-ups between them.

use std::sync::Arc;

use jiff::Timestamp;
use tokio::time::Instant;
use tracing::warn;

use super::Refusal;
use crate::argo::Installation;
use crate::cluster::{ApiError, Caches, Labels, api, labels_of};
use crate::judge::{self, Context, Decision, Operation, Request, Subject, Writer};
use crate::object::{Document, Json, Schema};
use crate::record::{Metrics, Recorder, Webhook};
use crate::source::Baselines;

pub struct Admission {
    pub installation: Installation,
    pub caches: Caches,
    pub baselines: Baselines,
    pub recorder: Recorder,
    pub metrics: Arc<Metrics>,
    pub denial_help: String,
}

/// An AdmissionReview for the API server.
pub struct Answer {
    pub allowed: bool,
    pub body: Vec<u8>,
}

/// What a judgement needs beside the request and the policies.
struct Surroundings {
    labels: Arc<Labels>,
    schema: Option<Arc<Schema>>,
    is_sync: bool,
}

impl Answer {
    fn pass(request: &Request<'_>) -> Self {
        Self {
            allowed: true,
            body: judge::respond(request, None, None, ""),
        }
    }

    pub fn warning(request: &Request<'_>, warning: &str) -> Self {
        Self {
            allowed: true,
            body: judge::pass_with_warning(request, warning),
        }
    }
}

impl Admission {
    /// Until then, a verdict could lack a policy, a schema or an ignore rule.
    fn is_loaded(&self) -> bool {
        self.caches.are_loaded() && !self.baselines.is_starting()
    }

    /// Look-ups end at `deadline`. A sync has none, and is never refused.
    pub async fn answer(
        &self,
        webhook: Webhook,
        request: &Request<'_>,
        deadline: Instant,
    ) -> Result<Answer, Refusal> {
        let now = Timestamp::now();
        if webhook == Webhook::Validate {
            self.recorder.record_grant(request, now);
        }
        let is_sync = match judge::writer(request, &self.installation) {
            Writer::Kubernetes => return Ok(Answer::pass(request)),
            Writer::Sync => true,
            Writer::Other => false,
        };
        match self.judge(webhook, request, is_sync, deadline, now).await {
            Err(refusal) => self.without_verdict(webhook, request, is_sync, refusal),
            answer => answer,
        }
    }

    async fn judge(
        &self,
        webhook: Webhook,
        request: &Request<'_>,
        is_sync: bool,
        deadline: Instant,
        now: Timestamp,
    ) -> Result<Answer, Refusal> {
        let parent = if request.is_scale() && !is_sync && webhook == Webhook::Validate {
            (self.parent(request, deadline).await).map_err(Refusal::UnknownParent)?
        } else {
            None
        };
        let parent = parent.as_ref().map(Document::root);
        let listing = |object: &_| self.baselines.listing(object);
        let Some(subject) = judge::subject(request, parent, &self.installation, listing) else {
            return Ok(Answer::pass(request));
        };
        if !self.is_loaded() {
            return Err(Refusal::NotLoaded);
        }
        let around = self
            .surroundings(request, &subject, is_sync, deadline)
            .await?;
        Ok(self.decide(webhook, request, &subject, parent, &around, now))
    }

    /// The object that a Scale belongs to.
    async fn parent(
        &self,
        request: &Request<'_>,
        deadline: Instant,
    ) -> Result<Option<Document<'static>>, ApiError> {
        let of = &request.resource;
        let objects = api::collection(&of.group, &of.version, &request.namespace, &of.name);
        let path = api::member(&objects, &request.name);
        self.caches.lookups.find(&path, api::JSON, deadline).await
    }

    async fn surroundings(
        &self,
        request: &Request<'_>,
        subject: &Subject,
        is_sync: bool,
        deadline: Instant,
    ) -> Result<Surroundings, Refusal> {
        let Caches {
            namespaces,
            schemas,
            lookups,
            ..
        } = &self.caches;
        let (object, namespace) = (&subject.object, &subject.policy_namespace);
        let labels = match request.marked_object() {
            Some(itself) if object.is("", "Namespace") => Arc::new(labels_of(itself)),
            _ if is_sync => namespaces
                .at_hand(namespace)
                .ok_or(Refusal::UnseenNamespace)?,
            _ => (namespaces.labels(namespace, lookups, deadline).await)
                .map_err(Refusal::UnknownNamespace)?,
        };
        let schema = if is_sync {
            schemas.cached(object, &request.resource.name)
        } else {
            schemas
                .find(object, &request.resource.name, lookups, deadline)
                .await
        };
        Ok(Surroundings {
            labels,
            schema,
            is_sync,
        })
    }

    fn decide(
        &self,
        webhook: Webhook,
        request: &Request<'_>,
        subject: &Subject,
        parent: Option<Json<'_>>,
        around: &Surroundings,
        now: Timestamp,
    ) -> Answer {
        let object = &subject.object;
        let policies = self.caches.policies.snapshot();
        let policy = subject.policy(&policies, &around.labels, now);
        if webhook == Webhook::Mutate && !policy.strictest().may_rewrite() {
            return Answer::pass(request);
        }
        // A sync says itself what Git declares.
        let desired = (!around.is_sync)
            .then(|| self.baselines.desired(&subject.application, object))
            .flatten();
        let context = Context {
            installation: &self.installation,
            schema: (around.schema.as_ref())
                .and_then(|it| it.kind(&object.api_version, &object.kind)),
            desired: desired.as_ref(),
            ignores: &self.baselines.ignores(&subject.application, object),
            policy: &policy,
            parent,
            now,
        };
        let (verdict, patch) = match webhook {
            Webhook::Validate => (judge::validate(request, subject, &context), None),
            Webhook::Mutate => judge::mutate(request, subject, &context)
                .map_or((None, None), |mutation| {
                    (mutation.verdict, Some(mutation.patch))
                }),
        };
        let judged = verdict.as_ref().map(|verdict| (subject, verdict));
        if let Some(verdict) = &verdict {
            self.recorder.record(request, subject, verdict, now);
        }
        Answer {
            allowed: verdict
                .as_ref()
                .is_none_or(|it| it.decision != Decision::Denied),
            body: judge::respond(request, judged, patch.as_ref(), &self.denial_help),
        }
    }

    /// Whether an edit that cannot be judged passes is the operator's choice, the `failurePolicy`.
    /// What would pass anyway does so, and says that it was not judged.
    fn without_verdict(
        &self,
        webhook: Webhook,
        request: &Request<'_>,
        is_sync: bool,
        refusal: Refusal,
    ) -> Result<Answer, Refusal> {
        if webhook == Webhook::Mutate {
            return is_sync.then(|| Answer::pass(request)).ok_or(refusal);
        }
        self.metrics.unjudged.inc();
        if matches!(
            refusal,
            Refusal::UnknownNamespace(_) | Refusal::UnseenNamespace
        ) {
            self.metrics.unknown_namespace.inc();
        }
        if self.metrics.unjudged.get().is_power_of_two() {
            let so_far = self.metrics.unjudged.get();
            warn!(object = %request.reference(), so_far, reason = %refusal, "a request was not judged");
        }
        // Refusing would stop an autoscaler for good, over a kind that the guard may not read.
        let is_unreadable_kind = matches!(&refusal,
            Refusal::UnknownParent(error) if error.is(http::StatusCode::FORBIDDEN));
        if is_unreadable_kind {
            let warning = "driftlock may not read the object being scaled, and did not judge this";
            Ok(Answer::warning(request, warning))
        } else if is_sync {
            Ok(Answer::pass(request))
        } else if request.operation == Operation::Create {
            Ok(Answer::warning(request, &refusal.to_string()))
        } else {
            Err(refusal)
        }
    }
}
