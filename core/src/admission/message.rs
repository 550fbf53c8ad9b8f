//! A verdict in words: the text of a denial, and the warnings that kubectl prints.
//!
//! A verdict is the guard's decision on one request, with its findings. The subject is the edited object and
//! its Application. A mark is the annotation or label by which Argo CD knows its objects.

use std::fmt::Write;

use jiff::SignedDuration;

use crate::argo::{SYNC_MANAGER, UI_MANAGER, service_account};
use crate::compare::{Change, Finding, Visibility};
use crate::json::text::{printable, shell_word, shortened};
use crate::judge::{Decision, Note, Request, Subject, Verdict};
use crate::object::starts_with_fields;

const USUAL_EXCEPTION: SignedDuration = SignedDuration::from_hours(1);
const ARGO_USERS: &str = "everyone who edits in Argo CD's UI or through its API";

const MAX_DENIED_PATHS: usize = 20;
const MAX_WARNED_PATHS: usize = 8;
const MAX_PATH_BYTES: usize = 1000;

/// The API server cuts longer warnings once they add up.
const MAX_WARNING_BYTES: usize = 256;

/// What the installation adds to the last lines of a denial.
#[derive(Clone, Copy)]
pub struct DenialAdvice<'a> {
    pub max_exception: SignedDuration,
    /// A last line from whoever runs the guard. It may be empty.
    pub denial_help: &'a str,
}

impl Default for DenialAdvice<'_> {
    fn default() -> Self {
        Self { max_exception: USUAL_EXCEPTION, denial_help: "" }
    }
}

/// The text of a denial.
pub fn message(
    request: &Request<'_>,
    subject: &Subject,
    verdict: &Verdict,
    advice: DenialAdvice<'_>,
) -> String {
    let mut lines = vec![heading(subject, verdict)];
    lines.extend(paths(verdict, MAX_DENIED_PATHS));
    lines.extend(verdict.notes.iter().map(|note| explain(note, request)));
    if is_rollback(request, verdict) {
        let application = subject.application.for_argocd();
        lines.push(format!(
            "To roll back through Argo CD: argocd app rollback {}",
            shell_word(&application)
        ));
    }
    // If a service account sent the request, the person who reads this is somebody else. The exception then
    // has to name the account.
    let is_by_ui = request.managers().iter().any(|it| it == UI_MANAGER);
    let is_by_account = is_by_ui || service_account(&request.user).is_some();
    let mut command = allow_command(subject, is_by_account.then_some(&request.user), advice);
    if is_unmanaged(verdict) {
        command = command.replacen("allow", "allow --create", 1);
    }
    lines.push(format!("Make the change in Git, or take a time-limited exception: {command}"));
    if is_by_ui {
        lines.push(who_can_allow(subject));
    }
    let whom = if is_by_ui { ARGO_USERS } else { whom(&request.user) };
    lines.extend(is_by_account.then(|| format!("That lets through {whom}, not only you.")));
    lines.extend((!advice.denial_help.is_empty()).then(|| advice.denial_help.to_owned()));
    lines.join("\n")
}

/// Most people who edit in Argo CD's UI have no kubeconfig.
fn who_can_allow(subject: &Subject) -> String {
    let right = match subject.object.namespace.as_str() {
        "" => "ClusterDriftExceptions".to_owned(),
        namespace => format!("DriftExceptions in {}", printable(namespace)),
    };
    format!(
        "A login to Argo CD is not enough for that. Ask someone who has a kubeconfig for this cluster and may create {right}."
    )
}

/// Whom an exception for the service account `user` lets through.
pub fn whom(user: &str) -> &'static str {
    if user.ends_with(UI_MANAGER) { ARGO_USERS } else { "everyone who writes through that account" }
}

/// Whether it looks like `kubectl rollout undo`. That names either `kubectl-rollout` as its field manager, or
/// none, and then the API server takes `kubectl` from the user agent.
fn is_rollback(request: &Request<'_>, verdict: &Verdict) -> bool {
    let is_in_template = |it: &Finding| starts_with_fields(&it.path, &["spec", "template"]);
    request.kind.group == "apps"
        && request.managers().iter().any(|it| it == "kubectl" || it == "kubectl-rollout")
        && request.manager.as_deref() != Some("kubectl")
        && verdict.findings.iter().any(is_in_template)
}

