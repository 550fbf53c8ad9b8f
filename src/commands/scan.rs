//! `driftlock scan`: finds the hidden drift that is already in a cluster.
//!
//! This module has the result. `walk` fills it with a kubeconfig, and `fleet_walk` through Argo CD's API.
//! A baseline is what is known of Git's manifest for an object. A controller is a program whose rights show
//! that it is meant to write an object.

mod coverage;
mod fleet_orphans;
mod fleet_scope;
mod fleet_walk;
mod programs;
mod report;
mod scope;
mod unmanaged;
mod walk;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::Gap;
use super::inspector::Live;
use super::log::Log;
pub use crate::app_scan::{Found, shown};
use crate::app_scan::{Unknown, changed_lines, declared_manifest};
use crate::argo::{AppName, Provenance};
use crate::compare::Finding;
use crate::judge::unmanaged::{Relations, Unmanaged};
use crate::judge::{Disposition, Inspection};
use crate::kinds::Severity;
use crate::object::{Lookup, ObjectRef, Shape};

pub use coverage::{ApplicationCoverage, Elsewhere};
pub use fleet_scope::FleetScope;
pub use fleet_walk::FleetScan;
pub use programs::Program;
pub use report::Reports;
pub use scope::{Scope, Selection};
pub use unmanaged::{Installed, Uncounted};
pub use walk::ClusterScan;

/// The result for one cluster, sorted by severity, Application and object.
#[derive(Default)]
pub struct Scan {
    /// Hidden drift that nothing excuses.
    pub objects: Vec<Drifted>,
    /// Hidden drift under an exception that still holds.
    pub excepted: Vec<Drifted>,
    /// Drift that has been shown to Argo CD, whose next sync removes it.
    pub exposed: Vec<Drifted>,
    /// The fields that controllers have added.
    pub controllers: Vec<Drifted>,
    /// Through Argo CD: the fields of programs that may be controllers.
    pub undecided: Vec<Drifted>,
    /// Through Argo CD: what its API does not tell, such as the policies.
    pub unknown: BTreeSet<Unknown>,
    /// Differences that only await a sync.
    pub pending: Vec<Drifted<Finding>>,
    /// Edits that Argo CD shows. Only `adopt` looks at them.
    pub visible: Vec<Drifted<Finding>>,
    /// What a rebuild from Git would lack, grouped by the command that made it.
    pub unmanaged: Vec<Unmanaged>,
    /// What a rebuild also needs, and does not affect the exit status.
    pub uncounted: Uncounted,
    /// Which objects refer to or own which. `None` unless unmanaged objects were searched for.
    pub relations: Option<Relations>,
    pub applications: Vec<ApplicationCoverage>,
    /// The Applications that deploy to other clusters.
    pub elsewhere: Vec<Elsewhere>,
    /// Which baseline was used, in a sentence.
    pub baseline: String,
    /// Why the user's login gave no baseline. That sentence says it too.
    pub login_failure: Option<String>,
    /// What was scanned, in a sentence.
    pub place: String,
    /// The edits that the guard has stored. They are read only for `-o html`.
    pub history: Option<Log>,
    pub scanned: usize,
    /// How many objects without a finding each namespace has.
    pub clean: BTreeMap<String, usize>,
    /// Managed objects that were passed over, since their mode is `disabled`.
    pub disabled: usize,
    pub not_scanned: Vec<Gap>,
    pub warnings: Vec<String>,
}

/// The findings of one object.
#[derive(Serialize)]
pub struct Drifted<F = Found> {
    pub application: AppName,
    pub object: ObjectRef,
    pub baseline: Provenance,
    pub findings: Vec<F>,
    #[serde(skip)]
    pub uid: String,
}

impl Drifted {
    /// The same object, with other findings.
    pub fn with(&self, findings: Vec<Found>) -> Self {
        let Self { application, object, baseline, uid, .. } = self;
        Self {
            application: application.clone(),
            object: object.clone(),
            baseline: baseline.clone(),
            uid: uid.clone(),
            findings,
        }
    }

    pub fn worst(&self) -> Option<Severity> {
        self.findings.iter().map(|it| it.drift.finding.severity).max()
    }
}

impl Scan {
    pub(super) fn add(
        &mut self,
        live: &Live,
        shape: Shape<'_>,
        mut inspection: Inspection,
        with_values: bool,
    ) {
        let (mut open, mut excepted, mut exposed) = (Vec::new(), Vec::new(), Vec::new());
        let mut trusted = Vec::new();
        let values = Lookup::new(live.root(), shape);
        let manifest = if with_values && !inspection.drift.is_empty() {
            declared_manifest(&live.argo.git, live.root(), shape)
        } else {
            None
        };
        let declared = manifest.as_ref().map(|it| Lookup::new(it.root(), shape));
        inspection.drift.sort_by_key(|it| Reverse(it.finding.severity));
        for drift in inspection.drift {
            let list = match drift.disposition {
                Disposition::Open => &mut open,
                Disposition::Trusted => &mut trusted,
                Disposition::Exposed => &mut exposed,
                Disposition::Excepted(_) => &mut excepted,
            };
            let (object, path) = (&live.subject.object, &drift.finding.path);
            let (live, lines) = if with_values {
                (
                    shown(object, &values, path),
                    changed_lines(object, declared.as_ref(), &values, path),
                )
            } else {
                (None, Vec::new())
            };
            list.push(Found { drift, live, lines });
        }
        if open.is_empty() {
            *self.clean.entry(live.subject.object.namespace.clone()).or_default() += 1;
        }
        let about = (live, &inspection.baseline);
        self.objects.extend(Drifted::of(about, open));
        self.excepted.extend(Drifted::of(about, excepted));
        self.exposed.extend(Drifted::of(about, exposed));
        self.controllers.extend(Drifted::of(about, trusted));
        self.pending.extend(Drifted::of(about, inspection.pending));
        self.visible.extend(Drifted::of(about, inspection.visible));
        self.scanned += 1;
    }

    /// Merges in the result for one kind. The other fields are filled only once all kinds are done.
    pub(super) fn absorb(&mut self, other: Self) {
        self.objects.extend(other.objects);
        self.excepted.extend(other.excepted);
        self.exposed.extend(other.exposed);
        self.controllers.extend(other.controllers);
        self.pending.extend(other.pending);
        self.visible.extend(other.visible);
        self.not_scanned.extend(other.not_scanned);
        for (namespace, count) in other.clean {
            *self.clean.entry(namespace).or_default() += count;
        }
        self.scanned += other.scanned;
        self.disabled += other.disabled;
    }

    pub(super) fn sort(&mut self) {
        for list in
            [&mut self.objects, &mut self.excepted, &mut self.exposed, &mut self.controllers]
        {
            list.sort_by(|a, b| a.order().cmp(&b.order()));
            list.sort_by_cached_key(|it| Reverse(it.worst()));
        }
        self.pending.sort_by(|a, b| a.order().cmp(&b.order()));
        self.applications.sort_by_key(ApplicationCoverage::rank);
        self.not_scanned.sort();
    }
}

impl<F> Drifted<F> {
    fn of((live, baseline): (&Live, &Provenance), findings: Vec<F>) -> Option<Self> {
        (!findings.is_empty()).then(|| Self {
            application: live.subject.application.clone(),
            object: live.subject.object.clone(),
            baseline: baseline.clone(),
            uid: live.subject.uid.clone(),
            findings,
        })
    }

    fn order(&self) -> (&AppName, [&str; 4]) {
        let ObjectRef { api_version, kind, namespace, name } = &self.object;
        (&self.application, [namespace, kind, name, api_version])
    }
}
