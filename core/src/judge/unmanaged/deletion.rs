//! Which unmanaged objects may be deleted.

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

/// What a scan has learned of the objects around the unmanaged ones.
#[derive(Default)]
pub struct Relations {
    pub graph: ObjectGraph,
    /// The kinds of which the graph may lack objects.
    pub unread_kinds: Vec<GroupKind>,
    /// Those that the selected Applications deploy to.
    pub namespaces: HashSet<String>,
    /// The name and the groups of whoever would delete. Empty if they are not known.
    pub own_names: HashSet<String>,
}

/// Why an object is not deleted. Each reads as the reason, and then the way forward.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kept {
    /// Git declares it, or a rebuild makes it.
    NotWhole(Cause),
    HoldsData,
    Owns(ObjectRef),
    Finalizer(String),
    NeededBy(ObjectRef),
    /// Without it, the user might not even be able to restore it.
    OwnRights,
    // The user can overrule the rest.
    Unsure(Unsure),
    LeftBehind,
    Policy,
    /// It came with a CRD or a Namespace.
    PartOfInstall,
    /// It leads to this object, where no Application deploys.
    Serves(ObjectRef),
    /// It gives rights to the account of this workload.
    Authorizes(ObjectRef),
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
        let starts_install = |it: &Unmanaged| {
            it.object.is_namespace() || it.object.group() == "apiextensions.k8s.io"
        };
        let installs: HashSet<_> = candidates
            .iter()
            .filter(|(it, _)| starts_install(it))
            .map(|(it, _)| it.group)
            .collect();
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

    /// The final ones first.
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
        let finalizers = object.at(&["metadata", "finalizers"]).into_iter().flat_map(Json::items);
        let finalizer =
            finalizers.filter_map(Json::as_str).find(|it| !HARMLESS_FINALIZERS.contains(&&**it));
        reasons.extend(finalizer.map(|it| Kept::Finalizer(it.into_owned())));
        if name.group() == "rbac.authorization.k8s.io"
            && object.items_of("subjects").any(|it| self.may_be_own(it, name))
        {
            reasons.push(Kept::OwnRights);
        }

        reasons.extend(found.unsure.iter().cloned().map(Kept::Unsure));
        reasons.extend((found.cause == Cause::LeftBehind).then_some(Kept::LeftBehind));
        reasons.extend((name.group() == spec::GROUP).then_some(Kept::Policy));
        for target in references(object, name).into_iter().map(|it| it.target) {
            let is_elsewhere = !target.namespace.is_empty()
                && target.namespace != name.namespace
                && !self.namespaces.contains(&target.namespace);
            if is_elsewhere {
                reasons.push(Kept::Serves(target));
            } else if name.group() == "rbac.authorization.k8s.io" && target.is("", "ServiceAccount")
            {
                let mut users = self.graph.referrers(&target).into_iter();
                let workload = users.find(|it| it.group() != name.group() && !is_candidate(it));
                reasons.extend(workload.map(Kept::Authorizes));
            }
        }
        // A custom resource or a StatefulSet may own anything.
        let may_own = is_custom_group(name.group()) || name.is("apps", "StatefulSet");
        let unread =
            self.unread_kinds.iter().find(|it| may_own || may_refer_to(&it.group, &it.kind, name));
        reasons.extend(unread.cloned().map(Kept::UnreadKind));
        reasons
    }
}

impl Unmanaged {
    /// Whether anything but its kind and its cause can keep it.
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
            Self::PartOfInstall => f.write_str("it came with a CRD or a Namespace, and so may be a part of a running program"),
            Self::Serves(other) => write!(f, "it serves {other}, where no Application deploys"),
            Self::Authorizes(other) => write!(f, "{other} runs with the rights that it gives"),
            Self::UnreadKind(kind) => write!(f, "you may not list {kind}, which might depend on it"),
        }
    }
}
