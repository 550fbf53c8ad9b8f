//! The AdmissionReview that goes back to the API server.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use json_patch::Patch;
use serde::Serialize;
use serde_with::skip_serializing_none;

use super::message::{DenialAdvice, message, warnings};
use crate::argo::Source;
use crate::json::text::shortened;
use crate::judge::{Decision, Request, Subject, Verdict};

const MAX_AUDITED_FINDINGS: usize = 20;
const MAX_AUDITED_BYTES: usize = 4096;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Review<'a> {
    api_version: &'static str,
    kind: &'static str,
    response: Response<'a>,
}

#[skip_serializing_none]
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Response<'a> {
    uid: &'a str,
    allowed: bool,
    status: Option<Status>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    audit_annotations: Option<Audit<'a>>,
    #[serde(flatten)]
    patch: Option<EncodedPatch>,
}

#[derive(Serialize)]
struct Status {
    /// Always 403: after a 409 or a 422, Argo CD's Force option deletes the object.
    code: u16,
    reason: &'static str,
    message: String,
}

/// Annotations that the API server puts into its audit log.
#[skip_serializing_none]
#[derive(Serialize)]
struct Audit<'a> {
    decision: Decision,
    mode: &'static str,
    application: &'a str,
    baseline: Source,
    #[serde(skip_serializing_if = "String::is_empty")]
    revisions: String,
    findings: String,
    policy: Option<&'a str>,
    exception: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct EncodedPatch {
    patch_type: &'static str,
    patch: String,
}

/// The answer as JSON. `judged` has the edited object and the decision on it. Without it, the request passes.
pub fn respond(
    request: &Request<'_>,
    judged: Option<(&Subject, &Verdict)>,
    patch: Option<&Patch>,
    advice: DenialAdvice<'_>,
) -> Vec<u8> {
    let denied = judged.filter(|(_, verdict)| verdict.decision == Decision::Denied);
    let response = Response {
        uid: &request.uid,
        allowed: denied.is_none(),
        status: denied.map(|(subject, verdict)| Status {
            code: 403,
            reason: "Forbidden",
            // The API server puts its own words before these.
            message: format!("\n{}", message(request, subject, verdict, advice)),
        }),
        warnings: judged
            .map(|(subject, verdict)| warnings(request, subject, verdict))
            .unwrap_or_default(),
        audit_annotations: judged.map(|(subject, verdict)| audit(subject, verdict)),
        patch: patch.map(|patch| EncodedPatch {
            patch_type: "JSONPatch",
            patch: STANDARD.encode(patch.to_string()),
        }),
    };
    response.into_review()
}

/// For a request that was not judged.
pub fn pass_with_warning(request: &Request<'_>, warning: &str) -> Vec<u8> {
    let response = Response {
        uid: &request.uid,
        allowed: true,
        warnings: vec![warning.to_owned()],
        ..Response::default()
    };
    response.into_review()
}

impl Response<'_> {
    fn into_review(self) -> Vec<u8> {
        let review =
            Review { api_version: "admission.k8s.io/v1", kind: "AdmissionReview", response: self };
        // Only a map with keys that are no strings could fail.
        serde_json::to_vec(&review).unwrap_or_default()
    }
}

fn audit<'a>(subject: &'a Subject, verdict: &'a Verdict) -> Audit<'a> {
    let findings = verdict.findings.iter().take(MAX_AUDITED_FINDINGS);
    let findings: Vec<_> =
        findings.map(|it| format!("{} {}", it.change.as_str(), it.path)).collect();
    Audit {
        decision: verdict.decision,
        mode: verdict.mode.as_str(),
        application: subject.application.as_str(),
        baseline: verdict.baseline.source,
        revisions: verdict.baseline.revisions.join(","),
        findings: shortened(&findings.join("; "), MAX_AUDITED_BYTES).into_owned(),
        policy: verdict.policy.as_deref(),
        exception: verdict.exception.as_ref().map(|grant| grant.name.as_str()),
    }
}
