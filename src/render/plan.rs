//! What to render for an Application.

use crate::argo::{AppName, Application, Installation, Snapshot, Source};

/// An Application's status changes far more often than this does.
#[derive(PartialEq, Eq)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub struct Plan {
    pub name: AppName,
    /// Its name to its own Argo CD, which need not be the first.
    pub instance: AppName,
    /// That Argo CD's namespace.
    pub home: String,
    /// The Application's own namespace.
    pub namespace: String,
    pub project: String,
    /// The destination's name or URL.
    pub cluster: String,
    pub target: Snapshot,
    pub synced: Option<Snapshot>,
    pub has_source_list: bool,
    pub has_failed_comparison: bool,
    pub uses_plugin: bool,
    /// Such an Argo CD tracks by label, tells Helm no patch version of Kubernetes, and skips no marked file.
    pub is_for_version_2: bool,
}

impl Plan {
    pub fn new(application: &Application, source: Source, installation: &Installation) -> Self {
        let is_taken_on = !application.status.controller_namespace.is_empty()
            || installation.instance(application.home()).is_some();
        let home = if is_taken_on { application.home() } else { &installation.namespace };
        let is_from_argocd = source == Source::Argocd;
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
