//! From leaves to findings, each with the reasons why it may have to stay.

use std::collections::{BTreeSet, HashMap, HashSet};

use jiff::Timestamp;

use super::attribution::Attribution;
use super::{Drift, Origin, Standing};
use crate::argo::Baseline;
use crate::compare::{Advisory, Leaf};
use crate::json::Json;
use crate::judge::author::FieldAuthor;
use crate::judge::case::Case;
use crate::judge::{Author, Doubt, partial};
use crate::object::{Ancestors, Lookup, Segment};
use crate::policy::Excuse;

pub(super) struct Doubts<'a> {
    case: &'a Case<'a>,
    attribution: &'a Attribution<'a>,
    live: Lookup<'a, 'a>,
    has_values: bool,
    /// Those that hold for every finding of the object.
    general: BTreeSet<Doubt>,
}

impl<'a> Doubts<'a> {
    pub fn new(
        case: &'a Case<'a>,
        attribution: &'a Attribution<'a>,
        baseline: &Baseline<'_>,
        is_unmarked: bool,
    ) -> Self {
        let inputs = case.inputs;
        let is_behind = baseline.evidence.is_some() && inputs.is_ahead_of_last_sync;
        let may_be_partial =
            partial::may_be_partial(case, attribution.owners, baseline.target.root());
        let signs = [
            is_unmarked.then_some(Doubt::Unmarked),
            is_behind.then_some(Doubt::AheadOfLastSync),
            may_be_partial.then_some(Doubt::PartialManifest),
        ];
        Self {
            case,
            attribution,
            live: Lookup::new(inputs.object, case.shape()),
            has_values: !baseline.has_owned_fields_only(),
            general: (inputs.unread.iter().cloned()).chain(signs.into_iter().flatten()).collect(),
        }
    }

    /// The hidden findings among `leaves`, which are what the filters have left of `all`.
    pub fn drift(&self, all: &[Leaf], leaves: &[Leaf]) -> Vec<Drift> {
        let (mut found, mut positions) = (Vec::<Drift>::new(), HashMap::new());
        let mut unexcused = HashSet::new();
        for leaf in leaves.iter().filter(|leaf| leaf.is_hidden()) {
            let author = self.attribution.author(leaf);
            if self.attribution.standing(leaf, &author) == Some(Standing::Open) {
                unexcused.insert(&leaf.path);
            }
            let Some(mut drift) = self.attribution.explain(leaf, &author) else {
                continue;
            };
            let doubts = self.of_leaf(leaf, &author, drift.origin);
            let key = (leaf.reported_path(), leaf.change);
            if let Some(first) = positions.get(&key).and_then(|&at| found.get_mut(at)) {
                let first: &mut Drift = first;
                if weight(&drift) > weight(first) {
                    drift.doubts = std::mem::take(&mut first.doubts);
                    *first = drift;
                }
                first.doubts.extend(doubts);
            } else {
                drift.doubts = doubts;
                positions.insert(key, found.len());
                found.push(drift);
            }
        }
        let excused: Ancestors = (all.iter())
            .filter(|leaf| leaf.is_hidden() && !unexcused.contains(&leaf.path))
            .map(|leaf| &leaf.path)
            .collect();
        for drift in &mut found {
            if drift.standing != Standing::Open {
                drift.doubts.clear();
                continue;
            }
            drift.doubts.extend(self.general.iter().cloned());
            let path = &drift.finding.path;
            if excused.contains(path) {
                drift.doubts.insert(Doubt::HoldsExcused);
            }
            if !self.has_values && self.looks_taken_over(path) {
                drift.doubts.insert(Doubt::LooksDeclared);
            }
        }
        found
    }

    fn of_leaf(&self, leaf: &Leaf, author: &FieldAuthor<'_>, origin: Origin) -> BTreeSet<Doubt> {
        let (inputs, managers) = (self.case.inputs, &author.managers);
        // Argo CD ignores what such a manager changes in Git's fields, and so stays Synced.
        let may_be_ignored = |manager: &&str| inputs.ignores.managers().any(|it| it == *manager);
        let is_persons = matches!(author.author, Author::Person | Author::Sync);
        let signs = [
            (origin == Origin::Unknown, Doubt::UnknownOrigin),
            (
                origin == Origin::Edit && !is_persons && author.doubts.is_empty(),
                Doubt::UnknownOrigin,
            ),
            (self.attribution.excuse(leaf, author) == Excuse::Maybe, Doubt::MayBeExcepted),
            (!self.has_values && origin != Origin::Leftover, Doubt::NoValues),
            (!self.has_values && managers.iter().any(may_be_ignored), Doubt::LooksDeclared),
            (leaf.advisory == Some(Advisory::MayBeIgnored), Doubt::UnrunnableIgnoreRule),
        ];
        (signs.into_iter())
            .filter_map(|(holds, doubt)| holds.then_some(doubt))
            .chain(author.doubts.iter().cloned())
            .chain(self.attribution.unproven(leaf, author).map(Doubt::from))
            .collect()
    }

    /// Whether the field at `path`, which Argo CD does not own, was more likely taken from it than added.
    fn looks_taken_over(&self, path: &[Segment]) -> bool {
        let Some((last, parent)) = path.split_last() else {
            return true;
        };
        let (root, live) = (self.case.shape(), &self.live);
        let shape = root.at(path);
        let is_in_item = matches!(parent.last(), Some(Segment::Item(_)));
        let is_essential =
            shape.is_required() || (is_in_item && matches!(last.name(), Some("image" | "value")));
        let is_repeated = live.members(parent).is_some_and(|it| it.is_repeated(last));
        // One more key in a selector, or one more argument, takes the whole of it.
        let is_in_shared_value = (1..=path.len()).any(|length| {
            let around = path.split_at(length).0;
            (live.get(around))
                .is_some_and(|it| root.at(around).is_owned_whole(it) && has_several_values(it))
        });
        // An apply of `1000m` takes over a stored `1`.
        let is_respelled = shape.is_quantity()
            && (self.attribution.owners.of_path(path, root)).any(|owner| owner.is_apply);
        is_essential || is_repeated || is_in_shared_value || is_respelled
    }
}

/// Of the leaves of one finding, the heaviest speaks for it. So a person's edit inside a program's
/// item is not counted as the program's, and a user is named only if every leaf has one.
fn weight(drift: &Drift) -> (bool, bool, bool, Option<Timestamp>) {
    let is_counted = drift.standing != Standing::Trusted;
    (is_counted, !drift.author.is_program(), drift.user.is_none(), drift.time)
}

fn has_several_values(value: Json<'_>) -> bool {
    let mut members = value.items().chain(value.entries().map(|(_, member)| member));
    members.next().is_some_and(|first| members.next().is_some() || has_several_values(first))
}
