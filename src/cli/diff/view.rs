//! A diff, laid out for a terminal or for a pull request.

use std::collections::HashSet;

use crate::argo::short_revision;
use crate::cli::output::drift::{add_gaps, add_warnings};
use crate::cli::output::listing::{Listing, Section};
use crate::commands::Gap;
use crate::commands::diff::{
    ApplicationDiff, ChangedObject, ComparedRevisions, Diff, Difference, Explanation, InvalidField,
    SetChange,
};
use crate::compare::{Change, Visibility};
use crate::json::text::counted;
use crate::object::{ObjectRef, Path};

const ONLY_DEFAULTS: &str = "Only defaults";
/// Heads the differences that are only the API server's defaults.
const QUIET_ARGO: &str = "These are no drift. To stop Argo CD showing them, annotate the Application with \
    argocd.argoproj.io/compare-options: ServerSideDiff=true";

pub struct DiffView<'a> {
    pub diff: &'a Diff,
    /// The API server that the live objects were read from.
    pub cluster: &'a str,
    /// Whether the output is Markdown for a comment on a pull request.
    pub is_for_comment: bool,
}

impl DiffView<'_> {
    /// What needs attention comes first in a comment, which may be cut, and last on a terminal.
    pub fn listing(&self) -> Listing {
        let mut listing = Listing::new(summary(self.diff));
        if self.is_for_comment {
            self.add_overview(&mut listing);
        }
        for SetChange { name, this_change, .. } in &self.diff.application_sets {
            let section = listing.section("ApplicationSet", name);
            self.add_entries(section, this_change, &HashSet::new(), "deleted by the set");
        }
        for comparison in &self.diff.applications {
            self.add_details(&mut listing, comparison);
        }
        if !self.is_for_comment {
            self.add_overview(&mut listing);
        }
        listing
    }

    fn add_overview(&self, listing: &mut Listing) {
        let Diff { applications, not_scanned, warnings, .. } = self.diff;
        let [mut all, mut invalid, mut not_validated] =
            ["Applications", "Invalid", "Not validated"].map(Section::new);
        let (mut gaps, mut warnings) = (not_scanned.clone(), warnings.clone());
        for comparison in applications {
            if applications.len() > 1 {
                all.text(0, format!("{}: {}", comparison.application, counts(&[comparison])));
            }
            for InvalidField { object, problem } in &comparison.invalid {
                let words = [object.to_string(), problem.field.clone(), problem.reason.clone()];
                invalid.line(
                    '!',
                    0,
                    Vec::from_iter(words.into_iter().filter(|it| !it.is_empty())).join(": "),
                    "",
                );
            }
            for Gap { extent, reason } in &comparison.not_validated {
                not_validated.line('?', 0, format!("{extent}: {reason}"), "");
            }
            gaps.extend_from_slice(&comparison.not_scanned);
            warnings.extend_from_slice(&comparison.warnings);
        }
        if applications.iter().any(|it| !it.not_validated.is_empty()) {
            not_validated.text(0, "To accept that for a kind, pass --skip-validation KIND.");
        }
        for section in [all, invalid, not_validated] {
            listing.add(section);
        }
        let mut seen = HashSet::new();
        warnings.retain(|it| seen.insert(it.clone()));
        add_gaps(listing, &gaps, "");
        add_warnings(listing, &warnings);
    }

    fn add_details(&self, listing: &mut Listing, comparison: &ApplicationDiff) {
        let compared = &comparison.compared;
        let header = listing.section("Application", &comparison.application);
        header.fold();
        for (what, text) in self.header(comparison) {
            header.text(0, format!("{what:<13}{text}"));
        }
        let span = |from: Option<&Vec<String>>, to| {
            format!("({} to {})", commits(from.map_or(&[], Vec::as_slice)), commits(to))
        };
        // Live drift that a sync would not remove gets a remark under "Live drift", and is not listed again
        // under "A sync would leave behind". `NotArgos` means that Argo CD did not write the field.
        let stays = |it: &Difference| it.remark == Some(Explanation::NotArgos);
        let staying: HashSet<_> = (comparison.left_behind.iter())
            .flat_map(|entry| {
                entry.differences.iter().filter(|it| stays(it)).map(|it| (&entry.object, &it.path))
            })
            .collect();
        let proposed = compared.proposed.as_ref().map(|it| span(compared.base.as_ref(), it));
        let pending = (!compared.head.is_empty())
            .then(|| span(compared.last_synced.as_ref(), &compared.head));
        let if_any = |entries: &[ChangedObject]| {
            entries.iter().flat_map(|it| &it.differences).any(|it| !stays(it)).then(String::new)
        };
        // `name` follows the title in the heading. A section whose name is `None` is left out.
        for (title, name, entries) in [
            ("This change", proposed, &comparison.this_change),
            ("Merged, not yet synced", pending, &comparison.not_yet_synced),
            ("Live drift", comparison.is_live.then(String::new), &comparison.live_drift),
            ("A sync would leave behind", if_any(&comparison.left_behind), &comparison.left_behind),
            (ONLY_DEFAULTS, if_any(&comparison.only_defaults), &comparison.only_defaults),
        ] {
            let Some(name) = name else { continue };
            if self.is_for_comment && entries.is_empty() {
                continue;
            }
            let section = listing.section(title, name);
            section.continue_fold();
            if title == ONLY_DEFAULTS {
                section.text(0, QUIET_ARGO);
            }
            self.add_entries(section, entries, &staying, "deleted by a sync that prunes");
        }
    }

    fn header(&self, comparison: &ApplicationDiff) -> Vec<(&str, String)> {
        let ComparedRevisions { proposed, base, head, target, last_synced, head_is_comparable } =
            &comparison.compared;
        let proposed = match (proposed, base) {
            (Some(proposed), _) if proposed.is_empty() => "its deletion".to_owned(),
            (Some(proposed), Some(base)) => {
                format!("{}, based on {}", commits(proposed), commits(base))
            }
            (Some(proposed), None) => format!("{}, as a new Application", commits(proposed)),
            (None, _) => "nothing: pass --revision or --local".to_owned(),
        };
        let target = match target {
            Some(target) if target == head => commits(target),
            Some(target) if !head_is_comparable => {
                format!("{}; {} is rendered as it is now", commits(target), commits(head))
            }
            Some(target) => format!(
                "{}; the branch is at {}, which Argo CD has not seen yet",
                commits(target),
                commits(head)
            ),
            None => format!("{}, which Argo CD has not seen yet", commits(head)),
        };
        let lines = [
            comparison.parent.as_ref().map(|it| ("Parent", it.to_string())),
            comparison.application_set.as_ref().map(|it| ("Made by set", it.clone())),
            Some(("Proposed", proposed)),
            (!head.is_empty()).then_some(("Target", target)),
            Some(("Last synced", last_synced.as_deref().map_or("never".to_owned(), commits))),
            comparison.is_live.then(|| ("Live", self.cluster.to_owned())),
        ];
        lines.into_iter().flatten().collect()
    }

    fn add_entries(
        &self,
        section: &mut Section,
        entries: &[ChangedObject],
        staying: &HashSet<(&ObjectRef, &Path)>,
        how_deleted: &str,
    ) {
        if entries.is_empty() {
            section.text(0, "nothing");
        }
        for ChangedObject { object, differences } in entries {
            match Vec::from_iter(
                differences.iter().filter(|it| it.remark != Some(Explanation::NotArgos)),
            )
            .as_slice()
            {
                [] => {}
                [Difference { change: Change::Created, .. }] => section.line('+', 0, object, "new"),
                // Only live drift has a visibility, so this object was deleted in the manifests.
                [Difference { change: Change::Deleted, visibility: None, .. }] => {
                    section.line('-', 0, object, how_deleted);
                }
                [Difference { change: Change::Deleted, .. }] => {
                    section.line('-', 0, object, "missing from the cluster");
                }
                items => {
                    section.text(0, object);
                    for item in items {
                        let stays =
                            item.visibility.is_some() && staying.contains(&(object, &item.path));
                        if !item.lines.is_empty() {
                            section.changed_lines(
                                item.change,
                                &item.path,
                                &item.lines,
                                &remarks(item, stays),
                            );
                            continue;
                        }
                        let write = if self.is_for_comment {
                            Section::change_on_one_line
                        } else {
                            Section::change
                        };
                        let values = [item.from.as_ref(), item.to.as_ref()];
                        write(section, item.change, &item.path, values, &remarks(item, stays));
                    }
                }
            }
        }
    }
}

