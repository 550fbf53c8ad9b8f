//! A scan's result as data, and laid out for people.
//!
//! A program is a long-running workload that writes to objects. It is a controller if its rights show
//! that it is meant to, and then its fields are no drift. Argo CD's API does not show rights, so in a scan
//! through it a program's fields are undecided.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fmt::Write;

use serde::ser::SerializeStruct;
use serde::{Serialize, Serializer};
use serde_json::json;

use super::clusters::{self, SharedEdits};
use super::place::Place;
use super::unmanaged::{self, add_uncounted, add_unmanaged};
use crate::cli::output::aligned;
use crate::cli::output::drift::{add_gaps, add_warnings, own_doubt, provenance};
use crate::cli::output::listing::{Listing, Section};
use crate::commands::by_command::{by_command, is_bulk};
use crate::commands::scan::{ApplicationCoverage, Drifted, Elsewhere, Found, Program, Scan};
use crate::commands::{Outcome, listed};
use crate::json::text::{counted, printable, shell_word};
use crate::json::yaml;
use crate::kinds::Severity;

/// The most findings that are shown for one program, so that they do not crowd out people's edits.
const MAX_EXAMPLES: usize = 3;
const MAX_RULE_LINES: usize = 20;
/// A comment on a pull request has a size limit, and the table must leave room for the findings.
const MAX_ROWS_IN_COMMENT: usize = 50;

/// A fleet has thousands of Applications, and most are clean.
const MAX_ROWS_OF_FLEET: usize = 20;

/// One scan for each cluster.
#[derive(Default)]
pub struct Scans(pub Vec<(Place, Scan)>);

#[derive(Serialize)]
struct InContext<'a, T> {
    #[serde(flatten)]
    context: &'a Place,
    #[serde(flatten)]
    entry: &'a T,
}

impl Serialize for Scans {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut all = serializer.serialize_struct("Scans", 18)?;
        all.serialize_field("objects", &self.all(|scan| &scan.objects))?;
        all.serialize_field("unmanaged", &self.all(|scan| &scan.unmanaged))?;
        all.serialize_field("unmanagedExcepted", &self.all(|scan| &scan.uncounted.excepted))?;
        all.serialize_field("unknownMakers", &self.all(|scan| &scan.uncounted.unknown_makers))?;
        all.serialize_field("installed", &self.all(|scan| &scan.uncounted.installed))?;
        all.serialize_field("bootstrap", &self.all(|scan| &scan.uncounted.bootstrap))?;
        all.serialize_field("missing", &self.all(|scan| &scan.uncounted.missing))?;
        all.serialize_field("notSearched", &self.all(|scan| &scan.uncounted.not_searched))?;
        all.serialize_field("excepted", &self.all(|scan| &scan.excepted))?;
        all.serialize_field("exposed", &self.all(|scan| &scan.exposed))?;
        all.serialize_field("controllers", &self.all(|scan| &scan.controllers))?;
        let programs = self.0.iter().map(|(_, scan)| Program::all(&scan.objects, Found::program));
        let programs: Vec<_> = programs.collect();
        let each = self.0.iter().zip(&programs).flat_map(|((context, _), programs)| {
            programs.iter().map(move |entry| InContext { context, entry })
        });
        all.serialize_field("programs", &Vec::from_iter(each))?;
        all.serialize_field("undecided", &self.all(|scan| &scan.undecided))?;
        all.serialize_field("pending", &self.all(|scan| &scan.pending))?;
        all.serialize_field("clusters", &clusters::rows(&self.0))?;
        all.serialize_field("applications", &self.all(|scan| &scan.applications))?;
        all.serialize_field("elsewhere", &self.elsewhere())?;
        all.serialize_field("scanned", &self.sum(|scan| scan.scanned))?;
        all.serialize_field("notScanned", &self.all(|scan| &scan.not_scanned))?;
        all.serialize_field("notKnown", &clusters::unknown(&self.0))?;
        // The text tells of a failed login in its first line. JSON has no such line, so it is a warning.
        let mut warnings = self.warnings();
        for (context, scan) in &self.0 {
            let place = context.to_string();
            warnings.extend(scan.login_failure.iter().map(|it| format!("{it}{place}")));
        }
        all.serialize_field("warnings", &warnings)?;
        all.end()
    }
}

