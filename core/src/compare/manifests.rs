//! What differs between two manifests of one object.

use std::collections::HashSet;

use super::{Change, Finding, Leaf, LeafKind, Pass, Visibility, Walk, findings};
use crate::argo::read_manifest;
use crate::json::Json;
use crate::object::{ObjectRef, Path, Shape};

/// Each finding comes with a flag, which is true if one manifest only spells out what the API server gives
/// the other by default. Manifests that cannot be compared give a single finding, `unreadable`.
pub fn compare(from: Json<'_>, to: Json<'_>, shape: Shape<'_>) -> Vec<(Finding, bool)> {
    let unreadable = || vec![Leaf::whole(Path::default(), Change::Unreadable, Visibility::Hidden)];
    let leaves = leaves(from, to, shape).unwrap_or_else(unreadable);
    let real = leaves.iter().filter(|leaf| leaf.kind != LeafKind::Default);
    let real: HashSet<_> = real.map(Leaf::reported_path).collect();
    let mut findings = findings(&leaves);
    findings.dedup_by(|a, b| (&a.path, a.change) == (&b.path, b.change));
    let describe = |it: Finding| {
        let is_default = !real.contains(it.path.segments());
        (it, is_default)
    };
    findings.into_iter().map(describe).collect()
}

fn leaves(from: Json<'_>, to: Json<'_>, shape: Shape<'_>) -> Option<Vec<Leaf>> {
    let object = ObjectRef::of(to);
    let (from, to) = (read_manifest(from.raw()).ok()?, read_manifest(to.raw()).ok()?);
    let walk = Walk::new(&object, shape, Pass::Manifests);
    // The walk leaves out changes toward its third object. With `from` there, every change is reported.
    walk.run(from.root(), to.root(), from.root()).ok()
}