fn summary(diff: &Diff) -> String {
    let all = Vec::from_iter(&diff.applications);
    let generated: usize = diff.application_sets.iter().map(|it| it.applications.len()).sum();
    let is_incomplete =
        !diff.not_scanned.is_empty() || all.iter().any(|it| !it.not_scanned.is_empty());
    let sentences = [
        match all.len() {
            0 if is_incomplete || !diff.application_sets.is_empty() => None,
            0 => Some("This change affects no Application.".to_owned()),
            1 => Some(counts(&all)),
            count => Some(format!("{count} Applications. {}", counts(&all))),
        },
        (generated > 0)
            .then(|| format!("ApplicationSets change {}.", counted(generated, "Application"))),
        is_incomplete.then(|| "The comparison is incomplete.".to_owned()),
    ];
    Vec::from_iter(sentences.into_iter().flatten()).join(" ")
}

fn counts(all: &[&ApplicationDiff]) -> String {
    let count = |part: fn(&ApplicationDiff) -> &Vec<ChangedObject>| -> usize {
        all.iter().flat_map(|it| part(it)).map(|entry| entry.differences.len()).sum()
    };
    let not_validated: usize = all.iter().map(|it| it.not_validated.len()).sum();
    let invalid: usize = all.iter().map(|it| it.invalid.len()).sum();
    let sentences = [
        (all.iter().any(|it| it.compared.proposed.is_some())).then(|| {
            format!("This change makes {}.", counted(count(|it| &it.this_change), "difference"))
        }),
        (invalid > 0).then(|| format!("Invalid: {invalid}.")),
        (not_validated > 0).then(|| format!("Not validated: {not_validated}.")),
        Some(format!("Not yet synced: {}.", count(|it| &it.not_yet_synced))),
        all.iter().any(|it| it.is_live).then(|| {
            format!(
                "Live drift: {}. Left after a sync: {}.",
                count(|it| &it.live_drift),
                count(|it| &it.left_behind)
            )
        }),
    ];
    Vec::from_iter(sentences.into_iter().flatten()).join(" ")
}

