//! The labels and annotations that an Application's `managedNamespaceMetadata` declares, and that its live
//! Namespace lacks. `driftlock diff` lists them.

use serde_json::Value;

use super::difference::{Difference, ObjectDifferences};
use crate::argo::{Application, SYNC_OPTIONS};
use crate::commands::inspector::NotJudged;
use crate::commands::{Extent, Gap, Inspector};
use crate::compare::{Change, Visibility};
use crate::object::{ObjectRef, Path};

/// Argo CD compares that setting only with the one of its last sync, and never with the Namespace.
pub async fn differences(
    inspector: &Inspector,
    application: &Application,
) -> Result<Option<(ObjectRef, ObjectDifferences)>, Gap> {
    let Some(manifests) = application.namespace_manifests() else { return Ok(None) };
    let [declared, synced] =
        manifests.map(|it| serde_json::from_str::<Value>(&it).unwrap_or_default());
    let [api_version, kind, namespace, name] =
        ["v1", "Namespace", "", &application.spec.destination.namespace].map(str::to_owned);
    let object = ObjectRef { api_version, kind, namespace, name };
    let live = match inspector.read(&object).await {
        Ok(live) => live.root().to_value(),
        // The next sync creates it.
        Err(NotJudged::Absent) => return Ok(None),
        Err(cause) => return Err(Gap::new(Extent::Object(object), cause)),
    };
    let mut parts = ObjectDifferences::default();
    for map in ["labels", "annotations"] {
        for (key, wanted) in declared["metadata"][map].as_object().into_iter().flatten() {
            let [was, found] = [&synced, &live].map(|it| it["metadata"][map].get(key));
            if found == Some(wanted) || key == SYNC_OPTIONS {
                continue;
            }
            let path = Path::of_fields(&["metadata", map, key]);
            // The last sync wrote this value, so the Namespace has been edited since.
            if was == Some(wanted) && application.last_synced().is_some() {
                let change = if found.is_some() { Change::Changed } else { Change::Removed };
                parts.live_drift.push(Difference {
                    from: Some(wanted.clone()),
                    to: found.cloned(),
                    visibility: Some(Visibility::Hidden),
                    ..Difference::new(path, change)
                });
            } else {
                let change = if found.is_some() { Change::Changed } else { Change::Added };
                parts
                    .not_yet_synced
                    .push(Difference { to: Some(wanted.clone()), ..Difference::new(path, change) });
            }
        }
    }
    Ok(Some((object, parts)))
}
