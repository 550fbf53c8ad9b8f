//! The parts of a scan's text about what a rebuild from Git would lack.
//!
//! An unmanaged object is one that a person made and that belongs to no Application. Other things, such
//! as Helm releases, are named too, but are "not counted": they do not affect the exit status.

use std::collections::BTreeMap;
use std::fmt::Write;

use crate::argo::AppName;
use crate::cli::output::listing::{Listing, Section};
use crate::commands::listed;
use crate::commands::scan::{ApplicationCoverage, Installed, Scan};
use crate::json::text::counted;
use crate::judge::author::InstallerTool;
use crate::judge::unmanaged::{Cause, Missing, Unmanaged};
use crate::kinds::Severity;
use crate::object::ObjectRef;

/// What an unmanaged object shows in the column for the Application.
pub const NO_APPLICATION: &str = "(unmanaged)";

/// The most objects that are named of those that one command made. Those that a managed object needs
/// are always named.
const MAX_IN_GROUP: usize = 8;
const MAX_NAMED: usize = 3;

/// The row that the unmanaged objects have in the table of Applications.
pub fn coverage(all: &[Unmanaged]) -> Option<ApplicationCoverage> {
    let count = |severity| (severity, all.iter().filter(|it| it.severity == severity).count());
    all.first().map(|_| ApplicationCoverage {
        name: AppName::new(NO_APPLICATION),
        listed: None,
        judged: all.len(),
        findings: all.len(),
        severities: Severity::ALL.map(count).into(),
        oldest_edit: all.iter().filter_map(|it| it.time).min(),
    })
}

/// Such as `made by hand`.
pub fn what_happened(found: &Unmanaged) -> String {
    let application = found.application.as_ref();
    match (found.cause, application) {
        (Cause::Created, _) => "made by hand".to_owned(),
        (Cause::Recreated, Some(name)) => format!("made without the mark of application {name}"),
        (Cause::Recreated, None) => "made without its mark".to_owned(),
        (Cause::LeftBehind, Some(name)) => format!("left by the deleted application {name}"),
        (Cause::LeftBehind, None) => "left by a deleted application".to_owned(),
        // A scaling has this severity only if it was to zero.
        (Cause::Scaled, _) if found.severity == Severity::High => "scaled to 0".to_owned(),
        (Cause::Scaled, _) => "scaled by hand".to_owned(),
        (Cause::Edited, _) => "edited by hand".to_owned(),
    }
}

/// Such as `made by alice@example.com with kubectl-create, 2027-01-05T17:02:11Z`.
pub fn provenance(found: &Unmanaged) -> String {
    let mut text = what_happened(found);
    if found.cause == Cause::LeftBehind {
        return text;
    }
    if let Some(user) = &found.user {
        let _ = write!(text, " by {user}");
        text = text.replacen("by hand by", "by", 1);
    }
    if let Some(manager) = &found.manager {
        let _ = write!(text, " with {manager}");
    }
    if let Some(time) = found.time {
        let _ = write!(text, ", {time}");
    }
    text
}

/// Such as `Deployment shop/web needs`.
pub fn who_needs(needed_by: &[ObjectRef]) -> String {
    let named = Vec::from_iter(needed_by.iter().take(MAX_NAMED).map(ObjectRef::to_string));
    match needed_by.len() {
        1 => format!("{} needs", named.join("")),
        count if count > MAX_NAMED => {
            format!("{} and {} more need", named.join(", "), count - MAX_NAMED)
        }
        _ => format!("{} need", named.join(" and ")),
    }
}

pub fn add_unmanaged(listing: &mut Listing, all: &[Unmanaged], place: &str) {
    if all.is_empty() {
        return;
    }
    let section = listing.section("Not in Git", place.trim_start());
    for group in all.chunk_by(|a, b| a.group == b.group) {
        match group {
            [] => {}
            [only] => add_object(section, only, 0, &format!(", {}", provenance(only))),
            [first, ..] => {
                section
                    .text(0, format!("{} {}", counted(group.len(), "object"), provenance(first)));
                let mut left_out = 0;
                for (position, found) in group.iter().enumerate() {
                    if position < MAX_IN_GROUP || !found.needed_by.is_empty() {
                        add_object(section, found, 1, "");
                    } else {
                        left_out += 1;
                    }
                }
                if left_out > 0 {
                    section.text(1, format!("and {left_out} more, which -o json lists"));
                }
            }
        }
    }
}