impl Scans {
    fn all<T>(&self, list: fn(&Scan) -> &Vec<T>) -> Vec<InContext<'_, T>> {
        let each = self.0.iter().flat_map(|(context, scan)| {
            list(scan).iter().map(move |entry| InContext { context, entry })
        });
        each.collect()
    }

    /// The Applications that deploy to other clusters, without those that another context's scan covered.
    pub fn elsewhere(&self) -> Vec<&Elsewhere> {
        let mut seen: HashSet<_> =
            self.0.iter().flat_map(|(_, scan)| &scan.applications).map(|it| &it.name).collect();
        self.0
            .iter()
            .flat_map(|(_, scan)| &scan.elsewhere)
            .filter(|it| seen.insert(&it.name))
            .collect()
    }

    pub fn sum(&self, count: fn(&Scan) -> usize) -> usize {
        self.0.iter().map(|(_, scan)| count(scan)).sum()
    }

    pub fn warnings(&self) -> Vec<String> {
        let each = self.0.iter().flat_map(|(context, scan)| {
            scan.warnings.iter().map(move |warning| format!("{warning}{context}"))
        });
        each.collect()
    }

    pub fn outcome(&self, fail_on: Severity) -> Outcome {
        let fails = |scan: &Scan| {
            scan.objects.iter().any(|it| it.worst() >= Some(fail_on))
                || scan.unmanaged.iter().any(|it| it.severity >= fail_on)
        };
        if self.sum(|scan| scan.not_scanned.len()) > 0 {
            Outcome::Incomplete
        } else if self.0.iter().any(|(_, scan)| fails(scan)) {
            Outcome::Found
        } else if self.0.iter().flat_map(|it| &it.1.undecided).any(|it| it.worst() >= Some(fail_on))
        {
            Outcome::Incomplete
        } else {
            Outcome::Clean
        }
    }

    /// Each with its name and context, the worst first.
    pub fn applications(&self) -> Vec<(String, ApplicationCoverage)> {
        let named = self.0.iter().flat_map(|(context, scan)| {
            (scan.applications.iter().cloned())
                .chain(unmanaged::coverage(&scan.unmanaged))
                .map(move |it| (format!("{}{context}", it.name), it))
        });
        let mut all = Vec::from_iter(named);
        all.sort_by_key(|(_, it)| it.rank());
        all
    }

    /// Whether the Applications without findings are too many to list.
    pub fn is_fleet(&self) -> bool {
        self.0.iter().any(|(place, _)| place.name().is_some())
            && self.sum(|scan| scan.applications.len()) > MAX_ROWS_OF_FLEET
    }

    /// The first lines, which say how objects were read and what they were compared with. There is one for
    /// each context only if they differ.
    pub fn heading(&self) -> Vec<String> {
        let scans = Vec::from_iter(self.0.iter().filter(|(_, scan)| !scan.baseline.is_empty()));
        if let [(_, first), rest @ ..] = scans.as_slice()
            && rest.iter().all(|(_, it)| it.baseline == first.baseline)
        {
            return vec![first.baseline.clone()];
        }
        let line = |(place, scan): &&(Place, Scan)| {
            format!("{}: {}", printable(place.name().unwrap_or_default()), scan.baseline)
        };
        scans.iter().map(line).collect()
    }

    fn table(&self, mut most: usize) -> Section {
        let (mut section, mut applications) = (Section::new("Applications"), self.applications());
        if self.is_fleet() {
            applications.retain(|(_, it)| it.findings > 0);
            most = MAX_ROWS_OF_FLEET;
        }
        let heading = ["NAME", "OBJECTS", "HIGH", "MEDIUM", "LOW", "OLDEST EDIT"].map(String::from);
        let row = |(name, it): &(String, ApplicationCoverage)| {
            let [high, medium, low] = Severity::ALL.map(|severity| {
                if it.is_unread() { "?".to_owned() } else { it.with(severity).to_string() }
            });
            let oldest = it.oldest_edit.map(|it| it.to_string()).unwrap_or_default();
            [name.clone(), it.judged.to_string(), high, medium, low, oldest]
        };
        let rows = applications
            .first()
            .map(|_| heading)
            .into_iter()
            .chain(applications.iter().take(most).map(row));
        for line in aligned(rows) {
            section.text(0, line);
        }
        if applications.len() > most {
            section.text(0, format!("and {} more", applications.len() - most));
        }
        section
    }

    pub fn listing(&self, is_for_comment: bool) -> Listing {
        let mut listing = Listing::new(self.summary()).headed(self.heading().join("\n"));
        listing.add(clusters::table(&self.0));
        listing.add(self.table(if is_for_comment { MAX_ROWS_IN_COMMENT } else { usize::MAX }));
        let shared = SharedEdits::of(&self.0);
        listing.add(shared.section());
        for (context, scan) in &self.0 {
            let place = context.to_string();
            let mut by_application = HashMap::<_, Vec<_>>::new();
            for entry in &scan.objects {
                by_application.entry(&entry.application).or_default().push(entry);
            }
            for entries in scan.applications.iter().filter_map(|it| by_application.get(&it.name)) {
                add_application(&mut listing, entries, &place, &shared);
            }
            for program in Program::all(&scan.objects, Found::program) {
                add_program(&mut listing, &program, &place);
            }
            add_unmanaged(&mut listing, &scan.unmanaged, &place);
            add_undecided(&mut listing, &scan.undecided, &place);
            add_controllers(&mut listing, &scan.controllers, &place);
            add_uncounted(&mut listing, scan, &place);
            add_gaps(&mut listing, &scan.not_scanned, &place);
        }
        let mut unknown = Section::new("Not known through Argo CD");
        for line in clusters::unknown(&self.0) {
            unknown.line('?', 0, line, "");
        }
        listing.add(unknown);
        add_elsewhere(&mut listing, &self.elsewhere());
        add_warnings(&mut listing, &self.warnings());
        listing
    }

    pub fn summary(&self) -> String {
        let (drifted, scanned) =
            (self.sum(|scan| scan.objects.len()), self.sum(|scan| scan.scanned));
        let (gaps, disabled) =
            (self.sum(|scan| scan.not_scanned.len()), self.sum(|scan| scan.disabled));
        let mut summary = if drifted > 0 {
            let findings = counted(self.sum(|scan| findings(&scan.objects)), "finding");
            format!(
                "{findings} in {drifted} of {}, hidden from Argo CD.",
                counted(scanned, "object")
            )
        } else if scanned + gaps + disabled + self.sum(|scan| scan.unmanaged.len()) == 0 {
            let is_through_argocd = self.0.iter().any(|(place, _)| place.cluster.is_some());
            let advice = if is_through_argocd { "" } else { " Try -A." };
            format!("No object here is managed by Argo CD.{advice}")
        } else if scanned + gaps + disabled == 0 {
            String::new()
        } else if gaps > 0 {
            format!("No hidden drift in the {} that could be scanned.", counted(scanned, "object"))
        } else {
            format!("No hidden drift in {}.", counted(scanned, "object"))
        };
        summary.push_str(&self.unmanaged_summary());
        let besides = [
            (self.sum(|scan| findings(&scan.excepted)), "edit", "under an exception"),
            (self.sum(|scan| findings(&scan.exposed)), "edit", "handed to Argo CD"),
            (self.sum(|scan| findings(&scan.pending)), "change", "awaiting a sync"),
            (self.sum(|scan| findings(&scan.controllers)), "field", "of controllers"),
            (disabled, "object", "in mode disabled"),
        ];
        let besides = besides.iter().filter(|(count, ..)| *count > 0);
        let besides: Vec<_> = besides
            .map(|(count, noun, state)| format!("{} {state}", counted(*count, noun)))
            .collect();
        if !besides.is_empty() {
            let _ = write!(summary, " Not counted: {}.", besides.join(", "));
        }
        let undecided = self.sum(|scan| findings(&scan.undecided));
        if undecided > 0 {
            let fields = counted(undecided, "field");
            let _ = write!(summary, " Undecided: {fields} of programs that may be controllers.");
        }
        if gaps > 0 {
            summary.push_str(" The scan is incomplete.");
        }
        summary.trim_start().to_owned()
    }

    /// It starts with a space, unless there is nothing to say.
    fn unmanaged_summary(&self) -> String {
        let is_searched = self.0.iter().any(|(_, scan)| scan.relations.is_some());
        let mut summary = match self.sum(|scan| scan.unmanaged.len()) {
            0 if !is_searched || self.sum(|scan| scan.scanned) == 0 => return String::new(),
            0 => " No unmanaged objects".to_owned(),
            count => format!(" {} that Git would not rebuild", counted(count, "object")),
        };
        let left_out = self.sum(|scan| scan.uncounted.not_searched.len());
        if left_out > 0 {
            let _ = write!(
                summary,
                ", apart from {} that could not be listed",
                counted(left_out, "kind")
            );
        }
        summary + "."
    }
}

