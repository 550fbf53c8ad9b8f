//! A workload that a person scaled, where Git omits its replicas. A rebuild from Git would lose the number.

use super::{Cause, Unmanaged};
use crate::compare::LeafKind;
use crate::judge::case::Case;
use crate::judge::filter::Filter;
use crate::judge::{Inputs, Unsure, author, differences};
use crate::kinds::Severity;
use crate::object::{Owners, resolve};

/// The caller has yet to make sure that nothing autoscales the workload. The result has [`Unsure::NoValues`]
/// if what is known of Git cannot show whether it declares the replicas.
pub fn scaled_by_hand(inputs: &Inputs<'_>) -> Option<Unmanaged> {
    let live = inputs.object;
    let path = inputs.schema?.replicas_path();
    let case = Case::new(inputs, &[Some(live)]);
    let is_zero = resolve(live, case.shape(), &path)?.raw() == "0";
    let owners = Owners::of(Some(live));
    let owners = case.owners_of(&owners, &path);
    // A Scale leaves out a zero, so whoever scales to it comes to own nothing.
    let is_unowned_zero = is_zero && owners.is_empty();
    let writer = owners.iter().find(|it| author::is_by_hand(it));
    if writer.is_none() && !is_unowned_zero {
        return None;
    }
    let (baseline, mut leaves) = differences(&case, live).ok()?;
    Filter(&case).apply(&mut leaves, &[baseline.target.root(), live]);
    // The filter marks a difference in the replicas as routine only where Git omits them.
    if !leaves.iter().any(|leaf| leaf.kind == LeafKind::Routine && leaf.path == path) {
        return None;
    }
    Some(Unmanaged {
        manager: writer.map(|it| it.manager.to_string()),
        time: writer.and_then(|it| it.time()),
        severity: if is_zero { Severity::High } else { Severity::Medium },
        application: Some(inputs.subject.application.clone()),
        paths: vec![path],
        unsure: Vec::from_iter(baseline.has_owned_fields_only().then_some(Unsure::NoValues)),
        ..Unmanaged::unattributed(live, &inputs.subject.object, Cause::Scaled)
    })
}
