//! driftlock records, exposes or rejects the out-of-band edits that Argo CD's diff misses.
//!
//! The product is the `driftlock` binary. This crate is its I/O, around the judgement in
//! `driftlock-core`. Each module imports only those before it. docs/architecture.md is the map.

use driftlock_core::{
    admission, app_scan, argo, compare, history, json, judge, kinds, object, policy, rewrite,
};

mod backoff;

mod signals;

mod sealing;

mod cluster;

mod render;

mod argocd;

mod baselines;

mod record;

mod webhook;

mod commands;

mod cli;

pub use cli::run;
