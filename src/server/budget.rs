//! Bounds the memory of the reviews in flight: their bytes, and their JSON values, each of which can take fifty times
//! its text once it is read.
//!
//! An ordinary review needs no budget, so nothing can starve it, and middling ones have pools apart from large ones.
//! A review reserves all that it needs of a pool at once, so that two never wait for each other.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};

use super::error::RequestError;
use super::sizes::{Sizes, VALUES};
use crate::driver::Undecided;

pub struct Budget {
    sizes: Sizes,
    medium: Arc<Semaphore>,
    large: Arc<Semaphore>,
}

/// Goes back to its budget when dropped.
pub type Reservation = Option<OwnedSemaphorePermit>;

impl Budget {
    pub fn new(sizes: Sizes) -> Self {
        Self { medium: Semaphore::new(sizes.pools.0).into(), large: Semaphore::new(sizes.pools.1).into(), sizes }
    }

    pub fn reserved(&self) -> usize {
        self.sizes.pools.0 + self.sizes.pools.1 - self.medium.available_permits() - self.large.available_permits()
    }

    pub async fn reserve(&self, size: usize, deadline: Instant) -> Result<Reservation, RequestError> {
        if size <= self.sizes.free {
            return Ok(None);
        }
        let permits = u32::try_from(size).ok().filter(|_| size <= self.sizes.most).ok_or(RequestError::TooLarge)?;
        let pool = if size <= self.sizes.medium { &self.medium } else { &self.large };
        match timeout_at(deadline, pool.clone().acquire_many_owned(permits)).await {
            Ok(Ok(permit)) => Ok(Some(permit)),
            _ => Err(Undecided::Overloaded.into()),
        }
    }
}

/// About how many values a JSON text has, and never far fewer. Only a high count is worth telling strings apart for.
pub fn count_values(text: &[u8]) -> usize {
    let starts_value = |byte: u8| matches!(byte, b',' | b'[' | b'{');
    if text.len() / 2 <= VALUES.free {
        return text.len() / 2;
    }
    let rough = text.iter().filter(|byte| starts_value(**byte)).count();
    if rough <= VALUES.medium {
        return rough;
    }
    let (mut count, mut is_in_string, mut is_escaped) = (0, false, false);
    for &byte in text {
        is_in_string ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        count += usize::from(!is_in_string && starts_value(byte));
    }
    count
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_neither_count_as_values_nor_hide_any() {
        let (commas, zeros) = (",[{".repeat(100_000), ",0".repeat(60_000));
        for ending in ["", r#"\""#, r"\\", r#"\\\""#] {
            let text = format!(r#"["{ending}{commas}{ending}"{zeros}]"#);
            assert_eq!(
                count_values(text.as_bytes()),
                serde_json::from_str::<Vec<serde_json::Value>>(&text).unwrap().len()
            );
        }
    }
}
