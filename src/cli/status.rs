//! `driftlock status`

mod guard;
mod modes;
mod registration;

use std::fmt::{Display, Write};

use jiff::Timestamp;
use serde::Serialize;

use self::modes::{Exception, Modes, NamespaceMode};
use self::registration::Registration;
use super::Outcome;
use super::connection::ConnectionArgs;
use super::output::{BOLD, DIM, Format, GREEN, RED, YELLOW};
use crate::object::text::printable;

#[derive(clap::Args)]
#[command(
    after_help = "The probe is a dry run that creates a ConfigMap: in the namespace that -n \
    names, else in the context's if that is guarded, else in the first one that is."
)]
pub struct Args {
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    /// The form of the output
    output: Format,

    #[command(flatten)]
    connection: ConnectionArgs,
}

#[derive(Serialize)]
struct Status {
    checks: Vec<Check>,
    namespaces: Vec<NamespaceMode>,
    exceptions: Vec<Exception>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum State {
    Ok,
    Warning,
    Problem,
    /// It could not be checked.
    Unknown,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    state: State,
    detail: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    remedy: String,
}

impl Check {
    fn new(state: State, name: &'static str, detail: impl Display, remedy: impl Display) -> Self {
        Self {
            name,
            state,
            detail: detail.to_string(),
            remedy: remedy.to_string(),
        }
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
        Self::new(
            State::Unknown,
            name,
            error,
            format!("Run this as a user who may {right}."),
        )
    }
}

pub async fn run(args: &Args) -> anyhow::Result<Outcome> {
    let connection = args.connection.connect().await?;
    let (client, now) = (&connection.client, Timestamp::now());
    let mut checks = Vec::new();
    let registration = Registration::read(client, now, &mut checks).await;
    let namespaces = modes::read_namespaces(client, &mut checks).await;

    let guarded = (namespaces.iter()).filter(|(_, labels)| registration.guards(labels));
    let usual = guarded
        .map(|(name, _)| name)
        .min_by_key(|name| **name != connection.namespace);
    let probed = args
        .connection
        .namespace
        .as_ref()
        .or(usual)
        .unwrap_or(&connection.namespace);
    let is_excluded = !registration.is_absent()
        && namespaces
            .get(probed)
            .is_some_and(|it| !registration.guards(it));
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
    let status = Status {
        namespaces: modes.of_namespaces(&namespaces, &registration, now, &mut checks),
        exceptions: modes.exceptions(now, &mut checks),
        checks,
    };
    args.output.print(&status, || status.text())?;
    let outcomes = status.checks.iter().map(|check| match check.state {
        State::Ok | State::Warning => Outcome::Clean,
        State::Problem => Outcome::Found,
        State::Unknown => Outcome::Incomplete,
    });
    Ok(outcomes.max().unwrap_or(Outcome::Incomplete))
}

impl Status {
    fn text(&self) -> String {
        let mut text = String::new();
        for check in &self.checks {
            let (style, word) = match check.state {
                State::Ok => (GREEN, "ok"),
                State::Warning => (YELLOW, "warning"),
                State::Problem => (RED, "problem"),
                State::Unknown => (YELLOW, "unknown"),
            };
            let (name, detail) = (check.name, printable(&check.detail));
            let _ = writeln!(text, "{style}{word:9}{style:#}{name:17}{detail}");
            if !check.remedy.is_empty() {
                let _ = writeln!(text, "{:26}{DIM}{}{DIM:#}", "", printable(&check.remedy));
            }
        }
        let namespaces = self
            .namespaces
            .iter()
            .map(|it| [it.name.clone(), it.mode.to_owned(), it.source.clone()]);
        text += &table(["NAMESPACE", "MODE", "FROM"], namespaces);
        let exceptions = self
            .exceptions
            .iter()
            .map(|it| [it.title(), it.expires_at.to_string(), it.reason.clone()]);
        text + &table(["EXCEPTION", "EXPIRES", "REASON"], exceptions)
    }
}

fn table(heads: [&str; 3], rows: impl Iterator<Item = [String; 3]>) -> String {
    let rows: Vec<_> = rows
        .map(|row| row.map(|cell| printable(&cell).into_owned()))
        .collect();
    if rows.is_empty() {
        return String::new();
    }
    let [first, second] = [0, 1].map(|column| {
        let widths = rows.iter().map(|row| row[column].chars().count());
        widths.fold(heads[column].len(), usize::max) + 3
    });
    let line = |[a, b, c]: [&str; 3]| format!("{a:first$}{b:second$}{c}");
    let lines = rows
        .iter()
        .map(|row| line(row.each_ref().map(String::as_str)) + "\n");
    format!(
        "\n{BOLD}{}{BOLD:#}\n{}",
        line(heads),
        lines.collect::<String>()
    )
}
