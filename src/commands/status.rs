//! `driftlock status`: checks that the guard works, and finds the modes and exceptions in force.

mod guard;
mod modes;
mod registration;

use std::fmt::Display;

use jiff::Timestamp;
use kube::Client;
use serde::Serialize;

use self::modes::{Exception, Modes, NamespaceMode};
use self::registration::Registration;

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
}

impl Check {
    fn new(state: State, name: &'static str, detail: impl Display, remedy: impl Display) -> Self {
        Self { name, state, detail: detail.to_string(), remedy: remedy.to_string() }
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
    fn unknown(name: &'static str, error: impl Display, right: &str) -> Self {
        Self::new(State::Unknown, name, error, format!("Run this as a user who may {right}."))
    }
}

/// `named` is the namespace to probe, if the user has named one, and `own` is their context's.
pub async fn status(client: &Client, named: Option<&String>, own: &String) -> Status {
    let now = Timestamp::now();
    let mut checks = Vec::new();
    let registration = Registration::read(client, now, &mut checks).await;
    let namespaces = modes::read_namespaces(client, &mut checks).await;

    let guarded = (namespaces.iter()).filter(|(_, labels)| registration.guards(labels));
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
    }

    let modes = Modes::read(client, report.as_ref(), &mut checks).await;
    Status {
        namespaces: modes.of_namespaces(&namespaces, &registration, now, &mut checks),
        exceptions: modes.exceptions(now, &mut checks),
        checks,
    }
}
