//! The scan of one Application, with all that the page shows beside each finding.
//!
//! The page is driftlock's extension of Argo CD's UI. An orphan is Argo CD's word for an object of no
//! Application, and an excerpt is a finding with the YAML around it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use driftlock_core::app_scan::{
    ClusterFacts, Compared, Found, ManagedResource, NotScanned, ObjectScan, Scanner, Unknown,
    crd_schema, read_answer,
};
use driftlock_core::argo::AppName;
use driftlock_core::json::Document;
use driftlock_core::judge::unmanaged::{Cause, Class, Unmanaged};
use driftlock_core::judge::{Drift, Structure};
use driftlock_core::kinds::{Severity, references};
use driftlock_core::object::{Lookup, ObjectRef};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::commands::Commands;
use crate::excerpt::{Line, Sides};
use crate::hub::{Hub, Named, key, read_application};

/// Each excerpt looks through its field's neighbours, so all of them would take quadratic time.
const MOST_EXCERPTS_IN_A_LIST: usize = 100;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReportRequest {
    hub: Hub,
    application: String,
    /// The answer of Argo CD's `managed-resources` route for it.
    answer: String,
    /// The same answer for each other Application that holds its CRDs.
    crds: Vec<String>,
    /// The manifests of its orphans, if they are monitored.
    orphans: Option<Vec<String>>,
    now: Timestamp,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// What the objects were compared with, in words.
    baseline: String,
    scanned: usize,
    /// The keys of the objects that were judged.
    judged: BTreeSet<String>,
    /// The resourceVersion of each live object, by its uid.
    versions: BTreeMap<String, String>,
    objects: Vec<ObjectReport>,
    unmanaged: Vec<UnmanagedReport>,
    /// Orphans of which it is not known whether a person made them.
    unknown_makers: Vec<UnmanagedReport>,
    not_scanned: Vec<SkippedReport>,
    unknown: BTreeSet<Unknown>,
}

#[derive(Serialize)]
struct ObjectReport {
    object: Named,
    uid: String,
    findings: Vec<FindingReport>,
    /// Fields of workloads, such as operators, that may be meant to write them.
    programs: Vec<FindingReport>,
    /// Fields of workloads that are known to be meant to write them.
    controllers: Vec<FindingReport>,
    /// Edits that mode `expose` has made visible in Argo CD's diff.
    exposed: Vec<FindingReport>,
}

