//! `driftlock status`: checks that the guard works, and finds the modes and exceptions in force.
//!
//! The main check is the probe: a dry run that creates a ConfigMap. The guard answers it with a report on
//! itself, from which the later checks start.

mod argo;
mod guard;
mod modes;
mod registration;

use std::fmt::Display;

use http::StatusCode;
use jiff::Timestamp;
use kube::Client;
use serde::Serialize;

use self::modes::{Exception, Modes, NamespaceMode};
use self::registration::Registration;
use crate::cluster::ApiError;

#[derive(Serialize)]
pub struct Status {
    pub checks: Vec<Check>,
    pub namespaces: Vec<NamespaceMode>,
    pub exceptions: Vec<Exception>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Ok,
    Warning,
    Problem,
    /// It could not be checked.
    Unknown,
}

#[derive(Serialize)]
pub struct Check {
    pub name: &'static str,
    pub state: State,
    pub detail: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub remedy: String,
    /// The right that the user lacks for it.
    #[serde(skip)]
    lacking: Option<String>,
}

impl Check {
    fn new(state: State, name: &'static str, detail: impl Display, remedy: impl Display) -> Self {
        Self { name, state, detail: detail.to_string(), remedy: remedy.to_string(), lacking: None }
    }

    fn ok(name: &'static str, detail: impl Display) -> Self {
        Self::new(State::Ok, name, detail, "")
    }

    fn warning(name: &'static str, detail: impl Display, remedy: impl Display) -> Self {
        Self::new(State::Warning, name, detail, remedy)
    }

    fn problem(name: &'static str, detail: impl Display, remedy: impl Display) -> Self {
        Self::new(State::Problem, name, detail, remedy)
    }

    /// `right` completes "Run this as a user who may".
    fn unknown(name: &'static str, error: &ApiError, right: &str) -> Self {
        let check =
            Self::new(State::Unknown, name, error, format!("Run this as a user who may {right}."));
        // Checks that the user lacks a right for become one line. The probe keeps its own, since without
        // it nothing is known of the guard.
        let is_folded = error.is(StatusCode::FORBIDDEN) && name != "probe";
        Self { lacking: is_folded.then(|| right.to_owned()), ..check }
    }
}

/// Makes one line of all checks that the user lacks a right for.
fn fold_forbidden(checks: &mut Vec<Check>) {
    let (mut names, mut rights) = (Vec::new(), Vec::new());
    for check in checks.extract_if(.., |check| check.lacking.is_some()) {
        names.push(check.name);
        rights.extend(check.lacking);
    }
    names.dedup();
    if !names.is_empty() {
        let detail = format!("your rights do not let you check all of: {}", names.join(", "));
        let remedy = format!("For the rest, run this as a user who may {}.", rights.join(", "));
        checks.push(Check::new(State::Unknown, "rights", detail, remedy));
    }
}

/// `named` is the namespace to probe, if the user has named one, and `own` is their context's.
pub async fn status(client: &Client, named: Option<&String>, own: &String) -> Status {
    let now = Timestamp::now();
    let mut checks = Vec::new();
    let registration = Registration::read(client, now, &mut checks).await;
    let namespaces = modes::read_namespaces(client, named.unwrap_or(own), &mut checks).await;

    let guarded = (namespaces.iter()).filter(|(_, labels)| registration.guards(labels));
    // This is the user's own namespace if the webhook covers it, or else the first one that it covers.
    let usual = guarded.map(|(name, _)| name).min_by_key(|name| *name != own);
    let probed = named.or(usual).unwrap_or(own);
    let is_excluded = !registration.is_absent()
        && namespaces.get(probed).is_some_and(|it| !registration.guards(it));
    let report = if is_excluded {
        let detail = format!(
            "the namespace {probed} is excluded from the webhook, so its edits pass without the guard"
        );
        checks.push(Check::problem(
            "probe",
            detail,
            "Name another with -n, or see the chart's webhook.excludedNamespaces.",
        ));
        None
    } else {
        guard::probe(client, &registration, probed, &mut checks).await
    };
    if let Some(report) = &report {
        guard::check_report(client, report, now, &mut checks).await;
        checks.extend(guard::check_history(client, report).await);
        checks.extend(argo::check_coverage(client, report).await);
    }

    let modes = Modes::read(client, report.as_ref(), probed, &mut checks).await;
    let namespaces = modes.of_namespaces(&namespaces, &registration, now, &mut checks);
    let exceptions = modes.exceptions(now, &mut checks);
    fold_forbidden(&mut checks);
    Status { checks, namespaces, exceptions }
}
