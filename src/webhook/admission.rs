//! One admission request: the steps of the judgement, with the look-ups between them.
//!
//! The subject is the edited object with its Application, and a verdict is the decision on a request that has
//! findings. Judging does no I/O, so `decide` returns a `Step` when it needs the API server. A stranger is a
//! caller that has not proven to be the API server.

use std::sync::Arc;
use std::{io, mem};

use jiff::Timestamp;
use tokio::time::Instant;
use tracing::warn;

use super::Refusal;
use super::excepted::note_edits;
use super::scope::RulesStatus;
use crate::admission::DenialAdvice;
use crate::argo::{Fact, Installation, Listed, service_account};
use crate::baselines::{Baselines, Follower};
use crate::cluster::{Account, ApiError, Caches, Written, api};
use crate::json::{Document, Json};
use crate::judge::author::{self, PodLookup, Requester};
use crate::judge::{
    self, Author, Decision, Facts, Inputs, Judgement, Operation, Request, Subject, Writers,
};
use crate::object::{Labels, ObjectRef, Path, Schema};
use crate::policy::Controllers;
use crate::record::{Metrics, Recorder, Webhook};
use crate::rewrite;

pub struct Admission {
    pub caches: Arc<Caches>,
    /// What is known of Git's manifests and of the Applications.
    pub baselines: Baselines,
    /// Keeps `baselines` up to date.
    pub follower: Arc<Follower>,
    pub recorder: Recorder,
    pub metrics: Arc<Metrics>,
    /// Whether the rules of the mutating webhooks could be written.
    pub rules: Arc<RulesStatus>,
    pub denial_help: String,
    /// If set, it asks and tells the API server nothing, and reads no manifest from Git, whose values a
    /// verdict would let the caller guess.
    pub is_for_strangers: bool,
}

/// An AdmissionReview for the API server.
pub struct AdmissionReply {
    pub allowed: bool,
    pub body: Vec<u8>,
}

/// What a judgement needs beside the request and the policies.
struct LookedUp {
    installation: Arc<Installation>,
    /// `None` for a Namespace, which brings its own.
    labels: Option<Arc<Labels>>,
    schema: Option<Arc<Schema>>,
    requester: Requester,
    pod: PodLookup,
}

/// An answer, and what the API server has to be asked or told before it is given.
enum Step {
    AdmissionReply(AdmissionReply),
    /// The request has findings, and its writer may be a program, such as an operator. Its Pod will tell.
    LookUpPod,
    /// These paths pass under the exceptions of these names.
    NoteEdits(AdmissionReply, Vec<(String, Path)>),
}

impl AdmissionReply {
    pub fn pass(request: &Request<'_>) -> Self {
        Self {
            allowed: true,
            body: crate::admission::respond(request, None, None, DenialAdvice::default()),
        }
    }

    pub fn warning(request: &Request<'_>, warning: &str) -> Self {
        Self { allowed: true, body: crate::admission::pass_with_warning(request, warning) }
    }
}

impl Admission {
    /// The same judge with no way to any output: no record, Event, metric, history or exception.
    pub(super) fn for_strangers(&self) -> io::Result<Self> {
        let metrics = Arc::new(Metrics::default());
        Ok(Self {
            caches: Arc::clone(&self.caches),
            baselines: self.baselines.clone(),
            follower: Arc::clone(&self.follower),
            recorder: Recorder::start(String::new(), io::sink(), None, Arc::clone(&metrics))?,
            metrics,
            rules: Arc::clone(&self.rules),
            denial_help: self.denial_help.clone(),
            is_for_strangers: true,
        })
    }

    /// Until the caches are loaded, a verdict could lack a policy, a schema or an ignore rule.
    pub(super) fn is_loaded(&self) -> bool {
        self.caches.are_loaded() && !self.follower.is_starting()
    }

    /// Look-ups end at `deadline`. A sync by Argo CD makes none, and is never refused.
    pub async fn answer(
        &self,
        webhook: Webhook,
        request: &Request<'_>,
        deadline: Instant,
    ) -> Result<AdmissionReply, Refusal> {
        let now = Timestamp::now();
        if webhook == Webhook::Validate {
            self.recorder.record_grant(request, now);
        }
        let installation = self.baselines.installation();
        let requester = author::of_request(request, &installation, PodLookup::NotAsked);
        if requester.author == Author::Kubernetes && requester.is_known_account() {
            return Ok(AdmissionReply::pass(request));
        }
        // These pass even if they cannot be judged. A Pod that has not been looked up may be an operator.
        let must_pass = matches!(requester.author, Author::Sync | Author::Kubernetes)
            || requester.needs_lookup();
        match self.judge(webhook, request, installation, requester, deadline, now).await {
            Err(refusal) => self.without_verdict(webhook, request, must_pass, refusal),
            answer => answer,
        }
    }

