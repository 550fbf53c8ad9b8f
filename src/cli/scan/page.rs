//! A scan as one HTML page that needs no network and runs no script.
//!
//! The template escapes all text. The filters are CSS rules: each choice has a number, each row has the
//! numbers that it matches as classes, and so no user's text reaches the style sheet.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{Display, Write};

use jiff::Timestamp;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::clusters::{self, ClusterRow, SharedEdits};
use super::place::Place;
use super::unmanaged::{NO_APPLICATION, also_needed, missing_sentence, what_happened, who_needs};
use super::view::Scans;
use crate::cli::log::view as log;
use crate::cli::output::drift::gap_lines;
use crate::cli::output::listing::MOST_LINES;
use crate::commands::log::Row;
use crate::commands::scan::{ApplicationCoverage, Drifted, Found};
use crate::history::State;
use crate::json::text::{counted, printable, shortened};
use crate::judge::unmanaged::Unmanaged;
use crate::judge::whole_second;
use crate::kinds::Severity;

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";
const MAX_VALUE_BYTES: usize = 400;
/// The most rows of Applications or findings in a scan of a fleet, which is one of many Applications in
/// named clusters. The filters get slow with many more.
const MAX_ROWS: usize = 1000;

/// The choices of one filter, each with its number.
struct Facet {
    id: &'static str,
    label: &'static str,
    choices: BTreeMap<String, usize>,
}

struct Facets {
    /// The Application, the severity and the user.
    all: [Facet; 3],
    /// The limit for one filter, since each choice is a rule that the browser tries on every row.
    most_choices: usize,
}

impl Facets {
    fn new(most_choices: usize) -> Self {
        let facet = |(id, label)| Facet { id, label, choices: BTreeMap::new() };
        let all = [("application", "Application"), ("severity", "Severity"), ("user", "User")];
        Self { all: all.map(facet), most_choices }
    }

    /// The CSS classes of a row, whose `owners` are pairs of an Application and a user. New values become
    /// choices of the filters.
    fn classes(&mut self, severity: Severity, owners: &[(String, &str)]) -> String {
        let mut classes = BTreeSet::new();
        for (application, user) in owners {
            for (facet, value) in self.all.iter_mut().zip([application, severity.as_str(), user]) {
                let next = facet.choices.len();
                if !value.is_empty() && next < self.most_choices {
                    facet.choices.entry(value.to_owned()).or_insert(next);
                }
                classes.extend(facet.choices.get(value).map(|it| format!(" {}-{it}", facet.id)));
            }
        }
        format!("row{}", String::from_iter(classes))
    }

    fn rules(&self) -> String {
        let mut rules = String::new();
        for Facet { id, choices, .. } in &self.all {
            for number in choices.values() {
                let _ = writeln!(
                    rules,
                    "form:has(#{id}-{number}:checked) ~ section .row:not(.{id}-{number}) {{ display: none }}"
                );
            }
        }
        rules
    }

    fn form(&self) -> Markup {
        let rank = |name: &str| Severity::ALL.iter().position(|it| it.as_str() == name);
        html! {
            form autocomplete="off" {
                @for Facet { id, label, choices } in &self.all {
                    @let mut choices = Vec::from_iter(choices);
                    @let () = choices.sort_by_key(|(name, _)| rank(name));
                    label {
                        (label)
                        select #(id) {
                            option { "All" }
                            @for (name, number) in choices { option id={ (id) "-" (number) } { (text(name)) } }
                        }
                    }
                }
            }
        }
    }
}

/// Escaping keeps markup out. This also keeps out what reorders or hides text.
fn text(value: impl Display) -> String {
    printable(&value.to_string()).into_owned()
}

fn age(time: Option<Timestamp>, now: Timestamp) -> Markup {
    let Some(time) = time.map(whole_second) else {
        return html! { span.quiet { "unknown" } };
    };
    let minutes = usize::try_from(now.duration_since(time).as_mins()).unwrap_or(0);
    let age = match minutes {
        0 => "< 1 minute".to_owned(),
        1..120 => counted(minutes, "minute"),
        120..2880 => counted(minutes / 60, "hour"),
        _ => counted(minutes / 1440, "day"),
    };
    html! { time datetime=(time) title=(time) { (age) } }
}

