//! An Application's manifests at one snapshot, as the store holds them.

use std::borrow::Cow;
use std::sync::Arc;

use super::packed::{Dictionary, Packer};
use crate::argo::Snapshot;
use crate::object::ObjectRef;
use crate::render::{Manifests, fingerprint};

pub struct Rendered {
    pub snapshot: Snapshot,
    /// The fingerprint of all else that went into the render.
    pub circumstances: u64,
    /// Most commits change nothing of an Application, so its snapshots can share these.
    objects: Arc<Objects>,
}

/// In two allocations. One for each manifest would take a sixth more memory.
struct Objects {
    /// Sorted by identity.
    entries: Box<[Entry]>,
    /// The compressed manifests, in that order.
    bytes: Box<[u8]>,
}

struct Entry {
    /// Of group, kind and name.
    identity: u64,
    namespace: u64,
    content: u64,
    /// Where its bytes end.
    end: usize,
    dictionary: Dictionary,
}

#[derive(Clone, Copy)]
pub struct Object<'a> {
    entry: &'a Entry,
    bytes: &'a [u8],
}

impl Rendered {
    /// Masks Secrets, and compresses no manifest that one of `others` holds already.
    pub fn new(
        mut manifests: Manifests,
        circumstances: u64,
        others: &[Arc<Self>],
        packer: &Packer,
    ) -> Option<Self> {
        manifests.objects.sort_by_cached_key(|it| identity(&it.object));
        let (mut entries, mut parts) = (Vec::with_capacity(manifests.objects.len()), Vec::new());
        for mut manifest in manifests.objects {
            manifest.mask_secret();
            let (name, content) = (&manifest.object, fingerprint(&manifest.text));
            let mut held = others.iter().filter_map(|other| other.find(name));
            let (bytes, dictionary) = match held.find(|held| held.entry.content == content) {
                Some(held) => (Cow::Borrowed(held.bytes), held.entry.dictionary.clone()),
                None => packer.pack(&name.kind, &manifest.text).map(|(it, by)| (it.into(), by))?,
            };
            let end = entries.last().map_or(0, |it: &Entry| it.end) + bytes.len();
            let namespace = fingerprint(&name.namespace);
            entries.push(Entry { identity: identity(name), namespace, content, end, dictionary });
            parts.push(bytes);
        }
        let key = |it: &Entry| (it.identity, it.namespace, it.content);
        let same =
            others.iter().find(|it| it.objects.entries.iter().map(key).eq(entries.iter().map(key)));
        let objects = match same {
            Some(other) => Arc::clone(&other.objects),
            None => Arc::new(Objects { entries: entries.into(), bytes: parts.concat().into() }),
        };
        Some(Self { snapshot: manifests.snapshot, circumstances, objects })
    }

    /// A cluster-scoped object is found whatever namespace its manifest was given.
    pub fn find(&self, name: &ObjectRef) -> Option<Object<'_>> {
        let Objects { entries, bytes } = &*self.objects;
        let (identity, namespace) = (identity(name), fingerprint(&name.namespace));
        let end = entries.partition_point(|entry| entry.identity <= identity);
        let (index, entry) = (entries.get(..end)?.iter().enumerate().rev())
            .take_while(|(_, entry)| entry.identity == identity)
            .find(|(_, entry)| name.namespace.is_empty() || entry.namespace == namespace)?;
        let start = entries.get(..index)?.last().map_or(0, |it| it.end);
        Some(Object { entry, bytes: bytes.get(start..entry.end)? })
    }
}

impl Object<'_> {
    pub fn text(self) -> Option<String> {
        self.entry.dictionary.unpack(self.bytes)
    }

    pub fn equals(self, other: Self) -> bool {
        self.entry.content == other.entry.content
    }
}

fn identity(name: &ObjectRef) -> u64 {
    fingerprint((name.group(), &name.kind, &name.name))
}
