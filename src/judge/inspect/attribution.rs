//! Where a live object's drift came from, as far as its managedFields and the history tell.

use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;

use super::{Drift, Origin, Standing};
use crate::argo::{Baseline, EXPOSED, Exposure, is_argo_manager, service_account};
use crate::compare::{Change, Finding, Leaf, LeafKind};
use crate::json::Json;
use crate::judge::case::Case;
use crate::judge::expose::exposure_in_force;
use crate::judge::{Decision, PastEdit, managers};
use crate::object::{Owner, Owners, Path, Segment, has_keyless_item, may_have_newer_default};
use crate::policy::{Controllers, Excuse, Mode, Ruling, Unproven, Who};

/// What an object's bookkeeping says of its drift.
pub(super) struct Attribution<'a> {
    case: &'a Case<'a>,
    pub owners: Owners<'a>,
    /// When each edit that the next sync removes was exposed.
    exposed: HashMap<Path, Timestamp>,
    /// The same for those of a `fix --expose` that was cut off between its two writes.
    half_exposed: HashMap<Path, Timestamp>,
    /// Whether a field that Argo CD owns counts as Git's, for want of a manifest or of the defaults.
    trusts_argo: bool,
    are_owners_outdated: bool,
}

fn times(exposure: Exposure) -> HashMap<Path, Timestamp> {
    exposure.0.into_iter().map(|it| (it.path, it.time)).collect()
}

fn time_around(times: &HashMap<Path, Timestamp>, path: &Path) -> Option<Timestamp> {
    (1..=path.len()).find_map(|length| times.get(path.prefix(length)).copied())
}

impl<'a> Attribution<'a> {
    pub fn new(case: &'a Case<'a>, live: Json<'a>, baseline: &Baseline<'_>) -> Self {
        let owners = Owners::of(Some(live));
        let syncs = owners.iter().filter(|it| is_argo_manager(&it.manager));
        let synced_at = syncs.filter_map(Owner::time).max();
        let is_cut_off = owners.iter().any(|it| {
            it.owns_annotation(EXPOSED) && !is_argo_manager(&it.manager) && it.time() >= synced_at
        });
        Self {
            case,
            exposed: times(exposure_in_force(case, live)),
            half_exposed: if is_cut_off { times(Exposure::of(live)) } else { HashMap::new() },
            owners,
            are_owners_outdated: has_keyless_item(live, case.shape()),
            trusts_argo: baseline.has_owned_fields_only() || case.inputs.schema.is_none(),
        }
    }

    /// Whether the policy looks at the leaf and does not allow it.
    pub fn is_finding(&self, leaf: &Leaf) -> bool {
        self.standing(leaf).is_some()
    }

    pub fn managers_of(&self, leaf: &Leaf) -> Vec<&str> {
        let owners = self.case.owners_of(&self.owners, &leaf.path);
        owners.into_iter().map(|owner| &*owner.manager).collect()
    }

