//! Checks a scan against what the Applications say that they deploy.
//!
//! An `Inventory` is an Application's own list of its objects. One that it lists and the scan did not meet
//! is a gap: something that could not be scanned, and that makes the result incomplete. A mark is the
//! annotation or label by which Argo CD knows its objects.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use super::{Scan, Selection};
use crate::argo::AppName;
use crate::argo::application::{Destination, Resource};
use crate::baselines::{Inventory, listing_key};
use crate::commands::{Extent, Gap};
use crate::json::text::{counted, printable};
use crate::judge::Drift;
use crate::kinds::{Severity, quirks};
use crate::object::{ObjectRef, group_of};

const MAX_NAMED: usize = 5;

/// One Application's row in the result.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ApplicationCoverage {
    pub name: AppName,
    /// How many of the selected objects it lists. `None` if it cannot be read, or is known only by marks.
    pub listed: Option<usize>,
    pub judged: usize,
    pub findings: usize,
    /// How many of them have each severity.
    pub severities: BTreeMap<Severity, usize>,
    pub oldest_edit: Option<Timestamp>,
}

impl ApplicationCoverage {
    pub fn new(name: AppName, listed: Option<usize>, judged: usize, drift: &[&Drift]) -> Self {
        let count = |severity| drift.iter().filter(|it| it.finding.severity == severity).count();
        Self {
            name,
            listed,
            judged,
            findings: drift.len(),
            severities: Severity::ALL.map(|it| (it, count(it))).into(),
            oldest_edit: drift.iter().filter_map(|it| it.time).min(),
        }
    }

    pub fn with(&self, severity: Severity) -> usize {
        self.severities.get(&severity).copied().unwrap_or(0)
    }

    /// Whether none of its objects was judged, so that its zeros mean nothing.
    pub fn is_unread(&self) -> bool {
        self.judged == 0 && self.listed != Some(0)
    }

    /// A sort key that puts the worst Application first.
    pub fn rank(&self) -> Reverse<[usize; 3]> {
        Reverse(Severity::ALL.map(|it| self.with(it)))
    }
}

/// An Application that deploys to another cluster, and so was not scanned.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Elsewhere {
    pub name: AppName,
    /// The name or URL of its cluster, as the Application writes it.
    pub destination: String,
    /// The kubeconfig's context for that cluster, if it has one.
    pub scan_context: Option<String>,
    #[serde(skip)]
    pub cluster: Destination,
}

/// The managed objects that a walk has met.
#[derive(Default)]
pub(super) struct Visited {
    /// Those that were judged, or passed over on purpose.
    keys: HashSet<u64>,
    /// How many were judged, for each Application whose objects were met at all.
    pub judged: BTreeMap<AppName, usize>,
}

impl Visited {
    pub fn add(&mut self, object: &ObjectRef) {
        self.keys.insert(listing_key(
            object.group(),
            &object.kind,
            &object.namespace,
            &object.name,
        ));
    }

    pub fn absorb(&mut self, other: Self) {
        self.keys.extend(other.keys);
        for (application, count) in other.judged {
            *self.judged.entry(application).or_default() += count;
        }
    }

    fn has(&self, it: &Resource) -> bool {
        // Argo CD 2 lists a cluster-scoped object with the namespace that Git gives it.
        [&*it.namespace, ""].iter().any(|namespace| {
            self.keys.contains(&listing_key(&it.group, &it.kind, namespace, &it.name))
        })
    }
}

