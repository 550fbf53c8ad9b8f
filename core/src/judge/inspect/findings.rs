//! Groups a live object's leaves, the single fields that differ from Git, into findings. Each gets the
//! reasons (`Unsure`) why `fix` may have to leave it alone.

use std::collections::{BTreeSet, HashMap, HashSet};

use jiff::Timestamp;

use super::attribution::Attribution;
use super::{Disposition, Drift, Origin};
use crate::argo::Baseline;
use crate::compare::{Advisory, Leaf};
use crate::json::Json;
use crate::judge::author::FieldAuthor;
use crate::judge::case::Case;
use crate::judge::{Author, Unsure, partial};
use crate::object::{Ancestors, Lookup, Segment};
use crate::policy::ExceptionMatch;

pub(super) struct FindingBuilder<'a> {
    case: &'a Case<'a>,
    attribution: &'a Attribution<'a>,
    live: Lookup<'a, 'a>,
    /// Whether Git's values are known, and not only which fields Argo CD still owns.
    has_values: bool,
    /// The reasons that hold for every finding of the object.
    general: BTreeSet<Unsure>,
}

impl<'a> FindingBuilder<'a> {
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
            is_unmarked.then_some(Unsure::Unmarked),
            is_behind.then_some(Unsure::AheadOfLastSync),
            may_be_partial.then_some(Unsure::PartialManifest),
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
            if self.attribution.disposition(leaf, &author) == Some(Disposition::Open) {
                unexcused.insert(&leaf.path);
            }
            let Some(mut drift) = self.attribution.explain(leaf, &author) else {
                continue;
            };
            let unsure = self.of_leaf(leaf, &author, drift.origin);
            let key = (leaf.reported_path(), leaf.change);
            if let Some(first) = positions.get(&key).and_then(|&at| found.get_mut(at)) {
                let first: &mut Drift = first;
                if weight(&drift) > weight(first) {
                    drift.unsure = std::mem::take(&mut first.unsure);
                    *first = drift;
                }
                first.unsure.extend(unsure);
            } else {
                drift.unsure = unsure;
                positions.insert(key, found.len());
                found.push(drift);
            }
        }
        // Removing a finding would also remove the allowed, ignored or excepted fields inside it.
        let excused: Ancestors = (all.iter())
            .filter(|leaf| leaf.is_hidden() && !unexcused.contains(&leaf.path))
            .map(|leaf| &leaf.path)
            .collect();
        for drift in &mut found {
            if drift.disposition != Disposition::Open {
                drift.unsure.clear();
                continue;
            }
            drift.unsure.extend(self.general.iter().cloned());
            let path = &drift.finding.path;
            if excused.contains(path) {
                drift.unsure.insert(Unsure::HoldsExcused);
            }
            if !self.has_values && self.looks_taken_over(path) {
                drift.unsure.insert(Unsure::LooksDeclared);
            }
        }
        found
    }

    fn of_leaf(&self, leaf: &Leaf, author: &FieldAuthor<'_>, origin: Origin) -> BTreeSet<Unsure> {
        let (inputs, managers) = (self.case.inputs, &author.managers);
        // Argo CD ignores what such a manager changes in Git's fields, and so stays Synced.
        let may_be_ignored = |manager: &&str| inputs.ignores.managers().any(|it| it == *manager);
        let is_persons = matches!(author.author, Author::Person | Author::Sync);
        let signs = [
            (origin == Origin::Unknown, Unsure::UnknownOrigin),
            (
                origin == Origin::Edit && !is_persons && author.unsure.is_empty(),
                Unsure::UnknownOrigin,
            ),
            (
                self.attribution.exception_match(leaf, author) == ExceptionMatch::Maybe,
                Unsure::MayBeExcepted,
            ),
            (!self.has_values && origin != Origin::Leftover, Unsure::NoValues),
            (!self.has_values && managers.iter().any(may_be_ignored), Unsure::LooksDeclared),
            (leaf.advisory == Some(Advisory::MayBeIgnored), Unsure::UnrunnableIgnoreRule),
        ];
        (signs.into_iter())
            .filter_map(|(holds, reason)| holds.then_some(reason))
            .chain(author.unsure.iter().cloned())
            .chain(self.attribution.unproven(leaf, author).map(Unsure::from))
            .collect()
    }

    /// Whether the field at `path`, which Argo CD does not own, was more likely taken from it than added.
    /// Whoever changes one of Git's values becomes its owner, so without those values the two look alike.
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

/// The leaf with the greatest weight gives a finding its author, user and time. So a person's edit inside a
/// program's item is not counted as the program's, and a user is named only if every leaf has one.
fn weight(drift: &Drift) -> (bool, bool, bool, Option<Timestamp>) {
    let is_counted = drift.disposition != Disposition::Trusted;
    (is_counted, !drift.author.is_program(), drift.user.is_none(), drift.time)
}

fn has_several_values(value: Json<'_>) -> bool {
    let mut members = value.items().chain(value.entries().map(|(_, member)| member));
    members.next().is_some_and(|first| members.next().is_some() || has_several_values(first))
}
