//! Goes through the Applications of one Argo CD, a few at a time, and keeps only their findings.
//!
//! An orphan is Argo CD's word for an object of no Application. Unmanaged objects are found among those.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use anyhow::ensure;
use futures::{StreamExt, stream};
use indicatif::ProgressBar;

use super::fleet_orphans::{self, Referrers};
use super::fleet_scope::{FleetScope, ObjectFilter, SelectedApplication};
use super::{ApplicationCoverage, Drifted, Scan};
use crate::app_scan::{AppScan, Compared, NotScanned, ObjectScan, Unknown, read_answer};
use crate::argo::{AppName, Application};
use crate::commands::fleet::{Fleet, NoComparison};
use crate::commands::{Extent, Gap};
use crate::render::offload;

/// These calls go to different clusters, and one that is away takes long to say so.
const PROBES_AT_ONCE: usize = 16;

const POSSIBLY_MISSED: &str = "this may be the cluster that --cluster names. Only `clusters, get` \
    tells which name goes with which URL: pass both, or select with --project or --app";

pub struct FleetScan<'a> {
    pub fleet: &'a Fleet,
    pub scope: &'a FleetScope,
    pub progress: &'a ProgressBar,
    /// Whether findings carry their live values.
    pub with_values: bool,
    /// Whether the scan is for `fix` or `adopt`, which also need the drift that Argo CD shows itself.
    pub is_for_change: bool,
    /// Whether a program's fields are findings. Otherwise they are undecided, since only its rights
    /// would tell whether it is a controller, and Argo CD's API does not show those.
    pub counts_programs: bool,
}

