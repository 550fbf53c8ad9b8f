//! The judgement: pure functions from [`Inputs`] to what should be said of a request or a live object.
//!
//! [`validate`] judges a request and [`inspect`] a live object. Both walk the object, [`filter`] the
//! leaves and ask the policy, so admission and the scan cannot disagree.

pub mod case;
pub mod controller;
pub mod decide;
mod doubt;
pub mod edit;
pub mod expose;
pub mod extent;
pub mod filter;
mod inputs;
mod inspect;
pub mod leftover;
pub mod managers;
mod partial;
mod past;
mod request;
mod scale;
mod subject;
mod tamper;
mod validate;
mod verdict;
mod writer;

pub use case::{Structure, Unreadable};
pub use controller::Access;
pub use doubt::Doubt;
pub use inputs::{Facts, Inputs, Writers};
pub use inspect::{Drift, Fate, Inspection, Origin, Standing, differences, fates, inspect};
pub use past::{PastEdit, PastEdits, whole_second};
pub use request::{Operation, Request, Versioned};
pub use subject::{Subject, subject};
pub use validate::{Judgement, judgement, validate};
pub use verdict::{Decision, Note, Obstacle, Verdict};
pub use writer::{Writer, writer};
