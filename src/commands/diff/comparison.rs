//! One Application's part of `driftlock diff`. It compares the last sync, the branch's head, the proposed
//! change and the cluster, and lists each difference under its cause.

use futures::{StreamExt, stream};
use serde::Serialize;

use super::difference::{ChangedObject, InvalidField, ObjectDifferences};
use super::revisions::{ComparedRevisions, Revisions, Versions};
use super::{changes, live, namespace};
use crate::argo::{AppName, Application, is_skipped};
use crate::commands::{Extent, Gap, Inspector};
use crate::json::Document;
use crate::object::ObjectRef;
use crate::render::Manifest;

const OBJECTS_AT_ONCE: usize = 8;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ApplicationDiff {
    pub application: AppName,
    /// The Application whose manifests declare this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<AppName>,
    /// The ApplicationSet that makes this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub application_set: Option<String>,
    pub compared: ComparedRevisions,
    /// From where the proposed revision left the branch, to that revision.
    pub this_change: Vec<ChangedObject>,
    /// What the API server would refuse of that revision, and not of the one before.
    pub invalid: Vec<InvalidField>,
    /// The changed objects that could not be validated, each with the reason.
    pub not_validated: Vec<Gap>,
    /// From the last sync to the branch's head.
    pub not_yet_synced: Vec<ChangedObject>,
    /// What the cluster has that neither the last sync nor the branch accounts for.
    pub live_drift: Vec<ChangedObject>,
    /// What would still differ from Git after all of the above had been synced.
    pub left_behind: Vec<ChangedObject>,
    /// Defaults that Argo CD may show as differences.
    pub only_defaults: Vec<ChangedObject>,
    pub not_scanned: Vec<Gap>,
    pub warnings: Vec<String>,
    /// Whether the cluster's objects were looked at.
    #[serde(skip)]
    pub is_live: bool,
    /// Whether `live_drift` leaves out the fields of programs whose rights are not known. Such a program may
    /// be a controller, which is meant to write them.
    #[serde(skip)]
    pub is_undecided: bool,
    /// Whether the proposal does not build. `invalid` then says why.
    #[serde(skip)]
    pub is_broken: bool,
}

impl ApplicationDiff {
    /// `exists` says whether Argo CD has `application` yet. Without `is_live`, the destination is left alone.
    pub(super) async fn of(
        inspector: &Inspector,
        (name, application, exists): (&AppName, &Application, bool),
        revisions: &Revisions,
        is_live: bool,
    ) -> Self {
        let is_here = inspector.reaches(application);
        let mut comparison = Self {
            application: name.clone(),
            parent: None,
            application_set: None,
            not_validated: Vec::new(),
            is_broken: revisions.change.build_error.is_some(),
            invalid: Vec::new(),
            is_live: is_live && is_here && exists,
            is_undecided: false,
            compared: revisions.compared.clone(),
            this_change: Vec::new(),
            not_yet_synced: Vec::new(),
            live_drift: Vec::new(),
            left_behind: Vec::new(),
            only_defaults: Vec::new(),
            not_scanned: Vec::new(),
            warnings: revisions.warnings.clone(),
        };
        let whole = || Extent::Application { application: name.clone() };
        if revisions.lacks_last_sync {
            let reason = "its last sync cannot be rendered here, and Argo CD keeps no copy: pass --git to see why";
            comparison.not_scanned.push(Gap::new(whole(), reason));
        }
        if is_live && exists && !is_here {
            let reason = "it deploys to another cluster: for the live objects, pass --via argocd, or --context and --argocd-cluster, or else --no-live";
            comparison.not_scanned.push(Gap::new(whole(), reason));
        }

        let reads_live = comparison.is_live;
        let compare =
            |versions| compare(inspector, application, name, revisions, versions, reads_live);
        let mut objects = stream::iter(revisions.objects()).map(compare).buffered(OBJECTS_AT_ONCE);
        let mut has_disabled = false;
        while let Some((object, parts, gap)) = objects.next().await {
            has_disabled |= parts.is_disabled;
            comparison.is_undecided |= parts.is_undecided;
            comparison.not_scanned.extend(gap);
            comparison.add(&object, parts);
        }
        if has_disabled {
            let warning = "live drift is not looked for in objects whose mode is disabled";
            comparison.warnings.push(warning.to_owned());
        }
        if comparison.is_undecided {
            let warning = "live drift leaves out the fields of programs that may be controllers: `driftlock scan` lists them";
            comparison.warnings.push(warning.to_owned());
        }
        if !comparison.live_drift.is_empty() {
            comparison.warnings.extend(inspector.caveats());
        }
        // A Namespace that no manifest declares may still get labels from `managedNamespaceMetadata`.
        let declares_namespace = |it: Versions<'_>| {
            it.object.is_namespace() && it.object.name == application.spec.destination.namespace
        };
        if reads_live
            && !inspector.reads_through_argocd()
            && !revisions.objects().any(declares_namespace)
        {
            match namespace::differences(inspector, application).await {
                Ok(Some((object, parts))) => comparison.add(&object, parts),
                Ok(None) => {}
                Err(gap) => comparison.not_scanned.push(gap),
            }
        }
        comparison
    }

    pub(super) fn entries(&mut self) -> impl Iterator<Item = &mut ChangedObject> {
        let Self { this_change, not_yet_synced, live_drift, left_behind, only_defaults, .. } = self;
        [this_change, not_yet_synced, live_drift, left_behind, only_defaults].into_iter().flatten()
    }

    /// Hides the cluster's values, and render settings such as Helm values in Applications and
    /// `ApplicationSets`. Not every reader of the output may read the cluster.
    pub fn hide_live_values(&mut self) {
        self.entries().for_each(ChangedObject::hide_inline_settings);
        let parts = [&mut self.live_drift, &mut self.left_behind, &mut self.only_defaults];
        for difference in parts.into_iter().flatten().flat_map(|it| &mut it.differences) {
            difference.to = None;
            difference.lines.clear();
        }
    }

    fn add(&mut self, object: &ObjectRef, parts: ObjectDifferences) {
        for (list, differences) in [
            (&mut self.this_change, parts.this_change),
            (&mut self.not_yet_synced, parts.not_yet_synced),
            (&mut self.live_drift, parts.live_drift),
            (&mut self.left_behind, parts.left_behind),
            (&mut self.only_defaults, parts.only_defaults),
        ] {
            if !differences.is_empty() {
                list.push(ChangedObject { object: object.clone(), differences });
            }
        }
    }
}

async fn compare(
    inspector: &Inspector,
    application: &Application,
    name: &AppName,
    revisions: &Revisions,
    versions: Versions<'_>,
    reads_live: bool,
) -> (ObjectRef, ObjectDifferences, Option<Gap>) {
    let mut parts = ObjectDifferences {
        this_change: changes::between(inspector, versions.base, versions.proposed).await,
        ..ObjectDifferences::default()
    };
    if !revisions.lacks_last_sync {
        parts.not_yet_synced =
            changes::between(inspector, versions.merged[0], versions.merged[1]).await;
    }
    let object = versions.object.clone();
    let mut gap = None;
    let is_skipped =
        |it: &Manifest| Document::parse(it.text.as_str()).is_ok_and(|it| is_skipped(it.root()));
    if reads_live && !versions.is_hook && !versions.synced.is_some_and(is_skipped) {
        let comparison = live::LiveComparison { inspector, application, name, versions };
        gap = comparison
            .run(&mut parts)
            .await
            .err()
            .map(|reason| Gap::new(Extent::Object(object.clone()), reason));
    }
    (object, parts, gap)
}