/// The warnings for an edit that passes. Each line is a warning of its own.
pub fn warnings(request: &Request<'_>, subject: &Subject, verdict: &Verdict) -> Vec<String> {
    let advice = match (verdict.decision, &verdict.exception) {
        (Decision::Warned, _) if is_unmanaged(verdict) && subject.has_application() => {
            "Sync the application to put the mark back.".to_owned()
        }
        (Decision::Warned, _) => "Make the change in Git.".to_owned(),
        (Decision::Exposed, _) => {
            "The next sync or self-heal removes it. To keep it, make the change in Git.".to_owned()
        }
        (Decision::Excepted, Some(grant)) => format!(
            "Exception {} lets it pass until {:.0}. To keep it, make the change in Git.",
            printable(&grant.name),
            grant.expires_at
        ),
        _ => return Vec::new(),
    };
    let mut lines = vec![heading(subject, verdict)];
    lines.extend(paths(verdict, MAX_WARNED_PATHS));
    lines.extend(verdict.notes.iter().map(|note| explain(note, request)));
    lines.push(advice);
    lines.iter().map(|line| shortened(line, MAX_WARNING_BYTES).into_owned()).collect()
}

fn is_unmanaged(verdict: &Verdict) -> bool {
    verdict.findings.iter().any(|it| it.unmanaged)
}

fn heading(subject: &Subject, verdict: &Verdict) -> String {
    if is_unmanaged(verdict) {
        let (object, application) = (&subject.object, &subject.application);
        return if subject.has_application() {
            format!("{object} belongs to the application {application}, and lacks Argo CD's mark.")
        } else {
            format!(
                "{object} is not in Git, so Argo CD would not show it and a rebuild would lack it."
            )
        };
    }
    let findings = verdict.decisive_findings();
    let is_visible = |finding: &Finding| finding.visibility == Visibility::Visible;
    let complaint = if verdict.decision == Decision::Exposed {
        "Argo CD will now see this edit"
    } else if findings.iter().any(|finding| finding.change == Change::Unreadable) {
        "driftlock cannot tell whether Argo CD would notice this edit"
    } else if !findings.iter().any(is_visible) {
        "Argo CD would not notice this edit"
    } else if verdict.decision == Decision::Denied {
        "its policy lets only Git make this edit"
    } else {
        "a sync or self-heal would undo this edit"
    };
    format!(
        "{} is managed by Argo CD (application {}, {}), and {complaint}:",
        subject.object, subject.application, verdict.baseline
    )
}

fn paths(verdict: &Verdict, most: usize) -> impl Iterator<Item = String> {
    let findings = verdict.decisive_findings();
    let rest = findings.len().checked_sub(most).filter(|rest| *rest > 0);
    let lines = findings.iter().filter(|it| !it.unmanaged).take(most).map(|finding| {
        let mut line = format!(
            "  {} {}",
            finding.change.symbol(),
            shortened(&finding.path.to_string(), MAX_PATH_BYTES)
        );
        if !matches!(finding.change, Change::Added | Change::Changed | Change::Removed) {
            let _ = write!(line, " ({})", finding.change.as_str());
        }
        line
    });
    lines.chain(rest.map(|rest| format!("  and {rest} more")))
}

fn explain(note: &Note, request: &Request<'_>) -> String {
    match note {
        Note::UnknownArgoUser => format!(
            "This request names the field manager {SYNC_MANAGER}. If it is a sync, start driftlock with --argocd-user={}",
            shell_word(&request.user)
        ),
        Note::OwnedFieldsOnly => "If this restores what Git declares, sync the application instead: Argo CD no longer owns the field.".to_owned(),
        Note::OtherVersion(version) => format!("Git declares it as {}. Edit it in that version.", printable(version)),
        Note::NoSchema => "The schema of this kind is not known, so neither are its defaults.".to_owned(),
        Note::NoApplication => "driftlock cannot read the Application, so its ignoreDifferences were not applied.".to_owned(),
        Note::LookupFailed => "driftlock could not ask the API server whether the writer is a program: see `driftlock status`.".to_owned(),
        Note::Presumed => "It is taken for a sync, or for the platform's own write.".to_owned(),
        Note::FailedTest(test) => format!("This account does not pass as a program, because {test}."),
        Note::DryRunTampers => "This passes as a dry run. The real write would be denied.".to_owned(),
        Note::UnrunnableIgnoreRule => "An ignoreDifferences rule for this object cannot be run.".to_owned(),
        Note::Unreadable(reason) => format!("It cannot be judged: {reason}."),
        Note::NotExposed(obstacle) => format!("It was not exposed: {obstacle}."),
    }
}

fn allow_command(subject: &Subject, user: Option<&str>, advice: DenialAdvice<'_>) -> String {
    let object = &subject.object;
    // Custom kinds may share a name, so they go with their group.
    let mut kind = object.kind.to_lowercase();
    if !object.is_builtin() {
        let _ = write!(kind, ".{}", object.group());
    }
    let mut command = format!("driftlock allow {}", shell_word(&format!("{kind}/{}", object.name)));
    if !object.namespace.is_empty() {
        let _ = write!(command, " -n {}", shell_word(&object.namespace));
    }
    if let Some(user) = user {
        let _ = write!(command, " --user {}", shell_word(user));
    }
    let lasts = format!("{:#}", advice.max_exception.min(USUAL_EXCEPTION)).replace(' ', "");
    format!(r#"{command} --for {lasts} --reason "...""#)
}
