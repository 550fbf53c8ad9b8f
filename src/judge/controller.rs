//! Tells a controller from a person by the evidence in a request, or in a live object.
//!
//! The rest of the evidence is the writer's [`Access`], which only the API server knows.

use std::collections::{BTreeSet, HashSet};

use super::case::Case;
use super::writer::written_by;
use super::{Inputs, Operation, Request, managers};
use crate::argo::{Identity, UI_MANAGER, service_account};
use crate::compare::{Change, Leaf};
use crate::json::Json;
use crate::json::text::wildcard_matches;
use crate::object::{Lookup, Owners, Segment};

/// Service accounts that write what people click. A removal leaves no manager's name to know them by.
const USER_INTERFACES: &[&str] = &["*dashboard*", "*headlamp*"];

/// What the API server says of the requester's rights on the object's resource.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Access {
    #[default]
    NotAsked,
    Controller,
    /// Narrower rights than a controller's, or an administrator's.
    Other,
    Unavailable,
}

/// Whether only its rights are left to say that the requester is a controller.
pub fn may_be_controller(request: &Request<'_>, inputs: &Inputs<'_>) -> bool {
    // Neither a delete nor a Scale shows which tool sent it.
    let may_show_tool = request.manager.is_some()
        || (request.operation != Operation::Delete && !request.is_scale());
    request.is_from_pod
        && may_show_tool
        && inputs.policy.may_trust_controllers()
        && is_by_program(request, inputs)
}

pub(super) fn is_trusted(request: &Request<'_>, inputs: &Inputs<'_>) -> bool {
    inputs.writers.access == Access::Controller && may_be_controller(request, inputs)
}

/// Whether a service account sent it with something that people do not edit with.
pub(super) fn is_by_program(request: &Request<'_>, inputs: &Inputs<'_>) -> bool {
    let Some((_, account)) = service_account(&request.user) else {
        return false;
    };
    let is_argo =
        inputs.installation.identify(&request.user).is_some_and(|it| it != Identity::Borrowed);
    if is_argo || is_user_interface(account) {
        return false;
    }
    let named = request.managers();
    if named.is_empty() {
        return !written_by(request, managers::is_editing_tool);
    }
    named.iter().all(|manager| managers::is_program(manager))
}

pub fn is_user_interface(account: &str) -> bool {
    account.ends_with(UI_MANAGER) || USER_INTERFACES.iter().any(|it| wildcard_matches(it, account))
}

/// The managers of `object` that are programs and also write its status.
pub fn status_writers(object: Json<'_>) -> BTreeSet<String> {
    let owners = Owners::of(Some(object));
    let writers = owners.iter().filter(|it| it.owns_status() && managers::is_program(&it.manager));
    writers.map(|it| it.manager.to_string()).collect()
}

/// Drops the empty structs that a Go client adds to a custom resource when it writes it back.
/// `is_from_program` says whose leaf it is: a person's `automated: {}` switches something on.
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
    let filled: HashSet<_> =
        leaves.iter().filter(|it| !is_zero(it)).map(Leaf::reported_path).collect();
    let kept: Vec<_> = leaves
        .iter()
        .map(|it| filled.contains(it.reported_path()) || !is_from_program(it))
        .collect();
    let mut kept = kept.into_iter();
    leaves.retain(|_| kept.next().unwrap_or(true));
}
