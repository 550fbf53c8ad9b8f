//! Kubernetes objects: their JSON, paths, schemas, defaults and field ownership.

mod json;
mod path;
mod pattern;
mod reference;
mod scanner;
pub mod text;
pub mod yaml;

pub use json::{Document, Json, JsonError};
pub use path::{Path, Segment, starts_with_fields};
pub use pattern::Pattern;
pub use reference::{GroupKind, ObjectRef, group_of};
pub use scanner::{Scanner, SyntaxError};
