//! Who is making a request: Argo CD, Kubernetes, a person or a program.
//!
//! The user's name decides first, then the field manager, and last the Pod that the token is bound to. A
//! program is a long-running workload, and a controller is one whose rights or status writes show that it is
//! meant to write the object. An interface, such as a dashboard, writes for people and counts as one.

use super::{Author, Manager, PodLookup, Reason, account, status_writers, sync};
use crate::argo::{Identity, Installation, service_account};
use crate::json::text::printable;
use crate::judge::{Operation, Request};

/// The author of a request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Requester {
    pub author: Author,
    pub reason: Reason,
}

impl Requester {
    /// Whether the account is certainly Argo CD's or Kubernetes' own, so that its edits are not judged.
    pub fn is_known_account(&self) -> bool {
        self.reason == Reason::KnownAccount
    }

    /// Whether the answer could change once the Pod has been looked up.
    pub fn needs_lookup(&self) -> bool {
        self.reason == Reason::Pod(PodLookup::NotAsked)
    }

    /// Why a service account was judged, to complete "It is judged like a person because".
    pub fn failed_test(&self) -> Option<String> {
        let test = match &self.reason {
            Reason::KnownAccount
            | Reason::Presumed
            | Reason::User
            | Reason::Pod(PodLookup::NotAsked) => return None,
            Reason::Interface => "it writes for people",
            Reason::Tool(None) => "it writes with a tool that people edit with",
            Reason::Tool(Some(tool)) => {
                return Some(format!("it writes with {}, which people edit with", printable(tool)));
            }
            Reason::NoPod => "its token is not a Pod's",
            Reason::Pod(PodLookup::OneOff) => {
                "its Pod belongs to no Deployment, StatefulSet or DaemonSet, nor to a Job that Argo CD deployed"
            }
            Reason::Pod(_) => "its policy has `controllers: Judge`",
        };
        Some(test.to_owned())
    }
}

pub fn of_request(request: &Request<'_>, installation: &Installation, pod: PodLookup) -> Requester {
    let is = |author, reason| Requester { author, reason };
    if let Some(reason) = sync::recognise(request, installation) {
        return is(Author::Sync, reason);
    }
    if account::is_kubernetes(&request.user) {
        return is(Author::Kubernetes, Reason::KnownAccount);
    }
    let account = service_account(&request.user);
    let is_platform = account::is_platform(&request.user);
    if account.is_none() && !is_platform {
        return is(Author::Person, Reason::User);
    }

    let names = account.map(|(_, name)| name).into_iter().chain(request.pod.as_deref());
    let is_argos_ui = installation.identify(&request.user) == Some(Identity::Server);
    let is_interface = names.into_iter().any(account::is_interface);
    let is_own_state = is_interface && account.is_some_and(|account| is_state_of(request, account));
    if is_argos_ui || (is_interface && !is_own_state) {
        return is(Author::Person, Reason::Interface);
    }
    let managers = request.managers();
    // A request has one manager. It shows more if it copies another object's managedFields.
    let is_by_tool = managers.iter().all(|it| Manager::of(it) == Manager::Tool);
    if let Some(tool) = managers.first()
        && is_by_tool
        && !is_own_state
    {
        return is(Author::Person, Reason::Tool(Some(tool.to_string())));
    }
    // Exposing an edit takes it from the tool's field manager, so the test above can miss it.
    if request.was_exposed() {
        return is(Author::Person, Reason::Tool(None));
    }
    if is_platform {
        return is(Author::Kubernetes, Reason::Presumed);
    }
    if request.pod.is_none() {
        return is(Author::Unknown, Reason::NoPod);
    }

    // A delete or a write to `/scale` that names no manager does not show which tool sent it. Rights alone
    // then do not make its author a controller.
    let shows_tool = request.manager.is_some()
        || (request.operation != Operation::Delete && !request.is_scale());
    let writes_status = || {
        let writers = request.old_object.map(status_writers).unwrap_or_default();
        managers.iter().any(|it| writers.contains(it.as_ref()))
    };
    let author = match pod {
        PodLookup::NotAsked | PodLookup::OneOff => Author::Unknown,
        PodLookup::Controller if shows_tool => Author::Controller,
        PodLookup::Program if writes_status() => Author::Controller,
        // Denying an operator is an outage, so in doubt it is one.
        PodLookup::Controller | PodLookup::Program | PodLookup::Failed => Author::Program,
    };
    is(author, Reason::Pod(pod))
}

/// Whether the request writes a Secret or a ConfigMap that is beside the account and named after
/// it. An interface keeps its own keys and settings there.
fn is_state_of(request: &Request<'_>, (namespace, name): (&str, &str)) -> bool {
    request.kind.group.is_empty()
        && matches!(&*request.kind.name, "Secret" | "ConfigMap")
        && request.namespace == namespace
        && request.name.starts_with(name)
}