    async fn judge(
        &self,
        webhook: Webhook,
        request: &Request<'_>,
        installation: Arc<Installation>,
        requester: Requester,
        deadline: Instant,
        now: Timestamp,
    ) -> Result<AdmissionReply, Refusal> {
        let is_sync = requester.author == Author::Sync;
        let needs_parent = request.is_scale() && !is_sync && webhook == Webhook::Validate;
        let parent = if needs_parent && !self.is_for_strangers {
            (self.parent(request, deadline).await).map_err(Refusal::UnknownParent)?
        } else {
            None
        };
        let parent = parent.as_ref().map(Document::root);
        let listing = |object: &_| self.baselines.listing(object);
        let subject = judge::subject(request, parent, &installation, listing);
        let Some((subject, stored)) = subject.zip(parent.or(request.marked_object())) else {
            // When a sync takes over an object that was made by hand, the history has to end its entry.
            if is_sync
                && webhook == Webhook::Validate
                && let Some(old) = request.old_object
            {
                let subject = Subject::unmanaged(old, request.reference(), Listed::No);
                self.recorder.remember(request, &subject, Judgement::default(), &requester, now);
            }
            return Ok(AdmissionReply::pass(request));
        };
        if !self.is_loaded() {
            return Err(Refusal::NotLoaded);
        }
        let mut looked_up =
            self.look_up(request, &subject, installation, requester, deadline).await?;
        loop {
            match self.decide(webhook, request, &subject, stored, &looked_up, now) {
                Step::AdmissionReply(answer) => return Ok(answer),
                Step::LookUpPod => {
                    looked_up.pod = Box::pin(self.pod(request, &subject.object, deadline)).await;
                    looked_up.requester =
                        author::of_request(request, &looked_up.installation, looked_up.pod);
                }
                Step::NoteEdits(answer, edits) => {
                    let lookups = &self.caches.lookups;
                    Box::pin(note_edits(lookups, &subject.object, &request.user, edits, deadline))
                        .await;
                    return Ok(answer);
                }
            }
        }
    }

    async fn pod(&self, request: &Request<'_>, object: &ObjectRef, deadline: Instant) -> PodLookup {
        if self.is_for_strangers {
            return PodLookup::OneOff;
        }
        self.look_up_pod(request, object, deadline).await.unwrap_or_else(|error| {
            let so_far = self.metrics.failed_access_reviews.inc() + 1;
            if so_far.is_power_of_two() {
                warn!(user = ?request.user, so_far, %error, "cannot tell whether a writer is a program");
            }
            PodLookup::Failed
        })
    }

