//! Drift that is already in a cluster: finding it, reporting it and taking it out.

mod kinds;

pub use kinds::{Kind, Kinds};
