//! What the server knows of the cluster: watches, the caches they fill, and look-ups.

pub mod api;
mod health;
pub mod readiness;
mod watch;

pub use api::ApiError;
pub use health::{Health, State};
pub use watch::{Key, Update, Watched, Watches};
