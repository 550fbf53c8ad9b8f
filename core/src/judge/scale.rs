//! Judges writes to `/scale`. They name only a number, so the rest is read from the parent, which is the
//! workload being scaled.

use super::Request;
use super::case::{Case, Unreadable};
use super::edit::Edit;
use super::filter::Filter;
use crate::compare::{Change, Leaf, Visibility};
use crate::json::Json;
use crate::object::resolve;

/// The write as an edit of the parent's replicas. It is empty if the number stays, or becomes Git's.
pub fn edit(case: &Case<'_>, request: &Request<'_>) -> Result<Edit, Unreadable> {
    let parent = case.inputs.object;
    let (Some(old), Some(new)) = (request.old_object, request.object) else {
        return Err(Unreadable::NoObject);
    };
    // A Scale leaves out a zero.
    let replicas =
        |scale: Json<'_>| scale.at(&["spec", "replicas"]).map_or("0", Json::raw).to_owned();
    let wanted = replicas(new);
    if wanted == replicas(old) {
        return Ok(Edit::default());
    }
    let path = case.structure.kind().replicas_path();
    let baseline = case.baseline(parent)?;
    // Git's number counts both at the revision that Argo CD compares with and at the last synced one.
    let revisions = [Some(&baseline.target), baseline.synced.as_ref()];
    let [target, synced] = revisions.map(|manifest| resolve(manifest?.root(), case.shape(), &path));
    let manager = request.manager.as_deref();
    // As in Argo CD, `ignoreDifferences` for a field manager covers only a field that Git declares.
    let is_ignored_manager =
        target.is_some() && case.inputs.ignores.managers().any(|name| Some(name) == manager);
    if is_ignored_manager || [target, synced].into_iter().flatten().any(|git| git.raw() == wanted) {
        return Ok(Edit::default());
    }
    let mut leaf = Leaf::whole(path, Change::Changed, Visibility::Visible);
    if target.is_none() {
        (leaf.visibility, leaf.declared_depth) = (Visibility::Hidden, 0);
    }
    let mut leaves = vec![leaf];
    Filter(case).apply(&mut leaves, &[parent]);
    Ok(Edit { leaves, ..Edit::default() })
}
