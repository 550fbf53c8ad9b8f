//! The program against a real control plane.

#![allow(
    clippy::expect_used,
    clippy::panic,
    clippy::unwrap_used,
    reason = "tests"
)]

#[path = "../support/mod.rs"]
mod support;

mod defaults;
mod differential;
mod exceptions;
mod policy;
mod production;
mod records;
mod schemas;
mod serve;
mod soak;
mod sources;
mod stand_in;
