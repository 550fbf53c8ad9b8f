//! The record: the JSON line that the guard prints for a request with a finding, or for a new exception. Its
//! keys are a public contract: add to them, and never change one.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::argo::{AppName, Provenance};
use crate::compare::Finding;
use crate::judge::{Author, Decision, Note, Operation, Request, Subject, Verdict, whole_second};
use crate::object::ObjectRef;
use crate::policy::{Grant, ResourceKind, spec};

const SCHEMA_VERSION: u32 = 1;

/// A record lists this many findings and counts the rest. Those that led to the decision come first.
const MAX_FINDINGS: usize = 1000;

/// The word in `notes` for a user that may be a missing `--argocd-user`.
pub const UNKNOWN_ARGOCD_USER: &str = "unknownArgocdUser";

/// When and where.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Heading<'a> {
    schema_version: u32,
    time: Timestamp,
    cluster: &'a str,
}

impl<'a> Heading<'a> {
    fn new(cluster: &'a str, now: Timestamp) -> Self {
        Self { schema_version: SCHEMA_VERSION, time: whole_second(now), cluster }
    }
}

/// Who asked for what.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Attempt<'a> {
    dry_run: bool,
    request_uid: &'a str,
    user: &'a str,
    manager: Option<&'a str>,
    operation: Operation,
    #[serde(skip_serializing_if = "str::is_empty")]
    sub_resource: &'a str,
}

impl<'a> Attempt<'a> {
    fn new(request: &'a Request) -> Self {
        Self {
            dry_run: request.dry_run,
            request_uid: &request.uid,
            user: &request.user,
            manager: request.manager.as_deref(),
            operation: request.operation,
            sub_resource: &request.sub_resource,
        }
    }
}

/// The record of a request that had findings.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Record<'a> {
    #[serde(flatten)]
    heading: Heading<'a>,
    decision: Decision,
    mode: &'static str,
    policy: Option<&'a str>,
    #[serde(flatten)]
    attempt: Attempt<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    author: Option<Author>,
    /// Null for an unmanaged object.
    application: Option<&'a AppName>,
    object: &'a ObjectRef,
    /// Where the guard's knowledge of Git's manifest came from.
    baseline: &'a Provenance,
    findings: &'a [Finding],
    #[serde(skip_serializing_if = "Option::is_none")]
    omitted_findings: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    exception: Option<&'a Grant>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<&'static str>,
}

impl<'a> Record<'a> {
    pub fn new(
        cluster: &'a str,
        request: &'a Request,
        subject: &'a Subject,
        verdict: &'a Verdict,
        now: Timestamp,
    ) -> Self {
        let all = &verdict.findings;
        let findings = all.get(..MAX_FINDINGS).unwrap_or(all);
        Self {
            heading: Heading::new(cluster, now),
            decision: verdict.decision,
            mode: verdict.mode.as_str(),
            policy: verdict.policy.as_deref(),
            attempt: Attempt::new(request),
            author: verdict.author,
            application: subject.has_application().then_some(&subject.application),
            object: &subject.object,
            baseline: &verdict.baseline,
            findings,
            omitted_findings: Some(all.len() - findings.len()).filter(|&count| count > 0),
            exception: verdict.exception.as_ref(),
            notes: verdict.notes.iter().filter_map(word).collect(),
        }
    }
}

/// The note's name in a record, or `None` if records leave it out.
fn word(note: &Note) -> Option<&'static str> {
    Some(match note {
        Note::UnknownArgoUser => UNKNOWN_ARGOCD_USER,
        Note::OwnedFieldsOnly => "ownedFieldsOnly",
        Note::OtherVersion(_) => "otherVersion",
        Note::NoSchema => "noSchema",
        // `NoApplication` would be on every denial where Argo CD runs in another cluster. Other keys of the
        // record already tell what the other two say.
        Note::NoApplication | Note::FailedTest(_) | Note::DryRunTampers => return None,
        Note::Presumed => "presumed",
        Note::LookupFailed => "noAccessReview",
        Note::UnrunnableIgnoreRule => "unrunnableIgnoreRule",
        Note::Unreadable(_) => "unreadable",
        Note::NotExposed(_) => "notExposed",
    })
}

/// The record of an exception's creation.
#[derive(Serialize)]
pub struct GrantRecord<'a> {
    #[serde(flatten)]
    heading: Heading<'a>,
    decision: &'static str,
    #[serde(flatten)]
    attempt: Attempt<'a>,
    object: ObjectRef,
    /// Always empty, and there so that one query serves every line.
    findings: [Finding; 0],
    exception: Map<String, Value>,
}

impl<'a> GrantRecord<'a> {
    /// `None` unless `request` creates an exception.
    pub fn new(cluster: &'a str, request: &'a Request, now: Timestamp) -> Option<Self> {
        let is_kind =
            |kind: &ResourceKind| kind.is_exception() && kind.as_str() == request.kind.name;
        let creates_exception = request.operation == Operation::Create
            && request.kind.group == spec::GROUP
            && ResourceKind::ALL.iter().any(is_kind);
        if !creates_exception {
            return None;
        }
        let object = request.object?;
        let identity = ["name", "uid"].map(|key| ("metadata", key));
        let terms =
            ["reason", "expiresAt", "match", "users", "groups", "paths"].map(|key| ("spec", key));
        let fields = identity.into_iter().chain(terms).filter_map(|(parent, key)| {
            Some((key.to_owned(), object.at(&[parent, key])?.to_value()))
        });
        Some(Self {
            heading: Heading::new(cluster, now),
            decision: "granted",
            attempt: Attempt::new(request),
            object: request.reference(),
            findings: [],
            exception: fields.collect(),
        })
    }
}
