//! Whether a request is one of Argo CD's syncs, and whether that is known or only presumed.
//!
//! Both pass, but a presumed sync is recorded. The user alone does not always tell: on a remote cluster the
//! syncs and Argo CD's UI share an account, so the field managers and the object are looked at too.
//!
//! The mark is Argo CD's tracking annotation or label. Last-applied is the annotation in which a client-side
//! apply stores its manifest.

use super::{Manager, Reason};
use crate::argo::{
    Identity, Installation, LAST_APPLIED, REPLACE_MANAGER, SYNC_MANAGER, TRACKING_ID, annotation,
    is_argo_manager,
};
use crate::json::{Document, Json};
use crate::judge::{Operation, Request};
use crate::object::{Owner, Owners};

/// Why `request` is taken for a sync, if it is.
pub(super) fn recognise(request: &Request<'_>, installation: &Installation) -> Option<Reason> {
    // An Argo CD in another cluster may sync under a cloud identity, such as an AWS role.
    let is_cloud = installation.cloud_role(&request.user).is_some();
    let (is_sync, is_known) = match installation.identify(&request.user) {
        None if !is_cloud => return None,
        // The UI's account applies only for a server-side diff.
        Some(Identity::Server) => {
            let is_diff = request.names_sync_manager() && request.dry_run;
            return is_diff.then_some(Reason::KnownAccount);
        }
        Some(Identity::Controller) => (!is_by_tool(request), true),
        Some(Identity::PresumedController) => (!is_by_tool(request), false),
        // A sync writes no subresource.
        _ if !request.sub_resource.is_empty() => return None,
        Some(Identity::Shared) => (may_be_sync(request, installation), is_whole_sync(request)),
        // Argo CD only impersonates such an account, so a token bound to a Pod is somebody else's.
        Some(Identity::Borrowed) if request.pod.is_some() => return None,
        Some(Identity::Borrowed) => {
            let is_argos = request.managers().iter().all(|it| is_argo_manager(it));
            let is_sync = is_argos && may_be_sync(request, installation);
            (is_sync, !is_cloud && is_whole_sync(request))
        }
        None => (is_whole_sync(request) || is_migration_patch(request), false),
    };
    if is_sync && is_known {
        Some(Reason::KnownAccount)
    } else if is_sync || is_migration_apply(request, installation) {
        Some(Reason::Presumed)
    } else {
        None
    }
}

/// Whether it does what only a whole apply or replace under Argo CD's field manager does.
pub fn is_whole_sync(request: &Request<'_>) -> bool {
    match request.manager.as_deref() {
        Some(SYNC_MANAGER) => match request.old_object.zip(request.object) {
            Some((old, new)) => request.declares_anew(old, new),
            None => true,
        },
        // A replace names no manager: it gets this one from the user agent.
        Some(_) => false,
        None => request.managers().iter().any(|it| it == REPLACE_MANAGER),
    }
}

/// For an account that syncs share with others. A prune and a removal show no manager at all, so
/// whatever bears no sign of a person may be a sync.
fn may_be_sync(request: &Request<'_>, installation: &Installation) -> bool {
    match request.manager.as_deref() {
        Some(manager) => manager == SYNC_MANAGER,
        None => !is_by_tool(request) && !removes_bookkeeping(request, installation),
    }
}

/// Whether the request shows a tool that people edit with, or has had an edit exposed.
fn is_by_tool(request: &Request<'_>) -> bool {
    if request.names_sync_manager() {
        return false;
    }
    let managers = request.managers();
    let has_tool = managers.iter().any(|it| Manager::of(it) == Manager::Tool);
    (has_tool && !managers.iter().any(|it| it == REPLACE_MANAGER)) || request.was_exposed()
}

/// No sync takes the mark or managedFields from an object.
fn removes_bookkeeping(request: &Request<'_>, installation: &Installation) -> bool {
    let Some((old, new)) = update(request) else {
        return false;
    };
    let is_annotated = |object| annotation(object, TRACKING_ID).is_some();
    let loses_label = has_label(old, installation) && !has_label(new, installation);
    let loses_mark = !is_annotated(new) && (is_annotated(old) || loses_label);
    loses_mark || (Owners::of(Some(new)).is_empty() && !Owners::of(Some(old)).is_empty())
}

/// Before a server-side sync of an object that was once applied by hand, Argo CD patches its
/// managedFields and nothing else (`performCSAUpgradeMigration`).
fn is_migration_patch(request: &Request<'_>) -> bool {
    let Some((old, new)) = update(request) else {
        return false;
    };
    let (before, after) = (Owners::of(Some(old)), Owners::of(Some(new)));
    let was_folded = |entry: &Owner<'_>| !entry.is_apply && after.counterpart(entry).is_none();
    request.manager.is_none()
        && before.iter().any(was_folded)
        && after.iter().any(|entry| entry.is_apply && entry.manager == SYNC_MANAGER)
        && without_owners(old) == without_owners(new)
}

/// Argo CD 3.1 to 3.3.1 instead apply Git's manifest once under the name of the tool that had
/// applied it (`performClientSideApplyMigration`).
fn is_migration_apply(request: &Request<'_>, installation: &Installation) -> bool {
    let (Some(manager), Some((old, new))) = (&request.manager, update(request)) else {
        return false;
    };
    let is_its = |entry: &Owner<'_>| !entry.is_apply && entry.manager == *manager;
    let (before, after) = (Owners::of(Some(old)), Owners::of(Some(new)));
    let has_applied = after.iter().any(|it| is_its(it) && it.owns_annotation(LAST_APPLIED));
    let text = annotation(new, LAST_APPLIED);
    if !before.iter().any(is_its) || !has_applied || text == annotation(old, LAST_APPLIED) {
        return false;
    }
    let Some(manifest) = text.and_then(|text| Document::parse(text).ok()) else {
        return false;
    };
    // A person's manifest lacks the mark, or is a copy of the live object and so has its uid.
    let manifest = manifest.root();
    let is_marked =
        annotation(manifest, TRACKING_ID).is_some() || has_label(manifest, installation);
    let keeps_mark = annotation(manifest, TRACKING_ID) == annotation(old, TRACKING_ID);
    is_marked && keeps_mark && manifest.at(&["metadata", "uid"]).is_none()
}

fn update<'a>(request: &Request<'a>) -> Option<(Json<'a>, Json<'a>)> {
    if request.operation != Operation::Update {
        return None;
    }
    request.old_object.zip(request.object)
}

fn has_label(object: Json<'_>, installation: &Installation) -> bool {
    installation.labels().any(|key| object.at(&["metadata", "labels", key]).is_some())
}

fn without_owners(object: Json<'_>) -> serde_json::Value {
    let mut object = object.to_value();
    if let Some(metadata) = object.get_mut("metadata").and_then(|it| it.as_object_mut()) {
        metadata.remove("managedFields");
    }
    object
}
