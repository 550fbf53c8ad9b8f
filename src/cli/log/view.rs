//! The history, in words.

use std::fmt::Write;

use crate::cli::output::{BOLD, aligned};
use crate::commands::log::{DroppedEdits, Log, Row};
use crate::commands::place;
use crate::history::{EndedBy, Ending, Entry, State};
use crate::json::text::{counted, printable};
use crate::judge::whole_second;

pub fn text(log: &Log) -> String {
    let heading =
        ["TIME", "USER", "OBJECT", "EDIT", "SEVERITY", "DECISION", "STATE"].map(String::from);
    let row = |row: &Row| {
        let entry = &row.entry;
        let severity = if entry.is_grant() { "" } else { entry.finding.severity.as_str() };
        [
            whole_second(entry.time).to_string(),
            author(entry),
            entry.object.to_string(),
            edit(entry),
            severity.to_owned(),
            decision(entry),
            state(row),
        ]
    };
    let mut out = String::new();
    match aligned([heading].into_iter().chain(log.entries.iter().map(row))).as_slice() {
        [heading, rows @ ..] if !rows.is_empty() => {
            let _ = writeln!(out, "{BOLD}{heading}{BOLD:#}\n{}", rows.join("\n"));
        }
        // A history that cannot be read or written may well lack some.
        _ if !log.warnings.is_empty() || !log.dropped.is_empty() => {}
        _ => out.push_str("No edits.\n"),
    }
    for loss in &log.dropped {
        let _ = writeln!(out, "{}", printable(&dropped(loss)));
    }
    out
}

pub fn dropped(DroppedEdits { namespace, user, dropped }: &DroppedEdits) -> String {
    let edits = counted(dropped.count.try_into().unwrap_or(usize::MAX), "edit");
    format!(
        "The history of {} had no room for {edits} by {user}. The guard's records have them.",
        place(namespace)
    )
}

pub fn author(entry: &Entry) -> String {
    format!("{}{}", entry.user, if entry.via.is_some() { " (in Argo CD)" } else { "" })
}

pub fn edit(entry: &Entry) -> String {
    match &entry.exception {
        Some(grant) if entry.is_grant() => format!("exception: {}", grant.reason),
        _ if entry.finding.path.is_empty() => entry.finding.change.as_str().to_owned(),
        _ => format!("{} {}", entry.finding.change.symbol(), entry.finding.path),
    }
}

pub fn decision(entry: &Entry) -> String {
    match entry.count {
        1 => entry.decision.as_str().to_owned(),
        count => format!("{} x{count}", entry.decision.as_str()),
    }
}

pub fn state(row: &Row) -> String {
    let (word, detail) = state_and_detail(row);
    detail.map_or_else(|| word.to_owned(), |it| format!("{word} ({it})"))
}

pub fn state_and_detail(Row { entry, is_checked }: &Row) -> (&'static str, Option<String>) {
    let undone = |Ending { time, by, user, .. }: &Ending| {
        let (user, time) = (user.as_deref().unwrap_or_default(), whole_second(*time));
        Some(match (*by)? {
            EndedBy::Edit => format!("undone by {user}, {time}"),
            EndedBy::Fix => format!("undone by {user} with fix, {time}"),
            EndedBy::Sync => format!("undone by a sync, {time}"),
        })
    };
    let grant = if entry.is_grant() { entry.exception.as_ref() } else { None };
    match (entry.state, grant, &entry.ended) {
        (State::Denied, ..) => ("denied", None),
        (State::Attempted, ..) => ("not checked", None),
        (State::Live, Some(grant), _) => ("in force", Some(format!("until {}", grant.expires_at))),
        (State::Gone, Some(_), Some(end)) => ("ended", Some(whole_second(end.time).to_string())),
        (State::Live, ..) => ("live", (!is_checked).then(|| "as the guard last knew".to_owned())),
        (State::Gone, _, ending) => ("gone", ending.as_ref().and_then(undone)),
        (State::InGit, ..) => ("in Git", None),
    }
}