impl FleetScan<'_> {
    /// One scan for each cluster, by its name.
    pub async fn run(&self) -> anyhow::Result<BTreeMap<String, Scan>> {
        let fleet = self.fleet;
        let mut selected = self.scope.applications(fleet)?;
        let filter = Arc::new(self.scope.filter(fleet, self.is_for_change)?);
        let mut with_orphans = selected.clone();
        let namespace = &self.scope.objects.namespace;
        with_orphans
            .retain(|(.., it)| namespace.is_empty() || *namespace == it.spec.destination.namespace);
        let mut possibly_missed = self.scope.possibly_missed(fleet);
        // The flags select only some objects, so Applications that have none of them are skipped.
        if filter.is_narrow() {
            selected.retain(|(_, _, it)| self.may_have_objects(it, &filter));
            possibly_missed.retain(|(_, _, it)| self.may_have_objects(it, &filter));
        }
        self.progress.inc_length(selected.len() as u64);
        self.progress.set_message("clusters");
        // Each cluster remembers whether it is away, so asking them all now saves waiting for each later.
        let clusters = selected.chunk_by(|a, b| a.0.name == b.0.name).filter_map(<[_]>::first);
        let probe = async |(cluster, ..): &SelectedApplication<'_>| {
            cluster.is_away(&fleet.argocd, |it| fleet.check(it).is_ok()).await;
        };
        stream::iter(clusters).for_each_concurrent(PROBES_AT_ONCE, probe).await;

        let (mut scans, mut seen) = (BTreeMap::<_, Scan>::new(), HashSet::new());
        if self.scope.objects.with_unmanaged && !self.is_for_change {
            self.progress.set_message("orphans");
            fleet_orphans::search(fleet, &with_orphans, &filter, &mut scans).await;
        }
        // The report says which managed objects refer to each unmanaged one. That is collected during
        // the walk, by a hash of the unmanaged object's identity, since live objects are not kept.
        let unmanaged =
            scans.values().flat_map(|it| it.unmanaged.iter().chain(&it.uncounted.unknown_makers));
        let unmanaged = Arc::new(unmanaged.map(|it| fleet_orphans::key(&it.object)).collect());
        let mut referrers = HashMap::<_, Referrers>::new();

        self.progress.set_message("Applications");
        let results =
            stream::iter(&selected).map(async |it| (it, self.one(*it, &filter, &unmanaged).await));
        let mut results = results.buffered(fleet.concurrency);
        while let Some(((cluster, name, application), result)) = results.next().await {
            let scan = scans.entry(cluster.name.clone()).or_default();
            let listed = listed(application, &filter);
            match result {
                Ok((mut found, own_referrers)) => {
                    let all = referrers.entry(&cluster.name).or_default();
                    for (target, objects) in own_referrers {
                        all.entry(target).or_default().extend(objects);
                    }
                    // Two Applications may hold one CRD.
                    found.objects.retain(|it| seen.insert((&cluster.name, it.object.clone())));
                    // The Application's status has no labels, so `listed` is too high with a selector.
                    let matching = found.scanned + found.not_scanned.len();
                    self.add(scan, found, if filter.has_labels() { matching } else { listed });
                }
                // The reason leaves out each Application's own time, so that equal gaps print as one line.
                Err(NoComparison::NotScanned(NotScanned::Stale(_))) => {
                    let max_age = fleet.scanner.max_age;
                    let reason = format!(
                        "Argo CD's last comparison is stale: it is older than {max_age:#} (--max-age)"
                    );
                    add_gap(scan, name, Some(listed), &reason);
                }
                Err(reason) => add_gap(scan, name, Some(listed), &reason.to_string()),
            }
            self.progress.inc(1);
        }
        for (cluster, name, application) in possibly_missed {
            let scan = scans.entry(cluster.name.clone()).or_default();
            add_gap(scan, name, Some(listed(application, &filter)), POSSIBLY_MISSED);
        }
        for name in fleet.unreadable.iter().filter(|it| self.scope.objects.includes(it)) {
            let scan = scans.entry("(unknown)".to_owned()).or_default();
            add_gap(scan, name, None, "Argo CD's answer is not an Application");
        }
        // Labels are known only now, and an orphan may be all that the flags select.
        ensure!(
            (!selected.is_empty() && !filter.has_labels()) || scans.values().any(has_anything),
            "no Application that you may read has an object that these flags select"
        );
        for (name, scan) in &mut scans {
            fleet_orphans::finish(scan, &referrers.remove(name).unwrap_or_default());
            scan.sort();
        }
        Ok(scans)
    }

    /// After a failed comparison, an Application's list of objects may lack some.
    fn may_have_objects(&self, application: &Application, filter: &ObjectFilter) -> bool {
        let namespace = &self.scope.objects.namespace;
        let is_in_reach =
            namespace.is_empty() || *namespace == application.spec.destination.namespace;
        listed(application, filter) > 0 || (is_in_reach && self.fleet.check(application).is_err())
    }

    /// Scans one Application, and notes which of its objects refer to those in `unmanaged`.
    async fn one(
        &self,
        (cluster, _, application): SelectedApplication<'_>,
        filter: &Arc<ObjectFilter>,
        unmanaged: &Arc<HashSet<u64>>,
    ) -> Result<(AppScan, Referrers), NoComparison> {
        let comparison = self.fleet.comparison(cluster, application).await?;
        let (scanner, now) = (Arc::clone(&self.fleet.scanner), self.fleet.listed_at);
        let (application, filter) = (Arc::clone(application), Arc::clone(filter));
        let unmanaged = Arc::clone(unmanaged);
        let judge = move || {
            let resources = read_answer(&comparison.answer)?;
            let compared =
                Compared::new(&scanner, &application, &resources, &comparison.cluster, now)?;
            let found =
                compared.scan_where(&resources, |object, live| filter.includes(object, live));
            Ok((found, fleet_orphans::referrers(&resources, &unmanaged)))
        };
        offload(move || Ok(judge())).await?
    }

    fn add(&self, scan: &mut Scan, mut found: AppScan, listed: usize) {
        if self.counts_programs {
            found.unknown.remove(&Unknown::Controllers);
        }
        let (application, earlier) = (&found.application, scan.objects.len());
        for mut object in found.objects {
            if self.counts_programs {
                object.findings.append(&mut object.programs);
            }
            let lists = [
                (&mut scan.objects, std::mem::take(&mut object.findings)),
                (&mut scan.undecided, std::mem::take(&mut object.programs)),
                (&mut scan.controllers, std::mem::take(&mut object.controllers)),
                (&mut scan.exposed, std::mem::take(&mut object.exposed)),
            ];
            for (list, mut findings) in lists {
                if !self.with_values {
                    for found in &mut findings {
                        (found.live, found.lines) = (None, Vec::new());
                    }
                }
                list.extend(drifted(application, &object, findings));
            }
            let pending = std::mem::take(&mut object.pending);
            scan.pending.extend(drifted(application, &object, pending));
            if self.is_for_change {
                let visible = std::mem::take(&mut object.visible);
                scan.visible.extend(drifted(application, &object, visible));
            }
        }
        let own = scan.objects.iter().skip(earlier).flat_map(|it| &it.findings);
        let own = Vec::from_iter(own.map(|it| &it.drift));
        let row = ApplicationCoverage::new(application.clone(), Some(listed), found.scanned, &own);
        scan.applications.push(row);
        scan.scanned += found.scanned;
        scan.unknown.append(&mut found.unknown);
        let gaps = found.not_scanned.into_iter();
        scan.not_scanned.extend(gaps.map(|it| Gap::new(Extent::Object(it.object), it.reason)));
    }
}

fn has_anything(scan: &Scan) -> bool {
    let orphans = scan.unmanaged.len() + scan.uncounted.unknown_makers.len();
    scan.scanned + scan.not_scanned.len() + orphans > 0
}

/// How many selected objects the Application's status lists, without hooks.
fn listed(application: &Application, filter: &ObjectFilter) -> usize {
    let resources = application.status.resources.iter();
    resources.filter(|it| !it.hook && filter.includes(&it.reference(), None)).count()
}

fn add_gap(scan: &mut Scan, name: &AppName, listed: Option<usize>, reason: &str) {
    scan.applications.push(ApplicationCoverage::new(name.clone(), listed, 0, &[]));
    scan.not_scanned.push(Gap::new(Extent::Application { application: name.clone() }, reason));
}

fn drifted<F>(
    application: &AppName,
    object: &ObjectScan,
    mut findings: Vec<F>,
) -> Option<Drifted<F>> {
    // Most objects have one finding, a list starts with room for four, and thousands are kept.
    findings.shrink_to_fit();
    (!findings.is_empty()).then(|| Drifted {
        application: application.clone(),
        object: object.object.clone(),
        baseline: object.baseline.clone(),
        uid: object.uid.clone(),
        findings,
    })
}
