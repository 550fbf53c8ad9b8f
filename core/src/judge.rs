//! Decides what to say of a request or a live object. All of it is pure functions of [`Inputs`].
//!
//! [`validate`] judges a request and [`inspect`] a live object. Both compare the object with Git, [`filter`]
//! the single differences (leaves) and ask the policy, so admission and the scan cannot disagree.

pub mod author;
pub mod case;
pub mod checksum;
pub mod decide;
pub mod edit;
mod empty_structs;
pub mod expose;
pub mod extent;
pub mod filter;
mod inputs;
mod inspect;
pub mod leftover;
mod partial;
mod past;
mod request;
mod scale;
mod subject;
mod takeover;
mod tamper;
pub mod unmanaged;
mod unsure;
mod validate;
mod verdict;
mod written;

pub use author::Author;
pub use case::{Structure, Unreadable};
pub use inputs::{Facts, Inputs, Writers};
pub use inspect::{
    Disposition, Drift, EditState, EditToCheck, Inspection, Origin, differences, edit_states,
    inspect,
};
pub use past::{ManagerTimes, PastEdit, PastEdits, Takeover, whole_second};
pub use request::{Operation, Request, Versioned};
pub use subject::{Subject, subject};
pub use unsure::Unsure;
pub use validate::{Judgement, judgement, validate};
pub use verdict::{Decision, Note, Obstacle, Verdict};
