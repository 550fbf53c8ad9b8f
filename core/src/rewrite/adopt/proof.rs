//! Whether a new render is the old one plus exactly one edit.
//!
//! `driftlock adopt` changes a chart's values or a kustomization by guessing, renders the result, and checks
//! it here. Some other changes follow from an edit and are accepted, such as a checksum annotation or the
//! hash that Kustomize appends to a generated name. Any other is a side effect.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Serialize;

use super::ManifestEdit;
use crate::argo::is_hook;
use crate::compare::{Change, Finding, compare};
use crate::json::{Document, Json, JsonError};
use crate::object::{GroupKind, Inferred, ObjectRef, Path, Schema, Segment, Shape, resolve};

/// The length of the hash that ends a generated name, with its hyphen.
const HASH_LENGTH: usize = 11;

/// The kind, the namespace and the name.
type ManifestKey = (GroupKind, String, String);

/// An Application's manifests, hooks included.
#[derive(Clone)]
pub struct RenderedObjects {
    objects: BTreeMap<ManifestKey, Document<'static>>,
    /// The generated objects that are held under an earlier name, and their names now.
    renamed: BTreeMap<ManifestKey, String>,
}

/// What differs between two renders of the same files, such as a generated password.
#[derive(Default)]
pub struct RandomFields(BTreeMap<ManifestKey, BTreeSet<Path>>);

/// A place in a manifest.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct ObjectField {
    pub object: ObjectRef,
    pub path: Path,
}

impl fmt::Display for ObjectField {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.path.is_empty() {
            self.object.fmt(f)
        } else {
            write!(f, "{} at {}", self.object, self.path)
        }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Mismatch {
    /// The edit is not in the new render.
    Missing,
    /// It is, and this has changed too.
    Also(ObjectField),
}

/// How a new render differs from the old one plus some edits.
#[derive(Default)]
pub struct RenderDifferences {
    /// The objects whose edit it lacks.
    pub missing: Vec<ObjectRef>,
    /// Checksums, generated names and an order that means nothing.
    pub follows: Vec<ObjectField>,
    pub side_effects: Vec<ObjectField>,
}

impl RenderedObjects {
    /// A generated object that has another hash than its namesake in `known` gets that one back, so
    /// that it and all references to it can be compared.
    pub fn new(
        texts: Vec<String>,
        namespace: &str,
        known: &[ObjectRef],
    ) -> Result<Self, JsonError> {
        let parse = |texts: &[String]| {
            let mut objects = BTreeMap::new();
            for text in texts {
                let document = Document::parse(text.clone())?;
                let object = ObjectRef::of(document.root());
                let own = Some(object.namespace.as_str()).filter(|it| !it.is_empty());
                let key = (object.group_kind(), own.unwrap_or(namespace).to_owned(), object.name);
                objects.insert(key, document);
            }
            Ok(objects)
        };
        let mut render = Self { objects: parse(&texts)?, renamed: BTreeMap::new() };
        for old in known.iter().filter(|it| it.is("", "ConfigMap")) {
            let is_namesake = |(kind, namespace, name): &&ManifestKey| {
                (kind, namespace) == (&old.group_kind(), &old.namespace)
                    && stem(name).is_some_and(|it| Some(it) == stem(&old.name))
                    && known.iter().all(|it| it.name != *name)
            };
            if render.find(old).is_none()
                && let Some((_, _, name)) = render.objects.keys().find(is_namesake)
            {
                render.renamed.insert(key(old), name.clone());
            }
        }
        if !render.renamed.is_empty() {
            let restore = |text: String| {
                render.renamed.iter().fold(text, |text, ((_, _, old), new)| text.replace(new, old))
            };
            render.objects = parse(&Vec::from_iter(texts.into_iter().map(restore)))?;
        }
        Ok(render)
    }

    fn find(&self, object: &ObjectRef) -> Option<(&ManifestKey, &Document<'static>)> {
        // A cluster-scoped object's manifest may name any namespace.
        let is_it = |((kind, _, name), _): &(&ManifestKey, _)| {
            object.namespace.is_empty() && *name == object.name && *kind == object.group_kind()
        };
        self.objects.get_key_value(&key(object)).or_else(|| self.objects.iter().find(is_it))
    }

    pub fn manifest(&self, object: &ObjectRef) -> Option<Json<'_>> {
        Some(self.find(object)?.1.root())
    }

    pub fn remove(&mut self, object: &ObjectRef) {
        if let Some(key) = self.find(object).map(|(key, _)| key.clone()) {
            self.objects.remove(&key);
        }
    }

    /// Removes the objects of this kind and name, in whatever group and namespace.
    pub fn forget(&mut self, kind: &str, name: &str) {
        self.objects.retain(|(its_kind, _, its_name), _| its_kind.kind != kind || its_name != name);
    }

    pub fn references(&self) -> Vec<ObjectRef> {
        self.objects.iter().map(|(key, document)| reference(key, document)).collect()
    }

    /// What differs from `again`, which is another render of the same files.
    pub fn random(&self, again: &Self) -> RandomFields {
        let paths = |(key, own): (&ManifestKey, &Document<'_>)| {
            let found = differences(own.root(), again.objects.get(key)?.root(), None);
            Some((key.clone(), found.into_iter().map(|it| it.path).collect()))
        };
        RandomFields(self.objects.iter().filter_map(paths).collect())
    }

