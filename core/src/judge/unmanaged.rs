//! What a cluster holds beside Git's objects, and whether a rebuild from Git would lack it.
//!
//! [`classify`] answers for one live object. [`ObjectGraph`] knows what the objects need and own,
//! and [`judge_create`] is the guard's verdict on a new one.
//!
//! The mark is the annotation or label by which Argo CD tracks its objects. The history is the guard's stored
//! list of recent edits.

mod create;
mod deletion;
mod graph;
mod scaled;
#[cfg(test)]
mod tests;

use jiff::Timestamp;
use serde::Serialize;

pub use self::create::{is_made_by_hand, judge_create};
pub use self::deletion::{Kept, Relations};
pub use self::graph::{Missing, ObjectGraph};
pub use self::scaled::scaled_by_hand;
use super::author::{self, Installer, Maker};
use super::{Author, Decision, Disposition, PastEdit, Unsure};
use crate::argo::{AppName, Installation, LAST_APPLIED, Listed, TRACKING_ID, annotation, is_hook};
use crate::json::Json;
use crate::kinds::{
    Severity, has_finished, is_in_every_namespace, is_request, severity, severity_of_object,
};
use crate::object::{NAMESPACE_NAME_LABEL, ObjectRef, Owner, Owners, Path};
use crate::policy::{
    Effective, ExceptionMatch, MODE_LABEL, Mode, Ruling, UnmanagedAction, Unproven, Who,
};

/// Something that a rebuild from Git would lack.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Unmanaged {
    pub object: ObjectRef,
    pub cause: Cause,
    pub user: Option<String>,
    pub manager: Option<String>,
    pub time: Option<Timestamp>,
    pub severity: Severity,
    /// The managed objects that refer to it.
    pub needed_by: Vec<ObjectRef>,
    /// The Application that it belongs to, or once did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub application: Option<AppName>,
    /// The fields, where it is not the whole object that Git lacks.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<Path>,
    /// The same number for all that one command, such as a `kubectl apply`, made.
    pub group: usize,
    #[serde(skip)]
    pub uid: String,
    /// Why it may have to stay.
    #[serde(skip)]
    pub unsure: Vec<Unsure>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Cause {
    /// A person made it.
    Created,
    /// An Application lists it, and this one was made without its mark.
    Recreated,
    /// Its Application has been deleted.
    LeftBehind,
    /// A person scaled it, and Git omits its replicas.
    Scaled,
    /// A person wrote fields of an object that comes with every namespace, or of the Namespace.
    Edited,
}

/// What an object without a mark is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Class {
    /// With [`Cause::LeftBehind`], the caller has yet to make sure that the Application is gone.
    Unmanaged(Unmanaged),
    /// Nothing says whether a person or a program made it.
    UnknownMaker(Unmanaged),
    /// A tool such as Helm installed it, and can do so again.
    Installed(Installer),
    /// Argo CD needs it before it can deploy anything.
    Bootstrap,
}

/// What is known of an object beside its content.
pub struct ObjectFacts<'a> {
    pub installation: &'a Installation,
    pub listed: Listed,
    /// The object's create, if the history has it.
    pub creation: Option<&'a PastEdit>,
}

/// `object` is called `name`, and has no mark of its own. The result is `None` if it has an owner or a
/// program made it. Only a Pod, a Job and a Service need more than their metadata.
pub fn classify(object: Json<'_>, name: &ObjectRef, facts: &ObjectFacts<'_>) -> Option<Class> {
    if is_passing(object, name) {
        return None;
    }
    if is_in_every_namespace(name) {
        let by_hand = edited_by_hand(object, name).map(Class::Unmanaged);
        return by_hand.or_else(|| edited_untracked(object, name).map(Class::UnknownMaker));
    }
    let maker = author::of_object(object, name, facts.creation);
    if let Some(installer) = maker.installer {
        return Some(Class::Installed(installer));
    }
    let found = |cause| Unmanaged::new(object, name, cause, &maker);
    // Argo CD also lists a copy that carries another object's mark, as something to prune.
    let is_copy = annotation(object, TRACKING_ID).is_some();
    let may_be_recreated = !is_copy && !name.is_namespace();
    match (maker.author, &facts.listed) {
        (Author::Kubernetes | Author::Controller | Author::Program, _) => None,
        (Author::Person | Author::Unknown, Listed::By(application, _)) if may_be_recreated => {
            let application = Some(application.clone());
            Some(Class::Unmanaged(Unmanaged { application, ..found(Cause::Recreated) }))
        }
        _ if starts_argo(object, name, facts.installation) => Some(Class::Bootstrap),
        (Author::Sync, Listed::No) if !is_hook(object) && !name.is_namespace() => {
            let label = |key| object.str_at(&["metadata", "labels", key]);
            let application = facts.installation.labels().find_map(label).map(AppName::new);
            Some(Class::Unmanaged(Unmanaged { application, ..found(Cause::LeftBehind) }))
        }
        (Author::Sync, _) => None,
        (Author::Person, Listed::By(..)) if is_copy => {
            let mut copy = found(Cause::Created);
            copy.unsure.push(Unsure::Listed);
            Some(Class::Unmanaged(copy))
        }
        (Author::Person, _) => Some(Class::Unmanaged(found(Cause::Created))),
        (Author::Unknown, _) => Some(Class::UnknownMaker(found(Cause::Created))),
    }
}