impl Scan {
    /// Fills `applications` and `elsewhere`, and adds a gap for each Application with missed objects. That
    /// check is skipped under a label selector, since an Application's list has no labels.
    pub(super) fn cover(
        &mut self,
        selection: &Selection,
        inventories: &[Arc<Inventory>],
        visited: &Visited,
    ) {
        let mut covered: BTreeMap<_, _> =
            visited.judged.iter().map(|(name, judged)| (name, (None, *judged))).collect();
        for inventory in inventories.iter().filter(|it| selection.scope.includes(&it.name)) {
            let listed: Vec<_> =
                inventory.resources.iter().filter(|it| selection.includes(it)).collect();
            // If objects here have its mark, it deploys here, whatever its destination is called.
            let is_met = visited.judged.contains_key(&inventory.name);
            if is_met || (inventory.is_here && !listed.is_empty()) {
                covered.entry(&inventory.name).or_default().0 = Some(listed.len());
                self.not_scanned.extend(
                    selection
                        .scope
                        .labels
                        .is_empty()
                        .then(|| missed(inventory, &listed, visited))
                        .flatten(),
                );
            } else if !inventory.is_here && !listed.is_empty() {
                let (name, cluster) = (inventory.name.clone(), inventory.destination.clone());
                self.elsewhere.push(Elsewhere {
                    name,
                    destination: cluster.cluster().to_owned(),
                    scan_context: None,
                    cluster,
                });
            }
        }
        let mut findings = BTreeMap::<_, Vec<_>>::new();
        for entry in &self.objects {
            findings
                .entry(&entry.application)
                .or_default()
                .extend(entry.findings.iter().map(|it| &it.drift));
        }
        let row = |(name, (listed, judged)): (&AppName, _)| {
            let drift = findings.get(name).map_or(&[][..], Vec::as_slice);
            ApplicationCoverage::new(name.clone(), listed, judged, drift)
        };
        self.applications = covered.into_iter().map(row).collect();
    }

    /// Takes out the gaps in kinds and APIs that no Application has an object of. That is known only if
    /// every Application that was met could be read, and lists its objects.
    pub(super) fn take_idle_gaps(
        &mut self,
        selection: &Selection,
        inventories: &[Arc<Inventory>],
        visited: &Visited,
    ) -> Vec<Gap> {
        let here: Vec<_> = inventories
            .iter()
            .filter(|it| it.is_here || visited.judged.contains_key(&it.name))
            .collect();
        let known: HashSet<_> =
            here.iter().filter(|it| !it.resources.is_empty()).map(|it| &it.name).collect();
        if here.is_empty()
            || !selection.scope.targets.is_empty()
            || !visited.judged.keys().all(|name| known.contains(name))
        {
            return Vec::new();
        }
        let wanted = here
            .iter()
            .filter(|it| selection.scope.includes(&it.name))
            .flat_map(|it| &it.resources);
        let kinds: HashSet<_> =
            wanted.filter(|it| selection.reaches(it)).map(|it| (&*it.group, &*it.kind)).collect();
        let is_wanted = |gap: &Gap| match &gap.extent {
            Extent::Kind { api_version, kind } => kinds.contains(&(group_of(api_version), kind)),
            Extent::Api { api_version } => {
                kinds.iter().any(|(group, _)| *group == group_of(api_version))
            }
            _ => true,
        };
        self.not_scanned.extract_if(.., |gap| !is_wanted(gap)).collect()
    }
}

/// The gap for the listed objects that the scan did not meet. Those that Argo CD calls out of sync do
/// not count, since they may not exist yet, and Argo CD shows them anyway.
fn missed(inventory: &Inventory, listed: &[&Resource], visited: &Visited) -> Option<Gap> {
    let missed: Vec<_> =
        listed.iter().filter(|it| !visited.has(it) && !it.is_out_of_sync()).collect();
    let mut names: Vec<_> = missed
        .iter()
        .take(MAX_NAMED)
        .map(|it| printable(&format!("{} {}", it.kind, it.name)).into_owned())
        .collect();
    names.extend(
        (missed.len() > MAX_NAMED).then(|| format!("and {} more", missed.len() - MAX_NAMED)),
    );
    let reason = format!(
        "{} of the {} that it lists could not be judged: {}",
        missed.len(),
        counted(listed.len(), "object"),
        names.join(", ")
    );
    (!missed.is_empty())
        .then(|| Gap::new(Extent::Application { application: inventory.name.clone() }, reason))
}

impl Selection {
    fn reaches(&self, resource: &Resource) -> bool {
        self.scope.namespace.is_empty() || self.scope.namespace == resource.namespace
    }

    fn includes(&self, resource: &Resource) -> bool {
        let mut parts = self
            .parts
            .iter()
            .filter(|it| it.kind.name == resource.kind && it.kind.group() == resource.group);
        let is_selected = parts.any(|it| {
            it.name.as_ref().is_none_or(|name| *name == resource.name)
                && (self.reaches(resource) || !it.kind.namespaced)
        });
        is_selected && !quirks(&resource.group, &resource.kind).is_never_managed
    }
}
