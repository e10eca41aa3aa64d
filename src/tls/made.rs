//! Keeps the certificates that usher makes itself valid.

use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;

use super::Candidate;
use super::renewal::{Files, Wanted};
use super::store::Store;
use super::trust::Trust;

pub struct SelfSigned {
    store: Store,
    wanted: Wanted,
    last: Files,
}

impl SelfSigned {
    pub fn new(store: Store, wanted: Wanted) -> Self {
        Self { store, wanted, last: Files::default() }
    }

    pub(super) fn is_shared(&self) -> bool {
        matches!(self.store, Store::Secret { .. })
    }

    pub(super) fn interval(&self) -> Duration {
        let shortest = self.wanted.lifetime.min(self.wanted.ca_lifetime);
        (shortest / 40).clamp(Duration::from_millis(250), Duration::from_secs(8))
    }

    pub(super) async fn refresh(&mut self, trust: Option<&mut Trust>) -> anyhow::Result<Candidate> {
        let settling = (self.wanted.ca_lifetime / 20).min(Duration::from_secs(60));
        let (mut trusted, mut problem) = (None, None);
        if let (Some(next), Some(trust)) = (self.last.next_ca(), trust) {
            trusted = trust.covers(std::slice::from_ref(&next), settling).await.then_some(next);
            problem = trust.problem();
        }
        let renew = |stored: &Files| {
            // If the files were deleted, putting them back spares the clients a new CA.
            let files = if stored.0.values().all(Vec::is_empty) { &self.last } else { stored };
            if files.are_foreign() {
                return Ok(files.clone());
            }
            files.renewed(&self.wanted, Timestamp::now(), trusted.is_some() && files.next_ca() == trusted)
        };
        self.last = self.store.update(renew).await?;
        let foreign = || format!("{} holds certificates that usher did not make, and cannot serve", self.store);
        Ok(Candidate { identity: self.last.identity().with_context(foreign)?, problem })
    }
}
