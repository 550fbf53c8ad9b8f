//! What a scan found.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::Gap;
use super::inspector::Live;
use crate::argo::{AppName, Provenance, is_secret};
use crate::judge::{Doubt, Drift, Finding, Inspection, Origin, Standing};
use crate::object::{Lookup, ObjectRef, Segment, Shape, as_written};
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
    /// Why `fix` leaves it alone by default.
    #[serde(rename = "unsure", skip_serializing_if = "BTreeSet::is_empty")]
    #[serde(serialize_with = "weightiest")]
    pub doubts: BTreeSet<Doubt>,
}

fn weightiest<S: Serializer>(doubts: &BTreeSet<Doubt>, serializer: S) -> Result<S::Ok, S::Error> {
    doubts.first().map(Doubt::to_string).serialize(serializer)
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
        let values = Lookup::new(live.root(), shape);
        for Drift {
            finding,
            origin,
            manager,
            time,
            standing,
            mut doubts,
        } in inspection.drift
        {
            doubts.retain(|_| standing == Standing::Open);
            let (list, exception) = match standing {
                Standing::Open => (&mut open, None),
                Standing::Exposed => (&mut exposed, None),
                Standing::Excepted(grant) => (&mut excepted, Some(grant)),
            };
            let value = shown(&live.subject.object, &values, &finding.path).filter(|_| with_values);
            list.push(Found {
                finding,
                origin,
                manager,
                time,
                live: value,
                exception,
                doubts,
            });
        }
        let about = (live, &inspection.baseline);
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
    values: &Lookup<'_, '_>,
    path: &[Segment],
) -> Option<Value> {
    let value = values
        .get(path)
        .filter(|_| !is_secret(object) && !path.is_empty())?;
    (value.raw().len() <= MAX_VALUE_BYTES).then(|| as_written(value, values.shape.at(path)))
}
