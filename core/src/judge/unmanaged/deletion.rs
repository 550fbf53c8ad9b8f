//! Which unmanaged objects `fix --unmanaged` may delete. Those are objects that Git would not rebuild.
//!
//! An object is kept if deleting it could lose data or break something else. Some reasons are final, and the
//! rest are doubts that the user can overrule.

use std::collections::{HashMap, HashSet};
use std::fmt;

use super::{Cause, ObjectGraph, Unmanaged};
use crate::json::Json;
use crate::json::text::printable;
use crate::judge::Unsure;
use crate::kinds::{holds_data, is_custom_group, may_refer_to, references};
use crate::object::{GroupKind, ObjectRef};
use crate::policy::spec;

/// Finalizers that release only what the object itself stands for.
const HARMLESS_FINALIZERS: &[&str] =
    &["batch.kubernetes.io/job-tracking", "service.kubernetes.io/load-balancer-cleanup"];

/// Kubernetes and its platform read objects here by their names, such as EKS's list of users.
const SYSTEM_NAMESPACES: &[&str] = &["kube-public", "kube-system"];

const RBAC: &str = "rbac.authorization.k8s.io";

/// What a scan has learned of the objects around the unmanaged ones.
#[derive(Default)]
pub struct Relations {
    pub graph: ObjectGraph,
    /// The kinds of which the graph may lack objects.
    pub unread_kinds: Vec<GroupKind>,
    /// The namespaces that the selected Applications deploy to.
    pub namespaces: HashSet<String>,
    /// The name and the groups of whoever would delete. Empty if they are not known.
    pub own_names: HashSet<String>,
}

/// Why an object is not deleted. The message of a final reason also says what to do instead.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kept {
    /// Git declares it, or a rebuild makes it.
    NotWhole(Cause),
    HoldsData,
    Owns(ObjectRef),
    Finalizer(String),
    NeededBy(ObjectRef),
    /// It may give the user their own rights, without which they could not even restore it.
    OwnRights,
    // The user can overrule the rest.
    Unsure(Unsure),
    /// Its Application was deleted, perhaps in order to keep it.
    LeftBehind,
    /// It is one of driftlock's own policies or exceptions.
    Policy,
    /// Its operator may answer the delete by deleting data, with no finalizer and no owner to show it.
    CustomResource,
    /// It is in, or leads into, this namespace of Kubernetes' own.
    System(String),
    /// It came with a CRD, a Namespace, or something that serves a program.
    PartOfInstall,
    /// It leads to this object, where no Application deploys.
    Serves(ObjectRef),
    /// It gives rights to the account of this workload.
    Authorizes(ObjectRef),
    /// It gives rights to this user or group, whose name Kubernetes gives to programs.
    AuthorizesPrograms(String),
    /// This Service sends traffic to it.
    Backs(ObjectRef),
    /// Objects of this kind could not be listed, and one may depend on it.
    UnreadKind(GroupKind),
}

impl Kept {
    pub fn is_final(&self) -> bool {
        matches!(
            self,
            Self::NotWhole(_)
                | Self::HoldsData
                | Self::Owns(_)
                | Self::Finalizer(_)
                | Self::NeededBy(_)
                | Self::OwnRights
        )
    }
}

