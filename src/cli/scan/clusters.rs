//! What a scan of several clusters says first: a row for each, and the edits that they share.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::Serialize;

use super::place::Place;
use crate::app_scan::Unknown;
use crate::cli::output::aligned;
use crate::cli::output::listing::Section;
use crate::commands::listed;
use crate::commands::scan::{Drifted, Found, Scan};
use crate::json::text::counted;
use crate::kinds::Severity;
use crate::object::ObjectRef;

type Scans = [(Place, Scan)];

/// One row of the table, and one entry of `clusters` in the JSON output.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterRow<'a> {
    pub name: &'a str,
    pub applications: usize,
    pub scanned: usize,
    pub severities: BTreeMap<Severity, usize>,
    /// How many things on this cluster could not be scanned.
    pub not_scanned: usize,
    /// Nothing of it could be scanned, so its zeros mean nothing.
    #[serde(skip)]
    pub is_unread: bool,
}

impl ClusterRow<'_> {
    /// The highest severity first.
    pub fn counts(&self) -> [usize; 3] {
        Severity::ALL.map(|it| self.severities.get(&it).copied().unwrap_or(0))
    }
}

/// The worst first. It is empty for a scan of the one current context.
pub fn rows(scans: &Scans) -> Vec<ClusterRow<'_>> {
    let mut rows = Vec::new();
    for (place, scan) in scans {
        let Some(name) = place.name() else { continue };
        let total = |severity| {
            let unmanaged = scan.unmanaged.iter().filter(|it| it.severity == severity).count();
            scan.applications.iter().map(|it| it.with(severity)).sum::<usize>() + unmanaged
        };
        rows.push(ClusterRow {
            name,
            applications: scan.applications.len(),
            scanned: scan.scanned,
            severities: Severity::ALL.map(|it| (it, total(it))).into(),
            not_scanned: scan.not_scanned.len(),
            is_unread: scan.scanned == 0 && !scan.not_scanned.is_empty(),
        });
    }
    rows.sort_by_key(|it| Reverse((it.counts(), it.not_scanned)));
    rows
}

pub fn table(scans: &Scans) -> Section {
    let (mut section, rows) = (Section::new("Clusters"), rows(scans));
    if rows.is_empty() {
        return section;
    }
    let heading = ["NAME", "APPLICATIONS", "OBJECTS", "HIGH", "MEDIUM", "LOW", "NOT SCANNED"];
    let cells = |row: &ClusterRow<'_>| {
        let count = |it: usize| if row.is_unread { "?".to_owned() } else { it.to_string() };
        let [high, medium, low] = row.counts().map(count);
        let [applications, objects, gaps] =
            [row.applications, row.scanned, row.not_scanned].map(|it| it.to_string());
        [row.name.to_owned(), applications, objects, high, medium, low, gaps]
    };
    for line in aligned([heading.map(String::from)].into_iter().chain(rows.iter().map(cells))) {
        section.text(0, line);
    }
    section
}

/// One edit, with each cluster that has it.
pub struct SharedEdit<'a> {
    /// The object and the finding of the first copy, which is shown for all of them.
    pub entry: &'a Drifted,
    pub found: &'a Found,
    pub copies: Vec<(&'a Place, &'a Drifted, &'a Found)>,
}

impl SharedEdit<'_> {
    /// Such as `on 3 clusters: eu, us, asia`.
    pub fn places(&self) -> String {
        let names = listed(self.copies.iter().filter_map(|(place, ..)| place.name()));
        format!("on {}: {names}", counted(self.copies.len(), "cluster"))
    }
}

/// The edits that give one field of one object the same value on several clusters.
pub struct SharedEdits<'a> {
    /// The worst first, and then the most widely spread.
    pub all: Vec<SharedEdit<'a>>,
    /// The addresses of all copies, so that each cluster's own list can leave them out.
    members: HashSet<*const Found>,
}

impl<'a> SharedEdits<'a> {
    pub fn of(scans: &'a Scans) -> Self {
        let mut by_edit = BTreeMap::<(&ObjectRef, String, _, _), SharedEdit<'_>>::new();
        for (place, scan) in scans.iter().filter(|(place, _)| place.name().is_some()) {
            for entry in &scan.objects {
                for found in entry.findings.iter().filter(|it| it.program().is_none()) {
                    let finding = &found.drift.finding;
                    // Of a large value, only the lines that differ are kept.
                    let lines = Vec::from_iter(found.lines.iter().map(|it| (it.line, &it.text)));
                    let value = (found.live.as_ref().map(ToString::to_string), lines);
                    let key = (&entry.object, finding.path.to_string(), finding.change, value);
                    let first = SharedEdit { entry, found, copies: Vec::new() };
                    by_edit.entry(key).or_insert(first).copies.push((place, entry, found));
                }
            }
        }
        let mut all = Vec::from_iter(by_edit.into_values().filter(|it| it.copies.len() > 1));
        all.sort_by_key(|it| Reverse((it.found.drift.finding.severity, it.copies.len())));
        let copies = all.iter().flat_map(|it| &it.copies);
        Self { members: copies.map(|(.., found)| std::ptr::from_ref(*found)).collect(), all }
    }

    pub fn contains(&self, found: &Found) -> bool {
        self.members.contains(&std::ptr::from_ref(found))
    }

    pub fn section(&self) -> Section {
        let mut section = Section::new("The same on several clusters");
        for edits in self.all.chunk_by(|a, b| a.entry.object == b.entry.object) {
            for (position, edit) in edits.iter().enumerate() {
                if position == 0 {
                    section.text(0, &edit.entry.object);
                }
                let finding = &edit.found.drift.finding;
                let copies = edit.copies.iter();
                let tools = listed(copies.filter_map(|(.., it)| it.drift.manager.as_deref()));
                let by = if tools.is_empty() { tools } else { format!(" by {tools},") };
                let remark = format!("{},{by} {}", finding.severity.as_str(), edit.places());
                let Found { live, lines, .. } = edit.found;
                if lines.is_empty() {
                    section.change(finding.change, &finding.path, [None, live.as_ref()], &remark);
                } else {
                    section.changed_lines(finding.change, &finding.path, lines, &remark);
                }
            }
        }
        section
    }
}

/// What Argo CD's API does not tell, each thing once for all clusters.
pub fn unknown(scans: &Scans) -> Vec<String> {
    let all: BTreeSet<_> = scans.iter().flat_map(|(_, scan)| &scan.unknown).collect();
    let (mut lines, mut kinds, mut projects) = (Vec::new(), Vec::new(), Vec::new());
    for unknown in all {
        match unknown {
            Unknown::Schema(kind) => kinds.push(kind.to_string()),
            Unknown::Unmanaged(project) => projects.push(project.as_str()),
            other => lines.push(other.to_string()),
        }
    }
    if !projects.is_empty() {
        lines.push(Unknown::Unmanaged(listed(projects)).to_string());
    }
    if !kinds.is_empty() {
        let kinds = listed(kinds.iter().map(String::as_str));
        lines.push(format!("the leftovers in kinds whose CRD no Application holds: {kinds}"));
    }
    lines
}
