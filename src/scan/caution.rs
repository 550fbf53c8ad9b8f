//! Which findings are not safe to remove.

use http::StatusCode;

use super::{Drifted, Found, Inspector};
use crate::object::{Json, Members, Owners, Segment, Shape, resolve};
use crate::source;

const MAY_BE_DECLARED: &str = "it may be a value that Git declares: pass --git or --argocd-url";

/// For each finding of `entry`, why it must be left alone, if it must.
pub async fn hold_back(
    inspector: &Inspector,
    entry: &Drifted,
    include_unknown: bool,
) -> Vec<Option<&'static str>> {
    let whole = if inspector.shortfall(&entry.application).is_some() {
        Some("its baseline could not be fetched")
    } else if !inspector.sees_exceptions(&entry.object) {
        Some("you may not list the exceptions that might cover it")
    } else if entry.owned_fields_only && may_be_out_of_sync(inspector, entry).await {
        Some(MAY_BE_DECLARED)
    } else {
        None
    };
    let own = |found: &Found| {
        if found.may_be_declared {
            Some(MAY_BE_DECLARED)
        } else {
            let is_unknown = found.is_of_unknown_origin() && !include_unknown;
            is_unknown.then_some("its origin is unknown: pass --include-unknown")
        }
    };
    entry
        .findings
        .iter()
        .map(|found| whole.or_else(|| own(found)))
        .collect()
}

/// While Argo CD says Synced, every declared value is in place. With no Application to ask, the
/// plan warns instead.
async fn may_be_out_of_sync(inspector: &Inspector, entry: &Drifted) -> bool {
    match inspector.baselines.application(&entry.application).await {
        Ok(application) => application
            .sync_status(&entry.object)
            .is_some_and(|it| it != "Synced"),
        Err(source::Error::UnknownApplication(_)) => false,
        Err(source::Error::Cluster { cause, .. }) => !cause.is(StatusCode::FORBIDDEN),
        Err(_) => true,
    }
}

/// Whether the field at `path`, which Argo CD does not own, was more likely taken from it than added.
pub(super) fn looks_taken_over(path: &[Segment], live: Json<'_>, root: Shape<'_>) -> bool {
    let Some((last, parent)) = path.split_last() else {
        return true;
    };
    let shape = root.at(path);
    let is_in_item = matches!(parent.last(), Some(Segment::Item(_)));
    let is_essential =
        shape.is_required() || (is_in_item && matches!(last.name(), Some("image" | "value")));
    let is_repeated = Members::of(resolve(live, root, parent), root.at(parent)).is_repeated(last);
    // One more key in a selector, or one more argument, takes the whole of it.
    let is_in_shared_value = (1..=path.len()).any(|length| {
        let around = path.split_at(length).0;
        resolve(live, root, around)
            .is_some_and(|value| root.at(around).is_owned_whole(value) && has_several_values(value))
    });
    // An apply of `1000m` takes over a stored `1`.
    let is_respelled = shape.is_quantity()
        && Owners::of(Some(live))
            .of_path(path, root)
            .any(|owner| owner.is_apply);
    is_essential || is_repeated || is_in_shared_value || is_respelled
}

fn has_several_values(value: Json<'_>) -> bool {
    let mut members = value
        .items()
        .chain(value.entries().map(|(_, member)| member));
    members
        .next()
        .is_some_and(|first| members.next().is_some() || has_several_values(first))
}
