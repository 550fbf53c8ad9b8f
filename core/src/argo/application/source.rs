//! One source of an Application: a place in a repository, and how to render it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

/// A source at a revision. The tools' settings stay JSON text until something is rendered, which
/// keeps thousands of them small and cheap to compare.
#[derive(Clone, Default, Eq, Deserialize)]
#[serde(from = "Value")]
pub struct AppSource {
    /// A commit or chart version, or a branch, tag or range that stands for one.
    pub revision: String,
    /// The revision as the Application names it. It stays the same when `revision` is resolved.
    target_revision: Arc<str>,
    repository: Arc<str>,
    chart: Arc<str>,
    /// The whole source as JSON text, without `targetRevision` and without empty values.
    recipe: Arc<str>,
}

/// Equal sources render the same manifests, so two names for one commit are usually equal.
/// Only `$ARGOCD_APP_SOURCE_TARGET_REVISION` lets the name of a revision show in a manifest.
impl PartialEq for AppSource {
    fn eq(&self, other: &Self) -> bool {
        let shows_name = || self.recipe.contains("ARGOCD_APP_SOURCE_TARGET_REVISION");
        self.revision == other.revision
            && self.renders_like(other)
            && (self.target_revision == other.target_revision || !shows_name())
    }
}

impl From<Value> for AppSource {
    fn from(mut source: Value) -> Self {
        let text = |key| source.get(key).and_then(Value::as_str).unwrap_or_default();
        let (repository, chart) = (text("repoURL").into(), text("chart").into());
        let revision = text("targetRevision").to_owned();
        if let Some(fields) = source.as_object_mut() {
            fields.remove("targetRevision");
        }
        drop_zero_values(&mut source);
        let recipe = source.to_string().into();
        Self { target_revision: revision.as_str().into(), revision, repository, chart, recipe }
    }
}

/// Argo CD's Go types omit null, false and empty fields when they copy a source into the status.
/// They are dropped here too, so that the copy compares equal to the source in the spec.
fn drop_zero_values(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_zero_values),
        Value::Object(fields) => fields.retain(|name, field| {
            // These hold the user's own keys, where an empty value has a meaning and Go keeps it.
            let is_users_own = ["valuesObject", "commonLabels", "commonAnnotations", "options"];
            if !is_users_own.contains(&name.as_str()) {
                drop_zero_values(field);
            }
            match field {
                Value::Null | Value::Bool(false) => false,
                Value::String(text) => !text.is_empty(),
                Value::Array(items) => !items.is_empty(),
                // `plugin: {}` asks Argo CD to find a plugin, and `valuesObject: {}` replaces `values`.
                Value::Object(fields) => {
                    !fields.is_empty() || name == "plugin" || name == "valuesObject"
                }
                _ => true,
            }
        }),
        _ => {}
    }
}

impl AppSource {
    pub(super) fn directory(repository: &str, path: &str, revision: &str) -> Self {
        json!({"repoURL": repository, "path": path, "targetRevision": revision}).into()
    }

    pub fn repository(&self) -> &str {
        &self.repository
    }

    pub fn chart(&self) -> &str {
        &self.chart
    }

    /// The revision as the Application names it.
    pub fn target_revision(&self) -> &str {
        &self.target_revision
    }

    /// Saves memory by pointing at `other`'s copy of what both hold.
    pub(super) fn share_with(&mut self, other: &Self) {
        if self.renders_like(other) {
            self.recipe = Arc::clone(&other.recipe);
            self.repository = Arc::clone(&other.repository);
        }
    }

    /// Whether it names a chart in a chart repository or a registry, and so has versions for revisions.
    pub fn is_chart(&self) -> bool {
        !self.chart.is_empty() || self.repository.starts_with("oci://")
    }

    /// Whether the revision is a commit, a digest or one chart version.
    pub fn is_pinned(&self) -> bool {
        let revision = &self.revision;
        // Argo CD resolves an `oci://` chart's version to a digest, which is checked below like a commit.
        if self.is_chart() && !revision.starts_with("sha256:") {
            let release = revision.split(['-', '+']).next().unwrap_or_default();
            let is_number = |part: &str| part.parse::<u64>().is_ok();
            let parts: Vec<_> = release.trim_start_matches('v').split('.').collect();
            return parts.len() == 3 && parts.into_iter().all(is_number) && !revision.contains(' ');
        }
        let digits = revision.strip_prefix("sha256:").unwrap_or(revision);
        matches!(digits.len(), 40 | 64) && digits.bytes().all(|b| b.is_ascii_hexdigit())
    }

    /// The source as JSON, without its revision.
    pub fn to_value(&self) -> Value {
        serde_json::from_str(&self.recipe).unwrap_or_default()
    }

    pub(super) fn renders_like(&self, other: &Self) -> bool {
        self.recipe == other.recipe
    }

    /// Whether both name the same revision of the same repository and chart, whatever their other settings.
    pub(super) fn follows(&self, other: &Self) -> bool {
        (&self.repository, &self.chart, &self.revision)
            == (&other.repository, &other.chart, &other.revision)
    }
}

/// A source, read for rendering.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct SourceSpec {
    pub path: String,
    /// The name by which other sources read value files from this one.
    #[serde(rename = "ref")]
    pub reference: String,
    pub helm: Option<Helm>,
    pub kustomize: Option<Kustomize>,
    pub directory: Option<Directory>,
    pub plugin: Option<serde::de::IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Directory {
    pub recurse: bool,
    pub include: String,
    pub exclude: String,
    pub jsonnet: Jsonnet,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Jsonnet {
    /// Directories, from the repository's root.
    pub libs: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(clippy::struct_excessive_bools, reason = "Argo CD's fields")]
pub struct Helm {
    pub release_name: String,
    pub namespace: String,
    pub value_files: Vec<String>,
    pub ignore_missing_value_files: bool,
    pub values: String,
    pub values_object: Option<Value>,
    pub parameters: Vec<Parameter>,
    pub file_parameters: Vec<FileParameter>,
    pub kube_version: String,
    pub api_versions: Vec<String>,
    pub pass_credentials: bool,
    pub skip_crds: bool,
    pub skip_tests: bool,
    pub skip_schema_validation: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Parameter {
    pub name: String,
    pub value: String,
    pub force_string: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct FileParameter {
    pub name: String,
    pub path: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(clippy::struct_excessive_bools, reason = "Argo CD's fields")]
pub struct Kustomize {
    pub version: String,
    pub name_prefix: String,
    pub name_suffix: String,
    pub namespace: String,
    pub images: Vec<String>,
    pub replicas: Vec<Replicas>,
    pub common_labels: BTreeMap<String, String>,
    pub force_common_labels: bool,
    pub label_without_selector: bool,
    pub label_include_templates: bool,
    pub common_annotations: BTreeMap<String, String>,
    pub force_common_annotations: bool,
    pub common_annotations_envsubst: bool,
    pub patches: Vec<Value>,
    pub components: Vec<String>,
    pub ignore_missing_components: bool,
    pub kube_version: String,
    pub api_versions: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Replicas {
    pub name: String,
    /// A number, or a string that holds one.
    pub count: Value,
}
