//! Which Pods count as programs, such as operators, whose edits the guard lets pass by default.
//!
//! A Pod counts if it belongs to a long-running workload, or to a Job that Argo CD deployed. Any other Pod
//! may be running a person's commands, so its edits are judged.

use crate::argo::{TRACKING_ID, annotation, is_argo_manager};
use crate::json::Json;
use crate::object::Owners;

/// What owns a Pod or a Job.
#[derive(Debug, PartialEq, Eq)]
pub enum Workload {
    /// A ReplicaSet, a ReplicationController, a StatefulSet or a DaemonSet.
    Lasting,
    /// The Job of this name. Its Pods are programs if Argo CD deployed it or its CronJob.
    Job(String),
    /// The CronJob of this name, which owns a Job.
    CronJob(String),
    /// Nothing, or something that runs people's commands, as a pipeline's task does.
    Other,
}

impl Workload {
    /// Only the metadata of `object` is read.
    pub fn owning(object: Json<'_>) -> Self {
        let references = object.at(&["metadata", "ownerReferences"]);
        for owner in references.into_iter().flat_map(Json::items) {
            let name = || owner.str_at(&["name"]).unwrap_or_default().into_owned();
            match owner.str_at(&["kind"]).as_deref() {
                Some("ReplicaSet" | "ReplicationController" | "StatefulSet" | "DaemonSet") => {
                    return Self::Lasting;
                }
                Some("Job") => return Self::Job(name()),
                Some("CronJob") => return Self::CronJob(name()),
                _ => {}
            }
        }
        Self::Other
    }
}

/// Whether a sync created this Job or CronJob, perhaps as a hook.
pub fn is_deployed_by_argo(job: Json<'_>) -> bool {
    annotation(job, TRACKING_ID).is_some()
        || Owners::of(Some(job)).iter().any(|entry| is_argo_manager(&entry.manager))
}
