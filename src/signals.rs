//! Handles Ctrl-C and SIGTERM, so that a command can finish a write and clean up before it ends.

use std::time::Duration;

use anyhow::Context;
use futures::future::LocalBoxFuture;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{RwLock, oneshot};

/// How long a signal waits for uninterrupted work, and then again for the clean-up. A command that is stuck,
/// as on a full pipe, is ended after that.
const TIMEOUT: Duration = Duration::from_secs(2);

/// Work that must not be cut short holds a read lock, and a signal waits for the write lock.
static UNINTERRUPTED: RwLock<()> = RwLock::const_new(());

tokio::task_local! {
    /// Set within such work. It may nest, as when a token is renewed in the middle of a write, and a
    /// second read lock would queue behind the signal that waits for the first.
    static HOLDS_LOCK: ();
}

/// Makes a signal wait until `work` is done, but no longer than `TIMEOUT`.
pub async fn uninterrupted<T>(work: impl Future<Output = T>) -> T {
    let is_nested = HOLDS_LOCK.try_get().is_ok();
    let _held = if is_nested { None } else { Some(UNINTERRUPTED.read().await) };
    HOLDS_LOCK.scope((), work).await
}

#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted(SignalKind);

impl Interrupted {
    /// Ends the process by the signal itself, without which a shell would go on with its script.
    pub fn die(self) {
        let signal = self.0.as_raw_value();
        // A container's first process cannot die of its own signal.
        if std::process::id() == 1 {
            std::process::exit(128 + signal);
        }
        let _ = signal_hook::low_level::emulate_default_handler(signal);
    }
}

pub fn stop_signal() -> anyhow::Result<impl Future<Output = Interrupted>> {
    let (terminate, interrupt) = (SignalKind::terminate(), SignalKind::interrupt());
    let listen = |kind| signal(kind).context("cannot listen for signals");
    let (mut terminations, mut interruptions) = (listen(terminate)?, listen(interrupt)?);
    Ok(async move {
        tokio::select! {
            _ = terminations.recv() => Interrupted(terminate),
            _ = interruptions.recv() => Interrupted(interrupt),
        }
    })
}

/// Drops `work` at a signal, which stops its programs and removes its checkouts and credentials.
pub async fn unless_interrupted<T>(
    work: LocalBoxFuture<'_, anyhow::Result<T>>,
) -> anyhow::Result<T> {
    let (stop, (sender, stopped)) = (stop_signal()?, oneshot::channel());
    tokio::spawn(async move {
        let interrupted = stop.await;
        let _held = tokio::time::timeout(TIMEOUT, UNINTERRUPTED.write()).await;
        let _ = sender.send(interrupted);
        tokio::time::sleep(TIMEOUT).await;
        interrupted.die();
    });
    tokio::select! {
        biased;
        Ok(interrupted) = stopped => Err(interrupted.into()),
        outcome = work => outcome,
    }
}

#[cfg(test)]
mod tests {
    use futures::poll;

    use super::*;

    #[tokio::test]
    async fn nested_work_goes_on_while_a_signal_waits() {
        let work = uninterrupted(async {
            let mut signal = Box::pin(UNINTERRUPTED.write());
            assert!(poll!(&mut signal).is_pending());
            poll!(Box::pin(uninterrupted(async {}))).is_ready()
        });
        assert!(work.await);
    }
}
