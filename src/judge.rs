//! The judgement: pure functions from a request or a live object to what should be said of it.

mod finding;
mod request;
mod subject;
mod verdict;

pub use finding::{Change, Finding, Visibility};
pub use request::{Operation, Request, Review, ReviewError};
pub use subject::{Subject, subject};
pub use verdict::{Decision, Note, Obstacle, Verdict};
