//! driftlock records, exposes or rejects the out-of-band edits that Argo CD's diff misses.
//!
//! The product is the `driftlock` binary. Each module below imports only those before it, and the
//! first four do no I/O.

mod object;

mod argo;

mod policy;

mod judge;

mod cluster;

mod source;

mod record;

mod scan;

mod webhook;

mod cli;

pub use cli::run;

#[cfg(any(test, feature = "bench", feature = "fuzz"))]
#[doc(hidden)]
pub mod internals;
