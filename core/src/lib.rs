//! driftlock's judgement: how an object differs from Git, who did that, and what should happen.
//!
//! This crate does no I/O and reads no clock, and it builds for WebAssembly. [`Guard`] is the
//! short way in:
//!
//! ```
//! use driftlock_core::{Guard, Leftovers, Mode};
//! use serde_json::json;
//!
//! let metadata = json!({"name": "settings", "namespace": "shop", "annotations": {
//!     "argocd.argoproj.io/tracking-id": "shop:/ConfigMap:shop/settings",
//! }});
//! let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
//!     "uid": "1", "operation": "UPDATE", "userInfo": {"username": "alice"},
//!     "kind": {"version": "v1", "kind": "ConfigMap"}, "namespace": "shop", "name": "settings",
//!     "oldObject": {"metadata": metadata},
//!     "object": {"metadata": metadata, "data": {"debug": "1"}},
//! }});
//!
//! let guard = Guard::new(Mode::Enforce, Leftovers::Record);
//! let answer = guard.validate(review.to_string().as_bytes()).unwrap();
//! assert!(String::from_utf8(answer).unwrap().contains("+ data.debug"));
//! ```
//!
//! The modules are the parts that the `driftlock` program builds on, and change with it. Each
//! imports only those declared before it. docs/architecture.md is the map.

#![allow(
    missing_docs,
    clippy::missing_errors_doc,
    clippy::must_use_candidate,
    clippy::return_self_not_must_use,
    reason = "the modules have one user, and comments there give reasons"
)]

pub mod json;

pub mod object;

pub mod kinds;

pub mod argo;

pub mod policy;

pub mod compare;

pub mod judge;

pub mod app_scan;

pub mod rewrite;

pub mod history;

pub mod admission;

#[warn(missing_docs)]
mod guard;

#[cfg(test)]
mod properties;

pub use guard::Guard;
pub use policy::{Leftovers, Mode};
