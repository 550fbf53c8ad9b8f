//! One admission request: the steps of the judgement, with the look-ups between them.

use std::sync::Arc;

use jiff::Timestamp;
use tokio::time::Instant;
use tracing::warn;

use super::Refusal;
use crate::argo::{Fact, Installation};
use crate::baselines::Baselines;
use crate::cluster::{ApiError, Caches, api};
use crate::json::{Document, Json};
use crate::judge::{self, Decision, Facts, Inputs, Operation, Request, Subject, Writer};
use crate::object::{Labels, Schema};
use crate::record::{Metrics, Recorder, Webhook};
use crate::rewrite;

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
    /// `None` for a Namespace, which brings its own.
    labels: Option<Arc<Labels>>,
    schema: Option<Arc<Schema>>,
    is_sync: bool,
}

impl Answer {
    fn pass(request: &Request<'_>) -> Self {
        Self { allowed: true, body: super::respond(request, None, None, "") }
    }

    pub fn warning(request: &Request<'_>, warning: &str) -> Self {
        Self { allowed: true, body: super::pass_with_warning(request, warning) }
    }
}

impl Admission {
    /// Until then, a verdict could lack a policy, a schema or an ignore rule.
    fn is_loaded(&self) -> bool {
        self.caches.are_loaded() && !crate::baselines::Health(&self.baselines).is_starting()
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
        let subject = judge::subject(request, parent, &self.installation, listing);
        let Some((subject, stored)) = subject.zip(parent.or(request.marked_object())) else {
            return Ok(Answer::pass(request));
        };
        if !self.is_loaded() {
            return Err(Refusal::NotLoaded);
        }
        let around = self.surroundings(request, &subject, is_sync, deadline).await?;
        Ok(self.decide(webhook, request, &subject, stored, &around, now))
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
        let Caches { namespaces, schemas, lookups, .. } = &self.caches;
        let (object, namespace) = (&subject.object, &subject.policy_namespace);
        let labels = if object.is_namespace() {
            None
        } else if is_sync {
            Some((namespaces.at_hand(namespace)).ok_or(Refusal::UnseenNamespace)?)
        } else {
            let labels = namespaces.labels(namespace, lookups, deadline).await;
            Some(labels.map_err(Refusal::UnknownNamespace)?)
        };
        let schema = if is_sync {
            schemas.cached(object, &request.resource.name)
        } else {
            schemas.find(object, &request.resource.name, lookups, deadline).await
        };
        Ok(Surroundings { labels, schema, is_sync })
    }

    fn decide(
        &self,
        webhook: Webhook,
        request: &Request<'_>,
        subject: &Subject,
        stored: Json<'_>,
        around: &Surroundings,
        now: Timestamp,
    ) -> Answer {
        let object = &subject.object;
        let policies = self.caches.policies.snapshot();
        let labels = around.labels.as_deref();
        if webhook == Webhook::Mutate
            && !rewrite::may_mutate(request, &subject.policy(stored, &policies, labels, now))
        {
            return Answer::pass(request);
        }
        let schema =
            (around.schema.as_ref()).and_then(|it| it.kind(&object.api_version, &object.kind));
        let facts = Facts {
            installation: &self.installation,
            policies: &policies,
            unread_policies: &[],
            namespace_labels: Fact::or_absent(labels),
            schema: Fact::or_unavailable(schema),
            argo: if around.is_sync {
                self.baselines.settings(&subject.application, object)
            } else {
                self.baselines.facts(&subject.application, object)
            },
            now,
        };
        let inputs = Inputs::new(subject, stored, facts);
        let (verdict, patch) = match webhook {
            Webhook::Validate => (judge::validate(request, &inputs), None),
            Webhook::Mutate => rewrite::mutate(request, &inputs)
                .map_or((None, None), |it| (it.verdict, Some(it.patch))),
        };
        let judged = verdict.as_ref().map(|verdict| (subject, verdict));
        if let Some(verdict) = &verdict {
            self.recorder.record(request, subject, verdict, now);
        }
        Answer {
            allowed: verdict.as_ref().is_none_or(|it| it.decision != Decision::Denied),
            body: super::respond(request, judged, patch.as_ref(), &self.denial_help),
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
        if matches!(refusal, Refusal::UnknownNamespace(_) | Refusal::UnseenNamespace) {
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
