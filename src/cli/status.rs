//! `driftlock status`: prints the checks of the guard, each namespace's mode and the exceptions in force.

use std::fmt::Write;

use super::connection::{ClusterArgs, ContextArgs};
use super::output::{BOLD, DIM, Format, GREEN, RED, YELLOW, contexts};
use crate::commands::Outcome;
use crate::commands::status::{State, Status, status};
use crate::json::text::printable;

#[derive(clap::Args)]
#[command(
    after_help = "The probe is a dry run that creates a ConfigMap: in the namespace that -n \
    names, else in the context's if that is guarded, else in the first one that is."
)]
pub struct Args {
    #[arg(short, long, value_name = "FORMAT", default_value = "text", value_parser = Format::among(&["text", "json", "yaml"]))]
    /// The form of the output
    output: Format,

    #[command(flatten)]
    contexts: ContextArgs,

    /// The namespace [default: the context's]
    #[arg(short, long, help_heading = "Cluster")]
    namespace: Option<String>,
}

pub async fn run(args: &Args) -> anyhow::Result<Outcome> {
    let check = async |cluster: ClusterArgs| {
        let connection = cluster.connect().await?;
        let namespace = args.namespace.as_ref();
        Ok(status(&connection.client, namespace, namespace.unwrap_or(&connection.namespace)).await)
    };
    if args.contexts.are_several() {
        let results = args.contexts.each(false, check).await?;
        return contexts::print(args.output, &results, text, outcome);
    }
    let status = check(args.contexts.first()).await?;
    args.output.print(&status, || text(&status))?;
    Ok(outcome(&status))
}

fn outcome(status: &Status) -> Outcome {
    let outcomes = status.checks.iter().map(|check| match check.state {
        State::Ok | State::Warning => Outcome::Clean,
        State::Problem => Outcome::Found,
        State::Unknown => Outcome::Incomplete,
    });
    outcomes.max().unwrap_or(Outcome::Incomplete)
}

fn text(status: &Status) -> String {
    let mut text = String::new();
    for check in &status.checks {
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
    let namespaces =
        status.namespaces.iter().map(|it| [it.name.clone(), it.mode.to_owned(), it.source.clone()]);
    text += &table(["NAMESPACE", "MODE", "FROM"], namespaces);
    let exceptions = status
        .exceptions
        .iter()
        .map(|it| [it.title(), it.expires_at.to_string(), it.reason.clone()]);
    text + &table(["EXCEPTION", "EXPIRES", "REASON"], exceptions)
}

fn table(heads: [&str; 3], rows: impl Iterator<Item = [String; 3]>) -> String {
    let rows: Vec<_> = rows.map(|row| row.map(|cell| printable(&cell).into_owned())).collect();
    if rows.is_empty() {
        return String::new();
    }
    let [first, second] = [0, 1].map(|column| {
        let widths = rows.iter().map(|row| row[column].chars().count());
        widths.fold(heads[column].len(), usize::max) + 3
    });
    let line = |[a, b, c]: [&str; 3]| format!("{a:first$}{b:second$}{c}");
    let lines = rows.iter().map(|row| line(row.each_ref().map(String::as_str)) + "\n");
    format!("\n{BOLD}{}{BOLD:#}\n{}", line(heads), lines.collect::<String>())
}
