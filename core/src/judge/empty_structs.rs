//! The empty structs that a Go client adds to a custom resource when it writes it back.
//!
//! Go encodes an unset struct as `{}`, as in `spec.tls: {}`. That is an accident of encoding, and no edit.

use std::collections::HashSet;

use super::case::Case;
use crate::compare::{Change, Leaf};
use crate::json::Json;
use crate::object::{Lookup, Segment};

/// Drops the differences (`leaves`) that only add such a struct. `is_from_program` limits that to a
/// program's, since a person's `automated: {}` switches something on.
pub(super) fn drop_empty_structs(
    case: &Case<'_>,
    leaves: &mut Vec<Leaf>,
    object: Json<'_>,
    is_from_program: impl Fn(&Leaf) -> bool,
) {
    if leaves.is_empty() || case.object.is_builtin() {
        return;
    }
    let values = Lookup::new(object, case.shape());
    let is_zero = |leaf: &Leaf| {
        // An empty item of a list, such as a rule, is never an accident of encoding.
        let mut added = leaf.path.iter().skip(leaf.reported_depth.saturating_sub(1));
        leaf.change == Change::Added
            && added.all(|segment| matches!(segment, Segment::Field(_)))
            && values.get(leaf.reported_path()).is_some_and(Json::is_object)
            && values
                .get(&leaf.path)
                .is_some_and(|it| it.is_object() || it.is_null() || it.is_str(""))
    };
    // A new struct with any real content stays whole, with its empty fields.
    let filled: HashSet<_> =
        leaves.iter().filter(|it| !is_zero(it)).map(Leaf::reported_path).collect();
    let kept: Vec<_> = leaves
        .iter()
        .map(|it| filled.contains(it.reported_path()) || !is_from_program(it))
        .collect();
    let mut kept = kept.into_iter();
    leaves.retain(|_| kept.next().unwrap_or(true));
}
