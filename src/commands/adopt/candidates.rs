//! The changes to a source's files that might make an edit, the most fitting first.
//!
//! The edit is what `driftlock adopt` wants in one object's rendered manifest. A candidate is a list of new
//! values for places in files. It is only a guess, which the caller tests with a render. A `Layout` has the
//! files that one source reads, and the overlay is the kustomization that the source points to.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::draft::{Candidate, Draft, FilePosition};
use crate::json::{Document, Json, yaml};
use crate::object::{self, Lookup, ObjectRef};
use crate::render::Layout;
use crate::rewrite::adopt::{ManifestEdit, kustomization, operations, patch, values};

/// One new value, with each file that it could go into. If it renders wrongly in one, the rest are skipped.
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

    /// A field is changed where it is set. A later override would leave that place without effect.
    pub fn for_kustomize(&self, file: &Path, layout: &Layout) -> Vec<Candidate> {
        let (overlay, documents) = (self.draft.first(file), self.kustomize_documents(file, layout));
        let mut kustomizations = vec![overlay.clone()];
        kustomizations.extend(
            layout.kustomizations().filter(|it| *it != file).map(|it| self.draft.first(it)),
        );
        if let Some(all) = self.for_transformed_image(&kustomizations, &documents, layout) {
            return all;
        }
        let one = |place: &FilePosition, value| vec![(place.clone(), value)];
        let needs_operations = operations::are_needed(self.edit);
        let mut all = Vec::new();
        // First choice: the manifest or patch that has the field.
        for document in documents.iter().filter(|it| !self.edit.is_overridden_in(it.value())) {
            // A patch that lacks the list would gain a copy of the base's.
            if needs_operations && !self.has_edited_lists(document) {
                continue;
            }
            all.extend(self.edit.applied_to(document.value()).map(|it| one(document, it)));
            // The second form merges the edit as a patch, under the name that the document has.
            let own = json!({"metadata": {"name": document.text("/metadata/name")}});
            let top = patch::merged(&self.edit.patch(&self.unnamed()), &own, self.edit.shape);
            all.push(one(document, patch::merged(document.value(), &top, self.edit.shape)));
        }
        all.extend(self.in_settings(&kustomizations, layout));
        // Next, a file or the literals that a ConfigMap is generated from.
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
        // Last, a new patch file: JSON operations (true) or a strategic merge (false), the fitter first.
        let forms = if needs_operations { [true, false] } else { [false, true] };
        for as_operations in forms {
            for target in &targets {
                let content = if as_operations {
                    operations::of(self.edit)
                } else {
                    Some(self.edit.patch(target))
                };
                let (name, patch) = new_patch_file(self.draft, file, target);
                let new = kustomization::with_patches(overlay.value(), &[(name, target.clone())]);
                all.extend(
                    content
                        .zip(new)
                        .map(|(content, new)| vec![(patch, content), (overlay.clone(), new)]),
                );
            }
        }
        all
    }

    /// The candidates for an image that `images` or a patch sets, or `None` if a manifest sets it.
    /// A new image in the manifest would escape the entry of `images`, which then silently does nothing.
    fn for_transformed_image(
        &self,
        kustomizations: &[FilePosition],
        documents: &[FilePosition],
        layout: &Layout,
    ) -> Option<Vec<Candidate>> {
        let images = self.edit.image()?;
        let changed = |it: &FilePosition| {
            Some(vec![(it.clone(), kustomization::with_changed_image(it.value(), &images)?)])
        };
        let mut all = Vec::from_iter(kustomizations.iter().filter_map(changed));
        let has_it = |it: &FilePosition| {
            self.has(it, &self.edit.paths) && !self.edit.is_overridden_in(it.value())
        };
        if all.is_empty() && documents.iter().any(has_it) {
            return None;
        }
        all.extend(self.in_settings(kustomizations, layout));
        let overlay = kustomizations.first()?;
        if changed(overlay).is_none() {
            let new = kustomization::with_new_image(overlay.value(), &images);
            all.extend(new.map(|it| vec![(overlay.clone(), it)]));
        }
        Some(all)
    }

    /// Where a kustomization, the Application, an inline patch or a JSON patch holds the old value.
    fn in_settings(&self, kustomizations: &[FilePosition], layout: &Layout) -> Vec<Candidate> {
        let own = self.source.as_ref().map(|it| it.at("/kustomize"));
        let (mut all, mut patches) = (Vec::new(), Vec::new());
        for settings in own.iter().chain(kustomizations) {
            all.extend(self.substitutions(settings));
            for (list, field) in [
                ("patches", "/patch"),
                ("patchesJson6902", "/patch"),
                ("patchesStrategicMerge", ""),
            ] {
                let count = settings.value()[list].as_array().map_or(0, Vec::len);
                patches.extend((0..count).map(|at| settings.at(&format!("/{list}/{at}{field}"))));
            }
        }
        let files = layout.inputs.iter().filter_map(|it| self.draft.whole_text(it));
        patches
            .extend(files.filter(|it| self.draft.first(&it.file).value()[0].get("op").is_some()));
        for patch in patches {
            let edited = kustomization::edited_patches(patch.text(""), self.edit);
            all.extend(edited.into_iter().map(|it| vec![(patch.clone(), it.into())]));
        }
        all
    }

    /// Whether `document` has each list that the edit reaches into.
    fn has_edited_lists(&self, document: &FilePosition) -> bool {
        let before = Lookup::new(self.edit.before.root(), self.edit.shape);
        let places =
            self.edit.paths.iter().flat_map(|path| (1..=path.len()).map(|it| path.prefix(it)));
        let lists = places.filter(|it| before.get(it).is_some_and(Json::is_array));
        self.has(document, &Vec::from_iter(lists.map(object::Path::from)))
    }

    fn has(&self, document: &FilePosition, paths: &[object::Path]) -> bool {
        let Ok(document) = Document::from_value(document.value()) else { return false };
        let own = Lookup::new(document.root(), self.edit.shape);
        paths.iter().all(|it| own.get(it).is_some())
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

    /// `values` are those that the chart gets now.
    pub fn for_helm(
        &self,
        values: &Value,
        value_files: &[PathBuf],
        chart_values: Option<&PathBuf>,
    ) -> Vec<Alternatives> {
        let parameters =
            self.source.iter().flat_map(|it| self.substitutions(&it.at("/helm/parameters")));
        let places = helm_places(self.draft, self.source.as_ref(), value_files, chart_values);
        let guesses = values::guesses(values, self.object, self.edit).into_iter();
        parameters.map(|it| vec![it]).chain(guesses.map(places)).collect()
    }

    /// The object without its namespace, which most manifests leave out.
    fn unnamed(&self) -> ObjectRef {
        ObjectRef { namespace: String::new(), ..self.object.clone() }
    }

    /// A candidate for each place in `settings` that holds the edit's old value.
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

    /// The name and namespace of each `configMapGenerator` entry that may make the object.
    fn generators(&self, layout: &Layout) -> Vec<(String, String)> {
        if !self.object.is("", "ConfigMap") {
            return Vec::new();
        }
        let all = Vec::from_iter(layout.kustomizations().map(|it| self.draft.first(it)));
        let names = all.iter().flat_map(|it| kustomization::generated(it.value()));
        names.filter(|it| self.may_be_called(it.0)).map(|it| (it.0.into(), it.1.into())).collect()
    }

    /// Whether `name` may become the object's name once Kustomize has added a prefix, suffix or hash.
    fn may_be_called(&self, name: &str) -> bool {
        !name.is_empty() && self.object.name.contains(name)
    }
}

