//! What Argo CD leaves on an object, who it writes as, and what Git declares.
//!
//! What Argo CD leaves on an object is its tracking mark (the annotation or label that names the
//! Application), its entries in managedFields, and the last-applied annotation of a client-side apply.

mod api_settings;
pub mod application;
mod applied;
mod baseline;
mod cluster_names;
mod desired;
mod exposure;
mod facts;
mod glob;
mod ignore;
mod installation;
mod mark;
pub mod traces;

use std::borrow::Cow;

use crate::json::Json;

pub use api_settings::{ApiSettings, SettingsError};
pub use application::{Application, Snapshot};
pub use applied::{Applied, Evidence, LAST_APPLIED, last_sync_time};
pub use baseline::{Baseline, read_manifest};
pub use cluster_names::{IN_CLUSTER, identify, is_argos_own, is_named};
pub use desired::{Desired, Provenance, Source, short_revision};
pub use exposure::{EXPOSED, ExposedKind, ExposedPath, Exposure, label_if_exposed};
pub use facts::{AppFacts, ArgoFacts, Fact};
pub use glob::Glob;
pub use ignore::{IgnoreDifference, IgnoreRules, Ignores};
pub use installation::{
    Flags, Identity, Installation, Instance, Tracking, TrackingMethod, service_account,
};
pub use mark::{AppName, Listed, Mark, is_helm_test, is_hook, is_skipped, label_value};

/// The ConfigMap of Argo CD's settings.
pub const ARGOCD_CM: &str = "argocd-cm";

/// The annotation that sets sync options for one object.
pub const SYNC_OPTIONS: &str = "argocd.argoproj.io/sync-options";

/// The annotations that mark an object as Argo CD's.
pub const TRACKING_ID: &str = "argocd.argoproj.io/tracking-id";
pub const INSTALLATION_ID: &str = "argocd.argoproj.io/installation-id";

/// The field manager of Argo CD's applies, client-side and server-side.
pub const SYNC_MANAGER: &str = "argocd-controller";

/// The field manager of its replaces and RBAC reconciles. They name none, so the API server uses the name of
/// Argo CD's binary.
pub const REPLACE_MANAGER: &str = "argocd-application-controller";

/// The field manager of edits made in its UI or through its API.
pub const UI_MANAGER: &str = "argocd-server";

/// In mode `expose`, the field manager of the edits that the guard itself removes during the next sync.
pub const EXPOSED_MANAGER: &str = "driftlock-exposed";

/// Whether `manager` is a name that syncs write under. Any client can borrow it.
pub fn is_argo_manager(manager: &str) -> bool {
    manager == SYNC_MANAGER || manager == REPLACE_MANAGER
}

/// The value of one of `object`'s own annotations.
pub fn annotation<'a>(object: Json<'a>, key: &str) -> Option<Cow<'a, str>> {
    object.str_at(&["metadata", "annotations", key])
}
