//! Argo CD's tracking marks, and which objects they make managed.
//!
//! A mark is the annotation `argocd.argoproj.io/tracking-id`, or a label that holds the Application's name.
//! The annotation counts if it names the very object that has it. Charts set the label too, so it counts only
//! if an Application lists the object or, where none can be read, if Argo CD wrote the object.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{
    INSTALLATION_ID, Installation, LAST_APPLIED, SYNC_MANAGER, SYNC_OPTIONS, TRACKING_ID,
    TrackingMethod, annotation, is_argo_manager,
};
use crate::json::text::printable;
use crate::json::{Document, Json};
use crate::kinds::Quirks;
use crate::object::{MERGED_MANAGER, ObjectRef, Owner, Owners};

const ARGO_HOOK: &str = "argocd.argoproj.io/hook";
const HELM_HOOK: &str = "helm.sh/hook";

/// An Application as marks name it: `shop`, or `team_shop` outside Argo CD's namespace.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct AppName(String);

impl AppName {
    /// What stands for the Application of a CRD when there are no Applications to ask.
    pub const UNKNOWN: &str = "(unknown)";

    pub fn new(instance: impl Into<String>) -> Self {
        Self(instance.into())
    }

    /// The Application `name` in `namespace`, for an Argo CD that lives in `argocd_namespace`.
    pub fn qualified(namespace: &str, name: &str, argocd_namespace: &str) -> Self {
        if namespace.is_empty() || namespace == argocd_namespace {
            Self::new(name)
        } else {
            Self(format!("{namespace}_{name}"))
        }
    }

    /// Reads `APP` or, as the `argocd` program writes it, `NAMESPACE/APP`.
    pub fn of_argument(text: &str, argocd_namespace: &str) -> Self {
        let (namespace, name) = text.split_once('/').unwrap_or(("", text));
        Self::qualified(namespace, name, argocd_namespace)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn name(&self) -> &str {
        self.0.split_once('_').map_or(&self.0, |(_, name)| name)
    }

    /// As the `argocd` program takes it: `team/shop`.
    pub fn for_argocd(&self) -> String {
        self.0.replace('_', "/")
    }

    /// The Application's namespace, unless that is Argo CD's own.
    pub fn namespace(&self) -> Option<&str> {
        Some(self.0.split_once('_')?.0)
    }
}

impl fmt::Display for AppName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.0))
    }
}

/// Whether an Application's `status.resources` lists an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Listed {
    /// By this Application, whose destination is this namespace.
    By(AppName, String),
    No,
    /// No Applications can be seen from here.
    NobodyToAsk,
}

/// The Application that manages an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mark {
    pub application: AppName,
    /// The Application's destination namespace, where it is known.
    pub destination: String,
    /// The key of the label that is the mark, where the annotation is not.
    pub label: Option<String>,
    /// Whether Argo CD diffs the object. It never does for a Namespace that it manages only through
    /// `managedNamespaceMetadata`.
    pub is_compared: bool,
}

impl Mark {
    /// Who manages `object`, whose name is `reference`. Hooks are not managed, nor are objects
    /// that only inherited a mark.
    ///
    /// Unless a flag names the tracking method, both the annotation and the label are accepted: a cluster
    /// that changes its method has objects of both sorts for a long time.
    pub fn of(
        object: Json<'_>,
        reference: &ObjectRef,
        installation: &Installation,
        listing: impl Fn(&ObjectRef) -> Listed,
    ) -> Option<Self> {
        if is_hook(object) {
            return None;
        }
        let told = &installation.flags.tracking;
        let id = if told.method == Some(TrackingMethod::Label) {
            None
        } else {
            annotation(object, TRACKING_ID)
        };
        if let Some(mark) = id.as_ref().and_then(|id| Self::parse(id, reference)) {
            let is_ours =
                |ours: &String| annotation(object, INSTALLATION_ID).is_some_and(|it| it == *ours);
            if !told.installation_id.as_ref().is_none_or(is_ours) {
                return None;
            }
            // Two Argo CDs may each have an Application of one name.
            return Some(match (installation.instances.len() > 1).then(|| listing(reference)) {
                Some(Listed::By(application, _))
                    if application.name() == mark.application.name() =>
                {
                    Self { application, ..mark }
                }
                _ => mark,
            });
        }
        let is_unmarked_kind = Quirks::of(reference).is_unmarked;
        let may_be_labelled = told.method.map_or(id.is_none(), |it| it == TrackingMethod::Label);
        let value = |key| Some((key, object.str_at(&["metadata", "labels", key])?));
        let label = if may_be_labelled && !is_unmarked_kind {
            installation.labels().find_map(value)
        } else {
            None
        };
        let has_only_metadata =
            reference.is_namespace() && label.is_none() && has_managed_metadata(object);
        let is_candidate = is_unmarked_kind || has_only_metadata || label.is_some();
        // An object that a sync wrote may be tracked by a label whose key is not known here. A Namespace is
        // left out, since a sync may create one that Git does not declare.
        let may_have_other_label = || {
            told.method.is_none()
                && id.is_none()
                && !reference.is_namespace()
                && was_written_by(object, |it| it == SYNC_MANAGER || it == MERGED_MANAGER)
        };
        if !is_candidate && !may_have_other_label() {
            return None;
        }
        let (application, destination) = match listing(reference) {
            Listed::By(application, destination) => (application, destination),
            // With no Applications to ask, Argo CD's field manager decides. On Argo CD's own kinds only an
            // apply counts, since the controller updates every Application. If last-applied still has the
            // annotation, someone may have removed the mark on purpose.
            Listed::NobodyToAsk
                if was_written_by(object, |it| {
                    it == SYNC_MANAGER
                        || (is_argo_manager(it) && reference.group() != "argoproj.io")
                }) && (told.method.is_some()
                    || Self::as_last_applied(object, reference, installation).is_none()) =>
            {
                (
                    AppName::new(label.as_ref().map_or(AppName::UNKNOWN, |(_, value)| value)),
                    String::new(),
                )
            }
            Listed::No | Listed::NobodyToAsk => return None,
        };
        Some(Self {
            application,
            destination,
            label: label.map(|(key, _)| key.to_owned()),
            is_compared: !has_only_metadata,
        })
    }

