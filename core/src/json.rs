//! Reading JSON and YAML, and printing text safely.

mod document;
pub mod text;
pub mod yaml;

pub use document::{Document, Json, JsonError, MAX_DEPTH};
