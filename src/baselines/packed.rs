//! Manifests, compressed one by one so that a look-up unpacks only the one it needs.
//!
//! A manifest is too short to repeat itself much, but it repeats others of its kind. So each is
//! compressed against a dictionary of earlier ones.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use zstd_safe::{CCtx, CompressionLevel, DCtx, compress_bound, get_frame_content_size};

use super::blocks::Blocks;

/// Higher levels gain 4% on texts this short, and take three times as long.
const LEVEL: CompressionLevel = 1;
const MAX_DICTIONARY_BYTES: usize = 48 << 10;
const MAX_SAMPLE_BYTES: usize = 6 << 10;
/// Further kinds share one dictionary.
const MAX_KINDS: usize = 128;
/// A manifest that shrinks less than this many times has something to teach the dictionary.
const GOOD_RATIO: usize = 4;

/// What a manifest was compressed against. The box keeps each manifest's pointer to it thin.
#[derive(Clone, Default)]
pub struct Dictionary(Arc<Box<[u8]>>);

impl Dictionary {
    pub fn unpack(&self, bytes: &[u8]) -> Option<String> {
        let mut text = Vec::with_capacity(get_frame_content_size(bytes).ok()??.try_into().ok()?);
        DCtx::try_create()?.decompress_using_dict(&mut text, bytes, &self.0).ok()?;
        String::from_utf8(text).ok()
    }
}

#[derive(Default)]
pub struct Packer {
    workbench: Mutex<Workbench>,
    /// Where the compressed manifests are kept.
    pub blocks: Blocks,
}

#[derive(Default)]
struct Workbench {
    /// Its tables are too large to make anew for each manifest.
    compressor: CCtx<'static>,
    kinds: HashMap<String, Samples>,
}

#[derive(Default)]
struct Samples {
    in_use: Dictionary,
    /// The next edition. Manifests keep theirs alive, so it comes into use only at twice the size.
    next: Vec<u8>,
}

impl Packer {
    /// The compressed `text`, and what unpacks it. `None` only for want of memory.
    pub fn pack(&self, kind: &str, text: &str) -> Option<(Vec<u8>, Dictionary)> {
        let Workbench { compressor, kinds } = &mut *self.workbench.lock();
        let has_own = kinds.len() < MAX_KINDS || kinds.contains_key(kind);
        let samples = kinds.entry(if has_own { kind } else { "" }.to_owned()).or_default();
        let (dictionary, text) = (samples.in_use.clone(), text.as_bytes());
        let mut bytes = Vec::with_capacity(compress_bound(text.len()));
        compressor.compress_using_dict(&mut bytes, text, &dictionary.0, LEVEL).ok()?;
        if bytes.len() * GOOD_RATIO > text.len() {
            samples.learn(text);
        }
        Some((bytes, dictionary))
    }
}

impl Samples {
    fn learn(&mut self, text: &[u8]) {
        if self.in_use.0.len() >= MAX_DICTIONARY_BYTES {
            return;
        }
        self.next.extend(text.iter().take(MAX_SAMPLE_BYTES));
        if self.next.len() >= MAX_DICTIONARY_BYTES {
            self.in_use = Dictionary(Arc::new(std::mem::take(&mut self.next).into()));
        } else if self.next.len() >= 2 * self.in_use.0.len() {
            self.in_use = Dictionary(Arc::new(self.next.as_slice().into()));
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn every_text_comes_back_whatever_the_dictionary_became(
            texts in prop::collection::vec(("[ab]", "(.{0,40}|name){0,60}"), 1..40),
        ) {
            let packer = Packer::default();
            let packed: Vec<_> = texts.iter().map(|(kind, text)| packer.pack(kind, text).unwrap()).collect();
            for ((_, text), (bytes, dictionary)) in texts.iter().zip(&packed) {
                prop_assert_eq!(&dictionary.unpack(bytes).unwrap(), text);
            }
        }
    }

    #[test]
    fn a_manifest_like_an_earlier_one_takes_a_tenth_of_its_size() {
        let manifest = |name| {
            let fields: Vec<_> = (0..200_u32)
                .map(|n| format!("\"{:x}\":{n}", n.wrapping_mul(2_654_435_761)))
                .collect();
            format!("{{\"name\":\"{name}\",{}}}", fields.join(","))
        };
        let packer = Packer::default();
        let [first, second] =
            ["a", "b"].map(|name| packer.pack("Widget", &manifest(name)).unwrap().0.len());
        assert!(first > manifest("a").len() / 3);
        assert!(second < manifest("b").len() / 10, "{second}");
    }
}