fn findings<F>(entries: &[Drifted<F>]) -> usize {
    entries.iter().map(|entry| entry.findings.len()).sum()
}

/// Adds one Application's findings. Those of programs and those on several clusters have other sections.
fn add_application(
    listing: &mut Listing,
    entries: &[&Drifted],
    place: &str,
    shared: &SharedEdits<'_>,
) {
    let is_by_hand = |found: &&Found| found.program().is_none() && !shared.contains(found);
    let entries: Vec<_> =
        entries.iter().filter(|it| it.findings.iter().any(|it| is_by_hand(&it))).collect();
    let Some(first) = entries.first() else { return };
    let section = listing
        .section("Application", format!("{}{place} ({})", first.application, first.baseline));
    let all = entries
        .iter()
        .flat_map(|entry| entry.findings.iter().filter(is_by_hand).map(|it| (**entry, it)));
    let commands = by_command(all, |(_, Found { drift, .. })| {
        ((drift.user.as_deref(), drift.manager.as_deref()), drift.time)
    });
    let mut summed_up = HashSet::new();
    for command in commands.iter().filter(|it| is_bulk(it.iter().map(|(entry, _)| &entry.object))) {
        add_command(section, command);
        summed_up.extend(command.iter().map(|(_, found)| std::ptr::from_ref(*found)));
    }
    let is_listed =
        |found: &&Found| is_by_hand(found) && !summed_up.contains(&std::ptr::from_ref(*found));
    for entry in entries.iter().filter(|it| it.findings.iter().any(|it| is_listed(&it))) {
        let own_baseline = (entry.baseline != first.baseline).then(|| entry.baseline.to_string());
        section.line(' ', 0, &entry.object, &own_baseline.unwrap_or_default());
        let mut unsure = BTreeSet::new();
        for found in entry.findings.iter().filter(is_listed) {
            add_finding(section, found);
            unsure.extend(own_doubt(found));
        }
        for reason in unsure {
            section.line('?', 1, format!("Unsure, because {reason}."), "");
        }
    }
}