/// For an object with the mark of `application`, which no longer exists.
pub fn left_behind(object: Json<'_>, name: &ObjectRef, application: &AppName) -> Option<Unmanaged> {
    if is_passing(object, name) {
        return None;
    }
    let found =
        Unmanaged::new(object, name, Cause::LeftBehind, &author::of_object(object, name, None));
    Some(Unmanaged { application: Some(application.clone()), ..found })
}

/// What people have written on an object that no Application declares, and that a rebuild makes
/// all the same: a Namespace, or its default account.
pub fn edited_by_hand(object: Json<'_>, name: &ObjectRef) -> Option<Unmanaged> {
    let mut places = editable_places(object, name);
    let owners = Owners::of(Some(object));
    let by_hand: Vec<_> = owners.iter().filter(|it| author::is_by_hand(it)).collect();
    let owns = |entry: &Owner<'_>, path: &Path| entry.fields().at(path).is_some();
    places.retain(|path| by_hand.iter().any(|entry| owns(entry, path)));
    let writers = by_hand.iter().filter(|entry| places.iter().any(|path| owns(entry, path)));
    let last = writers.max_by_key(|it| it.time())?;
    Some(Unmanaged {
        manager: Some(last.manager.to_string()),
        time: last.time(),
        severity: places.iter().map(|path| severity(name, path, None)).max()?,
        paths: places,
        ..Unmanaged::unattributed(object, name, Cause::Edited)
    })
}

/// The API server keeps no managedFields for an object that was created empty, whoever edits it.
fn edited_untracked(object: Json<'_>, name: &ObjectRef) -> Option<Unmanaged> {
    let paths = editable_places(object, name);
    if paths.is_empty() || !Owners::of(Some(object)).is_empty() {
        return None;
    }
    Some(Unmanaged { paths, ..Unmanaged::unattributed(object, name, Cause::Edited) })
}

fn editable_places(object: Json<'_>, name: &ObjectRef) -> Vec<Path> {
    let mut places = Vec::new();
    for map in ["labels", "annotations"] {
        let keys = object.strings_at(&["metadata", map]).into_keys();
        let keys =
            keys.filter(|it| ![NAMESPACE_NAME_LABEL, LAST_APPLIED, MODE_LABEL].contains(&&**it));
        places.extend(keys.map(|key| Path::of_fields(&["metadata", map, &key])));
    }
    if name.is("", "ServiceAccount") {
        let fields = ["automountServiceAccountToken", "imagePullSecrets", "secrets"];
        let present = fields.into_iter().filter(|field| object.get(field).is_some());
        places.extend(present.map(|field| Path::of_fields(&[field])));
    }
    places
}

/// Whether it is transient: it goes with its owner or ends by itself, and so needs no rebuilding.
fn is_passing(object: Json<'_>, name: &ObjectRef) -> bool {
    object.at(&["metadata", "ownerReferences"]).is_some_and(|it| !it.is_empty())
        || object.at(&["metadata", "deletionTimestamp"]).is_some()
        || is_request(name)
        || has_finished(object, name)
}

/// Argo CD's own install, the Applications that no other deploys, and its repositories and clusters.
fn starts_argo(object: Json<'_>, name: &ObjectRef, installation: &Installation) -> bool {
    let label = |key| object.str_at(&["metadata", "labels", key]);
    let is_argos_name = name.name.starts_with("argocd-");
    match (name.group(), name.kind.as_str()) {
        ("argoproj.io", "Application" | "ApplicationSet" | "AppProject" | "ArgoCD") => true,
        ("", "Namespace") => installation.instance(&name.name).is_some(),
        ("apiextensions.k8s.io", _) => ["applications", "applicationsets", "appprojects"]
            .iter()
            .any(|plural| name.name.strip_suffix(".argoproj.io") == Some(plural)),
        _ if name.namespace.is_empty() || installation.instance(&name.namespace).is_some() => {
            label("app.kubernetes.io/part-of").is_some_and(|it| it == "argocd")
                || label("argocd.argoproj.io/secret-type").is_some()
                || (is_argos_name && !name.namespace.is_empty())
        }
        _ => false,
    }
}