    async fn look_up_pod(
        &self,
        request: &Request<'_>,
        object: &ObjectRef,
        deadline: Instant,
    ) -> Result<PodLookup, ApiError> {
        let (Some((namespace, _)), Some(pod)) = (service_account(&request.user), &request.pod)
        else {
            return Ok(PodLookup::OneOff);
        };
        if !self.caches.pods.is_program(&request.user, namespace, pod, deadline).await? {
            return Ok(PodLookup::OneOff);
        }
        let written = Written {
            group: &request.resource.group,
            resource: &request.resource.name,
            subresource: &request.sub_resource,
            namespace: &object.namespace,
            name: &object.name,
            is_custom: !object.is_builtin(),
        };
        let account = Account { user: &request.user, groups: &request.groups };
        let is_controller = self.caches.access.is_controller(account, written, deadline).await?;
        Ok(if is_controller { PodLookup::Controller } else { PodLookup::Program })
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

    async fn look_up(
        &self,
        request: &Request<'_>,
        subject: &Subject,
        installation: Arc<Installation>,
        requester: Requester,
        deadline: Instant,
    ) -> Result<LookedUp, Refusal> {
        let may_not_ask = requester.author == Author::Sync || self.is_for_strangers;
        let Caches { namespaces, schemas, lookups, .. } = &*self.caches;
        let (object, namespace) = (&subject.object, &subject.policy_namespace);
        let labels = if object.is_namespace() {
            None
        } else if may_not_ask {
            Some((namespaces.at_hand(namespace)).ok_or(Refusal::UnseenNamespace)?)
        } else {
            let labels = namespaces.labels(namespace, lookups, deadline).await;
            Some(labels.map_err(Refusal::UnknownNamespace)?)
        };
        let schema = if may_not_ask {
            schemas.cached(object, &request.resource.name)
        } else {
            schemas.find(object, &request.resource.name, lookups, deadline).await
        };
        Ok(LookedUp { installation, labels, schema, requester, pod: PodLookup::NotAsked })
    }

    fn decide(
        &self,
        webhook: Webhook,
        request: &Request<'_>,
        subject: &Subject,
        stored: Json<'_>,
        looked_up: &LookedUp,
        now: Timestamp,
    ) -> Step {
        let object = &subject.object;
        let policies = self.caches.policies.snapshot();
        let labels = looked_up.labels.as_deref();
        if webhook == Webhook::Mutate
            && !rewrite::may_mutate(request, &subject.policy(stored, &policies, labels, now))
        {
            return Step::AdmissionReply(AdmissionReply::pass(request));
        }
        let is_sync = looked_up.requester.author == Author::Sync;
        // Git's fields that earlier edits took over from Argo CD, which managedFields no longer show.
        let past = if is_sync { None } else { self.recorder.gits_fields(subject) };
        // A sync itself says what Git declares, and a stranger may not learn it, so both get only the
        // settings.
        let argo = if is_sync || self.is_for_strangers {
            self.baselines.settings(&subject.application, object)
        } else {
            self.baselines.facts(&subject.application, object)
        };
        let facts = Facts::new(&looked_up.installation, &policies, now)
            .with_namespace_labels(Fact::or_absent(labels))
            .with_schema(looked_up.schema.as_deref(), object)
            .with_argo(argo)
            .with_writers(Writers { pod: looked_up.pod, past, ..Writers::default() });
        let inputs = Inputs::new(subject, stored, facts);
        let (mut judgement, patch) = match webhook {
            Webhook::Validate | Webhook::Unmanaged => (judge::judgement(request, &inputs), None),
            Webhook::Mutate => rewrite::mutate(request, &inputs)
                .map_or_else(Default::default, |it| (it.verdict.into(), Some(it.patch))),
        };
        let verdict = &mut judgement.verdict;
        let mut findings = verdict.iter().flat_map(|it| &it.findings);
        let has_edit = patch.is_some() || findings.any(|it| !it.routine);
        // Only under `controllers: Judge` can the Pod's look-up lead to an edit being exposed, that is,
        // rewritten so that Argo CD's diff shows it.
        let may_expose = webhook == Webhook::Mutate
            && inputs.policy.strictest().controllers == Controllers::Judge;
        if looked_up.requester.needs_lookup() && (has_edit || may_expose) {
            return Step::LookUpPod;
        }
        let judged = verdict.as_ref().map(|verdict| (subject, verdict));
        if let Some(verdict) = &verdict {
            self.recorder.record(request, subject, verdict, now);
        }
        let advice = DenialAdvice {
            max_exception: policies.settings().max_exception,
            denial_help: &self.denial_help,
        };
        let answer = AdmissionReply {
            allowed: verdict.as_ref().is_none_or(|it| it.decision != Decision::Denied),
            body: crate::admission::respond(request, judged, patch.as_ref(), advice),
        };
        let mut edits = verdict.as_mut().map(|it| mem::take(&mut it.excepted)).unwrap_or_default();
        self.recorder.remember(request, subject, judgement, &looked_up.requester, now);
        edits.retain(|(name, path)| inputs.policy.lacks_edit(name, object, path));
        if edits.is_empty() || request.dry_run || !answer.allowed || self.is_for_strangers {
            return Step::AdmissionReply(answer);
        }
        Step::NoteEdits(answer, edits)
    }

    /// Answers a request that could not be judged. An `Err` leaves the outcome to the webhook's
    /// `failurePolicy`. What would pass anyway does so, and so does a create.
    fn without_verdict(
        &self,
        webhook: Webhook,
        request: &Request<'_>,
        must_pass: bool,
        refusal: Refusal,
    ) -> Result<AdmissionReply, Refusal> {
        if webhook == Webhook::Mutate {
            return must_pass.then(|| AdmissionReply::pass(request)).ok_or(refusal);
        }
        self.metrics.unjudged.inc();
        if matches!(refusal, Refusal::UnknownNamespace(_) | Refusal::UnseenNamespace) {
            self.metrics.unknown_namespace.inc();
        }
        if self.metrics.unjudged.get().is_power_of_two() && !self.is_for_strangers {
            let so_far = self.metrics.unjudged.get();
            warn!(object = %request.reference(), so_far, reason = %refusal, "a request was not judged");
        }
        // Refusing would stop an autoscaler for good, over a kind that the guard may not read.
        let is_unreadable_kind = matches!(&refusal,
            Refusal::UnknownParent(error) if error.is(http::StatusCode::FORBIDDEN));
        if is_unreadable_kind {
            let warning = "driftlock may not read the object being scaled, and did not judge this";
            Ok(AdmissionReply::warning(request, warning))
        } else if must_pass {
            Ok(AdmissionReply::pass(request))
        } else if request.operation == Operation::Create {
            Ok(AdmissionReply::warning(request, &refusal.to_string()))
        } else {
            Err(refusal)
        }
    }
}