#[derive(Serialize)]
struct FindingReport {
    #[serde(flatten)]
    drift: Drift,
    excerpt: Vec<Line>,
    commands: Commands,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct UnmanagedReport {
    object: Named,
    uid: String,
    cause: Cause,
    severity: Severity,
    manager: Option<String>,
    time: Option<Timestamp>,
    needed_by: BTreeSet<String>,
    commands: Commands,
}

#[derive(Serialize)]
struct SkippedReport {
    object: Named,
    reason: String,
}

pub fn report(request: &ReportRequest) -> Result<Report, NotScanned> {
    let (scanner, application) = (request.hub.scanner()?, read_application(&request.application)?);
    let cluster = request.hub.cluster(&application.spec.destination);
    let crds = request.crds.iter().flat_map(|it| read_answer(it).unwrap_or_default());
    let facts = ClusterFacts {
        schemas: crds.filter_map(|it| crd_schema(&it)).collect(),
        lacks_guard: cluster.lacks_guard,
    };
    let resources = read_answer(&request.answer)?;
    let compared = Compared::new(&scanner, &application, &resources, &facts, request.now)?;
    let mut scan = compared.scan(&resources);
    scan.unknown.insert(match request.orphans {
        Some(_) => Unknown::BeyondOrphans,
        None => Unknown::Unmanaged(application.spec.project.clone()),
    });

    let by_name: HashMap<_, _> = resources.iter().map(|it| (&it.object, it)).collect();
    let objects = scan.objects.iter().filter_map(|found| {
        object_report(&compared, by_name.get(&found.object)?, found, &scan.application)
    });
    let [unmanaged, unknown_makers] = unmanaged(&scanner, request, &resources, &cluster.label())?;
    let skipped = scan.not_scanned.iter();
    let mut report =
        Report {
            baseline: scan.baseline.to_string(),
            scanned: scan.scanned,
            judged: BTreeSet::new(),
            versions: BTreeMap::new(),
            objects: objects.collect(),
            not_scanned: Vec::from_iter(skipped.map(|it| SkippedReport {
                object: Named::new(&it.object),
                reason: it.reason.clone(),
            })),
            unknown: scan.unknown.clone(),
            unmanaged,
            unknown_makers,
        };
    for resource in &resources {
        let Some(live) = resource.live.as_ref().map(Document::root) else { continue };
        let text = |name| live.str_at(&["metadata", name]).unwrap_or_default().into_owned();
        report.versions.insert(text("uid"), text("resourceVersion"));
        if compared.subject(live).is_some() {
            report.judged.insert(key(&resource.object));
        }
    }
    Ok(report)
}

fn object_report(
    compared: &Compared<'_>,
    resource: &ManagedResource,
    scan: &ObjectScan,
    application: &AppName,
) -> Option<ObjectReport> {
    let (object, live) = (&scan.object, resource.live.as_ref()?.root());
    let schema = compared.schema(object).and_then(|it| it.kind(&object.api_version, &object.kind));
    let structure = Structure::new(schema, object, &[Some(live)]);
    let shape = structure.kind().shape();
    let git = resource.target.as_deref().and_then(|it| Document::parse(it).ok());
    let sides = Sides {
        object,
        live: Lookup::new(live, shape),
        git: git.as_ref().map(|it| Lookup::new(it.root(), shape)),
    };
    let list = |found: &[Found], has_commands: bool| {
        let mut reports = Vec::new();
        for (position, found) in found.iter().enumerate() {
            let has_excerpt = position < MOST_EXCERPTS_IN_A_LIST;
            reports.push(FindingReport {
                drift: found.drift.clone(),
                excerpt: if has_excerpt { sides.excerpt(found) } else { Vec::new() },
                commands: if has_commands {
                    Commands::for_field(application, object, found)
                } else {
                    Commands::default()
                },
            });
        }
        reports
    };
    Some(ObjectReport {
        object: Named::new(object),
        uid: scan.uid.clone(),
        findings: list(&scan.findings, true),
        programs: list(&scan.programs, true),
        controllers: list(&scan.controllers, false),
        exposed: list(&scan.exposed, false),
    })
}

/// What people made, and what nobody is known to have made. The worst comes first.
fn unmanaged(
    scanner: &Scanner,
    request: &ReportRequest,
    resources: &[ManagedResource],
    cluster: &str,
) -> Result<[Vec<UnmanagedReport>; 2], NotScanned> {
    let mut lists = [Vec::new(), Vec::new()];
    for manifest in request.orphans.iter().flatten() {
        let live =
            Document::parse(manifest.as_str()).map_err(|_| NotScanned::Unreadable("an object"))?;
        match scanner.classify_orphan(live.root(), request.now) {
            Some(Class::Unmanaged(found)) => lists[0].push(found),
            Some(Class::UnknownMaker(found)) => lists[1].push(found),
            _ => {}
        }
    }
    let is_needed = lists.iter().any(|it| !it.is_empty());
    let referrers = if is_needed { referrers(resources) } else { HashMap::new() };
    let describe = |found: Unmanaged| UnmanagedReport {
        object: Named::new(&found.object),
        needed_by: referrers
            .get(&key(&found.object))
            .into_iter()
            .flatten()
            .map(ToString::to_string)
            .collect(),
        commands: Commands::for_object(&found.object, cluster),
        uid: found.uid,
        cause: found.cause,
        severity: found.severity,
        manager: found.manager,
        time: found.time,
    };
    Ok(lists.map(|mut list| {
        list.sort_by_key(|it| (Reverse(it.severity), it.object.clone()));
        list.into_iter().map(describe).collect()
    }))
}

/// The Application's objects, by the key of each object that they refer to.
fn referrers(resources: &[ManagedResource]) -> HashMap<String, Vec<&ObjectRef>> {
    let mut referrers = HashMap::<_, Vec<_>>::new();
    for ManagedResource { object, live, .. } in resources {
        for reference in live.iter().flat_map(|it| references(it.root(), object)) {
            referrers.entry(key(&reference.target)).or_default().push(object);
        }
    }
    referrers
}
