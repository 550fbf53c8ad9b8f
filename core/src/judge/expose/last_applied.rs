//! Writes exposed edits into last-applied, the annotation in which a client-side apply stores its manifest.
//!
//! Argo CD then takes them for fields that it applied and that Git has dropped, so its diff shows them and a
//! sync removes them. Deferred fields are those that the guard removes itself. They are left out, except for
//! a Secret's keys.

use std::fmt::Write;

use serde_json::{Value, json};

use super::ExposePatch;
use super::deferred::Deferred;
use crate::argo::{EXPOSED, Evidence, Exposure, LAST_APPLIED, annotation};
use crate::kinds::Quirks;
use crate::object::{Fields, Path, overlay, starts_with_fields};

impl ExposePatch<'_> {
    /// The new last-applied, or `None` if the object is to have none. `note` is the text of the annotation
    /// `driftlock.dev/exposed`, which is written into it so that the sync removes that too.
    pub(super) fn last_applied(
        &self,
        exposure: &Exposure,
        deferred: &Deferred<'_>,
        note: Option<&str>,
    ) -> Option<String> {
        // Whether last-applied has to be made up, because the last sync left no usable one.
        let is_built = match self.applied.evidence {
            Evidence::ApplyEntry if !self.hands_over_last_applied() => {
                return annotation(self.old?, LAST_APPLIED).map(String::from);
            }
            Evidence::LastApplied => false,
            _ if exposure.is_empty() => return None,
            _ => true,
        };
        let object = self.case.object;
        let added: Vec<_> = exposure
            .additions()
            .filter(|path| !deferred.contains(path) || self.is_secret_key(path))
            .collect();
        // A deprecated alias, such as `serviceAccount`, has to go too, or it would bring the field back.
        let mut aliases = Vec::new();
        if !Quirks::of(object).has_string_data {
            aliases.extend(added.iter().filter_map(|path| self.case.alias_of(path)));
        }
        let paths: Vec<_> = added.iter().copied().chain(&aliases).map(Path::segments).collect();
        let mut manifest =
            overlay(self.applied.manifest.root(), Some(self.new), self.case.shape(), &paths);
        if Quirks::of(object).has_string_data {
            self.blank_values(&mut manifest, is_built, deferred);
        }
        if let Some(note) = note {
            json_patch::merge(
                &mut manifest,
                &json!({"metadata": {"annotations": {EXPOSED: note}}}),
            );
        }
        Some(as_kubectl_writes(&manifest))
    }

    /// Even under server-side apply, Argo CD works out a masked Secret's diff from last-applied, and
    /// caches that as its status (`hideSecretData`). So one is built, for the next sync to remove.
    pub(super) fn hands_over_last_applied(&self) -> bool {
        self.applied.evidence == Evidence::ApplyEntry && self.case.quirks.has_string_data
    }

    pub(super) fn is_secret_key(&self, path: &Path) -> bool {
        self.case.quirks.has_string_data && starts_with_fields(path, &["data"])
    }

    /// No value of a Secret gets into last-applied through driftlock: its key is enough. Where Git
    /// may have no `data`, a client-side sync would delete that whole, so the key goes under
    /// `stringData`. Argo CD's diff shows it there, and its patch deletes nothing.
    fn blank_values(&self, manifest: &mut Value, is_built: bool, deferred: &Deferred<'_>) {
        let Some(secret) = manifest.as_object_mut() else {
            return;
        };
        let keys = secret.get("data").and_then(Value::as_object).cloned();
        let Some(keys) = keys else {
            return;
        };
        secret.remove("data");
        let git = if is_built { None } else { self.applied.manifest.root().get("data") };
        secret.extend(git.map(|data| ("data".to_owned(), data.to_value())));
        let declared = Fields::of(git);
        for key in keys.keys().filter(|key| declared.get_or_null(key).is_none()) {
            let is_apart = is_built || deferred.contains(&Path::of_fields(&["data", key]));
            let map = if is_apart { "stringData" } else { "data" };
            json_patch::merge(manifest, &json!({map: {key: ""}}));
        }
    }
}

/// Go's JSON, so that undoing an edit gives back the very bytes that were there before it.
fn as_kubectl_writes(manifest: &Value) -> String {
    let mut text = String::new();
    for c in manifest.to_string().chars() {
        if matches!(c, '<' | '>' | '&' | '\u{2028}' | '\u{2029}') {
            let _ = write!(text, "\\u{:04x}", u32::from(c));
        } else {
            text.push(c);
        }
    }
    text + "\n"
}