    /// The edit that the guard saw put the leaf there.
    fn past(&self, leaf: &Leaf) -> Option<&'a PastEdit> {
        let past = self.case.inputs.writers.past.as_ref()?;
        // Exposing has moved the field to Argo CD.
        let is_exposed = time_around(&self.exposed, &leaf.path).is_some();
        past.behind(&leaf.path, &if is_exposed { Vec::new() } else { self.managers_of(leaf) })
    }

    /// The same, if nobody can have written the leaf since without the guard seeing it.
    fn last_edit(&self, leaf: &Leaf) -> Option<&'a PastEdit> {
        let past = self.case.inputs.writers.past.as_ref()?;
        let owners = self.case.owners_of(&self.owners, &leaf.path);
        self.past(leaf)
            .filter(|_| !owners.is_empty() && owners.iter().all(|it| past.is_current(it)))
    }

    /// The rule that may be meant for the leaf, although nothing shows that it is.
    pub fn unproven(&self, leaf: &Leaf) -> Option<Unproven> {
        let policy = &self.case.inputs.policy;
        let is_ruled_out = |rule: &Unproven| {
            *rule == Unproven::ForUsers
                && self.last_edit(leaf).is_some()
                && !policy.needs_more_than_user(&leaf.path)
        };
        policy.unproven(&leaf.path, &self.managers_of(leaf)).filter(|it| !is_ruled_out(it))
    }

    fn is_allowed_for_its_user(&self, leaf: &Leaf) -> bool {
        let policy = &self.case.inputs.policy;
        self.last_edit(leaf).is_some_and(|edit| {
            // The history has no groups, but it knows that a rule let this user pass.
            let has_passed =
                edit.decision == Decision::Allowed && policy.needs_more_than_user(&leaf.path);
            has_passed
                || policy.ruling(&leaf.path, Who::User { name: &edit.user, groups: &[] })
                    == Ruling::Allowed
        })
    }

    /// `None` if the policy allows the leaf, or does not look at it.
    pub fn standing(&self, leaf: &Leaf) -> Option<Standing> {
        let managers = self.managers_of(leaf);
        let inputs = self.case.inputs;
        let (Ruling::Finding(strictness) | Ruling::Excepted(_, strictness)) =
            inputs.policy.ruling(&leaf.path, Who::Managers(&managers))
        else {
            return None;
        };
        let is_controller = |manager: &str| {
            inputs.writers.controllers.contains(manager)
                || inputs.policy.catalog_names(&leaf.path, Who::Managers(&[manager]))
        };
        let is_by_controller = match self.past(leaf) {
            Some(edit) if edit.decision == Decision::Trusted => true,
            Some(edit)
                if service_account(&edit.user).is_none() && self.last_edit(leaf).is_some() =>
            {
                false
            }
            _ => self.has_only_editors(leaf, is_controller),
        };
        let is_trusted = strictness.controllers == Controllers::Trust && is_by_controller;
        match self.excuse(leaf) {
            _ if strictness.mode == Mode::Disabled || self.is_allowed_for_its_user(leaf) => None,
            _ if is_trusted => Some(Standing::Trusted),
            Excuse::Yes(grant) => Some(Standing::Excepted(grant.clone())),
            Excuse::Maybe | Excuse::No => Some(Standing::Open),
        }
    }

    pub fn excuse(&self, leaf: &Leaf) -> Excuse<'a> {
        let written_at = || {
            self.case.owners_of(&self.owners, &leaf.path).into_iter().filter_map(Owner::time).max()
        };
        let policy = &self.case.inputs.policy;
        match (policy.excuse(self.case.object, &leaf.path, written_at), self.last_edit(leaf)) {
            (Excuse::Maybe | Excuse::No, Some(edit)) => edit
                .exception
                .as_ref()
                .and_then(|it| policy.grant(it))
                .map_or(Excuse::No, Excuse::Yes),
            (excuse, _) => excuse,
        }
    }

    /// Whether the leaf has an owner beside Argo CD and Kubernetes, and each such is `wanted`.
    pub fn has_only_editors(&self, leaf: &Leaf, wanted: impl Fn(&str) -> bool) -> bool {
        let mut editors = self.managers_of(leaf);
        editors.retain(|it| !is_argo_manager(it) && !managers::is_kubernetes(it));
        !editors.is_empty() && editors.into_iter().all(wanted)
    }

    /// `None` if the leaf is no drift.
    pub fn explain(&self, leaf: &Leaf) -> Option<Drift> {
        let mut drift = self.explain_by_owners(leaf)?;
        if let Some(edit) = self.past(leaf) {
            (drift.user, drift.time) = (Some(edit.user.clone()), Some(edit.second()));
        }
        Some(drift)
    }

    fn explain_by_owners(&self, leaf: &Leaf) -> Option<Drift> {
        let mut drift = Drift {
            finding: Finding { advisory: false, ..leaf.finding() },
            user: None,
            origin: Origin::Edit,
            manager: None,
            time: time_around(&self.exposed, &leaf.path),
            standing: self.standing(leaf)?,
            doubts: BTreeSet::new(),
        };
        if drift.time.is_some() {
            drift.standing = Standing::Exposed;
            return Some(drift);
        }
        let owners = self.case.owners_of(&self.owners, &leaf.path);
        // Only the CRD itself names the field behind `/scale`, and a tenant may not read that.
        if owners.iter().any(|it| it.is_by_scaling()) {
            return None;
        }
        let editor = (owners.iter())
            .find(|it| !is_argo_manager(&it.manager) && !managers::is_kubernetes(&it.manager));
        drift.time = time_around(&self.half_exposed, &leaf.path);
        if drift.time.is_some() && editor.is_none() {
            return Some(drift);
        }
        drift.origin = match editor {
            Some(editor) if !managers::is_anonymous(&editor.manager) => Origin::Edit,
            _ if leaf.kind == LeafKind::Assigned => return None,
            Some(_) => Origin::Unknown,
            None if owners.is_empty() => self.origin_of_unowned(leaf)?,
            None => self.origin_without_editor(leaf, &owners)?,
        };
        if let Some(owner) = editor.or(owners.first()) {
            (drift.manager, drift.time) = (Some(owner.manager.to_string()), owner.time());
        }
        if drift.origin == Origin::Leftover {
            drift.finding.change = Change::Leftover;
        }
        Some(drift)
    }

    /// For a field that only Argo CD and Kubernetes own.
    fn origin_without_editor(&self, leaf: &Leaf, owners: &[&Owner<'_>]) -> Option<Origin> {
        if leaf.kind == LeafKind::Repeat {
            // A duplicate list key that Argo CD owns came from Git, so it is not drift.
            return (!self.trusts_argo).then_some(Origin::Unknown);
        }
        if leaf.change == Change::Removed {
            return Some(Origin::Unknown);
        }
        let is_by_kubernetes = owners.iter().any(|it| managers::is_kubernetes(&it.manager));
        // A sync owns the defaults that it got, also where another webhook has replaced one.
        let is_default = leaf.change == Change::Changed && !leaf.is_declared();
        match leaf.change {
            _ if self.trusts_argo || is_by_kubernetes || is_default => None,
            _ if self.may_be_newer_default(leaf) => None,
            Change::Changed => Some(Origin::Unknown),
            _ => Some(Origin::Leftover),
        }
    }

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

    /// A field that nobody owns is another webhook's, unless it was written under another name.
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
