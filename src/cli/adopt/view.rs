//! The result of `adopt` as text or JSON: the edits that go into Git, those that do not, and the file diffs.

use std::fmt::Write;
use std::path::Path;

use serde::Serialize;
use similar::TextDiff;

use crate::cli::output::drift::{add_gaps, add_warnings};
use crate::cli::output::listing::{Listing, Section};
use crate::commands::Gap;
use crate::commands::adopt::{Adopted, Adoption, NotAdopted};
use crate::commands::scan::Scan;
use crate::json::text::counted;
use crate::json::yaml;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AdoptionReport<'a> {
    adopted: &'a [Adopted],
    left: &'a [NotAdopted],
    files: Vec<FileDiff>,
    pub written: bool,
    not_scanned: &'a [Gap],
    warnings: Vec<String>,
    /// The first line of the text, which says what the cluster was compared with.
    #[serde(skip)]
    baseline: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct FileDiff {
    path: String,
    is_new: bool,
    diff: String,
}

impl FileDiff {
    /// It has no lines of context, since the next line may be a Secret's.
    fn of((path, old, new): (&Path, Option<Vec<u8>>, &[u8])) -> Self {
        let [before, after] = [old.as_deref().unwrap_or_default(), new]
            .map(|it| yaml::decode(it).unwrap_or_default());
        let mut diff = String::new();
        let lines = TextDiff::from_lines(&*before, &*after);
        for hunk in lines.unified_diff().context_radius(0).iter_hunks() {
            let _ = writeln!(diff, "{}", hunk.header());
            for change in hunk.iter_changes() {
                // A file of one line may hold several objects, so a changed line may hold a Secret's values.
                let has_secret =
                    ["\"Secret\"", "kind: Secret"].iter().any(|it| change.value().contains(it));
                let line = if has_secret { "(a line that names a Secret)" } else { change.value() };
                let _ = writeln!(diff, "{}{}", change.tag(), line.trim_end_matches(['\r', '\n']));
            }
        }
        Self { path: path.to_string_lossy().into_owned(), is_new: old.is_none(), diff }
    }
}

impl<'a> AdoptionReport<'a> {
    pub fn of(adoption: &'a Adoption, scan: &'a Scan) -> Self {
        Self {
            adopted: &adoption.adopted,
            left: &adoption.left,
            files: adoption.changes().map(FileDiff::of).collect(),
            written: false,
            not_scanned: &scan.not_scanned,
            warnings: [scan.warnings.as_slice(), &adoption.warnings].concat(),
            baseline: &scan.baseline,
        }
    }

    pub fn text(&self) -> String {
        let mut listing = Listing::new(self.summary()).headed(self.baseline.to_owned());
        listing.add(self.adopted());
        listing.add(self.left());
        for file in &self.files {
            let section =
                listing.section(if file.is_new { "New file" } else { "File" }, &file.path);
            for line in file.diff.lines() {
                match line.split_at_checked(1) {
                    Some(("+", rest)) => section.line('+', 0, rest, ""),
                    Some(("-", rest)) => section.line('-', 0, rest, ""),
                    _ => section.text(0, line),
                }
            }
        }
        add_gaps(&mut listing, self.not_scanned, "");
        add_warnings(&mut listing, &self.warnings);
        listing.terminal()
    }

    fn adopted(&self) -> Section {
        let mut section = Section::new("To adopt");
        for of_one in self.adopted.chunk_by(|a, b| a.object == b.object) {
            of_one.iter().take(1).for_each(|it| section.text(0, &it.object));
            for Adopted { paths, files, follows, .. } in of_one {
                let place = match files.first() {
                    Some(file) => format!("in {}", file.display()),
                    None => "the working copy has it already".to_owned(),
                };
                for path in paths {
                    section.line(' ', 1, path_or_whole(path), &place);
                }
                for changed in follows {
                    section.line(
                        '~',
                        2,
                        format!("{} {}", changed.object, changed.path),
                        "follows from it",
                    );
                }
            }
        }
        section
    }

    fn left(&self) -> Section {
        let mut section = Section::new("Not adopted");
        for of_one in self.left.chunk_by(|a, b| a.object == b.object) {
            of_one.iter().take(1).for_each(|it| section.text(0, &it.object));
            for NotAdopted { paths, reason, by_hand, .. } in of_one {
                for path in paths {
                    section.line('!', 1, path_or_whole(path), reason);
                }
                if let Some(patch) = by_hand {
                    section.text(2, "By hand, have the source render this:");
                    yaml::document(patch).lines().for_each(|line| section.text(3, line));
                }
            }
        }
        section
    }

    fn summary(&self) -> String {
        let new = self.adopted.iter().filter(|it| !it.files.is_empty());
        let first = match new.map(|it| it.paths.len()).sum() {
            0 => "Nothing to adopt.".to_owned(),
            count => format!(
                "{} to adopt, in {}.",
                counted(count, "edit"),
                counted(self.files.len(), "file")
            ),
        };
        match self.left.iter().map(|it| it.paths.len()).sum() {
            0 => first,
            count => format!("{first} {} not adopted.", counted(count, "edit")),
        }
    }
}

fn path_or_whole(path: &crate::object::Path) -> String {
    if path.is_empty() { "the whole object".to_owned() } else { path.to_string() }
}
