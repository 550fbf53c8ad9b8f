//! The validating and the mutating webhook as plain functions, which need no cluster and no server. Tests,
//! benchmarks and fuzzers use them.

use jiff::Timestamp;

use crate::admission::{DenialAdvice, Review, respond};
use crate::argo::{ArgoFacts, Fact, Installation, Listed};
use crate::judge::{self, Facts, Inputs, Request};
use crate::object::Schema;
use crate::policy::{Leftovers, Mode, Policies, Settings};
use crate::rewrite;

/// Judges AdmissionReviews by the built-in schemas and allow rules, and by what Argo CD last applied.
///
/// Each method returns `None` if `body` is no review of an object that Argo CD manages.
pub struct Guard {
    installation: Installation,
    policies: Policies,
}

impl Guard {
    /// A guard that has every namespace in `mode`. `leftovers` says what to do about fields that were deleted
    /// in Git and that Kubernetes keeps.
    pub fn new(mode: Mode, leftovers: Leftovers) -> Self {
        let settings = Settings { default_mode: mode, leftovers, ..Settings::default() };
        Self { installation: Installation::default(), policies: Policies::new(settings, []) }
    }

    /// The validating webhook's answer, as JSON.
    pub fn validate(&self, body: &[u8]) -> Option<Vec<u8>> {
        self.with_inputs(body, |request, inputs| {
            let verdict = judge::validate(request, inputs);
            let judged = verdict.as_ref().map(|verdict| (inputs.subject, verdict));
            respond(request, judged, None, DenialAdvice::default())
        })
    }

    /// The mutating webhook's answer, as JSON.
    pub fn mutate(&self, body: &[u8]) -> Option<Vec<u8>> {
        self.with_inputs(body, |request, inputs| {
            let patch = rewrite::mutate(request, inputs).map(|mutation| mutation.patch);
            respond(request, None, patch.as_ref(), DenialAdvice::default())
        })
    }

    /// Calls `step`, such as [`judge::validate`], with the request and all that is known about it.
    pub fn with_inputs<T>(
        &self,
        body: &[u8],
        step: impl FnOnce(&Request<'_>, &Inputs<'_>) -> T,
    ) -> Option<T> {
        let review = Review::parse(body).ok()?;
        let request = review.request().ok()?;
        let subject = judge::subject(&request, None, &self.installation, |_| Listed::NobodyToAsk)?;
        let facts = Facts::new(&self.installation, &self.policies, Timestamp::UNIX_EPOCH)
            .with_namespace_labels(Fact::Absent)
            .with_schema(Some(Schema::builtin()), &subject.object)
            .with_argo(ArgoFacts::ABSENT);
        Some(step(&request, &Inputs::new(&subject, request.marked_object()?, facts)))
    }
}
