//! The managed object that a request or a scan is about.
//!
//! An object is managed if it has a mark: the annotation or label by which Argo CD tracks its objects. The
//! `listing` arguments tell which Application, if any, lists an object in its status.

use std::borrow::Cow;

use jiff::Timestamp;

use super::Request;
use crate::argo::{AppName, Installation, Listed, Mark};
use crate::json::Json;
use crate::object::{Labels, ObjectRef, implied_labels, labels_of};
use crate::policy::{Effective, Policies, Target};

/// A managed object.
#[derive(Clone, Debug)]
pub struct Subject {
    pub object: ObjectRef,
    /// Empty where the object has none yet.
    pub uid: String,
    pub application: AppName,
    /// The namespace whose mode and policies apply: the object's own, the one in the mark of a
    /// cluster-scoped object, or a Namespace itself. Empty if there is none.
    pub policy_namespace: String,
    /// The key of the label that is its mark, where the annotation is not.
    pub mark_label: Option<String>,
    /// Whether Argo CD diffs it at all. It does not for a Namespace that has only its managed metadata.
    pub is_compared: bool,
}

impl Subject {
    /// `object`, whose name is `reference`, if Argo CD manages it.
    pub fn of(
        object: Json<'_>,
        reference: ObjectRef,
        installation: &Installation,
        listing: impl Fn(&ObjectRef) -> Listed,
    ) -> Option<Self> {
        let mark = Mark::of(object, &reference, installation, listing)?;
        Some(Self::new(object, reference, mark))
    }

    /// `object`, if Argo CD managed it until somebody removed its mark.
    pub fn with_lost_mark(
        object: Json<'_>,
        reference: ObjectRef,
        installation: &Installation,
        listing: impl Fn(&ObjectRef) -> Listed,
    ) -> Option<Self> {
        let mark = Mark::lost_by(object, &reference, installation, listing)?;
        Some(Self::new(object, reference, mark))
    }

    fn new(object: Json<'_>, reference: ObjectRef, mark: Mark) -> Self {
        let policy_namespace = if reference.is_namespace() {
            reference.name.clone()
        } else if reference.namespace.is_empty() {
            mark.destination
        } else {
            reference.namespace.clone()
        };
        let uid = object.str_at(&["metadata", "uid"]).unwrap_or_default();
        Self {
            object: reference,
            uid: uid.into_owned(),
            application: mark.application,
            mark_label: mark.label,
            is_compared: mark.is_compared,
            policy_namespace,
        }
    }

    /// `object` as one of `application`'s, whatever its mark says.
    pub fn unmarked(object: &ObjectRef, application: AppName) -> Self {
        Self {
            object: object.clone(),
            uid: String::new(),
            mark_label: None,
            is_compared: true,
            application,
            policy_namespace: object.namespace.clone(),
        }
    }

    /// An object without a mark. Its Application is the one that lists it, or else has no name.
    pub fn unmanaged(object: Json<'_>, reference: ObjectRef, listed: Listed) -> Self {
        let (application, destination) = match listed {
            Listed::By(application, destination) => (application, destination),
            Listed::No | Listed::NobodyToAsk => (AppName::new(""), String::new()),
        };
        let mark = Mark { application, destination, label: None, is_compared: false };
        Self::new(object, reference, mark)
    }

    pub fn has_application(&self) -> bool {
        !self.application.as_str().is_empty()
    }

    /// What of `policies` applies to `object`. `labels` are those of its policy namespace, where
    /// they are known. A Namespace brings its own.
    pub fn policy<'p>(
        &self,
        object: Json<'_>,
        policies: &'p Policies,
        labels: Option<&Labels>,
        now: Timestamp,
    ) -> Effective<'p> {
        let is_namespace = self.object.is_namespace();
        let labels = match labels {
            Some(labels) if !is_namespace => Cow::Borrowed(labels),
            given => {
                let mut labels = implied_labels(&self.policy_namespace);
                if is_namespace {
                    labels.extend(labels_of(object));
                }
                labels.extend(given.cloned().unwrap_or_default());
                Cow::Owned(labels)
            }
        };
        let target = Target {
            kind: &self.object.group_kind(),
            namespace: &self.policy_namespace,
            cluster_scoped: self.object.namespace.is_empty(),
            name: &self.object.name,
            application: self.application.as_str(),
            namespace_labels: &labels,
        };
        policies.resolve(&target, now)
    }
}

/// The object that `request` writes, if Argo CD manages it. For `/scale` that is the `parent`.
pub fn subject(
    request: &Request<'_>,
    parent: Option<Json<'_>>,
    installation: &Installation,
    listing: impl Fn(&ObjectRef) -> Listed,
) -> Option<Subject> {
    if request.is_scale() {
        return Subject::of(parent?, ObjectRef::of(parent?), installation, listing);
    }
    let object = request.marked_object()?;
    Subject::of(object, request.reference(), installation, listing)
}
