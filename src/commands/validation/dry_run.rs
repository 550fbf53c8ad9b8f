//! Sends a manifest to the API server as a sync would, and stores nothing.

use http::StatusCode;
use serde_json::{Value, json};

use crate::argo::{SYNC_MANAGER, TRACKING_ID, read_manifest};
use crate::cluster::api::{self, Cause, Verb};
use crate::cluster::{ApiError, ApiKind};
use crate::commands::Inspector;
use crate::commands::sync_options::SyncMode;
use crate::compare::compare;
use crate::json::Json;
use crate::object::{Inferred, ObjectRef, before_index, overlay, starts_with_fields};

const DRY_RUN: &str = "?dryRun=All&fieldValidation=Ignore&fieldManager=";

pub fn failure(error: &ApiError) -> String {
    format!("its dry run failed: {}", error.to_string().trim_end_matches([':', ' ']))
}

/// What the API server has against `manifest` as a new object.
pub async fn create(
    inspector: &Inspector,
    kind: &ApiKind,
    object: &ObjectRef,
    mut manifest: Value,
) -> Result<Vec<Cause>, ApiError> {
    // Without Argo CD's tracking annotation, the guard does not take this for somebody's edit.
    json_patch::merge(&mut manifest, &json!({"metadata": {"annotations": {TRACKING_ID: null}}}));
    let send = async |namespace: &str, manifest: &Value| {
        let path = format!("{}{DRY_RUN}driftlock", kind.collection(namespace));
        api::causes(&inspector.client, Verb::Create, &path, manifest).await
    };
    let mut created = send(&object.namespace, &manifest).await;
    // The sync may be what creates its namespace, so the object is tried in `default` instead.
    if created.as_ref().is_err_and(|error| error.is(StatusCode::NOT_FOUND)) {
        json_patch::merge(&mut manifest, &json!({"metadata": {"namespace": null}}));
        created = send("default", &manifest).await;
    }
    let mut causes = match created {
        // An object is validated before its name is looked up, so one that exists already has passed.
        Err(error) if error.is(StatusCode::CONFLICT) => Vec::new(),
        causes => causes?,
    };
    // A Service's node ports and addresses are taken by the live Service itself, which is no fault.
    causes.retain(|it| !it.message.contains("already allocated"));
    Ok(causes)
}

/// What the API server has against writing `manifest` over the live object, last given `previous`.
pub async fn update(
    inspector: &Inspector,
    kind: &ApiKind,
    object: &ObjectRef,
    mode: SyncMode,
    previous: Option<Json<'_>>,
    manifest: Json<'_>,
) -> Result<Vec<Cause>, ApiError> {
    let path = kind.path(&object.namespace, &object.name);
    let Some(live) = api::find(&inspector.client, &path, api::JSON).await? else {
        return Ok(Vec::new());
    };
    let mut body = manifest.to_value();
    let (verb, manager) = match (mode, previous) {
        // What an apply removes depends on who owns it, so this needs Argo CD's own field manager.
        (SyncMode::ServerSide, _) => (Verb::Apply, format!("{SYNC_MANAGER}&force=true")),
        (SyncMode::Replace, _) => {
            let version = live.root().str_at(&["metadata", "resourceVersion"]);
            json_patch::merge(&mut body, &json!({"metadata": {"resourceVersion": version}}));
            (Verb::Replace, "driftlock".to_owned())
        }
        (SyncMode::ClientSide, Some(previous)) => {
            body = merged_client_side(inspector, object, live.root(), previous, manifest).await?;
            (Verb::Replace, "driftlock".to_owned())
        }
        // With nothing to remove, a client-side apply sends the manifest as its patch.
        (SyncMode::ClientSide, None) if object.is_builtin() => {
            (Verb::StrategicPatch, "driftlock".to_owned())
        }
        (SyncMode::ClientSide, None) => (Verb::MergePatch, "driftlock".to_owned()),
    };
    api::causes(&inspector.client, verb, &format!("{path}{DRY_RUN}{manager}"), &body).await
}

/// What a client-side apply would store: `live`, with the changes from `previous` to `manifest`.
async fn merged_client_side(
    inspector: &Inspector,
    object: &ObjectRef,
    live: Json<'_>,
    previous: Json<'_>,
    manifest: Json<'_>,
) -> Result<Value, ApiError> {
    let (served, unknown) = (inspector.served_schema(object).await, Inferred::new(object, &[]));
    let schema = served.as_ref().and_then(|it| it.kind(&object.api_version, &object.kind));
    let shape = schema.unwrap_or(unknown.kind()).shape();
    let differences = compare(previous, manifest, shape);
    let mut paths = Vec::new();
    for (finding, _) in &differences {
        // kubectl clears whatever else the live strategy has, so that is replaced as a whole.
        let is_strategy = object.is("apps", "Deployment")
            && starts_with_fields(&finding.path, &["spec", "strategy"]);
        paths.push(if is_strategy { finding.path.prefix(2) } else { before_index(&finding.path) });
    }
    let manifest = read_manifest(manifest.raw()).map_err(|_| ApiError::Unreadable)?;
    Ok(overlay(live, Some(manifest.root()), shape, &paths))
}
