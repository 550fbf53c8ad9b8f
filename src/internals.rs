//! What the benchmarks and the fuzzer need of the inside. It is no API, and not in a normal build.

#![allow(
    clippy::missing_errors_doc,
    clippy::missing_panics_doc,
    clippy::must_use_candidate,
    clippy::unwrap_used,
    reason = "test code"
)]

pub mod fuzz;
mod judge;
#[cfg(test)]
mod properties;

pub use judge::Judge;
