//! Calls that get no verdict. The API server treats each by the webhook's `failurePolicy`.

use axum::response::{IntoResponse, Response};
use http::StatusCode;

use crate::admission::ReviewError;
use crate::cluster::ApiError;

/// The API server takes objects of 3 MiB, and a review holds two, in a form that can be longer.
pub const MAX_BYTES: u32 = 16 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error(transparent)]
    NotAReview(#[from] ReviewError),
    #[error("the body is larger than {} MiB", MAX_BYTES >> 20)]
    TooLarge,
    #[error("the body did not arrive in time")]
    TooSlow,
    #[error("the body broke off")]
    Interrupted,
    #[error("driftlock has not yet loaded the namespaces, schemas, policies and Applications")]
    NotLoaded,
    #[error("driftlock cannot tell the namespace's mode: {0}")]
    UnknownNamespace(ApiError),
    #[error("driftlock's watch of namespaces is down, and has not seen this one")]
    UnseenNamespace,
    #[error("driftlock cannot read the object being scaled: {0}")]
    UnknownParent(ApiError),
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let status = match self {
            Self::NotAReview(_) | Self::Interrupted => StatusCode::BAD_REQUEST,
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::TooSlow => StatusCode::REQUEST_TIMEOUT,
            // The API server passes on the text of a 500 to the user, and drops that of a 503.
            Self::NotLoaded
            | Self::UnseenNamespace
            | Self::UnknownNamespace(_)
            | Self::UnknownParent(_) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        (status, format!("{self}\n")).into_response()
    }
}
