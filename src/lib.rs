//! driftlock records, exposes or rejects the out-of-band edits that Argo CD's diff misses.
//!
//! The product is the `driftlock` binary. Each module below imports only those before it, and those
//! down to `history` do no I/O. docs/architecture.md is the map.

mod json;

mod object;

mod kinds;

mod argo;

mod policy;

mod compare;

mod judge;

mod rewrite;

mod history;

mod sealing;

mod cluster;

mod render;

mod baselines;

mod record;

mod webhook;

mod commands;

mod cli;

pub use cli::run;

#[cfg(any(test, feature = "bench", feature = "fuzz"))]
#[doc(hidden)]
pub mod internals;