impl Relations {
    /// For each of `candidates`, why it stays, or `None`. Each comes with its live object, if
    /// [`Unmanaged::may_be_deleted`] and it could be read.
    pub fn reasons_to_keep(
        &self,
        candidates: &[(&Unmanaged, Option<Json<'_>>)],
        overrules_doubts: bool,
    ) -> Vec<Option<Kept>> {
        // A group is what one command made. If any member looks like a part of a program's install, the
        // group's cluster-scoped members are kept.
        let starts_install = |(it, object): &&(&Unmanaged, Option<Json<'_>>)| {
            it.object.is_namespace()
                || it.object.group() == "apiextensions.k8s.io"
                || object.is_some_and(|object| self.leads_outside(object, &it.object).is_some())
        };
        let installs: HashSet<_> =
            candidates.iter().filter(starts_install).map(|(it, _)| it.group).collect();
        let positions: HashMap<_, _> =
            candidates.iter().map(|(it, _)| &it.object).zip(0..).collect();
        let own_reason = |&(found, object): &(&Unmanaged, Option<Json<'_>>)| {
            let mut reasons = self.reasons(found, object, |it| positions.contains_key(it));
            let is_installed = installs.contains(&found.group) && found.object.namespace.is_empty();
            reasons.extend(is_installed.then_some(Kept::PartOfInstall));
            reasons.into_iter().find(|it| it.is_final() || !overrules_doubts)
        };
        let mut kept: Vec<_> = candidates.iter().map(own_reason).collect();

        // What stays keeps what it refers to, and so on.
        let (mut needs, mut staying) = (HashMap::<usize, Vec<usize>>::new(), Vec::new());
        for ((position, (found, object)), reason) in candidates.iter().enumerate().zip(&mut kept) {
            for referrer in self.graph.referrers(&found.object) {
                match positions.get(&referrer) {
                    Some(&other) => needs.entry(other).or_default().push(position),
                    None if reason.as_ref().is_some_and(Kept::is_final) => {}
                    None => *reason = Some(Kept::NeededBy(referrer)),
                }
            }
            let users = object.iter().flat_map(|it| self.likely_users(*it, &found.object));
            for &user in users.filter_map(|it| positions.get(&it)) {
                needs.entry(user).or_default().push(position);
            }
            if reason.is_some() || object.is_none() {
                staying.push(position);
            }
        }
        while let Some(referrer) = staying.pop() {
            for needed in needs.remove(&referrer).unwrap_or_default() {
                if let (Some(reason @ None), Some((by, _))) =
                    (kept.get_mut(needed), candidates.get(referrer))
                {
                    *reason = Some(Kept::NeededBy(by.object.clone()));
                    staying.push(needed);
                }
            }
        }
        kept
    }

    /// For a binding, the workloads that run with its rights. For any other object, the Services that send
    /// traffic to it.
    fn likely_users(&self, object: Json<'_>, name: &ObjectRef) -> Vec<ObjectRef> {
        if name.group() != RBAC {
            return self.graph.services_before(object, name);
        }
        let targets = references(object, name).into_iter().map(|it| it.target);
        let accounts = targets.filter(|it| it.is("", "ServiceAccount"));
        accounts.flat_map(|it| self.graph.referrers(&it)).filter(|it| it.group() != RBAC).collect()
    }

    /// Why `object` may belong to a program that no Application deploys.
    fn leads_outside(&self, object: Json<'_>, name: &ObjectRef) -> Option<Kept> {
        let certain = references(object, name).into_iter().filter(|it| !it.is_guess);
        certain.map(|it| it.target).find_map(|target| {
            if SYSTEM_NAMESPACES.contains(&&*target.namespace) {
                return Some(Kept::System(target.namespace));
            }
            let is_elsewhere = !target.namespace.is_empty()
                && target.namespace != name.namespace
                && !self.namespaces.contains(&target.namespace);
            is_elsewhere.then_some(Kept::Serves(target))
        })
    }

    /// Whether this subject of `binding` may be the user who would delete it.
    fn may_be_own(&self, subject: Json<'_>, binding: &ObjectRef) -> bool {
        let mut name = subject.str_at(&["name"]).unwrap_or_default().into_owned();
        if subject.get("kind").is_some_and(|it| it.is_str("ServiceAccount")) {
            let namespace = subject.str_at(&["namespace"]);
            name = format!(
                "system:serviceaccount:{}:{name}",
                namespace.as_deref().unwrap_or(&binding.namespace)
            );
        }
        self.own_names.is_empty() || self.own_names.contains(&name)
    }

    /// The reasons to keep `found`, the final ones first.
    fn reasons(
        &self,
        found: &Unmanaged,
        object: Option<Json<'_>>,
        is_candidate: impl Fn(&ObjectRef) -> bool,
    ) -> Vec<Kept> {
        let name = &found.object;
        if !found.may_be_deleted() {
            let is_whole = matches!(found.cause, Cause::Created | Cause::LeftBehind);
            return vec![if is_whole { Kept::HoldsData } else { Kept::NotWhole(found.cause) }];
        }
        let Some(object) = object else {
            return Vec::new();
        };
        let mut reasons =
            Vec::from_iter(self.graph.lasting_dependent(&found.uid).cloned().map(Kept::Owns));
        reasons.extend(self.graph.written_endpoints(object, name).map(Kept::Owns));
        let finalizers = object.at(&["metadata", "finalizers"]).into_iter().flat_map(Json::items);
        let finalizer =
            finalizers.filter_map(Json::as_str).find(|it| !HARMLESS_FINALIZERS.contains(&&**it));
        reasons.extend(finalizer.map(|it| Kept::Finalizer(it.into_owned())));
        if name.group() == RBAC && object.items_of("subjects").any(|it| self.may_be_own(it, name)) {
            reasons.push(Kept::OwnRights);
        }

        reasons.extend(found.unsure.iter().cloned().map(Kept::Unsure));
        reasons.extend((found.cause == Cause::LeftBehind).then_some(Kept::LeftBehind));
        reasons.extend((name.group() == spec::GROUP).then_some(Kept::Policy));
        reasons.extend(is_custom_group(name.group()).then_some(Kept::CustomResource));
        if SYSTEM_NAMESPACES.contains(&&*name.namespace) {
            reasons.push(Kept::System(name.namespace.clone()));
        }
        reasons.extend(self.leads_outside(object, name));
        let user = self.likely_users(object, name).into_iter().find(|it| !is_candidate(it));
        if name.group() == RBAC {
            reasons.extend(user.map(Kept::Authorizes));
            let mut subjects = object.items_of("subjects").filter_map(|it| it.str_at(&["name"]));
            let programs = subjects.find(|it| it.starts_with("system:"));
            reasons.extend(programs.map(|it| Kept::AuthorizesPrograms(it.into_owned())));
        } else {
            reasons.extend(user.map(Kept::Backs));
        }
        // A StatefulSet may own volume claims, so any unread kind may hold something that would go with it.
        let may_own = name.is("apps", "StatefulSet");
        let unread =
            self.unread_kinds.iter().find(|it| may_own || may_refer_to(&it.group, &it.kind, name));
        reasons.extend(unread.cloned().map(Kept::UnreadKind));
        reasons
    }
}

impl Unmanaged {
    /// Whether its kind and its cause allow a deletion. Other reasons may still keep it.
    pub fn may_be_deleted(&self) -> bool {
        matches!(self.cause, Cause::Created | Cause::LeftBehind) && !holds_data(&self.object)
    }
}

impl fmt::Display for Kept {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotWhole(Cause::Scaled) => f.write_str("only you know how many it needs: put the replicas into Git, or scale it back"),
            Self::NotWhole(Cause::Edited) => f.write_str("a rebuild makes it, but for these fields: declare them in Git, or remove them by hand"),
            Self::NotWhole(_) => f.write_str("Git declares it: sync the application to put its mark back"),
            Self::HoldsData => f.write_str("no backup could bring back what it holds: put it into Git, or delete it by hand"),
            Self::Owns(other) => write!(f, "{other} would be deleted with it: adopt it, or delete it by hand"),
            Self::Finalizer(name) => write!(f, "its finalizer {} may delete data with it: adopt it, or delete it by hand", printable(name)),
            Self::NeededBy(other) => write!(f, "{other} needs it: adopt it"),
            Self::OwnRights => f.write_str("you may have your own rights by it, and could then not restore it: adopt it, or delete it by hand"),
            Self::Unsure(reason) => reason.fmt(f),
            Self::LeftBehind => f.write_str("its Application may have been deleted so as to keep it"),
            Self::Policy => f.write_str("the guard and this command follow it"),
            Self::CustomResource => f.write_str("its operator may need it, or delete data with it"),
            Self::System(namespace) => write!(f, "what runs in {namespace} may depend on it"),
            Self::PartOfInstall => f.write_str("it came with parts of a program, which may be running"),
            Self::Serves(other) => write!(f, "it serves {other}, where no Application deploys"),
            Self::Authorizes(other) => write!(f, "{other} runs with the rights that it gives"),
            Self::AuthorizesPrograms(name) => write!(f, "programs may run as {}, with the rights that it gives", printable(name)),
            Self::Backs(service) => write!(f, "{service} sends traffic to it"),
            Self::UnreadKind(kind) => write!(f, "you may not list {kind}, which might depend on it"),
        }
    }
}
