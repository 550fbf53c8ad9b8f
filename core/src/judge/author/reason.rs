//! The facts that settle who the author of a request is.
//!
//! A service account is judged like a person unless its Pod is a program, such as an operator. A controller
//! is a program whose rights show that it is meant to write the object.

/// What the API server has said of the Pod that sends a request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PodLookup {
    /// The Pod has not been looked up. Only a request with a finding is worth the calls.
    #[default]
    NotAsked,
    Failed,
    /// It belongs to no long-running workload, nor to a Job that Argo CD deployed.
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
    /// It looks like a sync, or like a managed platform's own write. Nothing proves that, so it passes but is
    /// recorded.
    Presumed,
    /// It is no service account.
    User,
    /// The account writes for people, as a dashboard's does.
    Interface,
    /// It writes with this tool that people edit with. The name is `None` if mode `expose` has moved the edit
    /// to another field manager.
    Tool(Option<String>),
    /// The token is bound to no Pod.
    NoPod,
    /// The rest depends on the Pod, of which this is known.
    Pod(PodLookup),
}
