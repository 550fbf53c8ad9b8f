//! What the rendered Secrets hold, so that `driftlock diff` does not print it.
//!
//! Such a value may come from an inline setting, such as the Helm values in an Application's manifest. A
//! difference in that manifest would otherwise show it.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::revisions::Revisions;
use crate::kinds::Quirks;
use crate::object::Path;
use crate::render::collect_strings;
use crate::rewrite::adopt::credential;

/// Shorter texts are hardly secret, and are part of many others.
const MIN_BYTES: usize = 6;

/// Each line of each value.
#[derive(Default)]
pub struct SecretValues(BTreeSet<String>);

impl SecretValues {
    pub fn add(&mut self, revisions: &Revisions) {
        for it in revisions.objects().filter(|it| Quirks::of(it.object).is_confidential) {
            for manifest in [it.synced, it.head, it.base, it.proposed].into_iter().flatten() {
                let secret: Value = serde_json::from_str(&manifest.text).unwrap_or_default();
                collect_strings(&secret["stringData"], &mut self.0);
                for (_, value) in secret["data"].as_object().into_iter().flatten() {
                    let bytes = BASE64_STANDARD.decode(value.as_str().unwrap_or_default());
                    let plain = String::from_utf8_lossy(&bytes.unwrap_or_default()).into();
                    collect_strings(value, &mut self.0);
                    collect_strings(&plain, &mut self.0);
                }
            }
        }
    }

    /// Whether `value` may hold a Secret's value or a part of one. What looks like a credential counts too,
    /// since the Secret may be one that was not rendered.
    pub fn may_be_in(&self, path: &Path, value: &Value) -> bool {
        let mut lines = BTreeSet::new();
        collect_strings(value, &mut lines);
        if value.is_number() {
            lines.insert(value.to_string());
        }
        let holds = |whole: &str, part: &str| part.len() >= MIN_BYTES && whole.contains(part);
        let is_secret = |line: &String| {
            // A chart may make a longer value of it, such as a URL.
            let last = line.rsplit(": ").next().unwrap_or(line).trim_matches(['"', '\'']);
            self.0.iter().any(|secret| holds(line, secret) || holds(secret, last))
        };
        credential::is_at(path, value) || lines.iter().any(is_secret)
    }
}