    /// The mark that the last client-side sync gave `object`.
    pub fn as_last_applied(
        object: Json<'_>,
        reference: &ObjectRef,
        installation: &Installation,
    ) -> Option<Self> {
        let is_argos =
            |it: &Owner<'_>| may_be_argos(&it.manager) && it.owns_annotation(LAST_APPLIED);
        if !Owners::of(Some(object)).iter().any(is_argos) {
            return None;
        }
        let text = annotation(object, LAST_APPLIED)?;
        let applied = Document::parse(text).ok()?;
        annotation(applied.root(), TRACKING_ID)?;
        Self::of(applied.root(), reference, installation, |_| Listed::No)
    }

    /// The mark that a sync gave `object`, if it has been removed since.
    pub fn lost_by(
        object: Json<'_>,
        reference: &ObjectRef,
        installation: &Installation,
        listing: impl Fn(&ObjectRef) -> Listed,
    ) -> Option<Self> {
        let by_label = installation.flags.tracking.method == Some(TrackingMethod::Label);
        if by_label
            || annotation(object, TRACKING_ID).is_some()
            || is_hook(object)
            || !was_written_by(object, may_be_argos)
        {
            return None;
        }
        match listing(reference) {
            Listed::By(application, destination) if !reference.is_namespace() => {
                Some(Self::annotated(application, destination))
            }
            Listed::No => None,
            Listed::By(..) | Listed::NobodyToAsk => {
                Self::as_last_applied(object, reference, installation)
            }
        }
    }

    fn annotated(application: AppName, destination: String) -> Self {
        Self { application, destination, label: None, is_compared: true }
    }

    /// Reads `APP:GROUP/KIND:NAMESPACE/NAME`, if it names that very object.
    fn parse(id: &str, reference: &ObjectRef) -> Option<Self> {
        let (application, rest) = id.split_once(':')?;
        let (group_kind, place) = rest.split_once(':')?;
        let (group, kind) = group_kind.split_once('/')?;
        let (namespace, name) = place.split_once('/')?;
        let is_itself = reference.is(group, kind)
            && reference.name == name
            && (reference.namespace.is_empty() || reference.namespace == namespace);
        (is_itself && !application.is_empty())
            .then(|| Self::annotated(AppName::new(application), namespace.to_owned()))
    }
}

/// Whether `object` is a Helm test hook, which Argo CD never runs.
pub fn is_helm_test(object: Json<'_>) -> bool {
    annotation(object, HELM_HOOK).is_some_and(|phase| phase.starts_with("test"))
}

/// Whether Argo CD is told never to apply `object`.
pub fn is_skipped(object: Json<'_>) -> bool {
    annotation(object, ARGO_HOOK).is_some() && !is_hook(object)
}

/// Whether Argo CD takes `object` for a hook, which has no sync status.
pub fn is_hook(object: Json<'_>) -> bool {
    match annotation(object, ARGO_HOOK) {
        Some(phases) => phases.split(',').any(|phase| phase.trim() != "Skip"),
        None => annotation(object, HELM_HOOK).is_some_and(|phase| phase != "crd-install"),
    }
}

/// What the tracking label holds for an Application of this name. A long name is cut.
pub fn label_value(instance: &str) -> &str {
    const MAX_BYTES: usize = 63;
    instance
        .get(..MAX_BYTES)
        .map_or(instance, |it| it.trim_end_matches(|c: char| !c.is_ascii_alphanumeric()))
}

/// Whether Argo CD applied `managedNamespaceMetadata` to `namespace`. It does that server-side, and adds the
/// sync-options annotation.
fn has_managed_metadata(namespace: Json<'_>) -> bool {
    let owners = Owners::of(Some(namespace));
    owners
        .iter()
        .any(|it| it.manager == SYNC_MANAGER && it.is_apply && it.owns_annotation(SYNC_OPTIONS))
}

/// The API server merges the oldest entries of managedFields under `MERGED_MANAGER`, and Argo CD's entry is
/// usually the oldest.
fn may_be_argos(manager: &str) -> bool {
    is_argo_manager(manager) || manager == MERGED_MANAGER
}

fn was_written_by(object: Json<'_>, is_wanted: impl Fn(&str) -> bool) -> bool {
    let entries = object.at(&["metadata", "managedFields"]);
    (entries.into_iter().flat_map(Json::items))
        .filter_map(|entry| entry.str_at(&["manager"]))
        .any(|manager| is_wanted(&manager))
}
