//! Which objects exist, and what they refer to, own and autoscale.
//!
//! A scan uses this to tell what depends on an object that Git lacks. A managed object is one of Argo CD's.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasher, Hash};

use foldhash::quality::FixedState;
use serde::Serialize;

use crate::json::Json;
use crate::kinds::{
    autoscaled_by, has_finished, is_disposable, is_in_every_namespace, is_workload, pod_labels,
    references,
};
use crate::object::{Labels, ObjectRef, group_of};

/// A cluster has many objects, so most are held only as hashes.
#[derive(Default)]
pub struct ObjectGraph {
    present: HashSet<u64>,
    autoscaled: HashSet<u64>,
    referred_to: HashMap<u64, Referred>,
    /// Services with their selectors, by the namespace and the first label that each asks for.
    selectors: HashMap<u64, Vec<(ObjectRef, Labels)>>,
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
    /// Whether the referrer cannot do without the target.
    is_required: bool,
}

/// An object that has an owner, and would be deleted with it.
enum Dependent {
    /// Its owner can make it again, as with a Pod. It is held by the hash of its uid.
    Disposable(u64),
    /// It would be lost for good.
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
        if name.is("", "Service") {
            let selector = object.strings_at(&["spec", "selector"]);
            if let Some(first) = selector.first_key_value() {
                let services = self.selectors.entry(hash((&name.namespace, first))).or_default();
                services.push((name.clone(), selector));
            }
        }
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
        // A workload's Pod only repeats the references of its template, and a finished one needs nothing.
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

    /// The Services that send their traffic to `object`, which is a workload or a list of endpoints.
    pub fn services_before(&self, object: Json<'_>, name: &ObjectRef) -> Vec<ObjectRef> {
        let service = match (name.group(), name.kind.as_str()) {
            ("", "Endpoints") => Some(name.name.as_str().into()),
            ("discovery.k8s.io", "EndpointSlice") => {
                object.str_at(&["metadata", "labels", "kubernetes.io/service-name"])
            }
            _ => None,
        };
        if let Some(service) = service {
            return Vec::from_iter(self.existing("Service", &name.namespace, &service));
        }
        let labels = pod_labels(object, name).unwrap_or_default();
        let near = labels.iter().filter_map(|it| self.selectors.get(&hash((&name.namespace, it))));
        let selects = |selector: &Labels| selector.iter().all(|(k, v)| labels.get(k) == Some(v));
        near.flatten().filter(|(_, selector)| selects(selector)).map(|it| it.0.clone()).collect()
    }

    /// The Endpoints of a Service without a selector. Kubernetes deletes them with the Service, and could not
    /// make them again.
    pub fn written_endpoints(&self, object: Json<'_>, name: &ObjectRef) -> Option<ObjectRef> {
        if !name.is("", "Service") || !object.strings_at(&["spec", "selector"]).is_empty() {
            return None;
        }
        self.existing("Endpoints", &name.namespace, &name.name)
    }

    fn existing(&self, core_kind: &str, namespace: &str, name: &str) -> Option<ObjectRef> {
        let object = ObjectRef {
            api_version: "v1".to_owned(),
            kind: core_kind.to_owned(),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        };
        self.present.contains(&key(&object)).then_some(object)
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

    /// What managed objects require and the graph lacks. `would_be_known` says whether an object would have
    /// been added, if it existed.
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