/// Shows an edit such as `+ spec.replicas`. The line may break after a dot, and not after the sign.
fn code(edit: &str) -> Markup {
    let edit = text(edit).replacen(' ', "\u{a0}", 1);
    html! { code { @for part in edit.split_inclusive('.') { (part) wbr; } } }
}

fn badge(severity: Severity) -> Markup {
    html! { span.badge.(severity.as_str()) { (severity.as_str()) } }
}

fn table(headings: &[&str], rows: &[Markup]) -> Markup {
    html! {
        table {
            thead { tr { @for heading in headings { th scope="col" { (heading) } } } }
            tbody { @for row in rows { (row) } }
        }
    }
}

pub fn page(scans: &Scans, now: Timestamp) -> String {
    let mut facets = Facets::new(if scans.is_fleet() { MAX_ROWS } else { usize::MAX });
    let (findings, history) = (findings(scans, &mut facets, now), history(scans, &mut facets, now));
    let unmanaged = unmanaged(scans, &mut facets, now);
    let uncounted = scans.0.iter().flat_map(|(_, scan)| {
        scan.uncounted.missing.iter().map(missing_sentence).chain(also_needed(scan))
    });
    let uncounted = Vec::from_iter(uncounted);
    let mut applications = scans.applications();
    if scans.is_fleet() {
        applications.retain(|(_, it)| it.findings > 0);
    }
    let applications =
        Vec::from_iter(applications.iter().map(|(name, it)| application(name, it, now)));
    let applications = shortened_rows(applications, scans);
    let clusters = Vec::from_iter(clusters::rows(&scans.0).iter().map(cluster));
    let total =
        |severity| scans.applications().iter().map(|(_, it)| it.with(severity)).sum::<usize>();
    let logs = || scans.0.iter().filter_map(|(_, scan)| scan.history.as_ref());
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "Hidden drift, " (now.strftime("%F")) }
                style { (PreEscaped(include_str!("page.css"))) (PreEscaped(facets.rules())) }
            }
            body {
                header {
                    h1 { "Hidden drift" }
                    p.summary { (scans.summary()) }
                    p.quiet {
                        "These are edits that Argo CD does not show and no sync repairs. Scanned with driftlock on "
                        (now.strftime("%F at %H:%M UTC")) "."
                    }
                    @for (_, scan) in &scans.0 { @if !scan.place.is_empty() { p.quiet { (text(&scan.place)) } } }
                    // Only the first two sentences are kept: the way to the objects, and the baseline.
                    @for line in scans.heading() { p.quiet { (text(String::from_iter(line.lines().take(1).flat_map(|it| it.split_inclusive(". ").take(2))))) } }
                }
                ul.totals {
                    @for severity in Severity::ALL {
                        li.(severity.as_str()).zero[total(severity) == 0] { b { (total(severity)) } (severity.as_str()) " severity" }
                    }
                    li { b { (scans.sum(|it| it.scanned)) } "objects scanned" }
                }
                @if !clusters.is_empty() {
                    section #clusters {
                        h2 { "Clusters" }
                        (table(&["Cluster", "Applications", "Objects", "High", "Medium", "Low", "Not scanned"], &clusters))
                    }
                }
                (caveats(scans))
                section #applications {
                    h2 { "Applications" @if scans.is_fleet() { " with findings" } }
                    (table(&["Application", "Objects", "High", "Medium", "Low", "Oldest edit"], &applications))
                }
                @if !findings.is_empty() || !unmanaged.is_empty() || !history.is_empty() { (facets.form()) }
                section #findings {
                    h2 { "Findings" }
                    @if findings.is_empty() { p { "There are none." } }
                    @else { (table(&["Severity", "Object and field", "Application", "Author", "Age", "State"], &findings)) }
                }
                @if !unmanaged.is_empty() {
                    section #unmanaged {
                        h2 { "Not in Git" }
                        (table(&["Severity", "Object", "Application", "Author", "Age", "State"], &unmanaged))
                    }
                }
                @if !uncounted.is_empty() {
                    section #rebuild {
                        h2 { "A rebuild also needs" }
                        ul { @for line in &uncounted { li { (text(line)) } } }
                    }
                }
                @if logs().next().is_some() {
                    section #history {
                        h2 { "History" }
                        @if history.is_empty() { p { "The guard has seen no edits." } }
                        @else { (table(&["Severity", "Object and field", "Application", "Author", "Age", "State"], &history)) }
                        @for loss in logs().flat_map(|it| &it.dropped) { p.quiet { (text(log::dropped(loss))) } }
                    }
                }
            }
        }
    };
    page.into_string() + "\n"
}

