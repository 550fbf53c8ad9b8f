//! The guard's verdict when a person creates an unmanaged object: one without the annotation or label by
//! which Argo CD tracks its own.

use super::{is_passing, starts_argo};
use crate::argo::{Installation, Provenance, Source};
use crate::compare::{Change, Finding, Visibility};
use crate::judge::author::{self, PodLookup};
use crate::judge::{Author, Decision, Judgement, Operation, Request, Subject, Verdict};
use crate::kinds::{is_in_every_namespace, is_one_off, severity_of_object};
use crate::object::Path;
use crate::policy::{Effective, Mode, Ruling, UnmanagedAction, Unproven, Who};

/// Whether `request` makes something that a scan would count as unmanaged, in whichever namespace.
pub fn is_made_by_hand(request: &Request<'_>, installation: &Installation) -> bool {
    let (Operation::Create, Some(object)) = (request.operation, request.object) else {
        return false;
    };
    let (name, managers) = (request.reference(), request.managers());
    request.sub_resource.is_empty()
        && author::of_request(request, installation, PodLookup::NotAsked).author == Author::Person
        && author::installer(object, managers.first().map(|it| &**it)).is_none()
        && !is_passing(object, &name)
        && !is_in_every_namespace(&name)
        && !starts_argo(object, &name, installation)
}

/// For a request that [`is_made_by_hand`]. `subject` has an Application if one lists the object.
pub fn judge_create(request: &Request<'_>, subject: &Subject, policy: &Effective<'_>) -> Judgement {
    let Some(object) = request.object else {
        return Judgement::default();
    };
    let finding = Finding {
        severity: severity_of_object(object, &subject.object),
        routine: is_one_off(&subject.object),
        unmanaged: true,
        ..Finding::new(Path::default(), Change::Created, Visibility::Hidden)
    };
    let who = Who::User { name: &request.user, groups: &request.groups };
    let (grant, strictness) = match policy.ruling(&[], who) {
        // A scan cannot tell from the object that a rule for this user allows it, so that is noted.
        Ruling::Allowed if policy.unproven(&[], &[]) == Some(Unproven::ForUsers) => {
            return Judgement { allowed: vec![finding], ..Judgement::default() };
        }
        Ruling::Allowed => return Judgement::default(),
        Ruling::Excepted(grant, strictness) => (Some(grant), strictness),
        Ruling::Finding(strictness) => (None, strictness),
    };
    // An object that an Application lists may be coming back in `kubectl replace --force`. The delete has
    // then happened, so a denial would leave nothing.
    let may_deny = strictness.unmanaged == UnmanagedAction::Judge && !subject.has_application();
    let decision = match strictness.mode {
        Mode::Disabled => return Judgement::default(),
        _ if strictness.unmanaged == UnmanagedAction::Ignore => return Judgement::default(),
        _ if finding.routine => Decision::Recorded,
        _ if grant.is_some() => Decision::Excepted,
        Mode::Audit => Decision::Recorded,
        Mode::Enforce if may_deny => Decision::Denied,
        // Mode `expose` only warns here: shown to Argo CD, the whole object would be pruned.
        Mode::Warn | Mode::Expose | Mode::Enforce => Decision::Warned,
    };
    Judgement::from(Some(Verdict {
        decision,
        author: Some(Author::Person),
        mode: strictness.mode,
        policy: strictness.policy.map(str::to_owned),
        baseline: Provenance::unversioned(Source::Applied),
        findings: vec![finding],
        decisions: vec![decision],
        decisive: 1,
        exception: if decision == Decision::Excepted { grant.cloned() } else { None },
        excepted: Vec::new(),
        notes: Vec::new(),
    }))
}