fn commits(revisions: &[String]) -> String {
    if revisions.is_empty() {
        return "nothing".to_owned();
    }
    let short = revisions
        .iter()
        .map(|revision| if revision.is_empty() { "HEAD" } else { short_revision(revision) });
    short.collect::<Vec<_>>().join(" + ")
}

fn remarks(item: &Difference, stays: bool) -> String {
    let visibility = item.visibility.map(|visibility| match visibility {
        Visibility::Hidden => "hidden from Argo CD",
        Visibility::Visible => "Argo CD shows it",
    });
    let remark =
        item.remark.or(stays.then_some(Explanation::NotArgos)).map(|remark| match remark {
            Explanation::OnlyDefault => "only a default",
            Explanation::ResolvesDrift => "resolves live drift",
            Explanation::ResolvedByThisChange => "resolved by this change",
            Explanation::NotArgos => "a sync leaves it there",
            Explanation::StringData => "a key that leaves stringData stays in data",
            Explanation::Alias => "the API server restores it from serviceAccount",
            Explanation::CoOwned => "another field manager also owns it",
            Explanation::NoLastApplied => "the object has lost its last-applied annotation",
        });
    let remarks = [
        visibility.map(str::to_owned),
        item.manager.as_ref().map(|manager| format!("by {manager}")),
        item.exception.as_ref().map(|grant| format!("excepted until {}", grant.expires_at)),
        remark.map(str::to_owned),
    ];
    remarks.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