fn add_object(section: &mut Section, found: &Unmanaged, depth: usize, remark: &str) {
    let symbol = if found.paths.is_empty() { '+' } else { '~' };
    section.line(symbol, depth, &found.object, &format!("{}{remark}", found.severity.as_str()));
    for path in &found.paths {
        section.text(depth + 2, path);
    }
    if !found.needed_by.is_empty() {
        section.line('!', depth + 2, format!("{} it.", who_needs(&found.needed_by)), "");
    }
}

pub fn add_uncounted(listing: &mut Listing, scan: &Scan, place: &str) {
    let name = format!("{place} (not counted)");
    let missing = &scan.uncounted.missing;
    if !missing.is_empty() {
        let section = listing.section("Missing", name.trim_start());
        for it in missing {
            section.line('!', 0, missing_sentence(it), "");
        }
    }
    let kinds = Vec::from_iter(scan.uncounted.not_searched.iter().map(|it| it.extent.to_string()));
    if !kinds.is_empty() {
        let section = listing.section("Not searched for unmanaged objects", place.trim_start());
        section.line('?', 0, listed(kinds.iter().map(String::as_str)), "");
    }
    let lines = also_needed(scan);
    if !lines.is_empty() {
        let section = listing.section("A rebuild also needs", name.trim_start());
        for line in lines {
            section.text(0, line);
        }
    }
}

pub fn missing_sentence(Missing { object, needed_by }: &Missing) -> String {
    format!("{} {object}, which does not exist.", who_needs(needed_by))
}

/// One line for each thing that is neither in Git nor counted.
pub fn also_needed(scan: &Scan) -> Vec<String> {
    let uncounted = &scan.uncounted;
    let mut lines = Vec::from_iter(uncounted.installed.iter().map(installed));
    let mut install = 0;
    let mut by_kind = BTreeMap::<_, Vec<_>>::new();
    // These start Argo CD itself. Its own resources and Secrets are named, and the rest only counted.
    for object in &uncounted.bootstrap {
        if object.group() == "argoproj.io" || object.is("", "Secret") {
            by_kind.entry(&object.kind).or_default().push(object.name.as_str());
        } else {
            install += 1;
        }
    }
    if install > 0 {
        lines.push(format!("Argo CD's own install: {}", counted(install, "object")));
    }
    lines.extend(
        by_kind
            .into_iter()
            .map(|(kind, names)| format!("To start Argo CD, {kind} {}", listed(names))),
    );
    for found in &uncounted.excepted {
        lines.push(format!("{}, {} under an exception", found.object, what_happened(found)));
    }
    let (edited, made): (Vec<_>, Vec<_>) =
        uncounted.unknown_makers.iter().partition(|it| !it.paths.is_empty());
    for found in edited {
        let paths = Vec::from_iter(found.paths.iter().map(ToString::to_string)).join(", ");
        let unknown = if found.cause == Cause::Scaled { "autoscaler" } else { "writer" };
        lines.push(format!(
            "Perhaps, since its {unknown} is not known: {paths} of {}",
            found.object
        ));
    }
    let (needed, others): (Vec<_>, Vec<_>) =
        made.into_iter().partition(|it| !it.needed_by.is_empty());
    for found in needed {
        let (who, object) = (who_needs(&found.needed_by), &found.object);
        lines.push(format!("{who} {object}, which is not in Git. Its maker is not known."));
    }
    if !others.is_empty() {
        let names = Vec::from_iter(others.iter().map(|it| it.object.to_string()));
        lines.push(format!(
            "Perhaps, since their maker is not known: {}",
            listed(names.iter().map(String::as_str))
        ));
    }
    lines
}

fn installed(Installed { installer, objects }: &Installed) -> String {
    let objects = counted(*objects, "object");
    let tool = match installer.tool {
        InstallerTool::Helm => "Helm",
        InstallerTool::Flux => "Flux",
        InstallerTool::Terraform => "Terraform",
        InstallerTool::Pulumi => "Pulumi",
    };
    match &installer.name {
        Some(name) if installer.tool == InstallerTool::Helm => {
            format!("Helm release {name}: {objects}")
        }
        Some(name) => format!("{name}, which {tool} installed: {objects}"),
        None => format!("What {tool} installed: {objects}"),
    }
}