fn caveats(scans: &Scans) -> Markup {
    let gaps = scans.0.iter().flat_map(|(context, scan)| {
        let lines = gap_lines(scan.not_scanned.iter().chain(&scan.uncounted.not_searched));
        lines.map(move |line| format!("Not scanned{context}: {line}"))
    });
    let unknown = clusters::unknown(&scans.0).into_iter();
    let gaps = gaps.chain(unknown.map(|it| format!("Not known through Argo CD: {it}")));
    let elsewhere = scans
        .elsewhere()
        .into_iter()
        .map(|it| format!("Not in this cluster: {} deploys to {}", it.name, it.destination));
    let unread =
        scans.0.iter().flat_map(|(_, scan)| &scan.history).flat_map(|it| it.warnings.clone());
    let lines = Vec::from_iter(gaps.chain(scans.warnings()).chain(unread).chain(elsewhere));
    html! {
        @if !lines.is_empty() {
            aside { h2 { "What this page does not cover" } ul { @for line in lines { li { (text(line)) } } } }
        }
    }
}

fn shortened_rows(mut rows: Vec<Markup>, scans: &Scans) -> Vec<Markup> {
    if scans.is_fleet() && rows.len() > MAX_ROWS {
        let more = rows.len() - MAX_ROWS;
        rows.truncate(MAX_ROWS);
        rows.push(more_row(more));
    }
    rows
}

fn more_row(count: usize) -> Markup {
    html! { tr { td.quiet colspan="6" { "and " (count) " more: select fewer Applications, or use -o json" } } }
}

fn counts(counts: [usize; 3], is_unread: bool) -> Markup {
    html! {
        @for ((severity, label), count) in Severity::ALL.into_iter().zip(["High", "Medium", "Low"]).zip(counts) {
            td data-label=(label) {
                @if is_unread { "?" }
                @else if count == 0 { span.quiet { "0" } }
                @else { span.badge.(severity.as_str()) { (count) } }
            }
        }
    }
}

fn cluster(row: &ClusterRow<'_>) -> Markup {
    html! {
        tr {
            th scope="row" { (text(row.name)) }
            td data-label="Applications" { (row.applications) }
            td data-label="Objects" { (row.scanned) }
            (counts(row.counts(), row.is_unread))
            td data-label="Not scanned" { span.quiet[row.not_scanned == 0] { (row.not_scanned) } }
        }
    }
}

fn application(name: &str, covered: &ApplicationCoverage, now: Timestamp) -> Markup {
    html! {
        tr {
            th scope="row" { (text(name)) }
            td data-label="Objects" { (covered.judged) }
            (counts(Severity::ALL.map(|it| covered.with(it)), covered.is_unread()))
            td data-label="Oldest edit" {
                @if covered.findings == 0 { span.quiet { "none" } } @else { (age(covered.oldest_edit, now)) }
            }
        }
    }
}

/// One row of the findings.
struct FindingRow<'a> {
    /// Its Application, or else the clusters that share it.
    label: String,
    /// Each Application that has it, with the user who made it there.
    owners: Vec<(String, &'a str)>,
    entry: &'a Drifted,
    found: &'a Found,
    state: &'a str,
}

fn owner<'a>(place: &Place, entry: &Drifted, found: &'a Found) -> (String, &'a str) {
    (format!("{}{place}", entry.application), found.drift.user.as_deref().unwrap_or("unknown"))
}

