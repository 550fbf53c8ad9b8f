//! The first steps of the commands that read through Argo CD.
//!
//! A fleet is all the Applications of one Argo CD, on all of its clusters. It is read through Argo CD's API,
//! with no kubeconfig. An `Inspector` then reads single live objects in the same way.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::{Context, ensure};
use indicatif::ProgressBar;
use jiff::SignedDuration;

use super::baseline::BaselineRequest;
use super::fleet::{ArgoReader, Fleet};
use super::scan::{FleetScan, FleetScope, Scan};
use super::{Inspector, Setup, listed};
use crate::app_scan::Scanner;
use crate::argo::AppName;
use crate::argocd::ArgocdConfig;
use crate::object::ObjectRef;
use crate::policy::Controllers;

pub struct OpenedFleet {
    pub fleet: Fleet,
    /// The line of output that says which Argo CD it is.
    pub sentence: String,
    login: ArgocdConfig,
    setup: Setup,
}

impl OpenedFleet {
    /// `None` if there is no login. An Application that Argo CD last compared over `max_age` ago is not
    /// scanned.
    pub async fn open(
        request: &BaselineRequest,
        setup: Setup,
        max_age: Option<SignedDuration>,
    ) -> anyhow::Result<Option<Self>> {
        let Some((login, sentence)) = request.argocd(&setup.config).await? else {
            return Ok(None);
        };
        let max_age = max_age.unwrap_or(Scanner::DEFAULT_MAX_AGE);
        let fleet = Fleet::open(login.clone(), &setup.config, &setup.settings, max_age).await?;
        Ok(Some(Self { fleet, sentence, login, setup }))
    }

    /// One scan for each cluster, by its name.
    pub async fn scan(
        &self,
        scope: &FleetScope,
        progress: &ProgressBar,
        with_values: bool,
    ) -> anyhow::Result<BTreeMap<String, Scan>> {
        // The fields of programs, such as operators, are findings only if the settings say to judge those.
        let counts_programs = self.setup.settings.controllers == Controllers::Judge;
        let fleet = &self.fleet;
        let is_for_change = false;
        FleetScan { fleet, scope, progress, with_values, is_for_change, counts_programs }
            .run()
            .await
    }

    /// For `fix` and `adopt`, which change one cluster at a time. Also returns its name.
    pub async fn scan_to_change(
        self,
        scope: &FleetScope,
        progress: &ProgressBar,
    ) -> anyhow::Result<(Inspector, Scan, String)> {
        let walk = FleetScan {
            fleet: &self.fleet,
            with_values: true,
            counts_programs: true,
            is_for_change: true,
            scope,
            progress,
        };
        let mut scans = walk.run().await?;
        let with = |has: fn(&Scan) -> bool| {
            Vec::from_iter(scans.iter().filter(|(_, it)| has(it)).map(|(name, _)| name.clone()))
        };
        let mut drifted = with(|it| !it.objects.is_empty() || !it.exposed.is_empty());
        // Drift that Argo CD shows itself picks the cluster only if none has hidden or exposed edits.
        if drifted.is_empty() {
            drifted = with(|it| !it.visible.is_empty());
        }
        ensure!(
            drifted.len() <= 1,
            "there is drift on several clusters, and one is changed at a time: pass --cluster with one of {}",
            listed(drifted.iter().map(String::as_str))
        );
        let name = drifted.pop().unwrap_or_default();
        let mut scan = scans.remove(&name).unwrap_or_default();
        scan.not_scanned.extend(scans.into_values().flat_map(|it| it.not_scanned));
        scan.baseline.clone_from(&self.sentence);

        let hidden = scan.objects.iter().chain(&scan.exposed);
        let hidden = hidden.map(|it| (it.object.clone(), it.application.clone()));
        let visible = scan.visible.iter().map(|it| (it.object.clone(), it.application.clone()));
        let owners = hidden.chain(visible).collect();
        Ok((self.inspector(owners).await?, scan, name))
    }

    /// For a backup's `objects`, which must be on one of the clusters that `scope` selects.
    pub async fn inspector_for(
        self,
        scope: &FleetScope,
        objects: &[&ObjectRef],
    ) -> anyhow::Result<Inspector> {
        let key = |it: &ObjectRef| (it.group_kind(), it.namespace.clone(), it.name.clone());
        let wanted: HashMap<_, _> = objects.iter().map(|it| (key(it), *it)).collect();
        let (mut owners, mut clusters) = (HashMap::new(), HashSet::new());
        for (cluster, name, application) in scope.applications(&self.fleet)? {
            for listed in &application.status.resources {
                let (kind, namespace, object) = key(&listed.reference());
                // Argo CD 2 lists a cluster-scoped object with the namespace that Git gives it.
                let find = |namespace| wanted.get(&(kind.clone(), namespace, object.clone()));
                if let Some(object) = find(namespace).or_else(|| find(String::new())) {
                    owners.insert((*object).clone(), name.clone());
                    clusters.insert(cluster.name.as_str());
                }
            }
        }
        clusters.iter().next().context("no Application that you may read lists these objects")?;
        ensure!(
            clusters.len() == 1,
            "several clusters have these objects: pass --cluster with one of {}",
            listed(clusters)
        );
        self.inspector(owners).await
    }

    /// `owners` has each object's Application, since Argo CD's API reaches an object only through that.
    pub async fn inspector(self, owners: HashMap<ObjectRef, AppName>) -> anyhow::Result<Inspector> {
        let reader = ArgoReader::new(self.fleet, owners);
        Ok(Inspector::through_argocd(reader, self.login, self.setup).await?)
    }
}