/// Sums up the many findings of one command, such as a `helm upgrade`: one line for each object, and one
/// for each severe finding.
fn add_command(section: &mut Section, command: &[(&Drifted, &Found)]) {
    let mut by_object = BTreeMap::<_, Vec<&Found>>::new();
    for (entry, found) in command {
        by_object.entry(&entry.object).or_default().push(found);
    }
    let Some((_, worst)) = command.iter().max_by_key(|(_, it)| it.drift.finding.severity) else {
        return;
    };
    let (findings, objects) =
        (counted(command.len(), "finding"), counted(by_object.len(), "object"));
    section.line(' ', 0, format!("One command: {findings} in {objects}"), &provenance(worst));
    for (object, all) in by_object {
        section.text(1, format!("{object}: {}", counted(all.len(), "finding")));
        for finding in
            all.iter().map(|it| &it.drift.finding).filter(|it| it.severity == Severity::High)
        {
            section.line(finding.change.symbol(), 2, &finding.path, Severity::High.as_str());
        }
    }
    section.text(1, "Name an object to see each of its findings.");
}

fn add_finding(section: &mut Section, found: &Found) {
    let finding = &found.drift.finding;
    if !found.lines.is_empty() {
        return section.changed_lines(
            finding.change,
            &finding.path,
            &found.lines,
            &provenance(found),
        );
    }
    section.change(finding.change, &finding.path, [None, found.live.as_ref()], &provenance(found));
}

