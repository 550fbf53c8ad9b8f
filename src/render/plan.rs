//! What to render for an Application.
//!
//! A snapshot is the Application's sources at given revisions, with its destination namespace.

use crate::argo::{AppName, Application, Installation, Snapshot, Source};

/// The parts of an Application that a render depends on. They change far less often than its status, so
/// comparing two plans tells whether there is anything new to render.
#[derive(PartialEq, Eq)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub struct Plan {
    /// Its name in driftlock: `shop`, or `team_shop` outside the namespace of the first Argo CD.
    pub name: AppName,
    /// Its name to its own Argo CD. It differs from `name` only if the cluster has several Argo CDs.
    pub instance: AppName,
    /// That Argo CD's namespace.
    pub home: String,
    /// The Application's own namespace.
    pub namespace: String,
    pub project: String,
    /// The destination's name or URL.
    pub cluster: String,
    /// What Argo CD compares the cluster with.
    pub target: Snapshot,
    /// What the last sync applied, if that is known.
    pub synced: Option<Snapshot>,
    /// Whether it has `spec.sources` rather than `spec.source`.
    pub has_source_list: bool,
    pub has_failed_comparison: bool,
    pub uses_plugin: bool,
    /// Whether its Argo CD may be version 2. That tracks by label by default, tells Helm no patch version of
    /// Kubernetes, and ignores `+argocd:skip-file-rendering`.
    pub is_for_version_2: bool,
}

impl Plan {
    pub fn new(application: &Application, source: Source, installation: &Installation) -> Self {
        // An Application that shows no sign of its Argo CD is counted as the first one's.
        let is_taken_on = !application.status.controller_namespace.is_empty()
            || installation.instance(application.home()).is_some();
        let home = if is_taken_on { application.home() } else { &installation.namespace };
        let is_from_argocd = source == Source::Argocd;
        // Argo CD's API has only the manifests of its last comparison, which may lag behind the spec.
        let target = if is_from_argocd { application.compared() } else { application.target() };
        let mut synced = application.last_synced();
        if let Some(synced) = &mut synced {
            synced.share_with(&target);
        }
        Self {
            name: application.name(&installation.namespace),
            instance: application.name(home),
            home: home.to_owned(),
            namespace: application.metadata.namespace.clone(),
            project: application.spec.project.clone(),
            cluster: application.spec.destination.cluster().to_owned(),
            target,
            synced,
            has_source_list: application.has_source_list(),
            has_failed_comparison: is_from_argocd && application.has_failed_comparison(),
            uses_plugin: application.uses_plugin(),
            is_for_version_2: !application.shows_argo_cd_3()
                && installation.instance(home).is_some_and(|it| it.may_be_version_2),
        }
    }
}
