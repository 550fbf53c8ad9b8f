//! The judge module.