    /// Checks that `new` is this render with `edit` made to its object, or unchanged if there is no edit.
    /// Returns what follows from the edit: checksums, generated names, and perhaps an order of list items.
    /// `tolerance` has the fields to pass over as random, and whether the source may order items its own way.
    pub fn prove(
        &self,
        new: &Self,
        edit: Option<(&ObjectRef, &ManifestEdit<'_>)>,
        tolerance: (&RandomFields, bool),
    ) -> Result<Vec<ObjectField>, Mismatch> {
        let found = self.compare(new, edit.as_slice(), tolerance);
        if !found.missing.is_empty() {
            return Err(Mismatch::Missing);
        }
        found
            .side_effects
            .into_iter()
            .next()
            .map_or(Ok(found.follows), |it| Err(Mismatch::Also(it)))
    }

    /// All that [`Self::prove`] looks at, for any number of edited objects.
    pub fn compare(
        &self,
        new: &Self,
        edits: &[(&ObjectRef, &ManifestEdit<'_>)],
        (random, has_own_order): (&RandomFields, bool),
    ) -> RenderDifferences {
        let edits: BTreeMap<_, _> =
            edits.iter().filter_map(|it| Some((self.find(it.0)?.0, *it))).collect();
        let mut all = RenderDifferences::default();
        for key in BTreeSet::from_iter(self.objects.keys().chain(new.objects.keys())) {
            let (edited, edit) = edits.get(key).copied().unzip();
            let expected = edit.map(|it| &it.after).or(self.objects.get(key));
            let field = |document, path| ObjectField { object: reference(key, document), path };
            let (expected, found) = match (expected, new.objects.get(key)) {
                (Some(expected), Some(found)) => (expected, found),
                _ if edit.is_some() => {
                    all.missing.extend(edited.cloned());
                    continue;
                }
                // A hook may have a new name in each render.
                (Some(only), None) | (None, Some(only)) if !is_hook(only.root()) => {
                    all.side_effects.push(field(only, Path::default()));
                    continue;
                }
                _ => continue,
            };
            if self.renamed.get(key) != new.renamed.get(key) {
                all.follows.push(field(found, Path::of_fields(&["metadata", "name"])));
            }
            for it in differences(expected.root(), found.root(), edit.map(|it| it.shape)) {
                let is_edited =
                    edit.is_some_and(|edit| edit.paths.iter().any(|path| path.overlaps(&it.path)));
                let is_random = random.0.get(key).is_some_and(|paths| paths.contains(&it.path));
                let is_order =
                    has_own_order && edit.is_some_and(|edit| is_harmless_order(&it, edit));
                if is_edited && !is_order {
                    all.missing.extend(edited.cloned());
                    break;
                }
                if is_random {
                    continue;
                }
                if is_order
                    || [expected, found].iter().all(|side| is_checksum(side.root(), &it.path))
                {
                    all.follows.push(field(found, it.path));
                } else {
                    all.side_effects.push(field(found, it.path));
                }
            }
        }
        all
    }
}

fn key(object: &ObjectRef) -> ManifestKey {
    (object.group_kind(), object.namespace.clone(), object.name.clone())
}

fn reference((_, namespace, _): &ManifestKey, document: &Document<'_>) -> ObjectRef {
    ObjectRef { namespace: namespace.clone(), ..ObjectRef::of(document.root()) }
}

/// `name` without its hash, if it ends in one. Kustomize's hashes have only the characters below.
fn stem(name: &str) -> Option<&str> {
    let (stem, hash) = name.split_at_checked(name.len().checked_sub(HASH_LENGTH)?)?;
    hash.strip_prefix('-')?.chars().all(|it| "2456789bcdfghkmt".contains(it)).then_some(stem)
}

/// The differences between two manifests, without those that only spell out a default.
pub fn differences(from: Json<'_>, to: Json<'_>, shape: Option<Shape<'_>>) -> Vec<Finding> {
    if from.raw() == to.raw() {
        return Vec::new();
    }
    let object = ObjectRef::of(to);
    let unknown = Inferred::new(&object, &[]);
    let schema = Schema::builtin().kind(&object.api_version, &object.kind);
    let shape = shape.unwrap_or_else(|| schema.unwrap_or(unknown.kind()).shape());
    let found = compare(from, to, shape).into_iter();
    found.filter(|(_, is_default)| !is_default).map(|(it, _)| it).collect()
}

fn is_checksum(manifest: Json<'_>, path: &Path) -> bool {
    let names: Option<Vec<_>> = path.iter().map(Segment::name).collect();
    let value = names.as_ref().filter(|it| matches!(it.as_slice(), [.., "annotations", _]));
    (value.and_then(|names| manifest.str_at(names)))
        .is_some_and(|it| it.len() >= 32 && it.chars().all(|c| c.is_ascii_hexdigit()))
}

/// Whether `finding` is a new order that changes nothing. Init containers run in their order, and a variable
/// can use only those before it.
fn is_harmless_order(finding: &Finding, edit: &ManifestEdit<'_>) -> bool {
    let after = edit.after.root();
    let mut edited = edit.paths.iter().filter_map(|path| resolve(after, edit.shape, path));
    let is_used = |item: Json<'_>| {
        item.str_at(&["name"]).is_some_and(|name| after.raw().contains(&format!("$({name})")))
    };
    finding.change == Change::Reordered
        && finding.path.iter().rev().find_map(Segment::name) != Some("initContainers")
        && !edited.any(|it| it.raw().contains("$(") || is_used(it))
}
