//! Where a live object's drift came from, as far as its managedFields and the history tell.
//!
//! A leaf is one field that differs from Git, and the history is the guard's stored list of recent edits. An
//! editor is any field manager but Argo CD's and Kubernetes' own. An exposed edit has been recorded as Argo
//! CD's, so that the next sync removes it. A leftover was deleted in Git and stayed in the cluster.

use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;

use super::{Disposition, Drift, Origin};
use crate::argo::{Baseline, EXPOSED, Exposure, is_argo_manager, last_sync_time};
use crate::compare::{Change, Finding, Leaf, LeafKind};
use crate::judge::author::{Authors, FieldAuthor, Manager};
use crate::judge::case::Case;
use crate::judge::expose::exposure_in_force;
use crate::judge::{Author, Decision};
use crate::object::{Owner, Owners, Path, Segment, has_keyless_item, may_have_newer_default};
use crate::policy::{Controllers, ExceptionMatch, Mode, Ruling, Unproven, Who};

/// What an object's bookkeeping says of its drift.
pub(super) struct Attribution<'a> {
    case: &'a Case<'a>,
    pub owners: &'a Owners<'a>,
    authors: Authors<'a>,
    /// When each edit that the next sync removes was exposed.
    exposed: HashMap<Path, Timestamp>,
    /// The same for those of a `fix --expose` that was cut off between its two writes.
    half_exposed: HashMap<Path, Timestamp>,
    /// Whether a field that Argo CD owns counts as Git's, for want of a manifest or of the defaults.
    trusts_argo: bool,
    /// The API server cannot update managedFields while a list item lacks its keys.
    are_owners_outdated: bool,
}

fn times(exposure: Exposure) -> HashMap<Path, Timestamp> {
    exposure.0.into_iter().map(|it| (it.path, it.time)).collect()
}

fn time_around(times: &HashMap<Path, Timestamp>, path: &Path) -> Option<Timestamp> {
    (1..=path.len()).find_map(|length| times.get(path.prefix(length)).copied())
}

impl<'a> Attribution<'a> {
    /// `leaves` are all that the object differs from Git in.
    pub fn new(
        case: &'a Case<'a>,
        owners: &'a Owners<'a>,
        baseline: &Baseline<'_>,
        leaves: &'a [Leaf],
    ) -> Self {
        let live = case.inputs.object;
        let synced_at = last_sync_time(owners);
        // `fix --expose` owns the annotation until its second write hands that to Argo CD.
        let is_cut_off = owners.iter().any(|it| {
            it.owns_annotation(EXPOSED) && !is_argo_manager(&it.manager) && it.time() >= synced_at
        });
        Self {
            case,
            exposed: times(exposure_in_force(case, live)),
            half_exposed: if is_cut_off { times(Exposure::of(live)) } else { HashMap::new() },
            owners,
            authors: Authors::new(case, owners, leaves),
            are_owners_outdated: has_keyless_item(live, case.shape()),
            trusts_argo: baseline.has_owned_fields_only() || case.inputs.schema.is_none(),
        }
    }

    /// Whether the policy looks at the leaf and does not allow it.
    pub fn is_finding(&self, leaf: &Leaf) -> bool {
        self.disposition(leaf, &self.author(leaf)).is_some()
    }

