//! Unmanaged objects through Argo CD, which knows them only where a project has orphans monitored.
//!
//! An orphan is Argo CD's word for an object of no Application in an Application's namespace. It is
//! unmanaged if a person made it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use futures::{StreamExt, stream};

use super::fleet_scope::{ObjectFilter, SelectedApplication};
use super::{Installed, Scan};
use crate::app_scan::{ManagedResource, Unknown, read_orphans};
use crate::argo::Application;
use crate::baselines::listing_key;
use crate::commands::fleet::{Fleet, FleetCluster, NoComparison};
use crate::commands::{Extent, Gap};
use crate::judge::unmanaged::{Class, group_by_command};
use crate::kinds::references;
use crate::object::ObjectRef;
use crate::render;

/// For each object that is referred to, by [`key`], the managed objects that do so.
pub(super) type Referrers = HashMap<u64, BTreeSet<ObjectRef>>;

pub(super) fn key(it: &ObjectRef) -> u64 {
    listing_key(it.group(), &it.kind, &it.namespace, &it.name)
}

/// Adds the unmanaged objects to `scans`, which has one for each cluster.
pub(super) async fn search(
    fleet: &Fleet,
    selected: &[SelectedApplication<'_>],
    filter: &ObjectFilter,
    scans: &mut BTreeMap<String, Scan>,
) {
    let orphans = list(fleet, selected, scans).await;
    let wanted = orphans.iter().filter(|(_, _, object)| filter.includes(object, None));
    let read = stream::iter(wanted).map(async |(cluster, application, object)| {
        (cluster, object, fleet.argocd.resource(application, object).await)
    });
    let mut read = read.buffered(fleet.concurrency);
    let mut installed = BTreeMap::<_, BTreeMap<_, usize>>::new();
    while let Some((cluster, object, answer)) = read.next().await {
        let scan = scans.entry(cluster.name.clone()).or_default();
        let live = match answer {
            Ok(live) if filter.includes(object, Some(live.root())) => live,
            // The label selector leaves it out, or it has been deleted since it was listed.
            Ok(_) | Err(render::Error::Refused { status: 400 | 404, .. }) => continue,
            Err(error) => {
                scan.not_scanned.push(Gap::new(Extent::Object(object.clone()), error));
                continue;
            }
        };
        match fleet.scanner.classify_orphan(live.root(), fleet.listed_at) {
            Some(Class::Unmanaged(found)) => scan.unmanaged.push(found),
            Some(Class::UnknownMaker(found)) => scan.uncounted.unknown_makers.push(found),
            Some(Class::Bootstrap) => scan.uncounted.bootstrap.push(object.clone()),
            Some(Class::Installed(installer)) => {
                let counts = installed.entry(&cluster.name).or_default();
                *counts.entry((installer, object.namespace.clone())).or_default() += 1;
            }
            None => {}
        }
    }
    for (name, scan) in scans {
        scan.uncounted.installed = Installed::sum(installed.remove(name).unwrap_or_default());
    }
}

/// Each orphan once, with an Application that it can be read through.
async fn list<'f>(
    fleet: &Fleet,
    selected: &[SelectedApplication<'f>],
    scans: &mut BTreeMap<String, Scan>,
) -> Vec<(&'f FleetCluster, &'f Application, ObjectRef)> {
    // Few users may read projects. An unread project is known to be monitored only once it shows an orphan.
    let mut is_monitored = fleet.argocd.orphan_monitoring().await.unwrap_or_default();
    // The Applications of one project and namespace have the same orphans.
    let mut places = HashSet::new();
    let mut asked = Vec::new();
    for &(cluster, name, application) in selected {
        let spec = &application.spec;
        if is_monitored.get(&spec.project) != Some(&false)
            && !spec.destination.namespace.is_empty()
            && fleet.check(application).is_ok()
            && places.insert((&cluster.name, &spec.project, &spec.destination.namespace))
        {
            asked.push((cluster, name, application.as_ref()));
        }
    }
    let trees = stream::iter(asked).map(async |(cluster, name, application)| {
        let tree = fleet.orphans(cluster, application).await;
        (cluster, name, application, tree.and_then(|it| Ok(read_orphans(&it)?)))
    });
    let mut trees = trees.buffered(fleet.concurrency);
    let (mut orphans, mut seen) = (Vec::new(), HashMap::new());
    while let Some((cluster, name, application, tree)) = trees.next().await {
        let project = &application.spec.project;
        match tree {
            Ok(Some(objects)) => {
                is_monitored.insert(project.clone(), true);
                let seen = seen.entry(&cluster.name).or_insert_with(|| listed_on(cluster));
                let new = objects.into_iter().filter(|it| seen.insert(key(it)));
                orphans.extend(new.map(|it| (cluster, application, it)));
            }
            Err(NoComparison::Call(error)) if is_monitored.get(project) == Some(&true) => {
                let extent = Extent::Application { application: name.clone() };
                let gap = Gap::new(extent, format!("its orphans cannot be listed: {error}"));
                scans.entry(cluster.name.clone()).or_default().not_scanned.push(gap);
            }
            // The Application itself is named as not scanned, or its project as not covered.
            Ok(None) | Err(_) => {}
        }
    }
    for (cluster, _, application) in selected {
        let project = &application.spec.project;
        scans.entry(cluster.name.clone()).or_default().unknown.insert(
            match is_monitored.get(project) {
                Some(true) => Unknown::BeyondOrphans,
                _ => Unknown::Unmanaged(project.clone()),
            },
        );
    }
    orphans
}

/// The objects that the cluster's Applications list. They are skipped, since Argo CD calls one without
/// a tracking mark an orphan even if another Application lists it.
fn listed_on(cluster: &FleetCluster) -> HashSet<u64> {
    let resources = cluster.applications.values().flat_map(|it| &it.status.resources);
    resources.map(|it| listing_key(&it.group, &it.kind, &it.namespace, &it.name)).collect()
}

/// Which of `resources` refer to which of the `wanted` objects.
pub(super) fn referrers(resources: &[ManagedResource], wanted: &HashSet<u64>) -> Referrers {
    let mut referrers = Referrers::new();
    if wanted.is_empty() {
        return referrers;
    }
    for ManagedResource { object, live, .. } in resources {
        let targets = live.iter().flat_map(|it| references(it.root(), object));
        for target in targets.map(|it| key(&it.target)).filter(|it| wanted.contains(it)) {
            referrers.entry(target).or_default().insert(object.clone());
        }
    }
    referrers
}

/// Says who needs each unmanaged object, and sorts them.
pub(super) fn finish(scan: &mut Scan, referrers: &Referrers) {
    for list in [&mut scan.unmanaged, &mut scan.uncounted.unknown_makers] {
        for found in list.iter_mut() {
            let needed_by = referrers.get(&key(&found.object));
            found.needed_by = needed_by.into_iter().flatten().cloned().collect();
        }
        group_by_command(list);
    }
}
