//! An Application's manifests at one snapshot (its sources at given revisions), compressed, as the store of
//! baselines holds them. A fingerprint is a hash that is kept in place of a name or a text.

use std::ops::Range;
use std::sync::Arc;

use crate::argo::Snapshot;
use crate::object::ObjectRef;
use crate::render::{Manifest, Manifests, fingerprint};

/// Manifests are compressed together up to about this size. One alone repeats itself too little,
/// and a look-up has to unpack its whole block.
const BLOCK_BYTES: usize = 32 << 10;
const ZSTD_LEVEL: zstd_safe::CompressionLevel = 1;

pub struct Rendered {
    pub snapshot: Snapshot,
    /// The fingerprint of all else that went into the render.
    pub circumstances: u64,
    /// Most commits change nothing of an Application, so its snapshots can share these.
    manifests: Arc<PackedManifests>,
}

struct PackedManifests {
    /// Sorted by identity.
    index: Box<[IndexEntry]>,
    blocks: Box<[Box<[u8]>]>,
}

#[derive(PartialEq, Eq)]
struct Fingerprints {
    /// Of group, kind and name.
    identity: u64,
    namespace: u64,
    content: u64,
}

struct IndexEntry {
    fingerprints: Fingerprints,
    block: usize,
    /// Where its text lies in that block, once unpacked.
    range: Range<usize>,
}

#[derive(Clone, Copy)]
pub struct PackedManifest<'a> {
    entry: &'a IndexEntry,
    block: &'a [u8],
}

impl Rendered {
    /// Masks Secrets and compresses the manifests, or shares those of one of `others` if they are equal.
    /// `None` only if compression runs out of memory.
    pub fn new(manifests: Manifests, circumstances: u64, others: &[Arc<Self>]) -> Option<Self> {
        let Manifests { snapshot, mut objects, .. } = manifests;
        objects.iter_mut().for_each(Manifest::mask_secret);
        objects.sort_by_cached_key(|it| identity(&it.object));
        let fingerprints = Vec::from_iter(objects.iter().map(Fingerprints::of));
        let is_same = |other: &&Arc<Self>| {
            other.manifests.index.iter().map(|it| &it.fingerprints).eq(&fingerprints)
        };
        let manifests = match others.iter().find(is_same) {
            Some(same) => Arc::clone(&same.manifests),
            None => Arc::new(PackedManifests::new(&objects, fingerprints)?),
        };
        Some(Self { snapshot, circumstances, manifests })
    }

    /// A cluster-scoped object is found whatever namespace its manifest was given. Of two
    /// manifests of one object, the later counts.
    pub fn find(&self, name: &ObjectRef) -> Option<PackedManifest<'_>> {
        let PackedManifests { index, blocks } = &*self.manifests;
        let identity = identity(name);
        let namespace = fingerprint(&name.namespace);
        let start = index.partition_point(|entry| entry.fingerprints.identity < identity);
        let end = index.partition_point(|entry| entry.fingerprints.identity <= identity);
        let is_it = |entry: &&IndexEntry| {
            name.namespace.is_empty() || entry.fingerprints.namespace == namespace
        };
        let entry = index.get(start..end)?.iter().rfind(is_it)?;
        Some(PackedManifest { entry, block: blocks.get(entry.block)? })
    }
}

impl Fingerprints {
    fn of(Manifest { object, text }: &Manifest) -> Self {
        Self {
            identity: identity(object),
            namespace: fingerprint(&object.namespace),
            content: fingerprint(text),
        }
    }
}

impl PackedManifests {
    fn new(manifests: &[Manifest], fingerprints: Vec<Fingerprints>) -> Option<Self> {
        let mut index = Vec::with_capacity(manifests.len());
        let mut blocks = Vec::new();
        let mut block = String::new();
        for (manifest, fingerprints) in manifests.iter().zip(fingerprints) {
            if !block.is_empty() && block.len() + manifest.text.len() > BLOCK_BYTES {
                blocks.push(compress(&block)?);
                block.clear();
            }
            let start = block.len();
            block.push_str(&manifest.text);
            index.push(IndexEntry { fingerprints, block: blocks.len(), range: start..block.len() });
        }
        blocks.push(compress(&block)?);
        Some(Self { index: index.into(), blocks: blocks.into() })
    }
}

impl PackedManifest<'_> {
    pub fn text(self) -> Option<String> {
        let size = zstd_safe::get_frame_content_size(self.block).ok()??;
        let mut block = Vec::with_capacity(size.try_into().ok()?);
        zstd_safe::decompress(&mut block, self.block).ok()?;
        String::from_utf8(block.get(self.entry.range.clone())?.to_vec()).ok()
    }

    pub fn equals(self, other: Self) -> bool {
        self.entry.fingerprints.content == other.entry.fingerprints.content
    }
}

fn compress(text: &str) -> Option<Box<[u8]>> {
    let mut bytes = Vec::with_capacity(zstd_safe::compress_bound(text.len()));
    zstd_safe::compress(&mut bytes, text.as_bytes(), ZSTD_LEVEL).ok()?;
    Some(bytes.as_slice().into())
}

fn identity(name: &ObjectRef) -> u64 {
    fingerprint((name.group(), &name.kind, &name.name))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    proptest! {
        #[test]
        fn every_manifest_comes_back_whichever_block_it_is_in(
            sizes in prop::collection::vec(0..BLOCK_BYTES, 0..12),
        ) {
            let text = |(name, size): (usize, &usize)| {
                let metadata = json!({"name": name.to_string(), "namespace": "shop"});
                json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"a": "é".repeat(*size)}}).to_string()
            };
            let snapshot = Snapshot { sources: Vec::new(), namespace: "shop".to_owned() };
            let manifests = Manifests::new(snapshot, sizes.iter().enumerate().map(text).collect()).unwrap();
            let expected = Vec::from_iter(manifests.objects.iter().map(|it| (it.object.clone(), it.text.clone())));
            let rendered = Rendered::new(manifests, 0, &[]).unwrap();
            for (object, text) in expected {
                prop_assert_eq!(rendered.find(&object).unwrap().text(), Some(text));
            }
        }
    }
}
