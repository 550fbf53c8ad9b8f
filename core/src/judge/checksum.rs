//! Checksums, by which the history tells whether a field is still as somebody wrote it. The history is the
//! guard's stored list of recent edits.
//!
//! They are stored, so their definition is part of the history's format. Sixteen bits are enough to notice a
//! change, and too few to give a value away. A Secret has none even so.

use std::hash::Hasher;

use super::case::Case;
pub use super::past::{Checksum, Checksums, MAX_CHECKSUMS};
use crate::compare::Leaf;
use crate::json::Json;
use crate::object::{Lookup, Path, Segment, before_index};

/// The checksum of the differing field `leaf` in `object`. In a list without keys, an item that Git lacks
/// moves when others come and go. So its leaves all have the checksum of the whole item, without its
/// position.
pub fn checksum(case: &Case<'_>, object: &Lookup<'_, '_>, leaf: &Leaf) -> Option<Checksum> {
    let list = before_index(&leaf.path);
    if list.len() < leaf.path.len() && leaf.declared_depth <= list.len() {
        checksum_at(case, list, object.get(leaf.path.prefix(list.len() + 1)))
    } else {
        checksum_at(case, &leaf.path, object.get(&leaf.path))
    }
}

/// FNV-1a of the path and of the value's JSON with sorted keys, folded to 16 bits.
pub fn checksum_at(case: &Case<'_>, path: &[Segment], value: Option<Json<'_>>) -> Option<Checksum> {
    if case.quirks.is_confidential {
        return None;
    }
    let value = value.map(Json::to_value).unwrap_or_default();
    let mut hasher = fnv::FnvHasher::default();
    hasher.write(format!("{}={value}", Path::from(path)).as_bytes());
    let bytes = hasher.finish().to_le_bytes();
    let (pairs, _) = bytes.as_chunks::<2>();
    Some(pairs.iter().fold(0, |sum, pair| sum ^ u16::from_le_bytes(*pair)))
}
