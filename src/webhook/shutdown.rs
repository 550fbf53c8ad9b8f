//! The two stages of leaving: no longer ready, then no longer listening.

use std::sync::atomic::{AtomicBool, Ordering};

use tokio_util::sync::CancellationToken;

#[derive(Default)]
pub struct Shutdown {
    begun: AtomicBool,
    pub closing: CancellationToken,
}

impl Shutdown {
    pub fn begin(&self) {
        self.begun.store(true, Ordering::Relaxed);
    }

    pub fn has_begun(&self) -> bool {
        self.begun.load(Ordering::Relaxed)
    }
}
