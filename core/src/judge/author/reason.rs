//! The facts that settle who the author of a request is.

/// What the API server has said of the Pod that sends a request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PodLookup {
    /// Only a request with a finding is worth the calls.
    #[default]
    NotAsked,
    Failed,
    /// It belongs to no lasting workload.
    OneOff,
    Program,
    /// It is a program, and its account has a controller's rights on the object.
    Controller,
}

/// The test that settled who the author is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    /// The account is Argo CD's or Kubernetes' own.
    KnownAccount,
    /// It looks like a sync, or like the platform's own write. What passes for that is recorded.
    Presumed,
    /// It is no service account.
    User,
    /// The account writes for people.
    Interface,
    /// It writes with this tool. Exposing an edit can hide the tool's name.
    Tool(Option<String>),
    /// The token is bound to no Pod.
    NoPod,
    /// The rest depends on the Pod, of which this is known.
    Pod(PodLookup),
}
