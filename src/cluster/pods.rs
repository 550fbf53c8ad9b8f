//! Asks the API server whether a Pod is a program, such as an operator, whose edits pass by default.
//!
//! It is one if it belongs to a long-running workload, or to a Job or CronJob that Argo CD deployed. Any
//! other Pod may be running a person's commands.

use std::collections::HashMap;
use std::time::Duration;

use http::StatusCode;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::Lookups;
use super::api::{self, ApiError};
use crate::json::Document;
use crate::judge::author::{Workload, is_deployed_by_argo};

/// How long an answer is used. A Pod's name can come back under another owner.
const LIFETIME: Duration = Duration::from_secs(30);
const MAX_ANSWERS: usize = 8192;

pub struct Pods {
    lookups: Lookups,
    /// By the service account's user name and the Pod's name.
    answers: Mutex<HashMap<(String, String), (Instant, bool)>>,
    failure: Mutex<Option<ApiError>>,
}

impl Pods {
    pub fn new(lookups: Lookups) -> Self {
        Self { lookups, answers: Mutex::default(), failure: Mutex::default() }
    }

    /// Why the last look-up got no answer, if it got none.
    pub fn failure(&self) -> Option<ApiError> {
        self.failure.lock().clone()
    }

    /// `user` is the Pod's service account, which is in `namespace` too.
    pub async fn is_program(
        &self,
        user: &str,
        namespace: &str,
        pod: &str,
        deadline: Instant,
    ) -> Result<bool, ApiError> {
        let key = (user.to_owned(), pod.to_owned());
        let held = self.answers.lock().get(&key).copied();
        if let Some((_, is_program)) = held.filter(|(at, _)| at.elapsed() < LIFETIME) {
            return Ok(is_program);
        }
        let answer = self.look_up(namespace, pod, deadline).await;
        // A Pod that has just gone is no fault of the guard's.
        *self.failure.lock() = answer.clone().err().filter(|it| !it.is(StatusCode::NOT_FOUND));
        let is_program = answer?;
        let mut answers = self.answers.lock();
        if answers.len() >= MAX_ANSWERS {
            answers.clear();
        }
        answers.insert(key, (Instant::now(), is_program));
        Ok(is_program)
    }

    async fn look_up(
        &self,
        namespace: &str,
        pod: &str,
        deadline: Instant,
    ) -> Result<bool, ApiError> {
        let read = async |group, plural, name: &str| -> Result<Document<'static>, ApiError> {
            let path = api::member(&api::collection(group, "v1", namespace, plural), name);
            let found = self.lookups.find(&path, api::METADATA, deadline).await?;
            let message = format!("{path} does not exist");
            found.ok_or(ApiError::Refused { code: StatusCode::NOT_FOUND, message })
        };
        let job = match Workload::owning(read("", "pods", pod).await?.root()) {
            Workload::Lasting => return Ok(true),
            Workload::Job(name) => read("batch", "jobs", &name).await?,
            Workload::CronJob(_) | Workload::Other => return Ok(false),
        };
        match Workload::owning(job.root()) {
            Workload::CronJob(name) => {
                Ok(is_deployed_by_argo(read("batch", "cronjobs", &name).await?.root()))
            }
            _ => Ok(is_deployed_by_argo(job.root())),
        }
    }
}
