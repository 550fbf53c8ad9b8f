//! What the scan of one Application found, and what it could not know. No Secret's value is in it.
//!
//! Drift is where a live object differs from Git. A program is a long-running workload, such as an operator,
//! and a controller is a program whose rights show that it is meant to write. An orphan is Argo CD's word for
//! an object of no Application.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt;

use jiff::Timestamp;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::changed_lines::{ChangedLine, changed_lines};
use super::embedded_secret;
use crate::argo::{AppName, Provenance, SettingsError};
use crate::compare::Finding;
use crate::json::text::printable;
use crate::json::{Document, Json};
use crate::judge::{Disposition, Drift, Inspection, Subject};
use crate::kinds::{Quirks, Severity};
use crate::object::{GroupKind, Lookup, ObjectRef, Segment, Shape, as_written};

/// Findings stay in memory after their objects are dropped, so a larger value is left out.
const MAX_VALUE_BYTES: usize = 4096;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AppScan {
    pub application: AppName,
    pub baseline: Provenance,
    pub compared_at: Option<Timestamp>,
    /// How many objects were judged.
    pub scanned: usize,
    /// Those that differ from Git, the worst first.
    pub objects: Vec<ObjectScan>,
    /// While this has any, the Application is not known to be clean.
    pub not_scanned: Vec<Skipped>,
    pub unknown: BTreeSet<Unknown>,
}

/// How one object differs from Git. Each list of hidden drift has the worst first.
#[derive(Serialize)]
pub struct ObjectScan {
    pub object: ObjectRef,
    pub uid: String,
    pub baseline: Provenance,
    /// Hidden drift that nothing known excuses.
    pub findings: Vec<Found>,
    /// What programs wrote that may be controllers. Only their rights would tell.
    pub programs: Vec<Found>,
    /// What controllers wrote.
    pub controllers: Vec<Found>,
    /// Drift that mode `expose` has made visible in Argo CD's diff.
    pub exposed: Vec<Found>,
    /// What only awaits a sync.
    pub pending: Vec<Finding>,
    /// Edits that Argo CD shows.
    pub visible: Vec<Finding>,
}

/// One piece of drift, with its live value if that may be shown.
#[derive(Serialize)]
pub struct Found {
    #[serde(flatten)]
    pub drift: Drift,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub live: Option<Value>,
    /// The lines or items that differ from Git, if the value is long.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lines: Vec<ChangedLine>,
}

/// An object that could not be judged.
#[derive(Debug, Serialize)]
pub struct Skipped {
    pub object: ObjectRef,
    pub reason: String,
}

/// Why a whole Application was not scanned. Its JSON has a `code` and a `message`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NotScanned {
    /// Argo CD's own message may quote Helm's command line, and with that any value.
    #[error("Argo CD's last comparison failed; the Application's conditions say why")]
    ComparisonFailed,
    #[error("Argo CD cannot read its cluster")]
    ClusterAway,
    #[error("Argo CD has not compared it yet")]
    NeverCompared,
    #[error("Argo CD's last comparison is stale: it dates from {0}")]
    Stale(Timestamp),
    #[error("Argo CD's answer is not {0}")]
    Unreadable(&'static str),
    #[error(transparent)]
    Settings(#[from] SettingsError),
}

/// Something that Argo CD's API does not tell. Its JSON has a `code` and a `message`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unknown {
    Policies,
    Controllers,
    /// No Application that was read holds the CRD of this kind.
    Schema(GroupKind),
    NamespaceMetadata,
    /// Argo CD is not known to monitor the orphans of this project.
    Unmanaged(String),
    /// What Git would not rebuild and Argo CD lists as no orphan, such as cluster-scoped objects.
    BeyondOrphans,
    /// The sentence about an `ignoreDifferences` rule that cannot be run.
    IgnoreRule(String),
}

impl AppScan {
    pub(super) fn sort(&mut self) {
        self.objects.sort_by(|a, b| a.object.cmp(&b.object));
        self.objects.sort_by_key(|it| Reverse(it.worst()));
    }
}

