//! Ctrl-C and SIGTERM.

use anyhow::Context;
use futures::future::LocalBoxFuture;
use tokio::signal::unix::{SignalKind, signal};

#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

pub fn stop_signal() -> anyhow::Result<impl Future<Output = ()>> {
    let listen = |kind| signal(kind).context("cannot listen for signals");
    let (mut terminate, mut interrupt) = (
        listen(SignalKind::terminate())?,
        listen(SignalKind::interrupt())?,
    );
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// Drops `work` at a signal, which stops its programs and removes its checkouts and credentials.
pub async fn unless_interrupted<T>(
    work: LocalBoxFuture<'_, anyhow::Result<T>>,
) -> anyhow::Result<T> {
    let stop = stop_signal()?;
    tokio::select! {
        outcome = work => outcome,
        () = stop => Err(Interrupted.into()),
    }
}
