//! From a request's body to a review, within the budgets.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use http_body_util::BodyExt;
use tokio::time::{Instant, timeout_at};

use super::Shared;
use super::budget::{Budget, Reservation, count_values};
use super::error::RequestError;
use super::sizes::BYTES;
use crate::review::Review;

/// The longest pause within a body.
const STALL: Duration = Duration::from_secs(5);

pub struct Received {
    pub review: Review,
    pub bytes: usize,
    _reservations: [Reservation; 2],
}

pub async fn receive(shared: &Shared, body: Body, deadline: Instant) -> Result<Received, RequestError> {
    let (text, of_bytes) = read(&shared.bytes, body, deadline).await?;
    let bytes = text.len();
    let (values, text, of_bytes) = shared.scanner.run(bytes, move || (count_values(&text), text, of_bytes)).await?;
    let _reservations = [of_bytes, shared.values.reserve(values, deadline).await?];
    let parse = move || Review::parse(text).map(|review| Received { review, bytes, _reservations });
    Ok(shared.scanner.run(bytes, parse).await??)
}

/// Reserves only once the free part has really come, so that a mere `Content-Length` holds nothing.
async fn read(budget: &Budget, mut body: Body, deadline: Instant) -> Result<(Bytes, Reservation), RequestError> {
    let declared = body.size_hint().exact().map(|length| usize::try_from(length).unwrap_or(usize::MAX));
    if declared.is_some_and(|length| length > BYTES.most) {
        return Err(RequestError::TooLarge);
    }
    let (mut bytes, mut reservation, mut room) = (Vec::new(), None, BYTES.free);
    while Some(bytes.len()) != declared {
        let frame = timeout_at(deadline.min(Instant::now() + STALL), body.frame()).await;
        let Some(frame) = frame.map_err(|_| RequestError::SlowBody)? else { break };
        let Ok(part) = frame.map_err(|_| RequestError::Abandoned)?.into_data() else { continue };
        let length = bytes.len() + part.len();
        if length > BYTES.most {
            return Err(RequestError::TooLarge);
        }
        if length > room {
            // A chunked body takes the largest size of each class that it grows into.
            room = declared.unwrap_or(if length <= BYTES.medium { BYTES.medium } else { BYTES.most });
            reservation = budget.reserve(room, deadline).await?;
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
