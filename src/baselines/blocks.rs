//! Blocks of bytes: in memory up to a budget, and past it in a temporary file.
//!
//! Most baselines of a large fleet are never read. The kernel caches the file while it has room, and
//! gives that room up where the heap would get the Pod killed.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use parking_lot::Mutex;
use tracing::warn;

const MEMORY_BUDGET: usize = 16 << 20;

#[derive(Clone)]
pub struct Blocks(Arc<Mutex<Space>>);

#[derive(Default)]
struct Space {
    budget: usize,
    in_memory: usize,
    /// It has no name, so nothing is left however the process ends.
    file: Option<Arc<File>>,
    end: u64,
    /// The offsets of unused slots, by their size, which is a power of two.
    free: HashMap<u64, Vec<u64>>,
    has_failed: bool,
}

pub struct Block {
    place: Place,
    blocks: Blocks,
}

enum Place {
    Memory(Box<[u8]>),
    File { file: Arc<File>, offset: u64, slot: u64 },
}

impl Default for Blocks {
    fn default() -> Self {
        Self::with_budget(MEMORY_BUDGET)
    }
}

impl Blocks {
    fn with_budget(budget: usize) -> Self {
        Self(Arc::new(Mutex::new(Space { budget, ..Space::default() })))
    }

    /// What the file cannot take stays in memory too.
    pub fn keep(&self, bytes: &[u8]) -> Block {
        if !self.0.lock().has_room_for(bytes) {
            match self.write(bytes) {
                Ok(block) => return block,
                Err(error) if !std::mem::replace(&mut self.0.lock().has_failed, true) => {
                    warn!(%error, "cannot write baselines to a temporary file, so they stay in memory");
                }
                Err(_) => {}
            }
        }
        self.0.lock().in_memory += bytes.len();
        Block { place: Place::Memory(bytes.into()), blocks: self.clone() }
    }

    fn write(&self, bytes: &[u8]) -> io::Result<Block> {
        let slot = (bytes.len() as u64).next_power_of_two();
        let (file, offset) = self.0.lock().take(slot)?;
        let place = Place::File { file: Arc::clone(&file), offset, slot };
        let block = Block { place, blocks: self.clone() };
        file.write_all_at(bytes, offset).map(|()| block)
    }
}

impl Space {
    fn has_room_for(&self, bytes: &[u8]) -> bool {
        self.in_memory + bytes.len() <= self.budget
    }

    fn take(&mut self, slot: u64) -> io::Result<(Arc<File>, u64)> {
        let file = match &self.file {
            Some(file) => file,
            None => self.file.insert(Arc::new(tempfile::tempfile()?)),
        };
        let offset = self.free.get_mut(&slot).and_then(Vec::pop).unwrap_or_else(|| {
            self.end += slot;
            self.end - slot
        });
        Ok((Arc::clone(file), offset))
    }
}

impl Block {
    pub fn read(&self, range: Range<usize>) -> Option<Vec<u8>> {
        match &self.place {
            Place::Memory(bytes) => bytes.get(range).map(Vec::from),
            Place::File { file, offset, .. } => {
                let mut bytes = vec![0; range.len()];
                file.read_exact_at(&mut bytes, offset + range.start as u64).ok().map(|()| bytes)
            }
        }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let mut space = self.blocks.0.lock();
        match &self.place {
            Place::Memory(bytes) => space.in_memory -= bytes.len(),
            Place::File { offset, slot, .. } => space.free.entry(*slot).or_default().push(*offset),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn each_block_keeps_its_bytes_while_others_come_and_go(
            steps in prop::collection::vec((0..8_usize, prop::collection::vec(any::<u8>(), 0..90)), 1..60),
        ) {
            let (blocks, mut held) = (Blocks::with_budget(100), HashMap::new());
            for (name, bytes) in steps {
                held.insert(name, (blocks.keep(&bytes), bytes));
                prop_assert!(blocks.0.lock().in_memory <= 100);
                for (block, bytes) in held.values() {
                    let half = bytes.len() / 2;
                    prop_assert_eq!(&block.read(half..bytes.len()).unwrap(), &bytes[half..]);
                }
            }
        }
    }

    #[test]
    fn the_file_does_not_grow_while_a_block_is_replaced() {
        let blocks = Blocks::with_budget(0);
        let last = (0..100).map(|n| blocks.keep(&[n; 1000])).reduce(|_, next| next).unwrap();
        assert_eq!((blocks.0.lock().end, last.read(0..1)), (2048, Some(vec![99])));
    }

    #[test]
    fn what_cannot_be_written_stays_in_memory() {
        let blocks = Blocks::with_budget(0);
        blocks.0.lock().file = Some(Arc::new(File::open("/dev/null").unwrap()));
        assert_eq!(blocks.keep(&[1, 2]).read(0..2), Some(vec![1, 2]));
    }
}
