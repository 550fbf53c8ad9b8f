//! Which objects exist, and what they refer to, own and autoscale.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasher, Hash};

use foldhash::quality::FixedState;
use serde::Serialize;

use crate::json::Json;
use crate::kinds::{
    autoscaled_by, has_finished, is_disposable, is_in_every_namespace, is_workload, references,
};
use crate::object::{ObjectRef, group_of};

/// A cluster has many objects, so most are held only as hashes.
#[derive(Default)]
pub struct ObjectGraph {
    present: HashSet<u64>,
    autoscaled: HashSet<u64>,
    referred_to: HashMap<u64, Referred>,
    /// By the owner's uid.
    dependents: HashMap<u64, Vec<Dependent>>,
}

struct Referred {
    target: ObjectRef,
    referrers: Vec<Referrer>,
}

struct Referrer {
    object: ObjectRef,
    is_managed: bool,
    is_required: bool,
}

enum Dependent {
    /// By its uid.
    Disposable(u64),
    Lasting(Box<ObjectRef>),
}

/// An object that managed ones cannot do without, and that does not exist.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Missing {
    pub object: ObjectRef,
    pub needed_by: Vec<ObjectRef>,
}

fn hash(value: impl Hash) -> u64 {
    FixedState::default().hash_one(value)
}

/// The same in each API version.
fn key(object: &ObjectRef) -> u64 {
    hash((object.group(), &object.kind, &object.namespace, &object.name))
}

impl ObjectGraph {
    /// `object` may be just the metadata, where its kind has no references.
    pub fn add(&mut self, object: Json<'_>, name: &ObjectRef, is_managed: bool) {
        self.present.insert(key(name));
        self.autoscaled.extend(autoscaled_by(object, name).as_ref().map(key));
        let uid = |of: Json<'_>| hash(&*of.str_at(&["uid"]).unwrap_or_default());
        let mut has_template = false;
        if let Some(metadata) = object.get("metadata") {
            for owner in metadata.items_of("ownerReferences") {
                let version = owner.str_at(&["apiVersion"]).unwrap_or_default();
                let kind = owner.str_at(&["kind"]).unwrap_or_default();
                has_template |= is_workload(group_of(&version), &kind);
                let dependent = if is_disposable(name) {
                    Dependent::Disposable(uid(metadata))
                } else {
                    Dependent::Lasting(Box::new(name.clone()))
                };
                self.dependents.entry(uid(owner)).or_default().push(dependent);
            }
        }
        // The owner's template speaks for it.
        if (has_template && is_disposable(name)) || has_finished(object, name) {
            return;
        }
        for reference in references(object, name) {
            let referrer =
                Referrer { object: name.clone(), is_managed, is_required: reference.is_required };
            let referred = (self.referred_to.entry(key(&reference.target)))
                .or_insert_with(|| Referred { target: reference.target, referrers: Vec::new() });
            referred.referrers.push(referrer);
        }
    }

    fn referrers_where(
        &self,
        target: &ObjectRef,
        is_wanted: impl Fn(&Referrer) -> bool,
    ) -> Vec<ObjectRef> {
        let all = self.referred_to.get(&key(target)).into_iter().flat_map(|it| &it.referrers);
        let wanted: BTreeSet<_> = all.filter(|it| is_wanted(it)).map(|it| &it.object).collect();
        wanted.into_iter().cloned().collect()
    }

    /// The managed objects that refer to `target`.
    pub fn needed_by(&self, target: &ObjectRef) -> Vec<ObjectRef> {
        self.referrers_where(target, |it| it.is_managed)
    }

    /// All that do, whoever made them.
    pub fn referrers(&self, target: &ObjectRef) -> Vec<ObjectRef> {
        self.referrers_where(target, |_| true)
    }

    pub fn is_autoscaled(&self, workload: &ObjectRef) -> bool {
        self.autoscaled.contains(&key(workload))
    }

    /// Something that would be deleted with the object of this `uid`, and not be made again.
    pub fn lasting_dependent(&self, uid: &str) -> Option<&ObjectRef> {
        let (mut owners, mut seen) = (vec![hash(uid)], HashSet::new());
        while let Some(owner) = owners.pop() {
            for dependent in self.dependents.get(&owner).into_iter().flatten() {
                match dependent {
                    Dependent::Lasting(object) => return Some(object),
                    Dependent::Disposable(uid) if seen.insert(*uid) => owners.push(*uid),
                    Dependent::Disposable(_) => {}
                }
            }
        }
        None
    }

    /// `would_be_known` says whether an object would have been added, if it existed.
    pub fn missing(&self, would_be_known: impl Fn(&ObjectRef) -> bool) -> Vec<Missing> {
        let mut missing = Vec::new();
        for (key, Referred { target, .. }) in &self.referred_to {
            if self.present.contains(key)
                || is_in_every_namespace(target)
                || !would_be_known(target)
            {
                continue;
            }
            let needed_by = self.referrers_where(target, |it| it.is_managed && it.is_required);
            if !needed_by.is_empty() {
                missing.push(Missing { object: target.clone(), needed_by });
            }
        }
        missing.sort();
        missing
    }
}
