//! An Application's manifests at one revision, and how to render two revisions alike.
//!
//! A chart may render random values, such as a password. They are found by rendering each side twice, so that
//! `driftlock diff` does not list them as changes.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use crate::argo::{Application, Snapshot};
use crate::commands::Inspector;
use crate::compare::without_random_changes;
use crate::kinds::Quirks;
use crate::object::{GroupKind, ObjectRef};
use crate::render::{Error, Manifest, Manifests, WorkingCopy, offload};

/// An object in any version: its namespace, its kind and its name.
pub type ObjectKey = (String, GroupKind, String);
type ByKey = BTreeMap<ObjectKey, Manifest>;

#[derive(Default)]
pub struct Revision {
    pub snapshot: Snapshot,
    pub objects: ByKey,
    pub hooks: ByKey,
}

/// Where a source at the revision `local` is read.
#[derive(Clone, Copy)]
pub enum LocalFiles<'a> {
    None,
    Clone(&'a WorkingCopy),
    /// The repository's root, or a source's own directory.
    Directory(&'a Path),
}

/// One side of a comparison. It is always rendered locally, so that both sides are alike: Argo CD's render
/// leaves out hooks and excluded kinds, masks Secrets, and may know more of the cluster.
pub struct ComparedSide<'a> {
    pub application: &'a Application,
    /// With every revision resolved.
    pub snapshot: Snapshot,
    pub local: LocalFiles<'a>,
}

impl ComparedSide<'_> {
    pub async fn render(&self, inspector: &Inspector) -> Result<Revision, Error> {
        let (mut renderer, plan) = inspector.sources.renderer(self.application).await?;
        renderer.assume_apis_of(self.application);
        let snapshot = self.snapshot.clone();
        let texts = match self.local {
            LocalFiles::None => renderer.render(&plan, &snapshot, None).await?,
            LocalFiles::Clone(copy) => copy.render_resolved((&renderer, &plan, &snapshot)).await?,
            LocalFiles::Directory(path) => renderer.render_local(&plan, &snapshot, path).await?,
        };
        Ok(Revision::new(inspector, offload(|| Manifests::new(snapshot, texts)).await?))
    }
}

impl Revision {
    pub fn new(inspector: &Inspector, Manifests { snapshot, objects, hooks }: Manifests) -> Self {
        let keyed = |mut manifest: Manifest| {
            let object = &mut manifest.object;
            let is_cluster_scoped = match inspector.kinds.preferred(object.group(), &object.kind) {
                Some(kind) => !kind.namespaced,
                None => Quirks::of(object).is_cluster_scoped,
            };
            // A manifest may give such an object a namespace, which must not become part of its key.
            if is_cluster_scoped {
                object.namespace.clear();
            }
            ((object.namespace.clone(), object.group_kind(), object.name.clone()), manifest)
        };
        let [objects, hooks] = [objects, hooks].map(|all| all.into_iter().map(keyed).collect());
        Self { snapshot, objects, hooks }
    }

    pub fn has_same_manifests(&self, other: &Self) -> bool {
        let same = |a: &ByKey, b: &ByKey| {
            a.iter().map(|(key, it)| (key, &it.text)).eq(b.iter().map(|(key, it)| (key, &it.text)))
        };
        same(&self.objects, &other.objects) && same(&self.hooks, &other.hooks)
    }

    /// This render of the second of `sides`, with the values of `old` where the two differ by chance.
    pub async fn without_random_changes(
        self,
        inspector: &Inspector,
        old: &Self,
        sides: [&ComparedSide<'_>; 2],
    ) -> Result<Self, Error> {
        if self.has_same_manifests(old) {
            return Ok(self);
        }
        let old_again = sides[0].render(inspector).await?;
        if old_again.has_same_manifests(old) {
            return Ok(self);
        }
        let again = sides[1].render(inspector).await?;
        Ok(Self {
            objects: settled([&old.objects, &old_again.objects], [&self.objects, &again.objects]),
            hooks: settled([&old.hooks, &old_again.hooks], [&self.hooks, &again.hooks]),
            snapshot: self.snapshot,
        })
    }
}

/// `new`, with the values and names of `old` where they differ by chance. Each side is given as two renders.
fn settled([old, old_again]: [&ByKey; 2], [new, new_again]: [&ByKey; 2]) -> ByKey {
    let others = [(old, old_again), (old_again, old), (new_again, new)].map(by_lasting_key);
    let value = |it: &Manifest| serde_json::from_str::<Value>(&it.text).unwrap_or_default();
    let mut all = ByKey::new();
    for (lasting, (key, own)) in by_lasting_key((new, new_again)) {
        let [Some((key, old)), Some((_, old_again)), Some((_, again))] =
            others.each_ref().map(|it| it.get(&lasting).copied())
        else {
            all.insert(
                key.clone(),
                Manifest { object: own.object.clone(), text: own.text.clone() },
            );
            continue;
        };
        let settled =
            without_random_changes([&value(old), &value(old_again)], [&value(own), &value(again)]);
        let object = ObjectRef { name: old.object.name.clone(), ..own.object.clone() };
        all.insert(key.clone(), Manifest { object, text: settled.to_string() });
    }
    all
}

/// An object that has another name in each render, as a hook may, goes by its place among such objects.
fn by_lasting_key<'a>(
    (all, again): (&'a ByKey, &ByKey),
) -> BTreeMap<ObjectKey, (&'a ObjectKey, &'a Manifest)> {
    let (mut lasting, mut renamed) = (BTreeMap::new(), 0);
    for (key, manifest) in all {
        let mut lasting_key = key.clone();
        if !again.contains_key(key) {
            renamed += 1;
            lasting_key.2 = format!("#{renamed}");
        }
        lasting.insert(lasting_key, (key, manifest));
    }
    lasting
}
