//! An Application's manifests at one snapshot, as the store holds them.

use std::sync::Arc;

use super::packed::{Packed, Packer};
use crate::argo::Snapshot;
use crate::object::ObjectRef;
use crate::render::{Manifests, fingerprint};

pub struct Rendered {
    pub snapshot: Snapshot,
    /// The fingerprint of all else that went into the render.
    pub circumstances: u64,
    /// Sorted by identity.
    objects: Box<[Object]>,
}

pub struct Object {
    /// Of group, kind and name.
    identity: u64,
    namespace: u64,
    content: u64,
    packed: Arc<Packed>,
}

impl Rendered {
    /// Masks Secrets, and shares each manifest that one of `others` holds already.
    pub fn new(
        manifests: Manifests,
        circumstances: u64,
        others: &[Arc<Self>],
        packer: &Packer,
    ) -> Option<Self> {
        let mut objects = Vec::with_capacity(manifests.objects.len());
        for mut manifest in manifests.objects {
            manifest.mask_secret();
            let (name, content) = (&manifest.object, fingerprint(&manifest.text));
            let mut held = others.iter().filter_map(|other| other.find(name));
            objects.push(Object {
                identity: identity(name),
                namespace: fingerprint(&name.namespace),
                content,
                packed: match held.find(|held| held.content == content) {
                    Some(held) => Arc::clone(&held.packed),
                    None => Arc::new(packer.pack(&name.kind, &manifest.text)?),
                },
            });
        }
        objects.sort_by_key(|object| object.identity);
        Some(Self { snapshot: manifests.snapshot, circumstances, objects: objects.into() })
    }

    /// A cluster-scoped object is found whatever namespace its manifest was given.
    pub fn find(&self, name: &ObjectRef) -> Option<&Object> {
        let (identity, namespace) = (identity(name), fingerprint(&name.namespace));
        let end = self.objects.partition_point(|object| object.identity <= identity);
        (self.objects.get(..end)?.iter().rev())
            .take_while(|object| object.identity == identity)
            .find(|object| name.namespace.is_empty() || object.namespace == namespace)
    }
}

impl Object {
    pub fn text(&self) -> Option<String> {
        self.packed.unpack()
    }

    pub fn equals(&self, other: &Self) -> bool {
        self.content == other.content
    }
}

fn identity(name: &ObjectRef) -> u64 {
    fingerprint((name.group(), &name.kind, &name.name))
}