impl Unmanaged {
    fn new(object: Json<'_>, name: &ObjectRef, cause: Cause, maker: &Maker) -> Self {
        Self {
            user: maker.user.clone(),
            manager: maker.manager.clone(),
            time: maker.time,
            unsure: maker.other_writer.iter().cloned().map(Unsure::AlsoWrittenBy).collect(),
            ..Self::unattributed(object, name, cause)
        }
    }

    fn unattributed(object: Json<'_>, name: &ObjectRef, cause: Cause) -> Self {
        Self {
            object: name.clone(),
            cause,
            user: None,
            manager: None,
            time: None,
            severity: severity_of_object(object, name),
            needed_by: Vec::new(),
            application: None,
            paths: Vec::new(),
            group: 0,
            uid: object.str_at(&["metadata", "uid"]).unwrap_or_default().into_owned(),
            unsure: Vec::new(),
        }
    }

    /// Drops the fields that `policy` allows, and notes the rules that may be meant for the rest.
    /// Returns `None` if nothing is left, or if the policy does not look at it.
    pub fn apply_policy(
        &mut self,
        policy: &Effective<'_>,
        creation: Option<&PastEdit>,
    ) -> Option<Disposition> {
        let managers = Vec::from_iter(self.manager.as_deref());
        let is_finding = |path: &[_]| {
            let for_user = self.user.as_deref().map(|name| Who::User { name, groups: &[] });
            for_user.into_iter().chain([Who::Managers(&managers)]).all(|who| {
                match policy.ruling(path, who) {
                    Ruling::Allowed => false,
                    Ruling::Excepted(_, it) | Ruling::Finding(it) => {
                        it.mode != Mode::Disabled && it.unmanaged != UnmanagedAction::Ignore
                    }
                }
            })
        };
        let is_whole = self.paths.is_empty();
        self.paths.retain(|path| is_finding(path));
        // The history has no groups, but it knows that a rule let this user pass.
        let has_passed = creation.is_some_and(|it| it.decision == Decision::Allowed)
            && policy.needs_more_than_user(&[]);
        let is_left =
            if is_whole { is_finding(&[]) && !has_passed } else { !self.paths.is_empty() };
        if !is_left {
            return None;
        }

        let rule = policy.unproven(&[], &managers);
        // A rule for named users leaves no doubt once the history says who the user was.
        let is_ruled_out = rule == Some(Unproven::ForUsers)
            && creation.is_some()
            && !policy.needs_more_than_user(&[]);
        if !is_ruled_out {
            self.unsure.extend(rule.map(Unsure::from));
        }
        let grant = match (creation, policy.exception_match(&self.object, &[], || self.time)) {
            (Some(creation), _) => creation.exception.as_ref().and_then(|it| policy.grant(it)),
            (None, ExceptionMatch::Yes(grant)) => Some(grant),
            (None, ExceptionMatch::Maybe) => {
                self.unsure.push(Unsure::MayBeExcepted);
                None
            }
            (None, ExceptionMatch::No) => None,
        };
        Some(grant.map_or(Disposition::Open, |it| Disposition::Excepted(it.clone())))
    }
}

/// What is written within this many seconds of the last, by the same writer, is one command's.
pub const COMMAND_GAP_SECONDS: i64 = 2;

/// Gives the objects that one command made the same `group`, and sorts by groups: the most severe first, and
/// in each its most severe object first.
pub fn group_by_command(all: &mut [Unmanaged]) {
    let writer =
        |it: &Unmanaged| (it.cause, it.application.clone(), it.user.clone(), it.manager.clone());
    all.sort_by_cached_key(|it| (writer(it), it.time, it.object.clone()));
    let is_same_command = |a: &Unmanaged, b: &Unmanaged| {
        let gap = a.time.zip(b.time).map(|(a, b)| b.as_second() - a.as_second());
        let is_together = match a.cause {
            Cause::LeftBehind => true,
            Cause::Created | Cause::Recreated => gap.is_some_and(|it| it <= COMMAND_GAP_SECONDS),
            Cause::Scaled | Cause::Edited => false,
        };
        is_together && writer(a) == writer(b)
    };
    let rank = |it: &Unmanaged| {
        (std::cmp::Reverse((it.severity, !it.needed_by.is_empty())), it.object.clone())
    };
    let mut groups = Vec::from_iter(all.chunk_by(is_same_command).map(<[_]>::to_vec));
    for group in &mut groups {
        group.sort_by_cached_key(rank);
    }
    groups.sort_by_cached_key(|group| group.first().map(rank));
    let numbered = groups.into_iter().zip(1..).flat_map(|(members, group)| {
        members.into_iter().map(move |member| Unmanaged { group, ..member })
    });
    for (slot, member) in all.iter_mut().zip(numbered) {
        *slot = member;
    }
}
