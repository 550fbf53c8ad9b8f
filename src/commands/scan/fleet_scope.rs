//! Which Applications and objects a scan through Argo CD is about.

use std::sync::Arc;

use anyhow::{Context, ensure};

use super::Scope;
use crate::argo::{AppName, Application};
use crate::cluster::{ApiKind, Discovery};
use crate::commands::fleet::{Fleet, FleetCluster};
use crate::commands::targets::{self, Target};
use crate::commands::{Error, listed};
use crate::json::Json;
use crate::json::text::{printable, quoted};
use crate::object::{LabelSelector, ObjectRef, labels_of};

/// What the user asked for. An empty list stands for all.
pub struct FleetScope {
    pub objects: Scope,
    pub projects: Vec<String>,
    pub clusters: Vec<String>,
}

/// A `Scope` whose kinds are resolved. There is no API server to ask, so only the kinds that the
/// Applications list are known.
pub(super) struct ObjectFilter {
    namespace: String,
    labels: LabelSelector,
    targets: Vec<Target>,
    /// These stay as typed, since an object that was made by hand may be of a kind that no Application lists.
    excluded: Vec<String>,
}

pub type SelectedApplication<'f> = (&'f FleetCluster, &'f AppName, &'f Arc<Application>);

impl FleetScope {
    /// A name that matches nothing is an error, so that a typing mistake does not pass for clean.
    pub fn applications<'f>(
        &self,
        fleet: &'f Fleet,
    ) -> anyhow::Result<Vec<SelectedApplication<'f>>> {
        let clusters = || fleet.clusters.values();
        let all = || clusters().flat_map(|it| it.applications.iter().map(move |(a, b)| (it, a, b)));
        ensure!(
            all().next().is_some() || !fleet.unreadable.is_empty(),
            "Argo CD shows you no Applications: your account needs `applications, get`"
        );
        for word in &self.clusters {
            ensure!(
                clusters().any(|it| it.is_called(word)),
                "no Application that you may read deploys to {}: the clusters are {}",
                printable(word),
                listed(clusters().map(|it| it.name.as_str()))
            );
        }
        let projects = || all().map(|(_, _, it)| it.spec.project.as_str());
        for project in &self.projects {
            ensure!(
                projects().any(|it| it == project),
                "no Application that you may read is in the project {}: the projects are {}",
                printable(project),
                listed(projects())
            );
        }
        for name in self.objects.applications.iter().filter(|it| !fleet.unreadable.contains(it)) {
            let unknown = || crate::render::Error::UnknownApplication(name.clone());
            fleet.find(name).ok_or_else(unknown)?;
        }
        Ok(clusters().filter(|it| self.includes(it)).flat_map(|it| self.on(it)).collect())
    }

    /// The Applications that `--cluster` leaves out, though they may deploy there. An Application gives a
    /// name or a URL, and not every user may read which name goes with which URL.
    pub(super) fn possibly_missed<'f>(&self, fleet: &'f Fleet) -> Vec<SelectedApplication<'f>> {
        let (named, others): (Vec<_>, Vec<_>) =
            fleet.clusters.values().partition(|it| self.includes(it));
        let alike = others.into_iter().filter(|other| named.iter().any(|it| it.may_be(other)));
        alike.flat_map(|it| self.on(it)).collect()
    }

    fn includes(&self, cluster: &FleetCluster) -> bool {
        self.clusters.is_empty() || self.clusters.iter().any(|it| cluster.is_called(it))
    }

    /// The Applications of `cluster` that the other flags select.
    fn on<'f>(&self, cluster: &'f FleetCluster) -> impl Iterator<Item = SelectedApplication<'f>> {
        let all = cluster.applications.iter().map(move |(name, it)| (cluster, name, it));
        all.filter(|(_, name, application)| {
            (self.projects.is_empty() || self.projects.contains(&application.spec.project))
                && self.objects.includes(name)
        })
    }

    /// With `is_strict`, an exclusion that names nothing is an error.
    pub(super) fn filter(&self, fleet: &Fleet, is_strict: bool) -> anyhow::Result<ObjectFilter> {
        let scope = &self.objects;
        let applications = fleet.clusters.values().flat_map(|it| it.applications.values());
        let resources = applications.flat_map(|it| &it.status.resources);
        let kinds = Discovery::of_listed(resources.clone());
        if is_strict {
            scope.check_exclusions(&kinds).context("no Application lists it")?;
        }
        let targets = targets::resolve(&scope.targets, &kinds).map_err(|error| match error {
            Error::UnknownKind(kind) => {
                anyhow::anyhow!("no Application lists a kind called {}", quoted(&kind.0))
            }
            error => error.into(),
        })?;
        for Target { kind, names } in &targets {
            for name in names {
                ensure!(
                    resources.clone().any(|it| it.kind == kind.name && it.name == *name),
                    "no Application lists a {} called {}",
                    printable(&kind.name),
                    quoted(name)
                );
            }
        }
        Ok(ObjectFilter {
            namespace: scope.namespace.clone(),
            labels: scope.labels.parse()?,
            excluded: scope.excluded.iter().filter(|word| !word.is_empty()).cloned().collect(),
            targets,
        })
    }
}

impl ObjectFilter {
    /// Whether it leaves out objects by namespace, kind or name.
    pub fn is_narrow(&self) -> bool {
        !self.namespace.is_empty() || !self.targets.is_empty() || !self.excluded.is_empty()
    }

    pub fn has_labels(&self) -> bool {
        !self.labels.is_empty()
    }

    fn excludes(&self, object: &ObjectRef) -> bool {
        let names_it =
            |word: &String| word == object.group() || ApiKind::of_object(object).is_called(word);
        self.excluded.iter().any(names_it)
    }

    /// The labels count only where `live` is at hand.
    pub fn includes(&self, object: &ObjectRef, live: Option<Json<'_>>) -> bool {
        let is_its = |Target { kind, names }: &Target| {
            object.is(kind.group(), &kind.name)
                && (names.is_empty() || names.contains(&object.name))
        };
        let is_named = self.targets.iter().any(is_its);
        // As for kubectl, a cluster-scoped kind that is asked for is in every namespace.
        let is_in_namespace = self.namespace.is_empty()
            || self.namespace == object.namespace
            || (is_named && object.namespace.is_empty());
        is_in_namespace
            && (is_named || self.targets.is_empty())
            && !self.excludes(object)
            && (self.labels.is_empty() || live.is_none_or(|it| self.labels.matches(&labels_of(it))))
    }
}
