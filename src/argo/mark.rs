//! Argo CD's tracking marks, and which objects they make managed.

use std::borrow::Cow;
use std::fmt;

use serde::Serialize;

use super::{Installation, LAST_APPLIED, Tracking, TrackingMethod, is_argo_manager};
use crate::json::text::printable;
use crate::json::{Document, Json};
use crate::kinds::Quirks;
use crate::object::{ObjectRef, Owner, Owners};

pub const TRACKING_ID: &str = "argocd.argoproj.io/tracking-id";
pub const INSTALLATION_ID: &str = "argocd.argoproj.io/installation-id";
const ARGO_HOOK: &str = "argocd.argoproj.io/hook";
const HELM_HOOK: &str = "helm.sh/hook";

/// An Application as marks name it: `shop`, or `team_shop` outside Argo CD's namespace.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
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
}

impl Mark {
    /// Who manages `object`, whose name is `reference`. Hooks are not managed, nor are objects
    /// that only inherited a mark.
    pub fn of(
        object: Json<'_>,
        reference: &ObjectRef,
        installation: &Installation,
        listing: impl FnOnce(&ObjectRef) -> Listed,
    ) -> Option<Self> {
        if is_hook(object) {
            return None;
        }
        let tracking = &installation.tracking;
        let by_label = tracking.method == TrackingMethod::Label;
        if !by_label && let Some(id) = annotation(object, TRACKING_ID) {
            let installation_id = annotation(object, INSTALLATION_ID).unwrap_or_default();
            let is_ours = installation_id == tracking.installation_id.as_deref().unwrap_or("");
            return Self::parse(&id, reference).filter(|_| is_ours);
        }
        let label = object.str_at(&["metadata", "labels", &tracking.label]);
        let label = label.filter(|_| by_label);
        if label.is_none() && !Quirks::of(reference).is_unmarked {
            return None;
        }
        match listing(reference) {
            Listed::By(application, destination) => Some(Self { application, destination }),
            Listed::No => None,
            Listed::NobodyToAsk => was_written_by_argo(object).then(|| Self {
                application: AppName::new(label.unwrap_or(AppName::UNKNOWN.into())),
                destination: String::new(),
            }),
        }
    }

    /// Whether `object` lacks the tracking annotation that a sync would give it.
    pub fn is_missing(object: Json<'_>, reference: &ObjectRef, tracking: &Tracking) -> bool {
        tracking.method != TrackingMethod::Label
            && !Quirks::of(reference).is_unmarked
            && annotation(object, TRACKING_ID).is_none()
    }

    /// The mark that a sync gave `object`, if it has been removed since.
    pub fn lost_by(
        object: Json<'_>,
        reference: &ObjectRef,
        installation: &Installation,
        listing: impl FnOnce(&ObjectRef) -> Listed,
    ) -> Option<Self> {
        let is_missing = Self::is_missing(object, reference, &installation.tracking);
        if !is_missing || is_hook(object) || !was_written_by_argo(object) {
            return None;
        }
        let is_argos =
            |it: &Owner<'_>| is_argo_manager(&it.manager) && it.owns_annotation(LAST_APPLIED);
        let last_applied = annotation(object, LAST_APPLIED)
            .filter(|_| Owners::of(Some(object)).iter().any(is_argos))
            .and_then(|text| Document::parse(text).ok());
        // If the last sync applied no mark, this Argo CD tracks by label.
        let applied = match &last_applied {
            Some(it) => Some(Self::of(it.root(), reference, installation, |_| Listed::No)?),
            None => None,
        };
        match listing(reference) {
            Listed::By(application, destination) => Some(Self { application, destination }),
            Listed::No => None,
            Listed::NobodyToAsk => applied,
        }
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
        (is_itself && !application.is_empty()).then(|| Self {
            application: AppName::new(application),
            destination: namespace.to_owned(),
        })
    }
}

/// The value of one of `object`'s own annotations.
pub fn annotation<'a>(object: Json<'a>, key: &str) -> Option<Cow<'a, str>> {
    object.str_at(&["metadata", "annotations", key])
}

/// Whether Argo CD takes `object` for a hook, which has no sync status.
pub fn is_hook(object: Json<'_>) -> bool {
    match annotation(object, ARGO_HOOK) {
        Some(phases) => phases.split(',').any(|phase| phase.trim() != "Skip"),
        None => annotation(object, HELM_HOOK).is_some_and(|phase| phase != "crd-install"),
    }
}

fn was_written_by_argo(object: Json<'_>) -> bool {
    let entries = object.at(&["metadata", "managedFields"]);
    (entries.into_iter().flat_map(Json::items))
        .filter_map(|entry| entry.str_at(&["manager"]))
        .any(|manager| is_argo_manager(&manager))
}
