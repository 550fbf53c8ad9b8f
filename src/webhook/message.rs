//! A verdict in words: the text of a denial, and the warnings that kubectl prints.

use std::fmt::Write;

use crate::argo::SYNC_MANAGER;
use crate::compare::{Change, Finding, Visibility};
use crate::json::text::{printable, shell_word, shortened};
use crate::judge::{Decision, Note, Request, Subject, Verdict};

const MAX_DENIED_PATHS: usize = 20;
const MAX_WARNED_PATHS: usize = 8;
const MAX_PATH_BYTES: usize = 1000;

/// The API server cuts longer warnings once they add up.
const MAX_WARNING_BYTES: usize = 256;

/// The text of a denial. `denial_help` is the operator's own last line.
pub fn message(
    request: &Request<'_>,
    subject: &Subject,
    verdict: &Verdict,
    denial_help: &str,
) -> String {
    let mut lines = vec![heading(subject, verdict)];
    lines.extend(paths(verdict, MAX_DENIED_PATHS));
    lines.extend(verdict.notes.iter().map(|note| explain(note, request)));
    lines.push(format!(
        "Make the change in Git, or take a time-limited exception: {}",
        allow_command(subject)
    ));
    lines.extend((!denial_help.is_empty()).then(|| denial_help.to_owned()));
    lines.join("\n")
}

/// One line each, for an edit that passes.
pub fn warnings(request: &Request<'_>, subject: &Subject, verdict: &Verdict) -> Vec<String> {
    let advice = match (verdict.decision, &verdict.exception) {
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

fn heading(subject: &Subject, verdict: &Verdict) -> String {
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
    let lines = findings.iter().take(most).map(|finding| {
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
        Note::UnrunnableIgnoreRule => "An ignoreDifferences rule for this object cannot be run.".to_owned(),
        Note::Unreadable(reason) => format!("It cannot be judged: {reason}."),
        Note::NotExposed(obstacle) => format!("It was not exposed: {obstacle}."),
    }
}

fn allow_command(subject: &Subject) -> String {
    let object = &subject.object;
    // Custom kinds may share a name, so they go with their group.
    let mut kind = object.kind.to_lowercase();
    if object.group().contains('.') && !object.group().ends_with(".k8s.io") {
        let _ = write!(kind, ".{}", object.group());
    }
    let mut command = format!("driftlock allow {}", shell_word(&format!("{kind}/{}", object.name)));
    if !object.namespace.is_empty() {
        let _ = write!(command, " -n {}", shell_word(&object.namespace));
    }
    command + r#" --for 1h --reason "...""#
}
