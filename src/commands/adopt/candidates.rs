//! The changes to a source's files that might make an edit, the most fitting first.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::draft::{Candidate, Draft, FilePosition};
use crate::json::yaml;
use crate::object::ObjectRef;
use crate::render::Layout;
use crate::rewrite::adopt::{ManifestEdit, kustomization, patch, values};

/// One change in several places. If it renders wrong in one, it would in the others.
pub type Alternatives = Vec<Candidate>;

pub struct Candidates<'a> {
    pub draft: &'a Draft<'a>,
    pub object: &'a ObjectRef,
    pub edit: &'a ManifestEdit<'a>,
    /// The source in the Application's own manifest, if the working copy has that.
    pub source: Option<FilePosition>,
}

impl Candidates<'_> {
    pub fn for_directory(&self, manifests: &[PathBuf]) -> Vec<Candidate> {
        let mut own = self.documents(manifests.iter().map(PathBuf::as_path));
        own.retain(|it| it.text("/metadata/name") == self.object.name);
        own.iter()
            .filter_map(|it| Some(vec![(it.clone(), self.edit.applied_to(it.value())?)]))
            .collect()
    }

    pub fn for_kustomize(&self, file: &Path, layout: &Layout) -> Vec<Candidate> {
        let (overlay, documents) = (self.draft.first(file), self.kustomize_documents(file, layout));
        let one = |place: &FilePosition, value| vec![(place.clone(), value)];
        let mut all = Vec::new();
        for document in &documents {
            all.extend(self.edit.applied_to(document.value()).map(|it| one(document, it)));
            let own = json!({"metadata": {"name": document.text("/metadata/name")}});
            let top = patch::merged(&self.edit.patch(&self.unnamed()), &own, self.edit.shape);
            all.push(one(document, patch::merged(document.value(), &top, self.edit.shape)));
        }
        all.extend(self.substitutions(&overlay));
        all.extend(self.source.iter().flat_map(|it| self.substitutions(&it.at("/kustomize"))));
        if self.object.is("", "ConfigMap") {
            for text in layout.inputs.iter().filter_map(|it| self.draft.whole_text(it)) {
                let new = kustomization::generator_file(text.text(""), self.edit);
                all.extend(new.map(|it| one(&text, it.into())));
            }
        }
        let targets = self.targets(file, layout);
        let generators = self.generators(layout);
        for target in
            targets.iter().filter(|it| generators.iter().any(|(name, _)| *name == it.name))
        {
            let new = kustomization::with_literals(overlay.value(), target, self.edit);
            all.extend(new.map(|it| one(&overlay, it)));
        }
        for target in &targets {
            let (name, patch) = self.new_patch_file(file, target);
            if let Some(new) = kustomization::with_patch(overlay.value(), &name, target) {
                all.push(vec![(patch, self.edit.patch(target)), (overlay.clone(), new)]);
            }
        }
        all
    }

    /// What the object may be called before the overlay's prefix, suffix, hash and namespace.
    pub fn targets(&self, file: &Path, layout: &Layout) -> Vec<ObjectRef> {
        let mut known = self.generators(layout);
        let named = |it: &FilePosition| {
            (it.text("/metadata/name").into(), it.text("/metadata/namespace").into())
        };
        known.extend(self.kustomize_documents(file, layout).iter().map(named));
        known.push((self.object.name.clone(), self.object.namespace.clone()));
        let mut targets = Vec::new();
        for namespace in [&String::new()].into_iter().chain(known.iter().map(|it| &it.1)) {
            for (name, _) in &known {
                let (name, namespace) = (name.clone(), namespace.clone());
                let target = ObjectRef { namespace, name, ..self.object.clone() };
                if !targets.contains(&target) {
                    targets.push(target);
                }
            }
        }
        targets
    }

    /// A name beside `kustomization` that no file has.
    pub fn new_patch_file(
        &self,
        kustomization: &Path,
        target: &ObjectRef,
    ) -> (String, FilePosition) {
        let stem = format!("{}-{}-patch", target.name, target.kind).to_lowercase();
        let stem = stem.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-");
        let numbered = (2..u16::MAX).map(|number| format!("{stem}-{number}.yaml"));
        let mut names = [format!("{stem}.yaml")].into_iter().chain(numbered);
        let is_free =
            |name: &String| self.draft.read(&kustomization.with_file_name(name)).is_none();
        let name = names.find(is_free).unwrap_or_default();
        let place = self.draft.first(&kustomization.with_file_name(&name));
        (name, place)
    }

    /// `values` are those that the chart gets now.
    pub fn for_helm(
        &self,
        values: &Value,
        value_files: &[PathBuf],
        chart_values: Option<&PathBuf>,
    ) -> Vec<Alternatives> {
        let file = value_files.last().or(chart_values).map(|it| self.draft.first(it));
        let has = |name| self.source.as_ref().and_then(|it| it.value().pointer(name)).is_some();
        let is_inline_first = has("/helm/valuesObject") || has("/helm/values");
        let parameters =
            self.source.iter().flat_map(|it| self.substitutions(&it.at("/helm/parameters")));
        let places = |guess: values::Guess| {
            let in_file = file.as_ref().map(|it| vec![(it.clone(), guess.applied_to(it.value()))]);
            let inline = self
                .source
                .as_ref()
                .and_then(|it| Some(vec![(it.clone(), inline(it.value(), &guess)?)]));
            let both = if is_inline_first { [inline, in_file] } else { [in_file, inline] };
            both.into_iter().flatten().collect()
        };
        let guesses = values::guesses(values, self.object, self.edit).into_iter();
        parameters.map(|it| vec![it]).chain(guesses.map(places)).collect()
    }

    fn unnamed(&self) -> ObjectRef {
        ObjectRef { namespace: String::new(), ..self.object.clone() }
    }

    fn substitutions(&self, settings: &FilePosition) -> Vec<Candidate> {
        let found = self.edit.substitutions(settings.value()).into_iter();
        found.map(|(pointer, value)| vec![(settings.at(&pointer), value)]).collect()
    }

    fn documents<'f>(&self, files: impl Iterator<Item = &'f Path>) -> Vec<FilePosition> {
        files.flat_map(|file| self.draft.manifests(file, &self.object.kind)).collect()
    }

    /// The resources and patches that may be about the object, those with the longest name first.
    fn kustomize_documents(&self, kustomization: &Path, layout: &Layout) -> Vec<FilePosition> {
        let is_new_patch =
            |it: &&PathBuf| it.parent() == kustomization.parent() && !layout.reads(it);
        let files = layout.inputs.iter().chain(self.draft.files.keys().filter(is_new_patch));
        let mut documents = self.documents(files.map(PathBuf::as_path));
        documents.retain(|it| self.may_be_called(it.text("/metadata/name")));
        documents.sort_by_key(|it| std::cmp::Reverse(it.text("/metadata/name").len()));
        documents
    }

    fn generators(&self, layout: &Layout) -> Vec<(String, String)> {
        if !self.object.is("", "ConfigMap") {
            return Vec::new();
        }
        let all = Vec::from_iter(layout.kustomizations().map(|it| self.draft.first(it)));
        let names = all.iter().flat_map(|it| kustomization::generated(it.value()));
        names.filter(|it| self.may_be_called(it.0)).map(|it| (it.0.into(), it.1.into())).collect()
    }

    fn may_be_called(&self, name: &str) -> bool {
        !name.is_empty() && self.object.name.contains(name)
    }
}

/// `source` with the guess among its inline values, in the form that it has them in.
fn inline(source: &Value, guess: &values::Guess) -> Option<Value> {
    let text = source.pointer("/helm/values").and_then(Value::as_str);
    let (field, new) = match (source.pointer("/helm/valuesObject"), text) {
        (None, Some(text)) => {
            let old = yaml::read_documents(text.as_bytes()).ok()?.pop().unwrap_or_default();
            let new = yaml::rewritten(text.as_bytes(), 0, &guess.applied_to(&old)).ok()?;
            ("values", String::from_utf8(new).ok()?.into())
        }
        (old, _) => ("valuesObject", guess.applied_to(old.unwrap_or(&Value::Null))),
    };
    let mut source = source.clone();
    let helm = source.as_object_mut()?.entry("helm").or_insert(json!({}));
    helm.as_object_mut()?.insert(field.to_owned(), new);
    Some(source)
}