fn findings(scans: &Scans, facets: &mut Facets, now: Timestamp) -> Vec<Markup> {
    let mut all = Vec::new();
    let shared = SharedEdits::of(&scans.0);
    for edit in &shared.all {
        let owners = edit.copies.iter().map(|(place, entry, it)| owner(place, entry, it)).collect();
        let (label, entry, found) = (edit.places(), edit.entry, edit.found);
        all.push(FindingRow { label, owners, entry, found, state: "live" });
    }
    for (context, scan) in &scans.0 {
        let lists = [
            (&scan.objects, "live"),
            (&scan.excepted, "under an exception"),
            (&scan.exposed, "handed to Argo CD"),
            (&scan.undecided, "may be a controller's"),
        ];
        for (entry, state) in
            lists.into_iter().flat_map(|(list, state)| list.iter().map(move |it| (it, state)))
        {
            for found in entry.findings.iter().filter(|it| !shared.contains(it)) {
                let owner = owner(context, entry, found);
                let label = owner.0.clone();
                all.push(FindingRow { label, owners: vec![owner], entry, found, state });
            }
        }
    }
    all.sort_by_key(|it| Reverse(it.found.drift.finding.severity));
    let more = if scans.is_fleet() { all.len().saturating_sub(MAX_ROWS) } else { 0 };
    all.truncate(all.len() - more);
    let row = |FindingRow { label, owners, entry, found, state }: FindingRow<'_>| {
        let Found { drift, live, lines } = found;
        let finding = &drift.finding;
        html! {
            tr class=(facets.classes(finding.severity, &owners)) {
                td { (badge(finding.severity)) }
                td.edit {
                    b { (entry.object) }
                    (code(&format!("{} {}", finding.change.symbol(), finding.path)))
                    @for line in lines.iter().take(MOST_LINES) {
                        code.quiet { (text(format!("{} {}: {}", line.change.symbol(), line.line, line.text))) }
                    }
                    @if let (Some(value), []) = (live, lines.as_slice()) { code.quiet { (text(shortened(&value.to_string(), MAX_VALUE_BYTES))) } }
                }
                td data-label="Application" { (text(&label)) }
                td data-label="Author" {
                    (text(drift.user.as_deref().unwrap_or("unknown")))
                    @if let Some(manager) = &drift.manager { small { "with " (text(manager)) } }
                }
                td data-label="Age" { (age(drift.time, now)) }
                td data-label="State" { span.state.live[state == "live"] { (state) } }
            }
        }
    };
    all.into_iter().map(row).chain((more > 0).then(|| more_row(more))).collect()
}

fn unmanaged(scans: &Scans, facets: &mut Facets, now: Timestamp) -> Vec<Markup> {
    let all = scans.0.iter().flat_map(|(context, scan)| {
        let application = format!("{NO_APPLICATION}{context}");
        scan.unmanaged.iter().map(move |it| (application.clone(), it))
    });
    let row = |(application, found): (String, &Unmanaged)| {
        let user = found.user.as_deref().unwrap_or("unknown");
        html! {
            tr class=(facets.classes(found.severity, &[(application.clone(), user)])) {
                td { (badge(found.severity)) }
                td.edit {
                    b { (found.object) }
                    @for path in &found.paths { (code(&format!("~ {path}"))) }
                    @if !found.needed_by.is_empty() { small { (who_needs(&found.needed_by)) " it." } }
                }
                td data-label="Application" { (text(&application)) }
                td data-label="Author" {
                    (text(user))
                    @if let Some(manager) = &found.manager { small { "with " (text(manager)) } }
                }
                td data-label="Age" { (age(found.time, now)) }
                td data-label="State" { span.state.live { "live" } small { (what_happened(found)) } }
            }
        }
    };
    all.map(row).collect()
}

/// The newest first.
fn history(scans: &Scans, facets: &mut Facets, now: Timestamp) -> Vec<Markup> {
    let rows = scans.0.iter().flat_map(|(context, scan)| {
        scan.history.iter().flat_map(|it| &it.entries).map(move |it| (context.to_string(), it))
    });
    let mut rows = Vec::from_iter(rows);
    rows.sort_by_key(|(_, row)| Reverse(row.entry.time));
    let row = |(context, row): (String, &Row)| {
        let (entry, (state, detail)) = (&row.entry, log::state_and_detail(row));
        let application =
            entry.application.as_ref().map(|it| format!("{it}{context}")).unwrap_or_default();
        html! {
            tr class=(facets.classes(entry.finding.severity, &[(application.clone(), &entry.user)])) {
                td { @if !entry.is_grant() { (badge(entry.finding.severity)) } }
                td.edit { b { (entry.object) } (code(&log::edit(entry))) }
                td data-label="Application" { (text(&application)) }
                td data-label="Author" {
                    (text(log::author(entry)))
                    @if entry.count > 1 { small { (entry.count) " times" } }
                }
                td data-label="Age" { (age(Some(entry.time), now)) }
                td data-label="State" {
                    span.state.live[entry.state == State::Live] { (state) }
                    @if let Some(detail) = detail { small { (text(detail)) } }
                }
            }
        }
    };
    rows.into_iter().map(row).collect()
}
