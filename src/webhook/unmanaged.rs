//! Creates and deletes of objects that lack Argo CD's tracking annotation or label. They come through a
//! webhook of their own, which fails open whatever the chart's `failurePolicy` says.

use jiff::Timestamp;
use tokio::time::Instant;

use super::admission::AdmissionReply;
use super::{Admission, Refusal};
use crate::admission::{DenialAdvice, respond};
use crate::argo::Listed;
use crate::judge::author::{self, PodLookup};
use crate::judge::unmanaged::{is_made_by_hand, judge_create};
use crate::judge::{self, Author, Decision, Judgement, Operation, Request, Subject};
use crate::kinds::{Quirks, is_request};
use crate::record::Webhook;

impl Admission {
    pub async fn answer_unmanaged(
        &self,
        request: &Request<'_>,
        deadline: Instant,
    ) -> Result<AdmissionReply, Refusal> {
        let (now, installation) = (Timestamp::now(), self.baselines.installation());
        let Some(object) = request.marked_object() else {
            return Ok(AdmissionReply::pass(request));
        };
        // Such a kind, as an access review, asks for something to be done once and belongs in no repository.
        if is_request(&request.reference()) {
            return Ok(AdmissionReply::pass(request));
        }
        let requester = author::of_request(request, &installation, PodLookup::NotAsked);
        let listing = |it: &_| self.baselines.listing(it);
        if let Some(managed) = judge::subject(request, None, &installation, listing) {
            // Argo CD does not mark CRDs, so no match condition can tell that a new one is managed. Its
            // create comes only here, and is passed on to the validating webhook's code.
            let is_unjudged = Quirks::of(&managed.object).is_unmarked
                && request.operation == Operation::Create
                && requester.author != Author::Sync;
            if is_unjudged {
                return self.answer(Webhook::Validate, request, deadline).await;
            }
            return Ok(AdmissionReply::pass(request));
        }
        let listed = listing(&request.reference());
        let are_applications_known = listed != Listed::NobodyToAsk;
        let subject = Subject::unmanaged(object, request.reference(), listed);
        // A delete always passes. It only ends the object's entries in the history.
        if request.operation == Operation::Delete {
            self.recorder.remember(request, &subject, Judgement::default(), &requester, now);
            return Ok(AdmissionReply::pass(request));
        }
        if !is_made_by_hand(request, &installation) {
            return Ok(AdmissionReply::pass(request));
        }
        if !self.is_loaded() {
            return Err(Refusal::NotLoaded);
        }
        let namespace = &subject.object.namespace;
        if are_applications_known && !namespace.is_empty() && !self.baselines.deploys_to(namespace)
        {
            return Ok(AdmissionReply::pass(request));
        }

        // The namespace's labels set the mode, and a Namespace brings its own. A caller that has not proven
        // to be the API server may cause no look-up.
        let labels = if subject.object.is_namespace() {
            None
        } else if self.is_for_strangers {
            let labels = self.caches.namespaces.at_hand(&subject.policy_namespace);
            Some(labels.ok_or(Refusal::UnseenNamespace)?)
        } else {
            let (caches, namespace) = (&self.caches, &subject.policy_namespace);
            let labels = caches.namespaces.labels(namespace, &caches.lookups, deadline).await;
            Some(labels.map_err(Refusal::UnknownNamespace)?)
        };
        let policies = self.caches.policies.snapshot();
        let policy = subject.policy(object, &policies, labels.as_deref(), now);
        let judgement = judge_create(request, &subject, &policy);
        let verdict = judgement.verdict.as_ref();
        if let Some(verdict) = verdict {
            self.recorder.record(request, &subject, verdict, now);
        }
        let advice = DenialAdvice {
            max_exception: policies.settings().max_exception,
            denial_help: &self.denial_help,
        };
        let reply = AdmissionReply {
            allowed: verdict.is_none_or(|it| it.decision != Decision::Denied),
            body: respond(request, verdict.map(|it| (&subject, it)), None, advice),
        };
        self.recorder.remember(request, &subject, judgement, &requester, now);
        Ok(reply)
    }
}
