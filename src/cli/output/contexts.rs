//! Prints one command's results for several kubeconfig contexts. One that fails does not hide the others.

use serde::Serialize;
use serde_json::json;

use super::{BOLD, Format, RED};
use crate::commands::Outcome;
use crate::json::text::printable;

#[derive(Serialize)]
struct InContext<'a, T> {
    context: &'a str,
    #[serde(flatten)]
    result: Option<&'a T>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

/// Returns the worst outcome.
pub fn print<T: Serialize>(
    format: Format,
    results: &[(String, anyhow::Result<T>)],
    text: impl Fn(&T) -> String,
    outcome: impl Fn(&T) -> Outcome,
) -> anyhow::Result<Outcome> {
    let entries = Vec::from_iter(results.iter().map(|(context, result)| InContext {
        context,
        result: result.as_ref().ok(),
        error: result.as_ref().err().map(|error| format!("{error:#}")),
    }));
    let section = |entry: &InContext<'_, T>| {
        let error = printable(entry.error.as_deref().unwrap_or_default());
        let body = entry.result.map_or_else(|| format!("{RED}error{RED:#}: {error}\n"), &text);
        format!("{BOLD}Context {}{BOLD:#}\n{body}", printable(entry.context))
    };
    let sections = || Vec::from_iter(entries.iter().map(section)).join("\n");
    format.print(&json!({"contexts": entries}), sections)?;
    let outcomes = entries.iter().map(|it| it.result.map_or(Outcome::Incomplete, &outcome));
    Ok(outcomes.max().unwrap_or(Outcome::Incomplete))
}
