//! Finds a chart's final values, after all value files, parameters and subcharts, for `driftlock adopt`.
//!
//! A probe is an extra template in the chart. It prints `.Values` as one more rendered object.

use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use crate::render::Error;
use crate::render::source::PreparedSource;
use crate::render::tree::files_below;

const KIND: &str = "DriftlockValues";

/// The probe's file, which is removed when this is dropped.
pub struct Probe(PathBuf);

impl Probe {
    pub fn add(place: &mut PreparedSource) -> Result<Self, Error> {
        static KEY: LazyLock<Option<Regex>> =
            LazyLock::new(|| Regex::new(r"\.Values\.([A-Za-z0-9_.]*[A-Za-z0-9_])").ok());
        place.mark_dirty();
        let tree = &place.files.tree;
        let templates = tree.resolve(&place.directory, "templates")?;
        let failed = |cause| Error::file(&templates, cause);
        fs::create_dir_all(&templates).map_err(failed)?;
        // The keys that templates use are listed too, since values.yaml often has them only in a comment.
        let mut keys = Vec::new();
        for file in files_below(&templates, true)? {
            let text = String::from_utf8_lossy(&tree.read(&file)?).into_owned();
            let found = KEY.iter().flat_map(|pattern| pattern.captures_iter(&text));
            keys.extend(found.filter_map(|it| Some(it.get(1)?.as_str().to_owned())));
        }
        let path = templates.join("driftlock-values.yaml");
        let (keys, values) = (json!(keys), "{{ toJson .Values }}");
        let template = format!("kind: {KIND}\nkeys: {keys}\nvalues: {values}\n");
        fs::write(&path, template).map_err(failed)?;
        Ok(Self(path))
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        // It lies in a temporary directory, which goes in any case.
        let _ = fs::remove_file(&self.0);
    }
}

/// Reads the probe's output among the rendered `objects`. A key that only a template names is null.
pub fn values(objects: Vec<Value>) -> Option<Value> {
    let mut probed = objects.into_iter().find(|it| it.get("kind").is_some_and(|it| it == KIND))?;
    let mut values = probed.get_mut("values")?.take();
    for key in probed.get("keys")?.as_array()?.iter().filter_map(Value::as_str) {
        key.split('.').try_fold(&mut values, |parent, name| {
            if parent.is_null() {
                *parent = json!({});
            }
            Some(parent.as_object_mut()?.entry(name).or_insert(Value::Null))
        });
    }
    Some(values)
}
