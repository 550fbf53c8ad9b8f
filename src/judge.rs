//! The judgement: pure functions from a request or a live object to what should be said of it.
//!
//! [`delta`] finds what differs, leaf by leaf. [`validate`], [`mutate`] and [`inspect`] all start
//! from it, so admission and the scan cannot disagree.

mod case;
mod compare;
mod decide;
mod delta;
mod doubt;
mod edit;
mod expose;
mod extent;
mod finding;
mod inputs;
mod inspect;
mod leftover;
mod managers;
mod message;
mod mutability;
mod mutate;
mod partial;
mod repair;
mod request;
mod response;
mod scale;
mod sieve;
mod subject;
mod tamper;
#[cfg(test)]
mod tests;
mod validate;
mod verdict;
mod writer;

pub use case::{Structure, Unreadable};
pub use compare::compare;
pub use delta::BOOKKEEPING;
pub use doubt::Doubt;
pub use finding::{Change, Finding, Visibility};
pub use inputs::{Facts, Inputs};
pub use inspect::{Drift, Inspection, Origin, Standing, inspect};
pub use message::{message, warnings};
pub use mutate::{may_mutate, mutate};
pub use repair::{exposed, repaired};
pub use request::{Operation, Request, Review, ReviewError};
pub use response::{pass_with_warning, respond};
pub use subject::{Subject, subject};
pub use validate::validate;
pub use verdict::{Decision, Note, Obstacle, Verdict};
pub use writer::{Writer, writer};
