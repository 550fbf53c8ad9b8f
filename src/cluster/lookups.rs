//! Calls to the API server that an admission request waits for. Each has a deadline, and few run at once.

use kube::Client;
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};

use super::api::{self, ApiError, Verb};
use crate::json::Document;

/// Whoever can call the webhook must not be able to flood the API server through it.
const AT_ONCE: usize = 16;

pub struct Lookups {
    client: Client,
    permits: Semaphore,
}

impl Lookups {
    pub fn new(client: Client) -> Self {
        Self { client, permits: Semaphore::new(AT_ONCE) }
    }

    /// The object at `path`, or `None` if it does not exist.
    pub async fn find(
        &self,
        path: &str,
        accept: &str,
        deadline: Instant,
    ) -> Result<Option<Document<'static>>, ApiError> {
        self.in_time(deadline, || api::find(&self.client, path, accept)).await
    }

    pub async fn write(
        &self,
        verb: Verb,
        path: &str,
        body: &Value,
        deadline: Instant,
    ) -> Result<Document<'static>, ApiError> {
        self.in_time(deadline, || api::write(&self.client, verb, path, body)).await
    }

    async fn in_time<T, F: Future<Output = Result<T, ApiError>>>(
        &self,
        deadline: Instant,
        call: impl FnOnce() -> F,
    ) -> Result<T, ApiError> {
        // Boxed, so that this rare path does not enlarge the future of every request.
        let lookup = Box::pin(timeout_at(deadline, async {
            let _permit = self.permits.acquire().await;
            call().await
        }));
        lookup.await.unwrap_or(Err(ApiError::TimedOut))
    }
}
