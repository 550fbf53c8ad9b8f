//! The webhook module.
