//! For `driftlock adopt`: ways to write a live edit into an Application's source files, and the proof that
//! one of them is right.
//!
//! Nothing here knows what a chart or a kustomization will make of a change. It only proposes, and the caller
//! renders each proposal until [`proof`] accepts one.

pub mod addition;
pub mod credential;
pub mod kustomization;
pub mod operations;
pub mod patch;
pub mod proof;
pub mod values;

use serde_json::Value;

use crate::json::{Document, Json, JsonError};
use crate::object::{Lookup, ObjectRef, Path, Segment, Shape, as_written, overlay, resolve};

/// Some places of one manifest, and what they are to become.
pub struct ManifestEdit<'a> {
    pub before: Document<'static>,
    pub after: Document<'static>,
    pub paths: Vec<Path>,
    pub shape: Shape<'a>,
}

impl<'a> ManifestEdit<'a> {
    /// Takes `paths` from `live`, without the defaults below them.
    pub fn new(
        manifest: Json<'_>,
        live: Json<'_>,
        shape: Shape<'a>,
        paths: Vec<Path>,
    ) -> Result<Self, JsonError> {
        let written = Document::from_value(&as_written(live, shape))?;
        let lookup = Lookup::new(written.root(), shape);
        let (plain, others): (Vec<_>, Vec<_>) =
            paths.iter().map(Path::segments).partition(|path| lookup.get(path).is_some());
        let after = Document::from_value(&overlay(manifest, Some(written.root()), shape, &plain))?;
        // The others were removed, or set to their very default.
        let after = Document::from_value(&overlay(after.root(), Some(live), shape, &others))?;
        Ok(Self { before: Document::from_value(&manifest.to_value())?, after, paths, shape })
    }

    fn segments(&self) -> Vec<&[Segment]> {
        self.paths.iter().map(Path::segments).collect()
    }

    /// What is at `path`, before and after.
    pub fn at(&self, path: &[Segment]) -> [Option<Value>; 2] {
        [&self.before, &self.after]
            .map(|it| resolve(it.root(), self.shape, path).map(Json::to_value))
    }

    /// `document`, which is the object as a source file has it, with the edit.
    pub fn applied_to(&self, document: &Value) -> Option<Value> {
        let document = Document::from_value(document).ok()?;
        Some(overlay(document.root(), Some(self.after.root()), self.shape, &self.segments()))
    }

    pub fn patch(&self, target: &ObjectRef) -> Value {
        patch::patch(target, (self.after.root(), self.shape), &self.segments())
    }

    /// Whether `document` sets an edited field, and something later in the render changes that again.
    pub fn is_overridden_in(&self, document: &Value) -> bool {
        let Ok(document) = Document::from_value(document) else { return false };
        self.paths.iter().any(|path| {
            let own = resolve(document.root(), self.shape, path).map(Json::to_value);
            let is_scalar = |it: &Value| !it.is_array() && !it.is_object();
            own.as_ref().is_some_and(is_scalar) && own != self.at(path)[0]
        })
    }

    /// The old and the new image, if that is what the edit changes.
    pub fn image(&self) -> Option<[String; 2]> {
        let path =
            self.paths.iter().find(|it| it.last().and_then(Segment::name) == Some("image"))?;
        match self.at(path) {
            [Some(Value::String(old)), Some(Value::String(new))] => Some([old, new]),
            _ => None,
        }
    }

    /// If the edit changes one scalar: the JSON pointer of each place in `settings`, such as Helm values,
    /// that it may come from, with the new value for that place. An image's tag or a `KEY=value` counts too.
    pub fn substitutions(&self, settings: &Value) -> Vec<(String, Value)> {
        let mut found = Vec::new();
        if let [path] = self.paths.as_slice()
            && let [Some(old), Some(new)] = self.at(path)
        {
            substitute(settings, &mut String::new(), [&old, &new], &mut found);
        }
        found
    }
}

/// The prefix of `path` that has to be adopted as a whole: the outermost place that the manifest lacks, or a
/// list whose items have no names.
pub fn unit<'p>(manifest: &Lookup<'_, '_>, path: &'p Path) -> &'p [Segment] {
    let ends = |length: &usize| {
        matches!(path.get(*length), Some(Segment::Index(_)))
            || manifest.get(path.prefix(*length)).is_none()
    };
    path.prefix((0..path.len()).find(ends).unwrap_or(path.len()))
}

fn substitute(
    value: &Value,
    pointer: &mut String,
    change: [&Value; 2],
    found: &mut Vec<(String, Value)>,
) {
    let mut below = |name: &str, child| {
        let length = pointer.len();
        pointer.extend(["/", &name.replace('~', "~0").replace('/', "~1")]);
        substitute(child, pointer, change, found);
        pointer.truncate(length);
    };
    match value {
        Value::Object(fields) => fields.iter().for_each(|(name, field)| below(name, field)),
        Value::Array(items) => (0..).zip(items).for_each(|(at, item)| below(&at.to_string(), item)),
        scalar => found.extend(substituted(scalar, change).map(|new| (pointer.clone(), new))),
    }
}

/// What `setting` must become for a field to go from `old` to `new`, if the field may be made from it.
fn substituted(setting: &Value, [old, new]: [&Value; 2]) -> Option<Value> {
    if setting == old {
        return Some(new.clone());
    }
    let text = |value: &Value| match value {
        Value::String(text) => Some(text.clone()).filter(|it| !it.is_empty()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    };
    let (setting, old, new) = (text(setting)?, text(old)?, text(new)?);
    if let Some(start) = setting.strip_suffix(&old).filter(|it| it.is_empty() || it.ends_with('='))
    {
        return Some(format!("{start}{new}").into());
    }
    // The setting may be one word of the field, as a tag is of an image.
    let (start, end) = old.rsplit_once(&setting)?;
    let is_word = |edge: Option<char>| edge.is_none_or(|it| ":/@= ".contains(it));
    let part = new.strip_prefix(start)?.strip_suffix(end)?;
    (is_word(start.chars().next_back()) && is_word(end.chars().next())).then(|| part.into())
}

#[cfg(test)]
mod tests;
