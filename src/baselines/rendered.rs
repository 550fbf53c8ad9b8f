//! An Application's manifests at one snapshot, as the store holds them.

use std::sync::Arc;

use super::blocks::Block;
use super::packed::{Dictionary, Packer};
use crate::argo::Snapshot;
use crate::object::ObjectRef;
use crate::render::{Manifest, Manifests, fingerprint};

pub struct Rendered {
    pub snapshot: Snapshot,
    /// The fingerprint of all else that went into the render.
    pub circumstances: u64,
    /// Most commits change nothing of an Application, so its snapshots can share these.
    objects: Arc<Objects>,
}

struct Objects {
    /// Sorted by identity.
    entries: Box<[Entry]>,
    /// The compressed manifests, in that order.
    block: Block,
}

#[derive(PartialEq, Eq)]
struct Key {
    /// Of group, kind and name.
    identity: u64,
    namespace: u64,
    content: u64,
}

struct Entry {
    key: Key,
    /// Where its bytes end.
    end: usize,
    dictionary: Dictionary,
}

#[derive(Clone, Copy)]
pub struct Object<'a> {
    entry: &'a Entry,
    block: &'a Block,
    start: usize,
}

impl Rendered {
    /// Masks Secrets, and shares the manifests of one of `others` that has the same.
    pub fn new(
        manifests: Manifests,
        circumstances: u64,
        others: &[Arc<Self>],
        packer: &Packer,
    ) -> Option<Self> {
        let Manifests { snapshot, objects: mut manifests, .. } = manifests;
        manifests.iter_mut().for_each(Manifest::mask_secret);
        manifests.sort_by_cached_key(|it| identity(&it.object));
        let keys = Vec::from_iter(manifests.iter().map(Key::of));
        let mut held = others.iter().map(|other| &other.objects);
        let objects = match held.find(|it| it.entries.iter().map(|it| &it.key).eq(&keys)) {
            Some(same) => Arc::clone(same),
            None => Arc::new(Objects::pack(&manifests, keys, packer)?),
        };
        Some(Self { snapshot, circumstances, objects })
    }

    /// A cluster-scoped object is found whatever namespace its manifest was given.
    pub fn find(&self, name: &ObjectRef) -> Option<Object<'_>> {
        let Objects { entries, block } = &*self.objects;
        let (identity, namespace) = (identity(name), fingerprint(&name.namespace));
        let end = entries.partition_point(|entry| entry.key.identity <= identity);
        let (index, entry) = (entries.get(..end)?.iter().enumerate().rev())
            .take_while(|(_, entry)| entry.key.identity == identity)
            .find(|(_, entry)| name.namespace.is_empty() || entry.key.namespace == namespace)?;
        let start = entries.get(..index)?.last().map_or(0, |it| it.end);
        Some(Object { entry, block, start })
    }
}

impl Key {
    fn of(Manifest { object, text }: &Manifest) -> Self {
        let (namespace, content) = (fingerprint(&object.namespace), fingerprint(text));
        Self { identity: identity(object), namespace, content }
    }
}

impl Objects {
    fn pack(manifests: &[Manifest], keys: Vec<Key>, packer: &Packer) -> Option<Self> {
        let (mut entries, mut all) = (Vec::with_capacity(keys.len()), Vec::new());
        for (manifest, key) in manifests.iter().zip(keys) {
            let (bytes, dictionary) = packer.pack(&manifest.object.kind, &manifest.text)?;
            all.extend(bytes);
            entries.push(Entry { key, end: all.len(), dictionary });
        }
        Some(Self { entries: entries.into(), block: packer.blocks.keep(&all) })
    }
}

impl Object<'_> {
    pub fn text(self) -> Option<String> {
        self.entry.dictionary.unpack(&self.block.read(self.start..self.entry.end)?)
    }

    pub fn equals(self, other: Self) -> bool {
        self.entry.key.content == other.entry.key.content
    }
}

fn identity(name: &ObjectRef) -> u64 {
    fingerprint((name.group(), &name.kind, &name.name))
}
