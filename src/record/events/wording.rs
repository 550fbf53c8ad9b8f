//! What a Kubernetes Event says about the guard's decision on an edit. `extension/judge/src/people.rs` parses
//! the user and the paths out of it, so the two must change together.

use std::cmp::Reverse;
use std::fmt::Write;
use std::sync::LazyLock;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};

use crate::history::{Entry, NOT_WRITTEN};
use crate::json::text::{counted, printable, shortened};
use crate::judge::{Decision, Subject, Verdict};
use crate::kinds::Quirks;
use crate::object::ObjectRef;
use crate::record::has_hidden_drift;
use crate::sealing::without_key;

/// The API server refuses a longer note.
const MAX_NOTE: usize = 1024;
const MAX_PATHS: usize = 3;
const MAX_WORD: usize = 180;

/// The replica, which in a Pod is its name.
static INSTANCE: LazyLock<String> = LazyLock::new(|| {
    let host = std::env::var("HOSTNAME").ok().filter(|host| !host.is_empty());
    shortened(host.as_deref().unwrap_or("driftlock"), 128).into_owned()
});

pub(super) fn event(user: &str, subject: &Subject, verdict: &Verdict, now: Timestamp) -> Event {
    let (reason, verb) = match verdict.decision {
        Decision::Granted | Decision::Allowed | Decision::Trusted | Decision::Recorded => {
            ("DriftRecorded", "Recorded an edit")
        }
        Decision::Warned => ("DriftWarned", "Warned about an edit"),
        Decision::Exposed => ("DriftExposed", "Exposed to Argo CD an edit"),
        Decision::Denied => ("DriftDenied", "Denied an edit"),
        Decision::Excepted => ("DriftExcepted", "Excepted an edit"),
        Decision::Cleaned => ("LeftoversRemoved", "Removed leftovers from a sync"),
    };
    let is_warning = match verdict.decision {
        Decision::Recorded => has_hidden_drift(verdict),
        Decision::Warned | Decision::Exposed | Decision::Denied => true,
        _ => false,
    };
    Event {
        type_: given(if is_warning { "Warning" } else { "Normal" }),
        reason: given(reason),
        note: Some(note(verb, user, subject, verdict)),
        ..about(&subject.object, &subject.uid, now)
    }
}

/// The Event of an Application, which Argo CD's UI shows. The worst edit comes first.
pub(super) fn drift_event(
    application: &ObjectRef,
    uid: &str,
    entries: &[&Entry],
    now: Timestamp,
) -> Event {
    let mut entries = entries.to_vec();
    entries.sort_by_key(|it| Reverse(it.finding.severity));
    let describe = |Entry { object, finding, user, .. }: &Entry| {
        let path = word(&without_key(object, &finding.path).to_string());
        let severity = finding.severity.as_str();
        format!("{object} {} {path} ({severity}, by {})", finding.change.symbol(), word(user))
    };
    let named = Vec::from_iter(entries.iter().take(MAX_PATHS).map(|it| describe(it))).join(", ");
    let note =
        format!("Gained {} that Argo CD does not show: {named}", counted(entries.len(), "edit"));
    Event {
        type_: given("Warning"),
        reason: given("HiddenDrift"),
        note: Some(shortened(&note, MAX_NOTE).into_owned()),
        ..about(application, uid, now)
    }
}

pub(super) fn failure_event(history: &ObjectRef, cause: &str, now: Timestamp) -> Event {
    let note = format!("The guard cannot write it: {cause}");
    Event {
        type_: given("Warning"),
        reason: given(NOT_WRITTEN),
        note: Some(shortened(&note, MAX_NOTE).into_owned()),
        ..about(history, "", now)
    }
}

fn given(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.to_owned())
}

fn word(text: &str) -> String {
    shortened(&printable(text), MAX_WORD).into_owned()
}

fn about(object: &ObjectRef, uid: &str, now: Timestamp) -> Event {
    Event {
        metadata: ObjectMeta {
            // Not the object's name: a ClusterRole's may hold a colon, and an Event's may not.
            generate_name: Some(format!("driftlock.{:x}", now.as_microsecond())),
            // That is where Kubernetes keeps the Events of cluster-scoped objects.
            namespace: given(&object.namespace).or(given("default")),
            ..ObjectMeta::default()
        },
        regarding: Some(ObjectReference {
            api_version: given(&object.api_version),
            kind: given(&object.kind),
            namespace: given(&object.namespace),
            name: given(&object.name),
            // Argo CD's Events tab and `kubectl describe` select by the uid. A Secret's is left out: it
            // decrypts the names of its keys in the history, and whoever has `view` reads Events.
            uid: if Quirks::of(object).is_confidential { None } else { given(uid) },
            ..ObjectReference::default()
        }),
        action: given("Admit"),
        event_time: Some(MicroTime(now)),
        reporting_controller: given("driftlock"),
        reporting_instance: given(&INSTANCE),
        ..Event::default()
    }
}

fn note(verb: &str, user: &str, subject: &Subject, verdict: &Verdict) -> String {
    if verdict.findings.iter().any(|it| it.unmanaged) {
        let verb = verb.replace("an edit", "a create");
        return format!("{verb} by {}: the object lacks Argo CD's mark", word(user));
    }
    let (application, baseline) = (&subject.application, &verdict.baseline);
    let mut note = format!("{verb} by {} (application {application}, {baseline}):", word(user));
    let findings = verdict.decisive_findings();
    for (position, finding) in findings.iter().take(MAX_PATHS).enumerate() {
        let separator = if position == 0 { "" } else { "," };
        // `without_key` hides the name of a Secret's key.
        let path = word(&without_key(&subject.object, &finding.path).to_string());
        let _ = write!(note, "{separator} {} {path}", finding.change.symbol());
    }
    if findings.len() > MAX_PATHS {
        let _ = write!(note, " and {} more", findings.len() - MAX_PATHS);
    }
    if let Some(grant) = &verdict.exception {
        let _ = write!(note, "; exception {}: {}", word(&grant.name), word(&grant.reason));
    }
    shortened(&note, MAX_NOTE).into_owned()
}
