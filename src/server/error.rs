//! The ways in which a call ends without a decision. The webhook's `failurePolicy` then applies, except to an
//! undecidable review, which is refused.

use axum::http::StatusCode;

use super::sizes::{BYTES, VALUES};
use crate::driver::Undecided;
use crate::review::ReviewError;

#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error(transparent)]
    Malformed(#[from] ReviewError),
    #[error("the review is larger than the limit of {} MiB or {} JSON values", BYTES.most >> 20, VALUES.most)]
    TooLarge,
    #[error("the body did not arrive in time")]
    SlowBody,
    #[error("the caller gave up")]
    Abandoned,
    #[error(transparent)]
    Undecided(#[from] Undecided),
}

impl RequestError {
    pub const REASONS: [&str; 7] =
        ["malformed", "too_large", "slow_body", "abandoned", "overloaded", "no_revision", "crashed"];

    /// As logs and metrics spell it.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Malformed(_) => "malformed",
            Self::TooLarge => "too_large",
            Self::SlowBody => "slow_body",
            Self::Abandoned => "abandoned",
            Self::Undecided(Undecided::Overloaded) => "overloaded",
            Self::Undecided(Undecided::NoRevision) => "no_revision",
            Self::Undecided(Undecided::Crashed) => "crashed",
        }
    }

    pub fn status(&self) -> StatusCode {
        match self {
            // It is answered with a refusal, which the API server shows only under 200.
            Self::Malformed(ReviewError::Undecidable { .. }) => StatusCode::OK,
            Self::Malformed(ReviewError::Malformed(_)) | Self::Abandoned => StatusCode::BAD_REQUEST,
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::SlowBody => StatusCode::REQUEST_TIMEOUT,
            Self::Undecided(Undecided::Overloaded | Undecided::NoRevision) => StatusCode::SERVICE_UNAVAILABLE,
            Self::Undecided(Undecided::Crashed) => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }
}