impl ObjectScan {
    pub(super) fn new(
        subject: &Subject,
        live: Json<'_>,
        manifest: Option<&str>,
        shape: Shape<'_>,
        inspection: Inspection,
    ) -> Self {
        let Inspection { baseline, mut drift, visible, pending } = inspection;
        let mut scan = Self {
            object: subject.object.clone(),
            uid: subject.uid.clone(),
            findings: Vec::new(),
            programs: Vec::new(),
            controllers: Vec::new(),
            exposed: Vec::new(),
            baseline,
            pending,
            visible,
        };
        let values = Lookup::new(live, shape);
        let manifest =
            if drift.is_empty() { None } else { manifest.and_then(|it| Document::parse(it).ok()) };
        let declared = manifest.as_ref().map(|it| Lookup::new(it.root(), shape));
        drift.sort_by_key(|it| Reverse(it.finding.severity));
        for drift in drift {
            let list = match drift.disposition {
                Disposition::Trusted => &mut scan.controllers,
                Disposition::Exposed => &mut scan.exposed,
                _ if drift.author.is_program() => &mut scan.programs,
                _ => &mut scan.findings,
            };
            let (object, path) = (&subject.object, &drift.finding.path);
            let lines = changed_lines(object, declared.as_ref(), &values, path);
            list.push(Found { live: shown(object, &values, path), lines, drift });
        }
        scan
    }

    pub fn worst(&self) -> Option<Severity> {
        self.findings.first().map(|it| it.drift.finding.severity)
    }

    pub(super) fn is_empty(&self) -> bool {
        let hidden = [&self.findings, &self.programs, &self.controllers, &self.exposed];
        hidden.iter().all(|it| it.is_empty()) && self.pending.is_empty() && self.visible.is_empty()
    }
}

impl Found {
    /// Its field manager, if a program wrote it.
    pub fn program(&self) -> Option<&str> {
        if self.drift.author.is_program() { self.drift.manager.as_deref() } else { None }
    }
}

/// The value at `path`, if it may be shown. Every value that a command prints comes through here.
pub fn shown(object: &ObjectRef, values: &Lookup<'_, '_>, path: &[Segment]) -> Option<Value> {
    if Quirks::of(object).is_confidential || path.is_empty() || embedded_secret::is_at(values, path)
    {
        return None;
    }
    let value = values.get(path)?;
    (value.raw().len() <= MAX_VALUE_BYTES).then(|| as_written(value, values.shape.at(path)))
}

impl Serialize for NotScanned {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let code = match self {
            Self::ComparisonFailed => "comparisonFailed",
            Self::ClusterAway => "clusterAway",
            Self::NeverCompared => "neverCompared",
            Self::Stale(_) => "stale",
            Self::Unreadable(_) | Self::Settings(_) => "unreadable",
        };
        json!({"code": code, "message": self.to_string()}).serialize(serializer)
    }
}

impl Serialize for Unknown {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let code = match self {
            Self::Policies => "policies",
            Self::Controllers => "controllers",
            Self::Schema(_) => "schema",
            Self::NamespaceMetadata => "namespaceMetadata",
            Self::Unmanaged(_) => "unmanaged",
            Self::BeyondOrphans => "beyondOrphans",
            Self::IgnoreRule(_) => "ignoreRule",
        };
        json!({"code": code, "message": self.to_string()}).serialize(serializer)
    }
}

impl fmt::Display for Unknown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Policies => f.write_str(
                "the guard's policies, exceptions and history, which may allow an edit or name its author",
            ),
            Self::Controllers => f.write_str("which programs have a controller's rights"),
            Self::Schema(kind) => write!(f, "the schema of {kind}, and so its leftovers"),
            Self::NamespaceMetadata => f.write_str("the Namespaces of managedNamespaceMetadata"),
            Self::Unmanaged(projects) => write!(
                f,
                "unmanaged objects, in projects that show no orphan monitoring: {}",
                printable(projects)
            ),
            Self::BeyondOrphans => f.write_str(
                "unmanaged objects that orphan monitoring leaves out, such as cluster-scoped ones, and workloads that were scaled by hand",
            ),
            Self::IgnoreRule(rule) => write!(f, "what Argo CD ignores, since {rule}"),
        }
    }
}