    pub fn author(&self, leaf: &Leaf) -> FieldAuthor<'a> {
        self.authors.of(leaf)
    }

    /// The allow rule that may be meant for the leaf, although nothing shows that it is. A rule for named
    /// users is ruled out once the history says who the user was.
    pub fn unproven(&self, leaf: &Leaf, author: &FieldAuthor<'_>) -> Option<Unproven> {
        let policy = &self.case.inputs.policy;
        let rule = policy.unproven(&leaf.path, &author.managers)?;
        let is_ruled_out = rule == Unproven::ForUsers
            && author.edit.is_some()
            && !policy.needs_more_than_user(&leaf.path);
        (!is_ruled_out).then_some(rule)
    }

    fn is_allowed_for_its_user(&self, leaf: &Leaf, author: &FieldAuthor<'_>) -> bool {
        let policy = &self.case.inputs.policy;
        author.edit.is_some_and(|edit| {
            // The history has no groups, but it knows that a rule let this user pass.
            let has_passed =
                edit.decision == Decision::Allowed && policy.needs_more_than_user(&leaf.path);
            has_passed
                || policy.ruling(&leaf.path, Who::User { name: &edit.user, groups: &[] })
                    == Ruling::Allowed
        })
    }

    /// `None` if the policy allows the leaf, or does not look at it.
    pub fn disposition(&self, leaf: &Leaf, author: &FieldAuthor<'_>) -> Option<Disposition> {
        let (Ruling::Finding(strictness) | Ruling::Excepted(_, strictness)) =
            self.case.inputs.policy.ruling(&leaf.path, Who::Managers(&author.managers))
        else {
            return None;
        };
        if strictness.mode == Mode::Disabled || self.is_allowed_for_its_user(leaf, author) {
            return None;
        }
        if author.author == Author::Controller && strictness.controllers == Controllers::Trust {
            return Some(Disposition::Trusted);
        }
        match self.exception_match(leaf, author) {
            ExceptionMatch::Yes(grant) => Some(Disposition::Excepted(grant.clone())),
            ExceptionMatch::Maybe | ExceptionMatch::No => Some(Disposition::Open),
        }
    }

    pub fn exception_match(&self, leaf: &Leaf, author: &FieldAuthor<'_>) -> ExceptionMatch<'a> {
        let written_at = || {
            self.case.owners_of(self.owners, &leaf.path).into_iter().filter_map(Owner::time).max()
        };
        let policy = &self.case.inputs.policy;
        match (policy.exception_match(self.case.object, &leaf.path, written_at), author.edit) {
            (ExceptionMatch::Maybe | ExceptionMatch::No, Some(edit)) => edit
                .exception
                .as_ref()
                .and_then(|it| policy.grant(it))
                .map_or(ExceptionMatch::No, ExceptionMatch::Yes),
            (exception_match, _) => exception_match,
        }
    }

    /// `None` if the leaf is no drift.
    pub fn explain(&self, leaf: &Leaf, author: &FieldAuthor<'_>) -> Option<Drift> {
        let mut drift = self.explain_by_managers(leaf, author)?;
        if let Some(edit) = author.edit {
            (drift.user, drift.time) = (Some(edit.user.clone()), Some(edit.second()));
        }
        Some(drift)
    }

    fn explain_by_managers(&self, leaf: &Leaf, author: &FieldAuthor<'_>) -> Option<Drift> {
        let mut drift = Drift {
            finding: Finding { advisory: false, ..leaf.finding() },
            user: None,
            origin: Origin::Edit,
            author: author.author,
            manager: None,
            time: time_around(&self.exposed, &leaf.path),
            disposition: self.disposition(leaf, author)?,
            unsure: BTreeSet::new(),
        };
        if drift.time.is_some() {
            (drift.disposition, drift.author) = (Disposition::Exposed, Author::Person);
            return Some(drift);
        }
        let owners = self.case.owners_of(self.owners, &leaf.path);
        // A platform's write is no drift, and nor is a scaling. That is known here by its owner, since only
        // the CRD names the field behind `/scale`, and the user may not be allowed to read the CRD.
        let is_platforms = author.author == Author::Kubernetes && author.edit.is_some();
        if is_platforms || owners.iter().any(|it| it.is_by_scaling()) {
            return None;
        }
        let managers = &author.managers;
        let editor = managers.iter().find(|it| Manager::of(it).is_editor());
        drift.time = time_around(&self.half_exposed, &leaf.path);
        if drift.time.is_some() && editor.is_none() {
            drift.author = Author::Person;
            return Some(drift);
        }
        drift.origin = match editor {
            Some(editor) if Manager::of(editor) != Manager::Anonymous => Origin::Edit,
            _ if leaf.kind == LeafKind::Assigned => return None,
            Some(_) => Origin::Unknown,
            None if managers.is_empty() => self.origin_of_unowned(leaf)?,
            None => self.origin_without_editor(leaf, managers)?,
        };
        if let Some(manager) = editor.or(managers.first()) {
            let owner = owners.iter().find(|it| it.manager == *manager);
            (drift.manager, drift.time) =
                (Some((*manager).to_owned()), owner.and_then(|it| it.time()));
        }
        if drift.origin == Origin::Leftover {
            (drift.finding.change, drift.author) = (Change::Leftover, Author::Sync);
        }
        Some(drift)
    }

    /// For a field that only Argo CD and Kubernetes own.
    fn origin_without_editor(&self, leaf: &Leaf, managers: &[&str]) -> Option<Origin> {
        if leaf.kind == LeafKind::Repeat {
            // A duplicate list key that Argo CD owns came from Git, so it is not drift.
            return (!self.trusts_argo).then_some(Origin::Unknown);
        }
        if leaf.change == Change::Removed {
            return Some(Origin::Unknown);
        }
        let is_by_kubernetes = managers.iter().any(|it| Manager::of(it) == Manager::Kubernetes);
        // A sync owns the defaults that it got, also where another webhook has replaced one.
        let is_default = leaf.change == Change::Changed && !leaf.is_declared();
        match leaf.change {
            _ if self.trusts_argo || is_by_kubernetes || is_default => None,
            _ if self.may_be_newer_default(leaf) => None,
            Change::Changed => Some(Origin::Unknown),
            _ => Some(Origin::Leftover),
        }
    }

    /// Whether a Kubernetes that is newer than driftlock's tables may have filled the field in by default.
    fn may_be_newer_default(&self, leaf: &Leaf) -> bool {
        let is_new_field = |at: usize| {
            let (parents, rest) = leaf.path.split_at(at);
            let name = rest.first().and_then(Segment::name);
            name.is_some_and(|name| {
                !self.case.shape().at(parents).field(name).is_element()
                    && may_have_newer_default(name)
            })
        };
        self.case.shape().is_builtin() && (leaf.declared_depth..leaf.path.len()).any(is_new_field)
    }

    /// A field that nobody owns is another webhook's, and so no drift. But one with an alias, as a Secret's
    /// key has in `stringData`, was owned under that name, and is a leftover.
    fn origin_of_unowned(&self, leaf: &Leaf) -> Option<Origin> {
        let is_untracked = self.owners.is_empty() || self.are_owners_outdated;
        if is_untracked || leaf.change == Change::Removed || leaf.kind == LeafKind::Repeat {
            return Some(Origin::Unknown);
        }
        let has_alias = self.case.alias_of(&leaf.path).is_some();
        let is_own_data = !self.case.quirks.has_string_data || leaf.path.len() == 2;
        (has_alias && is_own_data).then_some(Origin::Leftover)
    }
}
