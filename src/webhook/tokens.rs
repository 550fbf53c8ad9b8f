//! How the guard tells the API server from any other Pod that can connect.
//!
//! The API server calls the path that a webhook configuration names, and the replicas end that path with a
//! random token. A call by any other path is answered, but not recorded, so it cannot forge a record.

mod known;
mod plan;
#[cfg(test)]
mod tests;
mod writer;

pub use self::known::{Caller, KnownPaths};
pub use self::writer::keep_tokens;
