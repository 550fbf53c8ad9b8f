//! How much of an object goes with a leaf, one field that differs from Git, when that is removed or exposed.
//!
//! A leaf alone is often too little: a probe without its handler is invalid, and a sync that tried to leave
//! one would fail.

use std::collections::{BTreeMap, HashSet};

use serde_json::Value;

use super::case::Case;
use crate::argo::ExposedKind;
use crate::compare::{Leaf, LeafKind};
use crate::json::Json;
use crate::object::{Path, Segment, Shape, overlay, starts_with_fields};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// What was not chosen stays, unless it lies in an item or key that goes whole.
    Removal,
    /// For mode `expose`. A whole item or struct is recorded as Argo CD's, or its empty remainder would later
    /// pass for a part of Git's manifest.
    Expose,
}

/// The outermost places that Git lacks around the chosen of `leaves`, which are all the differences of an
/// object from Git. For a leaf that Git declares, the place is the path at which it is reported.
pub fn extents(
    leaves: &[Leaf],
    is_chosen: impl Fn(&Leaf) -> bool,
    root: Shape<'_>,
    purpose: Purpose,
) -> BTreeMap<Path, ExposedKind> {
    let (chosen, others): (Vec<_>, Vec<_>) = leaves.iter().partition(|leaf| is_chosen(leaf));
    let prefixes =
        others.iter().flat_map(|leaf| (0..=leaf.path.len()).map(|length| leaf.path.prefix(length)));
    let holds_others: HashSet<_> = prefixes.collect();
    let extent = |leaf: &&Leaf| {
        if leaf.is_declared() || leaf.kind == LeafKind::Repeat {
            return (leaf.reported_path().into(), ExposedKind::Alteration);
        }
        // Whether the prefix of this length goes whole. A map or keyed list never does, since its entries are
        // independent.
        let is_unit = |&length: &usize| {
            let (prefix, shape) = (leaf.path.prefix(length), root.at(leaf.path.prefix(length)));
            let is_indivisible = match purpose {
                Purpose::Removal => length >= leaf.reported_depth,
                Purpose::Expose => {
                    shape.presence_matters()
                        || matches!(leaf.path.get(length), Some(Segment::Index(_)))
                }
            };
            !shape.is_collection() && (is_indivisible || !holds_others.contains(prefix))
        };
        // An object's own metadata never goes whole, even if a damaged last-applied lacks it.
        let kept = usize::from(starts_with_fields(&leaf.path, &["metadata"]));
        let length = (leaf.declared_depth.max(kept) + 1..leaf.path.len()).find(is_unit);
        (leaf.path.prefix(length.unwrap_or(usize::MAX)).into(), ExposedKind::Addition)
    };
    chosen.iter().map(extent).collect()
}

/// `live`, with the chosen of its `leaves` against `git` undone.
pub fn undo(
    case: &Case<'_>,
    live: Json<'_>,
    git: Json<'_>,
    leaves: &[Leaf],
    is_chosen: impl Fn(&Leaf) -> bool,
) -> Value {
    let extents = extents(leaves, is_chosen, case.shape(), Purpose::Removal);
    let aliases: Vec<_> = extents.keys().filter_map(|path| case.alias_of(path)).collect();
    let paths: Vec<_> = extents.keys().chain(&aliases).map(Path::segments).collect();
    overlay(live, Some(git), case.shape(), &paths)
}
