//! What differs between two manifests of one object.

use std::collections::HashSet;

use super::case::Structure;
use super::delta::{Leaf, Nature, Pass, Walk, findings};
use super::{Change, Finding};
use crate::argo::read_manifest;
use crate::object::{Json, KindSchema, ObjectRef, Path};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Difference {
    pub path: Path,
    pub change: Change,
    /// One manifest spells out what the server gives the other by default.
    pub only_default: bool,
}

/// Manifests that cannot be compared differ in one `unreadable`.
pub fn compare(from: Json<'_>, to: Json<'_>, schema: Option<KindSchema<'_>>) -> Vec<Difference> {
    let leaves = leaves(from, to, schema).unwrap_or_else(|| {
        vec![Leaf::whole(
            Path::default(),
            Change::Unreadable,
            super::Visibility::Hidden,
        )]
    });
    let real = leaves.iter().filter(|leaf| leaf.nature != Nature::Default);
    let real: HashSet<_> = real.map(Leaf::reported_path).collect();
    let describe = |Finding { path, change, .. }| Difference {
        only_default: !real.contains(path.segments()),
        path,
        change,
    };
    let mut differences: Vec<_> = findings(&leaves).into_iter().map(describe).collect();
    differences.dedup();
    differences
}

fn leaves(from: Json<'_>, to: Json<'_>, schema: Option<KindSchema<'_>>) -> Option<Vec<Leaf>> {
    let object = ObjectRef::of(to);
    let structure = Structure::new(schema, &object, &[Some(from), Some(to)]);
    let (from, to) = (
        read_manifest(from.raw()).ok()?,
        read_manifest(to.raw()).ok()?,
    );
    let walk = Walk::new(&object, structure.kind().shape(), Pass::Manifests);
    walk.run(from.root(), to.root(), from.root()).ok()
}
