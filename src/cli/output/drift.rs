//! The wording that `scan`, `fix`, `adopt` and `diff` share: for findings, warnings and gaps.
//!
//! A gap is something that could not be scanned, such as a kind that the user may not list. A leftover
//! is a field that was deleted in Git and that Kubernetes keeps.

use std::collections::BTreeMap;

use super::listing::{Listing, Section};
use crate::commands::Gap;
use crate::commands::scan::Found;
use crate::judge::{Origin, Unsure};

/// How many things with one reason for not being scanned are named in text.
const MAX_NAMED: usize = 8;

/// Such as `high, edit by alice@example.com with kubectl-set, 2027-01-05T17:02:11Z`.
pub fn provenance(found: &Found) -> String {
    let drift = &found.drift;
    let (origin, link) = match drift.origin {
        Origin::Edit => ("edit", " by"),
        Origin::Leftover => ("leftover", ", owned by"),
        Origin::Unknown => ("origin unknown", ", owned by"),
    };
    let user = if drift.origin == Origin::Leftover { None } else { drift.user.as_ref() };
    let author = match (user, &drift.manager) {
        (Some(user), Some(manager)) => format!("edit by {user} with {manager}"),
        (Some(user), None) => format!("edit by {user}"),
        (None, Some(manager)) => format!("{origin}{link} {manager}"),
        (None, None) => origin.to_owned(),
    };
    let time = drift.time.map(|time| format!(", {time}"));
    // A program's findings are listed apart, under its name, and are not also marked as unsure.
    let is_unsure = own_doubt(found).is_some() && found.program().is_none();
    let unsure = if is_unsure { ", unsure" } else { "" };
    format!("{}{unsure}, {author}{}", drift.finding.severity.as_str(), time.unwrap_or_default())
}

/// The main reason why the finding may be no drift. It skips the reasons that a scan through Argo CD
/// states once for all findings.
pub fn own_doubt(found: &Found) -> Option<&Unsure> {
    let is_general = |it: &&Unsure| matches!(it, Unsure::PoliciesOutOfSight | Unsure::UnreadSchema);
    found.drift.unsure.iter().find(|it| !is_general(it))
}

/// One line for each reason, since a user with few rights may be refused a hundred kinds.
pub fn gap_lines<'a>(gaps: impl Iterator<Item = &'a Gap>) -> impl Iterator<Item = String> {
    let mut by_reason = BTreeMap::<&str, Vec<String>>::new();
    for gap in gaps {
        by_reason.entry(&gap.reason).or_default().push(gap.extent.to_string());
    }
    by_reason.into_iter().map(|(reason, mut names)| {
        let more = names.len().saturating_sub(MAX_NAMED);
        names.truncate(MAX_NAMED);
        let more = if more > 0 { format!(" and {more} more") } else { String::new() };
        format!("{}{more}: {reason}", names.join(", "))
    })
}

pub fn add_gaps(listing: &mut Listing, gaps: &[Gap], place: &str) {
    if !gaps.is_empty() {
        add_lines(listing.section("Not scanned", place.trim_start()), '?', gap_lines(gaps.iter()));
    }
}

pub fn add_warnings(listing: &mut Listing, warnings: &[String]) {
    if !warnings.is_empty() {
        add_lines(listing.section("Warnings", ""), '!', warnings.iter().cloned());
    }
}

fn add_lines(section: &mut Section, symbol: char, lines: impl Iterator<Item = String>) {
    lines.for_each(|line| section.line(symbol, 0, line, ""));
}
