//! Notes in an exception's status what was edited under it, so that a scan can tell that from the
//! object's older drift. managedFields cannot: they have one time for all fields of a manager.
//!
//! An exception is the resource that `driftlock allow` creates. It lets some users edit for a limited time.

use std::collections::BTreeMap;

use serde_json::json;
use tokio::time::Instant;
use tracing::warn;

use crate::cluster::Lookups;
use crate::cluster::api::{self, Verb};
use crate::object::{ObjectRef, Path};
use crate::policy::{MAX_NOTED_EDITS, ResourceKind, edit_key};

const MAX_PATH_BYTES: usize = 512;

/// `edits` are paths of `object`, each with the name of its exception. A failure stops no edit.
pub async fn note_edits(
    lookups: &Lookups,
    object: &ObjectRef,
    user: &str,
    edits: Vec<(String, Path)>,
    deadline: Instant,
) {
    let mut by_exception = BTreeMap::<String, BTreeMap<String, &str>>::new();
    for (exception, path) in edits.into_iter().take(MAX_NOTED_EDITS) {
        // The empty path stands for a delete. If it were noted, it would excuse all drift of a later object
        // of that name.
        let text =
            Some(path.to_string()).filter(|it| !path.is_empty() && it.len() <= MAX_PATH_BYTES);
        if let Some(text) = text {
            by_exception.entry(exception).or_default().insert(text, user);
        }
    }
    let exceptions =
        api::resources(ResourceKind::exception_in(&object.namespace), &object.namespace);
    for (exception, paths) in by_exception {
        // A merge patch of maps cannot conflict with another replica's.
        let patch = json!({"status": {"edits": {edit_key(object): paths}}});
        let status = api::member(&exceptions, &exception) + "/status";
        if let Err(error) = lookups.write(Verb::MergePatch, &status, &patch, deadline).await {
            warn!(exception, %object, %error, "cannot note an edit in its exception, so a scan will count it");
        }
    }
}
