//! Which Applications and objects a scan through Argo CD is about.

use std::collections::HashSet;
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
use crate::object::{GroupKind, LabelSelector, ObjectRef, labels_of};

/// What the user asked for. An empty list stands for all.
pub struct FleetScope {
    pub objects: Scope,
    pub projects: Vec<String>,
    pub clusters: Vec<String>,
}

/// A [`Scope`] in the kinds that the Applications list.
pub(super) struct ObjectFilter {
    namespace: String,
    labels: LabelSelector,
    targets: Vec<Target>,
    excluded: HashSet<GroupKind>,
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
        let is_selected = |(cluster, name, application): &SelectedApplication<'_>| {
            (self.clusters.is_empty() || self.clusters.iter().any(|it| cluster.is_called(it)))
                && (self.projects.is_empty() || self.projects.contains(&application.spec.project))
                && self.objects.includes(name)
        };
        Ok(all().filter(is_selected).collect())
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
        let is_excluded = |kind: &&ApiKind| {
            let names_it = |word: &String| kind.is_called(word) || word == kind.group();
            scope.excluded.iter().any(|word| !word.is_empty() && names_it(word))
        };
        Ok(ObjectFilter {
            namespace: scope.namespace.clone(),
            labels: scope.labels.parse()?,
            excluded: kinds.manageable().filter(is_excluded).map(ApiKind::group_kind).collect(),
            targets,
        })
    }
}

impl ObjectFilter {
    pub fn is_narrow(&self) -> bool {
        !self.namespace.is_empty() || !self.targets.is_empty() || !self.excluded.is_empty()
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
            && !self.excluded.contains(&object.group_kind())
            && (self.labels.is_empty() || live.is_none_or(|it| self.labels.matches(&labels_of(it))))
    }
}
