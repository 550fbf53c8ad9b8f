//! The program beside a real Argo CD: the one that `ARGOCD_BIN` names. Run with `make interop`.
//!
//! Most tests share one control plane and one Argo CD, and take a namespace each.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "tests")]

#[path = "../support/mod.rs"]
mod support;

mod application;
mod application_sets;
mod argo;

mod baselines;
mod chart;
mod enforce;
mod expose;
mod extension;
mod leftovers;
mod pull_request;
mod setups;
mod via_argocd;
