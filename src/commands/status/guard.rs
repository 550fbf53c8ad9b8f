//! Whether the API server reaches the guard, and what the guard then says of itself.

use http::Request;
use http::header::{CONTENT_TYPE, WARNING};
use jiff::{SignedDuration, Timestamp};
use kube::Client;

use super::registration::Registration;
use super::{Check, argo};
use crate::cluster::{ApiError, api};
use crate::commands::histories::Histories;
use crate::record::Webhook;
use crate::webhook::probe::{self, Report};
use crate::webhook::tokens::Caller;

/// Renewals come earlier than this, so one that is still due has failed.
const EXPIRY_WARNING: SignedDuration = SignedDuration::from_hours(7 * 24);

const UNREACHED: &str = "Check that the guard's Pods are ready, and that the API server may connect \
    to their port. The API server's log names the cause.";

const UNCOVERED: &str = "The guard adds a namespace to that webhook within seconds. If it does not, \
    let it patch the MutatingWebhookConfiguration, and name that with --webhook-configuration.";

/// Creates a ConfigMap in a dry run. Each webhook that it reaches answers with the guard's report in a
/// `Warning` header. Returns that report, if the other checks can use it.
pub async fn probe(
    client: &Client,
    registration: &Registration,
    namespace: &str,
    checks: &mut Vec<Check>,
) -> Option<Report> {
    if registration.is_absent() {
        return None;
    }
    let path = api::collection("", "v1", namespace, "configmaps") + "?dryRun=All";
    let body = probe::config_map(namespace, registration.tracking_label()).to_string();
    let request = Request::post(path).header(CONTENT_TYPE, api::JSON).body(body.into());
    let response = api::send(client, request).await.map_err(|error| {
        checks.push(match &error {
            ApiError::Refused { message, .. } if message.contains("validate.driftlock.dev") => {
                Check::problem("probe", message, UNREACHED)
            }
            _ => Check::unknown(
                "probe",
                &error,
                &format!("create ConfigMaps in {namespace}, or name another with -n"),
            ),
        });
    });
    let response = response.ok()?;
    let report_of = |webhook| {
        let mut warnings = response.headers().get_all(WARNING).iter().flat_map(|it| it.to_str());
        warnings.find_map(|warning| Report::from_warning(warning, webhook))
    };
    let Some(report) = report_of(Webhook::Validate) else {
        let detail = format!("a dry run in {namespace} passed without the guard, and so do edits");
        checks.push(Check::problem("probe", detail, UNREACHED));
        return None;
    };
    // The mutating webhook is called only where it has work, which `is_rewritten` tells.
    if registration.is_mutating && report.is_rewritten && report_of(Webhook::Mutate).is_none() {
        let detail = format!("a dry run in {namespace} did not reach the mutating webhook");
        checks.push(Check::problem("probe", detail, UNCOVERED));
    } else {
        let detail = format!("a dry run in {namespace} reached driftlock {}", report.version);
        checks.push(Check::ok("probe", detail));
    }
    // A report that cannot be parsed is empty, as when the API server has cut a long warning.
    if report.version.is_empty() {
        let remedy = "Use the guard's own version of driftlock, and a namespace where other webhooks warn less.";
        checks.push(Check::new(
            super::State::Unknown,
            "guard",
            "its report cannot be read",
            remedy,
        ));
        return None;
    }
    checks.extend(report.caller.map(check_caller));
    // The guard did not recognise the API server as its caller, and so left out the rest of the report.
    if report.caller == Some(Caller::Stranger) {
        return None;
    }
    Some(report)
}

pub async fn check_report(
    client: &Client,
    report: &Report,
    now: Timestamp,
    checks: &mut Vec<Check>,
) {
    checks.extend(report.certificate_expires_at.map(|end| {
        let detail = format!("valid until {end}");
        if end.duration_since(now) > EXPIRY_WARNING {
            return Check::ok("certificate", detail);
        }
        Check::warning(
            "certificate",
            detail,
            "Renew it. The guard loads a new pair without a restart.",
        )
    }));
    checks.extend(each_problem(
        "watches",
        report.failing_watches.iter().cloned(),
        "all are up to date",
        "Give the guard's service account the chart's roles.",
    ));
    checks.extend(each_problem(
        "argocd-users",
        (report.suspected_argocd_users.iter()).map(|user| {
            format!("{user:?} writes as argocd-controller, and is not known as Argo CD")
        }),
        "no unknown user has written as argocd-controller",
        "If Argo CD syncs as this user, add it with --argocd-user (the chart's argocd.users).",
    ));
    checks.extend(report.access_review_failure.iter().map(|cause| {
        let detail = format!("the guard cannot tell programs from people: {cause}");
        Check::problem(
            "controllers",
            detail,
            "Let its service account get Pods, Jobs and CronJobs and create SubjectAccessReviews, as the chart's role does.",
        )
    }));
    checks.extend(report.rules_failure.iter().map(|cause| {
        let detail = format!("the guard cannot write the rules of {cause}");
        Check::problem(
            "mutating",
            detail,
            "Let its service account patch it, as the chart's role does.",
        )
    }));
    checks.push(argo::check_tracking(client, report).await);
    checks.extend(each_problem(
        "baselines",
        report.baseline_problems.iter().cloned(),
        &format!("from the source `{}`", report.baseline_source),
        "The guard falls back meanwhile. Its log has the details; see docs/reference/sources.md.",
    ));
    let remedy = "docs/reference/sources.md says what each source cannot know.";
    checks.extend(
        (report.baseline_notes.iter()).map(|note| Check::warning("baselines", note, remedy)),
    );
}

fn check_caller(caller: Caller) -> Check {
    match caller {
        Caller::ApiServer => Check::ok("callers", "only the API server's reviews are recorded"),
        Caller::Unproven => Check::warning(
            "callers",
            "whoever can connect to the guard can have a made-up review recorded",
            "Let the guard's rollout end, let it patch both webhook configurations, or set webhook.token. See docs/reference/guard.md.",
        ),
        Caller::Stranger => Check::problem(
            "callers",
            "the API server's calls arrive by another path than the registered one, so nothing is recorded",
            "Let a proxy pass on the path from /validate on, and name this configuration with --webhook-configuration.",
        ),
    }
}

/// Whether the histories, in which the guard stores recent edits, can be read and written.
pub async fn check_history(client: &Client, report: &Report) -> Vec<Check> {
    let mut problems = Vec::new();
    if let Ok(histories) = Histories::read(client, "", drop).await {
        problems.extend(histories.unwritten(client, "").await.unwrap_or_default());
        problems.extend(histories.unreadable);
    }
    // Fall back on the replica's own report, which works even if we may not list histories.
    if problems.is_empty() {
        problems.clone_from(&report.history_failure);
    }
    let remedy = "Remove what refuses it, or delete a history that is damaged. The guard tries again while it runs.";
    problems.into_iter().map(|problem| Check::problem("history", problem, remedy)).collect()
}

fn each_problem(
    name: &'static str,
    problems: impl Iterator<Item = String>,
    otherwise: &str,
    remedy: &str,
) -> Vec<Check> {
    let mut checks: Vec<_> =
        problems.map(|problem| Check::problem(name, problem, remedy)).collect();
    if checks.is_empty() {
        checks.push(Check::ok(name, otherwise));
    }
    checks
}
