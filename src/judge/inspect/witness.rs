//! Where a live object's drift came from, as far as its managedFields tell.

use super::{Drift, Origin, Standing};
use crate::argo::{Baseline, Exposure, is_argo_manager, is_secret};
use crate::judge::Change;
use crate::judge::case::Case;
use crate::judge::delta::{Leaf, Nature};
use crate::judge::tamper::MERGED_MANAGER;
use crate::object::{Json, Owner, Owners, Places};
use crate::policy::{Mode, Ruling, Who};

/// The field managers of Kubernetes' own controllers.
const KUBERNETES_MANAGERS: &[&str] = &[
    "cloud-controller-manager",
    "clusterrole-aggregation-controller",
    "k3s",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "kubelet",
];

/// The names under which the API server files fields whose writer it does not know.
const ANONYMOUS_MANAGERS: &[&str] = &[MERGED_MANAGER, "before-first-apply"];

/// What an object's bookkeeping says of its drift.
pub(super) struct Witness<'a> {
    case: &'a Case<'a>,
    owners: Owners<'a>,
    exposure: &'a Exposure,
    exposed: Places<'a>,
    /// Whether a field that Argo CD owns counts as Git's, for want of a manifest or of the defaults.
    trusts_argo: bool,
}

impl<'a> Witness<'a> {
    pub fn new(
        case: &'a Case<'a>,
        live: Json<'a>,
        exposure: &'a Exposure,
        baseline: &Baseline<'_>,
    ) -> Self {
        Self {
            case,
            owners: Owners::of(Some(live)),
            exposure,
            exposed: exposure.places(),
            trusts_argo: baseline.has_owned_fields_only() || case.context.schema.is_none(),
        }
    }

    /// Whether the policy looks at the leaf and does not allow it.
    pub fn is_finding(&self, leaf: &Leaf) -> bool {
        self.standing(leaf, &self.owners_of(leaf)).is_some()
    }

    fn owners_of(&self, leaf: &Leaf) -> Vec<&Owner<'a>> {
        let (shape, alias) = (self.case.shape(), self.case.alias_of(&leaf.path));
        let owns = |owner: &&Owner<'_>| {
            owner.owns(&leaf.path, shape)
                || alias
                    .as_ref()
                    .is_some_and(|it| owner.fields().at(it).is_some())
        };
        self.owners.iter().rev().filter(owns).collect()
    }

    /// `None` if the policy allows the leaf, or does not look at it.
    fn standing(&self, leaf: &Leaf, owners: &[&Owner<'_>]) -> Option<Standing> {
        let managers: Vec<_> = owners.iter().map(|owner| &*owner.manager).collect();
        match self
            .case
            .context
            .policy
            .ruling(&leaf.path, Who::Managers(&managers))
        {
            Ruling::Allowed => None,
            Ruling::Held(stance) | Ruling::Excepted(_, stance) if stance.mode == Mode::Disabled => {
                None
            }
            Ruling::Excepted(grant, _) => Some(Standing::Excepted(grant.clone())),
            Ruling::Held(_) => Some(Standing::Open),
        }
    }

    /// `None` if the leaf is no drift.
    pub fn explain(&self, leaf: &Leaf) -> Option<Drift> {
        let owners = self.owners_of(leaf);
        let mut drift = Drift {
            finding: leaf.finding(),
            origin: Origin::Edit,
            manager: None,
            time: None,
            standing: self.standing(leaf, &owners)?,
        };
        if let Some(place) = self.exposed.around(&leaf.path) {
            drift.time = self
                .exposure
                .claims()
                .find(|claim| *claim.path == *place)
                .map(|claim| claim.time);
            drift.standing = Standing::Exposed;
            return Some(drift);
        }
        let is_kubernetes = |owner: &Owner<'_>| KUBERNETES_MANAGERS.contains(&&*owner.manager);
        let editor = owners
            .iter()
            .find(|it| !is_argo_manager(&it.manager) && !is_kubernetes(it));
        drift.origin = match (editor, owners.first()) {
            (Some(editor), _) if !ANONYMOUS_MANAGERS.contains(&&*editor.manager) => Origin::Edit,
            _ if leaf.nature == Nature::Assigned => return None,
            (Some(_), _) => Origin::Unknown,
            // Whoever repeats a key takes over its item, so Argo CD's own repeats are Git's.
            (None, Some(_)) if leaf.nature == Nature::Repeat && self.trusts_argo => return None,
            _ if leaf.change == Change::Removed || leaf.nature == Nature::Repeat => Origin::Unknown,
            (None, Some(_)) if self.trusts_argo || owners.iter().any(|it| is_kubernetes(it)) => {
                return None;
            }
            // It may also be a default that has changed since, or another webhook's choice.
            (None, Some(_)) if leaf.change == Change::Changed => Origin::Unknown,
            (None, Some(_)) => Origin::Leftover,
            (None, None) => self.origin_of_unowned(leaf)?,
        };
        if let Some(owner) = editor.or(owners.first()) {
            (drift.manager, drift.time) = (Some(owner.manager.to_string()), owner.time());
        }
        if drift.origin == Origin::Leftover {
            drift.finding.change = Change::Leftover;
        }
        Some(drift)
    }

    /// A field that nobody owns is another webhook's, unless it was written under another name.
    fn origin_of_unowned(&self, leaf: &Leaf) -> Option<Origin> {
        if self.owners.is_empty() {
            return Some(Origin::Unknown);
        }
        let has_alias = self.case.alias_of(&leaf.path).is_some();
        let is_own_data = !is_secret(self.case.object) || leaf.path.len() == 2;
        (has_alias && is_own_data).then_some(Origin::Leftover)
    }
}
