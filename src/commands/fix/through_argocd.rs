//! The write of `fix`, as a patch that Argo CD sends with the user's own rights there.

use http::StatusCode;
use json_patch::PatchOperation;
use serde_json::{Value, json};

use crate::cluster::ApiError;
use crate::commands::fleet::ArgoReader;
use crate::commands::inspector::{Live, ReadThrough};
use crate::json::Document;
use crate::kinds::{MASK, Quirks};
use crate::object::{ObjectRef, Path, starts_with_fields};
use crate::render;

pub const MASKED: &str =
    "Argo CD masks a Secret's values, so there would be no backup: pass --via kubernetes";

/// Whether `path` may hold something that Argo CD masks.
pub fn may_be_masked(object: &ObjectRef, path: &Path) -> bool {
    Quirks::of(object).is_confidential && !starts_with_fields(path, &["metadata"])
}

/// Turns the live object into `wanted`. Argo CD has no dry run, so with `is_dry_run` the patch is only worked
/// out. A conflict is reported as the API server would report it, so that the caller retries.
pub async fn write(
    reader: &ArgoReader,
    (live, through): (&Live, &ReadThrough),
    wanted: &Value,
    is_dry_run: bool,
) -> Result<Document<'static>, ApiError> {
    let refused = |code, message: String| ApiError::Refused { code, message };
    let (object, before) = (&live.subject.object, live.root().to_value());
    let patch = patch(object, &before, wanted)
        .ok_or_else(|| refused(StatusCode::UNPROCESSABLE_ENTITY, MASKED.to_owned()))?;
    if is_dry_run {
        return Document::from_value(wanted).map_err(|_| ApiError::Unreadable);
    }
    let (argocd, application) = (&reader.fleet.argocd, &through.compared.application);
    let error = match argocd.patch_resource(application, object, &patch).await {
        Ok(stored) => return Ok(stored),
        Err(error) => error,
    };
    // A failed `test` in the patch has no status of its own, and for a Secret Argo CD drops the reason. So
    // the object is read again, to see whether it has changed.
    let now = argocd.resource(application, object).await;
    let version =
        |it: &Document<'_>| it.root().str_at(&["metadata", "resourceVersion"]).map(String::from);
    let has_changed = now.is_ok_and(|now| version(&now) != version(&live.document));
    Err(match error {
        render::Error::Refused { status: 403, message }
            if message.contains("permission denied") =>
        {
            let advice =
                "your account in Argo CD needs `applications, update/*` on its Application";
            refused(StatusCode::FORBIDDEN, advice.to_owned())
        }
        render::Error::Refused { .. } if has_changed => {
            refused(StatusCode::CONFLICT, "it keeps changing".to_owned())
        }
        error => refused(StatusCode::BAD_GATEWAY, error.to_string()),
    })
}

/// A JSON patch that fails unless the object is still `before`. Argo CD picks the API version that
/// it patches, so that is tested too. `None` if it would remove or write a mask.
fn patch(object: &ObjectRef, before: &Value, after: &Value) -> Option<Value> {
    let changes = json_patch::diff(before, after).0;
    let touches_mask = |change: &PatchOperation| {
        let sides = [before, after].map(|it| it.pointer(change.path().as_str()));
        sides.into_iter().flatten().any(|it| it.to_string().contains(MASK))
    };
    if Quirks::of(object).is_confidential && changes.iter().any(touches_mask) {
        return None;
    }
    let test = |path| json!({"op": "test", "path": path, "value": before.pointer(path)});
    let tests = ["/apiVersion", "/metadata/resourceVersion"].map(test);
    Some(tests.into_iter().chain(changes.iter().map(|it| json!(it))).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_tests_the_version_and_never_touches_a_mask() {
        let secret =
            ObjectRef { api_version: "v1".into(), kind: "Secret".into(), ..ObjectRef::default() };
        let before = json!({"apiVersion": "v1", "data": {"key": MASK}, "metadata": {
            "resourceVersion": "7", "labels": {"a": "b"}, "annotations": {"token": MASK},
        }});
        let without = |change: Value| {
            let mut after = before.clone();
            json_patch::merge(&mut after, &change);
            patch(&secret, &before, &after)
        };
        let expected = json!([
            {"op": "test", "path": "/apiVersion", "value": "v1"},
            {"op": "test", "path": "/metadata/resourceVersion", "value": "7"},
            {"op": "remove", "path": "/metadata/labels/a"},
        ]);
        assert_eq!(without(json!({"metadata": {"labels": {"a": null}}})), Some(expected));
        assert_eq!(without(json!({"data": {"key": null}})), None);
        assert_eq!(without(json!({"metadata": {"annotations": null}})), None);
    }
}
