//! AdmissionReviews in and out: the request, the answer with its words, and the record.
//!
//! A record is the JSON line that the guard prints for a request with a finding.

mod message;
pub mod record;
mod response;
mod review;

pub use message::{DenialAdvice, message, warnings, whom};
pub use response::{pass_with_warning, respond};
pub use review::{POD_NAME, Review, ReviewError};
