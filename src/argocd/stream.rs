//! Argo CD's stream of changes to its Applications.

use std::time::Duration;

use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::timeout;

use super::Argocd;
use super::connection::Call;
use crate::render::Error;

const EXPECTED: &str = "a stream of Applications";
/// Argo CD sends a keepalive every 15 seconds.
const MAX_SILENCE: Duration = Duration::from_mins(1);
/// Several times what the API server stores for one object.
const MAX_EVENT_BYTES: usize = 16 << 20;

#[derive(Deserialize)]
struct StreamLine<'a> {
    #[serde(borrow)]
    result: StreamEvent<'a>,
}

#[derive(Deserialize)]
struct StreamEvent<'a> {
    #[serde(rename = "type")]
    change: String,
    #[serde(borrow)]
    application: &'a RawValue,
}

impl Argocd {
    /// Calls `each` with an Application's JSON text, and whether it was deleted, until the stream ends.
    ///
    /// Given no version to start from, the stream first repeats every Application, which covers the
    /// time since a list. Given one, it would skip that time.
    pub async fn stream_applications(&self, each: impl Fn(&str, bool)) -> Result<(), Error> {
        let silent = |_| Error::TimedOut { what: "the next event", after: MAX_SILENCE };
        let open = self.0.open(Call {
            accept: "text/event-stream",
            ..Call::get(&["stream", "applications"], &[])
        });
        let mut response = timeout(MAX_SILENCE, open).await.map_err(silent)??;
        let mut line = Vec::new();
        while let Some(chunk) =
            timeout(MAX_SILENCE, self.0.chunk(&mut response)).await.map_err(silent)??
        {
            for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
                line.extend_from_slice(piece);
                if line.len() > MAX_EVENT_BYTES {
                    return Err(Error::Nonsense(EXPECTED));
                }
                if piece.ends_with(b"\n") {
                    if let Some(event) = read_event(&std::mem::take(&mut line))? {
                        each(event.application.get(), event.change == "DELETED");
                    }
                    tokio::task::yield_now().await;
                }
            }
        }
        Ok(())
    }
}

/// A line is a server-sent event, a keepalive, or the bare JSON that comes if a proxy drops `Accept`.
fn read_event(line: &[u8]) -> Result<Option<StreamEvent<'_>>, Error> {
    let json = line.strip_prefix(b"data:").unwrap_or(line).trim_ascii();
    if json.is_empty() || json.starts_with(b":") {
        return Ok(None);
    }
    let line: StreamLine<'_> =
        serde_json::from_slice(json).map_err(|_| Error::Nonsense(EXPECTED))?;
    Ok(Some(line.result))
}
