//! The cluster module.
