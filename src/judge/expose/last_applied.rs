//! Last-applied with the exposed fields in it, which is what a client-side sync goes by.

use std::fmt::Write;

use serde_json::{Value, json};

use super::Handover;
use crate::argo::{EXPOSED, Evidence, Exposure, LAST_APPLIED, annotation, is_secret};
use crate::object::{Path, overlay, twins_on};

impl Handover<'_> {
    /// `note` is the text of the annotation, which is handed over too.
    pub(super) fn last_applied(&self, exposure: &Exposure, note: Option<&str>) -> Option<String> {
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
            .filter(|path| self.is_patchable(path))
            .collect();
        let aliases: Vec<_> = added
            .iter()
            .filter_map(|path| self.case.alias_of(path))
            .collect();
        let in_pod = aliases.iter().filter(|_| !is_secret(object));
        let paths: Vec<_> = added
            .iter()
            .copied()
            .chain(in_pod)
            .map(Path::segments)
            .collect();
        let mut manifest = overlay(
            self.applied.manifest.root(),
            Some(self.new),
            self.case.shape(),
            &paths,
        );
        if is_secret(object) {
            self.blank_values(&mut manifest, is_built);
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
        self.applied.evidence == Evidence::ApplyEntry && is_secret(self.case.object)
    }

    /// A patch that deletes 53/UDP would take 53/TCP with it. The guard removes such items itself,
    /// from the sync that the annotation brings about.
    fn is_patchable(&self, path: &Path) -> bool {
        twins_on(
            &[self.new, self.applied.manifest.root()],
            self.case.shape(),
            path,
        )
        .is_empty()
    }

    /// No value of a Secret gets into last-applied through driftlock: its key is enough.
    fn blank_values(&self, manifest: &mut Value, is_built: bool) {
        let keys = manifest.get_mut("data").and_then(Value::as_object_mut);
        for (key, value) in keys.into_iter().flatten() {
            if is_built || self.applied.manifest.root().at(&["data", key]).is_none() {
                *value = "".into();
            }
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
