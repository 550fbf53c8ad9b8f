//! The text of `driftlock log`: the edits that the guard has seen, and what became of each.
//!
//! An entry for which `is_grant` holds is no edit. It says that somebody took an exception.

use std::collections::BTreeMap;
use std::fmt::Write;

use anstyle::Style;

use crate::cli::output::wrap::wrapped;
use crate::cli::output::{BOLD, DIM};
use crate::commands::by_command::{by_command, is_bulk};
use crate::commands::log::{DroppedEdits, Log, Row};
use crate::commands::place;
use crate::history::{EndedBy, Ending, Entry, State};
use crate::json::text::{counted, printable};
use crate::judge::whole_second;

/// Lines that fit a width.
struct Lines {
    text: String,
    width: usize,
}

impl Lines {
    fn add(&mut self, indent: usize, style: Style, text: &str) {
        let text = printable(text);
        let parts = wrapped(&text, self.width.saturating_sub(indent + 2));
        for (position, part) in parts.into_iter().enumerate() {
            let indent = if position == 0 { indent } else { indent + 2 };
            let _ = writeln!(self.text, "{:indent$}{style}{part}{style:#}", "");
        }
    }

    fn add_with_remark(&mut self, indent: usize, text: &str, remark: &str) {
        let (text, remark) = (printable(text), printable(remark));
        if indent + text.chars().count() + remark.chars().count() + "  ()".len() <= self.width {
            let _ = writeln!(self.text, "{:indent$}{text}  {DIM}({remark}){DIM:#}", "");
        } else {
            self.add(indent, Style::new(), &text);
            self.add(indent + 2, DIM, &format!("({remark})"));
        }
    }
}

/// One paragraph for each command, such as a `helm upgrade`: the edits that one writer made at one time.
pub fn text(log: &Log, width: usize) -> String {
    let mut lines = Lines { text: String::new(), width };
    let commands = by_command(&log.entries, |Row { entry, .. }: &Row| {
        ((Some(entry.user.as_str()), entry.manager.as_deref()), Some(entry.time))
    });
    for rows in &commands {
        add_command(&mut lines, rows);
    }
    // A history that has warnings or ran out of room may lack edits, so it cannot say that there are none.
    if commands.is_empty() && log.warnings.is_empty() && log.dropped.is_empty() {
        lines.text.push_str("No edits.\n");
    }
    for loss in &log.dropped {
        lines.add(0, Style::new(), &dropped(loss));
    }
    lines.text
}

fn add_command(lines: &mut Lines, rows: &[&Row]) {
    let Some(Row { entry: first, .. }) = rows.first() else { return };
    if !lines.text.is_empty() {
        lines.text.push('\n');
    }
    let manager = first.manager.as_ref().map(|it| format!(" with {it}")).unwrap_or_default();
    lines.add(0, BOLD, &format!("{}  {}{manager}", whole_second(first.time), author(first)));
    // Many edits to several objects are summed up in one line for each object.
    let is_bulk = is_bulk(rows.iter().map(|it| &it.entry.object));
    let mut by_object = BTreeMap::<_, Vec<&Row>>::new();
    for row in rows {
        by_object.entry(&row.entry.object).or_default().push(row);
    }
    for (object, rows) in by_object {
        match rows.as_slice() {
            [row] if row.entry.finding.path.is_empty() => {
                lines.add_with_remark(2, &format!("{object}: {}", edit(&row.entry)), &remark(row));
            }
            _ if is_bulk => {
                let edits = counted(rows.len(), "edit");
                lines.add_with_remark(2, &format!("{object}: {edits}"), &summed_remark(&rows));
            }
            _ => {
                lines.add(2, Style::new(), &object.to_string());
                for row in rows {
                    lines.add_with_remark(4, &edit(&row.entry), &remark(row));
                }
            }
        }
    }
    if is_bulk && rows.iter().any(|it| !it.entry.finding.path.is_empty()) {
        lines.add(2, DIM, "Name an object to see each of its edits.");
    }
}

fn remark(row: &Row) -> String {
    let entry = &row.entry;
    let severity = if entry.is_grant() {
        String::new()
    } else {
        format!("{}, ", entry.finding.severity.as_str())
    };
    match state_and_detail(row) {
        ("denied", _) => format!("{severity}{}", decision(entry)),
        (state, None) => format!("{severity}{}, {state}", decision(entry)),
        (state, Some(detail)) => format!("{severity}{}, {state}: {detail}", decision(entry)),
    }
}

/// The worst severity, and how many edits are in each state.
fn summed_remark(rows: &[&Row]) -> String {
    let mut states = BTreeMap::<_, usize>::new();
    for row in rows {
        *states.entry(state_and_detail(row).0).or_default() += 1;
    }
    let worst = rows.iter().map(|it| it.entry.finding.severity).max().unwrap_or_default();
    let states = Vec::from_iter(states.iter().map(|(state, count)| format!("{count} {state}")));
    format!("{}, {}", worst.as_str(), states.join(", "))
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
        // An Application lists the object, and somebody made it again without Argo CD's tracking mark.
        _ if entry.finding.unmanaged && entry.application.is_some() => {
            "created without its mark".to_owned()
        }
        _ if entry.finding.path.is_empty() => entry.finding.change.as_str().to_owned(),
        _ => format!("{} {}", entry.finding.change.symbol(), entry.finding.path),
    }
}

fn decision(entry: &Entry) -> String {
    match entry.count {
        1 => entry.decision.as_str().to_owned(),
        count => format!("{} x{count}", entry.decision.as_str()),
    }
}

/// `is_checked` says whether the entry was compared with the live object just now.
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
