//! Reads that an admission request waits for.

use kube::Client;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};

use super::api::{self, ApiError};
use crate::json::Document;

/// Whoever can call the webhook must not be able to flood the API server through it.
const AT_ONCE: usize = 16;

pub struct Lookups {
    client: Client,
    turns: Semaphore,
}

impl Lookups {
    pub fn new(client: Client) -> Self {
        Self { client, turns: Semaphore::new(AT_ONCE) }
    }

    /// The object at `path`, or `None` if it does not exist.
    pub async fn find(
        &self,
        path: &str,
        accept: &str,
        deadline: Instant,
    ) -> Result<Option<Document<'static>>, ApiError> {
        // Boxed, so that this rare path does not enlarge the future of every request.
        let lookup = Box::pin(timeout_at(deadline, async {
            let _turn = self.turns.acquire().await;
            api::find(&self.client, path, accept).await
        }));
        lookup.await.unwrap_or(Err(ApiError::TimedOut))
    }
}
