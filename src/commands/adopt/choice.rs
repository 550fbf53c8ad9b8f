//! Which of a scan's findings `adopt` writes into Git, and why it leaves the others. A finding is one path at
//! which a live object differs from Git.

use std::collections::BTreeMap;
use std::fmt::Display;

use super::NotAdopted;
use crate::argo::AppName;
use crate::commands::PathFilter;
use crate::commands::scan::{Found, Scan};
use crate::compare::{Change, Finding};
use crate::json::text::printable;
use crate::judge::{Author, Origin};
use crate::kinds::Quirks;
use crate::object::{ObjectRef, Path, Pattern};

/// The edits to adopt from one object.
pub struct ChosenEdits {
    pub application: AppName,
    pub object: ObjectRef,
    pub(super) picks: Vec<ChosenEdit>,
}

pub(super) struct ChosenEdit {
    pub finding: Finding,
    /// Whether the user asked for this very edit, as with `--path`.
    pub is_named: bool,
}

impl ChosenEdits {
    pub(super) fn paths(&self) -> Vec<Path> {
        self.picks.iter().map(|it| it.finding.path.clone()).collect()
    }

    pub(super) fn left(&self, paths: Vec<Path>, reason: &dyn Display) -> NotAdopted {
        let (application, object) = (self.application.clone(), self.object.clone());
        NotAdopted { application, object, paths, reason: reason.to_string(), by_hand: None }
    }
}

/// Without `patterns`, takes the hidden edits that people made. With them, takes whatever they match, even
/// edits that Argo CD shows itself. Also returns the edits that are left out.
pub fn choose(scan: &Scan, patterns: Option<&[Pattern]>) -> (Vec<ChosenEdits>, Vec<NotAdopted>) {
    let hidden = [&scan.objects, &scan.excepted, &scan.exposed].into_iter().flatten();
    let hidden = hidden.flat_map(|entry| {
        let about = (&entry.application, &entry.object);
        entry.findings.iter().map(move |it| (about, &it.drift.finding, reason_unsure(it)))
    });
    let visible = if patterns.is_some() { scan.visible.as_slice() } else { &[] };
    let visible = visible.iter().flat_map(|entry| {
        entry.findings.iter().map(|it| ((&entry.application, &entry.object), it, None))
    });
    let (mut wanted, mut left) = (BTreeMap::new(), Vec::new());
    for (about @ (application, object), finding, reason_unsure) in hidden.chain(visible) {
        if !PathFilter(patterns.unwrap_or_default()).takes(&finding.path) {
            continue;
        }
        let entry = wanted.entry(about).or_insert_with(|| ChosenEdits {
            application: application.clone(),
            object: object.clone(),
            picks: Vec::new(),
        });
        let reason_unsure = match patterns {
            Some(_) => None,
            None => reason_unsure.map(|it| it + "; --path takes it anyway"),
        };
        match obstacle(object, finding).map(str::to_owned).or(reason_unsure) {
            Some(reason) => left.push(entry.left(vec![finding.path.clone()], &reason)),
            None => {
                entry
                    .picks
                    .push(ChosenEdit { finding: finding.clone(), is_named: patterns.is_some() });
            }
        }
    }
    (wanted.into_values().filter(|it| !it.picks.is_empty()).collect(), left)
}

/// A warning for each of `patterns` that matches nothing of what was chosen with them.
pub fn unmatched_patterns(
    patterns: &[Pattern],
    (wanted, left): &(Vec<ChosenEdits>, Vec<NotAdopted>),
) -> Vec<String> {
    let picked = wanted.iter().flat_map(|it| &it.picks).map(|pick| &pick.finding.path);
    let paths = Vec::from_iter(picked.chain(left.iter().flat_map(|it| &it.paths)));
    PathFilter(patterns).unmatched(&paths)
}

/// Why the finding cannot be adopted, even with `--path`.
fn obstacle(object: &ObjectRef, finding: &Finding) -> Option<&'static str> {
    match finding.change {
        _ if Quirks::of(object).is_confidential => {
            Some("nothing of a Secret is ever written to Git")
        }
        Change::Added | Change::Changed | Change::Removed | Change::Leftover => None,
        Change::Reordered => Some("only the order differs: change that by hand"),
        _ => Some("this is no edit of a field"),
    }
}

/// Why the finding may not be a person's edit, so that only `--path` takes it.
fn reason_unsure(found: &Found) -> Option<String> {
    let drift = &found.drift;
    match (drift.author, &drift.manager) {
        _ if drift.origin == Origin::Leftover => Some("Git had it and dropped it".to_owned()),
        (Author::Person, _) => None,
        (_, Some(manager)) if drift.origin == Origin::Edit => Some(format!(
            "{} wrote it, which is not a tool that people edit with",
            printable(manager)
        )),
        _ => Some("its origin is unknown".to_owned()),
    }
}
