//! What a scan found.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::Gap;
use super::caution::looks_taken_over;
use super::inspector::Live;
use crate::argo::{AppName, Provenance, is_secret};
use crate::judge::{Drift, Finding, Inspection, Origin, Standing};
use crate::object::{Json, ObjectRef, Segment, Shape, as_written, resolve};
use crate::policy::Grant;

/// Findings outlive their page, so a larger value is left in the cluster.
const MAX_VALUE_BYTES: usize = 4096;

/// The result for one cluster, sorted by Application and object.
#[derive(Default)]
pub struct Scan {
    /// Hidden drift that nothing excuses.
    pub objects: Vec<Drifted>,
    /// Hidden drift under an exception that still holds.
    pub excepted: Vec<Drifted>,
    /// Drift that has been handed to Argo CD.
    pub exposed: Vec<Drifted>,
    /// Differences that only await a sync.
    pub pending: Vec<Drifted<Finding>>,
    pub scanned: usize,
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
    /// The baseline has no values, so a declared value that was changed looks like an addition.
    #[serde(skip)]
    pub owned_fields_only: bool,
}

#[derive(Serialize)]
pub struct Found {
    #[serde(flatten)]
    pub finding: Finding,
    pub origin: Origin,
    pub manager: Option<String>,
    pub time: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub live: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exception: Option<Grant>,
    /// For all that a baseline without values can tell, it holds something of Git's.
    #[serde(skip)]
    pub may_be_declared: bool,
}

impl Scan {
    pub(super) fn add(
        &mut self,
        live: &Live,
        shape: Shape<'_>,
        inspection: Inspection,
        with_values: bool,
    ) {
        let (mut open, mut excepted, mut exposed) = (Vec::new(), Vec::new(), Vec::new());
        for Drift {
            finding,
            origin,
            manager,
            time,
            standing,
        } in inspection.drift
        {
            let (list, exception) = match standing {
                Standing::Open => (&mut open, None),
                Standing::Exposed => (&mut exposed, None),
                Standing::Excepted(grant) => (&mut excepted, Some(grant)),
            };
            let path = finding.path.segments();
            let value =
                shown(&live.subject.object, live.root(), shape, path).filter(|_| with_values);
            let may_be_declared =
                inspection.owned_fields_only && looks_taken_over(path, live.root(), shape);
            list.push(Found {
                finding,
                origin,
                manager,
                time,
                live: value,
                exception,
                may_be_declared,
            });
        }
        let about = (live, &inspection.baseline, inspection.owned_fields_only);
        self.objects.extend(Drifted::of(about, open));
        self.excepted.extend(Drifted::of(about, excepted));
        self.exposed.extend(Drifted::of(about, exposed));
        self.pending.extend(Drifted::of(about, inspection.pending));
        self.scanned += 1;
    }

    pub(super) fn absorb(&mut self, other: Self) {
        self.objects.extend(other.objects);
        self.excepted.extend(other.excepted);
        self.exposed.extend(other.exposed);
        self.pending.extend(other.pending);
        self.not_scanned.extend(other.not_scanned);
        self.scanned += other.scanned;
        self.disabled += other.disabled;
    }

    pub(super) fn sort(&mut self) {
        for list in [&mut self.objects, &mut self.excepted, &mut self.exposed] {
            list.sort_by(|a, b| a.order().cmp(&b.order()));
        }
        self.pending.sort_by(|a, b| a.order().cmp(&b.order()));
        self.not_scanned.sort();
    }
}

impl Found {
    pub fn is_of_unknown_origin(&self) -> bool {
        matches!(self.origin, Origin::Unknown)
    }
}

impl<F> Drifted<F> {
    fn of(
        (live, baseline, owned_fields_only): (&Live, &Provenance, bool),
        findings: Vec<F>,
    ) -> Option<Self> {
        (!findings.is_empty()).then(|| Self {
            application: live.subject.application.clone(),
            object: live.subject.object.clone(),
            baseline: baseline.clone(),
            uid: live.subject.uid.clone(),
            findings,
            owned_fields_only,
        })
    }

    fn order(&self) -> (&AppName, [&str; 4]) {
        let ObjectRef {
            api_version,
            kind,
            namespace,
            name,
        } = &self.object;
        (&self.application, [namespace, kind, name, api_version])
    }
}

/// The value at `path`, if it may be shown. Every value that a command prints comes through here.
pub(super) fn shown(
    object: &ObjectRef,
    root: Json<'_>,
    shape: Shape<'_>,
    path: &[Segment],
) -> Option<Value> {
    let value = resolve(root, shape, path).filter(|_| !is_secret(object) && !path.is_empty())?;
    (value.raw().len() <= MAX_VALUE_BYTES).then(|| as_written(value, shape.at(path)))
}
