//! The `ignoreDifferences` that hold for every Application, from Argo CD's own settings.
//!
//! This follows `GetResourceOverrides` in Argo CD's `util/settings`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::{IgnoreDifference, IgnoreRules};
use crate::json::yaml;

const CUSTOMIZATIONS: &str = "resource.customizations";
const SPLIT_KEY_PREFIX: &str = "resource.customizations.ignoreDifferences.";

impl IgnoreRules {
    /// From the data of `argocd-cm`. A key for one kind replaces that kind's entry in the older, single key.
    pub fn from_config_map(data: &BTreeMap<String, String>) -> Self {
        let mut rules = Self::default();
        let single = data.get(CUSTOMIZATIONS).map(|text| read_yaml(text));
        if single == Some(None) {
            rules.refuse("key", CUSTOMIZATIONS, "of argocd-cm is not valid YAML");
            rules.add_unreadable("*", "*");
        }
        let single = single.flatten().unwrap_or_default();
        let mut texts = texts_by_kind(&single);
        for (key, text) in data {
            match key.strip_prefix(SPLIT_KEY_PREFIX) {
                Some("all") => texts.insert("*/*".to_owned(), text),
                Some(group_kind) => texts.insert(group_kind.replacen('_', "/", 1), text),
                None => None,
            };
        }
        rules.add_overrides(&texts);
        rules
    }

    /// From `resourceOverrides` in the answer of Argo CD's settings route.
    pub fn from_overrides(overrides: &Value) -> Self {
        let mut rules = Self::default();
        rules.add_overrides(&texts_by_kind(overrides));
        rules
    }

    fn add_overrides(&mut self, texts: &BTreeMap<String, &str>) {
        for (key, text) in texts {
            let entry = read_yaml(text).map(Option::<IgnoreDifference>::deserialize);
            let (group, kind) = key.split_once('/').unwrap_or(("", key));
            let Some(Ok(entry)) = entry else {
                self.add_unreadable(group, kind);
                self.refuse("rule for", key, "is not valid ignoreDifferences");
                continue;
            };
            let entry = entry.unwrap_or_default();
            // Argo CD looks `managedFieldsManagers` up by the exact `group/kind` or by `*/*`, so they have no
            // effect under another glob or a bare kind.
            let is_exact = key.contains('/') && !key.contains(['*', '?', '[', '{']);
            let has_managers = is_exact || key == "*/*";
            self.add(&IgnoreDifference {
                group: group.to_owned(),
                kind: kind.to_owned(),
                name: String::new(),
                namespace: String::new(),
                managed_fields_managers: if has_managers {
                    entry.managed_fields_managers
                } else {
                    Vec::new()
                },
                ..entry
            });
        }
    }
}

/// Each override's `ignoreDifferences`, which is YAML inside a string.
fn texts_by_kind(overrides: &Value) -> BTreeMap<String, &str> {
    (overrides.as_object().into_iter().flatten())
        .filter_map(|(key, entry)| Some((key.clone(), entry.get("ignoreDifferences")?.as_str()?)))
        .collect()
}

fn read_yaml(text: &str) -> Option<Value> {
    let documents = yaml::read_documents(text.as_bytes()).ok()?;
    Some(documents.into_iter().next().unwrap_or_default())
}
