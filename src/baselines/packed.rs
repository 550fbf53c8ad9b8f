//! Manifests, compressed one by one so that a look-up unpacks only the one it needs.
//!
//! A manifest is too short to repeat itself much, but it repeats others of its kind. So each is
//! compressed against a dictionary of earlier ones.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use zstd_safe::{CCtx, CompressionLevel, DCtx, compress_bound};

const LEVEL: CompressionLevel = 1;
const MAX_DICTIONARY_BYTES: usize = 48 << 10;
const MAX_SAMPLE_BYTES: usize = 6 << 10;
/// Further kinds share one dictionary.
const MAX_KINDS: usize = 128;
/// A manifest that shrinks less than this many times has something to teach the dictionary.
const GOOD_RATIO: usize = 4;

pub struct Packed {
    bytes: Box<[u8]>,
    length: usize,
    dictionary: Arc<[u8]>,
}

impl Packed {
    pub fn unpack(&self) -> Option<String> {
        let mut text = Vec::with_capacity(self.length);
        (DCtx::try_create()?.decompress_using_dict(&mut text, &self.bytes, &self.dictionary))
            .ok()?;
        String::from_utf8(text).ok()
    }
}

#[derive(Default)]
pub struct Packer(Mutex<Workbench>);

#[derive(Default)]
struct Workbench {
    /// Its tables are too large to make anew for each manifest.
    compressor: CCtx<'static>,
    dictionaries: HashMap<String, Dictionary>,
}

#[derive(Default)]
struct Dictionary {
    in_use: Arc<[u8]>,
    /// The next edition. Manifests keep theirs alive, so it comes into use only at twice the size.
    samples: Vec<u8>,
}

impl Packer {
    /// `None` only for want of memory.
    pub fn pack(&self, kind: &str, text: &str) -> Option<Packed> {
        let Workbench { compressor, dictionaries } = &mut *self.0.lock();
        let (dictionary, text) = (Self::dictionary(dictionaries, kind), text.as_bytes());
        let mut bytes = Vec::with_capacity(compress_bound(text.len()));
        (compressor.compress_using_dict(&mut bytes, text, &dictionary.in_use, LEVEL)).ok()?;
        let packed = Packed {
            // Copied, because shrinking the worst-case buffer in place leaves holes in the heap.
            bytes: bytes.as_slice().into(),
            length: text.len(),
            dictionary: Arc::clone(&dictionary.in_use),
        };
        if bytes.len() * GOOD_RATIO > text.len() {
            dictionary.learn(text);
        }
        Some(packed)
    }

    fn dictionary<'a>(all: &'a mut HashMap<String, Dictionary>, kind: &str) -> &'a mut Dictionary {
        let has_own = all.len() < MAX_KINDS || all.contains_key(kind);
        all.entry(if has_own { kind.to_owned() } else { String::new() }).or_default()
    }
}

impl Dictionary {
    fn learn(&mut self, text: &[u8]) {
        if self.in_use.len() >= MAX_DICTIONARY_BYTES {
            return;
        }
        self.samples.extend(text.iter().take(MAX_SAMPLE_BYTES));
        if self.samples.len() >= MAX_DICTIONARY_BYTES {
            self.in_use = std::mem::take(&mut self.samples).into();
        } else if self.samples.len() >= 2 * self.in_use.len() {
            self.in_use = self.samples.as_slice().into();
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
            for ((_, text), packed) in texts.iter().zip(&packed) {
                prop_assert_eq!(&packed.unpack().unwrap(), text);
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
        let (first, second) = (
            packer.pack("Widget", &manifest("a")).unwrap(),
            packer.pack("Widget", &manifest("b")).unwrap(),
        );
        assert!(first.bytes.len() > first.length / 3);
        assert!(second.bytes.len() < second.length / 10, "{}", second.bytes.len());
    }
}
