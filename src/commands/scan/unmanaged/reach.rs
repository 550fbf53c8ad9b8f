//! Which unmanaged objects a scan reports. Those are objects that people made outside any Application.
//!
//! Most count only in a namespace that a selected Application deploys to, since Git is not meant to
//! rebuild the others.

use std::collections::HashSet;

use crate::argo::AppName;
use crate::baselines::listing_key;
use crate::commands::Inspector;
use crate::commands::scan::Selection;
use crate::judge::unmanaged::{Cause, Unmanaged};
use crate::object::ObjectRef;

pub(super) struct Reach<'a> {
    selection: &'a Selection,
    pub is_whole_cluster: bool,
    /// The namespaces that the selected Applications deploy to.
    pub namespaces: HashSet<String>,
    /// The namespaces that a sync would create. A rebuild has them even if a person made them first.
    created_namespaces: HashSet<String>,
    /// Hashes of the objects that Argo CD calls out of sync.
    out_of_sync: HashSet<u64>,
}

impl<'a> Reach<'a> {
    pub fn new(inspector: &Inspector, selection: &'a Selection) -> Self {
        let scope = &selection.scope;
        let mut reach = Self {
            selection,
            is_whole_cluster: scope.namespace.is_empty() && scope.applications.is_empty(),
            namespaces: HashSet::new(),
            created_namespaces: HashSet::new(),
            out_of_sync: HashSet::new(),
        };
        for inventory in inspector.survey.inventories().iter().filter(|it| it.is_here) {
            let destination = &inventory.destination.namespace;
            if inventory.creates_namespace {
                reach.created_namespaces.insert(destination.clone());
            }
            if !scope.includes(&inventory.name) {
                continue;
            }
            reach.namespaces.insert(destination.clone());
            for it in &inventory.resources {
                let is_namespace = it.group.is_empty() && it.kind == "Namespace";
                reach
                    .namespaces
                    .insert(if is_namespace { &it.name } else { &it.namespace }.to_string());
                if it.is_out_of_sync() {
                    let key = listing_key(&it.group, &it.kind, &it.namespace, &it.name);
                    reach.out_of_sync.insert(key);
                }
            }
        }
        reach
    }

    /// Whether the scan's lists take in `namespace`.
    pub fn is_listed(&self, namespace: &str) -> bool {
        let scanned = &self.selection.scope.namespace;
        scanned.is_empty() || namespace.is_empty() || scanned == namespace
    }

    /// Whether unmanaged objects count in `namespace`, which is empty for cluster-scoped ones.
    pub fn has_namespace(&self, namespace: &str) -> bool {
        if namespace.is_empty() {
            // Without -A, cluster-scoped objects are listed only if their kind was named.
            return self.selection.scope.applications.is_empty();
        }
        self.namespaces.contains(namespace)
    }

    pub fn is_out_of_sync(&self, it: &ObjectRef) -> bool {
        self.out_of_sync.contains(&listing_key(it.group(), &it.kind, &it.namespace, &it.name))
    }

    pub fn counts(&self, found: &Unmanaged) -> bool {
        let (object, scope) = (&found.object, &self.selection.scope);
        let is_selected = |application: &AppName| scope.includes(application);
        match found.cause {
            Cause::Scaled | Cause::Recreated => found.application.as_ref().is_some_and(is_selected),
            Cause::LeftBehind => scope.applications.is_empty() || self.selection.names(object),
            Cause::Edited if object.is_namespace() => self.has_namespace(&object.name),
            Cause::Created
                if object.is_namespace() && self.created_namespaces.contains(&object.name) =>
            {
                false
            }
            Cause::Created | Cause::Edited => {
                self.has_namespace(&object.namespace) || self.selection.names(object)
            }
        }
    }
}
