//! Reads request bodies within a budget of bytes in flight.
//!
//! An ordinary review needs no budget, so nothing can starve it. A larger one reserves its whole length at once, so
//! that half-read bodies never wait for each other, and only after its first part has really come.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};

use super::failure::Failure;
use crate::driver::Undecided;

pub const LARGEST_REVIEW: usize = 32 << 20;
/// Bodies up to this size are bounded by the number of connections alone.
pub const SMALL: usize = 64 << 10;
const MEDIUM: usize = 1 << 20;
const MEDIUM_BUDGET: usize = 16 << 20;
const LARGE_BUDGET: usize = 2 * LARGEST_REVIEW;
/// The longest pause within a body.
const STALL: Duration = Duration::from_secs(5);

pub struct Budget {
    medium: Arc<Semaphore>,
    large: Arc<Semaphore>,
}

/// Gives its bytes back to the budget when dropped.
pub type Reservation = Option<OwnedSemaphorePermit>;

impl Default for Budget {
    fn default() -> Self {
        Self { medium: Semaphore::new(MEDIUM_BUDGET).into(), large: Semaphore::new(LARGE_BUDGET).into() }
    }
}

impl Budget {
    pub fn reserved(&self) -> usize {
        MEDIUM_BUDGET + LARGE_BUDGET - self.medium.available_permits() - self.large.available_permits()
    }

    async fn reserve(&self, bytes: usize, deadline: Instant) -> Result<OwnedSemaphorePermit, Failure> {
        let pool = if bytes <= MEDIUM { &self.medium } else { &self.large };
        let permit = pool.clone().acquire_many_owned(u32::try_from(bytes).map_err(|_| Failure::TooLarge)?);
        timeout_at(deadline, permit).await.ok().and_then(Result::ok).ok_or(Undecided::Overloaded.into())
    }

    pub async fn read(&self, mut body: Body, deadline: Instant) -> Result<(Bytes, Reservation), Failure> {
        let declared = body.size_hint().exact().map(|length| usize::try_from(length).unwrap_or(usize::MAX));
        if declared.is_some_and(|length| length > LARGEST_REVIEW) {
            return Err(Failure::TooLarge);
        }
        let (mut bytes, mut reservation, mut room) = (Vec::new(), None, SMALL);
        while Some(bytes.len()) != declared {
            let frame = timeout_at(deadline.min(Instant::now() + STALL), body.frame()).await;
            let Some(frame) = frame.map_err(|_| Failure::SlowBody)? else { break };
            let Ok(part) = frame.map_err(|_| Failure::Abandoned)?.into_data() else { continue };
            let length = bytes.len() + part.len();
            if length > LARGEST_REVIEW {
                return Err(Failure::TooLarge);
            }
            if length > room {
                // A chunked body takes the largest size of each class that it grows into.
                room = declared.unwrap_or(if length <= MEDIUM { MEDIUM } else { LARGEST_REVIEW });
                reservation = Some(self.reserve(room, deadline).await?);
                bytes.reserve_exact(room.saturating_sub(bytes.len()));
            }
            if Some(part.len()) == declared {
                return Ok((part, reservation));
            }
            if bytes.is_empty() {
                bytes.reserve_exact(declared.unwrap_or_default().min(room));
            }
            bytes.extend_from_slice(&part);
        }
        Ok((bytes.into(), reservation))
    }
}
