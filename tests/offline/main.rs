//! The program without a cluster.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "tests")]

#[path = "../support/mod.rs"]
mod support;

mod chart;
mod command_line;
mod dist;
mod docs;
mod edits;
mod fuzz_seeds;
mod pipeline;
mod recorded;
mod review;
mod rules;
mod set_up;
mod suggest;
mod verdicts;
mod via_argocd;
mod yaml;