fn add_program(listing: &mut Listing, program: &Program<'_>, place: &str) {
    let (findings, objects) =
        (counted(program.findings, "finding"), counted(program.objects, "object"));
    let section =
        listing.section("Program", format!("{}{place} ({findings} in {objects})", program.manager));
    let shown = program.found.get(..MAX_EXAMPLES).unwrap_or(&program.found);
    for of_object in shown.chunk_by(|a, b| a.0.object == b.0.object) {
        for (position, (entry, found)) in of_object.iter().enumerate() {
            if position == 0 {
                section.line(' ', 0, &entry.object, &format!("application {}", entry.application));
            }
            add_finding(section, found);
        }
    }
    if program.findings > shown.len() {
        section
            .text(0, format!("and {} more, which -o json lists", program.findings - shown.len()));
    }
    if !program.allow.is_empty() {
        let lacks_account = program.allow.iter().any(|rule| rule.users.is_none());
        let account = if lacks_account { ", with its account under `users`" } else { "" };
        section.text(
            0,
            format!("If it should write these, add this to a ClusterDriftPolicy{account}:"),
        );
        let rules = yaml::document(&json!({"allow": program.allow}));
        rules.lines().take(MAX_RULE_LINES).for_each(|line| section.text(1, line));
        if rules.lines().count() > MAX_RULE_LINES {
            section.text(1, "# -o json has the rest, under `programs`");
        }
    }
}

fn add_undecided(listing: &mut Listing, entries: &[Drifted], place: &str) {
    for Program { manager, findings, objects, found, .. } in
        Program::all(entries, |it| Some(it.drift.manager.as_deref().unwrap_or_default()))
    {
        let (fields, objects) = (counted(findings, "field"), counted(objects, "object"));
        let name = format!("{manager}{place} ({fields} in {objects}; it may be a controller)");
        let section = listing.section("Program", name);
        for (entry, found) in found.iter().take(MAX_EXAMPLES) {
            section.line(' ', 0, &entry.object, &format!("application {}", entry.application));
            add_finding(section, found);
        }
    }
}

fn add_controllers(listing: &mut Listing, entries: &[Drifted], place: &str) {
    if entries.is_empty() {
        return;
    }
    let section = listing.section("Controllers", format!("{place} (not counted)").trim_start());
    for Program { manager, findings, objects, .. } in
        Program::all(entries, |it| it.drift.manager.as_deref())
    {
        section.text(
            0,
            format!("{manager}: {} in {}", counted(findings, "field"), counted(objects, "object")),
        );
    }
}

fn add_elsewhere(listing: &mut Listing, applications: &[&Elsewhere]) {
    let mut by_cluster = BTreeMap::<_, Vec<_>>::new();
    for it in applications {
        by_cluster.entry((&it.destination, &it.scan_context)).or_default().push(it.name.as_str());
    }
    let mut section = Section::new("Deployed to other clusters");
    for ((destination, context), names) in by_cluster {
        let advice = match context {
            Some(context) => format!("scan with --context {}", shell_word(context)),
            None => "your kubeconfig has no context for it".to_owned(),
        };
        section.line(' ', 0, format!("{destination}: {}", listed(names)), &advice);
    }
    listing.add(section);
}
