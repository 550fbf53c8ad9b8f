//! The threads that commands run on.

use std::thread;
use std::time::Duration;

use anyhow::{Context, anyhow};
use tokio::runtime::{Builder, Runtime};

/// The judgement recurses once for each of up to 512 levels of an object.
const STACK_BYTES: usize = 16 << 20;

/// With no CPU limit a Pod sees every core of its node, and each thread holds memory of its own.
const MAX_WORKERS: usize = 4;

/// Runs the future that `start` makes, with deep stacks throughout.
pub fn run<T: Send, F>(start: impl FnOnce() -> F + Send) -> anyhow::Result<T>
where
    F: Future<Output = anyhow::Result<T>>,
{
    let work = || {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let runtime = runtime("main", cores.min(MAX_WORKERS))?;
        let outcome = runtime.block_on(start());
        // Tasks get a moment to clean up, but a stuck name look-up or a full pipe cannot hold up the exit.
        runtime.shutdown_timeout(Duration::from_millis(500));
        outcome
    };
    thread::scope(|scope| {
        let thread = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
        (thread.context("cannot start a thread")?.join())
            .map_err(|_| anyhow!("driftlock crashed; please report this as a bug"))?
    })
}

pub fn runtime(name: &str, workers: usize) -> anyhow::Result<Runtime> {
    Builder::new_multi_thread()
        .worker_threads(workers)
        .enable_all()
        .thread_name(name)
        .thread_stack_size(STACK_BYTES)
        .build()
        .context("cannot start the async runtime")
}