/// A name beside `kustomization` that no file has.
pub fn new_patch_file(
    draft: &Draft<'_>,
    kustomization: &Path,
    target: &ObjectRef,
) -> (String, FilePosition) {
    let stem = format!("{}-{}-patch", target.name, target.kind).to_lowercase();
    let stem = stem.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-");
    let numbered = (2..u16::MAX).map(|number| format!("{stem}-{number}.yaml"));
    let mut names = [format!("{stem}.yaml")].into_iter().chain(numbered);
    let is_free = |name: &String| draft.read(&kustomization.with_file_name(name)).is_none();
    let name = names.find(is_free).unwrap_or_default();
    let place = draft.first(&kustomization.with_file_name(&name));
    (name, place)
}

/// Where a guess, which is a key of the Helm values with a new value, can go: into a value file, or among the
/// inline values of the Application's `source`.
pub fn helm_places(
    draft: &Draft<'_>,
    source: Option<&FilePosition>,
    value_files: &[PathBuf],
    chart_values: Option<&PathBuf>,
) -> impl Fn(values::Guess) -> Alternatives {
    let file = value_files.last().or(chart_values).map(|it| draft.first(it));
    let has = |name| source.and_then(|it| it.value().pointer(name)).is_some();
    let is_inline_first = has("/helm/valuesObject") || has("/helm/values");
    let files = Vec::from_iter(value_files.iter().map(|it| draft.first(it)));
    let inline_values = source.map(|source| {
        let text =
            yaml::read_documents(source.text("/helm/values").as_bytes()).unwrap_or_default().pop();
        source.value().pointer("/helm/valuesObject").cloned().or(text).unwrap_or_default()
    });
    move |guess: values::Guess| {
        // The file that sets the value now comes first, or it would be left without effect.
        let is_inline = inline_values.as_ref().is_some_and(|it| guess.is_set_in(it));
        let setter =
            if is_inline { None } else { files.iter().rfind(|it| guess.is_set_in(it.value())) };
        let in_setter = setter.map(|it| vec![(it.clone(), guess.applied_to(it.value()))]);
        let in_file = file.as_ref().map(|it| vec![(it.clone(), guess.applied_to(it.value()))]);
        let inline = source.and_then(|it| Some(vec![(it.clone(), inline(it.value(), &guess)?)]));
        let both = if is_inline_first { [inline, in_file] } else { [in_file, inline] };
        in_setter.into_iter().chain(both.into_iter().flatten()).collect()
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
