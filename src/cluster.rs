//! The cluster module.

pub mod readiness;
