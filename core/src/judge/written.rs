//! Which field managers a request writes under. Most controllers name none, and show only in what
//! the API server has made of the object's managedFields.

use std::borrow::Cow;

use super::author::Manager;
use super::{Operation, Request};
use crate::argo::{EXPOSED_MANAGER, LAST_APPLIED, SYNC_MANAGER, is_argo_manager};
use crate::json::Json;
use crate::object::{FieldSet, Inferred, Members, ObjectRef, Owner, Owners, Shape};

impl<'a> Request<'a> {
    /// Whether it writes as Argo CD's applies do. Any client can.
    pub fn names_sync_manager(&self) -> bool {
        self.manager.as_deref() == Some(SYNC_MANAGER)
    }

    /// Whether it is an apply as Argo CD, with another manifest than the last. Only that can leave dropped
    /// fields behind, since a replace overwrites the whole object.
    pub fn declares_anew(&self, old: Json<'_>, new: Json<'_>) -> bool {
        self.operation == Operation::Update
            && self.sub_resource.is_empty()
            && self.names_sync_manager()
            && declarations(old) != declarations(new)
    }

    /// The manager that it names, or else those that show its write. A removal shows none.
    pub fn managers(&self) -> Vec<Cow<'a, str>> {
        if let Some(manager) = &self.manager {
            return vec![manager.clone()];
        }
        let (before, after) = (Owners::of(self.old_object), Owners::of(self.object));
        // The API server and the guard write these entries, in anybody's request.
        let was_exposed = self.was_exposed();
        let is_clients = |entry: &&Owner<'_>| {
            let holds_exposed_edit = was_exposed && entry.is_apply && entry.manager == SYNC_MANAGER;
            !holds_exposed_edit
                && entry.manager != EXPOSED_MANAGER
                && Manager::of(&entry.manager) != Manager::Anonymous
        };
        let mut writers: Vec<_> = after.written_since(&before).filter(is_clients).collect();
        if writers.is_empty()
            && let Some((old, new)) = self.old_object.zip(self.object)
        {
            // Times count in seconds, so a quick second edit of a field shows only in its value.
            let has_new_value = |entry: &&Owner<'_>| has_new_value(entry, &after, [old, new]);
            writers.extend(after.iter().filter(is_clients).filter(has_new_value));
        }
        writers.into_iter().map(|entry| entry.manager.clone()).collect()
    }
}

/// Where a sync records its manifest: the text of the last-applied annotation, and that of Argo CD's Apply
/// entry in managedFields.
fn declarations(object: Json<'_>) -> [Option<&str>; 2] {
    let owners = Owners::of(Some(object));
    let entry = owners.iter().find(|owner| owner.is_apply && owner.manager == SYNC_MANAGER);
    let last_applied = object.at(&["metadata", "annotations", LAST_APPLIED]);
    [last_applied, entry.and_then(Owner::raw_fields)].map(|value| value.map(Json::raw))
}

/// Whether a field that `entry` owns, and Argo CD does not, differs between the two versions.
fn has_new_value(entry: &Owner<'_>, owners: &Owners<'_>, [old, new]: [Json<'_>; 2]) -> bool {
    let argos = owners.iter().filter(|it| is_argo_manager(&it.manager));
    let argos: Vec<_> = argos.map(Owner::fields).collect();
    let structure = Inferred::new(&ObjectRef::of(new), &[entry.fields()]);
    owns_a_change(entry.fields(), &argos, [old, new], structure.kind().shape())
}

/// The same for one place in the object. `argo` has what each of Argo CD's entries owns there.
fn owns_a_change(
    owned: &FieldSet,
    argo: &[&FieldSet],
    [old, new]: [Json<'_>; 2],
    shape: Shape<'_>,
) -> bool {
    if old.raw() == new.raw() {
        return false;
    }
    if owned.is_leaf() {
        return argo.is_empty() && !new.is_empty();
    }
    let members = [old, new].map(|value| Members::of(Some(value), shape));
    owned.children().any(|(segment, owned)| {
        let argo: Vec<_> = argo.iter().filter_map(|set| set.child(segment)).collect();
        let [old, new] = members.each_ref().map(|it| it.get(segment));
        (old.zip(new))
            .is_some_and(|it| owns_a_change(owned, &argo, it.into(), shape.child(segment)))
    })
}
